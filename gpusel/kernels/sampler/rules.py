"""Which models a chain may visit, as `search.rules.Rules` defines them, and their weights."""

from math import log

from gpusel.kernels.sampler import COUNT, LAST, SIZE, SQUARES, Chain, Target
from gpusel.kernels.sampler.model import along, find_direction, flip, is_regular
from gpusel.kernels.vetoes import any_vetoes, list_columns, passes
from gpusel.rounding import EXACT_RSS, RANK_TOLERANCE


def admits(target: Target, chain: Chain, term: int) -> bool:
    """Whether a term may join the other terms that are marked as held.

    Every move asks this of every term that it brings in.
    """
    for at in range(target.ancestor_starts[term], target.ancestor_starts[term + 1]):
        ancestor = target.ancestors[at]
        if not chain.held[ancestor] and ancestor != target.constant:
            return False
    return not any_vetoes(target.conflicts, target.bases) or _passes_with(target, chain, term)


def _passes_with(target: Target, chain: Chain, term: int) -> bool:
    if len(target.bases) > 0:
        # With the held terms first in the ledger, trying one term after another costs a row each.
        list_columns(chain.held, target.bases[0], 0, chain.ledger)
    trial = chain.trial
    for other in range(len(trial)):
        trial[other] = chain.held[other] or other == term
    if target.constant >= 0:
        trial[target.constant] = chain.needed[target.constant] > 0
    for at in range(target.ancestor_starts[term], target.ancestor_starts[term + 1]):
        trial[target.ancestors[at]] = True
    return passes(trial, target.conflicts, target.bases, 0, chain.ledger)


def is_simple(target: Target, chain: Chain, term: int) -> bool:
    """Whether the term is one column, whose flip cannot make another term redundant."""
    has_parents = target.ancestor_starts[term] < target.ancestor_starts[term + 1]
    return target.single[term] and (is_regular(chain) or not has_parents)


def is_valid(target: Target, chain: Chain) -> bool:
    """Whether each term that no rule brings in adds to the rank."""
    if is_regular(chain):
        return True
    size = chain.tally[SIZE]
    for term in range(len(chain.held)):
        is_free = chain.held[term] and target.optional[term] and chain.needed[term] == 0
        if is_free and not _plainly_adds(target, chain, term):
            flip(target, chain, term)
            redundant = chain.tally[SIZE] >= size
            flip(target, chain, term)
            if redundant:
                return False
    return True


def _plainly_adds(target: Target, chain: Chain, term: int) -> bool:
    """Whether the term has a column for which no other term's aliased column could stand in."""
    work, sums, size = chain.work, chain.sums, chain.tally[SIZE]
    for column in range(target.starts[term], target.starts[term + 1]):
        first = chain.place[column]
        if first >= 0:
            square, reach = find_direction(work, sums, chain.basis, first, size), 0.0
            for other in range(len(chain.held)):
                if chain.held[other] and other != term:
                    for aliased in range(target.starts[other], target.starts[other + 1]):
                        if chain.place[aliased] < 0:
                            reach = max(reach, along(work, sums, first, size, aliased) ** 2)
            if reach <= RANK_TOLERANCE**2 * square:
                return True
    return False


def shifted(target: Target, rss: float) -> float:
    return max(rss + target.shift, EXACT_RSS)


def log_weight(target: Target, chain: Chain) -> float:
    """That of the current model, without its `by_term`."""
    rss = shifted(target, chain.sums[SQUARES, chain.tally[LAST]])
    prior = target.by_size[chain.tally[SIZE]] + target.by_count[chain.tally[COUNT]]
    return prior - target.power * log(rss)
