"""The inverse H of X'WX, for a basis of the listed columns on the rows that are not left out.

X'WX cannot tell a dependent column from one that nearly is. So a column with a small pivot is
replaced by its remainder, which is what the earlier columns leave of it, and that is measured on
the rows themselves. If it is only rounding, the column is dependent. Otherwise the remainder joins
the basis, whose span is then the same and whose condition is good.

Throughout, m is the number of listed columns, and j is a place in that list.
"""

from math import sqrt

from gpusel.kernels.glm import layout
from gpusel.kernels.glm.layout import BLOCK, ITSELF, NOTHING, REMAINDER, Data, Work
from gpusel.kernels.glm.products import cross_products, set_remainder
from gpusel.kernels.lanes import LANES, at, if_less, lane_sum, load, spread, store
from gpusel.kernels.signature import Floats2
from gpusel.rounding import EPS

# A pivot is small below this share of its column's square. A remainder should be nearly all pivot.
_SMALL_PIVOT = 1e-7
_SMALL_PIVOT_OF_REMAINDER = 1e-3
_LEAST_PART = 1e-4  # a column with a smaller part in another is not subtracted from it
_MOST_ROUNDS = 12


def effort_of_sweep(m: int) -> float:
    """About how many multiplications one `sweep` of an (m, m) matrix is worth, for the budget."""
    # A sweep updates m rows of m cells. The 30 stands for a row's overhead, and the 3 for a cell's
    # cost beside that of one multiplication. Both are rough.
    return 3.0 * m * (m + 30.0)


def sweep(matrix: Floats2, vectors: Floats2, m: int, j: int) -> None:
    """Apply the sweep operator to the symmetric matrix[:m, :m], in place, on its pivot j.

    That is one step of Gauss–Jordan elimination. Once all pivots are swept, the matrix is minus its
    inverse. Until then, the rows that are not swept hold their regressions on those that are. The
    row PIVOT_ROW of `vectors` is used as scratch.
    """
    scale = 1.0 / matrix[j, j]
    for k in range(0, m, LANES):
        store(vectors, layout.PIVOT_ROW, k, load(matrix, j, k) * scale)
    for i in range(m):
        factor = at(matrix, i, j)
        for k in range(0, m, LANES):
            store(matrix, i, k, load(matrix, i, k) - factor * load(vectors, layout.PIVOT_ROW, k))
    for i in range(m):
        matrix[i, j] = at(vectors, layout.PIVOT_ROW, i)
    for k in range(0, m, LANES):
        store(matrix, j, k, load(vectors, layout.PIVOT_ROW, k))
    matrix[j, j] = -scale


def strike_out(matrix: Floats2, m: int, j: int) -> None:
    """Set row and column j of matrix[:m, :m] to 0, so that column j takes no part in a fit."""
    for i in range(m):
        matrix[i, j] = 0.0
        matrix[j, i] = 0.0


def copy_matrix(source: Floats2, target: Floats2, m: int) -> None:
    """Copy source[:m, :m] to `target`, in whole packs, so that a sweep can keep the original."""
    for i in range(m):
        for k in range(0, m, LANES):
            store(target, i, k, load(source, i, k))


def subtract_earlier(work: Work, j: int) -> None:
    """Make listed column j a REMAINDER, by taking off its regression on the earlier columns.

    Those have been swept, so row j of `work.inverse` has the regression's coefficients, and its
    diagonal entry the squared residual. The result is the recipe in `work.mixing[j]`. An earlier
    column is not subtracted if its part in column j is small, or hardly larger than that residual.
    So a remainder involves only the columns of its own dependency.
    """
    if work.role[j] == ITSELF:
        work.mixing[j, :j] = 0.0
    work.role[j] = REMAINDER
    # A part is subtracted only if it is over 3 times as long as the residual: 9 times in squares.
    least_square = max(_LEAST_PART**2 * work.gram[j, j], 9.0 * work.inverse[j, j])
    for other in range(j):
        factor = work.inverse[j, other]
        if factor * factor * work.gram[other, other] > least_square:
            work.mixing[j, other] -= factor
            # The recipe is in terms of the columns themselves, so expand an earlier remainder.
            if work.role[other] == REMAINDER:
                for earlier in range(other):
                    work.mixing[j, earlier] -= factor * work.mixing[other, earlier]


