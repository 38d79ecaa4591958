"""The models near the winner of each problem in a stack."""

from dataclasses import replace

import numpy as np

from gpusel.least_squares.engine import LinearEngine
from gpusel.least_squares.stack.problems import ProblemStack, StackOutcome
from gpusel.subsets.goal import Effort, Goal
from gpusel.subsets.near import widen


def widen_stack(
    stack: ProblemStack, goal: Goal, found: StackOutcome, effort: Effort
) -> StackOutcome:
    """`widen` for one problem after another. A stop leaves the others with their winners."""
    if goal.within is None:
        return found
    effort = replace(effort, client=None)
    parts = []
    stop = None
    for i in range(len(stack)):
        one = found.outcome(i)
        if stop is None and effort.is_late:
            stop = "time_limit"
        if stop is None:
            one = widen(LinearEngine(stack.problem(i)), goal, one, effort)
            if one.status == "interrupted":
                stop = "interrupted"
        owner = np.zeros_like(one.rank)
        status = np.array([stop or one.status], dtype=object)
        parts.append(StackOutcome(owner, one.models, one.rank, one.lower_bound, status))
    return replace(StackOutcome.join(parts), device_nodes=found.device_nodes)
