"""Rows to a Factor, by the cheapest method that is accurate on them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpusel.backend import Array, Backend
from gpusel.errors import InputError, listed
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.rows import Block
from gpusel.reduction.factor import Factor, compress
from gpusel.reduction.lost_terms import lost_terms
from gpusel.rounding import LARGEST_LENGTH, LARGEST_SQUARE_SUM, LEAST_LENGTH, LEAST_SQUARE_SUM

# A Gram matrix loses eps times this variance inflation, which must stay near the width of a tie.
_MOST_INFLATION = 1e4
# Up to here one Cholesky factor is good enough to precondition a second pass (CholeskyQR2).
_MOST_INFLATION_TWICE = 1e12
# Below this many cells a Householder QR takes no time worth saving.
_FEWEST_CELLS = 20_000

NO_ROWS = "There are no rows to fit: none is complete with a positive weight."
OUT_OF_RANGE = (
    "The response's sum of squares does not fit in float64. Change its units, so that its values "
    "lie between 1e-150 and 1e150."
)


def out_of_range(y_length: np.ndarray) -> np.ndarray:
    return ~(y_length < LARGEST_LENGTH) | ((y_length > 0) & (y_length < LEAST_LENGTH))


def reduce_design(design: Design) -> Factor:
    """The Factor of all the rows, checked for what no model can be fitted to."""
    reduce = partial(reduce_block, intercept=design.intercept, backend=design.backend)
    factor = labelled(design.rows.map_reduce(reduce, Factor.merge), design)
    if int(factor.n) == 0:
        raise InputError(NO_ROWS)
    length = design.backend.to_host(factor.y_length)
    if out_of_range(length).any():
        raise InputError(OUT_OF_RANGE)
    if not length.all():
        names = listed(
            name for name, spread in zip(design.responses, length, strict=True) if not spread
        )
        raise InputError(
            f"The response {names} is constant over the {int(factor.n)} row(s) used, so there "
            "is nothing to explain. Choose another response, or give more rows."
        )

    def again(*functions: Any) -> Any:
        design.rows.check_replay("a power or product that looks aliased")
        return design.rows.map_reduce(*functions)

    refuse_lost_terms(design, factor, again)
    return factor


def refuse_lost_terms(design: Design, factor: Factor, map_reduce: Any, where: str = "") -> None:
    """Raise if a Factor, or any in a stack, has lost a term to rounding."""
    if design.powers is not None:
        for message in filter(
            None, lost_terms(design.powers, factor, map_reduce, reduce_block).flat
        ):
            raise InputError(where + message)


def labelled(factor: Factor, design: Design) -> Factor:
    """The Factor with what tells its columns from those of another search."""
    coding = design.coding
    learned = [getattr(coding, name, None) for name in ("levels", "learned")]
    origins = None if design.shift is None else design.shift.origins
    text = f"{coding.formula([])} {_plain([*learned, origins])}"
    return replace(factor, columns=(*design.terms.column_names, text))


def _plain(value: Any) -> Any:
    """Nested objects as lists of plain values, whose text has every digit."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, dict):
        return [_plain(each) for each in value.values()]
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if hasattr(value, "tck"):  # a spline of SciPy's
        return _plain(value.tck)
    return _plain(vars(value)) if hasattr(value, "__dict__") else value


def reduce_block(block: Block, intercept: bool, backend: Backend) -> Factor:
    """The Factor of one block, or of each problem in a stack."""
    xp, weights = backend.xp, block.weights
    x, y = block.x, block.target
    rows, p = x.shape[-2:]
    if weights is None:
        n = sum_weights = xp.full(x.shape[:-2], float(rows))
        sum_log_weights = xp.zeros(x.shape[:-2])
    else:
        n, sum_weights = (weights > 0).sum(axis=-1), weights.sum(axis=-1)
        sum_log_weights = xp.log(xp.where(weights > 0, weights, 1.0)).sum(axis=-1)
    origin = xp.concatenate([_origin(xp, part, weights, intercept) for part in (x, y)], axis=-1)
    slabs = _Slabs(backend, x, y, weights, origin, intercept)

    reduced = None
    if rows > 2 * (p + 1) and x.size + y.size >= _FEWEST_CELLS:
        reduced = _by_gram(xp, slabs)
    root, qty, residual = reduced or _by_householder(xp, slabs)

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


def _origin(xp: Any, values: Array, weights: Array | None, intercept: bool) -> Array:
    """A point near the means. It need not be exact, so a sample of the rows will do."""
    if not intercept or values.shape[-2] == 0:
        return xp.zeros(values.shape[:-2] + values.shape[-1:])
    if weights is None:
        sample = values[..., :: max(1, values.shape[-2] // 256), :]
        return sample.sum(axis=-2) / sample.shape[-2]
    total = weights.sum(axis=-1, keepdims=True)
    return ((weights / xp.where(total > 0, total, 1.0))[..., None, :] @ values)[..., 0, :]


class _Slabs:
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


def _by_householder(xp: Any, slabs: _Slabs) -> tuple[Array, Array, Array]:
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
        _reflect_constant(slabs.backend, kept)
    return kept[..., :split], kept[..., split:], residual


def _reflect_constant(backend: Backend, rows: Array) -> None:
    """Gather the first column, which is not negative, in the first row."""
    xp, mirror = backend.xp, rows[..., :1].copy()
    length = xp.sqrt((mirror * mirror).sum(axis=-2, keepdims=True))
    mirror[..., :1, :] += length
    scale = length * mirror[..., :1, :]
    along = (mirror.swapaxes(-1, -2) @ rows) / xp.where(scale > 0, scale, 1.0)
    step = max(backend.block_cells() // along.size, 1)
    for start in range(0, rows.shape[-2], step):
        rows[..., start : start + step, :] -= mirror[..., start : start + step, :] * along


def _by_gram(xp: Any, slabs: _Slabs) -> tuple[Array, Array, Array] | None:
    """Cholesky of the Gram matrix, once or twice; None where that would lose digits."""
    with np.errstate(all="ignore"):
        first = _cholesky(xp, slabs, slabs.split)
        if first is None or first[3] <= _MOST_INFLATION:
            return first and first[:3]
        root, qty, _, inflation = first
        if not inflation <= _MOST_INFLATION_TWICE or slabs.x.ndim > 2:
            return None
        second = _cholesky(xp, _whitened(slabs, root, qty), slabs.split)
    if second is None or not second[3] <= _MOST_INFLATION:
        return None
    return second[0] @ root, second[0] @ qty + second[1], second[2]


def _whitened(slabs: _Slabs, root: Array, qty: Array) -> Iterator[Array]:
    """The slabs with nearly orthonormal columns, and residuals for responses."""
    for slab in slabs:
        x, y = slab[:, : slabs.split], slab[:, slabs.split :]
        x[...] = slabs.backend.solve_triangular(root, x.T, "T").T
        y -= x @ qty
        yield slab


def _cholesky(xp: Any, slabs: Any, split: int) -> tuple[Array, Array, Array, float] | None:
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
