"""The Design of a numeric matrix, whose columns need no coding."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import Any

import numpy as np

from gpusel.backend import Array, Backend
from gpusel.errors import InputError
from gpusel.inputs.design.choices import read_choices
from gpusel.inputs.design.design import Design, Encoded
from gpusel.inputs.design.memory import Scan
from gpusel.inputs.design.new_data import new_frame, new_matrix, new_offset, write_formula
from gpusel.inputs.design.options import DesignOptions
from gpusel.inputs.design.rows import Block
from gpusel.inputs.design.terms import Terms
from gpusel.inputs.formula.syntax import spell
from gpusel.inputs.frames.arrays import as_columns, as_vector, is_array, is_numeric, numbered
from gpusel.inputs.frames.classes import as_one_column, classes_in, refuse_two_levels
from gpusel.inputs.frames.frames import Frame, is_frame
from gpusel.inputs.frames.screening import Screen
from gpusel.inputs.frames.table import OFFSET, WEIGHTS, Argument, Key, Table


def design_from_matrix(
    x: Array,
    y: Any,
    terms: Terms | None,
    options: DesignOptions,
    responses: Sequence[str] | None = None,
    frame: Frame | None = None,
    positions: np.ndarray | None = None,
) -> Design:
    """The Design of a model matrix without its intercept, such as R makes.

    `terms` describes all of x's columns; by default they are x1, x2 and so on. Only single columns
    can be excluded here, so R does that before coding. `frame` is the one whose columns x holds, if
    any. `positions` says where x's rows are in the data.
    """
    numbered_rows = Table({}, range(len(x)) if positions is None else positions)
    rows = numbered_rows if frame is None else frame.rows
    offered = _numbered_terms(x.shape[1]) if terms is None else terms
    names = offered.column_names if terms is None else offered.names(range(len(offered)))
    choices = read_choices(
        names, options, lambda name: dict(zip(map(spell, names), names, strict=True)).get(name)
    )
    kept = offered
    sources: Sequence[int] = range(x.shape[1])
    if choices.exclude:
        sources = [j for j, name in enumerate(names) if name not in choices.exclude]
        kept = Terms.singles([names[j] for j in sources])

    columns: dict[Key, Array] = {
        Argument("X", offered.column_names[run]): x[:, run] for run in _runs(sources)
    }
    parts = tuple(columns)
    for name in options.named_columns():
        raise InputError(f"An array has no column {name!r}. Give values in place of the name.")
    response, given = read_arguments(y, rows, options, () if frame is None else frame, responses)
    assert response is not None
    weights = None if options.weights is None else WEIGHTS
    screen = options.screen(weights, [response], tuple(given), [response])
    table = Table(columns | given, rows.positions, rows.index)
    scan = Scan(table, screen, options.threads, choices.exclude)
    coding = MatrixCoding(
        choices.arrange(kept),
        offered,
        sources,
        parts,
        response,
        OFFSET in given,
        options.intercept,
        options.backend,
        frame is not None,
    )
    width = len(sources) + len(response.columns)
    return Design(
        coding.terms,
        scan.rows(coding.block, width),
        coding,
        response.columns,
        options.intercept,
        options.backend,
        census=scan.census,
    )


def read_arguments(
    y: Any,
    rows: Table,
    options: DesignOptions,
    taken: Container[str],
    names: Sequence[str] | None = None,
) -> tuple[Argument | None, dict[Key, Array]]:
    """The response's key, and those of the response, weights and offset that came as values."""
    count, backend = len(rows), options.backend
    given: dict[Key, Array] = {
        key: as_vector(key.name, argument, count, backend, rows.index)
        for key, argument in ((WEIGHTS, options.weights), (OFFSET, options.offset))
        if argument is not None and not isinstance(argument, str)
    }
    if y is None:
        return None, given
    try:
        values = as_columns("y", y, count, backend, rows.index)
    except InputError:
        if not options.binomial and (column := as_one_column(y)) is not None:
            refuse_two_levels("y", classes_in(column, column.names[0]))
        raise
    options.check_responses(values.shape[1])
    response = Argument("y", tuple(names or response_names(y, values.shape[1], taken)))
    return response, {response: values, **given}


