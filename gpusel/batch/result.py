"""The Batch: a table with a row for each problem, and each one's fit on demand."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from gpusel.batch.problems import Problems
from gpusel.errors import InputError, listed
from gpusel.inputs.batches import levels_of
from gpusel.inputs.design.design import Design
from gpusel.reduction import factors
from gpusel.reduction.factor import Factor
from gpusel.reduction.reduce import labelled
from gpusel.results.tables import make_frame
from gpusel.results.text.printing import (
    Pointer,
    Printable,
    TextTable,
    counted,
    shown_rows,
    table_of,
)

_MOST_REASONS = 5


@dataclass(frozen=True, repr=False, eq=False)
class Batch(Printable, Mapping[Any, Any]):
    """A mapping from each problem's key to its result, which is made when it is asked for.

    Frames are new at each call, and the caller's to change.
    """

    problems: Problems
    index: pd.Index
    """The keys: the responses' names, the groups' labels, or the positions in a stack."""
    stacks: list[Factor]
    places: np.ndarray
    """Where each problem is among all the responses of all the stacks."""

    @property
    def table(self) -> pd.DataFrame:
        """One row per problem. One that has no fit says why, in `reason`."""
        # Text stays a column of shared objects, where pandas would copy each string.
        columns = self._all_columns
        names = (name for name in ("status", "reason", "rule") if name in columns)
        text = {name: pd.Index(columns[name].copy(), object, copy=False) for name in names}
        return make_frame(columns | text, self.index)

    @property
    def coef(self) -> pd.DataFrame:
        """The coefficients in the data's units, with a row for each problem."""
        return pd.DataFrame(self._coefficients(), index=self.index, columns=self._labels())

    @property
    def failed(self) -> pd.Series:
        """The reason of each problem that has no fit."""
        reasons = pd.Series(self._reasons, index=self.index, name="reason")
        return reasons[self._reasons != ""]

    @property
    def shown(self) -> list[str]:
        """The columns of `table` that are printed."""
        return self._shown()

    def __getitem__(self, key: Any) -> Any:
        problem = self._position(key)
        if reason := self._reasons[problem]:
            raise InputError(f"The problem {key!r} has no fit. {reason}")
        return self._at(problem)

    def _at(self, problem: int) -> Any:
        place = int(self.places[problem])
        number = int(np.searchsorted(self._firsts, place, side="right")) - 1
        stack = self.stacks[number]
        layer, response = divmod(place - int(self._firsts[number]), stack.residual.shape[1])
        factor = factors.take(stack, layer, slice(response, response + 1))
        design = self.problems.single(problem)
        return self._result(place, design, labelled(factor, design))

    def __contains__(self, key: Any) -> bool:
        return key in self._positions

    def __iter__(self) -> Iterator[Any]:
        return iter(self.index)

    def __len__(self) -> int:
        return len(self.index)

    __eq__, __hash__ = object.__eq__, object.__hash__

    def _position(self, key: Any) -> int:
        """A whole number is a position, unless the keys are a caller's numbers."""
        if key in self._positions:
            return self._positions[key]
        numbered = self.index.dtype.kind in "biuf" and not isinstance(self.index, pd.RangeIndex)
        if isinstance(key, Integral) and not numbered and -len(self) <= int(key) < len(self):
            return int(key) % len(self)
        raise KeyError(f"There is no problem {key!r}. The keys are {listed(self)}.")

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {key: position for position, key in enumerate(self)}

    @cached_property
    def _firsts(self) -> np.ndarray:
        return np.cumsum([0, *[stack.residual.size for stack in self.stacks]])

    @cached_property
    def _all_columns(self) -> dict[str, np.ndarray]:
        return {**self._columns(), "n_dropped": self.problems.n_dropped(), "reason": self._reasons}

    @property
    def data_notes(self) -> list[str]:
        """Those of the `notes` that say how the data was read, such as which columns cost rows."""
        return self.problems.design.notes

    def _parts(self) -> Iterator[str | TextTable]:
        yield self._title()
        rows, columns = shown_rows(len(self)), self._all_columns
        # A key is kept apart from a column of the same name by a space.
        shown: dict[str, Any] = {}
        shown |= {f"{level.name} ": level.map(str) for level in levels_of(self.index[rows])}
        shown |= {name: columns[name][rows] for name in self._shown()}
        if "size" in shown:  # a problem without a fit has made the column real
            shown["size"] = [f"{size:.0f}".replace("nan", "").rjust(4) for size in shown["size"]]
        yield table_of(shown, 5, cut=len(rows) < len(self))
        if len(rows) < len(self):
            yield Pointer(f"`table` has all {len(self):,} problems.")
        yield from self._notes()
        if count := self.problems.n_unlabelled:
            yield f"Left out: {counted(count, 'row')} without a group."
        if count := int(np.count_nonzero(columns["n_dropped"])):
            yield f"Incomplete rows were dropped in {counted(count, 'problem')}: see `n_dropped`."
        yield from self.data_notes
        failed = self.failed
        reasons = failed.unique()
        for reason in reasons[:_MOST_REASONS]:
            yield f"No fit for {listed(failed.index[failed == reason], 3)}: {reason}"
        if len(reasons) > _MOST_REASONS:
            yield Pointer(
                f"`failed` has the reasons of all {len(failed):,} problems without a fit."
            )

    # What a kind of batch supplies. Its arrays are in the order of the keys.

    @property
    def _reasons(self) -> np.ndarray:
        raise NotImplementedError

    def _result(self, place: int, design: Design, factor: Factor) -> Any:
        raise NotImplementedError

    def _columns(self) -> dict[str, np.ndarray]:
        raise NotImplementedError

    def _coefficients(self) -> np.ndarray:
        raise NotImplementedError

    def _labels(self) -> pd.Index:
        raise NotImplementedError

    def _title(self) -> str:
        raise NotImplementedError

    def _shown(self) -> list[str]:
        raise NotImplementedError

    def _notes(self) -> list[str]:
        return []
