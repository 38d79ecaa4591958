"""A block of rows to a Factor, by the cheapest method that is accurate on it."""

import numpy as np

from gpusel.backend import NUMPY, Array, Backend
from gpusel.inputs.design.rows import Block
from gpusel.kernels.small_block import TRIANGULATE
from gpusel.pieces import cut
from gpusel.reduction.decompositions import Reflection
from gpusel.reduction.factor import Factor, compress
from gpusel.reduction.gram import Reduced, reduce_by_gram
from gpusel.reduction.slabs import Slabs, near_means

# Below this many cells a Householder QR takes no time worth saving.
_SMALL_BLOCK = 20_000


def reduce_block(block: Block, intercept: bool, backend: Backend) -> Factor:
    """The Factor of one block, or of each problem in a stack.

    A small block goes to a kernel, and a tall one to Cholesky's method. Householder's QR takes the
    rest, and whatever those two find that they cannot do accurately.
    """
    xp = backend.xp
    x = block.x
    y = block.target
    weights = block.weights
    rows, p = x.shape[-2:]
    is_small = x.size + y.size < _SMALL_BLOCK
    if is_small and y.shape == (rows, 1) and rows > p + 1 and backend == NUMPY:
        factor = _by_kernel(x, y, weights, intercept)
        if factor is not None:
            return factor
    origin = xp.concatenate([near_means(xp, part, weights, intercept) for part in (x, y)], axis=-1)
    slabs = Slabs(backend, x, y, weights, origin, intercept)

    reduced = None
    # Tall means over twice as many rows as columns, with the constant.
    if rows > 2 * (p + 1) and not is_small:
        # The squares are X'X, its Cholesky factor, the inverse of that, and their scaled copies.
        slabs.check_memory(slabs=1, squares=6)
        reduced = reduce_by_gram(slabs)
    if reduced is None:
        reduced = _by_householder(slabs)
    return as_factor(reduced, origin, rows, weights, intercept, backend)


def as_factor(
    reduced: Reduced,
    origin: Array,
    rows: int,
    weights: Array | None,
    intercept: bool,
    backend: Backend,
) -> Factor:
    """The Factor, from a QR of the rows √weight · [1, x - origin, y - origin].

    `origin` is (..., p + k), and `weights` is (..., rows).
    """
    xp = backend.xp
    root, qty, residual = reduced
    if weights is None:
        sum_weights = xp.full(root.shape[:-2], float(rows))
        n = sum_weights
        sum_log_weights = xp.zeros(root.shape[:-2])
    else:
        sum_weights = weights.sum(axis=-1)
        n = (weights > 0).sum(axis=-1)
        sum_log_weights = xp.log(xp.where(weights > 0, weights, 1.0)).sum(axis=-1)
    centre = xp.zeros(origin.shape)
    if intercept and rows:  # the constant came first, so its row is a multiple of the means
        pivot = root[..., 0, :1]
        first_row = xp.concatenate([root[..., 0, 1:], qty[..., 0, :]], axis=-1)
        centre = first_row / xp.where(pivot != 0, pivot, 1.0)
    if intercept:  # without the constant's row and column, the rest is centred
        root = root[..., 1:, 1:]
        qty = qty[..., 1:, :]
    return Factor(
        root,
        qty,
        residual,
        n.astype(np.int64),
        sum_weights,
        sum_log_weights,
        origin,
        centre,
        intercept,
        backend,
    )


def reflect_constant(backend: Backend, rows: Array) -> None:
    """Reflect rows (..., n, columns) in place, so that the first column is 0 below the first row.

    The first column is the constant, so the other rows are then centred. The cross-product stays
    the same.
    """
    reflection = Reflection.onto_first_axis(backend.xp, rows[..., :1])
    multiples = reflection.multiples(rows)
    for some in cut(rows.shape[-2], multiples.size, backend.block_cells()):
        rows[..., some, :] -= reflection.v[..., some, :] * multiples


def _by_kernel(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray | None, intercept: bool
) -> Factor | None:
    """The Factor of a small x (rows, p) and y (rows, 1), in one call of a kernel.

    It is None if the kernel declines the data, and the caller then uses array code.
    """
    rows, p = x.shape
    # The kernel's triangle is that of [1, x, y], so the response is its last column.
    y_start = int(intercept) + p
    origin = np.zeros(p + 1)
    triangle = np.zeros((y_start + 1, y_start + 1))
    scratch = np.empty((y_start + 1, rows))
    # An empty array tells the kernel that there are no weights.
    own_weights = np.zeros(0) if weights is None else weights.copy()
    if not TRIANGULATE(x.copy(), y.copy(), own_weights, origin, scratch, triangle):
        return None
    reduced = Reduced(
        root=triangle[:y_start, :y_start],
        qty=triangle[:y_start, y_start:],
        residual=triangle[y_start, y_start:] ** 2,
    )
    return as_factor(reduced, origin, rows, weights, intercept, NUMPY)


def _by_householder(slabs: Slabs) -> Reduced:
    """Reduce the slabs by Householder's QR, which is accurate at any collinearity.

    Each slab is put below the triangle of those before it, and the two are reduced together.
    """
    xp = slabs.backend.xp
    y_start = slabs.y_start
    rows, p = slabs.x.shape[-2:]
    if rows <= p:
        slabs.check_memory(slabs=1, squares=0)
    else:  # a QR makes three more copies of a slab
        slabs.check_memory(slabs=4, squares=1)
    if rows <= y_start:
        return _of_wide_rows(slabs)

    kept: Array = None
    residual: Array = 0.0
    for slab in slabs:
        stacked = slab if kept is None else xp.concatenate([kept, slab], axis=-2)
        root, qty, left = compress(xp, stacked[..., :y_start], stacked[..., y_start:])
        kept = xp.concatenate([root, qty], axis=-1)
        residual = residual + left
    return Reduced(kept[..., :y_start], kept[..., y_start:], residual)


def _of_wide_rows(slabs: Slabs) -> Reduced:
    """Reduce data that has no more rows than columns, which needs no QR.

    Such rows are a root already. With an intercept, one reflection centres them.
    """
    (slab,) = slabs
    # `x_start` is 1 if there is an intercept. Without any rows there is nothing to centre.
    if slabs.x_start and slab.shape[-2]:
        reflect_constant(slabs.backend, slab)
    y = slab[..., slabs.y_start :]
    residual = slabs.backend.xp.zeros(y.shape[:-2] + y.shape[-1:])
    return Reduced(slab[..., : slabs.y_start], y, residual)
