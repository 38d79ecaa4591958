"""The ridge estimate and its statistics as functions of k.

Here l is an eigenvalue. Shapes come after any batch axes: K values of k, m responses, r components
and p columns.
"""

from functools import cached_property
from types import ModuleType

import numpy as np

from gpusel.backend import Array
from gpusel.shrinkage.spectrum import Spectrum

LARGEST_K = 1e100
"""It stands in for infinity, where k / (l + k) would be NaN."""
_LEAST_LOST = 1e-200  # it keeps a logarithm finite at k = 0, so that values there still compare


def weigh(weights: Array, terms: Array) -> Array:
    """Sums over the components: (m, r) weights and (K, m or 1, r) terms give (K, m)."""
    if terms.shape[-2] == 1:
        return terms[..., 0, :] @ weights.swapaxes(-1, -2)
    return (terms * weights[..., None, :, :]).sum(axis=-1)


def combine(terms: Array, basis: Array) -> Array:
    """(K, m, r) terms by an (r, j) basis, as one matrix product."""
    return (_as_rows(terms) @ basis).reshape((*terms.shape[:-1], -1))


def _as_rows(terms: Array) -> Array:
    """(K, m, r) as (K m, r)."""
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
    def at(cls, spectrum: Spectrum, k: Array) -> "Path":
        """The Path for k in the caller's units, which may be on the host."""
        with np.errstate(over="ignore"):
            scaled_k = spectrum.factor.backend.asarray(k) / spectrum.unit[..., None, None]
        return cls(spectrum, scaled_k)

    @property
    def xp(self) -> ModuleType:
        return self.spectrum.xp

    def total(self, terms: Array) -> Array:
        """(K, m or 1): the sum of terms (K, m or 1, r) over the live components."""
        return weigh(self.spectrum.live[..., None, :], terms)

    @cached_property
    def kept(self) -> Array:
        """(K, m or 1, r): l / (l + k), the share of a least-squares coefficient that is left."""
        return self.values / (self.values + self.k)

    def lost(self, shift: Array | None = None) -> Array:
        """(K, m or 1, r): (k + shift) / (l + k). With no shift, the share that is shrunk away."""
        k = self.xp.minimum(self.k, LARGEST_K)
        shifted = k if shift is None else k + shift[..., None, None, None]
        return shifted / (self.values + k)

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
        """(K, m, p): the coefficients of the scaled columns, with 0 for the included ones."""
        canonical = self.canonical
        return self.spectrum.rotate(_as_rows(canonical)).reshape((*canonical.shape[:-1], -1))

    @cached_property
    def scaled_coef(self) -> Array:
        """(K, m, p): the same, with the included columns fitted to what the others leave."""
        coef = self.penalised_coef
        included = self.spectrum.unpenalised
        if included is None:
            return coef
        explained = combine(coef, included.overlap.swapaxes(-1, -2))
        unexplained = included.scores[..., None, :, :] - explained
        return coef + combine(unexplained, included.vectors.swapaxes(-1, -2))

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
        """(K, m), in the data's units."""
        factor = self.spectrum.factor
        at_means = (self.coef @ factor.x_mean[..., None, :, None])[..., 0]
        return factor.y_mean[..., None, self.spectrum.responses] - at_means

    @property
    def df(self) -> Array:
        """(K, m or 1): the effective degrees of freedom, without the intercept."""
        df = self.total(self.kept)
        included = self.spectrum.unpenalised
        return df if included is None else df + included.rank[..., None, None]

    @cached_property
    def rss(self) -> Array:
        """(K, m)"""
        return self.residual_sum(self.lost() ** 2)

    def residual_sum(self, shares: Array) -> Array:
        """(K, m): the RSS of least squares, plus these shares of what the components explain."""
        return self.spectrum.rss[..., None, :] + weigh(self.spectrum.explained, shares)

    @cached_property
    def spread(self) -> Array:
        """(K, m or 1, r): l / (l + k)², a canonical coefficient's variance over the noise's."""
        return self.kept * self.kept / self.values

    @property
    def vif(self) -> Array:
        """(K, m or 1, p): each coefficient's variance inflation factor."""
        spectrum = self.spectrum
        loadings = spectrum.standard(spectrum.directions) ** 2
        vif = combine(self.spread, loadings.swapaxes(-1, -2))
        if spectrum.unpenalised is None:
            return vif
        unshrunk = (spectrum.standard(spectrum.unpenalised.vectors) ** 2).sum(axis=-1)
        return vif + unshrunk[..., None, None, :]

    @property
    def squared_length(self) -> Array:
        """(K, m): the sum of the squares of the penalised coefficients."""
        return weigh(self.spectrum.squares, self.kept * self.kept)

    @property
    def variance(self) -> Array:
        """(K, m): the sum of the variances of the penalised coefficients."""
        return self.spectrum.sigma2[..., None, :] * self.total(self.spread)

    @property
    def bias2(self) -> Array:
        """(K, m): their squared bias, if least squares were the truth. That needs residual df."""
        bias2 = weigh(self.spectrum.squares, self.lost() ** 2)
        return self.xp.where(self.spectrum.residual_df[..., None, None] > 0, bias2, self.xp.nan)

    @property
    def mse(self) -> Array:
        """(K, m): H(k), the estimated mean squared error of the coefficients."""
        return self.variance + self.bias2

    @property
    def gcv(self) -> Array:
        """(K, m): generalised cross-validation, n RSS / (residual df at k)²."""
        spectrum = self.spectrum
        lost = self.lost(self.shift)
        residual_df = spectrum.residual_df[..., None, None] + self.total(lost)
        n = spectrum.factor.n[..., None, None]
        return n * self.residual_sum(lost * lost) / (residual_df * residual_df)

    @property
    def reml(self) -> Array:
        """(K, m): -2 times the restricted log-likelihood, up to a constant."""
        xp = self.xp
        lost = xp.maximum(self.lost(self.shift), _LEAST_LOST)
        contrasts = (self.spectrum.residual_df + self.spectrum.rank)[..., None, None]
        return contrasts * xp.log(self.residual_sum(lost)) - self.total(xp.log(lost))

    def covariance_root(self) -> Array:
        """C with vcov = C C', for one k and response. C C' may overflow where C does not.

        It has a row for each coefficient, the intercept first, in the data's units.
        """
        xp = self.xp
        spectrum = self.spectrum
        factor = spectrum.factor
        sigma = xp.sqrt(spectrum.sigma2) * spectrum.y_scale
        root = spectrum.directions * xp.sqrt(self.spread[0, 0])
        if spectrum.unpenalised is not None:
            root = xp.concatenate([root, spectrum.unpenalised.vectors], axis=1)
        root = root * sigma / spectrum.x_scale[:, None]
        if not factor.intercept:
            return root
        # The intercept is the response's mean, which is independent of the slopes, less x̄'β.
        whole = xp.zeros((factor.p + 1, root.shape[1] + 1))
        whole[0, :1] = sigma / xp.sqrt(factor.sum_weights)
        whole[0, 1:] = -factor.x_mean @ root
        whole[1:, 1:] = root
        return whole
