"""numba's version of a kernel, for where the wheel's machine code does not fit."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba import types
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numba.core.errors import NumbaError
from numba.extending import register_jitable

from gpusel import clock
from gpusel.kernels import simd
from gpusel.kernels.objects import source_digest
from gpusel.kernels.signature import ArrayType, Signature, TupleType, Type
from gpusel.kernels.steps import rebind

OPTIONS: dict[str, Any] = {
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},  # none of which loses inf or NaN
    "error_model": "numpy",
    "_nrt": False,  # kernels allocate nothing, so they need not count references
}
_NUMBERS = {int: types.int64, float: types.float64, bool: types.boolean, type(None): types.none}


class _Notice(event.Listener):
    """Tells the user, once, why the call is slow. numba sends the event only if its cache fails."""

    said = False

    def on_start(self, _: event.Event) -> None:
        """Print the notice when numba starts to compile the first function of a kernel."""
        if not self.said:
            self.said = True
            print(
                "gpusel is compiling for this machine; `gpusel doctor` says why.", file=sys.stderr
            )

    def on_end(self, _: event.Event) -> None:
        """numba requires this method of a listener, but there is nothing more to say."""


def numba_type(kind: Type) -> types.Type:
    """numba's type for a kernel's argument or result: an array, a named tuple or a number."""
    if isinstance(kind, ArrayType):
        return types.Array(numba.from_dtype(kind.dtype), kind.ndim, "C")
    if isinstance(kind, TupleType):
        fields = [numba_type(field) for field in kind.fields.values()]
        return types.BaseTuple.from_types(fields, kind.cls)
    return _NUMBERS[kind]


def compiled(function: Callable[..., Any], signature: Signature) -> Callable[..., Any]:
    """A callable for a kernel's `function`, from numba's cache on disk or compiled now.

    `signature` has the one set of argument types for which it is compiled. The clock is stopped
    meanwhile, so that compiling does not use up a search's time limit.
    """
    bound = rebind(function, simd.PRIMITIVES, register_jitable(**OPTIONS))
    # numba's cache notices a change in the kernel's own file only; so the others go in its name.
    bound.__qualname__ = f"{function.__name__}_{source_digest()[:12]}"
    arguments = tuple(map(numba_type, signature.arguments.values()))
    with clock.stopped(), global_compiler_lock, event.install_listener("numba:compile", _Notice()):
        kernel = _load(bound, arguments)
    # A call with other types must fail, rather than compile again in the middle of a search.
    kernel.disable_compile()

    def run(*values: Any) -> Any:
        """Check the arguments as the wheel's version does, so that both refuse the same calls."""
        signature.pack(values)
        return kernel(*values)

    return run


def _load(function: Callable[..., Any], arguments: tuple[types.Type, ...]) -> Dispatcher:
    """Compile a function for these types of argument, through numba's cache on disk if that works.

    A damaged cache is emptied and tried once more. If there can be no cache, it compiles without
    one.
    """
    # A RuntimeError says that no folder for the cache is writable.
    with suppress(RuntimeError, OSError):
        kernel = numba.njit(cache=True, nogil=True, **OPTIONS)(function)
        # The second try is for after a damaged cache has been emptied.
        for _ in range(2):
            try:
                kernel.compile(arguments)
            except NumbaError:
                raise
            except Exception:  # a damaged pickle may raise anything
                if not kernel.overloads:  # with an overload, only saving it has failed
                    kernel.recompile()  # with nothing compiled yet, this just empties the cache
                    continue
            return kernel
    kernel = numba.njit(nogil=True, **OPTIONS)(function)
    kernel.compile(arguments)
    return kernel
