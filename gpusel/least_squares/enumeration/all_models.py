"""One pass over every model: the whole table, or the best few, and the spread of the RSS."""

from contextlib import closing
from typing import NamedTuple

import numpy as np

from gpusel.backend import Array, Backend
from gpusel.errors import InputError
from gpusel.least_squares.enumeration.best import Contenders, open_contests, ordinals
from gpusel.least_squares.enumeration.fused import KernelSummary, choose_plan
from gpusel.least_squares.enumeration.plan import (
    COUNTLESS,
    USUAL_SUFFIX,
    EnumerationPlan,
    cost_of_model,
    count_models,
)
from gpusel.least_squares.enumeration.prefixes import Prefixes, Walk
from gpusel.least_squares.enumeration.suffixes import complete
from gpusel.least_squares.enumeration.tasks import run_tasks
from gpusel.least_squares.problem import LinearProblem
from gpusel.parallel import Disconnected, OutOfTime
from gpusel.rounding import EXACT_RSS
from gpusel.subsets.goal import Effort, Goal
from gpusel.subsets.models import Models, Outcome, Status
from gpusel.subsets.ranking import ranked

MOST_TABLE_ROWS = 1 << 20
# A table says of every model whether it holds each term, in one byte.
_MOST_TABLE_CELLS = 1 << 28
# The most models, as powers of 2.
_MOST_BITS = 36  # on one CPU
_MOST_BITS_ELSEWHERE = 40  # on a GPU or a cluster
_MOST_BITS_UNFUSED = 30  # with too short a suffix for a kernel
QUICK_MODELS = {"numpy": 1 << 27, "cupy": 1 << 32}
"""By back end: an average with its standard errors takes a few seconds for this many models."""
_QUICK_PREFIXES = 1 << 18  # or for this many prefixes
_QUICK_SECONDS = 4.0


class Spread(NamedTuple):
    """The RSS of all models by size, as a share of the total sum of squares.

    Where there are no `models`, the other entries mean nothing.
    """

    models: Array
    low: Array
    high: Array
    total: Array
    total_log: Array

    @staticmethod
    def empty(backend: Backend, sizes: int) -> "Spread":
        """The spread of no models."""
        xp = backend.xp
        return Spread(
            models=xp.zeros(sizes),
            low=xp.full(sizes, np.inf),
            high=xp.zeros(sizes),
            total=xp.zeros(sizes),
            total_log=xp.zeros(sizes),
        )

    def add(self, backend: Backend, size: Array, other: "Spread") -> None:
        """Merge in another's entries, each of which belongs to the size that `size` gives."""
        xp = backend.xp
        size = size.ravel()
        xp.add.at(self.models, size, other.models.ravel())
        xp.minimum.at(ordinals(self.low), size, ordinals(other.low.ravel()))
        xp.maximum.at(ordinals(self.high), size, ordinals(other.high.ravel()))
        xp.add.at(self.total, size, other.total.ravel())
        xp.add.at(self.total_log, size, other.total_log.ravel())

    def add_models(self, backend: Backend, size: Array, rss: Array) -> None:
        """Merge in single models, with these sizes and RSS."""
        xp = backend.xp
        with np.errstate(divide="ignore"):
            self.add(backend, size, Spread(xp.ones_like(rss), rss, rss, rss, xp.log(rss)))


def fits_table(problem: LinearProblem, goal: Goal) -> bool:
    """Whether the goal's models are few enough to be listed in one table."""
    count = count_models(problem, goal)
    return count <= MOST_TABLE_ROWS and count * len(problem.terms) <= _MOST_TABLE_CELLS


def is_quick(
    problem: LinearProblem, goal: Goal, backend: Backend, seconds: float | None = None
) -> bool:
    """Whether an average over all of a goal's models can be enumerated in a few seconds.

    With `seconds`, it must also fit in that time. Both the models and the prefixes are counted,
    since a prefix costs far more than a model that a suffix reaches.
    """
    share = 1.0 if seconds is None else min(seconds / _QUICK_SECONDS, 1.0)
    models = count_models(problem, goal) * cost_of_model(problem, goal.max_size)
    if models > share * QUICK_MODELS[backend.name]:
        return False
    # Each prefix is completed by every subset of the suffix.
    prefixes = models // 2 ** choose_plan(problem, goal, backend).suffix
    return prefixes <= share * _QUICK_PREFIXES


