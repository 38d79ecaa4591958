"""A logistic or Poisson search beside R's `glm`, which fits its models and their rivals."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, combinations, islice
from math import comb
from typing import Any

import numpy as np
import pandas as pd

from gpusel.advice import keyword
from gpusel.api.families import family_design, prepare_search
from gpusel.errors import InputError
from gpusel.r.crosscheck.peers import call_peer
from gpusel.r.crosscheck.report import GPUSEL_WRONG, SAME, CrossCheck
from gpusel.results.glm.maximum import rows_of
from gpusel.results.glm.selection import GlmSelection
from gpusel.results.text.printing import TextTable, counted, frame_table
from gpusel.subsets.goal import Goal, make_effort
from gpusel.subsets.solve import solve

GLM_AGREES = "glm agrees"
"""`glm` confirms the fit and that no tried rival is better, but it has not tried them all."""
GLM_FAILED = "glm failed"
"""It stopped above gpusel's deviance, on a model that is separated or that it could not fit."""

# R cannot be interrupted. A fit costs it about as much as its cells, and this many more.
_OVERHEAD_CELLS = 5000
_MOST_CELLS = 1e8  # they take about a minute
_MOST_RIVALS = 1 << 20
_SLACK = 1e-7  # as a share of the null deviance


@dataclass(frozen=True, repr=False, eq=False)
class GlmCrossCheck(CrossCheck):
    """Its `subsets` are of whole terms, and its other two tables are empty."""

    def _parts(self) -> Iterator[str | TextTable]:
        """The lines and the table of the printout, which sets gpusel's deviances beside glm's."""
        # Every row has the same times, which are those of the whole search.
        first = self.subsets.iloc[0]
        yield f"Best subsets: gpusel {first.gpusel_seconds:.3g} s, glm {first.r_seconds:.3g} s"
        shown = ["size", "rank", "gpusel_deviance", "r_deviance", "r_rival", "verdict", "terms"]
        yield frame_table(self.subsets[shown], index=False, digits=8, most=len(self.subsets))
        yield "r_rival is the least deviance that glm found for another model at that rank."
        yield from self.notes
        yield self._conclusion("glm")


def crosscheck_family(
    x: Any, y: Any, given: dict[str, Any], goal: Goal, really_big: bool
) -> GlmCrossCheck:
    """Search with a family, and have `glm` fit the models found and as many others as it can.

    `x` and `y` are the caller's arguments, and `given` has the call's keywords. The other models
    are as many as R can fit in about a minute or, with `really_big`, all of them.
    """
    call = family_design(x, y, given)
    start = time.perf_counter()
    search = prepare_search(call)
    effort = make_effort(given["threads"], given["client"], time_limit=None, progress=None)
    found = search.selection(goal, solve(search.engine, goal, effort))
    seconds = time.perf_counter() - start

    # What one fit costs R, which decides how many rivals there is time for.
    cells = found.n * len(found.design.terms.column_names) + _OVERHEAD_CELLS
    most = _MOST_RIVALS if really_big else int(_MOST_CELLS / cells)
    rivals, is_every_model = _rivals(found, most, really_big)
    table = _compare(found, rivals, is_every_model).assign(gpusel_seconds=seconds)
    note = f"glm also fitted {counted(len(rivals), 'other model')}, which is all of them."
    if not is_every_model:
        note = (
            f"glm also fitted {counted(len(rivals), 'model')} that differ from these in a term "
            "or two. To have it try every model, give a smaller "
            + keyword("max_size")
            + " or "
            + keyword("really_big", True)
            + "."
        )
    return GlmCrossCheck(table, pd.DataFrame(), pd.DataFrame(), (*found.design.notes, note))


