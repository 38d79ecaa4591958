"""The entry points on the GPU: each warp goes on with its descent, or takes over a branch."""

import numpy as np

from gpusel.kernels.lanes import LANES, THREADS, lane, load, rows, store, sync, warp
from gpusel.kernels.search.descent import descend, has_other_branch
from gpusel.kernels.search.incumbents import reset_limits
from gpusel.kernels.search.layout import *
from gpusel.kernels.search.roots import narrow_root, start_root


def descend_each(
    gram: Data,
    inverse: Data,
    nodes: Data,
    frames: Data,
    scratch: Data,
    leaf: Data,
    control: Data,
    needs: Data,
    conflicts: Data,
    bases: Data,
    ledger: Data,
    limits: Data,
    tops: Data,
    found: Data,
    members: Data,
    budget: float,
) -> None:
    """The arrays are those of `descend`, those that it writes with a first axis over warps."""
    w = warp()
    descend(
        gram[w], inverse[w], nodes[w], frames[w], scratch[w], leaf[w], control[w], needs,
        conflicts, bases, ledger[w], limits[w], tops[w], found[w], members[w], budget,
    )  # fmt: skip
    control[w, SPARE] = first_spare(frames[w], control[w, DEPTH])


def search_each(
    gram: Data,
    inverse: Data,
    nodes: Data,
    frames: Data,
    scratch: Data,
    leaf: Data,
    control: Data,
    needs: Data,
    conflicts: Data,
    bases: Data,
    ledger: Data,
    limits: Data,
    tops: Data,
    found: Data,
    members: Data,
    budget: float,
    matrices: Data,
    first_node: Data,
    first_frame: Data,
    first_leaf: Data,
    full_rss: Data,
    margins: Data,
    design: Data,
    responses: Data,
    problems: Data,
    first_limits: Data,
    turns: Data,
    owners: Data,
) -> None:
    """As `descend_each`, but a warp that is done starts its next problem from the Roots.

    Of n warps, each has every n-th of the `problems`. `turns` says where it goes on among them,
    and `owners` which problem it has.
    """
    w = warp()
    turn, owner, filed = turns[w], owners[w], 0
    while budget > 0.0:
        if control[w, DEPTH] == 0:
            if turn >= len(problems) or filed + 2 * first_frame[COUNT] + 4 > len(found[w]):
                break
            owner = problems[turn]
            turn += len(turns)
            reset_limits(first_limits[owner], limits[w], tops[w])
            start_root(
                gram[w], inverse[w], nodes[w], frames[w], leaf[w], control[w],
                matrices[design[owner]], first_node, first_frame, first_leaf,
                responses[owner], full_rss[owner], margins[owner],
            )  # fmt: skip
            narrow_root(
                gram[w], inverse[w], nodes[w], frames[w], scratch[w], leaf[w], control[w],
                limits[w], tops[w], found[w], members[w],
            )  # fmt: skip
            budget -= 4.0
        budget = descend(
            gram[w], inverse[w], nodes[w], frames[w], scratch[w], leaf[w], control[w], needs,
            conflicts, bases, ledger[w], limits[w], tops[w], found[w], members[w], budget,
        )  # fmt: skip
        filed = file_finalists(control[w], limits[w], found[w], members[w], filed, owner)
        if control[w, DEPTH] > 0:
            break
    sync()
    turns[w] = turn
    owners[w] = owner
    control[w, SPARE] = first_spare(frames[w], control[w, DEPTH])


def file_finalists(
    control: Data, limits: Data, found: Data, members: Data, filed: int, owner: int
) -> int:
    """Of the models past those `filed`, keep the ones that can still win. Returns the new count."""
    kept, count = filed, control[FOUND]
    for entry in range(filed, count):
        size, rss = found[entry, SIZE], found[entry, RSS]
        if rss <= limits[KEEP, np.int64(size)]:
            sync()
            if lane() == 0:
                found[kept, SIZE] = size
                found[kept, RSS] = rss
                found[kept, FINDER] = owner
            for term in range(lane(), len(members[entry]), THREADS):
                members[kept, term] = members[entry, term]
            kept += 1
    sync()
    control[FOUND] = kept
    sync()
    return kept


def first_spare(frames: Data, depth: int) -> int:
    """Each level above the node has yet to exclude its last column. The first has most to do."""
    for level in range(1, depth):
        if has_other_branch(frames[level]):
            return level
    return 0


def steal_each(
    gram: Data, inverse: Data, nodes: Data, frames: Data, leaf: Data, tops: Data, thefts: Data
) -> None:
    """A row of `thefts` names an idle warp, a busy one, and the level that moves between them."""
    thief, victim, level = thefts[warp(), 0], thefts[warp(), 1], thefts[warp(), 2]
    m = frames[victim, level, COUNT]
    copy_block(gram[victim, level], gram[thief, level], 0, m, m)
    copy_block(inverse[victim, level], inverse[thief, level], 0, m, m)
    copy_block(nodes[victim, level], nodes[thief, level], 0, NODE_ROWS, len(nodes[0, 0, 0]))
    copy_block(nodes[victim, 0], nodes[thief, 0], SUMS, SUMS + 1, MARGIN + 1)
    # The levels above only say which terms are in.
    for above in range(1 + lane(), level, THREADS):
        count = frames[victim, above, COUNT]
        nodes[thief, above, TERM, count - 1] = nodes[victim, above, TERM, count - 1]
        frames[thief, above, COUNT] = count
        frames[thief, above, LOW], frames[thief, above, HIGH] = 0, -1
    for term in range(lane(), len(leaf[thief]), THREADS):
        leaf[thief, term] = leaf[victim, term]
    for contest in range(lane(), len(tops[thief]), THREADS):
        for place in range(len(tops[thief, 0])):
            tops[thief, contest, place] = INF
    if lane() == 0:
        for entry in range(FRAME):
            frames[thief, level, entry] = frames[victim, level, entry]
        frames[victim, level, HIGH] = -1


def copy_block(source: Data, target: Data, first: int, stop: int, width: int) -> None:
    for k in range(lane(), width, LANES):
        for i in rows(first, stop):
            store(target, i, k, load(source, i, k))
