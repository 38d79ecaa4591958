"""The chain's moves, each of which keeps the models' weights as its distribution.

A sweep draws each term in turn given all the others. It then swaps columns that may stand in for
each other, and tries moves of several terms, which reach the models that no single flip can.
Two of those use the heavy models that are known: `_jump` goes from near one peak of the weights to
near another, and `_redraw` goes from any model of the catalogue to any other.
"""

from math import exp, inf, lgamma, log

import numpy as np

from gpusel.kernels.kernel import Kernel
from gpusel.kernels.sampler import (
    COUNT,
    LAST,
    SIZE,
    SQUARES,
    STEPS,
    Catalogue,
    Chain,
    Peaks,
    Record,
    Target,
)
from gpusel.kernels.sampler.model import along, find_direction, flip, mark, refactor, rss_with
from gpusel.kernels.sampler.rules import admits, is_simple, is_valid, log_weight, shifted
from gpusel.kernels.signature import Flags1

_JUMPS = 0.25  # the share of sweeps that try a jump
_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MIX, _SECOND_MIX = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


def run(
    target: Target,
    peaks: Peaks,
    catalogue: Catalogue,
    chain: Chain,
    record: Record,
    grow: int,
    sweeps: int,
    stop: Flags1,
) -> None:
    """Grow the model at random up to the size `grow`, and sweep until done or `stop[0]` is set.

    The number of draws divides `sweeps`.
    """
    refactor(target, chain)
    _grow(target, chain, grow, stop)
    stride = sweeps // len(record.size)
    for sweep in range(sweeps):
        if stop[0]:
            break
        if chain.tally[STEPS] > 256 + 8 * chain.tally[SIZE]:
            refactor(target, chain)
        _sweep(target, chain, record.inclusion, stop)
        for _ in range(sweep % 2 * (1 + chain.tally[SIZE] // 16)):  # a swap keeps the size
            if not stop[0]:
                _swap(target, chain)
        for _ in range((len(target.children) + 7) // 8):
            if not stop[0]:
                _flip_family(target, chain)
        if _uniform(chain) < target.exchanges:
            _exchange(target, chain)
        if len(peaks.chances) > 1 and _uniform(chain) < _JUMPS:
            _jump(target, peaks, chain)
        _redraw(target, catalogue, chain)
        if (sweep + 1) % stride == 0:
            draw = sweep // stride
            record.size[draw] = chain.tally[SIZE]
            record.rss[draw] = chain.sums[SQUARES, chain.tally[LAST]]
            for term in range(len(chain.held)):
                record.members[draw, term] = chain.held[term]


def _uniform(chain: Chain) -> float:
    """A random number in [0, 1), by SplitMix64."""
    chain.random[0] += _INCREMENT
    bits = chain.random[0]
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST_MIX
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND_MIX
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


def _sweep(target: Target, chain: Chain, inclusion: np.ndarray, stop: np.ndarray) -> None:
    """Draw each term. Add up the probability that it is held, or else whether it now is."""
    work, sums, tally, last = chain.work, chain.sums, chain.tally, chain.tally[LAST]
    for term in range(len(chain.held)):
        if stop[0]:  # under max_vif, one sweep of large models may take seconds
            return
        held = chain.held[term]
        is_free = target.optional[term] and chain.needed[term] == 0
        if not (is_free and (held or admits(target, chain, term))):
            inclusion[term] += held
            continue
        if not is_simple(target, chain, term):
            if _uniform(chain) < target.rates[term]:
                chain.picks[0] = term
                _attempt(target, chain, 1, 0.0)
            inclusion[term] += chain.held[term]
            continue
        column, size, count = target.starts[term], tally[SIZE], tally[COUNT]
        lacking = holding = sums[SQUARES, last]
        if held:
            first = chain.place[column]
            square = find_direction(work, sums, chain.basis, first, size)
            lacking += along(work, sums, first, size, last) ** 2 / square
            size, count = size - 1, count - 1
        else:
            holding = rss_with(work, sums, tally, column)
            if holding < 0.0:
                continue
        against = target.power * log(shifted(target, holding) / shifted(target, lacking))
        against += target.by_size[size] - target.by_size[size + 1] - target.by_term[term]
        against += target.by_count[count] - target.by_count[count + 1]
        chance = 1.0 / (1.0 + exp(against))  # NaN if neither model has weight
        inclusion[term] += chance
        # Flipping more often than a plain draw would halves the variance. Any divisor that is the
        # same both ways keeps the weights, and one above 1/2 rules out cycles.
        if _uniform(chain) * max(chance, 1.0 - chance, 0.55) < (1.0 - chance if held else chance):
            flip(target, chain, term)


def _swap(target: Target, chain: Chain) -> None:
    """Take out a random single column, and draw one to fill its place from all that could."""
    terms, odds, count = len(chain.held), chain.odds, 0
    for term in range(terms):
        chain.picks[count] = term
        count += chain.held[term] and target.single[term]
    if count == 0:
        return
    chosen = chain.picks[int(_uniform(chain) * count)]
    if chain.needed[chosen] > 0 or not is_simple(target, chain, chosen):
        return
    flip(target, chain, chosen)
    most, total = -inf, 0.0
    for term in range(terms):
        odds[term] = -inf
        if not chain.held[term] and is_simple(target, chain, term) and admits(target, chain, term):
            rss = rss_with(chain.work, chain.sums, chain.tally, target.starts[term])
            if rss >= 0.0:
                odds[term] = target.by_term[term] - target.power * log(shifted(target, rss))
                most = max(most, odds[term])
    for term in range(terms):
        total += exp(odds[term] - most) if odds[term] > most - 40.0 else 0.0
        odds[term] = total
    total *= _uniform(chain)
    for term in range(terms):
        if odds[term] > total:
            chosen = term
            break
    flip(target, chain, chosen)


def _flip_family(target: Target, chain: Chain) -> None:
    """Bring in a term with its ancestors, or take it out with a random choice of them."""
    term = target.children[int(_uniform(chain) * len(target.children))]
    held, count, choices = chain.held[term], 1, 0
    chain.picks[0] = term
    for at in range(target.ancestor_starts[term], target.ancestor_starts[term + 1]):
        ancestor = target.ancestors[at]
        if target.optional[ancestor]:
            choices += 1
            if _uniform(chain) < 0.5 if held else not chain.held[ancestor]:
                chain.picks[count] = ancestor
                count += 1
    if count > 1:
        _attempt(target, chain, count, (choices if held else -choices) * log(2.0))


def _exchange(target: Target, chain: Chain) -> None:
    """Exchange any number of held terms for any number of others, so every model is in reach."""
    terms, leaving, entering, held, absent = len(chain.held), 0, 0, 0, 0
    while _uniform(chain) < 0.6:
        leaving += 1
    while _uniform(chain) < 0.6:
        entering += 1
    for term in range(terms):
        held += target.optional[term] and chain.held[term]
        absent += target.optional[term] and not chain.held[term]
    if leaving + entering < 2 or leaving > held or entering > absent:
        return
    count = 0
    while count < leaving + entering:
        term = int(_uniform(chain) * terms)
        fits = target.optional[term] and chain.held[term] == (count < leaving)
        for earlier in range(count):
            fits = fits and chain.picks[earlier] != term
        if fits:
            chain.picks[count] = term
            count += 1
    # C(held, leaving) C(absent, entering), over the same for the way back.
    gain = entering - leaving
    ways = lgamma(held + 1.0) + lgamma(absent + 1.0)
    ways -= lgamma(held + gain + 1.0) + lgamma(absent - gain + 1.0)
    _attempt(target, chain, count, ways)


def _redraw(target: Target, catalogue: Catalogue, chain: Chain) -> None:
    """From a model of the catalogue, go to any of them by its weight: a Gibbs step."""
    key = 0
    for term in range(len(chain.held)):
        key += catalogue.term_keys[term] * chain.held[term]
    entry = _first_above(catalogue.keys, key) - 1
    if entry < 0 or catalogue.keys[entry] != key:
        return
    for term in range(len(chain.held)):
        if chain.held[term] != catalogue.members[entry, term]:  # another model has the same key
            return
    goal = catalogue.members[_first_above(catalogue.cumulative, _uniform(chain))]
    for term in range(len(goal)):  # terms leave first, which keeps the QR small
        if target.optional[term] and chain.held[term] and not goal[term]:
            flip(target, chain, term)
    for term in range(len(goal)):
        if target.optional[term] and goal[term] and not chain.held[term]:
            flip(target, chain, term)


def _first_above(ascending: np.ndarray, value: float) -> int:
    """The position of the first entry above a value, by bisection."""
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) // 2
        if ascending[middle] > value:
            high = middle
        else:
            low = middle + 1
    return low


def _jump(target: Target, peaks: Peaks, chain: Chain) -> None:
    """Flip the terms in which the nearest peak differs from one that is drawn by its chance.

    The model keeps its own small differences from the peak, so the chain need not stand on one to
    jump. The way back flips the same terms. It is proposed only if the new model is nearest to the
    drawn peak, and then with the old peak's chance, which gives the Hastings ratio.
    """
    origin = _nearest_peak(peaks.members, chain.held, target.optional)
    goal, left = 0, _uniform(chain)
    while goal < len(peaks.chances) - 1 and left >= peaks.chances[goal]:
        left -= peaks.chances[goal]
        goal += 1
    if goal == origin:
        return
    count = 0
    for term in range(len(chain.held)):
        differs = target.optional[term] and peaks.members[origin, term] != peaks.members[goal, term]
        chain.trial[term] = chain.held[term] != differs
        if differs:
            chain.picks[count] = term
            count += 1
    if _nearest_peak(peaks.members, chain.trial, target.optional) == goal:
        _attempt(target, chain, count, log(peaks.chances[origin] / peaks.chances[goal]))


def _nearest_peak(members: np.ndarray, model: np.ndarray, optional: np.ndarray) -> int:
    """The first of the peaks that differ from a model in the fewest optional terms."""
    nearest, least = 0, len(model) + 1
    for peak in range(len(members)):
        distance = 0
        for term in range(len(model)):
            distance += (members[peak, term] != model[term]) & optional[term]
        if distance < least:
            nearest, least = peak, distance
    return nearest


def _attempt(target: Target, chain: Chain, count: int, odds: float) -> None:
    """Flip the picked terms, and keep that by Barker's rule.

    `odds` is the logarithm of how much more likely the way back is proposed.
    """
    before = log_weight(target, chain)
    if not _flip_picks(target, chain, count):
        return
    for at in range(count):
        term = chain.picks[at]
        odds += target.by_term[term] if chain.held[term] else -target.by_term[term]
    chance = 1.0 / (1.0 + exp(before - log_weight(target, chain) - odds))
    if not (_uniform(chain) < chance and is_valid(target, chain)):
        _undo(target, chain, count)


def _flip_picks(target: Target, chain: Chain, count: int) -> bool:
    """Flip the picked terms, if the rules allow the result."""
    allowed = True
    for at in range(count):
        mark(target, chain, chain.picks[at])
    for at in range(count):
        term = chain.picks[at]
        allowed &= admits(target, chain, term) if chain.held[term] else chain.needed[term] == 0
    for at in range(count):
        mark(target, chain, chain.picks[at])
    for at in range(count * allowed):
        flip(target, chain, chain.picks[at])
    return allowed


def _undo(target: Target, chain: Chain, count: int) -> None:
    for at in range(count - 1, -1, -1):
        flip(target, chain, chain.picks[at])


def _grow(target: Target, chain: Chain, size: int, stop: np.ndarray) -> None:
    """Add random terms with their ancestors, whatever they explain, up to this size."""
    terms = len(chain.held)
    for _ in range(8 * terms):
        if chain.tally[SIZE] >= size or stop[0]:
            return
        term, count = int(_uniform(chain) * terms), 1
        if chain.held[term] or not target.optional[term]:
            continue
        chain.picks[0] = term
        for at in range(target.ancestor_starts[term], target.ancestor_starts[term + 1]):
            ancestor = target.ancestors[at]
            if target.optional[ancestor] and not chain.held[ancestor]:
                chain.picks[count] = ancestor
                count += 1
        flipped = _flip_picks(target, chain, count)
        if flipped and not (chain.tally[SIZE] <= size and is_valid(target, chain)):
            _undo(target, chain, count)


RUN = Kernel(run)
