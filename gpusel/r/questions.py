"""What R asks of a result besides its attributes and methods, which need no entry here."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

import gpusel
from gpusel.errors import InputError
from gpusel.r import drop_ins, views, wald
from gpusel.r.series import read_order
from gpusel.results.linear.fit import Fit
from gpusel.results.linear_subsets.selection import LinearSelection


def _winners(found: LinearSelection, criteria: list[Any]) -> dict[str, int]:
    """The row of the table that each criterion chooses, of those that this search knows."""
    rows = {}
    for criterion in criteria:
        with suppress(InputError):
            rows[found.problem.scale.name_of(criterion)] = found.best(criterion).row + 1
    return rows


def _average_models(mean: Any) -> dict[str, Any]:
    rows, weights = mean.ranking()
    return {**views.models_table(mean.selection, rows), **weights}


def _diagnostics(fit: Fit) -> dict[str, np.ndarray]:
    names = ("fitted", "residuals", "leverage", "standardized_residuals", "cooks_distance")
    return {name: getattr(fit, name).to_numpy() for name in names}


def _robust(fit: Fit, order: Any = None, **options: Any) -> Fit:
    return fit.robust(**options, **read_order(order, fit.selection.design))


def _curves(fit: Any, kind: str) -> dict[str, Any]:
    curves = fit.curves(kind)
    values = {"k": curves.index.to_numpy(), "values": curves.to_numpy()}
    return {**values, "vif_limit": fit.settings.vif_limit}


def _batch_models(batch: Any) -> dict[str, Any]:
    if not hasattr(batch, "models"):
        raise InputError("Only a batch of searches has models. Use its table, or coef().")
    models = batch.models
    problem = batch.index.get_indexer(models.index) + 1
    return {"problem": problem, "table": models.reset_index(drop=True)}


def _batch_fits(batch: Any) -> Iterator[tuple[int, Any]]:
    """The position and the model of each problem that has one: that in the batch's table."""
    for position, key in enumerate(batch):
        with suppress(InputError):
            result = batch[key]
            if isinstance(result, LinearSelection):
                largest = result.outcome.models.size.max(initial=0)
                result = result.model(largest) if result.k > 0 else result.best(batch.criterion)
            yield position, result


def _batch_fitted(batch: Any, shape: list[int]) -> np.ndarray:
    values = np.full(shape, np.nan)
    for position, fit in _batch_fits(batch):
        fitted = fit.fitted
        values[fitted.index, position % shape[1]] = fitted
    return values


def _batch_predict(
    batch: Any, new: Any, groups: np.ndarray, responses: int, unseen: str
) -> np.ndarray:
    """`groups` has each new row's group, counting from 1."""
    values = np.full((len(groups), responses), np.nan)
    rows_of = pd.Series(groups).groupby(groups).indices
    for position, fit in _batch_fits(batch):
        group, response = divmod(position, responses)
        if (rows := rows_of.get(group + 1)) is not None:
            own = {
                name: new[name][rows]
                for name in ("x", "offset", "unseen")
                if new.get(name) is not None
            }
            values[rows, response] = fit.predict({"offset": None, **new, **own}, unseen=unseen)
    return values


def _at_k(fit: Any, k: float | str) -> Any:
    """The same ridge regression, or those of several responses, at another k."""
    options = {"scale": fit.spectrum.scale, "grid": fit.grid, **vars(fit.settings)}
    if getattr(fit.design, "labels", None) is not None:
        options["folds"] = fit.design.labels
    other = gpusel.ridge(fit.design, k=k, **options)
    return other if type(other) is type(fit) else other[fit.response]


QUESTIONS: dict[str, Callable[..., Any]] = {
    "selection_table": views.models_table,
    "average_models": _average_models,
    "winners": _winners,
    "path_table": lambda fit: fit.path.reset_index(),
    "diagnostics": _diagnostics,
    "curves": _curves,
    "robust": _robust,
    "item": lambda results, key: results[key],
    "batch_models": _batch_models,
    "batch_coef": lambda batch: batch.coef.reset_index(drop=True),
    "batch_fitted": _batch_fitted,
    "batch_predict": _batch_predict,
    "at_k": _at_k,
    "wald_tests": wald.wald_tests,
    "leaps_path": drop_ins.whole_path,
    "leaps_models": drop_ins.leaps_models,
    "leaps_statistics": drop_ins.leaps_statistics,
}
