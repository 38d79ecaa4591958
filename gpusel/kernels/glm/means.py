"""The passes over the rows: means and deviances, and what it costs a bound to move a mean.

With gap(y, μ) = y ln(y/μ) − y + μ, a row's deviance is twice its prior weight times

    gap(y, μ)                          for a count,
    gap(y, μ) + gap(1 − y, 1 − μ)      for a share of trials.

A bound moves each mean μ by its variance times a `change` in the linear predictor η. A row's `rise`
is the slope of ln μ in η, and its `fall` that of −ln(1 − μ). They are 1 − μ and μ for a share, and
1 and 0 for a count. So the move multiplies μ by 1 + rise · change, and 1 − μ by 1 − fall · change.
"""

from gpusel.kernels.glm import layout
from gpusel.kernels.glm.layout import Data, Work
from gpusel.kernels.lanes import (
    LANES,
    Pack,
    greater,
    if_less,
    lane_max,
    lane_sum,
    lesser,
    load,
    magnitude,
    spread,
    store,
)

MOST_OF_RANGE = 0.98
"""A mean may move this share of the way to an end of its range. The rest is left to rounding."""

_LARGEST_PREDICTOR = 256.0  # beyond this, a mean is within 1e-111 of its limit
_DOUBLINGS = 10
_EXP_SERIES = tuple(1.0 / n for n in range(12, 1, -1))
_ATANH_SERIES = tuple(1.0 / n for n in range(31, 0, -2))
_SMALL_LOG_RATIO = 0.01
_CLEAR_MARGIN = 0.02  # far more than the rounding in η
_EFFORT_OF_A_MEAN = 150.0


def exponential(x: Pack) -> Pack:
    """eˣ in each lane, for x from 0 to `_LARGEST_PREDICTOR`. Packs have no exponential built in.

    A Taylor series gives u = exp(x/1024) − 1. Each of ten rounds then doubles the exponent, by (1 +
    u)² − 1 = u² + 2u. Carrying u rather than 1 + u keeps its digits.
    """
    small = x * 0.5**_DOUBLINGS
    series = spread(1.0)
    for inverse in _EXP_SERIES:
        series = 1.0 + series * (small * inverse)
    less_one = small * series
    for _ in range(_DOUBLINGS):
        less_one = less_one * less_one + (less_one + less_one)
    return less_one + 1.0


def log_one_plus_inverse(x: Pack) -> Pack:
    """ln(1 + 1/x) in each lane, for x ≥ 1. With x = exp|η|, it gives a logistic mean's logarithm.

    Packs have no logarithm built in. So it is taken as 2 atanh(z) with z = 1/(2x + 1), whose series
    converges fast, as z is at most 1/3.
    """
    z = 1.0 / (x + x + 1.0)
    square = z * z
    series = spread(0.0)
    for coefficient in _ATANH_SERIES:
        series = series * square + coefficient
    return 2.0 * z * series


def gap(y: Pack, log_y: Pack, mean: Pack, log_mean: Pack) -> Pack:
    """y ln(y/μ) − y + μ for a response y and its mean μ, of which a row's deviance is made.

    The logarithms of both are given. With d = ln(μ/y), the gap is y (eᵈ − 1 − d). Where μ is near y
    those parts cancel, so the Taylor series in d takes their place.
    """
    d = log_mean - log_y
    # The series is d²/2! + d³/3! + ... + d⁷/7!, by Horner's rule.
    tail = 1.0 / 24.0 + d * (1.0 / 120.0 + d * (1.0 / 720.0 + d * (1.0 / 5040.0)))
    near = y * d * d * (0.5 + d * (1.0 / 6.0 + d * tail))
    return if_less(magnitude(d), _SMALL_LOG_RATIO, near, mean - y - y * d)


