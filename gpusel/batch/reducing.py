"""The parts of a batch to stacks of Factors."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from gpusel.backend import NUMPY
from gpusel.batch.parts import Part
from gpusel.batch.problems import Problems
from gpusel.inputs.design.rows import Block, Result
from gpusel.parallel import thread_map
from gpusel.reduction.blocks import reduce_block
from gpusel.reduction.factor import Factor
from gpusel.reduction.lost_terms import lost_terms
from gpusel.reduction.responses import has_many_responses, reduce_responses


def reduce_parts(problems: Problems, parts: list[Part], threads: int) -> list[Factor]:
    """Reduce the rows of each part to a stack of Factors.

    The threads share out the parts or, if there is only one, its responses. A GPU takes the parts
    in turn.
    """
    backend = problems.backend
    intercept = problems.design.intercept
    threads_for_responses = threads if len(parts) == 1 else 1

    def reduce_part(part: Part) -> Factor:
        with np.errstate(over="ignore", invalid="ignore"):  # `faults` finds what overflows
            block = problems.block_in_place(part)
            if has_many_responses(block, backend):
                return reduce_responses(block, intercept, backend, threads_for_responses)
            return reduce_block(problems.moved(block), intercept, backend)

    return list(thread_map(reduce_part, parts, threads if backend == NUMPY else 1))


def note_lost_terms(problems: Problems, parts: list[Part], stacks: Sequence[Factor]) -> None:
    """Write a reason into `problems.reasons` for each problem that has lost a term to rounding.

    That can happen to a high power of a variable that lies far from zero. `stacks` has the Factors
    of the `parts`. A problem that has a reason already keeps it.
    """
    powers = problems.design.powers
    if powers is None:
        return
    for part, stack in zip(parts, stacks, strict=True):
        messages = lost_terms(powers, stack, partial(_pass_over, problems, part))
        cells = (part.groups[:, None], part.responses)
        known = problems.reasons[cells]
        problems.reasons[cells] = np.where(known == "", messages[:, None], known)


def _pass_over(
    problems: Problems, part: Part, function: Callable[[Block], Result], _merge: object
) -> Result:
    """Apply a function to a part's rows, in the form of `Rows.map_reduce` that `lost_terms` needs.

    The rows are one block, so there is nothing to merge.
    """
    return function(problems.block(part))
