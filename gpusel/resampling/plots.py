"""The cross-validation curve."""

from typing import TYPE_CHECKING

from matplotlib.axes import Axes

from gpusel.results.plots.plotting import (
    MAIN,
    MARK,
    MUTED,
    get_axes,
    legend_above,
    plain,
    whole_ticks,
)

if TYPE_CHECKING:
    from gpusel.resampling.cross_validation import CrossValidation

# Beyond this ratio of the largest error to the least, a linear axis would flatten the minimum.
_MOST_LINEAR_RATIO = 20


def plot_errors(found: "CrossValidation", ax: Axes | None) -> Axes:
    ax, table = get_axes(ax), found.table.set_index("size")
    mse, se, least, simple = table["mse"], table["se"], found.size_min, found.size_1se
    ax.errorbar(
        table.index, mse, se, color=MAIN, ecolor=MUTED, elinewidth=1, capsize=2, marker="o", ms=4
    )
    ax.axhline(mse[least] + se[least], color=MUTED, linestyle="--", linewidth=0.8, zorder=0)
    ax.plot(least, mse[least], "o", color=MARK, ms=6, zorder=4, label=f"Least error: size {least}")
    label = f"Within one standard error: size {simple}"
    ax.plot(simple, mse[simple], "s", color=MARK, fillstyle="none", ms=11, zorder=4, label=label)
    if 0 < mse.min() * _MOST_LINEAR_RATIO < mse.max():
        ax.set_yscale("log")
        ax.set_ylim(bottom=max((mse - se).min(), mse.min() / 3) / 1.2)
    whole_ticks(ax.xaxis)
    response = plain(found.selection.design.responses[0])
    ax.set(xlabel="Size", ylabel=f"Cross-validated MSE of {response}")
    legend_above(ax)
    return ax
