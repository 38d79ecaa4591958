"""A kind of model that the package does not have, built from the seam alone: median regression."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import gpusel
from gpusel.criteria import penalty
from gpusel.inputs.prepare import make_design
from gpusel.reduction.reduce import reduce_design
from gpusel.results.base.model import Predictions
from gpusel.results.subsets.chosen import ChosenModel
from gpusel.results.subsets.selection import Selection
from gpusel.subsets.engine import Engine
from gpusel.subsets.goal import Effort, Goal
from gpusel.subsets.models import Models
from gpusel.subsets.near import widen
from gpusel.subsets.problem import Problem
from gpusel.subsets.scale import Scale
from gpusel.subsets.solve import solve, stepwise

CARS = gpusel.example("mtcars")
X = CARS[["wt", "hp", "qsec", "am", "drat"]]
Y = CARS["mpg"].to_numpy()


def median_regression(members):
    """The coefficients, and their sum of absolute errors."""
    x = np.c_[np.ones(len(Y)), X.to_numpy()[:, members]]
    dual = linprog(-Y, A_eq=x.T, b_eq=np.zeros(x.shape[1]), bounds=(-1, 1))
    return -dual.eqlin.marginals, -dual.fun


@dataclass(frozen=True)
class LaplaceScale(Scale):
    """With Laplace errors of scale 1, minus twice the log-likelihood is twice the loss."""

    loss_name = "sae"
    loss_words = "absolute error"
    measures = {"sae": "Sum of absolute errors"}  # noqa: RUF012
    columns = ("aic", "bic")
    n = len(Y)
    p = X.shape[1]
    intercept = True
    null_loss = abs(Y - np.median(Y)).sum()

    def statistic(self, name, loss, size):
        return loss if name == "sae" else 2 * loss + penalty(name, size, self.counts)

    def line(self, criterion, size):
        shift = penalty(criterion, size, self.counts) / (2 * self.null_loss)
        return np.ones(np.shape(size)), shift

    def farther(self, criterion, key, distance):
        return key + distance / (2 * self.null_loss)

    def tie_width(self, share):
        return 1e-9 + 0 * share


class MedianEngine(Engine):
    def score(self, members):
        losses = np.array([median_regression(held)[1] for held in members])
        models = Models(members, members.sum(axis=1), losses / self.problem.scale.null_loss)
        return models, np.ones(len(members), dtype=bool)


class MedianFit(ChosenModel):
    @property
    def coef(self):
        return pd.Series(median_regression(self._members)[0], ["Intercept", *self.terms])

    def _predictions(self, new, offset, unseen):
        rows = (X if new is None else new)[list(self.terms)]
        return Predictions(self.coef.iloc[0] + rows @ self.coef.iloc[1:], NotImplemented)


class MedianSelection(Selection):
    def at(self, row, criterion=None):
        return MedianFit(self, row, criterion)


def select(goal, method=None):
    design = make_design(X, CARS["mpg"])
    problem = Problem(design.terms, np.arange(6), LaplaceScale(), 5, aliased=(), vetoes=None)
    engine = MedianEngine(problem)
    outcome = stepwise(engine, goal, method) if method else solve(engine, goal, Effort(threads=2))
    if goal.within is not None:
        outcome = widen(engine, goal, outcome, Effort())
    return MedianSelection(design, reduce_design(design), problem, goal, outcome)


@pytest.fixture(scope="module")
def every():
    held = np.array(list(product([False, True], repeat=5)))
    table = pd.DataFrame({"terms": [tuple(X.columns[each]) for each in held]})
    table["size"] = held.sum(axis=1)
    table["sae"] = [median_regression(each)[1] for each in held]
    return table.assign(bic=2 * table.sae + np.log(32) * (table["size"] + 1))


def test_it_is_searched_and_ranked(every):
    found = select(Goal(nbest=2))
    expected = every[every["size"] > 0].sort_values(["size", "sae"]).groupby("size").head(2)
    assert found.status == "optimal"
    assert found.table.query("size > 0").terms.tolist() == expected.terms.tolist()
    assert found.best("bic").terms == every.terms[every.bic.idxmin()]
    assert select(Goal(), "forward").model(1).terms == expected.terms.iloc[0]


def test_the_models_near_the_winner_are_listed(every):
    found = select(Goal(criterion="bic", within=8.0))
    expected = every[every.bic <= every.bic.min() + 8].sort_values("bic")
    assert found.table.terms.tolist() == expected.terms.tolist()
    np.testing.assert_allclose(found.table.delta, expected.bic - every.bic.min(), atol=1e-8)


def test_it_prints_predicts_and_plots(every):
    found = select(Goal())
    fit = found.best("bic")
    assert abs(Y - fit.predict(CARS)).sum() == pytest.approx(every.sae[every.bic.idxmin()])
    assert f"bic {every.bic.min():.6g}" in repr(fit).replace("\n", " ")
    assert "rss" not in f"{found!r} {fit!r} {list(found.table)}".lower()
    assert found.plot("sae").get_ylabel() == "Sum of absolute errors"
    assert len(found.plot("terms").get_yticklabels()) == 5
