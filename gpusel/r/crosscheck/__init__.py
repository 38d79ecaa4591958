"""`crosscheck`: let R confirm gpusel's answers on the user's own data."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

import gpusel
from gpusel.advice import keyword
from gpusel.api.arguments import is_least_squares
from gpusel.docstrings import documented
from gpusel.errors import InputError, whole_number
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.terms import Terms
from gpusel.inputs.prepare import make_design
from gpusel.keywords import FamilyTermKeywords, for_design, with_defaults
from gpusel.r.crosscheck import ridge, subsets
from gpusel.r.crosscheck.peers import Peers, require_peers
from gpusel.r.crosscheck.report import CrossCheck
from gpusel.r.embedded import start_r
from gpusel.shrinkage.choice import checked_grid
from gpusel.subsets.goal import make_goal

__all__ = ["CrossCheck", "crosscheck"]

_USUAL_KS = (0.0, 0.001, 0.01, 0.1, 1.0)


@documented
def crosscheck(
    X: Any,
    y: Any = None,
    *,
    nbest: int = 1,
    max_size: int | None = None,
    k: Any = _USUAL_KS,
    really_big: bool = False,
    **keywords: Unpack[FamilyTermKeywords],
) -> CrossCheck:
    """Run gpusel, `leaps::regsubsets` and `MASS::lm.ridge` on the same rows, and compare them.

    It needs R and rpy2. Where the answers differ, R's `lm` says who is right.

    With a `family`, R's `glm` fits the models again. It fits every other model too if that takes
    about a minute, and otherwise those that differ in a term or two.

    Parameters
    ----------
    max_size
        The largest size to compare; by default the largest that leaps can reach.
    k
        The ridge parameters to compare at. MASS's lambda is n times k.
    really_big
        Run leaps up to `max_size` even where that may take hours. It cannot be interrupted.

    Returns
    -------
    CrossCheck
        Its tables set the answers side by side. `passed` is False only if gpusel is wrong.

    >>> gpusel.crosscheck("mpg ~ .", cars).passed
    True
    """
    given = with_defaults(crosscheck, keywords)
    grid = checked_grid(np.atleast_1d(k), "k")
    nbest = whole_number("nbest", nbest, 1)
    max_size = None if max_size is None else whole_number("max_size", max_size, 1)
    if not is_least_squares(given):
        from gpusel.r.crosscheck.glm import crosscheck_family

        if k is not _USUAL_KS:
            raise InputError("The ridge parameters k are for least squares, so take no family.")
        start_r()  # before the search, in case there is none
        goal = make_goal(nbest, min_size=0, max_size=max_size, criterion=None)
        return crosscheck_family(X, y, given, goal, really_big)

    require_peers()
    design = make_design(X, y, **for_design(given))
    return _crosscheck_least_squares(design, nbest, max_size, grid, really_big, given["threads"])


def _crosscheck_least_squares(
    design: Design,
    nbest: int,
    max_size: int | None,
    grid: np.ndarray,
    really_big: bool,
    threads: int | None,
) -> CrossCheck:
    """Compare the best subsets with those of leaps, and ridge at each k of `grid` with MASS.

    leaps knows only single columns, so both sides search those. If the design has wider terms or a
    hierarchy, gpusel also searches it as it is, and `lm` refits those models. Unless `really_big`,
    leaps is asked only for the sizes that it can search in reasonable time.
    """
    peers = Peers.of(design)
    singles = replace(design, terms=_single_columns(design.terms))
    notes = [*design.notes, *_conversions(design, peers)]

    # `reach` is the largest size that leaps can search in reasonable time.
    forced = len(singles.terms.include)
    reach = forced + subsets.within_reach(len(singles.terms) - forced)
    # By default, as far as leaps can reach, but at least one column beyond the forced ones.
    largest = min(max_size or max(reach, forced + 1), len(singles.terms), _most_sizes(peers))
    search = {"nbest": nbest, "max_size": largest, "threads": threads}
    if reach < min(max_size or len(singles.terms), _most_sizes(peers)) and not really_big:
        notes.append(
            f"With {len(singles.terms):,} columns, sizes above {reach} are beyond leaps in "
            "reasonable time. To have it try all the same, give "
            + keyword("max_size")
            + " and "
            + keyword("really_big", True)
            + "."
        )
    largest_in_leaps = largest if really_big else min(reach, largest)
    by_size = _by_size(singles, peers, search, largest_in_leaps, notes)
    whole = _whole_terms(design, peers, search) if _has_structure(design.terms) else pd.DataFrame()
    by_k = _by_k(singles, peers, grid, threads, notes)
    # A note may have been added for several k, and is kept once.
    return CrossCheck(by_size, whole, by_k, tuple(dict.fromkeys(notes)))


def _has_structure(terms: Terms) -> bool:
    """Whether some term has several columns or a parent, neither of which leaps knows."""
    return any(len(term.columns) != 1 or term.parents for term in terms.items)


def _single_columns(terms: Terms) -> Terms:
    """The terms as leaps sees them: each column on its own, and without parents."""
    return replace(Terms.singles(terms.column_names), include=tuple(sorted(terms.included)))


def _most_sizes(peers: Peers) -> int:
    """The largest size worth comparing. Larger models leave no residual, so they all tie."""
    return max(len(peers.y) - peers.intercept - 1, 1)


def _conversions(design: Design, peers: Peers) -> Iterator[str]:
    """A note on each way in which the problem had to be restated for leaps or MASS."""
    if _has_structure(design.terms):
        yield (
            "leaps lacks whole factors, groups and the hierarchy, so both chose among single "
            "columns. lm confirms the RSS of the whole-term models, but not that they are best."
        )
    # `max` of the blocks' answers says whether any block has an offset.
    if design.rows.map_reduce(lambda block: block.offset is not None, max):
        yield "leaps ignores an offset, so R got the response less the offset."
    if len(peers.y) < len(design.rows.labels()):
        yield "leaps counts rows of weight 0, so R did not get them."
    if (peers.weights != 1).any():
        yield "lm.ridge ignores weights, so it got the rows already centred and weighted."
    if peers.x.shape[1] + peers.intercept > len(peers.y):
        yield "More columns than rows are beyond leaps, which may miss the best models."


def _timed(function: Callable[..., Any], design: Design, **keywords: Any) -> tuple[Any, float]:
    """The result of a public function on this design, and the seconds that it took."""
    start = time.perf_counter()
    return function(design, **keywords), time.perf_counter() - start


def _by_size(
    singles: Design, peers: Peers, search: dict[str, Any], reach: int, notes: list[str]
) -> pd.DataFrame:
    """The table of gpusel's and leaps' best subsets of single columns, with a verdict on each.

    `search` has the keywords of `best_subsets`. leaps is asked only up to the size `reach`, and any
    complaint of its own is added to `notes`.
    """
    names = singles.terms.column_names
    forced = singles.terms.include
    # leaps has no row for the forced columns alone.
    least = min(len(forced) + 1, search["max_size"])
    try:
        found, seconds = _timed(gpusel.best_subsets, singles, min_size=least, **search)
    except gpusel.InputError:  # perhaps no other column adds to them; any other error comes again
        found, seconds = _timed(gpusel.best_subsets, singles, **search)
    answer: dict[str, Any] = {}
    if reach > len(forced):
        answer = peers.call("subsets", np.isin(range(len(names)), forced), search["nbest"], reach)
    if "error" in answer:
        notes.append(f"This problem is beyond leaps, which stopped with: {answer['error']}")
    leaps = subsets.theirs(answer, peers, reach) if "members" in answer else {}
    table = subsets.compare(subsets.ours(found, peers), leaps, names)
    return table.assign(gpusel_seconds=seconds, r_seconds=answer.get("seconds", np.nan))


def _whole_terms(design: Design, peers: Peers, search: dict[str, Any]) -> pd.DataFrame:
    """The table of gpusel's best subsets of whole terms, which only `lm` can refit.

    leaps cannot search such terms, so its columns of the table are empty and are dropped. `search`
    has the keywords of `best_subsets`.
    """
    found, seconds = _timed(gpusel.best_subsets, design, **search)
    table = subsets.compare(subsets.ours(found, peers), {}, design.terms.column_names)
    return table.dropna(axis=1, how="all").assign(gpusel_seconds=seconds)


def _by_k(
    singles: Design, peers: Peers, grid: np.ndarray, threads: int | None, notes: list[str]
) -> pd.DataFrame:
    """The table of gpusel's and MASS's ridge fits, with a row for each k of `grid`.

    `singles` is the design with each column as a term of its own. What cannot be compared is added
    to `notes`.
    """
    # lm.ridge penalises every column, the included ones too.
    singles = replace(singles, terms=replace(singles.terms, include=()))
    rows = []
    for k in grid.tolist():
        fit, seconds = _timed(gpusel.ridge, singles, k=k, threads=threads)
        if k == 0 and fit.rank < len(singles.terms):
            notes.append(
                "The columns are dependent, so there is no one answer to compare at k = 0."
            )
            continue
        row, error = ridge.compare(fit, k, peers)
        rows.append({**row, "gpusel_seconds": seconds})
        if error:
            notes.append(f"This problem is beyond lm.ridge, which stopped with: {error}")
    return pd.DataFrame(rows)
