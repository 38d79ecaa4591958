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
    """`curves` is indexed by k, and `steps` has the `k` and `mse` of an iteration."""
    if kind == "l_curve":
        return _l_curve(plotting.get_axes(ax), curves, k, rule)
    width, height = plotting.FIGURE_SIZE
    if kind in ("trace", "vif"):  # room for the names
        width += 0.5 + 0.055 * min(max(map(len, curves.columns)), 40)
    ax = plotting.get_axes(ax, (width, height))
    ax.set(xscale="log", xlim=curves.index[[0, -1]], xlabel="Ridge parameter k")
    ax.set_ylabel(_Y_LABELS[kind])
    if kind == "trace":
        ax.axhline(0, color=MUTED, linewidth=0.6, zorder=0)
        _named_curves(ax, curves, abs(curves.to_numpy()[curves.index[:-1].searchsorted(k)]))
    elif kind == "vif":
        _vif(ax, curves, vif_limit)
    elif kind == "mse":
        _mse(ax, curves, steps)
    else:
        _error_curve(ax, curves.index.to_numpy(), curves[kind].to_numpy(), k)
    _mark_choice(ax, k, rule)
    return plotting.with_glyphs(ax)


def _l_curve(ax: Axes, curves: pd.DataFrame, k: float, rule: str) -> Axes:
    """A k that is not on the curve is marked at the nearest that is."""
    ax.loglog(curves.residual_norm, curves.coef_norm, color=MAIN)
    point = curves.iloc[curves.index[:-1].searchsorted(k)]
    ax.plot(*point, "o", color=MARK, markersize=5, label=_choice(k, rule))
    ax.set(xlabel="Length of the residuals", ylabel="Length of the penalised coefficients")
    plotting.legend_above(ax)
    return ax


def _choice(k: float, rule: str) -> str:
    return f"k = {k:.3g}".replace("inf", "∞") + (rule and f" ({rule})")


def _vif(ax: Axes, curves: pd.DataFrame, limit: float) -> None:
    vif = curves.to_numpy()
    ax.set(yscale="log", ylim=(min(vif[0].max(), limit) / 300, max(vif.max(), limit) * 2))
    ax.axhline(limit, color=MUTED, linestyle=":", linewidth=1.0, zorder=0)
    beside = ax.get_yaxis_transform()
    ax.text(0.99, limit * 1.1, f"limit {limit:g}", transform=beside, ha="right", color="0.4")
    _named_curves(ax, curves.where(vif > 0), vif[0])


def _error_curve(ax: Axes, k: np.ndarray, error: np.ndarray, chosen: float) -> None:
    """The top is cut off, where the curve's rise would flatten its dip."""
    ax.plot(k, error, color=MAIN)
    ax.plot(k[k == chosen], error[k == chosen], "o", color=MARK, markersize=4)
    least, rises = error.min(), error[[0, -1]] - error.min()
    height = max(4 * rises.min(), 0.05 * least, 2 * (error[k == chosen] - least).sum())
    if rises.min() > 0 and height < error.max() - least:
        ax.set_ylim(least - 0.05 * height, least + height)


def _mse(ax: Axes, curves: pd.DataFrame, steps: pd.DataFrame) -> None:
    ax.plot(mse := curves.mse, color=MAIN, label="estimated MSE", zorder=3)
    ax.plot(curves.variance, color="0.35", linewidth=1.0, linestyle="-.", label="variance")
    ax.plot(curves.bias2, color="0.35", linewidth=1.0, linestyle=":", label="squared bias")
    ax.plot(steps.k, steps.mse, "o", color=MARK, markersize=3, zorder=4, label="improved HK steps")
    if mse.min() > 0:
        ax.set_ylim(0, 1.05 * min(mse.max(), 3 * max(mse.min(), steps.mse.max())))
    ax.legend(fontsize=9, edgecolor="none")


def _named_curves(ax: Axes, table: pd.DataFrame, importance: np.ndarray) -> None:
    """A curve for each column. The most important are named at the left, where they are apart."""
    k, curves = table.index.to_numpy(), table.to_numpy()
    order = np.argsort(-importance, kind="stable")
    named, others = order[:_MOST_NAMED], order[_MOST_NAMED:]
    named = np.sort(named[np.isfinite(curves[0, named])])
    if len(others):
        shown = others[np.linspace(0, len(others) - 1, min(len(others), _MOST_CURVES)).astype(int)]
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
    ax.set_ylim(ax.get_ylim())
    points = np.column_stack([np.full(len(starts), ax.get_xlim()[0]), starts])
    heights = np.clip((ax.transData - ax.transAxes).transform(points)[:, 1], 0.0, 1.0)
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
    steps = min(gap, 1 / len(order)) * np.arange(len(order))
    places = np.empty(len(order))
    places[order] = np.clip(isotonic_regression(heights[order] - steps).x, 0, 1 - steps[-1]) + steps
    return places


def _mark_choice(ax: Axes, k: float, rule: str) -> None:
    """A k that the axis cannot show is marked at its nearer end."""
    low, high = ax.get_xlim()
    place = min(max(k, low), high)
    text = _choice(k, rule)
    text = f"← {text}" if k < low else f"{text} →" if k > high else text
    share = (np.log(place) - np.log(low)) / (np.log(high) - np.log(low))
    ax.axvline(place, color=MARK, linestyle="--", linewidth=0.9, clip_on=False)
    ax.annotate(
        text,
        (share, 1),
        (0, 4),
        xycoords="axes fraction",
        textcoords="offset points",
        ha="left" if share < 0.25 else "right" if share > 0.75 else "center",
        color=MARK,
        fontsize=9,
    )
