"""A fresh QR of one subproblem, on the CPU.

The work array holds the response in column 0, then the free columns, then the fixed ones, with
the terms in reverse. Reflections go from right to left, so they meet the root's columns in
order, and are short where it is triangular.
"""

from gpusel.kernels.lanes import LANES, at, lane_sum, load, magnitude, root, spread, store
from gpusel.kernels.search.layout import FREE, IN, NAN, Agenda, Columns, Data
from gpusel.rounding import RANK_TOLERANCE

# An exactly dependent column is nudged by this much, so that the inverse exists.
_LEAST_PIVOT = 1e-15
# With less than this share of its length left, a column waits for the others of its term.
_WEAK_PIVOT = 0.1
_SHORT_REFLECTION = 16  # up to so many rows, a call of `combine` costs more than it saves


def gather(columns: Columns, state: Data, work: Data, place: int, wanted: int) -> int:
    """Copy the terms in the wanted state to the work array. Returns the next place."""
    matrix, starts = columns.matrix, columns.starts
    for term in range(len(state) - 1, -1, -1):
        if state[term] == wanted:
            for column in range(starts[term + 1] - 1, starts[term] - 1, -1):
                for row in range(len(matrix)):
                    work[row, place] = at(matrix, row, column)
                place += 1
    return place


def squared_length(work: Data, first_row: int, column: int) -> float:
    stop = len(work)
    a = b = c = d = 0.0  # with one sum, each addition would wait for the last
    for i in range(first_row, stop - 3, 4):
        a += at(work, i, column) * at(work, i, column)
        b += at(work, i + 1, column) * at(work, i + 1, column)
        c += at(work, i + 2, column) * at(work, i + 2, column)
        d += at(work, i + 3, column) * at(work, i + 3, column)
    for i in range(max(stop - (stop - first_row) % 4, first_row), stop):
        a += at(work, i, column) * at(work, i, column)
    return (a + b) + (c + d)


def combine(rows: Data, first: int, stop: int, k: int, weights: Data, column: int) -> Data:
    """The sum of these rows' packs at k, each times its row's entry in a column of `weights`."""
    a = b = c = d = spread(0.0)
    for i in range(first, stop - 3, 4):
        a = a + load(rows, i, k) * at(weights, i, column)
        b = b + load(rows, i + 1, k) * at(weights, i + 1, column)
        c = c + load(rows, i + 2, k) * at(weights, i + 2, column)
        d = d + load(rows, i + 3, k) * at(weights, i + 3, column)
    for i in range(stop - (stop - first) % 4, stop):
        a = a + load(rows, i, k) * at(weights, i, column)
    return (a + b) + (c + d)


def reflect(work: Data, mirror: Data, row: int, column: int, length: float, others: int) -> None:
    """Gather a column of this length in one row, and reflect the first `others` columns alike."""
    stop = len(work)
    while stop > row + 1 and at(work, stop - 1, column) == 0.0:
        stop -= 1
    for i in range(row, stop):
        mirror[0, i] = at(work, i, column)
    pivot = -length if mirror[0, row] > 0.0 else length
    mirror[0, row] -= pivot
    scale = 1.0 / (pivot * mirror[0, row])
    for k in range(0, others, LANES):
        product = spread(0.0)
        if stop - row > _SHORT_REFLECTION:
            product = combine(work, row, stop, k, mirror.T, 0)
        else:
            for i in range(row, stop):
                product = product + load(work, i, k) * at(mirror, 0, i)
        product = product * scale
        for i in range(row, stop):
            store(work, i, k, load(work, i, k) + product * at(mirror, 0, i))
    for i in range(row + 1, stop):
        work[i, column] = 0.0
    work[row, column] = pivot


