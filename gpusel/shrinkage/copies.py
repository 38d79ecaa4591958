"""Rows that are exact copies of others.

A copy is fitted as well as its original, so it passes for evidence that there is little noise.
One copy in wide data sends GCV and REML to k = 0.
"""

import operator
from functools import partial

import numpy as np
from pandas.util import hash_array

from gpusel.backend import Backend
from gpusel.errors import InputError
from gpusel.inputs.rows import Block, Rows
from gpusel.shrinkage.spectrum import Spectrum

# Copies are sought up to so many residual df for each component. In taller data they do no
# harm, and with discrete columns most of them are true observations.
_MOST_DF = 2
_MOST_DF_IF_EXACT = 100
# Groups of like size have like eigenvalues, which cannot tell noise from signal without the
# residuals. A response that is constant in each group stays an exact fit.
_LEAST_CONDITION = 3


def count_copies(spectrum: Spectrum, rows: Rows | Block | None) -> np.ndarray:
    """(m,), on the host: how many residual df each response owes to copies, where that matters."""
    factor, to_host = spectrum.factor, spectrum.factor.backend.to_host
    free, rank, condition = (
        to_host(part)[..., None]
        for part in (spectrum.residual_df, spectrum.rank, spectrum.condition)
    )
    exact = to_host(spectrum.rss == 0)
    matter = (free > 0) & (free <= rank * np.where(exact, _MOST_DF_IF_EXACT, _MOST_DF))
    matter &= (condition > _LEAST_CONDITION) | (factor.p > rank + 1)
    if rows is None or not matter.any():
        return np.zeros(exact.shape)
    read = partial(_hashed, factor.backend, spectrum.responses)
    if isinstance(rows, Block):
        parts = read(rows)
    else:
        try:
            rows.check_replay("copies")
        except InputError:  # the rows are gone, but an exact fit of wide data points to copies
            return free * (exact & (rank < factor.p) & (free <= rank))
        parts = rows.map_reduce(read, operator.add)
    x, y, weights = (np.concatenate(part, axis=-2) for part in zip(*parts, strict=True))
    x = np.where(weights > 0, x, _hash(np.arange(x.shape[-2]))[:, None])
    if not _repeats(x).any():
        return np.zeros(exact.shape)
    return np.minimum(_repeats(x + _hash(y)), free) * matter


def _hashed(backend: Backend, responses: slice, block: Block) -> list[tuple[np.ndarray, ...]]:
    """A hash of each row of X, the responses and the weights, each with a row for each row."""
    odd = _hash(np.arange(block.x.shape[-1])) | np.uint64(1)
    x = _hash(backend.to_host(block.x)) @ odd[:, None]
    y = backend.to_host(block._replace(y=block.y[..., responses]).target)
    weights = np.ones(x.shape[:-1]) if block.weights is None else backend.to_host(block.weights)
    return [(x, y, weights[..., None])]


def _hash(values: np.ndarray) -> np.ndarray:
    return hash_array(values.ravel() + 0.0).reshape(values.shape)  # -0.0 + 0.0 is 0.0


def _repeats(hashes: np.ndarray) -> np.ndarray:
    return (np.diff(np.sort(hashes, axis=-2), axis=-2) == 0).sum(axis=-2)
