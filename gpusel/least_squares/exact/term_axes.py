"""A basis for each term of several columns in which the relaxation bound is tight.

Turning a term's columns changes no model. The bound takes each term's block of the inverse for
diagonal, and it gives away every column that lies in a dependency. So the first columns are made
the block's eigenvectors, and the directions that other terms can also supply get the last ones.
"""

from itertools import pairwise

import numpy as np

from gpusel.rounding import DEPENDENCY_NOISE, RANK_TOLERANCE

# On fewer columns a search is over too soon, and on more the SVD would delay its start.
_FEWEST_COLUMNS, _MOST_COLUMNS = 48, 600
# The rank tolerance applies to a short column's own length, so it may not be mixed with others.
_SHORTEST = 0.01


def is_worth_turning(shape: tuple[int, ...], starts: np.ndarray) -> bool:
    rows, count = shape
    return _FEWEST_COLUMNS <= count <= min(rows, _MOST_COLUMNS) and np.diff(starts).max() > 1


def along_axes(columns: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """`Problem.matrix`'s columns, turned term by term where that is worth it."""
    if not is_worth_turning(columns.shape, starts):
        return columns
    lengths = np.linalg.norm(columns, axis=0)
    unit, turned = columns / np.where(lengths > 0, lengths, 1.0), columns.copy()
    _, singular, right = np.linalg.svd(unit, full_matrices=False)
    kept = singular > RANK_TOLERANCE
    null, inverse_root = right[~kept].T, right[kept].T / singular[kept]
    for term in (slice(*ends) for ends in pairwise(starts)):
        if term.stop - term.start > 1 and (shortest := lengths[term].min()) >= _SHORTEST:
            turned[:, term] = shortest * unit[:, term] @ _axes(null[term], inverse_root[term])
    return turned


def _axes(null: np.ndarray, inverse_root: np.ndarray) -> np.ndarray:
    """An orthogonal matrix, from a term's rows of the null space and of the inverse's root."""
    basis, weights, _ = np.linalg.svd(null, full_matrices=null.shape[0] > null.shape[1])
    shared, own = np.split(basis, [np.count_nonzero(weights > DEPENDENCY_NOISE)], axis=1)
    own = own @ np.linalg.svd(own.T @ inverse_root, full_matrices=False)[0]
    # Mixed, so that the last of them has a clear part in every dependency: a rank is found column
    # by column, and a part as small as the SVD's rounding would be misjudged.
    mixing = np.random.default_rng(0).standard_normal((shared.shape[1],) * 2)
    return np.hstack([own, shared @ np.linalg.qr(mixing)[0]])
