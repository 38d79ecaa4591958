"""The suffix kernels on the CPU, where the lanes are those of a SIMD register."""

from typing import Any

from gpusel.kernels import aligned
from gpusel.kernels.compile import compiled
from gpusel.kernels.lanes import LANES
from gpusel.kernels.suffixes.scatter import scatter
from gpusel.kernels.suffixes.summarise import summarise
from gpusel.kernels.suffixes.weigh import weigh

_KERNELS = {kernel.__name__: compiled(kernel) for kernel in (summarise, weigh, scatter)}


def launch(name: str, cells: int, *arguments: Any) -> None:
    _KERNELS[name](0, LANES, aligned(cells, LANES), *arguments)
