"""The range of a criterion over all the models of each size."""

from matplotlib.axes import Axes

from gpusel.criteria import Criterion
from gpusel.results import plotting
from gpusel.results.all_subsets import AllSubsets


def plot_spread(every: AllSubsets, ax: Axes | None, criterion: Criterion | None = None) -> Axes:
    """The Selection's curve, with the mean and the range of the models that it did not keep."""
    spread = every.spread(criterion)
    ax = plotting.get_axes(ax)
    size = spread["size"] + (every.design.intercept if criterion == "cp" else 0)
    low, high = spread["min"], spread["max"]
    ax.fill_between(
        size, low, high, color=plotting.MAIN, alpha=0.12, lw=0, label="Range of all models"
    )
    ax.plot(size, spread["mean"], ":", color=plotting.MAIN, label="Mean of all models")
    return every.plot(criterion, ax)
