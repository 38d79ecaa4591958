"""Further runs of the chains, for models that are seldom drawn and yet decide a standard error.

A term that one model in a million holds still has a coefficient. And a model with collinear terms
has such large variances that it counts however light it is. So the prior odds of those terms are
raised until they are drawn often, and `shares` takes that factor out again: importance sampling.
"""

from typing import NamedTuple

import numpy as np

from gpusel.averaging.sampler.runner import CHAINS, Runner
from gpusel.averaging.sampler.seeking import Seeker
from gpusel.least_squares.problem import LinearProblem
from gpusel.subsets.models import Models

_ENOUGH_DRAWS = 800  # a term or a group that is in fewer is rare
_NEARLY_ONE = 0.99  # a squared correlation, which gives a VIF of 100
_RIDGE = 1e-10  # so that dependent columns have an inverse
_MOST_GROUPS = 8
_LARGEST_GROUP = 4
_SHARE_AIMED_AT = 0.1  # of the draws, for each rare term or group
_LARGEST_BOOST = 25.0  # in log odds, which is enough for an inclusion probability of 1e-12
_LARGEST_STEP = 4.0  # by which one round of tuning changes a boost
_SETTLED_STEP = 1.0  # tuning ends once all steps are smaller
_TUNING_ROUNDS = 10
_TUNING_SWEEPS = 32
_ROUND_SWEEPS = 256
# The run ends once each one's probability is known to this share of itself. Or it ends after so
# many sweeps of each chain, or those times the cells of the problem's matrix.
_RELATIVE_ERROR = 0.015
_MOST_SWEEPS = 8192
_MOST_SWEPT_CELLS = 1 << 24


class Boosted(NamedTuple):
    """The draws of one run in which some terms' prior odds were raised."""

    draws: Models
    boosts: np.ndarray
    """What each term added to the logarithm of a model's weight while these were drawn."""

    def factors(self, models: Models) -> np.ndarray:
        """By how much the boosts multiplied these models' weights."""
        return np.exp(np.einsum("mt,t->m", models.members, self.boosts))


