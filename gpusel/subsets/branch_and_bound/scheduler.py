"""The one scheduler. It owns the cutoffs, the open subproblems, the time limit and Ctrl-C.

Each executor gets a thread that runs slices, and errands between them. The calling thread only
waits, so Ctrl-C can never come between the end of a slice and the recording of its results.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace
from functools import reduce
from math import ceil

import numpy as np

from gpusel.parallel import WATCH_EVERY, Disconnected, OutOfTime, Pool
from gpusel.subsets.branch_and_bound.backlog import Backlog
from gpusel.subsets.branch_and_bound.incumbents import IncumbentPool
from gpusel.subsets.goal import Effort
from gpusel.subsets.models import Models, Outcome, Status
from gpusel.subsets.subproblems import Executor, Share, SliceResult, Subproblems

# A slice is this share of the time so far, within limits: short searches must balance their work
# early, and long ones should not keep coming back to Python.
_SLICE_SHARE = 0.05
_SHORTEST_SLICE = 0.001
_LONGEST_SLICE = 0.02
_MOST_EXECUTORS = 1 << 16  # a thread is started only for each that there is
_ERRAND_SLICE = 0.005
_MOST_CREDIT = 0.1  # seconds that an errand can save up
_HALT_AFTER = 0.1  # seconds after a stop; a slice that is still running then is lost


def slice_seconds(elapsed: float, alone: bool = False) -> float:
    """How many seconds the next slice should take, `elapsed` seconds into a search.

    Early slices are short, so that work spreads quickly among the executors. One that is `alone`
    has nobody to share with, so its slices start longer.
    """
    shortest = _ERRAND_SLICE if alone else _SHORTEST_SLICE
    return min(max(_SLICE_SHARE * elapsed, shortest), _LONGEST_SLICE)


@dataclass(eq=False)
class Errand:
    """Work beside the tree, which gets a share of the threads' time."""

    step: Callable[[float], bool]
    """Works for about this many seconds, and returns whether there is more to do."""
    share: Callable[[], float]
    credit: float
    """The seconds that it is owed."""
    running: bool = False


