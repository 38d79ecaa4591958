"""The Selection: the models that a search kept."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpusel.criteria import (
    DEFAULT_CRITERION,
    Criterion,
    check_criterion,
    criterion_name,
    resolve,
    statistic,
)
from gpusel.docstrings import documented
from gpusel.errors import InputError, listed, whole_number
from gpusel.inputs.design.design import Design
from gpusel.reduction.factor import Factor
from gpusel.results.fit.fit import Fit
from gpusel.results.tables import (
    Field,
    column_of,
    gaps,
    lower_bounds,
    make_frame,
    model_columns,
    rss_shares,
)
from gpusel.results.text import wording
from gpusel.results.text.printing import (
    Pointer,
    Printable,
    TextTable,
    as_changes,
    counted,
    joined,
    most_rows,
    percent,
    restyled,
    rows_used,
    table_of,
)
from gpusel.rounding import EXACT_RSS
from gpusel.search.goal import Goal
from gpusel.search.models import Outcome, Status, ran_on
from gpusel.search.problem import Problem
from gpusel.search.ranking import Keys, keys_of, rank_models

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from gpusel.results.average.average import Average

# The adjusted R² falls as the residual mean square rises, so they have the same winners.
_SAME_ORDER = {"rms", "adj_r2"}


@documented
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

    @property
    def criterion(self) -> Criterion:
        """What `best()` chooses by: the search's criterion, or else the default for this data."""
        searched = self.goal.criterion
        return resolve(DEFAULT_CRITERION if searched is None else searched, self.problem.sample)

    @property
    def k(self) -> float:
        """The ridge parameter of the search."""
        return self.problem.k

    @property
    def ar1(self) -> float | None:
        """The errors' autocorrelation, as given or estimated; None without `ar1=`."""
        return self.factor.ar1

    @property
    def title(self) -> str:
        what = "Best subsets" if self.status == "optimal" else "Subsets found"
        by = "" if self.goal.criterion is None else f" by {criterion_name(self.criterion)}"
        return f"{what} for {self.design.responses[0]}{by}: {self._extent()}"

    @property
    def notes(self) -> list[str]:
        notes = [
            f"Status: {wording.guarantee(self.status, self.goal.tolerance)}.",
            *self.data_notes,
        ]
        if self.goal.within is not None:
            near = f"within {self.goal.within:g} of the winner"
            notes.append(
                f"No other model is {near}."
                if self.status == "optimal"
                else f"More models may be {near}, and they would change the weights."
            )
        if self._has_open_sizes:
            sizes = self.outcome.models.size
            total, unproved = len(np.unique(sizes)), len(np.unique(sizes[self.gap() > 0]))
            notes.append(f"Proved sizes: {total - unproved} of {total}.")
        notes += wording.correlation_notes(self.factor.correlation)
        if self.design.backend.name == "cupy":
            notes.append(f"The search ran on: {self.ran_on}.")
        if self.aliased:
            names = listed(self.aliased)
            notes.append(f"Aliased (constant, or dependent on earlier terms): {names}.")
        if self.k > 0:
            return [*notes, wording.penalty_note(self.k)]
        try:
            best = self.best()
        except InputError as error:
            return [*notes, str(error)]
        name = criterion_name(self.criterion)
        notes.append(f"Of these, {name} chooses size {best.size}: {joined(best.terms)}.")
        notes += ["This model fits exactly."] * best.exact
        return notes + [wording.size_limit_note(best.size)] * bool(best.at_max_size)

    def model(self, size: int, rank: int | None = None) -> Fit:
        """One of the table's models, with all that `lm` would tell of it.

        Parameters
        ----------
        size
            Its number of coefficients, without the intercept.
        rank
            Its `rank` in the table. By default, the best model of this size that was kept.

        >>> found.model(2, rank=2).terms
        ('hp', 'wt')
        """
        size, sizes = whole_number("size", size, 0), self.outcome.models.size
        rank = None if rank is None else whole_number("rank", rank, 1)
        rows = np.flatnonzero(sizes == size)
        if not len(rows):
            raise InputError(
                f"This search kept no model of size {size}. Its sizes are "
                f"{listed(np.unique(sizes).tolist(), most=30) or 'none'}; a size counts the "
                "coefficients without the intercept."
            )
        ranks = self.outcome.rank[rows]
        if rank is not None and not len(rows := rows[ranks == rank]):
            kept = f"this search kept {len(ranks)} model(s) of size {size}"
            raise InputError(
                f"rank={rank} is too large: {kept}. If there are more, a larger nbest keeps them."
                if self.goal.criterion is None
                else f"No model of size {size} has rank={rank}. A search by one criterion ranks "
                f"all sizes together, and this size has the ranks {listed(ranks.tolist())}."
            )
        return Fit(self, int(rows[0]))

    def best(self, criterion: Criterion | None = None) -> Fit:
        """The winner by a criterion.

        Parameters
        ----------
        criterion
            A name or a number, as for `best_model`. By default, this selection's `criterion`.

        >>> found.best("aic").terms
        ('wt', 'qsec', 'am')
        """
        criterion = self._criterion(criterion)
        return Fit(self, int(self._best_rows(criterion, 1)[0]), criterion)

    def average(
        self,
        criterion: Criterion | None = None,
        *,
        g: float | None = None,
        model_prior: Any = "uniform",
    ) -> "Average":
        """Average the models that `within` listed, each by its `weight` times its prior.

        Parameters
        ----------
        criterion
            Weigh the same models by another information criterion, a number or "g".
        g
            Zellner's g, as in `gpusel.average`.
        model_prior
            "uniform", "beta-binomial" or the terms' prior probabilities, likewise.

        >>> mean = gpusel.best_model("mpg ~ .", cars, within=2).selection.average()
        """
        from gpusel.results.average.making import average_of_table
        from gpusel.results.average.priors import check_weighing, make_prior

        if self.goal.within is None:
            raise InputError(
                "This search kept only its winners. gpusel.average weighs all the models, and "
                "best_model(within=...) lists the nearly best for this method."
            )
        if self.status != "optimal":
            raise InputError(
                "The search was stopped before its list was complete, so there is no average. "
                "Let it finish, or give a smaller within."
            )
        own = criterion is None and g is None
        criterion = resolve(
            check_weighing(self.criterion if own else criterion, g), self.problem.sample
        )
        if criterion != "g" and not np.isfinite(self.statistic(criterion).clip(0.0)).any():
            raise self._no_winner(criterion)
        return average_of_table(
            self, criterion, make_prior(self.problem, criterion, g, model_prior)
        )

    def plot(
        self,
        kind: Criterion | None = None,
        ax: "Axes | None" = None,
        *,
        criterion: Criterion | None = None,
        top: int | None = None,
    ) -> "Axes":
        """Draw a statistic against size, or the map of which terms are in which model.

        Parameters
        ----------
        kind
            A criterion, `"rss"`, `"r2"` or `"terms"`. By default, this selection's `criterion`.
        criterion
            For `"terms"`: show this criterion's leading models in order.
        top
            How many of those to show; 20 by default.

        >>> ax = found.plot("cp")
        """
        from gpusel.results.plots.selection import KINDS

        kind = "rss" if kind is None and self.k > 0 else kind
        if isinstance(kind, str) and (kind := kind.lower()) not in (*KINDS, DEFAULT_CRITERION):
            raise InputError(f"Unknown plot {kind!r}. Use one of {listed(KINDS, len(KINDS))}.")
        if not len(self.outcome.rank):
            raise self._no_winner("bicc")
        if kind == "terms":
            return self._plot_terms(ax, criterion, 20 if top is None else top)
        if criterion is not None or top is not None:
            raise InputError("criterion and top belong to the plot 'terms'.")
        return self._plot_curve(ax, kind if kind in ("rss", "r2") else self._criterion(kind))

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

    @property
    def _has_open_sizes(self) -> bool:
        return self.status not in ("optimal", "heuristic") and self.goal.criterion is None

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

    def _plot_curve(self, ax: "Axes | None", name: Criterion) -> "Axes":
        from gpusel.results.plots.selection import plot_curve

        models, values = self.outcome.models, self.statistic(name)
        if name not in ("rss", "r2") and not (values < np.inf).any():
            raise self._no_winner(name)
        table = {"x": models.size + (self.design.intercept and name == "cp"), "value": values}
        if self._has_open_sizes:
            for end, shares in (("found", rss_shares(models)), ("bound", self._bounds)):
                table[end] = self._statistic_at(name, shares.clip(EXACT_RSS), slice(None))
        by_size, proved = self.goal.criterion is None, self.status == "optimal"
        ax = plot_curve(ax, table, name, self._winner(name), by_size, proved)
        if self.k > 0:
            ax.set_ylabel("Penalised RSS")
        return ax

    def _plot_terms(self, ax: "Axes | None", criterion: Criterion | None, top: int) -> "Axes":
        from gpusel.results.plots.selection import MOST_MAPPED_MODELS, plot_terms

        models, terms = self.outcome.models, self.problem.terms
        by_size = criterion is None and self.goal.criterion is None
        criterion, rows = self._criterion(criterion), np.arange(len(models.size))
        if not by_size:
            rows = self._best_rows(criterion, whole_number("top", top, 1))
        elif len(rows) > MOST_MAPPED_MODELS:
            rows = np.flatnonzero(self.outcome.rank == 1)
        named = [t for t in range(len(terms)) if t != terms.constant]
        names = [", ".join(terms.names([t])) for t in named]
        sizes, chosen = models.size[rows] if by_size else None, rows == self._winner(criterion)
        return plot_terms(ax, models.members[rows][:, named], names, sizes, criterion, chosen)

    def _extent(self) -> str:
        candidates = counted(len(self.candidates), "candidate term")
        return f"{candidates}, {rows_used(self.n, self.n_dropped)}"

    def _parts(self) -> Iterator[str | TextTable]:
        yield self.title
        count, most = len(self.outcome.rank), most_rows()
        crowded = count > most and self.goal.criterion is None
        rows = (np.flatnonzero(self.outcome.rank == 1) if crowded else np.arange(count))[:most]
        columns = self.table_rows(rows)
        columns["terms"] = np.array(as_changes(columns["terms"]), dtype=object)
        ranks = ["rank"] if (columns["rank"] > 1).any() else []
        if self.status in ("optimal", "heuristic"):
            middle = ["adj_r2"] if np.isnan(self.problem.sample.sigma2) else ["adj_r2", "cp"]
        else:
            middle = ["rss_lower_bound", "gap", "proved"]
        last = [column_of(self.criterion), "delta", "weight", "terms"]
        if self.goal.within is not None and self.status == "optimal":
            middle = []
        shown = dict.fromkeys(["size", *ranks, "rss", *middle, *last])
        table = table_of({n: columns[n] for n in shown if n in columns}, digits=5)
        yield restyled(table, columns, gap=percent)
        if len(rows) < count:
            yield Pointer(f"`table` has all {count:,} models.")
        yield from self.notes


def make_selection(
    design: Design, factor: Factor, problem: Problem, goal: Goal, outcome: Outcome
) -> Selection:
    """Nothing is computed until it is asked for."""
    return Selection(design, factor, problem, goal, outcome)
