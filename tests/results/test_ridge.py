"""Ridge fits against oracles, on every kind of input."""

import json
import operator
import pickle
import tracemalloc

import mpmath
import numpy as np
import pandas as pd
import pytest

import gpusel
from gpusel.api.ridge import lm_ridge
from gpusel.inputs.design import memory
from gpusel.inputs.prepare import make_design
from gpusel.shrinkage.choice import RULES
from gpusel.shrinkage.folds import deal
from tests import ridge_naive as naive

OPTIONS = [{}, {"scale": False}, {"intercept": False}, {"scale": False, "intercept": False}]
SHAPES = [(30, 5), (12, 1), (9, 8), (8, 20), (24, 60), (90, 40)]


def _weights(n):
    weights = np.random.default_rng(n).uniform(0.2, 3, n)
    weights[[0, 3]] = 0
    return weights


def test_hald(backend):
    coef = gpusel.ridge("y ~ .", gpusel.example("hald"), k=0.01, backend=backend).coef
    assert coef.index.to_list() == ["Intercept", "x1", "x2", "x3", "x4"]
    expected = [82.6755642434, 1.3152096466, 0.3061153580, -0.1290180963, -0.3429387597]
    np.testing.assert_allclose(coef, expected, rtol=1e-9)


def test_mass_reference(data_dir, backend):
    sets = json.loads((data_dir / "reference" / "ridge.json").read_text())["sets"]
    assert len(sets) >= 2
    for name, known in sets.items():
        data = pd.read_csv(data_dir / known["file"])
        x, y = data[known["predictors"]], data[known["response"]]
        close = {"rtol": 1e-9, "err_msg": name}
        ours = lm_ridge(x, y, known["lambda"], backend=backend)
        for part in ("GCV", "kHKB", "kLW", "scales"):
            np.testing.assert_allclose(ours[part], known[part], **close)
        np.testing.assert_allclose(ours["coef"].T / ours["scales"], known["coef"], **close)
        np.testing.assert_allclose(ours["intercepts"], known["intercept"], **close)
        path = gpusel.ridge(x, y, grid=np.divide(known["lambda"], known["n"]), backend=backend).path
        np.testing.assert_allclose(path[known["predictors"]], known["coef"], **close)
        np.testing.assert_allclose(path["Intercept"], known["intercept"], **close)


@pytest.mark.parametrize(("n", "p"), SHAPES)
@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("weighted", [False, True])
def test_fit_and_leave_one_out_equal_refits(n, p, options, weighted, backend):
    x, y = naive.problem(n, n, p)
    weights, offset = (_weights(n), np.sin(np.arange(n))) if weighted else (None, None)
    fit = gpusel.ridge(x, y, k=0.05, weights=weights, offset=offset, backend=backend, **options)
    target = y - offset if weighted else y
    level, slopes = naive.solve(x, target, 0.05, weights, **options)
    np.testing.assert_allclose(fit.coef.iloc[-p:], slopes, rtol=1e-8, atol=1e-11)
    residuals = target - level - x @ slopes
    np.testing.assert_allclose(fit.residuals, residuals, atol=1e-9)
    np.testing.assert_allclose(fit.fitted, y - residuals, atol=1e-9)
    np.testing.assert_allclose(fit.predict(x, offset=offset), y - residuals, atol=1e-9)
    assert fit.rss == pytest.approx(np.sum(residuals**2 * (weights if weighted else 1)))
    assert fit.press == pytest.approx(naive.press(x, target, 0.05, weights, **options), rel=1e-8)


@pytest.mark.parametrize("k", [0, 1e-9, 0.3])
def test_leave_one_out_with_a_row_of_leverage_one(k):
    x, y = naive.problem(0)
    x[:, 0] = np.eye(30)[4]
    assert gpusel.ridge(x, y, k=k).press == pytest.approx(naive.press(x, y, k), rel=1e-7)


def test_leave_one_out_with_a_far_row_that_lies_on_the_plane():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((30, 3))
    x[0, 0] = 3e6
    y = x.sum(axis=1) + rng.standard_normal(30)
    fit = gpusel.ridge(x, y, k="loocv")
    assert naive.press(x, y, fit.k) <= 1.01 * naive.press(x, y, 0)


