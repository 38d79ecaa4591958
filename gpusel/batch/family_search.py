"""Searching many logistic or Poisson problems. Each has rows of its own, so they make no stack."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpusel.api.search import run_search
from gpusel.backend import NUMPY
from gpusel.batch.search import FAILED, UNSEARCHED, BatchOutcome
from gpusel.blas import serial_blas
from gpusel.errors import InputError, message_of
from gpusel.glm.engine import GlmEngine
from gpusel.glm.families import Family
from gpusel.glm.scale import DevianceScale
from gpusel.inputs.design.design import Design
from gpusel.least_squares.stack.problems import StackOutcome, map_scale
from gpusel.parallel import thread_map
from gpusel.subsets.goal import Effort, Goal
from gpusel.subsets.models import Models, Outcome

EngineOf = Callable[[int], GlmEngine]
"""Prepares the problem with this number, or raises an InputError that says why it has no fit."""


class _Searched(NamedTuple):
    status: str
    reason: str = ""
    outcome: Outcome | None = None
    scale: DevianceScale | None = None


def unknown_scale(design: Design, family: Family) -> DevianceScale:
    """A Scale of this family with no rows and NaN for its losses.

    It stands in for that of a problem without a fit, and can say which criteria the family allows.
    """
    return DevianceScale(family, 0, 0, design.intercept, np.nan, np.nan)


def search_each(
    engine_of: EngineOf, count: int, design: Design, family: Family, goal: Goal, effort: Effort
) -> BatchOutcome:
    """Search `count` problems that have the design's terms.

    Quick ones run side by side, each on one thread. The others then run in turn, each with all the
    threads, where Ctrl-C can stop them. After that, those that are left are "interrupted".
    """

    def search(problem: int, own: Effort, only_if_quick: bool) -> _Searched | None:
        """Search one problem with the effort `own`. An InputError becomes its reason to fail.

        With `only_if_quick`, a problem that would take long is left for later, and gives None.
        """
        try:
            engine = engine_of(problem)
            if only_if_quick and not engine.is_proved_quickly(goal):
                return None
            # Each problem resolves the default criterion for its own shape.
            _, outcome = run_search(engine, goal, own, "exact", NUMPY)
            return _Searched(outcome.status, outcome=outcome, scale=engine.problem.scale)
        except InputError as error:
            return _Searched(FAILED, message_of(error))

    def search_if_quick(problem: int) -> _Searched | None:
        """Search a quick problem on one thread, in its share of the time that is left."""
        # `count - problem` are left, and as many of them run at once as there are threads.
        own = effort.share(effort.threads / (count - problem))
        return search(
            problem, replace(own, threads=1, client=None, progress=False), only_if_quick=True
        )

    done: list[_Searched | None] = []
    with suppress(KeyboardInterrupt), serial_blas():
        for searched in thread_map(search_if_quick, range(count), effort.threads):
            done.append(searched)
            _pass_on_interruption(searched)
        slow = [problem for problem in range(count) if done[problem] is None]
        for turn, problem in enumerate(slow):
            done[problem] = search(
                problem, effort.share(1 / (len(slow) - turn)), only_if_quick=False
            )
            _pass_on_interruption(done[problem])
    # After Ctrl-C, the list may lack the problems that were never begun.
    done += [None] * (count - len(done))
    unsearched = _Searched("interrupted", UNSEARCHED)
    return _gathered([each or unsearched for each in done], design, family)


def _pass_on_interruption(searched: _Searched | None) -> None:
    """Raise Ctrl-C again if a search caught it, so that the rest of the batch stops too."""
    if searched is not None and searched.status == "interrupted":
        raise KeyboardInterrupt


def _gathered(problems: list[_Searched], design: Design, family: Family) -> BatchOutcome:
    """Join the problems' separate results into one BatchOutcome, as a stack's search would give.

    A problem that failed or was not searched has no models, and a Scale of unknown numbers.
    """
    nothing = Outcome(Models.none(len(design.terms)), np.zeros(0, dtype=np.int64), np.zeros(0))
    outcomes = [each.outcome or nothing for each in problems]
    outcome = StackOutcome(
        owner=np.arange(len(outcomes)).repeat([len(each.rank) for each in outcomes]),
        models=Models.join([each.models for each in outcomes]),
        rank=np.concatenate([each.rank for each in outcomes]),
        lower_bound=np.concatenate([each.lower_bound for each in outcomes]),
        status=np.array([each.status for each in problems], dtype=object),
    )
    scales = [each.scale or unknown_scale(design, family) for each in problems]
    scale = map_scale(lambda *numbers: np.array(numbers), *scales)
    return BatchOutcome(outcome, scale, np.array([each.reason for each in problems], dtype=object))
