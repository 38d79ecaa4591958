"""What a fitted model says of each of its rows. These take a further pass over the data.

Throughout, `columns` has the positions of a model's columns among the design's.
"""

import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from gpusel.backend import Backend
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.rows import Block
from gpusel.reduction.solutions import Solution
from gpusel.rounding import FULL_LEVERAGE

Result = TypeVar("Result")

COLUMNS = ("fitted", "residual", "leverage", "weight", "variance")
"""`variance` is that of the fitted value, over σ²."""
_FEWEST_SLAB_ROWS = 256


class HostRows(NamedTuple):
    """Some columns of all the rows, on the host."""

    x: np.ndarray
    """(rows, columns)"""
    target: np.ndarray
    """The response less any offset."""
    weights: np.ndarray


def row_statistics(design: Design, columns: np.ndarray, solution: Solution) -> np.ndarray:
    """(COLUMNS, rows): each statistic that `COLUMNS` names, for every row, on the host."""
    return np.hstack(map_slabs(design, columns, partial(_statistics, solution, design.backend)))


def press(design: Design, columns: np.ndarray, solution: Solution) -> float:
    """The weighted sum of squared leave-one-out errors, in bounded memory."""
    return sum(map_slabs(design, columns, partial(_press, solution, design.backend)))


def gathered(design: Design, columns: np.ndarray) -> HostRows:
    """A copy on the host of these columns of all the rows, with their response and weights."""
    parts = map_slabs(design, columns, partial(_on_host, design.backend))
    return HostRows(*map(np.concatenate, zip(*parts, strict=True)))


def map_slabs(
    design: Design, columns: np.ndarray, function: Callable[[Block], Result]
) -> list[Result]:
    """What a function gives for each of the `slabs` of all the rows. It must pickle, for Dask."""
    return design.rows.map_reduce(partial(_map, function, columns, design.backend), operator.add)


def slabs(block: Block, columns: np.ndarray, backend: Backend) -> Iterator[Block]:
    """Some columns of a block, a few rows at a time, so that X is never copied whole."""
    # A row has a cell for each column, and one for the response.
    height = max(backend.block_cells() // (len(columns) + 1), _FEWEST_SLAB_ROWS)
    for start in range(0, len(block.x), height):
        rows = slice(start, start + height)
        slab = Block(*[None if part is None else part[rows] for part in block])
        yield slab._replace(x=slab.x[:, columns])


def _map(
    function: Callable[[Block], Result], columns: np.ndarray, backend: Backend, block: Block
) -> list[Result]:
    """The function's result for each slab of one block, which is a task of `map_slabs`."""
    return [function(slab) for slab in slabs(block, columns, backend)]


def _on_host(backend: Backend, slab: Block) -> HostRows:
    """One slab's part of `gathered`. Without weights, each row gets the weight 1."""
    weights = np.ones(len(slab.x)) if slab.weights is None else backend.to_host(slab.weights)
    return HostRows(backend.to_host(slab.x), backend.to_host(slab.target[:, 0]), weights)


def _statistics(solution: Solution, backend: Backend, slab: Block) -> np.ndarray:
    """(COLUMNS, rows): each statistic that `COLUMNS` names, for one slab, on the host."""
    xp = backend.xp
    solution = solution.on(backend)
    z = solution.standardise(slab.x)
    explained = solution.explained(z)
    if slab.weights is not None and solution.dependencies.size:
        # A row of weight 0 may lie where no other does, as a new row may.
        explained = xp.where((slab.weights == 0) & solution.inestimable(z), np.nan, explained)
    fitted = explained + solution.y_origin
    if slab.offset is not None:
        fitted = fitted + slab.offset
    residual = (slab.target[:, 0] - solution.y_origin) - explained
    weight = xp.ones_like(fitted) if slab.weights is None else slab.weights
    variance = solution.variance(z)
    leverage = weight * variance
    # A leverage that is 1 but for rounding becomes exactly 1, which the other diagnostics test for.
    leverage = xp.where(leverage > FULL_LEVERAGE, 1.0, leverage)
    return backend.to_host(xp.stack([fitted, residual, leverage, weight, variance]))


def _press(solution: Solution, backend: Backend, slab: Block) -> float:
    """One slab's weighted sum of squared leave-one-out errors; infinite if a leverage is 1."""
    _, residual, leverage, weight, _ = _statistics(solution, backend, slab)
    if (leverage == 1).any():  # the other rows say nothing about this one
        return np.inf
    error = np.sqrt(weight) * residual / (1 - leverage)
    # A row of weight 0 may have a residual of NaN.
    error = error[weight > 0]
    return float(error @ error)
