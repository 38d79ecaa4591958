"""Which of a design's columns are powers and products of which numeric variables.

It all works on the coded columns, so it serves a formula and R's model matrix alike.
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


class Monomial(NamedTuple):
    """A product of powers of bases, times the columns of other variables, such as factors.

    A base is a numeric variable, or `Call("[", (a call of poly, which of its parts))`.
    """

    powers: tuple[tuple[Node, int], ...]
    rest: tuple[tuple[Node, bool], ...]
    """The other variables, and whether each has no column for its first level."""

    @property
    def degree(self) -> int:
        return sum(k for _, k in self.powers)

    def with_powers(self, changes: Mapping[Node, int]) -> "Monomial":
        powers = sorted({**dict(self.powers), **changes}.items(), key=lambda pair: str(pair[0]))
        return Monomial(tuple((base, k) for base, k in powers if k), self.rest)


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
    terms: tuple[CodedTerm, ...]
    places: tuple[Place, ...]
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
    """None if no column is a power or a product of a numeric variable.

    `names` are the columns' names, in which `label` spells the variables. `free_origin` says
    that there is an intercept and the hierarchy, and no penalty.
    """
    if all(len(t.variables) < 2 and not _is_power(t.variables) for t in terms):
        return None
    places: list[Place] = [(ONE, 0)] * len(names)
    degrees: dict[Node, int] = {}
    for term in terms:
        counts: dict[Monomial, int] = {}
        for column, monomial in _monomials(term, names, factors, label):
            places[column] = monomial, counts.get(monomial, 0)
            counts[monomial] = places[column][1] + 1
        for monomial in counts:
            if monomial.degree + len(monomial.rest) > 1:
                degrees |= {b: max(monomial.degree, degrees.get(b, 0)) for b, _ in monomial.powers}
    free = free_bases(terms, [monomial for monomial, _ in places])
    movable = {base: degree for base, degree in degrees.items() if base in free}
    return Powers(terms, tuple(places), factors, movable if free_origin else {})


def free_bases(terms: Iterable[CodedTerm], monomials: Iterable[Monomial]) -> set[Node]:
    """The bases that can take another origin, without a change in what these monomials span.

    x can if each power of x comes with the next lower one. An intercept is taken for granted.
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
    """As the caller wrote it, also if it is an argument of a raw polynomial."""
    if isinstance(base, Call) and base.function == "[":
        base = base.args[1]
    return base if isinstance(base, str) else spell(base)


def _is_power(variables: Product) -> bool:
    return any(_is_poly(v) or sum(powers_of(v).values()) > 1 for v in variables if type(v) is Call)


def _is_poly(variable: Node) -> bool:
    return isinstance(variable, Call) and variable.function == "poly"


def is_orthogonal(base: Node) -> bool:
    """Whether it is a column of an orthogonal polynomial, each of which is a base of its own."""
    return isinstance(base, Call) and base.function == "[" and isinstance(base.args[1], Literal)


def _is_scaled(variable: Node) -> bool:
    """Whether a constant multiplies its powers, as in I(x^2 / 100)."""
    if bare(variable) in (bases := powers_of(variable)):
        return False
    inner = {node for base in bases for node in walk(base)}
    calls = [node for node in walk(variable) if isinstance(node, Call) and node not in inner]
    return any(c.function in "*/" and not all(map(powers_of, c.args)) for c in calls)


def _monomials(
    term: CodedTerm, names: Sequence[str], factors: Container[Node], label: Callable[[Node], str]
) -> Iterator[tuple[int, Monomial]]:
    """A variable of several columns adds a suffix to its label, which for poly has the powers."""
    shared: list[tuple[Node, int]] = []
    polynomials, rest = [], []
    for variable, skip in zip(term.variables, term.skips, strict=True):
        first = f":{names[term.columns[0]]}:"
        if variable in factors:
            rest.append((variable, skip))
        elif len(term.columns) == 1 or f":{label(variable)}:" in first:
            shared += powers_of(variable).items()
        elif _is_poly(variable):
            polynomials.append((variable, re.compile(re.escape(label(variable)) + r"([\d.]+)")))
        else:
            rest.append((variable, skip))
    monomial = _product(shared, rest)
    for column in term.columns:
        if polynomials:
            own = [pair for v, suffix in polynomials for pair in _of_poly(v, suffix, names[column])]
            monomial = _product(shared + own, rest)
        yield column, monomial


def _product(powers: list[tuple[Node, int]], rest: list[tuple[Node, bool]]) -> Monomial:
    total = {base: sum(k for other, k in powers if other == base) for base, _ in powers}
    return Monomial((), tuple(rest)).with_powers(total)


