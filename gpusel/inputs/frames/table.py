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


def label_of(cell: object) -> str:
    """A cell as a level's name, in which 6 and 6.0 are the same."""
    if isinstance(cell, bool | np.bool_):
        return LOGICAL[bool(cell)]
    if isinstance(cell, Integral) or not isinstance(cell, Real | Decimal):
        return str(cell)
    if isinstance(cell, Decimal):
        return f"{cell.normalize():f}"
    number = float(cell)
    check_code(number)
    # From 1e16 on, Python prints a float with an exponent, and the level keeps that form.
    if number.is_integer() and abs(number) < 1e16:
        return str(int(number))
    return str(cell)


def check_code(number: float) -> None:
    """Refuse a long code that a float has rounded, so that it may stand for several."""
    # A number of up to 15 significant digits, such as 1e20, is taken to be as it was written.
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


def _is_number(cell: object) -> bool:
    """Whether a cell is a real number, which a truth value is not."""
    return isinstance(cell, Real | Decimal) and not isinstance(cell, bool)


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
        """Any column that pandas can factorise, as categories."""
        if isinstance(cells, Labels):
            return cells
        codes, distinct = pd.factorize(cells)
        return cls.of_codes(codes, distinct)

    @classmethod
    def of_codes(
        cls, codes: np.ndarray, cells: Iterable[object], declared: bool = False
    ) -> "Labels":
        """Labels from `codes`, which has each row's position among the `cells`, or -1.

        Cells with the same name become one level, and blank ones become missing. `declared` says
        that the caller chose their order.
        """
        cells = list(cells)
        named = cls(codes, tuple(map(label_of, cells)))
        levels = tuple(dict.fromkeys(level for level in named.levels if level.strip()))
        numeric = all(map(_is_number, cells))
        return cls(named.codes_among(levels), levels, declared, numeric)

    @classmethod
    def of_constants(cls, values: object) -> "Labels":
        """A formula's constant, or a tuple of them, as Labels that a column can be matched with."""
        cells = values if isinstance(values, tuple) else (values,)
        return cls.of_codes(np.arange(len(cells)), cells)

    @classmethod
    def of_truths(cls, truths: np.ndarray) -> "Labels":
        """A column with the levels FALSE and TRUE.

        `truths` has True or False for each row, or else 1, 0 and -1 for a missing one.
        """
        return cls(truths.astype(np.int8), LOGICAL, declared=True)

    @property
    def is_logical(self) -> bool:
        """Whether there is no level but FALSE and TRUE."""
        return set(self.levels) <= set(LOGICAL)

    def truth_values(self) -> np.ndarray:
        """1, 0 or NaN for each row, if it `is_logical`."""
        level_values = [float(level == "TRUE") for level in self.levels]
        return np.array([*level_values, np.nan])[self.codes]  # the code -1 picks the last

    def codes_among(self, levels: Sequence[str]) -> np.ndarray:
        """Each cell's position in other levels; -1 if it is not there."""
        position = {level: code for code, level in enumerate(levels)}
        new_codes = [position.get(level, -1) for level in self.levels]
        # A signed type with room for -1, and for every code plus 1, which `counts` needs.
        smallest_type = np.min_scalar_type(-len(levels) - 2)
        # A missing cell's code, -1, picks the -1 at the end.
        return np.array([*new_codes, -1], smallest_type)[self.codes]

    def match(self, levels: Sequence[str], by_value: bool = False) -> np.ndarray:
        """Each cell's position among other `levels`, or -1, allowing for the spellings of numbers.

        6 matches 6.0. If either side came as numbers, 1.1 also matches 1.10, and `by_value` says
        that the `levels` did. A cell that could be several of them is refused. New rows are matched
        with a fit's levels in this way.
        """
        # A number has no spelling, so among levels of text it may match more than its namesake.
        namesake_suffices = by_value or not self.numeric
        if namesake_suffices and set(levels).issuperset(self.levels):
            return self.codes_among(levels)

        def meaning(level: str) -> Decimal | str:
            """What is compared: a level's exact number if values count, and otherwise its text."""
            number = level_value(level) if self.numeric or by_value else None
            return level.removesuffix(".0") if number is None else number

        spellings: dict[Decimal | str, list[str]] = {}
        for level in levels:
            spellings.setdefault(meaning(level), []).append(level)
        respelled = []
        for level in self.levels:
            found = spellings.get(meaning(level), [level])
            # Among several spellings, only text that is itself one of them is beyond doubt.
            if len(found) > 1 and (self.numeric or level not in found):
                raise InputError(
                    f"The number {level} may be any of the levels {listed(found)}. Give the codes "
                    "as text, or give the path of their file."
                )
            respelled.append(level if level in found else found[0])
        return Labels(self.codes, tuple(respelled)).codes_among(levels)

    def __getitem__(self, rows: slice | np.ndarray) -> "Labels":
        """Some rows of the column, with all the same levels."""
        return Labels(self.codes[rows], self.levels, self.declared, self.numeric)

    def filled(self) -> "Labels":
        """With the level MISSING in place of the missing cells."""
        gaps = self.codes < 0
        if not gaps.any():
            return self
        levels = tuple(dict.fromkeys([*self.levels, MISSING]))
        codes = np.where(gaps, levels.index(MISSING), self.codes_among(levels))
        return Labels(codes, levels, self.declared, self.numeric)

    def counts(self) -> np.ndarray:
        """How many rows have each level."""
        # Adding 1 puts the missing cells, whose code is -1, into a first bin, which is dropped.
        return np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:]


