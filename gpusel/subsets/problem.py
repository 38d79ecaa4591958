"""The Problem: what is searched, as far as that is the same for every kind of model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpusel.inputs.design.terms import Terms
from gpusel.subsets.rules import Rules
from gpusel.subsets.scale import Scale
from gpusel.subsets.vetoes import Vetoes


@dataclass(frozen=True)
class Problem(Rules):
    """One response and its candidates. A kind of model adds the data that its fits need."""

    terms: Terms
    starts: np.ndarray
    """Term t has the columns from starts[t] to starts[t + 1]; none if it can add nothing."""
    scale: Scale
    full_size: int
    """The size of the model of all terms, which is the rank of the columns."""
    aliased: tuple[int, ...]
    """The terms that add nothing to those before them. On wide data: to their ancestors."""
    vetoes: Vetoes | None
    """`conflicts` and `max_vif`, which a valid model passes too."""

    @cached_property
    def widths(self) -> np.ndarray:
        """Each term's number of columns."""
        return self.starts[1:] - self.starts[:-1]

    @property
    def dependent(self) -> bool:
        """Whether some model's rank is less than its number of columns."""
        return self.full_size < self.starts[-1]

    def passes(self, members: np.ndarray, design: np.ndarray | int = 0) -> np.ndarray:
        """Which rows of a boolean (models, terms) array pass the vetoes.

        In a stack, `design` says which problem's columns each model has.
        """
        if self.vetoes is None:
            return np.ones(len(members), dtype=bool)
        return self.vetoes.allow(members, design)
