"""The hierarchy: a term's parents are the candidates that divide it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from gpusel.errors import InputError
from gpusel.inputs.formula.syntax import Call, Literal, Node, bare, parse


@lru_cache(maxsize=8)
def find_parents(
    terms: tuple[tuple[Node, ...], ...], factors: frozenset[Node], hierarchy: bool
) -> tuple[tuple[int, ...], ...]:
    """Each term's parents. A term is the variables that it multiplies.

    Without the hierarchy, a term with a factor keeps its parents: its columns are contrasts,
    which mean nothing without them.
    """
    if all(len(term) == 1 and isinstance(term[0], str) for term in terms):
        return ((),) * len(terms)
    numbers: dict[Node, int] = {}
    monomials = []
    root = _Branch()
    for t, term in enumerate(terms):
        powers: dict[Node, int] = {}
        for variable in term:
            own = {variable: 1} if isinstance(variable, str) else powers_of(variable)
            for base, k in own.items():
                powers[base] = powers.get(base, 0) + k
        monomial = sorted((numbers.setdefault(v, len(numbers)), k) for v, k in powers.items())
        monomials.append(monomial)
        root.reach(monomial).terms.append(t)
    return tuple(
        tuple(sorted(root.divisors(monomial, proper=False)))
        if hierarchy or any(variable in factors for variable in term)
        else ()
        for term, monomial in zip(terms, monomials, strict=True)
    )


def read_label(label: str) -> Node:
    try:
        return parse(label, columns=("T", "F", "pi", "True", "False"))
    except InputError:  # R allows more, such as x[, 1]; that is then a variable like any other
        return label


def powers_of(variable: Node) -> Counter[Node]:
    """A variable as a product of whole powers: I(a * b^2) holds a once and b twice."""
    match node := bare(variable):
        case Call("*", (left, right)):
            return powers_of(left) + powers_of(right)
        case Call("/", (left, Literal())):
            return powers_of(left)
        case Call("^", (base, exponent)):
            k = getattr(bare(exponent), "value", None)
            if isinstance(k, float) and k.is_integer() and k >= 1:
                return Counter({inner: power * int(k) for inner, power in powers_of(base).items()})
        case Literal():
            return Counter()
    return Counter([node])


@dataclass
class _Branch:
    """A trie of monomials, so that finding a term's divisors does not look at every term."""

    terms: list[int] = field(default_factory=list)
    branches: dict[int, dict[int, "_Branch"]] = field(default_factory=dict)
    """By variable, and then by power."""

    def reach(self, monomial: list[tuple[int, int]]) -> "_Branch":
        branch = self
        for variable, power in monomial:
            branch = branch.branches.setdefault(variable, {}).setdefault(power, _Branch())
        return branch

    def divisors(self, rest: list[tuple[int, int]], proper: bool) -> Iterator[int]:
        """`proper` says whether the way here has left out some part of the monomial."""
        if proper or rest:
            yield from self.terms
        for i, (variable, most) in enumerate(rest):
            for power, branch in self.branches.get(variable, {}).items():
                if power <= most:
                    yield from branch.divisors(rest[i + 1 :], proper or i > 0 or power < most)
