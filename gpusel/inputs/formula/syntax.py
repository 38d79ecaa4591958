"""Formulas as trees, read and written in R's spelling.

No part of a formula is run as Python, where names and operators mean other things than in R.
In these trees a column's name is only ever a key to look up.
"""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from gpusel.errors import InputError
from gpusel.inputs.quoting import escaped, spell_name, unescaped


@dataclass(frozen=True)
class Literal:
    """A constant, and how R writes it."""

    value: float | bool | str
    text: str


@dataclass(frozen=True)
class Call:
    """A function, an operator, or "(" for brackets."""

    function: str
    args: tuple["Node", ...] = ()
    keywords: tuple[tuple[str, "Node"], ...] = ()

    @property
    def children(self) -> tuple["Node", ...]:
        """The call's arguments: the positional ones, and then the values of its keywords."""
        return (*self.args, *(value for _, value in self.keywords))


Node: TypeAlias = str | Literal | Call
"""A string is a column's name."""

DOT = Call(".")

# How tightly each operator binds, as in R's ?Syntax.
_BINARY = {
    "~": 1,
    "|": 2,
    "&": 3,
    **dict.fromkeys(["<", "<=", ">", ">=", "==", "!="], 5),
    **dict.fromkeys(["+", "-"], 6),
    **dict.fromkeys(["*", "/"], 7),
    **dict.fromkeys(["%%", "%/%", "%in%"], 8),
    ":": 9,
    "^": 11,
}
_UNARY = {"~": 1, "!": 4, "+": 10, "-": 10}
_UNSPACED = ("^", ":", "/", "%%", "%/%")
_END = ""
"""What the parser sees after the last token."""

