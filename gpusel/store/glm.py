"""A logistic or Poisson fit on its way into a file without rows.

Its coefficients cannot be made again from sums, so the file holds them, and the information matrix
of the model's own columns. It holds none of the search's cross-products: beside the information,
they would be a second set of equations in the same rows.

The information weighs each row by a function of that row's cells. A few such sums of 16 digits are
enough to find a few rows whose cells have few. So the rules here are stricter than for least
squares, and what breaks one is refused and never trimmed.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gpusel.backend import NUMPY
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.rows import Block
from gpusel.reduction.blocks import reduce_block
from gpusel.results.glm.fit import GlmFit
from gpusel.results.glm.maximum import FittedRows
from gpusel.results.glm.selection import GlmSelection
from gpusel.results.glm.separated import levels_of
from gpusel.store.exposure import (
    FEWEST_SPARE_ROWS,
    MOST_LEVERAGE,
    ColumnSpace,
    Exposure,
    needs_rows,
)
from gpusel.store.kinds import KINDS
from gpusel.store.trimmed_fit import OneModelOnly
from gpusel.store.trimming import with_own_learning

FEWEST_IN_LEVEL = 10
# Two rows that a combination of the columns singles out have a leverage of a half or more.
_MOST_PLAIN_LEVERAGE = 0.49


@dataclass(frozen=True, repr=False, eq=False)
class TrimmedGlmSelection(OneModelOnly, GlmSelection):
    """The search of a fit that was saved without rows. Its `factor` is that fit's information."""


def without_search(fit: GlmFit) -> GlmFit:
    """The fit with all that it can tell without its rows, and with nothing of other models.

    Whatever needs the rows is computed now, and so is kept. The search is cut down to this one
    model, with its information matrix in place of the Factor. A fit that could give a row away is
    refused.
    """
    search = fit.selection
    if isinstance(search, TrimmedGlmSelection):
        return fit
    cause = _why_exposed(fit)
    if cause:
        raise needs_rows(cause)
    # These need the rows, so now is the last chance.
    fit.confint()
    fit.summary()
    fit.anova()
    fit.auc  # noqa: B018

    # The fit's row in the table of models. As a list, it keeps the arrays' first axis.
    row = [fit.row]
    outcome = replace(
        search.outcome,
        models=search.outcome.models.take(row),
        rank=search.outcome.rank[row],
        lower_bound=search.outcome.lower_bound[row],
    )
    coding = with_own_learning(search.design.coding, fit.design_columns)
    design = replace(search.design, coding=coding)
    # The information matrix at the maximum of the likelihood, in the form of a Factor.
    information = fit._maximum.information
    alone = TrimmedGlmSelection(
        design, information, search.problem, search.goal, outcome, fit._response
    )
    kind = KINDS["glm fit"]
    saved = kind.build(kind.fields_of(fit) | {"selection": alone, "row": 0})
    # `kept` has the columns that are not aliased, which the copy has had to find anew.
    if not np.array_equal(saved._solution.kept, fit._solution.kept):
        raise needs_rows("without them it could not tell which of its columns are aliased")
    return saved


def _why_exposed(fit: GlmFit) -> str:
    """Why the fit's numbers could give a row away, as the end of a sentence; or else ""."""
    if fit.separated:
        return "it is separated, which gives away the response of the rows that it fits exactly"
    if fit.sandwich is not None:
        return "its robust errors are further sums over the same rows, and may give some away"
    if fit.df_residual < FEWEST_SPARE_ROWS:
        return Exposure(few_rows=True).cause
    fitted = fit._fitted_rows
    for name, count in _rows_set_apart(fit.selection.design, fit._members, fitted):
        if 0 < count < FEWEST_IN_LEVEL:
            return (
                f"{name} sets fewer than {FEWEST_IN_LEVEL} rows apart, which its standard errors "
                "could give away"
            )
    if _has_telling_rows(fitted):
        return "a row or two have so much leverage that its standard errors could give them away"
    return ""


def _rows_set_apart(
    design: Design, members: list[int], fitted: FittedRows
) -> Iterator[tuple[str, int]]:
    """Each level and each column in words, with the number of rows that it sets apart.

    `members` has the model's terms, and `fitted` its rows. A column sets apart the rows in which it
    differs from its median.
    """
    # Only the rows of positive weight.
    x = fitted.rows.counted().x
    for level, rows in levels_of(design, members, x):
        yield f"the level {level}", int(np.count_nonzero(rows))
    for place, column in zip(fitted.columns, x.T, strict=True):
        unusual = np.count_nonzero(column != np.median(column))
        yield f"the column {design.terms.column_names[place]!r}", int(unusual)


def _has_telling_rows(fitted: FittedRows) -> bool:
    """Whether a row has too much leverage, under any weighting that the file's sums have.

    Those are equal weights on the rows that count, the working weights and, for Poisson, the counts
    of events. Only the columns matter, so the response is taken as 0.
    """
    rows = fitted.rows
    # `prior` has the rows' own weights, so its sign is 1 for a row that counts, and else 0.
    limits = [(np.sign(rows.prior), _MOST_PLAIN_LEVERAGE), (fitted.working_weights, MOST_LEVERAGE)]
    if not fitted.family.is_binomial:
        # A Poisson fit's information has each column's sum over the events themselves.
        limits.append((rows.prior * rows.y, MOST_LEVERAGE))
    for weights, most in limits:
        block = Block(rows.x, np.zeros((len(weights), 1)), weights)
        space = ColumnSpace.of(reduce_block(block, fitted.factor.intercept, NUMPY))
        # [0] is the leverage in the columns alone, without the response.
        if space.leverages(block)[0].max() > most:
            return True
    return False
