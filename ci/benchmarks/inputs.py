"""What frames, formulas, factors and the hierarchy cost, beside plain columns."""

from functools import partial

import numpy as np
import pandas as pd

import gpusel
from ci.benchmarks.harness import report, timed
from gpusel.inputs.prepare import make_design


def _frame(rows: int, columns: int) -> pd.DataFrame:
    x = np.random.default_rng(0).normal(size=(rows, columns + 1))
    x[:, -1] += x[:, :3].sum(axis=1)
    return pd.DataFrame(x, columns=[*(f"x{j}" for j in range(columns)), "y"])


def _small_designs() -> None:
    """Each should take well under a millisecond."""
    data = _frame(50, 8)
    x = data.drop(columns="y")
    calls = {
        "arrays": (x.to_numpy(), data.y.to_numpy()),
        "frame": (x, data.y),
        "y ~ .": ("y ~ .", data),
        "named terms": ("y ~ " + " + ".join(x), data),
        "a factor": ("y ~ .", data.assign(x7=list("abcde") * 10)),
        "products": ("y ~ (x0 + x1 + x2)^2 + I(x0^2) + exp(x3)", data),
    }
    for name, arguments in calls.items():
        seconds, _ = timed(partial(make_design, *arguments, shift=True), repeats=200)
        report(f"design of 50 x 8, {name}", seconds, "a millisecond", 1e-3, None)


def _tall(rows: int) -> None:
    data = _frame(rows, 30)
    x, y = data.drop(columns="y"), data.y
    plain, expected = timed(partial(gpusel.best_model, x.to_numpy(), y.to_numpy()))
    for name, arguments in {"frame": (x, y), "formula": ("y ~ .", data)}.items():
        seconds, fit = timed(partial(gpusel.best_model, *arguments))
        report(
            f"{rows:,} x 30, {name}", seconds, "arrays", plain, np.isclose(fit.rss, expected.rss)
        )


def _beside_columns(case: str, search: partial, formula: str, data: pd.DataFrame) -> None:
    x = make_design(formula, data).rows.gather().x
    singly, _ = timed(partial(search, x, data.y))
    report(case, timed(partial(search, formula, data))[0], "the columns singly", singly, None)


def run(quick: bool) -> None:
    _small_designs()
    _tall(50_000 if quick else 1_000_000)

    numeric, factors = (4, 2) if quick else (30, 5)
    data, rng = _frame(1000, numeric), np.random.default_rng(1)
    data = data.assign(**{f"f{j}": rng.choice(list("abcde"), 1000) for j in range(factors)})
    data["y"] += data.f0 == "b"
    case = f"{numeric} columns and {factors} factors (target 0.5 x)"
    _beside_columns(case, partial(gpusel.best_subsets), "y ~ .", data)

    numeric = 4 if quick else 10
    data = _frame(1000, numeric).eval("y = y + x0 * x1")
    by_bic = partial(gpusel.best_model, "y ~ .^2", criterion="bic")
    easy = data.copy()
    data["y"] += 0.1 * data.drop(columns="y").sum(axis=1) * (1 + data.x2 - data.x5)
    for name, frame in {"4 effects": easy, "many weak effects": data}.items():
        ours, theirs = (timed(partial(by_bic, frame, hierarchy=h), 50)[0] for h in (True, False))
        report(f"all pairs of {numeric}, {name} (0.83 x)", ours, "no hierarchy", theirs, None)
