"""The rows of a logistic or Poisson call, and the searches of some of them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpusel.api.families import GlmSearch, prepare_search, read_family_call
from gpusel.backend import NUMPY
from gpusel.batch.family_search import search_each
from gpusel.batch.search import BatchOutcome
from gpusel.blas import serial_blas
from gpusel.glm.engine import GlmEngine
from gpusel.glm.problem import make_glm_problem
from gpusel.glm.responses import as_glm_rows
from gpusel.glm.rows import GlmRows
from gpusel.inputs.batches import design_in_memory
from gpusel.reduction.blocks import reduce_block
from gpusel.reduction.factor import Factor
from gpusel.resampling.splits import memory_rows
from gpusel.subsets.goal import Effort, Goal
from gpusel.subsets.solve import check_goal


class FamilyRows(NamedTuple):
    whole: GlmSearch
    """The search of all the rows, before it is run."""
    rows: GlmRows
    """The design's complete rows."""

    def search(
        self, rows_of: Callable[[int], np.ndarray], count: int, goal: Goal, effort: Effort
    ) -> BatchOutcome:
        """Search `count` problems, such as folds or resamples, each on some of the rows.

        `rows_of` gives the positions of one problem's rows, which all have some weight.

        Unless a dispersion was given, each problem estimates its own.
        """
        design = self.whole.design
        response = self.whole.response

        def engine_of(problem: int) -> GlmEngine:
            """The engine that fits models to the rows of the problem with this number."""
            own = self.rows.take(rows_of(problem))
            factor = factor_of(own, design.intercept)
            family = response.family
            return GlmEngine(
                make_glm_problem(own, design.terms, factor, family, response.known_dispersion)
            )

        return search_each(engine_of, count, design, response.family, goal, effort)


def read_family_rows(
    x: Any, y: Any, given: dict[str, Any], goal: Goal, folds: Any = None
) -> tuple[FamilyRows, pd.Index | None]:
    """Read and check the data of a logistic or Poisson call that will resample its rows.

    `x` and `y` are the call's data, and `given` has its keywords. If `folds` gives labels or names
    their column, the second result has the label of each of the caller's rows.
    """
    call = read_family_call(x, y, given)
    design, labels = design_in_memory(*call.arguments, "folds", folds, shift=True, **call.keywords)
    with design.naming_gaps(), serial_blas():
        whole = prepare_search(call.with_design(design))
        check_goal(whole.engine, goal)
    return FamilyRows(whole, as_glm_rows(memory_rows(design).gather())), labels


def factor_of(rows: GlmRows, intercept: bool) -> Factor:
    """The Factor of these rows' columns and response, under their prior weights."""
    return reduce_block(rows.as_block(), intercept, NUMPY)