def project(columns: Columns, state: Data, agenda: Agenda) -> tuple[int, int, int]:
    """Project the fixed set out of the rest, which is then in the rows from its rank on.

    Returns that rank, the number of fixed columns, and the number of free ones.
    """
    work, matrix = agenda.work, columns.matrix
    for row in range(len(matrix)):
        work[row, 0] = matrix[row, -1]
    first_fixed = gather(columns, state, work, 1, FREE)
    end = gather(columns, state, work, first_fixed, IN)
    rank, stop = 0, end
    for term in range(len(state)):
        first = stop - (columns.starts[term + 1] - columns.starts[term]) * (state[term] == IN)
        for column in range(stop - 1, first - 1, -1):
            if agenda.halt[0]:
                break
            length = root(squared_length(work, rank, column))
            if length > RANK_TOLERANCE:
                if length < _WEAK_PIVOT and column > first:
                    length = exchange_weak(work, rank, first, column, length)
                reflect(work, agenda.dual, rank, column, length, column)
                rank += 1
        stop = first
    return rank, end - first_fixed, first_fixed - 1


def exchange_weak(work: Data, row: int, first: int, column: int, length: float) -> float:
    """If little is left of a column, swap it with the longest from `first` on. Returns its length.

    A weak pivot magnifies the rounding in the term's later columns, and one that is dependent
    would then seem to add to the rank.
    """
    longest, most = column, length * length
    if most < _WEAK_PIVOT**2 * squared_length(work, 0, column):
        for other in range(first, column):
            squares = squared_length(work, row, other)
            if squares > most:
                longest, most = other, squares
    if longest == column:
        return length
    for i in range(len(work)):
        work[i, column], work[i, longest] = work[i, longest], work[i, column]
    return root(most)


def triangulate(agenda: Agenda, first_row: int, m: int) -> float:
    """Reduce the free columns to a triangle T, and put its inverse's transpose in `dual`.

    Free column j, at work[:, j + 1], ends in the row first_row + m - 1 - j. `dual` is laid out
    like `work`, from its row 1. Returns the RSS with all of them in.
    """
    work, dual, triangle = agenda.work, agenda.dual, agenda.work[first_row:]
    for step in range(m):
        if agenda.halt[0]:
            break
        row, column = first_row + step, m - step
        length = root(squared_length(work, row, column))
        if length < _LEAST_PIVOT:
            work[row, column] = _LEAST_PIVOT
            length = root(squared_length(work, row, column))
        reflect(work, dual, row, column, length, column)
    for step in range(m):
        if agenda.halt[0]:
            break
        column = m - step
        pivot = 1.0 / work[first_row + step, column]
        for k in range(0, m + 1, LANES):
            total = combine(dual[1:], 0, step if k + LANES > column else 0, k, triangle, column)
            store(dual, step + 1, k, total * -pivot)
        dual[step + 1, column] = pivot
    for step in range(m):
        dual[step + 1, 0] = work[first_row + step, 0]
    return squared_length(work, first_row + m, 0)


def column_products(
    rows: Data, first: int, stop: int, m: int, node: Data, cross: int, diagonal: int
) -> None:
    """Each free column's product with column 0, and with itself, into two of the node's rows."""
    for k in range(0, m, LANES):
        with_first, with_itself = spread(0.0), spread(0.0)
        for i in range(first, stop):
            values = load(rows, i, k + 1)
            with_first = with_first + values * at(rows, i, 0)
            with_itself = with_itself + values * values
        store(node, cross, k, with_first)
        store(node, diagonal, k, with_itself)


def cross_products(rows: Data, first: int, stop: int, m: int, out: Data, halt: Data) -> None:
    """The free columns' Gram matrix, with NaN on its diagonal."""
    for k in range(0, m, LANES):
        if halt[0]:
            return
        top, bottom = first, stop  # the rows are mostly a triangle, so many start or end with zeros
        while top < bottom and lane_sum(magnitude(load(rows, top, k + 1))) == 0.0:
            top += 1
        while top < bottom and lane_sum(magnitude(load(rows, bottom - 1, k + 1))) == 0.0:
            bottom -= 1
        for j in range(k + 1, m):
            store(out, j, k, combine(rows, top, bottom, k + 1, rows, j + 1))
    for j in range(m):
        for k in range(j):
            out[k, j] = at(out, j, k)
        out[j, j] = NAN
