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
    """(K, m): for each k and response, the sum over the components of weight times term.

    `weights` is (m, r), and `terms` is (K, m or 1, r). Terms that all the responses share take one
    matrix product.
    """
    if terms.shape[-2] == 1:
        return terms[..., 0, :] @ weights.swapaxes(-1, -2)
    return (terms * weights[..., None, :, :]).sum(axis=-1)


def combine(terms: Array, basis: Array) -> Array:
    """(K, m, j): the combinations of the rows of `basis` (r, j) with the weights `terms` (K, m, r).

    The first two axes are joined, so that it takes one large matrix product and not K small ones.
    """
    return (_as_rows(terms) @ basis).reshape((*terms.shape[:-1], -1))


def _as_rows(terms: Array) -> Array:
    """The terms (K, m, r) as a matrix (K·m, r), so that one product serves every k and response."""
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
        """(K, m or 1, r): k / (l + k), the share of each coefficient that is shrunk away.

        With a `shift`, which has one number for each problem, it is (k + shift) / (l + k). That
        multiplies all the components alike, and serves ratios that would otherwise be 0/0 at k = 0.
        """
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
        """(K, m, r): the coefficients on the eigenvectors.

        Those of least squares are score / √l, of which ridge keeps the share `kept`.
        """
        return self.spectrum.scores[..., None, :, :] * self.kept / self.xp.sqrt(self.values)

    @cached_property
    def penalised_coef(self) -> Array:
        """(K, m, p): the coefficients of the scaled columns, with 0 for the included ones."""
        canonical = self.canonical
        return self.spectrum.rotate(_as_rows(canonical)).reshape((*canonical.shape[:-1], -1))

    @cached_property
    def scaled_coef(self) -> Array:
        """(K, m, p): the coefficients of all the scaled columns, the included ones too.

        The included columns are not penalised, so they get the least-squares fit to what the
        penalised ones leave of the response.
        """
        coef = self.penalised_coef
        included = self.spectrum.unpenalised
        if included is None:
            return coef
        explained = combine(coef, included.overlap.swapaxes(-1, -2))
        unexplained = included.scores[..., None, :, :] - explained
        return coef + combine(unexplained, included.vectors.swapaxes(-1, -2))

    @cached_property
    def coef(self) -> Array:
        """(K, m, p): the slopes in the data's units, with the scaling of x and y undone."""
        spectrum = self.spectrum
        in_y_units = self.scaled_coef * spectrum.y_scale[..., None, :, None]
        return in_y_units / spectrum.x_scale[..., None, None, :]

    @property
    def standard_coef(self) -> Array:
        """(K, m, p): the slopes that columns of length 1 would have, in the response's units.

        Unlike `coef`, they can be compared from one column to another.
        """
        spectrum = self.spectrum
        length = (spectrum.factor.x_length / spectrum.x_scale)[..., None, None, :]
        return self.scaled_coef * length * spectrum.y_scale[..., None, :, None]

    @property
    def intercept(self) -> Array:
        """(K, m): the intercept in the data's units, which puts the fit through the means."""
        factor = self.spectrum.factor
        at_means = (self.coef @ factor.x_mean[..., None, :, None])[..., 0]
        return factor.y_mean[..., None, self.spectrum.responses] - at_means

    @property
    def df(self) -> Array:
        """(K, m or 1): the effective degrees of freedom, without the intercept.

        Each component counts by its kept share, and the included columns count in full.
        """
        df = self.total(self.kept)
        included = self.spectrum.unpenalised
        return df if included is None else df + included.rank[..., None, None]

    @cached_property
    def rss(self) -> Array:
        """(K, m): the residual sum of squares of the ridge fit.

        Shrinking adds lost² times what each component explains to the RSS of least squares.
        """
        return self.residual_sum(self.lost() ** 2)

    def residual_sum(self, shares: Array) -> Array:
        """(K, m): the RSS of least squares, plus these shares of what the components explain.

        `shares` is (K, m or 1, r). With lost² this is ridge's RSS, and with lost its penalised RSS.
        """
        return self.spectrum.rss[..., None, :] + weigh(self.spectrum.explained, shares)

    @cached_property
    def spread(self) -> Array:
        """(K, m or 1, r): l / (l + k)², a canonical coefficient's variance over the noise's."""
        return self.kept * self.kept / self.values

    @property
    def vif(self) -> Array:
        """(K, m or 1, p): each coefficient's variance inflation factor.

        It is the coefficient's variance over the noise's, for a column of length 1. That sums each
        component's `spread` times the column's squared loading on it. The included columns add
        their variance from least squares, which no k shrinks.
        """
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
        """(K, m): the squared bias of the penalised coefficients, if least squares were the truth.

        It is NaN without residual degrees of freedom, since least squares then fits the noise too.
        """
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
        """(K, m): -2 times the restricted log-likelihood, up to a constant.

        The penalised coefficients are taken to be random, with the variance σ²/k, and σ² is
        profiled out. `contrasts` counts the rows, less the parameters that are not penalised.
        """
        xp = self.xp
        lost = xp.maximum(self.lost(self.shift), _LEAST_LOST)
        contrasts = (self.spectrum.residual_df + self.spectrum.rank)[..., None, None]
        return contrasts * xp.log(self.residual_sum(lost)) - self.total(xp.log(lost))

    def covariance_root(self) -> Array:
        """A matrix C such that C C' is the coefficients' covariance, for one k and one response.

        It has a row for each coefficient, the intercept first, in the data's units. The root is
        given since C C' may overflow where C does not.
        """
        xp = self.xp
        spectrum = self.spectrum
        factor = spectrum.factor
        sigma = xp.sqrt(spectrum.sigma2) * spectrum.y_scale
        # The components' coefficients are independent, each with the sampling variance
        # σ² l / (l + k)². `directions` turns them into the coefficients of the columns.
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