@dataclass(frozen=True)
class FilledTruths(Labels):
    """True and false with the level MISSING, which counts as `fill` where numbers are needed."""

    fill: float = 0.0

    @classmethod
    def of_labels(cls, labels: Labels, fill: float) -> "FilledTruths":
        """A column of truths with its gaps as the level MISSING, whose number is `fill`."""
        filled = labels.filled()
        return cls(filled.codes, filled.levels, filled.declared, filled.numeric, fill)

    @property
    def is_logical(self) -> bool:
        """Whether there is no level but FALSE, TRUE and that of the filled gaps."""
        return set(self.levels) <= {*LOGICAL, MISSING}

    def truth_values(self) -> np.ndarray:
        """1 or 0 for each row, or `fill` where it had a gap."""
        values = {"FALSE": 0.0, "TRUE": 1.0, MISSING: self.fill}
        return np.array([values[level] for level in self.levels])[self.codes]

    def __getitem__(self, rows: slice | np.ndarray) -> "FilledTruths":
        """Some rows of the column, with the same levels and the same fill."""
        return replace(self, codes=self.codes[rows])


class Argument(NamedTuple):
    """The key of values that came as an argument, and so have no column's name."""

    name: str
    columns: tuple[str, ...] = ()

    def __hash__(self) -> int:
        return hash((self.name, self.columns[:1]))  # a batch may have a million columns


WEIGHTS = Argument("weights")
OFFSET = Argument("offset")

Key: TypeAlias = str | Argument


def codes_key(name: str) -> Argument:
    """The key of a column's codes, in a table that also holds it as numbers."""
    return Argument("codes", (name,))


def gaps_key(name: str) -> Argument:
    """The key of the flags that say where a column had gaps, before they were filled."""
    return Argument("gaps", (name,))


def gaps_of(column: np.ndarray | Labels) -> np.ndarray:
    """True for each row in which the column's cell is missing."""
    return column.codes < 0 if isinstance(column, Labels) else np.isnan(column)


def describe(key: Key, column: int = 0) -> str:
    """What a message calls the table's column `key` or, in an array, its number `column`."""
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
            # A range takes no array as an index, but it counts up by 1 from its start.
            positions = rows + self.positions.start
        columns = {key: column[rows] for key, column in self.columns.items()}
        return Table(columns, positions, None if self.index is None else self.index[rows])

    def labels(self) -> pd.Index:
        """The caller's label of each row, or else its position in the caller's data."""
        return pd.Index(self.positions) if self.index is None else self.index

    def row_name(self, row: int) -> str:
        """What a message calls this `row`: its number in the caller's data, and any label."""
        name = f"row {self.positions[row] + 1}"
        if self.index is not None and not isinstance(self.index, pd.RangeIndex):
            label = str(self.index[row])
            # Once rows are dropped, the plain numbers of the others are no longer a range.
            if label != str(self.positions[row]):
                return f"{name} (labelled {label!r})"
        return f"{name} (counting from 1)"
