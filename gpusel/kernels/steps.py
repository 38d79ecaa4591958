"""A kernel is a plain function and the plain functions that it calls: its steps.

They carry no decorators, so numba, `cupyx.jit` and the tests can each bind the same source.
"""

from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any


def _is_step(value: Any) -> bool:
    return (
        isinstance(value, FunctionType)
        and value.__module__.startswith("gpusel.")
        and value.__module__ != "gpusel.kernels.lanes"
    )


def steps_of(function: Any) -> list[Any]:
    """Every step that a function calls, directly or not."""
    found: list[Any] = []
    waiting = [function]
    while waiting:
        caller = waiting.pop()
        for name in caller.__code__.co_names:
            called = caller.__globals__.get(name)
            if _is_step(called) and called not in found:
                found.append(called)
                waiting.append(called)
    return found


def rebind(function: Any, names: Mapping[str, Any], wrap: Callable[[Any], Any]) -> Any:
    """A copy of a function in which it and its steps see `names`, and call `wrap(step)`."""
    copies = {
        original: FunctionType(original.__code__, {**original.__globals__, **names})
        for original in [function, *steps_of(function)]
    }
    wrapped = {original: wrap(copy) for original, copy in copies.items()}
    for copy in copies.values():
        for name in copy.__code__.co_names:
            if _is_step(called := copy.__globals__.get(name)) and called in wrapped:
                copy.__globals__[name] = wrapped[called]
    return copies[function]
