"""The compiled inner loops.

    search       the exact branch and bound
    local        the tabu search
    sampler      the Markov chain over models
    suffixes     the last levels of an enumeration
    wide         the bound of a penalised search on wide data
    few_terms    every model of a small problem
    small_block  the triangle of a small block of rows
    vetoes       `conflicts` and `max_vif`, for all of those

The other modules turn that source into machine code. `kernel` declares a kernel, and `signature`
has the types of its arguments. `lanes` has the primitives of its inner loops, which `simd` defines
for the CPU and `cuda` for a GPU. `build` compiles it ahead of time, `objects` loads the result, and
`jit` stands in where that does not fit.
"""

import math

import numpy as np

_CACHE_LINE = 64  # bytes
_CELL = 8


def aligned(*shape: int) -> np.ndarray:
    """An array of zeros that starts on a cache line, so that no pack of a kernel straddles two."""
    cells = math.prod(shape)
    padded = np.zeros(cells + _CACHE_LINE // _CELL)
    bytes_to_next_line = -padded.ctypes.data % _CACHE_LINE
    first = bytes_to_next_line // _CELL
    return padded[first : first + cells].reshape(shape)
