"""A Design's rows to a Factor."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from gpusel.errors import InputError, listed
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.rows import Block, Result
from gpusel.reduction.blocks import reduce_block
from gpusel.reduction.factor import Factor
from gpusel.reduction.lost_terms import MapReduce, lost_terms
from gpusel.rounding import LARGEST_LENGTH, LEAST_LENGTH

NO_ROWS = "There are no rows to fit: none is complete with a positive weight."
OUT_OF_RANGE = (
    "The response's sum of squares does not fit in float64. Change its units, so that its values "
    "lie between 1e-150 and 1e150."
)


def out_of_range(y_length: np.ndarray) -> np.ndarray:
    """Whether the square of each response's length would overflow or underflow, or is NaN."""
    overflows = ~(y_length < LARGEST_LENGTH)
    underflows = (y_length > 0) & (y_length < LEAST_LENGTH)
    return overflows | underflows


def reduce_design(design: Design) -> Factor:
    """The Factor of all of a design's rows.

    It raises an error if there are no rows, if a response is constant or out of range, or if
    rounding has wiped out a power.
    """
    if design.correlation is None:
        reduce = partial(reduce_block, intercept=design.intercept, backend=design.backend)
        factor = design.rows.map_reduce(reduce, Factor.merge)
    else:
        from gpusel.reduction.gls import reduce_correlated

        factor = reduce_correlated(design)
    if int(factor.n) == 0:
        raise InputError(NO_ROWS)
    factor = labelled(factor, design)
    _check_responses(design, factor)

    def second_pass(
        function: Callable[[Block], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """Pass over the rows again, or raise an error if they cannot be read twice."""
        design.rows.check_replay("a power or product that looks aliased")
        return design.rows.map_reduce(function, merge)

    refuse_lost_terms(design, factor, second_pass)
    return factor


def refuse_lost_terms(
    design: Design, factor: Factor, map_reduce: MapReduce, where: str = ""
) -> None:
    """Raise if a Factor, or any in a stack, has lost a term to rounding.

    `map_reduce` passes over the Factor's rows, and `where` starts the message.
    """
    if design.powers is None:
        return
    for message in lost_terms(design.powers, factor, map_reduce).flat:
        if message:
            raise InputError(where + message)


def labelled(factor: Factor, design: Design) -> Factor:
    """The Factor, with its columns' names and a text that describes their coding.

    `Factor.merge` compares those, so that it can refuse Factors whose levels, knots or origins
    differ.
    """
    coding = design.coding
    learned = [getattr(coding, name, None) for name in ("levels", "learned")]
    origins = None if design.shift is None else design.shift.origins
    text = f"{coding.formula([])} {_plain([*learned, origins])}"
    return replace(factor, columns=(*design.terms.column_names, text))


def _check_responses(design: Design, factor: Factor) -> None:
    """Refuse a response that is constant, or too large or too small to be squared."""
    y_length = design.backend.to_host(factor.y_length)
    if all(LEAST_LENGTH <= each < LARGEST_LENGTH for each in y_length.tolist()):
        return
    if out_of_range(y_length).any():
        raise InputError(OUT_OF_RANGE)
    constant = [design.responses[j] for j in np.flatnonzero(y_length == 0)]
    raise InputError(
        f"The response {listed(constant)} is constant over the {int(factor.n)} row(s) used, so "
        "there is nothing to explain. Choose another response, or give more rows."
    )


def _plain(value: object) -> object:
    """Nested objects as lists of plain values, so that their text shows every digit.

    `labelled` uses that text to tell whether two codings have learned the same from their rows.
    """
    if value is None or type(value) in (str, int, float):
        return value
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, dict):
        return [_plain(each) for each in value.values()]
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if hasattr(value, "tck"):  # a spline of SciPy's
        return _plain(value.tck)
    return _plain(vars(value)) if hasattr(value, "__dict__") else value