class Scheduler:
    """Feeds subproblems to executors, and what they find to the incumbents.

    All its state is guarded by the condition `changed`. No slice runs while that is held.
    """

    def __init__(self, incumbents: IncumbentPool, work: Subproblems, effort: Effort) -> None:
        self.incumbents = incumbents
        self.root = work
        """The whole search."""
        self.backlog = Backlog(work)
        self.effort = effort
        self.executors: list[Executor] = []
        self.busy: dict[Executor, np.ndarray] = {}
        """Those that hold work, with a lower bound on it by size."""
        self.flooded: set[Executor] = set()
        """Those that have found too many tied models."""
        self.nodes = 0
        self.device_nodes = 0
        self.stopped: Status | None = None
        """Why the search was stopped, if it was."""
        self.errands: list[Errand] = []
        self._credited = effort.elapsed  # when the errands were last given their shares of time
        self.changed = threading.Condition()

    @property
    def finished(self) -> bool:
        """Whether every subproblem has been searched."""
        return not self.busy and not len(self.backlog)

    def open_with(self, executor: Executor) -> None:
        """Run a first slice on the calling thread. Most searches need no more."""
        self.executors.append(executor)
        try:
            # It is twice the shortest slice, so that more searches end before any thread is
            # started.
            self._run_slice(executor, self.effort.slice_seconds or 2 * _SHORTEST_SLICE)
        except KeyboardInterrupt:  # what the slice did is unknown, so none of it counts
            self.backlog = Backlog(self.root)
            self.executors = []
            self.busy = {}
            self.stop("interrupted")

    def dismiss_all(self) -> None:
        """Take back all work from the executors so far, and use them no more.

        One that is still in a long scan at the time limit stays busy, and so bounds the result.
        """
        for executor in self.executors:
            while executor in self.busy and not self.effort.is_late:
                report = self.backlog.recall_from(executor, self.incumbents.cutoffs)
                self.record(executor, report)
        self.executors = []

    def run(self, meanwhile: Callable[[], None]) -> None:
        """Give each executor a thread, and wait until the search is done or stopped.

        `meanwhile` is called now and then during the wait, and may add to `executors`. An error in
        any thread is raised here at the end.
        """
        tasks: list[Future] = []
        errand_tasks: list[Future] = []
        with Pool(_MOST_EXECUTORS) as pool:
            try:
                if self.effort.client is not None:  # the cluster does not wait for errands
                    errand_tasks.append(pool.submit(self._serve_errands))
                while True:
                    # `tasks` has one entry for each executor that has a thread, so the rest are
                    # new.
                    new_executors = self.executors[len(tasks) :]
                    tasks += [pool.submit(self._serve, executor) for executor in new_executors]
                    if self._wait_until_over():
                        break
                    meanwhile()
            except KeyboardInterrupt:
                self.stop("interrupted")
            except Disconnected:
                self.stop("disconnected")
            finally:
                self._end(tasks + errand_tasks)
        for task in tasks + errand_tasks:
            if not task.cancelled():
                task.result()
        if self.stopped == "disconnected":
            Disconnected().warn()

    def _end(self, tasks: list[Future]) -> None:
        """Tell the threads to end, give their slices a moment to report, and then halt them."""
        try:
            self.stop(None if self.finished else "interrupted")
            wait(tasks, _HALT_AFTER if self.stopped else 0.0)
        finally:
            self.incumbents.cutoffs.halt[0] = True

    def stop(self, status: Status | None) -> None:
        """Stop the search, with `status` as the reason unless it already has one.

        With None, this only wakes the waiting threads, so that they see that the search has ended.
        """
        with self.changed:
            self.stopped = self.stopped or status
            self.changed.notify_all()

    def add_errand(self, errand: Errand) -> None:
        """From now on, the threads run this errand between their slices."""
        with self.changed:
            if not self.errands:
                self._credited = self.effort.elapsed
            self.errands.append(errand)

    def offer(self, models: Models, floors: np.ndarray | None = None) -> None:
        """Take in models that an errand found.

        With `floors`, every model below that loss is now known, for each size.
        """
        with self.changed:
            self.incumbents.add(models)
            if floors is not None:
                self.incumbents.raise_floors(floors)

    def lowest(self) -> np.ndarray:
        """A lower bound, by size, on the models that are not yet known."""
        with self.changed:
            lowest = reduce(np.minimum, self.busy.values(), self.backlog.waiting.lowest())
            return np.maximum(lowest, self.incumbents.floors)

    def open_sizes(self) -> np.ndarray:
        """The sizes at which a better model may still exist."""
        return np.flatnonzero(self.lowest() < self.incumbents.cutoffs.limits.seek)

    def outcome(self) -> Outcome:
        """The best models so far, with their lower bounds and the search's status."""
        with self.changed:
            status = "optimal" if self.finished or not self.stopped else self.stopped
            outcome = self.incumbents.outcome(self.lowest(), status)
            return replace(outcome, nodes=self.nodes, device_nodes=self.device_nodes)

    def _is_over(self) -> bool:
        """Whether the search is finished or stopped. It is stopped here if a limit has passed."""
        effort = self.effort
        if effort.is_late or (effort.node_limit is not None and self.nodes >= effort.node_limit):
            self.stop("time_limit")
        return self.finished or self.stopped is not None

    def _wait_until_over(self) -> bool:
        """Wait a short while for the search to end. Returns whether it has."""
        with self.changed:
            return self.changed.wait_for(self._is_over, WATCH_EVERY)

    def _serve(self, executor: Executor) -> None:
        """Run an executor's turns on this thread, until the search ends.

        It first waits for the executor's `delay`, unless no other has done any work yet.
        """
        try:
            with self.changed:
                self.changed.wait_for(self._is_over, executor.delay if self.nodes else 0.0)
            while self._take_turn(executor):
                pass
        except OutOfTime:  # it was halted, and stays busy with the bounds of its last slice
            pass
        except Disconnected:  # the executor stays busy, so its work still bounds the result
            self.stop("disconnected")
        except BaseException:
            self.stop("interrupted")
            raise

    def _serve_errands(self) -> None:
        """The life of a thread that runs only errands, while a cluster does the search."""
        try:
            while self.run_errand() or not self._wait_until_over():
                pass
        except OutOfTime:
            pass
        except BaseException:
            self.stop("interrupted")
            raise

    def _take_turn(self, executor: Executor) -> bool:
        """Run a step of an errand if one is due, or else a slice of the executor.

        Returns False once the search has ended.
        """
        # Errands would hold up a thread that feeds a cluster or a GPU. Only a GPU has a delay.
        runs_errands = self.effort.client is None and not executor.delay
        if runs_errands and self.run_errand():
            return True
        alone = len(self.executors) == 1
        seconds = self.effort.slice_seconds or slice_seconds(self.effort.elapsed, alone)
        return self._run_slice(executor, seconds)

    def run_errand(self) -> bool:
        """One step of the errand that is owed most. Returns False if none is owed a step."""
        seconds = self.effort.slice_seconds or _ERRAND_SLICE
        with self.changed:
            if not self.errands or self._is_over():
                return False
            began = self.effort.elapsed
            self._credit_errands(began)
            due = [each for each in self.errands if each.credit >= seconds and not each.running]
            if not due:
                return False
            errand = max(due, key=lambda each: each.credit)
            errand.running = True
        has_more = errand.step(seconds)
        with self.changed:
            errand.running = False
            # The errand pays for the time that its step really took.
            errand.credit -= self.effort.elapsed - began
            if not has_more:
                self.errands.remove(errand)
        return True

    def _credit_errands(self, now: float) -> None:
        """Give each errand its share of the threads' time since this was last done.

        `now` is the search's elapsed time. No errand can save up more than `_MOST_CREDIT`.
        """
        thread_seconds = (now - self._credited) * self.effort.threads
        self._credited = now
        for errand in self.errands:
            room = max(_MOST_CREDIT - errand.credit, 0.0)
            errand.credit += min(thread_seconds * errand.share(), room)

    def _run_slice(self, executor: Executor, seconds: float) -> bool:
        """Hand an executor work, run a slice and record it. Returns False at the search's end."""
        with self.changed:
            # An executor without work waits until another gives some back.
            while not self._is_over() and executor not in self.busy and not len(self.backlog):
                if not self.changed.wait(_LONGEST_SLICE):
                    return True  # an errand may be due
            # A search that is stopped from the start still gets one slice, to find some models.
            if self._is_over() and (self.nodes or self.finished):
                self.changed.notify_all()
                return False

            fair_share = ceil(len(self.backlog) / len(self.executors))
            work = self.backlog.hand_over(min(executor.capacity(), fair_share))
            # The new work's bounds count from now on, so that the search's lower bounds hold during
            # the slice.
            self.busy[executor] = np.minimum(self.busy.get(executor, np.inf), work.lowest())
            cutoffs = self.incumbents.open_cutoffs
            share = self._share_to_return(executor)
            if self.effort.node_limit is not None:
                nodes_left = self.effort.node_limit - self.nodes
                seconds = min(seconds, nodes_left / executor.nodes_per_second)
        report = executor.run(work, cutoffs, seconds, share)
        self.record(executor, report)
        return True

    def _share_to_return(self, executor: Executor) -> Share:
        """How much of its open work an executor should give back after its next slice."""
        if executor in self.flooded:  # too many ties, which only a fresh start can prune
            return "all"
        # Some subproblems are kept open, so that an idle executor need not wait for a slice to end.
        others = max(len(self.executors), self.effort.threads) - 1
        return "some" if len(self.backlog) < others else "nothing"

    def record(self, executor: Executor, report: SliceResult) -> None:
        """Take in the result of a slice: its nodes, the work that it returned, and its models."""
        lowest = executor.lowest() if report.busy else None
        with self.changed:
            self.nodes += report.nodes
            self.device_nodes += report.device_nodes
            if lowest is not None:
                self.busy[executor] = lowest
            else:
                del self.busy[executor]
            self.backlog.take_back(report)

            has_too_many_ties = self.incumbents.add(report.found, last=self.finished)
            if not report.busy:
                self.flooded.discard(executor)
            elif has_too_many_ties:
                self.flooded.add(executor)
            # Wake the threads that wait for work, or for the end.
            if len(report.returned.states) or self.finished:
                self.changed.notify_all()
