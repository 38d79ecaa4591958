"""The rows of a fit as `linear.robust` reads them, for the sandwich of the working response."""

from typing import NamedTuple

import numpy as np

from gpusel.inputs.design.design import Design
from gpusel.reduction.factor import Factor
from gpusel.reduction.solutions import Solution
from gpusel.results.glm.maximum import FittedRows
from gpusel.results.linear.whitened import basis


class WorkingModel(NamedTuple):
    """The weighted least-squares problem of a fit's last step, as a `robust.WeightedModel`."""

    design: Design
    factor: Factor
    """Under the working weights."""
    solution: Solution
    """Least squares on that."""
    fitted: FittedRows

    def rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows that robust errors are made from, and a mask of those with positive weight.

        Each has the model's orthonormal columns under the working weights, and then Pearson's
        residual.
        """
        fitted = self.fitted
        columns = basis(self.solution, self.solution.standardise(fitted.rows.x))
        columns *= np.sqrt(fitted.working_weights)[:, None]
        counts = fitted.rows.prior > 0
        return np.column_stack([columns, fitted.pearson_residuals])[counts], counts
