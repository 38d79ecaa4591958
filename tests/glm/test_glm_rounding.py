"""Logistic and Poisson fits in which rounding could pass for information."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit

import gpusel
from gpusel.glm.arrays import fit_models
from tests.glm.cases import engine_of, planted


def two_settled_sites(seed):
    """Nobody has the event at site c, and everybody has it at site d."""
    rng = np.random.default_rng(seed)
    site = np.concatenate([np.repeat(np.arange(4), 2), rng.choice(4, 16)])
    treated = rng.choice(2, 24)
    dose = rng.lognormal(size=24)
    y = np.where(site < 2, rng.choice(2, 24), site - 2)
    names = np.array(list("abcd"))[site]
    return pd.DataFrame({"site": names, "treated": treated, "dose": dose, "y": y})


def least_deviance(rows):
    """That of y ~ treated + dose, by a general minimiser."""
    x = np.column_stack([np.ones(len(rows)), rows["treated"], rows["dose"]])
    signed = x * (1 - 2 * rows[["y"]].to_numpy())

    def deviance_and_gradient(coefficients):
        misfit = signed @ coefficients
        return 2 * np.logaddexp(0, misfit).sum(), 2 * expit(misfit) @ signed

    return minimize(deviance_and_gradient, np.zeros(3), jac=True, tol=1e-10).fun


@pytest.mark.parametrize("method", ["exact", "forward"])
@pytest.mark.parametrize("seed", [1, 6, 18, 24, 87])
def test_interactions_with_separated_levels_fit_as_each_level_does_alone(seed, method):
    table = two_settled_sites(seed)
    deviance = sum(least_deviance(rows) for _, rows in table.groupby("site"))

    formula = "y ~ site * (treated + dose)"
    found = gpusel.best_subsets(formula, table, family="binomial", method=method)

    assert_allclose(found.table["deviance"].min(), deviance, atol=1e-5)


def test_a_fit_whose_predictor_has_lost_its_digits_is_not_certified():
    data = engine_of(planted("binomial", 6), "binomial").problem.data
    repeated = [0, 1, 2, 2]
    data = data._replace(columns=data.columns[repeated], noise=data.noise[repeated])
    cancelling = np.array([0.0, 0.0, 1e17, -1e17])
    with pytest.raises(gpusel.InputError, match="accuracy"):
        fit_models(data, np.ones((1, 4), dtype=bool), cancelling)


def test_an_offset_that_dwarfs_every_deviance_is_refused():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"one": 1.0, "x": rng.normal(size=40), "y": rng.poisson(3.0, 40)})
    with pytest.raises(gpusel.InputError, match="offset alone"):
        gpusel.best_subsets("y ~ .", table, family="poisson", intercept=False, offset=[60.0] * 40)


@pytest.mark.parametrize("family", ["poisson", "quasipoisson"])
def test_an_exposure_without_its_logarithm_is_refused(family):
    policies = gpusel.example("insurance")
    with pytest.raises(gpusel.InputError, match="cannot be the logarithm"):
        gpusel.best_model(policies, "Claims", offset="Holders", family=family)
