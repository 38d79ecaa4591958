"""K-fold cross-validation that centres and scales within each training set."""

from collections.abc import Iterator
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from gpusel.backend import Array, Backend
from gpusel.inputs.design.rows import Block, Rows
from gpusel.reduction.blocks import reduce_block
from gpusel.reduction.factor import Factor
from gpusel.shrinkage.minimum import Panels, global_minimum
from gpusel.shrinkage.path import LARGEST_K, combine
from gpusel.shrinkage.spectrum import Spectrum, decompose


class _Fold(NamedTuple):
    """With g = k / (l + k), the held-out errors are residual + (scores·g) basis."""

    values: Array
    """(r,): of the training set, on the scale of the whole."""
    scores: Array
    """(m, r)"""
    basis: Array
    """(r, rows), for the rows of the held-out Factor."""
    residual: Array
    """(m, rows)"""

    def moved(self, shares: Array) -> Array:
        return combine(shares * self.scores[..., None, :, :], self.basis)


def deal(rows: int, folds: int, seed: int) -> np.ndarray:
    """The fold of each row of a block: shuffled, and as even as can be."""
    return np.random.default_rng(seed).permutation(rows) % folds


def kfold(spectrum: Spectrum, rows: Rows | Block, folds: int | np.ndarray, seed: int) -> Array:
    """(m,): the k with the least error on held-out rows. It takes one pass."""
    xp, factor = spectrum.xp, spectrum.factor
    most = max(2, int(factor.n.max()))
    count = int(folds.max()) + 1 if isinstance(folds, np.ndarray) else min(folds, most)
    split = partial(_split, count, seed, spectrum.responses, factor.intercept, factor.backend)
    if isinstance(rows, Block):
        parts = split(rows)
    elif isinstance(folds, np.ndarray):
        blocks = rows.map_reduce(lambda block: [block], list.__add__)
        labels = np.split(folds, np.cumsum([len(block.x) for block in blocks[:-1]], dtype=int))
        by_fold = zip(*map(split, blocks, labels), strict=True)
        parts = [reduce(Factor.merge, each) for each in by_fold]
    else:
        parts = rows.map_reduce(split, _join)
    tests = [_fold(spectrum, train, test) for train, test in _complements(parts, None)]

    low = reduce(xp.minimum, [fold.values[..., -1] for fold in tests])
    high = reduce(xp.maximum, [fold.values[..., 0] for fold in tests])
    panels = Panels(factor.backend, low / 2, high, 2.0)

    def errors(fold: _Fold, k: Array) -> Array:
        k, values = xp.minimum(k, LARGEST_K)[..., None], fold.values[..., None, None, :]
        return fold.residual[..., None, :, :] + fold.moved(k / (values + k))

    slope = sum(
        (errors(fold, panels.k) * fold.moved(panels.rates(fold.values, 0.0 * low))).sum(axis=-1)
        for fold in tests
    )
    return global_minimum(
        panels, slope, lambda k: sum((errors(fold, k) ** 2).sum(axis=-1) for fold in tests)
    )


def _split(
    folds: int,
    seed: int,
    responses: slice,
    intercept: bool,
    backend: Backend,
    block: Block,
    labels: np.ndarray | None = None,
) -> list[Factor]:
    """The Factor of each fold. Rows of weight 0 are in none."""
    xp, to_host, block = backend.xp, backend.to_host, block._replace(y=block.y[..., responses])
    weights = xp.ones(block.x.shape[:-1]) if block.weights is None else block.weights
    counted = np.full(weights.shape, True) if block.weights is None else to_host(weights > 0)
    fold_of, counts = np.full(counted.shape, -1), counted.sum(axis=-1, keepdims=True)
    if labels is not None:
        fold_of[counted] = labels[counted]
    for count in np.unique(counts).tolist() if labels is None else ():
        same = counted & (counts == count)
        fold_of[same] = np.resize(deal(count, folds, seed), int(same.sum()))

    def part(member: np.ndarray) -> Factor:
        """A problem with fewer members is padded with other rows, at weight 0."""
        order = np.argsort(~member, axis=-1, kind="stable")[..., : member.sum(axis=-1).max()]
        problems = np.indices(order.shape, sparse=True)[:-1]
        rows = tuple(xp.asarray(index) for index in (*problems, order))
        share = weights[rows] * backend.asarray(member)[rows]
        offset = None if block.offset is None else block.offset[rows]
        return reduce_block(Block(block.x[rows], block.y[rows], share, offset), intercept, backend)

    return [part(fold_of == fold) for fold in range(folds)]


def _join(earlier: list[Factor], later: list[Factor]) -> list[Factor]:
    """The later folds are rotated by the count of earlier rows, so that the sizes stay even."""
    dealt = sum(int(part.n) for part in earlier)
    return [part.merge(later[(fold - dealt) % len(later)]) for fold, part in enumerate(earlier)]


def _complements(parts: list[Factor], outside: Factor | None) -> Iterator[tuple[Factor, Factor]]:
    """Each part, after the merger of all the others. Halving keeps the merges few.

    Unlike `factors.complements`, it holds few mergers at a time: on wide data each is as large as
    the rows.
    """
    if len(parts) == 1:
        assert outside is not None
        yield outside, parts[0]
        return
    halves = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    for mine, others in (halves, halves[::-1]):
        merged = reduce(Factor.merge, others if outside is None else [outside, *others])
        yield from _complements(mine, merged)


def _fold(whole: Spectrum, train: Factor, test: Factor) -> _Fold:
    xp, p = whole.xp, train.p
    fitted = decompose(train, whole.scale, whole.unpenalised.columns if whole.unpenalised else ())
    # The gap between the two sets' means is one more held-out row.
    gap = (test.origin - train.origin) + (test.centre - train.centre)
    gap = (xp.sqrt(test.sum_weights)[..., None] * gap)[..., None, :]
    x = xp.concatenate([test.root, gap[..., :p]], axis=-2) / fitted.x_scale[..., None, :]
    y = xp.concatenate([test.qty, gap[..., p:]], axis=-2).swapaxes(-1, -2)
    basis = (x @ fitted.directions / xp.sqrt(fitted.values)[..., None, :]).swapaxes(-1, -2)
    scores = fitted.scores * (fitted.y_scale / whole.y_scale)[..., None]
    if (free := fitted.unpenalised) is not None:
        y = y - (free.scores * fitted.y_scale[..., None]) @ (x @ free.vectors).swapaxes(-1, -2)
    values = fitted.values * (fitted.unit / whole.unit)[..., None]
    return _Fold(values, scores, basis, y / whole.y_scale[..., None] - scores @ basis)
