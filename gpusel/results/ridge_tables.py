"""A ridge fit's tables, on the host and in the data's units."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gpusel.errors import InputError
from gpusel.inputs.design import Design
from gpusel.results.tables import name_index
from gpusel.shrinkage.choice import RULES, choose, insist
from gpusel.shrinkage.path import Path
from gpusel.shrinkage.rules import hoerl_kennard_iterates

if TYPE_CHECKING:
    from gpusel.results.ridge_fit import RidgeFit

PATH_STATISTICS = ("df", "rss", "gcv", "variance", "bias2", "mse", "max_vif")
_GRID_POINTS = 100
_ENDS = {0.0: "at the lower end", np.inf: "at the upper end"}


def statistic(path: Path, name: str) -> np.ndarray:
    """One of a Path's (K, m) statistics, after any batch axes."""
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


def coefficients(path: Path) -> np.ndarray:
    """(K, m, coefficients), laid out as `labels` is."""
    factor = path.spectrum.factor
    parts = [path.intercept[..., None], path.coef] if factor.intercept else [path.coef]
    return factor.backend.to_host(path.xp.concatenate(parts, axis=-1))


def labels(design: Design) -> pd.Index:
    names = design.terms.column_names
    intercept = "(Intercept)" if "Intercept" in names else "Intercept"
    return name_index((intercept, *names) if design.intercept else names)


def automatic_grid(fit: RidgeFit) -> np.ndarray:
    """0, the chosen k, and even steps in ln k over the range in which the fit changes."""
    values = fit.eigenvalues
    low, high = values[-1] / 100, values[0] * 100
    if 0 < fit.k < np.inf:
        low, high = min(low, fit.k / 10), max(high, fit.k * 10)
    limits = np.finfo(float)
    grid = np.geomspace(max(low, limits.tiny), min(high, limits.max / 2), _GRID_POINTS)
    return np.union1d(grid, [0.0, fit.k if fit.k < np.inf else 0.0])


def path_table(fit: RidgeFit, k: np.ndarray) -> pd.DataFrame:
    path, taken = fit._along(k), ("k", *PATH_STATISTICS)
    statistics = np.concatenate([statistic(path, name) for name in PATH_STATISTICS], axis=1)
    names = [f"coef({name})" if name in taken else name for name in labels(fit.design)]
    return pd.DataFrame(
        np.concatenate([statistics, coefficients(path)[:, 0]], axis=1),
        index=pd.Index(k, name="k"),
        columns=[*PATH_STATISTICS, *names],
    )


def rules_table(fit: RidgeFit) -> pd.DataFrame:
    lost_rows = ""
    try:
        fit.design.rows.check_replay("this rule")
    except InputError as error:
        lost_rows = str(error)

    def apply(name: str) -> tuple[float, str]:
        if name == fit.rule:
            return fit.k, ""
        if RULES[name].needs_rows and lost_rows:
            return np.nan, lost_rows
        choice = choose(fit.spectrum, name, fit.settings, fit.design.rows)
        return float(choice.k[0]), choice.reason[0].partition(". ")[0]

    k, reasons = zip(*map(apply, RULES), strict=True)
    path = fit._along(np.array(k))
    columns = {name: statistic(path, name)[:, 0] for name in ("df", "rss", "gcv", "mse", "max_vif")}
    notes = [reason or _ENDS.get(value, "") for value, reason in zip(k, reasons, strict=True)]
    return pd.DataFrame({"k": k, **columns, "note": notes}, index=pd.Index(RULES, name="rule"))


def iterates(fit: RidgeFit) -> pd.DataFrame:
    spectrum = fit.spectrum
    insist(choose(spectrum, "hoerl_kennard", fit.settings), "hoerl_kennard_improved")
    with np.errstate(all="ignore"):
        k = spectrum.xp.stack(list(hoerl_kennard_iterates(spectrum)))
    path = Path(spectrum, k)
    columns = {name: statistic(path, name)[:, 0] for name in ("variance", "bias2", "mse")}
    table = pd.DataFrame({"k": fit._host(k * spectrum.unit)[:, 0], **columns})
    return table.rename_axis("step")


def canonical(point: Path, rank: int) -> pd.DataFrame:
    spectrum, xp = point.spectrum, point.xp
    least_squares = spectrum.scores[0] * spectrum.y_scale / xp.sqrt(spectrum.values)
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
