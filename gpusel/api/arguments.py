"""From the keywords of a call to checked values, for one problem or for many."""

from dataclasses import replace
from typing import Any

from gpusel.advice import keyword
from gpusel.criteria import Criterion
from gpusel.errors import InputError, real_number
from gpusel.subsets.goal import Effort, Goal, make_effort, make_goal


def read_search(
    given: dict[str, Any], nbest: Any = 1, criterion: Criterion | None = None, k: Any = 0.0
) -> tuple[Goal, Effort, float | None, float]:
    """Check a search's keywords, and return the goal, the effort, sigma2 and k.

    `given` has the call's shared keywords. Without a `criterion`, the goal is the `nbest` models of
    every size. `k` is the ridge penalty, and sigma2 is the error variance in Cp, or None if it is
    to be estimated. The time limit counts from this call.
    """
    effort = make_effort(given["threads"], given["client"], given["time_limit"], given["progress"])
    tolerance = given.get("tolerance", 0.0)
    goal = make_goal(nbest, given["min_size"], given["max_size"], criterion, tolerance)
    if given.get("within") is not None:
        goal = _with_distance(goal, real_number("within", given["within"], zero=True))
    k = real_number("k", k, zero=True)
    if k and criterion is not None:
        raise InputError(
            "No criterion is defined for a penalised RSS, so best_model needs "
            + keyword("k", 0)
            + ". For least squares, best_subsets takes k, and gives the best model of each size."
        )
    sigma2 = given.get("sigma2")
    if sigma2 is not None:
        sigma2 = real_number("sigma2", sigma2)
    return goal, effort, sigma2, k


def is_least_squares(given: dict[str, Any]) -> bool:
    """Whether the `family` among a call's keywords is "gaussian", which means least squares.

    That family takes no `dispersion`, so one that is given with it is refused here.
    """
    if not isinstance(given["family"], str) or given["family"] != "gaussian":
        return False
    if given["dispersion"] is not None:
        raise InputError(
            "dispersion belongs to "
            + keyword("family", "quasibinomial")
            + " and "
            + keyword("family", "quasipoisson")
            + ". For the error variance in Cp, give sigma2."
        )
    return True


def _with_distance(goal: Goal, within: float) -> Goal:
    """The goal of listing every model whose criterion is `within` so much of the winner's."""
    if goal.nbest > 1 or goal.tolerance:
        raise InputError(
            "within lists every model near the proved winner, so it takes no nbest or tolerance."
        )
    if goal.criterion in ("rms", "adj_r2"):
        raise InputError(
            f"A distance in {goal.criterion!r} gives models no weights. Use within with an "
            "information criterion or 'cp', or else use nbest."
        )
    return replace(goal, within=within)
