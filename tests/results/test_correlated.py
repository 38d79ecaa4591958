"""Generalised least squares, against nlme, statsmodels and explicit matrices."""

import io
import pickle
import tracemalloc
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import scipy.io
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse

import gpusel
from gpusel import InputError
from gpusel.inputs.design import memory

NAMES = list("abcde")


def series(n=60, seed=0, rho=0.6):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 5)).cumsum(axis=1) + 3, columns=NAMES)
    noise = rng.normal(size=n)
    for i in range(1, n):
        noise[i] += rho * noise[i - 1]
    data["w"], data["g"] = rng.uniform(0.5, 2, n), rng.choice(list("pqr"), n)
    return data.assign(y=1 + data.a - 0.5 * data.c + noise)


def ar1_matrix(rho, n):
    return rho ** abs(np.arange(n)[:, None] - np.arange(n))


def scattered(n):
    """A covariance whose cells lie far from the diagonal, so that a sparse one is reordered."""
    rng = np.random.default_rng(1)
    root = np.diag(rng.uniform(1, 2, n)) + (rng.random((n, n)) < 0.6 / n) * rng.normal(size=(n, n))
    return root @ root.T + 0.1 * np.eye(n)


def errors(kind, n):
    if kind in (0.6, -0.8):
        return {"ar1": kind}, ar1_matrix(kind, n)
    V = scattered(n)
    return {"covariance": sparse.coo_array(V) if kind == "sparse" else V}, V


KINDS = pytest.mark.parametrize("kind", [0.6, -0.8, "dense", "sparse"])


def gapped(kind, n=60):
    """Data with a dropped row and one of weight 0; and the rows and V that are left."""
    data, (keywords, V) = series(n), errors(kind, n)
    data.loc[[0, 7, 8, 30], "b"], data.loc[20, "w"] = np.nan, 0.0
    used = data.dropna().query("w > 0")
    V = V[np.ix_(used.index, used.index)] / np.sqrt(np.outer(used.w, used.w))
    return data, {**keywords, "weights": "w"}, used, V


def oracle(used, V, names, intercept=True):
    X = used[list(names)].assign(Intercept=1.0)[["Intercept"] * intercept + list(names)]
    return sm.GLS(used.y, X, V).fit()


@KINDS
@pytest.mark.parametrize("intercept", [True, False])
def test_every_model_and_the_winners_equal_statsmodels(kind, intercept):
    data, keywords, used, V = gapped(kind)
    found = gpusel.best_subsets("y ~ a + b + c + d + e", data, intercept=intercept, **keywords)
    for size in range(1, 6):
        fits = {own: oracle(used, V, own, intercept) for own in combinations(NAMES, size)}
        terms = min(fits, key=lambda own: fits[own].ssr)
        fit, theirs = found.model(size), fits[terms]
        assert (fit.terms, fit.n) == (terms, len(used))
        assert_allclose(fit.coef, theirs.params, 1e-10)
        assert_allclose(fit.table.std_error, theirs.bse, 1e-10)
        assert_allclose([fit.aic - 2, fit.r2], [theirs.aic, theirs.rsquared], 1e-10)
        assert_allclose(fit.residuals[used.index], theirs.resid, atol=1e-10)


@pytest.mark.parametrize("ar1", [0.6, "estimate"])
def test_ar1_equals_nlme(r, ar1):
    data = series().assign(t=np.arange(60.0))
    data.loc[[3, 4, 40], "a"] = np.nan
    fit = gpusel.best_subsets("y ~ a + c + g", data, ar1=ar1, weights="w").model(4)
    columns = ", ".join(f"{n} = c({', '.join(map(repr, data.dropna()[n]))})" for n in "acgtwy")
    r(f"""d <- data.frame({columns})
        one <- function(...) nlme::gls(y ~ a + c + g, d, weights = nlme::varFixed(~ I(1 / w)), ...)
        ml <- one(nlme::corAR1({fit.ar1!r}, ~t, fixed = TRUE), method = "ML")""")
    assert_allclose(fit.coef, np.array(r("coef(ml)")), 1e-9)
    assert_allclose(fit.table.std_error, np.array(r("summary(ml)$tTable[, 2]")), 1e-9)
    parameters = fit.q + 1 + (ar1 == "estimate")
    assert_allclose(parameters - fit.aic / 2, np.array(r("as.numeric(logLik(ml))")), 1e-10)
    if ar1 == "estimate":
        reml = "coef(one(nlme::corAR1(0.5, ~t))$modelStruct$corStruct, unconstrained = FALSE)"
        assert_allclose(fit.ar1, np.array(r(reml)), 1e-4)


