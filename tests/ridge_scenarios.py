"""Seeded regressions with a known truth, and how well each rule for k does on them."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from gpusel.backend import NUMPY
from gpusel.inputs.design.rows import Block
from gpusel.reduction.blocks import reduce_block
from gpusel.shrinkage.choice import RULES, Settings, choose
from gpusel.shrinkage.path import Path
from gpusel.shrinkage.spectrum import decompose

LEAST_SQUARES = "k = 0"
ORACLE_GRID = np.append(0, np.geomspace(1e-12, 1e4, 240))


class Sample(NamedTuple):
    """Data sets, stacked, and the truth behind them."""

    block: Block
    beta: np.ndarray
    covariance: np.ndarray
    """Of a new row."""
    regression: bool = True
    """Whether there is an intercept, and the columns are scaled."""


class Regression(NamedTuple):
    """Columns j and l have the correlation rho^|j - l|."""

    n: int
    p: int
    rho: float
    r2: float
    hidden: bool = False
    """Whether the coefficients lie along the weakest component, or are Gaussian."""
    copies: int = 0
    """How many of the n rows come twice."""

    def __call__(self, repetitions: int, rng: np.random.Generator) -> Sample:
        n, p, rho, r2, hidden, copies = self
        covariance = rho ** np.abs(np.subtract.outer(np.arange(p), np.arange(p)))
        X = rng.standard_normal((repetitions, n, p)) @ np.linalg.cholesky(covariance).T
        beta = rng.standard_normal((repetitions, 1, p))
        if hidden:
            beta[:] = np.linalg.eigh(covariance)[1][:, 0]
        beta *= np.sqrt(r2 / (1 - r2) / (beta @ covariance * beta).sum(axis=-1, keepdims=True))
        y = X @ beta.swapaxes(1, 2) + rng.standard_normal((repetitions, n, 1))
        rows = np.arange(n + copies) % n
        return Sample(Block(X[:, rows], y[:, rows]), beta, covariance)


def shaw(repetitions: int, rng: np.random.Generator, n: int = 64) -> Sample:
    """Shaw's (1972) image restoration. What counts is the error of the solution itself."""
    s = np.pi * ((np.arange(n) + 0.5) / n - 0.5)
    kernel = np.add.outer(np.cos(s), np.cos(s)) * np.sinc(np.add.outer(np.sin(s), np.sin(s)))
    A, x = np.pi / n * kernel**2, 2 * np.exp(-6 * (s - 0.8) ** 2) + np.exp(-2 * (s + 0.5) ** 2)
    y = A @ x + 1e-3 * rng.standard_normal((repetitions, n))
    return Sample(Block(np.tile(A, (repetitions, 1, 1)), y[..., None]), x, np.eye(n), False)


Scenario = Callable[[int, np.random.Generator], Sample]
SCENARIOS: dict[str, Scenario] = {
    "easy": Regression(100, 10, 0.3, 0.9),
    "collinear": Regression(50, 10, 0.98, 0.9),
    "noisy": Regression(50, 10, 0.8, 0.3),
    "hidden": Regression(50, 10, 0.98, 0.8, hidden=True),
    "p near n": Regression(30, 28, 0.5, 0.8),
    "p above n": Regression(30, 60, 0.5, 0.8),
    "one copy": Regression(30, 32, 0.5, 0.8, copies=1),
    "all twice": Regression(30, 28, 0.5, 0.8, copies=30),
    "ill-posed": shaw,
}
WITH_LEAST_SQUARES = ("easy", "collinear", "noisy", "hidden", "p near n")


class Errors(NamedTuple):
    """Each rule's error in each repetition."""

    prediction: dict[str, np.ndarray]
    """Of the mean at a new row, over that of the best k."""
    coefficients: dict[str, np.ndarray]
    """Squared, over that of least squares."""


def simulate(
    scenario: Scenario, repetitions: int, seed: int = 0, rules: Iterable[str] = (*RULES, "auto")
) -> Errors:
    block, beta, covariance, regression = scenario(repetitions, np.random.default_rng(seed))
    spectrum = decompose(reduce_block(block, regression, NUMPY), scale=regression)

    k = {LEAST_SQUARES: np.zeros((repetitions, 1))}
    k |= {rule: choose(spectrum, rule, Settings(), block).k for rule in rules}
    grid = np.concatenate([*k.values(), np.tile(ORACLE_GRID, (repetitions, 1))], axis=1)
    path = Path.at(spectrum, grid[..., None])
    miss = path.coef[:, :, 0] - beta
    prediction = (miss @ covariance * miss).sum(axis=-1) + path.intercept[..., 0] ** 2
    squared = (miss * miss).sum(axis=-1)
    return Errors(
        dict(zip(k, prediction.T / np.nanmin(prediction, axis=1), strict=False)),
        dict(zip(k, squared.T / squared[:, 0], strict=False)),
    )
