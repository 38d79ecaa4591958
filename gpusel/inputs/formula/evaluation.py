"""A formula's variables, computed on the rows of a Table."""

from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from gpusel.errors import InputError, listed, message_of
from gpusel.inputs.formula.algebra import SURFACE
from gpusel.inputs.formula.functions import BASES, DECLARATIONS, FUNCTIONS, LEARNERS, MAKE_FACTORS
from gpusel.inputs.formula.gaps import IS_NA
from gpusel.inputs.formula.syntax import DOT, Call, Literal, Node, bare, columns_of, spell, walk
from gpusel.inputs.formula.values import Value, as_numbers, is_column
from gpusel.inputs.frames.table import Argument, Labels, Table, codes_key, gaps_key, gaps_of

Learned = dict[Call, Any]
"""For each call of a learner, what it made of the rows."""

_OTHER_SPELLINGS = {
    "C": "factor",
    "ordered": "factor",
    "cr": "ns",
    "s": "ns",
    "ln": "log",
    "isna": IS_NA,
    "isnan": IS_NA,
}


class Evaluator:
    """Computes a formula's variables on the rows of one table.

    A learner, such as a spline, takes what it knows from `learned`. If it is not there yet, it
    learns from this table and is added. The table has no missing cells, except in columns whose
    gaps the formula tests by is.na().
    """

    def __init__(self, table: Table, learned: Learned) -> None:
        self.table = table
        self.learned = learned

    def numbers(self, node: Node | Argument) -> np.ndarray:
        """A variable's finite values: (rows,), or for a spline or the like, (rows, columns)."""
        # An Argument is the key of values that the caller passed, which need no evaluation.
        if isinstance(node, Argument):
            return self.table.columns[node]  # type: ignore[return-value]
        value = self._evaluate(node)
        # A plain numeric column was already checked when the rows were screened.
        if isinstance(node, str) and isinstance(value, np.ndarray):
            return value
        with _blaming(node):
            numbers = as_numbers(value)
            if not is_column(numbers):
                raise InputError("it is a constant, but needs a value for each row.")
        self.check_finite(numbers, [node])
        return numbers

    def value(self, node: Node) -> Any:
        """A variable's Value: for a factor, Labels in which every row has a level."""
        value = self._evaluate(node)
        if isinstance(node, Call) and isinstance(value, Labels):
            undefined = gaps_of(value)
            if undefined.any():
                self._refuse_row(int(undefined.argmax()), [node])
        return value

    def check_finite(self, values: np.ndarray, variables: Sequence[Node]) -> None:
        """Refuse `values`, whose first axis is the rows, if one is infinite or NaN.

        They are the product of the `variables`, which the message names.
        """
        finite = np.isfinite(values)
        if not finite.all():
            finite_rows = finite.reshape(len(values), -1).all(axis=1)
            # argmin finds the first row that is not finite.
            self._refuse_row(int(finite_rows.argmin()), variables)

    def learn(self, node: Call) -> Callable[..., Value]:
        """The function that a learner such as ns(x, 3) becomes, with its knots or the like fixed.

        It is learned from this table's rows, unless `learned` already has it.
        """
        if node not in self.learned:
            self.learned[node] = self._call(node, LEARNERS[node.function], self._finite_value)
        return self.learned[node]

    def _refuse_row(self, row: int, variables: Sequence[Node]) -> NoReturn:
        """Raise the error for a row in which the product of the `variables` has no finite value.

        It quotes that row's numeric inputs, so that the user sees why.
        """
        names = dict.fromkeys(name for node in variables for name in columns_of(node))
        inputs = []
        for name in names:
            column = self.table.columns[name]
            if isinstance(column, np.ndarray):
                inputs.append(f"{name} is {column[row]:g}")
        raise InputError(
            f"{':'.join(map(spell, variables))} is infinite or undefined in "
            f"{self.table.row_name(row)}, where {' and '.join(inputs) or 'it has no value'}. "
            "Change the formula, or remove the row."
        )

    def _evaluate(self, node: Node) -> Value:
        """The value of a column, a constant or a call, without any check that it is finite.

        A learner gets only its arguments that are columns, since it has already kept the constants.
        is.na() is answered from before any gaps were filled.
        """
        if isinstance(node, str):
            column = self.table.columns[node]
            return column if isinstance(column, Labels) else np.asarray(column, np.float64)
        if isinstance(node, Literal):
            return node.value
        if node.function in LEARNERS:
            function = self.learn(node)
            arguments = [self._evaluate(child) for child in node.children]
            with _blaming(node):
                columns = [as_numbers(value) for value in arguments if is_column(value)]
                return function(*columns)
        if node.function == IS_NA:
            # `check_calls` has made sure that the one argument is a column's name.
            gaps_before_filling = self.table.columns.get(gaps_key(str(node.args[0])))
            if gaps_before_filling is not None:
                return gaps_before_filling
        read = self._codes if _takes_codes(node) else self._evaluate
        return self._call(node, FUNCTIONS[node.function], read)

    def _codes(self, node: Node) -> Value:
        """Evaluate an argument of a call that takes categories, such as factor(x).

        A column that is also used as numbers has its codes, as written, under another key, and
        those are taken.
        """
        written = self.table.columns.get(codes_key(node)) if isinstance(node, str) else None
        return self._evaluate(node) if written is None else written

    def _finite_value(self, node: Node) -> Value:
        """Evaluate a learner's argument: a column as finite numbers, and a constant as it is."""
        value = self._evaluate(node)
        return self.numbers(node) if is_column(value) else value

    def _call(self, node: Call, function: Callable[..., Any], read: Callable[[Node], Value]) -> Any:
        """Call `function` on the node's arguments, each of which `read` evaluates.

        Keywords get Python's spelling, so that R's Boundary.knots becomes boundary_knots.
        """
        args = [read(arg) for arg in node.args]
        keywords = {key.lower().replace(".", "_"): read(value) for key, value in node.keywords}
        with _blaming(node):
            return function(*args, **keywords)


