"""A lane's packed triangles, and its path through the subsets.

There is one buffer for each width. Including a column strips a triangle's first row, and what is
left is the end of the same buffer; so only an exclusion writes anything. A triangle's corner is
kept squared: it is the RSS with all its columns, or infinite for an invalid model.

The last two columns are decided in registers. Bit b of `path` is set if the column b + 3 from
the end is excluded, and a leading bit stands for the root.
"""

from math import inf
from typing import Any

from gpusel.kernels.lanes import if_less, load, root, store
from gpusel.kernels.suffixes import NEGLIGIBLE, triangle_cells


def latest(path: int) -> int:
    """The width of the buffer that the path's last exclusion wrote."""
    width = 3
    while path & 1 == 0:
        path >>= 1
        width += 1
    return width


def rows_at(buffer: int, width: int) -> int:
    """Where the last `width` rows of a buffer start."""
    return triangle_cells(buffer) - width * (width + 1) // 2


def take_root(work: Any, slot: int, triangles: Any, prefix: int, width: int) -> None:
    at = rows_at(width, width)
    for row in range(width):
        for column in range(row, width):
            store(work, at, slot, load(triangles, row * width + column, prefix))
            at += 1
    corner = load(work, at - 1, slot)
    store(work, at - 1, slot, corner * corner)


def corner_of(work: Any, slot: int, buffer: int, width: int, floor: float) -> Any:
    """The corner of a buffer's last rows; infinite if a column that was stripped added nothing."""
    corner = load(work, triangle_cells(buffer) - 1, slot)
    for stripped in range(width + 1, buffer + 1):
        pivot = load(work, rows_at(buffer, stripped), slot)
        corner = if_less(floor, pivot * pivot, corner, inf)
    return corner


def exclude(work: Any, slot: int, buffer: int, width: int, floor: float) -> None:
    """Fill the buffer of this width from a triangle one wider, without that one's first column.

    Givens rotations sweep the spare row down. It waits in the next row to be written.
    """
    spare = rows_at(buffer, width + 1) + 1
    below = spare + width
    target = rows_at(width, width)
    for count in range(width, 1, -1):
        a, b = load(work, spare, slot), load(work, below, slot)
        length = root(a * a + b * b)
        inverse = if_less(NEGLIGIBLE, length, 1.0 / length, 0.0)
        cos, sin = if_less(NEGLIGIBLE, length, a * inverse, 1.0), b * inverse
        store(work, target, slot, length)
        for j in range(1, count):
            a, b = load(work, spare + j, slot), load(work, below + j, slot)
            store(work, target + j, slot, cos * a + sin * b)
            store(work, target + count + j - 1, slot, cos * b - sin * a)
        below += count
        target += count
        spare = target
    left = load(work, target, slot)
    store(work, target, slot, left * left + corner_of(work, slot, buffer, width + 1, floor))


def last_rows(work: Any, slot: int, buffer: int) -> Any:
    """The rows (a, b, u) and (c, v) of the last two columns and the response."""
    at = rows_at(buffer, 3)
    a, b, u = load(work, at, slot), load(work, at + 1, slot), load(work, at + 2, slot)
    return a, b, u, load(work, at + 3, slot), load(work, at + 4, slot)


def last_four(work: Any, slot: int, buffer: int, floor: float) -> Any:
    """The RSS with neither of the last two columns, with the first, the second, and both."""
    a, b, u, c, v = last_rows(work, slot, buffer)
    corner = corner_of(work, slot, buffer, 3, floor)
    with_first = if_less(floor, a * a, corner, inf)
    square, cross = b * b + c * c, b * v - c * u
    second = if_less(floor, square, corner + cross * cross / square, inf)
    both = if_less(floor, c * c, with_first, inf)
    return corner + v * v + u * u, with_first + v * v, second, both
