"""The families, each with its canonical link. A binomial response is a share of its trials."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gpusel.errors import InputError, listed

_STIRLING_FROM = 100.0  # from here on, three terms of Stirling's series have all the digits


@dataclass(frozen=True)
class Family:
    """Its functions work on arrays with an entry for each row."""

    name: str
    link_name: str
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
        return self.largest_mean == 1.0


def _logit(mean: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(mean) - np.log1p(-mean)


def _expit(predictor: np.ndarray) -> np.ndarray:
    odds_of_rarer = np.exp(-np.abs(predictor))
    return np.where(predictor < 0, odds_of_rarer, 1.0) / (1 + odds_of_rarer)


def _log(mean: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(mean)


def _exp(predictor: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.exp(predictor)


def _binomial_variance(mean: np.ndarray) -> np.ndarray:
    return mean * (1 - mean)


def _poisson_variance(mean: np.ndarray) -> np.ndarray:
    return mean


def _poisson_deviance(y: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """2(y ln(y/μ) − y + μ), in a form that keeps its digits for huge counts."""
    excess = y - mean
    with np.errstate(divide="ignore", invalid="ignore"):
        log_ratio = np.where(2 * y > mean, np.log1p(excess / mean), np.log(y / mean))
        return 2 * np.maximum(np.where(y > 0, y * log_ratio, 0.0) - excess, 0.0)


def _binomial_deviance(y: np.ndarray, mean: np.ndarray) -> np.ndarray:
    return _poisson_deviance(y, mean) + _poisson_deviance(1 - y, 1 - mean)


def _log_peak(counts: np.ndarray) -> np.ndarray:
    """The log-probability of each count under the Poisson distribution with that mean."""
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
    return float(weights @ _log_peak(y))


def _binomial_saturated(y: np.ndarray, weights: np.ndarray, trials: np.ndarray | None) -> float:
    """If no trials are given, the weights are the trials. Otherwise a weight repeats a row."""
    if trials is None:
        trials = weights
        weights = np.ones(len(y))
    mixed = (y > 0) & (y < 1)  # the other rows have the probability 1
    if not mixed.any():
        return 0.0
    trials = trials[mixed]
    successes = trials * y[mixed]
    peaks = _log_peak(successes) + _log_peak(trials - successes) - _log_peak(trials)
    return float(weights[mixed] @ peaks)


BINOMIAL = Family(
    name="binomial",
    link_name="logit",
    largest_mean=1.0,
    link=_logit,
    mean=_expit,
    variance=_binomial_variance,
    unit_deviance=_binomial_deviance,
    saturated_log_likelihood=_binomial_saturated,
)
POISSON = Family(
    name="poisson",
    link_name="log",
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
    if name not in FAMILIES:
        raise InputError(f"Unknown family {name!r}. Use one of {listed(FAMILIES)}.")
    return FAMILIES[name]