@contextmanager
def _blaming(node: Node) -> Iterator[None]:
    """Make any error name the part of the formula in which it arose."""
    try:
        with np.errstate(all="ignore"):  # what is not finite is refused afterwards, with its row
            yield
    except InputError as error:
        raise InputError(f"In {spell(node)}: " + message_of(error)) from None
    except (TypeError, ValueError, AttributeError) as error:
        function = node.function if isinstance(node, Call) else "it"
        raise InputError(
            f"{spell(node)} has arguments that {function} does not take. Check their number, "
            "names and kinds."
        ) from error


def check_calls(variable: Node, *, is_term: bool = True) -> None:
    """Refuse a variable that calls what a formula may not, or that reads no column.

    `is_term` is False for a response or an offset, which can hold neither a spline nor is.na().
    """
    for node in walk(variable):
        if not isinstance(node, Call):
            continue
        if node == DOT:
            raise InputError(f"{spell(variable)} has a dot in a call. Name the columns instead.")
        # A call that gives several columns must be the whole variable, and not a part of it.
        stands_as_term = is_term and node is variable
        if node.function in (*BASES, SURFACE) and not stands_as_term:
            raise InputError(f"{spell(node)} gives several columns, so it can only be a term.")
        if node.function not in FUNCTIONS and node.function not in LEARNERS:
            raise _unknown_function(node.function)
        if node.function == IS_NA:
            _check_is_na(node, is_term)
    if not columns_of(variable):
        raise InputError(f"{spell(variable)} uses no column, so it cannot be a variable.")


