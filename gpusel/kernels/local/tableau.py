"""The regression of every column on the model's basis, kept up to date by rank-one updates.

A column enters or leaves in a time of order size × p, and the p × p Gram matrix is never formed.
"""

from math import sqrt

from gpusel.kernels.local.layout import *
from gpusel.rounding import GRAM_TOLERANCE


def add_multiple(target: Floats1, factor: float, source: Floats1, count: int) -> None:
    """target[:count] += factor × source[:count], without the temporary array that NumPy makes."""
    for j in range(count):
        target[j] += factor * source[j]


def set_multiple(target: Floats1, factor: float, source: Floats1, count: int) -> None:
    """target[:count] = factor × source[:count], without the temporary array that NumPy makes."""
    for j in range(count):
        target[j] = factor * source[j]


def gram_row(regressors: Regressors, tableau: Tableau, column: int) -> tuple[int, int]:
    """Make sure that the cache has one row of the Gram matrix: a column's products with all others.

    A new row takes a pass over the whole matrix, and a walk keeps coming back to the same columns.
    Returns the row's place in `tableau.cache`, and the number of multiplications that were needed.
    """
    for place in range(len(tableau.cached)):
        if tableau.cached[place] == column:
            return place, 0

    # The places are reused in turn, but for the first, which the response keeps.
    place = tableau.counts[NEXT_CACHED]
    tableau.counts[NEXT_CACHED] = place % (len(tableau.cached) - 1) + 1
    tableau.cached[place] = column

    matrix = regressors.matrix
    scale = regressors.scale
    row = tableau.cache[place]
    for j in range(len(row)):
        row[j] = 0.0
    for i in range(len(matrix)):
        if matrix[i, column] != 0.0:  # the Factor is mostly a triangle
            add_multiple(row, matrix[i, column] * scale[column], matrix[i], len(row))
    for j in range(len(row)):
        row[j] *= scale[j]
    # The column has length 1, which is set exactly, free of rounding.
    row[column] = 1.0
    return place, matrix.size


def clear_basis(regressors: Regressors, tableau: Tableau) -> None:
    """Reset the tableau to the empty model, which ends the rounding errors of all updates so far.

    Each column is then its own residual. It has length 1, and is orthogonal to the rest of its
    term.
    """
    count = len(tableau.cross)
    place, _ = gram_row(regressors, tableau, count - 1)  # the response's
    set_multiple(tableau.cross, 1.0, tableau.cache[place], count)
    for j in range(count):
        tableau.slot[j] = NONE
        for d in range(len(tableau.band)):
            # band[d, j] is the product of the residuals of the columns j and j + d.
            tableau.band[d, j] = 1.0 if d == 0 else 0.0
    tableau.counts[SIZE] = 0
    tableau.counts[UPDATES] = 0


def update_residuals(tableau: Tableau, factor: float) -> None:
    """Add factor × vv' to the inner products of the residuals, as a column enters or leaves.

    v is `tableau.row`. Only two parts of that matrix are kept: the products with the response,
    which is the last column, and the band around the diagonal.
    """
    v = tableau.row
    count = len(v)
    add_multiple(tableau.cross, factor * v[count - 1], v, count)
    for d in range(len(tableau.band)):
        band = tableau.band[d]
        later = v[d:]
        for j in range(count - d):
            band[j] += factor * v[j] * later[j]
    tableau.counts[UPDATES] += 1


def enter(regressors: Regressors, tableau: Tableau, column: int) -> int:
    """Bring a column into the basis, unless the basis proves to span it. Returns the work done.

    Let b be its coefficients on the basis, v the products of its residual with all columns, and d
    its squared residual, which is its own entry of v. Then

        coef −= b v' / d,     with the new row v' / d,
        inverse += b b' / d,  with the new row (−b' / d, 1 / d),

    and the products of the residuals fall by v v' / d.
    """
    coef = tableau.coef
    inverse = tableau.inverse
    v = tableau.row
    b = tableau.pivots
    size = tableau.counts[SIZE]
    count = len(v)

    # 1. Find v, b and d.
    place, work = gram_row(regressors, tableau, column)
    set_multiple(v, 1.0, tableau.cache[place], count)
    # v is the column's row of the Gram matrix, less the part that the basis explains.
    for i in range(size):
        add_multiple(v, -tableau.cache[place, tableau.basis[i]], coef[i], count)
        b[i] = coef[i, column]
    d = v[column]
    if not d > GRAM_TOLERANCE:
        tableau.band[0, column] = 0.0  # so that it is not tried again
        return work + size * count

    # 2. Update.
    for i in range(size):
        add_multiple(coef[i], -b[i] / d, v, count)
        add_multiple(inverse[i], b[i] / d, b, size)
        border = -b[i] / d
        inverse[i, size] = border
        inverse[size, i] = border
    set_multiple(coef[size], 1.0 / d, v, count)
    inverse[size, size] = 1.0 / d
    update_residuals(tableau, -1.0 / d)

    tableau.basis[size] = column
    tableau.slot[column] = size
    tableau.counts[SIZE] = size + 1
    # Count a pass over the columns for each row of `coef`, twice, and for each row of the band.
    return work + (2 * size + len(tableau.band)) * count


