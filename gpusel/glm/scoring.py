"""The size, deviance and validity of given sets of terms, each by a fresh fit."""

import numpy as np

from gpusel.glm.arrays import fit_models
from gpusel.glm.problem import GlmProblem
from gpusel.glm.scale import EXACT_DEVIANCE
from gpusel.least_squares import scoring as linear_scoring
from gpusel.subsets.models import Models


def score_models(problem: GlmProblem, members: np.ndarray) -> tuple[Models, np.ndarray]:
    """The models with these terms, and which are valid. A goal's sizes are not checked."""
    size, valid = sizes_and_validity(problem, members)
    return Models(members, size, losses(problem, members)), valid


def sizes_and_validity(problem: GlmProblem, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """They depend on the columns alone, so they are those of least squares."""
    if problem.dependent or not problem.widths.all():
        models, valid = linear_scoring.score_models(problem.linear, members)
        return models.size, valid
    return members @ problem.widths, problem.obeys_rules(members) & problem.passes(members)


def losses(problem: GlmProblem, members: np.ndarray) -> np.ndarray:
    """All fits have one start, so that a model's loss does not depend on how it was found."""
    fits = fit_models(problem.data, problem.columns_of(members), problem.null_coefficients)
    loss = problem.loss_of(fits.deviance)
    return np.where(loss > EXACT_DEVIANCE, loss, 0.0)
