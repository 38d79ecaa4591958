"""The cross-validation curve."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gpusel.results.plots.plotting import (
    MAIN,
    MARK,
    MUTED,
    get_axes,
    legend_above,
    whole_ticks,
)

# Beyond this ratio of the largest error to the least, a linear axis would flatten the minimum.
_MOST_LINEAR_RATIO = 20


def plot_errors(
    sizes: np.ndarray,
    errors: np.ndarray,
    standard_errors: np.ndarray,
    least: int,
    simple: int,
    error_label: str,
    ax: Axes | None,
) -> Axes:
    """Draw the cross-validated error against size, with bars of one standard error.

    It marks the size `least`, which has the least error, and `simple`, the smallest within a
    standard error of that. An infinite error is an arrow at the top.
    """
    ax = get_axes(ax)
    is_infinite = np.isinf(errors)
    mse = pd.Series(errors, sizes).mask(is_infinite)
    se = pd.Series(standard_errors, sizes)
    if is_infinite.any():
        # In this frame x is a size and y a share of the height, so 0.98 is just below the top.
        at_top = np.full(is_infinite.sum(), 0.98)
        frame = ax.get_xaxis_transform()
        ax.plot(sizes[is_infinite], at_top, "^", color=MAIN, transform=frame, label="Infinite")
    ax.errorbar(sizes, mse, se, color=MAIN, ecolor=MUTED, elinewidth=1, capsize=2, marker="o", ms=4)
    # The line under which an error is within one standard error of the least.
    ax.axhline(mse[least] + se[least], color=MUTED, linestyle="--", linewidth=0.8, zorder=0)
    ax.plot(least, mse[least], "o", color=MARK, ms=6, zorder=4, label=f"Least error: size {least}")
    label = f"Within one standard error: size {simple}"
    ax.plot(simple, mse[simple], "s", color=MARK, fillstyle="none", ms=11, zorder=4, label=label)
    if 0 < mse.min() * _MOST_LINEAR_RATIO < mse.max():
        ax.set_yscale("log")
        # A bar may reach below 0, so the axis follows it only to a third of the least error. 1.2
        # leaves a margin.
        ax.set_ylim(bottom=max((mse - se).min(), mse.min() / 3) / 1.2)
    whole_ticks(ax.xaxis)
    ax.set(xlabel="Size", ylabel=error_label)
    legend_above(ax)
    return ax
