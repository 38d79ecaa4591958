"""The size, deviance and validity of given sets of terms, each by a fresh fit."""

from contextlib import suppress
from functools import partial

import numpy as np

from gpusel.errors import InputError
from gpusel.glm.arrays import Fits, fit_models
from gpusel.glm.problem import GlmProblem
from gpusel.glm.scale import EXACT_DEVIANCE
from gpusel.least_squares import scoring as linear_scoring
from gpusel.subsets.goal import Watch
from gpusel.subsets.models import Models
from gpusel.subsets.moving import GrowingByScores


def score_models(
    problem: GlmProblem, members: np.ndarray, start: np.ndarray | None = None
) -> tuple[Models, np.ndarray]:
    """Fit each row of the boolean (models, terms) array `members`, and say which are valid.

    A goal's sizes are not checked. `start` has the coefficients at which the fits begin. By default
    they are the null model's, so that a model's loss has the same digits however it was found. A
    loss that is only rounding becomes 0.
    """
    size, valid = sizes_and_validity(problem, members)
    loss = problem.loss_of(_fit(problem, members, start).deviance)
    return Models(members, size, np.where(loss > EXACT_DEVIANCE, loss, 0.0)), valid


def _fit(problem: GlmProblem, members: np.ndarray, start: np.ndarray | None) -> Fits:
    """Fit each row of the (models, terms) mask `members`, from the coefficients `start` if given.

    The limit of a separated model can be a bad start, from which a fit fails with an InputError.
    The fits then begin again at the null model's coefficients, as they do without a `start`.
    """
    held = problem.columns_of(members)
    if start is not None:
        with suppress(InputError):
            return fit_models(problem.data, held, start)
    return fit_models(problem.data, held, problem.null_coefficients)


def sizes_and_validity(problem: GlmProblem, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The size of each row of a boolean (models, terms) array, and whether it is a valid model.

    Both depend on the columns alone, so no GLM is fitted. If some columns are dependent, or a term
    has none, least squares finds the ranks. Otherwise a size is just the number of columns.
    """
    if problem.dependent or not problem.widths.all():
        models, valid = linear_scoring.score_models(problem.linear, members)
        return models.size, valid
    return members @ problem.widths, problem.obeys_rules(members) & problem.passes(members)


class GrowingFit(GrowingByScores):
    """For forward selection. Each larger model starts at the fit so far, and so needs few steps."""

    def __init__(self, problem: GlmProblem, watch: Watch) -> None:
        """Start at the model of no terms.

        Candidates are scored from the coefficients `start`. The scoring function holds that very
        array, so `add` must update it in place.
        """
        self.start = problem.null_coefficients.copy()
        self._fit = partial(_fit, problem, start=self.start)
        super().__init__(problem, partial(score_models, problem, start=self.start), watch)

    def add(self, terms: np.ndarray) -> bool:
        """Take in the `terms` of this mask. Returns whether each of their columns adds rank.

        The larger model is fitted first, so that the next candidates start at its coefficients.
        """
        # The fit takes a stack of models, so this is a stack of one.
        self.start[:] = self._fit((self.members | terms)[None]).coefficients[0]
        return super().add(terms)
