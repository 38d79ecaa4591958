"""What one fold's logistic or Poisson models predict for the rows that it holds out."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpusel.backend import NUMPY
from gpusel.batch.coefficients import chosen_columns
from gpusel.glm.families import Family
from gpusel.glm.fitting import fit_columns, fit_regular, limiting_predictor
from gpusel.glm.rows import GlmRows
from gpusel.inputs.design.design import Design
from gpusel.reduction import factors
from gpusel.resampling.family_rows import factor_of
from gpusel.resampling.held_out import own_parts
from gpusel.results.glm.scores import roc_curve


class FoldScores(NamedTuple):
    means: np.ndarray
    """(rows, models): the predicted probabilities or counts."""
    deviances: np.ndarray
    """(models,): infinite if a model was certain of a response that did not come."""
    aucs: np.ndarray
    """(models,): NaN for counts, and if the rows lack successes or failures."""
    separated: np.ndarray
    """(models,): which are separated in the training rows."""
    n_unseen: int
    """How many rows had a level that the training rows lacked."""
    was_constant: np.ndarray
    """(columns,): which are constant in the training rows."""


def score_fold(
    design: Design, family: Family, training: GlmRows, held_out: GlmRows, members: np.ndarray
) -> FoldScores:
    """Fit some models to one fold's training rows, and score them on the rows held out.

    `members` is a boolean (models, terms) array.
    """
    # As for least squares, these columns give an unseen level the training average's effect.
    # `own_parts` works on stacks of folds, so None makes a stack of one, and [0] below undoes that.
    # It gets the training rows too, since the fits need them in the same coding.
    factor = factors.take(factor_of(training, design.intercept), None)
    parts = own_parts(factor, design.terms, np.vstack([training.x, held_out.x])[None], NUMPY)
    # A column is empty if the training rows lack its level, and is then left out of the fits.
    is_filled = parts.training[0].any(axis=0)
    training_x, held_out_x = np.split(parts.held_out[0], [len(training.y)])

    # `order` lists the columns as they enter a fit, and `held` marks each model's in that order.
    order, held = chosen_columns(design.terms, members)
    held &= is_filled[order]
    # Columns that no model holds are left out, since they may be far more than the others.
    in_use = held.any(axis=0)
    columns = np.array(order, dtype=np.intp)[in_use]
    training = replace(training, x=training_x[:, columns])
    links, separated = _links_of_models(
        training, held_out_x[:, columns], held[:, in_use], family, design.intercept
    )
    if held_out.offset is not None:
        links += held_out.offset[:, None]

    aucs = np.full(len(members), np.nan)
    # An AUC needs both a success and a failure among the rows.
    if family.is_binomial and held_out.y.max() > 0 and held_out.y.min() < 1:
        aucs[:] = [roc_curve(each, held_out.y, held_out.prior).area for each in links.T]
    # `prior` has each row's weight times its number of trials.
    deviances = held_out.prior @ _unit_deviances(family, held_out.y[:, None], links)
    # The rows held out come after the training rows.
    n_unseen = int(parts.unseen[0, len(training.y) :].sum())
    return FoldScores(
        family.mean(links), deviances, aucs, separated, n_unseen, factor.x_length[0] == 0
    )


def _links_of_models(
    training: GlmRows, x: np.ndarray, held: np.ndarray, family: Family, intercept: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Fit the models of the boolean (models, columns) array `held`, and predict the rows x.

    Returns the (rows, models) links without any offset, and a mask of the separated models.
    """
    coefficients, is_regular = fit_regular(training, held, family, intercept)
    links = np.column_stack([np.ones((len(x), int(intercept))), x]) @ coefficients.T
    separated = np.zeros(len(held), dtype=bool)
    for model in np.flatnonzero(~is_regular):
        (columns,) = held[model].nonzero()
        fit = fit_columns(training, columns, family, intercept)
        # A separated fit goes to infinity along its `direction`, and so may a row's link.
        links[:, model] = limiting_predictor(x[:, columns], fit.finite, fit.direction)
        separated[model] = fit.separated.any()
    return links, separated


def _unit_deviances(family: Family, y: np.ndarray, links: np.ndarray) -> np.ndarray:
    """(rows, models): each row's deviance under each model, for a prior weight of 1.

    `y` is (rows, 1), and `links` is (rows, models), with the linear predictors.
    """
    if family.is_binomial:
        # A probability near 1 would round to certainty, so that of the other outcome is used.
        return family.unit_deviance(np.where(links > 0, 1 - y, y), family.mean(-abs(links)))
    means = family.mean(links)
    return np.where(np.isinf(means), np.inf, family.unit_deviance(y, means))