def leave(tableau: Tableau, slot: int) -> int:
    """Take the column in this slot out of the basis. Returns the number of multiplications.

    Let v be its row of `coef`, h its row of `inverse`, and h_s its own entry of h. Then

        coef −= h v' / h_s,    inverse −= h h' / h_s,

    and the products of the residuals rise by v v' / h_s.
    """
    coef = tableau.coef
    inverse = tableau.inverse
    v = tableau.row
    h = tableau.pivots
    last = tableau.counts[SIZE] - 1
    count = len(v)

    # 1. Update.
    set_multiple(v, 1.0, coef[slot], count)
    set_multiple(h, 1.0, inverse[slot], last + 1)
    for i in range(last + 1):
        add_multiple(coef[i], -h[i] / h[slot], v, count)
        add_multiple(inverse[i], -h[i] / h[slot], h, last + 1)
    update_residuals(tableau, 1.0 / h[slot])

    # 2. Fill the slot with the last column of the basis.
    set_multiple(coef[slot], 1.0, coef[last], count)
    set_multiple(inverse[slot], 1.0, inverse[last], last + 1)
    for i in range(last):
        inverse[i, slot] = inverse[i, last]
    column = tableau.basis[slot]
    moved = tableau.basis[last]
    tableau.basis[slot] = moved
    tableau.slot[moved] = slot
    tableau.slot[column] = NONE
    tableau.counts[SIZE] = last
    # That is about one pass over the columns for each row of `coef` and of the band.
    return (last + len(tableau.band)) * count


def quadratic_form(block: Floats2, count: int) -> tuple[float, int]:
    """v'M⁻¹v and the rank of a Gram matrix M, by an elimination that skips dependent columns.

    M is the upper triangle of block[:count, :count], and v is the last row of `block`. Both are
    overwritten.

    `term_effect` gets from this how much a term changes the RSS and the size.
    """
    vector = block[len(block) - 1]
    total = 0.0
    rank = 0
    for a in range(count):
        if block[a, a] > GRAM_TOLERANCE:
            total += (vector[a] / sqrt(block[a, a])) ** 2
            rank += 1
            for b in range(a + 1, count):
                factor = block[a, b] / block[a, a]
                vector[b] -= factor * vector[a]
                for c in range(b, count):
                    block[b, c] -= factor * block[a, c]
    return total, rank


def term_effect(
    tableau: Tableau, block: Floats2, start: int, stop: int, is_held: bool
) -> tuple[float, int]:
    """By how much the RSS and the size change if a term leaves the model that holds it, or enters.

    The term has the columns from `start` up to `stop`. The change in the RSS is v'M⁻¹v. If it
    leaves, v has its coefficients and M is its block of the inverse. If it enters, v has its
    products with the residual, and M is the Gram matrix of its own residuals.

    `block`, of shape (width + 1, width), is room for M and v. A wider term is taken piece by piece,
    which is only an estimate.
    """
    width = len(block) - 1
    total = 0.0
    rank = 0
    for first in range(start, stop, width):
        count = min(width, stop - first)
        for a in range(count):
            slot_a = tableau.slot[first + a]
            # The last row of `block` is v, and the rows above it are M.
            block[width, a] = tableau.coef[slot_a, -1] if is_held else tableau.cross[first + a]
            for b in range(a, count):
                slot_b = tableau.slot[first + b]
                if not is_held:
                    block[a, b] = tableau.band[b - a, first + a]
                elif slot_a != NONE and slot_b != NONE:
                    block[a, b] = tableau.inverse[slot_a, slot_b]
                else:  # an aliased column is not in the basis, and has no effect
                    block[a, b] = 0.0
        change_of_piece, rank_of_piece = quadratic_form(block, count)
        total += change_of_piece
        rank += rank_of_piece
    return total, rank
