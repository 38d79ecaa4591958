"""The entry point on the GPU: each warp goes on with its own descent."""

from gpusel.kernels.lanes import warp
from gpusel.kernels.search.descent import descend
from gpusel.kernels.search.layout import Data


def descend_each(
    gram: Data,
    inverse: Data,
    nodes: Data,
    frames: Data,
    scratch: Data,
    leaf: Data,
    control: Data,
    needs: Data,
    limits: Data,
    tops: Data,
    found: Data,
    members: Data,
    budget: float,
) -> None:
    """The arrays are those of `descend`, with a first axis over the warps on all but `needs`."""
    w = warp()
    if w < len(control):
        descend(
            gram[w], inverse[w], nodes[w], frames[w], scratch[w], leaf[w], control[w], needs,
            limits[w], tops[w], found[w], members[w], budget,
        )  # fmt: skip
