"""What a Selection adds if it comes of fitting every model, whatever their kind."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpusel.criteria import DEFAULT_CRITERION, Criterion
from gpusel.docstrings import documented
from gpusel.errors import InputError
from gpusel.results.subsets.kept import ProblemT, TableRows
from gpusel.results.subsets.selection import FitT, Selection
from gpusel.results.tables import Field
from gpusel.results.text.printing import TextTable, counted, shown_rows, table_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@documented
class EveryModel(Selection[ProblemT, FitT]):
    """Its table has all the valid models, or the best few of each size."""

    weighted_by: Criterion
    """The `criterion` of the call. The goal has none, since it keeps models of every size."""

    @property
    def criterion(self) -> Criterion:
        """That of the table's `delta` and `weight`, and what `best()` and `average()` go by."""
        return super().criterion if self.weighted_by == DEFAULT_CRITERION else self.weighted_by

    @property
    def n_models(self) -> int:
        """How many models were fitted."""
        return int(self._counts_by_size.sum())

    def spread(self, criterion: Criterion | None = None) -> pd.DataFrame:
        """By size: how many `models` there are, and their `min`, `mean` and `max` criterion.

        Parameters
        ----------
        criterion
            A criterion, `"rss"` or `"r2"`. By default, this selection's `criterion`.

        >>> table = every.spread("cp")
        """
        name = self._statistic_name(criterion)
        size = np.flatnonzero(self._counts_by_size)
        scale = self.problem.scale
        losses = self._spread_of_shares(name, size) * scale.null_loss
        values = np.sort(scale.statistic(name, losses, size), axis=0)  # R² falls as the RSS rises
        columns = dict(zip(("min", "mean", "max"), values, strict=True))
        return pd.DataFrame({"size": size, "models": self._counts_by_size[size], **columns})

    @abstractmethod
    def average(
        self,
        criterion: Criterion | None = None,
        *,
        g: float | None = None,
        model_prior: Any = "uniform",
        threads: int | None = None,
        client: Any = None,
        progress: bool | None = None,
    ) -> Any:
        """Average all the models, each weighted by exp(-criterion / 2) times its prior.

        This is a second pass over the models.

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

    def table_rows(self, rows: TableRows = slice(None)) -> dict[str, np.ndarray]:
        columns = super().table_rows(rows)
        name = self.problem.scale.name_of(self.criterion)
        columns["weighted_by"] = np.full(len(columns["weight"]), name, dtype=object)
        return columns

    @property
    def title(self) -> str:
        which = "All" if self.status == "optimal" else "The first"
        models = counted(self.n_models, "regression")
        return f"{which} {models} for {self.design.responses[0]}: {self._extent()}"

    @property
    @abstractmethod
    def _counts_by_size(self) -> np.ndarray:
        """How many models of each size from 0 were fitted."""

    @abstractmethod
    def _spread_of_shares(self, name: Criterion, sizes: np.ndarray) -> np.ndarray:
        """(3, sizes): the least, a middle and the greatest share of the loss at these sizes.

        The middle one is the share at which the statistic `name` has its mean over the models.
        `spread` turns all three into that statistic.
        """

    @abstractmethod
    def _printed_statistics(self) -> list[str]:
        """The columns that are printed between a size's number of models and its best terms."""

    def _check_complete(self) -> None:
        """Refuse to average if the enumeration was stopped before its last model."""
        if self.status != "optimal":
            raise InputError(
                "all_subsets was stopped before it had fitted every model, so there is no "
                "average. Let it finish, or give it fewer candidates."
            )

    @cached_property
    def _field(self) -> Field:
        """The models among which `table` gives `delta` and `weight`: here, all that it holds."""
        return Field.of(self.outcome.models, self.problem.scale, self.criterion)

    def _parts(self) -> Iterator[str | TextTable]:
        """The printout, whose table has the best model of each size."""
        yield self.title
        leaders = np.flatnonzero(self.outcome.rank == 1)
        rows = leaders[shown_rows(len(leaders))]
        columns = self.table_rows(rows)
        columns["models"] = self._counts_by_size[columns["size"]]
        shown = ["size", "models", *self._printed_statistics(), "terms"]
        printed = {name: columns[name] for name in shown if name in columns}
        yield table_of(printed, digits=5, cut=len(rows) < len(leaders))
        whole = len(self.outcome.rank) == self.n_models
        kept = "them all" if whole else f"the best {self.goal.nbest:,} of each size"
        yield f"This shows the best of each size. The table has {kept}."
        yield f"Its delta and weight are by {self.problem.scale.name_of(self.criterion)}."
        yield from self.notes
