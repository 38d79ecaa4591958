"""Lanes: how one kernel source fills a SIMD register on the CPU and a warp on the GPU.

    for k in range(lane(), m, LANES):
        store(a, i, k, load(a, i, k) - f * load(b, i, k))

Here `load` gives a pack of LANES neighbouring numbers. On the GPU it gives one number, and the
neighbours are in the other threads of the warp. Rows are padded to whole packs, and lanes past the
end of a row hold rubbish, which must be masked before lanes are combined. Compilers vectorise plain
loops too, but on rows of 30 they spend most of the time in the scalar remainder.

Loops over single numbers go `range(lane(), m, THREADS)`. One thread must `sync()` before it
reads what another wrote.

This module only declares the primitives. Before a kernel is compiled, `simd` or `cuda` puts its own
version of each in their place.
"""

from typing import Any, NoReturn, TypeAlias

import numpy as np

LANES = 8
THREADS = 1

Index: TypeAlias = int | np.integer
Pack: TypeAlias = Any
"""A number in each lane. It has + - * and /, in which a plain number stands for its copies."""

rows = range
"""For a hot loop over a matrix's rows. A GPU unrolls these alone, to have many loads under way."""


def _only_compiled() -> NoReturn:
    """Refuse a call of a lane primitive from plain Python, where it is only a declaration."""
    raise NotImplementedError("A step that uses the lanes runs only as a part of a Kernel.")


def lane() -> int:
    """This thread's place among those that share a step: 0 on the CPU, and 0 to 31 on a GPU."""
    _only_compiled()


def warp() -> int:
    """The number of this thread's warp, by which a GPU kernel picks that warp's own arrays."""
    _only_compiled()


def sync() -> None:
    """A barrier: wait for the reads and writes of the warp's other threads. A CPU has none."""
    _only_compiled()


def load(a: np.ndarray, i: Index, k: Index) -> Pack:
    """The pack of LANES neighbouring numbers that starts at a[i, k]. A GPU thread gets one."""
    _only_compiled()


def at(a: np.ndarray, i: Index, k: Index) -> float:
    """The number a[i, k], for inner loops. To save a test, neither index may be negative."""
    _only_compiled()


def store(a: np.ndarray, i: Index, k: Index, pack: Pack) -> None:
    """Write a pack to a[i, k] and the entries after it. A GPU thread writes its own one."""
    _only_compiled()


def spread(number: float) -> Pack:
    """A pack with the same number in every lane, such as the start of a sum."""
    _only_compiled()


def position(k: int) -> Pack:
    """The pack k, k + 1, …: the index in its row of each lane of the pack that starts at k."""
    _only_compiled()


def if_less(a: Pack, b: Pack, then: Pack, otherwise: Pack) -> Pack:
    """`then if a < b else otherwise`, lane by lane and with no jump. NaN gives `otherwise`."""
    _only_compiled()


def greater(a: Pack, b: Pack) -> Pack:
    """The greater of the two, lane by lane; `a` where `b` is NaN."""
    _only_compiled()


def lesser(a: Pack, b: Pack) -> Pack:
    """The lesser of the two, lane by lane; `a` where `b` is NaN."""
    _only_compiled()


def root(pack: Pack) -> Pack:
    """The square root of a pack, or of a number."""
    _only_compiled()


def magnitude(pack: Pack) -> Pack:
    """The absolute value of a pack, or of a number."""
    _only_compiled()


def lane_sum(pack: Pack) -> float:
    """The sum over all lanes. Every thread must call it, and gets the same number."""
    _only_compiled()


def lane_max(pack: Pack) -> float:
    """The largest of all lanes, none of which may be NaN."""
    _only_compiled()
