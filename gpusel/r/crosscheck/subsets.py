"""Best subsets beside `leaps::regsubsets`, with `lm` as the judge."""

from collections import Counter
from itertools import accumulate
from math import comb
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpusel.r.crosscheck.peers import Peers
from gpusel.r.crosscheck.report import GPUSEL_WRONG, LM_ONLY, SAME
from gpusel.results.linear_subsets.selection import LinearSelection
from gpusel.rounding import EPS

# leaps cannot be interrupted. It searches all sizes of this many columns in a minute or so,
# and of more columns, the sizes that have this many subsets. Its memory grows with p².
_MOST_COLUMNS = 40
_MOST_SUBSETS = 10**8
_WIDEST = 2000


class Model(NamedTuple):
    """A model that one side found, and what `lm` made of it."""

    columns: tuple[int, ...]
    rss: float
    """What its finder claims."""
    lm_rss: float
    lm_rank: int
    slack: float
    """How far rounding may move its RSS."""

    def confirmed(self, size: int) -> bool:
        """Whether `lm` finds this size, and the claimed RSS."""
        return self.lm_rank == size and abs(self.rss - self.lm_rss) <= self.slack

    def beats(self, other: "Model") -> bool:
        """Whether `lm` finds its RSS lower than the other's, by more than rounding."""
        return self.lm_rss < other.lm_rss - self.slack - other.slack


Ranking = dict[tuple[int, int], Model]
"""By size and rank."""


def within_reach(free: int) -> int:
    """The largest size that leaps can search in reasonable time, among `free` unforced columns.

    With few columns that is every size. With more, it is the last size up to which the subsets are
    few enough; and with very many, for which leaps lacks the memory, it is 0.
    """
    if free <= _MOST_COLUMNS:
        return free
    # How many subsets there are up to each size. They rise, so the number that pass is the last
    # size that does.
    counts = accumulate(comb(free, size) for size in range(1, _MOST_COLUMNS))
    return sum(count <= _MOST_SUBSETS for count in counts) if free <= _WIDEST else 0


def ours(found: LinearSelection, peers: Peers) -> Ranking:
    """The models of gpusel's search, each refitted by `lm`."""
    table = found.table
    terms = found.design.terms
    members = np.zeros((len(table), peers.x.shape[1]), dtype=bool)
    for row, chosen in zip(members, found.outcome.models.members, strict=True):
        row[terms.columns(np.flatnonzero(chosen))] = True
    return _refitted(peers, members, table["size"].to_numpy(), table["rss"].to_numpy())


def theirs(answer: dict[str, Any], peers: Peers, largest: int) -> Ranking:
    """The models in the `answer` that leaps gave through `peers.R`, each refitted by `lm`.

    Any above the `largest` size, which were not asked for, are left out.
    """
    sizes = answer["members"].sum(axis=1)
    asked = sizes <= largest
    return _refitted(peers, answer["members"][asked], sizes[asked], answer["rss"][asked])


def _refitted(peers: Peers, members: np.ndarray, sizes: np.ndarray, claims: np.ndarray) -> Ranking:
    """Have `lm` fit the boolean (models, columns) `members`, which come best first in each size.

    `sizes` and `claims` have each model's size and RSS, as its finder gave them.

    Each model gets the next rank of its size, and a slack that says how far rounding may move its
    RSS. The empty model is fitted too, since its RSS is the total that sets the scale of rounding.
    """
    empty_model = np.zeros((1, members.shape[1]), dtype=bool)
    empty_fit, *fits = peers.call("refits", np.vstack([empty_model, members]))
    # Each fit is its RSS, its rank and its condition number.
    tss = empty_fit[0]
    ranking = {}
    seen = Counter[int]()
    for row, size, claim, (rss, rank, condition) in zip(members, sizes, claims, fits, strict=True):
        # Rounding moves the residual's length by some eps times the condition number.
        # 1e3 is a safety factor, and the cap of 1e9 keeps a singular model from passing any test.
        blur = 1e3 * EPS * min(condition, 1e9) * np.sqrt(tss)
        # That changes the RSS by (√RSS + blur)² - RSS. A billionth of the RSS is always allowed.
        slack = 1e-9 * rss + blur * (2 * np.sqrt(rss) + blur)
        seen[size] += 1
        columns = tuple(np.flatnonzero(row).tolist())
        ranking[int(size), seen[size]] = Model(columns, claim, rss, int(rank), slack)
    return ranking


def compare(mine: Ranking, leaps: Ranking, names: tuple[str, ...]) -> pd.DataFrame:
    """A table with both sides' model at each size and rank, and a verdict.

    `mine` has gpusel's models and `leaps` those of leaps, and `names` are those of the columns.
    The table's `difference` is that of the two claimed RSS, as a share of the larger.
    """

    def cells(side: str, model: Model | None) -> dict[str, Any]:
        """One side's part of a row, which is empty if it has no model there."""
        return {
            f"{side}_rss": model.rss if model else np.nan,
            f"{side}_lm_rss": model.lm_rss if model else np.nan,
            f"{side}_columns": tuple(names[j] for j in model.columns) if model else None,
        }

    table = pd.DataFrame(
        {
            "size": place[0],
            "rank": place[1],
            **cells("gpusel", mine.get(place)),
            **cells("r", leaps.get(place)),
            "verdict": _verdict(place, mine, leaps.get(place)),
        }
        for place in sorted(mine.keys() | leaps.keys())
    )
    larger = table[["gpusel_rss", "r_rss"]].max(axis=1, skipna=False)
    # Two exact fits differ only by rounding, however large a share of their RSS that is.
    exact = larger <= max((model.slack for model in mine.values() if model.rss == 0), default=0)
    difference = ((table.gpusel_rss - table.r_rss) / larger).mask(exact, 0.0)
    # It goes just before the verdict, which stays last.
    table.insert(len(table.columns) - 1, "difference", difference)
    return table


def _verdict(place: tuple[int, int], mine: Ranking, other: Model | None) -> str:
    """Who is right at a `place`, which is a size and a rank, as judged by `lm`'s fits.

    `mine` has all of gpusel's models, and `other` is that of leaps at this place, if any. gpusel is
    wrong if `lm` does not confirm its model, if that is out of order or listed twice, or if leaps
    has a better one that gpusel has not ranked higher. Only then is leaps' own model judged.
    """
    size, rank = place
    own = mine.get(place)
    ahead = [mine[size, r] for r in range(1, rank) if (size, r) in mine]
    columns_ahead = [model.columns for model in ahead]
    if own is not None:
        is_out_of_order = bool(ahead) and own.beats(ahead[-1])
        if not own.confirmed(size) or is_out_of_order or own.columns in columns_ahead:
            return GPUSEL_WRONG
    if other is None:
        return LM_ONLY
    is_valid_and_new = other.lm_rank == size and other.columns not in columns_ahead
    if is_valid_and_new and (own is None or other.beats(own)):
        return GPUSEL_WRONG
    # If leaps' model is better here, it repeats one of a higher rank, or gpusel would be wrong.
    if own is None or other.lm_rank != size or own.beats(other) or other.beats(own):
        return "leaps wrong"
    if not other.confirmed(size):
        return "leaps' RSS off"
    return SAME if own.columns == other.columns else "tie"
