"""A model's rows, weighted and whitened so that their errors are independent and equal."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpusel.backend import Backend
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.rows import Block
from gpusel.reduction.factor import Factor
from gpusel.reduction.solutions import Solution
from gpusel.results.linear.row_statistics import map_slabs
from gpusel.rounding import FULL_LEVERAGE


class Model(NamedTuple):
    """A least-squares fit, as a pass over its rows needs it."""

    design: Design
    factor: Factor
    columns: np.ndarray
    solution: Solution

    def whitening(self, counted: np.ndarray) -> Any:
        """That of the rows of positive weight, or None if the errors are independent."""
        correlation = self.design.correlation
        if self.factor.ar1 is None:
            return correlation
        from gpusel.inputs.design.correlation import Autoregression

        return Autoregression(self.factor.ar1, self.design.timeline().take(counted))

    def rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Orthonormal columns that span the model, then the residuals; and which rows count."""
        function = partial(of_slab, self.solution, self.design.backend)
        parts = map_slabs(self.design, self.columns, function)
        rows, counted = map(np.concatenate, zip(*parts, strict=True))
        whitening = self.whitening(counted)
        return rows if whitening is None else whitening.whiten(rows), counted


def basis(solution: Solution, z: np.ndarray) -> np.ndarray:
    """Standard rows in the coordinates of `Model.rows`. Without an intercept, the first is 0."""
    constant = np.full(len(z), solution.mean_variance**0.5)
    return np.column_stack([constant, z[:, solution.kept] @ solution.inverse])


def of_slab(solution: Solution, backend: Backend, slab: Block) -> tuple[np.ndarray, np.ndarray]:
    """A part of `Model.rows`, before any whitening."""
    z = solution.standardise(backend.to_host(slab.x))
    residual = (backend.to_host(slab.target[:, 0]) - solution.y_origin) - solution.explained(z)
    weights = np.ones(len(z)) if slab.weights is None else backend.to_host(slab.weights)
    rows = np.column_stack([basis(solution, z), residual]) * np.sqrt(weights)[:, None]
    return rows[weights > 0], weights > 0


def deletions(model: Model) -> np.ndarray:
    """Each row's leverage and scaled residual under GLS, as leaving it out would show them.

    Row i of V⁻¹z, over the root of V⁻¹'s diagonal, is what all the other rows do not predict of
    it. For independent rows that is the weighted row, so the usual formulas apply to it.
    """
    rows, counted = model.rows()
    whitening, found = model.whitening(counted), np.zeros((2, len(counted)))
    rows = whitening.whiten(rows, transposed=True) / np.sqrt(whitening.precisions())[:, None]
    leverage = (rows[:, :-1] ** 2).sum(axis=1)
    found[:, counted] = np.where(leverage > FULL_LEVERAGE, 1.0, leverage), rows[:, -1]
    return found


def durbin_watson(model: Model) -> float:
    """The squared differences of neighbouring residuals, over the squared residuals."""
    rows, counted = model.rows()
    scaled = rows[:, -1] / abs(rows[:, -1]).max()
    differences = np.diff(scaled)
    if model.factor.ar1 is not None:
        timeline = model.design.timeline().take(counted)
        differences = np.diff(scaled[timeline.order])[np.isfinite(timeline.distances())]
    return float((differences @ differences) / (scaled @ scaled))
