"""The coefficients of a batch's winners, all at once, as each one's Fit would have them."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from gpusel.backend import Array
from gpusel.batch.problems import Problems
from gpusel.inputs.design.terms import Terms
from gpusel.reduction.factor import Factor
from gpusel.reduction.rank import rank_lengths
from gpusel.reduction.solutions import solve_models
from gpusel.results.linear.fit import Fit
from gpusel.results.tables import distinct_rows
from gpusel.results.text.wording import BASELINE

FitOf = Callable[[int], Fit]
"""Gives the Fit of a problem's winner, for the rare cases that array code does not handle."""


def chosen_columns(terms: Terms, members: np.ndarray) -> tuple[list[int], np.ndarray]:
    """The design's columns in the order of the terms, and which of them each model holds.

    `members` (models, terms) marks each model's terms. The second result is a mask (models,
    columns) in the order of the first.
    """
    widths = [len(term.columns) for term in terms.items]
    return terms.columns(range(len(terms))), np.repeat(members, widths, axis=1)


class StackSolver:
    """Fits a model to each of some problems of a stack, with the ridge penalty k."""

    def __init__(self, stack: Factor, terms: Terms, k: float) -> None:
        """Scale the stack's columns once, for all the models that will be fitted on them.

        They are the standard columns, except that `rank_lengths` shortens any whose last digits are
        mostly rounding. So a column counts as aliased here just when it does in a Fit.
        """
        self.stack = stack
        self.terms = terms
        self.k = k
        lengths = rank_lengths(stack, k)
        self.columns: Array = stack.standard_root() * lengths
        """(layers, rows, p)"""
        x_length = stack.backend.xp.where(stack.x_length > 0, stack.x_length, 1.0)
        self.x_scale: Array = x_length / lengths[:, 0]
        """(layers, p): what the centred columns were divided by to give those."""

    def coefficients(self, places: np.ndarray, members: np.ndarray) -> np.ndarray:
        """(models, 1 + p): the intercepts and slopes, in the data's units.

        `places` (models,) numbers the problems within the stack, and `members` (models, terms)
        marks each one's terms. A column gets 0 if the model lacks it, and NaN if it is aliased.
        """
        stack = self.stack
        backend = stack.backend
        xp = backend.xp
        layer, response = np.divmod(places, stack.residual.shape[1])
        order, chosen = chosen_columns(self.terms, members)
        layers, owner = np.unique(layer, return_inverse=True)
        columns = self.columns[layers][..., order]
        y_length = stack.y_length[layer, response, None]
        responses = stack.qty[layer, :, response] / y_length

        slopes = xp.zeros((len(places), stack.p))
        slopes[:, order] = solve_models(columns, owner, responses, chosen, self.k, backend)
        # Those are for the scaled columns and response, so bring them to the data's units.
        slopes *= y_length
        slopes /= self.x_scale[layer]
        slopes += 0.0  # an absent term's -0.0 would read as a tiny negative estimate
        # The fit passes through the means. An aliased column's NaN counts as 0.
        intercept = stack.y_mean[layer, response] - xp.nansum(slopes * stack.x_mean[layer], axis=1)
        return backend.to_host(xp.concatenate([intercept[:, None], slopes], axis=1))


def undo_shift(
    coef: np.ndarray, members: np.ndarray, numbers: np.ndarray, problems: Problems, fit_of: FitOf
) -> None:
    """Turn coefficients of shifted powers into those of the formula's own powers, in place.

    `coef` (models, 1 + p) and `members` (models, terms) are those of the problems `numbers`.

    A variable far from zero had its powers taken about a new origin, for accuracy. The way back
    depends on which columns a model holds, so the problems that chose the same model go together.
    `fit_of` gives a problem's Fit, for the rare model with aliased powers.
    """
    order, chosen = chosen_columns(problems.design.terms, members)
    models, model_of = distinct_rows(chosen)
    # For each distinct model, the rows of `coef` that have it.
    rows_by_model = np.split(np.argsort(model_of), np.cumsum(np.bincount(model_of))[:-1])
    for held, rows in zip(models, rows_by_model, strict=True):
        columns = np.array(order, dtype=np.intp)[held]
        # The intercept is column 0 of `coef`, so each of the design's columns is 1 further on.
        cells = np.ix_(rows, np.append(0, columns + 1))
        shift = problems.shift_of(numbers[rows])
        assert shift is not None
        was_aliased = np.isnan(coef[cells])
        coef[cells] = shift.restore(columns.tolist(), coef[cells].T).T
        # Only a Fit knows which columns stand in for an aliased parent.
        lost_its_nan = (was_aliased & ~np.isnan(coef[cells])).any(axis=1)
        for row in rows[lost_its_nan]:
            fit = fit_of(numbers[row])
            coef[row, np.append(0, fit.design_columns + 1)] = fit.coef


def with_first_levels(
    coef: np.ndarray, members: np.ndarray, terms: Terms, index: pd.Index, fit_of: FitOf
) -> pd.DataFrame:
    """The table of coefficients where a formula has factors but no intercept.

    The search coded the factors against a constant column. In a Fit, each level of the model's
    first factor has its own coefficient instead. `coef` (problems, p) is overwritten, and
    `members` (problems, terms) marks each winner's terms.
    """
    assert terms.constant is not None
    (constant,) = terms.items[terms.constant].columns
    term_of = {column: t for t, term in enumerate(terms.items) for column in term.columns}
    names = [name for name, _ in terms.first_levels]
    first_levels = np.zeros((len(coef), len(names)))
    has_constant = members[:, terms.constant]
    has_no_fit = np.isnan(coef).all(axis=1) & ~members.any(axis=1)
    first_levels[has_no_fit] = np.nan

    # The constant's coefficient becomes the first level's, and is added to the other levels'.
    waiting = np.flatnonzero(has_constant)
    for j, (_, columns) in enumerate(terms.first_levels):
        holds_factor = members[waiting, term_of[columns[0]]]
        is_plain = holds_factor & ~np.isnan(coef[waiting]).any(axis=1)
        rows = waiting[is_plain]
        waiting = waiting[~is_plain]
        first_levels[rows, j] = coef[rows, constant]
        coef[rows, constant] = 0.0
        coef[np.ix_(rows, columns)] += first_levels[rows, j, None]

    # Empty levels and aliased cells are left to the Fit.
    for row in waiting.tolist():
        fit = fit_of(row)
        coef[row] = 0.0
        for column, (name, value) in zip(fit.design_columns, fit.coef.items(), strict=True):
            if column == constant and name != BASELINE:
                first_levels[row, names.index(name)] = value
            else:
                coef[row, column] = value

    labels = np.array(terms.column_names, object)
    labels[constant] = BASELINE
    factor_starts = [columns[0] for _, columns in terms.first_levels]
    values = np.insert(coef, factor_starts, first_levels, axis=1)
    table = pd.DataFrame(values, index, np.insert(labels, factor_starts, names).tolist())
    # The constant keeps a column of the table only if some model gave it to no factor's level.
    is_baseline_used = np.nan_to_num(coef[:, constant]).any()
    return table if is_baseline_used else table.drop(columns=BASELINE)
