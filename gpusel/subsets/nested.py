"""The plainest Executor: a branch and bound that needs nothing of a kind of model but its fits.

No model fits better than one that holds all its terms. So the fit of all the terms that a
subproblem still allows is a lower bound for every model in it. This is exact if the fits are, and
it suits a dozen or two terms. A kind of model that has better bounds brings its own executor.
"""

import numpy as np

from gpusel.parallel import OutOfTime
from gpusel.states import FREE, IN, OUT
from gpusel.subsets.limits import Cutoffs
from gpusel.subsets.models import Models
from gpusel.subsets.moving import Score
from gpusel.subsets.problem import Problem
from gpusel.subsets.subproblems import Share, SliceResult, Subproblems


class NestedExecutor:
    """It keeps no work between slices, but gives back all that is open."""

    delay = 0.0
    nodes_per_second = 1000.0

    def __init__(self, problem: Problem, score: Score, sizes: int) -> None:
        self.problem = problem
        self.score = score
        self.sizes = sizes

    def capacity(self) -> int:
        """It takes on one subproblem in each slice."""
        return 1

    def lowest(self) -> np.ndarray:
        """Infinite for every size, since it holds no work between slices."""
        return np.full(self.sizes, np.inf)

    def run(self, work: Subproblems, cutoffs: Cutoffs, seconds: float, share: Share) -> SliceResult:
        """Search depth first, with one fit at each node, and return all that is still open."""
        waiting = list(zip(work.states, work.bounds, strict=True))
        found = [Models.none(len(self.problem.terms))]
        nodes = 0
        while waiting and nodes < max(seconds * self.nodes_per_second, 1):
            # The scheduler sets this flag to end the slices of a stopped search.
            if cutoffs.halt[0]:
                raise OutOfTime
            nodes += 1
            state, bounds = waiting.pop()
            # Fit all the terms that are still allowed. No model here has a lower loss or more size.
            largest, is_valid = self.score((state != OUT)[None])
            # With no term left to decide, that fit is the subproblem's only model.
            if FREE not in state:
                is_wanted = largest.size < self.sizes
                found.append(largest.take(is_valid & is_wanted))
                continue
            bounds = np.maximum(bounds, largest.loss[0])
            bounds[largest.size[0] + 1 :] = np.inf
            # Branch only if some size may still have a model that is worth finding.
            if (bounds <= cutoffs.limits.seek).any():
                waiting += [(child, bounds) for child in _children(state)]

        states = np.array([state for state, _ in waiting], dtype=np.uint8)
        left = Subproblems(
            states.reshape(len(waiting), len(self.problem.terms)),
            np.reshape([bounds for _, bounds in waiting], (len(waiting), self.sizes)),
        )
        return SliceResult(Models.join(found), left, nodes, busy=False)


def _children(state: np.ndarray) -> list[np.ndarray]:
    """The subproblems without and with the first free term."""
    is_first_free = np.arange(len(state)) == np.argmax(state == FREE)
    return [np.where(is_first_free, OUT, state), np.where(is_first_free, IN, state)]
