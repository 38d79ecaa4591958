"""The entry point on the CPU: run open subproblems within a budget."""

from gpusel.kernels.kernel import Kernel
from gpusel.kernels.search.above import trim
from gpusel.kernels.search.descent import descend, has_other_branch
from gpusel.kernels.search.handover import file_models, give_leaf, is_full, start_entry
from gpusel.kernels.search.incumbents import term_at, tighten
from gpusel.kernels.search.layout import *
from gpusel.kernels.search.roots import narrow_root, start_root
from gpusel.kernels.search.rules import accepts_twins, score
from gpusel.kernels.search.splitter import open_slot, split
from gpusel.kernels.vetoes import take_work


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
    """Search the open subproblems, and then each of the queue's, until the budget is spent.

    Then up to `release` branches of a descent, the largest first, become open subproblems.
    On return, every model in `found` is valid and has been scored by a QR. An entry of the queue
    that fills the arrays, as a flood of ties does, is left undone.

    numba compiles a step again inside each caller, so the large ones are called from here.
    """
    gram, inverse, nodes, frames, scratch, leaf, control = descent
    limits, tops, found, members, _ = best
    if release > 0 and control[CURSOR] > 0:
        # Go no further than the scan's end, or the next long scan would put off the release again.
        budget = min(budget, 0.0)
    while True:
        started = False
        while may_go_on(columns, descent, best, agenda, leaves, budget, started):
            started = True
            if control[DEPTH] == 0:
                budget -= split(columns, descent, best, agenda, len(leaves.leaf) == 0)
                budget -= take_work(agenda.ledger) / WORK_PER_NODE
                if control[DEPTH] > 0 and control[TWO_SIDED] and len(leaves.leaf) > 0:
                    give_leaf(descent, leaves)
                continue
            budget = descend(
                gram, inverse, nodes, frames, scratch, leaf, control, columns.needs,
                columns.conflicts, columns.bases, agenda.ledger, limits, tops, found, members,
                budget,
            )  # fmt: skip
            if control[PHASE] == PROPOSED:
                confirm(columns, descent, best, agenda)
                budget -= 4.0
            elif control[PHASE] == STUCK and control[TWO_SIDED]:
                # It is out of levels. The deepest node is opened last, so it goes on first.
                control[PHASE] = SCAN
                release_branches(descent, best, agenda, len(descent.nodes))
            elif control[PHASE] == STUCK:
                reopen(descent, agenda, control[DEPTH], False)
                control[DEPTH], control[PHASE] = control[DEPTH] - 1, EXCLUDE
        if agenda.halt[0]:
            return
        has_room = control[OPEN] + len(descent.nodes) <= len(agenda.states)
        if release > 0 and control[CURSOR] == 0 and has_room:
            release_branches(descent, best, agenda, release)
        sift(columns, descent, best, agenda)
        if len(queue.owners) == 0 or budget <= 0.0 or is_full(leaves, control):
            return
        file_models(descent, best, queue)
        owner = start_entry(columns.matrix, control, best, agenda.states, agenda.bounds, queue)
        if owner < 0:
            return
        if len(roots.margins) > 0 and roots.margins[owner] < INF:
            control[OPEN] = 0
            start_root(
                gram, inverse, nodes, frames, leaf, control, roots.matrices[control[DESIGN]],
                roots.node, roots.frame, roots.leaf, queue.responses[owner], roots.full_rss[owner],
                roots.margins[owner],
            )  # fmt: skip
            narrow_root(
                gram, inverse, nodes, frames, scratch, leaf, control, limits, tops, found, members
            )


def may_go_on(
    columns: Columns,
    descent: Descent,
    best: Incumbents,
    agenda: Agenda,
    leaves: Leaves,
    budget: float,
    started: bool,
) -> bool:
    """Whether something is open, and there is budget and room for it. A budget of 0 buys a step."""
    control = descent.control
    if not (control[DEPTH] > 0 or control[OPEN] > 0) or is_full(leaves, control) or agenda.halt[0]:
        return False
    # A new leaf takes its first step at once, or it could be released again undone.
    overdraft = SCAN_OVERDRAFT if control[CURSOR] > 0 else 0.0
    may_pause = budget <= -overdraft and not is_new_leaf(control)
    if may_pause if started else budget < 0.0:
        return False
    if control[OPEN] + len(descent.nodes) + 2 > len(agenda.states):
        return False
    if control[FOUND] + 2 * agenda.work.shape[1] > len(best.found):
        sift(columns, descent, best, agenda)
        return control[FOUND] + 3 * agenda.work.shape[1] <= len(best.found)
    return True