def set_means(data: Data, work: Work, length: float, negligible: float, damping: int) -> float:
    """Move η by `length` times CHANGE, and work out each row's mean. Returns the deviance.

    It fills RISE, FALL, VARIANCE and RESIDUAL, and the sums over the rows, which is all that the
    next Newton step needs.

    A row whose response is at the edge of the range is left out if its deviance is below
    `negligible`, since it is as good as separated. So is one with a 0 in the row `damping` of
    `work.damping`, which does not count in any sum either.
    """
    rows = work.rows
    total = spread(0.0)
    kept = spread(0.0)
    squares = spread(0.0)
    misfits = spread(0.0)
    for k in range(0, data.length, LANES):
        eta = load(rows, layout.PREDICTOR, k)
        if length != 0.0:
            eta = eta + length * load(rows, layout.CHANGE, k)
            store(rows, layout.PREDICTOR, k, eta)
        y = load(data.rows, layout.RESPONSE, k)
        log_y = load(data.rows, layout.LOG_RESPONSE, k)
        at_edge = load(data.rows, layout.AT_EDGE, k)
        prior = if_less(0.0, load(work.damping, damping, k), load(data.rows, layout.PRIOR, k), 0.0)
        # This is exp|η|, with η capped so that nothing overflows.
        growth = exponential(lesser(magnitude(eta), _LARGEST_PREDICTOR))
        if data.is_binomial:
            # The chance of the rarer outcome keeps its digits, which 1 − μ would lose.
            rarer = 1.0 / (1.0 + growth)
            mean = if_less(eta, 0.0, rarer, 1.0 - rarer)
            rise = if_less(eta, 0.0, 1.0 - rarer, rarer)
            fall = mean
            log_mean = lesser(eta, 0.0) - log_one_plus_inverse(growth)
            # This is ln(1 − y). The failures' mean 1 − μ is `rise`, whose logarithm is ln μ − η.
            log_failures = load(data.rows, layout.LOG_FAILURES, k)
            gaps = gap(y, log_y, mean, log_mean) + gap(1.0 - y, log_failures, rise, log_mean - eta)
            residual = y * rise - (1.0 - y) * mean
            # The margin is positive if y is 0 or 1, and Xb lies on that response's side of 0.
            margin = at_edge * (y - 0.5) * (eta - load(data.rows, layout.OFFSET, k))
            misfits = misfits + if_less(_CLEAR_MARGIN, margin, 0.0, prior)
        else:
            mean = if_less(eta, 0.0, 1.0 / growth, growth)
            rise = spread(1.0)
            fall = spread(0.0)
            gaps = gap(y, log_y, mean, eta)
            residual = y - mean
            # Complete separation is only for shares, so every row of counts is a misfit.
            misfits = misfits + prior
        deviance = 2.0 * prior * gaps
        total = total + deviance
        # From here on, a row that is left out has the weight 0.
        prior = if_less(magnitude(deviance), negligible * at_edge, 0.0, prior)
        kept = kept + 2.0 * prior * gaps
        residual = prior * residual
        squares = squares + residual * residual
        store(rows, layout.RISE, k, rise)
        store(rows, layout.FALL, k, fall)
        store(rows, layout.VARIANCE, k, prior * mean * rise)
        store(rows, layout.RESIDUAL, k, residual)
    work.sums[layout.DEVIANCE] = lane_sum(total)
    work.sums[layout.KEPT_DEVIANCE] = lane_sum(kept)
    work.sums[layout.RESIDUAL_SQUARES] = lane_sum(squares)
    work.sums[layout.MISFITS] = lane_sum(misfits)
    work.sums[layout.EFFORT] += _EFFORT_OF_A_MEAN * data.length
    return work.sums[layout.DEVIANCE]


def bend(a: Pack) -> Pack:
    """By what factor moving a mean by the share `a` of itself costs more than a quadratic says.

    The exact factor is 2((1 + a) ln(1 + a) − a)/a², for a ≥ −1. This polynomial is never below
    that, so a bound that uses it stays true. It is convex, and 1 at a = 0.
    """
    # The exact factor falls as a grows, so the value at 1 covers every larger a.
    a = lesser(a, 1.0)
    negative = lesser(a, 0.0)
    # 1 − a/3 + a²/6 is the start of its Taylor series. The cube makes it reach 2 at a = −1, as the
    # exact factor does.
    return 1.0 + a * (a * (1.0 / 6.0) - 1.0 / 3.0) - 0.5 * negative * negative * negative


def curvature(rise: Pack, fall: Pack, change: Pack) -> Pack:
    """The factor by which a bound must scale the quadratic cost of moving a row's mean.

    Moving the mean by variance · change costs the bound at most curvature · variance · change². The
    factor is 1 for a small change. It is the mean of the `bend` of μ and that of 1 − μ, with the
    weights `rise` and `fall`.
    """
    return rise * bend(rise * change) + fall * bend(0.0 - fall * change)


def share_of_range(rise: Pack, fall: Pack, change: Pack) -> Pack:
    """The share of the way to an end of its range by which a `change` moves a row's mean.

    A positive change goes fall · change of the way to 1, and a negative one rise · |change| of the
    way to 0. A bound holds only if every row's share stays below 1.
    """
    return greater(fall * change, 0.0 - rise * change)


def cost_of_step(data: Data, work: Work) -> tuple[bool, float, float]:
    """Measure the step in CHANGE, for the plain bound on the least deviance.

    Returns whether every mean stays within its range, as the bound needs; the cost Σ curvature ·
    variance · change², which the bound takes off the deviance; and the largest change in η, by
    which a step is limited. Rows that are left out count in none of the three.
    """
    rows = work.rows
    cost = spread(0.0)
    farthest = spread(0.0)
    largest = spread(0.0)
    for k in range(0, data.length, LANES):
        variance = load(rows, layout.VARIANCE, k)
        rise = load(rows, layout.RISE, k)
        fall = load(rows, layout.FALL, k)
        change = if_less(0.0, variance, load(rows, layout.CHANGE, k), 0.0)
        cost = cost + variance * change * change * curvature(rise, fall, change)
        farthest = greater(farthest, share_of_range(rise, fall, change))
        largest = greater(largest, magnitude(change))
    return lane_max(farthest) <= MOST_OF_RANGE, lane_sum(cost), lane_max(largest)


def weigh_misfits(data: Data, work: Work, change: float) -> None:
    """Raise each row's VARIANCE until the row alone would ask for at most this change in η.

    A row far on the wrong side has a residual but hardly any variance, and so sends Newton's step
    far beyond where it is of use. A step under these weights gives no bound.
    """
    for k in range(0, data.length, LANES):
        least = magnitude(load(work.rows, layout.RESIDUAL, k)) / change
        store(work.rows, layout.VARIANCE, k, greater(load(work.rows, layout.VARIANCE, k), least))
