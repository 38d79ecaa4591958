"""Rows with frequency weights."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pandas as pd

from gpusel.inputs.design.rows import Block, Rows

Result = TypeVar("Result")


@dataclass(frozen=True)
class RepeatedRows:
    """Rows that count as often as their whole-number weights say, and are never copied so often.

    A result merged with itself is that of the rows taken twice, so one step per binary digit of
    the weights is enough.
    """

    rows: Rows
    """In the host's memory, without weights or an offset."""
    counts: np.ndarray
    n_dropped = 0

    def map_reduce(
        self, function: Callable[[Block], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """One pass, with the result of rows that are each there `counts` times."""
        blocks = self.rows.map_reduce(lambda block: [block], list.__add__)
        x = np.concatenate([block.x for block in blocks])
        y = np.concatenate([block.y for block in blocks])
        return self._repeat(lambda rows: function(Block(x[rows], y[rows])), merge)

    def check_replay(self, purpose: str) -> None:
        """Refuse a further pass, to compute `purpose`, if the underlying rows have changed."""
        self.rows.check_replay(purpose)

    def labels(self) -> pd.Index:
        """Each row's label, as often as the row counts, in the order of `map_reduce`."""
        return self._repeat(self.rows.labels().take, pd.Index.append)

    def _repeat(
        self, function: Callable[[np.ndarray], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """The result of the repeated rows, where `function` gives that of some rows taken once.

        It goes through the counts' binary digits from the highest. At each it doubles the result so
        far, and adds the rows whose count has a 1 there.
        """
        digits = reversed(range(int(self.counts.max()).bit_length()))
        highest, *lower = (np.flatnonzero((self.counts >> digit) & 1) for digit in digits)
        result = function(highest)
        for rows in lower:
            result = merge(result, result)
            if len(rows):
                result = merge(result, function(rows))
        return result
