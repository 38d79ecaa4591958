"""The keywords that say how data becomes a Design."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from gpusel.backend import NUMPY, Backend
from gpusel.errors import InputError, true_or_false
from gpusel.inputs.design.choices import as_label, as_names
from gpusel.inputs.frames.screening import Screen
from gpusel.inputs.frames.table import Key


@dataclass
class DesignOptions:
    """`keywords` describes those that users give."""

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

    def __post_init__(self) -> None:
        self.intercept = true_or_false("intercept", self.intercept)
        self.hierarchy = true_or_false("hierarchy", self.hierarchy)
        self.weights, self.offset = as_label(self.weights), as_label(self.offset)

    @property
    def needs_coding(self) -> bool:
        """Whether even columns of numbers cannot be taken as they are."""
        return self.missing == "fill" or self.factors is not None

    def named_columns(self) -> list[str]:
        """The columns that have a role other than that of a candidate or a response."""
        names = [given for given in (self.weights, self.offset) if isinstance(given, str)]
        return names + as_names(self.reserve)

    def check_responses(self, count: int) -> None:
        if count == 0 or (count > 1 and not self.many):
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
        """`responses` serve as nothing else. `plain` are the responses that are not computed."""
        optional = responses if self.keep_missing_responses else ()
        return Screen(
            self.missing, weights, optional, self.backend, self.keep_infinite, roles, plain
        )
