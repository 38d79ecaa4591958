"""A Kind: how the objects of one class become named fields, and are made again."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, field
from functools import cached_property
from pkgutil import resolve_name
from typing import Any

Fields = dict[str, Any]


@dataclass(frozen=True)
class Kind:
    """How the objects of one class are stored. A list of names is one text, split at spaces."""

    home: str
    """The class, as "module:name". It is imported when it is first needed."""
    fields: str = ""
    """The stored names. Where the attribute has another, write "stored=attribute"."""
    cached: str = ""
    """Likewise, cached properties that are kept once computed, since they need the rows."""
    derived: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)
    """More stored values, each a function of the object."""
    unstored: str = ""
    """The attributes that are left out. They come back as their default, or else as None."""
    retired: str = ""
    """Stored names that only earlier versions wrote. Only `finish` sees them."""
    finish: Callable[[Fields], None] | None = None
    """Turns what was read, by attribute or derived name, into the object's attributes."""
    variants: Mapping[str, Callable[[Fields], bool]] = field(default_factory=dict)
    """Subclasses with the same fields, each with a test of the attributes that tells it apart."""
    local: bool = False
    """Whether it refers to this machine's files or devices, so that only a pickle may hold it."""

    @cached_property
    def cls(self) -> Any:
        """The class at `home`. That must be where it is defined, since `name_of` looks there."""
        found = resolve_name(self.home)
        if f"{found.__module__}:{found.__qualname__}" != self.home:
            raise TypeError(f"gpusel/store/kinds.py has {self.home}, but that class has moved.")
        return found

    @cached_property
    def attributes(self) -> dict[str, str]:
        """The attribute of each stored name."""
        return _pairs(" ".join([self.fields, self.cached, self.retired, *self.derived]))

    def fields_of(self, value: Any) -> Fields:
        """An object's values by their stored names.

        An optional field that is None is left out, so that earlier versions can open the file.
        """
        is_named_tuple = hasattr(value, "_fields")
        held = value._asdict() if is_named_tuple else vars(value)
        # An attribute that the Kind does not list would be lost without a word.
        unknown = held.keys() - self._known
        if unknown:
            raise TypeError(f"gpusel/store/kinds.py does not list {self.home}.{min(unknown)}.")
        found = {
            name: held[attribute]
            for name, attribute in self.attributes.items()
            if attribute in held and not (held[attribute] is None and attribute in self._optional)
        }
        return found | {name: get(value) for name, get in self.derived.items()}

    def build(self, fields: Fields) -> Any:
        """Make an object from its stored fields. One that is absent takes the class's default."""
        values: Fields = {
            name: None for name in self.unstored.split() if name not in self._defaults
        }
        values |= {self.attributes[name]: value for name, value in fields.items()}
        if self.finish is not None:
            self.finish(values)
        for name in self.retired.split():
            values.pop(name, None)
        if issubclass(self.cls, tuple):
            return self.cls(**values)

        # As in pickle, `__init__` is not run: the object passed its checks before it was stored.
        made: Any = object.__new__(self._class_of(values))
        defaults = {name: make() for name, make in self._defaults.items()}
        vars(made).update(defaults | values)
        lacking = self._required - vars(made).keys()
        if lacking:
            # `load` reports this as a damaged file.
            raise KeyError(min(lacking))
        return made

    def _class_of(self, values: Fields) -> type:
        """The first of the `variants` whose test these attributes pass, or else the class."""
        for home, applies in self.variants.items():
            if applies(values):
                return resolve_name(home)
        return self.cls

    @cached_property
    def _defaults(self) -> dict[str, Callable[[], Any]]:
        """For each field of a dataclass that has a default, a function that makes it."""
        own = dataclasses.fields(self.cls) if dataclasses.is_dataclass(self.cls) else ()
        factories = {f.name: f.default_factory for f in own if f.default_factory is not MISSING}
        # `f=f` ties each function to its own field, and not to the loop's last.
        plain = {f.name: (lambda f=f: f.default) for f in own if f.default is not MISSING}
        return factories | plain

    @cached_property
    def _required(self) -> set[str]:
        """The attributes that a record must give, since the class has no default for them."""
        return {name for name in _pairs(self.fields).values() if not hasattr(self.cls, name)}

    @cached_property
    def _optional(self) -> set[str]:
        """The attributes whose default in the class is None."""
        # The 0 stands in for a missing default, which must not pass for None.
        return {name for name in _pairs(self.fields).values() if getattr(self.cls, name, 0) is None}

    @cached_property
    def _known(self) -> set[str]:
        """All that an object may hold: the listed attributes, and its cached properties."""
        members = [member for base in self.cls.__mro__ for member in vars(base).items()]
        caches = [name for name, item in members if isinstance(item, cached_property)]
        return {*self.attributes.values(), *self.unstored.split(), *caches}


def _pairs(text: str) -> dict[str, str]:
    """From "a b=c" to {"a": "a", "b": "c"}: each stored name with its attribute."""
    return {word.partition("=")[0]: word.rpartition("=")[2] for word in text.split()}
