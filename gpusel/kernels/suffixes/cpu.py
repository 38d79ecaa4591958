"""The suffix kernels on the CPU, where the lanes are those of a SIMD register."""

import numpy as np

from gpusel.kernels import aligned
from gpusel.kernels.kernel import Kernel
from gpusel.kernels.lanes import LANES
from gpusel.kernels.suffixes.scatter import SCATTER
from gpusel.kernels.suffixes.summarise import SUMMARISE
from gpusel.kernels.suffixes.weigh import WEIGH

_KERNELS: dict[str, Kernel] = {"summarise": SUMMARISE, "weigh": WEIGH, "scatter": SCATTER}


def launch(name: str, cells: int, *arguments: np.ndarray | float) -> None:
    """Run one of the enumeration's kernels on this thread, with `cells` of scratch for each lane.

    `arguments` are the kernel's own, from `triangles` on. The thread starts at prefix 0, and takes
    one pack of prefixes after another.

    `name` is "summarise", "weigh" or "scatter".
    """
    work = aligned(cells, LANES)
    _KERNELS[name](0, LANES, work, *arguments)
