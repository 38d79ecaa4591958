"""Data frames of any library, read one column at a time."""

import json
from collections.abc import Container, Iterable, Mapping, Sequence
from types import NoneType
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gpusel.errors import InputError, UnusableColumn, suggest
from gpusel.inputs.frames import times
from gpusel.inputs.frames.dates import ISO, iso_days, typed_days
from gpusel.inputs.frames.table import EXACT_INTEGERS, Labels, Table
from gpusel.inputs.frames.text import (
    days_beyond_doubt,
    kind_of_text,
    looks_like_dates,
    looks_numeric,
    read_numbers,
)

_NUMBER_KINDS = ("integer", "floating", "mixed-integer-float", "decimal")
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


def is_dask(data: Any) -> bool:
    return hasattr(data, "__dask_graph__")


def is_row(data: Any) -> bool:
    return isinstance(data, Mapping) and all(np.ndim(value) == 0 for value in data.values())


def refuse_categories(name: str, values: Any) -> None:
    """For a response, weights or an offset: one column of any library, or a frame of them.

    A categorical type says that 3, 4 and 5 are classes, however much they look like amounts.
    """
    if isinstance(values, np.ndarray | list | tuple):
        return
    if is_frame(values):
        frame = as_frame(values)
        for column in frame.names:
            frame.refuse_categories(column)
    elif _is_categorical(values) and not _are_truths(values):
        raise InputError(f"{name} {_NOT_AMOUNTS}")


def _is_categorical(column: Any) -> bool:
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return pa.types.is_dictionary(column.type)
    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, pd.ArrowDtype):
        return pa.types.is_dictionary(dtype.pyarrow_dtype)
    if dtype is None or isinstance(dtype, np.dtype | pd.api.extensions.ExtensionDtype):
        return isinstance(dtype, pd.CategoricalDtype)
    import narwhals as nw

    series = nw.from_native(column, series_only=True, pass_through=True)
    return isinstance(series, nw.Series) and series.dtype in (nw.Categorical, nw.Enum)


def _are_truths(column: Any) -> bool:
    """Whether a categorical column has only the levels true and false, which count as 1 and 0."""
    levels = getattr(getattr(column, "dtype", None), "categories", None)
    return isinstance(levels, pd.Index) and levels.dtype == bool


def as_frame(data: Any, start: int = 0) -> "Frame":
    return data if isinstance(data, Frame) else Frame(data, start)


