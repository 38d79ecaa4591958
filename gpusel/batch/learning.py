"""What a formula learns, such as knots and medians, for each problem of a batch apart."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from gpusel.errors import InputError
from gpusel.inputs.design.coding import FrameCoding
from gpusel.inputs.design.rows import Block
from gpusel.inputs.design.summary import learn
from gpusel.inputs.formula.syntax import Node, columns_of
from gpusel.inputs.frames.screening import Screen
from gpusel.inputs.frames.table import Table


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
    assert isinstance(responses, dict)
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
                own.learned = learn(spec, own_rows := table.take(rows))
                block = own.block(own_rows)
        except InputError as error:
            reason = str(error)
        yield CodedGroup(own, rows, block or _zeros(own, len(rows)), reason)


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
