"""The Engine: how one kind of model is fitted and bounded, for the generic search to drive.

A new kind needs only `score`. The other methods are ways to go faster.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from gpusel.backend import Backend
from gpusel.subsets.goal import Effort, Goal, Watch
from gpusel.subsets.limits import Limits
from gpusel.subsets.models import Models
from gpusel.subsets.moving import Growing, GrowingByScores, Shrinking, ShrinkingByScores
from gpusel.subsets.nested import NestedExecutor
from gpusel.subsets.problem import Problem
from gpusel.subsets.subproblems import Executor

ProblemT = TypeVar("ProblemT", bound=Problem, covariant=True)


@dataclass(frozen=True)
class Executors:
    """The makers of one search's executors, and what the scheduler should know about them."""

    on_thread: Callable[[], Executor]
    on_device: Callable[[], Executor] | None = None
    """Given only if the search is to use a GPU."""
    can_travel: bool = True
    """Whether the makers may be pickled and sent to Dask workers."""
    opening_seconds: float = 0.0
    """About how long an executor's first step takes, which cannot be cut into slices."""
    forward_seconds: float = 0.0
    """How long forward selection runs first, for executors that are slow without a cutoff."""
    call_blas: bool = False
    """Whether they spend their time in BLAS, whose threads must then be limited."""


class Standing(NamedTuple):
    """What a local search needs to know of the whole search."""

    winners: Models
    limits: Limits
    open_sizes: np.ndarray
    """Those at which a better model may exist."""


class LocalSearch(Protocol):
    """Improves a search's winners for as long as it is run."""

    long_walks: int
    """How often it has started afresh."""

    def step(self, standing: Standing) -> Iterator[Models]:
        """Work for some milliseconds, and give the valid, scored models that may win."""
        ...


class Engine(ABC, Generic[ProblemT]):
    """What a kind of model supplies to the search of one problem."""

    def __init__(self, problem: ProblemT) -> None:
        self.problem = problem

    @abstractmethod
    def score(self, members: np.ndarray) -> tuple[Models, np.ndarray]:
        """Fit each row of a boolean (models, terms) array, and say which models are valid.

        An invalid model gets its true size and loss too.
        """

    def executors(self, goal: Goal, sizes: int, backend: Backend) -> Executors:
        """The makers of a branch and bound's executors, for the sizes from 0 to `sizes` - 1."""
        return Executors(partial(NestedExecutor, self.problem, self.score, sizes))

    def sure_losers(self, goal: Goal) -> np.ndarray:
        """The numbers of the terms that no winner holds, such as the later of two copies.

        The search leaves them out from the start. By default there are none.
        """
        return np.zeros(0, dtype=np.intp)

    def enumerate_best(self, goal: Goal, effort: Effort, backend: Backend) -> Models | None:
        """Try every model, and give some that include the goal's winners.

        None, which is the default, says that the branch and bound should be used instead.
        """
        return None

    def enumerate_below(
        self, goal: Goal, ceiling: np.ndarray, effort: Effort
    ) -> Iterable[Models] | None:
        """Try every model, and give in blocks those with a loss of at most `ceiling[size]`.

        None, which is the default, says that the branch and bound should be used instead.
        """
        return None

    def is_proved_quickly(self, goal: Goal) -> bool:
        """Whether the exact search would take less time than a local search."""
        return False

    def growing(self, largest: int, watch: Watch) -> Growing:
        """The model of no terms, from which forward selection goes up to the size `largest`."""
        return GrowingByScores(self.problem, self.score, watch)

    def shrinking(self, members: np.ndarray, watch: Watch) -> Shrinking:
        """The model of these terms, less any that are redundant, for backward elimination."""
        return ShrinkingByScores(self.problem, self.score, members, watch)

    def runners_up(self, sets: list[np.ndarray], watch: Watch) -> Iterator[Models]:
        """Fit the sets of terms that a stepwise path passed over, and give the valid models.

        Each of the `sets` is a mask over the terms. They fill the ranks after the first.
        """
        models, valid = self.score(np.array(sets))
        yield models.take(valid)

    def local_search(self, goal: Goal, largest: int, watch: Watch) -> LocalSearch | None:
        """A local search among models up to the size `largest`, if this kind of model has one."""
        return None
