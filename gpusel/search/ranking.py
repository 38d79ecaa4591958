"""The order of models, with the tie rule."""

import heapq
from typing import NamedTuple

import numpy as np

from gpusel.criteria import Criterion, Sample, as_line
from gpusel.rounding import tie_width
from gpusel.search.models import Models


class Keys(NamedTuple):
    """What models are sorted by: smaller is better, and within `width` is a tie."""

    value: np.ndarray
    width: np.ndarray


def keys_of(models: Models, criterion: Criterion | None, sample: Sample) -> Keys:
    """The RSS, or a stand-in for the criterion that is NaN where that is undefined."""
    if criterion is None:
        return Keys(models.rss, tie_width(models.rss))
    slope, shift = as_line(criterion, models.size, sample)
    # All exact fits tie, however steep the criterion is at their size.
    width = np.where(models.rss > 0, slope * tie_width(models.rss), 0.0)
    return Keys(slope * models.rss + shift, width)


def rank_models(
    models: Models, keys: Keys, contest: np.ndarray, nbest: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The indices of each contest's best models, in order, and their ranks from 1.

    A contest is a set of models that compete: a size, a whole search, or either of these in one
    problem of a batch. Each place goes to the best model that is left or, if others tie with it,
    to the smallest of those and then to the one whose terms come first.
    """
    order = np.lexsort((keys.value, contest))
    order = order[~np.isnan(keys.value[order])]
    value, group = keys.value[order], contest[order]
    reach = value + keys.width[order]
    (tied,) = ((value[1:] <= reach[:-1]) & (group[1:] == group[:-1])).nonzero()
    rank = np.arange(1, len(order) + 1) - group.searchsorted(group)
    if len(tied):
        for run in np.split(tied, np.flatnonzero(np.diff(tied) > 1) + 1):
            start, stop = run[0], run[-1] + 2
            if nbest is None or rank[start] <= nbest:
                span = order[start:stop]
                order[start:stop] = span[
                    _break_ties(models.take(span), value[start:stop], reach[start:stop])
                ]
    kept = slice(None) if nbest is None else rank <= nbest
    return order[kept], rank[kept]


def term_order(models: Models) -> np.ndarray:
    """The indices that sort models by size, and then by which terms come first."""
    absent = np.packbits(~models.members, axis=1)
    return np.lexsort((*absent.T[::-1], models.size))


def _break_ties(models: Models, value: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """Ties are measured from the best model that is left, so they never chain."""
    by_terms = term_order(models)
    if value[-1] <= reach.min():
        return by_terms
    priority = np.argsort(by_terms)
    placed = np.zeros(len(value), dtype=bool)
    order: list[int] = []
    tying: list[int] = []
    best = seen = 0
    while len(order) < len(value):
        while placed[best]:
            best += 1
        while seen < len(value) and value[seen] <= reach[best]:
            heapq.heappush(tying, priority[seen])
            seen += 1
        order.append(by_terms[heapq.heappop(tying)])
        placed[order[-1]] = True
    return np.array(order)
