"""The names of columns that a call mentions, in its formula and in its keywords."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress

from gpusel.errors import InputError
from gpusel.inputs.design.options import DesignOptions, as_names
from gpusel.inputs.formula.syntax import columns_of, parse
from gpusel.inputs.frames.frames import Frame
from gpusel.inputs.frames.table import Argument


def mentioned_columns(
    formula: str | Sequence[str] | Argument, frame: Frame, options: DesignOptions
) -> Iterator[str]:
    """Each name that the formula or a keyword may mean as a column.

    Some may be no column of the frame. Nothing is parsed until the names are asked for.
    """
    if isinstance(formula, str):
        yield from columns_of(parse(formula, frame))
    elif not isinstance(formula, Argument):
        yield from formula
    yield from options.named_columns()
    yield from frame.reserved
    yield from as_names(options.factors)
    for term in _texts_in([options.include, options.exclude, options.groups, options.conflicts]):
        yield term
        with suppress(InputError):  # a column's name need not be in a formula's spelling
            yield from columns_of(parse(term, frame))


def _texts_in(given: object) -> Iterator[str]:
    """All the text in nested lists, and among the values of dicts."""
    if isinstance(given, str):
        yield given
    elif isinstance(given, Mapping):
        yield from _texts_in(list(given.values()))
    elif isinstance(given, Collection):  # an iterator would be used up
        for item in given:
            yield from _texts_in(item)
