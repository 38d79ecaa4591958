"""The right-hand side of a formula, expanded into terms in R's order."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations_with_replacement
from math import comb
from typing import TypeAlias

from gpusel.errors import InputError
from gpusel.inputs.formula.syntax import (
    DOT,
    Call,
    Literal,
    Node,
    is_operation,
    number_literal,
    positive_integer,
    spell,
)

MOST_MADE_COLUMNS = 20_000
"""How many columns a formula may make, beyond the numeric ones that it takes as they are."""
MOST_DEGREE = 50

SURFACE = "surface"
"""The function that stands for all the monomials of some variables, each as a term of its own."""

Product: TypeAlias = tuple[Node, ...]
"""A term: the variables that it multiplies."""

_Term: TypeAlias = frozenset[int]
"""A term while it is being expanded: the numbers of its variables."""
_Terms: TypeAlias = dict[_Term, None]
"""An ordered set of terms."""


def too_many_columns(cause: str) -> InputError:
    """The error for a formula that is too wide. `cause` is a phrase that says what makes it so."""
    return InputError(
        f"The formula would make more than {MOST_MADE_COLUMNS:,} columns, which is the limit: "
        f"{cause}. Offer fewer interactions, levels or knots."
    )


def monomial_exponents(variable_count: int, degree: int) -> list[tuple[int, ...]]:
    """The exponents of each monomial of degree 1 to `degree` in so many variables.

    (2, 1) stands for a²b. The first exponent changes fastest, as in the columns of R's poly.
    """
    # This binomial coefficient counts the monomials, without making them.
    if comb(variable_count + degree, degree) > MOST_MADE_COLUMNS:
        raise too_many_columns("this polynomial alone has more")
    # A monomial is a choice of `degree` factors among the variables and the constant 1.
    choices = combinations_with_replacement(range(variable_count + 1), degree)
    exponents = [tuple(map(choice.count, range(variable_count))) for choice in choices]
    # Sorting by the last exponent first makes the first one change fastest.
    exponents.sort(key=lambda powers: powers[::-1])
    return exponents[1:]  # without the constant


class Expansion:
    """The terms, offsets and intercept of a right-hand side.

    Each method's `adding` is False within something that is subtracted, where 1 removes the
    intercept and 0 brings it back.
    """

    def __init__(self, right: Node, dot: Sequence[str] = ()) -> None:
        """Expand the tree `right`, and order its terms by their numbers of variables, as R does.

        `dot` has the columns that `.` stands for.
        """
        self.dot = dot
        self.has_dot = False
        self.intercept = True
        self.offsets: dict[Node, None] = {}
        self.written: list[Node] = []
        """The variables that the formula spells out, as opposed to those behind its dot."""
        self._numbers: dict[Node, int] = {}
        """Each variable's number, in the order in which they first appear."""
        by_order = sorted(self._sum(right, adding=True), key=len)
        variables = list(self._numbers)
        self.terms = [tuple([variables[number] for number in sorted(term)]) for term in by_order]

    def _sum(self, node: Node, adding: bool) -> _Terms:
        """The terms of a + b - c: each part adds its terms, or removes them from those so far."""
        terms: _Terms = {}
        for sign, summand in _summands(node):
            if sign == "+":
                terms.update(self._summand(summand, adding))
            else:
                for term in self._summand(summand, not adding):
                    terms.pop(term, None)
        return terms

    def _summand(self, node: Node, adding: bool) -> _Terms:
        """The terms of one part of a sum, such as x, a*b or (a + b)^2.

        A 0, a 1 or an offset gives no term, but is noted in `intercept` or `offsets`.
        """
        match node:
            case Literal(value=0 | 1):
                self.intercept = adding if node.value else not adding
                return {}
            case Literal():
                raise InputError(
                    f"{node.text} cannot be a term of a formula. Put arithmetic inside I(), as in "
                    "I(2 * x), and a column's name in backticks."
                )
            case Call("(" | "+", (inner,)):
                return self._sum(inner, adding)
            case Call("-", (inner,)):
                self._sum(inner, not adding)  # it may remove the intercept
                return {}
            case Call("offset", (inner,)):
                if not adding:  # R would add it all the same
                    raise InputError(
                        f"An offset cannot be subtracted. Write + offset(-({spell(inner)}))."
                    )
                self.offsets[inner] = None
                return {}
            case Call("^", (base, exponent)):
                return _interactions(self._sum(base, adding), exponent)
            case Call(":" | "*" | "/" | "%in%" as sign, (left, right)):
                return _combine(sign, self._sum(left, adding), self._sum(right, adding))
            case Call("|" | "~"):
                raise InputError(
                    f"A formula's terms cannot hold {node.function!r}. There are no random "
                    "effects or parts; a logical 'or' goes inside I()."
                )
            case Call(function) if function == SURFACE:
                return self._surface(node)
        if node == DOT:
            self.has_dot = True
            return {frozenset([self._number(name)]): None for name in self.dot}
        self.written.append(node)
        return {frozenset([self._number(node)]): None}

    def _surface(self, call: Call) -> _Terms:
        """The terms of a call of surface: each monomial of its variables, up to its degree.

        So surface(a, b, degree = 2) is a + I(a^2) + b + I(b^2) + a:b.
        """
        bases, degree = _surface_arguments(call)
        exponents = monomial_exponents(len(bases), degree)
        number_of_power = {}
        for position, base in enumerate(bases):
            for power in range(1, degree + 1):
                variable = _power_of(base, power)
                self.written.append(variable)
                number_of_power[position, power] = self._number(variable)
        # The powers of each variable come first, and then the products, by their degrees.
        terms: _Terms = {frozenset([number]): None for number in number_of_power.values()}
        for powers in sorted(exponents, key=sum):
            present = [(position, power) for position, power in enumerate(powers) if power]
            terms[frozenset(number_of_power[pair] for pair in present)] = None
        return terms

    def _number(self, variable: Node) -> int:
        """The number that stands for a variable within terms. A new variable gets the next one."""
        return self._numbers.setdefault(variable, len(self._numbers))


