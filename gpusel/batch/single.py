"""The rows and coding of one problem of a batch, for its Fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from gpusel.inputs.design.design import Coding, Encoded
from gpusel.inputs.design.memory import data_changed
from gpusel.inputs.design.rows import Block, Result
from gpusel.inputs.formula.syntax import spell


@dataclass(frozen=True)
class OwnRows:
    """The Rows of one problem, as a single block."""

    block: Block
    index: pd.Index
    n_dropped: int
    intact: bool
    """Whether these are still the rows that were fitted."""

    def map_reduce(
        self, function: Callable[[Block], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        return function(self.block)

    def check_replay(self, purpose: str) -> None:
        if not self.intact:
            raise data_changed(purpose)

    def labels(self) -> pd.Index:
        return self.index


@dataclass(frozen=True)
class OneResponse:
    """A coding of many responses, whose formulas name only one."""

    coding: Coding
    response: str

    @property
    def weights_column(self) -> str | None:
        return self.coding.weights_column

    def encode(
        self, new: Any, terms: Sequence[int], offset: Any = None, unseen: str = "raise"
    ) -> Encoded:
        return self.coding.encode(new, terms, offset, unseen)

    def formula(self, terms: Sequence[int]) -> str:
        left = self.coding.formula([]).rpartition(" ~ ")[0]
        # A column's name may need backticks, but a call such as log(y) is spelled already.
        name = spell(self.response) if spell(self.response) in left else self.response
        return name + self.coding.formula(terms).removeprefix(left)
