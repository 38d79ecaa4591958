"""A block of rows to a Factor, by the cheapest method that is accurate on it."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from gpusel.backend import NUMPY, Array, Backend
from gpusel.inputs.design.rows import Block
from gpusel.kernels.small_block import TRIANGULATE
from gpusel.memory import check_columns
from gpusel.reduction.factor import Factor, compress
from gpusel.rounding import LARGEST_SQUARE_SUM, LEAST_SQUARE_SUM

# A Gram matrix loses eps times this variance inflation, which must stay near the width of a tie.
MOST_INFLATION = 1e4
# Up to here one Cholesky factor is good enough to precondition a second pass (CholeskyQR2).
_MOST_INFLATION_TWICE = 1e12
# Below this many cells a Householder QR takes no time worth saving.
_FEWEST_CELLS = 20_000


def reduce_block(block: Block, intercept: bool, backend: Backend) -> Factor:
    """The Factor of one block, or of each problem in a stack."""
    xp, weights = backend.xp, block.weights
    x, y = block.x, block.target
    rows, p = x.shape[-2:]
    is_small = x.size + y.size < _FEWEST_CELLS
    if is_small and y.shape == (rows, 1) and rows > p + 1 and backend == NUMPY:
        factor = _of_small_block(x, y, weights, intercept)
        if factor is not None:
            return factor
    origin = xp.concatenate([near_means(xp, part, weights, intercept) for part in (x, y)], axis=-1)
    slabs = Slabs(backend, x, y, weights, origin, intercept)

    reduced = None
    if rows > 2 * (p + 1) and not is_small:
        slabs.check_memory(1, 6)
        reduced = _by_gram(xp, slabs)
    if reduced is None:  # wide rows are left as they came, and a QR copies the others thrice
        slabs.check_memory(*((1, 0) if rows <= p else (4, 1)))
    root, qty, residual = reduced or _by_householder(xp, slabs)
    return as_factor(root, qty, residual, origin, rows, weights, intercept, backend)


def _of_small_block(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray | None, intercept: bool
) -> Factor | None:
    """None if the block needs more care than the kernel takes."""
    rows, p = x.shape
    split = intercept + p
    origin = np.zeros(p + 1)
    triangle = np.zeros((split + 1, split + 1))
    given = np.zeros(0) if weights is None else weights.copy()
    if not TRIANGULATE(x.copy(), y.copy(), given, origin, np.empty((split + 1, rows)), triangle):
        return None
    root = triangle[:split, :split]
    qty = triangle[:split, split:]
    residual = triangle[split, split:] ** 2
    return as_factor(root, qty, residual, origin, rows, weights, intercept, NUMPY)


def as_factor(
    root: Array,
    qty: Array,
    residual: Array,
    origin: Array,
    rows: int,
    weights: Array | None,
    intercept: bool,
    backend: Backend,
) -> Factor:
    """The Factor, from a QR of the weighted rows [1, x - origin, y - origin]."""
    xp = backend.xp
    if weights is None:
        n = sum_weights = xp.full(root.shape[:-2], float(rows))
        sum_log_weights = xp.zeros(root.shape[:-2])
    else:
        n, sum_weights = (weights > 0).sum(axis=-1), weights.sum(axis=-1)
        sum_log_weights = xp.log(xp.where(weights > 0, weights, 1.0)).sum(axis=-1)
    centre = xp.zeros(origin.shape)
    if intercept and rows:  # the constant came first, so its row holds the means
        pivot = root[..., 0, :1]
        centre = xp.concatenate([root[..., 0, 1:], qty[..., 0, :]], axis=-1)
        centre = centre / xp.where(pivot != 0, pivot, 1.0)
    lead = int(intercept)
    return Factor(
        root[..., lead:, lead:],
        qty[..., lead:, :],
        residual,
        n.astype(np.int64),
        sum_weights,
        sum_log_weights,
        origin,
        centre,
        intercept,
        backend,
    )


def near_means(xp: Any, values: Array, weights: Array | None, intercept: bool) -> Array:
    """A point near the means. It need not be exact, so a sample of the rows will do."""
    if not intercept or values.shape[-2] == 0:
        return xp.zeros(values.shape[:-2] + values.shape[-1:])
    if weights is None:
        sample = values[..., :: max(1, values.shape[-2] // 256), :]
        return sample.sum(axis=-2) / sample.shape[-2]
    total = weights.sum(axis=-1, keepdims=True)
    return ((weights / xp.where(total > 0, total, 1.0))[..., None, :] @ values)[..., 0, :]


class Slabs:
    """The weighted rows [1, x - origin, y - origin], a few at a time, so X is never copied."""

    def __init__(
        self,
        backend: Backend,
        x: Array,
        y: Array,
        weights: Array | None,
        origin: Array,
        intercept: bool,
    ) -> None:
        self.backend, self.x, self.y, self.weights = backend, x, y, weights
        self.origin, self.lead = origin[..., None, :], int(intercept)
        self.split = self.lead + x.shape[-1]
        """Where the responses start."""
        self.width = self.split + y.shape[-1]
        self.height = max(backend.block_cells() // self.width, 8 * self.split, 256)

    def check_memory(self, slabs: int, squares: int) -> None:
        """Refuse unless the host has room for the rows, and so many slabs and square matrices."""
        if self.backend == NUMPY:
            rows, p = self.x.shape[-2:]
            cells = (rows + slabs * min(rows, self.height) + squares * self.width) * self.width
            check_columns(8 * prod(self.x.shape[:-2]) * cells, rows, p)

    def __iter__(self) -> Iterator[Array]:
        """Each slab is overwritten by the next."""
        xp, (rows, p) = self.backend.xp, self.x.shape[-2:]
        by_column = self.x.ndim == 2 and self.x.strides[0] < self.x.strides[1]
        shape = (*self.x.shape[:-2], min(rows, self.height), self.width)
        buffer = xp.empty(shape, order="F" if by_column else "C")
        for start in range(0, max(rows, 1), self.height):
            part = slice(start, start + self.height)
            slab = buffer[..., : min(self.height, rows - start), :]
            slab[..., : self.lead] = 1.0
            x_part, y_part = slab[..., self.lead : self.split], slab[..., self.split :]
            xp.subtract(self.x[..., part, :], self.origin[..., :p], out=x_part)
            xp.subtract(self.y[..., part, :], self.origin[..., p:], out=y_part)
            if self.weights is not None:
                slab *= xp.sqrt(self.weights[..., part, None])
            yield slab


def _by_householder(xp: Any, slabs: Slabs) -> tuple[Array, Array, Array]:
    split, residual = slabs.split, 0.0
    kept = None
    for slab in slabs:
        stacked = slab if kept is None else xp.concatenate([kept, slab], axis=-2)
        root, qty, left = compress(xp, stacked[..., :split], stacked[..., split:])
        untouched = kept is None and slab.shape[-2] <= split  # then it is the only slab
        kept = slab if untouched else xp.concatenate([root, qty], axis=-1)
        residual = residual + left
    assert kept is not None
    if slabs.lead and 0 < slabs.x.shape[-2] <= split:  # wide rows were left as they came
        reflect_constant(slabs.backend, kept)
    return kept[..., :split], kept[..., split:], residual


def reflect_constant(backend: Backend, rows: Array) -> None:
    """Gather the first column, which is not negative, in the first row."""
    xp, mirror = backend.xp, rows[..., :1].copy()
    length = xp.sqrt((mirror * mirror).sum(axis=-2, keepdims=True))
    mirror[..., :1, :] += length
    scale = length * mirror[..., :1, :]
    along = (mirror.swapaxes(-1, -2) @ rows) / xp.where(scale > 0, scale, 1.0)
    step = max(backend.block_cells() // along.size, 1)
    for start in range(0, rows.shape[-2], step):
        rows[..., start : start + step, :] -= mirror[..., start : start + step, :] * along


def _by_gram(xp: Any, slabs: Slabs) -> tuple[Array, Array, Array] | None:
    """Cholesky of the Gram matrix, once or twice; None where that would lose digits."""
    with np.errstate(all="ignore"):
        first = cholesky(xp, slabs, slabs.split)
        if first is None or first[3] <= MOST_INFLATION:
            return first and first[:3]
        root, qty, _, inflation = first
        if not inflation <= _MOST_INFLATION_TWICE or slabs.x.ndim > 2:
            return None
        second = cholesky(xp, _whitened(slabs, root, qty), slabs.split)
    if second is None or not second[3] <= MOST_INFLATION:
        return None
    return second[0] @ root, second[0] @ qty + second[1], second[2]


def _whitened(slabs: Slabs, root: Array, qty: Array) -> Iterator[Array]:
    """The slabs with nearly orthonormal columns, and residuals for responses."""
    for slab in slabs:
        x, y = slab[:, : slabs.split], slab[:, slabs.split :]
        x[...] = slabs.backend.solve_triangular(root, x.T, "T").T
        y -= x @ qty
        yield slab


def cholesky(xp: Any, slabs: Any, split: int) -> tuple[Array, Array, Array, float] | None:
    """The root, Q'y, the residual, and the largest variance inflation in any [X y]."""
    gram: Array = 0.0
    cross: Array = 0.0
    total: Array = 0.0
    for slab in slabs:
        x, y = slab[..., :split], slab[..., split:]
        if y.shape[-1] == 1:  # one product serves all three
            product = slab.swapaxes(-1, -2) @ slab
            gram, cross = gram + product[..., :split, :split], cross + product[..., :split, split:]
            total = total + product[..., split, split:]
        else:
            gram, cross = gram + x.swapaxes(-1, -2) @ x, cross + x.swapaxes(-1, -2) @ y
            total = total + xp.einsum("...ij,...ij->...j", y, y)
    squares = xp.diagonal(gram, axis1=-2, axis2=-1)
    in_range = (squares > LEAST_SQUARE_SUM) & (squares < LARGEST_SQUARE_SUM)
    if split == 0 or not bool(in_range.all()):
        return None
    scale = xp.sqrt(squares)[..., None]
    try:
        lower = xp.linalg.cholesky(gram / scale / scale.swapaxes(-1, -2))
    except np.linalg.LinAlgError:  # CuPy gives NaN instead, which fails the caller's test
        return None
    inverse = xp.linalg.inv(lower)
    qty = inverse @ (cross / scale)
    residual = total - (qty * qty).sum(axis=-2)
    beta = inverse.swapaxes(-1, -2) @ qty
    of_responses = (total + (beta * beta).sum(axis=-2)) / xp.abs(residual)
    inflation = xp.maximum((inverse * inverse).sum(axis=-2).max(), of_responses.max())
    return (lower * scale).swapaxes(-1, -2), qty, residual, float(inflation)