@pytest.mark.parametrize("outlier", [1, 300])
def test_rows_in_several_blocks_give_the_same_rules(outlier, monkeypatch, backend):
    x, y = naive.problem(1, 7000, 10, noise=5.0)
    x[17, 2] *= outlier
    x[:, 0] = np.eye(1, 7000, 5000)
    options = {"weights": _weights(7000), "offset": x[:, 1] ** 2 / 100}
    fit = gpusel.ridge(x, y, k="loocv", **options)
    monkeypatch.setattr(memory, "MOST_COPIED_CELLS", 1000)
    monkeypatch.setattr(memory, "BLOCK_CELLS", 1000)
    split = gpusel.ridge(x, y, k="loocv", backend=backend, **options)
    np.testing.assert_allclose(split.rules["k"][:-1], fit.rules["k"][:-1], rtol=1e-7)
    nearby = [gpusel.ridge(x, y, k=fit.k * step, **options).press for step in (0.999, 1.001)]
    assert split.press < min(nearby)

    x[0, 1] += 1
    changed = gpusel.ridge(x, y, **options)
    x[1, 1] += 1
    assert changed.rules["k"].isna().to_list() == [rule.needs_rows for rule in RULES.values()]
    assert "changed" in changed.rules["note"]["loocv"]
    with pytest.raises(gpusel.InputError, match="changed"):
        _ = changed.press


@pytest.mark.parametrize(("n", "p"), [(80, 4), (20, 30)])
def test_chunks_give_the_same_rules(n, p):
    x, y = naive.problem(1, n, p)
    data = pd.DataFrame(x).add_prefix("x").assign(y=y)
    whole = gpusel.ridge("y ~ .", data, k="loocv", folds=n)
    chunks = [data[start : start + 7] for start in range(0, n, 7)]
    streamed = gpusel.ridge("y ~ .", chunks, k="loocv", folds=n)
    np.testing.assert_allclose(streamed.rules["k"], whole.rules["k"], rtol=1e-7)
    np.testing.assert_allclose(streamed.residuals, whole.residuals, atol=1e-9)


@pytest.mark.parametrize("source", ["file", "polars", "dask"])
def test_each_source_gives_the_fit_of_a_frame(source, tmp_path, backend):
    cars = gpusel.example("mtcars").reset_index(drop=True)
    cars["g"], cars.loc[3, "hp"] = cars["cyl"].map({4: "four", 6: "six", 8: "eight"}), np.nan
    cars.to_csv(data := tmp_path / "cars.csv", index=False)
    if source == "polars":
        data = pytest.importorskip("polars").read_csv(data)
    elif source == "dask":
        data = pytest.importorskip("dask.dataframe").from_pandas(cars, npartitions=3)
    formula, options = "mpg ~ wt * g + log(hp) + offset(drat)", {"weights": "carb", "folds": 31}
    fit = gpusel.ridge(formula, data, backend=backend, **options)
    expected = gpusel.ridge(formula, cars, **options)
    assert (fit.n, fit.n_dropped) == (31, 1)
    pd.testing.assert_frame_equal(fit.rules, expected.rules, rtol=1e-7)
    pd.testing.assert_frame_equal(fit.table, expected.table, rtol=1e-7)
    np.testing.assert_allclose(fit.predict(cars.drop(index=3)), expected.fitted)


@pytest.mark.parametrize("intercept", [True, False])
def test_a_factor_has_a_column_for_each_level(intercept):
    cars = gpusel.example("mtcars")
    levels = pd.get_dummies(cars["cyl"], dtype=float).to_numpy()
    x = np.column_stack([cars["wt"], levels, levels * cars[["wt"]].to_numpy()])
    level, slopes = naive.solve(x, cars["mpg"].to_numpy(), 0.1, intercept=intercept)
    fit = gpusel.ridge("mpg ~ wt * factor(cyl)", cars, k=0.1, intercept=intercept)
    np.testing.assert_allclose(fit.coef, [level, *slopes] if intercept else slopes, rtol=1e-9)


def test_zero_is_a_weighted_lm(r):
    model = "lm(Fertility ~ Agriculture + Catholic + offset(Education), swiss, weights = 1:47)"
    formula, swiss = (
        "Fertility ~ Agriculture + Catholic + offset(Education)",
        gpusel.example("swiss"),
    )
    table = gpusel.ridge(formula, swiss, k=0, weights=np.arange(1, 48)).table
    expected = np.array(r(f"coef(summary({model}))[, 1:2]"))
    np.testing.assert_allclose(table[["estimate", "std_error"]], expected, rtol=1e-10)


