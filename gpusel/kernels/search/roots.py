"""Steps that start the search of a well-conditioned problem from its design's matrices.

They take the splitter's place, so a design that many responses share is factored only once, and a
GPU needs no leaves from the host.
"""

import numpy as np

from gpusel.kernels.lanes import (
    LANES,
    THREADS,
    at,
    greater,
    if_less,
    lane,
    lane_max,
    lane_sum,
    load,
    magnitude,
    position,
    root,
    spread,
    store,
    sync,
)
from gpusel.kernels.search.below import eliminate, include
from gpusel.kernels.search.branching import move_last
from gpusel.kernels.search.incumbents import record, start_model, term_at, tighten
from gpusel.kernels.search.layout import *


def start_root(
    gram: Data,
    inverse: Data,
    nodes: Data,
    frames: Data,
    leaf: Data,
    control: Data,
    matrices: Data,
    first_node: Data,
    first_frame: Data,
    first_leaf: Data,
    response: Data,
    full_rss: float,
    margin: float,
) -> None:
    """Make a problem's whole search the leaf. See `Roots` for the arguments."""
    node, m = nodes[1], first_frame[COUNT]
    width, along = len(matrices[ROOT_GRAM, 0]) // len(response), len(first_node[0]) // NODE_ROWS
    sync()
    for k in range(lane(), along, LANES):
        for row in range(NODE_ROWS):
            store(node, row, k, load(first_node, 0, row * along + k))
    explained = spread(0.0)
    for k in range(lane(), m, LANES):
        for i in range(m):
            store(gram[0], i, k, load(matrices[ROOT_GRAM], 0, i * width + k))
            store(inverse[0], i, k, load(matrices[ROOT_INVERSE], 0, i * width + k))
        cross, beta = spread(0.0), spread(0.0)
        for i in range(len(response) - 1):
            cross = cross + load(matrices[ROOT_CROSS], 0, i * width + k) * response[i]
            beta = beta + load(matrices[ROOT_BETA], 0, i * width + k) * response[i]
        store(node, CROSS, k, cross)
        store(node, BETA, k, beta)
        store(node, INVERSE_DIAGONAL, k, load(matrices[ROOT_INVERSE], 0, m * width + k))
        explained = explained + cross * beta
    for term in range(lane(), len(leaf), THREADS):
        leaf[term] = first_leaf[term]
    for entry in range(lane(), FRAME, THREADS):
        frames[1, entry] = first_frame[entry]
    sync()
    rss = full_rss + lane_sum(explained)
    if lane() == 0:
        node[SUMS, RSS_FIXED] = rss
        node[SUMS, RSS_ALL] = full_rss
        nodes[0, SUMS, RSS_FIXED] = rss
        nodes[0, SUMS, MARGIN] = margin
        control[DEPTH] = 1
        control[PHASE] = SCAN
        control[CURSOR] = 0
        control[BASE] = first_frame[LOW] - 2
        control[TWO_SIDED] = 1
    sync()


def narrow_root(
    gram: Data,
    inverse: Data,
    nodes: Data,
    frames: Data,
    scratch: Data,
    leaf: Data,
    control: Data,
    limits: Data,
    tops: Data,
    found: Data,
    members: Data,
) -> None:
    """What is done once, between the start of a root and its descent."""
    first_cutoffs(gram, nodes, frames, scratch, limits, tops)
    fix_essential(gram, inverse, nodes, frames, leaf, control, limits)
    settle_bottom(nodes, frames, leaf, control, limits, tops, found, members)


