"""The models that a search kept, as a table: their statistics, bounds and winners."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gpusel.criteria import DEFAULT_CRITERION, Criterion, check_criterion, resolve, statistic
from gpusel.docstrings import documented
from gpusel.errors import InputError
from gpusel.inputs.design.design import Design
from gpusel.reduction.factor import Factor
from gpusel.results.tables import Field, gaps, lower_bounds, make_frame, model_columns, rss_shares
from gpusel.results.text import wording
from gpusel.results.text.printing import Printable
from gpusel.subsets.goal import Goal
from gpusel.subsets.models import Outcome, Status, ran_on
from gpusel.least_squares.problem import Problem
from gpusel.subsets.ranking import Keys, keys_of, rank_models

# The adjusted R² falls as the residual mean square rises, so they have the same winners.
_SAME_ORDER = {"rms", "adj_r2"}


@dataclass(frozen=True)
class GoalWithDefault(Goal):
    """The Goal of a stored search, from a version that had another default criterion."""

    default: Criterion = DEFAULT_CRITERION


@documented
@dataclass(frozen=True, repr=False, eq=False)
class KeptModels(Printable):
    """The numbers of a Selection."""

    design: Design
    factor: Factor
    problem: Problem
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
    def ran_on(self) -> str:
        """Where the search ran: "cpu", or "cpu and gpu"."""
        return ran_on(self.outcome.device_nodes)

    @property
    def n(self) -> int:
        """The number of rows used, without those of weight 0."""
        return int(self.problem.sample.n)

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
        default = goal.default if isinstance(goal, GoalWithDefault) else DEFAULT_CRITERION
        return resolve(default if goal.criterion is None else goal.criterion, self.problem.sample)

    @property
    def k(self) -> float:
        """The ridge parameter of the search."""
        return self.problem.k

    @property
    def ar1(self) -> float | None:
        """The errors' autocorrelation, as given or estimated; None without `ar1=`."""
        return self.factor.ar1

    def table_rows(self, rows: Any = slice(None)) -> dict[str, np.ndarray]:
        """Some rows of `table`, by slice or positions, as a dict of its columns.

        >>> columns = found.table_rows(slice(5))
        """
        outcome, problem = self.outcome, self.problem
        columns = model_columns(
            problem.terms,
            outcome.models.take(rows),
            outcome.rank[rows],
            self._bounds[rows],
            problem.sample,
            self.criterion if self.k == 0 else None,
            self._field,
        )
        if self.status != "optimal":
            gap = self.gap(rows)
            columns |= {"gap": gap, "proved": gap == 0}
        return columns

    def statistic(self, name: Criterion, rows: Any = slice(None)) -> np.ndarray:
        """The RSS, `r2` or a criterion of some rows of `table`, by default of all.

        Parameters
        ----------
        name
            "rss", "r2" or a criterion.

        >>> aic = found.statistic("aic")
        """
        return self._statistic_at(name, rss_shares(self.outcome.models.take(rows)), rows)

    def gap(self, rows: Any = slice(None)) -> np.ndarray:
        """By what share of its RSS a rival might still beat each of these rows of `table`.

        >>> gaps = found.gap()
        """
        return gaps(rss_shares(self.outcome.models.take(rows)), self._bounds[rows])

    def _statistic_at(self, name: Criterion, shares: np.ndarray, rows: Any) -> np.ndarray:
        rss = shares * self.problem.sample.tss
        if name == "rss":
            return rss
        wording.check_unpenalised(name, self.k)
        name = name if name == "r2" else check_criterion(name)
        return statistic(name, rss, self.outcome.models.size[rows], self.problem.sample)

    def _criterion(self, criterion: Criterion | None) -> Criterion:
        if criterion is None:
            return self.criterion
        return resolve(check_criterion(criterion), self.problem.sample)

    def _best_rows(self, criterion: Criterion, count: int) -> np.ndarray:
        """The rows of the table that a criterion puts first. At least one, or an error."""
        models, searched = self.outcome.models, self.criterion
        if self.goal.criterion is None:
            wording.check_unpenalised(criterion, self.k)
            keys = keys_of(models, criterion, self.problem.sample)
            # Only the leaders need sorting, and there may be a million models.
            reach = np.fmin(keys.value + keys.width, np.inf)  # which turns NaN into infinity
            place = min(count, len(reach)) - 1
            rows = np.flatnonzero(keys.value <= np.partition(reach, place)[place:][:1])
            if len(rows) > 1:
                keys = Keys(keys.value[rows], keys.width[rows])
                rows = rows[rank_models(models.take(rows), keys, np.zeros(len(rows)), count)[0]]
        elif criterion == searched or {criterion, searched} == _SAME_ORDER:
            rows = np.arange(min(count, len(models.size)))
        else:
            raise InputError(
                f"This search was by {searched!r}, so it does not know the winner by "
                f"{criterion!r}. Search again with criterion={criterion!r}, or use best_subsets, "
                "which serves every criterion."
            )
        if not len(rows):
            raise self._no_winner(criterion)
        return rows

    def _no_winner(self, criterion: Criterion) -> InputError:
        kept = len(self.outcome.rank)
        reason = wording.why_no_winner(criterion, self.problem.sample, kept)
        return InputError(f"{reason} {self.design.census.dropped}".rstrip())

    def _winner(self, name: Criterion) -> int | None:
        """The row that a criterion chooses, if it is one and this search knows."""
        try:
            return None if name in ("rss", "r2") else int(self._best_rows(name, 1)[0])
        except InputError:
            return None

    @cached_property
    def _field(self) -> Field | None:
        """The models among which `table` gives `delta` and `weight`, if it does."""
        if self.goal.within is None:
            return None
        return Field.of(self.outcome.models, self.problem.sample, self.criterion)

    @cached_property
    def _bounds(self) -> np.ndarray:
        outcome = self.outcome
        return lower_bounds(outcome.models, outcome.lower_bound, self.goal.criterion is None)

    @cached_property
    def _all_columns(self) -> dict[str, np.ndarray]:
        return self.table_rows()
