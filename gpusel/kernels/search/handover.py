"""Steps that take subproblems from a queue, file their models, and give leaves to a GPU."""

import numpy as np

from gpusel.kernels.search.incumbents import reset_limits
from gpusel.kernels.search.layout import *


def copy_row(source: np.ndarray, target: np.ndarray) -> None:
    """Copy one vector into another, as far as the shorter one goes. Either may be padded."""
    for k in range(min(len(source), len(target))):
        target[k] = source[k]


def copy_rows(source: Floats2, target: Floats2, rows: int) -> None:
    """Copy the first `rows` rows of one matrix into another, whose rows may differ in length."""
    for row in range(rows):
        copy_row(source[row], target[row])


def start_entry(
    matrix: Floats2, control: Control, best: Incumbents, agenda: Agenda, queue: Queue
) -> int:
    """Make the queue's next entry the only open subproblem. Returns the problem that it belongs to.

    `matrix` is `Columns.matrix`, which gets that problem's design and response. Returns NONE if the
    queue is finished, or lacks room to file all that the entry may find.
    """
    entry = control[ENTRY]
    is_finished = entry == len(queue.owners)
    # FILED rows of the queue are in use, and an entry may fill all of `best.found`.
    if is_finished or control[FILED] + len(best.found) > len(queue.found):
        return NONE
    problem = queue.owners[entry]
    design = queue.design[problem]

    # 1. Load the problem. Many share a design, which is then in place already.
    if entry == 0 or design != control[DESIGN]:
        # A design's last row is all zeros, and so is not stored.
        copy_rows(queue.designs[design], matrix, len(matrix) - 1)
    for row in range(len(matrix)):
        # The response is the last column.
        matrix[row, -1] = queue.responses[problem, row]
    # If there is only one set of limits, it serves all the problems.
    first_limits = queue.limits[0 if len(queue.limits) == 1 else problem]
    reset_limits(first_limits, best.limits, best.tops)

    # 2. Open the subproblem, with no bounds yet. It counts as done unless it is cut short.
    copy_row(queue.states[entry], agenda.states[0])
    for size in range(agenda.bounds.shape[1]):
        agenda.bounds[0, size] = 0.0
    queue.done[entry] = True
    control[ENTRY] = entry + 1
    control[OPEN] = 1
    control[DESIGN] = design
    return problem


def file_models(descent: Descent, best: Incumbents, queue: Queue) -> None:
    """End the queue's current entry: move its models to the queue, and clear the search.

    If any of the entry is still unsearched, it is marked as not done, for the host to search again.
    """
    control = descent.control
    # ENTRY counts the entries that have been started, so the current one is the last of those.
    entry = control[ENTRY] - 1
    if control[DEPTH] > 0 or control[OPEN] > 0:
        queue.done[entry] = False
    for model in range(control[FOUND]):
        place = control[FILED] + model
        queue.finders[place] = queue.owners[entry]
        copy_row(best.found[model], queue.found[place])
        copy_row(best.members[model], queue.members[place])
    control[FILED] += control[FOUND]
    control[FOUND] = 0
    control[DEPTH] = 0
    control[OPEN] = 0
    control[CURSOR] = 0


def is_full(leaves: Leaves, control: Control) -> bool:
    """Whether a GPU has asked for leaves, and as many have been set aside as it has room for."""
    return control[LEAVES] > 0 and control[LEAVES] == len(leaves.leaf)


def give_leaf(descent: Descent, leaves: Leaves) -> None:
    """Set the descent that the splitter has just started aside for a GPU, and end it on the CPU."""
    control = descent.control
    place = control[LEAVES]
    m = descent.frames[1, COUNT]
    # Level 0 holds the G and the H from which the descent starts.
    copy_rows(descent.gram[0], leaves.gram[place], m)
    copy_rows(descent.inverse[0], leaves.inverse[place], m)
    # Level 0 has the descent's margin, and level 1 is the leaf's own node.
    for level in range(2):
        copy_rows(descent.nodes[level], leaves.nodes[place, level], NODE_ROWS)
    copy_row(descent.frames[1], leaves.frames[place])
    copy_row(descent.leaf, leaves.leaf[place])
    copy_row(control, leaves.control[place])
    control[LEAVES] = place + 1
    control[DEPTH] = 0
