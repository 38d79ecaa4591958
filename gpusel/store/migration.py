"""From the state in a pickle of format 1 to today's objects, by way of format 2's fields.

pickle fills whichever class it finds under an old name, a stand-in or today's, with the old
attributes. When it reaches a result, all that the result holds is converted. A field of format 2
has the old attribute's name, without an underscore in front.
"""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from gpusel.storable import Storable
from gpusel.store.format1 import OLD_CLASSES, StandIn
from gpusel.store.kind import Fields
from gpusel.store.kinds import KINDS


class Ready(NamedTuple):
    """One of today's objects among the old ones."""

    value: Any


def _of_search(old: Fields) -> Fields:
    """The fields `k` and `sigma2` for an old selection, whose attributes are `old`.

    It kept the ridge penalty and the variance of Cp in its Problem, which is no longer stored.
    """
    problem = vars(old["problem"])
    return {"k": problem["k"], "sigma2": vars(problem["sample"])["sigma2"]}


def _proved(old: Fields, searches: int) -> Fields:
    """The field `n_proved` for an old result of so many `searches`, with the attributes `old`.

    It had one status for them all, so either all count as proved or none does.
    """
    return {"n_proved": searches if old["status"] in ("optimal", "tolerance") else 0}


# The fields that are not simply old attributes.
_NEW_FIELDS: dict[str, Callable[[Fields], Fields]] = {
    "selection": _of_search,
    "all subsets": _of_search,
    "goal with a default": lambda old: {"default": "bicc"},  # also on wide data
    "cross-validation": lambda old: _proved(old, len(old["names"])),
    "stability": lambda old: _proved(old, len(_items(old["winners"])[0])),
    "borrowed rows": lambda old: {"coding": old["code"].__self__},
    "scan": lambda old: {"changed": old["verdict"]},
    "natural spline": lambda old: {"knots": old["spline"].t, "coefficients": old["spline"].c},
}


def convert_in_place(target: Any, state: Fields) -> None:
    """Fill the empty object `target` from the `state` in an old pickle, converting a result.

    pickle keeps the very object that it made, so a result has to change its class in place.
    """
    # `OLD_CLASSES` has "kind:fields" for each old class, or nothing if it needs no converting.
    kind = (_entry(target.__class__) or "").partition(":")[0]
    if kind and issubclass(KINDS[kind].cls, Storable):
        made = _Converter().build(kind, state)
        object.__setattr__(target, "__class__", type(made))
        state = vars(made)
    vars(target).update(state)


class _Converter:
    """Turns old objects into today's. One that several others share is converted only once."""

    def __init__(self) -> None:
        self._done: dict[int, Any] = {}

    def build(self, kind: str, state: Fields) -> Any:
        """Today's object of this kind, from an old object's attributes."""
        # Format 2 names its fields without the underscore of a private attribute.
        old = {name.lstrip("_"): value for name, value in state.items()}
        if kind in _NEW_FIELDS:
            old |= _NEW_FIELDS[kind](old)
        wanted = old.keys() & KINDS[kind].attributes.keys()
        return KINDS[kind].build({name: self.convert(old[name]) for name in wanted})

    def convert(self, value: Any) -> Any:
        """The value with every old object in it replaced by today's."""
        if type(value) in (tuple, list, set, frozenset):
            return type(value)(map(self.convert, value))
        if type(value) is dict:
            return {self.convert(key): self.convert(item) for key, item in value.items()}
        if isinstance(value, Ready):
            return value.value
        if isinstance(value, Storable):  # a result has already converted itself
            return value
        entry = _entry(value.__class__)
        if not entry:
            return value
        if id(value) not in self._done:
            kind, _, tuple_fields = entry.partition(":")
            if tuple_fields:  # today's named tuple may have more items than these
                state = dict(zip(tuple_fields.split(), _items(value), strict=False))
            else:
                state = vars(value)
            self._done[id(value)] = self.build(kind, state)
        return self._done[id(value)]


def _items(named_tuple: Any) -> tuple[Any, ...]:
    """The items of an old named tuple, whether pickle found today's class or a stand-in."""
    return named_tuple.items if isinstance(named_tuple, StandIn) else named_tuple


@cache
def _entry(cls: Any) -> str | None:
    """The entry of `OLD_CLASSES` for a class that pickle has found, or None if it has none.

    The class is a stand-in, or one of today's that still goes by an old name. The entry has its
    kind and, after a colon, a named tuple's old fields.
    """
    if issubclass(cls, StandIn):
        return cls.old_entry
    for module, classes in OLD_CLASSES.items():
        # Look only in modules that are loaded, and in their dicts, so that no stand-in is made.
        names = getattr(sys.modules.get(f"gpusel.{module}"), "__dict__", {})
        for name, entry in classes.items():
            if names.get(name) is cls:
                return entry
    return None
