"""The names of the selection criteria, and what each charges for a model's size.

How well a model fits depends on its kind, so that half of a criterion belongs to its `Scale`.
Everything broadcasts, so the same code serves one model, a table or a batch.
"""

from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpusel.advice import keyword
from gpusel.errors import InputError, listed, real_number

Criterion: TypeAlias = str | float
"""A name, or a number c that is charged for each coefficient."""
Numbers: TypeAlias = Any
"""A number, or an array of them that broadcasts against the others."""

DEFAULT_CRITERION = "auto"
"""`bicc` or, with p ≥ n - 1, `ebicc`. Each problem of a batch decides for itself."""
LIKELIHOODS = ("aic", "aicc", "bic", "bicc", "ebic", "ebicc")
NAMES = ("rms", "cp", *LIKELIHOODS, "adj_r2")


class Counts(NamedTuple):
    """What a penalty depends on, besides the model's size."""

    n: Numbers
    """The number of rows."""
    p: Numbers
    """The number of candidate columns."""
    intercept: bool
    other_parameters: int
    """How many parameters are estimated that are not coefficients, such as the error variance."""

    @property
    def wide(self) -> Numbers:
        """Whether there are so many candidates that some of them fit any response well."""
        return self.p >= self.n - 1


def check_criterion(criterion: object) -> Criterion:
    """A caller's criterion as a name in lower case or a number. None is the default."""
    if criterion is None:
        return DEFAULT_CRITERION
    if isinstance(criterion, Real):
        return real_number("criterion", criterion, zero=True)
    if isinstance(criterion, str) and criterion.lower() in (*NAMES, DEFAULT_CRITERION):
        return criterion.lower()
    if isinstance(criterion, str) and criterion.lower() in [f"q{name}" for name in LIKELIHOODS]:
        raise InputError(
            f"For {criterion}, give "
            + keyword("criterion", criterion[1:].lower())
            + " with a quasi family, such as "
            + keyword("family", "quasipoisson")
            + "."
        )
    raise InputError(
        f"Unknown criterion {criterion!r}. Use one of {listed(NAMES, len(NAMES))}, "
        "or a number c for n ln RSS + c q."
    )


def penalties(criteria: tuple[Criterion, ...], size: Numbers, counts: Counts) -> np.ndarray:
    """(criteria, ...): the `penalty` of each criterion, at each entry of `size`.

    For one problem they are looked up in a cached table, which saves a small search a tenth of its
    time.
    """
    if isinstance(counts.n, np.ndarray) or isinstance(counts.p, np.ndarray):
        return np.array([penalty(name, size, counts) for name in criteria])
    largest = int(np.asarray(size).max(initial=0))
    return _penalties_by_size(criteria, counts, largest).take(size, axis=1)


@lru_cache(maxsize=32)
def _penalties_by_size(criteria: tuple[Criterion, ...], counts: Counts, largest: int) -> np.ndarray:
    """(criteria, largest + 1): each criterion's penalty at every size from 0."""
    sizes = np.arange(largest + 1)
    return np.array([penalty(name, sizes, counts) for name in criteria])


def penalty(criterion: Criterion, size: Numbers, counts: Counts) -> Numbers:
    """What an information criterion adds to minus twice the log-likelihood of a model.

    A number is charged for each coefficient. AIC charges 2 for each parameter, and BIC ln n. The
    extended BICs add twice the logarithm of the number of models of this size, and so does the
    default criterion on wide data.
    """
    n = counts.n
    coefficients = np.asarray(size) + int(counts.intercept)
    if not isinstance(criterion, str):
        return criterion * coefficients
    parameters = coefficients + counts.other_parameters
    cost = parameters * (2.0 if criterion in ("aic", "aicc") else np.log(n))
    if criterion in ("aicc", "bicc", "ebicc", DEFAULT_CRITERION):
        # The correction for small samples. It rules out a model that leaves no row to spare.
        spare_rows = n - 1 - parameters
        cost = np.where(spare_rows > 0, cost * n / np.maximum(spare_rows, 1), np.inf)
    if criterion in ("ebic", "ebicc"):
        return cost + 2 * log_choose(counts.p, size)
    if criterion == DEFAULT_CRITERION and np.count_nonzero(counts.wide):
        return cost + np.where(counts.wide, 2 * log_choose(counts.p, size), 0.0)
    return cost


def log_choose(total: Numbers, chosen: Numbers) -> Numbers:
    """The logarithm of the number of ways to choose `chosen` of `total` things, elementwise."""
    # The table reaches at least 1, since a search asks about size 1 even without any candidate.
    table = _log_factorials(int(np.asarray(total).max(initial=1)))
    return table[total] - table[chosen] - table[np.maximum(total - chosen, 0)]


@lru_cache(maxsize=16)
def _log_factorials(most: int) -> np.ndarray:
    """ln k! for each k from 0 to `most`."""
    return np.cumsum(np.log(np.maximum(np.arange(most + 1), 1)))
