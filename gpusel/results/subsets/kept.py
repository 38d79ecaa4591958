"""The models that a search kept, as a table: their statistics, bounds and winners."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from gpusel.advice import keyword
from gpusel.criteria import DEFAULT_CRITERION, Criterion, check_criterion
from gpusel.docstrings import documented
from gpusel.errors import InputError
from gpusel.inputs.design.design import Design
from gpusel.reduction.factor import Factor
from gpusel.results.tables import (
    Field,
    column_of,
    gaps,
    loss_shares,
    lower_bounds,
    make_frame,
    model_columns,
)
from gpusel.results.text import wording
from gpusel.results.text.printing import Printable
from gpusel.subsets.goal import Goal
from gpusel.subsets.models import Outcome, Status, ran_on
from gpusel.subsets.problem import Problem
from gpusel.subsets.ranking import Keys, keys_of, rank_models

ProblemT = TypeVar("ProblemT", bound=Problem)
TableRows = Any
"""Some rows of a table: a slice, an array of positions, or one position for a single value."""

# The adjusted R² falls as the residual mean square rises, so they have the same winners.
_SAME_ORDER = {"rms", "adj_r2"}


@dataclass(frozen=True)
class GoalWithDefault(Goal):
    """The Goal of a stored search, from a version that had another default criterion."""

    default: Criterion = DEFAULT_CRITERION


@dataclass(frozen=True)
class GivenModel(Goal):
    """The Goal of `gpusel.fit`, which searches nothing. Its one model has all the terms."""


@documented
@dataclass(frozen=True, repr=False, eq=False)
class KeptModels(Printable, Generic[ProblemT]):
    """The numbers of a Selection."""

    design: Design
    factor: Factor
    problem: ProblemT
    goal: Goal
    outcome: Outcome

    @property
    def table(self) -> pd.DataFrame:
        """One row per model. Each call gives a new frame, which is the caller's to change."""
        return make_frame(self._all_columns)

    @property
    def status(self) -> Status:
        """Only "optimal" says that every model is proved to hold its place."""
        return self.outcome.status

    @property
    def is_given(self) -> bool:
        """Whether its one model was given to `gpusel.fit`, so that there was no search."""
        return isinstance(self.goal, GivenModel)

    @property
    def ran_on(self) -> str:
        """Where the search ran: "cpu", or "cpu and gpu"."""
        return ran_on(self.outcome.device_nodes)

    @property
    def n(self) -> int:
        """The number of rows used, without those of weight 0."""
        return int(self.problem.scale.n)

    @property
    def n_dropped(self) -> int:
        """The number of rows left out because they were incomplete."""
        return self.design.n_dropped

    @property
    def aliased(self) -> tuple[str, ...]:
        """The terms that are constant, or add nothing to those before them."""
        return self.problem.terms.names(self.problem.aliased)

    @property
    def candidates(self) -> tuple[str, ...]:
        """The terms that were offered."""
        return self.problem.terms.names(range(len(self.problem.terms)))

    @property
    def criterion(self) -> Criterion:
        """What `best()` chooses by: the search's criterion, or else the default for this data."""
        goal = self.goal
        criterion = goal.criterion
        if criterion is None:
            criterion = goal.default if isinstance(goal, GoalWithDefault) else DEFAULT_CRITERION
        return self.problem.scale.resolve(criterion)

    def is_at_max_size(self, size: int) -> bool:
        """Whether `max_size` kept out every model that is larger than this size.

        Parameters
        ----------
        size
            A number of coefficients, without the intercept.

        >>> found.is_at_max_size(1)
        False
        """
        return bool(size == self.goal.max_size and size < self.problem.full_size)

    def table_rows(self, rows: TableRows = slice(None)) -> dict[str, np.ndarray]:
        """Some rows of `table`, by slice or positions, as a dict of its columns.

        >>> columns = found.table_rows(slice(5))
        """
        columns = model_columns(
            self.problem.terms,
            self.outcome.models.take(rows),
            self.outcome.rank[rows],
            self._bounds[rows],
            self.problem.scale,
            self.criterion,
            self._field,
        )
        if self.status != "optimal":
            gap = self.gap(rows)
            columns |= {"gap": gap, "proved": gap == 0}
        return columns

    def statistic(self, name: Criterion, rows: TableRows = slice(None)) -> np.ndarray:
        """The loss, `r2` or a criterion of some rows of `table`, by default of all.

        Parameters
        ----------
        name
            "rss", "r2" or a criterion.

        >>> aic = found.statistic("aic")
        """
        shares = loss_shares(self.outcome.models.take(rows))
        return self._statistic_at(name, shares, rows)

    def gap(self, rows: TableRows = slice(None)) -> np.ndarray:
        """By what share of its loss a rival might still beat each of these rows of `table`.

        >>> gaps = found.gap()
        """
        shares = loss_shares(self.outcome.models.take(rows))
        gap = gaps(shares, self._bounds[rows], self.problem.scale)
        if self.goal.criterion is None or self.status in ("optimal", "tolerance"):
            return gap
        # An exact fit meets any bound on its loss, but a smaller one would still beat it.
        return np.where(shares > self.problem.scale.exact_share, gap, 1.0)

    def _statistic_at(self, name: Criterion, shares: np.ndarray, rows: TableRows) -> np.ndarray:
        """The statistic `name` of some rows of the table, if their losses were these shares.

        A plot uses that to turn the bounds on the losses into bounds on a criterion.
        """
        scale = self.problem.scale
        if name not in scale.measures and name not in scale.columns and scale.has_criteria:
            name = check_criterion(name)
        return scale.statistic(name, shares * scale.null_loss, self.outcome.models.size[rows])

    def _criterion(self, criterion: Criterion | None) -> Criterion:
        """The criterion that a caller means, by default this selection's."""
        if criterion is None:
            return self.criterion
        return self.problem.scale.resolve(check_criterion(criterion))

    def _statistic_name(self, name: Criterion | None) -> Criterion:
        """The statistic that a caller means: a measure such as "rss", or else a criterion."""
        if isinstance(name, str) and name in self.problem.scale.measures:
            return name
        return self._criterion(name)

    def _best_rows(self, criterion: Criterion, count: int) -> np.ndarray:
        """The first `count` rows of the table by a criterion, best first.

        It raises if no model has a finite value, or if the search was by another criterion and so
        may have missed the winners.
        """
        searched = self.criterion
        if self.goal.criterion is None:
            rows = self._leaders(criterion, count)
        elif criterion == searched or {criterion, searched} == _SAME_ORDER:
            # The table is in the order of that criterion already.
            rows = np.arange(min(count, len(self.outcome.rank)))
        else:
            raise InputError(
                f"This search was by {searched!r}, so it does not know the winner by "
                f"{criterion!r}. Search again with "
                + keyword("criterion", criterion)
                + ", or use best_subsets, which serves every criterion."
            )
        if not len(rows):
            raise self._no_winner(criterion)
        return rows

    def _leaders(self, criterion: Criterion, count: int) -> np.ndarray:
        """The first `count` rows by a criterion, in a table that is ordered by size."""
        models = self.outcome.models
        keys = keys_of(models, criterion, self.problem.scale)
        if not len(keys.value):
            return np.zeros(0, dtype=np.intp)
        # There may be a million models, so only those are sorted that beat or tie the last leader.
        tie_ends = np.fmin(keys.value + keys.width, np.inf)  # which turns NaN into infinity
        # Keys within `width` of each other tie. No model beyond the count-th of those ends can
        # lead.
        last = min(count, len(tie_ends)) - 1
        worst_needed = np.partition(tie_ends, last)[last]
        rows = np.flatnonzero(keys.value <= worst_needed)
        if len(rows) <= 1:
            return rows
        keys = Keys(keys.value[rows], keys.width[rows])
        one_contest = np.zeros(len(rows))
        order, _ = rank_models(models.take(rows), keys, one_contest, count)
        return rows[order]

    def _ranking_columns(self, criterion: Criterion, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The columns that `coefficients` puts after the coefficients, for some rows of `table`.

        As in MuMIn, they are the number of parameters `df`, the log-likelihood, the criterion, and
        its `delta` and `weight`.
        """
        scale = self.problem.scale
        models = self.outcome.models.take(rows)
        columns = {"df": models.size.astype(np.int64) + scale.intercept + scale.other_parameters}
        log_likelihood = self._log_likelihood(rows)
        if log_likelihood is not None:
            columns["log_likelihood"] = log_likelihood
        columns[column_of(criterion)] = self.statistic(criterion, rows)
        if criterion not in _SAME_ORDER:  # which give no weights
            field = Field.of(self.outcome.models, scale, criterion)
            columns |= field.columns(models, scale, criterion)
        return columns

    def _log_likelihood(self, rows: np.ndarray) -> np.ndarray | None:
        """The log-likelihood of some rows of `table`, or None if this kind of model has none."""
        return None

    def _no_winner(self, criterion: Criterion) -> InputError:
        """The error that says why a criterion chooses no model, and which rows were dropped."""
        kept = len(self.outcome.rank)
        reason = wording.why_no_winner(criterion, self.problem.scale, kept)
        dropped = self.design.census.dropped
        return InputError(f"{reason} {dropped}".rstrip(), names_gaps=bool(dropped))

    def _winner(self, name: Criterion) -> int | None:
        """The row that the criterion `name` chooses, for a plot to mark.

        It is None if `name` is a mere measure such as the RSS, or if this search does not know the
        winner.
        """
        if name in self.problem.scale.measures:
            return None
        try:
            return int(self._best_rows(name, 1)[0])
        except InputError:
            return None

    @cached_property
    def _field(self) -> Field | None:
        """The models among which `table` gives `delta` and `weight`, if it does."""
        if self.goal.within is None:
            return None
        return Field.of(self.outcome.models, self.problem.scale, self.criterion)

    @cached_property
    def _bounds(self) -> np.ndarray:
        """For each row of the table, a lower bound on the share of the loss at its place."""
        outcome = self.outcome
        return lower_bounds(
            outcome.models, outcome.lower_bound, by_size=self.goal.criterion is None
        )

    @cached_property
    def _all_columns(self) -> dict[str, np.ndarray]:
        """The columns of the whole `table`, which are computed only once."""
        return self.table_rows()
