"""A result's record as bytes that R keeps, so that any later Python can answer questions on it.

The rows are not among them: R has those already, and sends them again.
"""

import io
import pickle
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, TypedDict

from gpusel.r.designs import RDesign
from gpusel.reduction.factor import Factor
from gpusel.reduction.reduce import reduce_design
from gpusel.store.kinds import name_of
from gpusel.store.migration import Ready
from gpusel.store.record import FORMAT, Reader, Writer, later_version


class State(TypedDict):
    """The component `state` of a result in R."""

    format: int
    content: bytearray


def store(result: object, design: RDesign) -> State:
    """A result as the `state` that R keeps: its pickled record, and the number of the format.

    The `design` is left out, and so is a Factor that is as large as the rows. `restore` makes both
    again from what R sends.
    """

    def is_wide(factor: Factor) -> bool:
        """Whether this is the Factor of all the design's rows, with no fewer columns than rows.

        Such a Factor is as large as the rows, and as quickly made again as copied.
        """
        has_all_rows = factor.n == len(design.rows.labels())
        # A family's Factor is weighted by the trials, which reduce_design does not know.
        return has_all_rows and factor.p >= factor.n and design.family is None

    content = pickle.dumps(_record(result, design, is_wide), protocol=5)
    return {"format": FORMAT, "content": bytearray(content)}


def restore(stored: State, design: RDesign) -> Any:
    """The result that `store` turned into this state, given the design that R has sent again.

    `outside` has a function for each part that the record only names. Each is made from the design,
    and only if the record asks for it.
    """
    if stored["format"] > FORMAT:
        raise later_version(f"format {stored['format']:g}")

    def problems() -> Any:
        """A batch's Problems, made again from the design's rows and its groups."""
        from gpusel.batch.reading import read_problems

        # The Problems come first in what this gives, and the rest is not needed here.
        return read_problems(design, y=None, by=design.labels)[0]

    outside: dict[str, Callable[[], Any]] = {
        "design": lambda: design,
        "factor": cache(lambda: reduce_design(design)),
        "problems": cache(problems),
    }
    content = io.BytesIO(stored["content"])
    if stored["format"] == 1:
        return _of_format1(content, design, outside)
    record, arrays = pickle.load(content)
    return Reader(arrays, outside).result(record)


def _record(result: Any, design: RDesign, made_again: Callable[[Factor], bool]) -> Any:
    """The record and its arrays, with only a name for each part that `restore` makes again.

    Those parts are the `design`, a batch's Problems, and any single Factor for which `made_again`
    is true.
    """

    def outside(value: object) -> str | None:
        """The name under which `restore` supplies this value, or None if it must be stored."""
        # A public function may have made a copy of the design, which has the same rows.
        if value is design or (isinstance(value, RDesign) and value.rows is design.rows):
            return "design"
        if isinstance(value, Factor):
            # One root is a matrix, so a further axis counts problems.
            is_stack = value.root.ndim > 2
            return "factor" if not is_stack and made_again(value) else None
        return "problems" if name_of(value) == "problems" else None

    return Writer(outside=outside).record(result)


def _of_format1(content: io.BytesIO, design: RDesign, outside: dict[str, Any]) -> Any:
    """Restore a state of format 1, which is a plain pickle of the result, without its rows.

    That pickle calls `_the_design`, `_the_factor` or `_the_problems` for what it left out, and
    `outside` has the functions that make those now. If the design has powers that may be shifted,
    the pickled Factors do not match it, and are replaced.
    """

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            """Resolve a name in the pickle. Those of the parts left out lead to `outside`."""
            if name.startswith("_the_"):
                return lambda: Ready(outside[name.removeprefix("_the_")]())
            return super().find_class(module, name)

    result = Unpickler(content).load()
    if design.powers is None or not design.powers.movable:
        return result
    # Its powers were made about other origins than this design's, so the rows are reduced again.
    # Only a batch has `stacks`, which are its problems' Factors.
    if hasattr(result, "stacks"):
        from gpusel.batch.reducing import reduce_parts

        return replace(
            result, stacks=reduce_parts(result.problems, result.problems.parts(), threads=1)
        )
    record, arrays = _record(result, design, made_again=lambda _: True)
    result = Reader(arrays, outside).result(record)
    # An average holds sums that came from the old Factor, so it is computed again too.
    return result.selection.average(result.criterion) if name_of(result) == "average" else result
