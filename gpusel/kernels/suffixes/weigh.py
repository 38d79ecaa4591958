"""The kernel that sums the models' weights, and their weighted coefficients, by prefix.

A model's coefficients come from back substitution, from its last column to its first. That is
linear, so it is done on the sums over a whole subtree of models at once, and never for one model.

Each buffer has the sums over the models that have been reached from its triangle. They are the
total weight and then, for each column from the last, the weight of the models that hold it and the
sum of their weights times its coefficient.
"""

from gpusel.kernels.kernel import Kernel
from gpusel.kernels.lanes import Pack, if_less, load, root, spread, store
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
from gpusel.rounding import EXACT_RSS


def weigh(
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
) -> None:
    """For each prefix, sum the weights and weighted coefficients of all subsets of the suffix.

    A model that holds h of the suffix's `columns` has the weight

        (reference_rss[h, prefix] × prior_factors[i] / RSS) ** (n / 2),

    or 0 if that ratio is below `least_ratio`. Bit b of i is set if it lacks the column b + 1 from
    the end.

    slot, stride  this lane's first prefix and its column of `work`; the step to its next prefix
    triangles     (cells, prefixes): each prefix's triangle of the suffix and the response
    out           (2 × columns + 1, prefixes): Σ weight, and then for each column from the last,
                  Σ weight and Σ weight × coefficient over the models that hold it
    floor         a model is invalid if one of its squared pivots is no more than this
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
                _gather_sums(work, slot, width, buffer, source)
                # Beside the response, the new buffer has buffer − 1 columns after the excluded one.
                _back_substitute(work, slot, _sums_at(width, source), source, buffer - 1)
                exclude(work, slot, source, buffer, floor)
                held += buffer - 4  # one column leaves, and the buffer − 3 after it come back

            # 2. Weigh the four models that the last two columns give.
            rss_neither, rss_earlier, rss_later, rss_both = last_four(work, slot, buffer, floor)
            # A path's four models have neighbouring factors: both, earlier, later and neither.
            i = 4 * (path - first_path)
            with_none = load(reference_rss, held, prefix)
            with_one = load(reference_rss, held + 1, prefix)
            with_two = load(reference_rss, held + 2, prefix)
            neither = weight_of(with_none * prior_factors[i + 3], rss_neither, n, least_ratio)
            earlier = weight_of(with_one * prior_factors[i + 1], rss_earlier, n, least_ratio)
            later = weight_of(with_one * prior_factors[i + 2], rss_later, n, least_ratio)
            both = weight_of(with_two * prior_factors[i], rss_both, n, least_ratio)
            _start_sums(work, slot, _sums_at(width, buffer), buffer, neither, earlier, later, both)

        # All subtrees are now finished, and the widest buffer's sums are the prefix's result.
        _gather_sums(work, slot, width, width, width)
        for cell in range(2 * columns + 1):
            store(out, cell, prefix, load(work, _sums_at(width, width) + cell, slot))


def _sums_at(width: int, buffer: int) -> int:
    """The cell of a lane's scratch at which the weighted sums for one buffer start.

    They lie behind all the triangles, of which the widest has this `width`. A buffer of width b has
    2b − 1 sums, so the narrower ones take (b − 1)² cells.
    """
    return triangle_cells(width) + (buffer - 1) * (buffer - 1)


def weight_of(reference_rss: Pack, rss: Pack, n: int, least_ratio: float) -> Pack:
    """A model's weight in an average, (reference_rss / rss) ** (n / 2), for a model in each lane.

    It is 0 if that ratio is below `least_ratio`, as it is for an invalid model's infinite RSS. The
    power is taken by repeated squaring, since packs have no logarithm.

    `reference_rss` is the RSS at which this model would have the weight 1, so it takes in the
    penalty for the model's size and its prior. An exact fit counts as EXACT_RSS, to keep its weight
    finite.
    """
    ratio = reference_rss / if_less(rss, EXACT_RSS, EXACT_RSS, rss)
    # The ratio's root to the power n is the ratio to the power n / 2.
    base = root(if_less(least_ratio, ratio, ratio, 0.0))
    weight = spread(1.0)
    while n:
        if n & 1:
            weight = weight * base
        base = base * base
        n >>= 1
    return weight


def _start_sums(
    work: Work,
    slot: int,
    sums: int,
    buffer: int,
    neither: Pack,
    earlier: Pack,
    later: Pack,
    both: Pack,
) -> None:
    """Start a buffer's weighted sums, at the cell `sums`, with the four models of its last columns.

    The last four arguments are the weights of the models with neither of those two columns, with
    the earlier, the later, and both. With the triangle's rows (a, b, u) and (c, v), the later
    column's coefficient is v / c beside the earlier, and (bu + cv) / (b² + c²) alone. The earlier
    one's is (u − b × the later one's) / a. A model without weight may have a zero pivot, and is
    left out.
    """
    a, b, u, c, v = last_rows(work, slot, buffer)
    later_beside = if_less(0.0, both, both * v / c, 0.0)
    later_alone = if_less(0.0, later, later * (b * u + c * v) / (b * b + c * c), 0.0)
    holds_earlier = earlier + both
    earlier_sum = if_less(0.0, holds_earlier, (holds_earlier * u - b * later_beside) / a, 0.0)
    # The sums are the total weight, and then for the later column and the earlier one in turn, Σ
    # weight and Σ weight × coefficient over the models that hold it.
    store(work, sums, slot, neither + later + holds_earlier)
    store(work, sums + 1, slot, later + both)
    store(work, sums + 2, slot, later_alone + later_beside)
    store(work, sums + 3, slot, holds_earlier)
    store(work, sums + 4, slot, earlier_sum)


def _gather_sums(work: Work, slot: int, width: int, below: int, into: int) -> None:
    """Add up the weighted sums of finished subtrees of models, in the sums of the buffer `into`.

    All buffers narrower than `below` are finished. Each was made from the next wider one by
    excluding a column, and the widest of them from `into`, so each one's sums are added to its
    source's. The excluded column's own sums get nothing. `width` is that of the whole suffix's
    triangle.
    """
    # The narrowest buffer has the width 3, and one of the width b has 2b − 1 sums.
    for buffer in range(3, below):
        source = buffer + 1 if buffer + 1 < below else into
        own_sums = _sums_at(width, buffer)
        source_sums = _sums_at(width, source)
        for cell in range(2 * buffer - 1):
            total = load(work, source_sums + cell, slot) + load(work, own_sums + cell, slot)
            store(work, source_sums + cell, slot, total)


def _back_substitute(work: Work, slot: int, sums: int, buffer: int, later: int) -> None:
    """Extend a buffer's weighted sums, at the cell `sums`, to a column that all its models hold.

    The sums cover the triangle's last `later` columns, and this is the one before them. With its
    row (pivot, r, y) of the triangle, a model's coefficient for it is (y − r'β) / pivot. So

        Σ weight × coefficient = (y Σ weight − r' Σ weight × β) / pivot.
    """
    # The row has the pivot, `later` entries and the response's. In the sums, the column j from the
    # last, counting from 0, has its weight at 2j + 1 and its weighted coefficient at 2j + 2.
    row = rows_at(buffer, later + 2)
    weight = load(work, sums, slot)
    total = weight * load(work, row + later + 1, slot)
    for j in range(later):  # from the last column
        total = total - load(work, row + later - j, slot) * load(work, sums + 2 * j + 2, slot)
    weighted_coefficient = if_less(0.0, weight, total / load(work, row, slot), 0.0)
    store(work, sums + 2 * later + 1, slot, weight)
    store(work, sums + 2 * later + 2, slot, weighted_coefficient)


WEIGH = Kernel(weigh)
