"""Rows that are copies of others, but for their last digits.

A copy is fitted as well as its original, so it passes for evidence that there is little noise.
One copy in wide data sends GCV and REML to k = 0.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.util import hash_array

from gpusel.backend import Array, Backend
from gpusel.errors import InputError
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.memory import MemoryRows
from gpusel.inputs.design.rows import Block, Result, Rows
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


class _Fingerprints(NamedTuple):
    """Enough of each row to tell whether it is a copy of another."""

    x: np.ndarray
    """(..., rows, 1): a hash of the predictors."""
    y: np.ndarray
    """(..., rows, responses), with NaN for a row of weight 0."""


class _Collected(NamedTuple):
    """The fingerprints of the rows of positive weight that a pass has seen."""

    prints: _Fingerprints | None
    """None once the rows are too many for copies to matter."""
    most_rows: int

    def merge(self, other: "_Collected") -> "_Collected":
        """The fingerprints of both sets of rows, or none if together they are over `most_rows`."""
        mine = self.prints
        theirs = other.prints
        if mine is None or theirs is None or len(mine.x) + len(theirs.x) > self.most_rows:
            return _Collected(None, self.most_rows)
        x = np.concatenate([mine.x, theirs.x])
        y = np.concatenate([mine.y, theirs.y])
        return _Collected(_Fingerprints(x, y), self.most_rows)


class _WatchedRows:
    """Rows that come only once, so their fingerprints are taken during that pass."""

    def __init__(self, rows: Rows, backend: Backend) -> None:
        self.rows = rows
        self.backend = backend
        self.prints: _Fingerprints | None = None

    @property
    def n_dropped(self) -> int:
        return self.rows.n_dropped

    def check_replay(self, purpose: str) -> None:
        self.rows.check_replay(purpose)

    def labels(self) -> pd.Index:
        return self.rows.labels()

    def map_reduce(
        self, function: Callable[[Block], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """Do the caller's pass as `Rows.map_reduce` does, and keep the rows' fingerprints too.

        Each block gives a pair: the caller's result, and the block's fingerprints.
        """
        result, collected = self.rows.map_reduce(
            lambda block: (function(block), _collect(self.backend, block)),
            lambda left, right: (merge(left[0], right[0]), left[1].merge(right[1])),
        )
        self.prints = collected.prints
        return result


def watched(design: Design) -> Rows:
    """The design's rows, in a form in which `count_copies` can look at them after the reduction.

    Rows that can be read again are returned as they are. Those that come only once are wrapped, so
    that the reduction's own pass takes their fingerprints.
    """
    # Rows in memory can always be read again, and their `check_replay` would cost a pass.
    if isinstance(design.rows, MemoryRows):
        return design.rows
    try:
        design.rows.check_replay("copies")
    except InputError:
        return _WatchedRows(design.rows, design.backend)
    return design.rows


def count_copies(spectrum: Spectrum, rows: Rows | Block | None) -> np.ndarray | None:
    """(..., m), on the host: how many residual df each response owes to copies of rows.

    None if there are no copies, or if they cannot matter.

    A row is a copy if its predictors have the same hash as another's, and its response is nearly
    the same. The default rule takes these counts off the residual degrees of freedom.
    """
    factor = spectrum.factor
    to_host = factor.backend.to_host
    matters = _may_matter(spectrum)
    if rows is None or not matters.any():
        return None
    x, y = _fingerprints_of(factor.backend, rows)
    all_differ = np.diff(np.sort(x, axis=-2), axis=-2).all()
    if all_differ:
        return None

    # Once the rows are sorted, a copy follows its original.
    x, y = np.broadcast_arrays(x, y[..., spectrum.responses])
    order = np.lexsort((y, x), axis=-2)
    x_gap = np.diff(np.take_along_axis(x, order, axis=-2), axis=-2)
    y_gap = np.diff(np.take_along_axis(y, order, axis=-2), axis=-2)
    y_length = factor.y_length[..., spectrum.responses]
    y_sd = to_host(y_length / factor.sum_weights[..., None] ** 0.5)
    is_copy = (x_gap == 0) & (y_gap <= _RESPONSE_GAP * y_sd[..., None, :])
    # Copies cannot take more residual degrees of freedom than there are.
    copies = np.minimum(is_copy.sum(axis=-2), to_host(spectrum.residual_df)[..., None])
    return np.where(to_host(matters), copies, 0)


def _may_matter(spectrum: Spectrum) -> Array:
    """(..., m): whether copies could mislead the choice of each response's k.

    They can if the residual degrees of freedom are few for the rank, so that copies may account for
    most of them. The exception is data that looks like groups of equal size, with like eigenvalues
    and no more columns than such groups would have. There, repeated rows are true observations.
    """
    rank = spectrum.rank[..., None]
    residual_df = spectrum.residual_df[..., None]
    most_df = rank * spectrum.xp.where(spectrum.rss == 0, _MOST_DF_IF_EXACT, _MOST_DF)
    has_few_df = (residual_df > 0) & (residual_df <= most_df)
    if not has_few_df.any():
        return has_few_df
    has_unlike_eigenvalues = spectrum.condition[..., None] > _LEAST_CONDITION
    # The indicators of g groups are g columns, whose rank after centring is g - 1.
    is_wider_than_groups = spectrum.factor.p > rank + 1
    return has_few_df & (has_unlike_eigenvalues | is_wider_than_groups)


def _fingerprints_of(backend: Backend, rows: Rows | Block) -> _Fingerprints:
    """The fingerprints of all the rows, from an earlier pass if one took them, or else afresh.

    The caller has made sure by `_may_matter` that the rows are few enough for a pass to keep them.
    """
    if isinstance(rows, Block):
        return _fingerprints(backend, rows)
    if isinstance(rows, _WatchedRows):
        prints = rows.prints
    else:
        prints = rows.map_reduce(partial(_collect, backend), _Collected.merge).prints
    assert prints is not None
    return prints


def _fingerprints(backend: Backend, block: Block) -> _Fingerprints:
    """The hash of each row's predictors, and its responses less any offset, on the host.

    The hash is a sum of the cells' leading bits, each times a random odd number. The last bits are
    rounded away, so that rows which differ only by rounding get the same hash.
    """
    bits = (backend.to_host(block.x) + 0.0).view(np.uint64)  # -0.0 + 0.0 is 0.0
    # Adding half of the last kept bit makes the shift round to the nearest.
    half = np.uint64(1 << (_IGNORED_BITS - 1))
    rounded = (bits + half) >> np.uint64(_IGNORED_BITS)
    # Setting the lowest bit makes each odd, so that no bits are lost as the products wrap around.
    multipliers = hash_array(np.arange(bits.shape[-1]))[:, None] | np.uint64(1)
    is_counted = True if block.weights is None else backend.to_host(block.weights > 0)[..., None]
    y = np.where(is_counted, backend.to_host(block.target), np.nan)
    return _Fingerprints(rounded @ multipliers, y)


def _collect(backend: Backend, block: Block) -> _Collected:
    """The fingerprints of a block's rows of positive weight, unless they are too many to matter.

    `most_rows` is the largest number of rows for which `_may_matter` can be true with p columns.
    """
    rows, p = block.x.shape
    # The rows are the residual df, plus the rank, which is at most p, plus 1 for the intercept.
    most_rows = (_MOST_DF_IF_EXACT + 1) * p + 1
    counted = np.arange(rows)
    if block.weights is not None:
        counted = counted[backend.to_host(block.weights > 0)]
    if len(counted) > most_rows:
        return _Collected(None, most_rows)
    x, y = _fingerprints(backend, block)
    return _Collected(_Fingerprints(x[counted], y[counted]), most_rows)
