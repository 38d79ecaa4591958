"""From a caller's criterion, g and model prior to checked values, and back to words."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gpusel.advice import keyword
from gpusel.averaging.weighting import Prior
from gpusel.criteria import (
    DEFAULT_CRITERION,
    LIKELIHOODS,
    NAMES,
    Criterion,
    check_criterion,
)
from gpusel.errors import InputError, listed, real_number
from gpusel.subsets.problem import Problem
from gpusel.subsets.scale import Scale

MODEL_PRIORS = ("uniform", "beta-binomial")
# With odds beyond this, a product over the terms might overflow.
_LEAST_PROBABILITY = 1e-9


def check_weighing(criterion: Criterion | None, g: float | None) -> Criterion:
    """The checked criterion that weighs an average's models, or "g" for Zellner's prior.

    Giving a value of `g` is enough to choose that. A criterion that gives no weights is refused.
    """
    name = criterion.lower() if isinstance(criterion, str) else criterion
    if name == "g" or (name in (None, DEFAULT_CRITERION) and g is not None):
        return "g"
    if g is not None:
        raise InputError(
            "g belongs to " + keyword("criterion", "g") + f", and has no use with {criterion!r}."
        )
    if isinstance(name, str) and name not in (*LIKELIHOODS, DEFAULT_CRITERION):
        fault = (
            f"{name!r} gives models no weights" if name in NAMES else f"Unknown criterion {name!r}"
        )
        raise InputError(
            f"{fault}. Average by one of {listed((*LIKELIHOODS, 'g'))}, or a number c for "
            "n ln RSS + c q."
        )
    return check_criterion(criterion)


def make_prior(problem: Problem, criterion: Criterion, g: float | None, model_prior: Any) -> Prior:
    """The checked Prior of an average, from the caller's `g` and `model_prior`.

    If the criterion is "g" and no g is given, it is the benchmark prior's, max(n, p²).
    """
    scale = problem.scale
    if criterion == "g":
        g = float(max(scale.n, scale.p**2)) if g is None else real_number("g", g)
    if isinstance(model_prior, str) and model_prior in MODEL_PRIORS:
        return Prior(g, model_prior)
    return Prior(g, _probabilities(problem, model_prior))


def _probabilities(problem: Problem, given: Any) -> np.ndarray:
    """Each term's prior probability, from a `model_prior` that is `given` as numbers.

    That is one number for all, one for each candidate, or a mapping by name. A term that is not
    named has 1/2, as under the uniform prior.
    """
    items = problem.terms.items
    owner = {name: t for t, term in enumerate(items) for name in term.names}
    named = isinstance(given, Mapping | pd.Series)
    names = list(dict(given)) if named else list(owner)
    unknown = [name for name in names if name not in owner]
    if unknown:
        raise InputError(
            f"model_prior names {listed(unknown)}, but the candidates are {listed(owner)}."
        )
    try:
        values = np.asarray(list(dict(given).values()) if named else given, dtype=float)
        values = np.broadcast_to(values, len(names))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"model_prior must be one of {listed(MODEL_PRIORS)}, a probability for all terms, one "
            f"for each of the {len(owner):,} candidates, or probabilities by name."
        ) from error
    distance_from_ends = np.minimum(values, 1 - values)
    # 0.99 lets the limit itself pass, although 1 - value is rounded.
    bad = np.flatnonzero(~(distance_from_ends > 0.99 * _LEAST_PROBABILITY))  # NaN is bad too
    if len(bad):
        raise InputError(
            f"model_prior gives {names[bad[0]]!r} the probability {values[bad[0]]:g}. It must lie "
            f"between 0 and 1, at least {_LEAST_PROBABILITY:g} from each. For 1 use include, and "
            "for 0 exclude."
        )
    terms = [owner[name] for name in names]
    probabilities = np.full(len(items), 0.5)
    probabilities[terms] = values
    overwritten = np.flatnonzero(probabilities[terms] != values)  # by another name of one group
    if len(overwritten):
        group = items[terms[overwritten[0]]]
        raise InputError(
            f"model_prior gives different probabilities to {listed(group.names)}, "
            "which enter together."
        )
    return probabilities


def weighing_name(scale: Scale, criterion: Criterion, prior: Prior) -> str:
    """The words for what weighs an average's models, such as "BIC and the beta-binomial prior"."""
    name = scale.name_of(criterion) if prior.g is None else f"Zellner's g = {prior.g:g}"
    if not isinstance(prior.models, str):
        return f"{name} and the terms' prior probabilities"
    return name if prior.models == "uniform" else f"{name} and the {prior.models} prior"
