"""`conflicts` and `max_vif` by their definitions, and random problems that have them."""

from dataclasses import replace

import numpy as np

from tests import naive
from tests.searching import nested_case, random_case, ruled_case


def largest_vif(x, terms, chosen, weights=None, intercept=True):
    """By the canonical correlations of each term with the others: 1 / Π (1 - r²)."""
    weights = np.ones(len(x)) if weights is None else weights
    x = naive.standardise(x.astype(float), weights, intercept)[0]
    own = {}
    for t in chosen:
        columns = x[:, terms.columns([t])]
        if terms.constant in terms.items[t].parents:
            ones = x[:, terms.columns([terms.constant])]
            columns = columns - ones @ (ones.T @ columns)
        own[t] = naive.span(columns)
    largest = 1.0
    for t in {*chosen} - {terms.constant}:
        others = naive.span(np.hstack([x[:, :0], *(own[u] for u in chosen if u != t)]))
        left = own[t] - others @ (others.T @ own[t])
        largest = max(largest, 1 / max(np.linalg.det(left.T @ left), 1e-300))
    return largest


def passing_models(x, y, terms, k=0.0, max_size=None, **keywords):
    def passes(chosen):
        if any(len({*chosen} & {*each}) > 1 for each in terms.conflicts or ()):
            return False
        limit = terms.max_vif
        return limit is None or largest_vif(x, terms, chosen, **keywords) <= limit * (1 + 1e-9)

    models = naive.all_models(x, y, terms, k=k, max_size=max_size, **keywords)
    return [model for model in models if passes(model.terms)]


def with_vetoes(terms, seed):
    """Conflicts, a limit on the VIF, or both."""
    rng = np.random.default_rng([seed, 3])
    named = [t for t in range(len(terms)) if t != terms.constant and t not in terms.include]
    lists = [rng.permutation(named)[: rng.integers(2, 4)] for _ in range(rng.integers(1, 4))]
    conflicts = tuple(tuple(each.tolist()) for each in lists if len(each) > 1) or None
    max_vif = float(rng.choice([1.37, 2.3, 4.7, 21.3]))
    kind = rng.integers(3)
    return replace(
        terms, conflicts=conflicts if kind else None, max_vif=None if kind == 1 else max_vif
    )


def vetoed_case(seed):
    """(x, y, terms, keywords)"""
    cases = (random_case, nested_case, random_case, lambda seed: (*ruled_case(seed), {}))
    x, y, terms, keywords = cases[seed % 4](seed)
    return x, y, with_vetoes(terms, seed), keywords
