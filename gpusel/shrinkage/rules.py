"""The rules for k that need only the Spectrum.

Each gives (m,) values after the batch axes, on the Spectrum's scale. `choice` decides where a
rule is defined; elsewhere its value here means nothing. In the formulas, l is an eigenvalue, a is
the square of its least-squares coefficient, s² is the residual variance, and p is the rank.
"""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from types import ModuleType

from gpusel.backend import Array
from gpusel.rounding import CONVERGED, EIGENVALUE_TIE
from gpusel.shrinkage.minimum import Panels, first_minimum, global_minimum
from gpusel.shrinkage.path import Path, weigh
from gpusel.shrinkage.spectrum import Spectrum

# Only where H' all but touches zero does the improved rule take more than some hundred steps.
_MOST_STEPS = 100_000
# Of the powers from 1.5 to 3, this did best over the usual test problems of regularisation.
_SMOOTHNESS = 1.75
# On the scale of -2 ln(likelihood), a lead of 10 is very strong evidence.
_DECISIVE = 10


def hoerl_kennard(spectrum: Spectrum) -> Array:
    """Hoerl and Kennard's k, which is s² / max a.

    Equal eigenvalues have no one set of eigenvectors, so their a are summed. That is the largest a
    that any choice of those vectors gives, and so the safest k.
    """
    values = spectrum.values[..., None]
    are_equal = abs(values - values.swapaxes(-1, -2)) <= EIGENVALUE_TIE * values
    pooled_squares = spectrum.squares @ are_equal.astype(float)
    return spectrum.sigma2 / pooled_squares.max(axis=-1)


def hoerl_kennard_iterates(spectrum: Spectrum) -> Iterator[Array]:
    """Values of k that rise from Hoerl and Kennard's to the first minimum of H, the estimated MSE.

    With w = l / (l + k)³ and e = s² - k a, -H'(k)/2 is Σ w e. A step divides that by a bound on
    how fast it can fall at larger k, so no step passes a zero of H'.
    """
    xp = spectrum.xp
    values = spectrum.values[..., None, :]
    live_values = values * spectrum.live[..., None, :]
    squares = spectrum.squares
    sigma2 = spectrum.sigma2[..., None]

    def step(k: Array) -> Array:
        """How far k can safely rise: -H'(k)/2, over the bound on how fast that falls."""
        inverse = 1.0 / (values + k[..., None])
        weight = live_values * inverse * inverse * inverse
        excess = sigma2 - k[..., None] * squares
        # -(w e)' is w (a + 3 e / (l + k)), where the 3 is w's power. A negative e only slows the
        # fall.
        bound = squares + 3 * xp.maximum(excess, 0.0) * inverse
        return (weight * excess).sum(axis=-1) / (weight * bound).sum(axis=-1)

    return _climb(xp, hoerl_kennard(spectrum), step)


def hoerl_kennard_improved(spectrum: Spectrum) -> Array:
    """The k at which the coefficients' estimated mean squared error first stops falling.

    It is the last of `hoerl_kennard_iterates`.
    """
    return _last(hoerl_kennard_iterates(spectrum))


def hkb(spectrum: Spectrum) -> Array:
    """Hoerl, Kennard and Baldwin's p s² / Σ a."""
    return spectrum.rank[..., None] * spectrum.sigma2 / spectrum.squares.sum(axis=-1)


def lawless_wang(spectrum: Spectrum) -> Array:
    """Lawless and Wang's k, which is p s² / Σ l a.

    That is a pure number, so it is k in the caller's units, whatever those are. Dividing by `unit`
    brings it to the Spectrum's scale.
    """
    k = spectrum.rank[..., None] * spectrum.sigma2 / spectrum.explained.sum(axis=-1)
    return k / spectrum.unit[..., None]