def noise_of_remainder(data: Data, work: Work, j: int) -> float:
    """The root mean square that rounding alone may give to the remainder of listed column j.

    It is the largest noise of the columns that the remainder is made of, each times its multiple. A
    remainder that is no larger shows that the column is dependent.
    """
    noise = data.noise[work.listed[j]]
    for other in range(j):
        noise = max(noise, abs(work.mixing[j, other]) * data.noise[work.listed[other]])
    return noise


def is_only_rounding(data: Data, work: Work, j: int) -> bool:
    """Whether the remainder of listed column j is so small that it may be mere rounding.

    The column then depends on the earlier ones. The remainder is computed from the rows themselves,
    a block at a time. Rows that are left out of the fit have the variance 0, and do not count.
    """
    squares = spread(0.0)
    for start in range(0, data.length, BLOCK):
        count = min(BLOCK, data.length - start)
        set_remainder(data, work, j, start, count)
        for k in range(0, count, LANES):
            variance = load(work.rows, layout.VARIANCE, start + k)
            cell = if_less(0.0, variance, load(work.block, j, k), 0.0)
            squares = squares + cell * cell
    return sqrt(lane_sum(squares) / data.length) <= noise_of_remainder(data, work, j)


def total_variance(data: Data, work: Work) -> float:
    """The sum of the rows' variances: the weighted sum of squares of a column of ordinary size."""
    total = spread(0.0)
    for k in range(0, data.length, LANES):
        total = total + load(work.rows, layout.VARIANCE, k)
    return lane_sum(total)


def least_pivot(data: Data, work: Work, j: int, variance: float) -> float:
    """The pivot that listed column j must exceed, or else be measured again on the rows.

    `variance` is the sum of the rows' variances.

    A column may be 0 but for rounding on all the rows that are not left out. Its pivot is then
    small only in comparison with a column of ordinary size.
    """
    if work.role[j] != ITSELF:
        return _SMALL_PIVOT_OF_REMAINDER * work.gram[j, j]
    noise = data.noise[work.listed[j]]
    # The second is the weighted sum of squares of a column that holds nothing but its rounding.
    return max(_SMALL_PIVOT * work.gram[j, j], noise * noise * variance)


def sweep_basis(data: Data, work: Work, m: int) -> bool:
    """Invert `work.gram` into `work.inverse`, by sweeping each of the m columns in turn.

    A column whose pivot is small is replaced by its remainder. If that is only rounding, the column
    is dropped as dependent. Otherwise `work.gram` is out of date for it, and this returns False, so
    that the caller forms X'WX again. Returns True if the inverse is final.
    """
    copy_matrix(work.gram, work.inverse, m)
    is_settled = True
    variance = total_variance(data, work)
    for j in range(m):
        if work.role[j] != NOTHING:
            if work.inverse[j, j] > least_pivot(data, work, j, variance):
                sweep(work.inverse, work.vectors, m, j)
                continue
            subtract_earlier(work, j)
            if is_only_rounding(data, work, j):
                work.role[j] = NOTHING
            else:
                is_settled = False
        strike_out(work.inverse, m, j)
    work.sums[layout.EFFORT] += m * effort_of_sweep(m)
    return is_settled


