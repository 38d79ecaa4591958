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
        found = resolve_name(self.home)
        if f"{found.__module__}:{found.__qualname__}" != self.home:
            raise TypeError(f"gpusel/store/kinds.py has {self.home}, but that class has moved.")
        return found

    @cached_property
    def attributes(self) -> dict[str, str]:
        """The attribute of each stored name."""
        return _pairs(" ".join([self.fields, self.cached, self.retired, *self.derived]))

    def fields_of(self, value: Any) -> Fields:
        """What is stored. An optional field that is None is not, so earlier versions open it."""
        held = value._asdict() if hasattr(value, "_fields") else vars(value)
        if unknown := held.keys() - self._known:
            raise TypeError(f"gpusel/store/kinds.py does not list {self.home}.{min(unknown)}.")
        found = {
            name: held[attribute]
            for name, attribute in self.attributes.items()
            if attribute in held and not (held[attribute] is None and attribute in self._optional)
        }
        return found | {name: get(value) for name, get in self.derived.items()}

    def build(self, fields: Fields) -> Any:
        """The object of stored fields. One that is absent takes the class's default."""
        values = dict.fromkeys(n for n in self.unstored.split() if n not in self._defaults)
        values |= {self.attributes[name]: value for name, value in fields.items()}
        if self.finish is not None:
            self.finish(values)
        for name in self.retired.split():
            values.pop(name, None)
        if issubclass(self.cls, tuple):
            return self.cls(**values)
        made: Any = object.__new__(self._class_of(values))  # its checks were passed before
        vars(made).update({name: make() for name, make in self._defaults.items()} | values)
        if lacking := self._required - vars(made).keys():
            raise KeyError(min(lacking))
        return made

    def _class_of(self, values: Fields) -> type:
        for home, applies in self.variants.items():
            if applies(values):
                return resolve_name(home)
        return self.cls

    @cached_property
    def _defaults(self) -> dict[str, Callable[[], Any]]:
        own = dataclasses.fields(self.cls) if dataclasses.is_dataclass(self.cls) else ()
        factories = {f.name: f.default_factory for f in own if f.default_factory is not MISSING}
        plain = {f.name: (lambda f=f: f.default) for f in own if f.default is not MISSING}
        return factories | plain

    @cached_property
    def _required(self) -> set[str]:
        return {name for name in _pairs(self.fields).values() if not hasattr(self.cls, name)}

    @cached_property
    def _optional(self) -> set[str]:
        return {name for name in _pairs(self.fields).values() if getattr(self.cls, name, 0) is None}

    @cached_property
    def _known(self) -> set[str]:
        members = [member for base in self.cls.__mro__ for member in vars(base).items()]
        caches = [name for name, item in members if isinstance(item, cached_property)]
        return {*self.attributes.values(), *self.unstored.split(), *caches}


def _pairs(text: str) -> dict[str, str]:
    return {word.partition("=")[0]: word.rpartition("=")[2] for word in text.split()}
