"""A weighted sum of each row of a matrix, for rows that are not copied.

An edit changes a row's checksum, and a missing or huge cell spoils it.
"""

import numpy as np

from gpusel.backend import NUMPY, Array, Backend, home_of
from gpusel.inputs.design import memory
from gpusel.inputs.frames.screening import probe_of
from gpusel.parallel import thread_map
from gpusel.pieces import cut
from gpusel.rounding import RANK_TOLERANCE


def checksums(matrix: Array, backend: Backend, threads: int = 1) -> Array:
    """(rows,): the checksum of each row of a matrix (rows, columns), on the host or the back end.

    It is the row's product with a fixed vector of weights, the probe. A large matrix on the host is
    done in pieces, which the threads share.
    """
    home = home_of(matrix, backend)
    probe = home.asarray(probe_of(matrix.shape[1]))

    def of_rows(rows: slice) -> Array:
        with np.errstate(all="ignore"):
            return matrix[rows] @ probe

    if home != NUMPY or matrix.size <= memory.MOST_COPIED_CELLS:
        return of_rows(slice(None))
    pieces = list(cut(len(matrix), matrix.shape[1], memory.MOST_COPIED_CELLS))
    return np.concatenate(list(thread_map(of_rows, pieces, threads)))


def is_intact(matrix: Array, former: Array, backend: Backend) -> bool:
    """Whether a matrix still has the `former` checksums of its rows, but for rounding.

    A batch does not copy the caller's large arrays, so this tells whether they were edited since.
    """
    with np.errstate(all="ignore"):
        # A checksum's rounding goes by that of the cells' magnitudes, in which nothing cancels.
        change = abs(checksums(matrix, backend) - former)
        return bool((change <= RANK_TOLERANCE * checksums(abs(matrix), backend)).all())
