"""Each model's share of an average, from the draws and from the weights that are known exactly."""

import numpy as np

from gpusel.averaging.sampler.leaders import Leaders
from gpusel.averaging.sampler.rare import Boosted
from gpusel.rounding import EPS
from gpusel.subsets.models import Models
from gpusel.subsets.ranking import copies_of

# A model that is expected this often is nearly sure to have been drawn.
_SURELY_DRAWN = 8.0
_MOST_OF_A_TERM = 0.02  # the share of a rare term's weight for which one model's draws may stand


def weigh_draws(
    leaders: Leaders, draws: Models, boosted: list[Boosted]
) -> tuple[Models, np.ndarray]:
    """The different models among the draws and the leaders, and shares that add up to 1.

    The leaders and the models that are often drawn divide their part by their exact weights, so
    the luck of the draws plays no part among them. Each other draw stands for the many models like
    it that were not drawn.

    `draws` are those of the run without boosts, and `boosted` has the further runs.
    """
    # To count a model as known because it was drawn would inflate the known models' part.
    known = leaders.models.take(~leaders.were_drawn)
    every = Models.join([known, draws, *(run.draws for run in boosted)])
    first, which = copies_of(every.members)
    models = every.take(first)
    # The known models come first in `every`, and the draws after them.
    is_known = np.bincount(which[: len(known.size)], minlength=len(first)) > 0
    counts = np.bincount(which[len(known.size) :], minlength=len(first)).astype(float)

    # A model is expected to be drawn its probability times its `exposure`, over all runs.
    exposure = np.full(len(first), float(len(draws.size)))
    is_boosted = np.zeros(models.members.shape[1], dtype=bool)
    for run in boosted:
        # A boosted run draws a model more often by its factor, over the mean factor of all models.
        # The draws' own inverse factors estimate the run's length over that mean.
        exposure += run.factors(models) * (1 / run.factors(run.draws)).sum()
        is_boosted |= run.boosts > 0
    logs = leaders.log_weights(models)
    expected = np.exp(logs - logs.max()) * exposure  # up to a factor

    exact = is_known | _often_drawn(expected, counts)
    # The exact models share out their own total count by their weights. Any other count is capped.
    if expected[exact].any():
        expected *= counts[exact].sum() / expected[exact].sum()
        counts[exact] = expected[exact]
        most = _most_weight(models.members[:, is_boosted], counts / exposure)
        counts = np.minimum(counts, np.maximum(most * exposure, expected))
    return without_negligible(models, counts / exposure)


def _most_weight(held: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The greatest weight that each model may be given, which is a small share of its terms'.

    `held` is (models, boosted terms), and `weights` are the models' estimated weights. Those terms
    are in thousands of draws. So one draw that would decide a term's coefficient is a fluke, of a
    model far lighter than its count says. This is truncated importance sampling.
    """
    most = np.full(len(weights), np.inf)
    for holders in held.T:
        most[holders] = np.minimum(most[holders], _MOST_OF_A_TERM * weights[holders].sum())
    return most


def without_negligible(models: Models, weights: np.ndarray) -> tuple[Models, np.ndarray]:
    """The models whose weights can change the sum of all, and their shares of it."""
    counted = weights > EPS * weights.sum()
    return models.take(counted), weights[counted] / weights[counted].sum()


def _often_drawn(expected: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A mask of the models that are so heavy that they were nearly sure to be drawn.

    That is judged by their weights, since going by their own `counts` of draws would be biased.
    `expected` is in proportion to the expected counts, and the heavier models' counts give its
    scale.
    """
    order = np.argsort(-expected, kind="stable")
    # For each model, the draws per unit of weight among itself and all heavier ones. The mask ends
    # at the first model that is expected too seldom.
    scale = counts[order].cumsum() / expected[order].cumsum()
    often = np.zeros(len(order), dtype=bool)
    often[order] = np.logical_and.accumulate(scale * expected[order] >= _SURELY_DRAWN)
    return often
