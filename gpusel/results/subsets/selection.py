"""The Selection: a search's models as fits, plots and text, whatever their kind."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
import pandas as pd

from gpusel.advice import keyword, public_function
from gpusel.criteria import DEFAULT_CRITERION, NAMES, Criterion
from gpusel.docstrings import documented
from gpusel.errors import InputError, listed, whole_number
from gpusel.results.base.model import FittedModel
from gpusel.results.subsets import coefficient_table
from gpusel.results.subsets.kept import KeptModels, ProblemT
from gpusel.results.tables import bound_column, column_of, loss_shares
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
from gpusel.results.text.report_table import ReportTable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FitT = TypeVar("FitT", bound=FittedModel)

_USUAL_TOP = 20  # models in the plot "terms"


@documented
@dataclass(frozen=True, repr=False, eq=False)
class Selection(KeptModels[ProblemT], ABC, Generic[ProblemT, FitT]):
    """The best models of each size or, after a search by one criterion, the best overall."""

    @abstractmethod
    def at(self, row: int, criterion: Criterion | None = None) -> FitT:
        """The model at a position of `table`.

        Parameters
        ----------
        row
            Its position, from 0.
        criterion
            What chose it, for its printout.

        Returns
        -------
        Fit
            That model, with its coefficients.

        >>> found.at(1).terms
        ('wt',)
        """

    def model(self, size: int, rank: int | None = None) -> FitT:
        """One of the table's models, with all that R would tell of it.

        Parameters
        ----------
        size
            Its number of coefficients, without the intercept.
        rank
            Its `rank` in the table. By default, the best model of this size that was kept.

        Returns
        -------
        Fit
            One model, with `terms`, `coef`, `table`, `predict` and `summary`.

        >>> found.model(2, rank=2).terms
        ('hp', 'wt')
        """
        size = whole_number("size", size, 0)
        rank = None if rank is None else whole_number("rank", rank, 1)
        sizes = self.outcome.models.size
        rows = np.flatnonzero(sizes == size)
        if not len(rows):
            raise InputError(
                f"This search kept no model of size {size}. Its sizes are "
                f"{listed(np.unique(sizes).tolist(), most=30) or 'none'}; a size counts the "
                "coefficients without the intercept."
            )
        if rank is None:
            # The models of one size are in the table best first.
            return self.at(int(rows[0]))
        ranks = self.outcome.rank[rows].tolist()
        if rank in ranks:
            return self.at(int(rows[ranks.index(rank)]))
        if self.goal.criterion is None:
            raise InputError(
                keyword("rank", rank)
                + f" is too large: this search kept {len(ranks)} model(s) of size {size}. If there "
                "are more, a larger nbest keeps them."
            )
        raise InputError(
            f"No model of size {size} has "
            + keyword("rank", rank)
            + ". A search by one criterion ranks all sizes together, and this size has the ranks "
            f"{listed(ranks)}."
        )

    def best(self, criterion: Criterion | None = None) -> FitT:
        """The winner by a criterion.

        Parameters
        ----------
        criterion
            A name or a number, as for `best_model`. By default, this selection's `criterion`.

        Returns
        -------
        Fit
            One model, with `terms`, `coef`, `table`, `predict` and `summary`.

        >>> found.best("aic").terms
        ('wt', 'qsec', 'am')
        """
        criterion = self._criterion(criterion)
        return self.at(int(self._best_rows(criterion, 1)[0]), criterion)

    def coefficients(
        self, criterion: Criterion | None = None, *, top: int | None = None
    ) -> ReportTable:
        """A row for each model, best first, with a column for each coefficient, as in MuMIn.

        Parameters
        ----------
        criterion
            What ranks the models. By default, this selection's `criterion`.
        top
            Give only so many. The weights are still shares among all the models of `table`.

        Returns
        -------
        ReportTable
            A frame with NaN where a model lacks a coefficient. Its last columns are `df`, which
            counts a model's parameters, `log_likelihood`, the criterion, `delta` and `weight`.

        >>> table = found.coefficients("aicc", top=5)
        """
        models = self.outcome.models
        count = len(models.size) if top is None else whole_number("top", top, 1)
        title = f"Models for {self.design.responses[0]}"
        scale = self.problem.scale
        if scale.has_criteria or criterion is not None:
            criterion = self._criterion(criterion)
            rows = self._best_rows(criterion, count)
            statistics = self._ranking_columns(criterion, rows)
            title += f", ranked by {scale.name_of(criterion)}"
        else:
            rows = np.arange(min(count, len(models.size)))
            statistics = {"size": models.size[rows]}
            statistics[scale.loss_name] = self.statistic(scale.loss_name, rows)
        coefficient_table.check_table_fits(len(rows), self.design, models.members[rows])
        table = coefficient_table.beside_statistics(self._coefficients(rows), statistics)
        notes = []
        if "weight" in statistics:
            notes.append(f"The weights are among the {counted(len(models.size), 'model')} kept.")
        if self.status != "optimal":
            notes.append(f"Status: {self.guarantee}.")
        return ReportTable.of(table, title, notes, has_tests=False)

    def _coefficients(self, rows: np.ndarray) -> pd.DataFrame:
        """The coefficients of some rows of the table, with NaN where a model lacks one."""
        each = (self.at(row).coef for row in rows.tolist())
        return coefficient_table.stack_coefficients(self.design, each)

    def average(
        self,
        criterion: Criterion | None = None,
        *,
        g: float | None = None,
        model_prior: Any = "uniform",
    ) -> Any:
        """Average the models that `within` listed, each by its `weight` times its prior.

        Parameters
        ----------
        criterion
            Weigh the same models by another information criterion, a number or "g".
        g
            Zellner's g, as in `gpusel.average`.
        model_prior
            "uniform", "beta-binomial" or the terms' prior probabilities, likewise.

        Returns
        -------
        Average
            It has `inclusion`, `coef`, `table`, `vcov`, `confint` and `predict`.

        >>> mean = gpusel.best_model("mpg ~ .", cars, within=2).selection.average()
        """
        if self.goal.within is None:
            raise InputError(
                "This search kept only its winners. "
                + public_function("average")
                + " weighs all the models, and best_model(within=...) lists the nearly best for "
                "this method."
            )
        if self.status != "optimal":
            raise InputError(
                "The search was stopped before its list was complete, so there is no average. "
                "Let it finish, or give a smaller within."
            )
        return self._average(criterion, g, model_prior)

    def plot(
        self,
        kind: Criterion | None = None,
        ax: "Axes | None" = None,
        *,
        criterion: Criterion | None = None,
        top: int | None = None,
        ordered: bool = False,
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
        scale = self.problem.scale
        if kind is None and not scale.has_criteria:
            kind = scale.loss_name
        if isinstance(kind, str):
            kind = kind.lower()
            kinds = (*NAMES, *scale.measures, "terms")
            if kind not in (*kinds, DEFAULT_CRITERION):
                raise InputError(f"Unknown plot {kind!r}. Use one of {listed(kinds, len(kinds))}.")
        if not len(self.outcome.rank):
            raise self._no_winner(self.criterion)
        if kind == "terms":
            return self._plot_terms(ax, criterion, _USUAL_TOP if top is None else top, ordered)
        if criterion is not None or top is not None or ordered:
            raise InputError("criterion, top and ordered belong to the plot 'terms'.")
        return self._plot_curve(ax, self._statistic_name(kind))

    @property
    def guarantee(self) -> str:
        """How much the search proved, in words."""
        return wording.guarantee(self.status, self.goal.tolerance, self.problem.scale.loss_words)

    @property
    def title(self) -> str:
        if self.is_given:
            return f"The given model for {self.design.responses[0]}"
        what = "Best subsets" if self.status == "optimal" else "Subsets found"
        title = f"{what} for {self.design.responses[0]}"
        if self.goal.criterion is not None:
            title += f" by {self.problem.scale.name_of(self.criterion)}"
        return f"{title}: {self._extent()}"

    @property
    def notes(self) -> list[str]:
        if self.is_given:
            return [*self.data_notes, *self._own_notes()]
        notes = [f"Status: {self.guarantee}.", *self.data_notes]
        if self.goal.within is not None:
            near = f"within {self.goal.within:g} of the winner"
            if self.status == "optimal":
                notes.append(f"The table has every model that is {near}.")
            else:
                notes.append(f"More models may be {near}, and they would change the weights.")
        if self._has_open_sizes:
            sizes = self.outcome.models.size
            total = len(np.unique(sizes))
            unproved = len(np.unique(sizes[self.gap() > 0]))
            notes.append(f"Proved sizes: {total - unproved} of {total}.")
        notes += self._own_notes()
        if self.design.backend.name == "cupy":
            notes.append(f"The search ran on: {self.ran_on}.")
        if self.aliased:
            names = listed(self.aliased)
            notes.append(f"Aliased (constant, or dependent on earlier terms): {names}.")
        return [*notes, *self.problem.scale.notes, *self._winner_notes()]

    def _own_notes(self) -> list[str]:
        """The remarks that belong to this kind of model."""
        return []

    def _about_winner(self, winner: FitT) -> list[str]:
        """What the printout says of the model that the criterion chooses, beyond its terms."""
        return []

    def _average(self, criterion: Criterion | None, g: float | None, model_prior: Any) -> Any:
        """The average of the table's models, which are all those within a distance."""
        raise InputError("Models of this kind cannot be averaged.")

    def _winner_notes(self) -> list[str]:
        """The printout's sentences on the criterion's choice, or on why it makes none."""
        scale = self.problem.scale
        if not scale.has_criteria:
            return []
        try:
            best: Any = self.best()
        except InputError as error:
            return [str(error)]
        name = scale.name_of(self.criterion)
        notes = [f"Of these, {name} chooses size {best.size}: {joined(best.terms)}."]
        notes += self._about_winner(best)
        if self.is_at_max_size(best.size):
            notes.append(wording.size_limit_note(best.size))
        return notes

    @property
    def _has_open_sizes(self) -> bool:
        """Whether a search of every size was stopped, so that some may be unproved."""
        return self.status not in ("optimal", "heuristic") and self.goal.criterion is None

    def _axis_label(self, name: Criterion) -> str:
        """The name of a criterion or a measure, as a plot's axis shows it."""
        from gpusel.results.plots.selection import CRITERION_LABELS

        scale = self.problem.scale
        if isinstance(name, str):
            return (CRITERION_LABELS | scale.measures)[name]
        return scale.name_of(name)

    def _plot_curve(self, ax: "Axes | None", name: Criterion) -> "Axes":
        """Draw the statistic `name` of every model against its size.

        If the search was stopped, a band shows how much better each size's optimum may yet be.
        """
        from gpusel.results.plots.selection import plot_curve

        scale = self.problem.scale
        models = self.outcome.models
        values = self.statistic(name)
        if name not in scale.measures and not (values < np.inf).any():
            raise self._no_winner(name)
        table = {"x": self._plotted_sizes(models.size, name), "value": values}
        if self._has_open_sizes:
            # At an exact fit a criterion is infinite, and a band could not be drawn to it.
            found = loss_shares(models).clip(scale.exact_share)
            bound = self._bounds.clip(scale.exact_share)
            table["found"] = self._statistic_at(name, found, slice(None))
            table["bound"] = self._statistic_at(name, bound, slice(None))
        return plot_curve(
            ax,
            table,
            name,
            self._axis_label(name),
            self._winner(name),
            by_size=self.goal.criterion is None,
            proved=self.status == "optimal",
        )

    def _plotted_sizes(self, sizes: np.ndarray, name: Criterion | None) -> np.ndarray:
        """Where models of these sizes lie along the x axis in a plot of the statistic `name`.

        That is their size, except that Cp is drawn against the number of coefficients, which counts
        the intercept.
        """
        return sizes + int(self.design.intercept) if name == "cp" else sizes

    def _plot_terms(
        self, ax: "Axes | None", criterion: Criterion | None, top: int, ordered: bool
    ) -> "Axes":
        """Draw the map of which terms are in which model, for `plot("terms")`.

        With a criterion, the caller's or the search's, it shows the `top` models by that. Otherwise
        it shows the models by size. `ordered` keeps the terms in their own order, rather than the
        most used first.
        """
        from gpusel.results.plots.selection import MOST_MAPPED_MODELS, plot_terms

        models = self.outcome.models
        by_size = criterion is None and self.goal.criterion is None
        criterion = self._criterion(criterion)
        if not by_size:
            rows = self._best_rows(criterion, whole_number("top", top, 1))
        elif len(models.size) > MOST_MAPPED_MODELS:
            # There are too many to show, so each size has only its best.
            rows = np.flatnonzero(self.outcome.rank == 1)
        else:
            rows = np.arange(len(models.size))

        terms = self.problem.terms
        named = [term for term in range(len(terms)) if term != terms.constant]
        return plot_terms(
            ax,
            members=models.members[rows][:, named],
            names=[", ".join(terms.names([term])) for term in named],
            sizes=models.size[rows] if by_size else None,
            criterion_label=self._axis_label(criterion),
            chosen=rows == self._winner(criterion),
            ordered=ordered,
        )

    def _extent(self) -> str:
        """The end of the title, which counts the candidate terms and the rows."""
        candidates = counted(len(self.candidates), "candidate term")
        return f"{candidates}, {rows_used(self.n, self.n_dropped)}"

    def _printed_rows(self) -> np.ndarray:
        """The rows of the table to print, which are at most as many as a data frame prints.

        If a search of every size kept more than that, only each size's best is shown.
        """
        count = len(self.outcome.rank)
        if count > most_rows() and self.goal.criterion is None:
            return np.flatnonzero(self.outcome.rank == 1)[: most_rows()]
        return np.arange(min(count, most_rows()))

    def _printed_columns(self, ranks: np.ndarray) -> list[str]:
        """The names of the columns to print, of which `_parts` skips any that the table lacks.

        `ranks` are those of the printed rows, and get a column only if some are not 1. A search
        that is not fully proved shows its bounds in place of the usual statistics.
        """
        scale = self.problem.scale
        if self.status not in ("optimal", "heuristic"):
            middle = [bound_column(scale), "gap", "proved"]
        elif self.goal.within is not None and self.status == "optimal":
            # A list of the nearly best shows its delta and weight in place of the usual statistics.
            middle = []
        else:
            middle = scale.printed_columns
        first = ["size", "rank"] if (ranks > 1).any() else ["size"]
        last = [column_of(self.criterion), "delta", "weight", "terms"]
        return [*first, scale.loss_name, *middle, *last]

    def _parts(self) -> Iterator[str | TextTable]:
        yield self.title
        rows = self._printed_rows()
        columns = self.table_rows(rows)
        columns["terms"] = np.array(as_changes(columns["terms"]), dtype=object)
        names = self._printed_columns(columns["rank"])
        table = table_of({name: columns[name] for name in names if name in columns}, digits=5)
        yield restyled(table, columns, gap=percent)
        count = len(self.outcome.rank)
        if len(rows) < count:
            yield Pointer(f"`table` has all {count:,} models.")
        yield from self.notes
