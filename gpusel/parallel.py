"""Threads on the host."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from gpusel.errors import whole_number

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count(threads: int | None) -> int:
    """The number asked for, or else all the cores that this process may use."""
    if threads is not None:
        return whole_number("threads", threads, 1)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _BlasLimit:
    """BLAS's thread count belongs to the process, so overlapping callers share one limit."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.limit: Any = None

    def after_fork(self) -> None:
        if self.users:
            self.limit.restore_original_limits()
        self.lock, self.users = threading.Lock(), 0


_shared = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.after_fork)


@contextmanager
def serial_blas(wanted: bool = True) -> Iterator[None]:
    """Keep BLAS to one thread: its idle threads spin, and would take cores from ours."""
    if not wanted:
        yield
        return
    with _shared.lock:
        if _shared.users == 0:
            _shared.limit = _blas().limit(limits=1)
        _shared.users += 1
    try:
        yield
    finally:
        with _shared.lock:
            _shared.users -= 1
            if _shared.users == 0:
                _shared.limit.restore_original_limits()


def thread_map(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> Iterator[Result]:
    """`map` on threads, in order. No thread outlives it, even after Ctrl-C."""
    if len(items) <= 1:
        yield from map(function, items)
        return
    with serial_blas(), ThreadPoolExecutor(threads) as pool:
        yield from pool.map(function, items)
