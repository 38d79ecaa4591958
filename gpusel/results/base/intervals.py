"""Student's t: p-values and intervals."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gpusel.advice import keyword
from gpusel.backend import NUMPY
from gpusel.errors import InputError, real_number
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.new_data import new_frame
from gpusel.inputs.frames.arrays import check_aligned
from gpusel.inputs.frames.frames import Frame, is_frame
from gpusel.memory import check_memory
from gpusel.reduction.factor import Factor
from gpusel.results.base import student

KINDS = ("confidence", "prediction")


def two_sided_p(t: np.ndarray, df: float) -> np.ndarray:
    """The two-sided p-value of each t statistic, on `df` degrees of freedom."""
    return np.array([student.two_sided_p(each, df) for each in t.tolist()])


def check_level(level: float) -> None:
    """Refuse a confidence level that does not lie between 0 and 1."""
    if real_number("level", level) >= 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")


def half_width(error: np.ndarray, df: float, level: float) -> np.ndarray:
    """Half the width of the intervals that have these standard errors."""
    check_level(level)
    return student.critical_t(float(level), float(df)) * error


def with_limits(table: pd.DataFrame, limits: pd.DataFrame) -> pd.DataFrame:
    """A table of coefficients, with their `lower` and `upper` limits after `std_error`."""
    place = table.columns.get_loc("std_error") + 1
    table = table.copy()
    table.insert(place, "upper", limits["upper"].to_numpy())
    table.insert(place, "lower", limits["lower"].to_numpy())
    return table


def check_covariance_fits(coefficients: int) -> None:
    """Refuse a covariance matrix of so many coefficients if memory has no room for it."""
    # In bytes: three matrices, with 8 for each number.
    need = 3 * 8 * coefficients**2  # the product, the frame's copy, and room to work
    advice = "`table` has the standard errors, and predict gives intervals."
    check_memory(need, f"The covariance matrix of {coefficients:,} coefficients", advice)


def around(fit: pd.Series, error: np.ndarray, df: float, level: float) -> pd.DataFrame:
    """Predictions with their limits, from each one's standard error."""
    half = half_width(error, df, level)
    return pd.DataFrame({"fit": fit, "lower": fit - half, "upper": fit + half})


def error_variances(
    design: Design,
    factor: Factor,
    weights: Any,
    new: Any,
    labels: pd.Index,
    fitted_weights: ArrayLike | None,
) -> np.ndarray:
    """The error variance of each predicted row, over σ².

    `weights` and `new` are the arguments of `predict`, and `labels` are the predicted rows'.

    A prediction interval adds this to the variance of the mean. `fitted_weights` are the weights of
    the fitted rows, and are used only if those are the rows predicted.
    """
    if weights is None:
        weights = _default_weights(design, factor, new, fitted_weights)
    # Where the rows have labels, a Series of weights must have the same ones.
    if new is None or isinstance(new, pd.DataFrame | Mapping):
        check_aligned("weights", weights, labels)
    with np.errstate(divide="ignore"):
        # A weight of 0 gives an infinite variance.
        return 1 / new_weights(weights, new, len(labels))


def _default_weights(
    design: Design, factor: Factor, new: Any, fitted_weights: ArrayLike | None
) -> np.ndarray | float:
    """The weights for a prediction interval, if the caller of `predict` gave none.

    A row's error variance is σ² over its weight. If `new` is None, the fitted rows are predicted,
    and they keep their `fitted_weights`. New rows have the weight 1, unless the fit was weighted.
    """
    has_own_variances = factor.correlation == "covariance"
    if new is None:
        weights = np.array(fitted_weights)
        if has_own_variances:
            # A given covariance matrix gives each row a variance of its own as well.
            weights[weights > 0] /= design.correlation.variances  # type: ignore[union-attr]
        return weights
    if has_own_variances:
        raise InputError(
            "A prediction interval needs the new rows' own variances, on the scale of "
            "covariance. Give their inverses as " + keyword("weights") + "."
        )
    return _fitted_column_of_weights(design, new) if factor.weighted else 1.0


def _fitted_column_of_weights(design: Design, new: Any) -> np.ndarray:
    """The new rows' values in the column that gave the fit its weights."""
    name = design.coding.weights_column
    if name is not None and (is_frame(new) or isinstance(new, pd.Series)):
        frame = new_frame(new, ())
        if name in frame:
            return frame.numbers(name)
    column = "" if name is None else f"the new data a column {name!r}, or "
    raise InputError(
        "The fit is weighted, so a prediction interval depends on each new row's weight. Give "
        f"{column}" + keyword("weights") + " on the scale of the fit's."
    )


def check_request(interval: object, new: object, offset: object) -> None:
    """Refuse the arguments of a `predict` that do not go together."""
    if interval is not None and not (isinstance(interval, str) and interval in KINDS):
        raise InputError(f"interval must be 'confidence', 'prediction' or None, not {interval!r}.")
    if new is None and offset is not None:
        raise InputError("offset belongs to new rows: give those too, or leave it out.")


def new_weights(weights: Any, new: Any, count: int) -> np.ndarray:
    """The checked weight of each of the `count` rows that `predict` gives an interval for.

    `weights` is one number, one for each row, or the name of a column of the data `new`.
    """
    if isinstance(weights, str):
        try:
            weights = new.numbers(weights) if isinstance(new, Frame) else new[weights]
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise InputError(f"weights: the new data has no column {weights!r}.") from error
    try:
        values = np.broadcast_to(NUMPY.asarray(weights), count)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"weights must be one number, or one for each of the {count} new row(s)."
        ) from error
    bad = np.flatnonzero((values < 0) | np.isinf(values))
    if len(bad):
        raise InputError(
            f"weights must be finite and not negative, but position {bad[0]} has {values[bad[0]]}."
        )
    return values
