"""The exceptions and warnings that users meet, and the checks that every layer shares."""

from collections.abc import Iterable, Sequence
from importlib import import_module
from numbers import Integral, Real
from types import ModuleType
from typing import Any

from gpusel.advice import Message, keyword


class InputError(ValueError):
    """Bad input. The message names the column, row or argument, and what to do about it."""

    def __init__(self, *args: object, names_gaps: bool = False) -> None:
        """`names_gaps` says that the message already names the columns with missing cells."""
        super().__init__(*args)
        self.names_gaps = names_gaps


class UnusableColumn(InputError):
    """One column is at fault. `as_factor` says that it could be used as categories."""

    def __init__(self, column: str, reason: str, as_factor: bool = False) -> None:
        super().__init__(column, reason, as_factor)
        self.column = column
        self.reason = reason
        self.as_factor = as_factor

    def __str__(self) -> str:
        return str(message_of(self))


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a search. `selection` holds the best models found until then."""

    def __init__(self, selection: Any) -> None:
        super().__init__("the search was interrupted; `selection` holds the best models found")
        self.selection = selection


class TimeLimitWarning(UserWarning):
    """A search reached its time limit, so its models are not proved to be the best."""


def message_of(raised: BaseException) -> Message:
    """What an error or a warning says, with the advice that `str` would turn into plain text."""
    if isinstance(raised, UnusableColumn):
        return Message(f"Column {raised.column!r} ", raised.reason)
    if len(raised.args) == 1 and isinstance(raised.args[0], Message):
        return raised.args[0]
    return Message(str(raised))


def rows_not_saved(purpose: str) -> InputError:
    """The error for something that a result cannot do, since it was saved without its rows."""
    return InputError(
        f"The rows are needed for {purpose}, but this result was saved without them. Save it "
        "with " + keyword("rows", True) + "."
    )


def listed(names: Iterable[Any], most: int = 8) -> str:
    """Some names for a message, quoted and with commas. Past the first `most`, they are counted."""
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggest(name: str, names: Sequence[str], most: int = 8) -> str:
    """A sentence of advice for a `name` that is not among `names`.

    It offers the one that was probably meant or, if none is close, lists up to `most` of them.
    """
    from difflib import get_close_matches

    close = [other for other in names if other.casefold().strip() == name.casefold().strip()]
    close = close or get_close_matches(name, names, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from {listed(names, most)}."


def whole_number(name: str, value: Any, least: int) -> int:
    """The `value` of the argument `name` as an int of at least `least`, or else an InputError.

    3.0 passes, since that is how R writes 3.
    """
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not whole or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def real_number(name: str, value: Any, *, zero: bool = False) -> float:
    """The `value` of the argument `name` as a finite, positive float, or else an InputError.

    With `zero`, 0 passes too.
    """
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if 0 < number < float("inf") or (zero and number == 0):
            return number
    kind = "a number of at least 0" if zero else "a positive number"
    raise InputError(f"{name} must be {kind}, not {value!r}.")


def true_or_false(name: str, value: Any) -> bool:
    """The `value` of the argument `name` as a bool, or else an InputError.

    NumPy's booleans pass, and so do 0 and 1.
    """
    if getattr(value, "ndim", 0) or value not in (True, False):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def optional(module: str, extra: str) -> ModuleType:
    """Import an optional library, or raise an error that names the `extra` that installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {module}. Install gpusel's extra '{extra}': in a checkout, "
            f'pip install ".[{extra}]"',
            name=error.name,
        ) from error
