"""Given models, their tables and their exports for the logistic and Poisson families."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpusel
from gpusel import InputError
from tests.in_r import r_frame


@pytest.fixture(scope="module")
def data():
    cars = gpusel.example("mtcars").reset_index(drop=True)
    return cars.assign(kind=cars.gear.map("{:.0f}speed".format), twice=2 * cars.wt)


@pytest.mark.parametrize(
    ("family", "formula"),
    [
        ("binomial", "vs ~ wt + drat + twice"),
        ("binomial", "cbind(carb, cyl) ~ wt * kind"),
        ("poisson", "carb ~ kind + qsec + I(qsec^2) + offset(log(cyl))"),
        ("quasipoisson", "hp ~ wt + kind"),
        ("poisson", "carb ~ 1"),
    ],
)
def test_a_given_model_is_that_of_r(r, data, family, formula):
    fit = gpusel.fit(formula, data, family=family)
    model = r(f"function(d) glm({formula}, {family}, d, epsilon = 1e-13)")(r_frame(data))
    expected = np.array(r("function(m) coef(summary(m))")(model))
    assert_allclose(fit.table.dropna(), expected, rtol=1e-5)
    assert_allclose(fit.deviance, r["deviance"](model)[0])
    text = f"{fit} {fit.summary()} {fit.to_latex()} {fit.to_html()}".lower()
    assert [word for word in ("search", "chosen", "optim", "candidate") if word in text] == []
    assert f"{expected[-1, 3]:.3g} |" in fit.to_markdown()
    if "offset" not in formula:
        assert_allclose(fit.to_statsmodels().predict(data.head()), fit.predict(data.head()), 1e-6)


@pytest.mark.parametrize(("family", "response"), [("binomial", "vs"), ("poisson", "carb")])
def test_the_tables_of_models_are_those_of_mumin(r, data, family, response):
    formula = f"{response} ~ drat + mpg + wt"
    theirs = r(f"""function(d) {{
      assign("dredged_data", d, globalenv())
      model <- glm({formula}, {family}, dredged_data, na.action = na.fail, epsilon = 1e-13)
      suppressMessages(MuMIn::dredge(model))
    }}""")(r_frame(data))
    found = gpusel.best_subsets(formula, data, family=family, nbest=3)
    ours = found.coefficients("aicc")
    assert_allclose(ours, np.column_stack([np.array(column) for column in theirs]), 1e-6, 1e-9)

    fits = [gpusel.fit(found.at(row).formula, data, family=family) for row in range(8)]
    both = gpusel.compare(*fits, criterion="aicc")
    assert_allclose(sorted(both.criteria.loc["weight"], reverse=True), ours["weight"], rtol=1e-6)
    assert "deviance" in both.to_markdown()


def test_criteria_are_compared_only_within_a_likelihood(data):
    def fit(formula, family, **keywords):
        return gpusel.fit(formula, data, family=family, **keywords)

    for first, second, reason in [
        (fit("carb ~ wt", "poisson"), fit("carb ~ wt", "gaussian"), "normal likelihood"),
        (fit("vs ~ wt", "poisson"), fit("vs ~ wt", "binomial"), "'binomial'"),
        (fit("hp ~ wt", "quasipoisson"), fit("hp ~ qsec", "quasipoisson"), "dispersion="),
        (fit("cbind(am, cyl) ~ wt", "binomial"), fit("cbind(am, gear) ~ wt", "binomial"), "resp"),
    ]:
        with pytest.raises(InputError, match=reason):
            gpusel.compare(first, second, criterion="aic")
    quasi = [fit(f"hp ~ {term}", "quasipoisson", dispersion=9) for term in ("wt", "qsec")]
    delta = gpusel.compare(*quasi).criteria.loc["delta"].max()
    assert_allclose(delta, abs(quasi[0].deviance - quasi[1].deviance) / 9)
    separated = gpusel.compare(fit("am ~ kind", "binomial"), fit("am ~ wt", "binomial"))
    assert "Model 1: The model is separated" in str(separated)
    assert "inf" in separated.to_latex()
    assert not separated.refusal
