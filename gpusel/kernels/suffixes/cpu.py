"""The suffix kernels on the CPU, where the lanes are those of a SIMD register."""

from typing import Any

from gpusel.kernels import aligned
from gpusel.kernels.kernel import Kernel
from gpusel.kernels.lanes import LANES
from gpusel.kernels.suffixes.scatter import SCATTER
from gpusel.kernels.suffixes.summarise import SUMMARISE
from gpusel.kernels.suffixes.weigh import WEIGH

_KERNELS: dict[str, Kernel] = {"summarise": SUMMARISE, "weigh": WEIGH, "scatter": SCATTER}


def launch(name: str, cells: int, *arguments: Any) -> None:
    _KERNELS[name](0, LANES, aligned(cells, LANES), *arguments)
