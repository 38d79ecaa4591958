"""Student's t and Fisher's F, without SciPy, whose import takes longer than a small job.

Both tails are the incomplete beta function I_x(a, b). For F on m and df degrees of freedom it has
a = df / 2, b = m / 2 and x = df / (df + m F), and t² is F with m = 1. That function is a leading
factor times a continued fraction (DLMF 8.17.22), which converges fast for x below the
distribution's mean. Above it, I_x(a, b) = 1 - I_(1-x)(b, a).
"""

import math
from statistics import NormalDist

from gpusel.rounding import EPS

_LARGE_DF = 200  # from here on, a series has more digits than a difference of two ln Γ
_NORMAL_DF = 1e10  # and from here on, the fraction has fewer than the normal distribution
_MOST_TERMS = 2000
_MOST_STEPS = 1000


def two_sided_p(t: float, df: float) -> float:
    """The two-sided p-value P(|T| > |t|), for Student's T on `df` degrees of freedom."""
    if df > _NORMAL_DF:
        return math.erfc(abs(t) / math.sqrt(2))
    return f_p(t * t, 1, df)


def f_p(f: float, tested: int, df: float) -> float:
    """P(F > f), on `tested` and `df` degrees of freedom."""
    if math.isnan(f) or not df > 0 or tested < 1:
        return math.nan
    ratio = tested * f / df
    if ratio <= 0:
        return 1.0
    if ratio == math.inf:
        return 0.0
    a = df / 2
    b = tested / 2
    x = 1 / (1 + ratio)
    rest = ratio / (1 + ratio)  # 1 - x, with all its digits
    # The leading factor, x^a (1 - x)^b / B(a, b).
    factor = math.exp(b * math.log(rest) - a * math.log1p(ratio) - _log_beta(a, tested))
    # This holds if x lies below about the mean, where the fraction converges fast.
    if rest > (b + 1) / (a + b + 2):
        return factor / a * _continued_fraction(a, b, x)
    return 1 - factor / b * _continued_fraction(b, a, rest)


def critical_t(level: float, df: float) -> float:
    """The t with P(|T| < t) = level.

    Newton's method starts from the normal distribution's value, which is smaller. The tail's
    probability is convex, so every step stays below the solution.
    """
    if not df > 0:
        return math.nan
    t = -NormalDist().inv_cdf((1 - level) / 2)
    if df > _NORMAL_DF:
        return t
    # The logarithm of Student's density at 0.
    log_peak = -_log_beta(df / 2, 1) - math.log(df) / 2
    for _ in range(_MOST_STEPS):
        density = math.exp(log_peak - (df + 1) / 2 * math.log1p(t * t / df))
        # The two tails together fall with t at twice the density.
        step = (two_sided_p(t, df) - (1 - level)) / (2 * density)
        t += step
        if step <= math.sqrt(EPS) * t:  # the error that is left is about this step's square
            break
    return t


def _log_beta(a: float, tested: int) -> float:
    """ln B(a, tested / 2), from B(a, 1) or B(a, 1/2) and B(a, b + 1) = B(a, b) b / (a + b)."""
    if tested % 2 == 0:
        first_b = 1.0
        first = -math.log(a)
    elif 2 * a < _LARGE_DF:
        first_b = 0.5
        first = math.lgamma(a) + math.lgamma(0.5) - math.lgamma(a + 0.5)
    else:
        first_b = 0.5
        # The asymptotic series of ln B(a, 1/2) for a large a.
        first = math.log(math.pi / a) / 2 + 1 / (8 * a) - 1 / (192 * a**3) + 1 / (640 * a**5)
    # How many steps of 1 lead from `first_b` to tested / 2.
    steps = (tested - 1) // 2
    return first - math.fsum(math.log1p(a / (first_b + step)) for step in range(steps))


def _continued_fraction(a: float, b: float, x: float) -> float:
    """The continued fraction of I_x(a, b), which is 1 / (1 + d₁ / (1 + d₂ / ...)).

    By Lentz's method, each step multiplies the value by the ratio of successive numerators and
    divides it by that of successive denominators, until it no longer changes.
    """
    numerators = 1.0
    denominators = math.inf
    value = 1.0
    for step in range(1, _MOST_TERMS):
        m = step // 2
        is_odd = step % 2 == 1
        # The step's d, whose numerator has one form for odd steps and one for even ones.
        top = -(a + m) * (a + b + m) if is_odd else m * (b - m)
        d = top * x / ((a + step - 1) * (a + step))
        numerators = 1 + d / numerators
        denominators = 1 + d / denominators
        change = numerators / denominators
        value *= change
        # An even step may change little although the next does not, so only odd ones are judged.
        if is_odd and abs(change - 1) <= EPS:
            break
    return 1 / value
