"""The executor for one thread."""

import time

import numpy as np

from gpusel.glm.problem import GlmProblem
from gpusel.glm.scoring import losses, score_models
from gpusel.states import FREE, IN, OUT
from gpusel.subsets.goal import Goal
from gpusel.subsets.limits import Cutoffs
from gpusel.subsets.models import Models
from gpusel.subsets.subproblems import Share, SliceResult, Subproblems


class GlmExecutor:
    delay = 0.0
    nodes_per_second = 5e3

    def __init__(self, problem: GlmProblem, sizes: int, goal: Goal) -> None:
        self.problem = problem
        self.sizes = sizes

    def capacity(self) -> int:
        return 1000

    def lowest(self) -> np.ndarray:
        return np.full(self.sizes, np.inf)

    def run(self, work: Subproblems, cutoffs: Cutoffs, seconds: float, share: Share) -> SliceResult:
        problem = self.problem
        stack = list(zip(*work, strict=True))
        found = [Models.none(len(problem.terms))]
        end = time.monotonic() + seconds
        nodes = 0
        while stack and (not nodes or time.monotonic() < end):
            nodes += 1
            state, bounds = stack.pop()
            fixed = (state == IN)[None]
            fixed = fixed | problem.required(fixed)
            if (state[fixed[0]] == OUT).any() or not problem.passes(fixed)[0]:
                continue
            state = np.where(fixed[0], IN, state).astype(np.uint8)
            own, valid = score_models(problem, fixed)
            bounds = np.maximum(bounds, losses(problem, (state != OUT)[None]) * (1 - 1e-9))
            bounds[: own.size[0]] = np.inf
            if not (bounds < cutoffs.limits.seek).any():
                continue
            if not (state == FREE).any():
                found.append(own.take(valid))
                continue
            term = np.argmax(state == FREE)
            for choice in (OUT, IN):
                stack.append((state.copy(), bounds))
                stack[-1][0][term] = choice
        states = np.array([each[0] for each in stack], np.uint8).reshape(
            len(stack), len(problem.terms)
        )
        left = np.array([each[1] for each in stack]).reshape(-1, self.sizes)
        return SliceResult(Models.join(found), Subproblems(states, left), nodes, False)
