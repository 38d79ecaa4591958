"""Which of a design's columns are powers and products of which numeric variables.

It all works on the coded columns, so it serves a formula and R's model matrix alike. A *base* is
what is raised to a power: a numeric variable, an argument of a raw polynomial, or a column of an
orthogonal one. The last two are written `Call("[", (the call of poly, which of its parts))`.
"""

import re
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from gpusel.inputs.formula.algebra import Product
from gpusel.inputs.formula.hierarchy import powers_of
from gpusel.inputs.formula.syntax import Call, Literal, Node, bare, spell, walk

_MOST_POWER = 1000
"""A base is not looked for in a higher power than this."""
_RATIO_BITS = 50
"""A quotient's last bits are rounding, which would make a constant seem to vary."""


class Monomial(NamedTuple):
    """A product of powers of bases, times the columns of other variables, such as factors."""

    powers: tuple[tuple[Node, int], ...]
    """Each base and its power."""
    rest: tuple[tuple[Node, bool], ...]
    """The other variables, and whether each has no column for its first level."""

    @property
    def degree(self) -> int:
        """The sum of the bases' powers."""
        return sum(power for _, power in self.powers)

    def with_powers(self, changes: Mapping[Node, int]) -> "Monomial":
        """The same, except for these bases' powers. A power of 0 removes its base."""
        powers = {**dict(self.powers), **changes}
        in_order = sorted(powers.items(), key=lambda pair: str(pair[0]))
        return Monomial(tuple((base, power) for base, power in in_order if power), self.rest)


ONE = Monomial((), ())

Place: TypeAlias = tuple[Monomial, int]
"""A column's monomial, and its position among that monomial's columns."""


class CodedTerm(NamedTuple):
    """A term of a formula, as it was coded. The hidden constant has no variables."""

    variables: Product
    skips: tuple[bool, ...]
    """For each variable, whether it is a factor that has no column for its first level."""
    columns: Sequence[int]


@dataclass(frozen=True)
class Powers:
    """The monomials of a design's columns."""

    terms: tuple[CodedTerm, ...]
    places: tuple[Place, ...]
    """One for each column."""
    factors: frozenset[Node]
    movable: dict[Node, int]
    """The bases whose origin changes no model's span, and the degree of their highest term."""


@lru_cache(maxsize=8)
def read_powers(
    terms: tuple[CodedTerm, ...],
    names: tuple[str, ...],
    factors: frozenset[Node],
    free_origin: bool,
    label: Callable[[Node], str] = spell,
) -> Powers | None:
    """The monomial of each column, and the bases that may get a new origin.

    It is None if no term is a power or an interaction. `names` are the columns' names, in which
    `label` spells the variables, and `factors` has the categorical variables. `free_origin` says
    that there is an intercept and the hierarchy, and no penalty. Without it no base may move.
    """
    if not any(len(term.variables) > 1 or _has_power(term.variables) for term in terms):
        return None
    # These are placeholders, which the loop replaces column by column.
    places: list[Place] = [(ONE, 0)] * len(names)
    highest_degrees: dict[Node, int] = {}
    for term in terms:
        column_counts: dict[Monomial, int] = {}
        for column, monomial in _monomials(term, names, factors, label):
            position = column_counts.get(monomial, 0)
            places[column] = (monomial, position)
            column_counts[monomial] = position + 1
        for monomial in column_counts:
            # Only a base that is raised or multiplied can gain from a new origin.
            is_product = monomial.degree + len(monomial.rest) > 1
            if is_product:
                for base, _ in monomial.powers:
                    highest_degrees[base] = max(monomial.degree, highest_degrees.get(base, 0))
    movable = {}
    if free_origin:
        free = free_bases(terms, [monomial for monomial, _ in places])
        movable = {base: degree for base, degree in highest_degrees.items() if base in free}
    return Powers(terms, tuple(places), factors, movable)