def first_cutoffs(
    gram: Data, nodes: Data, frames: Data, scratch: Data, limits: Data, tops: Data
) -> None:
    """Lower the limits by forward selection's best model, where only one model is wanted.

    That model is not recorded: the descent finds it again, since no tolerance hides it.
    """
    node, m, size = nodes[1], frames[1, COUNT], frames[1, LOW] - 2
    alone = len(tops) == 1 and len(tops[0]) == 1 and limits[SHRINK, 0] == 1.0
    if frames[1, RULED] > 0 or limits[KEEP, size] < 0.0 or not alone:
        return
    for k in range(lane(), m, LANES):  # what the model leaves of the products and squared lengths
        store(scratch, SHARE, k, load(node, CROSS, k))
        store(scratch, WEIGHT, k, spread(1.0))
    rss = node[SUMS, RSS_FIXED]
    for step in range(frames[1, HIGH] - size):
        gains, places = spread(0.0), spread(0.0)
        for k in range(lane(), m, LANES):
            cross = load(scratch, SHARE, k)
            own = if_less(position(k), m, cross * cross / load(scratch, WEIGHT, k), 0.0)
            places = if_less(gains, own, position(k), places)
            gains = greater(gains, own)
        gain = lane_max(gains)
        key = limits[SLOPE, size + 1] * (rss - gain) + limits[SHIFT, size + 1]
        falls = key < limits[SLOPE, size] * rss + limits[SHIFT, size]
        if not (falls and gain > 0.0 and limits[KEEP, size + 1] >= 0.0):
            break
        size += 1
        rss -= gain
        enter(gram[0], gram[1], scratch, m, step, lane_max(if_less(gains, gain, 0.0, places)))
    sync()
    tighten(limits, tops, size, rss + 2.0 * nodes[0, SUMS, MARGIN])
    tops[0, 0] = INF
    sync()


def enter(gram: Data, cholesky: Data, scratch: Data, m: int, step: int, place: float) -> None:
    """Take the column at this place into forward selection's model, as one more row of R."""
    pick = np.int64(place)
    sync()
    scale = 1.0 / root(scratch[WEIGHT, pick])
    along = scratch[SHARE, pick] * scale
    sync()
    for k in range(lane(), m, LANES):
        left = load(gram, pick, k)
        for i in range(step):
            left = left - load(cholesky, i, k) * at(cholesky, i, pick)
        left = left * scale
        store(cholesky, step, k, left)
        store(scratch, SHARE, k, load(scratch, SHARE, k) - left * along)
        squares = load(scratch, WEIGHT, k) - left * left
        store(scratch, WEIGHT, k, if_less(magnitude(position(k) - place), 0.5, INF, squares))


def fix_essential(
    gram: Data, inverse: Data, nodes: Data, frames: Data, leaf: Data, control: Data, limits: Data
) -> None:
    """Fix the columns without which no model meets any limit, which spares a node for each."""
    node, child, m, size = nodes[1], nodes[2], frames[1, COUNT], control[BASE]
    loosest = 0.0
    for other in range(size, frames[1, HIGH] + 1):
        loosest = max(loosest, limits[LIMIT, other])
    if frames[1, RULED] > 0 or loosest == INF:
        return
    spare, count = loosest - node[SUMS, RSS_ALL] + nodes[0, SUMS, MARGIN], m
    for j in range(count - 1, -1, -1):
        if node[BETA, j] * node[BETA, j] > spare * node[INVERSE_DIAGONAL, j]:
            leaf[term_at(node, j)] = np.uint8(IN)
            m -= 1
            size += 1
            move_last(gram[0], inverse, node, 0, True, j, m)
            include(gram[0], node, child, m, False)
            eliminate(gram[0], gram[0], child, ENTERED, m)
            for k in range(lane(), m, LANES):
                store(node, CROSS, k, load(child, CROSS, k))
                store(node, GRAM_DIAGONAL, k, load(child, GRAM_DIAGONAL, k))
            node[SUMS, RSS_FIXED] = child[SUMS, RSS_FIXED]
            sync()
    sync()
    frames[1, COUNT] = m
    frames[1, LOW] = size + 2
    control[BASE] = size
    sync()


def settle_bottom(
    nodes: Data,
    frames: Data,
    leaf: Data,
    control: Data,
    limits: Data,
    tops: Data,
    found: Data,
    members: Data,
) -> None:
    """The models that add no column to a root, or one, have a known RSS."""
    node, margin = nodes[1], nodes[0, SUMS, MARGIN]
    for added in range(-1, frames[1, COUNT]):
        size, rss, allowed = control[BASE], node[SUMS, RSS_FIXED], True
        if added >= 0:
            size += 1
            rss -= node[CROSS, added] * node[CROSS, added] / node[GRAM_DIAGONAL, added]
            allowed = node[UNMET, added] == 0.0
        if size > frames[1, HIGH]:
            return
        if allowed and rss - margin < limits[LIMIT, size]:
            model = members[control[FOUND]]
            start_model(model, leaf, nodes, frames, 1)
            if added >= 0:
                model[term_at(node, added)] = True
            record(found, control, size, rss - margin, rss + margin)
            tighten(limits, tops, size, rss + margin)
