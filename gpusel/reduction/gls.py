"""Generalised least squares: the Factor of whitened rows.

The constant is whitened like any column, and projected out in place of centring. So the Factor's
means are those of GLS, `sum_weights` is 1'V⁻¹1, and `sum_log_weights` is -ln det V.

With AR(1) errors, let s and d be the sum and the difference of two neighbouring rows, r their
correlation, and t = (1 - r) / (1 + r). Then

    z'V⁻¹z = Σ (t s² + d² / t) / 4 + (first² + last²) / 2

So the roots of the sums and of the differences, from one pass, give the Factor at any rho. Several
series are one long one, in which the last row of each is infinitely far from the first of the next.
"""

import operator
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gpusel.backend import NUMPY, Backend, lengths
from gpusel.errors import InputError
from gpusel.inputs.design.correlation import GivenCovariance
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.rows import Block
from gpusel.inputs.design.timeline import Timeline
from gpusel.reduction import blocks
from gpusel.reduction.factor import ARRAYS, Factor
from gpusel.reduction.solutions import orthogonalise
from gpusel.rounding import EXACT_RSS

# rho is sought at tanh of these, and then between them. Of two that tie, the positive one wins.
_GRID = np.linspace(8, -8, 33)


class _Root(NamedTuple):
    """Rows [1, x, y] with a given cross-product, but for `residual` on y's diagonal."""

    rows: np.ndarray
    residual: Any = 0.0


_Roots = list[tuple[tuple[float, int], _Root]]
"""Of the sums (+1) or differences (-1) of rows at some distance: ((distance, sign), root)."""


class _Stretch(NamedTuple):
    """Consecutive rows, about their own origin."""

    origin: np.ndarray
    roots: _Roots
    ends: np.ndarray
    """The first row and the last."""
    places: np.ndarray
    """Theirs among the design's rows."""
    distances: Counter[float]
    """How many pairs of neighbours lie at each distance."""
    sum_log_weights: float
    weighted: bool


def reduce_correlated(design: Design) -> Factor:
    if isinstance(design.correlation, GivenCovariance):
        factor = _with_covariance(design, design.correlation)
    else:
        assert design.correlation is not None
        factor = _with_autoregression(design, design.correlation.rho)
    backend = design.backend
    arrays = {name: backend.xp.asarray(getattr(factor, name)) for name in ARRAYS}
    return replace(factor, **arrays, backend=backend)


def _with_covariance(design: Design, covariance: GivenCovariance) -> Factor:
    block = _counted(design.backend, design.rows.gather())[0]  # type: ignore[attr-defined]
    origin = _origin(block, design.intercept)
    rows = covariance.whiten(_rows(block, slice(None), origin, design.intercept))
    logs = _sum_log_weights(block) - np.log(covariance.innovations).sum()
    kind = "correlation" if np.allclose(covariance.variances, 1, 0, 1e-12) else "covariance"
    factor = _centred(design, _Root(rows), origin, len(rows), logs, kind)
    return replace(factor, whitened_weights=_is_weighted(block))


def _with_autoregression(design: Design, rho: float | None) -> Factor:
    split = design.intercept + len(design.terms.column_names)
    timeline = design.timeline()
    of_block = partial(_stretch, timeline, design.intercept, design.backend)
    rows: Any = design.rows
    if timeline.is_sorted:
        stretches = list(filter(None, rows.map_blocks(of_block)))
    else:
        order = design.backend.xp.asarray(timeline.order)
        in_order = Block(*[part if part is None else part[order] for part in rows.gather()])
        stretches = list(filter(None, [of_block(in_order, timeline.order)]))
    roots: _Roots = []
    origin, seen = stretches[0].origin, Counter[float]()
    for stretch in stretches:
        for rows in (stretch.ends, *(root.rows for _, root in stretch.roots)):
            rows[:, 1:] += rows[:, :1] * (stretch.origin - origin) if design.intercept else 0.0
        roots, seen = roots + stretch.roots, seen + stretch.distances
    for one, other in pairwise(stretches):
        distance = timeline.take(np.array([one.places[-1], other.places[0]])).distances()
        roots += _pairs(one.ends[1:], other.ends[:1], distance, split)
        seen.update(distance.tolist())
    alike = defaultdict(list)
    for key, root in roots:
        alike[key].append(root)
    merged = {key: _compressed(_stacked(some), split) for key, some in alike.items()}
    ends = _Root(np.array([stretches[0].ends[0], stretches[-1].ends[1]]) / np.sqrt(2))
    distances, counts, n = np.array([*seen]), np.array([*seen.values()]), seen.total() + 1

    def at(rho: float) -> tuple[_Root, float]:
        """The root of z'V⁻¹z, and ln det V."""
        scaled = [ends]
        for (distance, sign), (rows, residual) in merged.items():
            share = ((1 - rho**distance) / (1 + rho**distance)) ** sign / 4
            scaled.append(_Root(rows * np.sqrt(share), residual * share))
        r = rho**distances
        return _stacked(scaled), counts @ (np.log1p(r) + np.log1p(-r))

    estimated = rho is None
    rho = _estimate(at, n, split) if rho is None else rho
    root, log_det = at(rho)
    logs = sum(stretch.sum_log_weights for stretch in stretches) - log_det
    factor = _centred(design, root, origin, n, logs, rho)
    weighted = any(stretch.weighted for stretch in stretches)
    return replace(factor, error_parameters=int(estimated), whitened_weights=weighted)


