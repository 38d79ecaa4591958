"""What a formula learns, such as knots and medians, for each problem of a batch apart."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

from gpusel.errors import InputError
from gpusel.inputs.design.coding import FrameCoding
from gpusel.inputs.design.fills import medians
from gpusel.inputs.design.rows import Block
from gpusel.inputs.design.summary import learn
from gpusel.inputs.formula.bases import Polynomial
from gpusel.inputs.formula.evaluation import Evaluator, learns
from gpusel.inputs.formula.functions import as_numbers, is_column
from gpusel.inputs.formula.syntax import Node, columns_of
from gpusel.inputs.frames.screening import Screen
from gpusel.inputs.frames.table import Argument, Table


class CodedGroup(NamedTuple):
    coding: FrameCoding
    rows: np.ndarray
    """Those of the table in which its responses are present."""
    block: Block
    reason: str
    """Why the rows could not be coded, or "". The block then holds zeros."""


def code_groups(coding: FrameCoding, table: Table, bounds: np.ndarray) -> Iterator[CodedGroup]:
    """Each run of rows between the bounds, coded by what the formula learns from it alone.

    If the responses lack different rows, each run comes once for each response.
    """
    responses = coding.spec.responses
    if isinstance(responses, Argument):
        y = coding.backend.to_host(coding.backend.asarray(table.columns[responses]))
        named = dict(zip(responses.columns, y.T, strict=True))
        table, responses = replace(table, columns=table.columns | named), {n: n for n in named}
    present = [_present(table, node) for node in responses.values()]
    alike = all((each == present[0]).all() for each in present)
    sets = [responses] if alike else [{name: node} for name, node in responses.items()]
    screen = replace(coding.spec.screen, optional=())
    specs = [replace(coding.spec, responses=some, screen=screen) for some in sets]
    for (start, stop), (j, spec) in product(pairwise(bounds), enumerate(specs)):
        rows, own, reason = start + np.flatnonzero(present[j][start:stop]), copy(coding), ""
        own.spec, block = spec, None
        try:
            if len(rows):
                own_rows = table.take(rows)
                if spec.screen.fills:
                    own.spec = replace(spec, fills=medians(spec, own_rows))
                own.learned = learn(spec, own.spec.filled(own_rows))
                block = own.block(own_rows)
        except InputError as error:
            reason = str(error)
        yield CodedGroup(own, rows, block or _zeros(own, len(rows)), reason)


def code_polynomials(
    coding: FrameCoding, table: Table, bounds: np.ndarray
) -> tuple[FrameCoding, Block] | None:
    """All the runs at once, if only `poly` learns. `coding_of` gives a run's own coding.

    None if some run needs `code_groups`: it lacks a response, has a weight of 0, or would fail.
    """
    spec, evaluator, own = coding.spec, Evaluator(table, {}), copy(coding)
    if spec.screen.fills or isinstance(spec.responses, Argument):
        return None
    weights: Any = spec.screen.weights and table.columns[spec.screen.weights]
    usual = all(_present(table, y).all() and not learns(y) for y in spec.responses.values())
    if not (usual and np.diff(bounds).all() and (weights is None or weights.all())):
        return None
    if not all(isinstance(learned, Polynomial) for learned in coding.learned.values()):
        return None
    try:
        own.learned = {}
        for call, learned in coding.learned.items():
            variables = filter(is_column, map(evaluator.value, call.children))
            own.learned[call] = learned.for_runs(list(map(as_numbers, variables)), bounds)
        return coding_of(own, bounds[:-1]), own.block(table)
    except InputError:
        return None


def coding_of(coding: FrameCoding, runs: Any) -> FrameCoding:
    own = copy(coding)
    own.learned = {call: learned.take(runs) for call, learned in coding.learned.items()}
    return own


def _present(table: Table, response: Node) -> np.ndarray:
    own = Table({name: table.columns[name] for name in columns_of(response)}, table.positions)
    kept, present = Screen(keep_infinite=True).scan(own).kept, np.zeros(len(table), dtype=bool)
    present[slice(None) if kept is None else kept] = True
    return present


def _zeros(coding: FrameCoding, rows: int) -> Block:
    spec, zeros = coding.spec, coding.backend.xp.zeros
    return Block(
        zeros((rows, len(coding.terms.column_names))),
        zeros((rows, len(coding.responses))),
        None if spec.screen.weights is None else zeros(rows),
        zeros(rows) if spec.offsets or spec.offset_as_values else None,
    )