def _of_poly(call: Node, suffix: re.Pattern[str], name: str) -> Iterable[tuple[Node, int]]:
    assert isinstance(call, Call)
    digits = found[1] if (found := suffix.search(name)) else name
    raw = dict(call.keywords).get("raw")
    is_raw = raw == "T" or (isinstance(raw, Literal) and raw.value)
    if found and is_raw and digits.count(".") < len(call.args):
        exponents = zip(call.args, digits.split("."), strict=False)
        return [(Call("[", (call, argument)), int(k)) for argument, k in exponents]
    return [(Call("[", (call, Literal(digits, digits))), 1)]


def base_values(
    x: np.ndarray, places: Sequence[Place], bases: Collection[Node], factors: Container[Node] = ()
) -> dict[Node, np.ndarray]:
    """Each base's value in each row of x, whose columns have these places. NaN if none shows it.

    Mostly a base is a column. Otherwise it is the ratio of two terms, as x is of x:z and z.
    Where only its square or a higher power shows, the sign is lost.
    """
    alone = {m.powers[0]: j for j, (m, _) in enumerate(places) if len(m.powers) == 1 and not m.rest}
    values = {base: x[..., alone[base, 1]] for base in bases if (base, 1) in alone}
    if others := [base for base in bases if base not in values]:
        values |= _as_ratios(x, places, others, factors)
    return {base: values[base] for base in bases}


def _as_ratios(
    x: np.ndarray, places: Sequence[Place], bases: list[Node], factors: Container[Node]
) -> dict[Node, np.ndarray]:
    columns: dict[Monomial, dict[int, int]] = {}
    for column, (monomial, position) in enumerate(places):
        columns.setdefault(monomial, {})[position] = column
    pairs: dict[Node, list[tuple[int, Monomial, Monomial]]] = {base: [] for base in bases}
    for upper in columns:
        for base, k in upper.powers:
            for step in range(1, k + 1) if base in pairs and k < 1000 else ():
                lower = upper.with_powers({base: k - step})
                # The columns of all the levels of a factor add up to 1.
                if not lower.powers and all(v in factors and not skip for v, skip in lower.rest):
                    lower = ONE
                if lower == ONE or len(columns.get(lower, ())) == len(columns[upper]):
                    pairs[base].append((step, upper, lower))
                    break

    def value(step: int, upper: Monomial, lower: Monomial) -> np.ndarray:
        top = x[..., list(columns[upper].values())]
        if lower == ONE:
            ratio = top.sum(axis=-1)
        else:
            bottom = x[..., list(columns[lower].values())]
            ratio = rounded((top * np.sign(bottom)).sum(axis=-1) / abs(bottom).sum(axis=-1), 50)
        return ratio if step == 1 else abs(ratio) ** (1 / step)

    def simplicity(pair: tuple[int, Monomial, Monomial]) -> tuple[int, ...]:
        return pair[0], pair[2] != ONE, len(pair[1].rest), pair[1].degree

    values = {}
    with np.errstate(all="ignore"):
        for base, found in pairs.items():
            values[base] = np.broadcast_to(np.nan, x.shape[:-1])
            for pair in sorted(found, key=simplicity):
                values[base] = np.where(np.isnan(values[base]), value(*pair), values[base])
                if not np.isnan(values[base]).any():
                    break
    return values


def rounded(values: np.ndarray, bits: int) -> np.ndarray:
    """To this many significant bits, so that values which differ only by rounding are equal."""
    fraction, exponent = np.frexp(values)
    return np.ldexp(np.rint(fraction * 2.0**bits), exponent - bits)


class Ranges(NamedTuple):
    """The least and greatest value of some bases, (..., bases), over the rows that count."""

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, values: Iterable[np.ndarray], weights: np.ndarray | None) -> "Ranges":
        stacked = np.stack(list(values), axis=-2)
        if weights is not None:
            stacked = np.where(weights[..., None, :] > 0, stacked, np.nan)
        return cls(*(pick.reduce(stacked, axis=-1, initial=np.nan) for pick in (np.fmin, np.fmax)))

    def merge(self, other: "Ranges") -> "Ranges":
        return Ranges(np.fmin(self.low, other.low), np.fmax(self.high, other.high))

    @property
    def largest(self) -> np.ndarray:
        return np.maximum(abs(self.low), abs(self.high))

    @property
    def middle(self) -> np.ndarray:
        return self.low / 2 + self.high / 2

    @property
    def distance(self) -> np.ndarray:
        """From zero, in quarters of the range. More rows never raise it. NaN without a range."""
        gap, spread = np.maximum(np.maximum(self.low, -self.high), 0), self.high / 4 - self.low / 4
        return gap / np.where(spread > 0, spread, np.nan)
