"""A result as bytes that R keeps, so that any later Python can answer further questions on it.

The rows are not among them: R has those already, and sends them again.
"""

import io
import pickle
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from gpusel.errors import InputError
from gpusel.r.designs import RDesign
from gpusel.reduction.factor import Factor
from gpusel.reduction.reduce import reduce_design

FORMAT = 1
"""Raise it, and migrate in `restore`, when a change to the results' fields would break a pickle."""


def store(result: Any, design: RDesign) -> dict[str, Any]:
    def reduce_factor(factor: Factor) -> Any:
        # The Factor of wide data is as large as the rows, and as quickly made again as copied.
        if factor.root.ndim == 2 and factor.p >= len(design.rows.labels()) == factor.n:
            return _the_factor, ()
        return factor.__reduce_ex__(pickle.HIGHEST_PROTOCOL)

    content = bytearray()
    pickler = pickle.Pickler(SimpleNamespace(write=content.extend), pickle.HIGHEST_PROTOCOL)
    reducers: dict[type, Callable[[Any], Any]] = {
        RDesign: lambda other: (_the_design, ()) if other is design else other.__reduce_ex__(2),
        Factor: reduce_factor,
    }
    if hasattr(result, "problems"):  # a batch, which holds the rows in its own order
        reducers[type(result.problems)] = lambda _: (_the_problems, ())
    pickler.dispatch_table = reducers
    pickler.dump(result)
    return {"format": FORMAT, "content": content}


def restore(stored: dict[str, Any], design: RDesign) -> Any:
    if stored["format"] > FORMAT:
        raise InputError(
            "This result was made by a later gpusel. Its components can still be read; for more, "
            "upgrade gpusel."
        )

    def problems() -> Any:
        from gpusel.batch.reading import read_problems

        return read_problems(design, None, design.labels)[0]

    parts: dict[str, Callable[[], Any]] = {
        _the_design.__name__: lambda: design,
        _the_factor.__name__: lambda: reduce_design(design),
        _the_problems.__name__: problems,
    }

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            return parts[name] if module == __name__ else super().find_class(module, name)

    return Unpickler(io.BytesIO(stored["content"])).load()


def _the_design() -> None:
    """The name under which a pickle refers to its Design."""


def _the_factor() -> None:
    """Likewise for that Design's Factor."""


def _the_problems() -> None:
    """And for a batch's Problems."""
