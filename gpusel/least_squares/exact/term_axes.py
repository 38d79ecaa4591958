"""A basis for each term of several columns in which the relaxation bound is tight.

Rotating a term's columns among themselves changes no model. The bound is tightest when the term's
block of the inverse Gram matrix is diagonal, and it learns nothing from a column that lies in a
dependency. So the first columns are made the block's eigenvectors, and the directions that other
terms can also supply get the last ones.
"""

from itertools import pairwise

import numpy as np

from gpusel.rounding import DEPENDENCY_NOISE, RANK_TOLERANCE

# On fewer columns a search is over too soon, and on more the SVD would delay its start.
FEWEST_COLUMNS = 48
MOST_COLUMNS = 600
# The rank tolerance applies to a short column's own length, so it may not be mixed with others.
_SHORTEST = 0.01


def is_worth_turning(shape: tuple[int, ...], starts: np.ndarray) -> bool:
    """Whether rotating the terms' columns would repay its SVD, for this (rows, count) shape.

    `starts` has each term's first column. Only a term of several columns can be rotated.
    """
    rows, count = shape
    return FEWEST_COLUMNS <= count <= min(rows, MOST_COLUMNS) and np.diff(starts).max() > 1


def along_axes(columns: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """A problem's columns, with those of each wide term rotated onto that term's axes.

    `columns` is (rows, count), without the response, and `starts` has each term's first column.
    They come back unchanged if the rotation is not worth its cost.
    """
    if not is_worth_turning(columns.shape, starts):
        return columns
    lengths = np.linalg.norm(columns, axis=0)
    unit = columns / np.where(lengths > 0, lengths, 1.0)
    turned = columns.copy()
    _, singular, right = np.linalg.svd(unit, full_matrices=False)
    kept = singular > RANK_TOLERANCE
    null = right[~kept].T  # the dependencies
    inverse_root = right[kept].T / singular[kept]  # times its transpose, the Gram's pseudo-inverse
    for start, stop in pairwise(starts):
        if stop - start < 2:
            continue
        term = slice(start, stop)
        shortest = lengths[term].min()
        if shortest >= _SHORTEST:
            # The rotated columns all get the length of the shortest, so that none magnifies its
            # rounding.
            turned[:, term] = shortest * unit[:, term] @ _axes(null[term], inverse_root[term])
    return turned


def _axes(null: np.ndarray, inverse_root: np.ndarray) -> np.ndarray:
    """The rotation of one term, from its rows of the null space and of the inverse's root.

    First come the directions that are the term's own, and then those that it shares with others.
    """
    # The left singular vectors with some weight are the directions that take part in a dependency.
    # The basis must be square, so it is completed if the dependencies are fewer than the columns.
    basis, weights, _ = np.linalg.svd(null, full_matrices=null.shape[0] > null.shape[1])
    shared_count = np.count_nonzero(weights > DEPENDENCY_NOISE)
    shared = basis[:, :shared_count]
    own = basis[:, shared_count:]
    # The own directions become the eigenvectors of the inverse's block.
    own = own @ np.linalg.svd(own.T @ inverse_root, full_matrices=False)[0]
    # Mixed, so that the last of them has a clear part in every dependency: a rank is found column
    # by column, and a part as small as the SVD's rounding would be misjudged.
    mixing = np.random.default_rng(0).standard_normal((shared.shape[1],) * 2)
    return np.hstack([own, shared @ np.linalg.qr(mixing)[0]])
