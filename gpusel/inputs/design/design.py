"""The Design: what every entry point makes of its input."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from gpusel.backend import Array, Backend
from gpusel.inputs.design.rows import Rows
from gpusel.inputs.design.shift import Shift
from gpusel.inputs.design.terms import Terms
from gpusel.inputs.formula.powers import Powers


class Encoded(NamedTuple):
    """New rows in a design's coding. A row with a missing cell holds NaN."""

    x: Array
    offset: Array | None
    labels: Any
    """A pandas Index."""


class Coding(Protocol):
    """How the caller's data became columns. It pickles, and holds none of the rows."""

    def encode(self, new: Any, terms: Sequence[int], offset: Any = None) -> Encoded:
        """The columns `Terms.columns(terms)` of new data, which needs only those terms' inputs.

        `offset` gives values where the design's offset did not come from a named column.
        """
        ...

    def formula(self, terms: Sequence[int]) -> str:
        """A formula in R's spelling that fits these terms again."""
        ...


@dataclass(frozen=True)
class Design:
    terms: Terms
    rows: Rows
    coding: Coding
    responses: tuple[str, ...]
    intercept: bool
    backend: Backend
    shift: Shift | None = None
    """If there is one, all columns, those of new data too, are made about other origins."""
    powers: Powers | None = None
    """Which columns are powers or products, if any are. Only fitting needs it."""

    @property
    def n_dropped(self) -> int:
        return self.rows.n_dropped
