"""The Engine of a penalised search on wide data, and the choice between it and the ordinary one."""

from functools import cached_property

import numpy as np

from gpusel.backend import Backend
from gpusel.inputs.design.terms import Terms
from gpusel.least_squares.engine import LinearEngine
from gpusel.least_squares.problem import make_problem
from gpusel.least_squares.wide.problem import (
    COLUMNS_PER_ROW,
    KERNEL_COLUMNS,
    WideProblem,
    make_wide_problem,
)
from gpusel.reduction.factor import Factor
from gpusel.rounding import LEAST_PENALTY
from gpusel.subsets.engine import Engine, Executors, LocalSearch
from gpusel.subsets.goal import Goal, Watch
from gpusel.subsets.models import Models
from gpusel.subsets.moving import Growing, Shrinking

FEW_COLUMNS = 256
"""Up to this many columns, the ordinary search is the faster, however few the rows."""
SLOW_MATRICES = 750
"""Past so many columns, a strong penalty often proves one size before matrices could be made."""
_STRONG_PENALTY = 0.05
_FORWARD_SECONDS = 0.1  # without incumbents, nothing can be screened


def choose_engine(
    factor: Factor, terms: Terms, goal: Goal, k: float, sigma2: float | None
) -> "LinearEngine | WideEngine":
    """Make the problem of a Factor with one response, and the engine that suits it.

    The wide engine needs a ridge penalty `k`, and pays only with many more columns than rows, or
    for one size under a strong penalty. `sigma2` is the error variance for Cp, if it is given.
    """
    rows = len(factor.root)
    # The ordinary search is used up to this many columns: as many as there are rows, a small number
    # in any case, or a few for each row while its matrices stay small.
    most_columns = max(rows, FEW_COLUMNS, min(COLUMNS_PER_ROW * rows, KERNEL_COLUMNS))
    if k >= _STRONG_PENALTY and goal.min_size == goal.max_size:
        most_columns = min(most_columns, SLOW_MATRICES)
    if k >= LEAST_PENALTY and factor.p > most_columns:
        return WideEngine(make_wide_problem(factor.to_host(), terms, k, sigma2))
    return LinearEngine(make_problem(factor, terms, k=k, sigma2=sigma2))


class WideEngine(Engine[WideProblem]):
    """The `Engine` that never forms a p × p matrix, unless a stepwise path is that long."""

    def score(self, members: np.ndarray) -> tuple[Models, np.ndarray]:
        """Fit each row of a boolean (models, terms) array, and say which models are valid."""
        return self.problem.score(members)

    def executors(self, goal: Goal, sizes: int, backend: Backend) -> Executors:
        """Executors that share rows of the Gram matrix, and so run only on this machine."""
        from gpusel.least_squares.wide.executor import wide_executors

        return Executors(
            wide_executors(self.problem, sizes, goal),
            can_travel=False,
            forward_seconds=_FORWARD_SECONDS,
            call_blas=True,
        )

    def growing(self, largest: int, watch: Watch) -> Growing:
        """The start of forward selection. A long path is faster with the ordinary matrix."""
        from gpusel.least_squares.wide.local import WideGrowing

        # A path counts as short if it takes in less than a quarter of the columns.
        if 4 * largest < self.problem.full_size:
            return WideGrowing(self.problem, largest, watch)
        return self._ordinary.growing(largest, watch)

    def shrinking(self, members: np.ndarray, watch: Watch) -> Shrinking:
        """The start of backward elimination from these terms, which the ordinary engine runs."""
        return self._ordinary.shrinking(members, watch)

    def local_search(self, goal: Goal, largest: int, watch: Watch) -> LocalSearch:
        """A tabu search on shortlists of columns. Its kernel is loaded now."""
        from gpusel.kernels.local.walk import ADVANCE
        from gpusel.least_squares.wide.local import ShortlistSearch

        ADVANCE.load()
        return ShortlistSearch(self.problem, goal, largest, watch)

    @cached_property
    def _ordinary(self) -> LinearEngine:
        """The ordinary engine. Its matrix has p rows, so only long stepwise paths ask for it."""
        problem = self.problem
        return LinearEngine(make_problem(problem.factor, problem.terms, k=problem.scale.k))
