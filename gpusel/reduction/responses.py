"""Many responses on one design: that is factored once, and they pass through in pieces."""

import math

import numpy as np

from gpusel.backend import NUMPY, Array, Backend
from gpusel.inputs.design.rows import Block
from gpusel.parallel import thread_map
from gpusel.pieces import large_room, piece_length, slices
from gpusel.reduction.blocks import as_factor
from gpusel.reduction.decompositions import qr
from gpusel.reduction.factor import Factor
from gpusel.reduction.gram import Reduced
from gpusel.reduction.slabs import near_means

# With fewer responses in a piece, the time would go to reading Q.
_FEWEST_RESPONSES = 64
_TASK_PIECES = 8  # a piece fits the cache, but is too little work to hand to a thread
_TALLEST_ON_HOST = 1 << 13
_SAMPLED_ROWS = 16  # for a point near each mean, so that the responses are read only once
# A difference of two sums of squares loses eps times this, far less than the width of a tie.
_MOST_CANCELLATION = 100


def has_many_responses(block: Block, backend: Backend) -> bool:
    """Whether a stack is one design with so many responses that `reduce_responses` gains."""
    designs, rows, p = block.x.shape
    # With no more rows than columns, the constant among them, there is nothing to reduce.
    if designs > 1 or rows <= p + 1:
        return False
    if backend == NUMPY and rows > _TALLEST_ON_HOST:
        return False
    # It gains once the responses are over twice as many as the columns, and fill over two pieces.
    return block.y.shape[-1] > 2 * max(p + 1, _responses_in_piece(rows, backend))


def reduce_responses(block: Block, intercept: bool, backend: Backend, threads: int) -> Factor:
    """The Factor of a stack of one design, with x (1, rows, p) and y (1, rows, responses).

    The rows may be on the host. Nothing here waits for a GPU, so the host copies the next piece
    while the GPU projects this one.
    """
    xp = backend.xp
    _, rows, count = block.y.shape
    x = backend.asarray(block.x)
    weights = None if block.weights is None else backend.asarray(block.weights)
    offset = None if block.offset is None else backend.asarray(block.offset)
    root_weights = 1.0 if weights is None else xp.sqrt(weights[0, :, None])

    x_origin = near_means(xp, x, weights, intercept)
    constant = xp.ones((rows, int(intercept)))
    q, root = qr(xp, xp.concatenate([constant, x[0] - x_origin], axis=1) * root_weights)

    y_origin = xp.empty((1, count))
    qty = xp.empty((1, count, len(root)))  # each response's row is contiguous, as a search reads it
    residual = xp.empty((1, count))
    stride = math.ceil(rows / _SAMPLED_ROWS) if weights is None else 1

    def project(pieces: list[slice]) -> None:
        """Fill in the origin, Q'y and the residual of the responses in these slices."""
        for some in pieces:
            with np.errstate(over="ignore", invalid="ignore"):  # `faults` finds what overflows
                y = Block(x, backend.asarray(block.y[..., some]), offset=offset).target
                y_origin[:, some] = near_means(xp, y[:, ::stride], weights, intercept)
                moved = y[0] - y_origin[:, some]
                if weights is not None:
                    moved *= root_weights
                qty[0, some], residual[0, some] = _projected(backend, q, moved)

    pieces = list(slices(count, _responses_in_piece(rows, backend)))
    tasks = [pieces[some] for some in slices(len(pieces), _TASK_PIECES)]
    # On a GPU, another thread would have another device and stream.
    list(thread_map(project, tasks, threads if backend == NUMPY else 1))
    reduced = Reduced(root[None], qty.swapaxes(1, 2), residual)
    origin = xp.concatenate([x_origin, y_origin], axis=1)
    return as_factor(reduced, origin, rows, weights, intercept, backend)


def _responses_in_piece(rows: int, backend: Backend) -> int:
    """How many responses of this many rows are projected at once."""
    fewest = _FEWEST_RESPONSES if backend == NUMPY else 1
    return piece_length(rows, large_room(backend.block_cells()), fewest)


def _projected(backend: Backend, q: Array, y: Array) -> tuple[Array, Array]:
    """y'Q (k, r) and the residual sums of squares (k,) of y (rows, k), which is used up."""
    along = y.T @ q
    if backend == NUMPY:
        # |y|² - |Q'y|² saves a product, and is mostly accurate. A GPU would wait for the test.
        total = np.einsum("ij,ij->j", y, y)
        residual = total - np.einsum("ij,ij->i", along, along)
        if (residual > total / _MOST_CANCELLATION).all():
            return along, residual
    y -= q @ along.T
    y *= y
    return along, y.sum(axis=0)
