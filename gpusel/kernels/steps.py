"""A kernel is a plain function and the plain functions that it calls: its steps.

They carry no decorators, so numba, `cupyx.jit` and the tests can each bind the same source.
"""

from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any, TypeAlias, TypeGuard

Step: TypeAlias = Callable[..., Any]


def _is_step(value: object) -> TypeGuard[Step]:
    """Whether a value is a step of a kernel: a function of gpusel's, but no lane primitive."""
    return (
        isinstance(value, FunctionType)
        and value.__module__.startswith("gpusel.")
        and value.__module__ != "gpusel.kernels.lanes"
    )


def steps_of(function: Step) -> list[Step]:
    """Every step that a kernel's function calls, directly or not, found by its global names.

    A compiler must be given them all, along with the function itself.
    """
    found: list[Step] = []
    waiting = [function]
    while waiting:
        caller = waiting.pop()
        for name in caller.__code__.co_names:
            called = caller.__globals__.get(name)
            if _is_step(called) and called not in found:
                found.append(called)
                waiting.append(called)
    return found


def rebind(function: Step, names: Mapping[str, object], wrap: Callable[[Step], object]) -> Step:
    """Copy a kernel's function and all its steps, for one compiler or for the tests' emulation.

    In the copies, each global in `names` has the value given there, which is how a back end
    supplies the primitives of `lanes`. Each call of a step goes to `wrap(step)`, such as numba's
    version of it. The originals are left as they are.
    """
    copies = {
        original: FunctionType(original.__code__, {**original.__globals__, **names})
        for original in [function, *steps_of(function)]
    }
    wrapped = {original: wrap(copy) for original, copy in copies.items()}
    # Redirect each copy's calls of the original steps to their wrapped copies.
    for copy in copies.values():
        for name in copy.__code__.co_names:
            called = copy.__globals__.get(name)
            if _is_step(called) and called in wrapped:
                copy.__globals__[name] = wrapped[called]
    return copies[function]
