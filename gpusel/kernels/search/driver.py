"""The entry point of the branch and bound on the CPU: run open subproblems within a budget."""

from gpusel.kernels.kernel import Kernel
from gpusel.kernels.search.above import trim_sizes
from gpusel.kernels.search.descent import descend, has_other_branch
from gpusel.kernels.search.handover import file_models, give_leaf, is_full, start_entry
from gpusel.kernels.search.incumbents import term_at, tighten
from gpusel.kernels.search.layout import *
from gpusel.kernels.search.roots import first_cutoffs, fix_essential, settle_bottom, start_root
from gpusel.kernels.search.rules import accepts_twins, score
from gpusel.kernels.search.splitter import open_slot, split
from gpusel.kernels.vetoes import take_work

_COST_OF_SCORING = 4.0  # one model by a QR, in nodes


def work(
    columns: Columns,
    descent: Descent,
    best: Incumbents,
    agenda: Agenda,
    leaves: Leaves,
    queue: Queue,
    roots: Roots,
    budget: float,
    release: int,
) -> None:
    """Run one slice of the branch and bound, for a `budget` that is counted in small nodes.

    1. Search the agenda's open subproblems. The splitter takes each, and may start a descent on it.
       If a GPU has room in `leaves`, such a descent is set aside for that.
    2. Turn up to `release` branches of an unfinished descent into open subproblems, the largest
       first, so that the host can give them to other threads.
    3. Score the models that were found by a QR, and keep those that are valid and can still win.
    4. In a stack, file them in the `queue`, and start again with its next entry. An entry that
       fills the arrays, as a flood of ties does, is left undone.

    numba compiles a step again inside each caller, so the large ones are called from here.
    """
    gram, inverse, nodes, frames, scratch, leaf, control = descent
    limits, tops, found, members, _ = best
    # Without a GPU, `leaves` has no room.
    has_gpu = len(leaves.leaf) > 0
    # CURSOR is positive while a pair scan is under way.
    if release > 0 and control[CURSOR] > 0:
        # Go no further than the scan's end, or the next long scan would put off the release again.
        budget = min(budget, 0.0)

    while True:
        # 1. Search.
        has_started = False
        while may_go_on(columns, descent, best, agenda, leaves, budget, has_started):
            has_started = True
            # No descent is under way, so the splitter takes the next open subproblem.
            if control[DEPTH] == 0:
                budget -= split(columns, descent, best, agenda, not has_gpu)
                budget -= take_work(agenda.ledger) / WORK_PER_NODE
                if control[DEPTH] > 0 and control[TWO_SIDED] and has_gpu:
                    give_leaf(descent, leaves)
                continue
            budget = descend(
                gram, inverse, nodes, frames, scratch, leaf, control, columns.needs,
                columns.conflicts, columns.bases, agenda.ledger, limits, tops, found, members,
                budget,
            )  # fmt: skip
            if control[PHASE] == PROPOSED:
                confirm_proposal(columns, descent, best, agenda)
                budget -= _COST_OF_SCORING
            elif control[PHASE] == STUCK:
                return_stuck_node(descent, best, agenda)
        # Another thread has stopped the search.
        if agenda.halt[0]:
            return

        # 2. Release branches, but never in the middle of a pair scan.
        # Each level of the descent may need one slot of the agenda.
        has_room = control[OPEN] + len(nodes) <= len(agenda.states)
        if release > 0 and control[CURSOR] == 0 and has_room:
            release_branches(descent, best, agenda, release)

        # 3. Score.
        keep_contenders(columns, descent, best, agenda)

        # 4. Take the queue's next entry. A well-conditioned problem needs no splitter.
        if len(queue.owners) == 0 or budget <= 0.0 or is_full(leaves, control):
            return
        file_models(descent, best, queue)
        problem = start_entry(columns.matrix, control, best, agenda, queue)
        if problem == NONE:
            return
        # An infinite margin marks a problem that does need it. For the others, a descent from the
        # root replaces the subproblem that `start_entry` has opened.
        if len(roots.margins) > 0 and roots.margins[problem] < INF:
            control[OPEN] = 0
            start_root(
                gram, inverse, nodes, frames, leaf, control, roots.matrices[control[DESIGN]],
                roots.node, roots.frame, roots.leaf, queue.responses[problem],
                roots.full_rss[problem], roots.margins[problem],
            )  # fmt: skip
            first_cutoffs(gram, nodes, frames, scratch, limits, tops)
            fix_essential(gram, inverse, nodes, frames, leaf, control, limits)
            settle_bottom(nodes, frames, leaf, control, limits, tops, found, members)


