"""The kernel that finds the best RSS, and the spread of the RSS, by prefix and size."""

from math import inf
from typing import Any

from gpusel.kernels.kernel import Kernel
from gpusel.kernels.lanes import if_less, load, store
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
from gpusel.kernels.suffixes.triangles import exclude, last_four, latest, take_root
from gpusel.rounding import EXACT_RSS


def summarise(
    slot: int,
    stride: int,
    work: Floats2,
    triangles: Floats2,
    out: Floats2,
    columns: int,
    floor: float,
    with_spread: bool,
) -> None:
    """Fill `out`, of shape ((columns + 1) * RECORDS, prefixes). A squared pivot must pass `floor`.

    Bit j of a PATH is set if the column j + 1 from the end is excluded.
    """
    first, records = 1 << (columns - 2), triangle_cells(columns + 1)
    for prefix in range(slot, triangles.shape[1], stride):
        take_root(work, slot, triangles, prefix, columns + 1)
        _clear(work, slot, records, columns + 1)
        held = columns - 2
        for path in range(first, 2 * first):
            buffer = latest(path)
            if path > first:
                exclude(work, slot, latest(path & (path - 1)), buffer, floor)
                held += buffer - 4  # one column leaves, and all after it come back
            neither, earlier, later, both = last_four(work, slot, buffer, floor)
            at = records + held * RECORDS
            _record(work, slot, at, neither, 4.0 * path + 3, with_spread)
            _record(work, slot, at + RECORDS, earlier, 4.0 * path + 1, with_spread)
            _record(work, slot, at + RECORDS, later, 4.0 * path + 2, with_spread)
            _record(work, slot, at + 2 * RECORDS, both, 4.0 * path, with_spread)
        for cell in range((columns + 1) * RECORDS):
            store(out, cell, prefix, load(work, records + cell, slot))


def _clear(work: Any, slot: int, start: int, count: int) -> None:
    for at in range(start, start + count * RECORDS, RECORDS):
        for record in range(RECORDS):
            store(work, at + record, slot, 0.0)
        store(work, at + LOW, slot, inf)
        store(work, at + SECOND, slot, inf)
        store(work, at + PRODUCT, slot, 1.0)


def _record(work: Any, slot: int, at: int, rss: Any, path: float, with_spread: bool) -> None:
    low, second = load(work, at + LOW, slot), load(work, at + SECOND, slot)
    store(work, at + SECOND, slot, if_less(rss, low, low, if_less(rss, second, rss, second)))
    store(work, at + PATH, slot, if_less(rss, low, path, load(work, at + PATH, slot)))
    store(work, at + LOW, slot, if_less(rss, low, rss, low))
    if with_spread:
        _widen(work, slot, at, rss)


def _widen(work: Any, slot: int, at: int, rss: Any) -> None:
    valid = if_less(rss, inf, 1.0, 0.0)
    value = if_less(rss, inf, if_less(EXACT_RSS, rss, rss, 0.0), 0.0)
    high = load(work, at + HIGH, slot)
    store(work, at + HIGH, slot, if_less(high, value, value, high))
    store(work, at + COUNT, slot, load(work, at + COUNT, slot) + valid)
    store(work, at + SUM, slot, load(work, at + SUM, slot) + value)
    product = load(work, at + PRODUCT, slot) * if_less(rss, inf, value, 1.0)
    small = if_less(product, 1.0 / RESCALE, 1.0, 0.0)
    store(work, at + PRODUCT, slot, product * if_less(0.0, small, RESCALE, 1.0))
    store(work, at + RESCALINGS, slot, load(work, at + RESCALINGS, slot) + small)


SUMMARISE = Kernel(summarise)
