"""Timing beside peers. Only ratios within one run mean anything."""

import os
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

disagreements: list[str] = []


def timed(
    call: Callable[[], Any],
    repeats: int = 5,
    budget: float = 2.0,
    clock: Callable[[], float] = time.perf_counter,
) -> tuple[float, Any]:
    """The shortest time of some calls, and the answer. Slow calls are repeated less."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < budget:
        start = clock()
        answer = call()
        times.append(clock() - start)
    return min(times), answer


def report(case: str, ours: float, peer: str, theirs: float, agree: bool | None) -> float:
    """Print one row, and return how many times faster gpusel was.

    `agree` is None where the two do not compute the same thing.
    """
    if agree is not None and not agree:
        disagreements.append(case)
    answers = "-" if agree is None else "same" if agree else "DIFFERENT"
    times = f"{ours:>10.4g} s  {peer:<20}{theirs:>10.4g} s{theirs / ours:>10.2f} x"
    print(f"{case:<46}{times}  {answers}", flush=True)
    return theirs / ours


def data_set(name: str) -> pd.DataFrame | None:
    """A real data set, response last, if GPUSEL_DATA names their folder."""
    path = Path(os.environ.get("GPUSEL_DATA", "")) / "real" / f"{name}.csv"
    return pd.read_csv(path, keep_default_na=False, na_values=[""]) if path.exists() else None


@cache
def has_r_package(name: str) -> bool:
    try:
        from rpy2 import robjects
    except Exception:  # rpy2 fails in several ways without an R
        return False
    return bool(robjects.r["requireNamespace"](name, quietly=True)[0])


def r_call(code: str, **arrays: Any) -> Callable[[], np.ndarray]:
    """R code over these arrays, ready to be timed: they cross over now, not in the call."""
    from rpy2 import robjects
    from rpy2.robjects import numpy2ri

    function = robjects.r(f"function({', '.join(arrays)}) {{ {code} }}")
    with (robjects.default_converter + numpy2ri.converter).context() as converter:
        values = {name: converter.py2rpy(np.atleast_1d(array)) for name, array in arrays.items()}
    for name, array in arrays.items():
        if np.ndim(array) < 2:
            values[name] = robjects.r["as.vector"](values[name])
    return lambda: np.array(function(**values))
