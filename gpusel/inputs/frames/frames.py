"""Data frames of any library, read one column at a time."""

import re
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gpusel.advice import keyword
from gpusel.errors import InputError, UnusableColumn, message_of, suggest
from gpusel.inputs.frames import times
from gpusel.inputs.frames.columns import Column, is_categorical, read_column
from gpusel.inputs.frames.conversion import to_pandas
from gpusel.inputs.frames.table import Key, Labels, Table
from gpusel.inputs.frames.text import TextColumn, days_beyond_doubt, looks_numeric

# Up to here, converting a whole frame is cheaper than asking pandas for each column.
_MOST_CELLS_AT_ONCE = 1 << 20
_NOT_AMOUNTS = (
    "has a categorical type, but a weight, an offset or any response but a binomial one is a "
    "number. If its levels are amounts, give it a numeric type."
)


def is_frame(data: Any) -> bool:
    """Whether this is a table with named columns: pandas, Polars, Arrow, a dict or records."""
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    if isinstance(data, pd.DataFrame | Mapping | Frame | pa.RecordBatch):
        return True
    if isinstance(data, list):
        return bool(data) and is_row(data[0])
    if data is None or isinstance(data, pd.Series | tuple | str) or is_dask(data):
        return False
    import narwhals as nw

    return isinstance(nw.from_native(data, pass_through=True), nw.DataFrame)


def is_dask(data: object) -> bool:
    """Whether this is a Dask collection, which is told without importing Dask."""
    return hasattr(data, "__dask_graph__")


def is_row(data: object) -> bool:
    """Whether this is a dict of single values."""
    return isinstance(data, Mapping) and all(np.ndim(value) == 0 for value in data.values())


def refuse_categories(name: str, values: Any) -> None:
    """Refuse a categorical type in the argument `name`: a response, weights or an offset.

    `values` is one column of any library, or a frame of them. Such a type says that 3, 4 and 5 are
    classes, however much they look like amounts.
    """
    if isinstance(values, np.ndarray | list | tuple):
        return
    if is_frame(values):
        frame = as_frame(values)
        for column in frame.names:
            frame.refuse_categories(column)
    elif is_categorical(values) and not _are_truths(values):
        raise InputError(f"{name} {_NOT_AMOUNTS}")


def _are_truths(column: object) -> bool:
    """Whether a categorical column has only the levels true and false, which count as 1 and 0."""
    dtype = getattr(column, "dtype", None)
    levels = getattr(dtype, "categories", None)
    return isinstance(levels, pd.Index) and levels.dtype == bool


def as_frame(data: Any, start: int = 0) -> "Frame":
    """The data as a Frame, unless it is one. `start` is the position of a chunk's first row."""
    return data if isinstance(data, Frame) else Frame(data, start)


