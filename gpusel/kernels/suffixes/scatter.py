"""The kernel that sums the second moments of the models' coefficients, by prefix.

They give the standard errors of an average. It takes the same path as `weigh`, and likewise does
the back substitution on the sums over a whole subtree of models.

Let u hold 1 and then, from the last column, each coefficient less its `centre`. A buffer's sums are
Σ weight × σ², and then the lower triangle of Σ weight × E[uu'], row by row. The expectation adds
each model's own covariance to the outer product of its estimates.
"""

from gpusel.kernels.kernel import Kernel
from gpusel.kernels.lanes import Pack, if_less, load, spread, store
from gpusel.kernels.signature import Floats1, Floats2
from gpusel.kernels.suffixes import triangle_cells
from gpusel.kernels.suffixes.triangles import (
    Triangles,
    Work,
    buffer_of,
    exclude,
    last_four,
    last_rows,
    load_triangle,
    rows_at,
)
from gpusel.kernels.suffixes.weigh import weight_of

# The first cells of a buffer's sums.
_VARIANCE = 0  # Σ weight × σ²
_WEIGHT = 1  # Σ weight, which is the moment (0, 0)


def scatter(
    slot: int,
    stride: int,
    work: Work,
    triangles: Triangles,
    out: Floats2,
    columns: int,
    floor: float,
    reference_rss: Floats2,
    prior_factors: Floats1,
    n: int,
    least_ratio: float,
    variance_factors: Floats2,
    centre: Floats1,
) -> None:
    """For each prefix, sum the weighted second moments of the coefficients of the suffix's subsets.

    slot … least_ratio  as for `weigh`, which has the formula for a model's weight
    out                 (cells, prefixes): Σ weight × σ², then the triangle of Σ weight × E[uu']
    variance_factors    (columns + 1, prefixes): with h columns held, σ² is the RSS times row h
    centre              (columns + 1,): entry j is for the column j from the end

    Here u holds 1 and then, from the last column, each coefficient less its centre.
    """
    width = columns + 1
    # The last two columns have no bit in a path, so this is the leading bit alone.
    first_path = 1 << (columns - 2)  # which excludes nothing
    for prefix in range(slot, triangles.shape[1], stride):
        load_triangle(work, slot, triangles, prefix, width)
        held = columns - 2  # of the columns before the last two
        for path in range(first_path, 2 * first_path):
            # 1. The models with one column are finished. Sum them up, and then exclude that column.
            buffer = buffer_of(path)
            if path > first_path:
                source = buffer_of(path & (path - 1))  # the path without its lowest set bit
                _gather_moments(work, slot, width, buffer, source, centre)
                _back_substitute(work, slot, width, source, buffer, centre)
                exclude(work, slot, source, buffer, floor)
                held += buffer - 4  # one column leaves, and the buffer − 3 after it come back

            # 2. Of the last two columns, take the two models that hold the earlier one, and the
            # two that lack it. In each pair, the later one's coefficient is product / square.
            neither, earlier, later, both = last_four(work, slot, buffer, floor)
            _, b, u, c, v = last_rows(work, slot, buffer)
            for lacks_earlier in range(2):
                sums = _moments_at(width, buffer)
                rss_without = earlier
                rss_with = both
                square = c * c
                product = c * v
                if lacks_earlier:
                    # No triangle uses the buffer of width 2, so its sums are free for this pair.
                    sums = _moments_at(width, 2)
                    rss_without = neither
                    rss_with = later
                    square = square + b * b
                    product = product + b * u
                # The pair's smaller model holds h columns. Its larger one has the prior factor i,
                # as a path has four factors: for both, the earlier, the later and neither.
                h = held + 1 - lacks_earlier
                i = 4 * (path - first_path) + 2 * lacks_earlier
                reference_without = load(reference_rss, h, prefix) * prior_factors[i + 1]
                reference_with = load(reference_rss, h + 1, prefix) * prior_factors[i]
                weight_without = weight_of(reference_without, rss_without, n, least_ratio)
                weight_with = weight_of(reference_with, rss_with, n, least_ratio)
                variance_with = weight_with * rss_with * load(variance_factors, h + 1, prefix)
                variance_without = weight_without * rss_without * load(variance_factors, h, prefix)
                _start_moments(
                    work, slot, sums, weight_without, weight_with, variance_without, variance_with,
                    square, product, centre[1],
                )  # fmt: skip

            # 3. Join the two pairs, now with the earlier column's coefficient.
            # The earlier column is the second from the end.
            _back_substitute(work, slot, width, buffer, 2, centre)
            _merge_moments(work, slot, width, 2, buffer, centre)

        # All subtrees are now finished. Their total has as many cells as come before row `width`.
        _gather_moments(work, slot, width, width, width, centre)
        for cell in range(_cell(width, 0)):
            store(out, cell, prefix, load(work, _moments_at(width, width) + cell, slot))


def _moments_at(width: int, buffer: int) -> int:
    """The cell of a lane's scratch at which the sums of second moments for one buffer start.

    They lie behind all the triangles, of which the widest has this `width`. The sums for a buffer
    of width b take one cell and a triangle of width b, and follow those of the narrower buffers.
    """
    return triangle_cells(width) + buffer + triangle_cells(buffer - 1)


def _cell(i: int, j: int) -> int:
    """The offset of the second moment (i, j), with j ≤ i, among the sums for one buffer.

    The sum of the variances comes first, and then the moments' lower triangle, row by row.
    """
    return 1 + i * (i + 1) // 2 + j


