"""What a ridge fit says about itself."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from gpusel.errors import listed
from gpusel.results.text.printing import TextTable, counted, frame_table, table_of, without_nan

_PENALTY_NAMES = {"MASS": "MASS lambda", "sklearn": "scikit-learn alpha", "glmnet": "glmnet lambda"}


def notes(
    k: float, at_boundary: bool, constant: Sequence[str], dependent: bool, included: Sequence[str]
) -> Iterator[str]:
    """The remarks in a ridge fit's printout.

    `at_boundary` says that a rule chose k = 0 or infinity, and `dependent` that the columns are
    linearly dependent. `constant` names the columns that do not vary, and `included` those that are
    not penalised.
    """
    if included:
        yield f"Not penalised: {listed(included)}."
    if at_boundary and k == 0:
        yield "The rule's k lies at the lower end of the range, so this is least squares."
    if at_boundary and k > 0:
        slope = "penalised slope" if included else "slope"
        yield f"The rule's k lies at the upper end of the range, so every {slope} is 0."
    if constant:
        yield f"Constant, so left at 0: {listed(constant)}."
    if k == 0 and dependent:
        yield "The columns are dependent: of all least-squares solutions, this is the shortest."


def summary(
    table: pd.DataFrame, statistics: dict[str, float], rules: pd.DataFrame, digits: int
) -> Iterator[str | TextTable]:
    """The summary's tables: the coefficients, the statistics that are defined, and each rule's k.

    `table` and `rules` are those of the RidgeFit, and `digits` is for the coefficients.

    Rules that give no k share one line for each reason.
    """
    defined = table.dropna(axis=1, how="all")
    yield without_nan(frame_table(defined, digits=digits, most=len(table)))
    known = {name: [value] for name, value in statistics.items() if not np.isnan(value)}
    yield table_of(known, digits=5)
    exists = rules["k"].notna()
    choices = rules[exists].drop(columns="note").dropna(axis=1, how="all")
    yield frame_table(choices, digits=5)
    for note, group in rules[~exists].groupby("note", sort=False):
        yield f"No k by {', '.join(group.index)}: {str(note).rstrip('.')}."


def summary_notes(k: float, sigma2: float, equivalents: pd.Series) -> Iterator[str]:
    """The summary's last remarks: on the standard errors, and on this k in other packages.

    `sigma2` is the residual variance of least squares, or NaN if it has none. `equivalents` has the
    same penalty by package.
    """
    if np.isnan(sigma2):
        yield "Least squares has no residual df here, so there are no standard errors and no MSE."
    elif k > 0:
        yield "Standard errors treat k as fixed in advance, and leave out the bias."
    if 0 < k < np.inf and equivalents.notna().any():
        same = (
            f"{_PENALTY_NAMES[name]} {value:.6g}" for name, value in equivalents.dropna().items()
        )
        yield f"The same penalty elsewhere: {', '.join(same)}."


def title_of_many(count: int, noun: str, columns: int) -> str:
    """The heading of the fits of several responses or problems."""
    return f"Ridge regressions of {counted(count, noun)} on {counted(columns, 'column')}"
