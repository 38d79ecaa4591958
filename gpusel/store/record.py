"""The record of a result: a tree of JSON's types, and named arrays.

This is what a pickle holds. `archive` extends it for files, which cannot hold Python's objects.
docs/methods/stored-format.md has the format.
"""

import math
from collections.abc import Callable
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np

from gpusel import __version__
from gpusel.advice import Message
from gpusel.errors import InputError
from gpusel.storable import Storable
from gpusel.store.kind import Fields, Kind
from gpusel.store.kinds import KINDS, name_of

FORMAT = 2

_PLAIN = {str, int, bool, type(None)}
_SEQUENCES: dict[str, Any] = {"list": list, "set": set, "frozenset": frozenset}
_SPANS: dict[str, Any] = {"range": range, "slice": slice}
_SEQUENCE_TYPES = set(_SEQUENCES.values())
_SPAN_TYPES = set(_SPANS.values())
_SCALARS = np.number | np.bool_ | np.str_


def later_version(what: str) -> InputError:
    """The error for a record that has `what`, such as "format 3", which this version lacks."""
    return InputError(
        f"This result was saved by a later gpusel: it has {what}, which gpusel {__version__} does "
        "not know. Upgrade gpusel to open it."
    )


def _without_messages(objects: np.ndarray) -> np.ndarray:
    """An array, such as a batch's reasons, with plain text for each Message in it.

    pickle would otherwise name that class.
    """
    places = [place for place, item in enumerate(objects.flat) if isinstance(item, Message)]
    if not places:
        return objects
    plain = objects.copy()
    for place in places:
        plain.flat[place] = str(objects.flat[place])
    return plain


