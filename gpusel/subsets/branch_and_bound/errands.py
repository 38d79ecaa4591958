"""Work beside the tree that makes a stop worthwhile: good models, and lower bounds that rise."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from gpusel.parallel import OutOfTime
from gpusel.subsets.branch_and_bound.passes import (
    Deepening,
    Pass,
    Settling,
    is_out_of_reach,
    log_seconds_to_scan,
)
from gpusel.subsets.branch_and_bound.scheduler import Errand, Scheduler
from gpusel.subsets.engine import Engine, Standing
from gpusel.subsets.goal import VETO_GRACE
from gpusel.subsets.models import Models
from gpusel.subsets.stepwise import backward_from, forward
from gpusel.subsets.subproblems import Executor


class Shares(NamedTuple):
    """How much of a search's time an errand gets."""

    usual: float
    """While the search may well end."""
    hopeless: float
    """Once a proof is out of reach."""

    def times(self, factor: float) -> "Shares":
        """Both shares, multiplied by a factor."""
        return Shares(factor * self.usual, factor * self.hopeless)


_FORWARD_BY_SIZE = Shares(0.01, 0.5)
_FORWARD_BY_CRITERION = Shares(0.01, 0.02)
_WALKING = Shares(0.02, 0.3)
_SETTLING = Shares(0.01, 0.3)
_DEEPENING = Shares(0.015, 0.25)

_PRESSED_AFTER = 0.25  # once this part of a time limit has passed,
_PRESSED_FACTOR = 4.0  # the usual shares grow by this factor
START_AFTER = 0.25
"""Errands start after this many seconds, or an eighth of the time left: a short search has none."""
_GRACE = 0.2  # seconds after a stop, in which forward selection may give the sizes without a model


class ForwardPath:
    """Offers the models of forward selection, so that a stopped search is no worse."""

    def __init__(self, engine: Engine, scheduler: Scheduler) -> None:
        self.engine = engine
        self.scheduler = scheduler
        self.incumbents = scheduler.incumbents
        # `floors` has an entry for each size from 0, so its length less 1 is the largest size.
        self.steps = forward(engine, len(self.incumbents.floors) - 1, watch=self._watch)
        self.size = -1
        # How long it has gone on since a stop, and when that was last added up. Both are in the
        # processor's time, so that a busy machine gets as many sizes.
        self.overtime = 0.0
        self.last_look = 0.0

    def step(self, seconds: float) -> bool:
        """Extend the forward path for about this long, and offer its models to the scheduler.

        Returns whether the path has further to go. It ends at the largest size that is still open.
        """
        scheduler = self.scheduler
        end = scheduler.effort.elapsed + seconds
        largest = scheduler.open_sizes().max(initial=-1)
        if self.incumbents.goal.tolerance:  # a size that is closed may still have a better model
            largest = len(self.incumbents.floors)
        path = [Models.none(len(self.engine.problem.terms))]
        self.last_look = time.thread_time()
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
        """After the search: go on to the path's end, as far as the time of grace allows.

        A criterion's winner is then improved by dropping terms, if any time is left.
        """
        # Each step takes a quarter of the grace, and `_watch` ends the path once all of it is used.
        while self.step(_GRACE / 4):
            pass
        if self.incumbents.goal.criterion is not None:
            with suppress(OutOfTime):
                self._prune_winner()

    def _prune_winner(self) -> None:
        """Backward elimination from a criterion's winner, for as long as that improves it.

        Later terms may have made earlier ones needless, and the local search may not have run.
        """
        incumbents = self.incumbents
        if not len(incumbents.rank):
            return
        self.last_look = time.thread_time()
        winner = incumbents.winners.members[incumbents.rank.argmin()]
        for model in backward_from(self.engine, winner, nbest=1, watch=self._watch):
            self.scheduler.offer(model)
            # If the smaller model has not become the winner, dropping terms no longer helps.
            if incumbents.winners.size[incumbents.rank.argmin()] != model.size[0]:
                return

    def _watch(self) -> None:
        """Count the time spent since a stop, and end the path once its grace is used up.

        A result needs some model, so the usual grace ends only once there is one. Vetoes can make
        that take very long, so under them the path ends after `VETO_GRACE` in any case.
        """
        now = time.thread_time()
        if self.scheduler.stopped or self.scheduler.effort.is_late:
            self.overtime += now - self.last_look
        self.last_look = now
        if self.overtime > _GRACE and len(self.incumbents.rank):
            raise OutOfTime
        if self.overtime > VETO_GRACE and self.engine.problem.vetoes is not None:
            raise OutOfTime


