"""Results agree with each other, and the default criterion leaves noise alone."""

import io
import pickle
from math import comb, log

import numpy as np
import pandas as pd
import pytest

import gpusel
from gpusel import InputError

CARS = gpusel.example("mtcars")


@pytest.mark.parametrize("criterion", [None, "aicc"])
def test_model_is_the_tables_row_of_that_size_and_rank(criterion):
    if criterion is None:
        found = gpusel.best_subsets("mpg ~ .", CARS, nbest=3, max_size=4)
    else:
        found = gpusel.best_model("mpg ~ .", CARS, criterion=criterion, nbest=10).selection
    for _, row in found.table.iterrows():
        fit = found.model(row["size"], row["rank"])
        assert (fit.terms, fit.rss) == (row.terms, row.rss)
        assert f"Rank {row['rank']} of" in str(fit)
    for size, rows in found.table.groupby("size"):
        assert found.model(size).terms == rows.terms.iloc[0]


def test_a_rank_that_another_size_holds_is_refused():
    found = gpusel.best_model("mpg ~ .", CARS, criterion="aicc", nbest=10).selection
    table = found.table
    other = table["size"][table["size"] != table["size"][0]].iloc[0]
    with pytest.raises(InputError, match="ranks all sizes together"):
        found.model(other, 1)


@pytest.mark.parametrize("by", [None, "am"])
@pytest.mark.parametrize(
    ("right", "options"),
    [
        ("0 + factor(cyl) + wt", {"min_size": 3}),
        ("0 + wt + factor(gear) + factor(cyl)", {}),
        ("0 + wt + factor(gear) + factor(cyl)", {"min_size": 5}),
        ("0 + factor(cyl):factor(vs) + wt", {"min_size": 4}),
        ("0 + factor(cyl) * wt", {"min_size": 5}),
        ("factor(cyl) * factor(vs) + wt", {"min_size": 4}),
        ("wt * I(hp + 1e4) + I(wt^2)", {"min_size": 3}),
    ],
)
@pytest.mark.parametrize("search", [gpusel.batch.best_model, gpusel.batch.best_subsets])
def test_a_batchs_coef_is_each_fits(search, right, options, by):
    batch = search(f"cbind(mpg, qsec, drat) ~ {right}", CARS, by=by, **options)
    coef = batch.coef
    assert len(batch.failed) < len(batch)
    for key in batch:
        if key in batch.failed.index:
            assert coef.loc[key].isna().all()
            continue
        own = (batch[key] if search is gpusel.batch.best_model else batch[key].best()).coef
        assert own.index.isin(coef.columns).all()
        np.testing.assert_allclose(coef.loc[key], own.reindex(coef.columns, fill_value=0), 1e-7)


def test_a_batchs_models_are_each_selections_table():
    batch = gpusel.batch.best_subsets("mpg ~ wt + hp + factor(cyl)", CARS, by="am", nbest=2)
    for key in batch:
        own = batch[key].table.drop(columns="q")
        pd.testing.assert_frame_equal(batch.models.loc[key].reset_index(drop=True), own)


def factor(formula, rows=CARS):
    return gpusel.best_subsets(formula, rows).factor


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("mpg ~ wt + hp", "mpg ~ hp + wt"),
        ("mpg ~ wt + hp", "mpg ~ wt"),
        ("mpg ~ wt + hp", "qsec ~ wt + hp"),
        ("mpg ~ wt + hp", "mpg ~ 0 + wt + hp"),
        ("mpg ~ wt + hp", "mpg ~ wt + hp + offset(am)"),
    ],
)
def test_merge_refuses_other_columns(first, second):
    with pytest.raises(InputError, match="These Factors"):
        factor(first).merge(pickle.loads(pickle.dumps(factor(second))))


