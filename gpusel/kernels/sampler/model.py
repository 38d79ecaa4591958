"""The chain's current model, as a QR that terms enter and leave.

All steps are orthogonal, so nearly equal columns and nearly exact fits keep their digits. The
inner steps take single arrays, because a call copies every field of a tuple.
"""

from math import sqrt

from gpusel.kernels.lanes import LANES, at, load, spread, store
from gpusel.kernels.sampler import (
    COUNT,
    DIRECTION,
    PRODUCTS,
    RESPONSE,
    SIZE,
    SQUARES,
    UPDATES,
    WIDTH,
    Basis,
    Chain,
    Places,
    Rotated,
    Sums,
    Tally,
    Target,
)
from gpusel.rounding import RANK_TOLERANCE

SPANNED = -1.0
"""What `rss_with` returns for a column that would add nothing to the rank."""

# An updated sum of squares is summed afresh if it has fallen below this share of its source.
_CANCELLED = 1e-5


def refactor(target: Target, chain: Chain) -> None:
    """Compute the QR of the chain's model afresh, which ends the rounding errors of its updates.

    It starts from the empty model, and lets each term of `chain.held` enter.
    """
    matrix = target.matrix
    work = chain.work
    response = matrix.shape[1] - 1
    for column in range(response + 1):
        chain.sums[SQUARES, column] = 0.0
        chain.sums[PRODUCTS, column] = 0.0
        # No column is in the basis yet.
        chain.place[column] = -1
    for row in range(len(matrix)):
        for column in range(response + 1):
            work[row, column] = matrix[row, column]
        _add_row_to_sums(work, chain.sums, response, row, 1.0)
    chain.tally[SIZE] = 0
    chain.tally[WIDTH] = 0
    chain.tally[COUNT] = 0
    chain.tally[RESPONSE] = response
    for term in range(len(chain.held)):
        chain.needed[term] = 0

    for term in range(len(chain.held)):
        # Clear each held term's flag, so that flipping it brings it in.
        if chain.held[term]:
            chain.held[term] = False
            _flip_alone(target, chain, term)
    chain.tally[UPDATES] = 0


def flip_flag(target: Target, chain: Chain, term: int) -> None:
    """Flip a term in `chain.held` and in its ancestors' counts of descendants, but not in the QR.

    That is all that the rules read, so a move can be tested by flipping the flags and back again.
    """
    chain.held[term] = not chain.held[term]
    change = 1 if chain.held[term] else -1
    for i in range(target.ancestor_starts[term], target.ancestor_starts[term + 1]):
        chain.needed[target.ancestors[i]] += change


def flip(target: Target, chain: Chain, term: int) -> None:
    """Bring a term into the chain's model if it is out, or take it out if it is in.

    A model without an intercept has a hidden constant, which it holds exactly while a factor needs
    it. So that is flipped too if need be.
    """
    _flip_alone(target, chain, term)
    constant = target.constant
    # It is −1 if the model has no hidden constant.
    if constant >= 0:
        is_needed = chain.needed[constant] > 0
        if chain.held[constant] != is_needed:
            _flip_alone(target, chain, constant)


def is_regular(chain: Chain) -> bool:
    """Whether each term of the chain's model has columns, and each of those adds to the rank.

    No term of such a model can be redundant, which spares the tests for that.
    """
    # WIDTH is the model's number of columns, and SIZE its rank.
    return chain.tally[WIDTH] == chain.tally[SIZE]


def rss_with(work: Rotated, sums: Sums, tally: Tally, column: int) -> float:
    """The RSS that the chain's model would have if one more column entered, or SPANNED.

    With the residuals x of the column and r of the response, that is r'r − (x'r)² / x'x. The
    running sums give it at once, unless cancellation has taken too many of their digits.
    """
    response = tally[RESPONSE]
    square = at(sums, SQUARES, column)
    product = at(sums, PRODUCTS, column)
    rss = at(sums, SQUARES, response)
    new_rss = rss - product * product / square
    # Trust the sums only if enough is left of the column, of the RSS, and of the RSS afterwards.
    if square > _CANCELLED and rss > _CANCELLED**2 and new_rss > _CANCELLED * rss:
        return new_rss
    return _fresh_rss_with(work, tally[SIZE], response, column)


