"""A ridge fit's curves over k."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from gpusel.results.plots import plotting
from gpusel.results.plots.plotting import MAIN, MARK, MUTED, plain

_Y_LABELS = {
    "trace": "Coefficient of the column at unit length",
    "vif": "Variance inflation factor",
    "gcv": "GCV",
    "loocv": "Mean squared leave-one-out error",
    "mse": "Squared error of the coefficients",
}
_MOST_NAMED = 10
_MOST_CURVES = 1000
_LABEL_POINTS = 8.0
# The named curves take these of matplotlib's colours, in which grey is kept for the others.
_COLOURS = [*colormaps["tab10"](np.array([0, 1, 2, 3, 4, 5, 6, 8, 9])), "black"]


def plot_ridge(
    kind: str,
    curves: pd.DataFrame,
    k: float,
    rule: str,
    vif_limit: float,
    steps: pd.DataFrame | None,
    ax: Axes | None,
) -> Axes:
    """Draw the `curves` of the plot `kind`, which are indexed by k, and mark the chosen `k`.

    `rule` names what chose it, or is "" if it was given. The plot "vif" has a line at `vif_limit`.
    The plot "mse" shows `steps`, which has the `k` and `mse` of the improved Hoerl-Kennard
    iteration.
    """
    if kind == "l_curve":
        return _l_curve(plotting.get_axes(ax), curves, k, rule)
    width, height = plotting.FIGURE_SIZE
    if kind in ("trace", "vif"):  # room for the names
        # In inches: a margin, and a letter's width for each of up to 40 letters of the longest
        # name.
        width += 0.5 + 0.055 * min(max(map(len, curves.columns)), 40)
    ax = plotting.get_axes(ax, (width, height))
    ax.set(xscale="log", xlim=curves.index[[0, -1]], xlabel="Ridge parameter k")
    ax.set_ylabel(_Y_LABELS[kind])
    if kind == "trace":
        ax.axhline(0, color=MUTED, linewidth=0.6, zorder=0)
        _named_curves(ax, curves, importance=abs(_near(curves, k).to_numpy()))
    elif kind == "vif":
        _vif(ax, curves, vif_limit)
    elif kind == "mse":
        _mse(ax, curves, steps)
    else:
        _error_curve(ax, curves.index.to_numpy(), curves[kind].to_numpy(), k)
    _mark_choice(ax, k, rule)
    return plotting.with_glyphs(ax)


def _l_curve(ax: Axes, curves: pd.DataFrame, k: float, rule: str) -> Axes:
    """Draw the length of the coefficients against that of the residuals, and mark the chosen k.

    A k that is not on the curve is marked at the nearest that is.
    """
    ax.loglog(curves.residual_norm, curves.coef_norm, color=MAIN)
    ax.plot(*_near(curves, k), "o", color=MARK, markersize=5, label=_choice(k, rule))
    ax.set(xlabel="Length of the residuals", ylabel="Length of the penalised coefficients")
    plotting.legend_above(ax)
    return ax


def _near(curves: pd.DataFrame, k: float) -> pd.Series:
    """The curves' values at the first k that is at least this one, or else at their last."""
    # Searching all but the last k makes that one the answer for anything beyond them.
    return curves.iloc[curves.index[:-1].searchsorted(k)]


def _choice(k: float, rule: str) -> str:
    """The label of the chosen k, with the rule that chose it unless `rule` is ""."""
    text = "k = ∞" if k == np.inf else f"k = {k:.3g}"
    return f"{text} ({rule})" if rule else text


def _vif(ax: Axes, curves: pd.DataFrame, limit: float) -> None:
    """Draw each column's variance inflation factor over k, with a line at the `limit`."""
    vif = curves.to_numpy()
    # Row 0 is at the least k. The VIFs fall towards 0, so the axis follows them only to 1/300 of
    # their start, or of the limit.
    bottom = min(vif[0].max(), limit) / 300
    top = max(vif.max(), limit) * 2
    ax.set(yscale="log", ylim=(bottom, top))
    ax.axhline(limit, color=MUTED, linestyle=":", linewidth=1.0, zorder=0)
    # In this frame x is a share of the width, so the label is at the right edge, just above the
    # line.
    beside = ax.get_yaxis_transform()
    ax.text(0.99, limit * 1.1, f"limit {limit:g}", transform=beside, ha="right", color="0.4")
    _named_curves(ax, curves.where(vif > 0), importance=vif[0])


def _error_curve(ax: Axes, k: np.ndarray, error: np.ndarray, chosen: float) -> None:
    """Draw an estimate of the prediction error over k, with a dot at the `chosen` k.

    The top is cut off, where the curve's rise would flatten its dip.
    """
    ax.plot(k, error, color=MAIN)
    is_chosen = k == chosen
    ax.plot(k[is_chosen], error[is_chosen], "o", color=MARK, markersize=4)
    least = error.min()
    rises = error[[0, -1]] - least  # from the dip to each end
    rise_to_choice = (error[is_chosen] - least).sum()
    # The axis shows four times the smaller rise, at least 5% of the error, and the choice with
    # room.
    height = max(4 * rises.min(), 0.05 * least, 2 * rise_to_choice)
    if rises.min() > 0 and height < error.max() - least:
        ax.set_ylim(least - 0.05 * height, least + height)