def test_only_what_is_asked_for_is_computed(monkeypatch):
    def refuse(*_):
        raise AssertionError("not asked for")

    for name in RULES:
        if name != "gcv":
            monkeypatch.setitem(RULES, name, RULES[name]._replace(find=refuse))
    passes, one_pass = [], memory.MemoryRows.map_reduce
    monkeypatch.setattr(
        memory.MemoryRows, "map_reduce", lambda *a: passes.append(1) or one_pass(*a)
    )
    fit = gpusel.ridge(*naive.problem(0), k="GCV")
    assert "chosen by gcv" in str(fit)
    assert (len(fit.table), len(fit.path) > 100, len(passes)) == (6, True, 1)
    with pytest.raises(AssertionError, match="not asked for"):
        _ = fit.rules


def test_folds_stay_even_across_blocks(monkeypatch, backend):
    x, y = naive.problem(1, 200, 2, noise=2.0)
    monkeypatch.setattr(memory, "MOST_COPIED_CELLS", 10)
    monkeypatch.setattr(memory, "BLOCK_CELLS", 10)
    monkeypatch.setattr(type(backend), "block_cells", lambda _: 10)
    design = make_design(x, y, backend=backend)
    sizes = design.rows.map_reduce(lambda block: [len(block.x)], operator.add)
    starts = np.cumsum([0, *sizes])
    groups = np.concatenate([(deal(size, 7, 0) + starts[i]) % 7 for i, size in enumerate(sizes)])
    assert len(sizes) > 1
    assert np.ptp(np.bincount(groups)) == 1
    k = gpusel.ridge(design, k="kfold", folds=7).k
    assert np.argmin([naive.held_out_error(x, y, k * s, groups) for s in (0.999, 1, 1.001)]) == 1


@pytest.mark.parametrize("options", OPTIONS)
def test_statistics_follow_their_definitions(options, backend):
    (x, y), weights, k = naive.problem(2), _weights(30), 0.07
    fit = gpusel.ridge(x, y, k=k, weights=weights, backend=backend, **options)
    intercept, lengths = options.get("intercept", True), naive.scales(x, weights, **options)
    z, t = (
        naive.centred(x, weights, intercept)[0] / lengths,
        naive.centred(y, weights, intercept)[0],
    )
    inverse = np.linalg.inv(z.T @ z + k * np.eye(5))
    beta, (least, rss, *_) = inverse @ z.T @ t, np.linalg.lstsq(z, t)
    s2, spread = rss[0] / (28 - 5 - intercept), inverse @ z.T @ z @ inverse
    df = np.trace(z @ inverse @ z.T)
    expected = {
        "n": 28,
        "df": df,
        "sigma2": s2,
        "variance": s2 * np.trace(spread),
        "bias2": ((beta - least) ** 2).sum(),
        "mse": s2 * np.trace(spread) + ((beta - least) ** 2).sum(),
        "r2": 1 - ((t - z @ beta) ** 2).sum() / (t @ t),
        "gcv": 28 * ((t - z @ beta) ** 2).sum() / (28 - intercept - df) ** 2,
        "vif": np.diag(spread) * np.diag(z.T @ z),
        "standardized_coef": beta * np.linalg.norm(z, axis=0),
        "eigenvalues": np.linalg.eigvalsh(z.T @ z)[::-1],
        "condition_number": np.linalg.cond(z),
    }
    for name, value in expected.items():
        np.testing.assert_allclose(getattr(fit, name), value, rtol=1e-9, err_msg=name)
    np.testing.assert_allclose(fit.eigenvectors @ fit.canonical["ridge"], beta, rtol=1e-9)
    np.testing.assert_allclose(fit.eigenvectors @ fit.canonical["least_squares"], least, rtol=1e-9)
    # The estimate is linear in y, and row i has the variance s²/weight.
    used = np.flatnonzero(weights)
    linear = np.array([np.append(*naive.solve(x, e, k, weights, **options)) for e in np.eye(30)])
    vcov = (s2 * linear[used].T / weights[used] @ linear[used])[1 - intercept :, 1 - intercept :]
    np.testing.assert_allclose(fit.vcov, vcov, rtol=1e-8)
    np.testing.assert_allclose(fit.table["std_error"], np.sqrt(np.diag(vcov)), rtol=1e-8)


