"""Work beside the tree that makes a stop worthwhile: good models, and lower bounds that rise."""

import time
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from gpusel.kernels.local.walk import ADVANCE
from gpusel.parallel import OutOfTime
from gpusel.subsets.branch_and_bound.passes import (
    Deepening,
    Pass,
    Settling,
    is_out_of_reach,
    log_seconds_to_scan,
)
from gpusel.subsets.branch_and_bound.scheduler import Errand, Scheduler
from gpusel.subsets.subproblems import Executor
from gpusel.subsets.goal import VETO_GRACE
from gpusel.subsets.stepwise import backward_from, forward
from gpusel.least_squares.local.tabu import Standing
from gpusel.least_squares.wide.local import local_search
from gpusel.subsets.models import Models
from gpusel.least_squares.wide.problem import WideProblem

# Shares of the time: while the search may well end, and once a proof is out of reach.
_FORWARD, _WALKING, _SETTLING, _DEEPENING = (0.01, 0.5), (0.02, 0.3), (0.005, 0.15), (0.015, 0.25)
# The first of each pair grows by this factor once this part of a time limit has passed.
_PRESSED, _PRESSED_AFTER = 4.0, 0.25
_START_AFTER = 0.25  # seconds, or an eighth of the time that is left: a short search pays nothing
_GRACE = 0.2  # seconds after a stop, in which forward selection may give the sizes without a model


class ForwardPath:
    """Offers the models of forward selection, so that a stopped search is no worse."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler, incumbents = scheduler, scheduler.incumbents
        self.steps = forward(incumbents.problem, len(incumbents.floors) - 1, watch=self._watch)
        self.size = -1
        self.overtime = self.looked = 0.0
        """In the processor's time, so that a busy machine gets as many sizes as an idle one."""

    def step(self, seconds: float) -> bool:
        scheduler, incumbents = self.scheduler, self.scheduler.incumbents
        end, largest = scheduler.effort.elapsed + seconds, scheduler.open_sizes().max(initial=-1)
        if incumbents.goal.tolerance:  # a size that is closed may still have a better model
            largest = len(incumbents.floors)
        path = [Models.none(len(incumbents.problem.terms))]
        self.looked = time.thread_time()
        try:
            while self.size < largest:
                path.append(next(self.steps))
                self.size = int(path[-1].size[0])
                self._watch()
                if scheduler.effort.elapsed >= end:  # only now, so that every turn gets further
                    break
        except (StopIteration, OutOfTime):
            return False
        finally:
            scheduler.offer(Models.join(path))
        return self.size < largest

    def finish(self) -> None:
        while self.step(_GRACE / 4):
            pass
        problem, goal = self.scheduler.incumbents.problem, self.scheduler.incumbents.goal
        if goal.criterion is not None and not isinstance(problem, WideProblem):
            with suppress(OutOfTime):
                self._prune()

    def _prune(self) -> None:
        """Drop the winner's terms that later ones made needless: the walks may not have run."""
        incumbents = self.scheduler.incumbents
        if not len(incumbents.rank):
            return
        self.looked = time.thread_time()
        winner = incumbents.winners.members[incumbents.rank.argmin()]
        for model in backward_from(incumbents.problem, winner, 1, self._watch):
            self.scheduler.offer(model)
            if incumbents.winners.size[incumbents.rank.argmin()] != model.size[0]:
                return

    def _watch(self) -> None:
        scheduler, before, self.looked = self.scheduler, self.looked, time.thread_time()
        if scheduler.stopped or scheduler.effort.is_late:
            self.overtime += self.looked - before
        if self.overtime > _GRACE and len(scheduler.incumbents.rank):
            raise OutOfTime
        if self.overtime > VETO_GRACE and scheduler.incumbents.problem.vetoes is not None:
            raise OutOfTime


class Errands:
    """Decides when the errands start, and what shares of a search's time they get."""

    def __init__(
        self, scheduler: Scheduler, make_executor: Callable[[], Executor], path: ForwardPath
    ) -> None:
        self.scheduler, self.make_executor, self.path = scheduler, make_executor, path
        self.problem, self.goal = scheduler.incumbents.problem, scheduler.incumbents.goal
        self.root, self.began = scheduler.open, np.inf
        self.deepening: Deepening | None = None
        self.bounded = self.problem.k > 0 or not self.problem.sample.wide
        """Where all columns together fit exactly, a pass takes as long whatever its ceiling."""
        self.started = False

    def start_if_due(self, lead: float = 0.0) -> None:
        """With a `lead` they start at once, and good models come first for so many seconds."""
        effort = self.scheduler.effort
        self.began = min(self.began, effort.elapsed)
        age = effort.elapsed - self.began
        early = not lead and age < min(_START_AFTER, effort.seconds_left / 8)
        if early or self.started or effort.node_limit is not None:
            return
        self.started = True
        ADVANCE.load()
        self._add_passes()
        # By size, forward selection gives the walks their starts. A criterion's need none.
        if self.goal.criterion is None:
            self._add(self.path.step, _FORWARD, 1, 2 * lead)
        else:
            self._add(self.path.step, (_FORWARD[0], _WALKING[0]), 1)
        self._add_walks(lead)

    def _add(
        self,
        step: Callable[[float], bool],
        shares: tuple[float, float],
        times: int,
        lead: float = 0,
    ) -> None:
        effort = self.scheduler.effort

        def share() -> float:
            pressed = effort.elapsed > _PRESSED_AFTER * (effort.time_limit or np.inf)
            usual = shares[0] * (_PRESSED if pressed else 1)
            return times * (max(shares[1], usual) if self._is_out_of_reach() else usual)

        owed = min(share() * (effort.elapsed - self.began), _START_AFTER)
        self.scheduler.add_errand(Errand(step, share, max(lead, owed)))

    def _add_passes(self) -> None:
        scheduler = self.scheduler

        def start(ceiling: np.ndarray) -> Pass:
            return Pass(scheduler, self.make_executor(), self.root, ceiling)

        if self.bounded:
            self.deepening = Deepening(scheduler, start)
            self._add(self.deepening.step, _DEEPENING, 1)
        if self.goal.criterion is None:
            to_the_top = len(scheduler.incumbents.floors) > 0.8 * self.problem.full_size
            ends = (0, -1) if self.bounded and to_the_top else (0,)
            for end in ends:
                self._add(Settling(scheduler, start, end).step, _SETTLING, 2 // len(ends))

    def _add_walks(self, lead: float) -> None:
        scheduler, incumbents = self.scheduler, self.scheduler.incumbents

        def watch() -> None:
            if scheduler.stopped or scheduler.finished:
                raise OutOfTime

        def step(_: float) -> bool:
            if not len(sizes := scheduler.open_sizes()):
                return False
            for model in tabu.step(Standing(incumbents.winners, incumbents.cutoffs.limits, sizes)):
                scheduler.offer(model)
            return True

        tabu = local_search(self.problem, self.goal, len(incumbents.floors) - 1, watch)
        self._add(step, _WALKING, 1 if self.bounded else 2, lead)

    def _is_out_of_reach(self) -> bool:
        if self.deepening is None:
            largest = len(self.scheduler.incumbents.floors) - 1
            needed = log_seconds_to_scan(len(self.problem.terms), largest)
        else:
            needed = self.deepening.log_seconds_to_prove
        effort = self.scheduler.effort
        return is_out_of_reach(needed, effort.time_limit, effort.threads)
