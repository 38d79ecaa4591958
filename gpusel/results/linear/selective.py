"""P-values and intervals that are conditional on the search's having chosen this model."""

import warnings

import numpy as np
import pandas as pd

from gpusel.backend import lengths
from gpusel.errors import InputError, TimeLimitWarning, real_number
from gpusel.least_squares.problem import make_problem
from gpusel.least_squares.rivals import MOST_RIVALS, Contest, Line
from gpusel.parallel import OutOfTime
from gpusel.results.linear.estimates import FitEstimates
from gpusel.results.linear.truncated import Truncated
from gpusel.results.text import wording
from gpusel.rounding import CONVERGED
from gpusel.subsets.branch_and_bound.listing import TooManyModels
from gpusel.subsets.goal import Effort
from gpusel.subsets.near import loss_to_match

_FIRST_REACH = 8.0  # standard errors


def selective_table(
    fit: FitEstimates, level: float, sigma2: float | None, effort: Effort
) -> pd.DataFrame:
    """The table of `Fit.selective`: each coefficient's estimate, p-value and limits.

    For each coefficient in turn, the response is moved along the line that changes only that
    estimate, to find where another model would have won. `level` is the limits' confidence, and
    `sigma2` is the error variance if the caller knows it.
    """
    selection = fit.selection
    factor = selection.factor.to_host()
    ceiling = _ceiling(fit)
    sigma, df = _noise(fit, sigma2)
    standard_sigma = sigma / factor.y_length[0]  # for the response at length 1
    winner = selection.outcome.models.members[fit.row]
    contest = Contest(
        selection.problem,
        factor,
        selection.goal,
        winner,
        ceiling,
        standard_sigma,
        effort,
        selection.design.backend,
    )

    errors = sigma * lengths(np, fit._covariance_root().T)
    directions = _directions(fit) * standard_sigma

    coef = fit.coef
    # For each coefficient: p, and then its two limits in standard errors from the estimate.
    found = np.full((3, len(coef)), np.nan)
    for place in np.flatnonzero(coef.notna()).tolist():
        line = Line(contest, directions[place])
        try:
            found[:, place] = _along(line, coef.iloc[place] / errors[place], df, level)
        except OutOfTime:
            warnings.warn(
                f"selective reached its time limit of {effort.time_limit:g} s at "
                f"{coef.index[place]!r}. From there on the results are NaN.",
                TimeLimitWarning,
                stacklevel=3,
            )
            break
        except TooManyModels:
            raise InputError(
                f"More than {MOST_RIVALS:,} models would win with another estimate of "
                f"{coef.index[place]!r}. Search fewer candidates, or by a criterion such as 'bic'."
            ) from None
    p, lower, upper = found
    limits = {"lower": coef + errors * lower, "upper": coef + errors * upper}
    return pd.DataFrame({"estimate": coef, "p": p, **limits})


def _directions(fit: FitEstimates) -> np.ndarray:
    """(coefficients, the Factor's rows): the direction in which the response changes each estimate.

    A step of σ along it moves that estimate by one standard error.
    """
    root = fit._covariance_root()
    solution = fit._solution
    standard = fit.selection.factor.to_host().standard_root()
    basis = standard[:, fit.design_columns[solution.kept]] @ solution.inverse
    # Column 0 belongs to the response's mean, which no choice of a model depends on.
    unit_rows = root[:, 1:] / lengths(np, root.T)[:, None]
    return unit_rows @ basis.T


def _along(line: Line, t: float, df: float, level: float) -> tuple[float, float, float]:
    """One coefficient's p-value, and its limits in standard errors from the estimate.

    The line has the values that the estimate might have had, and t is the one that it has. The
    line is searched for where another model would have won, until its unsearched pieces are too
    improbable to change the results.

    `t` is the estimate over its standard error, so a true value of 0 lies at -t. `df` are the
    degrees of freedom of σ, and `level` is the limits' confidence.
    """
    line.search(-_FIRST_REACH, _FIRST_REACH)
    while True:
        # `lost` has the intervals in which another model is known to win.
        estimate = Truncated(line.lost, df)
        lower, upper = estimate.interval(level)
        unsearched = line.open_pieces()
        matters = [estimate.matter(unsearched, mean) for mean in (-t, lower, upper)]
        needed = unsearched[np.any(matters, axis=0)]
        if not len(needed):
            return estimate.p_value(-t), lower, upper
        line.search(needed.min(), needed.max())


def _ceiling(fit: FitEstimates) -> np.ndarray:
    """By size, the RSS below which another model would have been chosen; -1 where none would."""
    _check_is_winner(fit)
    goal = fit.selection.goal
    problem = fit.selection.problem
    winner = fit.selection.outcome.models.take([fit.row])
    sizes = np.arange(problem.full_size + 1)
    criterion = goal.criterion if fit.criterion is None else fit.criterion
    # A model that was chosen within its size has rivals only of that size.
    if criterion is None:
        return np.where(sizes == fit.size, winner.loss[0], -1.0)
    largest = problem.full_size if goal.max_size is None else goal.max_size
    is_allowed = (sizes >= goal.min_size) & (sizes <= largest)
    return np.where(is_allowed, loss_to_match(criterion, problem.scale, winner, sizes), -1.0)


def _check_is_winner(fit: FitEstimates) -> None:
    """Refuse a fit for which the conditional distribution is not known."""
    selection = fit.selection
    if selection.is_given:
        raise InputError(
            "selective allows for a search, and this model was given. Its table and confint need "
            "no such allowance."
        )
    if selection.status != "optimal":
        guarantee = wording.guarantee(selection.status, selection.goal.tolerance)
        raise InputError(f"selective needs a proved winner, but this one is {guarantee}.")
    if fit.criterion is None and selection.outcome.rank[fit.row] > 1:
        raise InputError("selective is for a winner, but this model is a runner-up.")
    if fit.sandwich is not None:
        raise InputError(
            "selective assumes the usual errors, and cannot allow for robust ones. If you need "
            "those, choose the model on some rows, and fit it to the others."
        )
    if fit.exact:
        raise InputError("selective needs residuals, and this model fits exactly.")


def _noise(fit: FitEstimates, sigma2: float | None) -> tuple[float, float]:
    """The errors' σ and its degrees of freedom, which are infinite if σ is known.

    It comes from `sigma2`, or else from the search's own, which by default is that of the model of
    all terms. The winner's σ would be too small, for having won.
    """
    problem = fit.selection.problem
    if sigma2 is not None:
        return real_number("sigma2", sigma2) ** 0.5, np.inf
    scale = problem.scale
    if np.isnan(scale.sigma2):
        raise InputError(
            "selective needs the error variance, and the model of all candidates leaves nothing "
            "to estimate it from. Give sigma2."
        )
    # The search does not record whether its sigma2 was given, so it is compared with the estimate.
    of_all_terms = make_problem(fit.selection.factor, problem.terms).scale.sigma2
    was_given = not abs(of_all_terms - scale.sigma2) <= CONVERGED * of_all_terms
    df = np.inf if was_given else float(scale.df(problem.full_size))
    return scale.sigma2**0.5, df
