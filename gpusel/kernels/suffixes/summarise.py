"""The kernel that finds the best RSS, and the spread of the RSS, by prefix and size."""

from math import inf

from gpusel.kernels.kernel import Kernel
from gpusel.kernels.lanes import Pack, if_less, load, store
from gpusel.kernels.signature import Floats2
from gpusel.kernels.suffixes import (
    COUNT,
    HIGH,
    LOW,
    PATH,
    PRODUCT,
    RECORDS,
    RESCALE,
    RESCALINGS,
    SECOND,
    SUM,
    triangle_cells,
)
from gpusel.kernels.suffixes.triangles import (
    Triangles,
    Work,
    buffer_of,
    exclude,
    last_four,
    load_triangle,
)
from gpusel.rounding import EXACT_RSS


def summarise(
    slot: int,
    stride: int,
    work: Work,
    triangles: Triangles,
    out: Floats2,
    columns: int,
    floor: float,
    with_spread: bool,
) -> None:
    """For each prefix, fit every subset of the suffix's `columns`, and summarise the RSS by size.

    slot, stride  this lane's first prefix and its column of `work`; the step to its next prefix
    triangles     (cells, prefixes): each prefix's triangle of the suffix and the response
    out           ((columns + 1) × RECORDS, prefixes): the records for each number of columns held
    floor         a model is invalid if one of its squared pivots is no more than this
    with_spread   whether to record more than the best two RSS and the best model

    That model is a PATH, in which bit j is set if the column j + 1 from the end is excluded.
    """
    width = columns + 1
    # The last two columns have no bit in a path, so this is the leading bit alone.
    first_path = 1 << (columns - 2)  # which excludes nothing
    all_records = triangle_cells(width)  # they lie behind the buffers
    for prefix in range(slot, triangles.shape[1], stride):
        load_triangle(work, slot, triangles, prefix, width)
        _clear_records(work, slot, all_records, width)
        held = columns - 2  # of the columns before the last two
        for path in range(first_path, 2 * first_path):
            # 1. Exclude one column from the triangle of the path that lacks the lowest set bit.
            buffer = buffer_of(path)
            if path > first_path:
                source = buffer_of(path & (path - 1))
                exclude(work, slot, source, buffer, floor)
                held += buffer - 4  # one column leaves, and the buffer − 3 after it come back

            # 2. Record the four models that the last two columns give.
            neither, earlier, later, both = last_four(work, slot, buffer, floor)
            # These are the records of the size `held`. Each further column moves on by RECORDS.
            records = all_records + held * RECORDS
            # A model's PATH has two more bits: 1 if it lacks the later column, 2 the earlier.
            _record(work, slot, records, neither, 4.0 * path + 3, with_spread)
            _record(work, slot, records + RECORDS, earlier, 4.0 * path + 1, with_spread)
            _record(work, slot, records + RECORDS, later, 4.0 * path + 2, with_spread)
            _record(work, slot, records + 2 * RECORDS, both, 4.0 * path, with_spread)

        for cell in range(width * RECORDS):
            store(out, cell, prefix, load(work, all_records + cell, slot))


def _clear_records(work: Work, slot: int, start: int, sizes: int) -> None:
    """Reset a lane's summaries of the RSS for a new prefix, to what they are with no models.

    There are RECORDS cells for each of the `sizes`, from the cell `start` on.
    """
    for records in range(start, start + sizes * RECORDS, RECORDS):
        for record in range(RECORDS):
            store(work, records + record, slot, 0.0)
        # The least RSS and the second least start infinite, and an empty product is 1.
        store(work, records + LOW, slot, inf)
        store(work, records + SECOND, slot, inf)
        store(work, records + PRODUCT, slot, 1.0)


def _record(work: Work, slot: int, records: int, rss: Pack, path: float, with_spread: bool) -> None:
    """Count one model in each lane's summary of its size, which starts at the cell `records`.

    The summary keeps the least RSS, the `path` that names its model, and the second least RSS. From
    that the host can tell whether a runner-up or a tie needs a closer look.

    `with_spread` also counts it in the maximum, count, sum and product.
    """
    low = load(work, records + LOW, slot)
    second = load(work, records + SECOND, slot)
    # A new best makes the old one second. Otherwise the new RSS competes only for second place.
    second_unless_best = if_less(rss, second, rss, second)
    store(work, records + SECOND, slot, if_less(rss, low, low, second_unless_best))
    store(work, records + PATH, slot, if_less(rss, low, path, load(work, records + PATH, slot)))
    store(work, records + LOW, slot, if_less(rss, low, rss, low))
    if with_spread:
        _record_spread(work, slot, records, rss)


def _record_spread(work: Work, slot: int, records: int, rss: Pack) -> None:
    """Count one model's RSS in the maximum, count, sum and product among a lane's `records`.

    An infinite RSS marks an invalid model, which is left out, and an exact fit counts as 0. The
    product gives the mean logarithm. It is scaled up whenever it nears underflow.
    """
    is_valid = if_less(rss, inf, 1.0, 0.0)
    value = if_less(rss, inf, if_less(EXACT_RSS, rss, rss, 0.0), 0.0)
    high = load(work, records + HIGH, slot)
    store(work, records + HIGH, slot, if_less(high, value, value, high))
    store(work, records + COUNT, slot, load(work, records + COUNT, slot) + is_valid)
    store(work, records + SUM, slot, load(work, records + SUM, slot) + value)

    # RESCALINGS counts how often the product has been multiplied by RESCALE.
    product = load(work, records + PRODUCT, slot) * if_less(rss, inf, value, 1.0)
    is_small = if_less(product, 1.0 / RESCALE, 1.0, 0.0)
    store(work, records + PRODUCT, slot, product * if_less(0.0, is_small, RESCALE, 1.0))
    store(work, records + RESCALINGS, slot, load(work, records + RESCALINGS, slot) + is_small)


SUMMARISE = Kernel(summarise)
