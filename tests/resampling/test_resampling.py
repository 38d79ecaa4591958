"""Cross-validation and stability, against loops of brute force and of single searches."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import gpusel
from gpusel import InputError
from gpusel.resampling import fold_rows, splits
from tests import naive

pytestmark = pytest.mark.filterwarnings("error")


def problem(n=47, p=5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    return X, X[:, 0] - 0.7 * X[:, 2] + rng.normal(size=n)


def with_rare_level():
    """The level "rare" is only in fold 0."""
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"x": rng.normal(size=60), "f": rng.choice(list("abc"), 60)})
    data["fold"] = np.arange(60) % 4
    data.loc[[0, 4], "f"] = "rare"
    data["y"] = data.x + data.f.map({"a": 0, "b": 3, "c": -2, "rare": 1}) + rng.normal(size=60)
    return data


def errors_by_brute_force(X, y, folds, weights, intercept=True, max_size=None):
    errors = []
    for fold in np.unique(folds):
        fit, out = folds != fold, folds == fold
        given = {"weights": weights[fit], "intercept": intercept, "max_size": max_size}
        errors.append([])
        for model in naive.best_by_size(naive.all_models(X[fit], y[fit], **given)):
            A = np.column_stack([np.ones((len(y), int(intercept))), X[:, list(model.terms)]])
            root = np.sqrt(weights[fit])
            beta = np.linalg.lstsq(A[fit] * root[:, None], y[fit] * root)[0]
            errors[-1].append(np.average((y - A @ beta)[out] ** 2, weights=weights[out]))
    return np.array(errors)


@pytest.mark.parametrize(("folds", "intercept"), [(2, True), (5, False), (7, True), (47, True)])
@pytest.mark.parametrize("few", [0, 1 << 14], ids=["merged folds", "reweighted rows"])
def test_cross_validation_agrees_with_brute_force(folds, intercept, few, backend, monkeypatch):
    monkeypatch.setattr(fold_rows, "MOST_REWEIGHTED_CELLS", few)
    (X, y), rng = problem(), np.random.default_rng(1)
    weights, offset = rng.uniform(0.5, 2, 47), rng.normal(size=47)
    found = gpusel.cross_validate(
        backend.asarray(X),
        backend.asarray(y + offset),
        folds=folds,
        weights=weights,
        offset=offset,
        intercept=intercept,
        backend=backend,
    )
    labels = found.folds.to_numpy()
    assert np.ptp(np.bincount(labels)) <= 1
    errors = errors_by_brute_force(X, y, labels, weights, intercept)
    assert np.allclose(found.errors, errors, rtol=1e-10, atol=0)
    shares = np.bincount(labels, weights)
    mse = np.average(errors, axis=0, weights=shares)
    se = np.sqrt(np.average((errors - mse) ** 2, axis=0, weights=shares) / (folds - 1))
    assert list(found.table) == ["size", "mse", "se"]
    assert np.allclose(found.table, np.column_stack([range(6), mse, se]), rtol=1e-10, atol=0)
    assert found.size_min == mse.argmin()
    assert found.size_1se == np.flatnonzero(mse <= mse.min() + se[mse.argmin()])[0]
    assert found.model().size == found.size_1se
    assert found.n_unseen == 0


@pytest.mark.parametrize("few", [0, 1 << 14], ids=["merged folds", "reweighted rows"])
def test_wide_data_and_folds_of_any_size(few, backend, monkeypatch):
    monkeypatch.setattr(fold_rows, "MOST_REWEIGHTED_CELLS", few)
    X, y = problem(n=14, p=18)
    labels = np.array(["north"] * 7 + ["south"] * 4 + ["west"] * 2 + ["east"])
    found = gpusel.cross_validate(X, y, folds=labels, max_size=2, backend=backend)
    assert list(found.errors.index) == ["east", "north", "south", "west"]
    assert np.allclose(found.errors, errors_by_brute_force(X, y, labels, np.ones(14), max_size=2))


def test_leave_one_out_of_a_forced_model_is_press():
    cars, formula = gpusel.example("mtcars"), "mpg ~ wt * factor(cyl)"
    found = gpusel.cross_validate(formula, cars, folds=32, include=["wt:factor(cyl)"])
    assert list(found.table["size"]) == [5]
    assert 32 * found.table.mse[0] == pytest.approx(found.model().press, rel=1e-10)


def test_cross_validation_agrees_with_leaps(r):
    swiss, labels = gpusel.example("swiss"), np.arange(47) % 5
    expected = r("""
        fold <- (seq_len(47) - 1) %% 5
        sapply(1:5, function(size) mean(unlist(lapply(0:4, function(f) {
          b <- coef(leaps::regsubsets(Fertility ~ ., swiss[fold != f, ]), size)
          x <- model.matrix(Fertility ~ ., swiss)[fold == f, names(b)]
          (swiss$Fertility[fold == f] - x %*% b)^2
        }))))
    """)
    found = gpusel.cross_validate("Fertility ~ .", swiss, folds=labels)
    assert np.allclose(found.table.mse[1:], list(expected), rtol=1e-10)


def test_each_fold_uses_its_best_model_of_at_most_each_size():
    data = with_rare_level().query("f != 'rare'").assign(y=lambda d: d.y + 20 * d.x)
    found = gpusel.cross_validate("y ~ .", data, folds="fold")
    assert list(found.table["size"]) == [0, 1, 2, 3]
    assert found.selection.model(2).terms == ("f",)
    assert found.table.mse[2] == pytest.approx(found.table.mse[1], rel=1e-12)
    assert found.model(2).terms == ("x",)
    assert found.model(99).terms == ("x", "f")


@pytest.mark.parametrize("formula", ["y ~ x + f", "y ~ x + f - 1"])
@pytest.mark.parametrize("levels", [["a", "b", "c", "rare"], ["rare", "c", "b", "a"]])
def test_an_unseen_level_gets_the_training_averages_effect(formula, levels, backend):
    data = with_rare_level()
    train, test = data[data.fold != 0], data[data.fold == 0]
    fit = gpusel.best_model("y ~ x + f", train, include=["x", "f"])
    each = {level: fit.predict(test.assign(f=level)) for level in "abc"}
    average = sum(share * each[level] for level, share in train.f.value_counts(True).items())
    predicted = [{**each, "rare": average}[level][row] for row, level in test.f.items()]

    data["f"] = pd.Categorical(data.f, levels)
    found = gpusel.cross_validate(formula, data, folds="fold", backend=backend)
    assert found.errors.iloc[0, -1] == pytest.approx(np.mean((test.y - predicted) ** 2), rel=1e-10)
    assert found.n_unseen == 2
    assert "2 held-out rows had a level" in repr(found)


def test_unseen_levels_in_interactions_do_not_depend_on_the_reference_level():
    data = with_rare_level()
    turned = data.assign(f=pd.Categorical(data.f, ["rare", "c", "b", "a"]), x=data.x + 5)
    one, other = (gpusel.cross_validate("y ~ x * f", d, folds="fold") for d in (data, turned))
    assert one.table["size"].iloc[-1] == 7
    assert np.allclose(one.errors, other.errors, rtol=1e-9)


def test_rows_that_do_not_count_take_no_place_in_the_folds():
    X, y = problem()
    weights = np.ones(47)
    X[3, 0], weights[10:15] = np.nan, 0
    kept = np.setdiff1d(range(47), [3, *range(10, 15)])
    found, bare = gpusel.cross_validate(X, y, weights=weights), (X[kept], y[kept])
    assert (found.n, found.n_dropped, list(found.folds.index)) == (41, 1, list(kept))
    assert np.allclose(found.table, gpusel.cross_validate(*bare).table)
    chosen = gpusel.stability(X, y, weights=weights, resamples=20)
    assert np.array_equal(chosen.rows, kept[gpusel.stability(*bare, resamples=20).rows])


def test_units_and_an_exact_fit_do_not_move_the_choice():
    X, y = problem()
    plain, scaled = gpusel.cross_validate(X, y), gpusel.cross_validate(X + 1e6, y * 1e140)
    assert np.allclose(scaled.table[["mse", "se"]] / 1e280, plain.table[["mse", "se"]], rtol=1e-7)
    exact = gpusel.cross_validate(X, X[:, 1] + X[:, 3])
    assert exact.size_min == exact.size_1se == 2


def test_a_time_limit_leaves_every_fold_some_models():
    X, y = problem(n=200, p=80)
    with pytest.warns(gpusel.TimeLimitWarning):
        found = gpusel.cross_validate(X, y, folds=8, time_limit=0.1)
    assert found.status == "time_limit"
    assert np.isfinite(found.errors).all(axis=None)


@pytest.mark.parametrize("bootstrap", [False, True])
def test_stability_agrees_with_brute_force(bootstrap, backend, monkeypatch):
    X, y = problem()
    weights = np.random.default_rng(1).uniform(0.5, 2, 47)
    given = {"resamples": 30, "criterion": "aic", "bootstrap": bootstrap, "weights": weights}
    monkeypatch.setattr("gpusel.pieces.LARGE_PIECE", 400)
    found = gpusel.stability(backend.asarray(X), backend.asarray(y), backend=backend, **given)
    assert found.rows.shape == (30, 47 if bootstrap else 30)
    assert (np.diff(found.rows) == 0).any() == bootstrap
    winners = []
    for rows in found.rows:
        models = naive.all_models(X[rows], y[rows], weights=weights[rows])
        (best,) = naive.best_by_criterion(models, "aic", n=len(rows), p=5)
        winners.append(tuple(f"x{t + 1}" for t in best.terms))
    shares = {name: np.mean([name in terms for terms in winners]) for name in found.inclusion.index}
    assert found.inclusion.to_dict() == pytest.approx(shares)
    frequencies = dict(zip(found.models.terms, found.models.frequency, strict=True))
    assert frequencies == pytest.approx({terms: winners.count(terms) / 30 for terms in winners})
    assert found.models.frequency.is_monotonic_decreasing


def test_the_bootstrap_inflates_the_frequencies_of_noise():
    X, y = problem(n=100, p=8)
    noise = ["x2", "x4", "x5", "x6", "x7", "x8"]
    plain, boot = (gpusel.stability(X, y, resamples=200, bootstrap=b) for b in (False, True))
    assert plain.rows.shape[1] == 63
    assert boot.inclusion[noise].mean() > 1.5 * plain.inclusion[noise].mean()


def test_resamples_without_a_fit_are_counted():
    X, y = problem()
    y = 1.0 * (np.arange(47) < 2)  # constant in the subsamples without the first two rows
    found = gpusel.stability(X, y, include=["x5"], resamples=60)
    assert found.n_failed == (found.rows[:, 0] >= 2).sum() > 0
    assert found.inclusion["x5"] == 1
    assert "without a fit" in repr(found)


@pytest.mark.parametrize("function", [gpusel.cross_validate, gpusel.stability])
def test_a_seed_decides_the_result_wherever_it_runs(function, client):
    X, y = problem()
    found = function(X, y, seed=1)
    pd.testing.assert_frame_equal(found.table, function(X, y, seed=1, client=client).table)
    assert found.table.equals(function(X, y, seed=1, threads=1).table)
    assert found.table.equals(pickle.loads(pickle.dumps(found)).table)
    assert not found.table.equals(function(X, y, seed=2).table)
    draws = "rows" if function is gpusel.stability else "folds"  # tables can agree by chance
    assert not np.array_equal(*(getattr(function(X, y, seed=None), draws) for _ in range(2)))


@pytest.mark.parametrize(
    ("function", "keywords", "message"),
    [
        (gpusel.cross_validate, {"folds": 1}, "at least 2"),
        (gpusel.cross_validate, {"folds": 48}, "more than the 47 rows"),
        (gpusel.cross_validate, {"folds": [1] * 47}, "only one label"),
        (gpusel.cross_validate, {"folds": [1, None] * 23 + [2]}, "no label for row 2"),
        (gpusel.cross_validate, {"folds": [1, 2]}, "length"),
        (gpusel.cross_validate, {"folds": [0] * 44 + [1] * 3}, "without fold '0'.*max_size"),
        (gpusel.cross_validate, {"min_size": 9}, "No valid model"),
        (gpusel.cross_validate, {"seed": -1}, "seed"),
        (gpusel.stability, {"resamples": 0}, "resamples"),
        (gpusel.stability, {"resamples": 10**9}, "at most"),
        (gpusel.stability, {"fraction": 63}, "at most 1"),
        (gpusel.stability, {"fraction": 0.1}, "resamples of 5 rows.*max_size"),
        (gpusel.stability, {"bootstrap": "yes"}, "True or False"),
    ],
)
def test_bad_input_is_named(function, keywords, message):
    with pytest.raises(InputError, match=message):
        function(*problem(), **keywords)


def test_too_many_folds_are_refused(monkeypatch):
    monkeypatch.setattr(splits, "MOST_CELLS", 25 * 20)
    with pytest.raises(InputError, match="folds=20"):
        gpusel.cross_validate(*problem(), folds=47)


def test_the_plots_show_the_results():
    X, y = problem()
    X = pd.DataFrame(X, columns=["$a$", "b", "c", "d", "e"])
    found, figure = gpusel.cross_validate(X, y), Figure()
    left, right = figure.subplots(1, 2)
    lines = {line.get_label(): line for line in found.plot(ax=left).lines}
    assert np.allclose(left.lines[0].get_ydata(), found.table.mse)
    assert lines[f"Within one standard error: size {found.size_1se}"].get_xdata() == found.size_1se
    chosen = gpusel.stability(X, y, resamples=20)
    widths = [bar.get_width() for bar in chosen.plot(ax=right).patches]
    assert widths == pytest.approx(list(chosen.table.inclusion))
    assert r"\$a\$" in [label.get_text() for label in right.get_yticklabels()]


def test_going_forward_needs_the_rows_in_the_order_of_their_dates():
    years = gpusel.example("longley")
    options = {"folds": 3, "forward": True, "max_size": 1}
    assert "Only 12 of the rows" in str(gpusel.cross_validate("Employed ~ .", years, **options))
    for disordered in (years[::-1], years.sample(frac=1, random_state=0)):
        with pytest.raises(InputError, match="dates in 'Year' fall"):
            gpusel.cross_validate("Employed ~ GNP", disordered, **options)
