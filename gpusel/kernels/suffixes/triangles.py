"""A lane's triangles, and its path through the subsets of a suffix's columns.

The columns are decided from the first to the last, each being included first and excluded second.
A triangle is the R of the columns that are still undecided and the response. Including its first
column strips its first row. Excluding it takes Givens rotations, and gives a triangle one narrower.

A lane has one buffer for each width, which holds a triangle row by row, and a buffer is named by
its width. What an inclusion leaves is the end of the same buffer, so only an exclusion writes
anything. A triangle's corner is kept squared: it is the RSS with all its columns, or infinite for
an invalid model.

The last two columns are decided in registers, so each `path` stands for four models. Bit b of a
path is set if the column b + 3 from the end is excluded, and a leading bit stands for the whole
suffix. So counting the paths upwards visits the subsets depth first.
"""

from math import inf
from typing import TypeAlias

from gpusel.kernels.lanes import Pack, if_less, load, root, store
from gpusel.kernels.signature import Floats2
from gpusel.kernels.suffixes import NEGLIGIBLE, triangle_cells

Triangles: TypeAlias = Floats2
"""(width × width, prefixes): each prefix's triangle, with the response last, flattened."""
Work: TypeAlias = Floats2
"""(cells, lanes): each lane's buffers, and then its sums. A lane's column is its `slot`."""


def buffer_of(path: int) -> int:
    """The width of the buffer that holds the triangle for a path through the suffix's subsets.

    That is the one that the path's last exclusion wrote, and so its lowest set bit tells. Bit 0
    excludes the third column from the end, which leaves two columns and the response.
    """
    width = 3
    while path & 1 == 0:
        path >>= 1
        width += 1
    return width


def rows_at(buffer: int, width: int) -> int:
    """The cell at which the last `width` rows start, of the triangle in a lane's `buffer`.

    Those rows are themselves a triangle: the one that is left when the earlier columns are
    included.
    """
    return triangle_cells(buffer) - width * (width + 1) // 2


def load_triangle(work: Work, slot: int, triangles: Triangles, prefix: int, width: int) -> None:
    """Start to enumerate the suffix of a prefix: copy its triangle to a lane's widest buffer.

    The triangle has this `width`, with the response last. The buffer gets its upper part, row by
    row, with the corner squared to make it an RSS.

    `slot` is the lane's column of `work`, and `prefix` is the prefix's column of `triangles`.
    """
    cell = rows_at(width, width)
    for row in range(width):
        for column in range(row, width):
            store(work, cell, slot, load(triangles, row * width + column, prefix))
            cell += 1
    corner = load(work, cell - 1, slot)
    store(work, cell - 1, slot, corner * corner)


def corner_of(work: Work, slot: int, buffer: int, width: int, floor: float) -> Pack:
    """The RSS with all columns of the triangle in a buffer, which is that triangle's corner.

    The columns before the last `width` rows have been included. If one of them has a squared pivot
    of at most `floor`, it added nothing to the rank. The model is then invalid, and the RSS
    infinite.
    """
    # The corner is the buffer's last cell, and each row's pivot is that row's first.
    corner = load(work, triangle_cells(buffer) - 1, slot)
    for included in range(width + 1, buffer + 1):
        pivot = load(work, rows_at(buffer, included), slot)
        corner = if_less(floor, pivot * pivot, corner, inf)
    return corner


def exclude(work: Work, slot: int, buffer: int, width: int, floor: float) -> None:
    """Delete the first column of a triangle, and write the result to the buffer of this `width`.

    The old one is the last width + 1 rows of `buffer`. Without its first column, its first row is
    one too many. Givens rotations fold that spare row into each of the rows below, and what is left
    of it at the end adds to the RSS. Meanwhile it waits in the next row that is to be written.
    """
    # These are cells: the first row without its first entry, the row below, and the row to write.
    spare = rows_at(buffer, width + 1) + 1
    below = spare + width
    target = rows_at(width, width)
    for row_length in range(width, 1, -1):
        # 1. Find the rotation that clears the spare row's first entry.
        a = load(work, spare, slot)
        b = load(work, below, slot)
        length = root(a * a + b * b)
        # If both entries are negligible, the rotation is the identity.
        inverse = if_less(NEGLIGIBLE, length, 1.0 / length, 0.0)
        cos = if_less(NEGLIGIBLE, length, a * inverse, 1.0)
        sin = b * inverse
        store(work, target, slot, length)

        # 2. Rotate the rest of the two rows.
        for j in range(1, row_length):
            a = load(work, spare + j, slot)
            b = load(work, below + j, slot)
            store(work, target + j, slot, cos * a + sin * b)
            # What is left of the spare row goes just after the row that is being written.
            store(work, target + row_length + j - 1, slot, cos * b - sin * a)
        below += row_length
        target += row_length
        spare = target

    residual = load(work, target, slot)
    # The corner is kept squared, and is infinite if an included pivot is at most `floor`.
    rss_before = corner_of(work, slot, buffer, width + 1, floor)
    store(work, target, slot, residual * residual + rss_before)


def last_rows(work: Work, slot: int, buffer: int) -> tuple[Pack, Pack, Pack, Pack, Pack]:
    """The entries a, b, u, c, v of the triangle in a buffer, for its last two columns:

        earlier  later  response
           a       b       u
                   c       v

    With the corner below them, they give the four models that the last two columns can make.
    """
    first = rows_at(buffer, 3)
    a = load(work, first, slot)
    b = load(work, first + 1, slot)
    u = load(work, first + 2, slot)
    c = load(work, first + 3, slot)
    v = load(work, first + 4, slot)
    return a, b, u, c, v


def last_four(work: Work, slot: int, buffer: int, floor: float) -> tuple[Pack, Pack, Pack, Pack]:
    """The RSS with neither of a triangle's last two columns, with the earlier, the later, and both.

    Their rows are (a, b, u) and (c, v), with the response last. With both, the RSS is the corner.
    Dropping the later adds v², dropping both adds u² + v², and dropping the earlier alone adds
    (bv − cu)² / (b² + c²). A model gets an infinite RSS if a squared pivot is at most `floor`.
    """
    a, b, u, c, v = last_rows(work, slot, buffer)
    corner = corner_of(work, slot, buffer, 3, floor)
    # The earlier column has the pivot a. The later has c beside it, and √(b² + c²) alone.
    corner_if_earlier = if_less(floor, a * a, corner, inf)
    square_of_later = b * b + c * c
    cross = b * v - c * u

    later = if_less(floor, square_of_later, corner + cross * cross / square_of_later, inf)
    both = if_less(floor, c * c, corner_if_earlier, inf)
    neither = corner + v * v + u * u
    earlier = corner_if_earlier + v * v
    return neither, earlier, later, both
