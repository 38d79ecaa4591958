"""Sandwich errors and the way to statsmodels, against statsmodels and R's sandwich."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import gpusel
from gpusel import InputError
from tests.in_r import r_frame
from tests.results.test_correlated import KINDS, gapped, oracle, series

FORMULA = "y ~ g + a + c"


def panel():
    data = series(90)
    return data.assign(firm=np.random.default_rng(3).choice(list("klmnostuvz"), 90))


def full(data, formula=FORMULA, **keywords):
    found = gpusel.best_subsets(formula, data, **keywords)
    return found.model(found.table["size"].max())


@pytest.mark.parametrize("weights", [None, "w"])
def test_errors_equal_statsmodels(weights):
    data = panel()
    fit, model = (
        full(data, weights=weights),
        smf.wls(FORMULA, data, weights=data.w if weights else 1.0),
    )
    cases = [(fit.robust(kind), kind, {}) for kind in ("HC0", "HC1", "HC2", "HC3")] + [
        (fit.robust("HC1", cluster="firm"), "cluster", {"groups": pd.factorize(data.firm)[0]}),
        (fit.robust(lags=4), "HAC", {"maxlags": 4, "use_correction": False}),
        (fit.robust("HC1", lags=9), "HAC", {"maxlags": 9, "use_correction": True}),
    ]
    for ours, kind, options in cases:
        theirs = model.fit(cov_type=kind, cov_kwds=options, use_t=True)
        assert_allclose(ours.vcov, theirs.cov_params(), 1e-9)
        assert_allclose(ours.table.p, theirs.pvalues, 1e-8)
        assert_allclose(ours.confint(), theirs.conf_int(), 1e-9)
        assert_allclose(ours.to_statsmodels().conf_int(), theirs.conf_int(), 1e-9)
        assert_allclose(ours.table.vif, fit.table.vif)
        half = theirs.get_prediction(data).se_mean * stats.t.ppf(0.975, ours.df_t)
        for new in (data, None):
            assert_allclose(ours.predict(new, "confidence").eval("upper - fit"), half, 1e-9)
    assert "robust: HC1, in 10 clusters" in cases[4][0].summary()
    assert "robust" not in fit.summary()


@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3"])
def test_clusters_equal_sandwich(r, kind):
    data = panel()
    columns = ", ".join(f"{n} = c({', '.join(map(repr, data[n]))})" for n in [*"acgy", "firm"])
    r(f"d <- data.frame({columns}); m <- lm({FORMULA}, d)")
    theirs = r(f"sandwich::vcovCL(m, d$firm, type = '{kind}')")
    assert_allclose(full(data).robust(kind, cluster=data.firm).vcov, np.array(theirs), 1e-9)


def in_r(r, data, formula=FORMULA):
    r["assign"]("d", r_frame(data))
    r(f"m <- lm({formula}, d)")


@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3"])
@pytest.mark.parametrize("seed", range(3))
def test_two_way_clusters_equal_sandwich(r, kind, seed):
    data = panel().assign(year=np.random.default_rng(seed).integers(12, size=90))
    in_r(r, data)
    theirs = np.array(r(f"sandwich::vcovCL(m, ~ firm + year, type = '{kind}')"))
    fit = full(data)
    for cluster in (["firm", "year"], data[["firm", "year"]], [data.firm, data.year]):
        ours = fit.robust(kind, cluster=cluster)
        assert_allclose(ours.vcov, theirs, 1e-9)
        assert_allclose(ours.table.std_error**2, theirs.diagonal(), 1e-9)
    assert ours.df_t == 9
    assert "in 10 by 12 clusters" in ours.summary()


def test_two_way_clusters_never_give_a_negative_variance(r):
    # Each row and column of this chessboard of errors adds up to 0, so only the cells have a meat.
    data = pd.DataFrame({"firm": np.arange(4).repeat(4), "year": np.tile(np.arange(4), 4)})
    data["y"] = (-1.0) ** (data.firm + data.year) + 0.1 * data.firm
    in_r(r, data, "y ~ 1")
    assert r("sandwich::vcovCL(m, ~ firm + year, type = 'HC0')")[0] < 0
    fit = gpusel.best_model("y ~ 1", data).robust("HC0", cluster=["firm", "year"])
    assert "sum of both ways" in fit.sandwich.name
    one_way = gpusel.best_model("y ~ 1", data).robust("HC0", cluster="firm")
    assert_allclose(fit.vcov, one_way.vcov)


def test_clusters_default_to_the_jackknife_also_with_weights():
    data = panel()
    fit = full(data, weights="w")
    moves = [full(data[data.firm != each], weights="w").coef - fit.coef for each in set(data.firm)]
    wanted = np.array(moves).T @ np.array(moves)
    for cluster in ("firm", ["firm"], data[["firm"]], data[["firm"]].to_numpy()):
        assert_allclose(fit.robust(cluster=cluster).vcov, wanted, 1e-9)


def test_few_treated_clusters_seldom_give_a_false_finding():
    rng = np.random.default_rng(0)
    cluster = np.arange(20).repeat(10)
    p_values = []
    for _ in range(300):
        y = rng.normal(size=20)[cluster] + rng.normal(size=200)
        fit = gpusel.best_model(1.0 * (cluster < 3), y, min_size=1)
        p_values.append(fit.robust(cluster=cluster).table.p.iloc[1])
    assert np.mean(np.array(p_values) < 0.05) < 0.11


def test_only_a_fit_that_selective_takes_advises_it():
    fit = gpusel.best_model(FORMULA, panel())
    assert "selective" in fit.summary()
    assert "selective" not in fit.robust().summary()
    stepwise = gpusel.best_subsets(FORMULA, panel(), method="forward")
    assert "selective" not in stepwise.best().summary()


def test_labels_are_for_the_callers_rows():
    data = panel().set_axis(range(200, 20, -2))
    data.iloc[[2, 50], 0], data.loc[100 + 2, "w"] = np.nan, 0.0
    data.loc[data.a.isna(), "firm"] = None
    wanted = full(data.dropna().query("w > 0"), weights="w").robust(cluster="firm").vcov
    fit = full(data, weights="w")
    for labels in ("firm", data.firm, list(data.firm), data.firm.sample(frac=1, random_state=0)):
        assert_allclose(fit.robust(cluster=labels).vcov, wanted, 1e-10)
    streamed = full([data[:40], data[40:]], weights="w")
    assert_allclose(streamed.robust(cluster=data.firm).vcov, wanted, 1e-10)
    assert_allclose(streamed.robust().vcov, fit.robust().vcov, 1e-10)
    one = gpusel.batch.best_subsets("y ~ a", data, by="g")["q"].model(1)
    alone = full(data[data.g == "q"], "y ~ a").robust(cluster="firm")
    assert_allclose(one.robust(cluster=data.firm).vcov, alone.vcov, 1e-10)


def test_lags_count_the_dropped_rows():
    data = panel()
    data.loc[[10, 11, 40], "a"] = np.nan
    theirs, at = smf.ols(FORMULA, data).fit(), data.dropna().index.to_numpy()
    effects = theirs.model.pinv_wexog * theirs.resid.to_numpy()
    bartlett = (1 - abs(at[:, None] - at) / 4).clip(0)
    assert_allclose(full(data).robust(lags=3).vcov, effects @ bartlett @ effects.T, 1e-9)


def test_bad_requests_are_refused():
    data = panel()
    fit = full(data)
    for arguments, message in (
        ({"kind": "HC9"}, "'HC0'"),
        ({"cluster": "frim"}, "firm"),
        ({"cluster": [1, 2]}, "length 2"),
        ({"cluster": ["firm", "g", "a"]}, "one column or two"),
        ({"time": "a"}, "lags"),
        ({"cluster": [1] * 90}, "only one label"),
        ({"cluster": [None, *range(89)]}, "no label for the row '0'"),
        ({"cluster": "firm", "lags": 1}, "not both"),
        ({"lags": 90}, "less than"),
        ({"lags": -1}, "whole number"),
    ):
        with pytest.raises(InputError, match=message):
            fit.robust(**arguments)
    with pytest.raises(InputError, match="keeps no frame"):
        pickle.loads(pickle.dumps(fit)).robust(cluster="firm")
    with pytest.raises(InputError, match="fits exactly"):
        full(data.assign(y=data.a), "y ~ a").robust()
    data["a"] = data.a.to_numpy()[::-1]
    with pytest.raises(InputError, match="has changed"):
        fit.robust(cluster="firm")


@pytest.mark.parametrize(
    "formula", [FORMULA, "y ~ a + g - 1", "y ~ year + I(year^2) + offset(b)", "y ~ g * half"]
)
def test_statsmodels_gets_the_same_fit(formula):
    data = panel().assign(year=lambda d: 1000 + 3 * d.a, half=lambda d: (d.b > 3) & (d.g != "q"))
    data.loc[5, ["a", "year", "g"]], data.loc[9, "w"] = np.nan, 0.0
    fit = full(data, formula, weights="w")
    theirs, table = fit.to_statsmodels(), fit.table.dropna(subset="estimate")
    assert list(theirs.params.index) == list(table.index)
    assert_allclose([theirs.params, theirs.bse], table[["estimate", "std_error"]].T, 1e-6)
    pd.testing.assert_series_equal(
        theirs.resid, fit.residuals.drop(9), check_names=False, atol=1e-6
    )
    assert_allclose(theirs.aic + 2, fit.aic, 1e-8)


@KINDS
def test_statsmodels_gets_the_same_gls(kind):
    data, keywords, used, V = gapped(kind)
    ours = pickle.loads(pickle.dumps(full(data, "y ~ a + b", **keywords).to_statsmodels()))
    theirs = oracle(used, V, "ab")
    for name in ("params", "bse", "llf", "rsquared", "fvalue", "resid"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-9)
    assert "GLS Regression Results" in str(ours.summary())


def test_statsmodels_is_not_given_another_model():
    data = panel().assign(x=lambda d: 4e6 + d.a)
    with pytest.raises(InputError, match="loses some"):
        full(data, "y ~ x + I(x^2) + I(x^3)").to_statsmodels()


@pytest.mark.parametrize("kind", ["HC2", "HC3"])
def test_a_level_of_one_row_is_not_known_without_error(kind):
    data = panel().astype({"g": str})
    data.loc[7, "g"] = "single"
    fit, others = full(data), full(data.drop(7)).robust(kind)
    for keywords in ({}, {"lags": 0}, {"cluster": range(90)}):
        ours = fit.robust(kind, **keywords)
        assert_allclose(ours.table.std_error.drop("gsingle"), others.table.std_error, 1e-9)
        half = ours.predict(None, "confidence").eval("upper - fit")[7]
        assert_allclose(half, fit.sigma * stats.t.ppf(0.975, ours.df_t), 1e-9)
    means = full(data, "y ~ firm")  # each cluster's residuals add up to 0
    assert_allclose(means.robust(kind, cluster="firm").vcov, means.vcov, 1e-9)


def test_two_way_errors_are_saved():
    data = panel().assign(year=np.random.default_rng(1).integers(4, size=90), copy=lambda d: d.a)
    fit = gpusel.best_model("y ~ a + copy + c + g", data, include="g")
    fit = fit.robust(cluster=["firm", "year"])
    assert abs(fit.sandwich.negative).max() > 0
    fit.save(file := io.BytesIO())
    assert_allclose(gpusel.load(file).vcov, fit.vcov, 1e-9)


def test_a_model_without_an_estimable_coefficient_is_not_exported():
    fit = gpusel.fit("mpg ~ 0 + z", gpusel.example("mtcars").assign(z=0.0))
    with pytest.raises(gpusel.InputError, match="statsmodels"):
        fit.to_statsmodels()
