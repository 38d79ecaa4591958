"""Powers and products that only rounding or underflow makes look aliased.

x³ can add nothing to 1, x and x² for two reasons. Either x has three values, and the term is
aliased; or its values lie so close together, in all the rows or in one level of a factor, that
float64 has lost the difference. To tell which, each base is scrambled: its values are spread over
(-1, 1), and equal ones stay equal. An aliased term then stays aliased, and a lost one does not.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from gpusel.backend import NUMPY, Backend
from gpusel.errors import listed
from gpusel.inputs.design.rows import Block, Result
from gpusel.inputs.formula.hierarchy import find_parents
from gpusel.inputs.formula.powers import Powers, Ranges, base_values, is_orthogonal, rounded
from gpusel.inputs.formula.syntax import Call, Node, columns_of, spell
from gpusel.reduction.blocks import reduce_block
from gpusel.reduction.factor import Factor
from gpusel.rounding import EQUAL_BITS, LEAST_SHARE, LEAST_VALUE, RANK_TOLERANCE

# A column's distance from the span of others overstates the least singular value by less than this.
_MARGIN = 1e3
# Values that agree in this many bits are close: a power of theirs can be lost.
_CLOSE_BITS = 7
# A power underflows if even its largest value is within so many digits of the least float.
_SPARE_DIGITS = 10
# A base is far from zero beyond this `Ranges.distance`, which is the width of its own range.
_FAR = 4


class MapReduce(Protocol):
    """One pass over some rows, as `Rows.map_reduce` makes it."""

    def __call__(
        self, function: Callable[[Block], Result], merge: Callable[[Result, Result], Result], /
    ) -> Result: ...


class _Suspect(NamedTuple):
    """A term that may have been lost."""

    term: int
    divisors: list[int]
    """The columns of the terms that divide it, such as x and x² for x³."""
    own: list[int]
    """Its own columns."""

    def among(self, columns: list[int]) -> "_Suspect":
        """The same, with each column numbered by its place among these."""
        divisors = [columns.index(column) for column in self.divisors]
        own = [columns.index(column) for column in self.own]
        return _Suspect(self.term, divisors, own)


class Scrambled(NamedTuple):
    """The Factors of some columns whose bases were scrambled, and the bases' true ranges."""

    fine: Factor
    """Only values that were equal stay equal."""
    coarse: Factor
    """Values that were close become equal too."""
    ranges: Ranges

    def merge(self, other: "Scrambled") -> "Scrambled":
        """The Factors and ranges of two sets of rows together."""
        return Scrambled(
            self.fine.merge(other.fine),
            self.coarse.merge(other.coarse),
            self.ranges.merge(other.ranges),
        )


def lost_terms(powers: Powers, factor: Factor, map_reduce: MapReduce) -> np.ndarray:
    """For a Factor, or each in a stack: a message if a term is lost, or else "".

    `map_reduce` passes over the Factor's rows. It is called only if some power looks aliased.
    """
    messages = np.full(factor.n.shape, "", dtype=object)
    # Only a power or a product, whose degree is 2 or more, can be lost.
    if max(_degrees(powers)) < 2:
        return messages

    # 1. Find the terms that add less to the rank of their divisors than they have columns.
    on_host = factor.to_host()
    columns = _in_units_of_noise(on_host)
    suspects = _suspects(powers, columns)
    added = _added_ranks(columns, suspects)
    short = [i for i, suspect in enumerate(suspects) if (added[i] < len(suspect.own)).any()]
    if not short:
        return messages
    suspects = [suspects[i] for i in short]
    added = [added[i] for i in short]

    # 2. See what they add once their bases are scrambled.
    used = sorted({column for suspect in suspects for column in suspect.divisors + suspect.own})
    bases = list(dict.fromkeys(base for column in used for base in _exponents(powers, column)))
    of_block = partial(_scrambled, powers, used, bases, factor.intercept, factor.backend)
    scrambled = map_reduce(of_block, Scrambled.merge)
    renumbered = [suspect.among(used) for suspect in suspects]
    added_if_fine = _added_ranks(_in_units_of_noise(scrambled.fine), renumbered)
    added_if_coarse = _added_ranks(_in_units_of_noise(scrambled.coarse), renumbered)

    # 3. Blame those that then add more. The first term comes last, so that its message stays.
    ranges = scrambled.ranges
    is_tiny = _are_tiny(on_host)
    for i, suspect in reversed(list(enumerate(suspects))):
        exponents = [_exponents(powers, column) for column in suspect.own]
        places = [b for b, base in enumerate(bases) if any(base in each for each in exponents)]
        own_bases = [bases[b] for b in places]
        underflows = _powers_underflow(own_bases, ranges.largest[..., places], exponents)
        underflows |= is_tiny[..., suspect.own].any(axis=-1)
        is_lost = added[i] < added_if_fine[i]
        if len(own_bases) != 1:
            # Several bases can obey an equation, as in a = 1 / b, even where their values are
            # apart. Scrambling breaks that too, but then so does the coarse kind.
            is_lost &= added_if_coarse[i] <= added[i]
        for problem in map(tuple, np.argwhere(underflows | is_lost).tolist()):
            own_ranges = Ranges(ranges.low[problem][places], ranges.high[problem][places])
            messages[problem] = _message(
                powers, suspect.term, own_bases, own_ranges, underflows[problem]
            )
    return messages


