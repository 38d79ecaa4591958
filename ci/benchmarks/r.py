"""The R package: what a call costs beyond Python's, over both ways in, and regsubsets beside leaps.

A small call should cost at most 10 ms more than from Python, and a large one at most 10% more.
At p = 40, regsubsets should be at least 200 times faster than leaps'.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import gpusel
from ci.benchmarks.harness import has_r_package, r_call, report, timed
from tests.synthetic import make

PACKAGE = Path(__file__).parents[2] / "r_bridge"

# Reads a problem, and gives the shortest time of some calls, and the answer's sum.
TIMER = """
function(call, folder, n, p) {
  values <- readBin(file.path(folder, "problem"), "double", n * (p + 1))
  x <- matrix(values[seq_len(n * p)], n)
  y <- values[n * p + seq_len(n)]
  data <- data.frame(x, y)
  run <- eval(str2lang(paste("function()", call)))
  for (warming in 1:3) answer <- run()
  times <- c()
  while (length(times) < 30 && sum(times) < 2) {
    start <- Sys.time()
    run()
    times <- c(times, as.double(Sys.time() - start, units = "secs"))
  }
  c(min(times), sum(answer))
}
"""


class Case(NamedTuple):
    name: str
    n: int
    p: int
    in_r: str
    in_python: Callable[[np.ndarray, np.ndarray, pd.DataFrame], Any]


def cases(quick: bool) -> list[Case]:
    n, p = (5000, 12) if quick else (500_000, 30)
    subsets, by_formula = "best_subsets(x, y)$table$rss", "best_subsets(y ~ ., data)$table$rss"
    calls = {
        "best_subsets": (subsets, lambda x, y, _: gpusel.best_subsets(x, y).table.rss),
        "formula": (by_formula, lambda *d: gpusel.best_subsets("y ~ .", d[2]).table.rss),
        "best_model": ("coef(best_model(x, y))", lambda x, y, _: gpusel.best_model(x, y).coef),
        "ridge": ("coef(ridge(x, y))", lambda x, y, _: gpusel.ridge(x, y).coef),
    }
    sizes = [(name, 50, 10) for name in calls] + [(name, n, p) for name in calls]
    sizes.append(("ridge", 50, 200) if quick else ("ridge", 500, 10_000))
    return [Case(name, n, p, *calls[name]) for name, n, p in sizes]


def run(quick: bool) -> None:
    if not all(map(has_r_package, ("leaps", "reticulate"))):
        print("needs R with leaps and reticulate, and rpy2")
        return
    gpusel.r.expose()
    with tempfile.TemporaryDirectory() as folder:
        install = ["R", "CMD", "INSTALL", f"--library={folder}", str(PACKAGE)]
        subprocess.run(install, check=True, capture_output=True)
        for case in cases(quick):
            overhead(case, folder)
        regsubsets(12 if quick else 40, folder)


def overhead(case: Case, folder: str) -> None:
    """Here the peer is gpusel itself, called from Python."""
    x, y = problem(case.n, case.p, folder)
    data = pd.DataFrame(x).add_prefix("X").assign(y=y)
    python, answer = timed(lambda: case.in_python(x, y, data), repeats=30)
    for way, (seconds, total) in from_r(case.in_r, folder, *x.shape).items():
        name = f"{case.name} {case.n} x {case.p}, {way}"
        report(
            name,
            seconds,
            f"Python {1e3 * (seconds - python):+.1f} ms",
            python,
            np.isclose(total, answer.sum()),
        )


def regsubsets(p: int, folder: str) -> None:
    x, y = problem(1000, p, folder)
    call = f"summary(regsubsets(x, y, nvmax = {p}))$rss"
    leaps, answer = timed(r_call(call.replace("regsubsets", "leaps::regsubsets"), x=x, y=y))
    for way, (seconds, total) in from_r(call, folder, *x.shape).items():
        report(
            f"regsubsets p = {p}, {way}", seconds, "leaps", leaps, np.isclose(total, answer.sum())
        )


def problem(n: int, p: int, folder: str) -> tuple[np.ndarray, np.ndarray]:
    """It is also left in the folder, for R."""
    x, y = make("sparse", p, n=n)
    np.concatenate([x.ravel("F"), y]).tofile(Path(folder) / "problem")
    return np.asfortranarray(x), y


def from_r(call: str, folder: str, n: int, p: int) -> dict[str, list[float]]:
    from rpy2 import robjects

    script = Path(folder) / "timer.R"
    script.write_text(f"""
        library(gpusel, lib.loc = commandArgs(TRUE)[2])
        timer <- {TIMER}
        cat(format(timer(commandArgs(TRUE)[1], commandArgs(TRUE)[2], {n}, {p}), digits = 17))
    """)
    environment = {**os.environ, "RETICULATE_PYTHON": sys.executable}
    printed = subprocess.check_output(["Rscript", script, call, folder], env=environment)
    return {
        "reticulate": [float(number) for number in printed.split()],
        "rpy2": list(robjects.r(TIMER)(call, folder, n, p)),
    }
