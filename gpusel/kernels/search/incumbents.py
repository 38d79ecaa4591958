"""Steps that record a model, and lower the limits by it."""

import numpy as np

from gpusel.kernels.lanes import THREADS, lane, sync
from gpusel.kernels.search.layout import *
from gpusel.rounding import EPS, tie_width


def term_at(node: Data, column: int) -> Data:
    return np.int64(node[TERM, column])


def start_model(model: Data, leaf: Data, nodes: Data, frames: Data, depth: int) -> None:
    """Write down the fixed set of the node at this depth."""
    for term in range(lane(), len(model), THREADS):
        model[term] = leaf[term] == IN
    sync()
    for level in range(1, depth):
        model[term_at(nodes[level], frames[level, COUNT] - 1)] = True
    sync()


def record(found: Data, control: Data, size: int, least_rss: float, most_rss: float) -> None:
    """Keep the model that was last written down, for a QR to score."""
    if lane() == 0:
        entry = found[control[FOUND]]
        entry[SIZE] = size
        entry[RSS] = least_rss
        entry[SCORED] = 0.0
        entry[COUNTED] = most_rss
        control[FOUND] += 1


def tighten(limits: Data, tops: Data, size: int, most_rss: float) -> None:
    """Count a model among the best. No model may be counted twice."""
    if lane() == 0:
        by_size = len(tops) > 1
        top = tops[size if by_size else 0]
        key = (limits[SLOPE, size] * most_rss + limits[SHIFT, size]) * (1.0 + 4.0 * EPS)
        last = len(top) - 1
        place = last
        if key < top[last]:
            while place > 0:
                if top[place - 1] <= key:
                    break
                top[place] = top[place - 1]
                place -= 1
            top[place] = key
            first, stop = size if by_size else 0, size + 1 if by_size else len(limits[KEEP])
            for other in range(first, stop):
                cutoff = (top[last] - limits[SHIFT, other]) / limits[SLOPE, other]
                if cutoff >= 0.0:
                    cutoff += tie_width(cutoff)
                if cutoff < limits[KEEP, other]:
                    limits[KEEP, other] = cutoff
                    limits[LIMIT, other] = cutoff * limits[SHRINK, other]
    sync()


def reset_limits(first_limits: Data, limits: Data, tops: Data) -> None:
    """Forget all models, for a new problem."""
    for row in range(LIMIT_ROWS):
        for size in range(lane(), len(limits[KEEP]), THREADS):
            limits[row, size] = first_limits[row, size]
    for contest in range(lane(), len(tops), THREADS):
        for place in range(len(tops[0])):
            tops[contest, place] = INF
