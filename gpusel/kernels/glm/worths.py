"""The most that some candidates can be worth together.

A model that keeps the set K of them has a deviance of at least

    ceiling − Σ amount_T − Σ M_TL,    over the T in K, and the ordered pairs T ≠ L in K.

Each pair's 2 M_TL is split between its two terms, and the one that leans less bears more. A term's
load is its share of the worst pairs that it could be in, and its worth is its amount plus its load.
No K is then worth more than a knapsack of k columns holds. No leans can make that wrong.
"""

from gpusel.kernels.glm import search_layout as names
from gpusel.kernels.glm.nodes import sort_down
from gpusel.kernels.glm.search_layout import (
    ALL_PAIRS,
    LEANS,
    MOST_PAIRS,
    RANK,
    TILT,
    WORST_PAIRS,
    WORTH,
    Scratch,
)
from gpusel.kernels.lanes import LANES, at, greater, if_less, lesser, load, spread, store

_MOST_LEAN = 16.0


def share_pairs(scratch: Scratch, count: int, most: int) -> None:
    """Split the pairs in `matrix`, whose diagonal is 0. Keep each term's sum and worst shares."""
    table = scratch.by_candidate
    depth = min(most - 1, MOST_PAIRS)
    for k in range(0, count, LANES):
        tilt = load(table, names.FRACTION, k) + load(table, LEANS, k)
        store(table, TILT, k, lesser(_MOST_LEAN, greater(-_MOST_LEAN, tilt)))
    for k in range(0, count, LANES):
        for place in range(depth):
            store(table, WORST_PAIRS + place, k, 0.0)
        total = spread(0.0)
        own_tilt = load(table, TILT, k) - 1.0
        for other in range(count):
            share = lesser(2.0, greater(0.0, at(table, TILT, other) - own_tilt))
            borne = greater(0.0, load(scratch.matrix, other, k)) * share
            total = total + borne
            for place in range(WORST_PAIRS, WORST_PAIRS + depth):
                worst = load(table, place, k)
                store(table, place, k, greater(worst, borne))
                borne = lesser(worst, borne)
        store(table, ALL_PAIRS, k, total)


def set_worths(scratch: Scratch, count: int, keep: int) -> None:
    """Fill LOAD and WORTH for models that keep up to `keep` columns, and sort `order` by worth."""
    table = scratch.by_candidate
    for k in range(0, count, LANES):
        partners = float(keep) - load(table, RANK, k)
        borne = spread(0.0)
        for place in range(min(keep - 1, MOST_PAIRS)):
            borne = borne + if_less(float(place), partners, load(table, WORST_PAIRS + place, k), 0.0)
        if keep - 1 > MOST_PAIRS:
            further = greater(0.0, partners - float(MOST_PAIRS))
            borne = borne + further * load(table, WORST_PAIRS + MOST_PAIRS - 1, k)
        borne = lesser(borne, load(table, ALL_PAIRS, k))
        worth = if_less(partners, 0.0, 0.0, greater(0.0, load(table, names.AMOUNT, k) + borne))
        store(table, names.LOAD, k, borne)
        store(table, WORTH, k, worth)
        store(table, names.KEY, k, worth / load(table, RANK, k))
    sort_down(scratch, table[names.KEY], count)


def fill_knapsack(scratch: Scratch, count: int, room: float) -> tuple[float, float, float]:
    """The most that `room` columns are worth, if a part of a term may be taken.

    Also returns the worth for each column of the last that is taken, and of the first that is not.
    """
    total = 0.0
    last = 0.0
    for place in range(count):
        candidate = scratch.order[place]
        key = at(scratch.by_candidate, names.KEY, candidate)
        rank = at(scratch.by_candidate, RANK, candidate)
        if room < rank:
            return total + key * room, key if room > 0.0 else last, key
        total += key * rank
        room -= rank
        last = key
    return total, last if room == 0.0 else 0.0, 0.0


def adjust_leans(scratch: Scratch, count: int, marginal: float, ease: float, rate: float) -> None:
    """Terms that are worth more than the margin lean more, and so shed load onto the others."""
    table = scratch.by_candidate
    for k in range(0, count, LANES):
        borne = load(table, names.LOAD, k)
        excess = load(table, names.AMOUNT, k) + borne - marginal * load(table, RANK, k)
        push = lesser(1.0, greater(-1.0, excess / (borne + ease)))
        store(table, LEANS, k, load(table, LEANS, k) + rate * push)
