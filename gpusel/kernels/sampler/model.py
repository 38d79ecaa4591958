"""The chain's current model, as a QR that terms enter and leave.

All steps are orthogonal, so nearly equal columns and nearly exact fits keep their digits. The
inner steps take single arrays, because a call copies every field of a tuple.
"""

from math import sqrt

from numpy import ndarray

from gpusel.kernels.lanes import LANES, at, load, spread, store
from gpusel.kernels.sampler import (
    COUNT,
    DIRECTION,
    LAST,
    PRODUCTS,
    SIZE,
    SQUARES,
    STEPS,
    WIDTH,
    Chain,
    Target,
)
from gpusel.rounding import RANK_TOLERANCE

# An updated sum of squares is summed afresh if it has fallen below this share of its source.
_CANCELLED = 1e-5


def refactor(target: Target, chain: Chain) -> None:
    """Make all that follows from `held` afresh, which ends any drift."""
    matrix, work, last = target.matrix, chain.work, target.matrix.shape[1] - 1
    for column in range(last + 1):
        chain.sums[SQUARES, column], chain.sums[PRODUCTS, column] = 0.0, 0.0
        chain.place[column] = -1
    for row in range(len(matrix)):
        for column in range(last + 1):
            work[row, column] = matrix[row, column]
        _count_row(work, chain.sums, last, row, 1.0)
    chain.tally[SIZE], chain.tally[WIDTH], chain.tally[COUNT], chain.tally[LAST] = 0, 0, 0, last
    for term in range(len(chain.held)):
        chain.needed[term] = 0
    for term in range(len(chain.held)):
        if chain.held[term]:
            chain.held[term] = False
            _flip_alone(target, chain, term)
    chain.tally[STEPS] = 0


def mark(target: Target, chain: Chain, term: int) -> None:
    """Flip a term in the lists that the rules read, but not in the QR."""
    chain.held[term] = not chain.held[term]
    for i in range(target.ancestor_starts[term], target.ancestor_starts[term + 1]):
        chain.needed[target.ancestors[i]] += 1 if chain.held[term] else -1


def flip(target: Target, chain: Chain, term: int) -> None:
    """Let a term enter or leave, and the hidden constant with it if need be."""
    _flip_alone(target, chain, term)
    constant = target.constant
    if constant >= 0 and chain.held[constant] != (chain.needed[constant] > 0):
        _flip_alone(target, chain, constant)


def is_regular(chain: Chain) -> bool:
    """Whether each held term has columns, and each of those adds to the rank."""
    return chain.tally[WIDTH] == chain.tally[SIZE]


def rss_with(work: ndarray, sums: ndarray, tally: ndarray, column: int) -> float:
    """The RSS if this column entered, or -1 if it would add nothing to the rank."""
    last = tally[LAST]
    square, product = at(sums, SQUARES, column), at(sums, PRODUCTS, column)
    rss = at(sums, SQUARES, last)
    left = rss - product * product / square
    if square > _CANCELLED and rss > _CANCELLED**2 and left > _CANCELLED * rss:
        return left
    return _fresh_rss_with(work, tally[SIZE], last, column)


def _fresh_rss_with(work: ndarray, size: int, last: int, column: int) -> float:
    square, product, left = 0.0, 0.0, 0.0
    for row in range(size, len(work)):
        square += at(work, row, column) ** 2
        product += at(work, row, column) * at(work, row, last)
    if square <= RANK_TOLERANCE**2:
        return -1.0
    for row in range(size, len(work)):
        left += (at(work, row, last) - product / square * at(work, row, column)) ** 2
    return left


def find_direction(work: ndarray, sums: ndarray, basis: ndarray, first: int, size: int) -> float:
    """Find the direction that only the basis's column `first` spans. Its squared length?"""
    sums[DIRECTION, first], square = 1.0, 1.0
    for i in range(first + 1, size):
        step = -along(work, sums, first, i, basis[i]) * (1.0 / at(work, i, basis[i]))
        sums[DIRECTION, i] = step
        square += step * step
    return square


def along(work: ndarray, sums: ndarray, first: int, end: int, column: int) -> float:
    """The product of a column with that direction, over these rows."""
    total, row = 0.0, first
    while row < end:
        total += at(sums, DIRECTION, row) * at(work, row, column)
        row += 1
    return total