class Frame:
    """Named columns, each converted when it is first asked for.

    `start` is the position of its first row, if it is a chunk of something longer.
    """

    def __init__(self, data: Any, start: int = 0) -> None:
        if isinstance(data, Mapping | np.ndarray | list | pa.RecordBatch):
            data = to_pandas(data)
        self._cache: dict[str, np.ndarray | Labels] = {}
        self._time_kinds: dict[str, str] = {}
        self.reserved: list[str] = []
        """The columns that are no candidates under the dot, whichever function gets this frame."""
        is_pandas = isinstance(data, pd.DataFrame)
        if not is_pandas:
            import narwhals as nw

            data = nw.from_native(data, eager_only=True)
        self._data = data
        self._labels = data.columns.tolist() if is_pandas else data.columns
        self.names = list(map(str, self._labels))
        self._place = {name: j for j, name in enumerate(self.names)}
        self._repeated = {name for j, name in enumerate(self.names) if self._place[name] != j}
        self.rows = Table({}, range(start, start + len(data)), data.index if is_pandas else None)
        self.matrix = _as_matrix(data) if is_pandas and not self._repeated else None
        """All the columns, if they are numbers and that takes no large copy."""
        if self.matrix is not None:
            self._cache.update(zip(self.names, self.matrix.T, strict=True))

    def __contains__(self, name: object) -> bool:
        return name in self._place

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def dates(self) -> set[str]:
        """Those of the columns read so far that hold dates or times."""
        return set(self._time_kinds)

    def check_name(self, name: str) -> None:
        if name not in self._place:
            raise InputError(f"The data has no column {name!r}. {suggest(name, self.names)}")
        if name in self._repeated:
            raise InputError(f"The column name {name!r} is a duplicate. Give each its own name.")

    def reserve(self, names: Iterable[str]) -> None:
        """Set columns aside for a use after the search, such as clustering."""
        for name in names:
            self.check_name(name)
            self.reserved.append(name)

    def holds_categories(self, name: str) -> bool:
        """False also for a column that cannot be read at all, which is refused later."""
        self.check_name(name)
        try:
            column = self._column(name)
        except InputError:
            return False
        return isinstance(column, Labels) and (column.declared or not looks_numeric(column))

    def holds_truths(self, name: str) -> bool:
        """For a column that `holds_categories`."""
        column = self._column(name)
        return isinstance(column, Labels) and column.is_logical

    def refuse_categories(self, name: str) -> None:
        """For a column that is a response, weights or an offset."""
        column = self._column(name)
        if isinstance(column, Labels) and column.declared and not column.is_logical:
            raise UnusableColumn(name, _NOT_AMOUNTS)

    def numbers(self, name: str, coded: bool = False) -> np.ndarray:
        """`coded` says that the caller knows the column for a code, and wants its numbers too."""
        column = self._column(name)
        if isinstance(column, Labels):
            return read_numbers(column, name, self.rows.row_name, coded)
        return column

    def cells(self, name: str) -> pd.Series:
        """A column as the caller gave it."""
        self.check_name(name)
        if isinstance(self._data, pd.DataFrame):
            return self._data[self._labels[self._place[name]]]
        return to_pandas(self._data.get_column(name).to_frame().to_native()).iloc[:, 0]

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
        columns: dict[Any, Any] = {
            name: self._categories(name) if name in categorical else self.numbers(name)
            for name in names
        }
        return Table(columns, self.rows.positions, self.rows.index)

    def kind(self, name: str) -> str:
        """What the numbers of a column that has been read stand for: one of the `times`' kinds."""
        return self._time_kinds.get(name, times.NUMBERS)

    def check_new_kind(self, name: str, fitted: str = times.NUMBERS) -> None:
        """Refuse a column of new rows whose numbers are not on the scale of the fitted ones."""
        if not times.can_stand_for(self.kind(name), fitted) and self._has_values(name):
            raise InputError(
                f"Column {name!r} held {times.DESCRIPTIONS[fitted]} in the fit, but holds "
                f"{times.DESCRIPTIONS[self.kind(name)]} in the new data. Give it in the same way."
            )

    def check_chunk_kind(self, name: str, first: str) -> None:
        """Refuse a column whose kind is not that of the data's first chunk."""
        if self.kind(name) != first and self._has_values(name):
            raise UnusableColumn(
                name,
                f"holds {times.DESCRIPTIONS[first]} at first, but "
                f"{times.DESCRIPTIONS[self.kind(name)]} in the chunk that starts at "
                f"{self.rows.row_name(0)}. Give it in one way throughout.",
            )

    def trust_times(self, name: str) -> None:
        """From now on, read a column's ISO text as days in spite of any `times.doubts`."""
        column = self._column(name)
        if isinstance(column, Labels) and (days := days_beyond_doubt(column)) is not None:
            self._cache[name] = days

    def _has_values(self, name: str) -> bool:
        return not np.isnan(self.numbers(name, coded=True)).all()

    def _categories(self, name: str) -> Labels:
        column = self._column(name)
        if isinstance(column, Labels):
            return column
        try:  # from the caller's own cells, since float64 may have rounded them
            cells = Frame.cells(self, name)
            if name in self._time_kinds:
                codes, days = pd.factorize(cells)
                return Labels.of_codes(codes, [str(day).removesuffix(" 00:00:00") for day in days])
            return Labels.of(cells.to_numpy() if isinstance(cells.dtype, np.dtype) else cells.array)
        except InputError as error:
            raise UnusableColumn(name, f"cannot be read as codes. {error}") from None

    def _column(self, name: str) -> np.ndarray | Labels:
        self.check_name(name)
        if name not in self._cache:
            foreign = None if isinstance(self._data, pd.DataFrame) else self._data.get_column(name)
            if foreign is not None and (foreign.dtype.is_float() or foreign.dtype.is_integer()):
                self._cache[name] = foreign.to_numpy()
            else:
                self._cache[name], time_kind = _from_pandas(name, Frame.cells(self, name))
                if time_kind is not None:
                    self._time_kinds[name] = time_kind
        return self._cache[name]


def to_pandas(data: Any) -> pd.DataFrame:
    """A table of another library, or a dict or records. Long integers keep their digits."""
    if isinstance(data, pa.Table | pa.RecordBatch):
        return from_arrow(pa.table(data), split_blocks=True)
    if isinstance(data, Mapping | np.ndarray | list):
        return _from_lists(data)
    import narwhals as nw

    table = nw.from_native(data, eager_only=True)
    frame = table.to_pandas()
    for name, dtype in table.schema.items():
        if dtype == nw.Categorical and table.implementation.is_polars():
            # Unlike an Enum's, this order is an accident of which value came first.
            frame[name] = _sorted_categories(frame[name])
        elif dtype.is_integer() and _is_rounded(frame[name]):
            frame[name] = from_arrow(table.get_column(name).to_frame().to_arrow())[name]
    return frame