@pytest.mark.parametrize("options", OPTIONS)
def test_integer_weights_equal_repeated_rows(options):
    (x, y), counts = naive.problem(3), np.random.default_rng(0).integers(0, 4, 30)
    repeated = gpusel.ridge(x.repeat(counts, axis=0), y.repeat(counts), k=0.2, **options)
    weighted = gpusel.ridge(x, y, k=0.2, weights=counts, **options)
    np.testing.assert_allclose(weighted.coef, repeated.coef, rtol=1e-10)


def test_rows_of_weight_zero_or_with_gaps_do_not_count():
    (x, y), weights = naive.problem(4), _weights(30)
    x[7, 1] = y[9] = np.nan
    used = (weights > 0) & np.isfinite(x[:, 1] + y)
    fit, plain = (
        gpusel.ridge(x, y, weights=weights),
        gpusel.ridge(x[used], y[used], weights=weights[used]),
    )
    assert (fit.n, fit.n_dropped, len(fit.fitted)) == (26, 2, 28)
    np.testing.assert_allclose(fit.rules["k"], plain.rules["k"], rtol=1e-8)


@pytest.mark.parametrize("formula", ["mpg ~ wt + g", "mpg ~ wt * g + hp", "mpg ~ wt + g - 1"])
@pytest.mark.parametrize("k", [0, 0.1, "gcv", "loocv", "hkb"])
def test_the_reference_level_changes_no_prediction(formula, k):
    cars = gpusel.example("mtcars")
    fits = []
    for levels in ([4, 6, 8], [8, 4, 6]):
        data = cars.assign(g=pd.Categorical(cars["cyl"], levels))
        fits.append(gpusel.ridge(formula, data, k=k).predict(data.assign(wt=data["wt"] + 1)))
    np.testing.assert_allclose(*fits, rtol=1e-8)


@pytest.mark.parametrize("scale", [True, False])
def test_zero_is_least_squares_with_a_factor_and_aliased_columns(scale):
    cars = gpusel.example("mtcars").assign(twice=lambda d: 2 * d["wt"], one=1.0)
    fit = gpusel.ridge("mpg ~ wt + twice + one + factor(cyl)", cars, k=0, scale=scale)
    x = np.column_stack([cars["wt"], pd.get_dummies(cars["cyl"])]).astype(float)
    np.testing.assert_allclose(fit.predict(cars), x @ np.linalg.lstsq(x, cars["mpg"])[0])
    assert (fit.rank, fit.df, fit.coef["one"]) == (3, 3, 0)
    assert "'one'" in str(fit)
    assert fit.rules["k"].notna().all()


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize(("name", "degree", "digits"), [("Longley", 0, 11), ("Filip", 10, 6.5)])
def test_zero_is_least_squares_on_nist(name, degree, digits, scale, data_dir, backend):
    data = pd.read_csv(data_dir / "nist" / f"{name}.csv")
    x = data.drop(columns="y").to_numpy(dtype=float)
    x = x ** np.arange(1, degree + 1) if degree else x
    coef = gpusel.ridge(x, data["y"].to_numpy(float), k=0, scale=scale, backend=backend).coef
    np.testing.assert_allclose(coef, _exact(x, data["y"], 0), rtol=10.0**-digits)


def _exact(x, y, k):
    """The unscaled ridge estimate, in 120 digits."""
    with mpmath.workdps(120):
        x = mpmath.matrix(np.column_stack([np.ones(len(x)), x]).tolist())
        penalty = mpmath.diag([0] + [k] * (x.cols - 1))
        return [float(b) for b in mpmath.lu_solve(x.T * x + penalty, x.T * mpmath.matrix(list(y)))]


@pytest.mark.parametrize("p", [6, 36])
@pytest.mark.parametrize("k", [0, 1e-12, 1e6])
def test_unscaled_columns_in_very_different_units(p, k):
    x, y = naive.problem(5, 50, p)
    x *= np.random.default_rng(0).permutation(np.geomspace(1e-10, 1e10, p))
    np.testing.assert_allclose(
        gpusel.ridge(x, y, k=k, scale=False).coef, _exact(x, y, k), rtol=1e-8
    )


def test_a_large_mean_costs_no_digits():
    x, y = (np.round(part * 1024) / 1024 for part in naive.problem(6))
    plain, far = gpusel.ridge(x, y), gpusel.ridge(x + 1e9, y + 1e9)
    np.testing.assert_allclose(far.rules["k"], plain.rules["k"], rtol=1e-8)
    np.testing.assert_allclose(far.residuals, plain.residuals, atol=1e-10)


