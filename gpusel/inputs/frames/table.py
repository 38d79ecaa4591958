"""The Table: the columns that a design reads, as plain arrays, before any coding."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal, InvalidOperation
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from gpusel.backend import Array
from gpusel.errors import InputError, listed

LOGICAL = ("FALSE", "TRUE")
MISSING = "(missing)"
"""The level that fills a factor's gaps."""
EXACT_INTEGERS = 2**53
"""From here on, float64 rounds whole numbers."""


def label_of(cell: Any) -> str:
    """A cell as a level's name, in which 6 and 6.0 are the same."""
    if isinstance(cell, bool | np.bool_):
        return LOGICAL[bool(cell)]
    if isinstance(cell, Integral) or not isinstance(cell, Real | Decimal):
        return str(cell)
    if isinstance(cell, Decimal):
        return f"{cell.normalize():f}"
    check_code(number := float(cell))
    return str(int(number)) if number.is_integer() and abs(number) < 1e16 else str(cell)


def check_code(number: float) -> None:
    """Refuse a long code that a float has rounded, so that it may stand for several."""
    if abs(number) >= EXACT_INTEGERS and float(f"{number:.15g}") != number:
        raise InputError(
            f"The code {number!r} has lost its last digits as a floating-point number. Give such "
            "codes as text or as integers (pandas' Int64 allows gaps), and quote them in a formula."
        )


def level_value(level: str) -> Decimal | None:
    """The exact number that a level's name spells, if any."""
    try:
        number = Decimal(level)
    except InvalidOperation:
        return None
    return None if number.is_nan() else number


@dataclass(frozen=True)
class Labels:
    """A column of categories."""

    codes: np.ndarray
    """Positions in `levels`; -1 for a missing cell."""
    levels: tuple[str, ...]
    declared: bool = False
    """Whether the caller made it a factor, and so chose the order of the levels."""
    numeric: bool = False
    """Whether the cells were numbers, which have no spelling of their own."""

    @classmethod
    def of(cls, cells: Any) -> "Labels":
        """Any column, as categories."""
        return cells if isinstance(cells, Labels) else cls.of_codes(*pd.factorize(cells))

    @classmethod
    def of_codes(cls, codes: np.ndarray, cells: Iterable[Any], declared: bool = False) -> "Labels":
        """Cells with the same name become one level, and blank ones become missing."""
        cells = list(cells)
        named = cls(codes, tuple(map(label_of, cells)))
        levels = tuple(dict.fromkeys(level for level in named.levels if level.strip()))
        numeric = all(isinstance(c, Real | Decimal) and not isinstance(c, bool) for c in cells)
        return cls(named.codes_among(levels), levels, declared, numeric)

    @classmethod
    def of_constants(cls, values: Any) -> "Labels":
        """One value in a formula, or a tuple of them."""
        values = values if isinstance(values, tuple) else (values,)
        return cls.of_codes(np.arange(len(values)), values)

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

    def match(self, levels: Sequence[str], by_value: bool = False) -> np.ndarray:
        """Like `codes_among`, but 6 is 6.0, and if either side was numbers, 1.1 is 1.10.

        `by_value` says that the `levels` were numbers.
        """
        if (by_value or not self.numeric) and set(levels).issuperset(self.levels):
            return self.codes_among(levels)

        def key(level: str) -> Decimal | str:
            number = level_value(level) if self.numeric or by_value else None
            return level.removesuffix(".0") if number is None else number

        spellings: dict[Decimal | str, list[str]] = {}
        for level in levels:
            spellings.setdefault(key(level), []).append(level)
        names = []
        for level in self.levels:
            found = spellings.get(key(level), [level])
            if len(found) > 1 and (self.numeric or level not in found):
                raise InputError(
                    f"The number {level} may be any of the levels {listed(found)}. Give the codes "
                    "as text, or give the path of their file."
                )
            names.append(level if level in found else found[0])
        return Labels(self.codes, tuple(names)).codes_among(levels)

    def __getitem__(self, rows: Any) -> "Labels":
        return Labels(self.codes[rows], self.levels, self.declared, self.numeric)

    def filled(self) -> "Labels":
        """With the level MISSING in place of the missing cells."""
        if not (gaps := self.codes < 0).any():
            return self
        levels = tuple(dict.fromkeys([*self.levels, MISSING]))
        codes = np.where(gaps, levels.index(MISSING), self.codes_among(levels))
        return Labels(codes, levels, self.declared, self.numeric)

    def counts(self) -> np.ndarray:
        return np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:]


@dataclass(frozen=True)
class FilledTruths(Labels):
    """True and false with the level MISSING, which counts as `fill` where numbers are needed."""

    fill: float = 0.0

    @classmethod
    def of_labels(cls, labels: Labels, fill: float) -> "FilledTruths":
        filled = labels.filled()
        return cls(filled.codes, filled.levels, filled.declared, filled.numeric, fill)

    @property
    def is_logical(self) -> bool:
        return set(self.levels) <= {*LOGICAL, MISSING}

    def truth_values(self) -> np.ndarray:
        values = {"FALSE": 0.0, "TRUE": 1.0, MISSING: self.fill}
        return np.array([values[level] for level in self.levels])[self.codes]

    def __getitem__(self, rows: Any) -> "FilledTruths":
        return replace(self, codes=self.codes[rows])


class Argument(NamedTuple):
    """The key of values that came as an argument, and so have no column's name."""

    name: str
    columns: tuple[str, ...] = ()

    def __hash__(self) -> int:
        return hash((self.name, self.columns[:1]))  # a batch may have a million columns


WEIGHTS, OFFSET = Argument("weights"), Argument("offset")

Key: TypeAlias = str | Argument


def codes_key(name: str) -> Argument:
    """That of a column's codes, in a table that also holds it as numbers."""
    return Argument("codes", (name,))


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
        if isinstance(self.positions, np.ndarray) or isinstance(rows, slice):
            positions: Any = self.positions[rows]
        else:
            positions = rows + self.positions.start
        columns = {key: column[rows] for key, column in self.columns.items()}
        return Table(columns, positions, None if self.index is None else self.index[rows])

    def labels(self) -> pd.Index:
        return pd.Index(self.positions) if self.index is None else self.index

    def row_name(self, row: int) -> str:
        """A row, for a message."""
        name = f"row {self.positions[row] + 1}"
        labelled = self.index is not None and not isinstance(self.index, pd.RangeIndex)
        # Once rows are dropped, the plain numbers of the others are no longer a range.
        if labelled and (label := str(self.labels()[row])) != str(self.positions[row]):
            return f"{name} (labelled {label!r})"
        return f"{name} (counting from 1)"
