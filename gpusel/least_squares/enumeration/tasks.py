"""An enumeration cut into tasks, which run here, on threads or on Dask workers.

The cuts depend on the problem alone and the results come back in order, so neither the threads
nor the workers can change a sum.
"""

from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import Any, TypeVar

import numpy as np

from gpusel.backend import NUMPY
from gpusel.least_squares.enumeration.plan import COUNTLESS, cost_of_model, count_free
from gpusel.least_squares.enumeration.prefixes import Prefixes, Walk
from gpusel.parallel import Disconnected, OutOfTime, Pool
from gpusel.subsets.goal import Effort
from gpusel.subsets.progress import ProgressBar

Result = TypeVar("Result")

# Models in a task, by back end and by whether a kernel runs them: soon done, for Ctrl-C's sake.
_TASK_MODELS = {
    ("numpy", False): 1 << 18,
    ("numpy", True): 1 << 24,
    ("cupy", False): 1 << 24,
    ("cupy", True): 1 << 32,
}


def run_tasks(
    function: Callable[[Walk, Prefixes, Any], Result],
    walk: Walk,
    roots: Prefixes,
    setting: Callable[[], Any],
    effort: Effort,
) -> Generator[Result, None, None]:
    """Yields `function(walk, prefixes, setting())` for each task. The caller must close it."""
    plan = walk.plan
    total, budget = plan.models, _TASK_MODELS[plan.backend.name, plan.fused]
    budget = max(budget // cost_of_model(plan.problem, plan.max_size), 1)
    if total <= budget and effort.client is None:
        yield function(walk, roots, setting())
        return
    sizes: deque[float] = deque()

    def calls(shared: Any) -> Iterator[tuple[Any, Prefixes, Any]]:
        for models, prefixes in _tasks(walk, roots, budget):
            sizes.append(models)
            yield shared, prefixes, setting()

    def watch() -> None:
        if effort.is_late:
            raise OutOfTime

    # The current GPU belongs to the calling thread, which is where a pool of one runs its tasks.
    threads, client, done = effort.threads if plan.backend == NUMPY else 1, effort.client, 0.0
    with closing(ProgressBar(effort)) as bar, Pool(threads, client, client and watch) as pool:
        try:
            shared = walk if client is None else pool.submit(Walk, plan, walk.matrices)  # sent once
            for result in pool.map(function, calls(shared)):
                if done:
                    watch()
                yield result
                done += sizes.popleft()
                if bar.is_due():
                    share = min(done / total, 1.0)
                    bar.show(f"{share:.0%} of the models", share)
        except (OutOfTime, Disconnected):
            if not done:  # no worker has answered, and a result needs some models
                yield function(walk, next(_tasks(walk, roots, budget))[1], setting())
            raise


def _tasks(walk: Walk, roots: Prefixes, budget: int) -> Iterator[tuple[float, Prefixes]]:
    """Prefixes with about `budget` models below them, and that number."""
    for prefixes in walk.descend(roots, lambda prefixes: _models_below(walk, prefixes) <= budget):
        models = _models_below(walk, prefixes)
        task = (np.cumsum(models) - models) // budget
        for part in np.split(np.arange(len(task)), np.flatnonzero(np.diff(task)) + 1):
            yield float(models[part].sum()), prefixes.take(part)


def _models_below(walk: Walk, prefixes: Prefixes) -> np.ndarray:
    """For each prefix, as if no rule held."""
    plan = walk.plan
    terms, columns = len(plan.order) - prefixes.level, prefixes.columns.shape[1] - 1
    sizes, place = np.unique(prefixes.size, return_inverse=True)
    limits = [(terms - columns + plan.min_size - s, plan.max_size - s) for s in sizes.tolist()]
    if plan.suffix:  # which tries all its subsets
        limits = [(least - plan.suffix, most + plan.suffix) for least, most in limits]
    counts = [count_free(Counter({1: terms}), *limit) for limit in limits]
    return np.array([min(max(count, 1), COUNTLESS) for count in counts], dtype=float)[place]
