"""The models' weights in an average: by a criterion or by Zellner's g, times a prior."""

from types import ModuleType
from typing import NamedTuple

import numpy as np

from gpusel.backend import Array
from gpusel.criteria import Criterion, Numbers, log_choose, penalty
from gpusel.least_squares.scale import RssScale
from gpusel.rounding import EXACT_RSS
from gpusel.subsets.goal import Goal
from gpusel.subsets.models import Models
from gpusel.subsets.problem import Problem

# A weight below e to this power, beside the winner's 1, counts as 0: 2^40 of them change no sum.
_LEAST_LOG_WEIGHT = -80.0


class Prior(NamedTuple):
    """What the caller assumes of the coefficients, and of the models."""

    g: float | None = None
    """Zellner's g, which takes the criterion's place."""
    models: str | np.ndarray = "uniform"
    """Or "beta-binomial", or an array of each term's probability."""


NO_PRIOR = Prior()


class Weighting(NamedTuple):
    """A model's weight is (par[size] / (RSS + shift)) ** (n / 2), times its prior.

    That is exp(-(criterion - its minimum) / 2) or, with the shift 1 / g, the marginal likelihood.
    """

    par: Array
    """The RSS at which a model of each size would equal the winner; 0 for a size left out."""
    n: int
    shift: float = 0.0
    by_term: np.ndarray | None = None
    """The logarithm of each term's prior odds."""
    by_count: np.ndarray | None = None
    """The logarithm of a model's prior, by how many of `counted_terms` it holds."""
    widening: np.ndarray | None = None
    """By size, a factor on each model's variances."""

    @property
    def least(self) -> float:
        """The ratio, as `ratios` has it, below which a weight counts as 0."""
        return float(np.exp(2 * _LEAST_LOG_WEIGHT / self.n))

    def tilt(self, log_prior: Numbers) -> Numbers:
        """The factor on `par` that multiplies a model's weight by exp(log_prior).

        A weight is a ratio to the power n / 2, so the prior enters the ratio to the power 2 / n.
        """
        return np.exp(2 / self.n * log_prior)

    def log_prior(
        self, problem: Problem, members: np.ndarray, more: np.ndarray | int = 0
    ) -> Numbers:
        """The logarithm of the prior of each row of a boolean (models, terms) array.

        `more` is how many further counted terms each model has. Only `by_count` takes that in.
        """
        if self.by_count is not None:
            return self.by_count[more + members[:, counted_terms(problem)].sum(axis=1)]
        return 0.0 if self.by_term is None else np.einsum("mt,t->m", members, self.by_term)

    def ratios(self, problem: Problem, models: Models) -> np.ndarray:
        """Each model's par / (RSS + shift), with its prior: its weight to the power 2 / n.

        Unlike the weights themselves, these neither overflow nor underflow.
        """
        par = self.par[models.size] * self.tilt(self.log_prior(problem, models.members))
        return par / np.maximum(models.loss + self.shift, EXACT_RSS)

    def log_weights(self, problem: Problem, models: Models) -> np.ndarray:
        """The logarithm of each model's weight, which is -inf if it has none."""
        with np.errstate(divide="ignore"):
            return self.n / 2 * np.log(self.ratios(problem, models))

    def raised(self, ratios: Array, xp: ModuleType = np) -> Array:
        """The weights for these `ratios`, which are the ratios to the power n / 2.

        A negligible ratio gives 0, and so does NaN, which marks an invalid model.
        """
        return xp.where(ratios > self.least, ratios, 0.0) ** (self.n / 2)

    def variance_factor(self, size: np.ndarray, scale: RssScale) -> np.ndarray:
        """By size, the factor that turns a model's RSS + shift into its estimate of σ².

        It is 1 over the degrees of freedom, times any `widening`, and 0 if there are none. Under
        Zellner's g, which is when there is a shift, they are the posterior's n - 2 for every size.
        """
        df = np.full(size.shape, self.n - 2) if self.shift else scale.n - scale.intercept - size
        factor = 1 / np.where(df > 0, df, np.inf)
        return factor if self.widening is None else factor * self.widening.take(size, mode="clip")


def counted_terms(problem: Problem) -> np.ndarray:
    """A mask of the terms that a prior over the models counts.

    Those are the terms that have columns, and are neither forced nor the hidden constant.
    """
    counted = ~problem.forced & (problem.widths > 0)
    if problem.terms.constant is not None:
        counted[problem.terms.constant] = False
    return counted


def make_weighting(
    problem: Problem,
    goal: Goal,
    criterion: Criterion,
    leaders: Models | None,
    prior: Prior = NO_PRIOR,
) -> Weighting:
    """The Weighting of a criterion, or of the prior's g, for the goal's sizes.

    `leaders` are some good models, of which at least one has a finite criterion. The weights are
    scaled so that the heaviest of them has the weight 1. With None they are left unscaled.
    """
    scale = problem.scale
    sizes = np.arange(problem.full_size + 1)
    sizes = sizes[goal.min_size : None if goal.max_size is None else goal.max_size + 1]
    par = np.zeros(problem.full_size + len(problem.terms) + 1)  # an enumeration may overshoot
    if prior.g is None:
        # exp(-(n ln RSS + penalty) / 2) is (exp(-penalty / n) / RSS) ** (n / 2). The least cost is
        # taken off, so that `par` cannot underflow at every size.
        cost = penalty(criterion, sizes, scale.counts) / scale.n
        par[sizes] = np.exp(np.nan_to_num(cost.min(initial=np.inf)) - cost)
        weighting = Weighting(par, int(scale.n))
    else:
        n = int(scale.n - scale.intercept)
        # Up to a constant, the marginal likelihood is (1 + g) ** (-size / 2) × (RSS + 1 / g) ** (-n
        # / 2).
        par[sizes] = (1 + prior.g) ** (-sizes / n)
        weighting = Weighting(par, n, 1 / prior.g)
    counted = counted_terms(problem)
    if not isinstance(prior.models, str):
        weighting = weighting._replace(by_term=np.log(prior.models / (1 - prior.models)) * counted)
    elif prior.models == "beta-binomial":
        # Every number of terms is equally likely, and the models with that number share its
        # probability.
        total = int(counted.sum())
        weighting = weighting._replace(by_count=-log_choose(total, np.arange(total + 1)))
    if leaders is None:
        return weighting
    return weighting._replace(par=par / weighting.ratios(problem, leaders).max())
