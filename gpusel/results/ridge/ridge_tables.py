"""A ridge fit's tables, on the host and in the data's units.

In the shapes below, K counts the values of k, and m the responses.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from gpusel.errors import InputError, listed
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.rows import Rows
from gpusel.results.tables import coefficient_labels
from gpusel.results.text.wording import check_independent
from gpusel.shrinkage.choice import RULES, Settings, choose, insist
from gpusel.shrinkage.leave_one_out import LeaveOneOut
from gpusel.shrinkage.path import Path
from gpusel.shrinkage.rules import hoerl_kennard_iterates
from gpusel.shrinkage.spectrum import Spectrum

FIT_STATISTICS = ("df", "rss", "r2", "gcv")
CURVES = ("trace", "vif", "gcv", "loocv", "l_curve", "mse")
_PATH_STATISTICS = ("df", "rss", "gcv", "variance", "bias2", "mse", "max_vif")
_GRID_POINTS = 100
_ENDS = {0.0: "at the lower end", np.inf: "at the upper end"}


def statistic(path: Path, name: str) -> np.ndarray:
    """(K, m), after any batch axes: the statistic `name` of a Path, in the data's units.

    A Path works with the response at length 1, and with eigenvalues in the spectrum's `unit`. So
    sums of squares are scaled back by the response's length, and the coefficients' variance, bias2
    and mse by that unit too.
    """
    spectrum = path.spectrum
    y_scale = spectrum.y_scale[..., None, :]
    if name == "df":
        values = path.df
    elif name == "max_vif":
        values = path.vif.max(axis=-1)
    elif name == "r2":
        values = 1.0 - path.rss
    elif name in ("rss", "gcv"):
        values = getattr(path, name) * y_scale * y_scale
    else:
        with np.errstate(over="ignore"):
            values = getattr(path, name) * y_scale * (y_scale / spectrum.unit[..., None, None])
    return spectrum.factor.backend.to_host(values)


def statistics(path: Path, names: Iterable[str]) -> dict[str, np.ndarray]:
    """Several statistics, as the columns of a table."""
    return {name: statistic(path, name).ravel() for name in names}


def coefficients(path: Path) -> np.ndarray:
    """(K, m, coefficients): a path's coefficients on the host, with any intercept first."""
    factor = path.spectrum.factor
    parts = [path.intercept[..., None], path.coef] if factor.intercept else [path.coef]
    return factor.backend.to_host(path.xp.concatenate(parts, axis=-1))


def labels(design: Design) -> pd.Index:
    """The coefficients' names, with any intercept first."""
    return coefficient_labels(design.terms.column_names, design.intercept)


def automatic_grid(eigenvalues: np.ndarray, k: float) -> np.ndarray:
    """The default values of k for a path.

    They are 0, the chosen `k`, and even steps in ln k over the range in which the fit changes. That
    reaches a little beyond the `eigenvalues`, which are in falling order.
    """
    # At these ends, every component is shrunk by less than 1%, or by more than 99%.
    low = eigenvalues[-1] / 100
    high = eigenvalues[0] * 100
    # The chosen k gets at least a decade on each side.
    if 0 < k < np.inf:
        low = min(low, k / 10)
        high = max(high, k * 10)
    # The ends must stay positive and finite, with room for the rounding in geomspace.
    limits = np.finfo(float)
    grid = np.geomspace(max(low, limits.tiny), min(high, limits.max / 2), _GRID_POINTS)
    return np.union1d(grid, [0.0, k if k < np.inf else 0.0])


def path_table(design: Design, spectrum: Spectrum, k: np.ndarray) -> pd.DataFrame:
    """The statistics and coefficients at each of these k."""
    path = Path.at(spectrum, k[:, None])
    columns = statistics(path, _PATH_STATISTICS).values()
    values = np.column_stack([*columns, coefficients(path)[:, 0]])
    # A coefficient that has the name of another column is renamed, as in `coef(df)`.
    taken = ("k", *_PATH_STATISTICS)
    names = [f"coef({name})" if name in taken else name for name in labels(design)]
    return pd.DataFrame(values, index=pd.Index(k, name="k"), columns=[*_PATH_STATISTICS, *names])


def press(path: Path, rows: Rows) -> np.ndarray:
    """(K, m): the weighted sums of squared leave-one-out errors."""
    check_independent("The leave-one-out error", path.spectrum.factor.correlation)
    rows.check_replay("the leave-one-out error")
    # The sums are for responses of length 1. The path is of one response, or its responses share
    # their k, so `path.k` has a last axis of 1.
    sums = LeaveOneOut(path.spectrum, rows).press(path.k[..., 0])
    return path.spectrum.factor.backend.to_host(sums * path.spectrum.y_scale**2)


