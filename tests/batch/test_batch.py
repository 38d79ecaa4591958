"""Batches, against brute force and against loops of the functions for one problem."""

import pickle

import numpy as np
import pandas as pd
import pytest

import gpusel
from gpusel import InputError, batch
from gpusel.batch import search
from gpusel.criteria import NAMES
from gpusel.inputs.prepare import make_design
from gpusel.least_squares.scale import RssScale
from gpusel.shrinkage.choice import RULES
from tests import naive

pytestmark = pytest.mark.filterwarnings("error")

FORMULA = "y ~ a * f + b + I(b^2) + c"


def responses(seed=0, n=40, p=5, count=9):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1)) + 3
    beta = rng.normal(size=(p, count)) * (rng.random((p, count)) < 0.6)
    return X, X @ beta + rng.normal(size=(n, count))


def stack(seed=0, count=6, n=30, p=5):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, n, p))
    return X, X[..., 0] - X[..., 2] + rng.normal(size=(count, n))


def sites(seed=0):
    """Shuffled groups of very different sizes. One lacks the reference level, one a constant c."""
    rng = np.random.default_rng(seed)
    site = rng.permutation(np.repeat(list("pqrs"), [18, 25, 70, 300]))
    data = pd.DataFrame(rng.normal(size=(len(site), 4)), columns=[*"abc", "noise"])
    data["f"], data["site"] = rng.choice(list("uvw"), len(site)), site
    data["w"] = rng.uniform(0.5, 2, len(site))
    data.loc[(site == "q") & (data.f == "u"), "f"] = "v"
    data.loc[site == "r", "c"] = 0.1
    data["y"] = data.a * (1 + 2 * (data.f == "v")) + data.b**2 + data.pop("noise")
    data.loc[::17, "a"], data.loc[::23, "y"], data.loc[::29, "w"] = np.nan, np.nan, 0.0
    return data.set_axis([f"row{i}" for i in range(len(data))])


def assert_same_fit(found, key, expected):
    row, fit = found.table.loc[key], found[key]
    assert row["terms"] == fit.terms == expected.terms
    assert (row["n"], row["size"], row["status"]) == (expected.n, expected.size, "optimal")
    assert row["n_dropped"] == fit.n_dropped == expected.n_dropped
    for name in ("rss", *RssScale.columns):
        wanted = pytest.approx(getattr(expected, name), rel=1e-10, abs=1e-11, nan_ok=True)
        assert row[name] == wanted, name
        assert getattr(fit, name) == wanted, name
    pd.testing.assert_series_equal(fit.residuals, expected.residuals, atol=1e-9)
    coef = found.coef.loc[key]
    assert np.allclose(coef[fit.coef.index], fit.coef, rtol=1e-8, atol=1e-10, equal_nan=True)
    assert (coef.drop(fit.coef.index) == 0).all()


def assert_same_ridge(found, key, expected):
    row, fit = found.table.loc[key], found[key]
    assert (row["rule"], row["n"], row["status"]) == (expected.rule, expected.n, "ok")
    for name in ("k", "df", "rss", "gcv"):
        assert row[name] == pytest.approx(getattr(expected, name), rel=1e-6), name
        assert getattr(fit, name) == pytest.approx(row[name], rel=1e-9), name
    for coef in (found.coef.loc[key], fit.coef):
        assert np.allclose(coef[expected.coef.index], expected.coef, rtol=1e-6, atol=1e-9)
    pd.testing.assert_series_equal(fit.fitted, expected.fitted, atol=1e-6)


@pytest.mark.parametrize("criterion", [*NAMES, 3.0])
def test_many_responses_agree_with_brute_force(criterion, backend):
    X, Y = responses()
    found = batch.best_model(*map(backend.asarray, (X, Y)), criterion=criterion, backend=backend)
    assert list(found) == [f"y{j}" for j in range(1, 10)]
    for y, row in zip(Y.T, found.table.itertuples(), strict=True):
        models = naive.all_models(X, y)
        (best,) = naive.best_by_criterion(models, criterion, n=40, p=5, sigma2=models[-1].rss / 34)
        assert row.terms == tuple(f"x{t + 1}" for t in best.terms)
        assert row.rss == pytest.approx(best.rss, rel=1e-12)


@pytest.mark.parametrize("k", [0.0, 0.2])
def test_every_size_of_a_stack_agrees_with_brute_force(k, backend):
    X, y = stack()
    X[1, :, 3], X[2, :, 4] = 7.0, X[2, :, 0] + X[2, :, 1]
    found = batch.best_subsets(*map(backend.asarray, (X, y)), nbest=2, k=k, backend=backend)
    for i in range(len(X)):
        best, models = naive.best_by_size(naive.all_models(X[i], y[i], k=k), 2), found.models.loc[i]
        assert list(models.terms) == [tuple(f"x{t + 1}" for t in model.terms) for model in best]
        assert list(models.rss) == pytest.approx([model.rss for model in best], rel=1e-11)
        assert list(found[i].table.terms) == list(models.terms)
        shown = found[i].model(models["size"].max()) if k else found[i].best()
        assert found.table.terms[i] == shown.terms
        assert np.allclose(found.coef.loc[i, shown.coef.index], shown.coef)