def response_names(y: Any, count: int, taken: Container[str]) -> Sequence[str]:
    """Their own names, or else made-up ones that no predictor has."""
    if hasattr(y, "columns") and is_frame(y) and (names := Frame(y).names) != ["0"]:
        return names
    if isinstance(name := getattr(y, "name", None), str) and name:
        return [name]
    made = numbered("y", count) if count > 1 else ("y",)
    return [f"({name})" if name in taken else name for name in made] if taken else made


def explains_itself(name: str) -> InputError:
    return InputError(
        f"The response {name!r} is also a column of X, where it would explain itself. "
        "Drop it from X, or give its name in place of y."
    )


@lru_cache(maxsize=8)
def _numbered_terms(count: int) -> Terms:
    return Terms.singles(numbered("x", count))


def _runs(columns: Sequence[int]) -> list[slice]:
    """Neighbouring columns as slices, which are views. There is at least one."""
    if isinstance(columns, range) or not columns:
        return [slice(0, len(columns))]
    runs = [list(run) for _, run in groupby(enumerate(columns), lambda pair: pair[1] - pair[0])]
    return [slice(run[0][1], run[-1][1] + 1) for run in runs]


@dataclass(frozen=True)
class MatrixCoding:
    terms: Terms
    offered: Terms
    """The terms of the caller's matrix, before exclusions and groups."""
    sources: Sequence[int]
    """Where each column is in the caller's matrix."""
    parts: tuple[Key, ...]
    response: Argument
    has_offset: bool
    intercept: bool
    backend: Backend
    from_frame: bool
    """Whether the names are those of a frame's columns, rather than made up or R's labels."""
    weights_column = None

    def block(self, table: Table) -> Block:
        found, convert = table.columns, self.backend.asarray
        parts = [convert(found[key]) for key in self.parts]
        return Block(
            parts[0] if len(parts) == 1 else self.backend.xp.concatenate(parts, axis=1),
            convert(found[self.response]),
            convert(found[WEIGHTS]) if WEIGHTS in found else None,
            convert(found[OFFSET]) if OFFSET in found else None,
        )

    def encode(
        self, new: Any, terms: Sequence[int], offset: Any = None, unseen: str = "raise"
    ) -> Encoded:
        inputs, frame = self.offered.column_names, None
        chosen = [self.sources[column] for column in self.terms.columns(terms)]
        names = tuple(inputs[column] for column in chosen)
        if is_array(new, self.backend) and is_numeric(new):
            x = new_matrix(new, inputs, self.backend)[:, np.array(chosen, dtype=np.intp)]
            rows = Table({}, range(len(x)))
        else:
            frame = new_frame(new, inputs)
            # A frame with other names altogether is read by position, as the fit's array was.
            unrelated = len(frame.names) == len(inputs) and not any(n in frame for n in inputs)
            if unrelated and not self.from_frame:
                names = tuple(frame.names[column] for column in chosen)
            rows = frame.rows
            x = np.array([frame.numbers(name) for name in names]).reshape(len(names), len(rows)).T
            for name in names:
                frame.check_new_kind(name)
        x = self.backend.asarray(x)
        Screen(backend=self.backend).scan(
            Table({Argument("the new data", names): x}, rows.positions, rows.index)
        )
        offset = new_offset(offset, len(rows), self.has_offset, self.backend, frame)
        return Encoded(x, offset, rows.labels())

    def formula(self, terms: Sequence[int]) -> str:
        chosen = {self.sources[column] for column in self.terms.columns(terms)}
        right = [
            spell(name) if self.from_frame else name
            for term in (self.offered.items if chosen else ())
            if not chosen.isdisjoint(term.columns)
            for name in term.names
        ]
        return write_formula([spell(name) for name in self.response.columns], right, self.intercept)