def free_bases(terms: Iterable[CodedTerm], monomials: Iterable[Monomial]) -> set[Node]:
    """The bases that can take another origin, without a change in what these monomials span.

    x can if each power of x comes with the next lower one. An intercept is taken for granted. A
    base stays if one of the `terms` scales it, as I(x^2 / 100) does, since remaking that column
    would lose the constant. So does a column of an orthogonal polynomial.
    """
    held = {ONE, *monomials}
    bases = {base for monomial in held for base, _ in monomial.powers}
    scaled = [variable for term in terms for variable in term.variables if _is_scaled(variable)]
    fixed = {base for variable in scaled for base in powers_of(variable)}
    for monomial in held:
        for base, power in monomial.powers:
            if monomial.with_powers({base: power - 1}) not in held:
                fixed.add(base)
    return {base for base in bases - fixed if not is_orthogonal(base)}


def base_name(base: Node) -> str:
    """A base's name as the caller wrote it, which is x for the argument of a raw poly(x, 3)."""
    if isinstance(base, Call) and base.function == "[":
        # Of Call("[", (the call of poly, its part)), the part is the name.
        base = base.args[1]
    return base if isinstance(base, str) else spell(base)


def is_orthogonal(base: Node) -> bool:
    """Whether it is a column of an orthogonal polynomial, each of which is a base of its own."""
    # Such a base's part is a Literal with the column's label. A raw one has the argument there.
    return isinstance(base, Call) and base.function == "[" and isinstance(base.args[1], Literal)


def _has_power(variables: Product) -> bool:
    """Whether one of the variables is a polynomial, or a power or product such as I(x^2)."""
    for variable in variables:
        if not isinstance(variable, Call):
            continue
        if variable.function == "poly" or powers_of(variable).total() > 1:
            return True
    return False


def _is_scaled(variable: Node) -> bool:
    """Whether a constant multiplies or divides a variable's powers, as in I(x^2 / 100).

    A constant within a base, as in log(x / 100), does not count.
    """
    bases = powers_of(variable)
    # A variable that is its own base, such as log(x), is no product at all.
    if bare(variable) in bases:
        return False
    within_bases = {node for base in bases for node in walk(base)}
    for node in walk(variable):
        if isinstance(node, Call) and node.function in ("*", "/") and node not in within_bases:
            # A constant is a product of no bases, so its `powers_of` is empty.
            has_constant_side = any(not powers_of(side) for side in node.args)
            if has_constant_side:
                return True
    return False


def _monomials(
    term: CodedTerm, names: Sequence[str], factors: Container[Node], label: Callable[[Node], str]
) -> Iterator[tuple[int, Monomial]]:
    """Each of the term's columns, with its monomial.

    In a column's name, a variable of several columns adds a suffix to its label. That of a
    polynomial holds the powers, as in poly(a, b, degree = 3)2.1.
    """
    shared_powers: list[tuple[Node, int]] = []
    polynomials: list[tuple[Call, re.Pattern[str]]] = []
    rest: list[tuple[Node, bool]] = []
    for variable, skip in zip(term.variables, term.skips, strict=True):
        if variable in factors:
            rest.append((variable, skip))
        elif len(term.columns) == 1 or f":{label(variable)}:" in f":{names[term.columns[0]]}:":
            shared_powers += powers_of(variable).items()  # it has no suffix, and so is one column
        elif isinstance(variable, Call) and variable.function == "poly":
            polynomials.append((variable, re.compile(re.escape(label(variable)) + r"([\d.]+)")))
        else:
            rest.append((variable, skip))

    monomial = _product(shared_powers, rest)
    for column in term.columns:
        if polynomials:
            powers = list(shared_powers)
            for call, suffix in polynomials:
                powers += _polynomial_powers(call, suffix, names[column])
            monomial = _product(powers, rest)
        yield column, monomial


def _product(powers: list[tuple[Node, int]], rest: list[tuple[Node, bool]]) -> Monomial:
    """The Monomial of these (base, power) pairs, times the other variables `rest`.

    The powers of a base that comes several times are added.
    """
    totals: dict[Node, int] = {}
    for base, power in powers:
        totals[base] = totals.get(base, 0) + power
    return Monomial((), tuple(rest)).with_powers(totals)


