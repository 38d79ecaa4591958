"""Hard searches beside the prototype: the same algorithm as one plain numba loop, on one thread.

GPUSEL_PROTOTYPE names the folder of its `two_sided.py`. Without it, only threads are compared.
"""

import os
import sys
from collections.abc import Iterator
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np

import gpusel
from ci.benchmarks.harness import data_set, report, timed
from ci.benchmarks.problems import HARD, HARD_BY_BIC, make


def run(quick: bool) -> None:
    prototype = None
    if folder := os.environ.get("GPUSEL_PROTOTYPE"):
        sys.path.append(folder)
        prototype = __import__("two_sided").best_subsets
        prototype(*make("ar", 12))
    gpusel.best_subsets(*make("ar", 30))
    for title, problems, by_bic in [
        ("every size", [*seeded(HARD, quick), *real("ozone44", quick)], False),
        ("BIC", list(seeded(HARD_BY_BIC, quick)), True),
        ("every size", list(real("diabetes64", quick)), False),
    ]:
        ratios = [compare(f"{name}, {title}", x, y, by_bic, prototype) for name, x, y in problems]
        # Seed 0 is the one that both were tuned on.
        fresh = [r for r, (name, *_) in zip(ratios, problems, strict=True) if "seed 0" not in name]
        if fresh:
            one, two = map(geometric_mean, zip(*fresh, strict=True))
            print(f"Geometric mean without seed 0: {one:.2f} x on one thread, {two:.2f} x on two")


def seeded(kinds: dict[str, int], quick: bool) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for kind, p in kinds.items():
        for seed in [1] if quick else range(6):
            yield (
                f"{kind} {p // 2 if quick else p}, seed {seed}",
                *make(kind, p // 2 if quick else p, seed),
            )


def real(name: str, quick: bool) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    if not quick and (data := data_set(name)) is not None:
        yield name, data.iloc[:, :-1].to_numpy(float), data.iloc[:, -1].to_numpy(float)


def compare(case: str, x: np.ndarray, y: np.ndarray, by_bic: bool, prototype: Any) -> list[float]:
    def ours(threads: int) -> np.ndarray:
        if by_bic:
            return np.array([gpusel.best_model(x, y, criterion="bic", threads=threads).rss])
        return gpusel.best_subsets(x, y, threads=threads).table.rss.to_numpy()

    def theirs() -> np.ndarray:
        rss = prototype(x, y, np.log(len(y)) * by_bic)[0]
        bic = len(y) * np.log(rss) + np.log(len(y)) * np.arange(len(rss))
        return rss[[np.argmin(bic)]] if by_bic else rss

    times, answers = zip(
        *(timed(partial(ours, threads), 3, 1.0) for threads in (1, 2)), strict=True
    )
    peer, (seconds, expected) = "one thread", (times[0], answers[0])
    if prototype is not None:
        peer, (seconds, expected) = "prototype", timed(theirs, 3, 1.0)
    agree = all(np.allclose(answer, expected, rtol=1e-8) for answer in answers)
    report(f"{case} ({times[0] / times[1]:.2f} x one thread)", times[1], peer, seconds, agree)
    return [seconds / time for time in times]