def _exponents(powers: Powers, column: int) -> dict[Node, int]:
    """The exponent of each base in a column."""
    monomial, _ = powers.places[column]
    return dict(monomial.powers)


def _degrees(powers: Powers) -> list[int]:
    """Each column's degree. A column of `poly` is a power in disguise, so it counts one more."""
    degrees = []
    for monomial, _ in powers.places:
        has_polynomial = any(is_orthogonal(base) for base, _ in monomial.powers)
        degrees.append(monomial.degree + 1 if has_polynomial else monomial.degree)
    return degrees


def _in_units_of_noise(factor: Factor) -> np.ndarray:
    """(..., r, p): the root, scaled so that a combination shorter than 1 cannot be trusted."""
    with np.errstate(all="ignore"):
        root_weight = np.sqrt(factor.sum_weights)[..., None]
        # A column's noise is the largest of three lengths: the rounding of values as large as its
        # mean, that of underflow, and the rank tolerance with a safety factor of 10.
        noise = np.maximum(LEAST_SHARE * abs(factor.x_mean), LEAST_VALUE) * root_weight
        noise = np.maximum(noise, 10 * RANK_TOLERANCE * factor.x_length)
        columns = factor.root / noise[..., None, :]
    return np.where(np.isfinite(columns), columns, 0.0)


def _are_tiny(factor: Factor) -> np.ndarray:
    """(..., p): whether each column's values are about to underflow, without all being 0."""
    with np.errstate(all="ignore"):
        spread = factor.x_length / np.sqrt(factor.sum_weights)[..., None]
        magnitude = abs(factor.x_mean) + spread
    return (magnitude > 0) & (magnitude < LEAST_VALUE)


def _powers_underflow(
    bases: list[Node], largest: np.ndarray, exponents: list[dict[Node, int]]
) -> np.ndarray:
    """For each problem, whether any of a term's columns is too small for float64.

    `exponents` has each column's exponent of each of the `bases`, and `largest` (..., bases) has
    the largest absolute value of each base.
    """
    table = np.array([[column.get(base, 0) for column in exponents] for base in bases])
    with np.errstate(all="ignore"):
        # This is log10 of the largest value that each column can have. A base of all 0 is no
        # underflow, and gives no finite logarithm.
        digits = np.log10(largest) @ table
    is_too_small = digits < np.log10(LEAST_VALUE) + _SPARE_DIGITS
    return (np.isfinite(digits) & is_too_small).any(axis=-1)


def _suspects(powers: Powers, columns: np.ndarray) -> list[_Suspect]:
    """The terms of degree 2 or more that add little to all columns of lower degree, by one QR.

    `columns` is (..., r, p), in units of noise.
    """
    if not columns.size:
        return []
    # `rest` has the other variables of a column's product, such as factors, which count 1 each.
    full_degrees = [monomial.degree + len(monomial.rest) for monomial, _ in powers.places]
    order = np.argsort(full_degrees, kind="stable")
    # The raw form has R's diagonal, which is all that is needed, and saves forming Q.
    packed, _ = np.linalg.qr(columns[..., order], mode="raw")
    pivots = abs(packed.diagonal(0, -2, -1))
    count = pivots.shape[-1]  # on wide data the later columns have no pivot, and stay in doubt
    is_small_somewhere = (pivots < _MARGIN).reshape(-1, count).any(axis=0)
    is_doubtful = np.array(_degrees(powers)) > 1
    is_doubtful[order[:count]] &= is_small_somewhere
    if not is_doubtful.any():
        return []
    terms = powers.terms
    parents = find_parents(tuple(term.variables for term in terms), powers.factors, hierarchy=True)
    suspects = []
    for t, term in enumerate(terms):
        if is_doubtful[list(term.columns)].any():
            divisors = [column for parent in parents[t] for column in terms[parent].columns]
            suspects.append(_Suspect(t, divisors, list(term.columns)))
    return suspects


