"""The best subsets of every size beside an R package, where that is installed."""

from functools import partial
from typing import Any

import numpy as np

import gpusel
from ci.benchmarks.harness import has_r_package, r_call, report, timed

LEAPS = "summary(leaps::regsubsets(x, y, nvmax = {size}, really.big = TRUE))$rss[seq_len({size})]"
QUIET_LEAPS = f"capture.output(rss <- suppressWarnings({LEAPS})); rss"  # on wide data it chatters
LMSUBSETS = "library(lmSubsets); deviance(lmSubsets(x, y), size = 1 + seq_len(ncol(x)))"


def best_rss(x: Any, y: Any, **options: Any) -> np.ndarray:
    """From size 1 on."""
    return gpusel.best_subsets(x, y, **options).table.rss.to_numpy()[1:]


def beside_leaps(case: str, x: np.ndarray, y: np.ndarray, size: int | None = None) -> float | None:
    code = (QUIET_LEAPS if len(x) <= x.shape[1] else LEAPS).format(size=size or x.shape[1])
    return _beside(case, "leaps", code, x, y, 1e-8, max_size=size)


def beside_lmsubsets(case: str, x: np.ndarray, y: np.ndarray, rtol: float = 1e-8) -> float | None:
    return _beside(case, "lmSubsets", LMSUBSETS, x, y, rtol)


def _beside(
    case: str, package: str, code: str, x: np.ndarray, y: np.ndarray, rtol: float, **options: Any
) -> float | None:
    if not has_r_package(package):
        return None
    ours, rss = timed(partial(best_rss, x, y, **options), repeats=100, budget=1.0)
    theirs, expected = timed(r_call(code, x=x, y=y), repeats=100, budget=1.0)
    return report(case, ours, package, theirs, np.allclose(rss, expected, rtol=rtol))
