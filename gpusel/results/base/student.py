"""Two-sided p-values of Student's t, without SciPy, whose import takes longer than a small job.

P(|T| > t) is the incomplete beta function I_x(df / 2, 1 / 2) at x = df / (df + t²). That is a
leading factor times a continued fraction (DLMF 8.17.22), which converges fast for x below the
distribution's mean. Above it, I_x(a, b) = 1 - I_(1-x)(b, a).
"""

import math

from gpusel.rounding import EPS

_LARGE_DF = 200  # from here on, a series has more digits than a difference of two ln Γ
_NORMAL_DF = 1e10  # and from here on, the fraction has fewer than the normal distribution
_MOST_TERMS = 2000


def two_sided_p(t: float, df: float) -> float:
    if math.isnan(t) or not df > 0:
        return math.nan
    if df > _NORMAL_DF:
        return math.erfc(abs(t) / math.sqrt(2))
    ratio = t * t / df
    if ratio == 0 or ratio == math.inf:
        return float(ratio == 0)
    half = df / 2
    x = 1 / (1 + ratio)
    rest = ratio / (1 + ratio)
    factor = math.exp(-half * math.log1p(ratio) - _log_beta(half)) * math.sqrt(rest)
    if rest > 1.5 / (half + 2.5):
        return factor / half * _continued_fraction(half, 0.5, x)
    return 1 - 2 * factor * _continued_fraction(0.5, half, rest)


def _log_beta(a: float) -> float:
    """ln B(a, 1/2)."""
    if 2 * a < _LARGE_DF:
        return math.lgamma(a) + math.lgamma(0.5) - math.lgamma(a + 0.5)
    return math.log(math.pi / a) / 2 + 1 / (8 * a) - 1 / (192 * a**3) + 1 / (640 * a**5)


def _continued_fraction(a: float, b: float, x: float) -> float:
    """1 / (1 + d₁ / (1 + d₂ / ...)), by the ratios of successive numerators and denominators."""
    numerators = 1.0
    denominators = math.inf
    value = 1.0
    for step in range(1, _MOST_TERMS):
        m = step // 2
        top = -(a + m) * (a + b + m) if step % 2 else m * (b - m)
        d = top * x / ((a + step - 1) * (a + step))
        numerators = 1 + d / numerators
        denominators = 1 + d / denominators
        change = numerators / denominators
        value *= change
        if step % 2 and abs(change - 1) <= EPS:
            break
    return 1 / value
