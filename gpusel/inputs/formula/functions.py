"""The functions and operators that a formula may use. Nothing else can be called."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from gpusel.errors import InputError
from gpusel.inputs.formula import values
from gpusel.inputs.formula.bands import cut
from gpusel.inputs.formula.bases import MOST_KNOTS, BSpline, NaturalSpline, Polynomial
from gpusel.inputs.formula.gaps import IS_NA
from gpusel.inputs.formula.values import Constant, Value, as_numbers, is_column
from gpusel.inputs.frames.table import MISSING, Labels, gaps_of


def _on_numbers(function: Callable[..., Any]) -> Callable[..., Value]:
    """Wrap a function of numbers so that it takes and gives a formula's Values.

    Truth values go in as 1 and 0. If no argument is a column, the result is a float or a tuple,
    since any array would be taken for a column.
    """

    def apply(*args: Value, **keywords: Value) -> Value:
        """Call the function on the Values as numbers, and keep a constant result a constant."""
        numbers = {key: as_numbers(value) for key, value in keywords.items()}
        result = function(*map(as_numbers, args), **numbers)
        has_column = any(map(is_column, (*args, *keywords.values())))
        if has_column or not isinstance(result, np.ndarray):
            return result
        return tuple(result.tolist()) if result.ndim else float(result)

    return apply


def _without_underflow(ufunc: np.ufunc) -> Callable[[Any, Any], Any]:
    """Wrap a product or a power so that an underflow gives the least normal float, and not 0.

    `reduction.lost_terms` can then tell a term that rounding has wiped out from a true zero.
    """

    def apply(left: Any, right: Any) -> Any:
        """Try the plain operation. Only after an underflow, find and replace the zeros."""
        with np.errstate(under="raise"), suppress(FloatingPointError):
            return ufunc(left, right)
        result = ufunc(left, right)
        underflowed = (result == 0) & (left != 0) & (right != 0)
        smallest = np.copysign(np.finfo(float).tiny, result)
        return np.where(underflowed, smallest, result)[()]  # [()] keeps a single number one

    return apply


multiply = _without_underflow(np.multiply)


def _unary(ufunc: np.ufunc) -> Callable[[Any], Any]:
    """Wrap a NumPy function so that a formula can give it only one argument."""
    return lambda x: ufunc(x)  # a ufunc would take a second argument as the place to write to


def _plus(*sides: Any) -> Any:
    """R's +, with two sides or with one."""
    return np.add(*sides) if len(sides) == 2 else sides[0]


def _minus(*sides: Any) -> Any:
    """R's -, which subtracts with two sides and negates with one."""
    return np.subtract(*sides) if len(sides) == 2 else np.negative(*sides)


def _ifelse(test: Any, yes: Any, no: Any) -> np.ndarray:
    """R's ifelse, which is missing where the test is."""
    return np.where(np.isnan(test), np.nan, np.where(test, yes, no))


def _factor(x: Value, levels: Value | None = None) -> Labels:
    """R's factor(x, levels): x as categories, with the `levels` in their order if they are given.

    A value that is not among them is refused, where R would make it missing.
    """
    labels = Labels.of(x)
    if levels is None:
        return labels
    wanted = Labels.of_constants(levels)
    if MISSING in labels.levels and MISSING not in wanted.levels:  # the gaps have been filled
        wanted = replace(wanted, levels=(*wanted.levels, MISSING))
    codes = labels.match(wanted.levels, wanted.numeric)
    unlisted = (codes < 0) & ~gaps_of(labels)
    if unlisted.any():
        level = labels.levels[labels.codes[unlisted.argmax()]]
        raise InputError(f"the levels lack {level!r}.")
    # Fewer different codes than before means that two spellings matched one level.
    if len(np.unique(codes)) < np.count_nonzero(labels.counts()):
        raise InputError('as numbers, the levels cannot tell all codes apart. Quote them: "1.10".')
    return Labels(codes, wanted.levels, declared=True, numeric=wanted.numeric)


def _cut(x: Value, *args: Any, **keywords: Any) -> Labels:
    """R's cut, for an x that is any of a formula's Values."""
    return cut(as_numbers(x), *args, **keywords)


def _sequence(first: float, last: float) -> tuple[float, ...]:
    """R's first:last."""
    if abs(last - first) > MOST_KNOTS:
        raise InputError(f"a sequence can have at most {MOST_KNOTS:,} steps.")
    step = 1.0 if last >= first else -1.0
    return tuple(first + step * i for i in range(int(abs(last - first)) + 1))


def _concatenate(*items: Value) -> tuple[Constant, ...]:
    """R's c()."""
    constants: list[Constant] = []
    for item in items:
        if isinstance(item, np.ndarray | Labels):
            raise InputError("c() takes constants, not columns.")
        constants.extend(item if isinstance(item, tuple) else [item])
    return tuple(constants)


