"""The errors of each fold's models on the rows that it holds out."""

import numpy as np

from gpusel.backend import Array, Backend
from gpusel.batch.coefficients import chosen_columns
from gpusel.inputs.design.rows import Block
from gpusel.inputs.design.terms import Terms
from gpusel.reduction.factor import Factor
from gpusel.reduction.rank import mixing, rank_lengths, rounding_in
from gpusel.reduction.solutions import solve_models
from gpusel.rounding import OUTSIDE_SPAN, RANK_TOLERANCE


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
    chosen &= columns.any(axis=1)[:, order][owner]  # such as the levels that a fold lacks
    beta[:, order] = solve_models(columns[..., order], owner, responses, chosen)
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
    z = (x - put(training.origin[:, None, :p])) - put(training.centre[:, None, :p])
    z, typical = z / put(training.x_scale[:, None]), put(1 / root_n[..., None])
    unseen = (abs(z) * put(constant[:, None]) > OUTSIDE_SPAN * typical).any(axis=2)

    lengths = rank_lengths(training)
    standard, z = training.standard_root() * lengths, z * put(lengths)
    columns, rows = standard.copy(), z.copy()
    for t, term in enumerate(terms.items):
        if term.parents or len(term.columns) > 1:
            own, width = np.array(term.columns), len(term.columns)
            family = np.array(terms.columns([*terms.ancestors(t), t]))
            left, adds, mixes = mixing(standard[..., family])
            mixed = z[..., family] @ put(mixes)
            # On the scale of `rank_lengths`, every column has the same rounding.
            rounding = rounding_in(mixes, np.full(len(family), RANK_TOLERANCE))
            own_lengths = np.where(adds, np.linalg.norm(left, axis=1), np.inf)
            reach = (abs(z[..., family]) + abs(mixed) / put(own_lengths[:, None])).sum(axis=2)
            allowed = put(rounding[:, None]) * (reach[..., None] + typical)
            new = (abs(mixed) * put(~adds[:, None]) > allowed).any(axis=2)
            columns[..., own] = left[..., -width:]
            rows[..., own] = xp.where(new[..., None], 0.0, mixed[..., -width:])
            unseen = unseen | new
    return columns, rows, unseen
