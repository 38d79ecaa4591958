"""What a search's results say about themselves. Only what is proved is called optimal."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from gpusel.criteria import Criterion
from gpusel.errors import InputError
from gpusel.results.text.printing import (
    TextTable,
    counted,
    frame_table,
    percent,
    restyled,
    with_matching_limits,
)
from gpusel.subsets.scale import Scale

BASELINE = "(baseline)"
"""Without an intercept, the coefficient of a first level whose name is not known."""
ABOUT_BASELINE = (
    "There is no intercept, but a factor's levels span a constant: (baseline) is that "
    "constant, and the levels' coefficients are differences from it."
)
CHOSEN_BY_SEARCH = "A search chose the terms, so the standard errors are optimistic."
EXACT_FIT = (
    "The fit is exact: the response is a linear function of these terms, to within rounding. "
    "There is no error variance to estimate, so there are no t or p-values."
)
NOTHING_FOR_STATSMODELS = "This model has no coefficient, and statsmodels needs one."
LOST_BY_STATSMODELS = (
    "statsmodels loses some of this model's columns to rounding, so it would be another "
    "model. Centre and scale the variables that are far from 1 in size, and search again."
)

_LEAST_P = 1e-300
_UNPROVED = {
    "time_limit": "the search reached its time limit",
    "interrupted": "the search was interrupted",
    "disconnected": "the Dask scheduler was lost",
    "heuristic": "a heuristic (stepwise) search tries only some models",
}


def guarantee(status: str, tolerance: float, loss_words: str = "RSS") -> str:
    """How much a search with this status proved, as words that follow "The model is".

    `tolerance` is the share of the loss that it was allowed to miss by, and `loss_words` names that
    loss.
    """
    if status == "optimal":
        return "proved optimal"
    if status == "tolerance":
        return f"proved only to within the tolerance, {percent(tolerance)} of {loss_words}"
    return f"not proved to be the best, as {_UNPROVED[status]}"


def unproved(status: str, proved: int, count: int, noun: str, figures: str) -> str:
    """The sentence for a result of `count` searches, of which only `proved` ran to the end.

    `noun` names one search, such as "fold". `figures` names what more time may change, such as
    "errors".
    """
    if status == "tolerance":
        return "The models are proved only to within the tolerance."
    cause = "The Dask scheduler was lost" if status == "disconnected" else "The time limit passed"
    text = f"{cause}, with {proved:,} of {counted(count, noun)} proved."
    if proved == count:
        return text
    return f"{text} The others use the best models found, so more time may change the {figures}."


def after_selection(has_remedy: bool) -> str:
    """The summary's warning that its tests do not allow for the search.

    `has_remedy` says that `selective` would take this fit, so that the warning points to it.
    """
    remedy = "; `selective` gives p-values and intervals that are not" if has_remedy else ""
    return (
        "Standard errors, p-values and intervals treat this model as fixed in advance. "
        f"After selection they are optimistic{remedy}."
    )


def check_independent(what: str, correlation: float | str | None) -> None:
    """Refuse the statistic named `what` if the Factor's `correlation` says errors are dependent."""
    if correlation is not None:
        raise InputError(
            f"{what} assumes that the rows' errors are independent, so it does not go with "
            "covariance or ar1. Compare models by a criterion instead."
        )


def correlation_notes(correlation: float | str | None) -> list[str]:
    """The sentence that says how the errors are correlated, or none if they are independent.

    `correlation` is the Factor's: the AR(1) coefficient, or the name of a matrix that was given.
    """
    if correlation is None:
        return []
    if isinstance(correlation, str):
        return [f"Generalised least squares, with the given {correlation} of the errors."]
    # Near 1, four digits would hide how far from it the coefficient is.
    digits = 4 if abs(correlation) < 0.999 else 8
    return [f"Generalised least squares, with AR(1) errors: ar1 = {correlation:.{digits}g}."]


def inestimable_rows(count: int) -> str:
    """The warning for so many new rows that the fitted ones do not span."""
    return (
        f"{count} new row(s) are predicted as NaN: they lie where the model has no data to "
        "estimate from, such as an empty cell of an interaction."
    )


def size_limit_note(size: int) -> str:
    """The warning for a winner whose size is the search's `max_size`."""
    return f"This model sits at max_size = {size}, so a larger one may be better."


def why_no_winner(criterion: Criterion, scale: Scale, kept: int) -> str:
    """The sentences that say why a criterion chooses none of the `kept` models of a search."""
    objection = scale.objection(criterion)
    if objection:
        return objection
    if not kept:
        return "This search kept no model. Give it more time, or a wider range of sizes."
    return (
        f"{criterion!r} is not finite for any of these models: {counted(int(scale.n), 'row')} "
        "leave too few degrees of freedom. Allow smaller models, or use another criterion, "
        "such as 'bic'."
    )


def origin_note(origins: Mapping[str, float], unmoved: list[str], asked: bool) -> str:
    """The sentence that says which origin the printed coefficients take off each variable.

    `asked` says that the caller chose the centred form, so that it needs no reason.

    `unmoved` names the columns that take the variables as they are.
    """
    meanings = ", ".join(
        f"{name} stands for {name} {'-' if origin > 0 else '+'} {abs(origin):.15g}"
        for name, origin in origins.items()
    )
    reason = "" if asked else " About zero, the terms would nearly cancel."
    exceptions = f", except in {', '.join(unmoved)}" if unmoved else ""
    return f"In this table, {meanings}{exceptions}.{reason}"


def digits_about(origins: Mapping[str, float] | None, usual: int = 6) -> int:
    """The digits for printed coefficients: the `usual` ones, or more if there are `origins`.

    People copy a centred polynomial to compute with it, so it is printed more fully.
    """
    return 8 if origins else usual


def coefficient_table(table: pd.DataFrame, digits: int = 6) -> TextTable:
    """A whole table of estimates or tests. Its statistics and p-values get few digits."""
    return with_test_styles(frame_table(table, digits=digits, most=len(table)), table, digits)


def with_test_styles(formatted: TextTable, table: pd.DataFrame, digits: int = 6) -> TextTable:
    """Write a table's test statistics, p-values and VIFs briefly, and its limits alike.

    `formatted` is the `frame_table` of `table`, and was made with these `digits`.
    """
    # The limits get one digit fewer than the estimates.
    formatted = with_matching_limits(formatted, table, digits - 1)
    three_decimals = partial(_brief, ".3f")
    styles = dict.fromkeys(("t", "z", "F", "chi2"), three_decimals)
    return restyled(formatted, table, **styles, p=p_value, vif=partial(_brief, ".2f"))


def p_value(p: float) -> str:
    """A p-value to three digits, however small. One that has underflowed is not written as 0."""
    return f"<{_LEAST_P:g}" if p < _LEAST_P else _brief(".3g", p)


def p_statement(p: float) -> str:
    """A p-value for a sentence, such as "p = 0.012", or as a bound if it has underflowed."""
    return f"p < {_LEAST_P:g}" if p < _LEAST_P else f"p = {p_value(p)}"


def limits_note(level: float) -> str:
    """The sentence that gives the confidence level of a table's limits."""
    return f"The limits lower and upper are those of {100 * level:.10g}% confidence."


def _brief(style: str, value: float) -> str:
    """A number in the format `style`, but with an exponent if it is huge, and empty if NaN."""
    if np.isnan(value):
        return ""
    return format(value, style if abs(value) < 1e6 else ".3g")
