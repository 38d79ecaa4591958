"""The enumeration of a small, regular problem in one call of a kernel."""

import numpy as np

from gpusel.kernels.few_terms import CONTENDERS
from gpusel.least_squares.problem import LinearProblem
from gpusel.subsets.goal import Goal
from gpusel.subsets.models import Models

_MOST_TERMS = 12
_MOST_COLUMNS = 64


def has_few_terms(problem: LinearProblem) -> bool:
    """Whether the kernel takes a problem: small, of full rank, with no veto or hidden constant."""
    terms = problem.terms
    if len(terms) > _MOST_TERMS or problem.full_size > _MOST_COLUMNS:
        return False
    regular = not problem.aliased and not problem.dependent
    return regular and problem.vetoes is None and terms.constant is None


def best_of_few_terms(problem: LinearProblem, goal: Goal) -> Models:
    """Try every model in one kernel, and give valid ones that include every possible winner."""
    terms = problem.terms
    rows, columns = problem.matrix.shape
    parent_bits = np.array([_as_set(term.parents) for term in terms.items], dtype=np.int64)
    room = 2 ** len(terms)
    found = Models(np.empty((room, len(terms)), bool), np.empty(room, np.int64), np.empty(room))
    # The kernel's scratch has a copy of the matrix for each depth of its walk.
    work = np.empty((len(terms) + 1, columns, rows))
    leading = np.empty((columns, min(goal.nbest, room)))  # by size, the least RSS so far
    forced = _as_set(terms.include)
    # The kernel writes its models into `found`, and returns how many they are.
    count = CONTENDERS(problem.matrix, problem.starts, parent_bits, forced, work, leading, *found)
    models = found.take(slice(count))
    if goal.min_size:
        models = models.take(models.size >= goal.min_size)
    if goal.max_size is not None:
        models = models.take(models.size <= goal.max_size)
    return models


def _as_set(terms: tuple[int, ...]) -> int:
    """Terms as the bits of one integer."""
    return sum([1 << term for term in terms])