def test_a_batch_large_enough_for_the_kernel_agrees_with_a_loop(monkeypatch):
    monkeypatch.setattr("gpusel.pieces.LARGE_PIECE", 16 * 16 * 45)
    X, Y = responses(n=200, p=15, count=100)
    found = batch.best_subsets(X, Y)
    for j in range(0, 100, 9):
        expected = gpusel.best_subsets(X, Y[:, j]).table
        assert list(found[j].table.terms) == list(expected.terms)
        assert np.allclose(found.models.rss[f"y{j + 1}"], expected.rss, rtol=1e-11)
    assert found.models.equals(batch.best_subsets(X, Y, threads=1).models)


@pytest.mark.parametrize("intercept", [True, False])
def test_each_response_drops_its_own_rows(intercept, backend):
    X, Y = responses()
    rng = np.random.default_rng(1)
    Y[:5, 1:3], Y[7, 4], Y[20:, 6], X[11, 2] = np.nan, np.nan, np.nan, np.nan
    given = {"weights": rng.uniform(0, 2, 40), "offset": rng.normal(size=40)}
    given |= {"intercept": intercept}
    found = batch.best_model(X, Y, backend=backend, **given)
    shrunk = batch.ridge(X, Y, backend=backend, **given)
    for j, key in enumerate(found):
        assert_same_fit(found, key, gpusel.best_model(X, Y[:, j], **given))
        assert_same_ridge(shrunk, key, gpusel.ridge(X, Y[:, j], **given))


@pytest.mark.parametrize("keywords", [{}, {"weights": "w", "include": ["c"], "max_size": 6}])
def test_groups_agree_with_a_loop(keywords, backend):
    data = sites()
    found = batch.best_model(FORMULA, data, by="site", backend=backend, **keywords)
    assert (list(found), found.table.index.name) == (list("pqrs"), "site")
    for site, rows in data.groupby("site"):
        assert_same_fit(found, site, gpusel.best_model(FORMULA, rows, **keywords))


@pytest.mark.parametrize("k", ["auto", 0.3, *RULES])
def test_every_rule_of_ridge_agrees_with_a_loop(k, backend):
    data, formula = sites(), "y ~ a + b + c"
    found = batch.ridge(formula, data, by="site", k=k, weights="w", backend=backend)
    for site, rows in data.groupby("site"):
        assert_same_ridge(found, site, gpusel.ridge(formula, rows, k=k, weights="w"))


def test_ridge_takes_its_rules_parameters_and_factors():
    data, given = sites(), {"k": "kfold", "folds": 4, "seed": 3, "scale": False, "grid": [0, 1]}
    found = batch.ridge("y ~ a + f", data, by="site", **given)
    assert_same_ridge(found, "s", gpusel.ridge("y ~ a + f", data[data.site == "s"], **given))
    assert list(found["s"].path.index) == [0, 1]
    assert len(list(found.values())) == 4


def test_a_stack_with_missing_cells_and_weights(backend):
    X, y = stack(count=40)
    X[1, 3, 2], y[2, :4] = np.nan, np.nan
    weights = np.random.default_rng(2).uniform(0.5, 2, y.shape)
    on = {"weights": backend.asarray(weights), "backend": backend}
    found = batch.best_model(backend.asarray(X), backend.asarray(y), **on)
    shrunk = batch.ridge(backend.asarray(X), backend.asarray(y), **on)
    for i in (0, 1, 2, 3, 39):
        assert_same_fit(found, i, gpusel.best_model(X[i], y[i], weights=weights[i]))
        assert_same_ridge(shrunk, i, gpusel.ridge(X[i], y[i], weights=weights[i]))
    assert found[-1].terms == found[39].terms


def test_lists_of_designs_may_differ_in_rows():
    X, y = stack()
    heights = [30, 12, 0, 25]
    designs, ys = ([a[:n] for a, n in zip(part, heights, strict=False)] for part in (X, y))
    found = batch.best_model(designs, ys)
    assert list(found.failed.index) == [2]
    assert found.table.rss[3] == pytest.approx(gpusel.best_model(designs[3], ys[3]).rss)
    frames = [rows for _, rows in sites().groupby("site")]
    assert_same_fit(batch.best_model(FORMULA, frames), 3, gpusel.best_model(FORMULA, frames[3]))


