"""Logistic and Poisson fits equal R's glm, confint, drop1, sandwich and MuMIn."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpusel
from tests.in_r import r_frame


class Case(NamedTuple):
    table: str
    formula: str
    family: str
    weights: str | None = None


EXPOSED = "Claims ~ District + Group + Age + offset(log(Holders))"
CASES = {
    "logistic": Case("birthwt", "low ~ lwt + race * smoke + ptl + ht", "binomial"),
    "two levels": Case("quine", "Eth ~ Days + Sex + Age", "binomial"),
    "pairs": Case("esoph", "cbind(ncases, ncontrols) ~ alcgp + tobgp", "binomial"),
    "weighted pairs": Case("esoph", "cbind(ncases, ncontrols) ~ alcgp", "binomial", "twice"),
    "shares": Case("esoph", "share ~ alcgp + tobgp", "binomial", "trials"),
    "quasi pairs": Case("esoph", "cbind(ncases, ncontrols) ~ alcgp + tobgp", "quasibinomial"),
    "exposure": Case("insurance", EXPOSED, "poisson"),
    "quasi counts": Case("quine", "Days ~ Eth * Age + Sex", "quasipoisson"),
    "no intercept": Case("birthwt", "ftv ~ 0 + race + age", "poisson"),
    "far from zero": Case("birthwt", "low ~ year + I(year^2) + smoke", "binomial"),
    "aliased": Case("quine", "Days ~ Age * Lrn", "poisson"),
    "weights of 0": Case("birthwt", "low ~ lwt + race", "binomial", "some"),
}


@pytest.fixture(scope="module")
def tables(data_dir):
    def read(name):
        table = pd.read_csv(data_dir / "glm" / f"{name}.csv")
        text = table.select_dtypes(exclude="number").columns
        return table.astype(dict.fromkeys(text, "category"))

    tables = {name: read(name) for name in ("birthwt", "quine", "esoph", "insurance")}
    births = tables["birthwt"]
    births["year"] = 600 - births.age
    births["some"] = np.arange(len(births)) % 4
    esoph = tables["esoph"]
    esoph["trials"] = esoph.ncases + esoph.ncontrols
    esoph["share"] = esoph.ncases / esoph.trials
    esoph["twice"] = 1 + np.arange(len(esoph)) % 2
    return tables


def in_r(r, case, data):
    """A function that evaluates R's code, in which `m` is the glm and `d` is its data."""
    place = r("new.env()")
    place["d"] = r_frame(data)
    evaluate = r(
        "function(code, place) suppressMessages(suppressWarnings(eval(str2lang(code), place)))"
    )
    model = f"glm({case.formula}, {case.family}, d, {case.weights or 'NULL'}, na.action = na.fail"
    # The second fit starts at the maximum, so that its last weights are those of the maximum.
    evaluate(f"m <- {model}, epsilon = 1e-11)", place)
    evaluate(f"m <- {model}, start = replace(coef(m), is.na(coef(m)), 0))", place)
    evaluate("m$call$start <- NULL", place)
    return lambda code: np.array(evaluate(code, place))


@pytest.fixture(scope="module", params=CASES)
def both(request, r, tables):
    case = CASES[request.param]
    data = tables[case.table]
    fit = gpusel.fit(case.formula, data, family=case.family, weights=case.weights)
    return fit, in_r(r, case, data), data


def close(ours, theirs, tolerance=1e-6):
    assert_allclose(np.asarray(ours, dtype=float), theirs, rtol=tolerance, atol=1e-9)


def test_the_table_and_the_criteria(both):
    fit, theirs, _ = both
    assert [name.replace("(Intercept)", "Intercept") for name in theirs("names(coef(m))")] == list(
        fit.coef.index
    )
    close(fit.coef, theirs("coef(m)"))
    close(fit.table.dropna(), theirs("coef(summary(m))"))
    assert_allclose(fit.vcov, theirs("vcov(m)"), rtol=1e-6, atol=1e-8)
    close([fit.deviance, fit.null_deviance], theirs("c(deviance(m), m$null.deviance)"))
    close([fit.dispersion, fit.df_residual], theirs("c(summary(m)$dispersion, df.residual(m))"))
    if not fit.family.startswith("quasi"):
        close([fit.aic, fit.log_likelihood], theirs("c(AIC(m), logLik(m))"))


def test_the_profile_limits_raise_the_deviance_as_they_should(both):
    """R's confint interpolates a spline, so its own fits at our limits are the sharper judge."""
    fit, theirs, _ = both
    limits = fit.confint(0.9).dropna()
    rises = [rise_in_r(theirs, place, limit) for place, limit in finite_limits(limits)]
    close(np.array(rises) / fit.dispersion, theirs("qchisq(0.9, 1)")[0], 1e-6)
    if "year" not in fit.terms:  # whose profile the spline follows to only three digits
        interpolated = theirs("na.omit(confint(m, level = 0.9, del = 0.1, maxsteps = 40))")
        assert_allclose(limits, interpolated, rtol=1e-4, atol=1e-4)


