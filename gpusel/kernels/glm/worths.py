"""The most that some candidates can be worth together.

A model that keeps the set K of them has a deviance of at least

    ceiling − Σ amount_T − Σ M_TL,    over the T in K, and the ordered pairs T ≠ L in K.

Each pair's 2 M_TL is split between its two terms, and the one that leans less bears more. A term's
load is its share of the worst pairs that it could be in, and its worth is its amount plus its load.
No K is then worth more than a knapsack of k columns holds. No leans can make that wrong.

The node is at `level` of the stack, and has `count` candidates, which are the free terms that the
bound can do without. A candidate's RANK is its number of columns. Its lean is a number that `learn`
tunes from node to node, and its tilt is that plus its fraction in the relaxed fit.
"""

from gpusel.kernels.glm import search_layout as names
from gpusel.kernels.glm.nodes import is_open, sort_down
from gpusel.kernels.glm.search_layout import (
    ALL_PAIRS,
    MOST_PAIRS,
    RANK,
    TILT,
    WORST_PAIRS,
    WORTH,
    Scratch,
    Search,
    Stack,
)
from gpusel.kernels.lanes import LANES, at, greater, if_less, lesser, load, spread, store

_MOST_LEAN = 16.0
_MEMORY_OF_LEANS = 0.9
_EASE = 0.15  # a load below this share of a column's price hardly moves a lean
# The relaxation takes Δt² for a column's own square plus its load, so a load raises its stiffness.
_LEAST_STIFFNESS = 1.8
_STIFFNESS_PER_LOAD = 0.9
_MOST_STIFFNESS = 5.0


def share_pairs(stack: Stack, scratch: Scratch, level: int, count: int, most: int) -> None:
    """Split each pair's 2 M_TL between its two candidates, and keep each one's largest shares.

    M is `scratch.matrix`, with 0 on its diagonal. Candidate T bears max(M_TL, 0) × clip(1 + tilt_L
    − tilt_T, 0, 2). So the one that is less likely to be kept bears more, where it weakens the
    bound least.

    ALL_PAIRS gets the sum of a candidate's shares, and the rows from WORST_PAIRS its largest,
    falling. A model adds at most `most` columns, so most − 1 of those are enough.
    """
    table = scratch.by_candidate
    # A kept candidate has at most `most` − 1 partners, and the table has MOST_PAIRS rows for them.
    depth = min(most - 1, MOST_PAIRS)
    for candidate in range(count):
        # Entry 0 of a candidate's row is its term.
        lean = stack.by_term[level, names.LEAN, scratch.candidates[candidate, 0]]
        tilt = table[names.FRACTION, candidate] + lean
        # Any tilt is valid, so one that is huge or NaN is replaced by 0.
        table[TILT, candidate] = tilt if abs(tilt) < _MOST_LEAN else 0.0
        scratch.order[candidate] = candidate
    for k in range(0, count, LANES):
        for place in range(depth):
            store(table, WORST_PAIRS + place, k, 0.0)
        total = spread(0.0)
        # With the 1 taken off here, the other's tilt less this is the docstring's 1 + tilt_L −
        # tilt_T.
        own_tilt = load(table, TILT, k) - 1.0
        for other in range(count):
            share = lesser(2.0, greater(0.0, at(table, TILT, other) - own_tilt))
            borne = greater(0.0, load(scratch.matrix, other, k)) * share
            total = total + borne
            # Insert the share in order: each place keeps the greater, and passes on the lesser.
            for place in range(WORST_PAIRS, WORST_PAIRS + depth):
                worst = load(table, place, k)
                store(table, place, k, greater(worst, borne))
                borne = lesser(worst, borne)
        store(table, ALL_PAIRS, k, total)


def set_worths(scratch: Scratch, count: int, keep: int) -> None:
    """Find each candidate's LOAD and WORTH in the models that keep up to `keep` columns.

    A candidate has at most keep − RANK partners there, so its load is the sum of that many of its
    largest shares of pairs. Beyond the MOST_PAIRS that are known, the last stands in. One that is
    too wide to fit is worth 0. `scratch.order` is then sorted by KEY, the worth for each column, as
    the knapsack needs.
    """
    table = scratch.by_candidate
    for k in range(0, count, LANES):
        partners = float(keep) - load(table, RANK, k)
        borne = spread(0.0)
        for place in range(min(keep - 1, MOST_PAIRS)):
            borne = borne + if_less(
                float(place), partners, load(table, WORST_PAIRS + place, k), 0.0
            )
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
    """The most that candidates with `room` columns in all are worth, if a part of one may be taken.

    They are taken greedily, in the order of `set_worths`, and no whole terms can be worth more. It
    also returns the worth for each column of the last candidate that is taken, and of the first
    that is not taken whole. Both are 0 if room is left over. They tell what forcing a term in or
    out would cost.
    """
    total = 0.0
    last = 0.0
    for place in range(count):
        candidate = scratch.order[place]
        key = at(scratch.by_candidate, names.KEY, candidate)
        rank = at(scratch.by_candidate, RANK, candidate)
        # This one fits only in part. If no room is left at all, the one before was the last.
        if room < rank:
            return total + key * room, key if room > 0.0 else last, key
        total += key * rank
        room -= rank
        last = key
    return total, last if room == 0.0 else 0.0, 0.0


