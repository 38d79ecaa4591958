"""The Factor under AR(1) errors, at a given or an estimated rho, from one pass over the rows.

Let s and d be the sum and the difference of two neighbouring rows, r their correlation, and
t = (1 - r) / (1 + r). Then

    z'V⁻¹z = Σ (t s² + d² / t) / 4 + (first² + last²) / 2

So the roots of the sums and of the differences give the Factor at any rho. Rows that are h steps
apart have r = rho^h, so each distance has its own two roots. Several series are one long one, in
which the last row of each is infinitely far from the first of the next.
"""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gpusel.advice import keyword
from gpusel.backend import NUMPY, Backend, lengths
from gpusel.errors import InputError
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.rows import Block
from gpusel.inputs.design.timeline import Timeline
from gpusel.reduction import whitened_rows
from gpusel.reduction.factor import Factor
from gpusel.reduction.gram import MOST_INFLATION, cholesky_qr
from gpusel.reduction.rank import orthogonalise
from gpusel.reduction.slabs import Slabs
from gpusel.reduction.whitened_rows import Root
from gpusel.rounding import EXACT_RSS

# rho is sought at tanh of these, and then between them. Of two that tie, the positive one wins.
_GRID = np.linspace(8, -8, 33)
_SUMS = 1
_DIFFERENCES = -1


class _Pairs(NamedTuple):
    """The sums, or the differences, of some neighbouring rows that lie equally far apart."""

    distance: float
    sign: int
    """_SUMS or _DIFFERENCES."""
    root: Root


class _Stretch(NamedTuple):
    """What is kept of some rows that follow each other in time."""

    origin: np.ndarray
    """(p + responses,): the point that was subtracted from x and y."""
    pairs: list[_Pairs]
    ends: np.ndarray
    """(2, columns): the first row and the last."""
    end_places: np.ndarray
    """(2,): where those are among the design's rows."""
    distances: Counter[float]
    """How many pairs of neighbours lie at each distance."""
    sum_log_weights: float
    is_weighted: bool

    def move_to(self, origin: np.ndarray) -> None:
        """Put the rows about another origin, in place. Their first column must be the constant."""
        for rows in (self.ends, *(pairs.root.rows for pairs in self.pairs)):
            # The constant's cell carries the row's weight, and so scales the change of origin.
            rows[:, 1:] += rows[:, :1] * (self.origin - origin)


@dataclass(frozen=True)
class _Series:
    """All the rows, as the parts of the formula above."""

    ends: Root
    pairs: list[_Pairs]
    """One for each distance and sign."""
    distances: np.ndarray
    counts: np.ndarray
    """How many pairs of neighbours lie at each of the `distances`."""

    @property
    def n(self) -> int:
        """The number of rows, which is one more than that of the pairs of neighbours."""
        return int(self.counts.sum()) + 1

    def root(self, rho: float) -> Root:
        """A root of the whitened cross-product z'V⁻¹z at this rho, by the module's formula."""
        parts = [self.ends]
        for distance, sign, root in self.pairs:
            r = rho**distance
            # The formula's t / 4 for the sums, and 1 / (4 t) for the differences.
            weight = ((1 - r) / (1 + r)) ** sign / 4
            parts.append(Root(root.rows * np.sqrt(weight), root.residual * weight))
        return Root.stacked(parts)

    def log_det(self, rho: float) -> float:
        """ln det V = Σ ln(1 - r²), over the pairs of neighbours."""
        r = rho**self.distances
        return self.counts @ (np.log1p(r) + np.log1p(-r))


def reduce_autoregressive(design: Design, rho: float | None) -> Factor:
    """The Factor of a design's rows, whitened for AR(1) errors, on the host.

    `rho` is the correlation of errors one step apart. If it is None, it is estimated.
    """
    y_start = whitened_rows.first_response(design)
    timeline = design.timeline()
    stretches = _read_stretches(design, timeline)
    origin = stretches[0].origin
    if design.intercept:
        for stretch in stretches:
            stretch.move_to(origin)
    series = _joined(stretches, timeline, y_start)

    error_parameters = 0
    if rho is None:
        rho = _estimate(series, y_start)
        error_parameters = 1
    log_precision = sum(stretch.sum_log_weights for stretch in stretches) - series.log_det(rho)
    root = series.root(rho)
    factor = whitened_rows.whitened_factor(design, root, origin, series.n, log_precision, rho)
    is_weighted = any(stretch.is_weighted for stretch in stretches)
    return replace(factor, error_parameters=error_parameters, whitened_weights=is_weighted)