def double_h(spectrum: Spectrum, A: Array | None, h1: float | None, h2: float) -> Array:
    """The k of the double h-class rule, h1 s² / (β'Aβ + h2 s²), or 0 for an exact fit.

    β has the least-squares coefficients. A is a matrix (p, p), its diagonal, or None for the
    identity, and an h1 of None stands for the rank. The formula is meant in the caller's units, so
    on the Spectrum's scale its term in h2 is multiplied by `unit`.
    """
    xp = spectrum.xp
    if A is None:
        quadratic_form = spectrum.squares.sum(axis=-1)
    else:
        least_squares = Path(spectrum, xp.zeros_like(spectrum.unit)[..., None, None])
        beta = least_squares.penalised_coef[..., 0, :, :]
        beta_A = beta * A if A.ndim == 1 else beta @ A
        quadratic_form = xp.maximum((beta_A * beta).sum(axis=-1), 0)
    sigma2 = spectrum.sigma2
    multiple = spectrum.rank[..., None] if h1 is None else h1
    k = multiple * sigma2 / (quadratic_form + h2 * sigma2 * spectrum.unit[..., None])
    return xp.where(sigma2 > 0, k, 0.0)


def mcdonald_galarneau(spectrum: Spectrum) -> Array:
    """McDonald and Galarneau's k, at which the coefficients are as long as the true ones should be.

    Noise is expected to add s² Σ 1/l to their squared length under least squares, and this k takes
    that surplus off again. If that would leave nothing, k is 0.
    """
    xp = spectrum.xp
    values = spectrum.values[..., None, :]
    squares = spectrum.squares
    surplus = spectrum.sigma2 * (spectrum.live / spectrum.values).sum(axis=-1)[..., None]
    surplus = xp.where(surplus < squares.sum(axis=-1), surplus, 0.0)

    def step(k: Array) -> Array:
        """Newton's step. The length that is removed is concave in k, so no step overshoots."""
        inverse = 1.0 / (values + k[..., None])
        kept = values * inverse
        # The squared length that k removes is Σ a (1 - kept²), written so that nothing cancels.
        removed = k * (squares * inverse * (1.0 + kept)).sum(axis=-1)
        derivative = 2 * (squares * kept * kept * inverse).sum(axis=-1)
        return (surplus - removed) / derivative

    return _last(_climb(xp, xp.zeros_like(surplus), step))


def vif(spectrum: Spectrum, limit: float) -> Array:
    """The smallest k at which no variance inflation factor (VIF) exceeds the limit.

    Every VIF falls as k grows, so k climbs from 0 by steps that cannot overshoot.
    """
    xp = spectrum.xp
    values = spectrum.values[..., None]
    # A column's VIF is the sum over the components of its loading here times l / (l + k)².
    loadings = spectrum.standard(spectrum.vectors) ** 2

    def step(k: Array) -> Array:
        """The longest of the columns' Newton steps on 1/√VIF, which is concave in k."""
        inverse = 1.0 / (values + k[..., None])
        spread = values * inverse * inverse
        inflation = loadings @ spread
        half_fall = loadings @ (spread * inverse)  # -VIF'(k) / 2
        steps = inflation * (xp.sqrt(inflation / limit) - 1.0) / half_fall
        return xp.where(inflation > limit, steps, 0.0).max(axis=-2)

    k = _last(_climb(xp, xp.zeros_like(spectrum.values[..., :1]), step))
    return _for_each_response(spectrum, k)


def trace(spectrum: Spectrum) -> Array:
    """The k at which the ridge trace is stable: the first local minimum of Vinod's index.

    The index is p² Σ w² / (Σ w)² - p, where w = l / (l + k)². It is 0 for orthogonal columns. With
    share = w / Σ w, its slope is a positive multiple of Σ share (share - Σ share²) (ln w)'.
    """
    panels = Panels.over(spectrum)
    path = Path(spectrum, panels.k)
    values = spectrum.values
    least = values[..., -1]
    share = path.spread / path.total(path.spread)[..., None]
    # This is (ln w)' / 2, apart from a term that all the components share, which cancels.
    rate = panels.rates(values, least) / path.lost(least)
    mean_share = path.total(share * share)[..., None]
    slope = path.total(share * (share - mean_share) * rate)
    # With orthogonal columns the index is 0 at every k.
    is_orthogonal = values[..., -1:] > (1 - EIGENVALUE_TIE) * values[..., :1]
    k = spectrum.xp.where(is_orthogonal, 0.0, first_minimum(panels, slope))
    return _for_each_response(spectrum, k)


