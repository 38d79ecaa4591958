"""Compiled inner loops."""

import math

import numpy as np


def aligned(*shape: int) -> np.ndarray:
    """Zeros that start on a cache line, so that no pack straddles two."""
    cells = math.prod(shape)
    raw = np.zeros(cells + 8)
    return raw[-raw.ctypes.data % 64 // 8 :][:cells].reshape(shape)
