"""The types of a kernel's arguments, and how a call hands them to machine code.

A kernel's annotations are its signature. Each is `int`, `float`, `bool`, one of the array types
below, or a named tuple of those. Arrays are C-contiguous and writeable.

Machine code gets the address of a list of 64-bit words: one for each number, and for each array its
address and then its shape. It puts its result in the first word.
"""

import struct
from collections.abc import Callable, Sequence
from ctypes import addressof, c_char
from typing import Annotated, Any, NamedTuple, TypeAlias, get_args, get_origin, get_type_hints

import numpy as np


class ArrayType(NamedTuple):
    """What a kernel requires of an array argument."""

    dtype: np.dtype
    ndim: int


class TupleType(NamedTuple):
    """What a kernel requires of an argument that is a named tuple: its class, and each field."""

    cls: type
    fields: dict[str, "Type"]


Type: TypeAlias = ArrayType | TupleType | type

Floats1: TypeAlias = Annotated[np.ndarray, np.float64, 1]
Floats2: TypeAlias = Annotated[np.ndarray, np.float64, 2]
Floats3: TypeAlias = Annotated[np.ndarray, np.float64, 3]
Floats4: TypeAlias = Annotated[np.ndarray, np.float64, 4]
Ints1: TypeAlias = Annotated[np.ndarray, np.int64, 1]
Ints2: TypeAlias = Annotated[np.ndarray, np.int64, 2]
Bytes1: TypeAlias = Annotated[np.ndarray, np.uint8, 1]
Bytes2: TypeAlias = Annotated[np.ndarray, np.uint8, 2]
Flags1: TypeAlias = Annotated[np.ndarray, np.bool_, 1]
Flags2: TypeAlias = Annotated[np.ndarray, np.bool_, 2]
Bits1: TypeAlias = Annotated[np.ndarray, np.uint64, 1]

# For each type of number: what a caller may give for it, and how `struct` writes it as a word.
_ACCEPTED = {int: (int, np.int64), float: (float,), bool: (bool, np.bool_)}
_CODES = {int: "q", float: "d", bool: "?7x", type(None): "q"}


class Signature:
    """The types of one kernel's arguments and result, and the words that carry them."""

    def __init__(self, function: Callable[..., Any]) -> None:
        """Read the types from the annotations of a kernel's function."""
        hints = get_type_hints(function, include_extras=True)
        self.result: type = hints.pop("return")
        self.arguments = {name: _type_of(hint) for name, hint in hints.items()}
        # "=" asks for this machine's byte order, with no padding between the words.
        self._words = struct.Struct("=" + _codes(self.arguments))

    def pack(self, values: Sequence[Any]) -> bytearray:
        """Check a call's arguments, and write them as the 64-bit words that the machine code reads.

        The words hold only the addresses of the arrays, so the caller must keep those alive.
        """
        words: list[Any] = []
        _add_words(words, self.arguments, values)
        return bytearray(self._words.pack(*words))

    def unpack_result(self, words: bytearray) -> Any:
        """The kernel's result, which its machine code has left in the first word of the call."""
        if self.result is type(None):
            return None
        return struct.unpack_from("=" + _CODES[self.result], words)[0]


def address_of(buffer: np.ndarray | bytearray) -> int:
    """The address of an array's or a bytearray's memory, to be handed to machine code.

    It raises a TypeError unless the memory is C-contiguous and writeable, as a kernel assumes.
    """
    return addressof(c_char.from_buffer(buffer))


def _type_of(hint: Any) -> Type:
    """Turn the annotation `hint` of a kernel's argument into its Type, or refuse it.

    The Type tells both how a call checks that argument, and how the argument is compiled.
    """
    if get_origin(hint) is Annotated:
        _, dtype, ndim = get_args(hint)
        return ArrayType(np.dtype(dtype), ndim)
    # Only the class of a named tuple has `_fields`.
    if hasattr(hint, "_fields"):
        fields = get_type_hints(hint, include_extras=True)
        return TupleType(hint, {name: _type_of(field) for name, field in fields.items()})
    if hint not in _ACCEPTED:
        raise TypeError(f"A kernel cannot take {hint}. kernels.signature has the types for arrays.")
    return hint


def _codes(types: dict[str, Type]) -> str:
    """The `struct` format that writes arguments of these types as 64-bit words.

    A number takes one word, an array its address and its shape, and a tuple the words of its
    fields.
    """
    codes = []
    for kind in types.values():
        if isinstance(kind, ArrayType):
            # "q" is a 64-bit integer: one for the address, and one for each axis.
            codes.append("q" * (1 + kind.ndim))
        elif isinstance(kind, TupleType):
            codes.append(_codes(kind.fields))
        else:
            codes.append(_CODES[kind])
    return "".join(codes)


def _add_words(words: list[Any], types: dict[str, Type], values: Sequence[Any]) -> None:
    """Append the words for these arguments of a kernel: numbers, and arrays' addresses and shapes.

    Machine code would misread a value of another type, so each is checked against `types`.

    `types` has the Type of each argument by its name, and `values` has the arguments in that order.
    """
    for (name, kind), value in zip(types.items(), values, strict=True):
        if isinstance(kind, ArrayType):
            if value.dtype != kind.dtype or value.ndim != kind.ndim:
                raise TypeError(f"{name} must be {kind}, not {value.dtype} in {value.ndim} axes.")
            # An empty array is never read, and `address_of` would refuse it.
            words.append(address_of(value) if value.size else 0)
            words += value.shape
        elif isinstance(kind, TupleType):
            _add_words(words, kind.fields, value)
        elif isinstance(value, _ACCEPTED[kind]):
            words.append(value)
        else:
            raise TypeError(f"{name} must be {kind.__name__}, not {value!r}.")
