"""Plots of a Selection."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.ticker import LogFormatter, NullFormatter

from gpusel.criteria import NAMES, Criterion
from gpusel.errors import InputError, listed, whole_number
from gpusel.results import plotting
from gpusel.results.plotting import MAIN, MARK, MUTED
from gpusel.results.selection import Selection
from gpusel.results.wording import criterion_name, why_no_winner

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
_WIDE_RANGE = 20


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
    label = "Best of each size" if selection.status == "optimal" else "Best found (not proved)"
    dot = 4 if len(leaders) <= 30 else 2.5
    ax.plot(x[leaders], values[leaders], "o-", color=MAIN, ms=dot, lw=1.2, label=label)
    if name == "cp":
        q = np.linspace(max(x.min(), 1), x.max(), 200)
        ax.plot(q, q, "--", color="black", lw=0.8, label="Cp = q")
    if (row := _winner(selection, name)) is not None:
        end = "Maximum" if name == "adj_r2" else "Minimum"
        where = f"q = {x[row]}" if name == "cp" else f"size {x[row]}"
        ring = {"color": MARK, "mfc": "none", "ms": 10, "mew": 1.6}
        ax.plot(x[row], values[row], "o", **ring, label=f"{end} at {where}")
    if name in ("rss", "rms", "cp"):
        _spread_low_values(ax, np.r_[values, x] if name == "cp" else values)
    ax.set_xlabel("Coefficients, q" if name == "cp" else "Size")
    ax.set_ylabel("Penalised RSS" if selection.problem.k > 0 else _label(name))
    plotting.whole_ticks(ax.xaxis)
    _legend(ax, crowded=len(values) > plotting.MOST_VECTOR_POINTS)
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
    ax = plotting.labelled_rows(ax, [", ".join(terms.names([t])) for t in shown], width)
    edges = [np.arange(count + 1) - 0.5 for count in cells.shape[::-1]]
    colours = ListedColormap(["#F0F0F0", MAIN, MARK])
    ax.pcolormesh(*edges, cells, cmap=colours, vmin=0, vmax=2, edgecolors="white", lw=0.6)
    labels = models.size[rows] if by_size else np.arange(1, len(rows) + 1)
    ticks = np.unique(labels, return_index=True)[1]
    ticks = ticks[:: -(-len(ticks) // int(3.5 * width))]
    ax.set_xticks(ticks, labels[ticks])
    ax.set_xlabel("Size" if by_size else f"Place by {_label(criterion)}, among the models kept")
    if winner in rows:
        ax.plot([], [], "s", color=MARK, label=f"Chosen by {_label(criterion)}")
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False, borderaxespad=0)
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


def _draw_others(ax: Axes, x: np.ndarray, values: np.ndarray) -> None:
    if len(x):
        many = len(x) > plotting.MOST_VECTOR_POINTS
        dot = 1.5 if many else 4
        ax.plot(x, values, ".", color=MUTED, ms=dot, rasterized=many, label="Other models")


def _spread_low_values(ax: Axes, values: np.ndarray) -> None:
    low, high = np.nanmin(values), np.nanmax(values)
    if low > 0 and high > _WIDE_RANGE * low:
        ax.set_yscale("log")
        ax.yaxis.set_major_formatter("{x:g}")
        few_decades = high < 300 * low
        minor = LogFormatter(minor_thresholds=(3, 0)) if few_decades else NullFormatter()
        ax.yaxis.set_minor_formatter(minor)
    elif low <= 0 and high > _WIDE_RANGE * max(-low, 10):  # Cp can be negative
        ax.set_yscale("symlog", linthresh=10)
        ax.yaxis.set_major_formatter("{x:g}")


def _legend(ax: Axes, crowded: bool) -> None:
    """Looking for a free corner takes long among many points, and would find none."""
    if crowded:
        place: Any = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 2}
    else:
        place = {"loc": "best"}
    ax.legend(frameon=False, fontsize="small", **place)
