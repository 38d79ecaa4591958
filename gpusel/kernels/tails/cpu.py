"""The tail kernels on the CPU, where the lanes are those of a SIMD register."""

from typing import Any

from gpusel.kernels import aligned
from gpusel.kernels.compile import compiled
from gpusel.kernels.lanes import LANES
from gpusel.kernels.tails.tally import tally
from gpusel.kernels.tails.weigh import weigh

_KERNELS = {"tally": compiled(tally), "weigh": compiled(weigh)}


def launch(name: str, cells: int, *arguments: Any) -> None:
    _KERNELS[name](0, LANES, aligned(cells, LANES), *arguments)
