"""Averages and tables of all logistic and Poisson models equal MuMIn's."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpusel
from gpusel import InputError
from tests.in_r import r_frame

RISKS = "low ~ lwt + race + smoke + ht"


@pytest.fixture(scope="module")
def births():
    return gpusel.example("birthwt").reset_index(drop=True)


@pytest.fixture(scope="module")
def cars():
    return gpusel.example("mtcars").reset_index(drop=True)


def dredged(r, data, model, dredge="", subset="TRUE", average=""):
    """A function that evaluates R code about the table `t` and its average `a`."""
    scope = r(f"""function(d) {{
      assign("dredged_data", d, globalenv())
      m <- glm({model}, data = dredged_data, na.action = na.fail, epsilon = 1e-13)
      t <- suppressMessages(MuMIn::dredge(m {dredge}))
      a <- MuMIn::model.avg(MuMIn::get.models(t, {subset}) {average})
      environment()
    }}""")(r_frame(data))
    return lambda code: np.array(
        r("function(code, scope) eval(str2lang(code), scope)")(code, scope)
    )


def assert_same_average(mean, theirs):
    """MuMIn orders the coefficients by the models, so they are matched by their estimates."""
    order = np.argsort(np.argsort(mean.coef.to_numpy()))
    order = np.argsort(theirs("coef(a, full = TRUE)"))[order]
    for conditional, table in ((False, "full"), (True, "subset")):
        ours = mean.tests(conditional)
        expected = theirs(f"summary(a)$coefmat.{table}")[order]
        assert_allclose(ours[["estimate", "std_error", "adjusted_error"]], expected[:, :3], 1e-6)
        assert_allclose(ours["p"], expected[:, -1], atol=1e-6)
    if mean.family.startswith("quasi"):
        return  # MuMIn's confint and vcov forget the dispersion
    assert_allclose(mean.confint(), theirs("confint(a, full = TRUE)")[order], 1e-6)
    assert_allclose(mean.vcov, theirs("vcov(a, full = TRUE)")[np.ix_(order, order)], 1e-5, 1e-10)


@pytest.mark.parametrize("within", [None, 4])
def test_a_logistic_average_is_that_of_mumin(r, births, within):
    formula = "low ~ lwt + race * smoke + ht"
    theirs = dredged(r, births, f"{formula}, binomial", subset=f"delta <= {within or 'Inf'}")
    mean = gpusel.average(formula, births, family="binomial", criterion="aicc", within=within)
    assert_same_average(mean, theirs)
    assert_allclose(np.sort(mean.inclusion[mean.inclusion > 0]), np.sort(theirs("c(MuMIn::sw(a))")))
    assert_allclose(mean.models.weight, theirs("a$msTable$weight"), 1e-6)
    assert_allclose(mean.fitted, theirs("predict(a, type = 'response')"), 1e-6)

    new = births.head(5)
    links = mean.predict(new, "confidence", scale="link")
    expected = theirs("do.call(cbind, predict(a, d[1:5, ], se.fit = TRUE))")
    assert_allclose(links.fit, expected[:, 0], 1e-6)
    assert_allclose((links.upper - links.fit) / 1.95996398, expected[:, 1], 1e-6)
    risks = mean.predict(new, "confidence")
    logits = np.log(risks / (1 - risks))
    errors = (logits.upper - logits.fit) / 1.95996398 * risks.fit * (1 - risks.fit)
    assert_allclose(errors, theirs("predict(a, d[1:5, ], TRUE, type = 'response')$se.fit"), 1e-6)


def test_counts_with_an_offset_and_far_powers_are_averaged_as_by_mumin(r, cars):
    cars = cars.assign(year=cars.qsec + 200)
    formula = "carb ~ wt + year + I(year^2) + offset(log(cyl))"
    rules = ", rank = BIC, fixed = 'offset(log(cyl))', subset = dc(year, I(year^2))"
    theirs = dredged(r, cars, f"{formula}, poisson", rules, average=", rank = BIC")
    mean = gpusel.average(formula, cars, family="poisson", criterion="bic")
    assert_same_average(mean, theirs)
    assert_allclose(mean.predict(cars), theirs("predict(a, d, type = 'response')"), 1e-6)
    centred = mean.centred({"year": 218, "wt": 0})
    moved = gpusel.average(
        formula, cars.assign(year=cars.year - 218), family="poisson", criterion="bic"
    )
    assert_allclose(centred.table, moved.table, 1e-7)


def test_a_quasi_average_is_that_of_mumin(r, cars):
    formula = "hp ~ wt + drat + qsec"
    rank = ", rank = MuMIn::QAICc, "
    theirs = dredged(
        r,
        cars,
        f"{formula}, poisson",
        f"{rank}chat = 7",
        average=f"{rank}rank.args = list(chat = 7), dispersion = 7",
    )
    mean = gpusel.average(formula, cars, family="quasipoisson", dispersion=7, criterion="aicc")
    assert_same_average(mean, theirs)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("hp ~ wt + drat + qsec", "quasipoisson"),
        ("cbind(carb, cyl) ~ wt + drat + I(2 * wt) + I(wt + 1e-5 * mpg)", "quasibinomial"),
        ("carb ~ factor(gear) * factor(cyl)", "poisson"),
        ("carb ~ 0 + wt + drat", "poisson"),
    ],
)
def test_an_average_is_made_of_its_models_own_fits(cars, formula, family):
    every = gpusel.all_subsets(formula, cars, family=family, criterion="aic")
    mean = every.average()
    fits = [every.at(row) for row in range(every.n_models)]
    weights = every.table.weight.to_numpy()
    tables = np.nan_to_num([fit.table.reindex(mean.coef.index) for fit in fits])
    estimates = weights @ tables[..., 0]
    variances = weights @ (tables[..., 1] ** 2 + (tables[..., 0] - estimates) ** 2)
    assert_allclose(mean.coef.fillna(0), estimates, 1e-6)
    assert_allclose(mean.table.std_error.fillna(0), np.sqrt(variances), 1e-6)
    assert_allclose(mean.predict(cars), weights @ [fit.predict(cars) for fit in fits], 1e-6)


def test_the_table_of_all_models_is_that_of_dredge(r, cars):
    formula = "carb ~ drat + mpg + qsec + wt"
    theirs = dredged(r, cars, f"{formula}, poisson", subset="1:2")
    every = gpusel.all_subsets(formula, cars, family="poisson", criterion="aicc")
    assert_allclose(every.coefficients(), theirs("as.matrix(as.data.frame(t))"), 1e-6, 1e-9)
    by_size = every.table.groupby("size").aicc.agg(["count", "min", "mean", "max"])
    few = gpusel.all_subsets(formula, cars, family="poisson", criterion="aicc", nbest=1)
    assert_allclose(few.spread().set_index("size"), by_size)
    assert len(few.table) == 5
    assert_allclose(few.average().table, every.average().table)
    assert "All 16 regressions" in str(few)


def test_rules_and_priors_apply(births):
    rules = {"include": "ht", "max_size": 3, "conflicts": [["lwt", "smoke"]], "family": "binomial"}
    every = gpusel.all_subsets(RISKS, births, **rules)
    expected = [("ht",), ("lwt", "ht"), ("race", "ht"), ("smoke", "ht")]
    assert sorted(every.table.terms) == sorted(expected)
    odds = [gpusel.average(RISKS, births, model_prior={"lwt": p}, **rules) for p in (0.5, 0.8)]
    odds = [mean.inclusion["lwt"] / (1 - mean.inclusion["lwt"]) for mean in odds]
    assert_allclose(odds[1], 4 * odds[0])


def test_a_separated_model_makes_its_coefficient_infinite_and_spares_the_rest(r, births):
    data = births.assign(rare=((births.low == 1) & (births.low.cumsum() <= 3)).astype(int))
    formula = "low ~ age + lwt + smoke + ht + rare"
    mean = gpusel.average(formula, data, family="binomial", criterion="aicc")
    assert (mean.models.separated == mean.models.terms.map(lambda terms: "rare" in terms)).all()
    assert mean.separated_weight == pytest.approx(mean.inclusion["rare"])
    for conditional in (False, True):
        row = mean.tests(conditional).loc["rare"]
        assert row.estimate == np.inf
        assert row.drop("estimate").isna().all()
    for text in (str(mean), str(mean.summary()), mean.tests().to_markdown()):
        assert "no finite average, and no test: 'rare'" in text

    theirs = dredged(r, data, f"{formula}, binomial")
    others = "c('(Intercept)', 'age', 'lwt', 'smoke', 'ht')"
    expected = theirs(f"summary(a)$coefmat.full[{others}, 1:3]")
    assert_allclose(mean.tests().iloc[:5, :3], expected, 1e-6)
    risks = mean.predict(data, "confidence")
    assert_allclose(risks.fit, theirs("predict(a, type = 'response')"), 1e-6)
    assert ((risks.lower > 0) & (risks.upper < 1)).all()


def test_what_is_not_built_is_refused(births):
    for keywords in ({"g": 9}, {"criterion": "g"}, {"method": "sample"}):
        with pytest.raises(InputError, match="for least squares, not for the family"):
            gpusel.average(RISKS, births, family="binomial", **keywords)
    with pytest.raises(InputError, match="for least squares"):
        gpusel.all_subsets(RISKS, births, family="binomial").average(g=9)
    with pytest.raises(InputError, match="for least squares"):
        gpusel.all_subsets(RISKS, births, family="binomial", press=True)
    with pytest.raises(InputError, match="only with an intercept"):
        gpusel.average("low ~ 0 + race + smoke", births, family="binomial")
    x = np.random.default_rng(0).normal(size=(len(births), 18))
    with pytest.raises(InputError, match=r"more than 131,072 models.*Give within"):
        gpusel.average(x, births.low, family="binomial")
    assert gpusel.average(x, births.low, family="binomial", within=2).n_models >= 1


def test_least_squares_takes_within_too(cars):
    near = gpusel.best_model("mpg ~ .", cars, within=3).selection.average()
    pd.testing.assert_frame_equal(gpusel.average("mpg ~ .", cars, within=3).table, near.table)


def test_they_are_saved_only_with_their_rows(births, tmp_path):
    every = gpusel.all_subsets(RISKS, births, family="binomial", nbest=2)
    for result in (every, every.average()):
        with pytest.raises(InputError, match="rows=True"):
            result.save(tmp_path / "result.gpusel")
        result.save(tmp_path / "result.gpusel", rows=True)
        loaded = gpusel.load(tmp_path / "result.gpusel")
        assert str(loaded) == str(pickle.loads(pickle.dumps(result))) == str(result)
    assert_allclose(loaded.predict(births), result.fitted)
    assert "smoke" in gpusel.compare(result, every.best()).to_latex()
    assert result.plot() is not None
