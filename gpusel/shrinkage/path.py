"""The ridge estimate and its statistics as functions of k."""

from functools import cached_property
from typing import Any

import numpy as np

from gpusel.backend import Array
from gpusel.shrinkage.spectrum import Spectrum

LARGEST_K = 1e100
"""It stands in for infinity, where k / (l + k) would be NaN."""


def weigh(weights: Array, terms: Array) -> Array:
    """Sums over the components: (m, r) weights and (K, m or 1, r) terms give (K, m)."""
    if terms.shape[-2] == 1:
        return terms[..., 0, :] @ weights.swapaxes(-1, -2)
    return (terms * weights[..., None, :, :]).sum(axis=-1)


def combine(terms: Array, basis: Array) -> Array:
    """(K, m, r) terms by an (r, j) basis, as one matrix product."""
    return (_as_rows(terms) @ basis).reshape((*terms.shape[:-1], -1))


def _as_rows(terms: Array) -> Array:
    return terms.reshape((*terms.shape[:-3], -1, terms.shape[-1]))


class Path:
    """The fits at K values of k. All is on the Spectrum's scale, unless it says otherwise.

    `k` is (K, 1) where the responses share them and else (K, m), after the batch axes. It may
    hold 0 and infinity.
    """

    def __init__(self, spectrum: Spectrum, k: Array) -> None:
        self.spectrum = spectrum
        self.k = k[..., None]
        self.values = spectrum.values[..., None, None, :]

    @classmethod
    def at(cls, spectrum: Spectrum, k: Any) -> "Path":
        """For k in the caller's units, on the host or not."""
        with np.errstate(over="ignore"):
            return cls(
                spectrum, spectrum.factor.backend.asarray(k) / spectrum.unit[..., None, None]
            )

    @property
    def xp(self) -> Any:
        return self.spectrum.xp

    def total(self, terms: Array) -> Array:
        """The sum over the live components."""
        return weigh(self.spectrum.live[..., None, :], terms)

    @cached_property
    def kept(self) -> Array:
        """The share of each least-squares coefficient that is left: l / (l + k)."""
        return self.values / (self.values + self.k)

    def lost(self, shift: Array | None = None) -> Array:
        """(k + shift) / (l + k): with no shift, the share that is shrunk away."""
        k = self.xp.minimum(self.k, LARGEST_K)
        return (k if shift is None else k + shift[..., None, None, None]) / (self.values + k)

    @cached_property
    def shift(self) -> Array:
        """The least eigenvalue if least squares has no residual df, and else 0.

        GCV and REML are then 0/0 at k = 0. Putting k + shift for k in `lost` multiplies all its
        terms alike, which changes neither criterion but removes the 0/0.
        """
        return self.xp.where(self.spectrum.residual_df > 0, 0.0, self.spectrum.values[..., -1])

    @property
    def canonical(self) -> Array:
        """(K, m, r): the coefficients on the eigenvectors."""
        return self.spectrum.scores[..., None, :, :] * self.kept / self.xp.sqrt(self.values)

    @cached_property
    def penalised_coef(self) -> Array:
        """(K, m, p), with 0 for the unpenalised columns."""
        canonical = self.canonical
        return self.spectrum.rotate(_as_rows(canonical)).reshape((*canonical.shape[:-1], -1))

    @cached_property
    def scaled_coef(self) -> Array:
        """(K, m, p)"""
        coef = self.penalised_coef
        if (free := self.spectrum.unpenalised) is None:
            return coef
        left = free.scores[..., None, :, :] - combine(coef, free.overlap.swapaxes(-1, -2))
        return coef + combine(left, free.vectors.swapaxes(-1, -2))

    @cached_property
    def coef(self) -> Array:
        """(K, m, p), in the data's units."""
        spectrum = self.spectrum
        in_y_units = self.scaled_coef * spectrum.y_scale[..., None, :, None]
        return in_y_units / spectrum.x_scale[..., None, None, :]

    @property
    def standard_coef(self) -> Array:
        """(K, m, p), in the response's units, for columns of length 1."""
        spectrum = self.spectrum
        length = (spectrum.factor.x_length / spectrum.x_scale)[..., None, None, :]
        return self.scaled_coef * length * spectrum.y_scale[..., None, :, None]

    @property
    def intercept(self) -> Array:
        """In the data's units."""
        factor = self.spectrum.factor
        at_means = (self.coef @ factor.x_mean[..., None, :, None])[..., 0]
        return factor.y_mean[..., None, self.spectrum.responses] - at_means

    @property
    def df(self) -> Array:
        """The effective degrees of freedom, without the intercept."""
        free = self.spectrum.unpenalised
        return self.total(self.kept) + (0 if free is None else free.rank[..., None, None])

    @cached_property
    def rss(self) -> Array:
        return self.residual_sum(self.lost() ** 2)

    def residual_sum(self, shares: Array) -> Array:
        """The RSS of least squares, plus these shares of what the components explain."""
        return self.spectrum.rss[..., None, :] + weigh(self.spectrum.explained, shares)

    @cached_property
    def spread(self) -> Array:
        """The variance of each canonical coefficient, over the noise's: l / (l + k)²."""
        return self.kept * self.kept / self.values

    @property
    def vif(self) -> Array:
        """(K, m or 1, p)"""
        spectrum = self.spectrum
        vif = combine(self.spread, (spectrum.standard(spectrum.directions) ** 2).swapaxes(-1, -2))
        if (free := spectrum.unpenalised) is None:
            return vif
        return vif + (spectrum.standard(free.vectors) ** 2).sum(axis=-1)[..., None, None, :]

    @property
    def squared_length(self) -> Array:
        """Of the penalised coefficients."""
        return weigh(self.spectrum.squares, self.kept * self.kept)

    @property
    def variance(self) -> Array:
        return self.spectrum.sigma2[..., None, :] * self.total(self.spread)

    @property
    def bias2(self) -> Array:
        """It takes least squares for the truth, which needs residual df."""
        bias2 = weigh(self.spectrum.squares, self.lost() ** 2)
        return self.xp.where(self.spectrum.residual_df[..., None, None] > 0, bias2, self.xp.nan)

    @property
    def mse(self) -> Array:
        """H(k), the estimated mean squared error of the coefficients."""
        return self.variance + self.bias2

    @property
    def gcv(self) -> Array:
        spectrum, lost = self.spectrum, self.lost(self.shift)
        left = spectrum.residual_df[..., None, None] + self.total(lost)
        return spectrum.factor.n[..., None, None] * self.residual_sum(lost * lost) / (left * left)

    @property
    def reml(self) -> Array:
        """-2 times the restricted log-likelihood, up to a constant."""
        xp, spectrum = self.xp, self.spectrum
        lost = xp.maximum(self.lost(self.shift), 1e-200)  # finite at k = 0, so it compares
        count = (spectrum.residual_df + spectrum.rank)[..., None, None]
        return count * xp.log(self.residual_sum(lost)) - self.total(xp.log(lost))

    def covariance_root(self) -> Array:
        """C with vcov = C C', for one k and response. C C' may overflow where C does not."""
        spectrum, xp, factor = self.spectrum, self.xp, self.spectrum.factor
        sigma = xp.sqrt(spectrum.sigma2) * spectrum.y_scale
        root = spectrum.directions * xp.sqrt(self.spread[0, 0])
        if spectrum.unpenalised is not None:
            root = xp.concatenate([root, spectrum.unpenalised.vectors], axis=1)
        root = root * sigma / spectrum.x_scale[:, None]
        if not factor.intercept:
            return root
        whole = xp.zeros((factor.p + 1, root.shape[1] + 1))
        whole[0, :1], whole[0, 1:] = sigma / xp.sqrt(factor.sum_weights), -factor.x_mean @ root
        whole[1:, 1:] = root
        return whole
