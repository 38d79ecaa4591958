"""The rules for k that need only the Spectrum.

Each gives (m,) values after the batch axes, on the Spectrum's scale. `choice` decides where a
rule is defined; elsewhere its value here means nothing.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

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
# The L-curve's corner is sought in steps of this in ln k, from so far below the least eigenvalue.
_CORNER_STEP, _CORNER_REACH = 0.1, 16


def hoerl_kennard(spectrum: Spectrum) -> Array:
    """s² / max a. Equal eigenvalues have no one set of eigenvectors, so their a are summed.

    That is the largest a that any choice of those vectors gives, and so the safest k.
    """
    values = spectrum.values[..., None]
    equal = abs(values - values.swapaxes(-1, -2)) <= EIGENVALUE_TIE * values
    return spectrum.sigma2 / (spectrum.squares @ equal.astype(float)).max(axis=-1)


def hoerl_kennard_iterates(spectrum: Spectrum) -> Iterator[Array]:
    """From the Hoerl-Kennard value up to the first stationary point of the estimated MSE.

    With w = l / (l + k)³ and e = s² - k a, -H'(k)/2 is Σ w e. A step divides that by a bound on
    how fast it can fall at larger k, so no step passes a zero of H'.
    """
    xp, values, squares = spectrum.xp, spectrum.values[..., None, :], spectrum.squares
    live_values, sigma2 = values * spectrum.live[..., None, :], spectrum.sigma2[..., None]

    def step(k: Array) -> Array:
        inverse = 1.0 / (values + k[..., None])
        weight = live_values * inverse * inverse * inverse
        excess = sigma2 - k[..., None] * squares
        bound = squares + 3 * xp.maximum(excess, 0.0) * inverse
        return (weight * excess).sum(axis=-1) / (weight * bound).sum(axis=-1)

    return _climb(xp, hoerl_kennard(spectrum), step)


def hoerl_kennard_improved(spectrum: Spectrum) -> Array:
    return _last(hoerl_kennard_iterates(spectrum))


def hkb(spectrum: Spectrum) -> Array:
    return spectrum.rank[..., None] * spectrum.sigma2 / spectrum.squares.sum(axis=-1)


def lawless_wang(spectrum: Spectrum) -> Array:
    """The formula gives a pure number, whatever the units of unscaled columns are."""
    k = spectrum.rank[..., None] * spectrum.sigma2 / spectrum.explained.sum(axis=-1)
    return k / spectrum.unit[..., None]


def double_h(spectrum: Spectrum, A: Array | None, h1: float | None, h2: float) -> Array:
    """h1 s² / (β'Aβ + h2 s²). A is a matrix, a diagonal, or None for the identity."""
    if A is None:
        form = spectrum.squares.sum(axis=-1)
    else:
        least_squares = Path(spectrum, spectrum.xp.zeros_like(spectrum.unit)[..., None, None])
        beta = least_squares.penalised_coef[..., 0, :, :]
        form = spectrum.xp.maximum(((beta * A if A.ndim == 1 else beta @ A) * beta).sum(axis=-1), 0)
    sigma2 = spectrum.sigma2
    top = spectrum.rank[..., None] if h1 is None else h1
    k = top * sigma2 / (form + h2 * sigma2 * spectrum.unit[..., None])
    return spectrum.xp.where(sigma2 > 0, k, 0.0)


def mcdonald_galarneau(spectrum: Spectrum) -> Array:
    """Shorten the coefficients' squared length by as much as noise is expected to add to it."""
    xp, values, squares = spectrum.xp, spectrum.values[..., None, :], spectrum.squares
    surplus = spectrum.sigma2 * (spectrum.live / spectrum.values).sum(axis=-1)[..., None]
    surplus = xp.where(surplus < squares.sum(axis=-1), surplus, 0.0)

    def step(k: Array) -> Array:  # Newton's, on a concave function
        inverse = 1.0 / (values + k[..., None])
        kept = values * inverse
        removed = k * (squares * inverse * (1.0 + kept)).sum(axis=-1)
        return (surplus - removed) / (2 * (squares * kept * kept * inverse).sum(axis=-1))

    return _last(_climb(xp, xp.zeros_like(surplus), step))


def vif(spectrum: Spectrum, limit: float) -> Array:
    """The smallest k at which no VIF exceeds the limit."""
    xp, values = spectrum.xp, spectrum.values[..., None]
    loadings = spectrum.standard(spectrum.vectors) ** 2

    def step(k: Array) -> Array:  # Newton's, on 1/√VIF, which is concave and nearly straight
        inverse = 1.0 / (values + k[..., None])
        spread = values * inverse * inverse
        inflation, fall = loadings @ spread, loadings @ (spread * inverse)
        steps = inflation * (xp.sqrt(inflation / limit) - 1.0) / fall
        return xp.where(inflation > limit, steps, 0.0).max(axis=-2)

    k = _last(_climb(xp, xp.zeros_like(spectrum.values[..., :1]), step))
    return k + xp.zeros_like(spectrum.rss)


def trace(spectrum: Spectrum) -> Array:
    """The first local minimum of Vinod's index, which is p² Σ w² / (Σ w)² - p."""
    panels, values = Panels.over(spectrum), spectrum.values
    path = Path(spectrum, panels.k)
    share = path.spread / path.total(path.spread)[..., None]
    rate = panels.rates(values, values[..., -1]) / path.lost(values[..., -1])
    slope = path.total(share * (share - path.total(share * share)[..., None]) * rate)
    orthogonal = values[..., -1:] > (1 - EIGENVALUE_TIE) * values[..., :1]  # the index is always 0
    k = spectrum.xp.where(orthogonal, 0.0, first_minimum(panels, slope))
    return k + spectrum.xp.zeros_like(spectrum.rss)


def l_curve(spectrum: Spectrum) -> Array:
    """The corner, or greatest curvature, of ln |coefficients| against ln |residuals|."""
    xp, low, high = spectrum.xp, spectrum.values[..., -1:, None], spectrum.values[..., :1, None]
    span = xp.log(high / low) + _CORNER_REACH
    count = math.ceil(float(span.max()) / _CORNER_STEP)
    k = high * xp.exp(span * xp.linspace(-1.0, 0.0, count + 1)[:, None])
    curvature = xp.nan_to_num(_curvature(spectrum, k)[0])
    best = curvature.argmax(axis=-2)[..., None, :]
    bent = (best > 0) & (curvature.max(axis=-2, keepdims=True) > 0)
    # The slope changes sign within a step of the best point. Each round narrows that 16 times.
    step, offsets = span / count, xp.linspace(-1.0, 1.0, 17)[:, None]
    k = high * xp.exp(step * (best - count))
    for _ in range(8):
        rising = (_curvature(spectrum, k * xp.exp(step * offsets))[1] > 0).sum(axis=-2)
        k, step = k * xp.exp(step * (rising[..., None, :] - 8.5) / 8), step / 16
    exact = (spectrum.rss == 0) & (spectrum.residual_df[..., None] > 0)  # there is no noise to fit
    return xp.where(bent[..., 0, :] & ~exact, k[..., 0, :], 0.0)


def _curvature(spectrum: Spectrum, k: Array) -> tuple[Array, Array]:
    """That of the L-curve, and its derivative in ln k up to a positive factor.

    Against ln k, ln RSS rises at the rate a, and ln |β|² falls at the rate b, which itself has
    the rate b (1 + b + c). The curve's slope is -u = -b / a.
    """
    path = Path(spectrum, k)
    length, lost = path.squared_length, path.lost()
    fall = path.kept * path.kept * lost
    b = 2 * weigh(spectrum.squares, fall) / length
    c = -6 * weigh(spectrum.squares, fall * lost) / (b * length)
    u = path.rss / (k * length)
    a, steep = b / u, 1 / (1 + u**-2)
    bend = 1 - a - b
    slope = bend * (bend * (3 * steep - 2) - 1 - b - c) - a * (2 + c - a) - b * (1 + b + c)
    return 2 * bend * steep / (b * spectrum.xp.hypot(1.0, u)), slope


def gcv(spectrum: Spectrum) -> Array:
    panels = Panels.over(spectrum)
    path = Path(spectrum, panels.k)
    lost, rate = path.lost(path.shift), panels.rates(spectrum.values, path.shift)
    left = spectrum.residual_df[..., None, None] + path.total(lost)
    slope = left * weigh(spectrum.explained, lost * rate)
    slope -= path.residual_sum(lost * lost) * path.total(rate)
    return global_minimum(panels, slope, lambda k: Path(spectrum, k).gcv)


def reml(spectrum: Spectrum) -> Array:
    panels = Panels.over(spectrum)
    path = Path(spectrum, panels.k)
    lost = path.lost(path.shift)
    # The rates of ln(lost), times a factor that keeps them finite and not zero at both ends.
    rate = (path.values - path.shift[..., None, None, None]) * path.lost(spectrum.values[..., 0])
    count = (spectrum.residual_df + spectrum.rank)[..., None, None]
    slope = count * weigh(spectrum.explained, lost * rate)
    slope -= path.residual_sum(lost) * path.total(rate)
    return global_minimum(panels, slope, lambda k: Path(spectrum, k).reml)


def reml_smooth(spectrum: Spectrum) -> Array:
    """REML for coefficients that fall with the eigenvalues, as an ill-posed problem's do.

    REML takes a component's signal to have a variance of l / k times the noise's. Here that
    ratio is raised to a power, unless the data clearly prefer it plain.
    """
    steep = replace(spectrum, values=spectrum.values**_SMOOTHNESS)
    plain_k, steep_k = reml(spectrum), reml(steep)
    lead = Path(steep, steep_k[..., None, :]).reml - Path(spectrum, plain_k[..., None, :]).reml
    return spectrum.xp.where(lead[..., 0, :] > _DECISIVE, plain_k, steep_k ** (1 / _SMOOTHNESS))


def _climb(xp: Any, k: Array, step: Callable[[Array], Array]) -> Iterator[Array]:
    """Iterates that rise to a limit. Each stops on its own, whatever the others do."""
    for _ in range(_MOST_STEPS):
        yield k
        rise = step(k)
        rising = rise > CONVERGED * k
        if not bool(rising.any()):
            return
        k = xp.where(rising, k + rise, k)


def _last(iterates: Iterator[Array]) -> Array:
    return deque(iterates, maxlen=1)[0]
