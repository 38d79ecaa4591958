"""The Selection that comes of fitting every model."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpusel.backend import NUMPY
from gpusel.criteria import (
    DEFAULT_CRITERION,
    LIKELIHOODS,
    Criterion,
)
from gpusel.docstrings import documented
from gpusel.errors import InputError
from gpusel.least_squares.enumeration.all_models import Spread
from gpusel.results.linear_subsets.selection import LinearSelection
from gpusel.results.subsets.kept import TableRows
from gpusel.results.tables import Field, column_of
from gpusel.results.text.printing import TextTable, counted, shown_rows, table_of
from gpusel.subsets.goal import make_effort
from gpusel.subsets.models import ran_on

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from gpusel.results.average.average import Average


@documented
@dataclass(frozen=True, repr=False, eq=False)
class AllSubsets(LinearSelection):
    """Every valid model or, if there are too many, the best few of each size.

    `spread` and `average` cover all the models either way.
    """

    tallied: Spread | None = None
    """The spread of the RSS, if the table does not hold every model."""
    press: np.ndarray | None = None
    threads: int | None = None
    weighted_by: Criterion = DEFAULT_CRITERION
    """The `criterion` of the call. The goal has none, since it keeps models of every size."""

    @property
    def criterion(self) -> Criterion:
        """That of the table's `delta` and `weight`, and what `best()` and `average()` go by."""
        return super().criterion if self.weighted_by == DEFAULT_CRITERION else self.weighted_by

    @property
    def ran_on(self) -> str:
        """Every model is fitted on the back end."""
        return ran_on(self.n_models if self.design.backend.name == "cupy" else 0)

    @property
    def n_models(self) -> int:
        """How many models were fitted."""
        return len(self.outcome.rank) if self.tallied is None else int(self.tallied.models.sum())

    def spread(self, criterion: Criterion | None = None) -> pd.DataFrame:
        """By size: how many `models` there are, and their `min`, `mean` and `max` criterion.

        Parameters
        ----------
        criterion
            A criterion, `"rss"` or `"r2"`. By default, this selection's `criterion`.

        >>> table = every.spread("cp")
        """
        name = self._statistic_name(criterion)
        size = np.flatnonzero(self._spread.models)
        count, least, greatest, total, total_log = (part[size] for part in self._spread)
        # A criterion is linear in the RSS or in its logarithm, so a mean of the RSS gives its own.
        is_logarithmic = name in LIKELIHOODS or not isinstance(name, str)
        mean = np.exp(total_log / count) if is_logarithmic else total / count
        scale = self.problem.scale
        rss = np.array([least, np.clip(mean, least, greatest), greatest]) * scale.tss
        values = np.sort(scale.statistic(name, rss, size), axis=0)  # R² falls as the RSS rises
        columns = dict(zip(("min", "mean", "max"), values, strict=True))
        return pd.DataFrame({"size": size, "models": count.astype(np.int64), **columns})

    def average(
        self,
        criterion: Criterion | None = None,
        *,
        g: float | None = None,
        model_prior: Any = "uniform",
        threads: int | None = None,
        client: Any = None,
        progress: bool | None = None,
    ) -> "Average":
        """Average all the models, each weighted by exp(-criterion / 2) times its prior.

        This is a second pass over the models, though not over the rows.

        Parameters
        ----------
        criterion
            An information criterion, a number or "g". By default, this selection's `criterion`.
        g
            Zellner's g, as in `gpusel.average`.
        model_prior
            "uniform", "beta-binomial" or the terms' prior probabilities, likewise.
        client
            A Dask client. A result keeps none, so give it again.

        >>> mean = every.average("aicc")
        """
        from gpusel.results.average.making import average_of_all
        from gpusel.results.average.priors import make_prior

        criterion = self._weighing(criterion, g)
        prior = make_prior(self.problem, criterion, g, model_prior)
        if self.status != "optimal":
            raise InputError(
                "all_subsets was stopped before it had fitted every model, so there is no "
                "average. Let it finish, or give it fewer candidates."
            )
        if criterion != "g":
            self.best(criterion)  # which says why, if no model has a finite value
        threads = self.threads if threads is None else threads
        return average_of_all(self, criterion, prior, make_effort(threads, client, None, progress))

    def plot(
        self,
        kind: Criterion | None = None,
        ax: "Axes | None" = None,
        *,
        criterion: Criterion | None = None,
        top: int | None = None,
        ordered: bool = False,
        threads: int | None = None,
        client: Any = None,
        progress: bool | None = None,
    ) -> "Axes":
        """Draw any plot of a Selection, or one of all the models.

        Parameters
        ----------
        kind
            A Selection's, "spread" or "inclusion". Only the last makes a pass over the models, and
            so uses `threads`, `client` and `progress`.
        criterion
            That of "spread", "inclusion" or "terms".
        top
            How many models "terms" shows; 20 by default.

        >>> ax = every.plot("spread", criterion="bic")
        """
        if kind == "inclusion":
            mean = self.average(criterion, threads=threads, client=client, progress=progress)
            return mean.plot(ax=ax, ordered=ordered)
        if kind != "spread":
            return super().plot(kind, ax, criterion=criterion, top=top, ordered=ordered)
        from gpusel.results.plots.selection import draw_spread

        spread = self.spread(criterion)
        x = self._plotted_sizes(spread["size"].to_numpy(), criterion)
        return super().plot(criterion, draw_spread(ax, x, spread), top=top, ordered=ordered)

    @cached_property
    def _field(self) -> Field:
        return Field.of(self.outcome.models, self.problem.scale, self.criterion)

    @cached_property
    def _spread(self) -> Spread:
        if self.tallied is not None:
            return self.tallied
        models = self.outcome.models
        spread = Spread.empty(NUMPY, self.problem.full_size + 1)
        spread.add_models(NUMPY, models.size, models.loss)
        return spread

    def table_rows(self, rows: TableRows = slice(None)) -> dict[str, np.ndarray]:
        columns = super().table_rows(rows)
        name = self.problem.scale.name_of(self.criterion)
        columns["weighted_by"] = np.full(len(columns["weight"]), name, dtype=object)
        return columns if self.press is None else {**columns, "press": self.press[rows]}

    @property
    def title(self) -> str:
        which = "All" if self.status == "optimal" else "The first"
        models = counted(self.n_models, "regression")
        return f"{which} {models} for {self.design.responses[0]}: {self._extent()}"

    def _parts(self) -> Iterator[str | TextTable]:
        yield self.title
        leaders = np.flatnonzero(self.outcome.rank == 1)
        rows = leaders[shown_rows(len(leaders))]
        columns = self.table_rows(rows)
        columns["models"] = self._spread.models[columns["size"]].astype(np.int64)
        chosen_by = column_of(self.criterion)
        shown = ["size", "models", "rss", "adj_r2", "cp", chosen_by, "press", "terms"]
        if np.isnan(self.problem.scale.sigma2):
            shown.remove("cp")
        printed = {name: columns[name] for name in shown if name in columns}
        yield table_of(printed, digits=5, cut=len(rows) < len(leaders))
        whole = len(self.outcome.rank) == self.n_models
        kept = "them all" if whole else f"the best {self.goal.nbest:,} of each size"
        yield f"This shows the best of each size. The table has {kept}."
        yield f"Its delta and weight are by {self.problem.scale.name_of(self.criterion)}."
        yield from self.notes
