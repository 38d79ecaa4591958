"""What a fitted model says of each of its rows. These take a further pass over the data."""

import operator
from collections.abc import Iterator
from functools import partial

import numpy as np

from gpusel.backend import Backend
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.rows import Block
from gpusel.reduction.least_squares import Solution
from gpusel.rounding import FULL_LEVERAGE

COLUMNS = ("fitted", "residual", "leverage", "weight", "variance")
"""`variance` is that of the fitted value, over σ²."""


def row_statistics(design: Design, columns: np.ndarray, solution: Solution) -> np.ndarray:
    """An array on the host with one row for each of `COLUMNS`."""
    function = partial(_of_block, columns, solution, design.backend)
    return np.concatenate(design.rows.map_reduce(function, operator.add), axis=1)


def press(design: Design, columns: np.ndarray, solution: Solution) -> float:
    """The weighted sum of squared leave-one-out errors, in bounded memory."""
    function = partial(_press_of_block, columns, solution, design.backend)
    return design.rows.map_reduce(function, operator.add)


def slabs(block: Block, columns: np.ndarray, backend: Backend) -> Iterator[Block]:
    """Some columns of a block, a few rows at a time, so that X is never copied whole."""
    height = max(backend.block_cells() // (len(columns) + 1), 256)
    for start in range(0, len(block.x), height):
        rows = slice(start, start + height)
        x, *others = (None if part is None else part[rows] for part in block)
        assert x is not None
        yield Block(x[:, columns], *others)


def _of_slabs(
    columns: np.ndarray, solution: Solution, backend: Backend, block: Block
) -> Iterator[np.ndarray]:
    xp, solution = backend.xp, solution.on(backend)
    for slab in slabs(block, columns, backend):
        z = solution.standardise(slab.x)
        explained, variance = solution.explained(z), solution.variance(z)
        fitted = explained + solution.y_origin
        if slab.offset is not None:
            fitted = fitted + slab.offset
        residual = (slab.target[:, 0] - solution.y_origin) - explained
        weight = xp.ones_like(fitted) if slab.weights is None else slab.weights
        leverage = weight * variance
        leverage = xp.where(leverage > FULL_LEVERAGE, 1.0, leverage)
        yield backend.to_host(xp.stack([fitted, residual, leverage, weight, variance]))


def _of_block(
    columns: np.ndarray, solution: Solution, backend: Backend, block: Block
) -> list[np.ndarray]:
    return list(_of_slabs(columns, solution, backend, block))


def _press_of_block(
    columns: np.ndarray, solution: Solution, backend: Backend, block: Block
) -> float:
    total = 0.0
    for _, residual, leverage, weight, _ in _of_slabs(columns, solution, backend, block):
        if (leverage == 1).any():  # the other rows say nothing about this one
            return np.inf
        error = np.sqrt(weight) * residual / (1 - leverage)
        total += float(error @ error)
    return total
