"""The rows that both sides get, and the calls into `peers.R`."""

import operator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from gpusel.backend import Backend
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.rows import Block
from gpusel.r.embedded import from_r, r_script, to_r

_SCRIPT = "crosscheck/peers.R"


def require_peers() -> None:
    """Raise unless R starts, and has the packages leaps and MASS."""
    if not from_r(r_script(_SCRIPT)["has_peers"]()):
        raise ModuleNotFoundError(
            "The cross-check needs R's packages leaps and MASS. In R, run "
            'install.packages(c("leaps", "MASS")).'
        )


def call_peer(function: str, *arguments: Any) -> Any:
    """Call the function of `peers.R` with this name, and return its answer as Python's values."""
    return _owned(from_r(r_script(_SCRIPT)[function](*map(to_r, arguments))))


@dataclass(frozen=True)
class Peers:
    """The rows on which R's functions are called: those of positive weight, less any offset."""

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    intercept: bool

    @classmethod
    def of(cls, design: Design) -> "Peers":
        """Gather a design's rows on the host."""
        blocks = design.rows.map_reduce(partial(_on_host, design.backend), operator.add)
        x, y, weights = map(np.concatenate, zip(*blocks, strict=True))
        return cls(x, y, weights, design.intercept)

    def call(self, function: str, *arguments: Any) -> Any:
        """The answer of a function of `peers.R`, whose first argument is these rows."""
        answer = r_script(_SCRIPT)[function](self._rows, *map(to_r, arguments))
        return _owned(from_r(answer))

    @cached_property
    def _rows(self) -> Any:
        """The rows as an R list, which is made only once."""
        return to_r({name: getattr(self, name) for name in ("x", "y", "weights", "intercept")})


def _on_host(backend: Backend, block: Block) -> list[tuple[np.ndarray, ...]]:
    """x, y and the weights of a block's rows of positive weight, in a list of one.

    `Peers.of` adds the blocks' lists together. Any offset has been taken off y.
    """
    weights = np.ones(len(block.x)) if block.weights is None else backend.to_host(block.weights)
    # `target` is the response less any offset, and a cross-check has only one response.
    parts = backend.to_host(block.x), backend.to_host(block.target)[:, 0], weights
    return [tuple(part[weights > 0] for part in parts)]


def _owned(value: Any) -> Any:
    """R's answer with copies of its arrays, since R may free the memory that they lie in."""
    if isinstance(value, dict):
        return {name: _owned(item) for name, item in value.items()}
    return value.copy() if isinstance(value, np.ndarray) else value
