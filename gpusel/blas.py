"""Keeping BLAS to one thread while ours run: its idle threads spin, and would take their cores."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from threadpoolctl import LibController, ThreadpoolController

_Limits: TypeAlias = "dict[LibController, int]"
"""How many threads each library may use."""


@contextmanager
def serial_blas(wanted: bool = True) -> Iterator[None]:
    """Keep BLAS to one thread within a `with` block. Many threads may be in such blocks.

    If it is not `wanted`, the block does nothing, which lets a caller decide by the problem's size.
    """
    if not wanted:
        yield
        return
    own = _limiter.lower()
    try:
        yield
    finally:
        _limiter.restore(own)


def loaded_libraries() -> "list[LibController]":
    """The BLAS of NumPy and, once that is imported, of SciPy."""
    return _controller("scipy.linalg" in sys.modules).lib_controllers


@cache
def _controller(scipy_is_loaded: bool) -> "ThreadpoolController":
    """threadpoolctl's handle on the BLAS libraries that are loaded, cached as it is slow to make.

    `scipy_is_loaded` is only the cache's key. SciPy brings its own BLAS, so the libraries must be
    looked for again once it is imported.
    """
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@cache
def _empty_controller() -> "ThreadpoolController":
    """A controller of no library, whose `with` block `_set_limits` uses only to release a lock."""
    return _controller("scipy.linalg" in sys.modules).select(user_api=[])


def _is_per_thread(library: "LibController") -> bool:
    """Whether threadpoolctl may set this library's limit for the calling thread alone."""
    return library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp"


def _set_limits(limits: _Limits) -> None:
    """Tell each of these BLAS libraries how many threads it may use."""
    if not limits:
        return
    # In threadpoolctl 3.8, the first thread to set OpenBLAS's limit shuts out all others until it
    # leaves a `with` block. One that selects no library changes nothing else.
    with _empty_controller().limit():
        for library, count in limits.items():
            library.set_num_threads(count)


class _Limiter:
    """Lowers the limits for each caller, and restores them.

    A limit that belongs to the process is shared by all callers, and the last one restores it.
    One that may belong to a thread is restored by the caller that lowered it.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.callers = 0
        self.shared: _Limits = {}
        """The former limits that belong to the process."""

    def lower(self) -> _Limits:
        """Set every limit to 1. Returns the former limits that the calling thread must restore."""
        with self.lock:
            own: _Limits = {}
            lowered: _Limits = {}
            for library in loaded_libraries():
                count = library.num_threads
                if count != 1:
                    former = own if _is_per_thread(library) else self.shared
                    former[library] = count
                    lowered[library] = 1
            _set_limits(lowered)
            self.callers += 1
            return own

    def restore(self, own: _Limits) -> None:
        """Restore the caller's own limits and, if it is the last caller, the shared ones."""
        with self.lock:
            self.callers = max(self.callers - 1, 0)  # a fork resets the count
            if not self.callers:
                own = own | self.shared
                self.shared = {}
            _set_limits(own)

    def after_fork(self) -> None:
        """Start afresh in a forked child: make a new lock, and restore the process's limits.

        A child has none of its parent's other threads, which may have held the lock or lowered
        them.
        """
        self.lock = threading.Lock()
        self.callers = 0
        self.restore({})


_limiter = _Limiter()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limiter.after_fork)
