"""`average`."""

import warnings
from dataclasses import replace
from typing import Any, Unpack

from gpusel.advice import keyword
from gpusel.api.all_subsets import BEST_FEW, fit_all, fit_all_of_family, read_problem
from gpusel.api.arguments import is_least_squares, read_search
from gpusel.api.search import best_model
from gpusel.averaging.sampling import USUAL_SECONDS, Chains, sample_models
from gpusel.averaging.weighting import make_weighting
from gpusel.criteria import Criterion
from gpusel.docstrings import documented
from gpusel.errors import InputError, TimeLimitWarning, listed, real_number, whole_number
from gpusel.keywords import FamilyLimitKeywords, with_defaults
from gpusel.least_squares.enumeration.all_models import fits_table, is_quick
from gpusel.least_squares.enumeration.plan import make_plan
from gpusel.results.average.average import Average
from gpusel.results.average.making import average_of_table, table_of_sample
from gpusel.results.average.priors import check_weighing, make_prior
from gpusel.results.linear_subsets.selection import LinearSelection

METHODS = ("auto", "exact", "sample")


@documented
def average(
    X: Any,
    y: Any = None,
    *,
    criterion: Criterion = "auto",
    within: float | None = None,
    g: float | None = None,
    model_prior: Any = "uniform",
    method: str = "auto",
    tolerance: float = 0.0015,
    seed: int = 0,
    **keywords: Unpack[FamilyLimitKeywords],
) -> Average:
    """Average all the valid models, however many candidates there are.

    The models are enumerated if that takes a few seconds. Otherwise Markov chains sample them,
    starting from the exact search's best models, and the result gives its Monte Carlo error.
    With a `family` nothing is sampled: more than 2^17 models need `within`.

    Parameters
    ----------
    criterion
        A model's weight is exp(-criterion / 2), for an information criterion or a number as in
        `best_model`. With "g" it is the marginal likelihood under Zellner's g-prior.
    within
        Average only the models whose criterion is within this much of the winner's. The exact
        search lists them, without fitting all the others.
    g
        Zellner's g; by default max(n, p²). Giving it is enough to choose `criterion="g"`.
    model_prior
        "uniform" over the models, "beta-binomial" (uniform over their numbers of terms), or prior
        inclusion probabilities: one for all terms, one for each, or a dict of some by name.
    method
        "exact" always enumerates, up to the limits of `all_subsets`, and "sample" never does.
    tolerance
        Sample until no inclusion probability has a larger Monte Carlo standard error.
    seed
        Decides the draws. The number of threads does not.
    max_size
        The most.
    time_limit
        Seconds after which sampling stops with a warning; by default 60.

    Returns
    -------
    Average
        It has `inclusion`, `coef`, `table`, `vcov`, `confint` and `predict`. Its `status` is
        "exact" or "sampled".

    >>> gpusel.average("mpg ~ .", cars, criterion="g", g=32).inclusion.idxmax()
    'wt'
    """
    given = with_defaults(average, keywords)
    goal, effort, _, _ = read_search(given, BEST_FEW)
    has_family = not is_least_squares(given)
    if has_family:
        _check_for_family(given["family"], criterion, g, method)
    criterion = check_weighing(criterion, g)
    tolerance = real_number("tolerance", tolerance)
    seed = whole_number("seed", seed, 0)
    if method not in METHODS:
        raise InputError(f"method must be one of {listed(METHODS)}, not {method!r}.")
    if method == "exact" and effort.time_limit is not None:
        raise InputError(
            keyword("method", "exact") + " needs every model, so it takes no time_limit."
        )
    if within is not None:
        if criterion == "g" or method == "sample":
            raise InputError("within lists models by a criterion, so it takes no g or sampling.")
        near = best_model(X, y, criterion=criterion, within=within, **given).selection
        return near.average(model_prior=model_prior)
    if has_family:
        all_models = fit_all_of_family(X, y, given, goal, effort, nbest=None, criterion=criterion)
        if all_models.status != "optimal":
            raise InputError(
                "The time limit passed before every model was fitted, so there is no average. "
                "Give within, such as "
                + keyword("within", 10)
                + ", to fit only the models near the winner."
            )
        return all_models.average(model_prior=model_prior)

    # Least squares enumerates the models if that is quick or is asked for.
    design, factor, problem = read_problem(X, y, given, goal)
    criterion = problem.scale.resolve(criterion)
    prior = make_prior(problem, criterion, g, model_prior)
    quick = method == "auto" and is_quick(problem, goal, design.backend, effort.time_limit)
    if quick or method == "exact" or not problem.full_size:
        whole = fits_table(problem, goal)
        effort = replace(effort, time_limit=None)  # an exact average needs every model
        every = fit_all(design, factor, problem, goal, effort, whole, given["threads"])
        where = {"client": effort.client, "progress": effort.progress}
        return every.average(criterion, g=g, model_prior=model_prior, **where)

    # Otherwise it samples them, and averages the models that were drawn, by their shares.
    plan = make_plan(problem, goal)
    weighting = make_weighting(problem, goal, criterion, None, prior)
    seconds = USUAL_SECONDS if given["time_limit"] is None else given["time_limit"]
    sampled = sample_models(plan, weighting, criterion, effort, seed, tolerance, seconds)
    chains = sampled.chains
    outcome, shares = table_of_sample(sampled.models, sampled.shares)
    drawn = LinearSelection(design, factor, problem, replace(goal, nbest=len(shares)), outcome)
    if not chains.converged:
        warnings.warn(_out_of_time(chains, seconds, tolerance), TimeLimitWarning, stacklevel=2)
    disagreement = chains.disagreement(problem.terms)
    if disagreement:
        warnings.warn(disagreement, stacklevel=2)
    return replace(average_of_table(drawn, criterion, prior), shares=shares, chains=chains)


def _check_for_family(family: str, criterion: Criterion, g: float | None, method: str) -> None:
    """Refuse the weights and the sampling that only least squares has."""
    from gpusel.results.glm.average import check_family_weighing

    check_family_weighing(family, criterion, g)
    if method == "sample":
        raise InputError(
            f"Sampling is for least squares, not for the family {family!r}. Give within, such as "
            + keyword("within", 10)
            + ", to average the models near the winner."
        )


def _out_of_time(chains: Chains, seconds: float, tolerance: float) -> str:
    """The warning for chains that the time limit stopped, which says how far they had got."""
    reached = f"Sampling reached its time limit of {seconds:g} s"
    if not chains.sweeps:
        return (
            f"{reached} before the chains had run, so this is an average of only the best models "
            "found. Give a larger time_limit."
        )
    error = chains.error.max()
    if error <= tolerance:
        return (
            f"{reached} before it had made all its draws, so the coefficients of rare terms are "
            "rough. Give a larger time_limit."
        )
    return (
        f"{reached}, with a Monte Carlo error of {error:.2g}. A larger time_limit brings that "
        f"nearer to {tolerance:g}."
    )
