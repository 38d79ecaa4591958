"""Running tasks on threads or on a Dask cluster, and keeping BLAS's threads out of their way."""

import os
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any, Self, TypeVar

from gpusel.errors import InputError, whole_number

Item = TypeVar("Item")
Result = TypeVar("Result")

WATCH_EVERY = 0.05
"""Seconds between looks at the clock, while a thread waits for others."""
_RECOUNT_EVERY = 0.5  # seconds between questions to Dask's scheduler about its workers
# Behind a slow task, this many finished ones for each worker may wait for their turn.
_MOST_WAITING = 4


class OutOfTime(Exception):
    """The time limit passed with tasks still to do."""


class Disconnected(ConnectionError):
    """The Dask scheduler is gone, or has dropped the tasks."""

    def __str__(self) -> str:
        return "The Dask scheduler was lost, or it cancelled the tasks."

    def warn(self) -> None:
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
        self, threads: int, client: Any = None, watch: Callable[[], None] | None = None
    ) -> None:
        if client is not None and not hasattr(client, "nthreads"):
            raise InputError(f"client must be a distributed.Client, not {type(client).__name__}.")
        self.client, self.watch, self.closed = client, watch, False
        self._workers, self._counted = (threads if client is None else 0), float("-inf")
        self._threads = ThreadPoolExecutor(threads, "gpusel")
        self._running: set[Any] = set()
        self._finished = threading.Event()
        self._exits = ExitStack()

    def __enter__(self) -> Self:
        self._exits.enter_context(serial_blas())
        self._exits.callback(self._threads.shutdown, cancel_futures=True)
        return self

    def __exit__(self, *_: object) -> None:
        self.closed = True
        with self._exits:
            if self.client is not None and self._running:
                with suppress(Disconnected), self._connection():
                    self.client.cancel(list(self._running))

    @property
    def workers(self) -> int:
        """How many tasks can run at once. On a cluster that changes, and may be 0."""
        if self.client is not None and time.monotonic() > self._counted + _RECOUNT_EVERY:
            # Without the timeout, Dask would try to reach a lost scheduler for half a minute.
            with self._connection(), suppress(TimeoutError):
                self._workers = sum(self.client.nthreads(callback_timeout=1.0).values())
            self._counted = time.monotonic()
        return self._workers

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Start a task, and return its future."""
        if self.client is None:
            future = self._threads.submit(_with_serial_blas, function, *arguments)
        else:
            with self._connection():
                future = self.client.submit(_with_serial_blas, function, *arguments, pure=False)
        self._running.add(future)
        finished = self._finished
        future.add_done_callback(lambda _: finished.set())
        return future

    def result(self, future: Any) -> Any:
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
        calls: Iterable[Sequence[Any]],
        queued: int | None = None,
        in_order: bool = True,
    ) -> Iterator[Result]:
        """`function(*arguments)` for each of the calls, which are drawn only as they are needed.

        Beside the tasks that run, `queued` more are ready to start: by default one for each worker.
        """
        calls = iter(calls)
        if self.client is None and self.watch is None and self.workers == 1:
            yield from (function(*arguments) for arguments in calls)
            return
        pending: deque[Any] = deque()
        more = True
        while more or pending:
            done = [future for future in pending if future.done()]
            workers = max(self.workers, 1)
            room = workers + (workers if queued is None else queued) - len(pending) + len(done)
            if more and room > 0 and len(done) <= _MOST_WAITING * workers:
                if more := (arguments := next(calls, None)) is not None:
                    pending.append(self.submit(function, *arguments))
            elif done and (done[0] is pending[0] or not in_order):
                pending.remove(done[0])
                yield self.result(done[0])
            else:
                self._wait()

    def _wait(self) -> None:
        if self.watch is not None:
            self.watch()
        self._finished.wait(WATCH_EVERY)
        self._finished.clear()

    @contextmanager
    def _connection(self) -> Iterator[None]:
        if self.client.status != "running":
            raise Disconnected
        try:
            yield
        except Exception as error:  # what a closed client raises depends on Dask's version
            if isinstance(error, OSError | CancelledError) or self.client.status != "running":
                raise Disconnected from error
            raise


def piece_size(count: int, most: int, client: Any) -> int:
    """How many of `count` problems one task should take, given that memory allows `most`."""
    if client is not None:
        # Problems differ in difficulty, so each worker gets four pieces. Without workers, some may
        # yet join.
        workers = 0
        with suppress(Disconnected):
            workers = Pool(1, client).workers
        most = min(most, -(-count // (4 * (workers or 16))))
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


def _with_serial_blas(function: Callable[..., Result], *arguments: Any) -> Result:
    with serial_blas():
        return function(*arguments)


@cache
def _blas(scipy_is_loaded: bool) -> Any:
    """SciPy brings a BLAS of its own, so the libraries are looked up again once it is loaded."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@cache
def _no_libraries() -> Any:
    return _blas("scipy.linalg" in sys.modules).select(user_api=[])


def _is_per_thread(library: Any) -> bool:
    """Whether threadpoolctl may set this library's limit for the calling thread alone."""
    return library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp"


class _BlasLimits:
    """A limit that belongs to the process is shared by all callers, and the last one restores it.

    One that may belong to a thread is restored by the caller that lowered it.
    """

    def __init__(self) -> None:
        self.lock, self.users = threading.Lock(), 0
        self.shared: dict[Any, int] = {}

    def lower(self) -> dict[Any, int]:
        """Returns the former limits that the calling thread must restore."""
        with self.lock:
            libraries = _blas("scipy.linalg" in sys.modules).lib_controllers
            former = {lib: count for lib in libraries if (count := lib.num_threads) != 1}
            self._set(dict.fromkeys(former, 1))
            own = {lib: former.pop(lib) for lib in list(former) if _is_per_thread(lib)}
            self.users += 1
            self.shared |= former
            return own

    def restore(self, own: dict[Any, int]) -> None:
        with self.lock:
            self.users = max(self.users - 1, 0)  # a fork resets the count
            if not self.users:
                own, self.shared = own | self.shared, {}
            self._set(own)

    def after_fork(self) -> None:
        self.lock, self.users = threading.Lock(), 0
        self.restore({})

    def _set(self, limits: dict[Any, int]) -> None:
        if limits:
            # In threadpoolctl 3.8, the first thread to set OpenBLAS's limit shuts out all others
            # until it leaves a `with` block. One that selects no library changes nothing else.
            with _no_libraries().limit():
                for library, count in limits.items():
                    library.set_num_threads(count)


_limits = _BlasLimits()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limits.after_fork)


@contextmanager
def serial_blas(wanted: bool = True) -> Iterator[None]:
    """Keep BLAS to one thread: its idle threads spin, and would take cores from ours."""
    if not wanted:
        yield
        return
    own = _limits.lower()
    try:
        yield
    finally:
        _limits.restore(own)