def _peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_wide_data_forms_no_square_matrix():
    x, y = naive.problem(7, 12, 6000)
    gpusel.ridge(x[:, :20], y).summary()
    assert _peak_bytes(lambda: gpusel.ridge(x, y).summary()) < 6000 * 6000 * 8 / 10


@pytest.mark.parametrize("k", ["gcv", "loocv"])
def test_tall_data_is_not_copied(k):
    x, y = naive.problem(8, 60_000, 50)
    gpusel.ridge(x[:99], y[:99], k=k)
    assert _peak_bytes(lambda: gpusel.ridge(x, y, k=k, threads=2)) < x.nbytes / 2


@pytest.mark.parametrize("k", ["auto", 0.3, *RULES])
def test_each_response_gets_its_own_k(k, backend):
    x, y = naive.problem(9)
    many = np.column_stack([y, 1e9 * y[::-1], x[:, 0] + y / 50])
    fits = gpusel.ridge(x, many, k=k, backend=backend)
    assert list(fits) == fits.k.index.to_list() == fits.coef.columns.to_list()
    for j, name in enumerate(fits):
        alone, one = gpusel.ridge(x, many[:, j], k=k), fits[name]
        assert fits.k[name] == fits[j].k == pytest.approx(alone.k, rel=1e-8)
        assert (fits.table["df"][name], one.press) == pytest.approx((alone.df, alone.press))
        np.testing.assert_allclose(fits.coef[name], alone.coef, rtol=1e-7)
        np.testing.assert_allclose(fits.predict(x)[name], alone.fitted, rtol=1e-7)
        np.testing.assert_allclose(one.residuals, alone.residuals, rtol=1e-6)
    np.testing.assert_allclose(one.rules["k"], alone.rules["k"], rtol=1e-8)


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("weighted", [False, True])
def test_equivalent_penalties(options, weighted, r):
    from sklearn.linear_model import Ridge

    (x, y), intercept = naive.problem(10), options.get("intercept", True)
    weights = _weights(30) if weighted else np.ones(30)
    fit = gpusel.ridge(x, y, k=0.2, weights=weights if weighted else None, **options)
    same, slopes = fit.equivalents, fit.coef.iloc[-5:]
    divisors = naive.scales(x, weights, intercept) / weights.sum() ** 0.5 if fit.scale else 1
    peer = Ridge(same["sklearn"], fit_intercept=intercept).fit(x / divisors, y, weights)
    np.testing.assert_allclose(peer.coef_ / divisors, slopes, rtol=1e-8)

    def in_r(code, penalty):
        function = r(
            f"function(x, y, w, l) {{ x <- matrix(unlist(x), 30); y <- unlist(y); {code} }}"
        )
        return np.array(
            function(x.T.ravel().tolist(), y.tolist(), weights.tolist(), float(penalty))
        )

    assert np.isnan(same["MASS"]) == (weighted or not fit.scale)
    if not np.isnan(same["MASS"]):
        code = f"coef(MASS::lm.ridge(y ~ x + {int(intercept)}, lambda = l))"
        np.testing.assert_allclose(in_r(code, same["MASS"]), fit.coef, rtol=1e-8)
    if not np.isnan(same["glmnet"]) and r("nzchar(system.file(package = 'glmnet'))")[0]:
        code = (
            "as.vector(glmnet::glmnet(x, y, weights = unlist(w), alpha = 0, lambda = l,"
            " thresh = 1e-22,"
            f" standardize = {int(fit.scale)} > 0, intercept = {int(intercept)} > 0)$beta)"
        )
        np.testing.assert_allclose(in_r(code, same["glmnet"]), slopes, rtol=1e-5)


def test_the_path_runs_from_least_squares_through_the_chosen_k():
    data = gpusel.example("hald").rename(columns={"x1": "df", "x2": "Intercept"})
    fit = gpusel.ridge(data, "y", k="gcv")
    path, names = fit.path, ["(Intercept)", "coef(df)", "Intercept", "x3", "x4"]
    assert path.index.is_monotonic_increasing
    assert path["df"].iloc[0] == 4
    assert path["df"].iloc[-1] < 0.05
    assert path["gcv"].idxmin() == fit.k
    np.testing.assert_allclose(path.loc[fit.k, names], fit.coef)


