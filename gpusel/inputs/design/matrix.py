"""The Design of a numeric matrix, whose columns need no coding."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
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
    any. `positions` says where x's rows are in the data, and `responses` names y's columns.
    """
    numbered_rows = Table({}, range(len(x)) if positions is None else positions)
    rows = numbered_rows if frame is None else frame.rows
    offered = _numbered_terms(x.shape[1]) if terms is None else terms
    names = offered.column_names if terms is None else offered.names(range(len(offered)))
    choices = read_choices(names, options, partial(_without_backticks, names))
    kept = offered
    # `sources` has the positions in x of the columns that are not excluded.
    sources: Sequence[int] = range(x.shape[1])
    if choices.exclude:
        sources = [j for j, name in enumerate(names) if name not in choices.exclude]
        kept = Terms.singles([names[j] for j in sources])

    columns: dict[Key, Array] = {
        Argument("X", offered.column_names[run]): x[:, run] for run in _runs(sources)
    }
    parts = tuple(columns)
    named = options.named_columns()
    if named:
        raise InputError(f"An array has no column {named[0]!r}. Give values in place of the name.")
    response, given = read_arguments(y, rows, options, () if frame is None else frame, responses)
    assert response is not None
    weights = None if options.weights is None else WEIGHTS
    screen = options.screen(weights, responses=[response], roles=tuple(given), plain=[response])
    table = Table(columns | given, rows.positions, rows.index)
    scan = Scan(table, screen, options.threads, choices.exclude)
    coding = MatrixCoding(
        terms=choices.arrange(kept),
        offered=offered,
        sources=sources,
        parts=parts,
        response=response,
        has_offset=OFFSET in given,
        intercept=options.intercept,
        backend=options.backend,
        from_frame=frame is not None,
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


def _without_backticks(names: Sequence[str], written: str) -> str | None:
    """The one of the `names` that a formula spells as `written`, or None.

    So a keyword may give a column's name in backticks, even where there is no formula.
    """
    return next((name for name in names if spell(name) == written), None)


def read_arguments(
    y: Any,
    rows: Table,
    options: DesignOptions,
    taken: Container[str],
    names: Sequence[str] | None = None,
) -> tuple[Argument | None, dict[Key, Array]]:
    """Check the response, weights and offset that came as values, with one for each of `rows`.

    It returns the response's key, or None without y, and each array by its key. The responses get
    the `names`, or else their own, or made-up ones that are not `taken`.
    """
    count = len(rows)
    backend = options.backend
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
        # Text of two levels gets a more helpful error, which points to the binomial family.
        column = None if options.binomial else as_one_column(y)
        if column is not None:
            refuse_two_levels("y", classes_in(column, column.names[0]))
        raise
    options.check_responses(values.shape[1])
    response = Argument("y", tuple(names or response_names(y, values.shape[1], taken)))
    return response, {response: values, **given}


def response_names(y: Any, count: int, taken: Container[str]) -> Sequence[str]:
    """The names of y's `count` columns: their own, or else made-up ones that are not `taken`."""
    if hasattr(y, "columns") and is_frame(y):
        names = Frame(y).names
        if names != ["0"]:  # which is what pandas calls one column that has no name
            return names
    own_name = getattr(y, "name", None)
    if isinstance(own_name, str) and own_name:
        return [own_name]
    made = numbered("y", count) if count > 1 else ("y",)
    if not taken:
        return made
    # Brackets set a made-up name apart from a column of the same name.
    return [f"({name})" if name in taken else name for name in made]


def explains_itself(name: str) -> InputError:
    """The error for a response that is also among the predictors."""
    return InputError(
        f"The response {name!r} is also a column of X, where it would explain itself. "
        "Drop it from X, or give its name in place of y."
    )


@lru_cache(maxsize=8)
def _numbered_terms(count: int) -> Terms:
    """The terms x1, x2 and so on. They are cached, since small calls come in long loops."""
    return Terms.singles(numbered("x", count))


def _runs(columns: Sequence[int]) -> list[slice]:
    """Cut ascending columns into runs of neighbours, since a slice needs no copy of the data.

    There is always at least one run, which may be empty.
    """
    # A range is all the columns, from 0, since none was excluded.
    if isinstance(columns, range) or not columns:
        return [slice(0, len(columns))]
    runs: list[slice] = []
    for column in columns:
        if runs and runs[-1].stop == column:
            runs[-1] = slice(runs[-1].start, column + 1)
        else:
            runs.append(slice(column, column + 1))
    return runs


@dataclass(frozen=True)
class MatrixCoding:
    """The Coding of a numeric matrix, which only picks out columns."""

    terms: Terms
    offered: Terms
    """The terms of the caller's matrix, before exclusions and groups."""
    sources: Sequence[int]
    """Where each column is in the caller's matrix."""
    parts: tuple[Key, ...]
    """The Table's keys for the runs of neighbouring columns that are not excluded."""
    response: Argument
    has_offset: bool
    intercept: bool
    backend: Backend
    from_frame: bool
    """Whether the names are those of a frame's columns, rather than made up or R's labels."""
    weights_column = None

    def block(self, table: Table) -> Block:
        """Join the parts of some complete rows into a Block on the back end."""
        found = table.columns
        convert = self.backend.asarray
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
        """The columns of the `terms` in `new`, an array or a frame of rows to predict.

        An array must have all the columns of the fit's matrix, and a frame only those of the terms.
        `offset` is the caller's offset for these rows. `unseen` is unused, as a matrix has no
        factors.
        """
        inputs = self.offered.column_names
        frame = None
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
        table = Table({Argument("the new data", names): x}, rows.positions, rows.index)
        Screen(backend=self.backend).scan(table)  # it refuses infinite cells
        offset = new_offset(offset, len(rows), self.has_offset, self.backend, frame)
        return Encoded(x, offset, rows.labels())

    def formula(self, terms: Sequence[int]) -> str:
        """A formula in R's spelling that names these terms, with groups as their members."""
        chosen = {self.sources[column] for column in self.terms.columns(terms)}
        right = [
            spell(name) if self.from_frame else name
            for term in (self.offered.items if chosen else ())
            if not chosen.isdisjoint(term.columns)
            for name in term.names
        ]
        return write_formula([spell(name) for name in self.response.columns], right, self.intercept)
