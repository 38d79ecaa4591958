"""Inference from a t or normal variable that is known to lie outside some intervals."""

import numpy as np
from scipy import optimize, special

_LEAST_TAIL = 1e-280
_NEGLIGIBLE = 1e-11
_SERIES_TERMS = 6


def log_tail(z: np.ndarray, df: float) -> np.ndarray:
    """ln P(T > z), also where that probability underflows."""
    if df == np.inf:
        return special.log_ndtr(-z)
    tail = special.stdtr(df, -z)
    logs = np.log(np.maximum(tail, _LEAST_TAIL))
    logs[z == np.inf] = -np.inf
    underflows = (tail < _LEAST_TAIL) & (z < np.inf)
    if underflows.any():
        logs[underflows] = _log_far_tail(z[underflows], df)
    return logs


def _log_far_tail(z: np.ndarray, df: float) -> np.ndarray:
    """ln P(T > z) for z so large that the probability itself underflows.

    It sums the incomplete beta function's hypergeometric series, whose terms fall by about 1 / z².
    """
    half = df / 2
    ratio = df / z**2
    order = np.arange(_SERIES_TERMS)[:, None]
    terms = np.cumprod(-ratio * (order + 0.5) / (half + 1 + order), axis=0)
    series = 1 + terms.sum(axis=0)
    log_factor = np.log(series * np.sqrt(1 + ratio) / df) - special.betaln(half, 0.5)
    return log_factor - half * np.log1p(1 / ratio)


def log_masses(intervals: np.ndarray, df: float) -> np.ndarray:
    """ln of the probability of each row of (intervals, 2).

    One below 0 is mirrored first, so that no small probability is a difference of two near 1.
    """
    low, high = intervals.T
    mirrored = np.where(high < -low, [-high, -low], [low, high])
    from_near_end, from_far_end = log_tail(mirrored, df)
    log_share_beyond = np.minimum(from_far_end - from_near_end, 0.0)
    with np.errstate(divide="ignore"):
        # ln(near - far), as ln near + ln(1 - far / near).
        return from_near_end + np.log(-np.expm1(log_share_beyond))


class Truncated:
    """An estimate that could not have come out within `gaps`, which is (intervals, 2) and in order.

    The gaps, and every mean, are in standard errors from the estimate.
    """

    def __init__(self, gaps: np.ndarray, df: float) -> None:
        self.df = df
        # No gap holds the estimate, so the sign of its ends' sum says on which side it lies.
        is_below = gaps.sum(axis=1) < 0
        # The possible values are the pieces between the gaps, with one more cut at the estimate.
        ends = np.r_[-np.inf, gaps[is_below].ravel(), 0.0, 0.0, gaps[~is_below].ravel(), np.inf]
        self.pieces = ends.reshape(-1, 2)
        # The pieces below the estimate are one more than the gaps there.
        self.n_below = int(is_below.sum()) + 1

    def log_sides(self, mean: float) -> np.ndarray:
        """ln of the probabilities of a smaller and of a larger estimate, given the true `mean`.

        Only values outside the gaps count, and the two are not scaled to add up to 1.
        """
        return np.logaddexp.reduceat(log_masses(self.pieces - mean, self.df), [0, self.n_below])

    def log_odds(self, mean: float) -> float:
        """The log odds of a smaller estimate against a larger one, given the true `mean`."""
        smaller, larger = self.log_sides(mean)
        return smaller - larger

    def matter(self, pieces: np.ndarray, mean: float) -> np.ndarray:
        """Which of the (intervals, 2) `pieces` would change `log_odds(mean)` if they were gaps too.

        The others are too improbable to be worth a search.
        """
        smaller, larger = self.log_sides(mean)
        # Each piece is weighed against all the probability on its own side of the estimate.
        own_side = np.where(pieces.sum(axis=1) > 0, larger, smaller)
        return log_masses(pieces - mean, self.df) > own_side + np.log(_NEGLIGIBLE)

    def p_value(self, mean: float) -> float:
        """The two-sided p-value of the hypothesis that the true value is `mean`."""
        # Twice the smaller of the two sides' probabilities.
        return 2 * special.expit(-abs(self.log_odds(mean)))

    def interval(self, level: float) -> tuple[float, float]:
        """The confidence limits, between which a test at this level rejects no mean."""
        # At each limit, one side has the probability (1 - level) / 2.
        log_odds = special.logit((1 + level) / 2)
        return self._mean_at(log_odds), self._mean_at(-log_odds)

    def _mean_at(self, odds: float) -> float:
        """The mean at which `log_odds` has the value `odds`.

        The log odds fall as the mean rises. No gap reaches to infinity, so doubling the distance
        brackets that mean in the end.
        """
        near = 0.0
        # `far` starts on the side where the mean lies, and doubles until it has passed it.
        far = 1.0 if self.log_odds(0.0) > odds else -1.0
        while (self.log_odds(far) - odds) * far > 0:
            near = far
            far = 2 * far
        return optimize.brentq(lambda mean: self.log_odds(mean) - odds, near, far, xtol=1e-12)