def _fresh_rss_with(work: Rotated, size: int, response: int, column: int) -> float:
    """The RSS with one more column, or SPANNED, from the residuals themselves in work[size:].

    It regresses the response's residual on the column's, and sums the squares that are left. That
    is slower than the running sums, but keeps its digits when the fit is nearly exact.

    `size` is the model's rank, and `response` and `column` are columns of `work`.
    """
    square = 0.0
    product = 0.0
    for row in range(size, len(work)):
        square += at(work, row, column) ** 2
        product += at(work, row, column) * at(work, row, response)
    if square <= RANK_TOLERANCE**2:
        return SPANNED
    rss = 0.0
    for row in range(size, len(work)):
        residual = at(work, row, response) - product / square * at(work, row, column)
        rss += residual**2
    return rss


def find_direction(work: Rotated, sums: Sums, basis: Basis, place: int, size: int) -> float:
    """Find the direction u that the model would lose if the column basis[place] left. Returns u'u.

    u is orthogonal to the other columns of the basis, which has `size` in all. In their triangle R,
    it is 0 before `place` and 1 at it, and the rest follows from u'R = 0 by substitution. It goes
    in the row DIRECTION of `sums`. Dropping the column would raise the RSS by (u'y)² / u'u.
    """
    sums[DIRECTION, place] = 1.0
    square = 1.0
    for i in range(place + 1, size):
        product = along_direction(work, sums, place, i, basis[i])
        entry = -product * (1.0 / at(work, i, basis[i]))
        sums[DIRECTION, i] = entry
        square += entry * entry
    return square


def along_direction(work: Rotated, sums: Sums, first: int, stop: int, column: int) -> float:
    """The inner product of work[first:stop, column] with the direction from `find_direction`.

    That is the column's part along the direction which the model would lose with one column of its
    basis. For the response, it tells how much the RSS would rise.
    """
    total = 0.0
    row = first
    while row < stop:
        total += at(sums, DIRECTION, row) * at(work, row, column)
        row += 1
    return total


def _flip_alone(target: Target, chain: Chain, term: int) -> None:
    """Bring one term into the chain's model or take it out: in the flags, the counts and the QR."""
    work = chain.work
    sums = chain.sums
    basis = chain.basis
    place = chain.place
    tally = chain.tally
    first = target.starts[term]
    stop = target.starts[term + 1]

    flip_flag(target, chain, term)
    enters = chain.held[term]
    change = 1 if enters else -1
    if target.counted[term]:
        tally[COUNT] += change
    # A term without columns counts as 1, so that a model which holds it is never regular.
    tally[WIDTH] += change * max(stop - first, 1)

    if enters:
        for column in range(first, stop):
            _enter(work, sums, basis, place, tally, column)
        return

    # In this order the columns stay a triangle, so that undoing the flip needs no reflection.
    for column in range(stop - 1, first - 1, -1):
        # An aliased column has the place −1, and is not in the QR.
        if place[column] >= 0:
            _leave(work, sums, basis, place, tally, column)
    if not is_regular(chain):  # columns that were aliased with this term's may now add to the rank
        for other in range(len(chain.held)):
            for column in range(target.starts[other], target.starts[other + 1]):
                if chain.held[other] and place[column] < 0:
                    _enter(work, sums, basis, place, tally, column)


