"""What all results of several problems share: each problem's own result is found by its key."""

from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property
from numbers import Integral
from typing import Any, TypeVar

import pandas as pd

from gpusel.errors import listed

Result = TypeVar("Result")


class Keyed(Mapping[Any, Result]):
    """A mapping from each problem's key to its result, which is made when it is asked for."""

    # Mapping would compare all the results, and so make them all.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __iter__(self) -> Iterator[Any]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    @property
    def _keys(self) -> pd.Index:
        """Each problem's key, in order."""
        raise NotImplementedError

    def _position(self, key: Hashable) -> int:
        """The position of the problem that has this key, or else a KeyError.

        A whole number that is no key counts as a position, as in a list, unless the keys are the
        caller's own numbers.
        """
        if key in self._positions:
            return self._positions[key]
        keys = self._keys
        # The kinds are truth values, integers and real numbers. A RangeIndex only counts the
        # problems.
        are_numbers = keys.dtype.kind in "biuf" and not isinstance(keys, pd.RangeIndex)
        if isinstance(key, Integral) and not are_numbers and -len(self) <= int(key) < len(self):
            # A negative position counts from the end.
            return int(key) % len(self)
        raise KeyError(f"There is no problem {key!r}. The keys are {listed(self)}.")

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return {key: position for position, key in enumerate(self)}