def checked_plan(
    problem: LinearProblem, goal: Goal, effort: Effort, backend: Backend
) -> EnumerationPlan:
    """The plan for enumerating a goal's models. Too many models to wait for raise an error.

    The limit is higher on a GPU or a cluster, and lower if the suffix is too short to be fast.
    """
    plan = choose_plan(problem, goal, backend)
    bits = _MOST_BITS if backend.name == "numpy" and effort.client is None else _MOST_BITS_ELSEWHERE
    bits = bits if plan.suffix >= USUAL_SUFFIX else _MOST_BITS_UNFUSED
    count = plan.models
    if count > 2**bits:
        number = f"{'over' if count == COUNTLESS else 'about'} {count:.2g}"
        raise InputError(
            f"There are {number} models, and all_subsets takes at most 2^{bits} "
            f"({2.0**bits:.2g}) for such a problem. best_subsets finds the best of each size "
            "without fitting them all. Or give a smaller max_size, or fewer candidates."
        )
    return plan


def enumerate_all(
    plan: EnumerationPlan, nbest: int | None, effort: Effort
) -> tuple[Outcome, Spread | None]:
    """Fit every model of a plan, and give the ranked models and the `Spread` of their RSS.

    With `nbest`, only so many of each size are kept. With None all are kept, and there is no
    spread, since the table has it. A stop gives the models so far, with a status that says why.
    """
    walk = Walk.of(plan)
    best = Contenders(plan, nbest or MOST_TABLE_ROWS)
    backend = plan.backend
    status: Status = "optimal"
    spread = None if nbest is None else Spread.empty(backend, plan.sizes)
    task = _list_models if nbest is None else _best_and_spread
    tasks = run_tasks(task, walk, walk.roots(), lambda: _Wanted(best.nbest, best.cutoffs), effort)
    try:
        with closing(tasks):
            for parts, part_spread in tasks:
                # For a whole table, all models are kept, with no trimming.
                if spread is None or part_spread is None:
                    best.parts += parts
                else:
                    spread.add(backend, backend.xp.arange(plan.sizes), part_spread)
                    best.merge(parts)
    except KeyboardInterrupt:
        status = "interrupted"
    except OutOfTime:
        status = "time_limit"
    except Disconnected as error:
        status = "disconnected"
        error.warn()
    # `found` gives the models' problems and then the models. Here there is only one problem.
    outcome = ranked(best.found()[1], plan.problem.scale, nbest, status=status)
    return outcome, spread and Spread(*map(backend.to_host, spread))


class _Wanted(NamedTuple):
    """What a task is told of the enumeration so far."""

    nbest: int
    cutoffs: Array
    """By size. A model with a greater RSS cannot win."""


_TaskResult = tuple[list[tuple[np.ndarray, Models]], Spread | None]
"""Parts, as `Contenders.parts` has them, and the spread of all the task's models."""


def _list_models(walk: Walk, prefixes: Prefixes, wanted: _Wanted) -> _TaskResult:
    """The task for a whole table: every valid model of a wanted size below these prefixes."""
    limits = walk.plan.backend.asarray(wanted.cutoffs)
    return [suffixes.listed(limits) for suffixes in complete(walk, prefixes)], None


def _best_and_spread(walk: Walk, prefixes: Prefixes, wanted: _Wanted) -> _TaskResult:
    """The task with an `nbest`: the contenders below these prefixes, and the spread of all."""
    plan = walk.plan
    backend = walk.plan.backend
    best = Contenders(plan, wanted.nbest, wanted.cutoffs)
    spread = Spread.empty(backend, plan.sizes)
    # These are infinite at each wanted size, since the spread covers the losers too.
    limits = backend.asarray(open_contests(plan))
    if plan.fused:
        for block in walk.descend(prefixes):
            summary = KernelSummary(walk, block, with_spread=True)
            spread.add(backend, summary.contests, Spread(*summary.spread()))
            summary.offer(best)
        spread.models[limits < 0] = 0.0  # the kernel knows no limits on size
    else:
        for suffixes in complete(walk, prefixes):
            _, size, rss = suffixes.admitted(limits)
            spread.add_models(backend, size, backend.xp.where(rss > EXACT_RSS, rss, 0.0))
            best.add(suffixes)
    return best.parts, spread
