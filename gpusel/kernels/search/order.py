"""The largest values of a row, found without a jump that depends on them.

The rows are short, so comparing whole packs is faster than an ordinary sort, whose jumps the
processor cannot predict.
"""

from gpusel.kernels.lanes import (
    LANES,
    THREADS,
    Pack,
    at,
    greater,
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

RANK = TEMPORARY_2  # how many values of the row are greater

_MOST_PASSES = 12  # for more values than this, ranking them all is faster than a pass for each


def mask(pack: Pack, k: int, m: int, padding: float) -> Pack:
    """The pack that starts at entry k of a row of m entries, with `padding` past the row's end.

    Those lanes hold rubbish, which must not get into a sum or a maximum over the lanes.
    """
    return if_less(position(k), float(m), pack, padding)


def largest(node: Node, row: int, m: int) -> float:
    """The largest entry of one of a node's rows, over its m free columns. None may be negative."""
    most = spread(0.0)
    for k in range(lane(), m, LANES):
        value = mask(load(node, row, k), k, m, 0.0)
        most = greater(most, value)
    return lane_max(most)


def sort_down(scratch: Scratch, row: int, m: int, wanted: int) -> None:
    """Put the `wanted` largest of a scratch row's m values in the row SORTED, largest first.

    No value may be negative. The bounds mostly want only a few, which is cheaper than a full sort.
    """
    # A pass for each value pays only if they are few, and at most a third of the row.
    if 3 * wanted <= m and wanted <= _MOST_PASSES:
        select_largest(scratch, row, m, wanted)
    else:
        count_ranks(scratch, row, m, wanted)


def select_largest(scratch: Scratch, row: int, m: int, wanted: int) -> None:
    """A selection sort of the `wanted` largest of a scratch row's m values, into the row SORTED.

    Each pass finds the largest value below the previous one. It also counts the values that are
    not below the previous one, which tells how many tied with that. No value may be negative.
    """
    place = 0
    previous = INF
    # A pass gives −1 once no value is left, which ends the loop.
    while place < wanted and previous >= 0.0:
        most = spread(-1.0)
        count_below = spread(0.0)
        for k in range(lane(), m, LANES):
            value = mask(load(scratch, row, k), k, m, INF)
            count_below = count_below + if_less(value, previous, 1.0, 0.0)
            candidate = if_less(value, previous, value, -1.0)
            most = greater(most, candidate)

        # The values that are not below `previous` take the first places. Any of those places that
        # is still empty belongs to a tie with it.
        end_of_ties = min(m - int(lane_sum(count_below)), wanted)
        for tied in range(place, end_of_ties):
            scratch[SORTED, tied] = previous
        place = max(place, end_of_ties)

        previous = lane_max(most)
        scratch[SORTED, place] = previous
        place += 1
    sync()


def count_ranks(scratch: Scratch, row: int, m: int, wanted: int) -> None:
    """Sort a scratch row's m values, none of them negative, by comparing each with all the others.

    The row RANK gets the number of values that are greater than each, and the row SORTED gets the
    `wanted` largest, falling.
    """
    # 1. Rank the values, and mark every place of the result as empty.
    for k in range(lane(), m, LANES):
        value = load(scratch, row, k)
        rank = spread(0.0)
        for i in range(m):
            rank = rank + if_less(value, at(scratch, row, i), 1.0, 0.0)
        store(scratch, RANK, k, rank)
        store(scratch, SORTED, k, -1.0)
    sync()

    # 2. Put each value at its rank.
    for j in range(lane(), m, THREADS):
        scratch[SORTED, int(at(scratch, RANK, j))] = at(scratch, row, j)
    sync()

    # 3. Tied values share a rank, so fill the gaps that they leave after it.
    for j in range(1, wanted):
        if at(scratch, SORTED, j) < 0.0:
            scratch[SORTED, j] = at(scratch, SORTED, j - 1)
    sync()
