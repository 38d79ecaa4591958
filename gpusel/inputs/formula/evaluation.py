"""A formula's variables, computed on the rows of a Table."""

from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from gpusel.errors import InputError, listed
from gpusel.inputs.formula.functions import (
    BASES,
    DECLARATIONS,
    FUNCTIONS,
    LEARNERS,
    TESTS,
    as_numbers,
    is_column,
)
from gpusel.inputs.formula.syntax import DOT, Call, Literal, Node, bare, columns_of, spell, walk
from gpusel.inputs.frames.table import Argument, Labels, Table, codes_key

Learned = dict[Call, Any]
"""For each call of a learner, what it made of the rows."""

_OTHER_SPELLINGS = {"C": "factor", "ordered": "factor", "cr": "ns", "s": "ns", "ln": "log"}


class Evaluator:
    """It fills `learned` with what is not there yet. The table has no missing cells."""

    def __init__(self, table: Table, learned: Learned) -> None:
        self.table, self.learned = table, learned

    def numbers(self, node: Node | Argument) -> np.ndarray:
        """A variable's finite values: a column, or several."""
        if isinstance(node, Argument):
            return self.table.columns[node]  # type: ignore[return-value]
        value = self.value(node)
        if isinstance(node, str) and isinstance(value, np.ndarray):
            return value
        with _blaming(node):
            value = as_numbers(value)
            if not is_column(value):
                raise InputError("it is a constant, but needs a value for each row.")
        self.check_finite(value, [node])
        return value

    def check_finite(self, values: np.ndarray, variables: Sequence[Node]) -> None:
        """`values` are the product of the variables."""
        finite = np.isfinite(values)
        if finite.all():
            return
        row = int(finite.reshape(len(values), -1).all(axis=1).argmin())
        name = ":".join(map(spell, variables))
        cells = {c: self.table.columns[c] for node in variables for c in columns_of(node)}
        inputs = [f"{c} is {v[row]:g}" for c, v in cells.items() if isinstance(v, np.ndarray)]
        raise InputError(
            f"{name} is infinite or undefined in {self.table.row_name(row)}, where "
            f"{' and '.join(inputs) or 'it has no value'}. Change the formula, or remove the row."
        )

    def value(self, node: Node) -> Any:
        if isinstance(node, str):
            column = self.table.columns[node]
            return column if isinstance(column, Labels) else np.asarray(column, np.float64)
        if isinstance(node, Literal):
            return node.value
        if node.function not in LEARNERS:
            read = self._codes if _takes_codes(node) else self.value
            return self._call(node, FUNCTIONS[node.function], read)
        function = self.learn(node)
        values = filter(is_column, [self.value(child) for child in node.children])
        with _blaming(node):
            return function(*map(as_numbers, values))

    def learn(self, node: Call) -> Any:
        if node not in self.learned:
            self.learned[node] = self._call(node, LEARNERS[node.function], self._checked)
        return self.learned[node]

    def _codes(self, node: Node) -> Any:
        written = self.table.columns.get(codes_key(node)) if isinstance(node, str) else None
        return self.value(node) if written is None else written

    def _checked(self, node: Node) -> Any:
        value = self.value(node)
        return self.numbers(node) if is_column(value) else value

    def _call(self, node: Call, function: Callable[..., Any], read: Callable[[Node], Any]) -> Any:
        args = [read(arg) for arg in node.args]
        keywords = {key.lower().replace(".", "_"): read(value) for key, value in node.keywords}
        with _blaming(node):
            return function(*args, **keywords)


@contextmanager
def _blaming(node: Node) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):  # what is not finite is refused afterwards, with its row
            yield
    except InputError as error:
        raise InputError(f"In {spell(node)}: {error}") from None
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"{spell(node)} has arguments that {node.function if isinstance(node, Call) else 'it'}"
            " does not take. Check their number, names and kinds."
        ) from error


def check_calls(variable: Node, *, basis: bool = True) -> None:
    """Refuse a variable that calls what a formula may not."""
    for node in walk(variable):
        if not isinstance(node, Call):
            continue
        if node == DOT:
            raise InputError(f"{spell(variable)} has a dot in a call. Name the columns instead.")
        if node.function in BASES and (node is not variable or not basis):
            raise InputError(f"{spell(node)} gives several columns, so it can only be a term.")
        if node.function not in FUNCTIONS and node.function not in LEARNERS:
            raise _unknown_function(node.function)
    if not columns_of(variable):
        raise InputError(f"{spell(variable)} uses no column, so it cannot be a variable.")


def _unknown_function(name: str) -> InputError:
    """A name that is merely close is no hint: lag and logit are not misspellings of log."""
    known = sorted(other for other in (*FUNCTIONS, *LEARNERS) if other[0].isalpha())
    meant = _OTHER_SPELLINGS.get(name, name.removeprefix("np.")).casefold()
    for other in known:
        if other.casefold() == meant:
            return InputError(f"A formula cannot call {name!r}. Did you mean {other!r}?")
    return InputError(
        f"A formula cannot call {name!r}. Compute its values first, and add them to the data as a "
        f"column. A formula can call {listed(known, len(known))}."
    )


def learns(variable: Node) -> bool:
    """Whether its value in one row depends on the other rows."""
    return any(isinstance(node, Call) and node.function in LEARNERS for node in walk(variable))


def is_factor(variable: Node, categorical: Container[str]) -> bool:
    """`categorical` holds the columns that are read as Labels."""
    node = bare(variable)
    if isinstance(node, Call):
        return node.function in DECLARATIONS or node.function in TESTS
    return node in categorical


def declared_columns(variables: list[Node]) -> tuple[set[str], set[str]]:
    """The columns that are only ever used as categories, and those also used in another way."""
    nodes = [node for variable in variables for node in walk(variable)]
    calls = [node for node in nodes if isinstance(node, Call) and _takes_codes(node)]
    declared = Counter(child for call in calls for child in call.children)
    uses = Counter(node for node in nodes if isinstance(node, str) and node in declared)
    only = {name for name, count in uses.items() if declared[name] == count}
    return only, uses.keys() - only


def _takes_codes(node: Call) -> bool:
    return node.function in DECLARATIONS or _compares_text(node)


def _compares_text(node: Call) -> bool:
    return node.function in ("==", "!=", "%in%") and any(
        isinstance(part, Literal) and isinstance(part.value, str) for part in walk(node)
    )


def reference_level(variable: Node) -> Labels | None:
    """The level that `relevel` puts first."""
    node = bare(variable)
    if isinstance(node, Call) and node.function == "relevel":
        ref = node.children[-1]
        return Labels.of_constants(ref.value if isinstance(ref, Literal) else spell(ref))
    return None
