"""What R asks of a result besides its attributes and methods, which need no entry here."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

import gpusel
from gpusel.criteria import Criterion
from gpusel.errors import InputError
from gpusel.r import batches, drop_ins, views, wald
from gpusel.r.requests import RowOrder
from gpusel.r.series import read_order
from gpusel.r.views import Components
from gpusel.results.subsets.selection import Selection

if TYPE_CHECKING:
    from gpusel.resampling.cross_validation import CrossValidation
    from gpusel.results.average.average import Average
    from gpusel.results.glm.fit import GlmFit
    from gpusel.results.linear.fit import Fit
    from gpusel.results.ridge.fit import RidgeFit
    from gpusel.results.ridge.fits import RidgeFits

_DIAGNOSTICS = ("fitted", "residuals", "leverage", "standardized_residuals", "cooks_distance")


def _winners(found: Selection[Any, Any], criteria: list[Criterion]) -> dict[str, int]:
    """By each criterion's name, the row of the table that it chooses, counting from 1.

    A criterion by which this search cannot choose is left out.
    """
    rows = {}
    for criterion in criteria:
        with suppress(InputError):
            rows[found.problem.scale.name_of(criterion)] = found.best(criterion).row + 1
    return rows


def _average_models(mean: Average) -> Components:
    """The columns of an average's table of models, heaviest first, with each one's weight."""
    rows, weights = mean.ranking()
    return {**views.models_table(mean.selection, rows), **weights}


def _diagnostics(fit: Fit | GlmFit) -> dict[str, np.ndarray]:
    """A value for each fitted row, under each of the names that R's plots read."""
    names = list(_DIAGNOSTICS)
    if fit.selection.design.family is not None:
        names.append("pearson_residuals")
    return {name: getattr(fit, name).to_numpy() for name in names}


def _robust(fit: Fit | GlmFit, order: RowOrder | None = None, **options: Any) -> Fit | GlmFit:
    """The fit with robust standard errors. `options` has the keywords of its `robust`.

    `order` has the rows' times and series as R sends them, for errors that are correlated in time.
    """
    return fit.robust(**options, **read_order(order, fit.selection.design))


def _calibration(fit: GlmFit) -> dict[str, np.ndarray]:
    """For R's calibration plot: each risk group's predicted and observed share, and its trials."""
    predicted, observed, trials = fit._calibration()
    return {"predicted": predicted, "observed": observed, "trials": trials}


def _held_out(found: CrossValidation) -> dict[str, np.ndarray]:
    """The observed responses of a cross-validation, and their predictions when held out.

    `predicted` is (rows held out, sizes), and `rows` has their places in R's matrix, from 1.
    """
    predictions = found.predictions
    return {
        "rows": predictions.index.to_numpy() + 1,
        "observed": found.observed.to_numpy(),
        "predicted": predictions.to_numpy(),
    }


def _curves(fit: RidgeFit, kind: str) -> Components:
    """What R needs to draw a ridge plot of this `kind`, such as "trace".

    `values` is (k, curves), and `vif_limit` is for the line across a plot of the VIFs.
    """
    curves = fit.curves(kind)
    return {
        "k": curves.index.to_numpy(),
        "values": curves.to_numpy(),
        "vif_limit": fit.settings.vif_limit,
    }


def _at_k(fit: Any, k: float | str) -> RidgeFit | RidgeFits:
    """The same ridge regression, or those of several responses, at another k or by another rule.

    `fit` is a RidgeFit or a RidgeFits, whose settings and folds are kept. One response's fit may
    have the design of several, so that response is then picked out of the new result.
    """
    # The keywords of `ridge` that made this fit, so that only k changes.
    options = {"scale": fit.spectrum.scale, "grid": fit.grid, **vars(fit.settings)}
    if getattr(fit.design, "labels", None) is not None:
        options["folds"] = fit.design.labels
    other: Any = gpusel.ridge(fit.design, k=k, **options)
    is_one_of_several = type(other) is not type(fit)
    return other[fit.response] if is_one_of_several else other


QUESTIONS: dict[str, Callable[..., Any]] = {
    "selection_table": views.models_table,
    "average_models": _average_models,
    "winners": _winners,
    "path_table": lambda fit: fit.path.reset_index(),
    "diagnostics": _diagnostics,
    "roc": lambda fit: fit._roc()._asdict(),
    "calibration": _calibration,
    "held_out": _held_out,
    "curves": _curves,
    "robust": _robust,
    "item": lambda results, key: results[key],
    "batch_models": batches.models,
    "batch_coef": batches.coefficients,
    "batch_fitted": batches.fitted,
    "batch_predict": batches.predict,
    "at_k": _at_k,
    "wald_tests": wald.wald_tests,
    "leaps_path": drop_ins.whole_path,
    "leaps_models": drop_ins.leaps_models,
    "leaps_statistics": drop_ins.leaps_statistics,
}
