"""Sandwich estimates of the coefficients' covariance.

In the orthonormal coordinates of `whitened.Model.rows` the bread is the identity, and the meat is
the cross-product of scores: a row's, a cluster's sum, or for Newey-West a moving sum.

Where the leverage is 1, the residual is 0 whatever the error was. HC2 and HC3 would divide 0 by 0,
and take σ² as that error's variance. With 0, a level of one row would seem known without error.
"""

import operator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpusel.errors import InputError, listed, whole_number
from gpusel.inputs.design.rows import Block
from gpusel.inputs.labels import cluster_codes
from gpusel.results.fit import whitened
from gpusel.results.fit.row_statistics import slabs
from gpusel.rounding import FULL_LEVERAGE

POWERS = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0}
"""Each residual is divided by this power of 1 - leverage."""


class Sandwich(NamedTuple):
    name: str
    """Such as "HC3"."""
    root: np.ndarray
    """The meat is σ² times this by its transpose."""
    df: int
    """Of the t statistics."""


def make_sandwich(
    model: whitened.Model, sigma: float, df: int, kind: Any, cluster: Any, lags: Any
) -> Sandwich:
    if kind is None:
        kind = "HC1" if cluster is not None else "HC3" if lags is None else "HC0"
    if not isinstance(kind, str) or (kind := kind.upper()) not in POWERS:
        raise InputError(f"The kind of robust errors is one of {listed(POWERS)}, not {kind!r}.")
    if cluster is not None and lags is not None:
        raise InputError(
            "Give cluster or lags, not both. Clusters allow for every lag within them."
        )
    n, power, name = int(model.factor.n), POWERS[kind], kind
    factor = n / df if kind == "HC1" else 1.0
    if cluster is not None:
        rows, counted = model.rows()
        codes = cluster_codes(model.design, cluster, counted)
        count = int(codes.max()) + 1
        meat, name = _clustered(rows, codes, sigma, power), f"{kind}, in {count:,} clusters"
        factor = 1.0 if power else factor * count / (count - 1)
        factor, df = factor * (n - 1) / n if kind == "HC1" else factor, count - 1
    elif lags is not None:
        if (lags := whole_number("lags", lags, 0)) >= n:
            raise InputError(f"lags must be less than the number of rows, {n:,}.")
        rows, counted = model.rows()
        meat = _newey_west(_scores(rows, sigma, power), model.design.positions()[counted], lags)
        meat += _unobserved(rows, power)
        name = f"{kind}, Newey-West to lag {lags:,}"
    elif model.factor.correlation is not None:
        meat = _unclustered(model.rows()[0], sigma, power)
    else:  # in bounded memory
        of_block = partial(_meat, model.columns, model.solution, model.design.backend, sigma, power)
        meat = model.design.rows.map_reduce(of_block, operator.add)
    values, vectors = np.linalg.eigh(meat * factor)
    return Sandwich(name, vectors * np.sqrt(values.clip(0)), df)


def _cross(scores: np.ndarray) -> np.ndarray:
    return scores.T @ scores


def _meat(
    columns: np.ndarray, solution: Any, backend: Any, sigma: float, power: float, block: Block
) -> Any:
    parts = (whitened.of_slab(solution, backend, slab) for slab in slabs(block, columns, backend))
    return sum(_unclustered(rows, sigma, power) for rows, _ in parts)


def _unclustered(rows: np.ndarray, sigma: float, power: float) -> np.ndarray:
    return _cross(_scores(rows, sigma, power)) + _unobserved(rows, power)


def _unobserved(rows: np.ndarray, power: float) -> Any:
    """The meat of the rows of leverage 1."""
    basis = rows[:, :-1]
    return power and _cross(basis[np.einsum("ij,ij->i", basis, basis) > FULL_LEVERAGE])


def _inflation(leverage: np.ndarray, power: float) -> np.ndarray:
    """Where the leverage is 1 the residual is 0, and stays so."""
    return np.where(leverage > FULL_LEVERAGE, np.inf, 1 - leverage) ** -power


def _scores(rows: np.ndarray, sigma: float, power: float) -> np.ndarray:
    basis = rows[:, :-1]
    leverage = np.einsum("ij,ij->i", basis, basis)
    return basis * (rows[:, -1] / sigma * _inflation(leverage, power))[:, None]


def _clustered(rows: np.ndarray, codes: np.ndarray, sigma: float, power: float) -> np.ndarray:
    """With a power, a cluster's residuals are multiplied by that of I less its hat matrix."""
    rows, sizes = rows[np.argsort(codes, kind="stable")], np.bincount(codes)
    starts = sizes.cumsum() - sizes
    if not power:
        return _cross(np.add.reduceat(_scores(rows, sigma, 0.0), starts))
    meat: Any = 0.0
    for size in np.unique(sizes):
        alike = rows[starts[sizes == size, None] + np.arange(size)]
        left, singular, right = np.linalg.svd(alike[..., :-1], full_matrices=False)
        along = (alike[:, None, :, -1] / sigma) @ left
        meat += _cross(
            ((along * (singular * _inflation(singular**2, power))[:, None]) @ right)[:, 0]
        )
        meat += _cross(right[singular**2 > FULL_LEVERAGE])
    return meat


def _newey_west(scores: np.ndarray, positions: np.ndarray, lags: int) -> np.ndarray:
    """Two rows at distance d share lags + 1 - d windows of that width: Bartlett's weight."""
    width = lags + 1
    sums = np.zeros((positions[-1] - positions[0] + 2 * width, scores.shape[1]))
    sums[positions - positions[0] + width] = scores
    np.cumsum(sums, axis=0, out=sums)
    return _cross(sums[width:] - sums[:-width]) / width