def test_several_groupings_and_responses_make_tuples():
    data = sites().rename(columns={"c": "net gain"}).assign(late=lambda d: np.arange(len(d)) % 2)
    found = batch.best_model("cbind(y, `net gain`, log(w + 1)) ~ a + b", data, by=["site", "late"])
    assert found.table.index.names == ["site", "late", "response"]
    rows = data[(data.site == "s") & (data.late == 1)]
    for name, left in {"y": "y", "net gain": "`net gain`", "log(w + 1)": "log(w + 1)"}.items():
        expected = gpusel.best_model(f"{left} ~ a + b", rows)
        assert_same_fit(found, ("s", 1, name), expected)
        assert found["s", 1, name].formula == expected.formula


def test_by_is_no_candidate_and_numbers_stay_labels():
    cars = gpusel.example("mtcars")
    found = batch.best_model("mpg ~ .", cars, by="cyl", max_size=2)
    assert list(found) == [4, 6, 8]
    assert "cyl" not in found[4].selection.candidates
    assert 0 not in found
    with pytest.raises(KeyError, match="The keys are 4, 6, 8"):
        found[0]
    design = make_design("mpg ~ . - cyl", cars)
    assert batch.best_model(design, by=cars.cyl.to_numpy(), max_size=2).coef.equals(found.coef)


def test_coefficients_of_columns_far_from_zero_are_in_the_callers_units():
    data = sites().dropna().assign(b=lambda d: d.b + 1e4)
    found = batch.best_model("y ~ a + b + I(b^2)", data, by="site")
    for site, rows in data.groupby("site"):
        expected = gpusel.best_model("y ~ a + b + I(b^2)", rows).coef
        assert np.allclose(found.coef.loc[site, expected.index], expected, rtol=1e-8)
    assert (found.coef["I(b^2)"] != 0).any()


@pytest.mark.parametrize("function", [batch.best_model, batch.best_subsets, batch.ridge])
@pytest.mark.parametrize("count", [7, 30])
def test_a_bad_response_spoils_no_other(function, count, backend):
    X, Y = responses(p=8, count=count)
    clean = function(X, Y, backend=backend)
    Y[:, 0], Y[:, 1], Y[4, 2], Y[:, 3] = 5.0, np.nan, np.inf, Y[:, 3] * 1e200
    found = function(X, Y, backend=backend)
    causes = ["constant", "no rows", "infinite value in the row labelled '4'", "float64"]
    for j, cause in enumerate(causes):
        assert found.table.status.iloc[j] == "failed"
        assert cause in found.table.reason.iloc[j]
        assert cause in " ".join(repr(found).split())
        with pytest.raises(InputError, match=cause):
            found[j]
    assert len(found.failed) == 4
    assert found.coef[:4].isna().all(axis=None)
    assert found.table.rss[:4].isna().all()
    assert list(found.table.terms[4:]) == list(clean.table.terms[4:])
    assert np.allclose(found.coef[4:], clean.coef[4:])


@pytest.mark.parametrize("function", [batch.best_model, batch.ridge])
def test_a_bad_design_spoils_no_other(function, backend):
    X, y = stack()
    clean, weights = function(X, y), np.ones(y.shape)
    X[0, 5, 1], X[1, :, 0], weights[2], y[3, 1:] = -np.inf, np.nan, 0.0, np.nan
    found = function(X, y, weights=weights, backend=backend)
    assert "Column 'x2' has an infinite value in the row labelled '5'" in found.failed[0]
    assert list(found.failed.index) == [0, 1, 2, 3]
    assert list(found.table.n_dropped) == [0, 30, 0, 29, 0, 0]
    assert np.allclose(found.coef[4:], clean.coef[4:])


def test_small_groups_fail_with_the_advice_of_one_problem():
    data = sites().dropna()[["y", "a", "b", "w", "site"]]
    data.iloc[:3, -1], data.iloc[3, -1], data.iloc[4:8, -1] = "three", None, "four"
    data.loc["gone"] = [1.0, np.nan, 1.0, 1.0, "empty"]
    found = batch.best_model("y ~ .", data, by="site", criterion="cp")
    assert "Give sigma2" in found.failed["four"]
    assert "no rows" in found.failed["empty"]
    assert "1 row without a group" in repr(found)
    assert "max_size" in batch.best_subsets("y ~ .", data, by="site").failed["three"]
    assert "finite 'bicc'" in batch.best_model("y ~ a", data, by="site").failed["three"]
    assert "degrees of freedom" in batch.ridge("y ~ .", data, by="site", k="hkb").failed["four"]
    every = batch.best_subsets("y ~ a", data, by="site")
    assert np.isnan(every.table.rss["three"])
    assert list(every["three"].table["size"]) == [0, 1]