class Frame:
    """Named columns, each converted when it is first asked for.

    `start` is the position of its first row, if it is a chunk of something longer.
    """

    def __init__(self, data: Any, start: int = 0) -> None:
        """Note the data's names and rows. A frame of numbers alone may be converted at once."""
        if isinstance(data, Mapping | np.ndarray | list | pa.RecordBatch):
            data = to_pandas(data)
        is_pandas = isinstance(data, pd.DataFrame)
        if not is_pandas:
            import narwhals as nw

            data = nw.from_native(data, eager_only=True)
        self._data = data
        self._labels = data.columns.tolist() if is_pandas else data.columns
        """The columns' names as the data has them. pandas allows numbers."""
        self.names = list(map(str, self._labels))
        self._position = {name: j for j, name in enumerate(self.names)}
        # `_position` keeps a name's last column, so any earlier one shows a duplicate.
        self._repeated = {name for j, name in enumerate(self.names) if self._position[name] != j}
        self.rows = Table({}, range(start, start + len(data)), data.index if is_pandas else None)
        """The rows' positions and labels, without any column."""
        self.reserved: list[str] = []
        """The columns that are no candidates under the dot, whichever function gets this frame."""
        self.matrix = _as_matrix(data) if is_pandas and not self._repeated else None
        """All the columns, if they are numbers and that takes no large copy."""
        self._columns: dict[str, np.ndarray | Labels] = {}
        """Those that have been read."""
        self._time_kinds: dict[str, str] = {}
        if self.matrix is not None:
            self._columns.update(zip(self.names, self.matrix.T, strict=True))

    def __contains__(self, name: object) -> bool:
        return name in self._position

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def dates(self) -> set[str]:
        """Those of the columns read so far that hold dates or times."""
        return set(self._time_kinds)

    def adopt_spellings(self, names: Iterable[str]) -> None:
        """Do nothing here. A file's frame renames its columns to the letter case of these names."""

    def check_name(self, name: str) -> None:
        """Refuse a name that no column has, or that several have."""
        if name not in self._position:
            raise InputError(f"The data has no column {name!r}. {self._in_place_of(name)}")
        if name in self._repeated:
            raise InputError(
                f"The column name {name!r} is a duplicate. Give each its own name or, if they "
                "are not needed, give " + keyword("exclude", [name])
            )

    def reserve(self, names: Iterable[str]) -> None:
        """Set columns aside for a use after the search, such as clustering."""
        for name in names:
            self.check_name(name)
            self.reserved.append(name)

    def holds_categories(self, name: str) -> bool:
        """Whether a column is a factor: of a categorical type, or text that is not mostly numbers.

        It is False for a column that cannot be read at all, which is refused later.
        """
        self.check_name(name)
        try:
            column = self._column(name)
        except InputError:
            return False
        return isinstance(column, Labels) and (column.declared or not looks_numeric(column))

    def holds_truths(self, name: str) -> bool:
        """Whether a column's only levels are true and false, so that it may count as 1 and 0."""
        column = self._column(name)
        return isinstance(column, Labels) and column.is_logical

    def refuse_categories(self, name: str) -> None:
        """Refuse a categorical type in a column that is a response, weights or an offset."""
        column = self._column(name)
        if isinstance(column, Labels) and column.declared and not column.is_logical:
            raise UnusableColumn(name, _NOT_AMOUNTS)

    def numbers(self, name: str, coded: bool = False) -> np.ndarray:
        """A column as numbers, (rows,), with dates in days. Text is parsed, or else refused.

        Text with a leading zero, such as 007, is refused as a likely code, unless `coded` says that
        the caller knows that, and wants its numbers too.
        """
        column = self._column(name)
        if isinstance(column, Labels):
            return TextColumn(column, name, self.rows.row_name).numbers(self.kind(name), coded)
        return column

    def cells(self, name: str) -> pd.Series:
        """A column as the caller gave it."""
        return self._given_cells(name)

    def copied(self, names: Sequence[str]) -> pd.DataFrame:
        """Some columns and the rows' labels, to stand beside a result."""
        return pd.DataFrame({name: self.cells(name).array for name in names}, self.rows.index)

    def table(
        self,
        names: Iterable[str],
        categorical: Container[str] = (),
        levels: Mapping[str, Sequence[str]] | None = None,
    ) -> Table:
        """Some columns: Labels for those in `categorical`, and numbers for the others.

        `levels` are those that a fit knows. They decide what a text file's cells mean.
        """
        columns: dict[Key, np.ndarray | Labels] = {
            name: self._categories(name) if name in categorical else self.numbers(name)
            for name in names
        }
        return Table(columns, self.rows.positions, self.rows.index)

    def kind(self, name: str) -> str:
        """What the numbers of a column that has been read stand for: one of the `times`' kinds."""
        return self._time_kinds.get(name, times.NUMBERS)

    def assume_order(self, name: str, fitted: str) -> None:
        """Read 03/04/2021 in the order of a fit's dates, unless this column proves another.

        `fitted` is the kind of time that the column had in the fit.
        """
        if fitted in (times.DAY_FIRST, times.MONTH_FIRST):
            self._column(name)  # reading it settles its own kind
            if self.kind(name) == times.LOCAL:
                self._time_kinds[name] = fitted

    def check_new_kind(self, name: str, fitted: str = times.NUMBERS) -> None:
        """Refuse a column of new rows whose numbers are not on the scale of the fitted ones.

        `fitted` is the kind that the column had in the fit, such as plain numbers or dates. A
        column whose cells are all missing has no kind, and passes.
        """
        if not times.can_stand_for(self.kind(name), fitted) and self._has_values(name):
            raise InputError(
                f"Column {name!r} held {times.DESCRIPTIONS[fitted]} in the fit, but holds "
                f"{times.DESCRIPTIONS[self.kind(name)]} in the new data. Give it in the same way."
            )

    def check_chunk_kind(self, name: str, first: str) -> None:
        """Refuse a column whose kind of time does not agree with `first`, that of the first chunk.

        A column whose cells are all missing in this chunk has no kind, and passes.
        """
        if not times.can_follow(self.kind(name), first) and self._has_values(name):
            raise UnusableColumn(
                name,
                f"holds {times.DESCRIPTIONS[first]} at first, but "
                f"{times.DESCRIPTIONS[self.kind(name)]} in the chunk that starts at "
                f"{self.rows.row_name(0)}. Give it in one way throughout.",
            )

    def trust_times(self, name: str) -> None:
        """From now on, read a column's ISO text as days in spite of any `times.doubts`.

        Results that an early version stored need this, since they were fitted without those doubts.
        """
        column = self._column(name)
        days = days_beyond_doubt(column) if isinstance(column, Labels) else None
        if days is not None:
            self._columns[name] = days

    def _in_place_of(self, name: str) -> str:
        """What to advise for a name that no column has."""
        call = re.fullmatch(r"\w+\((.+)\)", str(name))
        if call and call[1] in self.names:
            # The nearest name would be that of the raw column, which is not what was meant.
            return (
                "Only a formula computes new columns. Make this one first or, if it is an offset, "
                f"add offset({name}) to the formula."
            )
        return suggest(name, self.names)

    def _has_values(self, name: str) -> bool:
        """Whether a column of numbers or times has any cell that is not missing."""
        return not np.isnan(self.numbers(name, coded=True)).all()

    def _given_cells(self, name: str) -> pd.Series:
        """A column as a pandas Series, before any conversion to numbers or Labels."""
        self.check_name(name)
        if isinstance(self._data, pd.DataFrame):
            return self._data[self._labels[self._position[name]]]
        return to_pandas(self._data.get_column(name).to_frame().to_native()).iloc[:, 0]

    def _categories(self, name: str) -> Labels:
        """A column as Labels. Numbers become levels, and dates keep their spelling as dates."""
        column = self._column(name)
        if isinstance(column, Labels):
            return column
        try:  # from the caller's own cells, since float64 may have rounded them
            cells = self._given_cells(name)
            if name in self._time_kinds:
                codes, days = pd.factorize(cells)
                # A date without a time prints with that of midnight, which its level does not need.
                return Labels.of_codes(codes, [str(day).removesuffix(" 00:00:00") for day in days])
            return Labels.of(cells.to_numpy() if isinstance(cells.dtype, np.dtype) else cells.array)
        except InputError as error:
            raise UnusableColumn(name, "cannot be read as codes. " + message_of(error)) from None

    def _column(self, name: str) -> np.ndarray | Labels:
        """A column as numbers or Labels. It is read at first use, and its kind is noted then."""
        self.check_name(name)
        if name not in self._columns:
            column = self._read(name)
            self._columns[name] = column.values
            if column.kind != times.NUMBERS:
                self._time_kinds[name] = column.kind
        return self._columns[name]

    def _read(self, name: str) -> Column:
        """Convert one column of the caller's data by its type."""
        if not isinstance(self._data, pd.DataFrame):  # numbers need no detour through pandas
            series = self._data.get_column(name)
            if series.dtype.is_float() or series.dtype.is_integer():
                return Column(series.to_numpy())
        return read_column(name, self._given_cells(name))


def _as_matrix(data: pd.DataFrame) -> np.ndarray | None:
    """The frame as one (rows, columns) array, or None if that would be costly or impossible.

    All its columns must be numbers. A large frame must also give a view, and not a copy.
    """
    types = data.dtypes.tolist()
    # NumPy's kinds i, u and f are signed integers, unsigned ones and floats.
    all_numbers = all(isinstance(each, np.dtype) and each.kind in "iuf" for each in set(types))
    if not types or not all_numbers:
        return None
    if len(data) * len(types) <= _MOST_CELLS_AT_ONCE:
        return data.to_numpy(np.float64)
    # A row and a column are views of the same memory only if pandas keeps all in one array.
    first_row = data.iloc[:1].to_numpy()
    first_column = data.iloc[:, 0].to_numpy()
    return data.to_numpy() if np.may_share_memory(first_row, first_column) else None
