"""One model at its greatest likelihood: first with its rows, and then as sums over them.

There a model is the weighted least-squares fit of its working response, in which each row weighs
as much as its variance. So the Factor under those weights holds the information matrix, and the
code of least squares gives standard errors, leverages and sandwiches from it.
"""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from gpusel.backend import NUMPY
from gpusel.blas import serial_blas
from gpusel.glm.arrays import standard_columns
from gpusel.glm.families import Family
from gpusel.glm.fitting import GlmSolution, fit_columns
from gpusel.glm.profile import StandardFit
from gpusel.glm.responses import as_glm_rows
from gpusel.glm.rows import GlmRows
from gpusel.glm.separation import Separation, find_separation
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.rows import Block, join_blocks
from gpusel.pieces import slices
from gpusel.reduction.blocks import reduce_block
from gpusel.reduction.columns import among_columns, of_columns
from gpusel.reduction.factor import Factor
from gpusel.reduction.solutions import Solution
from gpusel.results.linear.row_statistics import map_slabs, slabs

_SLAB_ROWS = 2048


class Maximum(NamedTuple):
    """What a model knows without its rows."""

    finite: np.ndarray
    """The coefficients of any intercept and of the columns that are not aliased.

    Under separation, they fit the other rows.
    """
    pearson: float
    information: Factor
    """That of the model's columns under the working weights. The design's other columns are 0."""
    informed_size: int
    """The rank of those columns, which separation lowers."""
    n_separated: int


def rows_of(design: Design, columns: np.ndarray) -> GlmRows:
    """A copy of some columns of all the rows."""
    design.rows.check_replay("a new fit, profile or residual")
    return as_glm_rows(join_blocks(map_slabs(design, columns, lambda slab: slab)))