def _start_moments(
    work: Work,
    slot: int,
    sums: int,
    weight_without: Pack,
    weight_with: Pack,
    variance_without: Pack,
    variance_with: Pack,
    square: Pack,
    product: Pack,
    centre: float,
) -> None:
    """Start the sums of moments at the cell `sums`, for two models that differ in the last column.

    The `weight` and the `variance`, which is weight × σ², are given for the model without that
    column and for the one with it. In the first its coefficient is 0. In the second it is product /
    square, with the variance σ² / square. The moments are taken about `centre`.
    """
    # An invalid model has no weight, and its infinite RSS or zero pivot must not make a NaN.
    variance_with = if_less(0.0, weight_with, variance_with, 0.0)
    variance_without = if_less(0.0, weight_without, variance_without, 0.0)
    inverse = if_less(0.0, weight_with, 1.0 / square, 0.0)

    deviation = product * inverse - centre
    weighted_centre = weight_without * centre
    squared_deviations = weight_with * deviation * deviation + weighted_centre * centre
    store(work, sums + _VARIANCE, slot, variance_with + variance_without)
    store(work, sums + _WEIGHT, slot, weight_without + weight_with)
    store(work, sums + _cell(1, 0), slot, weight_with * deviation - weighted_centre)
    store(work, sums + _cell(1, 1), slot, squared_deviations + variance_with * inverse)


def _gather_moments(
    work: Work, slot: int, width: int, below: int, into: int, centre: Floats1
) -> None:
    """Add up the second moments of finished subtrees of models, in the sums of the buffer `into`.

    All buffers narrower than `below` are finished. Each was made from the next wider one by
    excluding a column, and the widest of them from `into`, so each one's sums are added to its
    source's.

    `width` is that of the whole suffix's triangle, and the moments are taken about `centre`.
    """
    # The narrowest buffer with a triangle has the width 3: two columns and the response.
    for buffer in range(3, below):
        source = buffer + 1 if buffer + 1 < below else into
        _merge_moments(work, slot, width, buffer, source, centre)


def _merge_moments(
    work: Work, slot: int, width: int, buffer: int, into: int, centre: Floats1
) -> None:
    """Add one buffer's sums of second moments to those of `into`, from which it was made.

    The target has one more row, for the column that was excluded to make `buffer`. These models
    have the coefficient 0 for it, so its deviation is the constant −centre[buffer]. `width` is that
    of the whole suffix's triangle.
    """
    own = _moments_at(width, buffer)
    target = _moments_at(width, into)
    # The cells before the new row are the same in both. The row is −centre × the first moments.
    new_row = _cell(buffer, 0)
    for cell in range(new_row):
        _add(work, slot, target + cell, load(work, own + cell, slot))
    for j in range(buffer):
        first_moment = load(work, own + _cell(j, 0), slot)
        _add(work, slot, target + new_row + j, first_moment * -centre[buffer])
    square = centre[buffer] * centre[buffer]
    _add(work, slot, target + new_row + buffer, load(work, own + _WEIGHT, slot) * square)


def _add(work: Work, slot: int, cell: int, value: Pack) -> None:
    """Add to one of the running sums in each lane's scratch: work[cell, slot] += value."""
    store(work, cell, slot, load(work, cell, slot) + value)


def _back_substitute(
    work: Work, slot: int, width: int, buffer: int, column: int, centre: Floats1
) -> None:
    """Extend a buffer's sums of second moments to one more column, which all its models hold.

    `column` counts from the end, and the sums cover the ones after it. Let u hold 1 and those
    columns' coefficients less their `centre`. By back substitution, the new entry of u is s'u, plus
    an error of its own that has the variance σ² / pivot². So with M = Σ weight × E[uu'], the new
    row of M is s'M, and its diagonal entry is s'Ms + Σ weight × σ² / pivot².
    """
    sums = _moments_at(width, buffer)
    row = rows_at(buffer, column + 1)  # the column's row of the triangle
    slopes = _moments_at(width, width + 1)  # room for s, behind all the sums
    weight = load(work, sums + _WEIGHT, slot)
    # Models without weight may have a zero pivot, which must not make a NaN.
    inverse_pivot = if_less(0.0, weight, 1.0 / load(work, row, slot), 0.0)

    # 1. Find s. Its first entry is the column's deviation when all the later ones are 0.
    # The row holds the pivot, the entries of the later columns, and at `column` the response's.
    constant = load(work, row + column, slot) - load(work, row, slot) * centre[column]
    for i in range(1, column):
        entry = load(work, row + column - i, slot)
        constant = constant - entry * centre[i]
        store(work, slopes + i, slot, 0.0 - entry * inverse_pivot)
    store(work, slopes, slot, constant * inverse_pivot)

    # 2. Find the new row of M.
    diagonal = load(work, sums + _VARIANCE, slot) * inverse_pivot * inverse_pivot
    for i in range(column):
        cross = spread(0.0)
        for j in range(column):
            moment = load(work, sums + _cell(max(i, j), min(i, j)), slot)
            cross = cross + load(work, slopes + j, slot) * moment
        store(work, sums + _cell(column, i), slot, cross)
        diagonal = diagonal + load(work, slopes + i, slot) * cross
    store(work, sums + _cell(column, column), slot, diagonal)


SCATTER = Kernel(scatter)
