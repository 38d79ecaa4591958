"""`compare`, `coefficients` and an average's tests, against MuMIn."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpusel
from gpusel import InputError
from tests.in_r import r_frame

CARS = gpusel.example("mtcars").assign(gears=lambda d: d.gear.map("{:.0f}speed".format))
DREDGE = """function(d) {{
  assign("dredged_data", d, globalenv())
  suppressMessages(MuMIn::dredge(lm({}, dredged_data, na.action = na.fail), rank = "AICc"))
}}"""


@pytest.mark.parametrize(
    "formula", ["mpg ~ wt * hp + qsec", "mpg ~ wt + hp + qsec + am + vs + drat + carb"]
)
def test_the_table_of_models_is_that_of_mumin(r, formula):
    theirs = r(DREDGE.format(formula))(r_frame(CARS))
    every = gpusel.all_subsets(formula, CARS)
    ours = every.coefficients("aicc")
    names = {
        "Intercept": "(Intercept)",
        "log_likelihood": "logLik",
        "aicc": "AICc",
        "wt:hp": "hp:wt",
    }
    assert len(ours.columns) == len(theirs)
    for name in ours:
        assert_allclose(ours[name], np.array(theirs.rx2(names.get(name, name))), 1e-8, 1e-10)
    top = every.coefficients("aicc", top=3)
    pd.testing.assert_frame_equal(top, ours.head(3).dropna(axis=1, how="all"))


@pytest.mark.parametrize(
    ("formula", "keywords"),
    [
        ("mpg ~ year * wt + I(year^2) + gears + hp + qsec + am", {"weights": "carb"}),
        ("mpg ~ 0 + wt + hp + qsec + am + vs + drat + carb", {}),
        ("mpg ~ 0 + wt + gears + factor(cyl)", {}),
        ("mpg ~ gears * factor(cyl) + wt + hp + qsec + am", {}),
        ("mpg ~ wt + hp + qsec + am + vs + drat + carb", {"k": 0.5}),
    ],
)
def test_many_models_have_the_coefficients_of_their_fits(formula, keywords):
    found = gpusel.best_subsets(formula, CARS.assign(year=CARS.disp + 2000), nbest=40, **keywords)
    table = found.coefficients()
    order = np.arange(len(table)) if "k" in keywords else np.argsort(found.statistic("bicc"))
    for place in range(0, len(table), 3):
        coef = found.at(order[place]).coef.dropna()
        row = table.iloc[place, : -2 if "k" in keywords else -5].dropna()
        assert list(row.index) == list(coef.index)
        assert_allclose(row, coef, rtol=1e-7)


def test_a_variable_may_have_the_name_of_a_statistic():
    data = CARS.rename(columns={"wt": "weight", "hp": "p"})
    table = gpusel.all_subsets("mpg ~ weight + p", data).coefficients()
    assert_allclose(table["weight"].sum(), 1)
    assert_allclose(table.loc[1, "coef(weight)"], -3.87783, rtol=1e-5)
    assert "-0.03177" in table.to_markdown()


@pytest.mark.parametrize("conditional", [False, True])
def test_the_tests_of_an_average_are_those_of_mumin(r, conditional):
    formula = "mpg ~ am + gears + hp * wt"
    dredged = r(DREDGE.format(formula))(r_frame(CARS))
    theirs = r("""function(models, full) {
      mean <- MuMIn::model.avg(models)
      tests <- summary(mean)[[if (full) "coefmat.full" else "coefmat.subset"]]
      cbind(tests, confint(mean, full = full))
    }""")(dredged, not conditional)
    names = [name.strip("()") for name in r["rownames"](theirs)]
    listed = gpusel.best_model(formula, CARS, criterion="aicc", within=1000).selection.average()
    for mean in (gpusel.average(formula, CARS, criterion="aicc"), listed):
        ours = mean.tests(conditional).loc[names].assign(z=lambda table: table.z.abs())
        columns = ["estimate", "std_error", "adjusted_error", "z", "p", "lower", "upper"]
        assert_allclose(ours[columns], np.array(theirs), rtol=1e-6, atol=1e-7)  # R rounds p
    assert "Conditional average" in pickle.loads(pickle.dumps(mean)).summary()


def test_a_posterior_has_limits_and_no_tests():
    mean = gpusel.average("mpg ~ wt + hp + am", CARS, g=32)
    assert "p" not in mean.tests()
    assert_allclose(mean.tests(level=0.9)[["lower", "upper"]], mean.confint(0.9))


def test_a_comparison_has_the_weights_of_mumin(r, tmp_path):
    formulas = ["mpg ~ wt", "mpg ~ wt + hp", "mpg ~ gears + hp + wt"]
    fits = [gpusel.fit(formula, CARS) for formula in formulas]
    both = gpusel.compare(*fits, names=["a", "b", "c"], criterion="aicc", stars=True)
    values = [r(f"function(d) MuMIn::AICc(lm({f}, d))")(r_frame(CARS))[0] for f in formulas]
    weights = r("function(...) MuMIn::Weights(c(...))")(*values)
    assert_allclose(both.criteria.loc["aicc"], values)
    assert_allclose(both.criteria.loc["weight"], np.array(weights))
    assert_allclose(both.coef["c"][fits[2].coef.index], fits[2].coef)
    assert both.coef["a"].isna().tolist() == [False, False, True, True, True]
    lines = [line.split() for line in str(both).splitlines()]
    assert lines[lines.index(["hp", "-0.03177**", "-0.03497**"]) + 1] == ["(0.009030)", "(0.01260)"]

    with pytest.raises(InputError, match="rows=True"):
        both.save(tmp_path / "both")
    both.save(tmp_path / "both", rows=True)
    assert str(gpusel.load(tmp_path / "both")) == str(pickle.loads(pickle.dumps(both))) == str(both)


def gappy(row):
    return CARS.assign(hp=CARS.hp.mask(np.arange(32) == row))


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        (lambda: gpusel.fit("mpg ~ hp", CARS), "31 and 32"),
        (lambda: gpusel.fit("mpg ~ hp", gappy(1)), "equally many"),  # both cars have mpg = 21
        (lambda: gpusel.fit("log(mpg) ~ hp", gappy(0)), "different responses"),
        (lambda: gpusel.fit("mpg ~ hp", gappy(0), weights="wt"), "different weights"),
        (lambda: gpusel.ridge("mpg ~ hp + wt", gappy(0)), "penalised or averaged"),
        (lambda: gpusel.average("mpg ~ hp + wt", gappy(0)), "penalised or averaged"),
    ],
)
def test_criteria_of_other_observations_are_not_compared(other, reason):
    models = gpusel.fit("mpg ~ hp", gappy(0)), other()
    both = gpusel.compare(*models)
    text = " ".join(str(both).split())
    assert reason in text
    assert "aic" not in text
    assert both.coef.loc["hp"].notna().all()
    with pytest.raises(InputError, match=reason):
        _ = both.criteria
    with pytest.raises(InputError, match=reason):
        gpusel.compare(*models, criterion="aic")


def test_the_same_observations_are_recognised(tmp_path):
    fit = gpusel.fit("mpg ~ wt", CARS)
    fit.save(tmp_path / "fit")
    others = [
        gpusel.fit("mpg ~ wt", CARS[::-1]),
        gpusel.fit(CARS[["wt"]].to_numpy(), CARS.mpg.to_numpy()),
        gpusel.load(tmp_path / "fit"),
        gpusel.best_model("mpg ~ wt", CARS).robust(),
        gpusel.fit("mpg ~ wt + offset(wt)", CARS),
    ]
    both = gpusel.compare(fit, *others)
    assert_allclose(both.criteria.loc["delta"], 0, atol=1e-9)
    assert "Model 5: Standard errors are robust: HC3." in both.notes
    assert gpusel.compare(others[2], gpusel.fit("qsec ~ wt", CARS)).refusal


def test_compare_says_what_it_takes():
    fit = gpusel.fit("mpg ~ wt", CARS)
    for models, keywords, message in [
        ([], {}, "some models"),
        ([[fit, fit]], {}, r"compare\(\*models\)"),
        ([fit.selection], {}, "best"),
        ([fit, fit], {"names": ["a", "a"]}, "different name"),
        ([fit, fit], {"criterion": "ebic"}, "not by 'ebic'"),
    ]:
        with pytest.raises(InputError, match=message):
            gpusel.compare(*models, **keywords)


def test_a_comparison_stars_an_average_and_says_what_has_no_tests():
    swiss = gpusel.example("swiss")
    mean = gpusel.average("Fertility ~ .", swiss)
    shrunk = gpusel.ridge("Fertility ~ .", swiss)
    text = str(gpusel.compare(mean, shrunk, names=["Mean", "Ridge"], stars=True))
    assert mean.tests().p["Education"] < 0.001
    assert f"{mean.coef['Education']:.4f}***" in text
    assert "Ridge: There are no tests here" in text
    assert "Mean: There are no tests here" not in text


def test_ratios_say_what_they_mean_beside_an_interaction():
    births = gpusel.example("birthwt")
    for formula, is_said in [("low ~ smoke * race", True), ("low ~ smoke + race", False)]:
        ratios = gpusel.fit(formula, births, family="binomial").ratios()
        assert ("part of an interaction" in " ".join(str(ratios).split())) == is_said


def test_a_comparison_says_that_ridge_has_every_level():
    cars = gpusel.example("mtcars")
    for formula, has_factor in [("mpg ~ wt + factor(am)", True), ("mpg ~ wt + am", False)]:
        both = gpusel.compare(gpusel.fit(formula, cars), gpusel.ridge(formula, cars))
        assert ("for every level" in " ".join(str(both).split())) == has_factor
