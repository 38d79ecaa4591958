"""What a search is asked for, and how it may spend its time."""

from dataclasses import dataclass
from typing import Any, Literal

from gpusel.criteria import Criterion


@dataclass(frozen=True)
class Goal:
    """The `nbest` models of each size or, with a criterion, of all sizes together."""

    nbest: int = 1
    min_size: int = 0
    max_size: int | None = None
    criterion: Criterion | None = None
    tolerance: float = 0.0
    """The relative gap in RSS within which a result counts as good enough."""


@dataclass(frozen=True)
class Effort:
    threads: int = 1
    client: Any = None
    time_limit: float | None = None
    progress: bool | None = None
    node_limit: int | None = None
    """Stops a search at a repeatable point, as a time limit cannot."""
    engine: Literal["enumeration", "branch_and_bound"] | None = None
