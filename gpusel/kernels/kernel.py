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
from typing import Generic, ParamSpec, TypeVar

from gpusel.kernels import objects
from gpusel.kernels.signature import Signature, address_of

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# These modules import a compiler, and declare no kernel.
_COMPILERS = ("build", "cuda", "jit", "simd")


class Kernel(Generic[Arguments, Result]):
    """A function that runs as machine code, without the GIL. It allocates nothing."""

    def __init__(self, function: Callable[Arguments, Result], vectorise: bool = True) -> None:
        """Declare a kernel. Its machine code is loaded at the first call.

        `vectorise` lets the compiler vectorise and unroll plain loops. A kernel whose hot loops all
        use `lanes` does not need that, and builds far sooner without it.
        """
        self.function = function
        self.vectorise = vectorise
        # The name, such as `local.walk.advance`, is that of the kernel's object files too.
        self.name = f"{function.__module__.removeprefix('gpusel.kernels.')}.{function.__name__}"
        self._run: Callable[..., Result] | None = None
        self._loading = threading.Lock()

    @cached_property
    def signature(self) -> Signature:
        """The types of the kernel's arguments and result, as its annotations give them."""
        return Signature(self.function)

    @property
    def is_loaded(self) -> bool:
        """Whether the kernel's machine code has been loaded or compiled in this process."""
        return self._run is not None

    def __call__(self, *arguments: Arguments.args, **_: Arguments.kwargs) -> Result:
        """Run the kernel's machine code, which the first call loads. It takes no keywords."""
        run = self._run or self.load()
        return run(*arguments)

    def load(self) -> Callable[..., Result]:
        """The kernel as a callable: the wheel's machine code if that fits, and otherwise numba's.

        Call this before threads start. If numba has to compile, Ctrl-C reaches only the main
        thread.
        """
        with self._loading:
            if self._run is None:
                self._run = self._from_object() or self._from_numba()
            return self._run

    def _from_object(self) -> Callable[..., Result] | None:
        """A callable that runs the machine code from the wheel's build, or None if none fits."""
        try:
            entry = objects.load(self.name)
        except objects.Unusable:
            return None
        signature = self.signature

        def run(*arguments: object) -> Result:
            """Check the arguments, and hand them to the machine code as a list of words."""
            words = signature.pack(arguments)
            status = entry(address_of(words))
            if status != 0:
                raise RuntimeError(f"The kernel {self.name} raised an exception.")
            return signature.unpack_result(words)

        return run

    def _from_numba(self) -> Callable[..., Result]:
        """A callable that numba compiles from the source. Only this path imports numba."""
        from gpusel.kernels.jit import compiled

        return compiled(self.function, self.signature)


def all_kernels() -> dict[str, Kernel]:
    """Every `Kernel` that a module of this package declares, by name, for the build and checks."""
    package = import_module("gpusel.kernels")
    found: dict[str, Kernel] = {}
    for module in pkgutil.walk_packages(package.__path__, "gpusel.kernels."):
        # The test is on the last part of the module's dotted name.
        if module.name.rpartition(".")[2] not in _COMPILERS:
            members = vars(import_module(module.name)).values()
            found |= {member.name: member for member in members if isinstance(member, Kernel)}
    return found
