"""Many responses on one design: that is factored once, and they pass through in pieces."""

import numpy as np

from gpusel.backend import NUMPY, Backend
from gpusel.inputs.design.rows import Block
from gpusel.parallel import thread_map
from gpusel.reduction.blocks import as_factor, near_means
from gpusel.reduction.factor import Factor

_MOST_UPLOADED_CELLS = 1 << 23
# With fewer responses in a piece, the time would go to reading Q.
_FEWEST_RESPONSES = 64
_TASK_PIECES = 8  # a piece fits the cache, but is too little work to hand to a thread
_TALLEST_ON_HOST = 1 << 13
_SAMPLED_ROWS = 16  # for a point near each mean, so that the responses are read only once
# A difference of two sums of squares loses eps times this, far less than the width of a tie.
_MOST_CANCELLATION = 100


def has_many_responses(block: Block, backend: Backend) -> bool:
    """Whether a stack is one design with so many responses that `reduce_responses` gains."""
    (layers, rows, p), count = block.x.shape, block.y.shape[-1]
    fits = rows > p + 1 and (backend != NUMPY or rows <= _TALLEST_ON_HOST)
    return layers == 1 and fits and count > 2 * max(p + 1, _piece(rows, backend))


def _piece(rows: int, backend: Backend) -> int:
    cells = min(backend.block_cells(), _MOST_UPLOADED_CELLS)
    return max(cells // rows, _FEWEST_RESPONSES if backend == NUMPY else 1)


def reduce_responses(block: Block, intercept: bool, backend: Backend, threads: int) -> Factor:
    """The Factor of a stack of one design, whose rows may be on the host.

    Nothing here waits for a GPU, so the host copies the next piece while the GPU projects this one.
    """
    xp, (_, rows, p), count = backend.xp, block.x.shape, block.y.shape[-1]
    x = backend.asarray(block.x)
    weights, offset = (None if part is None else backend.asarray(part) for part in block[2:])
    scale = 1.0 if weights is None else xp.sqrt(weights[0, :, None])
    origin = xp.empty((1, p + count))
    origin[:, :p] = near_means(xp, x, weights, intercept)
    columns = xp.concatenate([xp.ones((rows, int(intercept))), x[0] - origin[:, :p]], axis=1)
    q, root = xp.linalg.qr(columns * scale)
    # Each response's row is contiguous, as a search reads it.
    qty, residual = xp.empty((1, count, len(root))), xp.empty((1, count))

    def project(some: slice) -> None:
        with np.errstate(over="ignore", invalid="ignore"):  # `faults` finds what overflows
            y = Block(x, backend.asarray(block.y[..., some]), offset=offset).target
            sample = y[:, :: -(-rows // _SAMPLED_ROWS)] if weights is None else y
            origin[:, p:][:, some] = near = near_means(xp, sample, weights, intercept)
            left = y[0] - near
            if weights is not None:
                left *= scale
            qty[0, some] = along = left.T @ q
            if backend == NUMPY:  # a difference mostly does; a GPU would wait for the test
                total = np.einsum("ij,ij->j", left, left)
                residual[0, some] = total - np.einsum("ij,ij->i", along, along)
                if (residual[0, some] > total / _MOST_CANCELLATION).all():
                    return
            left -= q @ along.T
            left *= left
            residual[0, some] = left.sum(axis=0)

    step = _piece(rows, backend)
    pieces = [slice(start, start + step) for start in range(0, count, step)]
    tasks = [pieces[start : start + _TASK_PIECES] for start in range(0, len(pieces), _TASK_PIECES)]
    # On a GPU, another thread would have another device and stream.
    threads = threads if backend == NUMPY else 1
    list(thread_map(lambda task: list(map(project, task)), tasks, threads))
    qty = qty.swapaxes(1, 2)
    return as_factor(root[None], qty, residual, origin, rows, weights, intercept, backend)
