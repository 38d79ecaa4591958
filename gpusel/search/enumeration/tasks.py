"""An enumeration cut into tasks, which run here, on threads or on Dask workers.

The cuts depend on the problem alone and the results come back in order, so neither the threads
nor the workers can change a sum.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import cache
from math import comb
from typing import Any, TypeVar

import numpy as np

from gpusel.parallel import serial_blas
from gpusel.search.enumeration.heads import Heads, Walk
from gpusel.search.enumeration.plan import COUNTLESS, count_models
from gpusel.search.goal import Effort, Goal
from gpusel.search.progress import ProgressBar

Result = TypeVar("Result")

# Models in a task, by back end and by whether a kernel runs them: soon done, for Ctrl-C's sake.
_TASK_MODELS = {
    ("numpy", False): 1 << 18,
    ("numpy", True): 1 << 24,
    ("cupy", False): 1 << 24,
    ("cupy", True): 1 << 32,
}


class OutOfTime(Exception):
    """The time limit passed with tasks still to do."""


def run_tasks(
    function: Callable[[Walk, Heads, Any], Result],
    walk: Walk,
    roots: Heads,
    setting: Callable[[], Any],
    effort: Effort,
) -> Generator[Result, None, None]:
    """`function(walk, heads, setting())` for heads that share out all the models. Close it."""
    plan = walk.plan
    goal = Goal(min_size=plan.min_size, max_size=plan.max_size)
    total, budget = count_models(plan.problem, goal), _TASK_MODELS[plan.backend.name, plan.fused]
    if total <= budget and effort.client is None:
        yield function(walk, roots, setting())
        return
    calls = ((models, heads, setting()) for models, heads in _tasks(walk, roots, budget))
    with closing(ProgressBar(effort)) as bar, ExitStack() as stack:
        done = 0.0
        for models, result in _execute(function, walk, calls, effort, stack):
            if done and effort.is_late:
                raise OutOfTime
            yield result
            done += models
            if bar.is_due():
                share = min(done / total, 1.0)
                bar.show(f"{share:.0%} of the models", share)


def _execute(
    function: Callable[[Walk, Heads, Any], Result],
    walk: Walk,
    calls: Iterable[tuple[float, Heads, Any]],
    effort: Effort,
    stack: ExitStack,
) -> Iterator[tuple[float, Result]]:
    """Only a few tasks exist at a time. Leaving `stack` cancels them."""
    client, shared = effort.client, walk
    stack.enter_context(serial_blas())
    if client is not None:
        pool, options = client, {"pure": False}
        shared = client.submit(Walk, walk.plan, walk.stack, pure=False)  # sent once
        workers = max(sum(client.nthreads().values()), 1)
    elif effort.threads > 1 and walk.plan.backend.name == "numpy":
        workers, options = effort.threads, {}
        pool = stack.enter_context(ThreadPoolExecutor(workers))
    else:  # the current device belongs to this thread
        yield from ((models, function(walk, *arguments)) for models, *arguments in calls)
        return
    pending: deque[tuple[float, Any]] = deque()
    stack.callback(lambda: [future.cancel() for _, future in pending])

    def oldest() -> tuple[float, Result]:
        result = pending[0][1].result()
        return pending.popleft()[0], result

    for models, *arguments in calls:
        pending.append((models, pool.submit(function, shared, *arguments, **options)))
        if len(pending) > 2 * workers:
            yield oldest()
    while pending:
        yield oldest()


def _tasks(walk: Walk, roots: Heads, budget: int) -> Iterator[tuple[float, Heads]]:
    """Heads with about `budget` models below them, and that number."""
    for heads in walk.descend(roots, lambda heads: _models_below(walk, heads) <= budget):
        models = _models_below(walk, heads)
        task = (np.cumsum(models) - models) // budget
        for part in np.split(np.arange(len(task)), np.flatnonzero(np.diff(task)) + 1):
            yield float(models[part].sum()), heads.take(part)


def _models_below(walk: Walk, heads: Heads) -> np.ndarray:
    """For each head, as if no rule held."""
    plan = walk.plan
    terms, columns = len(plan.order) - heads.level, heads.columns.shape[1] - 1
    sizes, place = np.unique(heads.size, return_inverse=True)
    limits = [(terms - columns + plan.min_size - s, plan.max_size - s) for s in sizes.tolist()]
    if plan.tail:  # which tries all its subsets
        limits = [(least - plan.tail, most + plan.tail) for least, most in limits]
    return np.array([_subsets(terms, *limit) for limit in limits])[place]


@cache
def _subsets(terms: int, least: int, most: int) -> float:
    total = sum(comb(terms, taken) for taken in range(max(least, 0), min(most, terms) + 1))
    return float(min(max(total, 1), COUNTLESS))
