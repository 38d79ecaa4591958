"""The Design: what every entry point makes of its input."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from gpusel.advice import keyword
from gpusel.backend import Array, Backend
from gpusel.errors import InputError, message_of
from gpusel.inputs.design.rows import Rows
from gpusel.inputs.design.shift import Shift
from gpusel.inputs.design.terms import Terms
from gpusel.inputs.design.timeline import Timeline
from gpusel.inputs.formula.powers import Powers
from gpusel.inputs.frames.census import Census

if TYPE_CHECKING:
    import pandas as pd

    from gpusel.inputs.design.correlation import Autoregression, GivenCovariance

_LINEAR = (
    "The response is only 0 and 1, but the fit is linear, not logistic: predictions may lie "
    "outside that range. For a logistic model, search with " + keyword("family", "binomial") + "."
)
_COUNTS = (
    "The response has only whole numbers from 0 or 1 upwards. If they are counts, a search with "
    + keyword("family", "poisson")
    + " or "
    + keyword("family", "quasipoisson")
    + " may suit them better than least squares."
)


class Encoded(NamedTuple):
    """New rows in a design's coding. A row with a missing cell holds NaN."""

    x: Array
    offset: Array | None
    labels: "pd.Index"
    unseen: Any = None
    """Which cells of x, if any, stand for an unseen level that is to get the average's effect."""


class Coding(Protocol):
    """How the caller's data became columns. It pickles, and holds none of the rows."""

    @property
    def weights_column(self) -> str | None:
        """The name of the column that held the weights, if one did."""
        ...

    def encode(
        self, new: Any, terms: Sequence[int], offset: Any = None, unseen: str = "raise"
    ) -> Encoded:
        """The columns `Terms.columns(terms)` of new data, which needs only those terms' inputs.

        `offset` gives values where the design's offset did not come from a named column.
        """
        ...

    def formula(self, terms: Sequence[int]) -> str:
        """A formula in R's spelling that fits these terms again."""
        ...


@dataclass(frozen=True)
class Design:
    """The terms and the rows of a call, and the coding that makes columns of new data."""

    terms: Terms
    rows: Rows
    coding: Coding
    responses: tuple[str, ...]
    intercept: bool
    backend: Backend
    shift: Shift | None = None
    """If there is one, all columns, those of new data too, are made about other origins."""
    powers: Powers | None = None
    """Which columns are powers or products, if any are."""
    census: Census = field(default_factory=Census)
    """A stream's is filled in by its first pass."""
    correlation: "Autoregression | GivenCovariance | None" = None
    """That of the errors, unless they are independent. The rows are then in memory."""
    source: Any = None
    """The caller's Frame, if there was one, for labels that are named after the fit."""
    series_note: str = ""
    """What a result says of the keywords `time` and `series`, if they were given."""
    family: str | None = None
    """The name of the response's family, unless the model is for least squares."""

    @property
    def n_dropped(self) -> int:
        """How many incomplete rows were left out."""
        return self.rows.n_dropped

    def positions(self) -> np.ndarray:
        """Each row's position in the caller's data, in which the dropped rows count too.

        Lags are measured by these, so that a dropped row leaves a gap in time.
        """
        if hasattr(self.rows, "positions"):
            return self.rows.positions()
        labels = self.rows.labels()
        if not self.n_dropped:
            return np.arange(len(labels))
        # Rows that know only their labels can use those, if they are the original row numbers.
        labels_count_up = labels.dtype.kind in "iu" and (np.diff(labels) > 0).all()
        # Row numbers cannot span more than the rows that were kept and dropped together.
        if not labels_count_up or labels[-1] - labels[0] >= len(labels) + self.n_dropped:
            raise InputError(
                "Lags must count the dropped rows, but the labels of these rows do not say where "
                "those were. Fit them alone, from one frame."
            )
        return labels.to_numpy()

    def timeline(self) -> Timeline:
        """The rows' order in time: by `time` and `series`, or else one series as they come."""
        return getattr(self.correlation, "timeline", None) or Timeline.single(self.positions())

    @property
    def notes(self) -> list[str]:
        """What a result says of how its data was read."""
        # Where the Design has no Rows to ask, the census alone says what was dropped.
        may_have_dropped = self.rows is None or self.n_dropped > 0
        dropped = self.census.dropped if may_have_dropped else ""
        coded = getattr(self.coding, "note", "")
        notes = [self.series_note, dropped, self.census.filled, coded, self._family_advice]
        return [note for note in notes if note]

    @property
    def _family_advice(self) -> str:
        """What to say of a response that least squares may not suit."""
        if self.family is not None:
            return ""
        # A test, such as I(y > 0), is only 0 and 1.
        is_test = getattr(self.coding, "tests_response", False)
        if is_test or self.census.binary.issuperset(self.responses):
            return _LINEAR
        # `whole` is True for a response of whole numbers, none negative, with a 0 or a 1.
        looks_like_counts = self.census.whole or {}
        return _COUNTS if all(looks_like_counts.get(name) for name in self.responses) else ""

    @contextmanager
    def naming_gaps(self) -> Iterator[None]:
        """Add to any InputError of the block a note of the rows that were dropped, and why.

        Their loss may be the cause, as when too few rows are left. An error that already names the
        columns with gaps is left as it is.
        """
        try:
            yield
        except InputError as error:
            if not self.census.dropped or error.names_gaps:
                raise
            addition = f" Incomplete rows were dropped. {self.census.dropped}"
            raise InputError(message_of(error) + addition, names_gaps=True) from None