@dataclass(frozen=True)
class FittedRows:
    """A model's rows, and their fit."""

    rows: GlmRows
    """With all the model's columns."""
    family: Family
    factor: Factor
    """The search's, of all the design's columns."""
    columns: np.ndarray
    """Where the model's columns are among those."""
    span: Solution
    """Least squares on the same columns, which says which of them are aliased."""

    @cached_property
    def solution(self) -> GlmSolution:
        """The maximum-likelihood fit of the columns that are not aliased."""
        kept = self.span.kept
        return fit_columns(self.rows, kept, self.family, self.factor.intercept, len(kept))

    @cached_property
    def variances(self) -> np.ndarray:
        """Each row's variance at its fitted mean, for a prior weight of 1.

        It is 0 for the rows that are separated or have the weight 0.
        """
        # A link of -inf has the mean 0, and so the variance 0.
        predictor = np.where(self.rows.prior > 0, self.solution.predictor, -np.inf)
        if self.family.is_binomial:  # 1 - μ would lose its digits
            return self.family.mean(predictor) * self.family.mean(-predictor)
        return self.family.mean(predictor)

    @property
    def working_weights(self) -> np.ndarray:
        return self.rows.prior * self.variances

    @property
    def pearson_residuals(self) -> np.ndarray:
        """Each residual over its standard deviation; 0 if its row is separated or weightless."""
        y = self.rows.y
        predictor = self.solution.predictor
        means = self.family.mean(predictor)
        residuals = y - means
        if self.family.is_binomial:
            # This is y - μ, written so that a mean near 1 loses no digits.
            residuals = y * self.family.mean(-predictor) - (1 - y) * means
        has_variance = self.variances > 0
        precisions = self.rows.prior / np.where(has_variance, self.variances, 1.0)
        return np.where(has_variance, residuals, 0.0) * np.sqrt(precisions)

    def standard_columns(self) -> np.ndarray:
        """(q, padded rows): any intercept and the kept columns, as `standard_rows` makes them."""
        own = of_columns(self.factor, self.columns)
        columns = standard_columns(self.rows.counted().x, self.span.kept, own)
        # `typical` is the magnitude of a standard column's cell, so the cells become about 1.
        columns[int(self.factor.intercept) :] /= self.span.typical
        return columns

    @cached_property
    def separation(self) -> Separation:
        """The directions in which the coefficients can go to infinity, if any row is separated.

        They are in the coordinates of `standard_rows`, and come from the rows of positive weight.
        """
        counts = self.rows.prior > 0
        is_separated = self.solution.separated[counts]
        if not is_separated.any():
            return Separation.none(self.rows.n, len(self.solution.finite))
        # +1 or -1 for a row whose link goes to that infinity, and 0 for the others.
        sides = np.where(is_separated, np.sign(self.solution.predictor[counts]), 0.0)
        # The most rounding in any kept column, below which a row cannot be told to lie on a side.
        noise = self.span.noise[self.span.kept].max(initial=0.0)
        return find_separation(self.standard_columns()[:, : self.rows.n].T, sides, noise)

    @serial_blas()
    def standard_fit(self) -> StandardFit:
        """The fit in the coordinates of `standard_rows`, from which a profile likelihood starts.

        Its covariance covers only the directions that separation leaves determined.
        """
        columns = self.standard_columns()
        weights = self.working_weights[self.rows.prior > 0]
        triangle = _weighted_triangle(columns[:, : len(weights)].T, np.sqrt(weights))
        # Its columns span the directions in which the rows that are not separated fix the
        # coefficients.
        determined = self.separation.determined
        root = determined @ np.linalg.pinv(triangle @ determined)
        to_columns = from_standard(self.span, self.factor.intercept)
        return StandardFit(
            columns=columns,
            rows=self.rows.counted(),
            family=self.family,
            coefficients=np.linalg.solve(to_columns, self.solution.finite),
            covariance=root @ root.T,
            deviance=self.solution.deviance,
        )

    @serial_blas()
    def maximum(self) -> Maximum:
        """The sums that give this fit's coefficients and standard errors without its rows."""
        solution = self.solution
        # The number of directions that stay determined, with any intercept's.
        rank = self.separation.determined.shape[1]
        return Maximum(
            finite=solution.finite,
            pearson=solution.pearson,
            information=among_columns(self._information(), self.columns, self.factor.p, 0.0),
            informed_size=max(rank - self.factor.intercept, 0),
            n_separated=int(solution.separated.sum()),
        )

    def _information(self) -> Factor:
        """The Factor of the model's columns under the working weights: the information's root.

        Its response is the linear predictor, so it holds no sum of the real responses.
        """
        weights = self.working_weights
        if not weights.any():  # all rows are separated, so no coefficient has an error
            return of_columns(self.factor, self.columns)
        # A separated row's link is infinite, and its weight of 0 times that would be NaN.
        predictor = np.where(weights > 0, self.solution.predictor, 0.0)
        if self.rows.offset is not None:
            predictor -= self.rows.offset
        block = Block(self.rows.x, predictor[:, None], weights)
        parts = slabs(block, np.arange(len(self.columns)), NUMPY)
        factors = (reduce_block(part, self.factor.intercept, NUMPY) for part in parts)
        # Separated rows have no weight here, but still count among the model's rows.
        return replace(reduce(Factor.merge, factors), n=self.factor.n)


def standard_rows(span: Solution, x: np.ndarray, intercept: bool) -> np.ndarray:
    """(rows, q): any intercept and the kept columns of x, scaled to cells of about size 1.

    `x` has all of a model's columns. `span` is their least-squares Solution, which knows their
    means and lengths, and which of them are aliased.
    """
    z = span.standardise(x)[:, span.kept] / span.typical
    return np.column_stack([np.ones((len(x), int(intercept))), z])


def from_standard(span: Solution, intercept: bool) -> np.ndarray:
    """(q, q): it takes coefficients of `standard_rows` to those of the columns themselves."""
    n_intercepts = int(intercept)
    matrix = np.diag(np.r_[np.ones(n_intercepts), 1 / (span.length[span.kept] * span.typical)])
    if intercept:
        # The intercept is the link at x = 0.
        matrix[0] = standard_rows(span, np.zeros((1, len(span.length))), intercept)[0]
    return matrix


def _weighted_triangle(z: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """The triangle R with R'R = z'Wz, by a QR of z, (rows, columns), under the row weights W.

    `roots`, of shape (rows,), has the weights' square roots. Under the working weights, R'R is a
    fit's information. The rows are taken a slab at a time, so z is never copied whole.
    """
    triangle = z[:0]
    # Each slab is merged with the triangle, so it must be several times as tall to be worth a QR.
    height = max(_SLAB_ROWS, 4 * z.shape[1])
    for rows in slices(len(z), height):
        triangle = np.linalg.qr(np.vstack([triangle, z[rows] * roots[rows, None]]), mode="r")
    return triangle
