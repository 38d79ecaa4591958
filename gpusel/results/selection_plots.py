"""Plots of a Selection."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.ticker import LogLocator, NullFormatter

from gpusel.criteria import NAMES, Criterion, statistic
from gpusel.errors import InputError, listed, whole_number
from gpusel.results import plotting
from gpusel.results.plotting import MAIN, MARK, MUTED
from gpusel.results.selection import Selection
from gpusel.results.wording import criterion_name, why_no_winner
from gpusel.rounding import EXACT_RSS

KINDS = (*NAMES, "rss", "r2", "terms")
_LABELS = {
    "rss": "Residual sum of squares",
    "rms": "Residual mean square",
    "r2": "R²",
    "adj_r2": "Adjusted R²",
    "cp": "Mallows' Cp",
    "aic": "AIC",
    "aicc": "AICc",
    "bic": "BIC",
    "bicc": "BICc",
    "ebic": "Extended BIC",
}
_MOST_MAPPED_MODELS = 80
# Where the smallest models are this many times worse, a linear axis would hide the minimum.
_WIDE_RANGE = 10


def plot_selection(
    selection: Selection, kind: Criterion | None, ax: Axes | None, **options: Any
) -> Axes:
    if kind is None and selection.problem.k > 0:
        kind = "rss"
    if isinstance(kind, str) and (kind := kind.lower()) not in KINDS:
        raise InputError(f"Unknown plot {kind!r}. Use one of {listed(KINDS, len(KINDS))}.")
    if not len(selection.outcome.rank):
        raise InputError(why_no_winner(selection, "bicc"))
    if kind == "terms":
        return plot_terms(selection, ax, **options)
    name = kind if kind in ("rss", "r2") else selection._criterion(kind)
    return plot_curve(selection, name, ax, **options)


def plot_curve(selection: Selection, name: Criterion, ax: Axes | None) -> Axes:
    """A statistic against size, or Cp against q, with the winner marked."""
    values, size = selection._statistic(name), selection.outcome.models.size
    if name not in ("rss", "r2") and not (values < np.inf).any():
        raise InputError(why_no_winner(selection, name))
    x = size + selection.design.intercept if name == "cp" else size
    leaders = np.unique(size, return_index=True)[1]  # each size's best comes first
    ax = plotting.get_axes(ax)
    _draw_others(ax, np.delete(x, leaders), np.delete(values, leaders))
    by_size = selection.goal.criterion is None  # if not, a size's best may not have been kept
    label = "Best of each size" if by_size else "Leading models"
    label = label if selection.status == "optimal" else "Best found (not proved)"
    dot = 4 if len(leaders) <= 30 else 2.5
    ax.plot(
        x[leaders],
        values[leaders],
        "o-" if by_size else "o",
        color=MAIN,
        ms=dot,
        lw=1.2,
        label=label,
    )
    if name in ("rss", "rms"):
        _spread_low_values(ax, values)
    if selection.status not in ("optimal", "heuristic") and by_size:
        _draw_bounds(ax, selection, name, x, leaders)
    if name == "cp":
        _draw_cp_line(ax, x, values)
    if (row := _winner(selection, name)) is not None:
        end = "Maximum" if name == "adj_r2" else "Minimum"
        where = f"q = {x[row]}" if name == "cp" else f"size {x[row]}"
        ring: dict[str, Any] = {"color": MARK, "mfc": "none", "ms": 10, "mew": 1.6}
        ax.plot(x[row], values[row], "o", **ring, label=f"{end} at {where}")
    ax.set_xlabel("Coefficients, q" if name == "cp" else "Size")
    ax.set_ylabel("Penalised RSS" if selection.problem.k > 0 else _label(name))
    plotting.whole_ticks(ax.xaxis)
    if name == "cp" or len(values) > plotting.MOST_VECTOR_POINTS:  # no corner is sure to be free
        plotting.legend_above(ax)
    else:
        ax.legend(frameon=False, fontsize="small")
    return ax


def plot_terms(
    selection: Selection, ax: Axes | None, criterion: Criterion | None = None, top: int = 20
) -> Axes:
    """Which terms are in which model: by size or, with a criterion, its `top` models in order."""
    models, terms = selection.outcome.models, selection.problem.terms
    by_size = criterion is None and selection.goal.criterion is None
    criterion = selection._criterion(criterion)
    if by_size:
        rows = np.arange(len(models.size))
        if len(rows) > _MOST_MAPPED_MODELS:
            rows = np.flatnonzero(selection.outcome.rank == 1)
    else:
        rows = selection._best_rows(criterion, whole_number("top", top, 1))
    shown = _mapped_terms(selection, models.members[rows])
    winner = _winner(selection, criterion)
    cells = models.members[rows][:, shown].T * np.where(rows == winner, 2, 1)

    width = float(np.clip(0.22 * len(rows), 3.5, 9.0))
    own = ax is None
    ax = plotting.labelled_rows(ax, [", ".join(terms.names([t])) for t in shown], width)
    # In a caller's Axes, the labels of the terms may yet take half the width.
    room = width if own else max(0.5 * ax.bbox.width / ax.figure.dpi, 1.0)
    edges = [np.arange(count + 1) - 0.5 for count in cells.shape[::-1]]
    colours = ListedColormap(["#F0F0F0", MAIN, MARK])
    ax.pcolormesh(*edges, cells, cmap=colours, vmin=0, vmax=2, edgecolors="white", lw=0.6)
    _group_columns(ax, models.size[rows] if by_size else np.arange(1, len(rows) + 1), room)
    ax.set_xlabel("Size" if by_size else f"Place by {_label(criterion)}, among the models kept")
    if winner in rows:
        ax.plot([], [], "s", color=MARK, label=f"Chosen by {_label(criterion)}")
        plotting.legend_above(ax)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    return ax


def _label(name: Criterion) -> str:
    return _LABELS[name] if isinstance(name, str) else criterion_name(name)


def _winner(selection: Selection, name: Criterion) -> int | None:
    """The row that a criterion chooses, if it is one and this search knows."""
    if name in ("rss", "r2"):
        return None
    try:
        return int(selection._best_rows(name, 1)[0])
    except InputError:
        return None


def _mapped_terms(selection: Selection, members: np.ndarray) -> np.ndarray:
    """The terms to show, most used first. Of many candidates, the unused are left out."""
    uses = members.sum(axis=0)
    order = np.argsort(-uses, kind="stable")
    order = order[order != selection.problem.terms.constant]
    return order if len(order) <= plotting.MOST_LABELS else order[uses[order] > 0]


def _group_columns(ax: Axes, labels: np.ndarray, width: float) -> None:
    """One tick for each run of equal labels, with a gap between runs of several."""
    values, starts, counts = np.unique(labels, return_index=True, return_counts=True)
    every = slice(None, None, -(-len(values) // int(3.5 * width)))
    ax.set_xticks((starts + (counts - 1) / 2)[every], values[every])
    if counts.max() > 1:
        for start in starts[1:]:
            ax.axvline(start - 0.5, color="white", linewidth=5)


def _draw_others(ax: Axes, x: np.ndarray, values: np.ndarray) -> None:
    if len(x):
        many = len(x) > plotting.MOST_VECTOR_POINTS
        dot = 1.5 if many else 4
        ax.plot(x, values, ".", color=MUTED, ms=dot, rasterized=many, label="Other models")


def _draw_bounds(
    ax: Axes, selection: Selection, name: Criterion, x: np.ndarray, rows: np.ndarray
) -> None:
    """The band in which each size's optimum lies. It leaves the axes to the models found."""
    sample, size = selection.problem.sample, selection.outcome.models.size[rows]
    rss = np.array([selection._shares[rows], selection._bounds[rows]]).clip(EXACT_RSS) * sample.tss
    found, bound = rss if name == "rss" else statistic(name, rss, size, sample)
    ax.set_ylim(ax.get_ylim())
    ax.fill_between(x[rows], found, bound, color=MAIN, alpha=0.15, lw=0, label="Not yet ruled out")


def _draw_cp_line(ax: Axes, q: np.ndarray, cp: np.ndarray) -> None:
    """The line of unbiased models. Models far above it run off the top, so that it can be read."""
    ends = [q.min(), q.max()]
    ax.plot(ends, ends, "--", color="black", lw=0.8, label="Cp = q")
    low, high = min(cp.min(), q.min(), 0), 2 * max(q.max(), cp.min()) + 5
    if cp.max() > high:
        ax.set_ylim(low - 0.05 * (high - low), high)


def _spread_low_values(ax: Axes, values: np.ndarray) -> None:
    low, high = np.nanmin(values), np.nanmax(values)
    if low > 0 and high > _WIDE_RANGE * low:
        ax.set_yscale("log")
        ax.yaxis.set_major_formatter("{x:g}")
        few_decades = high < 300 * low
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if few_decades else (1,)))
        ax.yaxis.set_minor_formatter(NullFormatter())