def is_new_leaf(control: Data) -> bool:
    return control[DEPTH] == 1 and control[PHASE] == SCAN and control[CURSOR] == 0


def confirm(columns: Columns, descent: Descent, best: Incumbents, agenda: Agenda) -> None:
    """Score what a descent from below proposed: it knows only a lower bound."""
    control = descent.control
    control[PHASE], last = SCAN, control[FOUND] - 1
    if scores_well(columns, best, agenda, last):
        tighten(best.limits, best.tops, int(best.found[last, SIZE]), best.found[last, RSS])
    else:
        control[FOUND] = last


def scores_well(columns: Columns, best: Incumbents, agenda: Agenda, entry: int) -> bool:
    """Whether a model that was found can still win, by a QR if it comes to that."""
    found, keep = best.found[entry], best.limits[KEEP]
    if not found[SCORED] and found[RSS] <= keep[int(found[SIZE])]:
        # If it has lowered the limits, then they may hide its twin. An infinite key lowers none.
        counted = found[COUNTED] + best.limits[SHIFT, int(found[SIZE])] < INF
        or_twin = counted and accepts_twins(columns, best)
        size, found[RSS] = score(columns, best.members[entry], agenda, or_twin)
        if not 0 <= size < len(keep):
            return False
        found[SIZE], found[SCORED] = size, 1.0
    # Two QRs of an ill-conditioned model differ, and it must not fall to the limit that it set.
    return min(found[RSS], found[COUNTED]) <= keep[int(found[SIZE])]


def sift(columns: Columns, descent: Descent, best: Incumbents, agenda: Agenda) -> None:
    """Keep only the models that can still win."""
    kept = 0
    for entry in range(descent.control[FOUND]):
        if not agenda.halt[0] and scores_well(columns, best, agenda, entry):
            for field in range(best.found.shape[1]):
                best.found[kept, field] = best.found[entry, field]
            for term in range(best.members.shape[1]):
                best.members[kept, term] = best.members[entry, term]
            kept += 1
    descent.control[FOUND] = kept


def release_branches(descent: Descent, best: Incumbents, agenda: Agenda, most: int) -> None:
    """Each level of a descent has yet to exclude its last column: open that as a subproblem."""
    control = descent.control
    for level in range(1, control[DEPTH] + 1):
        frame = descent.frames[level]
        whole = level == control[DEPTH] and control[PHASE] == SCAN
        if most > 0 and (frame[LOW] <= frame[HIGH] if whole else may_exclude(descent, best, level)):
            reopen(descent, agenda, level, not whole)
            frame[HIGH] = frame[LOW] - 1
            most -= 1
    if most > 0:
        control[DEPTH] = 0


def may_exclude(descent: Descent, best: Incumbents, level: int) -> bool:
    """Whether a level's other branch is alive. One that is dead at a glance is not worth a QR."""
    node, frame = descent.nodes[level], descent.frames[level]
    if not has_other_branch(frame):
        return False
    if not descent.control[TWO_SIDED]:
        return True
    last = frame[COUNT] - 1
    cost = node[BETA, last] * node[BETA, last] / node[INVERSE_DIAGONAL, last]
    floor = node[SUMS, RSS_ALL] + cost - descent.nodes[0, SUMS, MARGIN]
    return trim(node, frame, best.limits, floor)


def reopen(descent: Descent, agenda: Agenda, level: int, without_last: bool) -> None:
    """The node at a level as an open subproblem."""
    state = agenda.states[open_slot(descent, agenda, level)]
    nodes, frames = descent.nodes, descent.frames
    for term in range(len(state)):
        state[term] = state[term] == IN
    for j in range(frames[level, COUNT]):
        state[term_at(nodes[level], j)] = FREE
    if without_last:
        state[term_at(nodes[level], frames[level, COUNT] - 1)] = OUT
    for above in range(1, level):
        state[term_at(nodes[above], frames[above, COUNT] - 1)] = IN


WORK = Kernel(work, vectorise=False)
