"""A seeded simulation of when each rule for k helps. It prints the tables of docs/ridge.md."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gpusel.backend import NUMPY
from gpusel.inputs.rows import Block
from gpusel.reduction.reduce import reduce_block
from gpusel.shrinkage.choice import RULES, Settings, choose
from gpusel.shrinkage.path import Path
from gpusel.shrinkage.spectrum import decompose

LEAST_SQUARES = "k = 0"
ORACLE_GRID = np.append(0, np.geomspace(1e-6, 1e4, 150))


class Scenario(NamedTuple):
    """Columns j and l have the correlation rho^|j - l|."""

    n: int
    p: int
    rho: float
    r2: float
    hidden: bool = False
    """Whether the coefficients lie along the weakest component, or are Gaussian."""


SCENARIOS = {
    "easy": Scenario(100, 10, 0.3, 0.9),
    "collinear": Scenario(50, 10, 0.98, 0.9),
    "noisy": Scenario(50, 10, 0.8, 0.3),
    "hidden": Scenario(50, 10, 0.98, 0.8, hidden=True),
    "p near n": Scenario(30, 28, 0.5, 0.8),
    "p above n": Scenario(30, 60, 0.5, 0.8),
}


class Errors(NamedTuple):
    """Each rule's error in each repetition."""

    prediction: dict[str, np.ndarray]
    """Of the mean at a new row, over that of the best k."""
    coefficients: dict[str, np.ndarray]
    """Squared, over that of least squares."""


def simulate(scenario: Scenario, repetitions: int, seed: int = 0) -> Errors:
    (n, p, rho, r2, hidden), rng = scenario, np.random.default_rng(seed)
    covariance = rho ** np.abs(np.subtract.outer(np.arange(p), np.arange(p)))
    X = rng.standard_normal((repetitions, n, p)) @ np.linalg.cholesky(covariance).T
    beta = rng.standard_normal((repetitions, 1, p))
    if hidden:
        beta[:] = np.linalg.eigh(covariance)[1][:, 0]
    beta *= np.sqrt(r2 / (1 - r2) / (beta @ covariance * beta).sum(axis=-1, keepdims=True))
    block = Block(X, X @ beta.swapaxes(1, 2) + rng.standard_normal((repetitions, n, 1)))
    spectrum = decompose(reduce_block(block, True, NUMPY))

    k = {LEAST_SQUARES: np.zeros((repetitions, 1))}
    k |= {rule: choose(spectrum, rule, Settings(), block).k for rule in (*RULES, "auto")}
    grid = np.concatenate([*k.values(), np.tile(ORACLE_GRID, (repetitions, 1))], axis=1)
    path = Path.at(spectrum, grid[..., None])
    miss = path.coef[:, :, 0] - beta
    prediction = (miss @ covariance * miss).sum(axis=-1) + path.intercept[..., 0] ** 2
    squared = (miss * miss).sum(axis=-1)
    return Errors(
        dict(zip(k, prediction.T / np.nanmin(prediction, axis=1), strict=False)),
        dict(zip(k, squared.T / squared[:, 0], strict=False)),
    )


def _number(value: float) -> str:
    if value >= 1e4:
        return f"{value:.0e}".replace("e+0", "e").replace("e+", "e")
    return f"{value:.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def _mean_and_worst(errors: np.ndarray) -> str:
    return "–" if np.isnan(errors).any() else f"{_number(errors.mean())} / {_number(errors.max())}"


def _table(title: str, columns: Iterable[str], rows: dict[str, list[str]]) -> None:
    header = ["", *columns]
    print(f"\n{title}\n")
    for cells in (header, ["---"] * len(header), *([name, *row] for name, row in rows.items())):
        print(f"| {' | '.join(cells)} |")


def run(quick: bool) -> None:
    results = {name: simulate(case, 20 if quick else 500) for name, case in SCENARIOS.items()}
    tall = {name: results[name] for name, case in SCENARIOS.items() if case.n > case.p + 1}
    labels = {rule: f"`{rule}`" for rule in (*RULES, "auto")}
    _table(
        "Prediction error over that of the best k (mean / worst)",
        results,
        {
            label: [_mean_and_worst(errors.prediction[rule]) for errors in results.values()]
            for rule, label in {LEAST_SQUARES: LEAST_SQUARES, **labels}.items()
        },
    )
    _table(
        "Squared error of the coefficients over that of least squares (mean / worst)",
        tall,
        {
            label: [_mean_and_worst(errors.coefficients[rule]) for errors in tall.values()]
            for rule, label in labels.items()
        },
    )
    wins = {name: [] for name in Errors._fields}
    for errors in tall.values():
        for name, of in errors._asdict().items():
            wins[name].append(f"{np.mean(of['hoerl_kennard_improved'] < of['hoerl_kennard']):.0%}")
    _table("How often the improved rule beats Hoerl-Kennard", tall, wins)
