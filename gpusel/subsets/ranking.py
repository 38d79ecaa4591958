"""The order of models, with the tie rule."""

import heapq
from typing import NamedTuple

import numpy as np

from gpusel.criteria import Criterion
from gpusel.subsets.models import Models, Outcome, Status
from gpusel.subsets.scale import Scale

_MANY_MODELS = 1000


class Keys(NamedTuple):
    """What models are sorted by: smaller is better, and within `width` is a tie."""

    value: np.ndarray
    width: np.ndarray


def keys_of(models: Models, criterion: Criterion | None, scale: Scale) -> Keys:
    """The values by which models are ranked, and the width of a tie at each.

    Without a criterion the value is the loss. With one it is the key, which orders models as the
    criterion does, and is NaN where that is undefined.
    """
    if criterion is None:
        return Keys(models.loss, scale.tie_width(models.loss))
    slope, shift = scale.line(criterion, models.size)
    # All exact fits tie, however steep the criterion is at their size.
    width = np.where(models.loss > 0, slope * scale.tie_width(models.loss), 0.0)
    return Keys(slope * models.loss + shift, width)


def contests_of(
    models: Models, criterion: Criterion | None, owner: np.ndarray | None = None
) -> np.ndarray:
    """A number for each set of models that compete: one size or, under a criterion, all sizes.

    `owner` is each model's problem, if there are several.
    """
    own = models.size if criterion is None else np.zeros_like(models.size)
    # Each problem gets a range of numbers of its own.
    return own if owner is None else owner * (own.max(initial=0) + 1) + own


