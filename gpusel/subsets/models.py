"""Sets of models, and the outcome of a search."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

Status = Literal["optimal", "tolerance", "time_limit", "interrupted", "disconnected", "heuristic"]

Index: TypeAlias = np.ndarray | slice | list[int] | list[np.intp]
"""What picks some rows of an array: positions, a mask or a slice."""


class Models(NamedTuple):
    """One entry per model, on the host."""

    members: np.ndarray
    """(models, terms), boolean."""
    size: np.ndarray
    loss: np.ndarray
    """The RSS or the deviance, as a share of the empty model's; exactly 0 for an exact fit."""

    def take(self, which: Index) -> "Models":
        """The models at these positions, or those that a mask or a slice picks."""
        return Models(self.members[which], self.size[which], self.loss[which])

    @staticmethod
    def one(members: np.ndarray, size: int, loss: float) -> "Models":
        """A list of one model, from a boolean (terms,) array."""
        return Models(members[None], np.array([size]), np.array([loss]))

    @staticmethod
    def none(terms: int) -> "Models":
        """An empty list, for a problem of this many terms."""
        return Models(np.zeros((0, terms), dtype=bool), np.zeros(0, dtype=np.int64), np.zeros(0))

    @staticmethod
    def join(parts: Sequence["Models"]) -> "Models":
        """Several lists of models as one, in their order."""
        return Models(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True)
class Outcome:
    """The winners: by size and then rank or, under a criterion, best first."""

    models: Models
    rank: np.ndarray
    """From 1, within the size or, under a criterion, overall."""
    lower_bound: np.ndarray
    """No model of this size that was not searched has a smaller loss. Its own loss if proved."""
    status: Status = "optimal"
    nodes: int = 0
    device_nodes: int = 0
    """How many of the nodes a GPU visited."""


def ran_on(device_nodes: int) -> str:
    """Where a search ran, in words, given how many nodes a GPU visited."""
    return "cpu and gpu" if device_nodes else "cpu"
