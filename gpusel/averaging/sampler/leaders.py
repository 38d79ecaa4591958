"""The heavy models that are known. Chains start at their peaks, and jump between those."""

import numpy as np

from gpusel.averaging.weighting import Weighting
from gpusel.kernels.sampler import Catalogue, Peaks
from gpusel.least_squares.problem import LinearProblem
from gpusel.subsets.models import Models
from gpusel.subsets.ranking import copies_of

_MOST_PEAKS = 64
_MOST_COMPARED = 512  # only the heaviest models can be peaks
# A model lighter than the heaviest by more than e to this power is no peak.
_NEGLIGIBLE = 20.0


class Leaders:
    """Distinct valid models, each of which has some weight."""

    def __init__(self, problem: LinearProblem, weighting: Weighting) -> None:
        self.problem = problem
        self.weighting = weighting
        self.models = Models.none(len(problem.terms))
        self.logs = np.zeros(0)
        """The logarithm of each one's weight."""
        self.were_drawn = np.zeros(0, dtype=bool)
        """Which are known only because they are among the draws."""

    def log_weights(self, models: Models) -> np.ndarray:
        """The logarithm of each of these models' weights; -inf for one that has none."""
        return self.weighting.log_weights(self.problem, models)

    @property
    def record(self) -> float:
        """The logarithm of the largest weight."""
        return float(self.logs.max(initial=-np.inf))

    @property
    def heaviest(self) -> Models:
        """The model with the largest weight, as a list of one."""
        return self.models.take([self.logs.argmax()])

    def add(self, found: Models, drawn: bool = False) -> None:
        """Take in the new models that have any weight. `drawn` says that chains came upon them."""
        found = found.take(np.isfinite(self.log_weights(found)))
        if len(found.size):
            models = Models.join([self.models, found])
            # Keep the first copy of each model, so that a known one keeps its entry in
            # `were_drawn`.
            first = copies_of(models.members)[0]
            self.models = models.take(first)
            self.were_drawn = np.append(self.were_drawn, np.full(len(found.size), drawn))[first]
            self.logs = self.log_weights(self.models)

    def catalogue(self, boosts: np.ndarray) -> Catalogue:
        """All leaders, in a form in which the kernel can draw them by weight and look them up.

        A model's key is the sum of its terms' random keys. `boosts` has a number for each term,
        which is added to the log weight of every model that holds it.
        """
        # Keys of 40 bits seldom collide, and their sums cannot overflow.
        term_keys = np.random.default_rng(0).integers(1 << 40, size=len(boosts))
        keys = np.einsum("mt,t->m", self.models.members, term_keys)
        # A model that shares its key could not be looked up, so no chain may be sent to it.
        keys, order = np.unique(keys, return_index=True)
        logs = self._boosted_logs(boosts)[order]
        cumulative = np.exp(logs - logs.max(initial=-np.inf)).cumsum()
        # The cumulative weights are divided by their total. The slice [-1:] serves an empty list
        # too.
        return Catalogue(self.models.members[order], keys, term_keys, cumulative / cumulative[-1:])

    def _boosted_logs(self, boosts: np.ndarray) -> np.ndarray:
        """The leaders' log weights, each plus the `boosts` of the terms that it holds."""
        if not boosts.any():
            return self.logs
        return self.logs + np.einsum("mt,t->m", self.models.members, boosts)

    def peaks(self, boosts: np.ndarray) -> Peaks:
        """The heaviest models that no single term's flip turns into a heavier one that is known.

        A chain needs no jump to reach the others. `boosts` is added to a model's log weight for
        each term that it holds.
        """
        logs = self._boosted_logs(boosts)
        order = np.argsort(-logs, kind="stable")[:_MOST_COMPARED]
        order = order[logs[order] > logs.max() - _NEGLIGIBLE]
        members = self.models.members[order]
        # The models are in the order of falling weight, so the lower triangle pairs each with the
        # heavier ones.
        has_heavier_neighbour = np.tril(_distances(members) == 1).any(axis=1)
        peaks = order[~has_heavier_neighbour][:_MOST_PEAKS]
        # By the root of the weight, so that the lighter peaks are tried often enough to be weighed.
        chances = np.exp((logs[peaks] - logs.max()) / 2)
        return Peaks(self.models.members[peaks], chances / chances.sum())


def _distances(members: np.ndarray) -> np.ndarray:
    """(models, models): in how many terms each two rows of a (models, terms) mask differ."""
    held = members[:, members.any(axis=0)].astype(np.float32)
    counts = held.sum(axis=1)
    # Two models differ in the terms of both, less twice those that they share.
    return counts[:, None] + counts - 2 * held @ held.T
