"""Names and text in R's quotes, for formulas and for messages that suggest one."""

import re

_PLAIN_NAME = re.compile(r"(?!\.+\d*$)(?:[^\W\d_]|\.(?!\d))[\w.]*")
_RESERVED = re.compile(
    r"if|else|repeat|while|function|for|in|next|break|TRUE|FALSE|NULL|Inf|NaN|NA(_[a-z]+_)?"
)


def spell_name(name: str) -> str:
    """A column's name as a formula writes it: in backticks, if R needs them."""
    plain = _PLAIN_NAME.fullmatch(name) and not _RESERVED.fullmatch(name)
    return name if plain else escaped(name, "`")


def unescaped(token: str) -> str:
    """The text of a quoted token, without its quotation marks and its backslash escapes."""
    controls = {"n": "\n", "r": "\r", "t": "\t"}
    # [1:-1] drops the marks, and found[1] is the character after a backslash.
    return re.sub(r"(?s)\\(.)", lambda found: controls.get(found[1], found[1]), token[1:-1])


def escaped(text: str, mark: str) -> str:
    """The text between two of this quotation mark, with the escapes that R needs."""
    escapes = {"\\": "\\\\", mark: "\\" + mark, "\n": "\\n", "\r": "\\r", "\t": "\\t"}
    return mark + text.translate(str.maketrans(escapes)) + mark
