"""The Engine of logistic and Poisson models."""

from functools import partial

import numpy as np

from gpusel.backend import Backend
from gpusel.glm.executor import GlmExecutor
from gpusel.glm.problem import GlmProblem
from gpusel.glm.scoring import score_models
from gpusel.least_squares.engine import LinearEngine
from gpusel.subsets.engine import Engine, Executors
from gpusel.subsets.goal import Goal
from gpusel.subsets.models import Models


class GlmEngine(Engine[GlmProblem]):
    def score(self, members: np.ndarray) -> tuple[Models, np.ndarray]:
        return score_models(self.problem, members)

    def executors(self, goal: Goal, sizes: int, backend: Backend) -> Executors:
        """They run on the CPU, whatever the back end."""
        return Executors(partial(GlmExecutor, self.problem, sizes, goal))

    def sure_losers(self, goal: Goal) -> np.ndarray:
        return LinearEngine(self.problem.linear).sure_losers(goal)
