"""Rows: a replayable source of blocks, wherever the data lives."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from gpusel.backend import Array

Result = TypeVar("Result")


class Block(NamedTuple):
    """Consecutive complete rows, in float64 on the design's back end.

    The arrays may be views of the caller's data: never write to them. A stack of problems has
    batch axes in front.
    """

    x: Array
    """(rows, columns), without an intercept."""
    y: Array
    """(rows, responses), before the offset is taken off."""
    weights: Array | None = None
    offset: Array | None = None

    @property
    def target(self) -> Array:
        """The responses less any offset, which is what the columns have to explain."""
        return self.y if self.offset is None else self.y - self.offset[..., None]


def join_blocks(blocks: Sequence[Block]) -> Block:
    """A new block with the rows of all these, which are on the host."""
    # Field by field: x, y, weights and offset. A field that one block lacks, all lack.
    parts: list[Any] = [
        None if arrays[0] is None else np.concatenate(arrays)
        for arrays in zip(*blocks, strict=True)
    ]
    return Block(*parts)


class Rows(Protocol):
    """The rows that every model of a design is fitted to. Rows of weight 0 are among them."""

    @property
    def n_dropped(self) -> int:
        """How many incomplete rows were left out. A stream knows it after its first pass."""
        ...

    def map_reduce(
        self, function: Callable[[Block], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """One pass. `merge` is associative, and gets the earlier rows on its left.

        Both functions may run on other threads or machines, so they must pickle and be pure.
        """
        ...

    def check_replay(self, purpose: str) -> None:
        """Raise an InputError if a further pass would not give the rows of the first.

        Results call this first: the caller may have changed an array, or a stream be spent.
        `purpose` names what the pass would compute, for the message.
        """
        ...

    def labels(self) -> Any:
        """A pandas Index with the caller's label, or else position, of each row."""
        ...
