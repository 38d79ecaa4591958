"""The Selection: a search's models as fits, averages, plots and text."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gpusel.criteria import DEFAULT_CRITERION, Criterion, criterion_name, resolve
from gpusel.docstrings import documented
from gpusel.errors import InputError, listed, whole_number
from gpusel.results.linear.fit import Fit
from gpusel.results.subsets.kept import KeptModels
from gpusel.results.tables import column_of, rss_shares
from gpusel.results.text import wording
from gpusel.results.text.printing import (
    Pointer,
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

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from gpusel.results.average.average import Average


@documented
@dataclass(frozen=True, repr=False, eq=False)
class Selection(KeptModels):
    """The best models of each size or, after a search by one criterion, the best overall."""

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
        from gpusel.results.average.priors import make_prior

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
        criterion = self._weighing(criterion, g)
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

    def _weighing(self, criterion: Criterion | None, g: float | None) -> Criterion:
        """What an average weighs the models by. Without either, this selection's `criterion`."""
        from gpusel.results.average.priors import check_weighing

        if criterion is None and g is None:
            criterion = self.criterion
        return resolve(check_weighing(criterion, g), self.problem.sample)

    @property
    def _has_open_sizes(self) -> bool:
        return self.status not in ("optimal", "heuristic") and self.goal.criterion is None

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
