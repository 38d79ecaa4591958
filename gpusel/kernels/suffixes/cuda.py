"""The suffix kernels on the GPU, where each thread is a lane."""

from functools import cache
from typing import Any

import cupy
from cupyx import jit

from gpusel.backend import CupyBackend
from gpusel.kernels.cuda import Kernel
from gpusel.kernels.suffixes.scatter import scatter
from gpusel.kernels.suffixes.summarise import summarise
from gpusel.kernels.suffixes.weigh import weigh

BLOCK = 128
# Enough to hide the latency of memory, and few enough for the hot scratch to stay in the cache.
_BLOCKS_PER_MULTIPROCESSOR = 4


def _summarise(
    work: Any, triangles: Any, out: Any, columns: int, floor: float, with_spread: bool
) -> None:
    slot = cupy.int64(jit.grid(1))
    summarise(slot, cupy.int64(jit.gridsize(1)), work, triangles, out, columns, floor, with_spread)


def _weigh(
    work: Any,
    triangles: Any,
    out: Any,
    columns: int,
    floor: float,
    par: Any,
    tilts: Any,
    n: int,
    least: float,
) -> None:
    slot, stride = cupy.int64(jit.grid(1)), cupy.int64(jit.gridsize(1))
    weigh(slot, stride, work, triangles, out, columns, floor, par, tilts, n, least)


def _scatter(
    work: Any,
    triangles: Any,
    out: Any,
    columns: int,
    floor: float,
    par: Any,
    tilts: Any,
    n: int,
    least: float,
    factors: Any,
    centre: Any,
) -> None:
    slot, stride = cupy.int64(jit.grid(1)), cupy.int64(jit.gridsize(1))
    scatter(
        slot, stride, work, triangles, out, columns, floor, par, tilts, n, least, factors, centre
    )


@cache
def kernel(name: str) -> Kernel:
    return Kernel({"summarise": _summarise, "weigh": _weigh, "scatter": _scatter}[name])


def launch(name: str, cells: int, triangles: Any, *arguments: Any) -> None:
    resident = CupyBackend().multiprocessors() * _BLOCKS_PER_MULTIPROCESSOR
    blocks = min(resident, -(-triangles.shape[1] // BLOCK))
    work = cupy.empty((cells, blocks * BLOCK))
    kernel(name).launch(blocks, BLOCK, work, triangles, *arguments)