class Errands:
    """Decides when the errands start, and what shares of a search's time they get."""

    def __init__(
        self,
        engine: Engine,
        scheduler: Scheduler,
        make_executor: Callable[[], Executor],
        path: ForwardPath,
    ) -> None:
        self.engine = engine
        self.scheduler = scheduler
        self.make_executor = make_executor
        self.path = path
        self.goal = scheduler.incumbents.goal
        # The largest size of the search: `floors` has an entry for each size from 0.
        self.largest = len(scheduler.incumbents.floors) - 1
        self.root = scheduler.root
        self.began = np.inf
        self.started = False
        self.deepening: Deepening | None = None
        self.has_bounds = not engine.problem.scale.fits_any_response
        """Where all columns together fit exactly, a pass takes as long whatever its ceiling."""

    def start_if_due(self, lead: float = 0.0) -> None:
        """Give the scheduler its errands, once the search has run for long enough.

        With a `lead`, in seconds, they start at once, and those that find good models are owed that
        time in advance. A search with a node limit gets none, since it must be repeatable.
        """
        effort = self.scheduler.effort
        self.began = min(self.began, effort.elapsed)
        age = effort.elapsed - self.began
        # Under a short time limit they start sooner: after an eighth of the time that is left.
        is_early = not lead and age < min(START_AFTER, effort.seconds_left / 8)
        if is_early or self.started or effort.node_limit is not None:
            return
        self.started = True
        self._add_passes()
        # By size, forward selection gives the walks their starts. A criterion's need none.
        if self.goal.criterion is None:
            # It gets twice the walks' lead, so that it is owed most and runs first.
            self._add(self.path.step, _FORWARD_BY_SIZE, 2 * lead)
        else:
            self._add(self.path.step, _FORWARD_BY_CRITERION)
        self._add_walks(lead)

    def _add(self, step: Callable[[float], bool], shares: Shares, lead: float = 0.0) -> None:
        """Schedule one errand, which works by calls of `step` and gets `shares` of the time.

        It starts with a credit of the seconds that it would have had so far, or of `lead` seconds
        if that is more.
        """
        effort = self.scheduler.effort

        def share() -> float:
            """The errand's present share, which grows once time is short or a proof is hopeless."""
            usual = shares.usual
            if effort.elapsed > _PRESSED_AFTER * (effort.time_limit or np.inf):
                usual *= _PRESSED_FACTOR
            return max(shares.hopeless, usual) if self._is_out_of_reach() else usual

        owed = min(share() * (effort.elapsed - self.began), START_AFTER)
        self.scheduler.add_errand(Errand(step, share, credit=max(lead, owed)))

    def _add_passes(self) -> None:
        """Schedule the passes that raise lower bounds: of all sizes, and of one size at a time."""
        scheduler = self.scheduler

        def start(ceiling: np.ndarray) -> Pass:
            """A new pass over the whole search, below this ceiling on each size's loss."""
            return Pass(scheduler, self.make_executor(), self.root, ceiling)

        if self.has_bounds:
            self.deepening = Deepening(scheduler, start)
            self._add(self.deepening.step, _DEEPENING)
        if self.goal.criterion is None:
            # Whether the wanted sizes come within a fifth of that of the model of all terms.
            reaches_the_top = self.largest + 1 > 0.8 * self.engine.problem.full_size
            # The smallest sizes are cheap to prove, and so are those near the model of all terms.
            # An end is an index into the open sizes: 0 for the smallest, and -1 for the largest.
            ends = (0, -1) if self.has_bounds and reaches_the_top else (0,)
            for end in ends:
                self._add(Settling(scheduler, start, end).step, _SETTLING.times(1 / len(ends)))

    def _add_walks(self, lead: float) -> None:
        """Schedule the engine's local search, if it has one. It is owed `lead` seconds at once."""
        scheduler = self.scheduler
        incumbents = scheduler.incumbents

        def watch() -> None:
            """End a walk once the search is over."""
            if scheduler.stopped or scheduler.finished:
                raise OutOfTime

        walks = self.engine.local_search(self.goal, self.largest, watch)
        if walks is None:
            return

        def step(_: float) -> bool:
            """Offer the models of one step of the walks. Returns whether any size is still open."""
            sizes = scheduler.open_sizes()
            if not len(sizes):
                return False
            for model in walks.step(Standing(incumbents.winners, incumbents.cutoffs.limits, sizes)):
                scheduler.offer(model)
            return True

        # Without bounds there are no deepening passes, so the walks can have more of the time.
        self._add(step, _WALKING.times(1 if self.has_bounds else 2), lead)

    def _is_out_of_reach(self) -> bool:
        """Whether the search is very unlikely to end in time, so that errands matter most."""
        if self.deepening is None:
            needed = log_seconds_to_scan(len(self.engine.problem.terms), self.largest)
        else:
            needed = self.deepening.log_seconds_to_prove
        effort = self.scheduler.effort
        return is_out_of_reach(needed, effort.time_limit, effort.threads)
