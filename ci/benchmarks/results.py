"""What reading a result costs: its table, and a Fit's statistics."""

from dataclasses import replace

import numpy as np
import pandas as pd

import gpusel
from ci.benchmarks.harness import has_r_package, r_call, report, timed
from tests import synthetic


def run(quick: bool) -> None:
    _table("table, 50 x 8", gpusel.best_subsets(*synthetic.make("half", 8, n=50)), repeats=200)
    p = 12 if quick else 20
    _table(f"table, 2^{p} models", gpusel.all_subsets(*synthetic.make("half", p, n=100)), repeats=2)
    if has_r_package("stats"):
        _fit(10_000 if quick else 1_000_000)


def _table(case: str, found: gpusel.Selection, repeats: int) -> None:
    """Beside the plain way to frame the finished numbers, and to name each model's terms."""
    ours, table = timed(lambda: replace(found).table, repeats)
    numbers = {name: table[name].to_numpy() for name in table if name != "terms"}
    names = np.array(found.candidates, dtype=object)

    def plainly() -> pd.DataFrame:
        terms = [tuple(names[row]) for row in found.outcome.models.members]
        return pd.DataFrame({**numbers, "terms": terms})

    theirs, plain = timed(plainly, repeats)
    report(case, ours, "pandas.DataFrame", theirs, plain.terms.equals(table.terms))


def _fit(n: int) -> None:
    X, y = synthetic.make("dense", 8, n=n)
    ours, press = timed(lambda: gpusel.best_subsets(X, y).model(8).press)
    code = "sum(rstandard(lm(y ~ X), type='predictive')^2)"
    theirs, expected = timed(r_call(code, X=X, y=y))
    report(f"search and PRESS, {n:,} x 8", ours, "lm", theirs, np.allclose(press, expected))