def _added_ranks(columns: np.ndarray, suspects: Sequence[_Suspect]) -> list[np.ndarray]:
    """For each suspect, how much its own columns add to the rank of its divisors.

    `columns` is (..., r, p), in units of noise, so a singular value counts if it exceeds 1. Each
    result has an entry for each problem.
    """

    def ranks(index: np.ndarray) -> np.ndarray:
        """(sets, ...): the rank of each set of columns in `index` (sets, columns)."""
        matrices = np.moveaxis(columns[..., index], -2, 0)
        if not matrices.size:
            return np.zeros(matrices.shape[:-2], dtype=int)
        return (np.linalg.svd(matrices, compute_uv=False) > 1).sum(axis=-1)

    by_shape = defaultdict(list)  # terms of one shape are done together
    for i, suspect in enumerate(suspects):
        by_shape[len(suspect.divisors), len(suspect.own)].append(i)
    added: dict[int, np.ndarray] = {}
    for (divisors, _), alike in by_shape.items():
        index = np.array([suspects[i].divisors + suspects[i].own for i in alike])
        gains = ranks(index) - ranks(index[:, :divisors])
        added.update(zip(alike, gains, strict=True))
    return [added[i] for i in range(len(suspects))]


def _scrambled(
    powers: Powers,
    used: list[int],
    bases: list[Node],
    intercept: bool,
    backend: Backend,
    block: Block,
) -> Scrambled:
    """Reduce the `used` columns of a block as they would be with these bases scrambled.

    That is done twice, for the fine and the coarse Factor of a `Scrambled`.
    """
    x = backend.to_host(block.x)
    weights = None if block.weights is None else backend.to_host(block.weights)
    values = base_values(x, powers.places, bases, powers.factors)
    no_response = np.zeros((*x.shape[:-1], 1))

    def reduced(bits: int) -> Factor:
        """The Factor if values that agree in so many bits are scrambled alike.

        Each column is multiplied by the ratio of a base's new size to its old, to the base's power.
        """
        ratios = {}
        for base, value in values.items():
            ratios[base] = np.where(abs(value) > 0, _scramble(value, bits) / abs(value), 1)
        columns = x[..., used]
        for j, column in enumerate(used):
            for base, exponent in _exponents(powers, column).items():
                columns[..., j] *= ratios[base] ** exponent
        columns = np.where(np.isfinite(columns), columns, 0.0)
        return reduce_block(Block(columns, no_response, weights), intercept, NUMPY)

    with np.errstate(all="ignore"):
        fine = reduced(EQUAL_BITS)
        coarse = reduced(_CLOSE_BITS)
    return Scrambled(fine, coarse, Ranges.of(values.values(), weights))


def _scramble(values: np.ndarray, bits: int) -> np.ndarray:
    """A hash in (-1, 1) of each magnitude. Those that agree in so many bits hash alike."""
    fraction, exponent = np.frexp(rounded(abs(values), bits))
    # The scaled fraction is a whole number. The inner cosine scatters neighbouring ones, and the
    # outer, at an arbitrary high frequency, scatters any that still fall close together.
    return np.cos(1e6 * np.cos(fraction * 2.0**EQUAL_BITS + exponent))


def _message(powers: Powers, term: int, bases: list[Node], ranges: Ranges, underflows: bool) -> str:
    """The error message for a lost term: which of its bases is to blame, and what to do.

    `ranges` are those of the `bases`. `underflows` says that the term is too small for float64, as
    against being wiped out by rounding.
    """
    variables = powers.terms[term].variables
    name = ":".join(map(spell, variables))
    largest = ranges.largest
    distance = np.nan_to_num(ranges.distance)
    # Blame the smallest base for an underflow, and otherwise the one that lies farthest from zero.
    worst = int(largest.argmin() if underflows else distance.argmax())
    base = bases[worst]
    if isinstance(base, Call) and base.function == "[":  # one column of a basis, such as poly's
        base = columns_of(base)[0] if is_orthogonal(base) else base.args[1]
    subject = f"Column {base!r}" if isinstance(base, str) else spell(base)
    if underflows:
        advice = f": divide it by about {largest[worst]:.0e}" if largest[worst] > 0 else ""
        return f"{subject} is so small that {name} underflows in float64. Change its units{advice}."
    loss = f"that rounding would wipe out what {name} adds to its lower powers"
    if distance[worst] > _FAR:
        advice = f"Subtract about {ranges.middle[worst]:.7g} from it, or use poly() without raw"
        return f"{subject} lies so far from zero {loss}. {advice}."
    factors = [spell(variable) for variable in variables if variable in powers.factors]
    if factors:
        return (
            f"{subject} varies so little within a level of {listed(factors)} {loss}. Subtract from "
            "it its mean within each level."
        )
    return (
        f"{subject} has values so close together {loss}. Subtract from each cluster of values its "
        "mean, and add a factor for the clusters; or lower the degree."
    )
