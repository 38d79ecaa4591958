"""Dividing a batch's problems into parts, each of which makes one stack."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpusel.backend import NUMPY, Backend

# Groups with up to this many rows are padded to one height.
_FEWEST_ROWS = 32
_HOST_BLOCKS = 8

FIT_SCRATCH = 128
"""However small a problem is, its fit needs about this many cells of scratch."""


class Part(NamedTuple):
    """Problems that make one stack. Each layer is a group, with responses that share rows."""

    groups: np.ndarray
    """(layers,)"""
    responses: np.ndarray
    """(layers, responses)"""


def part_cells(backend: Backend) -> int:
    """How many numbers a stack's rows should hold: enough to hide the cost of Python's calls."""
    return backend.block_cells() * (_HOST_BLOCKS if backend == NUMPY else 1)


def make_parts(
    heights: np.ndarray, p: int, responses: int, absent: np.ndarray | None, backend: Backend
) -> list[Part]:
    """Divide the problems into parts, each of which is padded to one height and makes one stack.

    `heights` (groups,) counts each group's rows. There are p columns and so many `responses`, of
    which `absent` (rows, responses) marks the missing cells, if there are any.

    The groups of a part lie in one band of heights, within a factor of 2, so that padding wastes
    little. A band is cut into as many parts as `part_cells` requires.
    """
    bands = np.ceil(np.log2(np.maximum(heights, _FEWEST_ROWS)))
    parts = []
    for sets in _sets_sharing_rows(responses, absent):
        set_count, set_size = sets.shape
        for band in np.unique(bands):
            groups = np.flatnonzero(bands == band)
            tallest = int(heights[groups].max())
            # A layer holds a constant, p columns and its responses, but at least its fits' scratch.
            layer_cells = max(tallest * (1 + p + set_size), FIT_SCRATCH * set_size)
            layers = len(groups) * set_count  # one for each group and set
            # The parts are made equal, so that threads finish them together.
            count = min(layers, math.ceil(layers * layer_cells / part_cells(backend)))
            for some in np.array_split(np.arange(layers), count):
                which_group, which_set = np.divmod(some, set_count)
                parts.append(Part(groups[which_group], sets[which_set]))
    return parts


def _sets_sharing_rows(responses: int, absent: np.ndarray | None) -> Iterator[np.ndarray]:
    """The sets of responses that lack the same rows, as an array (sets, size) for each size.

    `absent` (rows, responses) marks the missing cells, or is None if there are none. The responses
    of a set can share one reduction of the predictors, and sets of one size can share a stack.
    """
    if absent is None:
        yield np.arange(responses)[None]
        return
    packed = np.ascontiguousarray(np.packbits(absent, axis=0).T)
    patterns = packed.view(f"V{packed.shape[1]}")[:, 0]  # one string of bytes for each response
    _, set_of, sizes = np.unique(patterns, return_inverse=True, return_counts=True)
    by_set = np.argsort(set_of, kind="stable")
    for size in np.unique(sizes):
        # `by_set` lists the responses set by set, so those of sets of this size fall into rows.
        yield by_set[sizes[set_of[by_set]] == size].reshape(-1, size)