@pytest.mark.parametrize(
    "right", ["scale(wt)", "poly(wt, 2)", "ns(wt, 3)", "I(wt > median(wt))", "f", "far + I(far^2)"]
)
def test_merge_refuses_another_coding_and_takes_the_same(right):
    # The two halves' factors differ only in the reference level, which names no column.
    f = np.where(CARS.am == 1, "z", np.repeat(["a", "b"], 16))
    rows = CARS.assign(f=f, far=1e7 + CARS.disp)
    first, second = (factor(f"mpg ~ {right}", part) for part in (rows[:16], rows[16:]))
    with pytest.raises(InputError, match="learned from their own rows"):
        first.merge(second)
    assert first.merge(pickle.loads(pickle.dumps(first))).residual == pytest.approx(
        2 * first.residual
    )


def test_merge_of_like_columns_is_the_factor_of_all_rows():
    formula = "mpg ~ log(wt) + factor(am)"
    merged = factor(formula, CARS[:16]).merge(factor(formula, CARS[16:]))
    assert merged.residual == pytest.approx(factor(formula).residual)


@pytest.mark.parametrize("level", [0, 1e7])
def test_an_exact_fit_says_so_and_claims_no_p_values(level):
    a = np.arange(24)
    rows = pd.DataFrame({"a": a, "b": a**2 % 7}).eval(f"y = {level} + a / 10 + b / 3")
    fit = gpusel.best_model(io.BytesIO(rows.to_csv(index=False).encode()), "y")
    assert fit.exact
    assert fit.terms == ("a", "b")
    assert fit.table[["t", "p"]].isna().all(axis=None)
    assert fit.standardized_residuals.isna().all()
    assert "fit is exact" in str(fit)
    assert "fit is exact" in fit.summary()
    assert "fits exactly" in str(fit.selection)

    noisy = gpusel.best_model(rows.assign(y=rows.y + 1e-6 * np.cos(a)), "y")
    assert not noisy.exact
    assert noisy.table.p.notna().all()
    assert "exact" not in noisy.summary()


def noise(seed, n=40, p=300):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, p)), rng.normal(size=n)


def test_the_default_criterion_leaves_wide_noise_alone_and_finds_a_signal():
    sizes = [gpusel.best_model(*noise(seed), max_size=2).size for seed in range(10)]
    assert sizes.count(0) >= 8
    X, y = noise(0)
    assert gpusel.best_model(X, y, max_size=2, criterion="bicc").size == 2
    fit = gpusel.best_model(X, y + 2 * X[:, 6], max_size=2)
    assert "x7" in fit.terms
    assert "Chosen by ebicc" in str(fit)
    assert fit.ebicc == pytest.approx(fit.bicc + 2 * log(comb(300, fit.size)))


@pytest.mark.parametrize(("n", "name"), [(14, "bicc"), (13, "ebicc")])
def test_the_default_criterion_is_the_same_everywhere(n, name):
    X, y = noise(3, n, 12)
    fit, found = gpusel.best_model(X, y), gpusel.best_subsets(X, y)
    every, table = gpusel.all_subsets(X, y), found.table
    assert fit.criterion == found.criterion == every.average().criterion == name
    assert fit.terms == found.best().terms == table.terms[table[name].idxmin()]
    assert all(f"{name} chooses" in str(result) for result in (found, every, fit.selection))


@pytest.mark.parametrize("search", [gpusel.batch.best_model, gpusel.batch.best_subsets])
def test_each_problem_of_a_batch_has_its_own_default(search):
    problems = [noise(seed, n, 20) for seed in range(4) for n in (21, 22)]
    batch = search(*map(list, zip(*problems, strict=True)), max_size=3)
    fits = [gpusel.best_model(*problem, max_size=3) for problem in problems]
    assert [fit.criterion for fit in fits] == ["ebicc", "bicc"] * 4
    assert list(batch.table.terms) == [fit.terms for fit in fits]
    np.testing.assert_allclose(batch.table.criterion, [getattr(f, f.criterion) for f in fits])
    assert "ebicc where" in str(batch)