def _flip_alone(target: Target, chain: Chain, term: int) -> None:
    work, sums, basis, place, tally = chain.work, chain.sums, chain.basis, chain.place, chain.tally
    mark(target, chain, term)
    sign, first, end = 1 if chain.held[term] else -1, target.starts[term], target.starts[term + 1]
    chain.tally[COUNT] += sign * target.counted[term]
    chain.tally[WIDTH] += sign * max(end - first, 1)
    if sign > 0:
        for column in range(first, end):
            _enter(work, sums, basis, place, tally, column)
        return
    # In this order the columns stay a triangle, so that undoing the flip needs no reflection.
    for column in range(end - 1, first - 1, -1):
        if chain.place[column] >= 0:
            _leave(work, sums, basis, place, tally, column)
    if not is_regular(chain):  # aliased columns may now add to the rank
        for other in range(len(chain.held)):
            for column in range(target.starts[other], target.starts[other + 1]):
                if chain.held[other] and chain.place[column] < 0:
                    _enter(work, sums, basis, place, tally, column)


def _enter(
    work: ndarray, sums: ndarray, basis: ndarray, place: ndarray, tally: ndarray, column: int
) -> None:
    """Add a column to the basis, if it adds to the rank, by a Householder reflection."""
    top, below, rows = tally[SIZE], 0.0, len(work) - 1  # only the response reaches the last row
    for row in range(top + 1, rows):
        sums[DIRECTION, row] = at(work, row, column)
        below += at(work, row, column) ** 2
    head = at(work, top, column)
    if head * head + below <= RANK_TOLERANCE**2:
        return
    if below > 0.0:
        length = sqrt(head * head + below) * (1.0 if head > 0.0 else -1.0)
        sums[DIRECTION, top], scale = head + length, 1.0 / (length * (head + length))
        for j in range(0, work.shape[1], 2 * LANES):
            one, two = spread(0.0), spread(0.0)
            for row in range(top, rows):
                one = one + load(work, row, j) * at(sums, DIRECTION, row)
                two = two + load(work, row, j + LANES) * at(sums, DIRECTION, row)
            one, two = one * scale, two * scale
            for row in range(top, rows):
                factor = at(sums, DIRECTION, row)
                store(work, row, j, load(work, row, j) - one * factor)
                store(work, row, j + LANES, load(work, row, j + LANES) - two * factor)
        for row in range(top + 1, rows):
            work[row, column] = 0.0
    basis[top], place[column] = column, top
    _count_row(work, sums, tally[LAST], top, -1.0)
    _resize(work, sums, tally, top + 1)


def _leave(
    work: ndarray, sums: ndarray, basis: ndarray, place: ndarray, tally: ndarray, column: int
) -> None:
    """Move a column to the end of the basis by Givens rotations, and drop it."""
    end = tally[SIZE] - 1
    for row in range(place[column], end):
        later = basis[row + 1]
        a, b = at(work, row, later), at(work, row + 1, later)
        inverse = 1.0 / sqrt(a * a + b * b)
        cos, sin = a * inverse, b * inverse
        for j in range(0, work.shape[1], LANES):
            upper, lower = load(work, row, j), load(work, row + 1, j)
            store(work, row, j, upper * cos + lower * sin)
            store(work, row + 1, j, lower * cos - upper * sin)
        work[row + 1, later] = 0.0
        basis[row], place[later] = later, row
    place[column] = -1
    _count_row(work, sums, tally[LAST], end, 1.0)
    _resize(work, sums, tally, end)


def _count_row(work: ndarray, sums: ndarray, last: int, row: int, sign: float) -> None:
    """Add a row to the residuals' sums, or take it from them."""
    response = sign * at(work, row, last)
    for j in range(0, work.shape[1], LANES):
        cells = load(work, row, j)
        store(sums, SQUARES, j, load(sums, SQUARES, j) + cells * cells * sign)
        store(sums, PRODUCTS, j, load(sums, PRODUCTS, j) + cells * response)


def _resize(work: ndarray, sums: ndarray, tally: ndarray, size: int) -> None:
    last, rss = tally[LAST], 0.0
    for row in range(size, len(work)):
        rss += at(work, row, last) ** 2
    sums[SQUARES, last], tally[SIZE] = rss, size
    tally[STEPS] += 1
