"""RidgeFits: several responses on the same rows, each with its own k."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from gpusel.docstrings import documented
from gpusel.errors import InputError, listed
from gpusel.inputs.design.design import Design
from gpusel.results.base.intervals import check_request
from gpusel.results.base.keyed import Keyed
from gpusel.results.ridge import ridge_rows, ridge_tables
from gpusel.results.ridge.fit import RidgeFit
from gpusel.results.text.printing import (
    Printable,
    Report,
    TextTable,
    frame_table,
    rows_used,
)
from gpusel.results.text.ridge_wording import title_of_many
from gpusel.results.text.wording import correlation_notes
from gpusel.shrinkage.choice import Choice, Settings
from gpusel.shrinkage.path import Path
from gpusel.shrinkage.spectrum import Spectrum


@documented
@dataclass(frozen=True, repr=False, eq=False)
class RidgeFits(Printable, Keyed[RidgeFit]):
    """A mapping from each response's name, or position, to its RidgeFit."""

    design: Design
    spectrum: Spectrum
    choice: Choice
    settings: Settings
    grid: np.ndarray | None = None

    @property
    def k(self) -> pd.Series:
        return pd.Series(self.choice.k, index=self._responses(), name="k", copy=True)

    @property
    def rule(self) -> str:
        # Each response has its rule, and each different one is named once.
        return ", ".join(dict.fromkeys(self.choice.rule.tolist()))

    @property
    def n(self) -> int:
        return int(self.spectrum.factor.n)

    @property
    def n_dropped(self) -> int:
        return self.design.n_dropped

    @property
    def coef(self) -> pd.DataFrame:
        """The coefficients in the data's units, with a column for each response."""
        # The first axis is that of k, of which `_point` has one for each response.
        values = ridge_tables.coefficients(self._point)[0].T
        return pd.DataFrame(values, ridge_tables.labels(self.design), self._responses())

    @property
    def table(self) -> pd.DataFrame:
        """Each response's `k`, `df`, `rss`, `r2` and `gcv`."""
        columns = ridge_tables.statistics(self._point, ridge_tables.FIT_STATISTICS)
        return pd.DataFrame({"k": self.choice.k, **columns}, index=self._responses())

    @property
    def fitted(self) -> pd.DataFrame:
        return self.predict()

    @property
    def residuals(self) -> pd.DataFrame:
        return ridge_rows.residuals(self.design, self._point)

    def predict(
        self, new: Any = None, *, offset: Any = None, unseen: str = "raise"
    ) -> pd.DataFrame:
        """The prediction of each response, for each row.

        >>> predicted = gpusel.ridge("cbind(mpg, qsec) ~ .", cars).predict(cars.head())
        """
        check_request(None, new, offset)
        rows = ridge_rows.coded(self.design, self._point, new, offset, unseen)
        return ridge_rows.predictions(self.design, self._point, rows)

    def summary(self) -> Report:
        """Each response's k and coefficients, as text.

        >>> text = gpusel.ridge("cbind(mpg, qsec) ~ .", cars).summary()
        """
        return Report.of([*self._parts(), frame_table(self.coef.T)])

    def plot(self, kind: str = "trace", ax: Any = None) -> NoReturn:
        """Always an error, which says to plot one response's RidgeFit."""
        raise InputError(
            f"A plot shows one response, and there are {len(self)}: {listed(self)}. Choose one."
        )

    def __getitem__(self, response: str | int) -> RidgeFit:
        """The RidgeFit of one response, by its name or position."""
        index = self._position(response)
        k = float(self.choice.k[index])
        rule = str(self.choice.rule[index])
        spectrum = self.spectrum.response(index)
        return RidgeFit(self.design, spectrum, k, rule, self.settings, self.grid)

    def _parts(self) -> Iterator[str | TextTable]:
        title = title_of_many(len(self), "response", self.spectrum.factor.p)
        yield f"{title}, {rows_used(self.n, self.n_dropped)}; k: {self.rule}"
        yield frame_table(self.table)
        yield from correlation_notes(self.spectrum.factor.correlation)
        yield from self.data_notes

    def _responses(self) -> pd.Index:
        return pd.Index(self.design.responses, name="response")

    @cached_property
    def _keys(self) -> pd.Index:
        return self._responses()

    @cached_property
    def _point(self) -> Path:
        """The path that has only the chosen k of each response."""
        return Path.at(self.spectrum, self.choice.k[None, :])