def _polynomial_powers(call: Call, suffix: re.Pattern[str], name: str) -> list[tuple[Node, int]]:
    """The bases and powers that a call of poly gives the column of this name.

    `suffix` finds the digits that follow the call in the column's `name`, such as 2.1. In a raw
    polynomial they are the powers of its arguments. Any other column is a base of its own.
    """
    found = suffix.search(name)
    digits = found[1] if found else name
    raw = dict(call.keywords).get("raw")
    # In R's own labels, T is parsed as a name, and not as the constant TRUE.
    is_raw = raw == "T" or (isinstance(raw, Literal) and raw.value)
    exponents = digits.split(".")
    if found and is_raw and len(exponents) <= len(call.args):
        pairs = zip(call.args, exponents, strict=False)
        return [(Call("[", (call, argument)), int(power)) for argument, power in pairs]
    return [(Call("[", (call, Literal(digits, digits))), 1)]


def base_values(
    x: np.ndarray, places: Sequence[Place], bases: Collection[Node], factors: Container[Node] = ()
) -> dict[Node, np.ndarray]:
    """Each base's value in each row, (..., rows), or NaN where no column shows it.

    x is (..., rows, columns), and its columns have these `places`. Mostly a base is a column.
    Otherwise it is the ratio of two terms, as x is of x:z and z. Where only its square or a higher
    power shows, the sign is lost. `factors` has the categorical variables: x is also the sum of the
    columns of x:f, if f has one for every level.
    """
    # By (base, power), each column that is a power of one base and nothing else.
    column_of_power = {
        monomial.powers[0]: column
        for column, (monomial, _) in enumerate(places)
        if len(monomial.powers) == 1 and not monomial.rest
    }
    values = {
        base: x[..., column_of_power[base, 1]] for base in bases if (base, 1) in column_of_power
    }
    others = [base for base in bases if base not in values]
    if others:
        values |= _from_ratios(x, places, others, factors)
    return {base: values[base] for base in bases}


class _Ratio(NamedTuple):
    """Two monomials whose ratio is a `power` of one base."""

    power: int
    upper: Monomial
    lower: Monomial

    def complexity(self) -> tuple[int, ...]:
        """A sort key that puts simple ratios first. They lose fewest digits, and suit most rows."""
        # The lowest root first; then no division; then the fewest factors and the lowest degree.
        return self.power, self.lower != ONE, len(self.upper.rest), self.upper.degree


def _from_ratios(
    x: np.ndarray, places: Sequence[Place], bases: list[Node], factors: Container[Node]
) -> dict[Node, np.ndarray]:
    """The values, (..., rows), of `bases` that are no columns of x, from ratios of its columns.

    x is (..., rows, columns), and its columns have these `places`. Each row takes the simplest
    ratio whose divisor is not 0 there, and is NaN if there is none. `factors` has the categorical
    variables.
    """
    # Should two columns share a place, keep one, so that two monomials' columns pair up.
    by_position: dict[Monomial, dict[int, int]] = {}
    for column, (monomial, position) in enumerate(places):
        by_position.setdefault(monomial, {})[position] = column
    columns = {monomial: list(found.values()) for monomial, found in by_position.items()}

    ratios: dict[Node, list[_Ratio]] = {base: [] for base in bases}
    for upper in columns:
        for base, _ in upper.powers:
            ratio = _lowest_ratio(upper, base, columns, factors) if base in ratios else None
            if ratio is not None:
                ratios[base].append(ratio)

    values = {}
    with np.errstate(all="ignore"):
        for base, own_ratios in ratios.items():
            known = np.broadcast_to(np.nan, x.shape[:-1])
            for ratio in sorted(own_ratios, key=_Ratio.complexity):
                known = np.where(np.isnan(known), _base_of(ratio, x, columns), known)
                if not np.isnan(known).any():
                    break
            values[base] = known
    return values


