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

_CONSTANTS = {
    **dict.fromkeys(["TRUE", "T", "True"], Literal(True, "TRUE")),
    **dict.fromkeys(["FALSE", "F", "False"], Literal(False, "FALSE")),
    "pi": Literal(np.pi, "pi"),
}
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
    return _parsed(text, tuple([name for name in _CONSTANTS if name in columns]))


@lru_cache(maxsize=128)  # a loop fits one formula many times
def _parsed(text: str, columns: tuple[str, ...]) -> Node:
    parser = _Parser(text, columns)
    tree = parser.expression(0)
    parser.expect("")
    return tree


class _Parser:
    """Precedence climbing."""

    def __init__(self, text: str, columns: Container[str]) -> None:
        self.text, self.columns = text, columns
        self.tokens = [token for token in _TOKEN.finditer(text) if token.lastgroup]
        self.at = 0

    def peek(self, ahead: int = 0) -> str:
        at = self.at + ahead
        return self.tokens[at].group() if at < len(self.tokens) else ""

    def expect(self, sign: str) -> None:
        if self.peek() != sign:
            raise self.unexpected()
        self.at += 1

    def unexpected(self) -> InputError:
        if not self.peek():
            return InputError(f"The formula ends too soon, after {self.text[-40:]!r}.")
        start = self.tokens[self.at].start()
        return InputError(
            f"The formula has an unexpected {self.peek()!r} at character {start + 1}, after "
            f"{self.text[max(0, start - 40) : start]!r}. Join terms with +, and put a name with "
            "spaces or signs in backticks: `unit price`."
        )

    def expression(self, floor: int) -> Node:
        left = self.operand()
        while _BINARY.get(sign := "^" if self.peek() == "**" else self.peek(), 0) > floor:
            self.at += 1
            left = Call(sign, (left, self.expression(_BINARY[sign] - (sign == "^"))))
        return left

    def operand(self) -> Node:
        word = self.peek()
        kind = self.tokens[self.at].lastgroup if word else "sign"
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
            return _number(float(word.removesuffix("L")))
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
        self.expect("(")
        args: list[Node] = []
        keywords: list[tuple[str, Node]] = []
        while self.peek() != ")":
            if args or keywords:
                self.expect(",")
            if self.peek(1) == "=":
                keyword = self.peek()
                self.at += 2
                keywords.append((keyword, self.expression(0)))
            else:
                args.append(self.expression(0))
        self.expect(")")
        return Call(function, tuple(args), tuple(keywords))


def _number(value: float) -> Literal:
    """R writes a number in the shorter of its two forms."""
    fixed = np.format_float_positional(value, trim="-")
    return Literal(value, min(fixed, np.format_float_scientific(value, trim="-"), key=len))


def spell(node: Node) -> str:
    """The text that R writes for a tree."""
    if isinstance(node, str):
        return spell_name(node)
    if isinstance(node, Literal):
        return node.text
    sign, parts = node.function, [spell(arg) for arg in node.args]
    if sign in _BINARY and len(parts) == 2:
        return (sign if sign in _UNSPACED else f" {sign} ").join(parts)
    if sign in _UNARY or node == DOT:
        return sign + "".join(parts)
    parts += [f"{keyword} = {spell(value)}" for keyword, value in node.keywords]
    return f"{sign.removesuffix('(')}({', '.join(parts)})"


def walk(node: Node) -> Iterator[Node]:
    """A node and all below it, from left to right."""
    waiting = [node]
    while waiting:
        yield (node := waiting.pop())
        if isinstance(node, Call):
            waiting.extend(reversed(node.children))


def columns_of(node: Node) -> list[str]:
    return [node] if isinstance(node, str) else [n for n in walk(node) if isinstance(n, str)]


def bare(node: Node) -> Node:
    """A node without the I() and the brackets around it."""
    while isinstance(node, Call) and node.function in ("I", "(") and len(node.args) == 1:
        node = node.args[0]
    return node