_CONSTANTS = {
    **dict.fromkeys(["TRUE", "T", "True"], Literal(True, "TRUE")),
    **dict.fromkeys(["FALSE", "F", "False"], Literal(False, "FALSE")),
    "pi": Literal(np.pi, "pi"),
    "Inf": Literal(np.inf, "Inf"),
}
# A package's prefix, such as splines::, is in no group, and so is passed over.
_TOKEN = re.compile(
    r"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?L?)
      | (?:base|stats|splines)::
      | (?P<name>(?:[\w.]|[^\x00-\x7f\s])+)
      | (?P<quoted>`(?:[^`\\]|\\.)*`)
      | (?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
      | (?P<sign>%(?:in|/)?%|[<>=!]=|\*\*|\S)""",
    re.VERBOSE | re.DOTALL,
)


def parse(text: str, columns: Container[str] = ()) -> Node:
    """The tree of a formula or an expression. A name among `columns` is never a constant."""
    # Only the columns that are named like constants matter, and they make a small key for the
    # cache.
    like_constants = tuple([name for name in _CONSTANTS if name in columns])
    return _parsed(text, like_constants)


@lru_cache(maxsize=128)  # a loop fits one formula many times
def _parsed(text: str, columns: tuple[str, ...]) -> Node:
    """The tree of the whole text, in which the names `columns`, such as T, are no constants."""
    parser = _Parser(text, columns)
    # Every operator binds more tightly than 0, so this reads as far as it can.
    tree = parser.expression(0)
    parser.expect(_END)
    return tree


class _Parser:
    """It reads the tokens from left to right, by the method of precedence climbing."""

    def __init__(self, text: str, columns: Container[str]) -> None:
        """Cut the text into tokens. A name among `columns` is never read as a constant."""
        self.text = text
        self.columns = columns
        # A match in no named group is a package's prefix, such as splines::, and is dropped.
        self.tokens = [token for token in _TOKEN.finditer(text) if token.lastgroup]
        self.at = 0
        """The position of the next token."""

    def peek(self, ahead: int = 0) -> str:
        """The text of the next token, or of the one so many `ahead` of it, without taking it."""
        at = self.at + ahead
        return self.tokens[at].group() if at < len(self.tokens) else _END

    def expect(self, sign: str) -> None:
        """Take the next token, and refuse the formula unless it is `sign`."""
        if self.peek() != sign:
            raise self.unexpected()
        self.at += 1

    def unexpected(self) -> InputError:
        """The error that says that the next token, or the end, does not belong here."""
        if self.peek() == _END:
            # Both messages quote up to 40 characters, to show the place.
            return InputError(f"The formula ends too soon, after {self.text[-40:]!r}.")
        start = self.tokens[self.at].start()
        return InputError(
            f"The formula has an unexpected {self.peek()!r} at character {start + 1}, after "
            f"{self.text[max(0, start - 40) : start]!r}. Join terms with +, and put a name with "
            "spaces or signs in backticks: `unit price`."
        )

    def expression(self, floor: int) -> Node:
        """An operand, and all the operators after it that bind more tightly than `floor`."""
        left = self.operand()
        while True:
            sign = "^" if self.peek() == "**" else self.peek()
            # A token that is no operator gets 0, and so ends the expression.
            tightness = _BINARY.get(sign, 0)
            if tightness <= floor:
                return left
            self.at += 1
            # ^ alone groups from the right: a^b^c is a^(b^c).
            right = self.expression(tightness - 1 if sign == "^" else tightness)
            left = Call(sign, (left, right))

    def operand(self) -> Node:
        """A name, a constant, a call, or an expression in brackets or after a sign."""
        word = self.peek()
        kind = "sign" if word == _END else self.tokens[self.at].lastgroup
        if kind == "sign" and word not in _UNARY and word != "(":
            raise self.unexpected()
        self.at += 1
        if word == "(":
            inner = self.expression(0)
            self.expect(")")
            return Call("(", (inner,))
        if kind == "sign":
            return Call(word, (self.expression(_UNARY[word]),))
        if kind == "number":
            # R marks an integer with an L, as in 3L.
            return number_literal(float(word.removesuffix("L")))
        if kind == "text":
            return Literal(unescaped(word), escaped(unescaped(word), '"'))
        if kind == "quoted":
            return unescaped(word)
        if self.peek() == "(":
            return self.call(word)
        if word == ".":
            return DOT
        return word if word in self.columns else _CONSTANTS.get(word, word)

    def call(self, function: str) -> Call:
        """Read the arguments in brackets that follow the name `function`."""
        self.expect("(")
        args: list[Node] = []
        keywords: list[tuple[str, Node]] = []
        while self.peek() != ")":
            if args or keywords:
                self.expect(",")
            if self.peek(1) == "=":
                keyword = self.peek()
                # Step past the keyword and its = sign.
                self.at += 2
                keywords.append((keyword, self.expression(0)))
            else:
                args.append(self.expression(0))
        self.expect(")")
        return Call(function, tuple(args), tuple(keywords))


def number_literal(value: float) -> Literal:
    """A number as a Literal, spelled as R would: in the shorter of fixed and scientific form."""
    fixed = np.format_float_positional(value, trim="-")
    scientific = np.format_float_scientific(value, trim="-")
    return Literal(value, min(fixed, scientific, key=len))


def positive_integer(node: Node | None) -> int | None:
    """The value of a constant that is a whole number from 1 up, and None for anything else."""
    value = node.value if isinstance(node, Literal) else None
    return int(value) if isinstance(value, float) and value.is_integer() and value >= 1 else None


def spell(node: Node) -> str:
    """The text that R writes for a tree."""
    if isinstance(node, str):
        return spell_name(node)
    if isinstance(node, Literal):
        return node.text
    sign = node.function
    parts = [spell(arg) for arg in node.args]
    if sign in _BINARY and len(parts) == 2:
        separator = sign if sign in _UNSPACED else f" {sign} "
        return separator.join(parts)
    if sign in _UNARY or node == DOT:
        return sign + "".join(parts)
    parts += [f"{keyword} = {spell(value)}" for keyword, value in node.keywords]
    function = "" if sign == "(" else sign
    return f"{function}({', '.join(parts)})"


def is_operation(node: Node) -> bool:
    """Whether it is written with an operator, as a - 5 and -a are."""
    return isinstance(node, Call) and (node.function in _BINARY or node.function in _UNARY)


def walk(node: Node) -> Iterator[Node]:
    """A node and all below it, from left to right."""
    waiting = [node]
    while waiting:
        node = waiting.pop()
        yield node
        if isinstance(node, Call):
            # Reversed, so that the leftmost child is the next to be popped.
            waiting.extend(reversed(node.children))


def columns_of(node: Node) -> list[str]:
    """The names of the columns that an expression reads, with any repeats."""
    if isinstance(node, str):
        return [node]
    return [part for part in walk(node) if isinstance(part, str)]


def bare(node: Node) -> Node:
    """A node without the I() and the brackets around it."""
    while isinstance(node, Call) and node.function in ("I", "(") and len(node.args) == 1:
        node = node.args[0]
    return node
