"""The corner of the L-curve, which is ln |coefficients| against ln |residuals|."""

import math

from gpusel.backend import Array
from gpusel.shrinkage.path import Path, weigh
from gpusel.shrinkage.spectrum import Spectrum

# The corner is sought in steps of this in ln k, from so far below the least eigenvalue.
_STEP = 0.1
_REACH = 16
# Each round then cuts the interval around it into so many parts, and keeps one.
_PARTS = 16
_ROUNDS = 8


def corner(spectrum: Spectrum) -> Array:
    """(m,): the k of the greatest curvature, or 0 if the curve has no corner.

    The curvature is taken on a grid in ln k, from well below the least eigenvalue up to the
    largest, and the best point is then refined. A peak at the grid's low end is no corner.
    """
    xp = spectrum.xp
    low = spectrum.values[..., -1:, None]
    high = spectrum.values[..., :1, None]
    span = xp.log(high / low) + _REACH
    count = math.ceil(float(span.max()) / _STEP)
    grid = high * xp.exp(span * xp.linspace(-1.0, 0.0, count + 1)[:, None])
    curvature, _ = _curvature(spectrum, grid)
    curvature = xp.nan_to_num(curvature)
    best = curvature.argmax(axis=-2)[..., None, :]
    has_corner = (best > 0) & (curvature.max(axis=-2, keepdims=True) > 0)

    step = span / count
    # The grid's last point, number `count`, is `high`, so this is the k of the point `best`.
    k = _refined(spectrum, high * xp.exp(step * (best - count)), step)
    is_exact = (spectrum.rss == 0) & (spectrum.residual_df[..., None] > 0)  # no noise to fit
    return xp.where(has_corner[..., 0, :] & ~is_exact, k[..., 0, :], 0.0)


def _refined(spectrum: Spectrum, k: Array, step: Array) -> Array:
    """(1, m): the k at which the L-curve's curvature peaks, given a rough `k` (1, m).

    The peak is within `step` of that in ln k. Each round narrows this interval, by the sign of the
    curvature's slope at evenly spaced points.
    """
    xp = spectrum.xp
    offsets = xp.linspace(-1.0, 1.0, _PARTS + 1)[:, None]
    for _ in range(_ROUNDS):
        _, slope = _curvature(spectrum, k * xp.exp(step * offsets))
        rising = (slope > 0).sum(axis=-2)[..., None, :]
        # The peak lies between the last offset that rises and the next. Go to their middle.
        parts_from_centre = rising - (_PARTS + 1) / 2
        k = k * xp.exp(step * parts_from_centre / (_PARTS / 2))
        step = step / _PARTS
    return k


def _curvature(spectrum: Spectrum, k: Array) -> tuple[Array, Array]:
    """(K, m) each: the L-curve's curvature at k, and a positive multiple of its slope in ln k.

    Against ln k, ln RSS rises at the rate a, and ln |β|² falls at the rate b, which itself has
    the rate b (1 + b + c). The curve's slope is -u = -b / a, and ln u has the rate a + b - 1.
    """
    path = Path(spectrum, k)
    length = path.squared_length
    lost = path.lost()
    # Against ln k, a component's kept² falls at twice this rate.
    fall = path.kept * path.kept * lost
    b = 2 * weigh(spectrum.squares, fall) / length
    # The rate of kept² · lost is 1 - 3 lost times itself. The 6 is that 3 times the 2 in b.
    c = -6 * weigh(spectrum.squares, fall * lost) / (b * length)
    u = path.rss / (k * length)
    a = b / u
    steepness = 1 / (1 + u**-2)  # the squared sine of the curve's angle
    flattening = 1 - a - b
    curvature = 2 * flattening * steepness / (b * spectrum.xp.hypot(1.0, u))
    # This is the derivative of the line above, by the rates in the docstring.
    slope = (
        flattening * (flattening * (3 * steepness - 2) - 1 - b - c)
        - a * (2 + c - a)
        - b * (1 + b + c)
    )
    return curvature, slope
