"""The declaration of a kernel for the CPU.

    def advance(walk: Floats2, budget: float) -> bool: ...

    ADVANCE = Kernel(advance)

That is all it takes. The wheel's build finds the declaration and compiles it, and a call runs that
machine code. Where none fits, numba compiles the same source at the first call.
"""

import pkgutil
import threading
from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from typing import Any, Generic, ParamSpec, TypeVar

from gpusel.kernels import objects
from gpusel.kernels.signature import Signature, address_of

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# These modules import a compiler, and declare no kernel.
_COMPILERS = ("build", "cuda", "jit", "simd")


class Kernel(Generic[Arguments, Result]):
    """A function that runs as machine code, without the GIL. It allocates nothing."""

    def __init__(self, function: Callable[Arguments, Result], vectorise: bool = True) -> None:
        """A kernel whose hot loops all use `lanes` need not `vectorise`, and builds far sooner."""
        self.function = function
        self.vectorise = vectorise
        self.name = f"{function.__module__.removeprefix('gpusel.kernels.')}.{function.__name__}"
        self._run: Callable[..., Result] | None = None
        self._loading = threading.Lock()

    @cached_property
    def signature(self) -> Signature:
        return Signature(self.function)

    @property
    def is_loaded(self) -> bool:
        return self._run is not None

    def __call__(self, *arguments: Arguments.args, **_: Arguments.kwargs) -> Result:
        return (self._run or self.load())(*arguments)

    def load(self) -> Callable[..., Result]:
        """Call this before threads start: should it compile, Ctrl-C reaches only the main one."""
        with self._loading:
            if self._run is None:
                self._run = self._from_object() or self._from_numba()
            return self._run

    def _from_object(self) -> Callable[..., Result] | None:
        try:
            entry = objects.load(self.name)
        except objects.Unusable:
            return None
        signature = self.signature

        def run(*arguments: Any) -> Result:
            words = signature.pack(arguments)
            if entry(address_of(words)):
                raise RuntimeError(f"The kernel {self.name} raised an exception.")
            return signature.unpack_result(words)

        return run

    def _from_numba(self) -> Callable[..., Result]:
        from gpusel.kernels.jit import compiled

        return compiled(self.function, self.signature)


def all_kernels() -> dict[str, Kernel]:
    """Every declaration, by its name."""
    package = import_module("gpusel.kernels")
    found: dict[str, Kernel] = {}
    for module in pkgutil.walk_packages(package.__path__, "gpusel.kernels."):
        if module.name.rpartition(".")[2] not in _COMPILERS:
            members = vars(import_module(module.name)).values()
            found |= {member.name: member for member in members if isinstance(member, Kernel)}
    return found
