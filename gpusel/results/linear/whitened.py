"""A model's rows, weighted and whitened so that their errors are independent and equal."""

from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from gpusel.backend import Backend
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.rows import Block
from gpusel.reduction.factor import Factor
from gpusel.reduction.solutions import Solution
from gpusel.results.linear.row_statistics import map_slabs
from gpusel.rounding import FULL_LEVERAGE

if TYPE_CHECKING:
    from gpusel.inputs.design.correlation import Autoregression, GivenCovariance

Whitening: TypeAlias = "Autoregression | GivenCovariance"


class LeastSquares(NamedTuple):
    """The numbers of one least-squares model, for passes over its rows and for its tests."""

    design: Design
    factor: Factor
    """On the host."""
    columns: np.ndarray
    """The model's, among the design's."""
    solution: Solution

    def whitening(self, counted: np.ndarray) -> "Whitening | None":
        """What makes the errors of the `counted` rows independent, or None if they are already.

        `counted` is a mask of the rows with positive weight.
        """
        if self.factor.ar1 is None:
            return self.design.correlation
        from gpusel.inputs.design.correlation import Autoregression

        return Autoregression(self.factor.ar1, self.design.timeline().take(counted))

    def rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The whitened rows of positive weight, and a mark on each row that is among them.

        Their 1 + rank first columns are orthonormal and span the model. The last has the residuals.
        """
        function = partial(of_slab, self.solution, self.design.backend)
        parts = map_slabs(self.design, self.columns, function)
        rows, counted = map(np.concatenate, zip(*parts, strict=True))
        whitening = self.whitening(counted)
        if whitening is not None:
            rows = whitening.whiten(rows)
        return rows, counted


def basis(solution: Solution, z: np.ndarray) -> np.ndarray:
    """(rows, 1 + rank): the standard rows z, along the model's orthonormal columns.

    The first column belongs to the intercept, and is 0 if there is none.
    """
    # `mean_variance` is 1 over the sum of the weights, so under those this column has the length 1.
    constant = np.full(len(z), solution.mean_variance**0.5)
    return np.column_stack([constant, z[:, solution.kept] @ solution.inverse])


def of_slab(solution: Solution, backend: Backend, slab: Block) -> tuple[np.ndarray, np.ndarray]:
    """One slab's part of `LeastSquares.rows`, weighted but not yet whitened.

    It gives the rows of positive weight, with their residuals last, and a mask of which rows those
    are.
    """
    z = solution.standardise(backend.to_host(slab.x))
    residual = (backend.to_host(slab.target[:, 0]) - solution.y_origin) - solution.explained(z)
    weights = np.ones(len(z)) if slab.weights is None else backend.to_host(slab.weights)
    rows = np.column_stack([basis(solution, z), residual]) * np.sqrt(weights)[:, None]
    counted = weights > 0
    return rows[counted], counted


def deletions(model: LeastSquares) -> tuple[np.ndarray, np.ndarray]:
    """Each row's leverage and scaled residual under GLS, as leaving it out would show them.

    Row i of V⁻¹z, over the root of V⁻¹'s diagonal, is what all the other rows do not predict of
    it. For independent rows that is the weighted row, so the usual formulas apply to it.
    """
    rows, counted = model.rows()
    whitening = model.whitening(counted)
    assert whitening is not None
    rows = whitening.whiten(rows, transposed=True) / np.sqrt(whitening.precisions())[:, None]
    leverage = np.zeros(len(counted))
    # The last column has the residuals, and the others span the model.
    leverage[counted] = (rows[:, :-1] ** 2).sum(axis=1)
    leverage[leverage > FULL_LEVERAGE] = 1.0
    scaled = np.zeros(len(counted))
    scaled[counted] = rows[:, -1]
    return leverage, scaled


def durbin_watson(model: LeastSquares) -> float:
    """The squared differences of neighbouring residuals, over the squared residuals.

    With AR(1) errors, the neighbours are those in time, and within one series.
    """
    rows, counted = model.rows()
    residuals = rows[:, -1] / abs(rows[:, -1]).max()  # so that no square overflows
    if model.factor.ar1 is None:
        differences = np.diff(residuals)
    else:
        timeline = model.design.timeline().take(counted)
        # The distance from the end of one series to the start of the next is infinite.
        in_one_series = np.isfinite(timeline.distances())
        differences = np.diff(residuals[timeline.order])[in_one_series]
    return float((differences @ differences) / (residuals @ residuals))
