"""The Table: the columns that a design reads, as plain arrays, before any coding."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from gpusel.backend import Array

LOGICAL = ("FALSE", "TRUE")


def label_of(cell: Any) -> str:
    """A cell as a level's name, in which 6 and 6.0 are the same."""
    if isinstance(cell, bool | np.bool_):
        return LOGICAL[bool(cell)]
    if isinstance(cell, Real) and abs(float(cell)) < 1e16 and float(cell).is_integer():
        return str(int(cell))  # type: ignore[call-overload]
    return str(cell)


@dataclass(frozen=True)
class Labels:
    """A column of categories."""

    codes: np.ndarray
    """Positions in `levels`; -1 for a missing cell."""
    levels: tuple[str, ...]
    declared: bool = False
    """Whether the caller made it a factor, and so chose the order of the levels."""

    @classmethod
    def of(cls, cells: Any) -> "Labels":
        """Any column, as categories."""
        return cells if isinstance(cells, Labels) else cls.of_codes(*pd.factorize(cells))

    @classmethod
    def of_codes(cls, codes: np.ndarray, cells: Iterable[Any], declared: bool = False) -> "Labels":
        """Cells with the same name become one level, and blank ones become missing."""
        named = cls(codes, tuple(map(label_of, cells)))
        levels = tuple(dict.fromkeys(level for level in named.levels if level.strip()))
        return cls(named.codes_among(levels), levels, declared)

    @classmethod
    def of_truths(cls, truths: np.ndarray) -> "Labels":
        return cls(truths.astype(np.int8), LOGICAL, declared=True)

    @property
    def is_logical(self) -> bool:
        return set(self.levels) <= set(LOGICAL)

    def truth_values(self) -> np.ndarray:
        return np.array([*(level == "TRUE" for level in self.levels), np.nan])[self.codes]

    def codes_among(self, levels: Sequence[str]) -> np.ndarray:
        """Each cell's position in other levels; -1 if it is not there."""
        place = {level: code for code, level in enumerate(levels)}
        moved = [*(place.get(level, -1) for level in self.levels), -1]
        return np.array(moved, np.min_scalar_type(-len(levels) - 2))[self.codes]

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
    if key.columns:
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
