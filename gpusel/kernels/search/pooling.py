"""Steps that let the relaxation bound treat a term of several columns as one.

Branching scatters a term's columns, so they are first listed together. The node's terms are then
numbered from 0, and term T has the places from START[T] to START[T + 1] in that list.
"""

from gpusel.kernels.lanes import (
    LANES,
    THREADS,
    at,
    if_less,
    lane,
    load,
    position,
    spread,
    store,
    sync,
)
from gpusel.kernels.search.layout import *
from gpusel.kernels.search.order import count_ranks


def column_of(scratch: Data, place: int) -> int:
    return int(at(scratch, LISTED, place))


def first_place(scratch: Data, term: int) -> int:
    return int(at(scratch, START, term))


def group_terms(node: Data, scratch: Data, m: int) -> int:
    """Fill the rows LISTED, START and OWNER. Returns the number of terms."""
    for k in range(lane(), m, LANES):
        store(scratch, SHARE, k, load(node, TERM, k) * float(m) + position(k))
    sync()
    count_ranks(scratch, SHARE, m, 0)
    for j in range(lane(), m, THREADS):
        scratch[LISTED, int(at(scratch, RANK, j))] = j
    sync()
    first, terms = 0, 0
    while first < m:
        stop = first + int(at(node, WIDTH, column_of(scratch, first)))
        scratch[START, terms] = first
        for place in range(first + lane(), stop, THREADS):
            scratch[OWNER, column_of(scratch, place)] = terms
        first, terms = stop, terms + 1
    scratch[START, terms] = m
    sync()
    return terms


def sum_over(scratch: Data, row: int, term: int) -> float:
    total = 0.0
    for place in range(first_place(scratch, term), first_place(scratch, term + 1)):
        total += at(scratch, row, column_of(scratch, place))
    return total


def pool_pairs(inverse: Data, pooled: Data, scratch: Data, m: int, terms: int) -> None:
    """Sum the x_jl of each two terms into `pooled`, and turn the rows of the pass to match.

    A term's own pairs go into its entry of ALONE. As t is now in the matrix, DUAL becomes 1.
    """
    for term in range(terms):
        for k in range(lane(), m, LANES):
            total = spread(0.0)
            for place in range(first_place(scratch, term), first_place(scratch, term + 1)):
                j = column_of(scratch, place)
                entry = load(inverse, j, k)
                total = if_less(entry, INF, total + entry * at(scratch, DUAL, j), total)
            store(scratch, SHARE, k, total * load(scratch, DUAL, k))
        sync()
        for other in range(lane(), term, THREADS):
            pair = sum_over(scratch, SHARE, other)
            pooled[term, other] = pair
            pooled[other, term] = pair
        pooled[term, term] = NAN
        scratch[RANK, term] = sum_over(scratch, ALONE, term) - sum_over(scratch, SHARE, term)
        scratch[SORTED, term] = at(scratch, TILT, column_of(scratch, first_place(scratch, term)))
        sync()
    for k in range(lane(), terms, LANES):
        store(scratch, ALONE, k, load(scratch, RANK, k))
        store(scratch, TILT, k, load(scratch, SORTED, k))
        store(scratch, DUAL, k, 1.0)
    sync()


def share_out(node: Data, scratch: Data, m: int) -> None:
    """Give each column an equal part of its term's worth.

    The k largest parts then make a fractional knapsack, which no k columns of whole terms exceed.
    """
    for row in range(AMOUNT, ALL_PAIRS + 1):
        for j in range(lane(), m, THREADS):
            scratch[RANK, j] = at(scratch, row, int(at(scratch, OWNER, j)))
        sync()
        for k in range(lane(), m, LANES):
            store(scratch, row, k, load(scratch, RANK, k) / load(node, WIDTH, k))
        sync()
