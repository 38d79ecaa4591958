"""Ridge-penalised searches of wide data, beside L0BnB, El0ps and OKRidge where they are installed.

The first two solve the form with a price for each column, to a gap of 1e-4. They are given standard
columns, forward selection's model, and a price at which that size wins; none of that is timed.
The peers are the packages l0bnb, el0ps (with pybnb and pyomo) and okridge.
"""

import contextlib
import io
import multiprocessing
import time
import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

import gpusel
from ci.benchmarks.harness import data_set, report, timed
from tests.synthetic import spaced

SIZE, GAP = 10, 1e-4
CASES = [(1000, 0.1), (1000, 0.01), (1000, 0.001), (3000, 0.1), (20_000, 0.1)]
Solver = Callable[[float], tuple[np.ndarray, float]]
"""Given a time limit, it returns the columns of its model, and a lower bound or NaN if proved."""


def standard(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean(axis=0)
    return np.asfortranarray(centred / np.linalg.norm(centred, axis=0))


def ridge_fit(x: np.ndarray, y: np.ndarray, k: float, held: Any) -> tuple[np.ndarray, float]:
    beta, own = np.zeros(x.shape[1]), x[:, held]
    beta[held] = np.linalg.solve(own.T @ own + k * np.eye(len(held)), own.T @ y)
    return beta, 1 - y @ own @ beta[held]


def priced(x: np.ndarray, y: np.ndarray, k: float) -> tuple[np.ndarray, float]:
    """A start, and a price between the gains of the last column and the next, for half the RSS."""
    path = gpusel.best_subsets(x, y, k=k, max_size=SIZE + 1, method="forward").outcome.models
    gains = -np.diff(path.rss)[-2:]
    return ridge_fit(x, y, k, np.flatnonzero(path.members[SIZE]))[0], np.sqrt(gains.prod()) / 2


def l0bnb(x: np.ndarray, y: np.ndarray, k: float) -> Solver:
    vars(np)["Inf"] = np.inf  # L0BnB was written for NumPy 1
    from l0bnb import BNBTree

    start, price = priced(x, y, k)

    def solve(limit: float) -> tuple[np.ndarray, float]:
        most = k**-0.5  # no coefficient can be larger
        found = BNBTree(x, y).solve(price, k / 2, most, GAP, start.copy(), time_limit=limit)
        return np.flatnonzero(found.beta), np.nan if found.gap <= GAP else 0.0

    return solve


def el0ps(x: np.ndarray, y: np.ndarray, k: float) -> Solver:
    import pybnb
    from el0ps.datafit import Leastsquares
    from el0ps.penalty import L2norm
    from el0ps.solver import BnbSolver, Status

    pybnb.Solver = partial(pybnb.Solver, comm=None)  # one process, so it needs no MPI
    start, price = priced(x, y, k)

    def solve(limit: float) -> tuple[np.ndarray, float]:
        solver = BnbSolver(relative_gap=GAP, time_limit=limit)
        found = solver.solve(Leastsquares(y), L2norm(k / 2), x, price, start.copy())
        return np.flatnonzero(found.x), np.nan if found.status == Status.OPTIMAL else 0.0

    return solve


def okridge(x: np.ndarray, y: np.ndarray, k: float) -> Solver:
    from okridge.node import Node
    from okridge.tree import BNBTree

    Node.lower_solve = Node.lower_solve_fast  # on wide data, 0.1.1 calls it by its former name

    def solve(limit: float) -> tuple[np.ndarray, float]:
        tree = BNBTree(x, y, lambda2=k, max_memory_GB=None)
        _, beta, gap, bound, _ = tree.solve(SIZE, gap_tol=GAP, time_limit=limit)
        return np.flatnonzero(beta), np.nan if gap <= GAP else 1 + bound  # it leaves out y'y

    return solve


def _peer_process(
    pipe: Any, peer: Any, x: np.ndarray, y: np.ndarray, k: float, limit: float
) -> None:
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        peer(*map(standard, spaced(200, 50)), 0.01)(1.0)  # compiles
        solve = peer(x, y, k)
        pipe.send(None)
        pipe.send(timed(partial(solve, limit), repeats=3))


def run_peer(peer: Any, x: np.ndarray, y: np.ndarray, k: float, limit: float) -> Any:
    """Its time and answer, or None. It has a process of its own, as peers overrun their limits."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_peer_process, args=(theirs, peer, x, y, k, limit))
    process.start()
    theirs.close()
    try:
        ours.recv()
        return ours.recv() if ours.poll(2 * limit) else None
    except EOFError:
        raise RuntimeError(f"{peer.__name__} failed, with the error above.") from None
    finally:
        process.kill()
        process.join()


def search(x: np.ndarray, y: np.ndarray, k: float, limit: float) -> Any:
    with warnings.catch_warnings(action="ignore", category=gpusel.TimeLimitWarning):
        options = {"min_size": SIZE, "max_size": SIZE, "time_limit": limit, "progress": False}
        return gpusel.best_subsets(x, y, k=k, threads=1, **options)


def proofs(p: int, k: float, limit: float) -> None:
    x, y = spaced(1000, p)
    ours, found = timed(partial(search, x, y, k, limit))
    case, x, y = f"size {SIZE} of 1,000 x {p:,}, k = {k:g}", standard(x), standard(y)
    print(f"{case:<46}{ours:>10.4g} s  {found.status}", flush=True)
    for peer in (l0bnb, el0ps, okridge):
        if not find_spec(peer.__name__):
            continue
        if peer is okridge and p > 5000:
            print(f"{'':<60}okridge is not run: it needs the eigenvalues of a p x p matrix")
            continue
        answer = run_peer(peer, x, y, k, limit)
        if answer is None or not np.isnan(answer[1][1]):
            print(f"{'':<60}{peer.__name__} has no proof in {limit:g} s", flush=True)
            continue
        rss = ridge_fit(x, y, k, answer[1][0])[1]
        same = found.status == "optimal" and np.isclose(rss, found.outcome.models.loss[0], rtol=GAP)
        report(case, ours, peer.__name__, answer[0], same)


def gaps(k: float, limit: float) -> None:
    if (data := data_set("gasoline")) is None:
        return
    x, y = standard(data.to_numpy()[:, :-1]), standard(data.to_numpy()[:, -1])
    text = f"gpusel {search(x, y, k, limit).gap()[0]:.2%}"
    if find_spec("okridge") and (answer := run_peer(okridge, x, y, k, limit)):
        held, bound = answer[1]
        text += f", okridge {np.nan_to_num(1 - bound / ridge_fit(x, y, k, held)[1]):.2%}"
    print(f"gasoline, size {SIZE}, k = {k:g}: the gap after {limit:g} s is {text}", flush=True)


def memory(n: int, p: int) -> None:
    x, y = spaced(n, p)
    tracemalloc.start()
    began, found = time.perf_counter(), search(x, y, 0.1, 3.0)
    found.model(SIZE).predict(x[:5])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    used = f"{peak / 1e6:,.0f} MB, {peak / x.nbytes:.1f} times the data"
    print(f"{n:,} x {p:,}: {used}; {found.status} in {time.perf_counter() - began:.1f} s")


def run(quick: bool) -> None:
    limit = 2.0 if quick else 20.0
    for shape in ((50, 100), (50, 500)):  # loads every kernel
        search(*spaced(*shape), 0.001, 1.0)
    for p, k in CASES[3:4] if quick else CASES:
        proofs(p, k, limit)
    for k in (0.1,) if quick else (0.1, 0.01):
        gaps(k, limit)
    for p in (2000, 20_000) if quick else (1000, 10_000, 100_000):
        memory(500, p)
