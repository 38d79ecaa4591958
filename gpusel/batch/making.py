"""From a Design and its groups to Problems: the rows are sorted, coded, cleaned and shifted."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpusel.backend import NUMPY
from gpusel.batch.cleaning import clean_rows
from gpusel.batch.grouping import Grouping, group_rows
from gpusel.batch.learning import code_groups, code_polynomials
from gpusel.batch.problems import Problems
from gpusel.errors import InputError
from gpusel.inputs.design.coding import FrameCoding
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.matrix import MatrixCoding
from gpusel.inputs.design.memory import BorrowedRows, MemoryRows
from gpusel.inputs.design.rows import Block
from gpusel.inputs.design.shift import Shift, origins_of, ranges_of
from gpusel.inputs.frames.table import Table


class _Coded(NamedTuple):
    """A batch's sorted rows, as columns."""

    block: Block
    grouping: Grouping
    codings: list[FrameCoding] | FrameCoding | None = None
    """As in Problems."""
    reasons: list[str] | None = None
    """Why each group could not be coded, or ""."""


def make_problems(
    design: Design,
    groups: np.ndarray | None = None,
    count: int = 1,
    separate: bool = False,
    threads: int = 1,
) -> Problems:
    """Sort, code and clean a design's rows, to give a problem for each response in each group.

    `groups` says in which of `count` groups each of the caller's rows is, with -1 for none. Without
    it, the groups are equal runs of rows.

    `separate` problems are coded as each would be alone, with their own knots and origins. Others,
    such as folds, share their columns, so that their Factors can be merged.
    """
    rows = design.rows
    coding = design.coding
    assert isinstance(rows, MemoryRows)
    grouping, order = group_rows(rows, groups, count)
    if separate and isinstance(coding, FrameCoding) and coding.spec.learns_numbers:
        assert isinstance(rows, BorrowedRows)
        table = rows.table() if order is None else rows.table().take(order)
        coded = _coded_apart(coding, table, grouping)
    else:
        coded = _Coded(_coded_together(design, rows, order), grouping)

    grouping = coded.grouping
    n_responses = coded.block.y.shape[1]
    reasons = np.full((len(grouping.offered), n_responses), "", dtype=object)
    if coded.reasons is not None:
        reasons[:] = np.array(coded.reasons, dtype=object)[:, None]
    names = design.terms.column_names
    clean = clean_rows(coded.block, grouping, names, reasons, design.backend, threads)
    problems = Problems(
        design=replace(design, rows=None),  # type: ignore[arg-type]
        backend=design.backend,
        n_responses=n_responses,
        reasons=reasons,
        bounds=grouping.bounds,
        offered=grouping.offered,
        labels=grouping.labels,
        is_stack=grouping.is_stack,
        n_unlabelled=0 if groups is None else int(np.count_nonzero(groups < 0)),
        all_rows=clean.block,
        absent=clean.absent,
        row_checksums=clean.row_checksums,
        response_checksums=clean.response_checksums,
        codings=coded.codings,
    )
    if separate and design.shift is None:
        problems.shift = _own_origins(problems)
    return problems


def _coded_together(design: Design, rows: MemoryRows, order: np.ndarray | None) -> Block:
    """All the rows as one block, coded by the design's one coding and sorted by `order`, if any.

    A matrix on the host stays there even if the back end is a GPU, which may not have room for it.
    """
    coding = design.coding
    if isinstance(rows, BorrowedRows) and isinstance(coding, MatrixCoding):
        table = rows.table()
        if all(isinstance(column, np.ndarray) for column in table.columns.values()):
            coding = replace(coding, backend=NUMPY)
        block = coding.block(table)
    else:
        block = rows.gather()
    if order is None:
        return block
    return Block(*[None if part is None else part[order] for part in block])


def _coded_apart(coding: FrameCoding, table: Table, grouping: Grouping) -> _Coded:
    """Code each group of a sorted table by what the formula learns from that group alone.

    If the responses lack different rows, each response of each group becomes a group of its own.
    """
    at_once = code_polynomials(coding, table, grouping.bounds)
    if at_once is not None:
        codings, block = at_once
        return _Coded(block, grouping, codings)

    groups = list(code_groups(coding, table, grouping.bounds))
    bounds = np.cumsum([0, *(len(group.rows) for group in groups)])
    if not bounds[-1]:
        raise InputError("There are no rows without a missing value.")
    grouping = grouping._replace(
        bounds=bounds,
        # If each group was split by response, each of the new groups was offered its rows.
        offered=grouping.offered.repeat(len(groups) // len(grouping.offered)),
        labels=grouping.labels[np.concatenate([group.rows for group in groups])],
    )
    # Join the groups' x, then their y, weights and offsets, of which the last two may be None.
    by_field = zip(*(group.block for group in groups), strict=True)
    join = coding.backend.xp.concatenate
    block = Block(*[None if parts[0] is None else join(parts) for parts in by_field])
    return _Coded(
        block, grouping, [group.coding for group in groups], [group.reason for group in groups]
    )


def _own_origins(problems: Problems) -> Shift | None:
    """The origin about which each problem takes its powers; None if all can keep 0.

    Powers of a variable that lies far from zero are nearly collinear, so they are taken about a
    point in its range. Each problem has its own range, and gets the origin that it would get alone.
    """
    powers = problems.design.powers
    if powers is None or not powers.movable:
        return None
    origins = np.zeros((*problems.reasons.shape, len(powers.movable)))
    for part in problems.parts():
        ranges = ranges_of(powers, problems.backend, problems.block(part))
        origins[part.groups[:, None], part.responses] = origins_of(powers, ranges)[:, None]
    by_base = zip(powers.movable, origins.reshape(len(problems), -1).T, strict=True)
    moved = {base: each for base, each in by_base if each.any()}
    return Shift(moved, powers.places) if moved else None
