"""A ridge fit's curves over k."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from gpusel.errors import InputError, listed
from gpusel.results import plotting, ridge_tables
from gpusel.results.plotting import MAIN, MARK, MUTED, plain
from gpusel.results.ridge_fit import RidgeFit
from gpusel.shrinkage.choice import GIVEN

_MOST_NAMED = 10
_MOST_CURVES = 1000
_LABEL_POINTS = 8.0
# The named curves take these of matplotlib's colours, in which grey is kept for the others.
_COLOURS = [*colormaps["tab10"](np.array([0, 1, 2, 3, 4, 5, 6, 8, 9])), "black"]


def plot_ridge(fit: RidgeFit, kind: str, ax: Axes | None) -> Axes:
    if kind not in _PLOTS:
        raise InputError(f"Unknown plot {kind!r}. Use one of {listed(_PLOTS)}.")
    if kind == "mse" and np.isnan(fit.sigma2):
        others = listed(name for name in _PLOTS if name != kind)
        raise InputError(
            "The plot 'mse' needs the residual variance of least squares, which has no residual "
            f"degrees of freedom here. Use one of {others}."
        )
    k = np.unique(ridge_tables.automatic_grid(fit) if fit.grid is None else fit.grid)
    k = k[(k > 0) & (k < np.inf)]
    if len(k) < 2:
        raise InputError("A plot needs a grid with at least two positive values of k.")
    width, height = plotting.FIGURE_SIZE
    if kind in ("trace", "vif"):  # room for the names
        width += 0.5 + 0.055 * min(max(map(len, fit.design.terms.column_names)), 40)
    ax = plotting.get_axes(ax, (width, height))
    ax.set(xscale="log", xlim=(k[0], k[-1]), xlabel="Ridge parameter k")
    _PLOTS[kind](ax, fit, k)
    _mark_choice(ax, fit)
    return ax


def _trace(ax: Axes, fit: RidgeFit, k: np.ndarray) -> None:
    coef = fit._host(fit._along(k).standard_coef)[:, 0]
    ax.axhline(0, color=MUTED, linewidth=0.6, zorder=0)
    ax.set_ylabel("Coefficient of the column at unit length")
    at_choice = coef[np.searchsorted(k[:-1], fit.k)]
    _named_curves(ax, fit, k, coef, np.abs(at_choice))


def _vif(ax: Axes, fit: RidgeFit, k: np.ndarray) -> None:
    vif, limit = fit._host(fit._along(k).vif)[:, 0], fit.settings.vif_limit
    ax.set(yscale="log", ylabel="Variance inflation factor")
    ax.set_ylim(min(vif[0].max(), limit) / 300, max(vif.max(), limit) * 2)
    ax.axhline(limit, color=MUTED, linestyle=":", linewidth=1.0, zorder=0)
    beside = ax.get_yaxis_transform()
    ax.text(0.99, limit * 1.1, f"limit {limit:g}", transform=beside, ha="right", color="0.4")
    _named_curves(ax, fit, k, np.where(vif > 0, vif, np.nan), vif[0])


def _gcv(ax: Axes, fit: RidgeFit, k: np.ndarray) -> None:
    _error_curve(ax, fit, k, ridge_tables.statistic(fit._along(k), "gcv")[:, 0], "GCV")


def _loocv(ax: Axes, fit: RidgeFit, k: np.ndarray) -> None:
    _error_curve(ax, fit, k, fit._press(k) / fit.n, "Mean squared leave-one-out error")


def _error_curve(ax: Axes, fit: RidgeFit, k: np.ndarray, error: np.ndarray, label: str) -> None:
    """The top is cut off, where the curve's rise would flatten its dip."""
    ax.plot(k, error, color=MAIN)
    ax.plot(k[k == fit.k], error[k == fit.k], "o", color=MARK, markersize=4)
    ax.set_ylabel(label)
    least, rises = error.min(), error[[0, -1]] - error.min()
    height = max(4 * rises.min(), 0.05 * least, 2 * (error[k == fit.k] - least).sum())
    if rises.min() > 0 and height < error.max() - least:
        ax.set_ylim(least - 0.05 * height, least + height)


def _mse(ax: Axes, fit: RidgeFit, k: np.ndarray) -> None:
    path = fit._along(k)
    variance, bias2, mse = (
        ridge_tables.statistic(path, name)[:, 0] for name in ("variance", "bias2", "mse")
    )
    ax.plot(k, mse, color=MAIN, label="estimated MSE", zorder=3)
    ax.plot(k, variance, color="0.35", linewidth=1.0, linestyle="-.", label="variance")
    ax.plot(k, bias2, color="0.35", linewidth=1.0, linestyle=":", label="squared bias")
    steps = fit.iterates
    ax.plot(steps.k, steps.mse, "o", color=MARK, markersize=3, zorder=4, label="improved HK steps")
    ax.set_ylabel("Squared error of the coefficients")
    if mse.min() > 0:
        ax.set_ylim(0, 1.05 * min(mse.max(), 3 * max(mse.min(), steps.mse.max())))
    ax.legend(fontsize=9, edgecolor="none")


def _named_curves(
    ax: Axes, fit: RidgeFit, k: np.ndarray, curves: np.ndarray, importance: np.ndarray
) -> None:
    """A curve for each column. The most important are named at the left, where they are apart."""
    order = np.argsort(-importance, kind="stable")
    named, others = order[:_MOST_NAMED], order[_MOST_NAMED:]
    named = np.sort(named[np.isfinite(curves[0, named])])
    if len(others):
        shown = others[np.linspace(0, len(others) - 1, min(len(others), _MOST_CURVES)).astype(int)]
        many = len(shown) * len(k) > plotting.MOST_VECTOR_POINTS
        ax.plot(k, curves[:, shown], color="0.8", linewidth=0.5, zorder=1, rasterized=many)
        ax.set_xlabel(f"{ax.get_xlabel()} ({len(named)} of {len(order):,} curves are named)")
    names = [fit.design.terms.column_names[column] for column in named]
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


def _mark_choice(ax: Axes, fit: RidgeFit) -> None:
    """A k that the axis cannot show is marked at its nearer end."""
    low, high = ax.get_xlim()
    place = min(max(fit.k, low), high)
    text = f"k = {fit.k:.3g}".replace("inf", "∞") + ("" if fit.rule == GIVEN else f" ({fit.rule})")
    text = f"← {text}" if fit.k < low else f"{text} →" if fit.k > high else text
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


_PLOTS = {"trace": _trace, "vif": _vif, "gcv": _gcv, "loocv": _loocv, "mse": _mse}
