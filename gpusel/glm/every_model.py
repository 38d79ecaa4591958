"""Every valid logistic or Poisson model. Each takes a fit of its own, so they must be few."""

from collections.abc import Iterator

import numpy as np

from gpusel.advice import keyword
from gpusel.errors import InputError
from gpusel.glm.executor import seconds_for_a_node
from gpusel.glm.problem import GlmProblem
from gpusel.glm.scoring import score_models, sizes_and_validity
from gpusel.parallel import Pool
from gpusel.subsets.goal import Effort, Goal
from gpusel.subsets.models import Models, Status

MOST_MODELS = 1 << 17
"""All those of 17 terms."""
_SECONDS_OF_A_TASK = 0.1


def fit_every_model(problem: GlmProblem, goal: Goal, effort: Effort) -> tuple[Models, Status]:
    """Fit all the valid models of the goal's sizes, on the effort's threads.

    Returns them with the status "optimal". If the time limit or Ctrl-C stops the work, it returns
    those that were fitted so far, and a status that says which.
    """
    members = _valid_models(problem, goal)
    step = max(int(_SECONDS_OF_A_TASK / seconds_for_a_node(problem, problem.full_size)), 1)

    def calls() -> Iterator[tuple[GlmProblem, np.ndarray]]:
        """The arguments of `score_models` for each task of `step` models, until the time is up.

        The first task always runs, so that there is some result.
        """
        for start in range(0, len(members), step):
            if start and effort.is_late:
                return
            yield problem, members[start : start + step]

    found = [Models.none(len(problem.terms))]
    stop: Status = "time_limit"
    try:
        with Pool(effort.threads if len(members) > step else 1) as pool:
            for some, _ in pool.map(score_models, calls()):
                found.append(some)
    except KeyboardInterrupt:
        stop = "interrupted"
    models = Models.join(found)
    return models, "optimal" if len(models.size) == len(members) else stop


def _valid_models(problem: GlmProblem, goal: Goal) -> np.ndarray:
    """All the valid models of the goal's sizes, as a boolean (models, terms) array.

    A set that is too large or breaks a veto is not grown further, since its supersets would be no
    better. It refuses a problem with more than MOST_MODELS sets, before any model is fitted.
    """
    terms = problem.terms
    largest = problem.full_size if goal.max_size is None else goal.max_size
    open_terms = [term for term in range(len(terms)) if not problem.forced[term]]
    open_terms.sort(key=lambda term: len(terms.ancestors(term)))  # so that parents come first

    # Each term in turn joins every set so far that holds its ancestors.
    sets = problem.forced[None]
    for term in open_terms:
        grown = sets[sets[:, list(terms.ancestors(term))].all(axis=1)]
        grown[:, term] = True
        sizes, _ = sizes_and_validity(problem, grown)
        sets = np.concatenate([sets, grown[(sizes <= largest) & problem.passes(grown)]])
        if len(sets) > MOST_MODELS:
            raise InputError(
                f"There are more than {MOST_MODELS:,} models, and in the family "
                f"{problem.family.name!r} each takes a fit of its own. Give within to average or "
                "best_model: "
                + keyword("within", 10)
                + " keeps the models whose criterion is that near to the winner's. Or give a "
                "max_size."
            )
    sizes, is_valid = sizes_and_validity(problem, sets)
    is_wanted = is_valid & (sizes >= goal.min_size) & (sizes <= largest)
    return sets[is_wanted]
