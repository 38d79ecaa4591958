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
_MOST_COLUMNS, _MOST_SUBSETS, _WIDEST = 40, 10**8, 2000


class Model(NamedTuple):
    columns: tuple[int, ...]
    rss: float
    """What its finder claims."""
    lm_rss: float
    lm_rank: int
    slack: float
    """How far rounding may move its RSS."""

    def confirmed(self, size: int) -> bool:
        return self.lm_rank == size and abs(self.rss - self.lm_rss) <= self.slack

    def beats(self, other: "Model") -> bool:
        return self.lm_rss < other.lm_rss - self.slack - other.slack


Ranking = dict[tuple[int, int], Model]
"""By size and rank."""


def within_reach(free: int) -> int:
    """How many of the columns that are not forced in leaps can choose in reasonable time."""
    if free <= _MOST_COLUMNS:
        return free
    counts = accumulate(comb(free, size) for size in range(1, _MOST_COLUMNS))
    return sum(count <= _MOST_SUBSETS for count in counts) if free <= _WIDEST else 0


def ours(found: LinearSelection, peers: Peers) -> Ranking:
    """A search's models as its table shows them."""
    table, terms = found.table, found.design.terms
    members = np.zeros((len(table), peers.x.shape[1]), dtype=bool)
    for row, chosen in zip(members, found.outcome.models.members, strict=True):
        row[terms.columns(np.flatnonzero(chosen))] = True
    return _refitted(peers, members, table["size"].to_numpy(), table["rss"].to_numpy())


def theirs(answer: dict[str, Any], peers: Peers, largest: int) -> Ranking:
    """leaps' models. It may give one size more than it was asked for."""
    sizes = answer["members"].sum(axis=1)
    asked = sizes <= largest
    return _refitted(peers, answer["members"][asked], sizes[asked], answer["rss"][asked])


def _refitted(peers: Peers, members: np.ndarray, sizes: np.ndarray, claims: np.ndarray) -> Ranking:
    none = np.zeros((1, members.shape[1]), dtype=bool)
    (tss, *_), *fits = peers.call("refits", np.vstack([none, members]))
    ranking, seen = {}, Counter[int]()
    for row, size, claim, (rss, rank, condition) in zip(members, sizes, claims, fits, strict=True):
        # Rounding moves the residual's length by some eps times the condition number.
        blur = 1e3 * EPS * min(condition, 1e9) * np.sqrt(tss)
        slack = 1e-9 * rss + blur * (2 * np.sqrt(rss) + blur)
        seen[size] += 1
        columns = tuple(np.flatnonzero(row).tolist())
        ranking[int(size), seen[size]] = Model(columns, claim, rss, int(rank), slack)
    return ranking


def compare(mine: Ranking, leaps: Ranking, names: tuple[str, ...]) -> pd.DataFrame:
    def cells(side: str, model: Model | None) -> dict[str, Any]:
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
    table.insert(len(table.columns) - 1, "difference", difference)
    return table


def _verdict(place: tuple[int, int], mine: Ranking, other: Model | None) -> str:
    (size, rank), own = place, mine.get(place)
    ahead = [mine[size, r] for r in range(1, rank) if (size, r) in mine]
    if own and (not own.confirmed(size) or (ahead and own.beats(ahead[-1]))):
        return GPUSEL_WRONG
    if own and any(own.columns == model.columns for model in ahead):
        return GPUSEL_WRONG
    if other is None:
        return LM_ONLY
    overlooked = other.lm_rank == size and all(other.columns != m.columns for m in ahead)
    if overlooked and (own is None or other.beats(own)):
        return GPUSEL_WRONG
    if own is None or other.lm_rank != size or own.beats(other) or other.beats(own):
        return "leaps wrong"
    if not other.confirmed(size):
        return "leaps' RSS off"
    return SAME if own.columns == other.columns else "tie"
