"""The hierarchy: a term's parents are the candidates that divide it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TypeAlias

from gpusel.errors import InputError
from gpusel.inputs.formula.syntax import Call, Literal, Node, bare, parse, positive_integer

_Exponents: TypeAlias = list[tuple[int, int]]
"""A monomial, as pairs of a base's number and its power, in the order of the numbers."""


@lru_cache(maxsize=8)
def find_parents(
    terms: tuple[tuple[Node, ...], ...], factors: frozenset[Node], hierarchy: bool
) -> tuple[tuple[int, ...], ...]:
    """Each term's parents, by their positions. A term is the variables that it multiplies.

    Without the hierarchy, a term with a factor keeps its parents: its columns are contrasts,
    which mean nothing without them.
    """
    # A shortcut for wide data: among plain columns alone, none divides another.
    if all(len(term) == 1 and isinstance(term[0], str) for term in terms):
        return ((),) * len(terms)
    base_numbers: dict[Node, int] = {}
    monomials = [_exponents(term, base_numbers) for term in terms]
    trie = _Trie()
    for position, monomial in enumerate(monomials):
        trie.add(monomial, position)

    parents: list[tuple[int, ...]] = []
    for term, monomial in zip(terms, monomials, strict=True):
        has_parents = hierarchy or not factors.isdisjoint(term)
        parents.append(tuple(sorted(trie.proper_divisors(monomial))) if has_parents else ())
    return tuple(parents)


def read_label(label: str) -> Node:
    """Parse one of R's labels of variables, such as "I(x^2)". There T and pi are columns."""
    try:
        return parse(label, columns=("T", "F", "pi", "True", "False"))
    except InputError:  # R allows more, such as x[, 1]; that is then a variable like any other
        return label


def powers_of(variable: Node) -> Counter[Node]:
    """A variable as a product of whole powers: I(a * b^2) holds a once and b twice."""
    node = bare(variable)
    match node:
        case Call("*", (left, right)):
            return powers_of(left) + powers_of(right)
        # A constant divisor or factor only changes the units, so it adds no base.
        case Call("/", (left, Literal())):
            return powers_of(left)
        case Call("^", (base, exponent)):
            times = positive_integer(bare(exponent))
            if times is not None:
                return Counter({inner: power * times for inner, power in powers_of(base).items()})
        case Literal():
            return Counter()
    return Counter([node])


def _exponents(term: tuple[Node, ...], base_numbers: dict[Node, int]) -> _Exponents:
    """A term's monomial. A base that is new gets the next number in `base_numbers`.

    `term` has the variables that it multiplies, so a:I(b^2) gives a the power 1, and b 2.
    """
    powers: dict[int, int] = {}
    for variable in term:
        own = {variable: 1} if isinstance(variable, str) else powers_of(variable)
        for base, power in own.items():
            number = base_numbers.setdefault(base, len(base_numbers))
            powers[number] = powers.get(number, 0) + power
    return sorted(powers.items())


@dataclass
class _Trie:
    """A tree of monomials, so that finding a term's divisors does not look at every term.

    Each step down from the root multiplies by a power of one base.
    """

    terms: list[int] = field(default_factory=list)
    """The terms whose monomial is the product of the steps that lead here."""
    branches: dict[int, dict[int, "_Trie"]] = field(default_factory=dict)
    """By the base's number, and then by its power."""

    def add(self, monomial: _Exponents, term: int) -> None:
        """File the position `term` under its monomial, making any branches that are missing."""
        node = self
        for base, power in monomial:
            by_power = node.branches.setdefault(base, {})
            node = by_power.setdefault(power, _Trie())
        node.terms.append(term)

    def proper_divisors(self, rest: _Exponents, fell_short: bool = False) -> Iterator[int]:
        """The terms from here down that divide a monomial, without being equal to it.

        `rest` has its bases after those of the steps so far. `fell_short` says that those steps
        left out a base, or took a lower power of one.
        """
        # With neither, the terms here have the monomial itself, and so are no proper divisors.
        if fell_short or rest:
            yield from self.terms
        # Step down by any remaining base. The `skipped` ones before it are left out for good.
        for skipped, (base, highest) in enumerate(rest):
            for power, branch in self.branches.get(base, {}).items():
                if power <= highest:
                    is_short = fell_short or skipped > 0 or power < highest
                    yield from branch.proper_divisors(rest[skipped + 1 :], is_short)
