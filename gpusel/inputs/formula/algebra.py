"""The right-hand side of a formula, expanded into terms in R's order."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from gpusel.errors import InputError
from gpusel.inputs.formula.syntax import DOT, Call, Literal, Node, spell

MOST_MADE_COLUMNS = 20_000
"""How many columns a formula may make, beyond the numeric ones that it takes as they are."""

Product: TypeAlias = tuple[Node, ...]
"""A term: the variables that it multiplies."""

_Sum: TypeAlias = dict[frozenset[int], None]
"""An ordered set of terms, each a set of variables' numbers."""


def too_many_columns(cause: str) -> InputError:
    return InputError(
        f"The formula would make more than {MOST_MADE_COLUMNS:,} columns, which is the limit: "
        f"{cause}. Offer fewer interactions, levels or knots."
    )


class Expansion:
    def __init__(self, right: Node, dot: Sequence[str] = ()) -> None:
        """`dot` holds the columns that `.` stands for."""
        self.dot, self.has_dot, self.intercept = dot, False, True
        self.numbers: dict[Node, int] = {}
        self.offsets: dict[Node, None] = {}
        self.written: list[Node] = []
        """The variables that the formula spells out, as opposed to those behind its dot."""
        found = sorted(self.sum(right, True), key=len)
        variables = list(self.numbers)
        self.terms = [tuple([variables[v] for v in sorted(term)]) for term in found]

    def sum(self, node: Node, adding: bool) -> _Sum:
        """A loop, since a sum of thousands of names is too deep for recursion."""
        parts = []
        while isinstance(node, Call) and node.function in ("+", "-") and len(node.args) == 2:
            parts.append((node.function == "+", node.args[1]))
            node = node.args[0]
        terms: _Sum = {}
        for plus, part in [(True, node), *reversed(parts)]:
            found = self.summand(part, adding == plus)
            if plus:
                terms.update(found)
            else:
                for term in found:
                    terms.pop(term, None)
        return terms

    def summand(self, node: Node, adding: bool) -> _Sum:
        match node:
            case Literal(value=0 | 1):
                self.intercept = bool(node.value) == adding
                return {}
            case Literal():
                raise InputError(
                    f"{node.text} cannot be a term of a formula. Put arithmetic inside I(), as in "
                    "I(2 * x), and a column's name in backticks."
                )
            case Call("(" | "+" | "-" as sign, (inner,)):
                terms = self.sum(inner, adding == (sign != "-"))
                return {} if sign == "-" else terms
            case Call("offset", (inner,)):
                if not adding:  # R would add it all the same
                    raise InputError(
                        f"An offset cannot be subtracted. Write + offset(-({spell(inner)}))."
                    )
                self.offsets[inner] = None
                return {}
            case Call("^", (base, exponent)):
                return _power(self.sum(base, adding), exponent)
            case Call(":" | "*" | "/" | "%in%" as sign, (left, right)):
                return _combine(sign, self.sum(left, adding), self.sum(right, adding))
            case Call("|" | "~"):
                raise InputError(
                    f"A formula's terms cannot hold {node.function!r}. There are no random "
                    "effects or parts; a logical 'or' goes inside I()."
                )
        if node == DOT:
            self.has_dot = True
            return self.variables(self.dot)
        self.written.append(node)
        return self.variables([node])

    def variables(self, nodes: Sequence[Node]) -> _Sum:
        numbers = self.numbers
        return {frozenset([numbers.setdefault(node, len(numbers))]): None for node in nodes}


def _combine(sign: str, left: _Sum, right: _Sum) -> _Sum:
    if sign == "/":
        return left | _products([frozenset().union(*left)], right)
    if sign == "%in%":
        return _products(left, {frozenset().union(*right): None})
    return _products(left, right) if sign == ":" else left | right | _products(left, right)


def _power(base: _Sum, exponent: Node) -> _Sum:
    order = exponent.value if isinstance(exponent, Literal) else None
    if not isinstance(order, float) or not order.is_integer() or order < 1:
        raise InputError(
            f"In a formula ^ gives interactions up to a whole order, which {spell(exponent)} is "
            "not. Put a power inside I(), as in I(x^0.5)."
        )
    terms = base
    for _ in range(min(int(order), len(base)) - 1):
        terms = _products(base, terms)
    return terms


def _products(left: Iterable[frozenset[int]], right: _Sum) -> _Sum:
    terms: _Sum = {}
    for one in left:
        terms.update(dict.fromkeys(one | other for other in right))
        if len(terms) > MOST_MADE_COLUMNS:
            raise too_many_columns("its interactions alone are more")
    return terms
