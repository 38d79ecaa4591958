"""The coefficients and covariances of many models at once, as each one's GlmFit has them.

Only regular models are fitted here: those that are not separated, and whose columns are clearly
independent. Arrays have a place for any intercept and for each column of the terms in use, with 0
where a model lacks one. They refer to standard columns until `recoding` turns them.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpusel.glm.arrays import first_coefficients, fit_models, make_data, standard_columns
from gpusel.glm.families import Family
from gpusel.glm.rows import GlmRows, merge_equal_rows
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.shift import Shift
from gpusel.parallel import thread_count, thread_map
from gpusel.pieces import cut
from gpusel.reduction.columns import of_columns
from gpusel.reduction.factor import Factor
from gpusel.results.glm.maximum import rows_of

_FEWEST_IN_BLOCK = 8  # models, which share the cost of a pass over the rows
# The information is inverted as it stands, which loses about the digits of the largest VIF.
_MOST_VIF = 1e6


class Covariances(NamedTuple):
    """Those of a block of models."""

    models: slice
    matrices: np.ndarray
    """(models, q, q): the inverse information."""
    is_accurate: np.ndarray
    """(models,): False where the columns are so nearly dependent that only a GlmFit will do."""


class ManyFits:
    """`members` is (models, terms). `terms` lists those in use, in the coefficients' order."""

    def __init__(
        self, design: Design, factor: Factor, family: Family, terms: list[int], members: np.ndarray
    ) -> None:
        """Fit every model, in blocks on several threads, and keep their `coefficients`."""
        self._family = family
        # The number of intercepts, 0 or 1, which come before the columns.
        self._lead = int(design.intercept)
        self._columns = np.array(design.terms.columns(terms), dtype=np.intp)
        self._factor = of_columns(factor, self._columns)
        self._rows = rows_of(design, self._columns).counted()
        widths = [len(design.terms.items[term].columns) for term in terms]
        self.held = np.ones((len(members), self._lead + len(self._columns)), dtype=bool)
        """(models, q): which coefficients each model has."""
        self.held[:, self._lead :] = members[:, terms].repeat(widths, axis=1)

        # Equal rows are merged into one of their joint weight, which gives the same fits for less
        # work.
        self._merged, _ = merge_equal_rows(self._rows, family)
        # No regular model holds a constant column, and the kernel takes none.
        (varying,) = self._factor.x_length.nonzero()
        # The places of the coefficients that the kernel fits: any intercept, and the varying
        # columns.
        self._fitted = np.r_[: self._lead, self._lead + varying]
        columns = standard_columns(self._merged.x, varying, self._factor)
        self._data, scales = make_data(columns, np.ones(len(varying)), self._merged, family)
        # What the kernel's data divides each standard column by, and 1 for a column that it lacks.
        self._scales = np.ones(self.held.shape[1])
        self._scales[self._fitted] = scales
        self._start = first_coefficients(self._data, self._merged, family, design.intercept)

        self.coefficients = np.zeros(self.held.shape)
        """(models, q)"""
        blocks = self._blocks(len(self._merged.y))
        for block, found in zip(
            blocks, thread_map(self._fit, blocks, thread_count(None)), strict=True
        ):
            self.coefficients[block, self._fitted] = found

    def standardise(self, x: np.ndarray) -> np.ndarray:
        """(rows, q): any intercept and the standard columns, for rows x of the columns in use."""
        factor = self._factor
        p = len(self._columns)
        # The mean is `origin` plus `centre`, which are taken off in turn to keep the digits.
        z = ((x - factor.origin[:p]) - factor.centre[:p]) / factor.x_scale
        return np.column_stack([np.ones((len(x), self._lead)), z]) / self._scales

    def recoding(self, shift: Shift | None) -> np.ndarray:
        """(q, q): the matrix that turns standard coefficients into those in the data's units.

        `shift` gives the origins that the caller wants them about.
        """
        slopes = 1 / (self._factor.x_scale * self._scales[self._lead :])
        matrix = np.diag(np.r_[np.ones(self._lead), slopes])
        if self._lead:
            # The intercept is the link at x = 0.
            matrix[0] = self.standardise(np.zeros((1, len(slopes))))[0]
        return matrix if shift is None else shift.restore(self._columns.tolist(), matrix)

    def covariances(self) -> Iterator[Covariances]:
        """Each model's covariance matrix for a dispersion of 1, a block of models at a time."""
        rows = self._merged
        z = self.standardise(rows.x)
        q = z.shape[1]
        # A model needs a weight for each row, and a q by q matrix.
        for block in self._blocks(max(len(z), q * q)):
            held = self.held[block]
            weights = rows.prior * self._variances(self._links(block, z, rows))
            are_both_held = held[:, :, None] & held[:, None, :]
            # The identity fills the places of the columns that a model lacks, so that one call
            # inverts them all.
            information = np.where(are_both_held, _cross_products(z, weights), np.eye(q))
            inverse = np.linalg.inv(information + _rounding_of(information))
            # A column's VIF is its diagonal cell in the information times that in the inverse.
            vifs = np.einsum("mjj,mjj->mj", information, inverse)
            is_accurate = ((vifs > 0) & (vifs < _MOST_VIF)).all(axis=1)
            yield Covariances(block, inverse * are_both_held, is_accurate)

    def pearson(self) -> np.ndarray:
        """(models,): each model's Pearson statistic, from which a dispersion is estimated.

        It takes the rows as they came, since merging equal rows would change it.
        """
        rows = self._rows
        z = self.standardise(rows.x)
        statistics = np.zeros(len(self.held))
        for block in self._blocks(len(z)):
            links = self._links(block, z, rows)
            variances = self._variances(links)
            squares = (rows.y - self._family.mean(links)) ** 2
            # A row whose variance has rounded to 0 adds nothing.
            statistics[block] = (squares / np.where(variances > 0, variances, np.inf)) @ rows.prior
        return statistics

    def _blocks(self, cells_of_a_model: int) -> list[slice]:
        """The models in blocks of bounded memory, if each one needs so many cells."""
        return list(cut(len(self.held), cells_of_a_model, least=_FEWEST_IN_BLOCK))

    def _fit(self, block: slice) -> np.ndarray:
        """A block of models' standard coefficients, for any intercept and the varying columns."""
        return fit_models(self._data, self.held[block][:, self._fitted], self._start).coefficients

    def _links(self, block: slice, z: np.ndarray, rows: GlmRows) -> np.ndarray:
        """(models, rows): the linear predictors of a block of models, with any offset.

        `z` has the standard columns of `rows`.
        """
        links = self.coefficients[block] @ z.T
        return links if rows.offset is None else links + rows.offset

    def _variances(self, links: np.ndarray) -> np.ndarray:
        """The family's variance at each of these linear predictors, for a prior weight of 1."""
        if not self._family.is_binomial:
            return self._family.mean(links)
        odds_of_rarer = np.exp(-np.abs(links))  # 1 - μ would lose its digits
        return odds_of_rarer / (1 + odds_of_rarer) ** 2


def _cross_products(z: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(models, q, q): Z'WZ for z (rows, q) and each row of `weights` (models, rows)."""
    q = z.shape[1]
    # For so few models, the pairs of columns below would cost more than they save.
    if len(weights) < q:
        return np.array([(z.T * each) @ z for each in weights])
    # The products of all pairs of columns turn the sums of all the models into one multiplication.
    first, second = np.triu_indices(q)
    sums = np.zeros((len(weights), len(first)))
    for rows in cut(len(z), len(first)):
        sums += weights[:, rows] @ (z[rows, first] * z[rows, second])
    products = np.empty((len(weights), q, q))
    products[:, first, second] = sums
    products[:, second, first] = sums
    return products


def _rounding_of(information: np.ndarray) -> np.ndarray:
    """A few last digits of each diagonal cell, so that a singular matrix too has an inverse."""
    # `spacing` is one unit in the last place, and 8 is a safety factor.
    return 8 * np.spacing(information) * np.eye(information.shape[-1])
