"""A fresh Householder QR of one subproblem, on the CPU.

The work array holds the response in column 0, then the free columns, and then the fixed ones, with
the terms in reverse. So free column j is work[:, j + 1]. Reflections go from right to left. They
thus meet the Factor's columns in order, and are short where it is triangular.
"""

from gpusel.kernels.lanes import LANES, Pack, at, lane_sum, load, magnitude, root, spread, store
from gpusel.kernels.search.layout import FREE, IN, NAN, Agenda, Columns, Matrix, Node, State
from gpusel.kernels.signature import Flags1, Floats2
from gpusel.rounding import RANK_TOLERANCE

# An exactly dependent column is nudged by this much, so that the inverse exists.
_LEAST_PIVOT = 1e-15
# With less than this share of its length left, a column waits for the others of its term.
_WEAK_PIVOT = 0.1
_SHORT_REFLECTION = 16  # up to so many rows, a call of `combine_rows` costs more than it saves


def gather_columns(columns: Columns, state: State, work: Floats2, place: int, wanted: int) -> int:
    """Copy the columns of the terms whose `state` is `wanted` to a QR's work array, in reverse.

    They go to work[:, place] and the columns after it. Returns the next free place.
    """
    matrix = columns.matrix
    starts = columns.starts
    for term in range(len(state) - 1, -1, -1):
        if state[term] == wanted:
            for column in range(starts[term + 1] - 1, starts[term] - 1, -1):
                for row in range(len(matrix)):
                    work[row, place] = at(matrix, row, column)
                place += 1
    return place


def squared_length(work: Floats2, first_row: int, column: int) -> float:
    """The sum of squares of work[first_row:, column].

    In a QR that has reached `first_row`, that is the column's squared residual. For the response,
    in column 0, it is the RSS.
    """
    stop = len(work)
    # With one sum in place of four, each addition would wait for the last.
    a = b = c = d = 0.0
    for i in range(first_row, stop - 3, 4):
        a += at(work, i, column) * at(work, i, column)
        b += at(work, i + 1, column) * at(work, i + 1, column)
        c += at(work, i + 2, column) * at(work, i + 2, column)
        d += at(work, i + 3, column) * at(work, i + 3, column)
    left_over = (stop - first_row) % 4
    for i in range(max(stop - left_over, first_row), stop):
        a += at(work, i, column) * at(work, i, column)
    return (a + b) + (c + d)


def combine_rows(
    matrix: Floats2, first: int, stop: int, k: int, weights: Floats2, column: int
) -> Pack:
    """One pack of the product weights[first:stop, column] @ matrix[first:stop], from entry k on.

    That is a weighted sum of the matrix's rows, which is the inner loop of a reflection, of the
    inversion of a triangle, and of a Gram matrix.
    """
    # With one sum in place of four, each addition would wait for the last.
    a = b = c = d = spread(0.0)
    for i in range(first, stop - 3, 4):
        a = a + load(matrix, i, k) * at(weights, i, column)
        b = b + load(matrix, i + 1, k) * at(weights, i + 1, column)
        c = c + load(matrix, i + 2, k) * at(weights, i + 2, column)
        d = d + load(matrix, i + 3, k) * at(weights, i + 3, column)
    left_over = (stop - first) % 4
    for i in range(stop - left_over, stop):
        a = a + load(matrix, i, k) * at(weights, i, column)
    return (a + b) + (c + d)


def reflect(
    work: Floats2, vector: Floats2, row: int, column: int, length: float, others: int
) -> None:
    """One step of a QR: the Householder reflection that makes work[row + 1:, column] zero.

    `length` is that of x = work[row:, column]. The pivot is ±length, with the sign opposite to x₁.
    With v = x − pivot e₁, each of the first `others` columns w becomes w + v (v'w) / (pivot v₁).
    vector[0] is room for v.
    """
    # 1. Find v. The zeros at the end of the column need no reflection.
    stop = len(work)
    while stop > row + 1 and at(work, stop - 1, column) == 0.0:
        stop -= 1
    for i in range(row, stop):
        vector[0, i] = at(work, i, column)
    pivot = -length if vector[0, row] > 0.0 else length
    vector[0, row] -= pivot
    scale = 1.0 / (pivot * vector[0, row])

    # 2. Reflect the other columns, a pack at a time.
    for k in range(0, others, LANES):
        # This becomes v'w, for each column w of the pack. Both ways give the same sum.
        product = spread(0.0)
        if stop - row > _SHORT_REFLECTION:
            product = combine_rows(work, row, stop, k, vector.T, 0)
        else:
            for i in range(row, stop):
                product = product + load(work, i, k) * at(vector, 0, i)
        multiple = product * scale
        for i in range(row, stop):
            store(work, i, k, load(work, i, k) + multiple * at(vector, 0, i))

    # 3. Write down the column itself, free of rounding.
    for i in range(row + 1, stop):
        work[i, column] = 0.0
    work[row, column] = pivot