class LearnedStatistic:
    """A constant that is learned from the rows, so that new rows get the same one."""

    def __init__(self, value: Any) -> None:
        """Keep NumPy's result as a formula's constant: a float, or a tuple of several."""
        self.value = tuple(value.tolist()) if np.ndim(value) else float(value)

    def __call__(self, x: np.ndarray) -> Value:
        """The learned constant, whatever the new rows x are."""
        return self.value


class LearnedScale:
    """R's scale(). Each of `center` and `scale` is a number, or says whether to learn one."""

    def __init__(
        self, x: np.ndarray, center: bool | float = True, scale: bool | float = True
    ) -> None:
        """Keep the centre and the unit. True learns one from x, and False leaves x as it is."""
        x = _present(x)
        self.centre = x.mean() if center is True else float(center)
        # hypot gives the length without squares, which could overflow.
        spread = np.hypot.reduce(x - self.centre) / np.sqrt(max(len(x) - 1, 1))
        unit = spread if scale is True else float(scale)
        # A unit of 0 comes from scale = FALSE or from a constant column. Neither is divided.
        self.unit = unit or 1.0

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """x less the learned centre, over the learned unit."""
        return (x - self.centre) / self.unit


def _present(x: np.ndarray) -> np.ndarray:
    """The values that are not missing, of which a statistic is taken.

    Gaps remain only in a column that is.na() tests.
    """
    gaps = np.isnan(x)
    return x[~gaps] if gaps.any() else x


def _summary(statistic: Callable[[np.ndarray], Any]) -> Callable[..., LearnedStatistic]:
    """The learner that keeps a `statistic` of a column. R's na.rm is accepted, and ignored."""
    return lambda x, *, na_rm=True: LearnedStatistic(statistic(_present(x)))


def _quantile(x: np.ndarray, probs: Any, *, na_rm: bool = True) -> LearnedStatistic:
    """The learner of R's quantile(x, probs). Gaps are left out, whatever `na_rm` says."""
    return LearnedStatistic(np.quantile(_present(x), probs))


# NumPy has these under R's names.
_ELEMENTWISE = ["abs", "sqrt", "exp", "expm1", "log2", "log10", "log1p", "sign", "floor", "trunc"]
_ELEMENTWISE += ["sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan", "asinh"]
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    **{name: _unary(getattr(np, name)) for name in _ELEMENTWISE},
    "+": _plus,
    "-": _minus,
    "*": multiply,
    "/": np.divide,
    "^": _without_underflow(np.power),
    "%%": np.mod,
    "%/%": np.floor_divide,
    ":": _sequence,
    "log": lambda x, base=np.e: np.log(x) / np.log(base),
    "ceiling": _unary(np.ceil),
    "round": lambda x, digits=0: np.round(x, int(digits)),
    "pmin": lambda x, y: np.minimum(x, y),
    "pmax": lambda x, y: np.maximum(x, y),
    "ifelse": _ifelse,
    "as.numeric": lambda x: x,
    "as.integer": _unary(np.trunc),
}

DECLARATIONS: dict[str, Callable[..., Labels]] = {
    "factor": _factor,
    "as.factor": lambda x: Labels.of(x),
    "relevel": lambda x, ref: Labels.of(x),  # the order is settled once all levels are known
}
"""They say that a column holds categories."""

MAKE_FACTORS: dict[str, Callable[..., Labels]] = {
    **DECLARATIONS,
    "cut": _cut,
    "<": values.comparison(np.less),
    "<=": values.comparison(np.less_equal),
    ">": values.comparison(np.greater),
    ">=": values.comparison(np.greater_equal),
    "&": values.conjunction,
    "|": values.disjunction,
    "!": values.negation,
    "==": values.equal,
    "!=": values.unequal,
    "%in%": values.among,
    IS_NA: lambda x: Labels.of_truths(gaps_of(x)),
}
"""They give categories, or true and false."""

FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: _on_numbers(function) for name, function in _ARITHMETIC.items()},
    **MAKE_FACTORS,
    "(": lambda x: x,
    "I": lambda x: x,
    "c": _concatenate,
}
"""Their value in a row depends on that row alone."""

BASES: dict[str, Callable[..., Any]] = {"poly": Polynomial, "bs": BSpline, "ns": NaturalSpline}
"""They give several columns."""

LEARNERS: dict[str, Any] = {
    **BASES,
    "scale": LearnedScale,
    "mean": _summary(np.mean),
    "median": _summary(np.median),
    "min": _summary(np.min),
    "max": _summary(np.max),
    "sd": _summary(lambda x: np.std(x, ddof=1)),
    "quantile": _quantile,
}
"""They see the rows once, and give a function of a call's columns that pickles."""
