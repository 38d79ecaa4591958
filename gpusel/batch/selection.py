"""The result of a batch of searches."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from gpusel.batch.coefficients import StackSolver, undo_shift, with_first_levels
from gpusel.batch.result import Batch
from gpusel.batch.search import BatchOutcome, Request, problems_per_piece
from gpusel.criteria import Criterion
from gpusel.inputs.design.design import Design
from gpusel.least_squares.problem import make_problem
from gpusel.least_squares.stack.problems import map_scale
from gpusel.pieces import cut
from gpusel.reduction.factor import Factor
from gpusel.results.linear.fit import Fit
from gpusel.results.linear_subsets.selection import LinearSelection
from gpusel.results.tables import (
    coefficient_labels,
    column_of,
    lower_bounds,
    make_frame,
    model_columns,
)
from gpusel.results.text.printing import counted
from gpusel.subsets import ranking
from gpusel.subsets.models import Status, ran_on

# A model's fit holds several copies of its columns, where its search held one.
_COPIES_IN_FIT = 4


@dataclass(frozen=True, repr=False, eq=False)
class SearchBatch(Batch):
    """`batch[key]` is a Fit after `best_model`, and a Selection after `best_subsets`."""

    request: Request
    found: BatchOutcome
    criterion: Criterion
    """What chooses each problem's model in `table` and `coef`."""

    @property
    def status(self) -> Status:
        """Only "optimal" says that every problem that has a fit is proved."""
        return self.found.status

    @property
    def ran_on(self) -> str:
        """Where the search ran: "cpu", or "cpu and gpu"."""
        return ran_on(self.found.outcome.device_nodes)

    @property
    def models(self) -> pd.DataFrame:
        """Every model that was kept, under its problem's key."""
        problem_at = np.argsort(self.places)
        # A model's owner is a place, and `problem_at` turns that into a position among the keys.
        problem = problem_at[self.found.outcome.owner]
        rows = np.argsort(problem, kind="stable")
        return make_frame(self._of_models(rows), self.index[problem[rows]])

    @property
    def coef(self) -> pd.DataFrame:
        """Each problem's coefficients as its Fit has them, and 0 for the columns that it lacks."""
        terms = self.request.terms
        # `constant` is the hidden constant's term, which only factors without an intercept bring.
        if terms.constant is None:
            return super().coef
        # The search has that constant, and differences from it. A Fit, like R's lm, gives each
        # level of its first factor a coefficient of its own, so each winner's row is recoded.
        winners = self._winners[self.places]
        has_winner = winners >= 0
        members = np.zeros((len(self), len(terms)), dtype=bool)
        members[has_winner] = self.found.outcome.models.members[winners[has_winner]]
        coef = self._coefficients()
        return with_first_levels(coef, members, terms, self.index, self._winning_fit)

    def _winning_fit(self, problem: int) -> Fit:
        """The Fit of the model that `table` shows for a problem."""
        result = self._at(problem)
        if isinstance(result, Fit):
            return result
        return result.at(self._row_of_winner(problem))

    def _row_of_winner(self, problem: int) -> int:
        """The row of a problem's own Selection that has the model which `table` shows."""
        place = self.places[problem]
        # `_winners` counts through all the problems' models, and a Selection from its own first.
        its_first_model = np.searchsorted(self.found.outcome.owner, place)
        return int(self._winners[place] - its_first_model)

    @cached_property
    def _reasons(self) -> np.ndarray:
        """Why each problem has no fit, or "", in the order of the keys."""
        return self.found.reasons[self.places]

    @cached_property
    def _winners(self) -> np.ndarray:
        """For each place, the index among all the models of the one that `table` shows, or -1.

        A search by a criterion has ranked that model first. A search of every size has a best model
        of each size, among which `criterion` chooses here. Penalised models have no criteria.
        """
        outcome = self.found.outcome
        best = np.flatnonzero(outcome.rank == 1)  # of each size, or under the goal's criterion
        if not self.found.scale.has_criteria:  # then a problem's largest model stands for all
            # The models are sorted by owner. No owner is -1, so the very last model counts too.
            is_last_of_problem = np.diff(outcome.owner[best], append=-1) != 0
            best = best[is_last_of_problem]
        elif self.request.goal.criterion is None and len(best):
            owner = outcome.owner[best]
            scale = map_scale(lambda values: values[owner], self.found.scale)
            chosen, _ = ranking.winners(
                outcome.models.take(best), scale, nbest=1, criterion=self.criterion, owner=owner
            )
            best = best[chosen]
        winners = np.full(len(self), -1)
        winners[outcome.owner[best]] = best
        return winners

    def _of_models(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The columns of a table of some models. `rows` has their indices among all the batch's.

        Each model's statistics come from the Scale of its own problem. A batch's tables leave out
        `q`, the number of coefficients.
        """
        outcome = self.found.outcome
        models = outcome.models.take(rows)
        owner = outcome.owner[rows]
        is_by_size = self.request.goal.criterion is None
        columns = model_columns(
            self.request.terms,
            models,
            outcome.rank[rows],
            lower_bounds(models, outcome.lower_bound[rows], is_by_size),
            map_scale(lambda values: values[owner], self.found.scale),
            self.criterion,
        )
        del columns["q"]
        return columns

    def _columns(self) -> dict[str, np.ndarray]:
        """The columns of `table`: each problem's winner, in the order of the keys.

        A problem without a winner has NaN, and None for its terms.
        """
        winners = self._winners[self.places]
        has_winner = winners >= 0
        columns = self._of_models(winners[has_winner])
        del columns["rank"]
        if not has_winner.all():
            for name, values in columns.items():
                columns[name] = np.full(len(self), None if name == "terms" else np.nan)
                columns[name][has_winner] = values
        status = self.found.outcome.status[self.places].astype(object, copy=False)
        return {**columns, "status": status, "n": self.found.scale.n[self.places]}

    def _result(self, place: int, design: Design, factor: Factor) -> LinearSelection | Fit:
        """The result of the problem at this place: its winner's Fit, or its Selection of all sizes.

        The models come from the batch's search, so nothing is searched again.
        """
        request = self.request
        problem = make_problem(factor, request.terms, k=request.k, sigma2=request.sigma2)
        outcome = self.found.outcome.outcome(place)
        selection = LinearSelection(design, factor, problem, request.goal, outcome)
        return selection if request.goal.criterion is None else selection.best()

    def _coefficients(self) -> np.ndarray:
        """(problems, coefficients): each winner's, in the data's units and the order of the keys.

        A column gets 0 if the model lacks it, and NaN if it is aliased within it. The winners are
        fitted stack by stack, in pieces that bound the memory. If powers were taken about shifted
        origins, their coefficients are turned back into those of the formula's own powers.
        """
        has_intercept = self.problems.design.intercept
        is_shifted = has_intercept and self.problems.shift_of(0) is not None
        problem_at = np.argsort(self.places) if is_shifted else None
        by_place = np.full((len(self), len(self._labels())), np.nan)
        for stack, first in zip(self.stacks, self._first_places, strict=False):
            solver = StackSolver(stack, self.request.terms, self.request.k)
            # A stack has one residual for each of its problems.
            winners = self._winners[first : first + stack.residual.size]
            fitted = np.flatnonzero(winners >= 0)
            for piece in cut(len(fitted), _COPIES_IN_FIT, problems_per_piece(stack, self.request)):
                places = fitted[piece]
                members = self.found.outcome.models.members[winners[places]]
                coef = solver.coefficients(places, members)
                if problem_at is not None:
                    numbers = problem_at[first + places]
                    undo_shift(coef, members, numbers, self.problems, self._winning_fit)
                # The solver always gives an intercept first, which is dropped if the design has
                # none.
                by_place[first + places] = coef if has_intercept else coef[:, 1:]
        return by_place[self.places]

    def _labels(self) -> pd.Index:
        return coefficient_labels(self.request.terms.column_names, self.problems.design.intercept)

    def _title(self) -> str:
        """The printout's first line, which says how the model in each row was chosen."""
        by = f"by {self.found.scale.name_of(self.criterion)}"
        if self.request.goal.criterion is not None:
            return f"The best model {by} in each of {counted(len(self), 'problem')}"
        shown = f"winner {by}" if self.found.scale.has_criteria else "largest"
        return f"Best subsets of {counted(len(self), 'problem')}, with each one's {shown}"

    def _shown(self) -> list[str]:
        """The printed columns of `table`. Penalised models have no criteria to show."""
        value = column_of(self.criterion)
        criteria = ["adj_r2", value] if self.found.scale.has_criteria else []
        return ["n", "size", "rss", *criteria, "status", "terms"]

    def _notes(self) -> list[str]:
        """A note on any problems that have models but no winner, as none has a finite criterion."""
        count = int(((self._winners < 0) & (self.found.reasons == "")).sum())
        name = self.found.scale.name_of(self.criterion)
        return [f"No model has a finite {name} in {counted(count, 'problem')}."] if count else []
