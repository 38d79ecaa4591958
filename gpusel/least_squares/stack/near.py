"""The models near the winner of each problem in a stack."""

from dataclasses import replace

from gpusel.least_squares.engine import LinearEngine
from gpusel.least_squares.stack.problems import ProblemStack, StackOutcome
from gpusel.subsets.goal import Effort, Goal
from gpusel.subsets.models import Status
from gpusel.subsets.near import widen


def widen_stack(
    stack: ProblemStack, goal: Goal, found: StackOutcome, effort: Effort
) -> StackOutcome:
    """For a goal with `within`: add the models near each winner, one problem after another.

    A stop leaves the other problems with their winners alone, and gives them its status.

    `found` has the winners, from the search of the stack.
    """
    if goal.within is None:
        return found
    effort = replace(effort, client=None)
    parts = []
    stop: Status | None = None
    for i in range(len(stack)):
        one = found.outcome(i)
        if stop is None and effort.is_late:
            stop = "time_limit"
        if stop is None:
            one = widen(LinearEngine(stack.problem(i)), goal, one, effort)
            if one.status == "interrupted":
                stop = "interrupted"
        parts.append(StackOutcome.of(replace(one, status=stop or one.status)))
    return replace(StackOutcome.join(parts), device_nodes=found.device_nodes)
