"""All possible regressions: the whole table, the reductions, and the memory of an average."""

import subprocess
import sys
from math import comb
from pathlib import Path

import numpy as np

import gpusel
from ci.benchmarks import harness
from tests import synthetic

_LEAPS = (
    "sort(summary(leaps::regsubsets(x, y, nbest = nbest, nvmax = ncol(x), really.big = TRUE))$rss)"
)
_AVERAGE_IN_A_NEW_PROCESS = """
import sys, gpusel
from tests import synthetic
gpusel.all_subsets(*synthetic.make("dense", int(sys.argv[1]))).average("bic").coef
print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
"""


def run(quick: bool) -> None:
    whole_table(10 if quick else 16)
    for p in (14,) if quick else (21, 24, 28):
        reductions(p)
    if Path("/proc/self/status").exists():
        memory(14 if quick else 30)


def memory(p: int) -> None:
    """The peak comes from /proc, since `getrusage` would count that of the parent process."""
    command = [sys.executable, "-c", _AVERAGE_IN_A_NEW_PROCESS, str(p)]
    peak = float(subprocess.run(command, capture_output=True, text=True, check=True).stdout) / 1024
    print(f"average, p = {p}: the whole process peaks at {peak:.0f} MB (target under 1,000)")


def whole_table(p: int) -> None:
    if not harness.has_r_package("leaps"):
        print("leaps is not installed, so the whole table is not timed.")
        return
    X, y = synthetic.make("dense", p)
    ours, table = harness.timed(lambda: gpusel.all_subsets(X, y).table)
    theirs, rss = harness.timed(harness.r_call(_LEAPS, x=X, y=y, nbest=comb(p, p // 2)))
    expected = np.sort(table["rss"].iloc[1:])
    agree = len(rss) == len(expected) and np.allclose(rss, expected, rtol=1e-8)
    harness.report(f"whole table, p = {p} (target 150 x)", ours, "leaps", theirs, agree)


def reductions(p: int) -> None:
    """The peer fits a sample of the subsets, and its time is scaled to them all."""
    X, y = synthetic.make("half", p)
    both = np.column_stack([X, y])
    triangle = np.linalg.qr(both - both.mean(axis=0), mode="r")
    sample = np.random.default_rng(0).random((20_000, p)) < 0.5
    theirs = harness.timed(lambda: stacked_qr(triangle, sample))[0] * 2**p / len(sample)
    inclusion = inclusion_by_bic(triangle, len(y))

    for threads in (1, None):
        where = f"p = {p}, {threads or 'all'} thr. (target 40 x)"
        ours, every = harness.timed(
            lambda threads=threads: gpusel.all_subsets(X, y, nbest=5, threads=threads), budget=10
        )
        rss = stacked_qr(triangle, every.outcome.models.members)
        agree = np.allclose(every.table["rss"], rss, rtol=1e-9)
        harness.report(f"best few, {where}", ours, "stacked QR", theirs, agree)
        ours, average = harness.timed(lambda every=every: every.average("bic"), budget=10)
        agree = np.allclose(average.inclusion, inclusion, rtol=1e-8)
        harness.report(f"average, {where}", ours, "stacked QR", theirs, agree)


def inclusion_by_bic(triangle: np.ndarray, n: int) -> np.ndarray:
    """For the problem "half", where only the models that hold every active column have weight."""
    idle = np.abs(np.linalg.solve(triangle[:-1, :-1], triangle[:-1, -1])) < 0.5
    members = np.ones((1 << idle.sum(), len(idle)), dtype=bool)
    members[:, idle] = np.arange(len(members))[:, None] >> np.arange(idle.sum()) & 1
    bic = n * np.log(stacked_qr(triangle, members)) + np.log(n) * members.sum(axis=1)
    weights = np.exp((bic.min() - bic) / 2)
    return weights @ members / weights.sum()


def stacked_qr(triangle: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Each model's RSS, by one call of numpy.linalg.qr for each size."""
    sizes, rss = members.sum(axis=1), np.empty(len(members))
    held = np.column_stack([members, np.ones(len(members), dtype=bool)])
    for size in np.unique(sizes):
        columns = np.nonzero(held[sizes == size])[1].reshape(-1, size + 1)
        rss[sizes == size] = np.linalg.qr(triangle.T[columns].swapaxes(1, 2), "r")[:, -1, -1] ** 2
    return rss
