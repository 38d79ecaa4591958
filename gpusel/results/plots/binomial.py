"""The ROC curve and the calibration of predicted probabilities."""

import numpy as np
from matplotlib.axes import Axes

from gpusel.results.plots import plotting
from gpusel.results.plots.plotting import MAIN, MUTED

_SQUARE = (4.6, 4.6)
_NORMAL_QUANTILE = 1.959964  # for intervals of 95%


def plot_roc(
    ax: Axes | None, false_positive: np.ndarray, true_positive: np.ndarray, area: float
) -> Axes:
    """Draw the ROC curve through these corners, with the `area` under it in the legend."""
    ax = _with_diagonal(ax)
    is_long = len(true_positive) > plotting.MOST_VECTOR_POINTS
    ax.plot(false_positive, true_positive, color=MAIN, label=f"AUC {area:.3f}", rasterized=is_long)
    ax.legend(frameon=False, loc="lower right")
    ax.set(xlabel="False positive rate", ylabel="True positive rate")
    return ax


def plot_calibration(
    ax: Axes | None, predicted: np.ndarray, observed: np.ndarray, trials: np.ndarray
) -> Axes:
    """Draw each group's observed share of events against its predicted probability.

    The arrays have an entry for each group of rows. The bars are Wilson's intervals, which narrow
    with the number of `trials`.
    """
    ax = _with_diagonal(ax)
    # Wilson's interval pulls the share towards 1/2, as if there were z² more trials.
    pull = _NORMAL_QUANTILE**2 / trials
    middle = (observed + pull / 2) / (1 + pull)
    half = np.sqrt(pull * observed * (1 - observed) + pull**2 / 4) / (1 + pull)
    ax.vlines(predicted, middle - half, middle + half, color=MAIN, linewidth=1)
    ax.plot(predicted, observed, "o", color=MAIN)
    ax.set(xlabel="Mean predicted probability", ylabel="Observed share, with its 95% interval")
    return ax


def _with_diagonal(ax: Axes | None) -> Axes:
    """The caller's Axes or a new square one, with the dashed line y = x."""
    ax = plotting.get_axes(ax, _SQUARE)
    ax.axline((0, 0), slope=1, color=MUTED, linestyle="--", linewidth=0.8, zorder=0)
    return ax
