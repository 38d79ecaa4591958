"""The coding of one problem of a batch, for its Fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gpusel.inputs.design.design import Coding, Encoded
from gpusel.inputs.formula.syntax import spell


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
        """The formula of a model with these terms, with only this response on its left side."""
        # This is the whole left side, with all the responses, from the formula of no terms.
        left = self.coding.formula([]).rpartition(" ~ ")[0]
        # A column's name may need backticks, but a call such as log(y) is spelled already.
        name = spell(self.response) if spell(self.response) in left else self.response
        return name + self.coding.formula(terms).removeprefix(left)