def _read_stretches(design: Design, timeline: Timeline) -> list[_Stretch]:
    """Read the rows in the order of time, and reduce each block to a `_Stretch`.

    A block without any row of positive weight gives none. Rows that are not in the order of time
    are gathered and sorted, as a single block.
    """
    of_block = partial(_stretch, timeline, design.intercept, design.backend)
    rows: Any = design.rows  # those of a series have `map_blocks`, and if unsorted, `gather`
    if timeline.is_sorted:
        stretches = rows.map_blocks(of_block)
    else:
        order = design.backend.xp.asarray(timeline.order)
        in_order = Block(*[None if part is None else part[order] for part in rows.gather()])
        stretches = [of_block(in_order, timeline.order)]
    return [stretch for stretch in stretches if stretch is not None]


def _joined(stretches: list[_Stretch], timeline: Timeline, y_start: int) -> _Series:
    """Join consecutive stretches, which must be about the same origin, into one `_Series`.

    `y_start` is the column of their rows at which the responses start.
    """
    all_pairs: list[_Pairs] = []
    distances = Counter[float]()
    for stretch in stretches:
        all_pairs += stretch.pairs
        distances += stretch.distances
    for earlier, later in pairwise(stretches):  # the pair of rows where two stretches meet
        places = np.array([earlier.end_places[-1], later.end_places[0]])
        distance = timeline.take(places).distances()
        all_pairs += _pairs_by_qr(earlier.ends[1:], later.ends[:1], distance, y_start)
        distances.update(distance.tolist())

    alike = defaultdict(list)
    for pairs in all_pairs:
        alike[pairs.distance, pairs.sign].append(pairs.root)
    merged = [
        _Pairs(distance, sign, Root.stacked(roots).compressed(y_start))
        for (distance, sign), roots in alike.items()
    ]
    # The very first and last rows, which the formula counts by half.
    ends = Root(np.array([stretches[0].ends[0], stretches[-1].ends[1]]) / np.sqrt(2))
    return _Series(ends, merged, np.array(list(distances)), np.array(list(distances.values())))


def _estimate(series: _Series, y_start: int) -> float:
    """The rho of the greatest restricted likelihood, for the model of all terms.

    `y_start` is the response's column in the series' rows. The best point of a grid is refined
    between its neighbours. At the end of the grid it is returned as it is, with a warning.
    """
    from scipy.optimize import minimize_scalar

    independent = series.root(0.0)
    length = lengths(np, independent.rows)
    length = np.where(length > 0, length, np.inf)
    _, adds = orthogonalise(independent.rows[:, :y_start] / length[:y_start], series.n)
    kept = np.append(np.flatnonzero(adds), y_start)  # the columns that add rank, and the response
    residual_df = series.n - np.count_nonzero(adds)

    def pivots(root: Root) -> np.ndarray:
        """R's diagonal. Squared, the last is the RSS, and the others multiply to det X'V⁻¹X."""
        outside = np.zeros((1, len(kept)))
        outside[0, -1:] = np.sqrt(root.residual)
        standard = np.vstack([root.rows[:, kept], outside]) / length[kept]
        return abs(np.linalg.qr(standard, mode="r").diagonal())

    def deviance(angle: float) -> float:
        """-2 times the restricted log-likelihood at rho = tanh(angle), up to a constant."""
        rho = np.tanh(angle)
        logs = 2 * np.log(pivots(series.root(rho)))
        return residual_df * logs[-1] + logs[:-1].sum() + series.log_det(rho)

    # It takes a residual df each for σ and for rho, and an RSS that is more than rounding.
    if residual_df < 2 or not pivots(independent)[-1] ** 2 > EXACT_RSS:
        raise InputError(
            keyword("ar1", "estimate")
            + " needs the residuals of the model of all terms, which leaves none to learn from. "
            "Give ar1 as a number, or offer fewer candidates."
        )
    best = _GRID[np.argmin([deviance(angle) for angle in _GRID])]
    # The grid is symmetric and falls, so its first point is the limit on both sides.
    if abs(best) == _GRID[0]:
        warnings.warn(
            f"The estimate of ar1 is at its limit, {np.sign(best):.0f}, so the errors are not "
            "stationary, and the intercept and sigma mean little. Consider fitting differences.",
            stacklevel=2,
        )
        return float(np.tanh(best))
    step = _GRID[0] - _GRID[1]
    found = minimize_scalar(deviance, bounds=(best - step, best + step), options={"xatol": 1e-9})
    return float(np.tanh(found.x))


