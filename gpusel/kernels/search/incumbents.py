"""Steps that record a model, and lower the cutoffs by it.

A model is first written down in the next free row of `members`, where the vetoes can test it.
`record` then keeps that row, and `tighten` lowers the cutoffs.
"""

from gpusel.kernels.lanes import THREADS, lane, sync
from gpusel.kernels.search.layout import *
from gpusel.rounding import EPS, tie_width


def term_at(node: Node, column: int) -> int:
    """The term that one of a node's free columns belongs to, as an index. A node holds floats."""
    return int(node[TERM, column])


def write_fixed_terms(model: Model, leaf: State, nodes: Nodes, frames: Frames, depth: int) -> None:
    """Set the flags `model`, of shape (terms,), to the terms that the node at `depth` has fixed in.

    Those are the terms that are IN at the leaf, and the one that each level above has included,
    which is always the term of that level's last free column.
    """
    for term in range(lane(), len(model), THREADS):
        model[term] = leaf[term] == IN
    sync()
    for level in range(1, depth):
        last = frames[level, COUNT] - 1
        model[term_at(nodes[level], last)] = True
    sync()


def record(found: Found, control: Control, size: int, least_rss: float, most_rss: float) -> None:
    """Keep the model that was just written in the next free row of `members`, for a QR to score.

    Because of rounding, its RSS is only known to lie between `least_rss` and `most_rss`.

    Its row of `found` gets the first as its RSS, so that no winner is dropped, and the second as
    COUNTED, with which the caller may lower the cutoffs.
    """
    if lane() == 0:
        entry = found[control[FOUND]]
        entry[SIZE] = size
        entry[RSS] = least_rss
        # No QR has scored it yet.
        entry[SCORED] = 0.0
        entry[COUNTED] = most_rss
        control[FOUND] += 1


def tighten(limits: Limits, tops: Tops, size: int, most_rss: float) -> None:
    """Lower the cutoffs, given a new model of this size whose RSS is at most `most_rss`.

    Models are compared by the key SLOPE × RSS + SHIFT. A row of `tops` has the nbest least keys,
    for one size or, under a criterion, for all sizes. The cutoff of a size is the RSS at which a
    model would tie with the last of those. No model may be counted twice.
    """
    if lane() == 0:
        by_size = len(tops) > 1
        best_keys = tops[size if by_size else 0]
        last = len(best_keys) - 1
        key = limits[SLOPE, size] * most_rss + limits[SHIFT, size]
        key *= 1.0 + 4.0 * EPS  # so that its own rounding cannot make a cutoff too low

        if key < best_keys[last]:
            # 1. Insert the key in order.
            place = last
            while place > 0:
                if best_keys[place - 1] <= key:
                    break
                best_keys[place] = best_keys[place - 1]
                place -= 1
            best_keys[place] = key

            # 2. Turn the last key back into an RSS, at each size that competes with this one.
            first = size if by_size else 0
            stop = size + 1 if by_size else len(limits[KEEP])
            for other in range(first, stop):
                cutoff = (best_keys[last] - limits[SHIFT, other]) / limits[SLOPE, other]
                # A model that ties must be kept too. A negative cutoff means that none can win.
                if cutoff >= 0.0:
                    cutoff += tie_width(cutoff)
                # KEEP is the cutoff for keeping a model, and LIMIT that for searching.
                if cutoff < limits[KEEP, other]:
                    limits[KEEP, other] = cutoff
                    # With a tolerance, the search looks only for models that are better by that
                    # share.
                    limits[LIMIT, other] = cutoff * limits[SHRINK, other]
    sync()


def reset_limits(first_limits: Limits, limits: Limits, tops: Tops) -> None:
    """Start the next problem of a stack: take its first cutoffs, and forget the best keys."""
    for row in range(LIMIT_ROWS):
        for size in range(lane(), len(limits[KEEP]), THREADS):
            limits[row, size] = first_limits[row, size]
    for row in range(lane(), len(tops), THREADS):
        for place in range(len(tops[0])):
            tops[row, place] = INF
