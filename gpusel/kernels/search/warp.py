"""The entry points on the GPU: each warp goes on with its descent, or takes over a branch.

A warp's 32 threads are the lanes of one descent. Every array that a descent writes has one more
axis here, in front, which runs over the warps.
"""

from typing import TypeAlias

import numpy as np

from gpusel.kernels.lanes import LANES, THREADS, lane, load, rows, store, sync, warp
from gpusel.kernels.search.descent import descend, has_other_branch
from gpusel.kernels.search.incumbents import reset_limits
from gpusel.kernels.search.layout import *
from gpusel.kernels.search.roots import first_cutoffs, fix_essential, settle_bottom, start_root
from gpusel.kernels.vetoes import Bases, Conflicts

ByWarp: TypeAlias = np.ndarray
"""(warps, …): for each warp, the array that `descend` takes under the same name."""

_COST_OF_START = 4.0  # of a root, in nodes


def descend_each(
    gram: ByWarp,
    inverse: ByWarp,
    nodes: ByWarp,
    frames: ByWarp,
    scratch: ByWarp,
    leaf: ByWarp,
    control: ByWarp,
    needs: Needs,
    conflicts: Conflicts,
    bases: Bases,
    ledger: ByWarp,
    limits: ByWarp,
    tops: ByWarp,
    found: ByWarp,
    members: ByWarp,
    budget: float,
) -> None:
    """A GPU kernel in which each warp goes on with its own descent, for a `budget` of small nodes.

    The arguments are those of `descend`, with a first axis over the warps on all that it writes.
    Each warp then notes which of its branches it could spare, so that the host can share work out.
    """
    w = warp()
    descend(
        gram[w], inverse[w], nodes[w], frames[w], scratch[w], leaf[w], control[w], needs,
        conflicts, bases, ledger[w], limits[w], tops[w], found[w], members[w], budget,
    )  # fmt: skip
    control[w, SPARE] = first_spare(frames[w], control[w, DEPTH])


def search_each(
    gram: ByWarp,
    inverse: ByWarp,
    nodes: ByWarp,
    frames: ByWarp,
    scratch: ByWarp,
    leaf: ByWarp,
    control: ByWarp,
    needs: Needs,
    conflicts: Conflicts,
    bases: Bases,
    ledger: ByWarp,
    limits: ByWarp,
    tops: ByWarp,
    found: ByWarp,
    members: ByWarp,
    budget: float,
    matrices: Floats4,
    first_node: Floats2,
    first_frame: Frame,
    first_leaf: State,
    full_rss: Floats1,
    margins: Floats1,
    design: Ints1,
    responses: Floats2,
    problems: Ints1,
    first_limits: Floats3,
    turns: Ints1,
    owners: Ints1,
) -> None:
    """A GPU kernel in which each warp searches problems of a stack, one after another.

    A warp that has finished a descent starts its next problem itself, with no help from the host.

    gram … budget       as for `descend_each`
    matrices … margins  the fields of `Roots`
    design, responses   (stack,) and (stack, rows): each problem's design and response
    problems            those to be searched. Of n warps, each takes every n-th
    first_limits        (stack, LIMIT_ROWS, sizes): each problem's cutoffs at its start
    turns, owners       (warps,): each warp's next place in `problems`, and its current problem
    """
    w = warp()
    turn = turns[w]
    problem = owners[w]
    filed = 0
    while budget > 0.0:
        # 1. If idle, start the next problem, provided that there is room for its first models.
        if control[w, DEPTH] == 0:
            # The root's two smallest sizes, and then its first node, may each record about a model
            # for each free column. `filed` rows hold the models of earlier problems.
            lacks_room = filed + 2 * first_frame[COUNT] + 4 > len(found[w])
            if turn >= len(problems) or lacks_room:
                break
            problem = problems[turn]
            # `turns` has an entry for each warp, so this skips the other warps' problems.
            turn += len(turns)
            reset_limits(first_limits[problem], limits[w], tops[w])
            start_root(
                gram[w], inverse[w], nodes[w], frames[w], leaf[w], control[w],
                matrices[design[problem]], first_node, first_frame, first_leaf,
                responses[problem], full_rss[problem], margins[problem],
            )  # fmt: skip
            first_cutoffs(gram[w], nodes[w], frames[w], scratch[w], limits[w], tops[w])
            fix_essential(gram[w], inverse[w], nodes[w], frames[w], leaf[w], control[w], limits[w])
            settle_bottom(
                nodes[w], frames[w], leaf[w], control[w], limits[w], tops[w], found[w], members[w]
            )
            budget -= _COST_OF_START

        # 2. Search it, and keep the models that can still win.
        budget = descend(
            gram[w], inverse[w], nodes[w], frames[w], scratch[w], leaf[w], control[w], needs,
            conflicts, bases, ledger[w], limits[w], tops[w], found[w], members[w], budget,
        )  # fmt: skip
        filed = file_finalists(control[w], limits[w], found[w], members[w], filed, problem)
        is_unfinished = control[w, DEPTH] > 0
        if is_unfinished:
            break
    sync()
    turns[w] = turn
    owners[w] = problem
    control[w, SPARE] = first_spare(frames[w], control[w, DEPTH])


