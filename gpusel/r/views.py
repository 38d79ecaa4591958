"""What the R package is told of each kind of result. Nothing here computes a new statistic."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpusel.criteria import STATISTICS, statistic
from gpusel.errors import InputError, whole_number
from gpusel.r.stepwise import whole_path
from gpusel.results import wording
from gpusel.results.fit import Fit
from gpusel.results.selection import Selection

MOST_MODELS_AT_ONCE = 2048
"""A larger table is made only when R asks for it, as in Python."""


def _attributes(result: Any, *names: str) -> dict[str, Any]:
    return {name: getattr(result, name) for name in names}


def _sentences(result: Any) -> list[str]:
    """What Python prints besides tables."""
    return [part for part in result._parts() if isinstance(part, str) and part]


def _selection(found: Selection) -> dict[str, Any]:
    small = len(found.outcome.rank) <= MOST_MODELS_AT_ONCE
    leaders = np.unique(found.outcome.models.size, return_index=True)[1]
    return {
        "kind": "selection",
        "table": _table(found) if small else None,
        "leaders": None if small else _table(found, leaders),
        **_attributes(found, "status", "n", "n_dropped", "aliased", "candidates"),
        "n_models": getattr(found, "n_models", None),
        "criterion": found.goal.criterion,
        "k": found.problem.k,
        "title": found._title(),
        "notes": [note for note in wording.selection_notes(found) if note],
    }


def _table(found: Selection, rows: Any = slice(None)) -> dict[str, Any]:
    """The table's columns. R names the terms, from a matrix of models by candidates."""
    widths = [len(term.names) for term in found.problem.terms.items]
    which = np.repeat(found.outcome.models.members[rows], widths, axis=1)
    return {**found._columns(rows), "terms": which}


def _fit(fit: Fit) -> dict[str, Any]:
    return {
        "kind": "fit",
        "table": fit.table,
        **_attributes(fit, "terms", "size", "q", "n", "n_dropped", "df_residual", "sigma", "rss"),
        **_attributes(fit, *STATISTICS, "k", "status", "criterion"),
        "columns": _columns(fit),
        "notes": list(filter(None, wording._fit_notes(fit))),
    }


def _columns(fit: Fit) -> np.ndarray:
    """Where the model's columns are in R's matrix, counting from 1."""
    design: Any = fit.selection.design
    return fit._columns + design.skipped + 1


def _average(mean: Any) -> dict[str, Any]:
    title, *notes = _sentences(mean)
    parts = _attributes(mean, "table", "inclusion", "criterion")
    return {"kind": "average", **parts, "title": title, "notes": notes}


def _ridge(fit: Any) -> dict[str, Any]:
    from gpusel.results import ridge_wording

    return {
        "kind": "ridge",
        "coefficients": fit.coef,
        **_attributes(fit, "k", "rule", "df", "rss", "r2", "gcv", "n", "n_dropped", "rank"),
        "title": list(ridge_wording._heading(fit)),
        "notes": list(ridge_wording._notes(fit)),
    }


def _ridges(fits: Any) -> dict[str, Any]:
    parts = _attributes(fits, "k", "rule", "table", "n", "n_dropped")
    return {"kind": "ridges", "coefficients": fits.coef, **parts, "title": next(fits._parts())}


def _batch(batch: Any) -> dict[str, Any]:
    title, *notes = _sentences(batch)
    return {
        "kind": "batch",
        "table": batch.table.reset_index(drop=True),
        "shown": batch._shown(),
        "title": title,
        "notes": [note for note in notes if not note.startswith("`")],  # Python's attributes
    }


def _cross_validation(found: Any) -> dict[str, Any]:
    title, _, *notes = _sentences(found)  # R says in its own words which size is chosen
    terms = [found.model(size).terms for size in found.sizes.tolist()]
    errors = found.errors
    return {
        "kind": "cv",
        "table": found.table.assign(terms=terms),
        "errors": errors if errors.index.dtype.kind != "i" else errors.reset_index(drop=True),
        **_attributes(found, "size_min", "size_1se", "n", "n_dropped", "status"),
        "title": title,
        "notes": notes,
    }


def _stability(found: Any) -> dict[str, Any]:
    title, *notes = _sentences(found)
    parts = _attributes(found, "inclusion", "table", "models", "n", "n_dropped", "status")
    return {"kind": "stability", **parts, "title": title, "notes": notes}


VIEWS: dict[str, Callable[[Any], dict[str, Any]]] = {
    "Selection": _selection,
    "AllSubsets": _selection,
    "Fit": _fit,
    "Average": _average,
    "RidgeFit": _ridge,
    "RidgeFits": _ridges,
    "SearchBatch": _batch,
    "RidgeBatch": _batch,
    "CrossValidation": _cross_validation,
    "Stability": _stability,
}