def finite_limits(limits):
    """Each with its coefficient's place, from 1."""
    pairs = enumerate(limits.to_numpy().tolist(), 1)
    return [(place, limit) for place, pair in pairs for limit in pair if np.isfinite(limit)]


def rise_in_r(theirs, place, limit):
    """What holding one coefficient at a limit adds to glm's deviance."""
    return theirs(f"""{{
        x <- model.matrix(m)[, !is.na(coef(m))]
        held <- {limit} * x[, {place}] + if (is.null(m$offset)) 0 else m$offset
        refit <- glm.fit(x[, -{place}], m$y, m$prior.weights, offset = held, family = family(m))
        refit$deviance - m$deviance
    }}""")[0]


def test_the_tests_of_terms(both):
    fit, theirs, _ = both
    table = fit.anova()
    dropped = list(theirs("rownames(drop1(m))[-1]"))
    expected = theirs("{t <- drop1(m, test = 'LRT'); as.matrix(t[-1, c(1, ncol(t) - 1:0)])}")
    close(table.loc[dropped, ["df", "chi2", "p"]], expected, 1e-5)
    in_sequence = theirs("as.matrix(anova(m, test = 'Chisq')[-1, c(1, 2, 5)])")
    close(fit.anova(sequential=True)[["df", "deviance", "p"]], in_sequence, 1e-5)
    overall = theirs("c(m$df.null - m$df.residual, m$null.deviance - m$deviance)")
    close(fit.overall_test[:2], overall)


def test_the_rows(both):
    fit, theirs, _ = both
    counts = theirs("m$prior.weights") > 0
    close(fit.fitted, theirs("fitted(m)"))
    close(fit.residuals[counts], theirs("residuals(m, 'response')")[counts])
    close(fit.pearson_residuals, theirs("residuals(m, 'pearson')"))
    close(fit.deviance_residuals, theirs("residuals(m)"))
    close(fit.leverage[counts], theirs("hatvalues(m)"))
    close(fit.standardized_residuals[counts], theirs("rstandard(m)"))
    close(fit.cooks_distance[counts], theirs("cooks.distance(m)"))


def test_the_predictions(both):
    fit, theirs, data = both
    link, error = theirs("do.call(rbind, predict(m, d[c(9, 2, 40), ], se.fit = TRUE)[1:2])")
    half = theirs(f"qt(0.9, {str(fit.df_t).title()})") * error
    expected = np.column_stack([link, link - half, link + half])
    new = data.iloc[[8, 1, 39]]
    close(fit.predict(new, "confidence", 0.8, scale="link"), expected)
    close(fit.predict(interval="confidence", level=0.8, scale="link").loc[new.index], expected)
    means = np.exp(expected) if "poisson" in fit.family else 1 / (1 + np.exp(-expected))
    close(fit.predict(new, "confidence", 0.8), means)


def test_statsmodels_gets_the_same_fit(both):
    fit, _, data = both
    results = fit.to_statsmodels()
    table = fit.table.dropna()
    close(np.column_stack([results.params, results.bse, results.tvalues, results.pvalues]), table)
    offset = np.log(data.Holders[:3]) if "Holders" in data else None
    close(results.predict(data[:3], offset=offset), fit.fitted[:3])


@pytest.mark.parametrize("name", ["logistic", "pairs", "exposure", "quasi counts", "no intercept"])
def test_robust_errors_are_those_of_sandwich(r, tables, name):
    case = CASES[name]
    data = tables[case.table]
    data = data.assign(firm=np.arange(len(data)) % 17)
    fit = gpusel.fit(case.formula, data, family=case.family)
    theirs = in_r(r, case, data)
    for kind in ("HC0", "HC1", "HC2", "HC3"):
        close(fit.robust(kind).vcov, theirs(f"sandwich::vcovHC(m, '{kind}')"))
    for kind in ("HC0", "HC1"):
        clustered = theirs(f"sandwich::vcovCL(m, d$firm, '{kind}')")
        close(fit.robust(kind, cluster="firm").vcov, clustered)
    # vcovCL's HC3 is the jackknife only for equal working weights, so that is written out.
    jackknife = """{
        x <- model.matrix(m) * sqrt(m$weights)
        step <- function(g) solve(crossprod(x[!g, ]), crossprod(x[g, ], residuals(m, "pearson")[g]))
        tcrossprod(sapply(unique(d$firm), function(firm) step(d$firm == firm)))
    }"""
    close(fit.robust(cluster="firm").vcov, theirs(jackknife))
    newey_west = theirs("sandwich::NeweyWest(m, 3, prewhite = FALSE)")
    close(fit.robust(lags=3).vcov, newey_west)

    robust = fit.robust("HC0")
    close(robust.table, theirs("lmtest::coeftest(m, sandwich::sandwich)[, ]"))
    close(robust.confint(), theirs("lmtest::coefci(m, vcov. = sandwich::sandwich)"))
    last = robust.anova().index[-1]
    wald = (
        f"lmtest::waldtest(m, update(m, ~ . - {last}), vcov = sandwich::sandwich, test = 'Chisq')"
    )
    close(robust.anova().loc[last, ["chi2", "p"]], theirs(f"unlist({wald}[2, 3:4])"))


