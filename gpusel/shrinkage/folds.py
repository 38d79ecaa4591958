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

_PANEL_WIDTH = 2.0


class _HeldOut(NamedTuple):
    """One fold, as the fit to the other folds sees it. Its rows are those of its Factor.

    With g = k / (l + k), the errors in those rows are residual + (scores · g) basis.
    """

    values: Array
    """(r,): the eigenvalues l of the training set, on the scale of the whole."""
    scores: Array
    """(m, r): the training set's."""
    basis: Array
    """(r, rows): the held-out rows' coordinates on the training set's components."""
    residual: Array
    """(m, rows): the errors at k = 0."""

    def added_errors(self, shares: Array) -> Array:
        """(K, m, rows): the errors from losing these shares (K, m or 1, r) of the scores."""
        return combine(shares * self.scores[..., None, :, :], self.basis)


def deal(rows: int, folds: int, seed: int) -> np.ndarray:
    """The fold of each row of a block: shuffled, and as even as can be."""
    return np.random.default_rng(seed).permutation(rows) % folds


def kfold(spectrum: Spectrum, rows: Rows | Block, folds: int | np.ndarray, seed: int) -> Array:
    """(m,): the k with the least error on held-out rows. It takes one pass.

    `folds` is their number, or the fold of each row, counted from 0.
    """
    xp = spectrum.xp
    parts = _fold_factors(spectrum, rows, folds, seed)
    held_out = [_held_out(spectrum, train, test) for train, test in _complements(parts, None)]
    low = reduce(xp.minimum, [fold.values[..., -1] for fold in held_out])
    high = reduce(xp.maximum, [fold.values[..., 0] for fold in held_out])
    panels = Panels(spectrum.factor.backend, low / 2, high, _PANEL_WIDTH)

    def errors(fold: _HeldOut, k: Array) -> Array:
        """(K, m, rows), for k as in `Path`."""
        k = xp.minimum(k, LARGEST_K)[..., None]
        lost = k / (fold.values[..., None, None, :] + k)
        return fold.residual[..., None, :, :] + fold.added_errors(lost)

    def squared_error(k: Array) -> Array:
        return sum((errors(fold, k) ** 2).sum(axis=-1) for fold in held_out)

    slope: Array = 0.0
    for fold in held_out:
        error_rates = fold.added_errors(panels.rates(fold.values, xp.zeros_like(low)))
        slope = slope + (errors(fold, panels.k) * error_rates).sum(axis=-1)
    return global_minimum(panels, slope, squared_error)


def _fold_factors(
    spectrum: Spectrum, rows: Rows | Block, folds: int | np.ndarray, seed: int
) -> list[Factor]:
    """The Factor of each fold's rows."""
    factor = spectrum.factor
    if isinstance(folds, np.ndarray):
        count = int(folds.max()) + 1
    else:
        count = min(folds, max(2, int(factor.n.max())))
    split = partial(_split, count, seed, spectrum.responses, factor.intercept, factor.backend)
    if isinstance(rows, Block):
        return split(rows)
    if not isinstance(folds, np.ndarray):
        return rows.map_reduce(split, _merge_folds)
    blocks = rows.map_reduce(lambda block: [block], list.__add__)
    ends = np.cumsum([len(block.x) for block in blocks])
    by_block = map(split, blocks, np.split(folds, ends[:-1]))
    return [reduce(Factor.merge, parts) for parts in zip(*by_block, strict=True)]


