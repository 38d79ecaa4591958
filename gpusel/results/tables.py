"""Tables of models, cheap to build whether they have nine rows or a million."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import chain, compress

import numpy as np
import pandas as pd

from gpusel.inputs.terms import Terms

try:  # pandas 3; several times quicker than the constructor, which would dominate a small search
    from pandas.api.internals import create_dataframe_from_blocks
except ImportError:
    create_dataframe_from_blocks = None

# From here on it pays to name each pattern of 8 terms once, and to join the names in bulk.
_MANY_MODELS = 2000


def term_names(terms: Terms, members: np.ndarray) -> np.ndarray:
    """The tuple of names for each row of a boolean (models, terms) array."""
    if len(members) < _MANY_MODELS:
        each = [term.names for term in terms.items]
        return _objects(tuple(chain.from_iterable(compress(each, row))) for row in members.tolist())
    names = _objects([()]).repeat(len(members))
    for byte, codes in enumerate(np.packbits(members, axis=1, bitorder="little").T):
        patterns = _objects([()])
        for term in terms.items[8 * byte : 8 * byte + 8]:
            patterns = np.concatenate([patterns, patterns + _objects([term.names])])
        holders = np.flatnonzero(codes)
        names[holders] += patterns[codes[holders]]
    return names


def _objects(tuples: Iterable[tuple[str, ...]]) -> np.ndarray:
    return np.fromiter(tuples, dtype=object)


def make_frame(columns: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """A data frame that shares no memory with these columns."""
    if create_dataframe_from_blocks is None:
        return pd.DataFrame(columns, copy=True)
    arrays = list(columns.values())
    places: dict[np.dtype, list[int]] = {}
    for place, array in enumerate(arrays):
        places.setdefault(array.dtype, []).append(place)
    blocks = [(np.array([arrays[j] for j in same]), np.array(same)) for same in places.values()]
    return create_dataframe_from_blocks(
        blocks, pd.RangeIndex(len(arrays[0])), name_index(tuple(columns))
    )


def name_index(names: tuple[str, ...]) -> pd.Index:
    """An Index that is the caller's to change. pandas copies one far faster than it makes one."""
    return _index(names).copy(deep=True)


@lru_cache(maxsize=64)
def _index(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names)
