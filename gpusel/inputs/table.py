"""The Table: the columns that a design reads, as plain arrays, before any coding."""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from gpusel.backend import Array


@dataclass(frozen=True)
class Labels:
    """A column of categories."""

    codes: np.ndarray
    """Positions in `levels`; -1 for a missing cell."""
    levels: tuple[str, ...]
    declared: bool = False
    """Whether the caller made it a factor, and so chose the order of the levels."""

    def __getitem__(self, rows: Any) -> "Labels":
        return Labels(self.codes[rows], self.levels, self.declared)

    def counts(self) -> np.ndarray:
        return np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:]


class Argument(NamedTuple):
    """The key of values that came as an argument, and so have no column's name."""

    name: str
    columns: tuple[str, ...] = ()


WEIGHTS, OFFSET = Argument("weights"), Argument("offset")

Key: TypeAlias = str | Argument


def describe(key: Key, column: int = 0) -> str:
    """A column, for a message."""
    if isinstance(key, str):
        return f"Column {key!r}"
    if len(key.columns) > 1:
        return f"Column {key.columns[column]!r} of {key.name}"
    return f"The argument {key.name}"


@dataclass(frozen=True)
class Table:
    """Columns of equal length. Numbers may be views of the caller's data, of any real type."""

    columns: dict[Key, Array | Labels]
    positions: range | np.ndarray
    """Where each row is in the caller's data."""
    index: pd.Index | None = None
    """The caller's labels for these rows."""

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, rows: slice | np.ndarray) -> "Table":
        """Some rows: views for a slice, and copies for an array of row numbers."""
        if isinstance(self.positions, np.ndarray):
            positions: range | np.ndarray = self.positions[rows]
        elif isinstance(rows, slice):
            positions = self.positions[rows]
        else:
            positions = rows + self.positions.start
        columns = {key: column[rows] for key, column in self.columns.items()}
        return Table(columns, positions, None if self.index is None else self.index[rows])

    def labels(self) -> pd.Index:
        return pd.Index(self.positions) if self.index is None else self.index

    def row_name(self, row: int) -> str:
        """A row, for a message."""
        name = f"row {self.positions[row] + 1}"
        if self.index is None or isinstance(self.index, pd.RangeIndex):
            return f"{name} (counting from 1)"
        return f"{name} (labelled {str(self.index[row])!r})"
