"""The Batch: a table with a row for each problem, and each one's fit on demand."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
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
from gpusel.results.base.keyed import Keyed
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
_TEXT_COLUMNS = ("status", "reason", "rule")


@dataclass(frozen=True, repr=False, eq=False)
class Batch(Printable, Keyed[Any]):
    """A mapping from each problem's key to its result, which is made when it is asked for.

    Frames are new at each call, and the caller's to change.
    """

    problems: Problems
    index: pd.Index
    """The keys: the responses' names, the groups' labels, or the positions in a stack."""
    stacks: list[Factor]
    places: np.ndarray
    """Each problem's place: where it is among all the responses of all the stacks, in turn."""

    @property
    def table(self) -> pd.DataFrame:
        """One row per problem. One that has no fit says why, in `reason`."""
        # Text stays a column of shared objects, where pandas would copy each string.
        columns = self._all_columns
        names = (name for name in _TEXT_COLUMNS if name in columns)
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
        reason = self._reasons[problem]
        if reason:
            raise InputError(f"The problem {key!r} has no fit. " + reason)
        return self._at(problem)

    def __contains__(self, key: object) -> bool:
        return key in self._positions

    def _at(self, problem: int) -> Any:
        """The result of the problem at this position among the keys.

        It finds the problem's stack, layer and response from its place, and takes its Factor out.
        """
        place = int(self.places[problem])
        # It is the last stack that starts at or before this place.
        which_stack = int(np.searchsorted(self._first_places, place, side="right")) - 1
        stack = self.stacks[which_stack]
        place_in_stack = place - int(self._first_places[which_stack])
        layer, response = divmod(place_in_stack, stack.residual.shape[1])
        factor = factors.take(stack, layer, slice(response, response + 1))
        design = self.problems.single(problem)
        return self._result(place, design, labelled(factor, design))

    @property
    def _keys(self) -> pd.Index:
        return self.index

    @cached_property
    def _first_places(self) -> np.ndarray:
        """(stacks + 1,): the place of each stack's first problem, and then the number of places."""
        return np.cumsum([0, *[stack.residual.size for stack in self.stacks]])

    @cached_property
    def _all_columns(self) -> dict[str, np.ndarray]:
        """The columns of `table`: those of this kind of batch, and the two that every batch has."""
        return {**self._columns(), "n_dropped": self.problems.n_dropped(), "reason": self._reasons}

    @property
    def data_notes(self) -> list[str]:
        """Those of the `notes` that say how the data was read, such as which columns cost rows."""
        return self.problems.design.notes

    def _parts(self) -> Iterator[str | TextTable]:
        """The paragraphs and tables of the printout, in order."""
        yield self._title()
        yield from self._short_table()
        yield from self._notes()
        if self.problems.n_unlabelled:
            yield f"Left out: {counted(self.problems.n_unlabelled, 'row')} without a group."
        with_gaps = int(np.count_nonzero(self._all_columns["n_dropped"]))
        if with_gaps:
            problems = counted(with_gaps, "problem")
            yield f"Incomplete rows were dropped in {problems}: see `n_dropped`."
        yield from self.data_notes
        yield from self._failures()

    def _short_table(self) -> Iterator[str | TextTable]:
        """The printed rows and columns of `table`."""
        rows = shown_rows(len(self))
        is_cut = len(rows) < len(self)
        # A key is kept apart from a column of the same name by a space.
        shown = {f"{level.name} ": level.map(str) for level in levels_of(self.index[rows])}
        shown |= {name: self._all_columns[name][rows] for name in self._shown()}
        # The NaN of a problem without a fit makes the sizes floats, so print them as whole numbers.
        if "size" in shown:
            shown["size"] = [f"{size:.0f}".replace("nan", "").rjust(4) for size in shown["size"]]
        yield table_of(shown, digits=5, cut=is_cut)
        if is_cut:
            yield Pointer(f"`table` has all {len(self):,} problems.")

    def _failures(self) -> Iterator[str]:
        """The first few reasons for which problems have no fit."""
        failed = self.failed
        reasons = failed.unique()
        for reason in reasons[:_MOST_REASONS]:
            yield f"No fit for {listed(failed.index[failed == reason], most=3)}: {reason}"
        if len(reasons) > _MOST_REASONS:
            yield Pointer(
                f"`failed` has the reasons of all {len(failed):,} problems without a fit."
            )

    # What a kind of batch supplies. Its arrays are in the order of the keys.

    @property
    def _reasons(self) -> np.ndarray:
        """Why each problem has no fit, or ""."""
        raise NotImplementedError

    def _result(self, place: int, design: Design, factor: Factor) -> Any:
        """One problem's result, given its own Design and Factor."""
        raise NotImplementedError

    def _columns(self) -> dict[str, np.ndarray]:
        """The columns of `table`, but for `n_dropped` and `reason`."""
        raise NotImplementedError

    def _coefficients(self) -> np.ndarray:
        """(problems, coefficients), with NaN for a problem that has no fit."""
        raise NotImplementedError

    def _labels(self) -> pd.Index:
        """The coefficients' names."""
        raise NotImplementedError

    def _title(self) -> str:
        """The first line of the printout."""
        raise NotImplementedError

    def _shown(self) -> list[str]:
        """The columns of `table` that are printed."""
        raise NotImplementedError

    def _notes(self) -> list[str]:
        """What is printed below the table."""
        return []