def _estimate(at: Any, n: int, split: int) -> float:
    """The rho of the greatest restricted likelihood, for the model of all terms."""
    from scipy.optimize import minimize_scalar

    (rows, residual), _ = at(0.0)
    length = lengths(np, rows)
    length = np.where(length > 0, length, np.inf)
    kept = np.r_[np.flatnonzero(orthogonalise(rows[:, :split] / length[:split], n)[1]), split]
    df = n - (len(kept) - 1)

    def pivots(root: _Root) -> np.ndarray:
        """Their squares multiply to det X'V⁻¹X, but for the last, which is the RSS."""
        outside = np.zeros((1, len(kept)))
        outside[0, -1:] = np.sqrt(root.residual)
        standard = np.vstack([root.rows[:, kept], outside]) / length[kept]
        return abs(np.linalg.qr(standard, mode="r").diagonal())

    def deviance(angle: float) -> float:
        root, log_det = at(np.tanh(angle))
        logs = 2 * np.log(pivots(root))
        return df * logs[-1] + logs[:-1].sum() + log_det

    if df < 2 or not pivots(_Root(rows, residual))[-1] ** 2 > EXACT_RSS:
        raise InputError(
            "ar1='estimate' needs the residuals of the model of all terms, which leaves none to "
            "learn from. Give ar1 as a number, or offer fewer candidates."
        )
    best = _GRID[np.argmin([deviance(angle) for angle in _GRID])]
    if abs(best) == _GRID[0]:
        warnings.warn(
            f"The estimate of ar1 is at its limit, {np.sign(best):.0f}, so the errors are not "
            "stationary, and the intercept and sigma mean little. Consider fitting differences.",
            stacklevel=2,
        )
        return float(np.tanh(best))
    step = _GRID[0] - _GRID[1]
    bounds = (best - step, best + step)
    return float(np.tanh(minimize_scalar(deviance, bounds=bounds, options={"xatol": 1e-9}).x))


def _stretch(
    timeline: Timeline, intercept: bool, backend: Backend, block: Block, span: slice | np.ndarray
) -> _Stretch | None:
    """The block holds the rows `span` of the design, which follow each other in time."""
    block, counted = _counted(backend, block)
    places = np.arange(*span.indices(len(timeline.steps))) if isinstance(span, slice) else span
    places = places[counted]
    if not len(places):
        return None
    split = intercept + block.x.shape[1]
    origin = _origin(block, intercept)
    distance = timeline.take(places).distances()
    slabs = blocks.Slabs(NUMPY, block.x, block.y, block.weights, origin, intercept)
    in_bulk = distance == 1
    in_bulk[slabs.height - 1 :: slabs.height] = False  # these pairs lie in two slabs
    roots = _by_gram(slabs, in_bulk) if len(places) > slabs.height else []
    left = np.flatnonzero(~in_bulk) if roots else np.arange(len(distance))
    before, after, ends = (_rows(block, i, origin, intercept) for i in (left, left + 1, [0, -1]))
    roots += _pairs(before, after, distance[left], split)
    seen = Counter(distance[left].tolist()) + Counter({1: len(distance) - len(left)})
    logs = _sum_log_weights(block)
    return _Stretch(origin, roots, ends, places[[0, -1]], seen, logs, _is_weighted(block))


