"""What a formula learns, such as knots and medians, for each problem of a batch apart."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpusel.backend import Array
from gpusel.errors import InputError, message_of
from gpusel.inputs.design.coding import FrameCoding
from gpusel.inputs.design.fills import medians
from gpusel.inputs.design.rows import Block
from gpusel.inputs.design.specification import Specification
from gpusel.inputs.design.summary import learn
from gpusel.inputs.formula.bases import Polynomial
from gpusel.inputs.formula.evaluation import Evaluator, learns
from gpusel.inputs.formula.functions import as_numbers, is_column
from gpusel.inputs.formula.syntax import Node, columns_of
from gpusel.inputs.frames.screening import Screen
from gpusel.inputs.frames.table import Argument, Table


class CodedGroup(NamedTuple):
    """One group's rows as columns, and its own coding."""

    coding: FrameCoding
    rows: np.ndarray
    """Those of the table in which its responses are present."""
    block: Block
    reason: str
    """Why the rows could not be coded, or "". The block then holds zeros."""


def code_groups(coding: FrameCoding, table: Table, bounds: np.ndarray) -> Iterator[CodedGroup]:
    """Code each group of rows by what the formula learns from that group alone.

    Group g has the table's rows from bounds[g] up to bounds[g + 1]. If the responses lack different
    rows, each would learn something else, so each group then comes once for each response.
    """
    responses = coding.spec.responses
    if isinstance(responses, Argument):  # a matrix of responses becomes columns of the table
        y = coding.backend.to_host(coding.backend.asarray(table.columns[responses]))
        named = dict(zip(responses.columns, y.T, strict=True))
        table = replace(table, columns=table.columns | named)
        responses = {name: name for name in named}
    present = [_present(table, node) for node in responses.values()]
    if all((each == present[0]).all() for each in present):
        response_sets = [responses]
    else:
        response_sets = [{name: node} for name, node in responses.items()]
    # The rows that lack a response are left out below, so responses are no longer optional.
    screen = replace(coding.spec.screen, optional=())
    specs = [replace(coding.spec, responses=some, screen=screen) for some in response_sets]
    for start, stop in pairwise(bounds):
        for spec, is_present in zip(specs, present, strict=False):
            yield _code_group(coding, spec, table, start + np.flatnonzero(is_present[start:stop]))


def code_polynomials(
    coding: FrameCoding, table: Table, bounds: np.ndarray
) -> tuple[FrameCoding, Block] | None:
    """Code all the groups at once, which is a fast `code_groups` for when only `poly` learns.

    Each group is a run of the table's rows between two of the `bounds`. The result is a coding that
    holds every run's polynomials, from which `coding_of` takes one run's, and the coded rows.

    It is None if some run needs `code_groups`: it lacks a response, has a weight of 0, or fails.
    """
    if not _can_code_at_once(coding, table, bounds):
        return None
    evaluator = Evaluator(table, {})
    by_row = copy(coding)
    by_row.learned = {}
    try:
        for call, polynomial in coding.learned.items():
            arguments = [evaluator.value(child) for child in call.children]
            variables = [as_numbers(argument) for argument in arguments if is_column(argument)]
            by_row.learned[call] = polynomial.for_runs(variables, bounds)
        # `by_row` has a polynomial for every row, so each run's first row stands for the run.
        return coding_of(by_row, bounds[:-1]), by_row.block(table)
    except InputError:
        return None


def coding_of(coding: FrameCoding, runs: int | np.ndarray) -> FrameCoding:
    """A copy of a coding that holds many polynomials, with only those at the positions `runs`.

    After `code_polynomials`, this gives the coding by which one group's fit codes new rows.
    """
    own = copy(coding)
    own.learned = {call: learned.take(runs) for call, learned in coding.learned.items()}
    return own


def _code_group(
    coding: FrameCoding, spec: Specification, table: Table, rows: np.ndarray
) -> CodedGroup:
    """Learn medians, knots and the like from these `rows` of the table alone, and code those rows.

    `coding` is that of the whole batch, and `spec` replaces its own to say which responses are
    meant. A group that cannot be coded gets zeros and a reason, so that it spoils no other.
    """
    own = copy(coding)
    own.spec = spec
    if not len(rows):
        return CodedGroup(own, rows, _zeros(own, 0), "")
    try:
        own_rows = table.take(rows)
        if spec.screen.fills:
            own.spec = replace(spec, fills=medians(spec, own_rows))
        own.learned = learn(spec, own.spec.filled(own_rows))
        return CodedGroup(own, rows, own.block(own_rows), "")
    except InputError as error:
        return CodedGroup(own, rows, _zeros(own, len(rows)), message_of(error))


def _can_code_at_once(coding: FrameCoding, table: Table, bounds: np.ndarray) -> bool:
    """Whether only `poly` learns, and only in the predictors, and every row of every run counts.

    Those are the conditions under which `code_polynomials` gives what `code_groups` would. A run is
    a group's rows, between two of the `bounds`.
    """
    spec = coding.spec
    if spec.screen.fills or isinstance(spec.responses, Argument):
        return False
    for response in spec.responses.values():
        if learns(response) or not _present(table, response).all():
            return False
    # A run without rows has nothing to learn from.
    if not np.diff(bounds).all():
        return False
    weights: Array = table.columns[spec.screen.weights] if spec.screen.weights else None
    if weights is not None and not weights.all():
        return False
    return all(isinstance(learned, Polynomial) for learned in coding.learned.values())


def _present(table: Table, response: Node) -> np.ndarray:
    """(rows,): whether each row has all the columns that a response is made of."""
    own = Table({name: table.columns[name] for name in columns_of(response)}, table.positions)
    # An infinite cell is not missing. `kept` is None if every row is complete.
    kept = Screen(keep_infinite=True).scan(own).kept
    is_present = np.zeros(len(table), dtype=bool)
    is_present[slice(None) if kept is None else kept] = True
    return is_present


def _zeros(coding: FrameCoding, rows: int) -> Block:
    """A block of zeros, with the arrays that the coding would have given it.

    It keeps the place of a group that could not be coded, so that all the blocks can be joined.
    """
    spec = coding.spec
    zeros = coding.backend.xp.zeros
    return Block(
        zeros((rows, len(coding.terms.column_names))),
        zeros((rows, len(coding.responses))),
        None if spec.screen.weights is None else zeros(rows),
        zeros(rows) if spec.offsets or spec.offset_as_values else None,
    )
