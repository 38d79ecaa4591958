"""Steps that take subproblems from a queue, file their models, and give leaves to a GPU."""

from gpusel.kernels.search.incumbents import reset_limits
from gpusel.kernels.search.layout import *


def copy_row(source: Data, target: Data) -> None:
    for k in range(min(len(source), len(target))):
        target[k] = source[k]


def copy_rows(source: Data, target: Data, rows: int) -> None:
    for row in range(rows):
        copy_row(source[row], target[row])


def start_entry(
    matrix: Data, control: Data, best: Incumbents, states: Data, bounds: Data, queue: Queue
) -> int:
    """Open the queue's next entry, if there is room for all that it may find.

    Returns its problem, or -1.
    """
    entry = control[ENTRY]
    if entry == len(queue.owners) or control[FILED] + len(best.found) > len(queue.found):
        return -1
    owner = queue.owners[entry]
    if entry == 0 or queue.design[owner] != control[DESIGN]:
        copy_rows(queue.designs[queue.design[owner]], matrix, len(matrix) - 1)
    for row in range(len(matrix)):
        matrix[row, -1] = queue.responses[owner, row]
    reset_limits(queue.limits[owner % len(queue.limits)], best.limits, best.tops)
    copy_row(queue.states[entry], states[0])
    for size in range(bounds.shape[1]):
        bounds[0, size] = 0.0
    queue.done[entry] = True
    control[ENTRY], control[OPEN], control[DESIGN] = entry + 1, 1, queue.design[owner]
    return owner


def file_models(descent: Descent, best: Incumbents, queue: Queue) -> None:
    """End the current entry, finished or not."""
    control, entry = descent.control, descent.control[ENTRY] - 1
    if control[DEPTH] > 0 or control[OPEN] > 0:
        queue.done[entry] = False
    for model in range(control[FOUND]):
        place = control[FILED] + model
        queue.finders[place] = queue.owners[entry]
        copy_row(best.found[model], queue.found[place])
        copy_row(best.members[model], queue.members[place])
    control[FILED] += control[FOUND]
    control[FOUND], control[DEPTH], control[OPEN], control[CURSOR] = 0, 0, 0, 0


def is_full(leaves: Leaves, control: Data) -> bool:
    return control[LEAVES] > 0 and control[LEAVES] == len(leaves.leaf)


def give_leaf(descent: Descent, leaves: Leaves) -> None:
    """Leave the descent that was just started to a GPU."""
    control, place, m = descent.control, descent.control[LEAVES], descent.frames[1, COUNT]
    copy_rows(descent.gram[0], leaves.gram[place], m)
    copy_rows(descent.inverse[0], leaves.inverse[place], m)
    for level in range(2):
        copy_rows(descent.nodes[level], leaves.nodes[place, level], NODE_ROWS)
    copy_row(descent.frames[1], leaves.frames[place])
    copy_row(descent.leaf, leaves.leaf[place])
    copy_row(control, leaves.control[place])
    control[LEAVES], control[DEPTH] = place + 1, 0
