"""What a ridge fit says about itself."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gpusel.errors import listed
from gpusel.results.printing import Table, counted, frame_table, rows_used, table_of
from gpusel.shrinkage.choice import GIVEN

if TYPE_CHECKING:
    from gpusel.results.ridge_fit import RidgeFit

_PENALTY_NAMES = {"MASS": "MASS lambda", "sklearn": "scikit-learn alpha", "glmnet": "glmnet lambda"}


def outline(fit: RidgeFit) -> Iterator[str | Table]:
    """What printing a RidgeFit shows."""
    yield from _heading(fit)
    yield frame_table(fit.coef.to_frame())
    yield f"Effective df {fit.df:.4g}; RSS {fit.rss:.6g}; R² {fit.r2:.4f}."
    yield from _notes(fit)


def summary(fit: RidgeFit) -> Iterator[str | Table]:
    yield from _heading(fit)
    table = fit.table.dropna(axis=1, how="all")
    yield _without_nan(frame_table(table, digits=5, most=len(table)))
    names = ("df", "rss", "r2", "gcv", "sigma2", "variance", "bias2", "mse", "condition_number")
    values = {name: getattr(fit, name) for name in names}
    yield table_of({name: [value] for name, value in values.items() if not np.isnan(value)}, 5)
    yield from _rules(fit.rules)
    yield from _notes(fit)
    if np.isnan(fit.sigma2):
        yield "Least squares has no residual df here, so there are no standard errors and no MSE."
    elif fit.k > 0:
        yield "Standard errors treat k as fixed in advance, and leave out the bias."
    elsewhere = fit.equivalents.dropna().items()
    if 0 < fit.k < np.inf:
        same = ", ".join(f"{_PENALTY_NAMES[name]} {value:.6g}" for name, value in elsewhere)
        yield f"The same penalty elsewhere: {same}."


def _heading(fit: RidgeFit) -> Iterator[str]:
    p = fit.spectrum.factor.p
    rank = f" of rank {fit.rank:,}" if fit.rank < p else ""
    yield (
        f"Ridge regression of {fit.response} on {counted(p, 'column')}{rank}, "
        f"{rows_used(fit.n, fit.n_dropped)}"
    )
    how = "as given" if fit.rule == GIVEN else f"chosen by {fit.rule}"
    columns = "columns of unit length" if fit.scale else "unscaled columns"
    yield f"k = {fit.k:.6g}, {how}, on {columns}"


def _notes(fit: RidgeFit) -> Iterator[str]:
    if fit.at_boundary and fit.k == 0:
        yield "The rule's k lies at the lower end of the range, so this is least squares."
    if fit.at_boundary and fit.k > 0:
        yield "The rule's k lies at the upper end of the range, so every slope is 0."
    constant = np.flatnonzero(fit._host(fit.spectrum.factor.x_length) == 0)
    if len(constant):
        names = listed(fit.design.terms.column_names[column] for column in constant)
        yield f"Constant, so left at 0: {names}."
    if fit.k == 0 and fit.rank < fit.spectrum.factor.p - len(constant):
        yield "The columns are dependent: of all least-squares solutions, this is the shortest."


def _rules(rules: pd.DataFrame) -> Iterator[str | Table]:
    """Rules that do not exist share one line for each reason."""
    exists = rules["k"].notna()
    shown = rules[exists].drop(columns="note").dropna(axis=1, how="all")
    yield frame_table(shown, digits=5)
    for note, group in rules[~exists].groupby("note", sort=False):
        yield f"No k by {', '.join(group.index)}: {str(note).rstrip('.')}."


def _without_nan(table: Table) -> Table:
    cells = [
        column if is_text else ["" if cell == "NaN" else cell for cell in column]
        for column, is_text in zip(table.cells, table.is_text, strict=True)
    ]
    return table._replace(cells=cells)
