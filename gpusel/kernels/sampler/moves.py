"""The chain's moves, each of which leaves the distribution of the models' weights as it is.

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
    RESPONSE,
    SIZE,
    SQUARES,
    UPDATES,
    Catalogue,
    Chain,
    Peaks,
    SweepRecord,
    Target,
)
from gpusel.kernels.sampler.model import (
    SPANNED,
    along_direction,
    find_direction,
    flip,
    flip_flag,
    refactor,
    rss_with,
)
from gpusel.kernels.sampler.rules import admits, is_simple, is_valid, log_weight, shifted_rss
from gpusel.kernels.signature import Flags1, Flags2, Floats1, Ints1

_JUMPS = 0.25  # the share of sweeps that try a jump
_ONE_MORE = 0.6  # the chance that an exchange takes one more term, on either side
_LEAST_DIVISOR = 0.55  # above 1/2, so that no flip is certain and the chain cannot go in circles
_NEGLIGIBLE_LOG_WEIGHT = 40.0  # a swap ignores a column that is so far below the best
# Rounding errors add up, so the QR is made afresh after this many updates, and 8 per column.
_MOST_UPDATES = 256

# The constants of SplitMix64.
_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MIX = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_MIX = np.uint64(0x94D049BB133111EB)


def run(
    target: Target,
    peaks: Peaks,
    catalogue: Catalogue,
    chain: Chain,
    record: SweepRecord,
    grow: int,
    sweeps: int,
    stop: Flags1,
) -> None:
    """Run one Markov chain over the models, which visits each in proportion to its weight.

    It starts from `chain.held`, with random terms added up to the size `grow`. Each sweep then:

    1. draws every term given all the others, and adds to the sums in `record.inclusion`;
    2. tries moves of several terms, which cross the gaps that single flips cannot;
    3. now and then keeps the model as one of the record's draws, whose number divides `sweeps`.

    It ends early if another thread sets stop[0].
    """
    refactor(target, chain)
    _grow(target, chain, grow, stop)
    sweeps_per_draw = sweeps // len(record.size)
    for sweep in range(sweeps):
        if stop[0]:
            break
        if chain.tally[UPDATES] > _MOST_UPDATES + 8 * chain.tally[SIZE]:
            refactor(target, chain)

        # 1. Single terms.
        _sweep(target, chain, record.inclusion, stop)

        # 2. Several terms. Every second sweep makes swaps, and more of them in a large model. That
        # does not bias the chain, since a swap keeps the size.
        swaps = 1 + chain.tally[SIZE] // 16 if sweep % 2 == 1 else 0
        for _ in range(swaps):
            if not stop[0]:
                _swap(target, chain)
        # Try one flip of a term with its ancestors for every 8 terms that have any, rounding up.
        family_flips = (len(target.children) + 7) // 8
        for _ in range(family_flips):
            if not stop[0]:
                _flip_family(target, chain)
        if _uniform(chain) < target.exchanges:
            _exchange(target, chain)
        if len(peaks.chances) > 1 and _uniform(chain) < _JUMPS:
            _jump(target, peaks, chain)
        _redraw(target, catalogue, chain)

        # 3. A draw.
        if (sweep + 1) % sweeps_per_draw == 0:
            draw = sweep // sweeps_per_draw
            record.size[draw] = chain.tally[SIZE]
            # The response's squared residual is the RSS.
            record.rss[draw] = chain.sums[SQUARES, chain.tally[RESPONSE]]
            for term in range(len(chain.held)):
                record.members[draw, term] = chain.held[term]


def _uniform(chain: Chain) -> float:
    """The chain's next random number in [0, 1), by the generator SplitMix64.

    Each chain has its own state, so its draws do not depend on the threads.
    """
    chain.random[0] += _INCREMENT
    bits = chain.random[0]
    # The shifts and multipliers are the generator's published ones, which scramble the state.
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST_MIX
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND_MIX
    bits = bits ^ (bits >> np.uint64(31))
    # A float64 has 53 bits of precision, so that many of the 64 make the fraction.
    top_53_bits = np.int64(bits >> np.uint64(11))
    return top_53_bits * 2.0**-53


def _sweep(target: Target, chain: Chain, inclusion: Floats1, stop: Flags1) -> None:
    """A Gibbs sweep: draw whether each term is held, given all the others.

    `inclusion`, of shape (terms,), sums estimates of the inclusion probabilities. Where a term's
    conditional probability is cheap to find, that is added, as it has less variance than a draw
    (Rao–Blackwell). Otherwise 1 is added if the term is held.
    """
    for term in range(len(chain.held)):
        if stop[0]:  # under max_vif, one sweep of large models may take seconds
            return
        is_held = chain.held[term]

        # 1. The rules may leave the term no choice.
        # `needed` counts the term's descendants in the model, any of which keeps it in.
        is_free = target.optional[term] and chain.needed[term] == 0
        if not (is_free and (is_held or admits(target, chain, term))):
            inclusion[term] += 1.0 if is_held else 0.0
            continue

        # 2. If weighing its flip takes an update of the QR, try that only in some sweeps.
        if not is_simple(target, chain, term):
            if _uniform(chain) < target.rates[term]:
                chain.picks[0] = term
                # The proposal flips one term and is symmetric, so its log Hastings ratio is 0.
                _attempt(target, chain, 1, 0.0)
            inclusion[term] += 1.0 if chain.held[term] else 0.0
            continue

        # 3. Otherwise its probability is known. Flipping more often than a plain draw would halves
        # the variance, and any divisor that is the same both ways keeps the distribution.
        chance = _inclusion_chance(target, chain, term)
        # The term is out, and must stay out, since it would add nothing to the rank.
        if chance == SPANNED:
            continue
        inclusion[term] += chance
        chance_of_other_state = 1.0 - chance if is_held else chance
        divisor = max(chance, 1.0 - chance, _LEAST_DIVISOR)
        if _uniform(chain) * divisor < chance_of_other_state:
            flip(target, chain, term)


def _inclusion_chance(target: Target, chain: Chain, term: int) -> float:
    """The probability that a one-column term is held, given the rest of the chain's model.

    That is w₁ / (w₀ + w₁), for the weights of the models without it and with it. It is NaN if
    neither has any weight, and SPANNED if the term is out and would add nothing to the rank.
    """
    work = chain.work
    sums = chain.sums
    tally = chain.tally
    response = tally[RESPONSE]
    column = target.starts[term]

    # One of the two models is the current one. `size` and `count` are those without the term.
    rss_without = sums[SQUARES, response]
    rss_with_term = rss_without
    size = tally[SIZE]
    count = tally[COUNT]
    if chain.held[term]:
        # Dropping the column raises the RSS by (u'y)² / u'u, where u is the direction that is lost.
        place = chain.place[column]
        square = find_direction(work, sums, chain.basis, place, size)
        rss_without += along_direction(work, sums, place, size, response) ** 2 / square
        size -= 1
        count -= 1
    else:
        rss_with_term = rss_with(work, sums, tally, column)
        if rss_with_term < 0.0:  # only SPANNED is negative
            return SPANNED

    rss_ratio = shifted_rss(target, rss_with_term) / shifted_rss(target, rss_without)
    # This is ln(w₀ / w₁), from the RSS and then from the priors on the size, the term and the
    # count.
    log_odds_against = target.power * log(rss_ratio)
    log_odds_against += target.by_size[size] - target.by_size[size + 1] - target.by_term[term]
    log_odds_against += target.by_count[count] - target.by_count[count + 1]
    return 1.0 / (1.0 + exp(log_odds_against))


def _swap(target: Target, chain: Chain) -> None:
    """Take a random one-column term out of the model, and draw its replacement: a Gibbs step.

    Every term that could fill the place is a candidate, the old one too, in proportion to the
    weight of the model that it would give. So correlated columns can take over from each other,
    although the models with both or neither may have little weight.
    """
    terms = len(chain.held)

    # 1. Take out one of the held one-column terms. To list them with no jump, every term is written
    # at the list's end, and the list grows only if that term belongs in it.
    count = 0
    for term in range(terms):
        chain.picks[count] = term
        count += int(chain.held[term] and target.single[term])
    if count == 0:
        return
    chosen = chain.picks[int(_uniform(chain) * count)]
    # Give up if a descendant needs the term, or if its flip cannot be read from the QR.
    if chain.needed[chosen] > 0 or not is_simple(target, chain, chosen):
        return
    flip(target, chain, chosen)

    # 2. Find each candidate's log weight. All give the same size, so its prior cancels.
    # `chain.odds` is scratch, with an entry for each term.
    log_weights = chain.odds
    largest = -inf
    for term in range(terms):
        log_weights[term] = -inf
        if not chain.held[term] and is_simple(target, chain, term) and admits(target, chain, term):
            rss = rss_with(chain.work, chain.sums, chain.tally, target.starts[term])
            if rss >= 0.0:  # it is not SPANNED
                log_rss = log(shifted_rss(target, rss))
                log_weights[term] = target.by_term[term] - target.power * log_rss
                largest = max(largest, log_weights[term])

    # 3. Draw one, from the running sum of the weights, which overwrites their logarithms.
    cumulative = chain.odds
    total = 0.0
    for term in range(terms):
        if log_weights[term] > largest - _NEGLIGIBLE_LOG_WEIGHT:
            total += exp(log_weights[term] - largest)
        cumulative[term] = total
    point = total * _uniform(chain)
    for term in range(terms):
        if cumulative[term] > point:
            chosen = term
            break
    flip(target, chain, chosen)


def _flip_family(target: Target, chain: Chain) -> None:
    """Propose to flip a random term that has ancestors, such as an interaction, together with them.

    If the term is out, it enters with all the ancestors that are missing. If it is in, it leaves,
    and takes each ancestor along with the chance 1/2. So with a ancestors, the way in is proposed
    2^a times as often as the way out. This reaches an interaction whose parents do little alone.
    """
    term = target.children[int(_uniform(chain) * len(target.children))]
    is_held = chain.held[term]
    chain.picks[0] = term
    count = 1
    ancestors = 0
    for i in range(target.ancestor_starts[term], target.ancestor_starts[term + 1]):
        ancestor = target.ancestors[i]
        if target.optional[ancestor]:
            ancestors += 1
            goes_along = _uniform(chain) < 0.5 if is_held else not chain.held[ancestor]
            if goes_along:
                chain.picks[count] = ancestor
                count += 1
    if count > 1:  # flipping the term alone is left to the sweep
        log_hastings = (ancestors if is_held else -ancestors) * log(2.0)
        _attempt(target, chain, count, log_hastings)


def _exchange(target: Target, chain: Chain) -> None:
    """Propose to exchange random held terms for random others, so that every model is in reach.

    The numbers that leave and that enter are each geometric, and the terms are drawn uniformly.
    """
    terms = len(chain.held)

    # 1. Draw the two numbers.
    leaving = 0
    while _uniform(chain) < _ONE_MORE:
        leaving += 1
    entering = 0
    while _uniform(chain) < _ONE_MORE:
        entering += 1
    held = 0
    absent = 0
    for term in range(terms):
        held += int(target.optional[term] and chain.held[term])
        absent += int(target.optional[term] and not chain.held[term])
    # A single flip is left to the sweep, and there must be enough terms to draw from.
    if leaving + entering < 2 or leaving > held or entering > absent:
        return

    # 2. Draw distinct terms by rejection: first those that leave, and then those that enter.
    count = 0
    while count < leaving + entering:
        term = int(_uniform(chain) * terms)
        must_be_held = count < leaving
        fits = target.optional[term] and chain.held[term] == must_be_held
        for earlier in range(count):
            fits = fits and chain.picks[earlier] != term
        if fits:
            chain.picks[count] = term
            count += 1

    # 3. The Hastings ratio is C(held, leaving) C(absent, entering), over the same for the way back.
    growth = entering - leaving
    # lgamma(n + 1) is ln n!, and the other factorials cancel.
    log_hastings = lgamma(held + 1.0) + lgamma(absent + 1.0)
    log_hastings -= lgamma(held + growth + 1.0) + lgamma(absent - growth + 1.0)
    _attempt(target, chain, count, log_hastings)


def _redraw(target: Target, catalogue: Catalogue, chain: Chain) -> None:
    """If the chain's model is in the catalogue of heavy models, go to any of those by its weight.

    That is a Gibbs step within the catalogue. It mixes well however far apart those models are.
    """
    # 1. Look the model up by its key. Another model may have the same key, so compare the terms.
    key = 0
    for term in range(len(chain.held)):
        key += catalogue.term_keys[term] if chain.held[term] else 0
    # This is the last entry whose key is not above the model's, or −1.
    entry = _first_above(catalogue.keys, key) - 1
    if entry < 0 or catalogue.keys[entry] != key:
        return
    for term in range(len(chain.held)):
        if chain.held[term] != catalogue.members[entry, term]:
            return

    # 2. Draw a model, and go there. Terms leave first, which keeps the QR small.
    goal = catalogue.members[_first_above(catalogue.cumulative, _uniform(chain))]
    for term in range(len(goal)):
        if target.optional[term] and chain.held[term] and not goal[term]:
            flip(target, chain, term)
    for term in range(len(goal)):
        if target.optional[term] and goal[term] and not chain.held[term]:
            flip(target, chain, term)


def _first_above(ascending: Floats1 | Ints1, value: float) -> int:
    """The position of the first entry of a sorted vector that is above `value`, by bisection.

    It is the vector's length if there is none.

    The catalogue is searched in this way, both for a key and for a draw by its cumulative weights.
    """
    low = 0
    high = len(ascending)
    while low < high:
        middle = (low + high) // 2
        if ascending[middle] > value:
            high = middle
        else:
            low = middle + 1
    return low


def _jump(target: Target, peaks: Peaks, chain: Chain) -> None:
    """Propose a jump between two modes of the weights: from the nearest peak to a random one.

    It flips the terms in which the two peaks differ. The model keeps its own small differences from
    the peak, so the chain need not stand on one to jump. The way back flips the same terms. That is
    proposed only if the new model is nearest to the drawn peak, and then with the old peak's
    chance, which gives the Hastings ratio.
    """
    origin = _nearest_peak(peaks.members, chain.held, target.optional)

    # 1. Draw a peak by its chance.
    goal = 0
    point = _uniform(chain)
    while goal < len(peaks.chances) - 1 and point >= peaks.chances[goal]:
        point -= peaks.chances[goal]
        goal += 1
    if goal == origin:
        return

    # 2. List the terms to flip, and write down the model that they give.
    count = 0
    for term in range(len(chain.held)):
        differs = target.optional[term] and peaks.members[origin, term] != peaks.members[goal, term]
        chain.trial[term] = not chain.held[term] if differs else chain.held[term]
        if differs:
            chain.picks[count] = term
            count += 1

    # 3. Try it, if there is a way back.
    if _nearest_peak(peaks.members, chain.trial, target.optional) == goal:
        _attempt(target, chain, count, log(peaks.chances[origin] / peaks.chances[goal]))


def _nearest_peak(peaks: Flags2, model: Flags1, optional: Flags1) -> int:
    """The index of the peak that differs from `model` in the fewest of the `optional` terms.

    `peaks` has shape (peaks, terms), and the other two (terms,). A tie goes to the first peak, so
    that each model belongs to exactly one, as a jump between peaks needs.
    """
    nearest = 0
    # This is further than any peak can be.
    least_distance = len(model) + 1
    for peak in range(len(peaks)):
        distance = 0
        for term in range(len(model)):
            differs = peaks[peak, term] != model[term]
            distance += int(differs & optional[term])
        if distance < least_distance:
            nearest = peak
            least_distance = distance
    return nearest


def _attempt(target: Target, chain: Chain, count: int, log_hastings: float) -> None:
    """Propose to flip the first `count` terms of `chain.picks`, and accept that by Barker's rule.

    The move is kept with the probability r / (1 + r), if its model is valid. Here r is the new
    model's weight over the old one's, times the Hastings ratio: how much more often the way back is
    proposed than the way there.

    `log_hastings` is the logarithm of that ratio.
    """
    log_weight_before = log_weight(target, chain)
    if not _flip_picks(target, chain, count):
        return
    # `log_weight` leaves out the terms' own log prior odds, so add those of the flipped ones.
    log_odds = log_hastings
    for i in range(count):
        term = chain.picks[i]
        log_odds += target.by_term[term] if chain.held[term] else -target.by_term[term]
    chance = 1.0 / (1.0 + exp(log_weight_before - log_weight(target, chain) - log_odds))
    if not (_uniform(chain) < chance and is_valid(target, chain)):
        _undo_picks(target, chain, count)


def _flip_picks(target: Target, chain: Chain, count: int) -> bool:
    """Flip the first `count` terms of `chain.picks`, if the hierarchy and the vetoes allow it.

    Returns whether they do. The test flips only the flags, and back again, so that a move that is
    refused costs no update of the QR.
    """
    for i in range(count):
        flip_flag(target, chain, chain.picks[i])
    is_allowed = True
    for i in range(count):
        term = chain.picks[i]
        if chain.held[term]:
            is_allowed &= admits(target, chain, term)
        else:
            # A term may leave only if no descendant stays.
            is_allowed &= chain.needed[term] == 0
    for i in range(count):
        flip_flag(target, chain, chain.picks[i])

    if is_allowed:
        for i in range(count):
            flip(target, chain, chain.picks[i])
    return is_allowed


def _undo_picks(target: Target, chain: Chain, count: int) -> None:
    """Take back a rejected move, by flipping the first `count` terms of `chain.picks` again.

    Going in reverse order is cheapest for the QR, since the last columns to enter are the first to
    go.
    """
    for i in range(count - 1, -1, -1):
        flip(target, chain, chain.picks[i])


def _grow(target: Target, chain: Chain, size: int, stop: Flags1) -> None:
    """Give a chain a random start, by adding random terms with their ancestors up to this size.

    The weights play no part, so that different chains climb to different peaks. An addition is
    taken back if it makes the model invalid or too large.

    It gives up after 8 tries for each term, or once another thread sets stop[0].
    """
    terms = len(chain.held)
    most_tries = 8 * terms
    for _ in range(most_tries):
        if chain.tally[SIZE] >= size or stop[0]:
            return
        term = int(_uniform(chain) * terms)
        if chain.held[term] or not target.optional[term]:
            continue
        chain.picks[0] = term
        count = 1
        for i in range(target.ancestor_starts[term], target.ancestor_starts[term + 1]):
            ancestor = target.ancestors[i]
            if target.optional[ancestor] and not chain.held[ancestor]:
                chain.picks[count] = ancestor
                count += 1
        has_entered = _flip_picks(target, chain, count)
        if has_entered and not (chain.tally[SIZE] <= size and is_valid(target, chain)):
            _undo_picks(target, chain, count)


RUN = Kernel(run)
