"""P-values and intervals that are conditional on the search's having chosen this model."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from gpusel.backend import lengths
from gpusel.errors import InputError, TimeLimitWarning, real_number
from gpusel.least_squares.problem import make_problem
from gpusel.least_squares.rivals import MOST_RIVALS, Contest, Line
from gpusel.parallel import OutOfTime
from gpusel.reduction.solutions import Solution
from gpusel.results.linear.truncated import Truncated
from gpusel.results.text import wording
from gpusel.rounding import CONVERGED
from gpusel.subsets.branch_and_bound.listing import TooManyModels
from gpusel.subsets.goal import Effort
from gpusel.subsets.near import loss_to_match

_FIRST_REACH = 8.0  # standard errors


def selective_table(
    fit: Any,
    solution: Solution,
    root: np.ndarray,
    level: float,
    sigma2: float | None,
    effort: Effort,
) -> pd.DataFrame:
    """That of a Fit. `root` is C with vcov = σ² C C', in the constant and the model's own Q."""
    selection, coef = fit.selection, fit.coef
    problem, factor, ceiling = selection.problem, selection.factor.to_host(), _ceiling(fit)
    sigma, df = _noise(fit, sigma2)
    basis = factor.standard_root()[:, fit.design_columns[solution.kept]] @ solution.inverse
    errors, found = sigma * lengths(np, root.T), np.full((3, len(coef)), np.nan)
    # A step along one of these moves its estimate by one standard error.
    directions = (root[:, 1:] * (sigma / errors)[:, None]) @ basis.T * sigma / factor.y_length[0]
    winner, noise = selection.outcome.models.members[fit.row], sigma / factor.y_length[0]
    given = problem, factor, selection.goal, winner, ceiling, noise
    contest = Contest(*given, effort, selection.design.backend)
    for j in np.flatnonzero(coef.notna()).tolist():
        try:
            found[:, j] = _along(Line(contest, directions[j]), coef.iloc[j] / errors[j], df, level)
        except OutOfTime:
            warnings.warn(
                f"selective reached its time limit of {effort.time_limit:g} s at "
                f"{coef.index[j]!r}. From there on the results are NaN.",
                TimeLimitWarning,
                stacklevel=3,
            )
            break
        except TooManyModels:
            raise InputError(
                f"More than {MOST_RIVALS:,} models would win with another estimate of "
                f"{coef.index[j]!r}. Search fewer candidates, or by a criterion such as 'bic'."
            ) from None
    found[1:] = coef.to_numpy() + errors * found[1:]
    return pd.DataFrame({"estimate": coef, "p": found[0], "lower": found[1], "upper": found[2]})


def _along(line: Line, t: float, df: float, level: float) -> tuple[float, float, float]:
    """The p-value, and the limits in standard errors from the estimate.

    The line is searched as far as anything that is lost there could change these.
    """
    line.search(-_FIRST_REACH, _FIRST_REACH)
    while True:
        estimate, pieces = Truncated(line.lost, df), line.open_pieces()
        limits = estimate.interval(level)
        pieces = pieces[np.any([estimate.matter(pieces, mean) for mean in (-t, *limits)], axis=0)]
        if not len(pieces):
            return estimate.p_value(-t), *limits
        line.search(pieces.min(), pieces.max())


def _ceiling(fit: Any) -> np.ndarray:
    """By size, the RSS below which another model would have been chosen; -1 where none would."""
    selection = fit.selection
    goal, problem = selection.goal, selection.problem
    if selection.is_given:
        raise InputError(
            "selective allows for a search, and this model was given. Its table and confint need "
            "no such allowance."
        )
    if selection.status != "optimal":
        guarantee = wording.guarantee(selection.status, goal.tolerance)
        raise InputError(f"selective needs a proved winner, but this one is {guarantee}.")
    if fit.criterion is None and selection.outcome.rank[fit.row] > 1:
        raise InputError("selective is for a winner, but this model is a runner-up.")
    if fit.sandwich is not None:
        raise InputError("selective assumes the usual errors. Call it on the fit before robust().")
    if fit.exact:
        raise InputError("selective needs residuals, and this model fits exactly.")
    winner, sizes = selection.outcome.models.take([fit.row]), np.arange(problem.full_size + 1)
    criterion = goal.criterion if fit.criterion is None else fit.criterion
    if criterion is None:
        return np.where(sizes == fit.size, winner.loss[0], -1.0)
    allowed = (sizes >= goal.min_size) & (
        sizes <= (np.inf if goal.max_size is None else goal.max_size)
    )
    return np.where(allowed, loss_to_match(criterion, problem.scale, winner, sizes), -1.0)


def _noise(fit: Any, sigma2: float | None) -> tuple[float, float]:
    """σ and its degrees of freedom. The winner's own σ would be too small, for having won."""
    problem = fit.selection.problem
    if sigma2 is not None:
        return real_number("sigma2", sigma2) ** 0.5, np.inf
    sample = problem.scale
    if np.isnan(sample.sigma2):
        raise InputError(
            "selective needs the error variance, and the model of all candidates leaves nothing "
            "to estimate it from. Give sigma2."
        )
    of_all = make_problem(fit.selection.factor, problem.terms).scale.sigma2
    estimated = abs(of_all - sample.sigma2) <= CONVERGED * of_all  # or else the search was given it
    return sample.sigma2**0.5, float(sample.df(problem.full_size)) if estimated else np.inf
