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
        """(K, m, rows): what shrinking adds to the errors of least squares in the held-out rows.

        `shares` (K, m or 1, r) is how much of each component's score is lost at each of K values of
        k. The result is linear in them, so their derivatives give the errors' derivatives.
        """
        return combine(shares * self.scores[..., None, :, :], self.basis)


def deal(rows: int, folds: int, seed: int) -> np.ndarray:
    """(rows,): a random fold from 0 to `folds` - 1 for each row, in shares as even as can be."""
    return np.random.default_rng(seed).permutation(rows) % folds


def kfold(spectrum: Spectrum, rows: Rows | Block, folds: int | np.ndarray, seed: int) -> Array:
    """(m,): each response's k with the least squared error on held-out rows, from one pass.

    `folds` is their number, in which case `seed` decides how the rows are dealt; or it is the fold
    of each row, counted from 0. The minimum is found from the error's slope at the nodes of panels
    that cover the eigenvalues of all the training sets.
    """
    xp = spectrum.xp
    parts = _fold_factors(spectrum, rows, folds, seed)
    held_out = [
        _held_out(spectrum, train, test) for train, test in _complements(parts, outside=None)
    ]
    low = reduce(xp.minimum, [fold.values[..., -1] for fold in held_out])
    high = reduce(xp.maximum, [fold.values[..., 0] for fold in held_out])
    # Halving the least eigenvalue keeps the interval from being empty if all are equal.
    panels = Panels(spectrum.factor.backend, low / 2, high, _PANEL_WIDTH)

    def errors(fold: _HeldOut, k: Array) -> Array:
        """(K, m, rows): the fold's prediction errors at the values k (K, m or 1)."""
        k = xp.minimum(k, LARGEST_K)[..., None]
        lost = k / (fold.values[..., None, None, :] + k)
        return fold.residual[..., None, :, :] + fold.added_errors(lost)

    def squared_error(k: Array) -> Array:
        """(K, m): the squared errors of all the folds, summed, at the values k (K, m or 1)."""
        return sum((errors(fold, k) ** 2).sum(axis=-1) for fold in held_out)

    # Half the slope of the squared error is the sum of each error times its derivative.
    slope: Array = 0.0
    for fold in held_out:
        error_rates = fold.added_errors(panels.rates(fold.values, xp.zeros_like(low)))
        slope = slope + (errors(fold, panels.k) * error_rates).sum(axis=-1)
    return global_minimum(panels, slope, squared_error)


def _fold_factors(
    spectrum: Spectrum, rows: Rows | Block, folds: int | np.ndarray, seed: int
) -> list[Factor]:
    """The Factor of each fold's rows, from which the training sets are then merged.

    `folds` and `seed` are as in `kfold`. A number of folds is cut down to the number of rows.
    """
    factor = spectrum.factor
    if isinstance(folds, np.ndarray):
        count = int(folds.max()) + 1
    else:
        # At least 2 are needed, so that each fold has a training set.
        count = min(folds, max(2, int(factor.n.max())))
    split = partial(_split, count, seed, spectrum.responses, factor.intercept, factor.backend)
    if isinstance(rows, Block):
        return split(rows)
    if not isinstance(folds, np.ndarray):
        return rows.map_reduce(split, _merge_folds)
    # The given folds follow the order of the rows, so each block gets its own run of them.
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
    """Divide a block's rows into so many `folds`, and reduce each fold to a Factor.

    `labels` (rows,) has each row's fold. Without it the rows are dealt at random, by `seed`. Rows
    of weight 0 are in no fold. Only the `responses` among the block's are kept.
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
        """The Factor of the rows that the mask `is_member` (..., rows) marks.

        In a stack, a problem with fewer members is padded with other rows, at weight 0.
        """
        height = is_member.sum(axis=-1).max()
        members_first = np.argsort(~is_member, axis=-1, kind="stable")[..., :height]
        # These index the batch axes, so that each problem takes its own rows.
        problems = np.indices(members_first.shape, sparse=True)[:-1]
        rows = tuple(backend.xp.asarray(index) for index in (*problems, members_first))
        own_weights = weights[rows] * backend.asarray(is_member)[rows]
        offset = None if block.offset is None else block.offset[rows]
        return reduce_block(Block(block.x[rows], y[rows], own_weights, offset), intercept, backend)

    return [reduce_fold(fold_of == fold) for fold in range(folds)]


def _dealt(is_counted: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """(..., rows): a random fold for each row that `is_counted` marks, and -1 for the others.

    Each problem of a stack gets the folds that it would get if it were fitted alone.
    """
    fold_of = np.full(is_counted.shape, -1)
    counts = is_counted.sum(axis=-1, keepdims=True)
    for count in np.unique(counts).tolist():  # problems with as many rows are dealt alike
        alike = is_counted & (counts == count)
        fold_of[alike] = np.resize(deal(count, folds, seed), int(alike.sum()))
    return fold_of


def _merge_folds(earlier: list[Factor], later: list[Factor]) -> list[Factor]:
    """Merge the Factors of two runs of rows, fold by fold.

    Each block deals its spare rows to its first folds. So the later folds are rotated by the count
    of earlier rows, which keeps the folds' sizes even.
    """
    dealt = sum(int(part.n) for part in earlier)
    return [part.merge(later[(fold - dealt) % len(later)]) for fold, part in enumerate(earlier)]


def _complements(parts: list[Factor], outside: Factor | None) -> Iterator[tuple[Factor, Factor]]:
    """For each fold in `parts`, the Factor of its training set and the fold's own Factor.

    A training set is all the other parts, merged with `outside`. That is None at first, and in the
    recursion it is the merger of the folds that are no longer among `parts`.

    Halving keeps the merges few. Unlike `factors.complements`, this holds few mergers at a time: on
    wide data each is as large as the rows.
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
    """Fit the training set, and put the held-out Factor in terms of its components.

    `whole` is the Spectrum of all the rows. The result is brought to its scale, so that one k means
    the same in every fold and the folds' errors can be added.
    """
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
    if included is not None:  # what the unpenalised columns predict is the same at every k
        included_basis = (x @ included.vectors).swapaxes(-1, -2)
        y = y - (included.scores * fitted.y_scale[..., None]) @ included_basis

    basis = (x @ fitted.directions / xp.sqrt(fitted.values)[..., None, :]).swapaxes(-1, -2)
    scores = fitted.scores * (fitted.y_scale / whole.y_scale)[..., None]
    values = fitted.values * (fitted.unit / whole.unit)[..., None]
    residual = y / whole.y_scale[..., None] - scores @ basis
    return _HeldOut(values, scores, basis, residual)
