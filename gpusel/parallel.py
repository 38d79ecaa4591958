"""Running tasks on threads or on a Dask cluster."""

import math
import os
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Self, TypeAlias, TypeVar

from gpusel.blas import serial_blas
from gpusel.errors import InputError, whole_number

Item = TypeVar("Item")
Result = TypeVar("Result")

Client: TypeAlias = Any
"""A `distributed.Client`, or None. Dask is optional, so its class cannot be named here."""
Future: TypeAlias = Any
"""That of a thread or of Dask. The two have the same methods, but no common class."""

WATCH_EVERY = 0.05
"""Seconds between looks at the clock, while a thread waits for others."""
RECOUNT_EVERY = 0.5
"""Seconds between questions to Dask's scheduler about its workers."""
# Behind a slow task, this many finished ones for each worker may wait for their turn.
_MOST_WAITING = 4
# Problems differ in difficulty, so each Dask worker gets several pieces of a batch.
_PIECES_PER_WORKER = 4
_EXPECTED_WORKERS = 16  # of a cluster that has none yet


class OutOfTime(Exception):
    """The time limit passed with tasks still to do."""


class Disconnected(ConnectionError):
    """The Dask scheduler is gone, or has dropped the tasks."""

    def __str__(self) -> str:
        return "The Dask scheduler was lost, or it cancelled the tasks."

    def warn(self) -> None:
        """Report the loss as a warning, for a search that goes on to return what it has found."""
        warnings.warn(f"{self} These are the best models found.", RuntimeWarning, stacklevel=2)


def thread_count(threads: int | None) -> int:
    """The number asked for, or else all the cores that this process may use."""
    if threads is not None:
        return whole_number("threads", threads, 1)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Pool:
    """Runs tasks on threads or, given a Dask client, on its workers.

    `watch` is called now and then while the caller waits, and may raise to stop the work. However
    the `with` block ends, even by Ctrl-C, the tasks that are left are cancelled and no thread
    outlives it. A long task on a thread should therefore end once `closed` is true.
    Dask may run a task twice, so one for a cluster must have no side effects.
    """

    def __init__(
        self, threads: int, client: Client = None, watch: Callable[[], None] | None = None
    ) -> None:
        if client is not None and not hasattr(client, "nthreads"):
            raise InputError(f"client must be a distributed.Client, not {type(client).__name__}.")
        self.client = client
        self.watch = watch
        self.closed = False
        self._workers = threads if client is None else 0
        self._counted_at = -math.inf
        self._threads = ThreadPoolExecutor(threads, "gpusel")
        self._running: set[Future] = set()
        self._finished = threading.Event()
        self._exits = ExitStack()

    def __enter__(self) -> Self:
        """Keep BLAS to one thread, and arrange for the pool's threads to end with the block."""
        self._exits.enter_context(serial_blas())
        self._exits.callback(self._threads.shutdown, cancel_futures=True)
        return self

    def __exit__(self, *_: object) -> None:
        """Cancel the tasks that are left, wait for the threads, and restore BLAS's limits."""
        self.closed = True
        with self._exits:
            if self.client is not None and self._running:
                with suppress(Disconnected), self._connection():
                    self.client.cancel(list(self._running))

    @property
    def workers(self) -> int:
        """How many tasks can run at once. On a cluster that changes, and may be 0."""
        if self.client is not None and time.monotonic() > self._counted_at + RECOUNT_EVERY:
            # Without the timeout, Dask would try to reach a lost scheduler for half a minute.
            with self._connection(), suppress(TimeoutError):
                self._workers = sum(self.client.nthreads(callback_timeout=1.0).values())
            self._counted_at = time.monotonic()
        return self._workers

    def submit(self, function: Callable[..., object], *arguments: object) -> Future:
        """Start a task, and return its future."""
        if self.client is None:
            future = self._threads.submit(_with_serial_blas, function, *arguments)
        else:
            with self._connection():
                future = self.client.submit(_with_serial_blas, function, *arguments, pure=False)
        self._running.add(future)
        finished = self._finished  # so that the callback does not keep the pool alive
        future.add_done_callback(lambda _: finished.set())
        return future

    def result(self, future: Future) -> Any:
        """Wait for a task, and return what it returned."""
        while not future.done():
            self._wait()
        self._running.discard(future)
        if self.client is None or future.status == "error":  # the task's own error is raised
            return future.result()
        with self._connection():
            return future.result()

    def map(
        self,
        function: Callable[..., Result],
        calls: Iterable[Sequence[object]],
        queued: int | None = None,
        in_order: bool = True,
    ) -> Iterator[Result]:
        """`function(*arguments)` for each of the calls, which are drawn only as they are needed.

        Beside the tasks that run, `queued` more are ready to start: by default one for each worker.
        Unless the results must come `in_order`, each comes as soon as it is done.
        """
        calls = iter(calls)
        if self.client is None and self.watch is None and self.workers == 1:
            yield from (function(*arguments) for arguments in calls)
            return
        pending: deque[Future] = deque()  # submitted, but not yet yielded
        has_more_calls = True
        while has_more_calls or pending:
            done = [future for future in pending if future.done()]
            workers = max(self.workers, 1)
            most_unfinished = workers + (workers if queued is None else queued)
            unfinished = len(pending) - len(done)
            has_room = unfinished < most_unfinished and len(done) <= _MOST_WAITING * workers
            if has_more_calls and has_room:
                arguments = next(calls, None)
                if arguments is None:
                    has_more_calls = False
                else:
                    pending.append(self.submit(function, *arguments))
            elif done and (done[0] is pending[0] or not in_order):
                pending.remove(done[0])
                yield self.result(done[0])
            else:
                self._wait()

    def _wait(self) -> None:
        """Sleep until some task finishes, or until it is time to call `watch` again."""
        if self.watch is not None:
            self.watch()
        self._finished.wait(WATCH_EVERY)
        self._finished.clear()

    @contextmanager
    def _connection(self) -> Iterator[None]:
        """Within this, the loss of the scheduler raises Disconnected."""
        if self.client.status != "running":
            raise Disconnected
        try:
            yield
        except Exception as error:  # what a closed client raises depends on Dask's version
            if isinstance(error, OSError | CancelledError) or self.client.status != "running":
                raise Disconnected from error
            raise


def piece_size(count: int, most: int, client: Client) -> int:
    """How many of `count` problems one task should take, given that memory allows `most`.

    With a Dask `client` it may be fewer, so that each worker gets several tasks.
    """
    if client is not None:
        workers = 0
        with suppress(Disconnected):
            workers = Pool(1, client).workers
        pieces = _PIECES_PER_WORKER * (workers or _EXPECTED_WORKERS)
        most = min(most, math.ceil(count / pieces))
    return max(most, 1)


def thread_map(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> Iterator[Result]:
    """`map` on threads, in order."""
    if len(items) <= 1:
        yield from map(function, items)
        return
    with Pool(threads) as pool:
        yield from pool.map(function, zip(items))


def _with_serial_blas(function: Callable[..., Result], *arguments: object) -> Result:
    """Run a task with BLAS kept to one thread.

    A limit may hold only for the thread or the process that set it, so each task sets its own.
    """
    with serial_blas():
        return function(*arguments)
