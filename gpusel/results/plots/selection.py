"""Plots of the models that a search kept."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.ticker import LogLocator, NullFormatter

from gpusel.criteria import Criterion
from gpusel.results.plots import plotting
from gpusel.results.plots.plotting import MAIN, MARK, MUTED

CRITERION_LABELS = {
    "rms": "Residual mean square",
    "adj_r2": "Adjusted R²",
    "cp": "Mallows' Cp",
    "aic": "AIC",
    "aicc": "AICc",
    "bic": "BIC",
    "bicc": "BICc",
    "ebic": "Extended BIC",
    "ebicc": "Extended BICc",
}
MOST_MAPPED_MODELS = 80
_MOST_ORDERED_LABELS = 25
_TICKS_PER_INCH = 3.5
# Where the smallest models are this many times worse, a linear axis would hide the minimum.
_WIDE_RANGE = 10


def plot_curve(
    ax: Axes | None,
    table: Mapping[str, np.ndarray],
    name: Criterion,
    axis_label: str,
    winner: int | None,
    by_size: bool,
    proved: bool,
) -> Axes:
    """Draw the statistic `name` of each model against its size, and ring the `winner`.

    `table` has each model's `value`, and its `x`, which is the size or for Cp the number of
    coefficients. `winner` is a position in it. `by_size` says that every size was searched, and
    `proved` that the search is optimal.

    If the table has `found` and `bound`, each size's optimum lies between them.
    """
    x = table["x"]
    values = table["value"]
    _, leaders = np.unique(x, return_index=True)  # each size's best comes first
    ax = plotting.get_axes(ax)
    _draw_others(ax, np.delete(x, leaders), np.delete(values, leaders))
    _draw_leaders(ax, x[leaders], values[leaders], by_size, proved)
    if name in ("rss", "rms"):
        _spread_low_values(ax, values)
    if "bound" in table:
        ax.set_ylim(ax.get_ylim())  # the band leaves the axes to the models found
        band = x[leaders], table["found"][leaders], table["bound"][leaders]
        ax.fill_between(*band, color=MAIN, alpha=0.15, lw=0, label="Not yet ruled out")
    if name == "cp":
        _draw_cp_line(ax, x, values)
    if winner is not None:
        end = "Maximum" if name == "adj_r2" else "Minimum"
        where = f"q = {x[winner]}" if name == "cp" else f"size {x[winner]}"
        ring: dict[str, Any] = {"color": MARK, "mfc": "none", "ms": 10, "mew": 1.6}
        ax.plot(x[winner], values[winner], "o", **ring, label=f"{end} at {where}")
    ax.set_xlabel("Coefficients, q" if name == "cp" else "Size")
    ax.set_ylabel(axis_label)
    plotting.whole_ticks(ax.xaxis)
    if name == "cp" or len(values) > plotting.MOST_VECTOR_POINTS:  # no corner is sure to be free
        plotting.legend_above(ax)
    else:
        ax.legend(frameon=False, fontsize="small")
    return ax


def plot_terms(
    ax: Axes | None,
    members: np.ndarray,
    names: Sequence[str],
    sizes: np.ndarray | None,
    criterion_label: str,
    chosen: np.ndarray,
    ordered: bool = False,
) -> Axes:
    """Which terms are in which model: by `sizes` or, without them, by place under the criterion.

    `members` is (models, terms), and `chosen` marks the criterion's winner among the models. The
    most used terms come first, unless they are `ordered`.
    """
    uses = members.sum(axis=0)
    shown = np.arange(len(names)) if ordered else np.argsort(-uses, kind="stable")
    are_many = len(shown) > plotting.MOST_LABELS
    if are_many and not ordered:
        shown = shown[uses[shown] > 0]
    # A cell is an index into `colours`: 0 if the term is out, 1 if in, and 2 if in the winner.
    colour_of_model = np.where(chosen, 2, 1)
    cells = members[:, shown].T * colour_of_model

    # In inches: 0.22 for each model, within the limits of a readable figure.
    width = float(np.clip(0.22 * len(members), 3.5, 9.0))
    # In a caller's Axes, the labels of the terms may yet take half the width.
    room = width if ax is None else max(0.5 * ax.bbox.width / ax.figure.dpi, 1.0)
    colours = ListedColormap(["#F0F0F0", MAIN, MARK])
    if ordered and are_many:
        ax = _draw_long_map(ax, cells, names, colours, width)
    else:
        ax = plotting.labelled_rows(ax, [names[term] for term in shown.tolist()], width)
        x_edges = np.arange(len(members) + 1) - 0.5
        y_edges = np.arange(len(shown) + 1) - 0.5
        ax.pcolormesh(x_edges, y_edges, cells, cmap=colours, vmin=0, vmax=2, ec="white", lw=0.6)
    _group_columns(ax, np.arange(1, len(members) + 1) if sizes is None else sizes, room)
    places = f"Place by {criterion_label}, among the models kept"
    ax.set_xlabel(places if sizes is None else "Size")
    if chosen.any():
        # This draws nothing, and only gives the legend its entry.
        ax.plot([], [], "s", color=MARK, label=f"Chosen by {criterion_label}")
        plotting.legend_above(ax)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    return ax


def _draw_long_map(
    ax: Axes | None, cells: np.ndarray, names: Sequence[str], colours: ListedColormap, width: float
) -> Axes:
    """Draw the map of terms and models where the terms are too many to name each.

    `cells` is (terms, models), with an index into `colours`, or 0 for a term that is out. Each cell
    is a line, so that it shows however many terms there are. `width` is the map's, in inches.
    """
    positions, labels = plotting.some_names(names, _MOST_ORDERED_LABELS)
    ax = plotting.get_axes(ax, (width + 1.5, 6.0))
    terms, models = np.nonzero(cells)
    # A line spans nine tenths of its model's column, which leaves a gap between the models.
    ax.hlines(terms, models - 0.45, models + 0.45, colors=colours(cells[terms, models]), lw=1.5)
    ax.set_yticks(positions, labels, fontsize=9)
    ax.set(xlim=(-0.5, cells.shape[1] - 0.5), ylim=(len(names) - 0.5, -0.5), facecolor=colours(0))
    return plotting.with_glyphs(ax)


def _group_columns(ax: Axes, labels: np.ndarray, width: float) -> None:
    """Label the map's columns, with one tick for each run of equal `labels`.

    Those are the models' sizes or places, in rising order. Runs of several get a gap between them.
    Ticks are skipped if `width`, in inches, is too little for all.
    """
    values, starts, counts = np.unique(labels, return_index=True, return_counts=True)
    middles = starts + (counts - 1) / 2
    most_ticks = int(_TICKS_PER_INCH * width)
    step = math.ceil(len(values) / most_ticks)
    ax.set_xticks(middles[::step], values[::step])
    if counts.max() > 1:
        for start in starts[1:]:
            ax.axvline(start - 0.5, color="white", linewidth=5)


def _draw_leaders(ax: Axes, x: np.ndarray, values: np.ndarray, by_size: bool, proved: bool) -> None:
    """Draw the best model of each size.

    If every size was searched, `by_size`, a line joins them. The legend calls them the best only if
    the search is `proved`.
    """
    if not proved:
        label = "Best found (not proved)"
    elif by_size:
        label = "Best of each size"
    else:
        label = "Leading models"
    style = "o-" if by_size else "o"
    dot = 4 if len(x) <= 30 else 2.5
    ax.plot(x, values, style, color=MAIN, ms=dot, lw=1.2, label=label)


def _draw_others(ax: Axes, x: np.ndarray, values: np.ndarray) -> None:
    """Draw the models that are not the best of their size, as grey dots."""
    if len(x):
        many = len(x) > plotting.MOST_VECTOR_POINTS
        dot = 1.5 if many else 4
        ax.plot(x, values, ".", color=MUTED, ms=dot, rasterized=many, label="Other models")


def _draw_cp_line(ax: Axes, q: np.ndarray, cp: np.ndarray) -> None:
    """Draw the line Cp = q, near which unbiased models of q coefficients lie.

    Models far above it run off the top, so that it can be read.
    """
    ends = [q.min(), q.max()]
    ax.plot(ends, ends, "--", color="black", lw=0.8, label="Cp = q")
    low = min(cp.min(), q.min(), 0)
    # Twice the height of the line's end or of the best model, and 5 more for the sake of small
    # ones.
    high = 2 * max(q.max(), cp.min()) + 5
    if cp.max() > high:
        ax.set_ylim(low - 0.05 * (high - low), high)


def _spread_low_values(ax: Axes, values: np.ndarray) -> None:
    """Make the axis logarithmic if the values have a wide range."""
    low = np.nanmin(values)
    high = np.nanmax(values)
    if low > 0 and high > _WIDE_RANGE * low:
        ax.set_yscale("log")
        ax.yaxis.set_major_formatter("{x:g}")
        # Up to about two and a half decades, there is room for ticks at 2 and 5 as well.
        few_decades = high < 300 * low
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if few_decades else (1,)))
        ax.yaxis.set_minor_formatter(NullFormatter())


def draw_spread(ax: Axes | None, x: np.ndarray, spread: pd.DataFrame) -> Axes:
    """Draw the `mean`, and the range from `min` to `max`, of all the models of each size.

    `spread` is the table of `EveryModel.spread`, and `x` has its rows' places on the axis.
    """
    ax = plotting.get_axes(ax)
    label = "Range of all models"
    ax.fill_between(x, spread["min"], spread["max"], color=MAIN, alpha=0.12, lw=0, label=label)
    ax.plot(x, spread["mean"], ":", color=MAIN, label="Mean of all models")
    return ax