def _winners(found: Selection, criteria: list[Any]) -> dict[str, int]:
    """The row of the table that each criterion chooses, of those that this search knows."""
    rows = {}
    for criterion in criteria:
        with suppress(InputError):
            rows[wording.criterion_name(criterion)] = found.best(criterion).row + 1
    return rows


def _diagnostics(fit: Fit) -> dict[str, np.ndarray]:
    names = ("fitted", "residuals", "leverage", "standardized_residuals", "cooks_distance")
    return {name: getattr(fit, name).to_numpy() for name in names}


def _curves(fit: Any, kind: str) -> dict[str, Any]:
    """What a ridge plot shows, over the positive values of k in the fit's path."""
    from gpusel.results import ridge_tables

    k = np.unique(ridge_tables.automatic_grid(fit) if fit.grid is None else fit.grid)
    k = k[(k > 0) & (k < np.inf)]
    path = fit._along(k)
    if kind in ("trace", "vif"):
        values = fit._host(path.standard_coef if kind == "trace" else path.vif)[:, 0]
    elif kind == "loocv":
        values = fit._press(k)[:, None] / fit.n
    else:
        names = ("mse", "variance", "bias2") if kind == "mse" else ("gcv",)
        values = np.hstack([ridge_tables.statistic(path, name) for name in names])
    return {"k": k, "values": values, "vif_limit": fit.settings.vif_limit}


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
            if isinstance(result, Selection) and result.problem.k > 0:
                result = result.model(result.outcome.models.size.max())
            yield (
                position,
                result.best(batch.criterion) if isinstance(result, Selection) else result,
            )


def _batch_fitted(batch: Any, shape: list[int]) -> np.ndarray:
    values = np.full(shape, np.nan)
    for position, fit in _batch_fits(batch):
        fitted = fit.fitted
        values[fitted.index, position % shape[1]] = fitted
    return values


def _batch_predict(batch: Any, new: Any, groups: np.ndarray, responses: int) -> np.ndarray:
    """`groups` has each new row's group, counting from 1."""
    values = np.full((len(groups), responses), np.nan)
    rows_of = pd.Series(groups).groupby(groups).indices
    for position, fit in _batch_fits(batch):
        group, response = divmod(position, responses)
        if (rows := rows_of.get(group + 1)) is not None:
            own = {name: new[name][rows] for name in ("x", "offset") if new.get(name) is not None}
            values[rows, response] = fit.predict({"offset": None, **new, **own})
    return values


def _at_k(fit: Any, k: float | str) -> Any:
    """The same ridge regression, or those of several responses, at another k."""
    from gpusel.api.ridge import ridge

    options = {"scale": fit.spectrum.scale, "grid": fit.grid, **vars(fit.settings)}
    other = ridge(fit.design, k=k, **options)
    return other if type(other) is type(fit) else other[fit.response]


def _leaps_models(found: Selection, rows: np.ndarray, vcov: bool) -> list[dict[str, Any]]:
    fits = [Fit(found, row - 1) for row in rows.tolist()]
    return [
        {
            "coef": fit._estimates,
            "columns": _columns(fit),
            "vcov": fit.vcov.to_numpy() if vcov else None,
        }
        for fit in fits
    ]


def leaps_search(found: Selection) -> dict[str, Any]:
    outcome = found.outcome
    return {
        "members": outcome.models.members,
        "size": outcome.models.size,
        "rank": outcome.rank,
        "statistics": _leaps_statistics(found),
        **_attributes(found, "status", "n", "aliased"),
    }


def _leaps_statistics(found: Selection, df: Any = None) -> dict[str, Any]:
    """The statistics of leaps' summary. With `df`, as if there were that many to begin with."""
    sample, models, rank = found.problem.sample, found.outcome.models, found.problem.rank
    rss, full_rss = models.rss * sample.tss, sample.sigma2 * sample.df(rank)
    if df is not None:
        sample = replace(sample, n=whole_number("df", df, 1) + sample.intercept)
        sample = replace(sample, sigma2=full_rss / sample.df(rank))
    return {
        "rsq": statistic("r2", rss, models.size, sample),
        "rss": rss,
        "adjr2": statistic("adj_r2", rss, models.size, sample),
        "cp": statistic("cp", rss, models.size, sample),
        "bic": statistic(np.log(sample.n), models.rss, models.size, sample),
        "nullrss": sample.tss,
        "sserr": float(full_rss),
    }


QUESTIONS: dict[str, Callable[..., Any]] = {
    "selection_table": _table,
    "winners": _winners,
    "path_table": lambda fit: fit.path.reset_index(),
    "diagnostics": _diagnostics,
    "curves": _curves,
    "item": lambda results, key: results[key],
    "batch_models": _batch_models,
    "batch_coef": lambda batch: batch.coef.reset_index(drop=True),
    "batch_fitted": _batch_fitted,
    "batch_predict": _batch_predict,
    "at_k": _at_k,
    "leaps_path": whole_path,
    "leaps_models": _leaps_models,
    "leaps_statistics": _leaps_statistics,
}
