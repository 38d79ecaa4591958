"""QR, SVD and eigenvalues of a matrix, or of each matrix in a stack, on either back end.

NumPy loops over a stack in C. CuPy loops in Python, with calls to cuSOLVER for each matrix, in
every QR and in an SVD of over 32 rows or columns. So array code calls these functions in place of
`xp.linalg`. They give the same results, and on a GPU they take a stack's matrices together.
"""

from collections.abc import Callable
from math import prod
from types import ModuleType
from typing import NamedTuple

import numpy as np

from gpusel.backend import Array, Backend
from gpusel.pieces import cut, large_room

# CuPy's loop is left alone if it is short, or if each matrix is work enough for a GPU.
_FEW_MATRICES = 8
_LARGE_MATRIX = 1 << 18  # cells
# cuSOLVER's batched Jacobi methods work on tiles of this order. Its SVD takes only one tile.
_TILE = 32


def triangle(xp: ModuleType, matrices: Array) -> Array:
    """R of the QR decomposition: (..., m, n) gives (..., min(m, n), n)."""
    if not _would_loop(xp, matrices):
        return xp.linalg.qr(matrices, mode="r")
    return _householder(xp, matrices)[1]


def qr(xp: ModuleType, matrices: Array) -> tuple[Array, Array]:
    """Q (..., m, r) and R (..., r, n), where r = min(m, n). Q is orthonormal at any rank."""
    if not _would_loop(xp, matrices):
        return xp.linalg.qr(matrices)
    reflections, upper = _householder(xp, matrices)
    # Q is the reflections, from the last to the first, applied to the identity's first columns.
    q = xp.zeros((*matrices.shape[:-1], len(reflections)))
    q += xp.eye(*q.shape[-2:])
    for j in reversed(range(len(reflections))):
        reflections[j].apply(q[..., j:, j:])
    return q, upper


def svd(backend: Backend, matrices: Array) -> tuple[Array, Array, Array]:
    """U (..., m, r), the falling singular values (..., r) and V' (..., r, n), r = min(m, n)."""
    xp = backend.xp
    rows, columns = matrices.shape[-2:]
    if not _would_loop(xp, matrices):
        return xp.linalg.svd(matrices, full_matrices=False)
    if max(rows, columns) <= _TILE:
        return _in_pieces(backend, lambda some: xp.linalg.svd(some, full_matrices=False), matrices)
    if rows < columns:
        right, singular, left = svd(backend, matrices.swapaxes(-1, -2))
        return left.swapaxes(-1, -2), singular, right.swapaxes(-1, -2)
    if rows > columns:
        q, upper = qr(xp, matrices)
        left, singular, right = svd(backend, upper)
        return q @ left, singular, right
    # No batched method takes these squares, so they go to LAPACK in a single transfer.
    left, singular, right = np.linalg.svd(backend.to_host(matrices))
    return backend.asarray(left), backend.asarray(singular), backend.asarray(right)


def eigh(backend: Backend, matrices: Array) -> tuple[Array, Array]:
    """The rising eigenvalues (..., n) and the eigenvectors (..., n, n) of symmetric matrices."""
    xp = backend.xp
    if xp is np or matrices.ndim == 2:
        return xp.linalg.eigh(matrices)
    return _in_pieces(backend, xp.linalg.eigh, matrices)


class Reflection(NamedTuple):
    """The Householder reflection I - v v' / scale, for each matrix of a stack."""

    v: Array
    """(..., rows, 1)"""
    scale: Array
    """(..., 1, 1): half the squared length of v, or 1 where v is 0."""

    @classmethod
    def onto_first_axis(cls, xp: ModuleType, column: Array) -> "Reflection":
        """The one that gathers a column (..., rows, 1) in its first cell."""
        largest = abs(column).max(axis=-2, keepdims=True)
        v = column / xp.where(largest > 0, largest, 1.0)  # so no square overflows or underflows
        length = xp.sqrt((v * v).sum(axis=-2, keepdims=True))
        first = v[..., :1, :]
        first += xp.copysign(length, first)  # with this sign, nothing cancels
        scale = length * abs(first)
        return cls(v, xp.where(scale > 0, scale, 1.0))

    def multiples(self, columns: Array) -> Array:
        """(..., 1, n): how many times v the reflection takes from each of n columns."""
        return (self.v.swapaxes(-1, -2) @ columns) / self.scale

    def apply(self, columns: Array) -> None:
        """Reflect the columns (..., rows, n) in place."""
        columns -= self.v * self.multiples(columns)


def _householder(xp: ModuleType, matrices: Array) -> tuple[list[Reflection], Array]:
    """The reflections that make each matrix triangular, and R. Number j acts from row j down."""
    work = matrices.copy()
    steps = min(matrices.shape[-2:])
    reflections = []
    for j in range(steps):
        reflection = Reflection.onto_first_axis(xp, work[..., j:, j : j + 1])
        reflection.apply(work[..., j:, j:])
        reflections.append(reflection)
    return reflections, xp.triu(work[..., :steps, :])


def _would_loop(xp: ModuleType, matrices: Array) -> bool:
    """Whether CuPy would loop over these matrices in Python: many small ones, on a GPU."""
    if xp is np:
        return False
    *batch, rows, columns = matrices.shape
    return prod(batch) > _FEW_MATRICES and 0 < rows * columns <= _LARGE_MATRIX


def _in_pieces(
    backend: Backend, decompose: Callable[[Array], tuple[Array, ...]], matrices: Array
) -> tuple[Array, ...]:
    """Apply `decompose`, a batched Jacobi method, to a bounded number of matrices at a time.

    Its workspace has a whole tile for even the smallest matrix, and its size is a 32-bit integer,
    which overflows at two million matrices.
    """
    # The cells for one index of the first axis: its matrices, each of at least a tile's order.
    workspace = prod(matrices.shape[1:-2]) * max(*matrices.shape[-2:], _TILE) ** 2
    room = large_room(backend.block_cells())
    parts = [decompose(matrices[some]) for some in cut(len(matrices), workspace, room)]
    return tuple(backend.xp.concatenate(each) for each in zip(*parts, strict=True))
