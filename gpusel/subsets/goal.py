"""What a search is asked for, and how it may spend its time."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

from gpusel import clock
from gpusel.advice import keyword
from gpusel.criteria import Criterion
from gpusel.errors import InputError, real_number, whole_number
from gpusel.parallel import thread_count

MOST_NBEST = 100_000
PATIENCE = 2.0
"""One of several problems may take this many times its even share of the time that is left."""
VETO_GRACE = 1.0
"""A stopped search finds first models by forward selection. Vetoes can make that a thousand times
slower, so under them it gets only this many seconds of the processor's time."""

Watch: TypeAlias = Callable[[], None]
"""Called between pieces of work. It may raise to stop them."""


def unwatched() -> None:
    """The watch of work that nothing is to stop."""


@dataclass(frozen=True)
class Goal:
    """The `nbest` models of each size or, with a criterion, of all sizes together."""

    nbest: int = 1
    min_size: int = 0
    max_size: int | None = None
    criterion: Criterion | None = None
    tolerance: float = 0.0
    """The relative gap in the loss within which a result counts as good enough."""
    within: float | None = None
    """With a criterion: in place of `nbest`, every model that is this near to the winner."""


@dataclass(frozen=True)
class Effort:
    """The threads, the cluster and the time that a search may use."""

    threads: int = 1
    client: Any = None
    """A Dask client, if the work is to go to its workers."""
    time_limit: float | None = None
    progress: bool | None = None
    node_limit: int | None = None
    """Stops a search at a repeatable point, as a time limit cannot."""
    route: Literal["enumeration", "branch_and_bound", "device"] | None = None
    """For checks. "device" starts the branch and bound on the GPU, however small the work."""
    slice_seconds: float | None = None
    """For checks. It fixes the time of each slice, and of each step of an errand."""
    started: float = field(default_factory=clock.now)
    """The time limit counts from here."""
    reminders: list[float] = field(default_factory=list, compare=False)
    """When a line of progress was due, and is next. All parts of one call share the list."""

    @property
    def elapsed(self) -> float:
        return clock.now() - self.started

    @property
    def seconds_left(self) -> float:
        """The seconds until the time limit; infinite if there is none."""
        return float("inf") if self.time_limit is None else self.time_limit - self.elapsed

    @property
    def is_late(self) -> bool:
        """Whether the time limit has passed."""
        return self.seconds_left <= 0

    def share(self, part: float) -> "Effort":
        """An Effort for one piece of the work, whose earlier time limit leaves time for the rest.

        `part` is the piece's fraction of the work that is left. It may take `PATIENCE` times that
        fraction of the time that is left.
        """
        if self.time_limit is None:
            return self
        fraction_for_the_rest = max(1 - PATIENCE * part, 0.0)
        seconds_for_the_rest = max(self.seconds_left, 0.0) * fraction_for_the_rest
        return replace(self, time_limit=self.time_limit - seconds_for_the_rest)


def make_goal(
    nbest: object,
    min_size: object,
    max_size: object,
    criterion: Criterion | None,
    tolerance: object = 0.0,
) -> Goal:
    """A Goal of a caller's arguments, checked."""
    min_size = whole_number("min_size", min_size, 0)
    max_size = None if max_size is None else whole_number("max_size", max_size, 0)
    if max_size is not None and max_size < min_size:
        raise InputError(
            keyword("min_size", min_size) + " is more than " + keyword("max_size", max_size) + "."
        )
    tolerance = real_number("tolerance", tolerance, zero=True)
    if tolerance >= 1:
        raise InputError(f"tolerance is a share of the loss, so it must be below 1: {tolerance:g}.")
    nbest = whole_number("nbest", nbest, 1)
    if nbest > MOST_NBEST:
        raise InputError(f"nbest can be at most {MOST_NBEST:,}. all_subsets gives every model.")
    return Goal(nbest, min_size, max_size, criterion, tolerance)


def make_effort(
    threads: int | None, client: Any, time_limit: object, progress: bool | None
) -> Effort:
    """An Effort of a caller's arguments, checked. Its clock starts now."""
    unlimited = time_limit is None or time_limit == float("inf")
    time_limit = None if unlimited else real_number("time_limit", time_limit)
    return Effort(thread_count(threads), client, time_limit, progress)
