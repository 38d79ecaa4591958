"""The logistic or Poisson models of an average: their coefficients, variances and predictions.

Regular models are fitted together. One that is separated, or has dependent columns, is left to its
own GlmFit, which knows its limits.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpusel.inputs.design.shift import Shift
from gpusel.pieces import cut
from gpusel.results.glm.fit import GlmFit
from gpusel.results.glm.kept import GlmModels
from gpusel.results.glm.many_fits import ManyFits


class ComponentEstimates(NamedTuple):
    """Those of all the models, in the caller's coding."""

    coefficients: np.ndarray
    """(models, q): 0 if a model lacks one. Under separation some are ±inf or NaN."""
    held: np.ndarray
    """(models, q): which coefficients a model has, but for those that are aliased within it."""
    covariances: np.ndarray
    """(sizes, q, q): the weighted sum of the covariance matrices of the models of each size."""


class Links(NamedTuple):
    """What some models predict for some rows, on the scale of the link and without an offset."""

    weights: np.ndarray
    """(models,)"""
    values: np.ndarray
    """(models, rows)"""
    variances: np.ndarray | None
    """(models, rows), if they were asked for."""


@dataclass(frozen=True)
class Components:
    """The models that have any weight in one average."""

    selection: GlmModels
    rows: np.ndarray
    """The models, as rows of the selection's table."""
    weights: np.ndarray
    """Their shares of the average."""
    terms: list[int]
    """The average's terms."""

    def estimates(self, shift: Shift | None) -> ComponentEstimates:
        """Every model's coefficients, and the sums of their covariances, in the caller's coding.

        `shift` gives the origins of the regular models' coefficients. The other models are fitted
        one by one.
        """
        many = self._many
        recoding = many.recoding(shift)
        coefficients = np.zeros((len(self.rows), len(recoding)))
        coefficients[self._is_plain] = many.coefficients @ recoding.T
        held = np.zeros(coefficients.shape, dtype=bool)
        held[self._is_plain] = many.held
        # Index 0 has the sums by size, which are in standard columns until they are recoded here.
        covariances = recoding @ self._regular_covariances[0] @ recoding.T

        for model in np.flatnonzero(~self.is_regular).tolist():
            fit = self._fit(model)
            places = self._places(fit)
            is_aliased = fit._is_aliased()
            held[model, places] = ~is_aliased
            coefficients[model, places] = np.where(is_aliased, 0.0, fit._estimates)
            # A coefficient that is aliased or infinite has NaN there, and adds nothing to the sum.
            root = np.nan_to_num(fit._covariance_root())
            covariance = self.weights[model] * fit.dispersion * (root @ root.T)
            covariances[fit.size][np.ix_(places, places)] += covariance
        return ComponentEstimates(coefficients, held, covariances)

    def links(self, x: np.ndarray, with_variances: bool) -> Iterator[Links]:
        """What the models predict on the scale of the link, for a few models at a time.

        `x` is (rows, the average's columns). The variances are costly, so they come only
        `with_variances`.
        """
        yield from self._regular_links(x, with_variances)
        n_intercepts = int(self.selection.design.intercept)
        for model in np.flatnonzero(~self.is_regular).tolist():
            fit = self._fit(model)
            # `_places` counts any intercept, for which x has no column.
            own = x[:, self._places(fit)[n_intercepts:] - n_intercepts]
            variances = None
            if with_variances:
                variance_of_standard_rows = fit._variance()
                unscaled = fit._variances_of(own, variance_of_standard_rows)
                variances = fit.dispersion * unscaled[None]
            yield Links(self.weights[[model]], fit._links(own, offset=None)[None], variances)

    def _regular_links(self, x: np.ndarray, with_variances: bool) -> Iterator[Links]:
        """The part of `links` that comes from the regular models, which are fitted together."""
        many = self._many
        z = many.standardise(x)
        weights = self.weights[self._is_plain]
        is_regular = self.is_regular[self._is_plain]
        if not with_variances:
            for some in _in_pieces(np.flatnonzero(is_regular), len(z)):
                yield Links(weights[some], many.coefficients[some] @ z.T, None)
            return
        for block, matrices, _ in many.covariances():
            for within_block in _in_pieces(np.flatnonzero(is_regular[block]), z.size):
                some = block.start + within_block
                # z' V z, for each model's covariance V and each row z.
                variances = np.einsum("mrj,rj->mr", z @ matrices[within_block], z)
                variances *= self._dispersions[some, None]
                yield Links(weights[some], many.coefficients[some] @ z.T, variances)

    @cached_property
    def is_regular(self) -> np.ndarray:
        """(models,): which of them need no fit of their own."""
        is_regular = self._is_plain.copy()
        # A plain model is regular if its inverse was accurate, which the mask at index 1 says.
        is_regular[self._is_plain] = self._regular_covariances[1]
        return is_regular

    @cached_property
    def _is_plain(self) -> np.ndarray:
        """(models,): which are neither separated nor have an aliased column."""
        return self.selection._are_plain(self.rows)

    @cached_property
    def _many(self) -> ManyFits:
        """The plain models, fitted together."""
        found = self.selection
        members = found.outcome.models.members[self.rows[self._is_plain]]
        return ManyFits(found.design, found.factor, found.response.family, self.terms, members)

    @cached_property
    def _dispersions(self) -> np.ndarray:
        """The dispersion that each plain model's standard errors take, as in its own fit.

        Unless it is known, it is the model's Pearson statistic over its degrees of freedom.
        """
        sizes = self.selection.outcome.models.size[self.rows[self._is_plain]]
        known = self.selection.response.known_dispersion
        if known is not None:
            return np.full(len(sizes), known)
        return self._many.pearson() / self.selection.problem.scale.df(sizes)

    @cached_property
    def _regular_covariances(self) -> tuple[np.ndarray, np.ndarray]:
        """The plain models' weighted covariances, and a mask of the models that are counted.

        The first is (sizes, q, q), in standard columns, summed over the models of each size. A
        model is not counted if its columns are too nearly dependent for an accurate inverse.
        """
        all_sizes = self.selection.outcome.models.size[self.rows]
        sizes = all_sizes[self._is_plain]
        factors = self.weights[self._is_plain] * self._dispersions
        q = self._many.held.shape[1]
        sums = np.zeros((all_sizes.max() + 1, q, q))
        is_covered = np.zeros(len(sizes), dtype=bool)
        for block, matrices, is_accurate in self._many.covariances():
            is_covered[block] = is_accurate
            for size in np.unique(sizes[block]):
                which = is_accurate & (sizes[block] == size)
                sums[size] += np.tensordot(factors[block][which], matrices[which], axes=1)
        return sums, is_covered

    def _fit(self, model: int) -> GlmFit:
        """The full GlmFit of the model at this position of `rows`."""
        return self.selection.at(int(self.rows[model]))

    def _places(self, fit: GlmFit) -> np.ndarray:
        """Where a fit's coefficients are among the average's."""
        design = self.selection.design
        n_intercepts = int(design.intercept)
        place = {
            column: n_intercepts + j for j, column in enumerate(design.terms.columns(self.terms))
        }
        return np.array(
            [*range(n_intercepts), *map(place.get, fit.design_columns.tolist())], dtype=np.intp
        )


def _in_pieces(models: np.ndarray, cells_of_a_model: int) -> list[np.ndarray]:
    """Split the positions of some models into pieces whose arrays fit in bounded memory."""
    return [models[piece] for piece in cut(len(models), cells_of_a_model)]