def _enter(
    work: Rotated, sums: Sums, basis: Basis, place: Places, tally: Tally, column: int
) -> None:
    """Add a column to the basis of the chain's QR, unless the basis spans it.

    A Householder reflection gathers the column's residual x in the first row below the triangle,
    which then joins the triangle. With l = |x| and the sign of x₁, the reflection has the vector
    v = x + l e₁, and turns each column w into w − v (v'w) / (l v₁).
    """
    top = tally[SIZE]
    rows = len(work) - 1  # only the response reaches the last row

    # 1. Find the residual's length, and copy it for v.
    head = at(work, top, column)
    squares_below = 0.0
    for row in range(top + 1, rows):
        sums[DIRECTION, row] = at(work, row, column)
        squares_below += at(work, row, column) ** 2
    # Next to nothing is left of a column that the basis spans.
    if head * head + squares_below <= RANK_TOLERANCE**2:
        return

    # 2. Reflect all columns, two packs at a time, unless the residual is in one row already.
    if squares_below > 0.0:
        length = sqrt(head * head + squares_below) * (1.0 if head > 0.0 else -1.0)
        sums[DIRECTION, top] = head + length
        scale = 1.0 / (length * (head + length))
        for j in range(0, work.shape[1], 2 * LANES):
            first_pack = spread(0.0)
            second_pack = spread(0.0)
            for row in range(top, rows):
                first_pack = first_pack + load(work, row, j) * at(sums, DIRECTION, row)
                second_pack = second_pack + load(work, row, j + LANES) * at(sums, DIRECTION, row)
            first_pack = first_pack * scale
            second_pack = second_pack * scale
            for row in range(top, rows):
                v = at(sums, DIRECTION, row)
                store(work, row, j, load(work, row, j) - first_pack * v)
                store(work, row, j + LANES, load(work, row, j + LANES) - second_pack * v)
        for row in range(top + 1, rows):
            work[row, column] = 0.0

    # 3. The top row is no longer part of the residuals.
    basis[top] = column
    place[column] = top
    _add_row_to_sums(work, sums, tally[RESPONSE], top, -1.0)
    _set_size(work, sums, tally, top + 1)


def _leave(
    work: Rotated, sums: Sums, basis: Basis, place: Places, tally: Tally, column: int
) -> None:
    """Take a column out of the basis of the chain's QR.

    Each later column of the basis moves up one place, and a Givens rotation of two rows restores
    the triangle. The triangle's last row then becomes part of the residuals.
    """
    last = tally[SIZE] - 1
    for row in range(place[column], last):
        later = basis[row + 1]
        above = at(work, row, later)
        below = at(work, row + 1, later)
        inverse_length = 1.0 / sqrt(above * above + below * below)
        cos = above * inverse_length
        sin = below * inverse_length
        for j in range(0, work.shape[1], LANES):
            upper = load(work, row, j)
            lower = load(work, row + 1, j)
            store(work, row, j, upper * cos + lower * sin)
            store(work, row + 1, j, lower * cos - upper * sin)
        work[row + 1, later] = 0.0
        basis[row] = later
        place[later] = row
    place[column] = -1
    _add_row_to_sums(work, sums, tally[RESPONSE], last, 1.0)
    _set_size(work, sums, tally, last)


def _add_row_to_sums(work: Rotated, sums: Sums, response: int, row: int, sign: float) -> None:
    """Update the running sums as a row of the QR joins the residuals (sign 1) or leaves them (−1).

    The sums are each column's squared residual, and its product with that of the column `response`.
    """
    signed_response = sign * at(work, row, response)
    for j in range(0, work.shape[1], LANES):
        cells = load(work, row, j)
        store(sums, SQUARES, j, load(sums, SQUARES, j) + cells * cells * sign)
        store(sums, PRODUCTS, j, load(sums, PRODUCTS, j) + cells * signed_response)


def _set_size(work: Rotated, sums: Sums, tally: Tally, size: int) -> None:
    """Finish an update of the chain's QR, after which its basis has `size` columns.

    The RSS is summed afresh from the rows below the triangle. A running sum would lose its digits
    when the fit is nearly exact.
    """
    response = tally[RESPONSE]
    rss = 0.0
    for row in range(size, len(work)):
        rss += at(work, row, response) ** 2
    sums[SQUARES, response] = rss
    tally[SIZE] = size
    tally[UPDATES] += 1
