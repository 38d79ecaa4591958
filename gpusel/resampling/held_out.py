"""The training set of each fold, and the errors of its models on the rows held out."""

from dataclasses import replace

import numpy as np

from gpusel.backend import Array, Backend
from gpusel.batch import factors
from gpusel.batch.selection import chosen_columns
from gpusel.inputs.rows import Block
from gpusel.inputs.terms import Terms
from gpusel.reduction.factor import Factor

# A row that breaks a dependency of the training columns by more than this share is of a new kind.
_SEEN = 1e-6


def complements(folds: Factor) -> Factor:
    """For each Factor of a stack, the merger of all the others. The rows are not read again."""
    count, first = len(folds.n), factors.take(folds, slice(1))
    zeros = {name: folds.backend.xp.zeros_like(getattr(first, name)) for name in factors.ARRAYS}
    if count == 1:
        return replace(first, **zeros)
    if count % 2:
        folds = factors.join([folds, replace(first, **zeros)])
    pairs = factors.take(folds, slice(0, None, 2)).merge(factors.take(folds, slice(1, None, 2)))
    each = np.arange(count)
    return factors.take(complements(pairs), each // 2).merge(factors.take(folds, each ^ 1))


def held_out_errors(
    training: Factor, terms: Terms, members: np.ndarray, block: Block, backend: Backend
) -> tuple[np.ndarray, int]:
    """The weighted squared errors (folds, models), and how many rows had an unseen level.

    `training` is a stack on the host, `members` is (folds, models, terms), and `block` has the
    rows held out.
    """
    xp, put, p = backend.xp, backend.asarray, training.p
    columns, rows, unseen = _own_parts(training, terms, block.x, backend)
    scale = training.y_length
    folds, models = members.shape[:2]
    order, chosen = chosen_columns(terms, members.reshape(folds * models, len(terms)))
    owner, beta = np.arange(folds).repeat(models), np.zeros((folds * models, p))
    responses = (training.qty[..., 0] / scale)[owner]
    beta[:, order] = factors.fit_columns(columns[..., order], owner, responses, chosen)
    beta = beta.reshape(folds, models, p).swapaxes(1, 2)
    target = (block.target - put(training.origin[:, None, p:])) - put(training.centre[:, None, p:])
    errors = target - rows @ put(np.nan_to_num(beta) * scale[..., None])
    weights = xp.ones(unseen.shape) if block.weights is None else block.weights
    squares = (weights[:, None, :] @ (errors * errors))[:, 0]
    return backend.to_host(squares), int((unseen & (weights > 0)).sum())


def _own_parts(
    training: Factor, terms: Terms, x: Array, backend: Backend
) -> tuple[np.ndarray, Array, Array]:
    """What each term has beyond the mean and its ancestors, in training and in the rows x.

    Where training says nothing of a row's level, that part is 0, which is its training average
    whatever the reference level. The third array marks those rows.
    """
    xp, put, p = backend.xp, backend.asarray, training.p
    constant, root_n = training.x_length == 0, np.sqrt(training.sum_weights)[:, None]
    # A constant column has no length, so it is measured against its own value.
    own_value = root_n * np.where(training.x_mean != 0, abs(training.x_mean), 1.0)
    length = np.where(constant, own_value, training.x_length)
    z = (x - put(training.origin[:, None, :p])) - put(training.centre[:, None, :p])
    z, typical = z / put(length[:, None]), put(1 / root_n[..., None])
    unseen = (abs(z) * put(constant[:, None]) > _SEEN * typical).any(axis=2)

    standard = training.standard_root()
    columns, rows = standard.copy(), z.copy()
    for t, term in enumerate(terms.items):
        if term.parents or len(term.columns) > 1:
            own, width = np.array(term.columns), len(term.columns)
            family = np.array(terms.columns([*terms.ancestors(t), t]))
            left, adds, mixes = factors.mixing(standard[..., family])
            mixed, size = z[..., family] @ put(mixes), abs(z[..., family]) @ put(abs(mixes))
            new = (abs(mixed) * put(~adds[:, None]) > _SEEN * (size + typical)).any(axis=2)
            columns[..., own] = left[..., -width:]
            rows[..., own] = xp.where(new[..., None], 0.0, mixed[..., -width:])
            unseen = unseen | new
    return columns, rows, unseen