def file_finalists(
    control: Control, limits: Limits, found: Found, members: Members, filed: int, problem: int
) -> int:
    """Keep a warp's new models that are still within the cutoffs, and note their `problem`.

    The first `filed` rows of `found` and `members` belong to its earlier problems. The models that
    are kept move up behind them, which makes room for the next problem. Returns the new count.

    Every thread of the warp runs this. The barriers keep one from overwriting a row that another
    has yet to read.
    """
    kept = filed
    count = control[FOUND]
    for entry in range(filed, count):
        size = found[entry, SIZE]
        rss = found[entry, RSS]
        if rss <= limits[KEEP, np.int64(size)]:
            sync()
            if lane() == 0:
                found[kept, SIZE] = size
                found[kept, RSS] = rss
                found[kept, FINDER] = problem
            for term in range(lane(), len(members[entry]), THREADS):
                members[kept, term] = members[entry, term]
            kept += 1
    sync()
    control[FOUND] = kept
    sync()
    return kept


def first_spare(frames: Frames, depth: int) -> int:
    """The level of a descent whose unsearched branch an idle warp should take, or 0 for none.

    Each level above the node at `depth` may still have to search the models without its last
    column. The one nearest to the leaf has the most free columns, and so the most work to give.
    """
    for level in range(1, depth):
        if has_other_branch(frames[level]):
            return level
    return 0


def steal_each(
    gram: ByWarp,
    inverse: ByWarp,
    nodes: ByWarp,
    frames: ByWarp,
    leaf: ByWarp,
    tops: ByWarp,
    thefts: Ints2,
) -> None:
    """A GPU kernel for work stealing: it moves unsearched branches from busy warps to idle ones.

    Each row of `thefts` names an idle warp, a busy one, and a level of the busy one's descent. The
    idle warp gets a copy of the node at that level, and is to search its models without the last
    column. The busy warp's own node is marked as having none left.
    """
    theft = thefts[warp()]
    thief = theft[0]
    victim = theft[1]
    level = theft[2]

    # 1. Copy the node's matrices and vectors, and the descent's margin.
    m = frames[victim, level, COUNT]
    copy_block(gram[victim, level], gram[thief, level], 0, m, m)
    copy_block(inverse[victim, level], inverse[thief, level], 0, m, m)
    copy_block(nodes[victim, level], nodes[thief, level], 0, NODE_ROWS, len(nodes[0, 0, 0]))
    # The margin is among the first single numbers of level 0, in the row SUMS.
    copy_block(nodes[victim, 0], nodes[thief, 0], SUMS, SUMS + 1, MARGIN + 1)

    # 2. The leaf and the levels above only say which terms are fixed. They get no live sizes.
    for above in range(1 + lane(), level, THREADS):
        # A level has fixed the term of its last column. HIGH below LOW leaves it no live size.
        count = frames[victim, above, COUNT]
        nodes[thief, above, TERM, count - 1] = nodes[victim, above, TERM, count - 1]
        frames[thief, above, COUNT] = count
        frames[thief, above, LOW] = 0
        frames[thief, above, HIGH] = -1
    for term in range(lane(), len(leaf[thief]), THREADS):
        leaf[thief, term] = leaf[victim, term]

    # 3. The thief forgets its best keys, which may be those of another problem.
    for row in range(lane(), len(tops[thief]), THREADS):
        for place in range(len(tops[thief, 0])):
            tops[thief, row, place] = INF

    # 4. Move the live sizes.
    if lane() == 0:
        for entry in range(FRAME):
            frames[thief, level, entry] = frames[victim, level, entry]
        # With HIGH below LOW, the victim will skip this branch.
        frames[victim, level, HIGH] = -1


def copy_block(source: Floats2, target: Floats2, first: int, stop: int, width: int) -> None:
    """Copy source[first:stop, :width] to the same place in `target`. The lanes share the work.

    The rows are padded, so the copy goes on to the end of the last pack.
    """
    for k in range(lane(), width, LANES):
        for i in rows(first, stop):
            store(target, i, k, load(source, i, k))