def _check_is_na(call: Call, in_term: bool) -> None:
    """Refuse is.na() of anything but one column, or in a response or offset (not `in_term`)."""
    if call.keywords or len(call.args) != 1 or not isinstance(call.args[0], str):
        raise InputError(f"In {spell(call)}: give the name of one column, as in is.na(income).")
    if not in_term:
        raise InputError(
            f"{spell(call)} cannot be part of a response or an offset, whose missing cells drop "
            "their rows. Compute it first, and add it to the data as a column."
        )


def _unknown_function(name: str) -> InputError:
    """The error for a function that a formula cannot call, with R's name for it if known.

    A name that is merely close is no hint: lag and logit are not misspellings of log.
    """
    # The message lists the functions, but not the operators, such as + and %in%.
    known = sorted(other for other in (*FUNCTIONS, *LEARNERS, SURFACE) if other[0].isalpha())
    plain = name.removeprefix("np.")
    meant = _OTHER_SPELLINGS.get(plain, plain).casefold()
    for other in known:
        if other.casefold() == meant:
            return InputError(f"A formula cannot call {name!r}. Did you mean {other!r}?")
    return InputError(
        f"A formula cannot call {name!r}. Compute its values first, and add them to the data as a "
        f"column. A formula can call {listed(known, len(known))}."
    )


def learns(variable: Node) -> bool:
    """Whether a variable calls a learner, so that its value in one row depends on the others."""
    return any(isinstance(node, Call) and node.function in LEARNERS for node in walk(variable))


def is_factor(variable: Node, categorical: Container[str]) -> bool:
    """Whether a variable is categorical, as factor(x), cut(x, ...) and a test like x > 0 are.

    A plain column is so if it is among `categorical`, the columns that are read as Labels.
    """
    node = bare(variable)
    if isinstance(node, Call):
        return node.function in MAKE_FACTORS
    return node in categorical


def declared_columns(variables: list[Node]) -> tuple[set[str], set[str]]:
    """The columns that are only ever used as categories, and those also used in another way.

    A use as categories is one like factor(x) or x == "a". The first set is read as text, and the
    second both as text and as numbers. Columns that have no such use are in neither.
    """
    nodes = [node for variable in variables for node in walk(variable)]
    calls = [node for node in nodes if isinstance(node, Call) and _takes_codes(node)]
    uses_as_codes = Counter(child for call in calls for child in call.children)
    uses = Counter(node for node in nodes if isinstance(node, str) and node in uses_as_codes)
    # is.na() takes a column of either kind, so its uses are not counted.
    for node in nodes:
        if isinstance(node, Call) and node.function == IS_NA and node.args[0] in uses:
            uses[str(node.args[0])] -= 1
    only_codes = {name for name, count in uses.items() if uses_as_codes[name] == count}
    return only_codes, uses.keys() - only_codes


def _takes_codes(node: Call) -> bool:
    """Whether the call reads its columns as categories, in which 1.10 is not 1.1."""
    # DECLARATIONS has factor(), as.factor() and relevel().
    return node.function in DECLARATIONS or _compares_text(node)


def _compares_text(node: Call) -> bool:
    """Whether the call compares something with quoted text, as x == "01" does.

    A column in such a comparison must be read as it is written, since as a number its 01 could not
    be told from 1. Only tests of equality count: ==, != and R's %in%, as in x %in% c("a", "b").
    `node.function` is the operator's sign, and a Literal is a constant in the formula.
    """
    if node.function not in ("==", "!=", "%in%"):
        return False
    # `walk` visits all that is nested in the call, since the text may stand inside a c(...).
    return any(isinstance(part, Literal) and isinstance(part.value, str) for part in walk(node))


def reference_level(variable: Node) -> Labels | None:
    """The level that relevel(x, ref) puts first, as Labels; None for any other variable."""
    node = bare(variable)
    if isinstance(node, Call) and node.function == "relevel":
        # `ref` is the last argument, whether it is given by position or by keyword.
        ref = node.children[-1]
        return Labels.of_constants(ref.value if isinstance(ref, Literal) else spell(ref))
    return None
