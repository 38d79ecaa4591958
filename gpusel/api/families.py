"""The way of a call with `family=` to its Design, its Engine and its Selection."""

from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpusel.advice import keyword
from gpusel.backend import NUMPY, choose_backend
from gpusel.errors import InputError, listed, real_number
from gpusel.glm.engine import GlmEngine
from gpusel.glm.families import FAMILIES, Family
from gpusel.glm.problem import make_glm_problem
from gpusel.glm.responses import PriorRows, as_glm_rows, check_response, has_whole_counts
from gpusel.glm.rows import GlmRows
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.memory import MemoryRows, OwnRows
from gpusel.inputs.design.options import as_names, is_names
from gpusel.inputs.design.rows import Block
from gpusel.inputs.design.summary import SeenLevels
from gpusel.inputs.frames.classes import as_one_column, check_two_levels, classes_in
from gpusel.inputs.prepare import Given, make_design, read_call
from gpusel.keywords import for_design
from gpusel.reduction.factor import Factor
from gpusel.reduction.reduce import reduce_design
from gpusel.results.glm.response import Response
from gpusel.results.glm.selection import GlmSelection
from gpusel.subsets.goal import Goal
from gpusel.subsets.models import Outcome
from gpusel.subsets.problem import Problem

MOST_GATHERED_CELLS = 1 << 28
"""Data that comes in chunks is read into memory up to this many coded cells, which take 2 GiB."""

_ONLY_FOR_LEAST_SQUARES = {
    "covariance": "For rows that are correlated, use the fit's robust(cluster=).",
    "ar1": "For rows that are correlated in time, use the fit's robust(lags=).",
    "time": "Give it to the fit's robust(lags=).",
    "series": "Give it to the fit's robust(lags=).",
    "sigma2": "Its counterpart is the dispersion of a quasi family.",
}


class FamilyDesign(NamedTuple):
    """A Design whose rows are in memory, and what the call said of its response."""

    design: Design
    family: Family
    dispersion: float | None
    event: str | bool | None
    """The level that is coded as 1, if the response had levels or truth values."""


class GlmSearch(NamedTuple):
    """All of a search that comes before its models."""

    design: Design
    factor: Factor
    engine: GlmEngine
    response: Response

    @property
    def outline(self) -> Problem:
        """The engine's problem as a plain Problem, without the copy of the rows that it holds.

        A result keeps this one, so that the copy can be freed once the search is over.
        """
        problem = self.engine.problem
        return Problem(**{field.name: getattr(problem, field.name) for field in fields(Problem)})

    def selection(self, goal: Goal, outcome: Outcome) -> GlmSelection:
        """The result of this search, once its models are found."""
        return GlmSelection(self.design, self.factor, self.outline, goal, outcome, self.response)


class FamilyCall(NamedTuple):
    """A call's checked arguments, with any levels of its `y` as 0 and 1."""

    call: Given
    keywords: dict[str, Any]
    """Those of `make_design`."""
    family: Family
    dispersion: float | None
    event: str | bool | None

    @property
    def arguments(self) -> tuple[Any, Any]:
        """X and y, as a public function takes them."""
        formula, source, y = self.call
        return (source, y) if formula is None else (formula, source)

    def with_design(self, design: Design) -> FamilyDesign:
        """This call with the Design that was made of it, which is told its family.

        If the caller's `y` named no event, the event is taken from how the design coded its
        response.
        """
        event = self.event or _event_of(design)
        design = replace(design, family=self.family.name)
        return FamilyDesign(design, self.family, self.dispersion, event)


def family_design(x: Any, y: Any, given: dict[str, Any], k: float = 0.0) -> FamilyDesign:
    """Read a call with a family, and make its Design, with all the rows in memory.

    `given` has the call's keywords, and k its ridge penalty, which is refused. `x` may also be a
    Design.
    """
    read = read_family_call(x, y, given, k)
    design = make_design(read.call, shift=True, **read.keywords)
    return read.with_design(replace(design, rows=_in_memory(design, read.family)))


def read_family_call(x: Any, y: Any, given: dict[str, Any], k: float = 0.0) -> FamilyCall:
    """Check the keywords of a call with a family, and code a response that came as levels.

    `x` and `y` are the caller's arguments, and `given` has the call's keywords. `k` is its ridge
    penalty, which is refused unless it is 0. No Design is made yet, since a batch makes its own.
    """
    family = _checked_family(given, k)
    dispersion = given["dispersion"]
    if dispersion is not None:
        dispersion = real_number("dispersion", dispersion)
    keywords = for_design(given)
    call = read_call(x, y, keywords.pop("data"))
    backend = keywords["backend"]
    if backend == "cupy" or choose_backend(backend, call.source, call.y) != NUMPY:
        raise InputError(
            f"The family {family.name!r} runs only on the CPU. Give "
            + keyword("backend", "numpy")
            + ", which also brings arrays back from the GPU."
        )

    event = None
    # A binomial response has at most two names, so a longer list of text holds its levels.
    is_named = is_names(call.y) and len(as_names(call.y)) <= 2
    # A batch may have a list of vectors, which are numbers.
    is_many = isinstance(call.y, list | tuple) and len(call.y) > 0 and np.ndim(call.y[0]) > 0
    if family.is_binomial and call.y is not None and not (is_named or is_many):
        numbers, event = _as_zeros_and_ones(call.y)
        call = call._replace(y=numbers)
    keywords["binomial"] = family.is_binomial
    return FamilyCall(call, keywords, family, dispersion, event)


