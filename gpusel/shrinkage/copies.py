"""Rows that are copies of others, but for their last digits.

A copy is fitted as well as its original, so it passes for evidence that there is little noise.
One copy in wide data sends GCV and REML to k = 0.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from pandas.util import hash_array

from gpusel.backend import Backend
from gpusel.errors import InputError
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.memory import MemoryRows
from gpusel.inputs.design.rows import Block, Rows
from gpusel.shrinkage.spectrum import Spectrum

# Copies are sought up to so many residual df for each component. In taller data they do no
# harm, and with discrete columns most of them are true observations.
_MOST_DF = 2
_MOST_DF_IF_EXACT = 20
# Groups of like size have like eigenvalues, which cannot tell noise from signal without the
# residuals. A response that is constant in each group stays an exact fit.
_LEAST_CONDITION = 3
# A copy's predictors may differ in so many last bits, and its response by this share of its sd.
_IGNORED_BITS = 20
_RESPONSE_GAP = 1e-3


class _Marks(NamedTuple):
    x: np.ndarray
    """(rows, 1): a hash of the predictors."""
    y: np.ndarray
    """(rows, responses), with NaN for a row of weight 0."""


class _MarkedRows:
    """Rows that come only once, so their marks are taken during that pass."""

    def __init__(self, design: Design) -> None:
        self.rows, self.backend = design.rows, design.backend
        self.marks: _Marks | None = None
        self.check_replay = design.rows.check_replay

    def map_reduce(self, function: Callable[[Block], Any], merge: Callable[..., Any]) -> Any:
        result, (self.marks, _) = self.rows.map_reduce(
            lambda block: (function(block), _marks_if_few(self.backend, block)),
            lambda left, right: (merge(left[0], right[0]), _joined(left[1], right[1])),
        )
        return result


def watched(design: Design) -> Any:
    """The design's rows, in which `count_copies` can look once they have been reduced."""
    try:
        if not isinstance(design.rows, MemoryRows):  # for these the check would take a pass
            design.rows.check_replay("copies")
    except InputError:
        return _MarkedRows(design)
    return design.rows


def count_copies(spectrum: Spectrum, rows: Rows | Block | None) -> np.ndarray | None:
    """(m,), on the host: how many residual df each response owes to copies, if that matters."""
    factor, rank, free = spectrum.factor, spectrum.rank[..., None], spectrum.residual_df[..., None]
    exact, backend, to_host = spectrum.rss == 0, factor.backend, factor.backend.to_host
    matter = (free > 0) & (free <= rank * spectrum.xp.where(exact, _MOST_DF_IF_EXACT, _MOST_DF))
    if rows is None or not matter.any():
        return None
    matter &= (spectrum.condition[..., None] > _LEAST_CONDITION) | (factor.p > rank + 1)
    if not matter.any():
        return None
    x, y = _marks_of(backend, rows)
    if np.diff(np.sort(x, axis=-2), axis=-2).all():
        return None
    x, y = np.broadcast_arrays(x, y[..., spectrum.responses])
    order = np.lexsort((y, x), axis=-2)
    x, y = (np.diff(np.take_along_axis(each, order, axis=-2), axis=-2) for each in (x, y))
    spread = to_host(
        factor.y_length[..., spectrum.responses] / factor.sum_weights[..., None] ** 0.5
    )
    copies = ((x == 0) & (y <= _RESPONSE_GAP * spread[..., None, :])).sum(axis=-2)
    return np.minimum(copies, to_host(free)) * to_host(matter)


def _marks_of(backend: Backend, rows: Any) -> Any:
    if isinstance(rows, Block):
        return _marks(backend, rows)
    if isinstance(rows, _MarkedRows):
        return rows.marks
    return rows.map_reduce(partial(_marks_if_few, backend), _joined)[0]


def _marks(backend: Backend, block: Block) -> _Marks:
    bits = (backend.to_host(block.x) + 0.0).view(np.uint64)  # -0.0 + 0.0 is 0.0
    bits = (bits + np.uint64(1 << _IGNORED_BITS - 1)) >> np.uint64(_IGNORED_BITS)
    odd = hash_array(np.arange(bits.shape[-1]))[:, None] | np.uint64(1)
    used = True if block.weights is None else backend.to_host(block.weights > 0)[..., None]
    return _Marks(bits @ odd, np.where(used, backend.to_host(block.target), np.nan))


def _marks_if_few(backend: Backend, block: Block) -> tuple[_Marks | None, int]:
    """The marks of the rows that count, or None if copies cannot matter; and up to how many can."""
    most = (_MOST_DF_IF_EXACT + 1) * block.x.shape[1] + 1
    used: Any = slice(None) if block.weights is None else backend.to_host(block.weights > 0)
    if len(np.arange(len(block.x))[used]) > most:
        return None, most
    return _Marks(*(each[used] for each in _marks(backend, block))), most


def _joined(left: Any, right: Any) -> tuple[_Marks | None, int]:
    (first, most), second = left, right[0]
    if first is None or second is None or len(first.x) + len(second.x) > most:
        return None, most
    return _Marks(*map(np.concatenate, zip(first, second, strict=True))), most