def gcv(spectrum: Spectrum) -> Array:
    """The k that minimises generalised cross-validation, `Path.gcv`, which is n RSS / df².

    Here df is the residual degrees of freedom at k. The minimum is found from the slope, which is a
    positive multiple of df RSS'/2 - RSS df'. `rate` has the derivatives of the lost shares.
    """
    panels = Panels.over(spectrum)
    path = Path(spectrum, panels.k)
    lost = path.lost(path.shift)
    rate = panels.rates(spectrum.values, path.shift)
    residual_df = spectrum.residual_df[..., None, None] + path.total(lost)
    slope = residual_df * weigh(spectrum.explained, lost * rate)
    slope -= path.residual_sum(lost * lost) * path.total(rate)
    return global_minimum(panels, slope, lambda k: Path(spectrum, k).gcv)


def reml(spectrum: Spectrum) -> Array:
    """The k with the greatest restricted likelihood, which is the minimum of `Path.reml`.

    That curve is contrasts · ln S - Σ ln lost, where S is the penalised RSS. The minimum is found
    from its slope times S, which has the same zeros and needs no division.
    """
    panels = Panels.over(spectrum)
    path = Path(spectrum, panels.k)
    lost = path.lost(path.shift)
    # The rates of ln(lost), times a factor that keeps them finite and not zero at both ends.
    rate = (path.values - path.shift[..., None, None, None]) * path.lost(spectrum.values[..., 0])
    contrasts = (spectrum.residual_df + spectrum.rank)[..., None, None]
    slope = contrasts * weigh(spectrum.explained, lost * rate)
    slope -= path.residual_sum(lost) * path.total(rate)
    return global_minimum(panels, slope, lambda k: Path(spectrum, k).reml)


def reml_smooth(spectrum: Spectrum) -> Array:
    """REML for coefficients that fall with the eigenvalues, as an ill-posed problem's do.

    REML takes a component's signal to have a variance of l / k times the noise's. Here that
    ratio is raised to a power, unless the data clearly prefer it plain.
    """
    smooth = replace(spectrum, values=spectrum.values**_SMOOTHNESS)
    plain_k = reml(spectrum)
    smooth_k = reml(smooth)
    plain_deviance = Path(spectrum, plain_k[..., None, :]).reml[..., 0, :]
    smooth_deviance = Path(smooth, smooth_k[..., None, :]).reml[..., 0, :]
    prefers_plain = smooth_deviance - plain_deviance > _DECISIVE
    return spectrum.xp.where(prefers_plain, plain_k, smooth_k ** (1 / _SMOOTHNESS))


def _for_each_response(spectrum: Spectrum, k: Array) -> Array:
    """(m,): a k (1,) that depends on the columns alone, repeated."""
    return k + spectrum.xp.zeros_like(spectrum.rss)


def _climb(xp: ModuleType, k: Array, step: Callable[[Array], Array]) -> Iterator[Array]:
    """Yield k, and then ever larger values, until they have converged.

    `step` gives how far each entry of k is to rise next. An entry stops once its own step is
    negligible, so its result does not depend on the other problems of a stack.
    """
    for _ in range(_MOST_STEPS):
        yield k
        rise = step(k)
        is_rising = rise > CONVERGED * k
        if not bool(is_rising.any()):
            return
        k = xp.where(is_rising, k + rise, k)


def _last(iterates: Iterator[Array]) -> Array:
    """The final value of an iteration, without keeping the earlier ones."""
    return deque(iterates, maxlen=1)[0]
