"""The order of a design's rows in time, in one series or in several independent ones."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Timeline:
    """Where each row lies. The rows themselves may come in any order."""

    steps: np.ndarray
    """(rows,) whole numbers. Two rows of one series are as far apart as their steps differ."""
    series: np.ndarray
    """(rows,) whole numbers that tell the series apart."""

    @classmethod
    def single(cls, steps: np.ndarray) -> "Timeline":
        """All the rows in one series."""
        return cls(steps, np.zeros(len(steps), dtype=np.int8))

    def take(self, rows: slice | np.ndarray) -> "Timeline":
        """The timeline of some of the rows."""
        return Timeline(self.steps[rows], self.series[rows])

    @cached_property
    def is_sorted(self) -> bool:
        """Whether the rows come series by series, and each series in the order of time."""
        change = np.diff(self.series)
        later = np.diff(self.steps) >= 0
        return bool(((change > 0) | ((change == 0) & later)).all())

    @cached_property
    def order(self) -> np.ndarray:
        """The rows' positions, series by series, and each series in the order of time."""
        if self.is_sorted:
            return np.arange(len(self.steps))
        # lexsort sorts by its last key first.
        return np.lexsort((self.steps, self.series))

    def distances(self) -> np.ndarray:
        """(rows - 1,): from each row in `order` to the next. Between series it is infinite."""
        distances = np.diff(self.steps[self.order]).astype(np.float64)
        distances[np.diff(self.series[self.order]) != 0] = np.inf
        return distances
