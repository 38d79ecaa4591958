"""Rows that are exact copies of others.

A copy is fitted as well as its original, so it passes for evidence that there is little noise.
One copy in wide data sends GCV and REML to k = 0.
"""

import operator

import numpy as np
from pandas.util import hash_array

from gpusel.errors import InputError
from gpusel.inputs.design.rows import Block, Rows
from gpusel.shrinkage.spectrum import Spectrum

# Copies are sought up to so many residual df for each component. In taller data they do no
# harm, and with discrete columns most of them are true observations.
_MOST_DF = 2
_MOST_DF_IF_EXACT = 20
# Groups of like size have like eigenvalues, which cannot tell noise from signal without the
# residuals. A response that is constant in each group stays an exact fit.
_LEAST_CONDITION = 3


def count_copies(spectrum: Spectrum, rows: Rows | Block | None) -> np.ndarray | None:
    """(m,), on the host: how many residual df each response owes to copies, if that matters."""
    factor, rank, free = spectrum.factor, spectrum.rank[..., None], spectrum.residual_df[..., None]
    exact, to_host = spectrum.rss == 0, factor.backend.to_host
    matter = (free > 0) & (free <= rank * spectrum.xp.where(exact, _MOST_DF_IF_EXACT, _MOST_DF))
    if rows is None or not matter.any():
        return None
    matter &= (spectrum.condition[..., None] > _LEAST_CONDITION) | (factor.p > rank + 1)
    if not matter.any():
        return None
    try:
        if not isinstance(rows, Block):
            rows.check_replay("copies")
    except InputError:  # the rows are gone, but an exact fit of wide data points to copies
        return to_host(free * (exact & (rank < factor.p) & (free <= rank)))
    blocks = [rows] if isinstance(rows, Block) else rows.map_reduce(_in_list, operator.add)
    y = np.concatenate([to_host(block.target[..., spectrum.responses]) for block in blocks], -2)
    if not _repeats(y).any():
        return None
    odd = _hash(np.arange(factor.p)) | np.uint64(1)
    x = np.concatenate([_hash(to_host(block.x)) @ odd for block in blocks], axis=-1)
    if blocks[0].weights is not None:  # a row of weight 0 is like no other
        used = np.concatenate([to_host(block.weights) > 0 for block in blocks], axis=-1)
        x = np.where(used, x, _hash(np.arange(x.shape[-1])))
    return np.minimum(_repeats(x[..., None] + _hash(y)), to_host(free)) * to_host(matter)


def _in_list(block: Block) -> list[Block]:
    return [block]


def _hash(values: np.ndarray) -> np.ndarray:
    return hash_array(values.ravel() + 0.0).reshape(values.shape)  # -0.0 + 0.0 is 0.0


def _repeats(values: np.ndarray) -> np.ndarray:
    ordered = np.sort(values, axis=-2)
    return (ordered[..., 1:, :] == ordered[..., :-1, :]).sum(axis=-2)
