"""How a search's time grows with p, and an estimate of how it falls with many workers.

If GPUSEL_PLOT names a file, the plot of time against p is saved there.
"""

import heapq
import os
import warnings
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

import numpy as np

import gpusel
from ci.benchmarks.harness import disagreements, has_r_package, r_call, timed
from ci.benchmarks.peers import LEAPS, LMSUBSETS, best_rss
from gpusel.backend import NUMPY
from gpusel.least_squares.engine import LinearEngine
from gpusel.subsets.branch_and_bound.incumbents import IncumbentPool
from gpusel.subsets.branch_and_bound.remote import run_slices
from gpusel.subsets.branch_and_bound.scheduler import slice_seconds
from gpusel.subsets.subproblems import Subproblems, whole_search
from tests.synthetic import make

SEED, PATIENCE = 11, 10.0
# What a task costs on loopback: the wait for its worker, and the client's own time.
ROUND_TRIP, BOOKING = 0.010, 0.002


def run(quick: bool) -> None:
    gpusel.best_subsets(*make("ar", 30))
    times = curves(0.02 if quick else PATIENCE)
    for name, curve in times.items():
        solved = max(p for p, seconds in curve.items() if seconds <= PATIENCE)
        print(f"{name} proves every size of ar {solved} within {PATIENCE:g} s")
    if path := os.environ.get("GPUSEL_PLOT"):
        plot(times, path)
    for kind in ("ar",) if quick else ("noise", "ar", "sparse", "half"):
        search = partial(reach, kind, 0.01 if quick else PATIENCE)
        by_bic = partial(gpusel.best_model, criterion="bic")
        print(f"{kind}: {search(gpusel.best_subsets)}; by BIC, {search(by_bic)}")
    workers(*make("ar", 50 if quick else 130, 2))


def curves(patience: float) -> dict[str, dict[int, float]]:
    """Seconds by p, for each program until it takes longer than this."""
    programs: dict[str, Callable[..., Any]] = {"gpusel": lambda x, y: partial(best_rss, x, y)}
    for package, code in {"lmSubsets": LMSUBSETS, "leaps": LEAPS.format(size="ncol(x)")}.items():
        if has_r_package(package):
            programs[package] = lambda x, y, code=code: r_call(code, x=x, y=y)
    times: dict[str, dict[int, float]] = {name: {} for name in programs}
    for p in count(10, 5):
        answers = []
        for name, prepare in list(programs.items()):
            times[name][p], rss = timed(prepare(*make("ar", p, SEED)), 20, 0.5)
            answers.append(rss)
            if times[name][p] > patience:
                del programs[name]
        if not all(np.allclose(rss, answers[0], rtol=1e-8) for rss in answers):
            disagreements.append(f"ar {p}")
        print(f"ar {p}:", ", ".join(f"{n} {t[p]:.3g} s" for n, t in times.items() if p in t))
        if not programs:
            return times


def plot(times: dict[str, dict[int, float]], path: str) -> None:
    from matplotlib.figure import Figure

    axes = Figure(figsize=(6.4, 3.8), layout="constrained").subplots()
    for name, curve in times.items():
        axes.semilogy(list(curve), list(curve.values()), "o-", markersize=4, label=name)
    axes.set(xlabel="candidate columns", ylabel="seconds for the best subset of every size")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    axes.figure.savefig(path, dpi=130)


def reach(kind: str, seconds: float, search: Callable[..., Any]) -> str:
    """The last p, in steps of a fifth, that is proved within the time."""
    p, solved = 40, 0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gpusel.TimeLimitWarning)
        while p < 900:
            found = search(*make(kind, p, SEED), time_limit=seconds, progress=False)
            if getattr(found, "selection", found).status != "optimal":
                break
            p, solved = p + p // 5, p
    return f"p = {solved} within {seconds:g} s"


def workers(x: np.ndarray, y: np.ndarray) -> None:
    """A cluster's tasks run here one after another, and their times go on a simulated clock."""
    alone, found = timed(partial(gpusel.best_subsets, x, y, threads=1), 1)
    problem, goal = found.problem, found.goal
    engine = LinearEngine(problem)
    sizes = IncumbentPool(problem, goal).cutoffs.limits.sizes
    task = partial(run_slices, engine.executors(goal, sizes, NUMPY).on_thread)
    for size in (8, 64):
        incumbents = IncumbentPool(problem, goal)
        work = whole_search(problem, sizes, engine.sure_losers(goal))
        clock, running, order = 0.0, [], count()
        while running or len(work.states):
            while len(work.states) and len(running) < size:
                left = len(work.states) * (size - 1) // size
                given, work = work.take(slice(left, None)), work.take(slice(left))
                spent, report = timed(
                    partial(task, given, incumbents.cutoffs, slice_seconds(clock)), 1
                )
                clock += BOOKING
                heapq.heappush(running, (clock + spent + ROUND_TRIP, next(order), report))
            end, _, report = heapq.heappop(running)
            clock, work = max(clock, end), Subproblems.join([work, report.returned])
            incumbents.add(report.found)
        if not np.allclose(incumbents.winners.loss, found.outcome.models.loss):
            disagreements.append(f"{size} simulated workers")
        print(
            f"Estimate for {size} workers: {clock:.2f} s, {alone / clock:.1f} x one ({alone:.1f} s)"
        )