def draw_rare_models(runner: Runner, seeker: Seeker, first_draws: Models) -> list[Boosted]:
    """Run the chains again: once for each rare collinear group, and once for all the rare terms.

    A group's boosts are large, and in a shared run would crowd out the models without its terms.
    There is no run if the candidates are too many for each to be drawn often.

    What is rare is judged from `first_draws`, which are those of the run without boosts.
    """
    most_sweeps = min(_MOST_SWEEPS, _MOST_SWEPT_CELLS // runner.target.matrix.size)
    if most_sweeps < _ROUND_SWEEPS:
        return []
    groups, terms = _rare_sets(runner.plan.problem, runner.target.optional, first_draws)
    seeker.seek_holders(np.vstack([groups, terms]))
    # Exact copies, or terms that a rule keeps apart, are in no model however they are boosted.
    groups = groups[_holders(runner.leaders.models, groups).any(axis=0)]
    group_sweeps = max(most_sweeps // max(len(groups), 1), _ROUND_SWEEPS)
    runs = [_run(runner, group[None], first_draws, group_sweeps) for group in groups]
    if len(terms):
        runs.append(_run(runner, terms, first_draws, most_sweeps))
    return runs


def _run(runner: Runner, sets: np.ndarray, first_draws: Models, most_sweeps: int) -> Boosted:
    """One run of the chains, boosted towards the models that hold all the terms of any set.

    `sets` is a boolean (sets, terms) array. It ends once each set's probability is well known.

    It also ends after `most_sweeps` sweeps of each chain. The tuning of the boosts starts from
    `first_draws`.
    """
    within_reach = _tune_boosts(runner, sets, first_draws)
    sets = sets[within_reach]

    draws: list[Models] = []
    # By chain and set: the weight of its holders, without the boosts; and that of the unknown ones.
    total = np.zeros((CHAINS, len(sets)))
    unlisted = np.zeros((CHAINS, len(sets)))
    for _ in range(most_sweeps // _ROUND_SWEEPS):
        for chain, drawn in enumerate(runner.advance(_ROUND_SWEEPS, draws=_ROUND_SWEEPS).draws):
            draws.append(drawn)
            # Each draw's importance weight undoes the boosts of its terms.
            weights = np.exp(-drawn.members.astype(float) @ runner.boosts)
            holds = _holders(drawn, sets)
            total[chain] += weights @ holds
            unlisted[chain] += (weights * ~runner.catalogue.lists(drawn.members)) @ holds
        # The catalogue's models have exact weights, so only the others add to the error.
        errors = unlisted.std(axis=0, ddof=1) / np.sqrt(CHAINS)
        if (errors <= _RELATIVE_ERROR * total.mean(axis=0)).all():
            break
    return Boosted(Models.join(draws), runner.boosts)


def _tune_boosts(runner: Runner, sets: np.ndarray, draws: Models) -> np.ndarray:
    """Adjust the runner's boosts, by short trial runs, until each set is drawn often.

    `sets` is a boolean (sets, terms) array, and `draws` show how often each is held so far. A set's
    boost is divided evenly among its terms. Returns a mask of the sets that needed less than the
    largest boost.
    """
    aim = min(_SHARE_AIMED_AT, 1 / len(sets))  # a draw that holds several sets counts for little
    share_of_term = sets / sets.sum(axis=1, keepdims=True)
    set_boosts = np.zeros(len(sets))
    for _ in range(_TUNING_ROUNDS):
        # A boost adds to the log odds of being drawn, so the step is the shortfall in those.
        steps = _log_odds(aim) - _log_odds(_holders(draws, sets).mean(axis=0))
        set_boosts += steps.clip(-_LARGEST_STEP, _LARGEST_STEP)
        set_boosts = set_boosts.clip(0.0, _LARGEST_BOOST)
        runner.boost(set_boosts @ share_of_term)
        draws = Models.join(runner.advance(_TUNING_SWEEPS, draws=_TUNING_SWEEPS).draws)
        if abs(steps).max() < _SETTLED_STEP:
            break
    return set_boosts < _LARGEST_BOOST


def _rare_sets(problem: LinearProblem, optional: np.ndarray, draws: Models) -> list[np.ndarray]:
    """The collinear groups, and the single terms, that too few of the draws hold.

    Each of the two is a boolean (sets, terms) array. Only terms in the mask `optional` count, and
    only the few groups whose terms are drawn most.
    """
    counts = draws.members.sum(axis=0)
    groups = _collinear_groups(problem) & optional
    commonest = np.argsort(-(groups @ counts), kind="stable")[:_MOST_GROUPS]
    groups = groups[commonest]
    rare_groups = groups[_holders(draws, groups).sum(axis=0) < _ENOUGH_DRAWS]
    # Each rare term becomes a set of its own, as a row of this diagonal matrix.
    rare_terms = np.diag(optional)[optional & (counts < _ENOUGH_DRAWS)]
    return [rare_groups, rare_terms]


def _collinear_groups(problem: LinearProblem) -> np.ndarray:
    """(groups, terms), boolean: a few terms whose columns are nearly dependent.

    Near-copies have a correlation near 1. Columns such as two parts and nearly their sum have
    partial correlations near 1, given all other columns.
    """
    columns = problem.matrix[:, :-1] / np.linalg.norm(problem.matrix[:, :-1], axis=0)
    gram = columns.T @ columns
    inverse = np.linalg.inv(gram + _RIDGE * np.eye(len(gram)))
    partial_squares = inverse**2 / np.outer(inverse.diagonal(), inverse.diagonal())
    # (columns, terms): each column's term, as a mask.
    owners = np.eye(len(problem.terms), dtype=bool).repeat(problem.widths, axis=0)

    # For each column, the other that is most correlated with it. The identity removes its own 1.
    nearest = np.argmax(gram**2 - np.eye(len(gram)), axis=1)
    has_copy = gram[np.arange(len(gram)), nearest] ** 2 > _NEARLY_ONE
    pairs = (owners | owners[nearest])[has_copy]
    # For each column, its own term and those with which its partial correlation is near 1.
    tied = [owners[row > _NEARLY_ONE].any(axis=0) for row in partial_squares]
    groups = np.unique(np.vstack([pairs, *tied]), axis=0)
    return groups[(groups.sum(axis=1) > 1) & (groups.sum(axis=1) <= _LARGEST_GROUP)]


def _holders(draws: Models, sets: np.ndarray) -> np.ndarray:
    """(draws, sets), boolean: whether a draw holds all the terms of a set."""
    # How many of each set's terms a draw holds. Floats make the product fast, and these counts are
    # exact.
    held = draws.members.astype(np.float32) @ sets.T.astype(np.float32)
    return held == sets.sum(axis=1)


def _log_odds(probability: np.ndarray | float) -> np.ndarray:
    """The logit, kept finite at 0 and 1."""
    probability = np.clip(probability, 1e-12, 1 - 1e-12)
    return np.log(probability / (1 - probability))
