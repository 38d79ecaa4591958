"""The best subsets of many problems that have the same terms."""

from dataclasses import replace

import numpy as np

from gpusel.backend import NUMPY, Array, Backend
from gpusel.least_squares.enumeration.best import Contenders, open_contests
from gpusel.least_squares.enumeration.fused import KernelSummary, choose_plan
from gpusel.least_squares.enumeration.prefixes import Walk
from gpusel.least_squares.enumeration.suffixes import complete
from gpusel.least_squares.problem import LinearProblem, spans_a_term
from gpusel.pieces import cut
from gpusel.subsets.goal import Goal
from gpusel.subsets.models import Models


def enumerate_stack(
    layout: LinearProblem,
    stack: Array,
    goal: Goal,
    backend: Backend = NUMPY,
    largest: np.ndarray | None = None,
    design: np.ndarray | None = None,
) -> tuple[np.ndarray, Models]:
    """Try every model of each problem, and give those that may win, with the problem of each.

    `stack` is (problems, rows, columns + 1) on the back end, each like `LinearProblem.matrix`.
    Of `layout`, only `terms` and `starts` matter. Any column may be aliased, or 0, in any problem;
    one with a NaN in its response gets no model. `largest` limits each problem's sizes, and is at
    most its rank. `design` says which of the layout's vetoes each has.
    """
    count, rows, width = stack.shape
    # Only a problem with less rank than columns can have a spanned term. `width` counts the
    # response too.
    deficient = np.arange(count) if largest is None else np.flatnonzero(largest < width - 1)
    spanning = bool(layout.may_be_spanned.any()) and spans_a_term(
        layout, backend.to_host(stack[backend.xp.asarray(deficient)])
    )
    largest = np.full(count, rows) if largest is None else largest
    # The problems differ in rank, so the plan allows for any.
    plan = choose_plan(replace(layout, full_size=width - 1), goal, backend, count)
    plan = replace(plan, max_size=min(plan.max_size, rows), dependent=True, spanning=spanning)
    found = Contenders(plan, goal.nbest)
    for piece in cut(count, rows * width, backend.block_cells()):
        walk = Walk(plan, stack[piece], None if design is None else design[piece])
        best = Contenders(plan, goal.nbest, open_contests(plan, largest[piece]))
        if plan.fused:
            for prefixes in walk.descend(walk.roots()):
                KernelSummary(walk, prefixes, with_spread=False).offer(best)
        else:
            for suffixes in complete(walk, walk.roots()):
                best.add(suffixes)
        owner, models = best.found()
        found.parts.append((owner + piece.start, models))
    return found.found()
