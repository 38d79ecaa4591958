"""The Selection: the models that a search kept."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpusel.criteria import Criterion, check_criterion, statistic, statistics
from gpusel.errors import InputError, listed, whole_number
from gpusel.inputs.design import Design
from gpusel.reduction.factor import Factor
from gpusel.results import wording
from gpusel.results.fit import Fit
from gpusel.results.printing import (
    Printable,
    Table,
    as_changes,
    most_rows,
    percent,
    restyled,
    table_of,
)
from gpusel.results.tables import make_frame, term_names
from gpusel.rounding import tie_width
from gpusel.search.goal import Goal
from gpusel.search.models import Outcome, Status, ran_on
from gpusel.search.problem import Problem
from gpusel.search.ranking import Keys, keys_of, rank_models

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DEFAULT_CRITERION = "bicc"
# The adjusted R² falls as the residual mean square rises, so they have the same winners.
_SAME_ORDER = {"rms", "adj_r2"}


@dataclass(frozen=True, repr=False, eq=False)
class Selection(Printable):
    """The best models of each size or, after a search by one criterion, the best overall."""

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

    def model(self, size: int, rank: int = 1) -> Fit:
        """The best model of a size or, with `rank`, a runner-up."""
        size, rank = whole_number("size", size, 0), whole_number("rank", rank, 1)
        sizes = self.outcome.models.size
        rows = np.flatnonzero(sizes == size)
        if not len(rows):
            raise InputError(
                f"This search kept no model of size {size}. Its sizes are "
                f"{listed(np.unique(sizes).tolist(), most=30) or 'none'}; a size counts the "
                "coefficients without the intercept."
            )
        if rank > len(rows):
            raise InputError(
                f"rank={rank} is too large: this search kept {len(rows)} model(s) of size {size}. "
                "If there are more, a larger nbest keeps them."
            )
        return Fit(self, int(rows[rank - 1]))

    def best(self, criterion: Criterion | None = None) -> Fit:
        """The winner by a criterion: by default that of the search, or else `bicc`."""
        criterion = self._criterion(criterion)
        return Fit(self, int(self._best_rows(criterion, 1)[0]), criterion)

    def plot(
        self, kind: Criterion | None = None, ax: "Axes | None" = None, **options: Any
    ) -> "Axes":
        """Draw a criterion, `"rss"` or `"r2"` against size, or the map of `"terms"`."""
        from gpusel.results.selection_plots import plot_selection

        return plot_selection(self, kind, ax, **options)

    def _criterion(self, criterion: Criterion | None) -> Criterion:
        if criterion is not None:
            return check_criterion(criterion)
        return DEFAULT_CRITERION if self.goal.criterion is None else self.goal.criterion

    def _best_rows(self, criterion: Criterion, count: int) -> np.ndarray:
        """The rows of the table that a criterion puts first. At least one, or an error."""
        models, searched = self.outcome.models, self.goal.criterion
        if searched is None:
            self._check_unpenalised(criterion)
            keys = keys_of(models, criterion, self.problem.sample)
            # Only the leaders need sorting, and there may be a million models.
            reach = np.nan_to_num(keys.value + keys.width, nan=np.inf)
            place = min(count, len(reach)) - 1
            rows = np.flatnonzero(keys.value <= np.partition(reach, place)[place:][:1])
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
            raise InputError(wording.why_no_winner(self, criterion))
        return rows

    def _check_unpenalised(self, name: Criterion) -> None:
        if self.problem.k > 0:
            raise InputError(
                f"{name!r} is not defined for a search with k > 0, whose RSS is penalised. "
                "Each model(size) has only coefficients, predictions and residuals. For more, "
                "search with k=0."
            )

    def _statistic(self, name: Criterion, rows: Any = slice(None)) -> np.ndarray:
        """The RSS, `r2` or a criterion of some rows."""
        models, sample = self.outcome.models, self.problem.sample
        rss = self._shares[rows] * sample.tss
        if name == "rss":
            return rss
        self._check_unpenalised(name)
        return statistic(name, rss, models.size[rows], sample)

    @cached_property
    def _shares(self) -> np.ndarray:
        """Each RSS over the total sum of squares. That of the model of no terms is exactly 1."""
        return np.where(self.outcome.models.size == 0, 1.0, self.outcome.models.rss)

    @cached_property
    def _bounds(self) -> np.ndarray:
        """Their lower bounds. The model of no terms has rivals only under a criterion."""
        models, bounds = self.outcome.models, self.outcome.lower_bound
        alone = (models.size == 0) & (self.goal.criterion is None)
        return np.where(alone | (bounds >= models.rss), self._shares, bounds)

    def _gap(self, rows: Any) -> np.ndarray:
        """By what share of its RSS a rival might still beat each model."""
        rss, bound = self._shares[rows], self._bounds[rows]
        excess = np.where(rss <= bound + tie_width(bound), 0.0, rss - bound)
        return excess / np.where(rss > 0, rss, 1.0)

    def _columns(self, rows: Any) -> dict[str, np.ndarray]:
        """Some rows of the table, by slice or positions. A subclass adds its columns here."""
        models, sample = self.outcome.models.take(rows), self.problem.sample
        size, rss = models.size.astype(np.int64), self._shares[rows] * sample.tss
        columns = {
            "size": size,
            "rank": self.outcome.rank[rows].astype(np.int64),
            "terms": term_names(self.problem.terms, models.members),
            "q": size + sample.intercept,
            "rss": rss,
        }
        if self.problem.k == 0:
            columns |= statistics(rss, size, sample)
            if isinstance(self.goal.criterion, float):
                columns["criterion"] = statistic(self.goal.criterion, rss, size, sample)
        columns["rss_lower_bound"] = self._bounds[rows] * sample.tss
        if self.status != "optimal":
            gap = self._gap(rows)
            columns |= {"gap": gap, "proved": gap == 0}
        return columns

    @cached_property
    def _all_columns(self) -> dict[str, np.ndarray]:
        return self._columns(slice(None))

    def _title(self) -> str:
        return wording.selection_title(self)

    def _parts(self) -> Iterator[str | Table]:
        yield self._title()
        count, most = len(self.outcome.rank), most_rows()
        crowded = count > most and self.goal.criterion is None
        rows = (np.flatnonzero(self.outcome.rank == 1) if crowded else np.arange(count))[:most]
        columns = self._columns(rows)
        columns["terms"] = np.array(as_changes(columns["terms"]), dtype=object)
        criterion = self._criterion(None)
        criterion_column = criterion if isinstance(criterion, str) else "criterion"
        ranks = ["rank"] if (columns["rank"] > 1).any() else []
        if self.status in ("optimal", "heuristic"):
            middle = ["adj_r2"] if np.isnan(self.problem.sample.sigma2) else ["adj_r2", "cp"]
        else:
            middle = ["rss_lower_bound", "gap", "proved"]
        shown = dict.fromkeys(["size", *ranks, "rss", *middle, criterion_column, "terms"])
        table = table_of({n: columns[n] for n in shown if n in columns}, digits=5)
        yield restyled(table, columns, gap=percent)
        if len(rows) < count:
            yield f"`table` has all {count:,} models."
        yield from wording.selection_notes(self)


def make_selection(
    design: Design, factor: Factor, problem: Problem, goal: Goal, outcome: Outcome
) -> Selection:
    """Nothing is computed until it is asked for."""
    return Selection(design, factor, problem, goal, outcome)
