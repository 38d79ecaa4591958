"""The result of a batch of searches."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gpusel.backend import Array
from gpusel.batch.result import Batch
from gpusel.batch.search import Found, Request, problems_per_piece
from gpusel.criteria import Criterion
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.terms import Terms
from gpusel.least_squares.problem import make_problem
from gpusel.least_squares.stack.problems import map_scale
from gpusel.reduction.factor import Factor
from gpusel.reduction.solutions import rank_lengths, solve_models
from gpusel.results.linear.fit import Fit
from gpusel.results.linear_subsets.selection import LinearSelection
from gpusel.results.tables import (
    coefficient_labels,
    column_of,
    distinct_rows,
    lower_bounds,
    make_frame,
    model_columns,
)
from gpusel.results.text import wording
from gpusel.results.text.printing import counted
from gpusel.subsets import ranking
from gpusel.subsets.models import Status, ran_on


def chosen_columns(terms: Terms, members: np.ndarray) -> tuple[list[int], np.ndarray]:
    """The design's columns in the order of the terms, and which of them each model holds."""
    widths = [len(term.columns) for term in terms.items]
    return terms.columns(range(len(terms))), np.repeat(members, widths, axis=1)


@dataclass(frozen=True, repr=False, eq=False)
class SearchBatch(Batch):
    """`batch[key]` is a Fit after `best_model`, and a Selection after `best_subsets`."""

    request: Request
    found: Found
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
        problem = np.argsort(self.places)[self.found.outcome.owner]
        rows = np.argsort(problem, kind="stable")
        return make_frame(self._of_models(rows), self.index[problem[rows]])

    @property
    def coef(self) -> pd.DataFrame:
        """Each problem's coefficients as its Fit has them, and 0 for the columns that it lacks."""
        terms = self.request.terms
        if terms.constant is None:
            return super().coef
        coef, (constant,) = self._coefficients(), terms.items[terms.constant].columns
        owners = {column: t for t, term in enumerate(terms.items) for column in term.columns}
        winners, members = self._winners[self.places], self.found.outcome.models.members
        waiting = np.flatnonzero(winners >= 0)
        waiting = waiting[members[winners[waiting], terms.constant]]
        # Without an intercept, each level of a model's first factor has its own coefficient.
        names = [name for name, _ in terms.first_levels]
        firsts = np.outer(np.where(winners >= 0, 0.0, np.nan), np.ones(len(names)))
        for j, (_, own) in enumerate(terms.first_levels):
            plain = members[winners[waiting], owners[own[0]]] & ~np.isnan(coef[waiting]).any(axis=1)
            rows, waiting = waiting[plain], waiting[~plain]
            firsts[rows, j], coef[rows, constant] = coef[rows, constant], 0.0
            coef[np.ix_(rows, own)] += firsts[rows, j, None]
        for row in waiting.tolist():  # empty levels and aliased cells are left to the Fit
            fit, coef[row] = self._winning_fit(row), 0.0
            for column, (name, value) in zip(fit.design_columns, fit.coef.items(), strict=True):
                if column == constant and name != wording.BASELINE:
                    firsts[row, names.index(name)] = value
                else:
                    coef[row, column] = value
        labels, places = np.array(terms.column_names, object), [c[0] for _, c in terms.first_levels]
        labels[constant] = wording.BASELINE
        labels = np.insert(labels, places, names).tolist()
        table = pd.DataFrame(np.insert(coef, places, firsts, axis=1), self.index, labels)
        used = np.nan_to_num(coef[:, constant]).any()
        return table if used else table.drop(columns=wording.BASELINE)

    def _winning_fit(self, problem: int) -> Fit:
        result, place = self._at(problem), self.places[problem]
        if isinstance(result, Fit):
            return result
        first = np.searchsorted(self.found.outcome.owner, place)
        return result.at(int(self._winners[place] - first))

    @cached_property
    def _reasons(self) -> np.ndarray:
        return self.found.reasons[self.places]

    @cached_property
    def _winners(self) -> np.ndarray:
        """For each place, its winner among the models, or -1."""
        outcome, winners = self.found.outcome, np.full(len(self), -1)
        rows = np.flatnonzero(outcome.rank == 1)
        if not self.found.scale.has_criteria:  # then the largest model stands for all
            rows = rows[np.diff(outcome.owner[rows], append=-1) != 0]
        elif self.request.goal.criterion is None and len(rows):
            models, owner = outcome.models.take(rows), outcome.owner[rows]
            sample = map_scale(lambda values: values[owner], self.found.scale)
            rows = rows[ranking.winners(models, sample, 1, self.criterion, owner)[0]]
        winners[outcome.owner[rows]] = rows
        return winners

    def _of_models(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        outcome, request = self.found.outcome, self.request
        models, owner = outcome.models.take(rows), outcome.owner[rows]
        columns = model_columns(
            request.terms,
            models,
            outcome.rank[rows],
            lower_bounds(models, outcome.lower_bound[rows], request.goal.criterion is None),
            map_scale(lambda values: values[owner], self.found.scale),
            self.criterion,
        )
        del columns["q"]
        return columns

    def _columns(self) -> dict[str, np.ndarray]:
        winners = self._winners[self.places]
        held = winners >= 0
        columns = self._of_models(winners[held])
        del columns["rank"]
        for name, values in () if held.all() else columns.items():
            columns[name] = np.full(len(self), None if name == "terms" else np.nan)
            columns[name][held] = values
        status = self.found.outcome.status[self.places].astype(object, copy=False)
        return {**columns, "status": status, "n": self.found.scale.n[self.places]}

    def _result(self, place: int, design: Design, factor: Factor) -> Any:
        request, outcome = self.request, self.found.outcome.outcome(place)
        problem = make_problem(factor, request.terms, k=request.k, sigma2=request.sigma2)
        selection = LinearSelection(design, factor, problem, request.goal, outcome)
        return selection if request.goal.criterion is None else selection.best()

    def _coefficients(self) -> np.ndarray:
        """0 for a column that a model lacks, and NaN for one that is aliased within it."""
        coef = np.full((len(self), len(self._labels())), np.nan)
        for stack, first in zip(self.stacks, self._firsts, strict=False):
            places = np.flatnonzero(self._winners[first : first + stack.residual.size] >= 0)
            step = max(problems_per_piece(stack, self.request) // 4, 1)
            columns = stack.standard_root() * (lengths := rank_lengths(stack, self.request.k))
            for start in range(0, len(places), step):
                some = places[start : start + step]
                coef[first + some] = self._fit(stack, columns, lengths[:, 0], some, first + some)
        return coef[self.places]

    def _fit(
        self,
        stack: Factor,
        columns: Array,
        lengths: Array,
        places: np.ndarray,
        overall: np.ndarray,
    ) -> np.ndarray:
        backend, xp, rows = stack.backend, stack.backend.xp, self._winners[overall]
        layer, response = np.divmod(places, stack.residual.shape[1])
        order, chosen = chosen_columns(self.request.terms, self.found.outcome.models.members[rows])
        used, owner = np.unique(layer, return_inverse=True)
        columns, scale = columns[used][..., order], stack.y_length[layer, response, None]
        responses = stack.qty[layer, :, response] / scale
        slopes = xp.zeros((len(rows), stack.p))
        slopes[:, order] = solve_models(columns, owner, responses, chosen, self.request.k, backend)
        slopes *= scale
        slopes /= xp.where(stack.x_length > 0, stack.x_length, 1.0)[layer] / lengths[layer]
        at_means = xp.nansum(slopes * stack.x_mean[layer], axis=1)
        intercept = stack.y_mean[layer, response] - at_means
        coef = backend.to_host(xp.concatenate([intercept[:, None], slopes], axis=1))
        if stack.intercept and self.problems.shift_of(0) is not None:
            numbers = np.argsort(self.places)[overall]
            models, model = distinct_rows(chosen)
            same = np.split(np.argsort(model), np.cumsum(np.bincount(model))[:-1])
            for held, problems in zip(models, same, strict=True):
                own = np.array(order, dtype=np.intp)[held]
                cells = np.ix_(problems, np.r_[0, own + 1])
                shift: Any = self.problems.shift_of(numbers[problems])
                aliased = np.isnan(coef[cells])
                coef[cells] = shift.restore(own.tolist(), coef[cells].T).T
                # Only a Fit knows which columns stand in for an aliased parent.
                for i in problems[(aliased > np.isnan(coef[cells])).any(axis=1)]:
                    found = self._at(numbers[i])
                    fit = getattr(found, "selection", found).best(self.criterion)
                    coef[i, np.r_[0, fit.design_columns + 1]] = fit.coef
        return coef if stack.intercept else coef[:, 1:]

    def _labels(self) -> pd.Index:
        return coefficient_labels(self.request.terms.column_names, self.problems.design.intercept)

    def _title(self) -> str:
        by = f"by {self.found.scale.name_of(self.criterion)}"
        if self.request.goal.criterion is not None:
            return f"The best model {by} in each of {counted(len(self), 'problem')}"
        shown = f"winner {by}" if self.found.scale.has_criteria else "largest"
        return f"Best subsets of {counted(len(self), 'problem')}, with each one's {shown}"

    def _shown(self) -> list[str]:
        value = column_of(self.criterion)
        criteria = ["adj_r2", value] if self.found.scale.has_criteria else []
        return ["n", "size", "rss", *criteria, "status", "terms"]

    def _notes(self) -> list[str]:
        count = int(((self._winners < 0) & (self.found.reasons == "")).sum())
        name = self.found.scale.name_of(self.criterion)
        return [f"No model has a finite {name} in {counted(count, 'problem')}."] if count else []