def _stretch(
    timeline: Timeline, intercept: bool, backend: Backend, block: Block, span: slice | np.ndarray
) -> _Stretch | None:
    """Reduce a block to a `_Stretch`, or to None if none of its rows has a positive weight.

    `span` says which of the design's rows the block holds, so that the timeline can give their
    distances in time.
    """
    block, counted = whitened_rows.counted_rows(backend, block)
    places = np.arange(*span.indices(len(timeline.steps))) if isinstance(span, slice) else span
    places = places[counted]
    if not len(places):
        return None
    origin = whitened_rows.origin_of(block, intercept)
    rows_at = partial(whitened_rows.weighted_rows, block, origin=origin, intercept=intercept)
    distance = timeline.take(places).distances()  # from each row to the next

    # Most pairs are one step apart and lie in one slab. On many rows, those take the fast way.
    slabs = Slabs(NUMPY, block.x, block.y, block.weights, origin, intercept)
    is_usual = distance == 1
    # The last row of each slab has its neighbour in the next slab.
    is_usual[slabs.height - 1 :: slabs.height] = False
    pairs = _pairs_by_gram(slabs, is_usual) if len(places) > slabs.height else []
    # A QR takes the unusual pairs, or all of them if the fast way gave nothing.
    others = np.flatnonzero(~is_usual) if pairs else np.arange(len(distance))
    pairs += _pairs_by_qr(rows_at(others), rows_at(others + 1), distance[others], slabs.y_start)
    distances = Counter(distance[others].tolist()) + Counter({1: len(distance) - len(others)})

    ends = np.array([0, -1])
    return _Stretch(
        origin,
        pairs,
        rows_at(ends),
        places[ends],
        distances,
        whitened_rows.sum_log_weights(block),
        whitened_rows.is_weighted(block),
    )


def _pairs_by_qr(
    earlier: np.ndarray, later: np.ndarray, distance: np.ndarray, y_start: int
) -> list[_Pairs]:
    """The roots of the sums and of the differences of some pairs of rows, for each distance.

    `earlier` and `later` are (pairs, columns), and `distance` says how far apart in time each pair
    is. The responses start at the column `y_start`.
    """
    pairs = []
    for each in np.unique(distance).tolist():
        some = distance == each
        sums = Root(later[some] + earlier[some])
        differences = Root(later[some] - earlier[some])
        pairs.append(_Pairs(each, _SUMS, sums.compressed(y_start)))
        pairs.append(_Pairs(each, _DIFFERENCES, differences.compressed(y_start)))
    return pairs


def _pairs_by_gram(slabs: Slabs, wanted: np.ndarray) -> list[_Pairs]:
    """The roots of the sums and of the differences of rows one step apart, by Cholesky's method.

    The mask `wanted` marks the rows that are paired with the next. The list is empty if this fast
    way would lose digits, and the caller then uses `_pairs_by_qr`.
    """
    # A constant's differences are all 0, which Cholesky's method cannot take. So the differences
    # get one more row, with a 1 for the constant. It comes out as the root's first, and is dropped.
    added_rows = 1 if slabs.x_start and slabs.weights is None else 0
    added = np.zeros((2, added_rows, slabs.width))
    added[1, :, 0] = 1.0

    def both_kinds() -> Iterator[np.ndarray]:
        """For each slab, its sums and differences as a stack of two, with 0 for unwanted pairs."""
        yield added
        buffer = np.zeros((2, slabs.height * slabs.width))
        for number, slab in enumerate(slabs):
            both = _sums_and_differences(slab, buffer)
            start = number * slabs.height
            is_wanted = wanted[start : start + len(slab) - 1]
            both[:, np.flatnonzero(~is_wanted)] = 0.0
            yield both

    with np.errstate(all="ignore"):
        reduced, inflation = cholesky_qr(np, both_kinds(), slabs.y_start)
    if reduced is None or not inflation <= MOST_INFLATION:
        return []
    sums, differences = np.concatenate([reduced.root, reduced.qty], axis=-1)
    return [
        _Pairs(1, _SUMS, Root(sums, reduced.residual[0])),
        _Pairs(1, _DIFFERENCES, Root(differences[added_rows:], reduced.residual[1])),
    ]


def _sums_and_differences(slab: np.ndarray, buffer: np.ndarray) -> np.ndarray:
    """(2, rows - 1, columns): the sums, and then the differences, of a slab's neighbouring rows.

    The slab is taken flat, so that each operation is a single loop. That leaves rubbish in a last
    row, which is cut off.

    The result is a view of `buffer`, which is (2, cells).
    """
    rows, columns = slab.shape
    is_by_column = slab.strides[0] < slab.strides[1]
    flat = slab.ravel("F" if is_by_column else "C")
    step = 1 if is_by_column else columns  # from a cell to the one below it
    np.add(flat[step:], flat[:-step], out=buffer[0, : flat.size - step])
    np.subtract(flat[step:], flat[:-step], out=buffer[1, : flat.size - step])
    both = buffer[:, : flat.size]
    both = both.reshape(2, columns, rows).mT if is_by_column else both.reshape(2, rows, columns)
    return both[:, :-1]
