"""Inference from a t or normal variable that is known to lie outside some intervals."""

import numpy as np
from scipy import optimize, special

_LEAST_TAIL = 1e-280
_NEGLIGIBLE = 1e-11


def log_tail(z: np.ndarray, df: float) -> np.ndarray:
    """ln P(T > z), also where that probability underflows."""
    if df == np.inf:
        return special.log_ndtr(-z)
    tail = special.stdtr(df, -z)
    logs, far = np.log(np.maximum(tail, _LEAST_TAIL)), tail < _LEAST_TAIL
    logs[z == np.inf] = -np.inf
    if (far := far & (z < np.inf)).any():
        # The incomplete beta function's hypergeometric series, whose terms fall by about 1 / z².
        half, ratio, k = df / 2, df / z[far] ** 2, np.arange(6)[:, None]
        series = 1 + np.cumprod(-ratio * (k + 0.5) / (half + 1 + k), axis=0).sum(axis=0)
        scale = np.log(series * np.sqrt(1 + ratio) / df) - special.betaln(half, 0.5)
        logs[far] = scale - half * np.log1p(1 / ratio)
    return logs


def log_masses(intervals: np.ndarray, df: float) -> np.ndarray:
    """ln of each interval's probability, which is measured in its own tail."""
    low, high = intervals.T
    near, far = log_tail(np.where(high < -low, [-high, -low], [low, high]), df)
    with np.errstate(divide="ignore"):
        return near + np.log(-np.expm1(np.minimum(far - near, 0.0)))


class Truncated:
    """An estimate that could not have come out within `gaps`.

    The gaps, and every mean, are in standard errors from the estimate.
    """

    def __init__(self, gaps: np.ndarray, df: float) -> None:
        self.df, below = df, gaps.sum(axis=1) < 0
        ends = np.r_[-np.inf, gaps[below].ravel(), 0.0, 0.0, gaps[~below].ravel(), np.inf]
        self.pieces, self.below = ends.reshape(-1, 2), int(below.sum()) + 1

    def log_sides(self, mean: float) -> np.ndarray:
        """ln of the probabilities of a smaller estimate, and of a larger one."""
        return np.logaddexp.reduceat(log_masses(self.pieces - mean, self.df), [0, self.below])

    def log_odds(self, mean: float) -> float:
        smaller, larger = self.log_sides(mean)
        return smaller - larger

    def matter(self, pieces: np.ndarray, mean: float) -> np.ndarray:
        """Which of these intervals would change the odds if they were gaps too."""
        sides = self.log_sides(mean)[(pieces.sum(axis=1) > 0).astype(np.intp)]
        return log_masses(pieces - mean, self.df) > sides + np.log(_NEGLIGIBLE)

    def p_value(self, mean: float) -> float:
        """Two-sided."""
        return 2 * special.expit(-abs(self.log_odds(mean)))

    def interval(self, level: float) -> tuple[float, float]:
        """The means that a test at this level does not reject."""
        odds = special.logit((1 + level) / 2)
        return self._mean_at(odds), self._mean_at(-odds)

    def _mean_at(self, odds: float) -> float:
        """No gap reaches to infinity, so a mean that is far enough gives any odds."""
        near, far = 0.0, 1.0 if self.log_odds(0.0) > odds else -1.0
        while (self.log_odds(far) - odds) * far > 0:
            near, far = far, 2 * far
        return optimize.brentq(lambda mean: self.log_odds(mean) - odds, near, far, xtol=1e-12)
