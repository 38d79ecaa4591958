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
    """s² / max a. Equal eigenvalues have no one set of eigenvectors, so their a are summed.

    That is the largest a that any choice of those vectors gives, and so the safest k.
    """
    values = spectrum.values[..., None]
    are_equal = abs(values - values.swapaxes(-1, -2)) <= EIGENVALUE_TIE * values
    pooled_squares = spectrum.squares @ are_equal.astype(float)
    return spectrum.sigma2 / pooled_squares.max(axis=-1)


def hoerl_kennard_iterates(spectrum: Spectrum) -> Iterator[Array]:
    """From the Hoerl-Kennard value up to the first stationary point of H, the estimated MSE.

    With w = l / (l + k)³ and e = s² - k a, -H'(k)/2 is Σ w e. A step divides that by a bound on
    how fast it can fall at larger k, so no step passes a zero of H'.
    """
    xp = spectrum.xp
    values = spectrum.values[..., None, :]
    live_values = values * spectrum.live[..., None, :]
    squares = spectrum.squares
    sigma2 = spectrum.sigma2[..., None]

    def step(k: Array) -> Array:
        inverse = 1.0 / (values + k[..., None])
        weight = live_values * inverse * inverse * inverse
        excess = sigma2 - k[..., None] * squares
        bound = squares + 3 * xp.maximum(excess, 0.0) * inverse
        return (weight * excess).sum(axis=-1) / (weight * bound).sum(axis=-1)

    return _climb(xp, hoerl_kennard(spectrum), step)


def hoerl_kennard_improved(spectrum: Spectrum) -> Array:
    """The limit of `hoerl_kennard_iterates`."""
    return _last(hoerl_kennard_iterates(spectrum))


def hkb(spectrum: Spectrum) -> Array:
    """Hoerl, Kennard and Baldwin's p s² / Σ a."""
    return spectrum.rank[..., None] * spectrum.sigma2 / spectrum.squares.sum(axis=-1)


def lawless_wang(spectrum: Spectrum) -> Array:
    """p s² / Σ l a. That is a pure number, so it is k in the caller's units, whatever those are."""
    k = spectrum.rank[..., None] * spectrum.sigma2 / spectrum.explained.sum(axis=-1)
    return k / spectrum.unit[..., None]


def double_h(spectrum: Spectrum, A: Array | None, h1: float | None, h2: float) -> Array:
    """h1 s² / (β'Aβ + h2 s²). A is a matrix, a diagonal, or None for the identity."""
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
    """Shorten the coefficients' squared length by s² Σ 1/l, which noise is expected to add to it.

    If that would leave nothing, k is 0.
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
        removed = k * (squares * inverse * (1.0 + kept)).sum(axis=-1)
        derivative = 2 * (squares * kept * kept * inverse).sum(axis=-1)
        return (surplus - removed) / derivative

    return _last(_climb(xp, xp.zeros_like(surplus), step))


def vif(spectrum: Spectrum, limit: float) -> Array:
    """The smallest k at which no VIF exceeds the limit."""
    xp = spectrum.xp
    values = spectrum.values[..., None]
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
    """The first local minimum of Vinod's index, p² Σ w² / (Σ w)² - p, where w = l / (l + k)²."""
    panels = Panels.over(spectrum)
    path = Path(spectrum, panels.k)
    values = spectrum.values
    least = values[..., -1]
    share = path.spread / path.total(path.spread)[..., None]
    rate = panels.rates(values, least) / path.lost(least)
    mean_share = path.total(share * share)[..., None]
    slope = path.total(share * (share - mean_share) * rate)
    # With orthogonal columns the index is 0 at every k.
    is_orthogonal = values[..., -1:] > (1 - EIGENVALUE_TIE) * values[..., :1]
    k = spectrum.xp.where(is_orthogonal, 0.0, first_minimum(panels, slope))
    return _for_each_response(spectrum, k)


def gcv(spectrum: Spectrum) -> Array:
    """The minimum of `Path.gcv`. Its slope has the sign of df RSS'/2 - RSS df'."""
    panels = Panels.over(spectrum)
    path = Path(spectrum, panels.k)
    lost = path.lost(path.shift)
    rate = panels.rates(spectrum.values, path.shift)
    residual_df = spectrum.residual_df[..., None, None] + path.total(lost)
    slope = residual_df * weigh(spectrum.explained, lost * rate)
    slope -= path.residual_sum(lost * lost) * path.total(rate)
    return global_minimum(panels, slope, lambda k: Path(spectrum, k).gcv)


def reml(spectrum: Spectrum) -> Array:
    """The minimum of `Path.reml`, which is contrasts · ln S - Σ ln lost. The slope is times S."""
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
    """Iterates that rise from k to a limit. Each stops on its own, whatever the others do."""
    for _ in range(_MOST_STEPS):
        yield k
        rise = step(k)
        is_rising = rise > CONVERGED * k
        if not bool(is_rising.any()):
            return
        k = xp.where(is_rising, k + rise, k)


def _last(iterates: Iterator[Array]) -> Array:
    return deque(iterates, maxlen=1)[0]
