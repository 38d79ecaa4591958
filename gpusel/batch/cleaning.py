"""Missing and infinite cells, which must spoil only the problems that have them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpusel.backend import Array, Backend, home_of
from gpusel.batch.checksums import checksums
from gpusel.batch.grouping import Grouping
from gpusel.errors import InputError
from gpusel.inputs.design import memory
from gpusel.inputs.design.rows import Block
from gpusel.rounding import LARGEST_VALUE


class CleanRows(NamedTuple):
    """A batch's rows, with zeros in place of what is missing or infinite. See `Problems`."""

    block: Block
    absent: np.ndarray | None
    row_checksums: Array
    response_checksums: Array | None


def clean_rows(
    block: Block,
    grouping: Grouping,
    column_names: Sequence[str],
    reasons: np.ndarray,
    backend: Backend,
    threads: int,
) -> CleanRows:
    """Put zeros in place of a batch's infinite cells and missing responses, and note the harm.

    `block` has all the rows, sorted by group. Each problem that an infinite cell spoils gets a
    message in `reasons` (groups, responses), unless the cell spoils the whole batch, which raises.

    The result must not change if the caller edits the data later. So the responses, weights and
    offset are copied, while x and a very large y only get checksums.
    """
    home = home_of(block.x, backend)
    xp = home.xp
    x, y, weights, offset = block
    is_one_group = len(grouping.offered) == 1

    # An infinite predictor, weight or offset spoils every problem of its group.
    # A row's checksum is infinite or NaN if any of its cells is, so one test serves them all.
    row_checksums = checksums(x, backend, threads)
    magnitude = abs(row_checksums)
    with np.errstate(all="ignore"):
        others = (abs(values) for values in (weights, offset) if values is not None)
        magnitude = sum(others, magnitude)
    is_infinite = ~(magnitude < LARGEST_VALUE)
    if bool(is_infinite.any()):
        rows = np.flatnonzero(home.to_host(is_infinite))
        _blame_groups(block, rows, grouping, column_names, reasons, backend)
        if is_one_group:
            raise InputError(reasons[0, 0])
        x = xp.where(is_infinite[:, None], 0.0, x)
        weights = None if weights is None else xp.where(is_infinite, 0.0, weights)
        offset = None if offset is None else xp.where(is_infinite, 0.0, offset)

    # A missing response costs its problem a row, and an infinite one spoils that problem.
    absent = None
    response_checksums = None
    of_responses = checksums(y.T, backend, threads)
    if not bool((abs(of_responses) < LARGEST_VALUE).all()):
        is_usable = abs(y) < LARGEST_VALUE
        absent = ~home.to_host(is_usable)
        _blame_responses(home.to_host(abs(y) >= LARGEST_VALUE), grouping, reasons)
        y = xp.where(is_usable, y, 0.0)
    elif is_one_group and y.size > memory.MOST_COPIED_CELLS:
        response_checksums = of_responses
    else:
        y = y.copy()
    weights = None if weights is None else weights.copy()
    offset = None if offset is None else offset.copy()
    return CleanRows(Block(x, y, weights, offset), absent, row_checksums, response_checksums)


def _blame_groups(
    block: Block,
    rows: np.ndarray,
    grouping: Grouping,
    column_names: Sequence[str],
    reasons: np.ndarray,
    backend: Backend,
) -> None:
    """Write into `reasons` (groups, responses) why each group with an infinite cell has no fit.

    `rows` has the positions of the block's rows that hold such a cell. A group's message names the
    first of its own, and the column, weight or offset that is largest there.
    """
    names = [f"Column {name!r}" for name in column_names]
    arrays = [block.x]
    for name, values in (("The weight", block.weights), ("The offset", block.offset)):
        if values is not None:
            names.append(name)
            arrays.append(values)
    groups, firsts = np.unique(grouping.group_of(rows), return_index=True)
    first_rows = rows[firsts]
    cells = [home_of(values, backend).to_host(values[first_rows]) for values in arrays]
    worst_columns = abs(np.column_stack(cells)).argmax(axis=1)
    for group, row, column in zip(groups, first_rows, worst_columns, strict=True):
        reasons[group] = _message(names[column], grouping.labels_within(group, row))


def _blame_responses(is_infinite: np.ndarray, grouping: Grouping, reasons: np.ndarray) -> None:
    """Write into `reasons` (groups, responses) why each problem with an infinite response fails.

    `is_infinite` (rows, responses) marks those cells. The message names the problem's first.
    """
    rows, responses = np.nonzero(is_infinite)
    groups = grouping.group_of(rows)
    problems = groups * is_infinite.shape[1] + responses
    _, firsts = np.unique(problems, return_index=True)
    for first in firsts:
        label = grouping.labels_within(groups[first], rows[first])
        reasons[groups[first], responses[first]] = _message("The response", label)


def _message(what: str, label: object) -> str:
    """The reason for a problem in which `what`, such as "The weight", is infinite in some row."""
    return (
        f"{what} has an infinite value in the row labelled {str(label)!r}. Correct it, or make it "
        "NaN to drop the row."
    )