def _split(
    folds: int,
    seed: int,
    responses: slice,
    intercept: bool,
    backend: Backend,
    block: Block,
    labels: np.ndarray | None = None,
) -> list[Factor]:
    """The Factor of each fold of a block. `labels` (rows,) gives the folds, or else they are dealt.

    Rows of weight 0 are in none.
    """
    if block.weights is None:
        weights = backend.xp.ones(block.x.shape[:-1])
        is_counted = np.full(weights.shape, True)
    else:
        weights = block.weights
        is_counted = backend.to_host(weights > 0)
    fold_of = (
        _dealt(is_counted, folds, seed) if labels is None else np.where(is_counted, labels, -1)
    )
    y = block.y[..., responses]

    def reduce_fold(is_member: np.ndarray) -> Factor:
        """In a stack, a problem with fewer members is padded with other rows, at weight 0."""
        height = is_member.sum(axis=-1).max()
        members_first = np.argsort(~is_member, axis=-1, kind="stable")[..., :height]
        problems = np.indices(members_first.shape, sparse=True)[:-1]
        rows = tuple(backend.xp.asarray(index) for index in (*problems, members_first))
        own_weights = weights[rows] * backend.asarray(is_member)[rows]
        offset = None if block.offset is None else block.offset[rows]
        return reduce_block(Block(block.x[rows], y[rows], own_weights, offset), intercept, backend)

    return [reduce_fold(fold_of == fold) for fold in range(folds)]


def _dealt(is_counted: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """(..., rows): the fold of each row that counts, as its problem alone would have it; or -1."""
    fold_of = np.full(is_counted.shape, -1)
    counts = is_counted.sum(axis=-1, keepdims=True)
    for count in np.unique(counts).tolist():  # problems with as many rows are dealt alike
        alike = is_counted & (counts == count)
        fold_of[alike] = np.resize(deal(count, folds, seed), int(alike.sum()))
    return fold_of


def _merge_folds(earlier: list[Factor], later: list[Factor]) -> list[Factor]:
    """The later folds are rotated by the count of earlier rows, so that the sizes stay even."""
    dealt = sum(int(part.n) for part in earlier)
    return [part.merge(later[(fold - dealt) % len(later)]) for fold, part in enumerate(earlier)]


def _complements(parts: list[Factor], outside: Factor | None) -> Iterator[tuple[Factor, Factor]]:
    """For each part: the merger of `outside` with all the other parts, and that part.

    Halving keeps the merges few. Unlike `factors.complements`, this holds few mergers at a time:
    on wide data each is as large as the rows.
    """
    if len(parts) == 1:
        assert outside is not None
        yield outside, parts[0]
        return
    first_half = parts[: len(parts) // 2]
    second_half = parts[len(parts) // 2 :]
    for half, others in ((first_half, second_half), (second_half, first_half)):
        merged = reduce(Factor.merge, others if outside is None else [outside, *others])
        yield from _complements(half, merged)


def _held_out(whole: Spectrum, train: Factor, test: Factor) -> _HeldOut:
    """Fit the training set, and put the held-out Factor in terms of its components."""
    xp = whole.xp
    p = train.p
    include = () if whole.unpenalised is None else whole.unpenalised.columns
    fitted = decompose(train, whole.scale, include)

    # The gap between the two sets' means is one more held-out row.
    gap = (test.origin - train.origin) + (test.centre - train.centre)
    gap_row = (xp.sqrt(test.sum_weights)[..., None] * gap)[..., None, :]
    x = xp.concatenate([test.root, gap_row[..., :p]], axis=-2) / fitted.x_scale[..., None, :]
    y = xp.concatenate([test.qty, gap_row[..., p:]], axis=-2).swapaxes(-1, -2)
    included = fitted.unpenalised
    if included is not None:
        included_basis = (x @ included.vectors).swapaxes(-1, -2)
        y = y - (included.scores * fitted.y_scale[..., None]) @ included_basis

    basis = (x @ fitted.directions / xp.sqrt(fitted.values)[..., None, :]).swapaxes(-1, -2)
    scores = fitted.scores * (fitted.y_scale / whole.y_scale)[..., None]
    values = fitted.values * (fitted.unit / whole.unit)[..., None]
    residual = y / whole.y_scale[..., None] - scores @ basis
    return _HeldOut(values, scores, basis, residual)
