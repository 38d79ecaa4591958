"""A batch of logistic or Poisson searches."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpusel.api.families import FamilyDesign, GlmSearch, prepare_search, read_family_call
from gpusel.batch.family_search import search_each, unknown_scale
from gpusel.batch.problems import Problems
from gpusel.batch.reading import read_problems
from gpusel.batch.search import Request
from gpusel.batch.selection import SearchBatch
from gpusel.batch.single import OneResponse
from gpusel.blas import serial_blas
from gpusel.criteria import Criterion
from gpusel.errors import InputError, listed
from gpusel.glm.engine import GlmEngine
from gpusel.glm.families import family_named
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.memory import OwnRows
from gpusel.inputs.formula.syntax import Call, parse
from gpusel.results.glm.fit import GlmFit
from gpusel.results.glm.selection import GlmSelection
from gpusel.results.subsets.coefficient_table import stack_coefficients
from gpusel.results.tables import column_of
from gpusel.subsets.goal import Effort, Goal


class BatchFamily(NamedTuple):
    """What the call said of the responses."""

    name: str
    dispersion: float | None
    event: str | bool | None
    columns: int
    """How many of the design's responses make one problem: 2 for successes and failures, or 1."""

    def prepare(self, problems: Problems, problem: int) -> GlmSearch:
        """Make the Engine of the problem with this number, from that problem's own rows.

        It raises an InputError if the problem cannot be fitted, or if the caller has edited the
        rows.
        """
        # `problems` counts successes and failures apart, so one fit may have two numbers there.
        numbers = range(problem * self.columns, (problem + 1) * self.columns)
        for reason in filter(None, problems.reasons.ravel()[numbers]):
            raise InputError(reason)
        designs = [problems.single(number) for number in numbers]
        design = designs[0] if len(designs) == 1 else _as_one_response(*designs)
        design.rows.check_replay("a problem's fit")
        family = family_named(self.name)
        return prepare_search(FamilyDesign(design, family, self.dispersion, self.event))


def _as_one_response(successes: Design, failures: Design) -> Design:
    """Join two Designs of the same rows into one, whose response is (successes, failures).

    A batch reads the two columns of a binomial `cbind` as separate responses, but a fit needs both.
    """
    rows = successes.rows
    assert isinstance(rows, OwnRows)
    assert isinstance(failures.rows, OwnRows)
    assert isinstance(successes.coding, OneResponse)
    block = rows.block._replace(y=np.hstack([rows.block.y, failures.rows.block.y]))
    return replace(
        successes,
        rows=replace(rows, block=block, intact=rows.intact and failures.rows.intact),
        coding=successes.coding.coding,
        responses=(*successes.responses, *failures.responses),
    )


class _Winners(NamedTuple):
    coef: pd.DataFrame
    separated: np.ndarray
    """(problems,)"""


