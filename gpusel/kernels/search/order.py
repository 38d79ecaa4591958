"""The largest values of a row, found without a branch that depends on them."""

from gpusel.kernels.lanes import (
    LANES,
    THREADS,
    at,
    if_less,
    lane,
    lane_max,
    lane_sum,
    load,
    position,
    spread,
    store,
    sync,
)
from gpusel.kernels.search.layout import *


def largest(values: Data, row: int, m: int) -> float:
    """The largest of m values that are not negative."""
    most = spread(0.0)
    for k in range(lane(), m, LANES):
        value = if_less(position(k), m, load(values, row, k), 0.0)
        most = if_less(most, value, value, most)
    return lane_max(most)


def sort_down(scratch: Data, row: int, m: int, wanted: int) -> None:
    """The `wanted` largest of a row that is not negative, in SORTED. Mostly they are few."""
    if 3 * wanted <= m and wanted <= 12:
        peel(scratch, row, m, wanted)
    else:
        count_ranks(scratch, row, m, wanted)


def peel(scratch: Data, row: int, m: int, wanted: int) -> None:
    """Each pass finds the next value down, and counts how many the last one stood for."""
    place, last = 0, INF
    while place < wanted and last >= 0.0:
        most, smaller = spread(-1.0), spread(0.0)
        for k in range(lane(), m, LANES):
            value = if_less(position(k), m, load(scratch, row, k), INF)
            smaller = smaller + if_less(value, last, 1.0, 0.0)
            value = if_less(value, last, value, -1.0)
            most = if_less(most, value, value, most)
        passed = min(m - int(lane_sum(smaller)), wanted)
        for tied in range(place, passed):
            scratch[SORTED, tied] = last
        place, last = max(place, passed), lane_max(most)
        scratch[SORTED, place] = last
        place += 1
    sync()


def count_ranks(scratch: Data, row: int, m: int, wanted: int) -> None:
    for k in range(lane(), m, LANES):
        value, rank = load(scratch, row, k), spread(0.0)
        for i in range(m):
            rank = rank + if_less(value, at(scratch, row, i), 1.0, 0.0)
        store(scratch, RANK, k, rank)
        store(scratch, SORTED, k, -1.0)
    sync()
    for j in range(lane(), m, THREADS):
        scratch[SORTED, int(at(scratch, RANK, j))] = at(scratch, row, j)
    sync()
    for j in range(1, wanted):  # tied values share a rank, and leave gaps after it
        if at(scratch, SORTED, j) < 0.0:
            scratch[SORTED, j] = at(scratch, SORTED, j - 1)
    sync()
