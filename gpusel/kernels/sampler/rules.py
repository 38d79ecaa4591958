"""Which models a chain may visit, as a search's `Rules` define them, and their weights."""

from math import log

from gpusel.kernels.sampler import COUNT, RESPONSE, SIZE, SQUARES, Chain, Target
from gpusel.kernels.sampler.model import along_direction, find_direction, flip, is_regular
from gpusel.kernels.vetoes import any_vetoes, list_columns, passes
from gpusel.rounding import EXACT_RSS, RANK_TOLERANCE


def admits(target: Target, chain: Chain, term: int) -> bool:
    """Whether the hierarchy and the vetoes let a term join the others that the chain holds.

    Its ancestors must be held, but for the hidden constant, which comes by itself. Every move asks
    this of every term that it brings in.
    """
    for i in range(target.ancestor_starts[term], target.ancestor_starts[term + 1]):
        ancestor = target.ancestors[i]
        if not chain.held[ancestor] and ancestor != target.constant:
            return False
    return not any_vetoes(target.conflicts, target.bases) or _passes_with(target, chain, term)


def _passes_with(target: Target, chain: Chain, term: int) -> bool:
    """Whether the chain's model, plus a term and its ancestors, passes the vetoes."""
    # The bases are empty unless `max_vif` applies.
    if len(target.bases) > 0:
        # With the held terms first in the ledger, trying one term after another costs a row each.
        # The 0 here and below is the design's place in a stack, of which a chain has only one.
        list_columns(chain.held, target.bases[0], 0, chain.ledger)
    trial = chain.trial
    for other in range(len(trial)):
        trial[other] = chain.held[other] or other == term
    if target.constant >= 0:  # the hidden constant's flag is out of date during a move
        trial[target.constant] = chain.needed[target.constant] > 0
    for i in range(target.ancestor_starts[term], target.ancestor_starts[term + 1]):
        trial[target.ancestors[i]] = True
    return passes(trial, target.conflicts, target.bases, 0, chain.ledger)


def is_simple(target: Target, chain: Chain, term: int) -> bool:
    """Whether the effect of flipping a term can be read from the QR, with no need to update it.

    The term must be one column, whose flip cannot make another term redundant. Among dependent
    columns, a term that leaves could do that to a parent which only it needed.
    """
    has_parents = target.ancestor_starts[term] < target.ancestor_starts[term + 1]
    return target.single[term] and (is_regular(chain) or not has_parents)


def is_valid(target: Target, chain: Chain) -> bool:
    """Whether the chain's model is free of redundant terms.

    Each term must add to the rank, unless it is forced or a descendant needs it. Where that is not
    plain, the term is taken out of the QR, to see whether the rank falls, and is then put back.
    """
    if is_regular(chain):
        return True
    size = chain.tally[SIZE]
    for term in range(len(chain.held)):
        # `needed` counts the term's descendants in the model.
        could_leave = chain.held[term] and target.optional[term] and chain.needed[term] == 0
        if could_leave and not _plainly_adds(target, chain, term):
            flip(target, chain, term)
            is_redundant = chain.tally[SIZE] >= size
            flip(target, chain, term)
            if is_redundant:
                return False
    return True


def _plainly_adds(target: Target, chain: Chain, term: int) -> bool:
    """A quick test that a held term adds to the rank of a model with aliased columns.

    It does if one of its columns in the basis has a direction of its own, along which no aliased
    column of another term has any part. None of those could then take that column's place. False
    proves nothing.
    """
    work = chain.work
    sums = chain.sums
    size = chain.tally[SIZE]
    for column in range(target.starts[term], target.starts[term + 1]):
        # A column's place in the basis is −1 if it is aliased.
        place = chain.place[column]
        if place < 0:
            continue
        square = find_direction(work, sums, chain.basis, place, size)
        largest_part = 0.0
        for other in range(len(chain.held)):
            if chain.held[other] and other != term:
                for aliased in range(target.starts[other], target.starts[other + 1]):
                    if chain.place[aliased] < 0:
                        part = along_direction(work, sums, place, size, aliased) ** 2
                        largest_part = max(largest_part, part)
        # The direction has the squared length `square`, by which the tolerance is scaled.
        if largest_part <= RANK_TOLERANCE**2 * square:
            return True
    return False


def shifted_rss(target: Target, rss: float) -> float:
    """RSS + shift, to a negative power of which a model's weight is proportional.

    The shift comes from the kind of weight. The result is kept above 0, so that an exact fit has a
    finite weight.
    """
    return max(rss + target.shift, EXACT_RSS)


def log_weight(target: Target, chain: Chain) -> float:
    """The logarithm of the current model's weight, apart from its terms' own prior odds.

    That is by_size[size] + by_count[count] − power × ln(RSS + shift). A move adds `by_term` itself,
    for the few terms that it flips.
    """
    # The response's squared residual is the RSS.
    rss = shifted_rss(target, chain.sums[SQUARES, chain.tally[RESPONSE]])
    prior = target.by_size[chain.tally[SIZE]] + target.by_count[chain.tally[COUNT]]
    return prior - target.power * log(rss)
