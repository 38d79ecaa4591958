"""A result's record as bytes that R keeps, so that any later Python can answer questions on it.

The rows are not among them: R has those already, and sends them again.
"""

import io
import pickle
from collections.abc import Callable
from functools import cache
from typing import Any

from gpusel.r.designs import RDesign
from gpusel.reduction.factor import Factor
from gpusel.reduction.reduce import reduce_design
from gpusel.store.kinds import name_of
from gpusel.store.migration import Ready
from gpusel.store.record import FORMAT, Reader, Writer, later_version


def store(result: Any, design: RDesign) -> dict[str, Any]:
    def outside(value: Any) -> str | None:
        if value is design:
            return "design"
        if isinstance(value, Factor):  # that of wide data is as large as the rows
            wide = value.root.ndim == 2 and value.p >= len(design.rows.labels()) == value.n
            return "factor" if wide else None
        return "problems" if name_of(value) == "problems" else None

    content = pickle.dumps(Writer(outside=outside).record(result), protocol=5)
    return {"format": FORMAT, "content": bytearray(content)}


def restore(stored: dict[str, Any], design: RDesign) -> Any:
    if stored["format"] > FORMAT:
        raise later_version(f"format {stored['format']:g}")

    def problems() -> Any:
        from gpusel.batch.reading import read_problems

        return read_problems(design, None, design.labels)[0]

    outside: dict[str, Callable[[], Any]] = {
        "design": lambda: design,
        "factor": cache(lambda: reduce_design(design)),
        "problems": problems,
    }
    content = io.BytesIO(stored["content"])
    if stored["format"] == 1:
        return _of_format1(content, outside)
    record, arrays = pickle.load(content)
    return Reader(arrays, outside).result(record)


def _of_format1(content: io.BytesIO, outside: dict[str, Callable[[], Any]]) -> Any:
    """That pickle calls `_the_design`, `_the_factor` or `_the_problems` for what it left out."""

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if name.startswith("_the_"):
                return lambda: Ready(outside[name.removeprefix("_the_")]())
            return super().find_class(module, name)

    return Unpickler(content).load()