def project(columns: Columns, state: State, agenda: Agenda) -> tuple[int, int, int]:
    """Project the terms that are IN out of the response and the FREE terms, by a Householder QR.

    Returns the rank of the fixed terms, their number of columns, and the number of free columns. In
    `agenda.work`, the rows from that rank on then hold the residuals: the response's in column 0,
    and free column j's in column j + 1.
    """
    work = agenda.work
    matrix = columns.matrix
    for row in range(len(matrix)):
        # The response is the matrix's last column, and the work array's first.
        work[row, 0] = matrix[row, -1]
    first_fixed = gather_columns(columns, state, work, 1, FREE)
    end = gather_columns(columns, state, work, first_fixed, IN)

    # Each fixed term has the columns from `first` up to `stop`. A dependent column is skipped.
    rank = 0
    stop = end
    for term in range(len(state)):
        if state[term] != IN:
            continue
        width = columns.starts[term + 1] - columns.starts[term]
        first = stop - width
        for column in range(stop - 1, first - 1, -1):
            if agenda.halt[0]:
                break
            length = root(squared_length(work, rank, column))
            if length > RANK_TOLERANCE:
                # If little is left of the column, another of its term may make a better pivot.
                if length < _WEAK_PIVOT and column > first:
                    length = exchange_weak(work, rank, first, column, length)
                reflect(work, agenda.dual, rank, column, length, column)
                rank += 1
        stop = first
    # The free columns lie between the response, in column 0, and the first fixed one.
    return rank, end - first_fixed, first_fixed - 1


def exchange_weak(work: Floats2, row: int, first: int, column: int, length: float) -> float:
    """Column pivoting within one term, in a QR that has reached `row`. Returns the pivot's length.

    Only `length` is left of work[:, column]. If that is a small share of the whole column, it is
    swapped with the longest of the term's other columns, which are those from `first` up to it. A
    weak pivot would magnify their rounding, and a dependent one would then seem to add to the rank.
    """
    longest = column
    most_squares = length * length
    is_weak = most_squares < _WEAK_PIVOT**2 * squared_length(work, 0, column)
    if is_weak:
        for other in range(first, column):
            squares = squared_length(work, row, other)
            if squares > most_squares:
                longest = other
                most_squares = squares
    if longest == column:
        return length
    for i in range(len(work)):
        work[i, column], work[i, longest] = work[i, longest], work[i, column]
    return root(most_squares)


def triangulate(agenda: Agenda, first_row: int, m: int) -> float:
    """Finish a subproblem's QR on its m free columns, and invert their triangle T.

    They lie in `agenda.work` from `first_row` on, and free column j gets its pivot in the row
    first_row + m − 1 − j. From its row 1, `agenda.dual` is laid out alike, with the transposed
    inverse of T in place of T. So its columns' products with each other are H, and with its
    column 0 are β. Returns the RSS with all the free columns in.
    """
    work = agenda.work
    dual = agenda.dual
    triangle = work[first_row:]

    # 1. Reflect each column, from the last.
    for step in range(m):
        if agenda.halt[0]:
            break
        row = first_row + step
        # The free columns are 1 to m, since column 0 is the response.
        column = m - step
        length = root(squared_length(work, row, column))
        if length < _LEAST_PIVOT:
            # Nudge an exactly dependent column, so that the inverse exists.
            work[row, column] = _LEAST_PIVOT
            length = root(squared_length(work, row, column))
        reflect(work, dual, row, column, length, column)

    # 2. Invert by substitution: each row is a combination of those before it.
    for step in range(m):
        if agenda.halt[0]:
            break
        column = m - step
        inverse_pivot = 1.0 / work[first_row + step, column]
        for k in range(0, m + 1, LANES):
            # The earlier rows are 0 to the left of this column.
            rows_used = step if k + LANES > column else 0
            total = combine_rows(dual[1:], 0, rows_used, k, triangle, column)
            store(dual, step + 1, k, total * -inverse_pivot)
        # Row 0 of `dual` is the Householder vector's, hence step + 1.
        dual[step + 1, column] = inverse_pivot

    # 3. Put the rotated response beside it.
    for step in range(m):
        dual[step + 1, 0] = work[first_row + step, 0]
    # What is left of the response below the triangle is its residual on all the columns.
    return squared_length(work, first_row + m, 0)


def column_products(
    matrix: Floats2, first: int, stop: int, m: int, node: Node, cross_row: int, diagonal_row: int
) -> None:
    """Fill two of a node's rows with inner products of the columns of matrix[first:stop].

    Column 0 is the response, and the next m are the free columns. `cross_row` gets each one's
    product with the response, and `diagonal_row` its product with itself. Of the residuals, those
    are c and G's diagonal. Of the inverted triangle, they are β and H's diagonal.
    """
    for k in range(0, m, LANES):
        with_response = spread(0.0)
        with_itself = spread(0.0)
        for i in range(first, stop):
            values = load(matrix, i, k + 1)
            with_response = with_response + values * at(matrix, i, 0)
            with_itself = with_itself + values * values
        store(node, cross_row, k, with_response)
        store(node, diagonal_row, k, with_itself)


def cross_products(
    matrix: Floats2, first: int, stop: int, m: int, out: Matrix, halt: Flags1
) -> None:
    """Set `out` to A'A, where A = matrix[first:stop, 1 : m + 1], but with NaN on its diagonal.

    Of the free columns' residuals that is a node's G, and of their inverted triangle it is H. The
    work ends early if another thread sets halt[0].
    """
    for k in range(0, m, LANES):
        if halt[0]:
            return
        # A is mostly a triangle, so skip the rows at either end in which this pack is all zeros.
        top = first
        bottom = stop
        while top < bottom and lane_sum(magnitude(load(matrix, top, k + 1))) == 0.0:
            top += 1
        while top < bottom and lane_sum(magnitude(load(matrix, bottom - 1, k + 1))) == 0.0:
            bottom -= 1
        # Fill the lower triangle. Column j of A is column j + 1 of `matrix`.
        for j in range(k + 1, m):
            store(out, j, k, combine_rows(matrix, top, bottom, k + 1, matrix, j + 1))

    # Mirror the lower triangle.
    for j in range(m):
        for k in range(j):
            out[k, j] = at(out, j, k)
        out[j, j] = NAN
