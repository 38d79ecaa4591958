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
Setting = TypeVar("Setting")

TASK_MODELS = {
    ("numpy", False): 1 << 18,
    ("numpy", True): 1 << 24,
    ("cupy", False): 1 << 24,
    ("cupy", True): 1 << 32,
}
"""Models in a task, by back end and by whether a kernel runs them: soon done, for Ctrl-C's sake."""


def run_tasks(
    function: Callable[[Walk, Prefixes, Setting], Result],
    walk: Walk,
    roots: Prefixes,
    setting: Callable[[], Setting],
    effort: Effort,
) -> Generator[Result, None, None]:
    """Yields `function(walk, prefixes, setting())` for each task. The caller must close it.

    `setting` is called as each task starts, so that it can pass on the latest cutoffs.
    """
    plan = walk.plan
    total = plan.models
    budget = TASK_MODELS[plan.backend.name, plan.fused]
    # A task has fewer models if their VIFs make each one slower.
    budget = max(budget // cost_of_model(plan.problem, plan.max_size), 1)
    if total <= budget and effort.client is None:
        yield function(walk, roots, setting())
        return
    sizes: deque[float] = deque()  # the models of each task that is under way

    def calls(shared: Any) -> Iterator[tuple[Any, Prefixes, Setting]]:
        """Each task's arguments. `shared` is the walk, or its future on a cluster."""
        for models, prefixes in _tasks(walk, roots, budget):
            sizes.append(models)
            yield shared, prefixes, setting()

    def watch() -> None:
        """End the enumeration at the time limit."""
        if effort.is_late:
            raise OutOfTime

    # The current GPU belongs to the calling thread, which is where a pool of one runs its tasks.
    threads = effort.threads if plan.backend == NUMPY else 1
    client = effort.client
    done = 0.0
    with (
        closing(ProgressBar(effort)) as bar,
        Pool(threads, client, watch if client else None) as pool,
    ):
        try:
            shared = walk if client is None else pool.submit(Walk, plan, walk.matrices)  # sent once
            for result in pool.map(function, calls(shared)):
                # The first task's result is always given, however late it is.
                if done:
                    watch()
                yield result
                done += sizes.popleft()
                if bar.is_due():
                    share = min(done / total, 1.0)
                    bar.show(f"{share:.0%} of the models", share)
        except (OutOfTime, Disconnected):
            if not done:  # no worker has answered, and a result needs some models
                _, first_task = next(_tasks(walk, roots, budget))
                yield function(walk, first_task, setting())
            raise


def _tasks(walk: Walk, roots: Prefixes, budget: int) -> Iterator[tuple[float, Prefixes]]:
    """Cut the models that extend `roots` into tasks of about `budget` models each.

    It yields each task's estimated number of models, and its block of prefixes.
    """
    for prefixes in walk.descend(roots, lambda prefixes: _models_below(walk, prefixes) <= budget):
        models = _models_below(walk, prefixes)
        # A prefix's task is the number of whole budgets that the prefixes before it fill.
        task = (np.cumsum(models) - models) // budget
        for part in np.split(np.arange(len(task)), np.flatnonzero(np.diff(task)) + 1):
            yield float(models[part].sum()), prefixes.take(part)


def _models_below(walk: Walk, prefixes: Prefixes) -> np.ndarray:
    """For each prefix, about how many models complete it, as if no rule held."""
    plan = walk.plan
    # The terms that are still open. The 1 taken off their columns is the response.
    terms = len(plan.order) - prefixes.level
    extra_columns = prefixes.columns.shape[1] - 1 - terms  # beyond one for each open term
    sizes, place = np.unique(prefixes.size, return_inverse=True)
    counts = []
    for size in sizes.tolist():
        # A suffix tries all its subsets, so it widens the range of sizes.
        fewest_terms = plan.min_size - size - extra_columns - plan.suffix
        most_terms = plan.max_size - size + plan.suffix
        # Count the subsets as if each open term had one column.
        count = count_free(Counter({1: terms}), fewest_terms, most_terms)
        counts.append(min(max(count, 1), COUNTLESS))
    return np.array(counts, dtype=float)[place]