def may_go_on(
    columns: Columns,
    descent: Descent,
    best: Incumbents,
    agenda: Agenda,
    leaves: Leaves,
    budget: float,
    has_started: bool,
) -> bool:
    """Whether a slice of the search should take another step: it has work, budget and room.

    A budget of 0 buys a first step, so that every call makes progress. If the models that were
    found have filled their arrays, this makes room by dropping those that can no longer win.

    `budget` is what is left of the slice's, in small nodes, and `has_started` says whether it has
    taken a step yet.
    """
    control = descent.control
    has_work = control[DEPTH] > 0 or control[OPEN] > 0
    if not has_work or is_full(leaves, control) or agenda.halt[0]:
        return False

    if has_started:
        # A pair scan that is under way, as a positive CURSOR shows, may run past the budget.
        overdraft = SCAN_OVERDRAFT if control[CURSOR] > 0 else 0.0
        # A new leaf takes its first step at once, or it could be released again undone.
        is_new_leaf = control[DEPTH] == 1 and control[PHASE] == SCAN and control[CURSOR] == 0
        if budget <= -overdraft and not is_new_leaf:
            return False
    elif budget < 0.0:
        return False

    # One step may open a subproblem for each level, or the two of a branch in the splitter.
    if control[OPEN] + len(descent.nodes) + 2 > len(agenda.states):
        return False
    # It may find about a model for each column, and the work array is at least that wide. The 2
    # is a safety factor. After making room ask for 3, so as not to do it again at the next step.
    width = agenda.work.shape[1]
    if control[FOUND] + 2 * width > len(best.found):
        keep_contenders(columns, descent, best, agenda)
        return control[FOUND] + 3 * width <= len(best.found)
    return True


def confirm_proposal(columns: Columns, descent: Descent, best: Incumbents, agenda: Agenda) -> None:
    """Score the model that a descent from below has just proposed, and let its pair scan go on.

    Such a descent knows only a lower bound on the RSS, so it cannot lower the cutoffs itself. That
    is done here if a QR shows that the model can win. Otherwise the model is dropped.
    """
    control = descent.control
    control[PHASE] = SCAN
    # The proposal is the model that was recorded last. Lowering the count by one drops it.
    last = control[FOUND] - 1
    if can_win(columns, best, agenda, last):
        tighten(best.limits, best.tops, int(best.found[last, SIZE]), best.found[last, RSS])
    else:
        control[FOUND] = last


def return_stuck_node(descent: Descent, best: Incumbents, agenda: Agenda) -> None:
    """Hand a node that the descent cannot search back to the splitter, as an open subproblem."""
    control = descent.control
    if control[TWO_SIDED]:
        # There is no level left for its H, so the whole descent ends.
        # Its deepest node is opened last, and so is searched first.
        control[PHASE] = SCAN
        release_branches(descent, best, agenda, len(descent.nodes))
    else:
        # It has lost too many digits at this node alone, so the descent goes on from the parent.
        reopen(descent, agenda, control[DEPTH], False)
        control[DEPTH] -= 1
        control[PHASE] = EXCLUDE


