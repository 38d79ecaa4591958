"""A Fit that was saved with less than its search's sums, because those gave a row away.

It has the sums of its own columns alone. If even those single out a row, it has the sums over the
other rows. A row of leverage 1 is fitted exactly and tells nothing about the others, so the
residuals, and all that the other rows determine, stay as they were.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from gpusel.advice import keyword
from gpusel.backend import Array
from gpusel.errors import InputError, listed, rows_not_saved
from gpusel.reduction.solutions import Solution, solve_model
from gpusel.results.base.new_rows import new_rows
from gpusel.results.linear.fit import Fit
from gpusel.results.linear.hypotheses import Effects
from gpusel.results.linear.penalised import PenalisedFit
from gpusel.results.linear_subsets.selection import LinearSelection
from gpusel.results.text.printing import Printable, counted

_ONLY_OWN_COLUMNS = (
    "This fit was saved without its search's other columns and models, which would have given a "
    "row away. For those, save it with " + keyword("rows", True) + "."
)


class OneModelOnly(Printable):
    """A Selection that was saved for the sake of one fit, and refuses all else."""

    @property
    def table(self) -> NoReturn:
        """Refuse, since the table of models was not saved."""
        self._refuse()

    @property
    def notes(self) -> list[str]:
        """The one note, which says that the other models were not saved."""
        return [_ONLY_OWN_COLUMNS]

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        """Stands in for each method that needs the search's other models."""
        raise rows_not_saved("the search's other models, whose sums would give a row away")

    table_rows = at = model = best = average = coefficients = plot = _refuse

    def _parts(self) -> Iterator[str]:
        """The printout: only the title and the note, as there is no table."""
        yield self.title
        yield from self.notes


@dataclass(frozen=True, repr=False, eq=False)
class TrimmedSelection(OneModelOnly, LinearSelection):
    """The search of a TrimmedFit. It has that one model, and a Problem without any data."""

    columns: np.ndarray
    """Those of the design that the Factor has. The others are NaN."""


@dataclass(frozen=True, repr=False, eq=False)
class TrimmedFit(Fit):
    """A Fit that has only the sums of its own columns, perhaps over fewer than all rows."""

    n_withheld: int = field(kw_only=True)
    """How many rows are left out of the sums."""
    withheld: np.ndarray = field(kw_only=True)
    """For each coefficient, whether it depends on those rows, and so is NaN."""

    @property
    def r2(self) -> float:
        """R², or NaN if rows are withheld, since the total sum of squares would give them away."""
        return np.nan if self.n_withheld else super().r2

    @property
    def adj_r2(self) -> float:
        """The adjusted R², or NaN if rows are withheld, as R² is."""
        return np.nan if self.n_withheld else super().adj_r2

    @property
    def notes(self) -> list[str]:
        """A Fit's notes, followed by those that say what was not saved."""
        notes = super().notes
        if self.n_withheld:
            notes.append(
                f"Saved without {self.loss}. To keep everything, save it with "
                + keyword("rows", True)
                + "."
            )
        return [*notes, _ONLY_OWN_COLUMNS]

    @property
    def loss(self) -> str:
        """A phrase for messages that says what is missing because rows are withheld."""
        return (
            f"what would give away {counted(self.n_withheld, 'row')} of leverage 1: R², the VIFs, "
            f"the coefficients of {listed(self._labels()[self.withheld])}, and the predictions "
            "that need those"
        )

    def selective(self, *arguments: Any, **keywords: Any) -> NoReturn:
        """Refuse selective inference, which needs the sums of all the candidates."""
        raise rows_not_saved("selective, since the sums of all the candidates give a row away")

    @cached_property
    def _effects(self) -> Effects:
        """The effects that the F tests need. They are refused if rows are withheld."""
        if self.n_withheld:
            raise rows_not_saved("F tests, since the sums of all of them give a row away")
        return super()._effects

    def _overall_note(self) -> str:
        """The summary's line on the overall F test, which is left out if rows are withheld."""
        return "" if self.n_withheld else super()._overall_note()

    @property
    def _aliased(self) -> pd.Index:
        """The labels of the coefficients that are NaN by aliasing, and not by being withheld."""
        return self._labels()[np.isnan(self._estimates) & ~self.withheld]

    @cached_property
    def _solution(self) -> Solution:
        """The least-squares solution on the stored rows.

        Each withheld row had a leverage of 1, and so lowers the model's rank by one.
        """
        rank = self.size - self.n_withheld
        return solve_model(self.selection.factor, self.design_columns, rank, self.k)

    def _by_coefficient(self, of_intercept: Any, of_kept: np.ndarray) -> np.ndarray:
        """One value for each coefficient, as in a Fit, but with NaN for the withheld ones.

        It is put together from the intercept's value and those of the columns that are not aliased.
        """
        values = super()._by_coefficient(of_intercept, of_kept)
        values[self.withheld] = np.nan
        return values

    def _inflation(self) -> np.ndarray:
        """Each coefficient's VIF. All are NaN if rows are withheld, as they need the full sums."""
        return np.full(len(self.withheld), np.nan) if self.n_withheld else super()._inflation()

    def _predict_new(self, new: Any, offset: Any, unseen: str) -> tuple[pd.Series, Array]:
        """Predict the rows `new` as a Fit does, but refuse one that needs a withheld coefficient.

        Its level counts as one that the fit has not seen, so `unseen` may allow it. The error here
        says that saving is the cause.
        """
        if self.n_withheld and unseen == "raise":
            search = self.selection
            rows = new_rows(search.design, search.factor, new, self._members, offset, unseen)
            # A row needs a withheld coefficient if it lies outside the span of the stored rows.
            unknown = self._solution.inestimable(self._solution.standardise(rows.x))
            if unknown.any():
                raise InputError(
                    f"The row labelled {str(rows.labels[unknown.argmax()])!r} cannot be "
                    f"predicted: this fit was saved without {self.loss}. Save it with "
                    + keyword("rows", True)
                    + ". Or give "
                    + keyword("unseen", "nan")
                    + " for no prediction, or "
                    + keyword("unseen", "average")
                    + " for the average level's."
                )
        return super()._predict_new(new, offset, unseen)


@dataclass(frozen=True, repr=False, eq=False)
class TrimmedPenalisedFit(TrimmedFit, PenalisedFit):
    """The TrimmedFit of a search with a ridge penalty."""
