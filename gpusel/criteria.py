"""The selection criteria. Each is defined here and nowhere else.

Everything broadcasts, so the same code scores one model, a table or a batch.
"""

from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from gpusel.errors import InputError, listed, real_number

Criterion: TypeAlias = str | float
"""A name, or a number c for n ln RSS + c q."""

DEFAULT_CRITERION = "auto"
"""`bicc` or, with p ≥ n - 1, `ebicc`. Each problem of a batch decides for itself."""
LIKELIHOODS = ("aic", "aicc", "bic", "bicc", "ebic", "ebicc")
NAMES = ("rms", "cp", *LIKELIHOODS, "adj_r2")
STATISTICS = ("rms", "r2", "adj_r2", "cp", "aic", "aicc", "bic", "bicc", "ebic")
"""The columns that every table has, in order."""


@dataclass(frozen=True)
class Sample:
    """What the criteria need to know besides a model's size and RSS."""

    n: Any
    intercept: bool
    tss: Any
    """The RSS of the model of no terms."""
    sum_log_weights: Any
    sigma2: Any
    """The variance in Cp; NaN if there is none."""
    p: Any
    """The number of candidate columns."""
    error_parameters: int = 0
    """How many parameters of the errors were estimated besides their variance, such as ar1."""

    @property
    def wide(self) -> Any:
        """Whether there are so many candidates that some of them fit any response well."""
        return self.p >= self.n - 1

    def df(self, size: Any) -> Any:
        """Residual degrees of freedom; NaN where there are none."""
        df = self.n - self.intercept - size
        return np.where(df > 0, df, np.nan)


def check_criterion(criterion: Any) -> Criterion:
    if criterion is None:
        return DEFAULT_CRITERION
    if isinstance(criterion, Real):
        return real_number("criterion", criterion, zero=True)
    if isinstance(criterion, str) and criterion.lower() in (*NAMES, DEFAULT_CRITERION):
        return criterion.lower()
    raise InputError(
        f"Unknown criterion {criterion!r}. Use one of {listed(NAMES, len(NAMES))}, "
        "or a number c for n ln RSS + c q."
    )


def resolve(criterion: Criterion, sample: Sample) -> Criterion:
    """What the default stands for. It stays "auto" only for problems that differ in that."""
    if criterion != DEFAULT_CRITERION:
        return criterion
    wide = np.asarray(sample.wide)
    count = np.count_nonzero(wide)
    return "bicc" if not count else "ebicc" if count == wide.size else criterion


def criterion_name(criterion: Criterion) -> str:
    if criterion == DEFAULT_CRITERION:
        return "bicc (ebicc where p >= n - 1)"
    return criterion if isinstance(criterion, str) else f"n ln RSS + {criterion:g} q"


def statistic(criterion: Criterion, rss: Any, size: Any, sample: Sample) -> Any:
    """A criterion, or `r2`, for models with this RSS and size."""
    n = sample.n
    if criterion == "rms":
        return rss / sample.df(size)
    if criterion == "r2":
        return 1 - rss / sample.tss
    if criterion == "adj_r2":
        return 1 - (rss / sample.tss) * ((n - sample.intercept) / sample.df(size))
    if criterion == "cp":
        return rss / sample.sigma2 - (n - 2 * sample.intercept - 2 * size)
    cost = _penalties((criterion,), size, sample)[0]
    return _information(rss, cost, sample, isinstance(criterion, str))


def statistics(rss: Any, size: Any, sample: Sample) -> dict[str, Any]:
    """All of STATISTICS."""
    plain = [statistic(name, rss, size, sample) for name in STATISTICS[:4]]
    costs = _penalties(STATISTICS[4:], size, sample)
    return dict(zip(STATISTICS, [*plain, *_information(rss, costs, sample, True)], strict=True))


def _penalties(criteria: tuple[Criterion, ...], size: Any, sample: Sample) -> np.ndarray:
    """`penalty` for each criterion. In a small search, a look-up saves a tenth of the time."""
    if isinstance(sample.n, np.ndarray) or isinstance(sample.p, np.ndarray):
        return np.array([penalty(name, size, sample) for name in criteria])
    largest = int(np.asarray(size).max(initial=0))
    bare = Sample(sample.n, sample.intercept, None, None, None, sample.p, sample.error_parameters)
    return _by_size(criteria, bare, largest).take(size, axis=1)


@lru_cache(maxsize=32)
def _by_size(criteria: tuple[Criterion, ...], sample: Sample, largest: int) -> np.ndarray:
    size = np.arange(largest + 1)
    return np.array([penalty(name, size, sample) for name in criteria])


def _information(rss: Any, cost: Any, sample: Sample, likelihood: bool) -> Any:
    """n ln RSS + cost or, with `likelihood`, minus twice the log-likelihood as in R + cost."""
    n = sample.n
    with np.errstate(divide="ignore", invalid="ignore"):
        fit = n * np.log(rss)
        if likelihood:
            fit = fit + (n * (np.log(2 * np.pi / n) + 1) - sample.sum_log_weights)
        return np.where(np.isinf(cost), np.inf, fit + cost)


def penalty(criterion: Criterion, size: Any, sample: Sample) -> Any:
    """What an information criterion adds to n ln RSS for a model's size."""
    n, q = sample.n, np.asarray(size) + int(sample.intercept)
    if not isinstance(criterion, str):
        return criterion * q
    parameters = q + sample.error_parameters + 1  # the variance counts too
    cost = parameters * (2.0 if criterion in ("aic", "aicc") else np.log(n))
    if criterion in ("aicc", "bicc", "ebicc", DEFAULT_CRITERION):
        spare = n - 1 - parameters
        cost = np.where(spare > 0, cost * n / np.maximum(spare, 1), np.inf)
    if criterion in ("ebic", "ebicc"):
        return cost + 2 * log_choose(sample.p, size)
    if criterion == DEFAULT_CRITERION and np.count_nonzero(sample.wide):
        return cost + 2 * log_choose(sample.p, size) * sample.wide
    return cost


def log_choose(total: Any, chosen: Any) -> Any:
    table = _log_factorials(int(np.asarray(total).max(initial=1)))  # a search always has a size 1
    return table[total] - table[chosen] - table[np.maximum(total - chosen, 0)]


@lru_cache(maxsize=16)
def _log_factorials(most: int) -> np.ndarray:
    return np.cumsum(np.log(np.maximum(np.arange(most + 1), 1)))


def as_line(criterion: Criterion, size: Any, sample: Sample) -> tuple[Any, Any]:
    """Return (slope, shift) such that slope * rss / tss + shift orders models as the criterion.

    Smaller is better, for `adj_r2` too. The slope is NaN where the criterion is undefined or
    infinite. This is all that the search knows of a criterion.
    """
    zero = np.zeros(np.broadcast(size, sample.n, sample.tss).shape)
    if criterion in ("rms", "adj_r2"):
        return zero + sample.n / sample.df(size), zero
    if criterion == "cp":
        shift = zero + 2 * size * (sample.sigma2 / sample.tss)
        return np.where(np.isnan(shift), np.nan, 1.0), shift
    cost = zero + _penalties((criterion,), size, sample)[0] / sample.n
    # Beyond e^300 only an exact fit could win, so the cap decides nothing.
    return np.where(np.isinf(cost), np.nan, np.exp(np.minimum(cost, 300))), zero