def _summands(node: Node) -> Iterator[tuple[str, Node]]:
    """The parts of a + b - c from left to right, each with its sign.

    It is a loop, since a sum of thousands of names is too deep for recursion.
    """
    parts = []
    while isinstance(node, Call) and node.function in ("+", "-") and len(node.args) == 2:
        parts.append((node.function, node.args[1]))
        node = node.args[0]
    parts.append(("+", node))
    return reversed(parts)


def _surface_arguments(call: Call) -> tuple[tuple[Node, ...], int]:
    """The variables and the degree in a call of surface, which is refused if they are invalid."""
    degree = positive_integer(dict(call.keywords).get("degree"))
    has_variables = 0 < len(call.args) == len(set(call.args))
    if degree is None or degree > MOST_DEGREE or not has_variables or len(call.keywords) > 1:
        raise InputError(
            f"In {spell(call)}: give different variables and a whole degree from 1 to "
            f"{MOST_DEGREE}, as in surface(east, north, degree = 3)."
        )
    return call.args, degree


def _power_of(base: Node, power: int) -> Node:
    """A power of `base`, as a formula would write it: x, I(x^2), I(x - 5) or I((x - 5)^2)."""
    if power == 1:
        return Call("I", (base,)) if is_operation(base) else base
    if is_operation(base):
        base = Call("(", (base,))
    return Call("I", (Call("^", (base, number_literal(float(power)))),))


def _combine(sign: str, left: _Terms, right: _Terms) -> _Terms:
    """The terms that one of R's operators `:`, `*`, `/` or `%in%` makes of its two sides."""
    if sign == ":":
        return _products(left, right)
    if sign == "*":
        return left | right | _products(left, right)
    if sign == "/":  # the right is nested in all the variables of the left
        return left | _products([frozenset().union(*left)], right)
    return _products(left, {frozenset().union(*right): None})  # %in%


def _interactions(base: _Terms, exponent: Node) -> _Terms:
    """The terms of `base` and their interactions up to the order `exponent`: (a + b + c)^2."""
    order = positive_integer(exponent)
    if order is None:
        raise InputError(
            f"In a formula ^ gives interactions up to a whole order, which {spell(exponent)} is "
            "not. Put a power inside I(), as in I(x^0.5)."
        )
    terms = base
    # Each round raises the order by one, from 1. No order beyond the number of terms adds any.
    for _ in range(min(order, len(base)) - 1):
        terms = _products(base, terms)
    return terms


def _products(left: Iterable[_Term], right: _Terms) -> _Terms:
    """The interaction of each term on the left with each on the right, as R's `:` gives them."""
    terms: _Terms = {}
    for one in left:
        terms.update(dict.fromkeys(one | other for other in right))
        if len(terms) > MOST_MADE_COLUMNS:
            raise too_many_columns("its interactions alone are more")
    return terms