def _lowest_ratio(
    upper: Monomial, base: Node, columns: Mapping[Monomial, list[int]], factors: Container[Node]
) -> _Ratio | None:
    """The divisor of the monomial `upper` that leaves the lowest power of `base`, as a ratio.

    `columns` has the design's columns of each monomial. The divisor must have as many as `upper`,
    unless it is 1, or only `factors` with all their levels. It is None if there is no such divisor.
    """
    highest = dict(upper.powers)[base]
    if highest >= _MOST_POWER:
        return None
    for power in range(1, highest + 1):
        lower = upper.with_powers({base: highest - power})
        # The columns of all the levels of a factor add up to 1.
        has_all_levels = all(variable in factors and not skip for variable, skip in lower.rest)
        if not lower.powers and has_all_levels:
            return _Ratio(power, upper, ONE)
        if len(columns.get(lower, ())) == len(columns[upper]):
            return _Ratio(power, upper, lower)
    return None


def _base_of(ratio: _Ratio, x: np.ndarray, columns: Mapping[Monomial, list[int]]) -> np.ndarray:
    """The base's value in each row of x. It is NaN where all the divisor's columns are 0.

    x is (..., rows, columns), and `columns` says which of them belong to each monomial. The base is
    the quotient of the ratio's two monomials, or its root if that is a higher power.
    """
    upper = x[..., columns[ratio.upper]]
    if ratio.lower == ONE:
        # There is one column, or one for each level of a factor, of which a row fills only one.
        quotient = upper.sum(axis=-1)
    else:
        # Each pair of columns has the same ratio. The signs keep them from cancelling in the sums.
        lower = x[..., columns[ratio.lower]]
        quotient = (upper * np.sign(lower)).sum(axis=-1) / abs(lower).sum(axis=-1)
        quotient = rounded(quotient, _RATIO_BITS)
    return quotient if ratio.power == 1 else abs(quotient) ** (1 / ratio.power)


def rounded(values: np.ndarray, bits: int) -> np.ndarray:
    """The values to so many significant `bits`, so that rounding errors no longer part them."""
    fraction, exponent = np.frexp(values)
    return np.ldexp(np.rint(fraction * 2.0**bits), exponent - bits)


class Ranges(NamedTuple):
    """The least and greatest value of some bases, (..., bases), over the rows that count."""

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, values: Iterable[np.ndarray], weights: np.ndarray | None) -> "Ranges":
        """The range of each base's `values`, (..., rows), over the rows of positive weight.

        `weights` has the same shape, if there are any. NaN is passed over.
        """
        stacked = np.stack(list(values), axis=-2)
        if weights is not None:
            stacked = np.where(weights[..., None, :] > 0, stacked, np.nan)
        low = np.fmin.reduce(stacked, axis=-1, initial=np.nan)
        high = np.fmax.reduce(stacked, axis=-1, initial=np.nan)
        return cls(low, high)

    def merge(self, other: "Ranges") -> "Ranges":
        """The ranges over the rows of both."""
        return Ranges(np.fmin(self.low, other.low), np.fmax(self.high, other.high))

    @property
    def largest(self) -> np.ndarray:
        """Each base's largest absolute value."""
        return np.maximum(abs(self.low), abs(self.high))

    @property
    def middle(self) -> np.ndarray:
        """The middle of each range. The ends are halved first, so that nothing overflows."""
        return self.low / 2 + self.high / 2

    @property
    def distance(self) -> np.ndarray:
        """How far each range lies from zero, in quarters of its width.

        A base that is far gets a new origin. The distance is 0 if the range holds zero, and NaN if
        it has no width. More rows never raise it, so a sample can prove that a base is near.
        """
        from_zero = np.maximum(np.maximum(self.low, -self.high), 0)
        quarter = self.high / 4 - self.low / 4  # divided first, so that nothing overflows
        return from_zero / np.where(quarter > 0, quarter, np.nan)
