"""One model's least squares, from the Factor alone."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from gpusel.backend import NUMPY, Array, Backend
from gpusel.reduction.factor import Factor
from gpusel.search.problem import orthogonalise

# A new row that breaks a dependency of the columns by more than this share has no estimate.
_ESTIMABLE = 1e-6


@dataclass(frozen=True)
class Solution:
    """A fitted model on the standard scale, where no square can overflow.

    Its methods take rows that hold the model's columns, on its back end.
    """

    origin: Array
    centre: Array
    """The columns' means less the origin; apart, the two keep their digits."""
    length: Array
    kept: np.ndarray
    """The positions of the columns that add to the rank. The others are aliased."""
    beta: Array
    """The coefficients of the kept columns at length 1."""
    inverse: Array
    """The inverse of the kept columns' triangle."""
    dependencies: Array
    """(columns, aliased): combinations of standard columns that are 0 in all the fitted rows."""
    y_origin: float
    y_centre: float
    mean_variance: float
    """The variance of the response's mean over σ², or 0 without an intercept."""
    backend: Backend = NUMPY

    def on(self, backend: Backend) -> "Solution":
        moved: dict[str, Any] = {
            field.name: backend.asarray(value)
            for field in fields(self)
            if isinstance(value := getattr(self, field.name), np.ndarray) and field.name != "kept"
        }
        return replace(self, **moved, backend=backend)

    def standardise(self, x: Array) -> Array:
        return ((x - self.origin) - self.centre) / self.length

    def explained(self, z: Array) -> Array:
        """The prediction for standard rows, less the response's origin."""
        return z[:, self.kept] @ self.beta + self.y_centre

    def variance(self, z: Array) -> Array:
        """The variance of that prediction, over σ²."""
        whitened = z[:, self.kept] @ self.inverse
        return (whitened * whitened).sum(axis=1) + self.mean_variance

    def inestimable(self, z: Array) -> Array:
        """Which rows' predictions would depend on the choice of the aliased columns."""
        size = abs(z) @ abs(self.dependencies) + self.mean_variance**0.5
        return (abs(z @ self.dependencies) > _ESTIMABLE * size).any(axis=1)

    def coefficients(self) -> tuple[float, np.ndarray]:
        """The intercept, and the kept columns' coefficients in the data's units."""
        return self.y_origin + self.explained(self.zero)[0], self.beta / self.length[self.kept]

    @property
    def zero(self) -> np.ndarray:
        """The point x = 0 on the standard scale: the prediction there is the intercept."""
        return self.standardise(np.zeros((1, len(self.length))))


def solve_model(factor: Factor, index: np.ndarray, size: int, k: float) -> Solution:
    """Fit some columns of a Factor on the host, with the ridge penalty k, to the given rank."""
    length = factor.x_length[index]
    standard = factor.root[:, index] / np.where(length > 0, length, np.inf)
    response = factor.qty[:, 0]
    if k > 0:
        standard = np.vstack([standard, np.diag(np.sqrt(k) * (length > 0))])
        response = np.concatenate([response, np.zeros(len(index))])
    adds = np.ones(size, dtype=bool) if size == len(index) else orthogonalise(standard, size)[1]
    kept, aliased, rank = np.flatnonzero(adds), np.flatnonzero(~adds), int(adds.sum())

    stacked = np.column_stack([standard[:, kept], response, standard[:, aliased]])
    triangle = np.asarray(np.linalg.qr(stacked, mode="r"))[:rank]
    solved = np.linalg.solve(triangle[:, :rank], np.hstack([triangle[:, rank:], np.eye(rank)]))
    dependencies = np.zeros((len(index), len(aliased)))
    if k == 0:  # a penalty settles every coefficient
        dependencies[kept] = -solved[:, 1 : 1 + len(aliased)]
        dependencies[aliased] = np.eye(len(aliased))

    sum_weights = float(factor.sum_weights)
    # A constant column has no length, so it is measured against its own value.
    fallback = np.sqrt(sum_weights) * np.where(factor.x_mean != 0, abs(factor.x_mean), 1.0)[index]
    return Solution(
        origin=factor.origin[index],
        centre=factor.centre[index],
        length=np.where(length > 0, length, fallback),
        kept=kept,
        beta=solved[:, 0],
        inverse=solved[:, 1 + len(aliased) :],
        dependencies=dependencies,
        y_origin=float(factor.origin[factor.p]),
        y_centre=float(factor.centre[factor.p]),
        mean_variance=factor.intercept / sum_weights,
    )
