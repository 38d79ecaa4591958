"""The families, each with its canonical link. A binomial response is a share of its trials."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gpusel.errors import InputError, listed

_STIRLING_FROM = 100.0  # from here on, three terms of Stirling's series have all the digits


@dataclass(frozen=True)
class Family:
    """A distribution of the response, with its link. Its functions work on arrays of rows."""

    name: str
    largest_mean: float
    """Means lie between 0 and this."""
    link: Callable[[np.ndarray], np.ndarray]
    """The linear predictor of a mean."""
    mean: Callable[[np.ndarray], np.ndarray]
    """The mean of a linear predictor, which may be infinite."""
    variance: Callable[[np.ndarray], np.ndarray]
    """Of a mean, for a prior weight of 1. It is also the slope of the mean in the predictor."""
    unit_deviance: Callable[[np.ndarray, np.ndarray], np.ndarray]
    """Of a response and its mean, for a prior weight of 1."""
    saturated_log_likelihood: Callable[[np.ndarray, np.ndarray, np.ndarray | None], float]
    """Of the responses, their weights and their trials, if those are given apart from the weights.

    A model's log-likelihood is this less half its deviance, as in R. Where a count is not a whole
    number, the gamma function stands for the factorial.
    """
    is_quasi: bool = False
    """Whether the variance is multiplied by a dispersion."""

    @property
    def is_binomial(self) -> bool:
        """Whether the response is a share of trials, as in a logistic model, and not a count."""
        return self.largest_mean == 1.0


def _logit(mean: np.ndarray) -> np.ndarray:
    """The binomial link: the log odds of a probability, which are ±inf at 1 and 0."""
    with np.errstate(divide="ignore"):
        return np.log(mean) - np.log1p(-mean)


def _expit(predictor: np.ndarray) -> np.ndarray:
    """The binomial mean: the probability with these log odds, in a form that cannot overflow."""
    odds_of_rarer = np.exp(-np.abs(predictor))
    return np.where(predictor < 0, odds_of_rarer, 1.0) / (1 + odds_of_rarer)


def _log(mean: np.ndarray) -> np.ndarray:
    """The Poisson link: the logarithm of a mean. A mean of 0 gives −inf, with no warning."""
    with np.errstate(divide="ignore"):
        return np.log(mean)


def _exp(predictor: np.ndarray) -> np.ndarray:
    """The Poisson mean of a linear predictor. A huge one gives inf, with no warning."""
    with np.errstate(over="ignore"):
        return np.exp(predictor)


def _binomial_variance(mean: np.ndarray) -> np.ndarray:
    """The variance of one trial that succeeds with the probability `mean`."""
    return mean * (1 - mean)


def _poisson_variance(mean: np.ndarray) -> np.ndarray:
    """The variance of a Poisson count, which equals its mean."""
    return mean


def _poisson_deviance(y: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Each row's Poisson deviance, 2(y ln(y/μ) − y + μ), for the counts y and their means μ.

    Where y is not far below μ, the logarithm is taken by `log1p`, which keeps its digits for huge
    counts. A count of 0 has y ln(y/μ) = 0, and rounding may not make the result negative.
    """
    excess = y - mean
    with np.errstate(divide="ignore", invalid="ignore"):
        log_ratio = np.where(2 * y > mean, np.log1p(excess / mean), np.log(y / mean))
        return 2 * np.maximum(np.where(y > 0, y * log_ratio, 0.0) - excess, 0.0)


def _binomial_deviance(y: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Each row's binomial deviance for one trial, where y is its share of successes.

    It is the Poisson deviance of the successes plus that of the failures, whose linear parts
    cancel.
    """
    return _poisson_deviance(y, mean) + _poisson_deviance(1 - y, 1 - mean)


def _log_peak(counts: np.ndarray) -> np.ndarray:
    """The log-probability of each count k under the Poisson distribution whose mean is k.

    That is k ln k − k − ln k!, of which the saturated log-likelihoods are made. Its parts cancel
    for a large k, so Stirling's series is used there. Each distinct small k is computed once.
    """
    large = np.maximum(counts, _STIRLING_FROM)
    inverse_square = (1 / large) ** 2
    correction = (1 / 12 - inverse_square * (1 / 360 - inverse_square / 1260)) / large
    peaks = -0.5 * np.log(2 * np.pi * large) - correction
    is_small = counts < _STIRLING_FROM
    values, which = np.unique(counts[is_small], return_inverse=True)
    exact = [k * math.log(k) - k - math.lgamma(k + 1) if k > 0 else 0.0 for k in values.tolist()]
    peaks[is_small] = np.array(exact)[which]
    return peaks


def _poisson_saturated(y: np.ndarray, weights: np.ndarray, trials: np.ndarray | None) -> float:
    """The log-likelihood of the Poisson model that fits each count y exactly.

    A weight repeats its row. Counts have no `trials`, which are taken only to match the binomial's.
    """
    return float(weights @ _log_peak(y))


def _binomial_saturated(y: np.ndarray, weights: np.ndarray, trials: np.ndarray | None) -> float:
    """The log-likelihood of the binomial model that fits each share y exactly.

    If no `trials` are given, the `weights` are the trials. Otherwise a weight repeats its row.
    """
    if trials is None:
        trials = weights
        weights = np.ones(len(y))
    mixed = (y > 0) & (y < 1)  # the other rows have the probability 1
    if not mixed.any():
        return 0.0
    trials = trials[mixed]
    successes = trials * y[mixed]
    # A binomial probability is that of two Poisson counts, over that of their sum.
    peaks = _log_peak(successes) + _log_peak(trials - successes) - _log_peak(trials)
    return float(weights[mixed] @ peaks)


BINOMIAL = Family(
    name="binomial",
    largest_mean=1.0,
    link=_logit,
    mean=_expit,
    variance=_binomial_variance,
    unit_deviance=_binomial_deviance,
    saturated_log_likelihood=_binomial_saturated,
)
POISSON = Family(
    name="poisson",
    largest_mean=math.inf,
    link=_log,
    mean=_exp,
    variance=_poisson_variance,
    unit_deviance=_poisson_deviance,
    saturated_log_likelihood=_poisson_saturated,
)
FAMILIES = {
    "binomial": BINOMIAL,
    "poisson": POISSON,
    "quasibinomial": replace(BINOMIAL, name="quasibinomial", is_quasi=True),
    "quasipoisson": replace(POISSON, name="quasipoisson", is_quasi=True),
}


def family_named(name: str) -> Family:
    """The Family that a user has named. An unknown name is refused with a list of the known."""
    if name not in FAMILIES:
        raise InputError(f"Unknown family {name!r}. Use one of {listed(FAMILIES)}.")
    return FAMILIES[name]
