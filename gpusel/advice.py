"""Messages that advise keywords, which Python, the command and R each spell in their own way.

    raise InputError("There are too many models. Give " + keyword("max_size", 3) + ".")

Such a message is a `str` in Python's spelling, and also remembers its parts. They survive `+`,
`Message.join` and pickling. An f-string, like any other method of `str`, gives plain text, which
every interface shows as it is.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self, TypeAlias

Value: TypeAlias = bool | int | float | str | list[str]


@dataclass(frozen=True)
class AdvisedKeyword:
    """A keyword that a message names, and the value that it advises, if any."""

    name: str
    value: Value | None = None


@dataclass(frozen=True)
class AdvisedFunction:
    """A public function that a message advises to call on the data."""

    name: str


Advice: TypeAlias = AdvisedKeyword | AdvisedFunction


class Message(str):
    """Text and advice. Its value as a `str` has the advice in Python's spelling."""

    parts: tuple[str | Advice, ...]

    def __new__(cls, *pieces: str | Advice) -> Self:
        """A piece that is itself a Message brings its own parts."""
        parts: list[str | Advice] = []
        for piece in pieces:
            parts += piece.parts if isinstance(piece, Message) else [piece]
        message = super().__new__(cls, _spelled(parts, in_python))
        message.parts = tuple(parts)
        return message

    def __add__(self, later: str) -> "Message":
        return Message(self, later) if isinstance(later, str) else NotImplemented

    def __radd__(self, earlier: str) -> "Message":
        return Message(earlier, self) if isinstance(earlier, str) else NotImplemented

    def __reduce__(self) -> tuple[type, tuple[str | Advice, ...]]:
        return Message, self.parts

    def join(self, messages: Iterable[str]) -> "Message":
        """As `str.join`, with the parts of all the messages kept."""
        pieces: list[str] = []
        for message in messages:
            pieces += [self, message] if pieces else [message]
        return Message(*pieces)

    def spelled(self, spell: Callable[[Advice], str]) -> str:
        """The message with each advice as `spell` writes it. The text is never changed."""
        return _spelled(self.parts, spell)


def keyword(name: str, value: Value | None = None) -> Message:
    """The words `name=value`, or without a value `name=`, to be added to a message."""
    return Message(AdvisedKeyword(name, value))


def public_function(name: str) -> Message:
    """The words `gpusel.name`, to be added to a message."""
    return Message(AdvisedFunction(name))


def in_python(advice: Advice) -> str:
    """Advice as it is written in a call from Python."""
    if isinstance(advice, AdvisedFunction):
        return f"gpusel.{advice.name}"
    value = advice.value
    if value is None:
        return f"{advice.name}="
    if isinstance(value, str | list):
        return f"{advice.name}={value!r}"
    return f"{advice.name}={spell_number(value)}"


def spell_number(value: float) -> str:
    """A whole number in full, and any other to ten digits, as all three interfaces read it."""
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _spelled(parts: Iterable[str | Advice], spell: Callable[[Advice], str]) -> str:
    """Join the text and the advice into a plain `str`."""
    return "".join(part if isinstance(part, str) else spell(part) for part in parts)