@pytest.mark.parametrize(
    ("case", "rank"),
    [
        (Case("birthwt", "low ~ lwt + race * smoke + ht", "binomial"), "AICc"),
        (Case("insurance", EXPOSED, "poisson"), "BIC"),
        (Case("quine", "Days ~ Eth * Sex + Age", "quasipoisson"), "QAICc"),
    ],
)
def test_the_near_models_are_those_of_dredge(r, tables, case, rank):
    data = tables[case.table]
    criterion = rank.lower().removeprefix("q")
    found = gpusel.best_model(
        case.formula, data, family=case.family, criterion=criterion, within=30
    ).selection
    theirs = in_r(r, case._replace(family=case.family.removeprefix("quasi")), data)
    more = ""
    if rank == "QAICc":
        more = ", chat = sum(residuals(m, 'pearson')^2) / df.residual(m)"
    if "Holders" in data:
        more = ", fixed = 'offset(log(Holders))'"
    every = f"MuMIn::dredge(m, rank = {'stats' if rank == 'BIC' else 'MuMIn'}::{rank}{more})"
    near = f"subset({every}, delta <= 30)"
    expected = theirs(f"{{t <- as.data.frame({near}); as.matrix(t[ncol(t) - 3:0])}}")
    close(found.coefficients()[["log_likelihood", criterion, "delta", "weight"]], expected)


def test_a_separated_fit_is_the_limit_of_glm(r, tables):
    """The baseline's rows all have one outcome, which makes four coefficients infinite."""
    case = Case("birthwt", "low ~ lwt + ward", "binomial")
    data = tables["birthwt"]
    ward = np.where(data.index < 6, "a", np.array(list("bcd"))[data.index % 3])
    data = data.assign(ward=ward)
    fit = gpusel.fit(case.formula, data, family="binomial")
    assert fit.coef.drop("lwt").tolist() == [-np.inf, np.inf, np.inf, np.inf]
    assert "where ward = a (6 rows)" in " ".join(fit.notes)

    others = in_r(r, case, data[6:])
    close(fit.table.loc["lwt"], others("coef(summary(m))['lwt', ]"))
    assert_allclose(fit.confint().loc["lwt"], others("confint(m, 'lwt')"), atol=1e-5)
    close(fit.predict(data[6:9], "confidence").fit, others("fitted(m)[1:3]"))
    error = fit.predict(data[6:9], "confidence", scale="link").eval("upper - fit") / 1.959964
    close(error, others("predict(m, se.fit = TRUE)$se.fit[1:3]"))

    theirs = in_r(r, case, data)
    close(fit.anova().chi2, theirs("drop1(m, test = 'LRT')$LRT[-1]"), 1e-5)
    rises = [rise_in_r(theirs, place, limit) for place, limit in finite_limits(fit.confint())]
    close(rises, theirs("rep(qchisq(0.95, 1), 6)"), 1e-5)


@pytest.mark.parametrize("name", ["logistic", "pairs", "exposure", "aliased"])
def test_the_cross_check_passes(r, tables, name):
    case = CASES[name]
    check = gpusel.crosscheck(case.formula, tables[case.table], family=case.family, nbest=2)
    assert set(check.table.verdict) == {"same"}
    assert "which is all of them" in " ".join(str(check).split())


def test_the_cross_check_finds_a_search_that_missed_the_best(r, tables, monkeypatch):
    from gpusel.r.crosscheck import glm
    from gpusel.subsets.solve import stepwise

    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 200))
    data = pd.DataFrame({"a": a, "b": b, "c": a + b + noise / 2})
    data["y"] = rng.poisson(np.exp((a + b) / 2))
    data.loc[data.y.argmax(), "c"] = (a + b)[data.y.argmax()]
    assert gpusel.crosscheck("y ~ .", data, family="poisson").passed
    monkeypatch.setattr(glm, "solve", lambda engine, goal, _: stepwise(engine, goal, "forward"))
    check = gpusel.crosscheck("y ~ .", data, family="poisson")
    assert not check.passed
    assert "FAILED: glm" in str(check)
