"""What a Fit and a GlmFit share: the terms, the usual or robust errors, and the printout."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gpusel.backend import lengths
from gpusel.errors import listed
from gpusel.results.linear.linear_model import LinearModel
from gpusel.results.linear.no_intercept import FirstFactor, first_factor, place_constant
from gpusel.results.subsets.chosen import ChosenModel
from gpusel.results.text import wording
from gpusel.results.text.printing import TextTable, frame_table

if TYPE_CHECKING:
    from gpusel.results.linear.robust import Sandwich


@dataclass(frozen=True, repr=False, eq=False)
class SingleFit(ChosenModel, LinearModel):
    """One model of a search. Its kind adds the estimates, and the root of their covariance."""

    sandwich: Sandwich | None = field(default=None, kw_only=True)
    """What `robust` put in place of the usual standard errors."""

    @property
    @abstractmethod
    def _aliased(self) -> pd.Index:
        """The coefficients that the data cannot estimate."""

    @abstractmethod
    def _covariance_root(self) -> np.ndarray:
        """C with vcov = σ² C C', for the usual errors."""

    @property
    def vcov(self) -> pd.DataFrame:
        """The covariance matrix of the coefficients."""
        sigma, _ = self._sigma_and_df()
        root = sigma * self._covariance_root()
        matrix = root @ root.T if self.sandwich is None else self.sandwich.covariance(root)
        return pd.DataFrame(matrix, index=self._labels(), columns=self._labels())

    def _errors(self) -> np.ndarray:
        """The coefficients' standard errors: the usual ones, or the sandwich's after `robust`."""
        sigma, _ = self._sigma_and_df()
        root = sigma * self._covariance_root()
        return lengths(np, root.T) if self.sandwich is None else self.sandwich.errors(root)

    @cached_property
    def _members(self) -> list[int]:
        """The model's terms in the coefficients' order, with any hidden constant in its place."""
        search = self.selection
        members = np.flatnonzero(search.outcome.models.members[self.row]).tolist()
        return place_constant(search.design.terms, members, search.factor, self.size)

    @cached_property
    def _levels(self) -> FirstFactor | None:
        """Without an intercept, the factor that has a coefficient for every level, if any."""
        return first_factor(self.selection.design.terms, self.design_columns, self.selection.factor)

    def _recoding(self) -> np.ndarray:
        """(coefficients, q): from those of any intercept and the kept columns to the caller's.

        The map is linear, so recoding the identity gives it. An aliased coefficient's row is NaN.
        """
        unit = np.eye(1 + len(self._solution.kept))
        if not self.selection.design.intercept:
            unit = unit[:, 1:]
        # Row 0 of `unit` stands for the intercept, and the others for the kept columns.
        return self._by_coefficient(unit[0], unit[1:])

    def _coefficient_notes(self) -> list[str]:
        """The printout's remarks on aliased columns and a baseline."""
        notes = []
        aliased = self._aliased
        if len(aliased):
            notes.append(f"Not estimable, being aliased with other columns: {listed(aliased)}.")
        if wording.BASELINE in self._labels():
            notes.append(wording.ABOUT_BASELINE)
        return notes

    def _parts(self) -> Iterator[str | TextTable]:
        yield self.formula
        shown = self.printed
        yield self.origin_note
        yield frame_table(shown.coef.to_frame(), digits=wording.digits_about(shown.origins))
        yield from self.notes