def prepare_search(given: FamilyDesign) -> GlmSearch:
    """Check the response against its family, and make the Engine that fits the models.

    The Factor is that of the columns under the rows' prior weights, and gives their ranks and
    scales. The Response records what a result needs to know of the response: whether it holds
    counts or single events, which level is the event, and the dispersion if that is known.
    """
    design, family, dispersion, event = given
    block = _all_rows(design)
    check_response(design, block, family)
    rows = as_glm_rows(block)
    factor = reduce_design(replace(design, rows=PriorRows(design.rows)))
    engine = GlmEngine(make_glm_problem(rows, design.terms, factor, family, dispersion))
    has_counts = not family.is_binomial or _has_shares(rows)
    is_zero_or_one = not has_counts and rows.trials is None
    response = Response(
        family_name=family.name,
        name=design.responses[0],
        event=(event or 1) if is_zero_or_one else None,
        has_counts=has_counts,
        has_whole_counts=has_whole_counts(rows, family),
        known_dispersion=dispersion if family.is_quasi else 1.0,
    )
    return GlmSearch(design, factor, engine, response)


def _checked_family(given: dict[str, Any], k: float) -> Family:
    """The Family that a call's keywords name. Those that it cannot take are refused.

    So is a ridge penalty `k` other than 0.
    """
    name = given["family"]
    if not isinstance(name, str) or name not in FAMILIES:
        raise InputError(f"family must be one of {listed(['gaussian', *FAMILIES])}, not {name!r}.")
    if k:
        raise InputError(f"The ridge penalty k is for least squares, not for the family {name!r}.")
    for refused, advice in _ONLY_FOR_LEAST_SQUARES.items():
        if given.get(refused) is not None:
            raise InputError(
                f"{refused} is for least squares, not for the family {name!r}. {advice}"
            )
    family = FAMILIES[name]
    if given["dispersion"] is not None and not family.is_quasi:
        raise InputError(
            f"The family {name!r} has the dispersion 1. For another, give "
            + keyword("family", f"quasi{name}")
            + "."
        )
    return family


def _as_zeros_and_ones(y: Any) -> tuple[Any, str | bool | None]:
    """Code a binomial response that came as values of two levels, and name its event.

    The event is the level that becomes 1. Any other response is returned as it is, with the event
    True for truth values, and None for numbers.
    """
    column = as_one_column(y)
    if column is None:
        return y, None
    (name,) = column.names
    classes = classes_in(column, name)
    if classes is None:
        return y, True if column.holds_truths(name) else None
    levels = SeenLevels.of(classes).ordered(name)
    is_named = isinstance(getattr(y, "name", None), str) or hasattr(y, "columns")
    check_two_levels(name if is_named else "y", levels)
    codes = classes.codes_among(levels)
    numbers = np.where(codes < 0, np.nan, codes)
    if not is_named and not isinstance(y, pd.Series):
        return numbers, levels[1]
    return pd.Series(numbers, column.rows.index, name=name if is_named else None), levels[1]


def _event_of(design: Design) -> str | bool | None:
    """What a 1 stands for in a binomial response that came through a formula or a column's name.

    That is the second of two levels, or True for truth values and for a test such as `y > 0`. It is
    None for a response of plain numbers.
    """
    classes = getattr(design.coding, "classes", None)
    if classes is not None:
        return classes[1]
    frame = design.source
    name = design.responses[0]
    has_truths = frame is not None and name in frame and frame.holds_truths(name)
    return True if has_truths or getattr(design.coding, "tests_response", False) else None


def _in_memory(design: Design, family: Family) -> MemoryRows | OwnRows:
    """The design's rows in memory, since every fit of a family goes through them again.

    Data that comes in chunks is gathered, up to a limit. `family` is only named in the errors.
    """
    if isinstance(design.rows, MemoryRows | OwnRows):
        return design.rows
    from gpusel.inputs.streams.rows import StreamRows

    if not isinstance(design.rows, StreamRows):
        raise InputError(f"The family {family.name!r} does not take repeated rows. Give weights.")
    rows = design.rows.gathered(MOST_GATHERED_CELLS)
    if rows is None:
        raise InputError(
            f"The family {family.name!r} needs all its rows in memory, and reads at most "
            f"{MOST_GATHERED_CELLS:,} cells of data that comes in chunks. Give a sample of the "
            "rows, fewer candidates, or one frame that holds them all."
        )
    return rows


def _all_rows(design: Design) -> Block:
    """All the rows as one block. It may hold the caller's own arrays, so never write to it."""
    rows = design.rows
    assert isinstance(rows, MemoryRows | OwnRows)
    return rows.block if isinstance(rows, OwnRows) else rows.gather()


def _has_shares(rows: GlmRows) -> bool:
    """Whether some row has both successes and failures."""
    return bool(((rows.y > 0) & (rows.y < 1) & (rows.prior > 0)).any())
