"""What a fitted model says of each of its rows. These take a further pass over the data."""

import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from gpusel.backend import Backend
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.rows import Block
from gpusel.reduction.solutions import Solution
from gpusel.rounding import FULL_LEVERAGE

COLUMNS = ("fitted", "residual", "leverage", "weight", "variance")
"""`variance` is that of the fitted value, over σ²."""


def row_statistics(design: Design, columns: np.ndarray, solution: Solution) -> np.ndarray:
    """An array on the host with one row for each of `COLUMNS`."""
    return np.hstack(map_slabs(design, columns, partial(_statistics, solution, design.backend)))


def press(design: Design, columns: np.ndarray, solution: Solution) -> float:
    """The weighted sum of squared leave-one-out errors, in bounded memory."""
    return sum(map_slabs(design, columns, partial(_press, solution, design.backend)))


def gathered(design: Design, columns: np.ndarray) -> np.ndarray:
    """These columns of all the rows on the host, and then the response and the weight."""
    return np.vstack(map_slabs(design, columns, partial(_on_host, design.backend)))


def map_slabs(design: Design, columns: np.ndarray, function: Callable[[Block], Any]) -> list[Any]:
    """What a function gives for each of the `slabs` of all the rows. It must pickle, for Dask."""
    return design.rows.map_reduce(partial(_map, function, columns, design.backend), operator.add)


def slabs(block: Block, columns: np.ndarray, backend: Backend) -> Iterator[Block]:
    """Some columns of a block, a few rows at a time, so that X is never copied whole."""
    height = max(backend.block_cells() // (len(columns) + 1), 256)
    for start in range(0, len(block.x), height):
        rows = slice(start, start + height)
        x, *others = (None if part is None else part[rows] for part in block)
        assert x is not None
        yield Block(x[:, columns], *others)


def _map(function: Any, columns: np.ndarray, backend: Backend, block: Block) -> list[Any]:
    return list(map(function, slabs(block, columns, backend)))


def _on_host(backend: Backend, slab: Block) -> np.ndarray:
    weights = backend.xp.ones(len(slab.x)) if slab.weights is None else slab.weights
    return np.column_stack([backend.to_host(part) for part in (slab.x, slab.target, weights)])


def _statistics(solution: Solution, backend: Backend, slab: Block) -> np.ndarray:
    xp, solution = backend.xp, solution.on(backend)
    z = solution.standardise(slab.x)
    explained, variance = solution.explained(z), solution.variance(z)
    if slab.weights is not None and solution.dependencies.size:
        # A row of weight 0 may lie where no other does, as a new row may.
        explained = xp.where((slab.weights == 0) & solution.inestimable(z), np.nan, explained)
    fitted = explained + solution.y_origin
    if slab.offset is not None:
        fitted = fitted + slab.offset
    residual = (slab.target[:, 0] - solution.y_origin) - explained
    weight = xp.ones_like(fitted) if slab.weights is None else slab.weights
    leverage = weight * variance
    leverage = xp.where(leverage > FULL_LEVERAGE, 1.0, leverage)
    return backend.to_host(xp.stack([fitted, residual, leverage, weight, variance]))


def _press(solution: Solution, backend: Backend, slab: Block) -> float:
    _, residual, leverage, weight, _ = _statistics(solution, backend, slab)
    if (leverage == 1).any():  # the other rows say nothing about this one
        return np.inf
    error = (np.sqrt(weight) * residual / (1 - leverage))[weight > 0]
    return float(error @ error)
