"""The keywords that say how data becomes a Design."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpusel.backend import NUMPY, Backend
from gpusel.errors import InputError, true_or_false
from gpusel.inputs.frames.screening import Screen
from gpusel.inputs.frames.table import Key


def is_names(y: Any) -> bool:
    """Whether an argument names columns, and does not hold their values."""
    names = y if isinstance(y, list | tuple) else [y]
    return len(names) > 0 and all(isinstance(name, str) for name in names)


def as_label(given: Any) -> Any:
    """Turn a whole number into a column's name, since pandas numbers nameless columns."""
    return str(given) if isinstance(given, int | np.integer) else given


def as_names(given: Any) -> list[str]:
    """A list of names, from None, one name or several."""
    if given is None:
        return []
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return [str(name) for name in given] if several else [str(given)]


@dataclass
class DesignOptions:
    """How data is to become a Design. `gpusel.keywords` describes the fields that users give."""

    weights: Any = None
    offset: Any = None
    intercept: bool = True
    missing: str = "auto"
    factors: Any = None
    include: Any = None
    exclude: Any = None
    groups: Any = None
    hierarchy: bool = True
    conflicts: Any = None
    max_vif: float | None = None
    all_levels: bool = False
    """A column for every level of a factor, so that a penalty treats the levels alike."""
    many: bool = False
    """Whether there may be several responses: y's columns, a list of names, or cbind(a, b)."""
    backend: Backend = NUMPY
    threads: int | None = None
    reserve: Any = None
    """Names of columns that are no candidates under the dot, such as those of `by` or `folds`."""
    shift: bool = False
    """Whether the caller turns coefficients back through `Design.shift`, and so allows one."""
    keep_missing_responses: bool = False
    """Whether a row stays when only responses are missing. They are then NaN in `Block.y`."""
    keep_infinite: bool = False
    """Whether infinite cells pass, as in a batch, where they fail only their own problem."""
    counts: Any = None
    """How often each row counts in the medians that fill gaps, if it is to be repeated."""
    binomial: bool = False
    """Whether the response may be a factor of two levels, or two columns of counts."""

    def __post_init__(self) -> None:
        """Check the two flags, and turn a column's number into its name."""
        self.intercept = true_or_false("intercept", self.intercept)
        self.hierarchy = true_or_false("hierarchy", self.hierarchy)
        self.weights = as_label(self.weights)
        self.offset = as_label(self.offset)

    @property
    def needs_coding(self) -> bool:
        """Whether even columns of numbers cannot be taken as they are."""
        return self.missing == "fill" or self.factors is not None

    def named_columns(self) -> list[str]:
        """The columns that have a role other than that of a candidate or a response."""
        names = [given for given in (self.weights, self.offset) if isinstance(given, str)]
        return names + as_names(self.reserve)

    def predictors(self, columns: Iterable[str], y: Any) -> list[str]:
        """The `columns` that are neither a response named by `y` nor set aside by a keyword.

        In a call without a formula, new data that comes as an array must have these, in this order.
        """
        aside = {*as_names(y if is_names(y) else None), *self.named_columns()}
        return [name for name in columns if name not in aside]

    def check_responses(self, count: int) -> None:
        """Refuse a number of response columns that this call cannot take."""
        if self.binomial:
            if count not in (1, 2):
                raise InputError(
                    f"A binomial response has {count} columns here. Give one, or give the "
                    "successes and the failures."
                )
        elif count == 0 or (count > 1 and not self.many):
            raise InputError(
                f"There are {count} responses. Give one, or use gpusel.batch for several."
            )

    def screen(
        self,
        weights: Key | None,
        responses: Collection[Key],
        roles: Collection[Key],
        plain: Collection[Key],
    ) -> Screen:
        """The Screen that says which rows this call can use.

        `roles` has the columns of the responses, weights and offsets. `responses` has those that
        serve only in a response, and `plain` those that are a response as they stand. `weights` is
        the key of the weights' column, if there is one.
        """
        optional = responses if self.keep_missing_responses else ()
        return Screen(
            self.missing, weights, optional, self.backend, self.keep_infinite, roles, plain
        )
