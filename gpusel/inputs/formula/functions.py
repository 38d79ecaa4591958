"""The functions and operators that a formula may use. Nothing else can be called.

A value is a column of numbers, Labels, a constant, or a tuple of constants.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from gpusel.errors import InputError, listed
from gpusel.inputs.formula.bases import MOST_KNOTS, BSpline, NaturalSpline, Polynomial
from gpusel.inputs.frames.table import MISSING, Labels, check_code


def as_numbers(value: Any) -> Any:
    """TRUE and FALSE count as 1 and 0. No other category is a number."""
    if isinstance(value, Labels) and value.is_logical:
        return value.truth_values()
    if isinstance(value, Labels):
        raise InputError(f"numbers are needed, not categories such as {listed(value.levels, 3)}.")
    if any(isinstance(item, str) for item in (value if isinstance(value, tuple) else [value])):
        raise InputError(f"numbers are needed, not the text {value!r}.")
    return float(value) if isinstance(value, bool) else value


def _numeric(function: Callable[..., Any]) -> Callable[..., Any]:
    def apply(*args: Any, **keywords: Any) -> Any:
        keywords = {key: as_numbers(value) for key, value in keywords.items()}
        result = function(*map(as_numbers, args), **keywords)
        if not isinstance(result, np.ndarray) or any(map(is_column, (*args, *keywords.values()))):
            return result
        return tuple(result.tolist()) if result.ndim else float(result)

    return apply


def _never_flushed(ufunc: np.ufunc) -> Callable[[Any, Any], Any]:
    """A result that underflows is kept off 0, so that `reduction.lost_terms` can see it."""

    def apply(left: Any, right: Any) -> Any:
        with np.errstate(under="raise"), suppress(FloatingPointError):
            return ufunc(left, right)
        result = ufunc(left, right)
        flushed = (result == 0) & (left != 0) & (right != 0)
        return np.where(flushed, np.copysign(np.finfo(float).tiny, result), result)[()]

    return apply


multiply = _never_flushed(np.multiply)


def is_column(value: Any) -> bool:
    return isinstance(value, np.ndarray | Labels)


def _unary(ufunc: np.ufunc) -> Callable[[Any], Any]:
    return lambda x: ufunc(x)  # a ufunc would take a second argument as the place to write to


def _logical(test: Callable[..., Any]) -> Callable[..., Labels]:
    def apply(*args: Any) -> Labels:
        numbers = [as_numbers(arg) for arg in args]
        if any(np.isnan(values).any() for values in numbers):
            raise InputError("a value to compare is not a number.")
        return Labels.of_truths(test(*numbers))

    return apply


def _among(x: Any, values: Any) -> Labels:
    wanted = Labels.of_constants(values)
    return Labels.of_truths(Labels.of(x).match(wanted.levels, wanted.numeric) >= 0)


def _equal(left: Any, right: Any) -> Labels:
    left, right = (left, right) if is_column(left) else (right, left)
    # A filled gap is a level of its own, which is neither TRUE nor FALSE.
    names_level = isinstance(right, str) or (isinstance(right, bool) and isinstance(left, Labels))
    if names_level or (isinstance(left, Labels) and not left.is_logical):
        if not isinstance(right, Labels):
            return _among(left, right)
        sides = (np.array(side.levels, object)[side.codes] for side in (left, right))
        return Labels.of_truths(np.equal(*sides))
    if isinstance(right, float):
        check_code(right)
    return _logical(np.equal)(left, right)


def _factor(x: Any, levels: Any = None) -> Labels:
    labels = Labels.of(x)
    if levels is None:
        return labels
    wanted = Labels.of_constants(levels)
    if MISSING in labels.levels and MISSING not in wanted.levels:  # the gaps have been filled
        wanted = replace(wanted, levels=(*wanted.levels, MISSING))
    codes = labels.match(wanted.levels, wanted.numeric)
    if (codes < 0).any():
        raise InputError(f"the levels lack {labels.levels[labels.codes[codes.argmin()]]!r}.")
    if len(np.unique(codes)) < np.count_nonzero(labels.counts()):
        raise InputError('as numbers, the levels cannot tell all codes apart. Quote them: "1.10".')
    return Labels(codes, wanted.levels, declared=True, numeric=wanted.numeric)


def _sequence(first: float, last: float) -> tuple[float, ...]:
    if abs(last - first) > MOST_KNOTS:
        raise InputError(f"a sequence can have at most {MOST_KNOTS:,} steps.")
    step = 1.0 if last >= first else -1.0
    return tuple(first + step * i for i in range(int(abs(last - first)) + 1))


def _concatenate(*items: Any) -> tuple[Any, ...]:
    if any(map(is_column, items)):
        raise InputError("c() takes constants, not columns.")
    return tuple(part for item in items for part in (item if isinstance(item, tuple) else [item]))


class _Summary:
    """A constant that is learned from the rows, so that new rows get the same one."""

    def __init__(self, value: Any) -> None:
        self.value = tuple(value.tolist()) if np.ndim(value) else float(value)

    def __call__(self, x: np.ndarray) -> Any:
        return self.value


class _Scale:
    def __init__(self, x: np.ndarray, center: Any = True, scale: Any = True) -> None:
        self.centre = x.mean() if center is True else float(center)
        spread = np.hypot.reduce(x - self.centre) / np.sqrt(max(len(x) - 1, 1))
        self.unit = (spread if scale is True else float(scale)) or 1.0

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return (x - self.centre) / self.unit


def _summary(statistic: Callable[[np.ndarray], Any]) -> Callable[..., _Summary]:
    return lambda x, *, na_rm=True: _Summary(statistic(x))


_ELEMENTWISE = ["abs", "sqrt", "exp", "expm1", "log2", "log10", "log1p", "sign", "floor", "trunc"]
_ELEMENTWISE += ["sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan", "asinh"]
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    **{name: _unary(getattr(np, name)) for name in _ELEMENTWISE},
    "+": lambda *sides: np.add(*sides) if len(sides) == 2 else sides[0],
    "-": lambda *sides: np.subtract(*sides) if len(sides) == 2 else np.negative(*sides),
    "*": multiply,
    "/": np.divide,
    "^": _never_flushed(np.power),
    "%%": np.mod,
    "%/%": np.floor_divide,
    ":": _sequence,
    "log": lambda x, base=np.e: np.log(x) / np.log(base),
    "ceiling": _unary(np.ceil),
    "round": lambda x, digits=0: np.round(x, int(digits)),
    "pmin": lambda x, y: np.minimum(x, y),
    "pmax": lambda x, y: np.maximum(x, y),
    "ifelse": lambda test, yes, no: np.where(test, yes, no),
    "as.numeric": lambda x: x,
    "as.integer": _unary(np.trunc),
}

DECLARATIONS: dict[str, Callable[..., Labels]] = {
    "factor": _factor,
    "as.factor": lambda x: Labels.of(x),
    "relevel": lambda x, ref: Labels.of(x),  # the order is settled once all levels are known
}
"""They say that a column holds categories."""

TESTS: dict[str, Callable[..., Labels]] = {
    "<": _logical(np.less),
    "<=": _logical(np.less_equal),
    ">": _logical(np.greater),
    ">=": _logical(np.greater_equal),
    "&": _logical(np.logical_and),
    "|": _logical(np.logical_or),
    "!": _logical(np.logical_not),
    "==": _equal,
    "!=": lambda left, right: _logical(np.logical_not)(_equal(left, right)),
    "%in%": _among,
}

FUNCTIONS = {name: _numeric(function) for name, function in _ARITHMETIC.items()}
FUNCTIONS |= DECLARATIONS | TESTS
FUNCTIONS.update({"(": lambda x: x, "I": lambda x: x})
FUNCTIONS["c"] = _concatenate

BASES: dict[str, Callable[..., Any]] = {"poly": Polynomial, "bs": BSpline, "ns": NaturalSpline}
"""They give several columns."""

LEARNERS: dict[str, Any] = {
    **BASES,
    "scale": _Scale,
    "mean": _summary(np.mean),
    "median": _summary(np.median),
    "min": _summary(np.min),
    "max": _summary(np.max),
    "sd": _summary(lambda x: np.std(x, ddof=1)),
    "quantile": lambda x, probs, *, na_rm=True: _Summary(np.quantile(x, probs)),
}
"""They see the rows once, and give a function of a call's columns that pickles."""