def from_arrow(table: pa.Table, **options: Any) -> pd.DataFrame:
    """Arrow's `to_pandas`, except that no level is lost, or ordered by how the rows were cut."""
    if notes := table.schema.pandas_metadata:  # pandas cannot read its own names for nested types
        usual = {field.name for field in table.schema if not _kept_in_arrow(field.type)}
        notes["columns"] = [c for c in notes["columns"] if c.get("field_name", c["name"]) in usual]
        table = table.replace_schema_metadata({"pandas": json.dumps(notes)})
    frame = table.to_pandas(types_mapper=_kept_in_arrow, **options)
    exact = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    for j, (name, kind) in enumerate(zip(table.schema.names, table.schema.types, strict=True)):
        if pa.types.is_integer(kind) and table.column(j).null_count:
            if name in frame and _is_rounded(frame[name]):
                frame[name] = table.column(j).to_pandas(types_mapper=exact.get).array
        elif pa.types.is_dictionary(kind) and name in frame:
            orders = [chunk.dictionary for chunk in table.column(j).chunks if len(chunk)]
            if not all(order.equals(orders[0]) for order in orders):
                frame[name] = _sorted_categories(frame[name])
    return frame


def _kept_in_arrow(kind: pa.DataType) -> pd.ArrowDtype | None:
    """Python's objects cannot hold every value of these types, and would be slow to make."""
    odd = pa.types.is_nested(kind) or pa.types.is_date(kind) or pa.types.is_time(kind)
    return pd.ArrowDtype(kind) if odd else None


def _from_lists(columns: Any) -> pd.DataFrame:
    try:
        frame = pd.DataFrame(columns, copy=False)
    except ValueError as error:
        raise InputError(f"The data's columns must be lists of one length ({error}).") from error
    # Beside None, pandas makes floats of integers.
    gapped = list(frame) if isinstance(columns, list) else []
    if isinstance(columns, Mapping):
        lists = {name: cells for name, cells in columns.items() if isinstance(cells, list)}
        gapped = [name for name, cells in lists.items() if NoneType in map(type, cells)]
    if rounded := [name for name in gapped if _is_rounded(frame[name])]:
        frame[rounded] = pd.DataFrame(columns, dtype=object)[rounded]
    return frame


def _is_rounded(cells: pd.Series) -> bool:
    return cells.dtype == np.float64 and bool((np.abs(cells.to_numpy()) >= EXACT_INTEGERS).any())


def _sorted_categories(cells: pd.Series) -> pd.Series:
    return cells.cat.reorder_categories(sorted(cells.cat.categories))


def _as_matrix(data: pd.DataFrame) -> np.ndarray | None:
    types = data.dtypes.tolist()
    if not types or not all(isinstance(t, np.dtype) and t.kind in "iuf" for t in set(types)):
        return None
    if len(data) * len(types) <= _MOST_CELLS_AT_ONCE:
        return data.to_numpy(np.float64)
    is_view = np.may_share_memory(data.iloc[:1].to_numpy(), data.iloc[:, 0].to_numpy())
    return data.to_numpy() if is_view else None


def _from_pandas(name: str, series: pd.Series) -> tuple[np.ndarray | Labels, str | None]:
    """A column and, if it holds dates or times, their kind."""
    if isinstance(series.dtype, pd.ArrowDtype) and _is_categorical(series):
        series = from_arrow(pa.table({name: pa.array(series)}))[name]
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
        return series.to_numpy(), None
    if isinstance(dtype, pd.CategoricalDtype):
        labels = Labels.of_codes(series.cat.codes.to_numpy(), dtype.categories, declared=True)
        # New rows may give as categories what the fit had as numbers or as days.
        return labels, kind_of_text(labels) if looks_like_dates(labels) else None
    kind = pd.api.types.infer_dtype(series, skipna=True)
    if dtype.kind in "iuf" or kind in _NUMBER_KINDS:
        return series.to_numpy(np.float64, na_value=np.nan), None
    if dtype.kind == "c" or kind == "complex":
        raise UnusableColumn(name, "holds complex numbers. Give each part its own column.")
    if (days := typed_days(series)) is not None:
        return days, times.kind_of_type(series)
    # Times seldom repeat, and so would be slow to read level by level.
    if kind == "string" and len(series) > 1000 and ISO.fullmatch(str(series.iat[0])):
        text = pa.array(series, from_pandas=True)
        days = iso_days(text)
        if days is not None and not any(times.doubts(text)):
            return days, times.kind_of_cell(series.iat[0])
    try:
        labels = Labels.of(series)
    except (TypeError, NotImplementedError) as error:
        raise UnusableColumn(
            name, "holds lists or other containers. Give each value its own column."
        ) from error
    if not looks_like_dates(labels):
        return labels, None
    return labels, times.TIME_OF_DAY if kind == "time" else kind_of_text(labels)
