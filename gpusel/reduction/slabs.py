"""A block's rows as a QR takes them, made a few at a time so that X is never copied whole."""

from collections.abc import Iterator
from math import prod
from types import ModuleType

from gpusel.backend import NUMPY, Array, Backend
from gpusel.memory import check_columns
from gpusel.pieces import piece_length, slices

_SAMPLED_ROWS = 256
_FEWEST_ROWS = 256
# Each slab is merged with a triangle, which must be a small part of the work.
_ROWS_PER_COLUMN = 8


def near_means(xp: ModuleType, values: Array, weights: Array | None, intercept: bool) -> Array:
    """(..., columns): a point near the means of values (..., rows, columns); 0 without intercept.

    It need not be exact, so a sample of the rows will do if they have no weights.
    """
    rows = values.shape[-2]
    if not intercept or rows == 0:
        return xp.zeros(values.shape[:-2] + values.shape[-1:])
    if weights is None:
        stride = max(1, rows // _SAMPLED_ROWS)
        sample = values[..., ::stride, :]
        return sample.sum(axis=-2) / sample.shape[-2]
    total = weights.sum(axis=-1, keepdims=True)
    shares = weights / xp.where(total > 0, total, 1.0)
    return (shares[..., None, :] @ values)[..., 0, :]


class Slabs:
    """The rows √weight · [1, x - origin, y - origin], in runs of `height` rows.

    `x` is (..., rows, p), `y` is (..., rows, k), `weights` is (..., rows), and `origin` is
    (..., p + k). The column of ones is there only with an intercept.
    """

    def __init__(
        self,
        backend: Backend,
        x: Array,
        y: Array,
        weights: Array | None,
        origin: Array,
        intercept: bool,
    ) -> None:
        self.backend = backend
        self.x = x
        self.y = y
        self.weights = weights
        self.origin = origin[..., None, :]
        self.x_start = int(intercept)
        """The column of a slab at which x starts."""
        self.y_start = self.x_start + x.shape[-1]
        self.width = self.y_start + y.shape[-1]
        fewest_rows = max(_ROWS_PER_COLUMN * self.y_start, _FEWEST_ROWS)
        self.height = piece_length(self.width, backend.block_cells(), fewest_rows)

    def check_memory(self, slabs: int, squares: int) -> None:
        """Raise an error unless the host has the memory for a reduction of these rows.

        Beside the rows, that needs `slabs` copies of a slab, and `squares` matrices of width ×
        width.
        """
        if self.backend != NUMPY:
            return
        *batch, rows, p = self.x.shape
        # Everything is counted in rows of `width` numbers, and each number takes 8 bytes.
        held_rows = rows + slabs * min(rows, self.height) + squares * self.width
        check_columns(8 * prod(batch) * held_rows * self.width, rows, p)

    def __iter__(self) -> Iterator[Array]:
        """Each slab (..., height, width), which the next overwrites. There is at least one."""
        xp = self.backend.xp
        *batch, rows, p = self.x.shape
        # The buffer gets the same order in memory as x, so that copying runs straight through both.
        is_by_column = self.x.ndim == 2 and self.x.strides[0] < self.x.strides[1]
        shape = (*batch, min(rows, self.height), self.width)
        buffer = xp.empty(shape, order="F" if is_by_column else "C")
        if rows == 0:
            yield buffer
        for part in slices(rows, self.height):
            slab = buffer[..., : part.stop - part.start, :]
            slab[..., : self.x_start] = 1.0
            x_part = slab[..., self.x_start : self.y_start]
            y_part = slab[..., self.y_start :]
            xp.subtract(self.x[..., part, :], self.origin[..., :p], out=x_part)
            xp.subtract(self.y[..., part, :], self.origin[..., p:], out=y_part)
            if self.weights is not None:
                slab *= xp.sqrt(self.weights[..., part, None])
            yield slab
