"""The medians that `missing="fill"` puts in, of a table in memory or in chunks."""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import isqrt
from typing import Any, NamedTuple

import numpy as np

from gpusel.inputs.design.specification import Specification
from gpusel.inputs.design.summary import with_weight
from gpusel.inputs.frames.table import Labels, Table


class _Sketch(NamedTuple):
    """About √rows evenly spaced order statistics of one chunk's column."""

    values: np.ndarray
    counts: np.ndarray
    """For each value, how many cells it stands for: itself, and those since the value before."""


class _Bracket(NamedTuple):
    """Bounds on a column's median."""

    low: float
    high: float
    n_cells: int


class _Inside(NamedTuple):
    """The distinct values of one chunk's column that lie within a bracket."""

    values: np.ndarray
    counts: np.ndarray
    n_below: int
    """How many cells lie below the bracket."""


def medians(
    spec: Specification, table: Table, counts: np.ndarray | None = None
) -> dict[str, float]:
    """The median of each numeric candidate. One without any value gets 0, and so is constant.

    `counts` says how often each of the caller's rows is repeated, if any is.
    """
    fills = {}
    if counts is None:
        for name, cells in _present_cells(spec, table):
            fills[name] = float(np.median(cells)) if len(cells) else 0.0
        return fills
    counts = counts[np.asarray(table.positions)]
    for name in spec.numeric_candidates:
        cells = _as_floats(table.columns[name])
        # A missing cell counts 0 times, so the last rank is the number of cells present.
        values, ranks = _ranked([cells], [np.where(np.isnan(cells), 0, counts)])
        fills[name] = _median_by_rank(values, ranks, ranks[-1])
    return fills


def streamed_medians(spec: Specification, run: Callable[..., Any]) -> dict[str, float]:
    """The exact `medians` of a stream, in two passes that keep only a few values of each chunk.

    The first brackets each median between order statistics. The second ranks what lies between.
    `run(function, merge)` makes one pass over the chunks.
    """
    sketches = run(partial(_sketch_chunk, spec), operator.add)
    brackets = {name: _bracket([chunk[name] for chunk in sketches]) for name in sketches[0]}
    chunks = run(partial(_inside_brackets, spec, brackets), operator.add)
    fills = {}
    for name, bracket in brackets.items():
        parts: list[_Inside] = [chunk[name] for chunk in chunks]
        values, ranks = _ranked([part.values for part in parts], [part.counts for part in parts])
        n_below = sum(part.n_below for part in parts)
        fills[name] = _median_by_rank(values, n_below + ranks, bracket.n_cells)
    return fills


def _present_cells(spec: Specification, table: Table) -> Iterator[tuple[str, np.ndarray]]:
    """Each numeric candidate's name, and its cells that are neither missing nor of weight 0."""
    weights_key = spec.screen.weights
    weights = {weights_key: table.columns[weights_key]} if weights_key else {}
    for name in spec.numeric_candidates:
        counted = with_weight(spec, Table({name: table.columns[name], **weights}, table.positions))
        cells = _as_floats(counted.columns[name])
        yield name, cells[~np.isnan(cells)]


def _as_floats(column: np.ndarray | Labels) -> np.ndarray:
    """A column of numbers or of truth values, with NaN for its gaps."""
    return column.truth_values() if isinstance(column, Labels) else np.asarray(column, np.float64)


def _sketch_chunk(spec: Specification, table: Table) -> list[dict[str, _Sketch]]:
    """The first pass: each column's sketch, in a list so that those of the chunks add up."""
    sketches = {}
    for name, cells in _present_cells(spec, table):
        spacing = max(isqrt(len(cells)), 1)
        ranks = np.arange(len(cells), 0, -spacing)[::-1]  # from 1, and ending with the largest
        sketches[name] = _Sketch(np.sort(cells)[ranks - 1], np.diff(ranks, prepend=0))
    return [sketches]


def _ranked(
    values: Sequence[np.ndarray], counts: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The values of all the parts in order, and the running sum of their counts.

    Both arguments have an array for each part of a column. A count says how many cells its value
    stands for.
    """
    joined = np.concatenate(values)
    order = np.argsort(joined)
    return joined[order], np.concatenate(counts)[order].cumsum()


def _median_by_rank(values: np.ndarray, ranks: np.ndarray, n_cells: int) -> float:
    """The median of a column of `n_cells` cells, or 0 if it has none.

    `values` has some of its values in order, the middle ones among them, and ranks[i] is the number
    of cells up to and including values[i].
    """
    if not n_cells:
        return 0.0
    # The two middle positions, from 0. They are the same one if the count is odd.
    middle_two = np.searchsorted(ranks, [(n_cells - 1) // 2, n_cells // 2], side="right")
    return float(values[middle_two].mean())


def _bracket(sketches: list[_Sketch]) -> _Bracket:
    """Bound a column's median by the sketches of all its chunks."""
    values, ranks = _ranked([each.values for each in sketches], [each.counts for each in sketches])
    if not len(values):
        return _Bracket(0.0, 0.0, 0)
    n_cells = int(ranks[-1])
    # A value's true rank may be higher than this one, by up to one spacing in each chunk.
    rank_error = sum(each.counts.max(initial=0) for each in sketches)
    below, above = np.searchsorted(
        ranks, [(n_cells - 1) // 2 - rank_error, n_cells // 2], side="right"
    )
    # The last value that is surely no higher than the median, if there is one.
    low = values[below - 1] if below else -np.inf
    return _Bracket(low, values[above], n_cells)


def _inside_brackets(
    spec: Specification, brackets: dict[str, _Bracket], table: Table
) -> list[dict[str, _Inside]]:
    """The second pass: what each column of a chunk has within its bracket, in a list of one."""
    found = {}
    for name, cells in _present_cells(spec, table):
        low, high, _ = brackets[name]
        values, counts = np.unique(cells[(cells >= low) & (cells <= high)], return_counts=True)
        found[name] = _Inside(values, counts, n_below=int((cells < low).sum()))
    return [found]
