"""Kernels for the CPU, through numba."""

import hashlib
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaError
from numba.extending import register_jitable

from gpusel.kernels.steps import steps_of

_OPTIONS: dict[str, Any] = {
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},  # none of which loses inf or NaN
    "error_model": "numpy",
    "_nrt": False,  # kernels allocate nothing, so they need not count references
}
_registered: set[Any] = set()


class _Notice(event.Listener):
    """numba sends this event only when its cache cannot serve."""

    def __init__(self) -> None:
        self.thread: int | None = threading.get_ident()

    def on_start(self, _: event.Event) -> None:
        if self.thread == threading.get_ident():
            self.thread = None
            print("gpusel is compiling for this machine, which it does once.", file=sys.stderr)

    def on_end(self, _: event.Event) -> None:
        pass


class NotCached(NumbaError):
    """A kernel would have to be compiled."""


class _Refusal(_Notice):
    def on_start(self, _: event.Event) -> None:
        if self.thread == threading.get_ident():
            raise NotCached("The kernel is not in the cache.")


def cached_only() -> AbstractContextManager[Any]:
    """Within this, a kernel that this thread would have to compile raises `NotCached`."""
    return event.install_listener("numba:compile", _Refusal())


def compiled(function: Any) -> Callable[..., Any]:
    """A kernel that runs without the GIL. It is compiled on its first call, and cached on disk.

    Its steps are found through its globals. The caller allocates every array.
    """
    steps = steps_of(function)
    for step in set(steps) - _registered:
        register_jitable(**_OPTIONS)(step)
        _registered.add(step)

    # numba's cache notices a change in the kernel's own file only; so the others go in its name.
    package = Path(__file__).parents[1]
    sources = [*sorted((package / "kernels").rglob("*.py")), package / "rounding.py"]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    named = type(function)(function.__code__, function.__globals__)
    named.__qualname__ = f"{function.__name__}_{digest[:12]}"
    kernel: Any = None

    def call(*arguments: Any) -> Any:
        nonlocal kernel
        if kernel is None:
            with global_compiler_lock, event.install_listener("numba:compile", _Notice()):
                kernel = kernel or _load(named, tuple(map(numba.typeof, arguments)))
        return kernel(*arguments)

    return call


def _load(function: Any, signature: tuple[Any, ...]) -> Any:
    """The kernel from numba's cache, or compiled again if that cannot serve."""
    # A RuntimeError says that no folder for the cache is writable.
    with suppress(RuntimeError, OSError):
        kernel = numba.njit(cache=True, nogil=True, **_OPTIONS)(function)
        for _ in range(2):
            try:
                kernel.compile(signature)
            except NumbaError:
                raise
            except Exception:  # a damaged pickle may raise anything
                if not kernel.overloads:  # otherwise only saving failed
                    kernel.recompile()  # with nothing compiled yet, this just empties the cache
                    continue
            return kernel
    kernel = numba.njit(nogil=True, **_OPTIONS)(function)
    kernel.compile(signature)
    return kernel
