"""The one scheduler. It owns the cutoffs, the open subproblems, the time limit and Ctrl-C.

Each executor gets a thread that runs slices, and errands between them. The calling thread only
waits, so Ctrl-C can never come between the end of a slice and the recording of its results.
"""

import threading
from collections.abc import Callable
from concurrent.futures import wait
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from gpusel.parallel import WATCH_EVERY, Disconnected, OutOfTime, Pool
from gpusel.subsets.branch_and_bound.incumbents import IncumbentPool
from gpusel.subsets.goal import Effort
from gpusel.subsets.models import Models, Outcome, Status
from gpusel.subsets.subproblems import Executor, Share, SliceResult, Subproblems

# A slice is this share of the time so far, within limits: short searches must balance their work
# early, and long ones should not keep coming back to Python.
_SLICE_SHARE, _SHORTEST_SLICE, _LONGEST_SLICE = 0.05, 0.001, 0.02
_MOST_EXECUTORS = 1 << 16  # a thread is started only for each that there is
_ERRAND_SLICE = 0.005
_MOST_CREDIT = 0.1  # seconds that an errand can save up
_HALT_AFTER = 0.1  # seconds after a stop; a slice that is still running then is lost


def slice_seconds(elapsed: float, alone: bool = False) -> float:
    """An executor that is `alone` has no work to balance."""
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
    def __init__(self, incumbents: IncumbentPool, work: Subproblems, effort: Effort) -> None:
        self.incumbents, self.open, self.effort = incumbents, work, effort
        self.executors: list[Executor] = []
        self.busy: dict[Executor, np.ndarray] = {}
        """Those that hold work, with a lower bound on it by size."""
        self.flooded: set[Executor] = set()
        self.nodes = self.device_nodes = 0
        self.stopped: Status | None = None
        self.errands: list[Errand] = []
        self._credited = effort.elapsed
        self.changed = threading.Condition()

    @property
    def finished(self) -> bool:
        return not self.busy and not len(self.open.states)

    def open_with(self, executor: Executor) -> None:
        """Run a first slice on the calling thread. Most searches need no more."""
        self.executors.append(executor)
        whole = self.open
        try:
            self._run_slice(executor, 2 * _SHORTEST_SLICE)
        except KeyboardInterrupt:  # what the slice did is unknown, so none of it counts
            self.open, self.executors, self.busy = whole, [], {}
            self.stop("interrupted")

    def dismiss_all(self) -> None:
        """Take back all work from the executors so far, and use them no more.

        One that is still in a long scan at the time limit stays busy, and so bounds the result.
        """
        for executor in self.executors:
            while executor in self.busy and not self.effort.is_late:
                nothing = self.open.take(slice(0))
                self._record(executor, executor.run(nothing, self.incumbents.cutoffs, 0.0, "all"))
        self.executors = []

    def run(self, meanwhile: Callable[[], None]) -> None:
        """Search on until it is done or stopped. `meanwhile` may add to `executors`."""
        tasks: list[Any] = []
        beside: list[Any] = []
        with Pool(_MOST_EXECUTORS) as pool:
            try:
                if self.effort.client is not None:  # the cluster does not wait for errands
                    beside.append(pool.submit(self._serve_errands))
                while True:
                    tasks += [pool.submit(self._serve, new) for new in self.executors[len(tasks) :]]
                    if self._wait_until_over():
                        break
                    meanwhile()
            except KeyboardInterrupt:
                self.stop("interrupted")
            except Disconnected:
                self.stop("disconnected")
            finally:
                self._end(tasks + beside)
        for task in tasks + beside:
            if not task.cancelled():
                task.result()
        if self.stopped == "disconnected":
            Disconnected().warn()

    def _end(self, tasks: list[Any]) -> None:
        try:
            self.stop(None if self.finished else "interrupted")
            wait(tasks, _HALT_AFTER if self.stopped else 0.0)
        finally:
            self.incumbents.cutoffs.halt[0] = True

    def stop(self, status: Status | None) -> None:
        with self.changed:
            self.stopped = self.stopped or status
            self.changed.notify_all()

    def add_errand(self, errand: Errand) -> None:
        with self.changed:
            if not self.errands:
                self._credited = self.effort.elapsed
            self.errands.append(errand)

    def offer(self, models: Models, floors: np.ndarray | None = None) -> None:
        """Take in models from outside the tree; with `floors`, the last of all that are below."""
        with self.changed:
            self.incumbents.add(models)
            if floors is not None:
                self.incumbents.raise_floors(floors)

    def lowest(self) -> np.ndarray:
        """A lower bound, by size, on the models that are not yet known."""
        with self.changed:
            lowest = reduce(np.minimum, self.busy.values(), self.open.lowest())
            return np.maximum(lowest, self.incumbents.floors)

    def open_sizes(self) -> np.ndarray:
        return np.flatnonzero(self.lowest() < self.incumbents.cutoffs.limits.seek)

    def outcome(self) -> Outcome:
        """The state of the search."""
        with self.changed:
            status = "optimal" if self.finished or not self.stopped else self.stopped
            outcome = self.incumbents.outcome(self.lowest(), status)
            return replace(outcome, nodes=self.nodes, device_nodes=self.device_nodes)

    def _is_over(self) -> bool:
        effort = self.effort
        if effort.is_late or (effort.node_limit is not None and self.nodes >= effort.node_limit):
            self.stop("time_limit")
        return self.finished or self.stopped is not None

    def _wait_until_over(self) -> bool:
        with self.changed:
            return self.changed.wait_for(self._is_over, WATCH_EVERY)

    def _serve(self, executor: Executor) -> None:
        try:
            with self.changed:
                self.changed.wait_for(self._is_over, executor.delay if self.nodes else 0.0)
            while (self._runs_errands(executor) and self._run_errand()) or self._run_slice(
                executor, slice_seconds(self.effort.elapsed, len(self.executors) == 1)
            ):
                pass
        except OutOfTime:  # it was halted, and stays busy with the bounds of its last slice
            pass
        except Disconnected:  # the executor stays busy, so its work still bounds the result
            self.stop("disconnected")
        except BaseException:
            self.stop("interrupted")
            raise

    def _serve_errands(self) -> None:
        try:
            while self._run_errand() or not self._wait_until_over():
                pass
        except OutOfTime:
            pass
        except BaseException:
            self.stop("interrupted")
            raise

    def _runs_errands(self, executor: Executor) -> bool:
        """Not a thread that feeds a cluster, or a GPU, which joins after a delay."""
        return self.effort.client is None and not executor.delay

    def _run_errand(self) -> bool:
        """One step of the errand that is owed most. Returns False if none is owed a step."""
        with self.changed:
            if not self.errands or self._is_over():
                return False
            began = self.effort.elapsed
            earned, self._credited = (began - self._credited) * self.effort.threads, began
            for errand in self.errands:
                room = max(_MOST_CREDIT - errand.credit, 0.0)
                errand.credit += min(earned * errand.share(), room)
            due = [
                errand
                for errand in self.errands
                if errand.credit >= _ERRAND_SLICE and not errand.running
            ]
            if not due:
                return False
            errand = max(due, key=lambda errand: errand.credit)
            errand.running = True
        more = errand.step(_ERRAND_SLICE)
        with self.changed:
            errand.running, errand.credit = False, errand.credit - (self.effort.elapsed - began)
            if not more:
                self.errands.remove(errand)
        return True

    def _run_slice(self, executor: Executor, seconds: float) -> bool:
        """Returns False, having run nothing, once the search is over."""
        with self.changed:
            while not self._is_over() and executor not in self.busy and not len(self.open.states):
                if not self.changed.wait(_LONGEST_SLICE):
                    return True  # an errand may be due
            if self._is_over() and (self.nodes or self.finished):
                self.changed.notify_all()
                return False
            count = len(self.open.states)
            left = count - min(executor.capacity(), -(-count // len(self.executors)))
            self.open, work = self.open.take(slice(left)), self.open.take(slice(left, None))
            self.busy[executor] = np.minimum(self.busy.get(executor, np.inf), work.lowest())
            cutoffs, share = self.incumbents.open_cutoffs, self._share(executor)
            if self.effort.node_limit is not None:
                nodes_left = self.effort.node_limit - self.nodes
                seconds = min(seconds, nodes_left / executor.nodes_per_second)
        self._record(executor, executor.run(work, cutoffs, seconds, share))
        return True

    def _share(self, executor: Executor) -> Share:
        if executor in self.flooded:  # too many ties, which only a fresh start can prune
            return "all"
        # Some subproblems are kept open, so that an idle executor need not wait for a slice to end.
        others = max(len(self.executors), self.effort.threads) - 1
        return "some" if len(self.open.states) < others else "nothing"

    def _record(self, executor: Executor, report: SliceResult) -> None:
        lowest = executor.lowest() if report.busy else None
        with self.changed:
            self.nodes += report.nodes
            self.device_nodes += report.device_nodes
            if lowest is not None:
                self.busy[executor] = lowest
            else:
                del self.busy[executor]
            if len(report.returned.states):
                self.open = Subproblems.join([self.open, report.returned])
            if self.incumbents.add(report.found, last=self.finished):
                self.flooded.add(executor)
            if not report.busy:
                self.flooded.discard(executor)
            if len(report.returned.states) or self.finished:
                self.changed.notify_all()
