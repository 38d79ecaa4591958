"""Residual diagnostics of a Fit."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gpusel.errors import InputError
from gpusel.results.plots import plotting
from gpusel.results.plots.plotting import MAIN, MARK, MUTED, plain

_NAMED_POINTS = 3
_MOST_SMOOTHED = 20_000
_GUIDE: dict[str, Any] = {"color": MUTED, "linestyle": "--", "linewidth": 0.8, "zorder": 0}


def plot_fit(ax: Axes | None, kind: str, rows: pd.DataFrame, response: str, q: int) -> Axes:
    """Draw the diagnostic `kind`, which is a key of PLOTS, from a frame of the fitted rows.

    `rows` has `fitted`, `residual` and `weight`, and for the STANDARDISED plots also `leverage`,
    `standardized` and `cook`. `response` is its name for the axes, and `q` is the model's number of
    coefficients.
    """
    rows = rows[rows.weight > 0]
    if kind in STANDARDISED:
        rows = rows[rows.standardized.notna()]
        if rows.empty:
            raise InputError(f"The plot {kind!r} needs residuals, and this model fits exactly.")
    ax = plotting.get_axes(ax)
    PLOTS[kind](ax, rows)
    if kind == "leverage":
        _cook_contour(ax, q)
    elif kind != "qq":
        ax.set_xlabel(f"Fitted {plain(response)}")
    if kind == "observed":
        ax.set_ylabel(f"Observed {plain(response, most=30)}")
    return plotting.with_glyphs(ax)


def plot_held_out(
    ax: Axes | None, predicted: pd.Series, observed: pd.Series, response: str, size: int
) -> Axes:
    """The response against the predictions of the models of one size that had not seen it."""
    ax = plotting.get_axes(ax)
    residual = observed.to_numpy() - predicted.to_numpy()
    _observed(
        ax, pd.DataFrame({"fitted": predicted.to_numpy(), "residual": residual}, observed.index)
    )
    ax.set_xlabel(f"Held-out prediction of {plain(response)}, at size {size}")
    ax.set_ylabel(f"Observed {plain(response, most=30)}")
    return plotting.with_glyphs(ax)


def _residuals(ax: Axes, rows: pd.DataFrame) -> None:
    """Draw the weighted residuals against the fitted values, with their trend."""
    residual = np.sqrt(rows.weight) * rows.residual
    ax.axhline(0, **_GUIDE)
    _scatter(ax, rows.fitted, residual, extremity=residual.abs())
    _trend(ax, rows.fitted, residual)
    weighted = (rows.weight != 1).any()
    ax.set(ylabel="Weighted residual" if weighted else "Residual")


def _qq(ax: Axes, rows: pd.DataFrame) -> None:
    """Draw the sorted standardised residuals against the quantiles of a normal distribution."""
    from scipy.special import ndtri

    ordered = rows.standardized.sort_values()
    # Each of the n rows stands at the middle of its own 1/n of the probability.
    quantiles = ndtri((np.arange(len(ordered)) + 0.5) / len(ordered))
    ax.axline((0, 0), slope=1, **_GUIDE)
    _scatter(ax, pd.Series(quantiles, ordered.index), ordered, extremity=ordered.abs())
    ax.set(xlabel="Normal quantile", ylabel="Standardised residual")


def _scale_location(ax: Axes, rows: pd.DataFrame) -> None:
    """Draw the root of each absolute standardised residual, to show a changing variance."""
    spread = np.sqrt(rows.standardized.abs())
    _scatter(ax, rows.fitted, spread, extremity=spread)
    _trend(ax, rows.fitted, spread)
    ax.set(ylabel="√|Standardised residual|", ylim=(0, None))


def _leverage(ax: Axes, rows: pd.DataFrame) -> None:
    """Draw the standardised residuals against leverage, and name the most influential rows."""
    ax.axhline(0, **_GUIDE)
    _scatter(ax, rows.leverage, rows.standardized, extremity=rows.cook)
    ax.set(xlabel="Leverage", ylabel="Standardised residual", xlim=(0, None), ylim=ax.get_ylim())


def _cook_contour(ax: Axes, q: int) -> None:
    """Draw where Cook's distance is 0.5 for q coefficients, if that is within the axes."""
    # Up to the right edge of the axes. The first point, 0, is left out, since it would divide.
    leverage = np.linspace(0, min(ax.get_xlim()[1], 1), 200)[1:]
    # Cook's distance is residual² leverage / (q (1 - leverage)), here solved for the residual.
    contour = np.sqrt(0.5 * q * (1 - leverage) / leverage)
    # The contour falls to the right. Its last point is 0 if the leverage is 1, so the one before is
    # tested.
    if 0 < contour[-2] < np.abs(ax.get_ylim()).max():
        style: dict[str, Any] = {"color": MARK, "linestyle": ":", "linewidth": 1, "scalex": False}
        ax.plot(leverage, contour, **style, label="Cook's distance 0.5")
        ax.plot(leverage, -contour, **style)
        plotting.legend_above(ax)


