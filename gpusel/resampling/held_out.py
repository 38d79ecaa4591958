"""The errors of each fold's models on the rows that it holds out."""

from typing import NamedTuple

import numpy as np

from gpusel.backend import Array, Backend
from gpusel.batch.coefficients import chosen_columns
from gpusel.inputs.design.rows import Block
from gpusel.inputs.design.terms import Terms
from gpusel.reduction.factor import Factor
from gpusel.reduction.rank import mixing, rank_lengths, rounding_in
from gpusel.reduction.solutions import solve_models
from gpusel.rounding import OUTSIDE_SPAN, RANK_TOLERANCE


class Errors(NamedTuple):
    by_row: Array
    """(folds, rows, models): the response less the prediction, on the back end."""
    squares: np.ndarray
    """(folds, models): their weighted sums of squares."""
    n_unseen: int
    """How many rows had a level that their training rows lacked."""


class OwnParts(NamedTuple):
    """What each term's standard columns have beyond the mean and the term's ancestors."""

    training: np.ndarray
    """(folds, the Factor's rows, columns), on the host."""
    held_out: Array
    """(folds, rows, columns). Where training says nothing of a row's level, this is 0. That is the
    term's training average, whatever the reference level."""
    unseen: Array
    """(folds, rows): a mark on each row with such a level."""


def held_out_errors(
    training: Factor, terms: Terms, members: np.ndarray, block: Block, backend: Backend
) -> Errors:
    """Fit some folds' models to their training Factors, and predict the rows held out.

    `training` is a stack on the host, `members` is (folds, models, terms), and `block` is the stack
    of the rows held out.
    """
    to_backend = backend.asarray
    p = training.p
    own = own_parts(training, terms, block.x, backend)
    coefficients = _coefficients(training, terms, members, own.training)
    # The response comes after the p columns. Its mean is `origin` plus `centre`, which are taken
    # off in turn to keep the digits.
    centred = (block.target - to_backend(training.origin[:, None, p:])) - to_backend(
        training.centre[:, None, p:]
    )
    errors = centred - own.held_out @ to_backend(coefficients)
    weights = backend.xp.ones(own.unseen.shape) if block.weights is None else block.weights
    # For each fold, a row of weights times its (rows, models) squares. [:, 0] drops that row's
    # axis.
    squares = (weights[:, None, :] @ (errors * errors))[:, 0]
    n_unseen = int((own.unseen & (weights > 0)).sum())
    return Errors(errors, backend.to_host(squares), n_unseen)


def _coefficients(
    training: Factor, terms: Terms, members: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """(folds, columns, models): each model's coefficients, fitted to its fold's training rows.

    `columns` is `OwnParts.training`, and `members` is (folds, models, terms). A column that a model
    lacks, or that is aliased in it, gets 0.
    """
    folds, models, _ = members.shape
    # `order` lists the columns as they enter a fit, and `chosen` marks each model's in that order.
    order, chosen = chosen_columns(terms, members.reshape(folds * models, len(terms)))
    fold_of_model = np.arange(folds).repeat(models)
    is_filled = columns.any(axis=1)[:, order]  # a fold may lack a level
    chosen &= is_filled[fold_of_model]
    # Each fold's standard response, in the rows of its Factor. There is only one response.
    responses = training.qty[..., 0] / training.y_length
    beta = np.zeros((folds * models, training.p))
    beta[:, order] = solve_models(
        columns[..., order], fold_of_model, responses[fold_of_model], chosen
    )
    beta = beta.reshape(folds, models, training.p).swapaxes(1, 2)
    # An aliased column's NaN becomes 0, and the coefficients go back to the response's units.
    return np.nan_to_num(beta) * training.y_length[..., None]


def own_parts(training: Factor, terms: Terms, x: Array, backend: Backend) -> OwnParts:
    """Each term's columns less what the mean and its ancestors explain, for both sets of rows.

    In that form, a 0 gives a level that the training rows lack the term's average effect.
    `training` is the stack of the folds' Factors. `x` is (folds, rows, columns), and has the rows
    held out.
    """
    to_backend = backend.asarray
    p = training.p
    # The mean is `origin` plus `centre`, which are taken off in turn to keep the digits.
    centred = (x - to_backend(training.origin[:, None, :p])) - to_backend(
        training.centre[:, None, :p]
    )
    z = centred / to_backend(training.x_scale[:, None])
    # A standard column has the length 1, so this is the root mean square of its cells.
    typical_cell = to_backend(1 / np.sqrt(training.sum_weights)[:, None, None])
    was_constant = to_backend((training.x_length == 0)[:, None])
    # A row is unseen if it departs from a column that was constant in training.
    unseen = (abs(z) * was_constant > OUTSIDE_SPAN * typical_cell).any(axis=2)

    # At these lengths, every column has the same rounding.
    lengths = rank_lengths(training)
    standard = training.standard_root() * lengths
    z = z * to_backend(lengths)
    own_training = standard.copy()
    own_held_out = z.copy()
    for index, term in enumerate(terms.items):
        # A single column without a parent is its own part already.
        if not term.parents and len(term.columns) == 1:
            continue
        lineage = np.array(terms.columns([*terms.ancestors(index), index]))
        parts = _orthogonal(standard[..., lineage], z[..., lineage], typical_cell, backend)
        own = np.array(term.columns)
        # The term's own columns are the last of its lineage.
        own_training[..., own] = parts.training[..., -len(own) :]
        own_held_out[..., own] = parts.held_out[..., -len(own) :]
        unseen = unseen | parts.unseen
    return OwnParts(own_training, own_held_out, unseen)


def _orthogonal(standard: np.ndarray, z: Array, typical_cell: Array, backend: Backend) -> OwnParts:
    """Each of some columns less its regression, in training, on those before it.

    `standard` has those columns of the training Factors, and `z` those of the rows held out. If
    nothing is left of a column in training, a row in which more than rounding is left is unseen.

    `typical_cell` is the size of a standard column's cell in each fold, which sets the least
    rounding that is allowed for.
    """
    to_backend = backend.asarray
    # `left` is what remains of each column, and equals `standard` times `mixes`.
    left, adds_rank, mixes = mixing(standard)
    mixed = z @ to_backend(mixes)
    left_lengths = np.where(adds_rank, np.linalg.norm(left, axis=1), np.inf)
    # Rounding grows with a row's magnitude, in the given columns and in those that remain.
    row_magnitude = (abs(z) + abs(mixed) / to_backend(left_lengths[:, None])).sum(axis=2)
    rounding = rounding_in(mixes, np.full(standard.shape[2], RANK_TOLERANCE))
    allowed = to_backend(rounding[:, None]) * (row_magnitude[..., None] + typical_cell)
    unseen = (abs(mixed) * to_backend(~adds_rank[:, None]) > allowed).any(axis=2)
    return OwnParts(left, backend.xp.where(unseen[..., None], 0.0, mixed), unseen)