def test_a_batch_of_nothing_but_failures_still_prints():
    found = batch.best_subsets(responses()[0], np.ones((40, 2)), criterion="ebic")
    assert list(found.table.status) == ["failed"] * 2
    assert found.models.empty
    assert found.coef.isna().all(axis=None)
    assert "constant" in found._repr_html_()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, Y: batch.best_model(X, Y, k=1), "k=0"),
        (lambda X, Y: batch.best_model(X, Y, by="site"), "no column 'site'"),
        (lambda X, Y: batch.best_model(X, Y, by=[1, 2]), "length"),
        (lambda X, Y: batch.best_model(X, Y, by=[np.nan] * 40), "has a group"),
        (lambda X, Y: batch.best_model(X, Y, by=[None] + [1] * 39, missing="raise"), "row 1"),
        (lambda X, Y: batch.best_model(X, Y * np.nan, missing="raise"), "missing value"),
        (lambda X, Y: batch.best_model(np.where(X > 5, np.inf, X), Y), "infinite"),
        (lambda X, Y: batch.best_model(X[None], Y), "shape"),
        (lambda X, Y: batch.best_model([X, X[:, 1:]], [Y[:, 0]] * 2), "same columns"),
        (lambda X, Y: batch.best_model([X, X], [Y[:, 0]]), "list as long"),
        (lambda X, Y: batch.best_model(iter([(X, Y)])), "in memory"),
        (lambda X, Y: batch.ridge(X, Y, k="best"), "k must be"),
        (lambda X, Y: batch.ridge(X, Y, client="tcp"), "Client"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call(*responses())


def test_a_result_pickles_and_is_not_changed_through_its_frames():
    for function in (batch.best_model, batch.ridge):
        found = function(FORMULA, sites(), by="site")
        before = pickle.loads(pickle.dumps(found))
        table, coef = found.table, found.coef
        table.iloc[0, 2], coef.iloc[0, 0] = 0, 0
        assert found.table.equals(before.table)
        assert found.coef.equals(before.coef)
        assert before["s"].fitted.equals(found["s"].fitted)
        assert isinstance(found, gpusel.Batch)


def test_editing_large_data_afterwards_gives_no_wrong_residuals():
    X, y = stack(count=700, n=300)
    found = batch.best_model(X, y)
    coef, residuals = found[5].coef, found[6].residuals
    X[5, 0, 0], y[6] = 9.0, 0.0
    assert found[5].coef.equals(coef)
    assert found[6].residuals.equals(residuals)
    with pytest.raises(InputError, match="has changed"):
        found[5].residuals  # noqa: B018


def test_many_responses_are_not_copied_and_an_edit_spoils_only_its_own_residuals():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(400, 3)), rng.normal(size=(400, 2700))
    found = batch.best_model(X, Y)
    coef, residuals = found[5].coef, found[6].residuals
    Y[7, 5] += 1e-6
    for each in (found, pickle.loads(pickle.dumps(found))):
        assert each[5].coef.equals(coef)
        assert each[6].residuals.equals(residuals)
        with pytest.raises(InputError, match="has changed"):
            each[5].residuals  # noqa: B018


def test_a_time_limit_warns_and_marks_what_is_not_proved():
    rng = np.random.default_rng(0)
    with pytest.warns(gpusel.TimeLimitWarning):
        found = batch.best_subsets(*np.split(rng.normal(size=(200, 93)), [90], 1), time_limit=0.05)
    assert found.status == "time_limit"
    assert set(found.table.status) == {"time_limit"}
    assert not (found.models.rss_lower_bound > found.models.rss).any()


def test_ctrl_c_keeps_the_problems_that_are_done(monkeypatch):
    calls, solve_stack = [], search.solve_stack

    def interrupted(*arguments):
        calls.append(1)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return solve_stack(*arguments)

    monkeypatch.setattr("gpusel.pieces.LARGE_PIECE", 6 * 4 * 3)
    monkeypatch.setattr(search, "solve_stack", interrupted)
    X, Y = responses()
    with pytest.raises(gpusel.Interrupted) as stop:
        batch.best_model(X, Y)
    found = stop.value.selection
    assert list(found.table.status) == ["optimal"] * 3 + ["interrupted"] * 6
    assert_same_fit(found, "y3", gpusel.best_model(X, Y[:, 2]))


def test_a_cluster_gives_the_local_results(client):
    X, Y = responses(count=20)
    Y[:3, 4], Y[:, 7] = np.nan, 1.0
    for function in (batch.best_subsets, batch.ridge):
        for arguments, by in (((X, Y), None), ((FORMULA, sites()), "site")):
            here, there = (function(*arguments, by=by, client=c) for c in (None, client))
            pd.testing.assert_frame_equal(there.table, here.table, rtol=1e-7)
            pd.testing.assert_frame_equal(there.coef, here.coef, rtol=1e-7)
            assert there[1].n == here[1].n
    ran = client.run(lambda: "gpusel.batch.search" in __import__("sys").modules)
    assert all(ran.values())