class Writer:
    """Makes one record.

    Without `nested`, a result inside another is left to pickle, which then stores it only once
    however many share it. `outside` gives the name of an object that the reader will supply.
    """

    def __init__(self, nested: bool = True, outside: Callable[[Any], str | None] | None = None):
        self._nested = nested
        self._outside = outside
        self._objects: list[dict[str, Any]] = []
        self._arrays: dict[str, Any] = {}
        # By id, each object and its reference. Holding the object keeps its id from being reused.
        self._seen: dict[int, tuple[Any, Any]] = {}
        self._field = ""  # the field being written, after which its arrays are named

    def record(self, result: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """The result's record, whose last object is the result itself, and its arrays by name."""
        self._object(result)
        return {"format": FORMAT, "gpusel": __version__, "objects": self._objects}, self._arrays

    def write(self, value: Any) -> Any:
        """A value in JSON's types. One that JSON lacks becomes {tag: content}.

        An array or an object is stored once, and each use of it is a reference.
        """
        kind = type(value)
        if kind in _PLAIN:
            return value
        if kind is Message:  # a note is stored as its text
            return str(value)
        if kind is float:
            return value if math.isfinite(value) else {"float": str(value)}
        if kind is tuple:
            return self._tuple(value)
        if kind is dict:
            return {"dict": [self._tuple(tuple(value)), self._tuple(tuple(value.values()))]}
        if kind in _SEQUENCE_TYPES:
            return {kind.__name__: self._tuple(tuple(value))}
        if kind in _SPAN_TYPES:
            return {kind.__name__: self._tuple((value.start, value.stop, value.step))}
        if kind is not np.ndarray and isinstance(value, _SCALARS):
            return {"scalar": [value.dtype.str, self.write(value.item())]}
        if id(value) not in self._seen:
            self._seen[id(value)] = value, self._shared(value)
        # `_seen` has pairs of an object and its reference.
        return self._seen[id(value)][1]

    def foreign(self, value: Any) -> Any:
        """Set aside an array or another library's value, and return the reference to it."""
        # The number makes the name unique, and the field tells a reader of the file what it is.
        name = f"{len(self._arrays)}-{self._field}"
        if isinstance(value, np.ndarray) and value.dtype.kind == "O":
            value = _without_messages(value)
        self._arrays[name] = value
        return {"array": name}

    def parts(self, value: Any) -> tuple[str, Fields]:
        """The name of an object's kind, and the values to store of it by their stored names."""
        name = name_of(value)
        if name is None:
            raise TypeError(f"gpusel/store/kinds.py has no entry for {type(value)}.")
        return name, KINDS[name].fields_of(value)

    def is_own(self, value: Any) -> bool:
        """Whether a value is one of gpusel's objects that this record stores field by field."""
        if isinstance(value, Storable):
            return self._nested
        return type(value).__module__.startswith("gpusel.")

    def _shared(self, value: Any) -> Any:
        """Store an object at its first sight, and return the reference that all its uses share."""
        name = None if self._outside is None else self._outside(value)
        if name:
            return {"outside": name}
        return self._object(value) if self.is_own(value) else self.foreign(value)

    def _object(self, value: Any) -> Any:
        """Add an object to the record, after all that it holds, and return its reference."""
        kind, fields = self.parts(value)
        written = {}
        for name, item in fields.items():
            self._field = name
            written[name] = item if type(item) in _PLAIN else self.write(item)
        self._objects.append({"kind": kind, "fields": written})
        return {"object": len(self._objects) - 1}

    def _tuple(self, values: tuple[Any, ...]) -> Any:
        """Write a tuple's items. Named tuples of one class become a table, column by column.

        There may be 100,000 terms, so plain values are not visited one by one.
        """
        kinds = set(map(type, values))
        if kinds <= _PLAIN:
            return values
        # Tuples of plain values need no conversion either.
        if kinds == {tuple} and set(map(type, chain.from_iterable(values))) <= _PLAIN:
            return values
        if len(kinds) == 1 and hasattr(values[0], "_fields") and self.is_own(values[0]):
            kind, fields = self.parts(values[0])
            getters = {name: attrgetter(KINDS[kind].attributes[name]) for name in fields}
            columns = {name: self._tuple(tuple(map(get, values))) for name, get in getters.items()}
            return {"table": [kind, columns]}
        return list(map(self.write, values))


class Reader:
    """Reads one record. `outside` makes each object that the writer left out."""

    def __init__(
        self, arrays: dict[str, Any], outside: dict[str, Callable[[], Any]] | None = None
    ) -> None:
        """`arrays` has the record's arrays, and `outside` the makers of the rest, by name."""
        self.arrays = arrays
        self._outside = outside or {}
        self._objects: list[Any] = []

    def result(self, record: dict[str, Any]) -> Any:
        """Build the record's objects in their order. The last is the result."""
        if record["format"] > FORMAT:
            raise later_version(f"format {record['format']}")
        for entry in record["objects"]:
            kind = self.kind(entry["kind"], entry["fields"])
            fields = {name: self.read(item) for name, item in entry["fields"].items()}
            self._objects.append(kind.build(fields))
        return self._objects[-1]

    def kind(self, name: str, fields: Fields) -> Kind:
        """The Kind of this name. An unknown field is refused: to skip it could change answers."""
        if name not in KINDS:
            raise later_version(f"an object of the kind {name!r}")
        unknown = fields.keys() - KINDS[name].attributes.keys()
        if unknown:
            raise later_version(f"the field {min(unknown)!r} in its {name}")
        return KINDS[name]

    def read(self, value: Any) -> Any:
        """The value that `Writer.write` wrote."""
        if type(value) is list:
            return tuple(map(self.read, value))
        if type(value) is not dict:
            return value
        ((tag, content),) = value.items()
        return self.tagged(tag, content)

    def tagged(self, tag: str, content: Any) -> Any:
        """The value that was written as {tag: content}."""
        match tag:
            case "array":
                return self.arrays[content]
            case "object":
                return self._objects[content]
            case "outside":
                return self._outside[content]()
            case "float":
                return float(content)
            case "scalar":
                # The content is NumPy's code for the type, and then the value.
                return np.dtype(content[0]).type(self.read(content[1]))
            case "dict":
                # The content is all the keys, and then all the values.
                return dict(zip(*map(self.read, content), strict=True))
            case "table":
                return self._table(*content)
        if tag in _SPANS:
            return _SPANS[tag](*self.read(content))
        if tag in _SEQUENCES:
            return _SEQUENCES[tag](self.read(content))
        raise later_version(f"a value of the type {tag!r}")

    def _table(self, kind_name: str, columns: Fields) -> tuple[Any, ...]:
        """Named tuples of one kind, which were written as one column for each field."""
        kind = self.kind(kind_name, columns)
        rows = zip(*map(self.read, columns.values()), strict=True)
        has_todays_fields = tuple(kind.attributes[name] for name in columns) == kind.cls._fields
        if has_todays_fields:  # this is much faster than `build`
            return tuple(map(kind.cls._make, rows))
        return tuple(kind.build(dict(zip(columns, row, strict=True))) for row in rows)