def _rivals(found: GlmSelection, most: int, really_big: bool) -> tuple[np.ndarray, bool]:
    """The other valid models for `glm` to try, and whether those are all that there are.

    They come as a boolean (models, terms) array. If there are more than `most`, they are those that
    differ from a model that was found in one or two terms.

    `really_big` says that the caller asked for every model, so that too many are an error.
    """
    problem = found.problem
    ours = found.outcome.models
    count = len(problem.terms)
    largest = int(ours.size.max())
    # A term has at least one column, so a rival has no more terms than the largest size.
    lengths = range(min(largest, count) + 1)
    is_every_model = sum(comb(count, length) for length in lengths) <= most
    if really_big and not is_every_model:
        raise InputError(f"glm is asked for at most {most:,} models. Give a smaller max_size.")
    if is_every_model:
        sets = chain.from_iterable(combinations(range(count), length) for length in lengths)
        rivals = np.array([np.isin(range(count), each) for each in sets])
    else:
        # Single changes of all the models come first, in case there is no time for the swaps.
        changes = chain(combinations(range(count), 1), combinations(range(count), 2))
        # The exclusive or brings each chosen term in if it was out, and takes it out if it was in.
        changed = (own ^ np.isin(range(count), each) for each in changes for own in ours.members)
        rivals = np.unique(np.array(list(islice(changed, max(most, 1)))), axis=0)
    known = {members.tobytes() for members in ours.members}
    is_new = np.array([members.tobytes() not in known for members in rivals])
    # The product with the terms' widths is each rival's size, if none of its terms overlap.
    is_wanted = is_new & (rivals @ problem.widths <= largest) & problem.obeys_rules(rivals)
    return rivals[is_wanted], is_every_model


def _compare(found: GlmSelection, rivals: np.ndarray, is_every_model: bool) -> pd.DataFrame:
    """The table of gpusel's models, with `glm`'s deviance and a verdict on each.

    `rivals` is the boolean (models, terms) array of `_rivals`. None of them may beat a model of its
    own size.

    `is_every_model` says that they are all the other models, in which case agreement proves
    gpusel's to be the best. A deviance that `glm` does not confirm counts against gpusel, unless
    `glm` did no better on a model that is separated or on which it did not converge.
    """
    mine = found.table
    answer = _fit_in_r(found, np.vstack([found.outcome.models.members, rivals]))
    deviances, sizes, converged = answer["fits"].T
    own = slice(len(mine))
    others = slice(len(mine), None)

    # A rival of a lower rank than its terms have apart may hold a term that adds nothing.
    is_valid = sizes[others] == rivals @ found.problem.widths
    best_rivals = np.array(
        [
            np.nanmin(deviances[others][is_valid & (sizes[others] == size)], initial=np.inf)
            for size in mine["size"]
        ]
    )
    slack = _SLACK * found.problem.scale.null_loss
    claimed = mine["deviance"].to_numpy()
    excess = deviances[own] - claimed
    is_confirmed = (abs(excess) <= slack) & (sizes[own] == mine["size"].to_numpy())
    # The negation also holds for NaN, where glm gave no deviance at all.
    is_beyond_glm = ~(excess < 0) & (mine["separated"].to_numpy() | (converged[own] == 0))
    # The first condition that holds decides, and gpusel is wrong if none does.
    verdicts = np.select(
        [best_rivals < claimed - slack, is_confirmed, is_beyond_glm],
        [GPUSEL_WRONG, SAME if is_every_model else GLM_AGREES, GLM_FAILED],
        GPUSEL_WRONG,
    )
    return mine[["size", "rank", "terms"]].assign(
        gpusel_deviance=claimed,
        r_deviance=deviances[own],
        r_rival=np.where(best_rivals < np.inf, best_rivals, np.nan),
        verdict=verdicts,
        r_seconds=answer["seconds"],
    )


def _fit_in_r(found: GlmSelection, members: np.ndarray) -> dict[str, Any]:
    """Have `glm` fit each row of the boolean (models, terms) array `members`.

    The answer's `fits` is (models, 3): the deviance, the size and whether `glm` converged.
    """
    design = found.design
    width = len(design.terms.column_names)
    rows = rows_of(design, np.arange(width)).counted()
    columns = np.zeros((len(members), width), dtype=bool)
    for term, item in enumerate(design.terms.items):
        columns[:, list(item.columns)] = members[:, [term]]
    data = {
        "x": rows.x,
        "y": rows.y,
        "weights": rows.prior,
        "offset": np.zeros(rows.n) if rows.offset is None else rows.offset,
        "intercept": design.intercept,
    }
    return call_peer("glm_fits", data, columns, found.response.family.is_binomial)