def close_sizes(
    stack: Stack, scratch: Scratch, search: Search, level: int, count: int, ceiling: float
) -> None:
    """Raise each open size's bound to `ceiling` less its knapsack, and note what terms it decides.

    Without a term, the knapsack loses at least what it is worth beyond the first that did not fit.
    With it, the knapsack loses at least what it is worth less than the last that did. If such a
    loss would close the size, the term is needed there, or useless. NEEDED_UP_TO and USELESS_UP_TO
    grow to a size only if the same held for all the open sizes below it.
    """
    needed_up_to = stack.by_term[level, names.NEEDED_UP_TO]
    useless_up_to = stack.by_term[level, names.USELESS_UP_TO]
    fixed = stack.facts[level, names.SIZE]
    last_open = names.NONE
    for size in range(search.control[names.LOW], search.control[names.HIGH] + 1):
        if not is_open(stack, search, level, size):
            continue
        set_worths(scratch, count, size - fixed)
        total, last_taken, first_left = fill_knapsack(scratch, count, float(size - fixed))
        bound = ceiling - total
        if bound > stack.bounds[level, size]:  # which NaN never is
            stack.bounds[level, size] = bound
        if not is_open(stack, search, level, size):
            continue
        # The bound would have to rise by this much to close the size.
        shortfall = search.limits[names.LIMIT, size] - bound
        for candidate in range(count):
            term = scratch.candidates[candidate, 0]
            worth = scratch.by_candidate[WORTH, candidate]
            rank = scratch.by_candidate[RANK, candidate]
            if worth - rank * first_left >= shortfall and needed_up_to[term] >= last_open:
                needed_up_to[term] = max(needed_up_to[term], size)
            if rank * last_taken - worth >= shortfall and useless_up_to[term] >= last_open:
                useless_up_to[term] = max(useless_up_to[term], size)
        last_open = size


def learn(stack: Stack, scratch: Scratch, level: int, count: int, keep: int) -> None:
    """Tune each candidate's lean and stiffness, to tighten the next relaxation bound.

    It goes by the worths in models that keep `keep` columns. A term that is worth more than those
    at the knapsack's margin leans more, and so sheds load onto the others. A one-column term with a
    large load gets more stiffness, which scales its Δ in the relaxed fit. No values can make a
    bound wrong.
    """
    table = scratch.by_candidate
    by_term = stack.by_term[level]
    set_worths(scratch, count, keep)
    _, last_taken, first_left = fill_knapsack(scratch, count, float(keep))
    # The worth for each column at which a term is just on the edge of the knapsack.
    margin = 0.5 * (last_taken + first_left)
    # THRESHOLD² is a column's price. Adding `ease` keeps a tiny load from giving a large push.
    ease = _EASE * stack.numbers[level, names.THRESHOLD] ** 2
    for candidate in range(count):
        term = scratch.candidates[candidate, 0]
        borne = table[names.LOAD, candidate]
        excess = table[names.AMOUNT, candidate] + borne - margin * table[RANK, candidate]
        push = min(1.0, max(-1.0, excess / (borne + ease)))
        # The factor lets old pushes fade.
        by_term[names.LEAN, term] = _MEMORY_OF_LEANS * (by_term[names.LEAN, term] + push)
        # This is M_TT, the candidate's entry on the diagonal of the bound's quadratic form.
        own = table[names.OWN_SQUARE, candidate]
        if table[RANK, candidate] == 1.0 and own > 0.0:
            best = min(_LEAST_STIFFNESS + _STIFFNESS_PER_LOAD * borne / own, _MOST_STIFFNESS)
            # Go only halfway to it, so that one node cannot swing the value.
            by_term[names.STIFFNESS, term] = 0.5 * (by_term[names.STIFFNESS, term] + best)
