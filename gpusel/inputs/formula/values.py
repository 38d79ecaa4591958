"""The values that a formula computes with, and the tests that compare them."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from gpusel.errors import InputError, listed
from gpusel.inputs.frames.table import Labels, check_code, gaps_of

Constant: TypeAlias = float | bool | str
Value: TypeAlias = np.ndarray | Labels | Constant | tuple[Constant, ...]
"""A column of numbers, (rows,); a column of categories or truths; one constant; or several."""


def is_column(value: Value) -> bool:
    """Whether a value has an entry for each row, and so is no constant."""
    return isinstance(value, np.ndarray | Labels)


def as_numbers(value: Value) -> Any:
    """A value as numbers: an array, a float or a tuple.

    TRUE and FALSE count as 1 and 0. Any other category, and text, is refused.
    """
    if isinstance(value, Labels):
        if value.is_logical:
            return value.truth_values()
        raise InputError(f"numbers are needed, not categories such as {listed(value.levels, 3)}.")
    items = value if isinstance(value, tuple) else (value,)
    if any(isinstance(item, str) for item in items):
        raise InputError(f"numbers are needed, not the text {value!r}.")
    return float(value) if isinstance(value, bool) else value


# As in R, a test of a missing or undefined number is itself missing: its code is -1.


def comparison(test: np.ufunc) -> Callable[[Value, Value], Labels]:
    """A NumPy test of two numbers, as a formula's operator."""

    def compare(left: Value, right: Value) -> Labels:
        """The test in each row, which is missing where either side is."""
        first = as_numbers(left)
        second = as_numbers(right)
        return _truths(test(first, second), unknown=np.isnan(first) | np.isnan(second))

    return compare


def negation(value: Value) -> Labels:
    """R's !, which is missing where its operand is."""
    numbers = as_numbers(value)
    return _truths(np.logical_not(numbers), unknown=np.isnan(numbers))


def conjunction(left: Value, right: Value) -> Labels:
    """R's &. It is false if either side is, even if the other is missing."""
    first = as_numbers(left)
    second = as_numbers(right)
    holds = np.logical_and(first, second)  # NaN counts as true here
    return _truths(holds, unknown=holds & (np.isnan(first) | np.isnan(second)))


def disjunction(left: Value, right: Value) -> Labels:
    """R's |. By De Morgan's law, it is true if either side is, even if the other is missing."""
    return negation(conjunction(negation(left), negation(right)))


def among(x: Value, constants: Value) -> Labels:
    """R's %in%: for each row, whether x is one of the constants."""
    wanted = Labels.of_constants(constants)
    # `match` gives each row's position among the constants, or -1 if it is none of them.
    return Labels.of_truths(Labels.of(x).match(wanted.levels, wanted.numeric) >= 0)


def equal(left: Value, right: Value) -> Labels:
    """R's ==, which compares categories by their levels' names, and numbers by value."""
    column, other = (left, right) if is_column(left) else (right, left)
    holds_categories = isinstance(column, Labels) and not column.is_logical
    # A filled gap is a level of its own, which is neither TRUE nor FALSE.
    names_level = isinstance(other, str) or (isinstance(other, bool) and isinstance(column, Labels))
    if not holds_categories and not names_level:
        if isinstance(other, float):
            check_code(other)
        return comparison(np.equal)(column, other)
    labels = Labels.of(column)
    if isinstance(other, Labels):
        same = labels.codes_among(other.levels) == other.codes
        return _truths(same, unknown=gaps_of(labels) | gaps_of(other))
    # What is left is a column of categories against a constant, which names a level.
    return _truths(among(labels, other).codes, unknown=gaps_of(labels))


def unequal(left: Value, right: Value) -> Labels:
    """R's !=."""
    return negation(equal(left, right))


def _truths(holds: np.ndarray, unknown: np.ndarray) -> Labels:
    """A test's result as Labels: TRUE where it `holds`, but missing where it is `unknown`."""
    # -1 is the code of a missing cell.
    return Labels.of_truths(np.where(unknown, -1, holds) if np.any(unknown) else holds)