def _by_gram(slabs: Any, wanted: np.ndarray) -> _Roots:
    """What `_pairs` gives for the wanted pairs, in cache; nothing if that would lose digits."""
    # A constant's differences are all 0, so a row is added that keeps its column from being so.
    added = int(slabs.lead and slabs.weights is None)

    def both() -> Iterator[np.ndarray]:
        yield np.eye(added, slabs.width) * np.array([0.0, 1.0])[:, None, None]
        buffer = np.zeros((2, slabs.height * slabs.width))
        for number, slab in enumerate(slabs):
            # Taken flat, each operation is one loop. The last row then holds rubbish.
            by_column = slab.strides[0] < slab.strides[1]
            flat, step = slab.ravel("F" if by_column else "C"), 1 if by_column else slabs.width
            np.add(flat[step:], flat[:-step], out=buffer[0, : flat.size - step])
            np.subtract(flat[step:], flat[:-step], out=buffer[1, : flat.size - step])
            pairs = buffer[:, : flat.size]
            pairs = (
                pairs.reshape(2, -1, len(slab)).mT if by_column else pairs.reshape(2, *slab.shape)
            )
            pairs[:, np.flatnonzero(~wanted[number * slabs.height :][: len(slab) - 1])] = 0.0
            yield pairs[:, :-1]

    with np.errstate(all="ignore"):
        found = blocks.cholesky(np, both(), slabs.split)
    if found is None or not found[3] <= blocks.MOST_INFLATION:
        return []
    rows = np.concatenate(found[:2], axis=-1)
    return [((1, 1), _Root(rows[0], found[2][0])), ((1, -1), _Root(rows[1, added:], found[2][1]))]


def _pairs(before: np.ndarray, after: np.ndarray, distance: np.ndarray, split: int) -> _Roots:
    return [
        ((each, sign), _compressed(_Root(combine(after[some], before[some])), split))
        for each in np.unique(distance).tolist()
        for some in [distance == each]
        for sign, combine in ((1, operator.add), (-1, operator.sub))
    ]


def _stacked(roots: Iterable[_Root]) -> _Root:
    rows, residuals = zip(*roots, strict=True)
    return _Root(np.concatenate(rows), sum(residuals))


def _compressed(root: _Root, split: int) -> _Root:
    """At most as many rows as there are columns before the responses."""
    used = root.rows[:, :split].any(axis=0)  # a column of zeros would rule out the Gram matrix
    block = Block(root.rows[:, :split][:, used], root.rows[:, split:])
    factor = blocks.reduce_block(block, False, NUMPY)
    rows = np.zeros((len(factor.root), root.rows.shape[1]))
    rows[:, :split][:, used], rows[:, split:] = factor.root, factor.qty
    return _Root(rows, root.residual + factor.residual)


def _centred(
    design: Design, root: _Root, origin: np.ndarray, n: int, logs: float, correlation: float | str
) -> Factor:
    lead = int(design.intercept)
    split = lead + len(design.terms.column_names)
    rows, residual = _compressed(root, split)
    if len(rows) > n:  # of wide data, the sums and differences have more rows than their rank
        scale = lengths(np, rows)
        basis = np.linalg.svd(rows / np.where(scale > 0, scale, 1.0), full_matrices=False)[0]
        left = basis[:, n:].T @ rows[:, split:]
        rows, residual = basis[:, :n].T @ rows, residual + (left * left).sum(axis=0)
    total, centre = float(n), np.zeros(len(origin))
    if lead:
        rows[0] *= np.copysign(1.0, rows[0, 0])
        blocks.reflect_constant(NUMPY, rows)
        total, centre = rows[0, 0] ** 2, rows[0, 1:] / rows[0, 0]
    return Factor(
        rows[lead:, lead:split],
        rows[lead:, split:],
        residual,
        np.int64(n),
        total,
        logs,
        origin,
        centre,
        design.intercept,
        correlation=correlation,
    )


def _counted(backend: Backend, block: Block) -> tuple[Block, Any]:
    """The rows of positive weight, on the host and less their offset; and which they are."""
    parts = [p if p is None else backend.to_host(p) for p in (block.x, block.target, block.weights)]
    counted = slice(None) if parts[2] is None or parts[2].all() else parts[2] > 0
    return Block(*[part if part is None else part[counted] for part in parts]), counted


def _origin(block: Block, intercept: bool) -> np.ndarray:
    return np.concatenate([blocks.near_means(np, z, block.weights, intercept) for z in block[:2]])


def _rows(block: Block, index: Any, origin: np.ndarray, intercept: bool) -> np.ndarray:
    """Some weighted rows [1, x - origin, y - origin]."""
    x, y = block.x[index], block.y[index]
    rows = np.hstack([np.ones((len(x), int(intercept))), x, y])
    rows[:, int(intercept) :] -= origin
    return rows if block.weights is None else rows * np.sqrt(block.weights[index, None])


def _is_weighted(block: Block) -> bool:
    return block.weights is not None and bool((block.weights != 1).any())


def _sum_log_weights(block: Block) -> float:
    return 0.0 if block.weights is None else float(np.log(block.weights).sum())