def test_results_pickle_and_cannot_be_changed():
    x, y = naive.problem(11)
    fit = gpusel.ridge(x, y)
    before = fit.summary()
    for part in (fit.coef, fit.vif, fit.eigenvectors, fit.rules["k"], fit.standardized_coef):
        part.iloc[0] = 0
    fit.eigenvalues[0] = 0
    with pytest.raises(AttributeError):
        fit.k = 1
    assert pickle.loads(pickle.dumps(fit)).summary() == before
    fits = gpusel.ridge(x, np.column_stack([y, y**2]))
    assert pickle.loads(pickle.dumps(fits)).summary() == fits.summary()


@pytest.mark.parametrize("k", [-1, np.nan, "cgv", None, True, [0.1, 1]])
def test_a_bad_k_lists_what_would_work(k):
    with pytest.raises(gpusel.InputError, match="at least 0") as caught:
        gpusel.ridge(*naive.problem(0), k=k)
    assert all(rule in str(caught.value) for rule in RULES)


@pytest.mark.parametrize("n", [6, 4])
def test_rules_that_need_a_variance_name_those_that_do_not(n):
    x, y = naive.problem(0, n, 5)
    fit = gpusel.ridge(x, y)
    exists = fit.rules["k"].notna()
    assert " ".join(exists.index[exists]) == "vif trace l_curve gcv loocv reml reml_smooth kfold"
    assert fit.rules["note"][~exists].str.contains("degrees of freedom").all()
    for rule in exists.index[~exists]:
        with pytest.raises(gpusel.InputError, match=rule) as caught:
            gpusel.ridge(x, y, k=rule)
        assert all(repr(other) in str(caught.value) for other in exists.index[exists])
    with pytest.raises(gpusel.InputError, match="hoerl_kennard_improved"):
        _ = fit.iterates


@pytest.mark.parametrize(
    "bad",
    [
        {"vif_limit": 0},
        {"h1": -1},
        {"h2": np.inf},
        {"A": np.eye(4)},
        {"A": -np.eye(5)},
        {"A": np.tri(5)},
        {"A": "identity"},
        {"folds": 1},
        {"seed": 0.5},
        {"grid": [1, -1]},
        {"grid": []},
        {"scale": "no"},
    ],
)
def test_a_bad_setting_is_named(bad):
    with pytest.raises(gpusel.InputError, match=f"^{next(iter(bad))} must"):
        gpusel.ridge(*naive.problem(0), **bad)


def test_data_that_allows_no_fit():
    x, y = naive.problem(0)
    with pytest.raises(gpusel.InputError, match="every predictor is constant"):
        gpusel.ridge(np.ones_like(x), y, k=1)
    with pytest.raises(gpusel.InputError, match="scale=True"):
        gpusel.ridge(x * [1e100, 1, 1, 1, 1e-100], y, scale=False)


def test_a_labelled_A_is_matched_to_the_columns_by_name():
    cars, names = gpusel.example("mtcars"), ["wt", "hp", "qsec"]
    A = pd.DataFrame([[4.0, 1, 0], [1, 9, 2], [0, 2, 1]], names, names)
    z = cars[names] - cars[names].mean()
    beta, rss = np.linalg.lstsq(z / np.linalg.norm(z, axis=0), cars.mpg - cars.mpg.mean())[:2]
    s2, diagonal = rss[0] / 28, pd.Series(np.diag(A), names)
    for given, form in ((A.iloc[::-1, [1, 2, 0]], A), (diagonal[::-1], np.diag(diagonal))):
        fit = gpusel.ridge("mpg ~ wt + hp + qsec", cars, k="double_h", A=given)
        assert fit.k == pytest.approx(3 * s2 / (beta @ form @ beta + s2))


@pytest.mark.parametrize("function", ["ridge", "best_model", "average"])
@pytest.mark.parametrize("form", [lambda _: None, dict, pd.DataFrame])
def test_an_intervals_weights_are_not_paired_against_their_labels(function, form):
    cars = gpusel.example("mtcars")
    fit = getattr(gpusel, function)("mpg ~ wt + hp", cars)
    assert len(fit.predict(form(cars), "prediction", weights=cars.qsec)) == 32
    with pytest.raises(gpusel.InputError, match="another order"):
        fit.predict(form(cars), "prediction", weights=cars.qsec[::-1])