def can_win(columns: Columns, best: Incumbents, agenda: Agenda, entry: int) -> bool:
    """Whether the model in this row of `best.found` is valid, and within the cutoff of its size.

    If its lower bound does not rule it out, a QR scores it, and its row gets the true size and RSS.
    """
    found = best.found[entry]
    # By size: the RSS above which a model cannot win.
    cutoffs = best.limits[KEEP]
    if not found[SCORED] and found[RSS] <= cutoffs[int(found[SIZE])]:
        # Cutoffs that an invalid model has lowered may hide its twin, the valid model of the same
        # fit. So the twin then takes its place. A model with an infinite key has lowered none.
        # COUNTED is the RSS with which it lowered them, and SHIFT the size's part of its key.
        has_lowered_cutoffs = found[COUNTED] + best.limits[SHIFT, int(found[SIZE])] < INF
        or_twin = has_lowered_cutoffs and accepts_twins(columns, best)
        size, rss = score(columns, best.members[entry], agenda, or_twin)
        found[RSS] = rss
        # `score` gives the size −1 to an invalid model.
        if not 0 <= size < len(cutoffs):
            return False
        found[SIZE] = size
        found[SCORED] = 1.0
    # Two QRs of an ill-conditioned model differ, and it must not fall to the cutoff that it set.
    return min(found[RSS], found[COUNTED]) <= cutoffs[int(found[SIZE])]


def keep_contenders(columns: Columns, descent: Descent, best: Incumbents, agenda: Agenda) -> None:
    """Score the models that were found, and move those that can still win to the first rows.

    The others are dropped, which makes room for more. After a halt, none is kept.
    """
    kept = 0
    for entry in range(descent.control[FOUND]):
        if not agenda.halt[0] and can_win(columns, best, agenda, entry):
            for field in range(best.found.shape[1]):
                best.found[kept, field] = best.found[entry, field]
            for term in range(best.members.shape[1]):
                best.members[kept, term] = best.members[entry, term]
            kept += 1
    descent.control[FOUND] = kept


def release_branches(descent: Descent, best: Incumbents, agenda: Agenda, most: int) -> None:
    """Turn up to `most` unsearched branches of the descent into open subproblems, from the top.

    Each level has yet to search the models without its last column. The deepest node, if it was
    only just entered, has yet to search all of its own. If every branch goes, the descent ends.

    The top is the leaf's level, whose branch is the largest. Other threads can then take them.
    """
    control = descent.control
    for level in range(1, control[DEPTH] + 1):
        frame = descent.frames[level]
        is_whole = level == control[DEPTH] and control[PHASE] == SCAN
        if most > 0:
            is_live = frame[LOW] <= frame[HIGH] if is_whole else may_exclude(descent, best, level)
            if is_live:
                reopen(descent, agenda, level, not is_whole)
                frame[HIGH] = frame[LOW] - 1  # so that the descent skips it
                most -= 1
    if most > 0:  # fewer were live than were asked for, so none is left
        control[DEPTH] = 0


def may_exclude(descent: Descent, best: Incumbents, level: int) -> bool:
    """Whether the models that lack the last free column of the node at `level` may hold a winner.

    None has an RSS below RSS_all + β² / H_jj of that column. This cheap test spares the splitter a
    QR for a branch that would be pruned at once. It narrows the node's live sizes.
    """
    node = descent.nodes[level]
    frame = descent.frames[level]
    if not has_other_branch(frame):
        return False
    # A descent from below has no β or H, and so cannot make the test.
    if not descent.control[TWO_SIDED]:
        return True
    last = frame[COUNT] - 1
    drop_cost = node[BETA, last] * node[BETA, last] / node[INVERSE_DIAGONAL, last]
    floor = node[SUMS, RSS_ALL] + drop_cost - descent.nodes[0, SUMS, MARGIN]
    return trim_sizes(node, frame, best.limits, floor)


def reopen(descent: Descent, agenda: Agenda, level: int, without_last: bool) -> None:
    """Put the descent's node at `level` on the agenda, as an open subproblem with its bounds.

    With `without_last`, it is only the branch that excludes the term of the node's last column.
    """
    nodes = descent.nodes
    frames = descent.frames
    m = frames[level, COUNT]
    state = agenda.states[open_slot(descent, agenda, level)]

    # A term that was free at the leaf is now out, unless it is still free or a level included it.
    for term in range(len(state)):
        state[term] = IN if state[term] == IN else OUT
    for j in range(m):
        state[term_at(nodes[level], j)] = FREE
    if without_last:
        state[term_at(nodes[level], m - 1)] = OUT
    # Each level above has included its own last column.
    for above in range(1, level):
        state[term_at(nodes[above], frames[above, COUNT] - 1)] = IN


WORK = Kernel(work, vectorise=False)
