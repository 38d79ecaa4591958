"""The price of a column that keeps a model from winning because it separates the rows by chance.

If a yes/no response has nothing to do with the columns, all C(n, e) ways to place its e events are
equally likely. A model of k columns separates at most 2 Σ C(n − 1, i) of them, summed over i ≤ k
(Cover, 1965), and there are C(p, k) such models. Adding that up gives the size from which chance
separation is no longer rare. A model of that size must lose to the empty one even with a perfect
fit, so each of its columns must cost the null deviance over that size.
"""

from math import ceil, log

import numpy as np

from gpusel.criteria import Counts, log_choose, penalty

_RARE = 0.05  # the bound is loose, so the true chance is several times smaller


def price_against_chance(y: np.ndarray, p: int, intercept: bool) -> float:
    """The price for each column that a logistic model's default criterion needs, or else 0.

    `y` has the responses of the rows that count, and p is the number of candidate columns. The
    price is the null deviance over the least size at which chance separation is no longer rare,
    rounded up to a tenth. It is 0 if the response is not all 0 and 1, if there is no such size, or
    if the usual default, bicc, already charges that much.
    """
    n = len(y)
    events = int(np.count_nonzero(y == 1))
    # Both outcomes must occur, and any other response that is not 0 is a share.
    if not 0 < events < n or np.count_nonzero(y) > events:
        return 0.0
    null_deviance = -2 * (events * log(events / n) + (n - events) * log(1 - events / n))
    # Beyond these sizes, bicc's own penalty is more than a perfect fit can gain.
    sizes = np.arange(min(p, n - 1, int(null_deviance / log(n)) + 1) + 1)
    log_ways = np.cumsum(np.log((n - sizes[1:]) / sizes[1:]))  # of C(n - 1, k), from k = 1
    # For each size k, this is ln(2 Σ C(n − 1, i)) over i ≤ k. The 0 in front is ln C(n − 1, 0).
    log_separable = log(2) + np.logaddexp.accumulate(np.append(0.0, log_ways))
    # This is ln C(n, events).
    log_placings = np.log((n - np.arange(events)) / np.arange(1, events + 1)).sum()
    # For each size from 1 on: the placings that any model of up to that size separates, over all.
    log_chance = np.logaddexp.accumulate((log_separable + log_choose(p, sizes))[1:]) - log_placings
    likely = sizes[1:][log_chance > log(_RARE)]
    if not len(likely):
        return 0.0
    size = int(likely[0])
    counts = Counts(n, p, intercept, other_parameters=0)
    if penalty("bicc", size, counts) - penalty("bicc", 0, counts) >= null_deviance:
        return 0.0
    return ceil(10 * null_deviance / size) / 10
