"""The medians that `missing="fill"` puts in, of a table in memory or in chunks."""

import operator
from collections.abc import Callable
from functools import partial
from math import isqrt
from typing import Any

import numpy as np

from gpusel.inputs.design.specification import Specification
from gpusel.inputs.design.summary import with_weight
from gpusel.inputs.frames.table import Labels, Table


def medians(spec: Specification, table: Table, counts: Any = None) -> dict[str, float]:
    """A column without any value gets 0, and so is constant. `counts` repeats the caller's rows."""
    if counts is None:
        return {name: float(np.median(x)) if len(x) else 0.0 for name, x in _values(spec, table)}
    fills, counts = {}, counts[np.asarray(table.positions)]
    for name in spec.numeric_candidates:
        cells = _numbers(table.columns[name])
        values, ranks = _ranked([cells], [counts * ~np.isnan(cells)])
        fills[name] = _middle(values, ranks, ranks[-1])
    return fills


def streamed_medians(spec: Specification, run: Callable[..., Any]) -> dict[str, float]:
    """The same, exactly, in two passes that keep about √rows values of each chunk's column.

    The first brackets each median between order statistics. The second ranks what lies between.
    """
    sketches = run(partial(_sketch, spec), operator.add)
    found = {name: _bracket([each[name] for each in sketches]) for name in sketches[0]}
    parts = run(partial(_between, spec, found), operator.add)
    fills = {}
    for name, (_, _, rows) in found.items():
        below, inside, counts = zip(*(part[name] for part in parts), strict=True)
        values, ranks = _ranked(inside, counts)
        fills[name] = _middle(values, ranks + sum(below), rows)
    return fills


def _values(spec: Specification, table: Table) -> Any:
    """Each numeric candidate's cells that are present, in the rows that count."""
    for name in spec.numeric_candidates:
        weights = {key: table.columns[key] for key in [spec.screen.weights] if key}
        own = with_weight(spec, Table({name: table.columns[name], **weights}, table.positions))
        cells = _numbers(own.columns[name])
        yield name, cells[~np.isnan(cells)]


def _numbers(column: np.ndarray | Labels) -> np.ndarray:
    return column.truth_values() if isinstance(column, Labels) else np.asarray(column, np.float64)


def _sketch(spec: Specification, table: Table) -> list[dict[str, Any]]:
    """Evenly spaced order statistics, each with the count of cells since the one before."""
    sketch = {}
    for name, cells in _values(spec, table):
        ranks = np.arange(len(cells), 0, -max(isqrt(len(cells)), 1))[::-1]
        sketch[name] = np.sort(cells)[ranks - 1], np.diff(ranks, prepend=0)
    return [sketch]


def _ranked(values: Any, counts: Any) -> tuple[np.ndarray, np.ndarray]:
    """The values in order, and the running sum of their counts."""
    order = np.argsort(values := np.concatenate(values))
    return values[order], np.concatenate(counts)[order].cumsum()


def _middle(values: np.ndarray, ranks: np.ndarray, rows: int) -> float:
    middle = np.searchsorted(ranks, [(rows - 1) // 2, rows // 2], side="right")
    return float(values[middle].mean()) if rows else 0.0


def _bracket(sketches: list[Any]) -> tuple[float, float, int]:
    """Bounds on the median, and the count of cells. A chunk hides less than a step of any rank."""
    values, ranks = _ranked(*zip(*sketches, strict=True))
    if not len(values):
        return 0.0, 0.0, 0
    rows, slack = int(ranks[-1]), sum(counts.max(initial=0) for _, counts in sketches)
    low, high = np.searchsorted(ranks, [(rows - 1) // 2 - slack, rows // 2], side="right")
    return values[low - 1] if low else -np.inf, values[high], rows


def _between(spec: Specification, brackets: dict[str, Any], table: Table) -> list[dict[str, Any]]:
    found = {}
    for name, cells in _values(spec, table):
        low, high, _ = brackets[name]
        inside = cells[(cells >= low) & (cells <= high)]
        found[name] = (int((cells < low).sum()), *np.unique(inside, return_counts=True))
    return [found]
