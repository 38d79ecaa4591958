"""Steps on the Gram matrix: what adding columns gains."""

from gpusel.kernels.lanes import (
    LANES,
    THREADS,
    at,
    if_less,
    lane,
    lane_max,
    load,
    position,
    root,
    rows,
    spread,
    store,
    sync,
)
from gpusel.kernels.search.incumbents import term_at
from gpusel.kernels.search.layout import *
from gpusel.kernels.search.order import largest

_LEAST_NEED = 1e-100  # a gain that is sought counts as nothing below this


def include(gram: Data, parent: Data, child: Data, last: int, bounded: bool) -> None:
    """The child's vectors, with the parent's last column in. Its matrices wait until needed.

    A child that is not `bounded` only scans, and needs no view from above.
    """
    scale = 1.0 / root(parent[GRAM_DIAGONAL, last])
    gain = parent[CROSS, last] * scale
    for k in range(lane(), last, LANES):
        entered = load(gram, last, k) * scale
        store(child, ENTERED, k, entered)
        store(child, CROSS, k, load(parent, CROSS, k) - entered * gain)
        store(child, GRAM_DIAGONAL, k, load(parent, GRAM_DIAGONAL, k) - entered * entered)
        store(child, TERM, k, load(parent, TERM, k))
        store(child, UNMET, k, load(parent, UNMET, k))
        store(child, WIDTH, k, load(parent, WIDTH, k))
        if bounded:
            store(child, LEFT, k, 0.0)
            for row in range(BETA, COLUMN_ROWS):  # from above, including is a mere deletion
                store(child, row, k, load(parent, row, k))
    child[SUMS, RSS_FIXED] = parent[SUMS, RSS_FIXED] - gain * gain
    for entry in range(RSS_ALL, AIM + 1):
        child[SUMS, entry] = parent[SUMS, entry]
    sync()


def inherit(nodes: Data, frames: Data, needs: Data, depth: int) -> None:
    """Hand the live sizes and the rules down to the child at this depth."""
    parent, child = nodes[depth - 1], nodes[depth]
    above, frame = frames[depth - 1], frames[depth]
    last = above[COUNT] - 1
    for size in range(above[LOW] + lane(), above[HIGH] + 1, THREADS):
        child[BOUND, size] = parent[BOUND, size]
    frame[COUNT] = last
    frame[LOW] = above[LOW]
    frame[HIGH] = above[HIGH]
    frame[OWED] = 0
    frame[RULED] = 0
    if above[RULED]:
        term = term_at(parent, last)
        for j in range(lane(), last, THREADS):
            child[UNMET, j] -= needs[term_at(child, j), term]
        sync()
        owed = int(parent[UNMET, last])
        frame[OWED] = owed
        frame[RULED] = largest(child, UNMET, last) + owed > 0
    sync()


def eliminate(source: Data, target: Data, node: Data, row: int, m: int) -> None:
    """A Schur complement: the source less the outer product of one of the node's rows."""
    for k in range(lane(), m, LANES):
        pivot = load(node, row, k)
        # The target may be the source, so no compiler would load a row before storing the last.
        for i in range(0, m - 3, 4):
            a = load(source, i, k) - pivot * at(node, row, i)
            b = load(source, i + 1, k) - pivot * at(node, row, i + 1)
            c = load(source, i + 2, k) - pivot * at(node, row, i + 2)
            d = load(source, i + 3, k) - pivot * at(node, row, i + 3)
            store(target, i, k, a)
            store(target, i + 1, k, b)
            store(target, i + 2, k, c)
            store(target, i + 3, k, d)
        for i in range(m - m % 4, m):
            store(target, i, k, load(source, i, k) - pivot * at(node, row, i))
    sync()


def scan_pairs(gram: Data, node: Data, scratch: Data, m: int, need: float, cursor: int) -> Data:
    """The next pair, from the cursor on, that may lower the RSS by more than `need`.

    Returns k * m + i for the columns k < i, or -1, and the gain. `gram` is the parent's.
    A pair gains more than `need` exactly if its block of G - cc'/need is not positive definite,
    which takes no division to test.
    """
    scale = 1.0 / root(max(need, _LEAST_NEED))
    for k in range(lane(), m, LANES):
        cross = load(node, CROSS, k) * scale
        diagonal = load(node, GRAM_DIAGONAL, k) - cross * cross
        diagonal = if_less(diagonal, 0.0, 0.0, diagonal)
        # If nothing is needed, every pair must pass the screen, even one that gains exactly 0.
        diagonal = if_less(spread(need), _LEAST_NEED, 0.0, diagonal)
        store(scratch, WEIGHT, k, cross)
        # A column that needs two others is in no valid pair.
        store(scratch, SHARE, k, if_less(1.0, load(node, UNMET, k), 1e100, diagonal))
    sync()
    first = 0 if cursor == 0 else cursor // m // LANES * LANES
    for block in range(first, m - 1, LANES):
        if screen(gram, node, scratch, m, block):
            for k in range(block, min(block + LANES, m)):
                suspect = at(scratch, RANK, k) >= 0.0
                for i in range(max(k + 1, cursor - k * m), m if suspect else 0):
                    gain = pair_gain(gram, node, i, k)
                    if gain > need:
                        return k * m + i, gain
    return -1, 0.0


def screen(gram: Data, node: Data, scratch: Data, m: int, block: int) -> bool:
    """Whether any pair with a column in this block may gain enough.

    Such a column's entry in the scratch row RANK is not negative.
    The matrix holds NaN on its diagonal, so a column paired with itself never counts.
    """
    k = block + lane()
    entered, cross = load(node, ENTERED, k), load(scratch, WEIGHT, k)
    diagonal = load(scratch, SHARE, k)
    worst = spread(-1.0)
    for i in rows(block + 1, m):
        off = load(gram, i, k) - entered * at(node, ENTERED, i) - cross * at(scratch, WEIGHT, i)
        excess = off * off - diagonal * at(scratch, SHARE, i)
        worst = if_less(worst, excess, excess, worst)
    store(scratch, RANK, k, worst)
    sync()
    return lane_max(if_less(position(k), m, worst, -1.0)) >= 0.0


def pair_gain(gram: Data, node: Data, i: int, k: int) -> float:
    off = at(gram, i, k) - at(node, ENTERED, i) * at(node, ENTERED, k)
    gi, gk = at(node, GRAM_DIAGONAL, i), at(node, GRAM_DIAGONAL, k)
    ci, ck = at(node, CROSS, i), at(node, CROSS, k)
    # By elimination: on a nearly parallel pair, Cramer's rule would round past the margin.
    gk, ck = gk - off * off / gi, ck - off * ci / gi
    if gk <= 0.0 or gi <= 0.0:  # only a QR can tell
        return 2.0
    return ci * ci / gi + ck * ck / gk


def pair_obeys_rules(nodes: Data, frames: Data, needs: Data, depth: int, i: int, k: int) -> bool:
    if not frames[depth, RULED]:
        return True
    node = nodes[depth]
    one, other = term_at(node, i), term_at(node, k)
    if node[UNMET, i] != needs[one, other] or node[UNMET, k] != needs[other, one]:
        return False
    if frames[depth, OWED] == 0:
        return True
    partial = term_at(nodes[depth - 1], frames[depth - 1, COUNT] - 1)
    return frames[depth, OWED] == int(one == partial) + int(other == partial)
