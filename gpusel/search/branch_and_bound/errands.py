"""Work beside the tree that makes a stop worthwhile: good models, and lower bounds that rise."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gpusel.parallel import OutOfTime
from gpusel.search.branch_and_bound.passes import (
    Deepening,
    Pass,
    Settling,
    is_out_of_reach,
    log_seconds_to_scan,
)
from gpusel.search.branch_and_bound.scheduler import Errand, Scheduler
from gpusel.search.branch_and_bound.subproblems import Executor, Subproblems
from gpusel.search.local.stepwise import forward
from gpusel.search.local.tabu import Standing
from gpusel.search.local.wide import local_search
from gpusel.search.models import Models

# Shares of the time: while the search may well end, and once a proof is out of reach.
_WALKING, _SETTLING, _DEEPENING = (0.03, 0.3), (0.015, 0.15), (0.03, 0.25)
_FORWARD = (0.03, 0.5)  # under a criterion, and by size
_FIRST_WALKS = 0.03  # seconds for which the walks come first: a good incumbent shortens a proof
_GRACE = 0.2  # seconds after a stop, in which forward selection may give the sizes without a model


class ForwardPath:
    """Offers the models of forward selection, so that a stopped search is no worse."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler, incumbents = scheduler, scheduler.incumbents
        self.steps = forward(incumbents.problem, len(incumbents.floors) - 1, watch=self._watch)
        self.size = -1

    def step(self, seconds: float) -> bool:
        scheduler, incumbents = self.scheduler, self.scheduler.incumbents
        end, largest = scheduler.effort.elapsed + seconds, scheduler.open_sizes().max(initial=-1)
        if incumbents.goal.tolerance:  # a size that is closed may still have a better model
            largest = len(incumbents.floors)
        path = [Models.none(len(incumbents.problem.terms))]
        try:
            while self.size < largest and scheduler.effort.elapsed < end:
                path.append(next(self.steps))
                self.size = int(path[-1].size[0])
        except (StopIteration, OutOfTime):
            return False
        finally:
            scheduler.offer(Models.join(path))
        return self.size < largest

    def finish(self) -> None:
        while self.step(_GRACE / 4):
            pass

    def _watch(self) -> None:
        scheduler, effort = self.scheduler, self.scheduler.effort
        overdue = max(effort.elapsed - scheduler.stopped_at, -effort.seconds_left)
        if overdue > _GRACE and len(scheduler.incumbents.rank):
            raise OutOfTime


class Errands:
    """Decides what shares of a search's time go to the errands."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler, self.problem = scheduler, scheduler.incumbents.problem
        self.goal = scheduler.incumbents.goal
        self.deepening: Deepening | None = None
        self.bounded = self.problem.k > 0 or not self.problem.sample.wide
        """Where all columns together fit exactly, a pass takes as long whatever its ceiling."""
        self.started = False

    def start(
        self,
        make_executor: Callable[[], Executor],
        root: Subproblems,
        path: ForwardPath,
        lead: float = 0.0,
    ) -> None:
        """For the first `lead` seconds, good models come before all else."""
        self.started, lead = True, max(lead, _FIRST_WALKS)
        # By size, forward selection gives the walks their starts. Under a criterion they need none.
        by_size = self.goal.criterion is None
        self.scheduler.add_errand(Errand(path.step, lambda: _FORWARD[by_size], 2 * lead * by_size))
        self._add_passes(make_executor, root)
        self._add_walks(lead)

    def _add_passes(self, make_executor: Callable[[], Executor], root: Subproblems) -> None:
        scheduler, problem, bounded = self.scheduler, self.problem, self.bounded

        def start(ceiling: np.ndarray) -> Pass:
            return Pass(scheduler, make_executor(), root, ceiling)

        if bounded:
            self.deepening = Deepening(scheduler, start)
            scheduler.add_errand(Errand(self.deepening.step, partial(self._share, _DEEPENING)))
        if self.goal.criterion is None:
            to_the_top = bounded and len(scheduler.incumbents.floors) > 0.8 * problem.full_size
            share = partial(self._share, _SETTLING, 1 if to_the_top else 2)
            for end in (0, -1) if to_the_top else (0,):
                scheduler.add_errand(Errand(Settling(scheduler, start, end).step, share))

    def _add_walks(self, lead: float) -> None:
        """This loads the local search's kernel, which may have to be compiled."""
        scheduler, incumbents = self.scheduler, self.scheduler.incumbents

        def watch() -> None:
            if scheduler.stopped or scheduler.finished:
                raise OutOfTime

        def step(_: float) -> bool:
            if not len(sizes := scheduler.open_sizes()):
                return False
            standing = Standing(incumbents.winners, incumbents.cutoffs.limits, sizes)
            try:
                for model in tabu.step(standing):
                    scheduler.offer(model)
            except OutOfTime:
                return False
            return True

        tabu = local_search(self.problem, self.goal, len(incumbents.floors) - 1, watch)
        share = partial(self._share, _WALKING, 1 if self.bounded else 2)
        scheduler.add_errand(Errand(step, share, lead))

    def _share(self, shares: tuple[float, float], times: int = 1) -> float:
        if self.deepening is None:
            largest = len(self.scheduler.incumbents.floors) - 1
            needed = log_seconds_to_scan(len(self.problem.terms), largest)
        else:
            needed = self.deepening.log_seconds_to_prove
        effort = self.scheduler.effort
        return times * shares[is_out_of_reach(needed, effort.time_limit, effort.threads)]