def test_the_estimate_maximises_the_restricted_likelihood():
    data = series(rho=-0.5).assign(copy=lambda d: d.a - d.b)
    rho = gpusel.best_model("y ~ a + b + copy", data, ar1="estimate").ar1

    def deviance(rho):
        fit = oracle(data, V := ar1_matrix(rho, 60), "ab")
        logs = np.linalg.slogdet(V)[1] - np.linalg.slogdet(fit.normalized_cov_params)[1]
        return 57 * np.log(fit.ssr) + logs

    assert rho < -0.3
    assert deviance(rho) < min(deviance(rho - 1e-5), deviance(rho + 1e-5))


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("collinear", [False, True])
def test_long_series_in_blocks_equal_whitening_by_hand(monkeypatch, weights, collinear):
    monkeypatch.setattr(memory, "MOST_COPIED_CELLS", 0)
    monkeypatch.setattr(memory, "BLOCK_CELLS", 1 << 17)
    data = series(50_000)
    data["e"] = data.d + data.e * (1e-4 if collinear else 1)
    data.loc[np.random.default_rng(0).random(len(data)) < 0.01, "a"] = np.nan
    tracemalloc.start()
    fit = gpusel.best_subsets("y ~ a + b + c + d + e", data, ar1=0.7, weights=weights).model(5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    used = data.dropna()
    z = used.assign(one=1.0)[["one", *NAMES, "y"]].to_numpy()
    z = z * np.sqrt(used[["w"]].to_numpy() if weights else 1)
    lagged = 0.7 ** np.diff(used.index)[:, None]
    z[1:] = (z[1:] - lagged * z[:-1]) / np.sqrt(1 - lagged**2)
    coef, rss = np.linalg.lstsq(z[:, :-1], z[:, -1])[:2]
    assert_allclose([*fit.coef, fit.rss], [*coef, *rss], 1e-7 if collinear else 1e-10)
    assert peak < 100e6


def test_a_large_sparse_covariance_stays_sparse():
    n, data = 20_000, series(20_000)
    blocks = sparse.kron(np.eye(4) + 0.5, sparse.eye_array(n // 4))  # a panel, sorted by time
    tracemalloc.start()
    fit = gpusel.best_model("y ~ a + c", data, covariance=blocks)
    total, theirs = fit.leverage.sum(), fit.to_statsmodels()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    assert 1 < total < 6
    assert_allclose(fit.coef, theirs.params, 1e-9)


@KINDS
def test_diagnostics_are_those_of_leaving_each_row_out(kind):
    data, keywords, used, V = gapped(kind, 35)
    fit = gpusel.best_subsets("y ~ a + b", data, **keywords).model(2)
    whole, inverse = oracle(used, V, "ab"), np.linalg.inv(V)
    for i, label in enumerate(used.index):
        rest = np.delete(np.arange(len(used)), i)
        without = oracle(used.iloc[rest], V[np.ix_(rest, rest)], "ab")
        move = whole.params - without.params
        cook = move @ np.linalg.solve(whole.cov_params(), move) / 3
        assert_allclose(fit.cooks_distance[label], cook, 1e-7)
        fall = (whole.ssr - without.ssr) / whole.scale
        assert_allclose(fit.standardized_residuals[label] ** 2, fall, 1e-6)
    X = inverse @ whole.model.exog
    leverage = np.diag(X @ whole.normalized_cov_params.to_numpy() @ X.T) / np.diag(inverse)
    assert_allclose(fit.leverage[used.index], leverage, 1e-9)
    if kind != "sparse":
        assert_allclose(fit.durbin_watson, sm.stats.durbin_watson(whole.wresid), 1e-10)
    assert f"Durbin-Watson statistic: {fit.durbin_watson:.3f}" in fit.summary()
    assert fit.plot("leverage").get_xlabel() == "Leverage"


def test_prediction_intervals_take_each_rows_own_variance():
    data, V = series(), scattered(60)
    fit = gpusel.best_subsets("y ~ a", data, covariance=V).model(1)
    theirs = oracle(data, V, "a")
    X = theirs.model.exog
    variance = np.diag(X @ theirs.cov_params().to_numpy() @ X.T) + theirs.scale * np.diag(V)
    half = scipy.stats.t.ppf(0.975, 58) * np.sqrt(variance)
    for table in (
        fit.predict(interval="prediction"),
        fit.predict(data, "prediction", weights=1 / np.diag(V)),
    ):
        assert_allclose(table.upper - table.fit, half, 1e-10)
    with pytest.raises(InputError, match="own variances"):
        fit.predict(data, "prediction")
    one, other = (
        gpusel.best_model("y ~ a", data, **given).predict(data, "prediction")
        for given in ({"ar1": 0.5}, {"covariance": ar1_matrix(0.5, 60)})
    )
    assert_allclose(one, other, 1e-10)


@pytest.mark.parametrize("kind", [0.6, "dense"])
def test_factors_and_far_powers_are_coded_before_whitening(kind):
    data, (keywords, V) = series(), errors(kind, 60)
    levels = pd.get_dummies(data.g, dtype=float).assign(a=data.a, y=data.y)
    fit = gpusel.best_subsets("y ~ g + a - 1", data, **keywords).model(4)
    theirs = oracle(levels, V, "pqra", intercept=False)
    assert_allclose(fit.table[["estimate", "std_error"]].T, [theirs.params, theirs.bse], 1e-9)
    inflation = np.diag(theirs.normalized_cov_params) * (theirs.model.wexog**2).sum(axis=0)
    assert_allclose(fit.table.vif, inflation, 1e-9)
    far = data.assign(x=4e6 + data.a.round(3))
    fit = gpusel.best_subsets("y ~ x + I(x^2) + I(x^3)", far, **keywords).model(3)
    near = data.assign(a=far.x - 4e6).eval("b = a**2\nc = a**3")
    assert_allclose(fit.fitted, oracle(near, V, "abc").fittedvalues, 1e-8)


@pytest.mark.parametrize("kind", [0.6, "sparse"])
@pytest.mark.parametrize("p", [4, 45])
def test_ridge_is_penalised_gls(kind, p):
    rng, (keywords, V) = np.random.default_rng(2), errors(kind, 30)
    X, y = rng.normal(size=(30, p)) + 5, rng.normal(size=30)
    fit = gpusel.ridge(X, y, k=0.3, scale=False, **keywords)
    X1, inverse = sm.add_constant(X), np.linalg.inv(V)
    normal = X1.T @ inverse @ X1 + 0.3 * np.diag([0] + [1] * p)
    assert_allclose(fit.coef, np.linalg.solve(normal, X1.T @ inverse @ y), 1e-8)
    assert_allclose(fit.df + 1, np.trace(np.linalg.solve(normal, X1.T @ inverse @ X1)), 1e-9)
    assert fit.rules.note[["loocv", "kfold"]].str.contains("independent").all()
    assert fit.equivalents.isna().all()
    assert "Generalised least squares" in fit.summary()


def test_the_average_weighs_the_likelihoods_of_gls():
    data, keywords, used, V = gapped(0.6)
    mean = gpusel.all_subsets("y ~ a + b + d", data, **keywords).average("aic")
    fits = [oracle(used, V, own) for size in range(4) for own in combinations("abd", size)]
    weights = np.exp([-fit.aic / 2 for fit in fits])
    coef = pd.DataFrame([fit.params for fit in fits]).fillna(0)
    assert_allclose(mean.coef, weights @ coef / weights.sum(), 1e-9)


@pytest.mark.parametrize(
    "name", ["V.npy", "V.npz", "V.mtx", "bare.csv", "header.csv", "both.csv", "named.csv", "V.txt"]
)
def test_a_file_gives_the_matrixs_result(tmp_path, name):
    data, V, path = series(12), scattered(12), tmp_path / name
    frame, names = pd.DataFrame(V), [f"p{i}" for i in range(12)]
    {
        "V.npy": lambda: np.save(path, V),
        "V.npz": lambda: sparse.save_npz(path, sparse.csr_array(V)),
        "V.mtx": lambda: scipy.io.mmwrite(path, sparse.coo_array(V)),
        "bare.csv": lambda: frame.to_csv(path, header=False, index=False),
        "header.csv": lambda: frame.to_csv(path, index=False),
        "both.csv": lambda: frame.to_csv(path),
        "named.csv": lambda: pd.DataFrame(V, names, names).to_csv(path),
        "V.txt": lambda: np.savetxt(path, V),
    }[name]()
    one, other = (gpusel.best_subsets("y ~ a", data, covariance=v).table.rss for v in (path, V))
    assert_allclose(one, other, 1e-10)


@pytest.mark.parametrize("names", [[f"p{i}" for i in range(12)], list(range(101, 113))])
@pytest.mark.parametrize("saved", [{}, {"index": False}, {"header": False}, {"index_label": "id"}])
def test_a_files_names_must_be_in_the_datas_order(tmp_path, names, saved):
    data, V, path = series(12).set_axis(names), scattered(12), tmp_path / "V.csv"
    pd.DataFrame(V, names, names).to_csv(path, **saved)
    one, other = (gpusel.best_subsets("y ~ a", data, covariance=v).table.rss for v in (path, V))
    assert_allclose(one, other, 1e-10)
    with pytest.raises(InputError, match="another order"):
        gpusel.best_subsets("y ~ a", data[::-1], covariance=path)


@pytest.mark.parametrize("first", [0, 1])
def test_a_files_running_numbers_are_no_names(tmp_path, first):
    numbers, V, path = range(first, first + 12), scattered(12), tmp_path / "V.csv"
    data = series(12).set_axis(numbers[::-1])
    pd.DataFrame(V, numbers, numbers).to_csv(path)
    one, other = (gpusel.best_subsets("y ~ a", data, covariance=v).table.rss for v in (path, V))
    assert_allclose(one, other, 1e-10)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.eye(11), "must be 12 x 12.*It is 11 x 11"),
        (np.tril(ar1_matrix(0.5, 12)), r"not symmetric: its cells \[[12], [12]\]"),
        (np.ones((12, 12)), "not positive definite"),
        (np.eye(12) - 1 / 12, "not positive definite"),
        (np.eye(12) - 0.2, "not positive definite"),
        (np.diag(np.arange(12.0)), "row 1 .* has the variance 0"),
        (np.eye(12) * np.nan, "missing or infinite"),
    ],
)
def test_a_bad_matrix_is_refused(form, matrix, message):
    with pytest.raises(InputError, match=message):
        gpusel.best_model("y ~ a", series(12), covariance=form(matrix))