def _mse(ax: Axes, curves: pd.DataFrame, steps: pd.DataFrame) -> None:
    """Draw the coefficients' estimated mean squared error over k, and its two parts.

    The dots are the `steps` of the improved Hoerl-Kennard rule. The top is cut off, so that the dip
    shows.
    """
    mse = curves.mse
    ax.plot(mse, color=MAIN, label="estimated MSE", zorder=3)
    ax.plot(curves.variance, color="0.35", linewidth=1.0, linestyle="-.", label="variance")
    ax.plot(curves.bias2, color="0.35", linewidth=1.0, linestyle=":", label="squared bias")
    ax.plot(steps.k, steps.mse, "o", color=MARK, markersize=3, zorder=4, label="improved HK steps")
    if mse.min() > 0:
        near_the_dip = 3 * max(mse.min(), steps.mse.max())
        ax.set_ylim(0, 1.05 * min(mse.max(), near_the_dip))
    ax.legend(fontsize=9, edgecolor="none")


def _named_curves(ax: Axes, table: pd.DataFrame, importance: np.ndarray) -> None:
    """Draw a curve over k for each column of `table`.

    Those with the greatest `importance` get a colour, and a name at the left, where the curves lie
    apart. The others are grey. The y axis moves to the right to make room for the names.
    """
    k = table.index.to_numpy()
    curves = table.to_numpy()
    order = np.argsort(-importance, kind="stable")
    others = order[_MOST_NAMED:]
    named = order[:_MOST_NAMED]
    # A curve that has no start, such as a constant column's VIF, has nothing to put a name at.
    named = np.sort(named[np.isfinite(curves[0, named])])
    if len(others):
        evenly = np.linspace(0, len(others) - 1, min(len(others), _MOST_CURVES))
        shown = others[evenly.astype(int)]
        many = len(shown) * len(k) > plotting.MOST_VECTOR_POINTS
        ax.plot(k, curves[:, shown], color="0.8", linewidth=0.5, zorder=1, rasterized=many)
        ax.set_xlabel(f"{ax.get_xlabel()} ({len(named)} of {len(order):,} curves are named)")
    names = list(table.columns[named])
    for column, name, colour in zip(named, names, _COLOURS, strict=False):
        ax.plot(k, curves[:, column], color=colour, linewidth=1.3, label=plain(name))

    ax.yaxis.tick_right()
    ax.yaxis.set_label_position("right")
    ax.yaxis.set_minor_locator(NullLocator())
    ax.spines["right"].set_visible(True)
    ax.spines["left"].set_visible(False)
    _label_starts(ax, names, curves[0, named])


def _label_starts(ax: Axes, names: list[str], starts: np.ndarray) -> None:
    """Write each name left of the axes, with a line to where its curve starts.

    `starts` has the curves' values at the left edge. The names are moved apart so that they do not
    overlap.
    """
    ax.set_ylim(ax.get_ylim())  # fix the limits, on which the positions depend
    left, _ = ax.get_xlim()
    points = np.column_stack([np.full(len(starts), left), starts])
    # Heights are shares of the axes' height from here on.
    to_shares = ax.transData - ax.transAxes
    heights = np.clip(to_shares.transform(points)[:, 1], 0.0, 1.0)
    # The height of a line of text, with a spacing of 1.3. An inch has 72 points.
    line = 1.3 * _LABEL_POINTS / 72 * ax.figure.dpi / ax.bbox.height
    labels = [plain(name) for name in names]
    if len(set(labels)) < len(labels):  # they differ only in what was cut out
        labels = [plain(name, most=80) for name in names]
    for label, height, place, colour in zip(
        labels, heights, _spread(heights, line), _COLOURS, strict=False
    ):
        leader = {"arrowstyle": "-", "color": colour, "linewidth": 0.5, "relpos": (1, 0.5)}
        ax.annotate(
            label,
            (0, height),
            (-0.04, place),
            xycoords="axes fraction",
            ha="right",
            va="center",
            color=colour,
            fontsize=_LABEL_POINTS,
            arrowprops={**leader, "shrinkA": 0, "shrinkB": 0, "patchA": None},
        )


def _spread(heights: np.ndarray, gap: float) -> np.ndarray:
    """The nearest heights from 0 to 1 that keep their order and lie at least `gap` apart."""
    from scipy.optimize import isotonic_regression

    order = np.argsort(heights, kind="stable")
    # Less the room for those below, the heights need only rise, which is isotonic regression.
    room_below = min(gap, 1 / len(order)) * np.arange(len(order))
    rising = isotonic_regression(heights[order] - room_below).x
    places = np.empty(len(order))
    places[order] = np.clip(rising, 0, 1 - room_below[-1]) + room_below
    return places


def _mark_choice(ax: Axes, k: float, rule: str) -> None:
    """Draw a vertical line at the chosen k, with its value and `rule` above the axes.

    A k that the axis cannot show is marked at its nearer end, with an arrow.
    """
    low, high = ax.get_xlim()
    place = min(max(k, low), high)
    text = _choice(k, rule)
    if k < low:
        text = f"← {text}"
    elif k > high:
        text = f"{text} →"
    # How far along the logarithmic axis the line is. Near an end, the text runs inwards.
    share = (np.log(place) - np.log(low)) / (np.log(high) - np.log(low))
    if share < 0.25:
        alignment = "left"
    elif share > 0.75:
        alignment = "right"
    else:
        alignment = "center"
    ax.axvline(place, color=MARK, linestyle="--", linewidth=0.9, clip_on=False)
    ax.annotate(
        text,
        (share, 1),
        (0, 4),
        xycoords="axes fraction",
        textcoords="offset points",
        ha=alignment,
        color=MARK,
        fontsize=9,
    )