def _observed(ax: Axes, rows: pd.DataFrame) -> None:
    """Draw the response against the fitted values, and name the rows that are fitted worst."""
    middle = rows.fitted.mean()
    ax.axline((middle, middle), slope=1, **_GUIDE)
    _scatter(ax, rows.fitted, rows.fitted + rows.residual, extremity=rows.residual.abs())


def _scatter(ax: Axes, x: pd.Series, y: pd.Series, extremity: pd.Series) -> None:
    """Draw the rows as points. The few with the largest `extremity` get their row labels."""
    plot_x = x.to_numpy()
    plot_y = y.to_numpy()
    if len(x) > plotting.MOST_VECTOR_POINTS:
        ax.plot(plot_x, plot_y, "o", color=MAIN, ms=2, mew=0, alpha=0.3, rasterized=True)
    else:
        ax.plot(plot_x, plot_y, "o", color=MAIN, ms=4.5, mew=0, alpha=0.75)
    middle = (x.min() + x.max()) / 2
    for row in np.argsort(-extremity.to_numpy(), kind="stable")[:_NAMED_POINTS]:
        inward = -1 if x.iloc[row] > middle else 1  # so that the label stays within the axes
        ax.annotate(
            plain(x.index[row], most=24),
            (x.iloc[row], y.iloc[row]),
            xytext=(5 * inward, 0),
            textcoords="offset points",
            ha="left" if inward > 0 else "right",
            va="center",
            fontsize="x-small",
        )


def _trend(ax: Axes, x: pd.Series, y: pd.Series) -> None:
    """Draw a local linear smooth of y on x, which shows curvature or a changing spread.

    Too few rows get none, and very many are thinned. The tiny constants keep tied values of x from
    dividing by 0.
    """
    span = x.max() - x.min()
    if len(x) < 20 or span == 0:
        return
    step = len(x) // _MOST_SMOOTHED + 1
    place = ((x - x.min()) / span).to_numpy()[::step]  # from 0 to 1
    values = y.to_numpy()[::step]
    grid = np.linspace(0, 1, 40)

    # As in lowess, each grid point gives tricube weights to the nearest two thirds of the rows.
    offsets = place - grid[:, None]
    reach = np.quantile(abs(offsets), 2 / 3, axis=1, keepdims=True) + 1e-9
    weights = np.maximum(1 - abs(offsets / reach) ** 3, 0) ** 3 + 1e-12
    weights /= weights.sum(axis=1, keepdims=True)

    # The smooth is the value there of the weighted least-squares line.
    mean_offset = (weights * offsets).sum(axis=1)
    centred = offsets - mean_offset[:, None]
    slope = (weights * centred) @ values / ((weights * centred**2).sum(axis=1) + 1e-6)
    smooth = weights @ values - slope * mean_offset
    ax.plot(x.min() + span * grid, smooth, color=MARK, linewidth=1.2)


STANDARDISED = ("qq", "scale_location", "leverage")
PLOTS = {
    "residuals": _residuals,
    "qq": _qq,
    "scale_location": _scale_location,
    "leverage": _leverage,
    "observed": _observed,
}