def winners(
    models: Models,
    scale: Scale,
    nbest: int | None,
    criterion: Criterion | None,
    owner: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the `nbest` best models of each contest, in order, and their ranks from 1.

    An `nbest` of None keeps all models. `owner` is each model's problem, if there are several.
    """
    keys = keys_of(models, criterion, scale)
    return rank_models(models, keys, contests_of(models, criterion, owner), nbest)


def ranked(
    models: Models,
    scale: Scale,
    nbest: int | None,
    criterion: Criterion | None = None,
    status: Status = "optimal",
) -> Outcome:
    """Rank one problem's models, and make an Outcome of the `nbest` of each contest, or of all.

    With the status "optimal", each model's lower bound is its own loss. Otherwise it is 0.
    """
    order, rank = winners(models, scale, nbest, criterion)
    kept = Models(models.members.take(order, axis=0), models.size[order], models.loss[order])
    return Outcome(kept, rank, kept.loss if status == "optimal" else np.zeros(len(rank)), status)


def rank_models(
    models: Models, keys: Keys, contest: np.ndarray, nbest: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The indices of each contest's best models, in order, and their ranks from 1.

    Each place goes to the best model that is left or, if others tie with it, to the smallest of
    those and then to the one whose terms come first.
    """
    order = _by_contest(keys.value, contest)
    order = order[~np.isnan(keys.value[order])]
    value = keys.value[order]
    group = contest[order]
    # A model's rank is its place, counted from the first place of its contest.
    rank = np.arange(1, len(order) + 1) - group.searchsorted(group)

    reach = value + keys.width[order]  # the largest value that ties with each model
    ties_with_next = (value[1:] <= reach[:-1]) & (group[1:] == group[:-1])
    (tied,) = ties_with_next.nonzero()
    if len(tied):
        # Each run of consecutive ties is ranked anew, unless it starts past the last wanted rank.
        for run in np.split(tied, np.flatnonzero(np.diff(tied) > 1) + 1):
            # The run's last entry ties with the next model, so the slice takes in that one too.
            places = slice(run[0], run[-1] + 2)
            if nbest is None or rank[places.start] <= nbest:
                tying = order[places]
                order[places] = tying[_break_ties(models.take(tying), value[places], reach[places])]
    kept = slice(None) if nbest is None else rank <= nbest
    return order[kept], rank[kept]


def _by_contest(value: np.ndarray, contest: np.ndarray) -> np.ndarray:
    """The indices that sort models by contest, and within a contest by value.

    A stack's many models often come in order already, or one to a contest. Those two cases are
    tried first, because they need no sort by two keys.
    """
    if len(value) >= _MANY_MODELS:
        step = np.diff(contest)
        follows_in_order = (step > 0) | ((step == 0) & (value[1:] >= value[:-1]))
        if follows_in_order.all():
            return np.arange(len(value))
        # No two neighbours share a contest, so each contest may have just one model.
        if step.all():
            order = contest.argsort(kind="stable")
            one_in_each_contest = np.diff(contest[order]).all()
            if one_in_each_contest:
                return order
    return np.lexsort((value, contest))


def nth_best(value: np.ndarray, contest: np.ndarray, n: int) -> np.ndarray:
    """The index of the n-th smallest value in each contest that has so many."""
    order = np.lexsort((value, contest))
    sorted_contest = contest[order]
    place_in_contest = np.arange(len(order)) - sorted_contest.searchsorted(sorted_contest)
    return order[place_in_contest == n - 1]


def undominated(models: Models, value: np.ndarray, contest: np.ndarray, nbest: int) -> np.ndarray:
    """The indices of the models that can win, whatever models are found later.

    A model cannot if `nbest` others of its contest come before it in `term_order` and have no
    greater value. This is what keeps millions of ties from filling the memory.
    """
    order = term_order(models)
    order = order[np.argsort(contest[order], kind="stable")]
    # Each contest's keys lie below the last one's, so one running minimum serves them all.
    # The key is the place of a model's value among the distinct values, less an offset for its
    # contest.
    key = np.unique(value, return_inverse=True)[1] - contest * len(contest)
    kept: list[np.ndarray] = []
    # Each round takes off the models that are better than all that come before them.
    while len(order) and len(kept) < nbest:
        least_so_far = np.minimum.accumulate(key[order])
        # A record lowers the running minimum. The prepended number exceeds every key.
        record = np.diff(least_so_far, prepend=len(contest)) < 0
        kept.append(order[record])
        order = order[~record]
    return np.concatenate(kept)


def distinct(members: np.ndarray, owner: np.ndarray | None = None) -> np.ndarray:
    """The index of one copy of each different row of a boolean (models, terms) array.

    With `owner`, which is each model's problem, equal models of different problems all stay.
    """
    packed = np.packbits(members, axis=1)
    if owner is not None:
        # The bytes of the problem's number become part of the row.
        packed = np.hstack([packed, owner[:, None].view(np.uint8)])
    if not packed.shape[1]:  # without any terms, there is only the empty model
        return np.arange(min(len(members), 1))
    # Each row's bytes count as one value, which sorts far faster than rows do.
    rows = np.ascontiguousarray(packed).view(f"V{packed.shape[1]}")[:, 0]
    return np.unique(rows, return_index=True)[1]


def copies_of(members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Group the equal rows of a boolean (models, terms) array.

    Returns the index of the first row of each group, and for every row the number of its group.
    """
    packed = np.packbits(members, axis=1)
    # Short rows are padded to the 8 bytes of one integer.
    width = max(packed.shape[1], 8)
    keys = np.zeros((len(packed), width), dtype=np.uint8)
    keys[:, : packed.shape[1]] = packed
    # Each row's bytes count as one value: an integer if they fit, as that sorts fastest.
    keys = keys.view(np.uint64 if width == 8 else f"V{width}")[:, 0]
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return first, which


def term_order(models: Models) -> np.ndarray:
    """The indices that sort models by size, and then by which terms come first."""
    # A held term is a 0 bit, so the model that holds the earlier term sorts first. `lexsort` goes
    # by its last key first, which is why the bytes are reversed and the size comes last.
    absent = np.packbits(~models.members, axis=1)
    return np.lexsort((*absent.T[::-1], models.size))


def _break_ties(models: Models, value: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """The indices that rank some models, which come sorted by `value`.

    `reach` is the largest value that ties with each. Every place goes to the first in `term_order`
    of those that tie with the best model that is left, so ties never chain.
    """
    by_terms = term_order(models)
    # If all the models tie with each other, the order of terms alone decides.
    if value[-1] <= reach.min():
        return by_terms
    # A model's priority is its place in the order of terms.
    priority = np.argsort(by_terms)
    placed = np.zeros(len(value), dtype=bool)
    order: list[int] = []
    tying: list[int] = []  # a heap of priorities
    best = 0  # the best model that has no place yet
    seen = 0  # how many models have entered the heap
    while len(order) < len(value):
        while placed[best]:
            best += 1
        while seen < len(value) and value[seen] <= reach[best]:
            heapq.heappush(tying, priority[seen])
            seen += 1
        order.append(by_terms[heapq.heappop(tying)])
        placed[order[-1]] = True
    return np.array(order)
