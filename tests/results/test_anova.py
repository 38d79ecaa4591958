"""A given model, its summary and its tests of whole terms, against R and statsmodels."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.anova import anova_lm

import gpusel
from gpusel import InputError
from gpusel.results.base.student import critical_t, f_p
from tests.in_r import r_frame


@pytest.fixture(scope="module")
def trial():
    rng = np.random.default_rng(4)
    n = 90
    table = pd.DataFrame({name: rng.normal(size=n) for name in ("x", "z", "y")})
    table["year"] = rng.uniform(1990, 2020, n)
    table["f"] = rng.choice(list("abc"), n)
    table["g"] = rng.choice(list("pqrs"), n)
    table["gap"] = table.g.mask((table.f == "c") & (table.g == "s"), "p")
    table["both"] = table.x + table.z
    table["w"] = rng.uniform(0.5, 2, n)
    table["y"] += table.x + (table.f == "b") * table.z + (table.year - 2000) ** 2 / 200
    return table


FORMULAS = [
    "y ~ x + f + g",
    "y ~ f * z + g",
    "y ~ f * gap + x",
    "y ~ x + z + both + f",
    "y ~ year + I(year^2) + f",
    "y ~ I(year^2) + x + year",
    "y ~ year * x * f",
    "y ~ 0 + x + f + g",
    "y ~ f + f:x + poly(z, 2) + offset(w)",
    "y ~ x:z",
]


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("weights", [None, "w"])
def test_a_given_model_and_its_tests_are_those_of_r(r, trial, formula, weights):
    fit = gpusel.fit(formula, trial, weights=weights)
    model = r(f"function(d) lm({formula}, d, weights = {weights or 'NULL'})")(r_frame(trial))
    assert_allclose(fit.coef, np.array(r["coef"](model)), rtol=1e-6)
    assert_allclose(fit.aic, r["AIC"](model)[0])

    dropped = r("function(m) drop1(m, test = 'F')[-1, ]")(model)
    ours = fit.anova().loc[list(r["rownames"](dropped))]
    for column, theirs in {"df": "Df", "F": "F value", "p": "Pr(>F)"}.items():
        assert_allclose(ours[column], np.array(dropped.rx2(theirs)), rtol=1e-6)

    ordered = r("function(m) head(anova(m), -1)")(model)
    ours = fit.anova(sequential=True).query("df > 0")
    assert list(ours.index) == list(r["rownames"](ordered))
    for column, theirs in {"df": "Df", "sum_sq": "Sum Sq", "p": "Pr(>F)"}.items():
        assert_allclose(ours[column], np.array(ordered.rx2(theirs)), rtol=1e-6)

    if "offset" not in formula:  # for which versions of R differ
        test = fit.overall_test
        expected = r("function(m) summary(m)$fstatistic")(model)
        assert_allclose([test.F, test.df, test.df_denominator], np.array(expected), rtol=1e-8)


@pytest.mark.parametrize("robust", [None, "HC3"])
def test_a_term_within_an_interaction_has_the_test_of_type_two(trial, robust):
    formula = "y ~ f * z + g + x + x:g"
    fit = gpusel.fit(formula, trial)
    ours = (fit.robust(robust) if robust else fit).anova()
    theirs = anova_lm(smf.ols(formula, trial).fit(), typ=2, robust=robust and robust.lower())
    theirs = theirs.rename(index={"x:g": "g:x"}).loc[ours.index]
    assert_allclose(ours[["df", "F", "p"]], theirs[["df", "F", "PR(>F)"]], rtol=1e-8)


def test_robust_and_correlated_tests_are_those_of_r(r, trial):
    data = r_frame(trial)
    fit = gpusel.fit("y ~ x + f + z", trial).robust("HC1")
    wald = r("""function(d) {
      m <- lm(y ~ x + f + z, d); v <- sandwich::vcovHC(m, "HC1")
      c(lmtest::waldtest(m, lm(y ~ x + z, d), vcov = v)$F[2],
        lmtest::waldtest(m, lm(y ~ 1, d), vcov = v)$F[2])
    }""")(data)
    assert_allclose([fit.anova().loc["f", "F"], fit.overall_test.F], np.array(wald))
    gls = r("""function(d) anova(type = "marginal",
      nlme::gls(y ~ x + f, d, nlme::corAR1(0.4, fixed = TRUE)))[-1, "F-value"]""")(data)
    assert_allclose(gpusel.fit("y ~ x + f", trial, ar1=0.4).anova()["F"], np.array(gls))


def test_too_few_clusters_leave_a_large_test_undefined(trial):
    table = gpusel.fit("y ~ x + g", trial).robust(cluster="f").anova()
    assert table["p"].isna().tolist() == [False, True]


def test_a_winner_is_fitted_again_from_its_formula(tmp_path):
    cars = gpusel.example("mtcars")
    winner = gpusel.best_model("mpg ~ .", cars, criterion="aic")
    given = gpusel.fit(winner.formula, cars)
    pd.testing.assert_frame_equal(given.table, winner.table)
    given.save(tmp_path / "given")
    for each in (given, gpusel.load(tmp_path / "given"), pickle.loads(pickle.dumps(given))):
        assert each.status == "given"
        text = f"{each.summary()} {each} {each.anova()} {each.selection}".lower()
        assert [w for w in ("search", "chosen", "optim", "candidate", "best") if w in text] == []
    assert "optimistic" in winner.summary()
    with pytest.raises(InputError, match="this model was given"):
        given.selective()
    with pytest.raises(TypeError, match="max_size"):
        gpusel.fit("mpg ~ .", cars, max_size=2)


def test_the_summary_has_limits_and_the_overall_test():
    cars = gpusel.example("mtcars")
    theirs = smf.ols("mpg ~ wt + hp", cars).fit()
    text = gpusel.fit("mpg ~ wt + hp", cars).summary(0.9)
    row = next(line.split() for line in text.splitlines() if line.startswith("wt "))
    assert_allclose([float(row[3]), float(row[4])], theirs.conf_int(0.1).loc["wt"], atol=1e-4)
    assert "90% confidence" in text
    assert f"F = {theirs.fvalue:.4g} on 2 and 29" in text
    assert f"p = {theirs.f_pvalue:.3g}" in text


def test_models_with_nothing_to_test():
    cars = gpusel.example("mtcars").assign(twice=lambda d: 2 * d.wt)
    empty = gpusel.fit("mpg ~ 1", cars)
    assert empty.anova().empty
    assert empty.anova(sequential=True).to_markdown().count("|") == 12
    assert "Overall" not in empty.summary()
    assert gpusel.fit("twice ~ wt + hp", cars).anova()["p"].isna().all()
    assert gpusel.fit("mpg ~ .", cars[:6]).exact
    with pytest.raises(InputError, match="k > 0"):
        gpusel.best_subsets("mpg ~ .", cars, k=1).model(2).anova()


@pytest.mark.parametrize("df", [1, 2.5, 30, 199, 5000, 10**7])
def test_the_distributions_are_those_of_scipy(df):
    for level in (0.01, 0.5, 0.95, 0.999999):
        assert_allclose(critical_t(level, df), stats.t.isf((1 - level) / 2, df), rtol=1e-8)
    for tested in (1, 2, 7, 400):
        for f in (0.02, 0.9, 1.1, 3):
            assert_allclose(f_p(f, tested, df), stats.f.sf(f, tested, df), rtol=1e-7)


@pytest.mark.parametrize("formula", ["y ~ f * z + g", "y ~ year + I(year^2) + f", "y ~ 0 + f + x"])
def test_statsmodels_knows_the_terms(trial, formula):
    fit = gpusel.fit(formula, trial)
    theirs = pickle.loads(pickle.dumps(fit.to_statsmodels()))
    for kind, ours in ((1, fit.anova(sequential=True)), (2, fit.anova())):
        assert_allclose(anova_lm(theirs, typ=kind).loc[ours.index, "F"], ours["F"], rtol=1e-4)
    new = trial.drop(columns="y").iloc[[7, 3, 5]].assign(f=["a", None, "c"])
    pd.testing.assert_series_equal(theirs.predict(new), fit.predict(new), check_names=False)
    assert_allclose(theirs.predict(theirs.model.exog, transform=False), fit.fitted, atol=1e-6)
    smaller = gpusel.fit("y ~ 1", trial).to_statsmodels()
    assert_allclose(anova_lm(smaller, theirs).loc[1, "ssr"], fit.rss)