def invert(data: Data, work: Work, m: int, damping: int) -> bool:
    """Choose a well-conditioned basis of the m listed columns, and invert its X'WX.

    It fills `work.gram`, `work.inverse`, the SCORE and the RELATIVE_ERROR, from which a Newton step
    and its bound follow. `damping` is the row of `work.damping` whose factors turn the rows'
    variances into their weights W. Returns False if the work is halted, or if the remainders keep
    changing.
    """
    work.role[:m] = ITSELF
    for attempt in range(_MOST_ROUNDS):
        cross_products(data, work, m, damping)
        if work.halt[0]:
            return False
        # Only in the first round does each column stand for itself. `relative_error` needs those
        # squares.
        if attempt == 0:
            for j in range(m):
                work.vectors[layout.OWN_SQUARES, j] = work.gram[j, j]
        if sweep_basis(data, work, m):
            work.sums[layout.RELATIVE_ERROR] = relative_error(work, m)
            return True
    return False


def relative_error(work: Work, m: int) -> float:
    """The share of a product with H that may be rounding, by which the bounds are eased.

    One part grows with the condition number of the scaled X'WX, which is at most m times the sum of
    the m columns' variance inflations. The other is the cancellation in each remainder, which has
    the rounding of the longer columns that it was made of.
    """
    inflation = 0.0
    cancellation = 0.0
    for j in range(m):
        # `work.inverse` holds −H, so this adds the column's variance inflation.
        inflation -= work.gram[j, j] * work.inverse[j, j]
        if work.role[j] == REMAINDER:
            # OWN_SQUARES has each column's weighted sum of squares, from before it was replaced.
            # The remainder is x_j + Σ mixing[j, other] x_other, so add up those parts' lengths.
            length = sqrt(work.vectors[layout.OWN_SQUARES, j])
            for other in range(j):
                length += abs(work.mixing[j, other]) * sqrt(work.vectors[layout.OWN_SQUARES, other])
            # √H_jj is about 1 over the remainder's own length. So this is how many times longer the
            # parts are than their sum, which is the factor by which their rounding grows.
            cancellation += length * sqrt(abs(work.inverse[j, j]))
    # EPS is the relative rounding of one operation. 16 and 4 are safety factors.
    return EPS * (16.0 * m * abs(inflation) + 4.0 * cancellation)


def add_inverse_row(work: Work, m: int, j: int, factor: float, out: Floats2, row: int) -> None:
    """Add `factor` times row j of H, which has m entries, to out[row].

    Summed over j, that multiplies a vector by H. It subtracts because `work.inverse` holds −H.
    """
    for k in range(0, m, LANES):
        store(out, row, k, load(out, row, k) - factor * load(work.inverse, j, k))


def clear_row(out: Floats2, row: int, m: int) -> None:
    """Set the first m entries of out[row] to 0, and the rest of their last pack too."""
    for k in range(0, m, LANES):
        store(out, row, k, 0.0)


def to_columns(work: Work, m: int, vectors: Floats2, row: int) -> None:
    """Turn vectors[row] from m coefficients of the basis into those of the columns themselves.

    A remainder is its column plus multiples of earlier ones, so its coefficient adds to theirs. The
    result gives the same η, and can be applied to `Data.columns` directly.
    """
    for j in range(m):
        if work.role[j] == REMAINDER:
            for other in range(j):
                vectors[row, other] += vectors[row, j] * work.mixing[j, other]


def set_coefficients_in_basis(work: Work, m: int) -> None:
    """Express the COEFFICIENTS of the m listed columns in the basis, as the vector IN_BASIS.

    This undoes `to_columns`, since the bounds work in the basis, where H is. Both vectors give the
    same η on the rows that are not left out. A dependent column passes its whole coefficient on to
    the columns that span it.
    """
    in_basis = work.vectors[layout.IN_BASIS]
    for j in range(m):
        in_basis[j] = work.vectors[layout.COEFFICIENTS, j]
    # Go from the last column back, since each one changes only the coefficients before it.
    for j in range(m - 1, -1, -1):
        if work.role[j] != ITSELF:
            for other in range(j):
                in_basis[other] -= in_basis[j] * work.mixing[j, other]
            if work.role[j] == NOTHING:
                in_basis[j] = 0.0
