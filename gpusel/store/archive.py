"""A record as a file: a zip of `record.json` and one .npy file for each array."""

import datetime
import json
import os
from contextlib import nullcontext
from typing import Any, BinaryIO
from zipfile import ZipFile, ZipInfo

import numpy as np
import pandas as pd

from gpusel.atomic import replacing
from gpusel.backend import NUMPY, Backend
from gpusel.errors import InputError
from gpusel.storable import Storable
from gpusel.store.kind import Fields, Kind
from gpusel.store.record import Reader, Writer
from gpusel.store.sharing import with_rows, without_rows
from gpusel.store.vetting import vetted

_RECORD = "record.json"
_READING = "reading.json"
# `save` does not compress. These leave room for a file that someone has zipped again.
_MOST_GROWTH = 20
_ALWAYS_UNPACKED = 1 << 26


def save(result: Storable, path: Any, rows: bool, reading: dict[str, Any] | None = None) -> None:
    """Write a result to a path or an open file, as a zip of its record and its arrays.

    `rows` says whether the file keeps the data. If not, `vetted` first checks that the sums give no
    row away, and may trim or refuse the result. `reading` has the options with which the command
    read its file, for `saved_reading`.
    """
    if not isinstance(rows, bool | np.bool_):
        raise InputError(f"rows must be True or False, not {rows!r}.")
    target, _ = _located(path, "write")
    record, arrays = _FileWriter(bool(rows)).record(result if rows else vetted(result))
    opened = nullcontext(target) if hasattr(target, "write") else replacing(target)
    with opened as file, ZipFile(file, "w") as archive:
        archive.writestr(ZipInfo(_RECORD), json.dumps(record, allow_nan=False))
        if reading:
            archive.writestr(ZipInfo(_READING), json.dumps(reading))
        for name, array in arrays.items():
            # A member's size is not known beforehand, and without zip64 it could not pass 2 GB.
            with archive.open(ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load(path: str | os.PathLike[str] | BinaryIO) -> Any:
    """Read a result that `save` wrote. No code in the file is run.

    Parameters
    ----------
    path
        A file's name, or an open binary file.

    Returns
    -------
    The result, on the CPU. It has its rows only if it was saved with `rows=True`.

    Examples
    --------
    >>> import gpusel
    >>> cars = gpusel.example("mtcars")
    >>> gpusel.best_model("mpg ~ .", cars).save("mpg.gpusel")
    >>> len(gpusel.load("mpg.gpusel").predict(cars))
    32
    """
    source, name = _located(path, "read")
    try:
        with nullcontext(source) if hasattr(source, "read") else open(source, "rb") as file:
            record, arrays = _unpack(file, name)
        result = _FileReader(arrays).result(record)
        if not isinstance(result, Storable):
            raise ValueError("it holds no result")
    except InputError:
        raise
    except Exception as error:  # zipfile, json and NumPy each raise several kinds
        if isinstance(error, OSError) and error.filename:
            raise InputError(f"Cannot read {name}: {error.strerror}.") from error
        raise InputError(
            f"Cannot load {name}: it is damaged or cut short, or was not written by save "
            f"({type(error).__name__}: {error}). A pickle opens with pickle.load, and R's results "
            "with readRDS."
        ) from error
    return result


def saved_reading(path: str) -> dict[str, Any]:
    """The `reading` that a file was saved with. `load` must have accepted the file."""
    with ZipFile(os.path.expanduser(path)) as archive:
        return json.loads(archive.read(_READING)) if _READING in archive.namelist() else {}


def _located(path: Any, method: str) -> tuple[Any, str]:
    """The path or the open file to use, and its name for messages.

    An open file is known by having the `method`, which is "read" or "write".
    """
    if hasattr(path, method):
        return path, "the file"
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Give a file's path or an open file, not {type(path).__name__}.")
    return os.path.expanduser(path), repr(os.fsdecode(path))


def _unpack(file: BinaryIO, name: str) -> tuple[Any, dict[str, np.ndarray]]:
    """A file's record, and its arrays by name. One that would fill the memory is refused.

    `name` is what the message calls the file.
    """
    with ZipFile(file) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        # Seeking to the end gives the file's own size.
        if unpacked > max(_ALWAYS_UNPACKED, _MOST_GROWTH * file.seek(0, os.SEEK_END)):
            raise InputError(
                f"Cannot load {name}: it would unpack to {unpacked / 1e6:,.0f} MB, over "
                f"{_MOST_GROWTH} times its size. If you trust it, zip it without compression."
            )
        record = json.loads(archive.read(_RECORD))
        arrays = {}
        for member in archive.namelist():
            if member.endswith(".npy"):
                with archive.open(member) as stream:
                    array = np.lib.format.read_array(stream, allow_pickle=False)
                    arrays[member.removesuffix(".npy")] = array
                    if stream.read(1):  # the checksum is tested only at the end
                        raise ValueError(f"{member} is longer than its header says")
    return record, arrays


class _FileWriter(Writer):
    """The Writer for files, which can hold only JSON and plain arrays.

    It takes pandas' objects apart, moves a device's arrays to the host, and keeps or removes the
    rows.
    """

    def __init__(self, rows: bool) -> None:
        """`rows` says whether the file keeps the data, or only sums over it."""
        super().__init__()
        self._rows = rows
        self._backend = NUMPY

    def is_own(self, value: Any) -> bool:
        """As in any Writer, but a back end of any class counts too, so that `parts` replaces it."""
        return isinstance(value, Backend) or super().is_own(value)

    def parts(self, value: Any) -> tuple[str, Fields]:
        """An object's kind and fields, with or without its rows. A file opens on the CPU."""
        if isinstance(value, Backend):
            return "numpy", {}
        kind, fields = super().parts(value)
        if fields.get("backend", NUMPY) != NUMPY:
            self._backend = fields["backend"]  # which will have to fetch this object's arrays
        if self._rows:
            return with_rows(value, kind, fields)
        return without_rows(value, kind, fields)

    def foreign(self, value: Any) -> Any:
        """Write a frame, an index, a date or an array under a tag that `_FileReader` knows."""
        if isinstance(value, pd.DataFrame):
            # Each column is written as an index, which keeps its type.
            columns = [pd.Index(column, tupleize_cols=False) for _, column in value.items()]
            return {"frame": self.write((value.index, value.columns, *columns))}
        if isinstance(value, pd.Index):
            return {"index": self.write((tuple(value.names), *_index_parts(value)))}
        if isinstance(value, datetime.date):
            return {"time" if isinstance(value, datetime.datetime) else "date": value.isoformat()}
        if not hasattr(value, "shape"):
            raise TypeError(f"A file cannot hold a value of {type(value)}.")
        array = value if isinstance(value, np.ndarray) else self._backend.to_host(value)
        # Python's objects would need pickle in a .npy file, so they go into the JSON.
        if array.dtype.kind == "O":
            return {"objects": self.write((array.shape, _labels(array.ravel())))}
        return super().foreign(array)


class _FileReader(Reader):
    """The Reader for files, which puts together again what `_FileWriter` took apart."""

    def kind(self, name: str, fields: Fields) -> Kind:
        """The Kind of this name, as in any Reader, unless it is one that only pickles may hold.

        Such a kind would let a stranger's file read this machine's files or devices.
        """
        kind = super().kind(name, fields)
        if kind.local:
            raise ValueError(f"a file cannot hold a {name}")
        return kind

    def tagged(self, tag: str, content: Any) -> Any:
        """The value under one of the tags that only files have, or else under a record's own."""
        match tag:
            case "frame":
                index, names, *columns = self.read(content)
                cells = {j: pd.Series(values, index, name=j) for j, values in enumerate(columns)}
                return pd.DataFrame(cells, index).set_axis(names, axis=1)
            case "index":
                names, *parts = self.read(content)
                return _index(*parts).set_names(list(names))
            case "date":
                return datetime.date.fromisoformat(content)
            case "time":
                return pd.Timestamp(content)
            case "objects":
                shape, values = self.read(content)
                return np.fromiter(values, object).reshape(shape)
        return super().tagged(tag, content)


def _index_parts(index: Any) -> tuple[Any, ...]:
    """Take a pandas index apart: the name of its form, and the values that `_index` needs."""
    if isinstance(index, pd.RangeIndex):
        return "range", index.start, index.stop, index.step
    if isinstance(index, pd.MultiIndex):
        return "levels", tuple(index.levels), tuple(map(np.asarray, index.codes))
    if isinstance(index, pd.CategoricalIndex):
        return "categories", index.codes, index.categories, bool(index.ordered)
    if isinstance(index, pd.IntervalIndex):
        return "intervals", index.left, index.right, index.closed
    if isinstance(index.dtype, pd.DatetimeTZDtype):
        return "times", index.tz_convert(None), str(index.tz)
    if isinstance(index.dtype, np.dtype) and index.dtype.kind != "O":
        return "array", index.to_numpy()
    return "values", _labels(index.to_numpy(object)), str(index.dtype)


def _index(form: str, *parts: Any) -> pd.Index:
    """The pandas index that `_index_parts` took apart into the name of its `form`, and `parts`."""
    match form:
        case "range":
            return pd.RangeIndex(*parts)
        case "levels":
            return pd.MultiIndex(*parts)
        case "categories":
            return pd.CategoricalIndex(pd.Categorical.from_codes(*parts))
        case "intervals":
            return pd.IntervalIndex.from_arrays(*parts)
        case "times":
            # The parts are the times in UTC, and the name of their zone.
            return parts[0].tz_localize("UTC").tz_convert(parts[1])
        case "array":
            return pd.Index(*parts)
    values, dtype = parts
    # Before pandas 3, the type "str" would turn a missing label into text.
    return pd.Index(list(values), None if dtype == "str" else dtype, tupleize_cols=False)


def _labels(values: Any) -> tuple[Any, ...]:
    """Labels as values that a record can hold. One of any other type becomes its text."""

    def label(value: Any) -> Any:
        """One label as a plain value, a tuple or a date, with None for a missing one."""
        if type(value) in (str, int, float, bool) or isinstance(value, np.number):
            return value
        if isinstance(value, tuple):
            return _labels(value)
        if value is None or value is pd.NA or value is pd.NaT:
            return None
        return value if isinstance(value, datetime.date) else str(value)

    return tuple(map(label, values))