@dataclass(frozen=True, repr=False, eq=False)
class GlmBatch(SearchBatch):
    """The result of a batch of logistic or Poisson searches.

    It has no `stacks`, since each problem's result is made from its own rows.
    """

    response: BatchFamily

    @property
    def family(self) -> str:
        return self.response.name

    @property
    def coef(self) -> pd.DataFrame:
        """Each problem's coefficients as its fit has them, and 0 for the columns that it lacks."""
        return self._fitted_winners.coef.copy()

    @property
    def data_notes(self) -> list[str]:
        event = self.response.event
        of_event = "" if event is None else f", and the event is {event!r}"
        return [f"The family is {self.family}{of_event}.", *super().data_notes]

    def _at(self, problem: int) -> GlmSelection | GlmFit:
        """The result of the problem at this position: its winner, or its Selection of all sizes."""
        selection = self._selection(problem)
        return selection if self.request.goal.criterion is None else selection.best()

    def _selection(self, problem: int) -> GlmSelection:
        """One problem's Selection: the models that were found, with its rows prepared again."""
        with serial_blas():
            search = self.response.prepare(self.problems, problem)
        return search.selection(self.request.goal, self.found.outcome.outcome(problem))

    @cached_property
    def _fitted_winners(self) -> _Winners:
        """Each problem's winning coefficients, and whether that model is separated.

        The search keeps no coefficients, so each winner is fitted again here, once. A column that a
        winner lacks gets 0, and a problem without a winner gets NaN throughout.
        """
        (with_winner,) = np.nonzero(self._winners >= 0)
        separated = np.zeros(len(self), dtype=bool)
        coefs = []
        with serial_blas():
            for problem in with_winner.tolist():
                fit = self._selection(problem).at(self._row_of_winner(problem))
                separated[problem] = fit.separated
                coefs.append(fit.coef)

        design = self.problems.design
        labels = self._labels()
        if design.terms.constant is not None:  # then the labels depend on the models
            labels = stack_coefficients(design, coefs).columns
        values = np.full((len(self), len(labels)), np.nan)
        for problem, coef in zip(with_winner.tolist(), coefs, strict=True):
            values[problem] = coef.reindex(labels, fill_value=0.0)
        return _Winners(pd.DataFrame(values, self.index, labels), separated)

    @cached_property
    def _all_columns(self) -> dict[str, np.ndarray]:
        """The columns of `table`, with the dispersion and the separation that only a family has.

        A problem without a fit has no n from its search, so it shows its number of complete rows.
        """
        problems = self.problems
        # Successes and failures are two responses but one problem, so only the first is taken.
        of_problems = slice(None, None, self.response.columns)
        n_dropped = problems.n_dropped()[of_problems]
        n_complete = problems.offered.repeat(problems.n_responses)[of_problems] - n_dropped
        columns = self._columns()
        columns["n"] = np.where(self._reasons == "", columns["n"], n_complete)
        return {
            **columns,
            "dispersion": self.found.scale.dispersion,  # type: ignore[attr-defined]
            "separated": self._fitted_winners.separated,
            "n_dropped": n_dropped,
            "reason": self._reasons,
        }

    def _shown(self) -> list[str]:
        """The printed columns of `table`, with the dispersion and separation if they apply."""
        shown = ["n", "size", "deviance", "explained", column_of(self.criterion)]
        if family_named(self.family).is_quasi:
            shown.append("dispersion")
        if self._fitted_winners.separated.any():
            shown.append("separated")
        return [*shown, "status", "terms"]

    def _notes(self) -> list[str]:
        """The notes below the table, with one more that names any separated problems."""
        separated = self.index[self._fitted_winners.separated]
        if not len(separated):
            return super()._notes()
        names = listed(separated, most=3)
        return [*super()._notes(), f"Separated, so that some coefficients are infinite: {names}."]


def search_families(
    x: Any,
    y: Any,
    by: Any,
    given: dict[str, Any],
    criterion: Criterion,
    goal: Goal,
    effort: Effort,
    k: float,
) -> GlmBatch:
    """Read and search a batch of logistic or Poisson problems, as `gpusel.batch` is given them.

    `x`, `y` and `by` are the caller's arguments, and `given` has the call's keywords. `criterion`
    picks the winners that the table shows. The ridge penalty `k` is refused unless it is 0.
    """
    call = read_family_call(x, y, given, k)
    is_pair = call.family.is_binomial and _binds_two_columns(call.call.formula)
    # Successes and failures are read as two responses. They must keep the same rows, and they
    # share one key in the index.
    of_pair = {"keep_missing_responses": False} if is_pair else {}
    x, y = call.arguments
    problems, index = read_problems(x, y, by, **call.keywords, **of_pair)
    if is_pair:
        # Keep every other key. With groups, its last level, the response's name, is dropped too.
        index = index[::2] if by is None else index[::2].droplevel(-1)
    design, family, dispersion, event = call.with_design(problems.design)
    problems.design = design
    if objection := unknown_scale(design, family).objection(criterion):
        raise InputError(objection)
    if len(design.responses) > 1:
        event = None  # each of many responses is 0 and 1
    response = BatchFamily(family.name, dispersion, event, columns=2 if is_pair else 1)

    def engine_of(problem: int) -> GlmEngine:
        return response.prepare(problems, problem).engine

    found = search_each(engine_of, len(index), design, family, goal, effort)
    request = Request(design.terms, goal)
    places = np.arange(len(index))
    return GlmBatch(problems, index, [], places, request, found, found.resolve(criterion), response)


def _binds_two_columns(formula: str | None) -> bool:
    """Whether there is a formula whose left side is a `cbind` of two columns.

    In a binomial family those are successes and failures, and not two responses.
    """
    tree = parse(formula) if formula else None
    left = tree.args[0] if isinstance(tree, Call) and tree.function == "~" else None
    return isinstance(left, Call) and left.function == "cbind" and len(left.args) == 2