def test_what_assumes_independent_rows_is_refused():
    data = series()
    fit, X = gpusel.best_model("y ~ a", data, ar1=0.5), data[NAMES].to_numpy()
    for call in (
        lambda: fit.press,
        lambda: fit.selection.factor.merge(fit.selection.factor),
        lambda: gpusel.all_subsets("y ~ a", data, ar1=0.5, press=True),
        lambda: gpusel.ridge("y ~ a + b", data, ar1=0.5).press,
        lambda: gpusel.ridge("y ~ a + b", data, ar1=0.5, k="kfold"),
        lambda: gpusel.cross_validate("y ~ a", data, ar1=0.5),
        lambda: gpusel.stability("y ~ a", data, covariance=np.eye(60)),
        lambda: gpusel.batch.best_model("y ~ a", data, by="g", ar1=0.5),
        lambda: gpusel.batch.ridge("cbind(y, b) ~ a", data, ar1=0.5),
        lambda: gpusel.batch.best_model(X[None], data.y.to_numpy()[None], ar1=0.5),
        lambda: gpusel.best_model("y ~ a", [data[:30], data[30:]], ar1=0.5),
    ):
        with pytest.raises(InputError, match=r"covariance.* ar1|independent"):
            call()


def test_bad_keywords_are_refused():
    data, labels = series(), [f"r{i}" for i in range(60)]
    turned = pd.DataFrame(np.eye(60), labels[::-1], labels[::-1])
    for rows, keywords, message in (
        (data, {"ar1": 1.0}, "below 1"),
        (data, {"ar1": "yes"}, "'estimate'"),
        (data, {"ar1": 0.5, "covariance": np.eye(60)}, "not both"),
        (data, {"covariance": "absent.npy"}, "absent.npy"),
        (data.assign(w=0.0), {"ar1": 0.5, "weights": "w"}, "no rows"),
        (data.set_axis(labels), {"covariance": turned}, "another order"),
        (data[:3], {"ar1": "estimate"}, "leaves none"),
        (data.assign(y=data.a + 1), {"ar1": "estimate"}, "leaves none"),
    ):
        with pytest.raises(InputError, match=message):
            gpusel.best_model("y ~ a + b", rows, **keywords)
    with pytest.warns(UserWarning, match="not stationary"):
        gpusel.best_model("y ~ a", data.assign(y=np.arange(60.0) ** 2), ar1="estimate")


@pytest.mark.parametrize("kind", ["estimate", "dense", "sparse"])
def test_results_are_saved_and_pickled(kind):
    data, keywords = series(), {"ar1": kind} if kind == "estimate" else errors(kind, 60)[0]
    fit = gpusel.best_model("y ~ a + b + c", data, **keywords).robust("HC1")
    fit.save(bare := io.BytesIO())
    fit.save(whole := io.BytesIO(), rows=True)
    bare, *others = gpusel.load(bare), gpusel.load(whole), pickle.loads(pickle.dumps(fit))
    for again in (bare, *others):
        assert (again.summary(), again.ar1) == (fit.summary(), fit.ar1)
        assert_allclose(again.predict(data, "confidence"), fit.predict(data, "confidence"))
    for again in others:
        assert_allclose(again.cooks_distance, fit.cooks_distance)
    assert bare.selection.design.correlation is None


def test_the_back_ends_agree(backend):
    data, keywords, used, V = gapped(0.6)
    fit = gpusel.best_subsets("y ~ a + b", data, backend=backend, **keywords).model(2)
    theirs = oracle(used, V, "ab")
    assert_allclose(fit.robust("HC1").table.std_error, theirs.HC1_se, 1e-9)
