"""The slow and obviously right oracle: a separate least-squares fit of every set of terms.

It starts from the raw rows, and shares only `Terms` and the tolerances with gpusel.
"""

from itertools import combinations
from math import comb, inf, log, nan
from typing import NamedTuple

import numpy as np

from gpusel.inputs.design.terms import Terms
from gpusel.rounding import EXACT_RSS, RANK_TOLERANCE, tie_width


class Model(NamedTuple):
    terms: tuple  # indices, in order
    size: int
    rss: float  # in the response's units; exactly 0 for an exact fit
    share: float  # of the total sum of squares, as in `Models.rss`


def standardise(columns, weights, intercept):
    """Weighted, centred columns of length 1 (0 if constant), and their former lengths."""
    raw = np.linalg.norm(np.sqrt(weights)[:, None] * columns, axis=0)
    for _ in range(2 * intercept):
        columns = columns - weights @ columns / weights.sum()
    columns = np.sqrt(weights)[:, None] * columns
    lengths = np.linalg.norm(columns, axis=0)
    return columns / np.where(lengths > 1e-15 * raw, lengths, inf), lengths


def span(columns):
    """An orthonormal basis."""
    if columns.shape[1] == 0:
        return columns
    u, values, _ = np.linalg.svd(columns, full_matrices=False)
    return u[:, values > RANK_TOLERANCE]


def with_ancestors(chosen, terms):
    """The terms, the included ones, and all their ancestors."""
    held = {*chosen, *terms.include}
    return tuple(sorted(held.union(*map(terms.ancestors, held))))


def all_models(x, y, terms=None, *, weights=None, intercept=True, k=0.0, min_size=0, max_size=None):
    """Every valid model. `terms` defaults to one for each column; `k` is a ridge penalty."""
    n, p = x.shape
    terms = Terms.singles([f"x{j + 1}" for j in range(p)]) if terms is None else terms
    weights = np.ones(n) if weights is None else np.asarray(weights, dtype=float)
    both, lengths = standardise(np.column_stack([x, y]).astype(float), weights, intercept)
    x, y = both[:, :p], both[:, p]
    if k > 0:
        x, y = np.vstack([x, np.diag(np.sqrt(k) * x.any(axis=0))]), np.append(y, np.zeros(p))

    own = []  # what each term has beyond its ancestors, which does not depend on their coding
    for t in range(len(terms)):
        inherited, columns = span(x[:, terms.columns(terms.ancestors(t))]), x[:, terms.columns([t])]
        own.append(columns - inherited @ (inherited.T @ columns))

    def basis(chosen):
        return span(np.hstack([x[:, :0], *(own[t] for t in chosen)]))

    def without(chosen, out):
        return with_ancestors({*chosen} - {out, terms.constant}, terms)

    max_size = p if max_size is None else max_size
    models = []
    for count in range(min(len(terms), max_size) + 1):
        for free in combinations(sorted({*range(len(terms))} - {terms.constant}), count):
            # A model is named by the terms that no rule brings in. Each must add to its rank.
            chosen = with_ancestors(free, terms)
            smaller = [with_ancestors({*free} - {out}, terms) for out in free]
            if chosen in smaller:
                continue
            q = basis(chosen)
            size = q.shape[1]
            if size < len(terms.columns(chosen)) and any(
                basis(without(chosen, out)).shape[1] == size for out in free
            ):
                continue
            share = float(np.sum((y - q @ (q.T @ y)) ** 2))
            share = share if share > EXACT_RSS else 0.0
            if min_size <= size <= max_size:
                models.append(Model(chosen, size, share * lengths[p] ** 2, share))
    return models


def podium(models, nbest, score=lambda share, size: share):
    """Each place goes to the best that is left or, among its ties, the smallest and first."""
    left = [(score(model.share, model.size), model) for model in models]
    left = sorted((entry for entry in left if entry[0] < inf), key=lambda entry: entry[0])
    placed = []
    while left and len(placed) < nbest:
        best = left[0][1]
        reach = score(best.share and best.share + tie_width(best.share), best.size)
        tied = [entry for entry in left if entry[0] <= reach]
        winner = min(tied, key=lambda entry: (entry[1].size, entry[1].terms))
        placed.append(winner[1])
        left.remove(winner)
    return placed


def best_by_size(models, nbest=1):
    """The winners, by size and then rank."""
    sizes = sorted({model.size for model in models})
    return [best for s in sizes for best in podium([m for m in models if m.size == s], nbest)]


def criterion_value(criterion, rss, size, *, n, p, intercept=True, sigma2=nan):
    """The textbook formulas, up to what is the same for all models. Smaller is better."""
    q = size + intercept
    if criterion in ("rms", "adj_r2"):
        return rss / (n - q) if n > q else nan
    if criterion == "cp":
        return rss / sigma2 - (n - 2 * q)
    fit = n * log(rss) if rss > 0 else -inf
    if not isinstance(criterion, str):
        return fit + criterion * q
    penalty = (q + 1) * (2 if criterion in ("aic", "aicc") else log(n))
    if criterion in ("aicc", "bicc", "ebicc"):
        if n <= q + 2:
            return inf
        penalty *= n / (n - q - 2)
    return fit + penalty + (2 * log(comb(p, size)) if criterion in ("ebic", "ebicc") else 0)


def best_by_criterion(models, criterion, nbest=1, *, n, p, intercept=True, sigma2=nan):
    """The winners over all sizes, best first. `p` counts the candidate columns."""
    tss = next((model.rss / model.share for model in models if model.share), 1.0)

    def score(share, size):
        return criterion_value(
            criterion, share * tss, size, n=n, p=p, intercept=intercept, sigma2=sigma2
        )

    return podium(models, nbest, score)