def curves(design: Design, spectrum: Spectrum, grid: np.ndarray, kind: str) -> pd.DataFrame:
    """What the plot `kind` draws: a column for each curve, over the grid's positive, finite k."""
    if kind not in CURVES:
        raise InputError(f"Unknown plot {kind!r}. Use one of {listed(CURVES)}.")
    # The advice lists CURVES without its last, which is "mse".
    if kind == "mse" and not spectrum.residual_df > 0:
        raise InputError(
            "The plot 'mse' needs the residual variance of least squares, which has no residual "
            f"degrees of freedom here. Use one of {listed(CURVES[:-1])}."
        )
    k = np.unique(grid[(grid > 0) & (grid < np.inf)])
    if len(k) < 2:
        raise InputError("A plot needs a grid with at least two positive values of k.")
    path = Path.at(spectrum, k[:, None])
    index = pd.Index(k, name="k")
    if kind in ("trace", "vif"):
        values = design.backend.to_host(path.standard_coef if kind == "trace" else path.vif)
        return pd.DataFrame(values[:, 0], index, design.terms.column_names)
    if kind == "loocv":
        return pd.DataFrame(press(path, design.rows) / int(spectrum.factor.n), index, [kind])
    if kind == "l_curve":
        # The penalised coefficients' length for the standard response. [:, 0] takes the only
        # response.
        standard_norm = design.backend.to_host((path.squared_length / spectrum.unit) ** 0.5)[:, 0]
        norms = {
            "residual_norm": np.sqrt(statistic(path, "rss")[:, 0]),
            "coef_norm": standard_norm * float(spectrum.y_scale[0]),
        }
        return pd.DataFrame(norms, index)
    names = ("mse", "variance", "bias2") if kind == "mse" else [kind]
    return pd.DataFrame(statistics(path, names), index)


def rules_table(
    spectrum: Spectrum, settings: Settings, rows: Rows, known: dict[str, float]
) -> pd.DataFrame:
    """The table of `RidgeFit.rules`: every rule's k, the fit there, and a note.

    `known` has the k of any rule that was applied before, so that it is not run again. A rule that
    needs rows which are gone gets NaN.
    """
    lost_rows = ""
    try:
        rows.check_replay("this rule")
    except InputError as error:
        lost_rows = str(error)

    def apply(name: str) -> tuple[float, str]:
        """A rule's k, or NaN and the reason why it has none."""
        if name in known:
            return known[name], ""
        if RULES[name].needs_rows and lost_rows:
            return np.nan, lost_rows
        choice = choose(spectrum, name, settings, rows)
        first_sentence, _, _ = choice.reason[0].partition(". ")
        return float(choice.k[0]), first_sentence

    k, reasons = zip(*map(apply, RULES), strict=True)
    # The rules' k are taken as one path, with an axis for the only response.
    path = Path.at(spectrum, np.array(k)[:, None])
    columns = statistics(path, ("df", "rss", "gcv", "mse", "max_vif"))
    notes = [reason or _ENDS.get(value, "") for value, reason in zip(k, reasons, strict=True)]
    return pd.DataFrame({"k": k, **columns, "note": notes}, index=pd.Index(RULES, name="rule"))


def iterates(spectrum: Spectrum) -> pd.DataFrame:
    """The steps of the improved Hoerl-Kennard rule, which starts from the plain rule's k."""
    # This raises if the plain rule has no k to start from.
    insist(choose(spectrum, "hoerl_kennard", Settings()), "hoerl_kennard_improved")
    with np.errstate(all="ignore"):
        k = spectrum.xp.stack(list(hoerl_kennard_iterates(spectrum)))
    columns = statistics(Path(spectrum, k), ("variance", "bias2", "mse"))
    # The iteration has k as a multiple of the spectrum's `unit`, and there is only one response.
    k = spectrum.factor.backend.to_host(k * spectrum.unit)[:, 0]
    return pd.DataFrame({"k": k, **columns}).rename_axis("step")


def canonical(point: Path, rank: int) -> pd.DataFrame:
    """The table of `RidgeFit.canonical`: the regression on the principal components.

    `point` is a Path with one k, and only the first `rank` components are live.
    """
    spectrum = point.spectrum
    xp = point.xp
    # A component's coefficient is the response's score along it, over its singular value.
    least_squares = spectrum.scores[0] * spectrum.y_scale / xp.sqrt(spectrum.values)
    # The spectrum keeps its eigenvalues as multiples of `unit`. Indices 0 take the only k and
    # response.
    least_squares = least_squares / xp.sqrt(spectrum.unit)
    columns = {
        "eigenvalue": spectrum.values * spectrum.unit,
        "least_squares": least_squares,
        "ridge": least_squares * point.kept[0, 0],
        "kept": point.kept[0, 0],
    }
    to_host = spectrum.factor.backend.to_host
    return pd.DataFrame(
        {name: to_host(values)[:rank] for name, values in columns.items()},
        index=pd.RangeIndex(1, rank + 1, name="component"),
    )
