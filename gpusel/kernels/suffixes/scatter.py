"""The kernel that sums the second moments of the models' coefficients, by prefix.

It walks as `weigh` does. Let u hold 1 and then, from the last column, each coefficient less its
`centre`. A buffer's sums are Σ weight σ², and then the lower triangle of Σ weight E[u u'], row by
row. The expectation adds each model's own covariance.
"""

from typing import Any

from gpusel.kernels.kernel import Kernel
from gpusel.kernels.lanes import if_less, load, spread, store
from gpusel.kernels.signature import Floats1, Floats2
from gpusel.kernels.suffixes import triangle_cells
from gpusel.kernels.suffixes.triangles import (
    exclude,
    last_four,
    last_rows,
    latest,
    rows_at,
    take_root,
)
from gpusel.kernels.suffixes.weigh import weight_of


def scatter(
    slot: int,
    stride: int,
    work: Floats2,
    triangles: Floats2,
    out: Floats2,
    columns: int,
    floor: float,
    par: Floats2,
    tilts: Floats1,
    n: int,
    least: float,
    factors: Floats2,
    centre: Floats1,
) -> None:
    """Fill `out` with the root's sums. With h columns, σ² is the RSS times factors[h, prefix]."""
    first, width = 1 << (columns - 2), columns + 1
    for prefix in range(slot, triangles.shape[1], stride):
        take_root(work, slot, triangles, prefix, width)
        held = columns - 2
        for path in range(first, 2 * first):
            buffer = latest(path)
            if path > first:
                source = latest(path & (path - 1))
                _gather(work, slot, width, buffer, source, centre)
                _substitute(work, slot, width, source, buffer, centre)
                exclude(work, slot, source, buffer, floor)
                held += buffer - 4
            neither, earlier, later, both = last_four(work, slot, buffer, floor)
            _, b, u, c, v = last_rows(work, slot, buffer)
            for lacks in range(2):  # the column before the last
                at, h, tilt = _sums(width, buffer), held + 1 - lacks, 4 * (path - first) + 2 * lacks
                without, within, square, product = earlier, both, c * c, c * v
                if lacks:
                    at = _sums(width, 2)
                    without, within = neither, later
                    square, product = square + b * b, product + b * u
                absent = weight_of(load(par, h, prefix) * tilts[tilt + 1], without, n, least)
                present = weight_of(load(par, h + 1, prefix) * tilts[tilt], within, n, least)
                noise = if_less(0.0, present, present * within * load(factors, h + 1, prefix), 0.0)
                other = if_less(0.0, absent, absent * without * load(factors, h, prefix), 0.0)
                inverse = if_less(0.0, present, 1.0 / square, 0.0)
                gap, moment = product * inverse - centre[1], absent * centre[1]
                store(work, at, slot, noise + other)
                store(work, at + 1, slot, absent + present)
                store(work, at + 2, slot, present * gap - moment)
                between = present * gap * gap + moment * centre[1]
                store(work, at + 3, slot, between + noise * inverse)
            _substitute(work, slot, width, buffer, 2, centre)
            _merge(work, slot, width, 2, buffer, centre)
        _gather(work, slot, width, width, width, centre)
        for cell in range(_cell(width, 0)):
            store(out, cell, prefix, load(work, _sums(width, width) + cell, slot))


def _sums(width: int, buffer: int) -> int:
    """Where a buffer's sums start, if the root has this width."""
    return triangle_cells(width) + buffer + triangle_cells(buffer - 1)


def _cell(i: int, j: int) -> int:
    """Where row i and column j of the triangle are among the sums."""
    return 1 + i * (i + 1) // 2 + j


def _gather(work: Any, slot: int, width: int, below: int, into: int, centre: Any) -> None:
    """The buffers narrower than `below` are finished: add each one's sums to its source's."""
    for buffer in range(3, below):
        _merge(work, slot, width, buffer, buffer + 1 if buffer + 1 < below else into, centre)


def _merge(work: Any, slot: int, width: int, buffer: int, into: int, centre: Any) -> None:
    """Add a buffer's sums to another's. Its models have 0 for the column that it excludes."""
    own, target, row = _sums(width, buffer), _sums(width, into), _cell(buffer, 0)
    for cell in range(row):
        _add(work, slot, target + cell, load(work, own + cell, slot))
    for j in range(buffer):
        _add(work, slot, target + row + j, load(work, own + _cell(j, 0), slot) * -centre[buffer])
    square = centre[buffer] * centre[buffer]
    _add(work, slot, target + row + buffer, load(work, own + 1, slot) * square)


def _add(work: Any, slot: int, cell: int, value: Any) -> None:
    store(work, cell, slot, load(work, cell, slot) + value)


def _substitute(work: Any, slot: int, width: int, buffer: int, column: int, centre: Any) -> None:
    """Extend a buffer's sums to this column from the end, which all its models hold.

    Its entry of u is steps · u, plus an error of its own that has the variance σ² / pivot².
    """
    at, row, steps = _sums(width, buffer), rows_at(buffer, column + 1), _sums(width, width + 1)
    inverse = if_less(0.0, load(work, at + 1, slot), 1.0 / load(work, row, slot), 0.0)
    rest = load(work, row + column, slot) - load(work, row, slot) * centre[column]
    for i in range(1, column):
        entry = load(work, row + column - i, slot)
        rest = rest - entry * centre[i]
        store(work, steps + i, slot, 0.0 - entry * inverse)
    store(work, steps, slot, rest * inverse)
    square = load(work, at, slot) * inverse * inverse
    for i in range(column):
        cross = spread(0.0)
        for j in range(column):
            moment = load(work, at + _cell(max(i, j), min(i, j)), slot)
            cross = cross + load(work, steps + j, slot) * moment
        store(work, at + _cell(column, i), slot, cross)
        square = square + load(work, steps + i, slot) * cross
    store(work, at + _cell(column, column), slot, square)


SCATTER = Kernel(scatter)
