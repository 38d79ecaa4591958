"""The suffix kernels on the GPU, where each thread is a lane."""

from collections.abc import Callable
from functools import cache

import cupy
from cupyx import jit

from gpusel.backend import CupyBackend
from gpusel.kernels.cuda import CudaKernel
from gpusel.kernels.signature import Floats1, Floats2
from gpusel.kernels.suffixes.scatter import scatter
from gpusel.kernels.suffixes.summarise import summarise
from gpusel.kernels.suffixes.triangles import Triangles, Work
from gpusel.kernels.suffixes.weigh import weigh

BLOCK = 128
# Enough to hide the latency of memory, and few enough for the hot scratch to stay in the cache.
_BLOCKS_PER_MULTIPROCESSOR = 4


def _summarise(
    work: Work, triangles: Triangles, out: Floats2, columns: int, floor: float, with_spread: bool
) -> None:
    """The GPU's entry to `summarise`, which finds the best RSS and its spread by prefix and size.

    Of n threads, each takes every n-th prefix, and has its own column of the scratch `work`. The
    arguments are passed on unchanged, and `summarise` describes them.

    In short, `out` gets the summaries of all subsets of the suffix's `columns`, and only the best
    two unless `with_spread` is set. A squared pivot of at most `floor` makes a model invalid.
    """
    thread = cupy.int64(jit.grid(1))
    threads = cupy.int64(jit.gridsize(1))
    summarise(thread, threads, work, triangles, out, columns, floor, with_spread)


def _weigh(
    work: Work,
    triangles: Triangles,
    out: Floats2,
    columns: int,
    floor: float,
    reference_rss: Floats2,
    prior_factors: Floats1,
    n: int,
    least_ratio: float,
) -> None:
    """The GPU's entry to `weigh`, which sums the models' weights and coefficients by prefix.

    It only adds the thread's number and the number of threads, so that each takes its share of the
    prefixes and has a column of `work`. `weigh` describes the other arguments. In short, `out` gets
    the sums over the subsets of the suffix's `columns`, a squared pivot of at most `floor` makes a
    model invalid, and the last four give a model's weight.
    """
    thread = cupy.int64(jit.grid(1))
    threads = cupy.int64(jit.gridsize(1))
    weigh(
        thread, threads, work, triangles, out, columns, floor, reference_rss, prior_factors, n,
        least_ratio,
    )  # fmt: skip


def _scatter(
    work: Work,
    triangles: Triangles,
    out: Floats2,
    columns: int,
    floor: float,
    reference_rss: Floats2,
    prior_factors: Floats1,
    n: int,
    least_ratio: float,
    variance_factors: Floats2,
    centre: Floats1,
) -> None:
    """The GPU's entry to `scatter`, which sums the coefficients' second moments by prefix.

    It only adds the thread's number and the number of threads, so that each takes its share of the
    prefixes and has a column of `work`. `scatter` describes the other arguments. In short, `out`
    gets the moments about `centre`, over the subsets of the suffix's `columns`. A squared pivot of
    at most `floor` makes a model invalid, the next four give its weight, and `variance_factors`
    turn its RSS into its σ².
    """
    thread = cupy.int64(jit.grid(1))
    threads = cupy.int64(jit.gridsize(1))
    scatter(
        thread, threads, work, triangles, out, columns, floor, reference_rss, prior_factors, n,
        least_ratio, variance_factors, centre,
    )  # fmt: skip


@cache
def kernel(name: str) -> CudaKernel:
    """The enumeration's GPU kernel of this name. It is kept, so that it compiles only once."""
    entries: dict[str, Callable[..., None]] = {
        "summarise": _summarise,
        "weigh": _weigh,
        "scatter": _scatter,
    }
    return CudaKernel(entries[name])


def launch(name: str, cells: int, triangles: Triangles, *arguments: cupy.ndarray | float) -> None:
    """Run one of the enumeration's kernels on the GPU, with `cells` of scratch for each thread.

    `triangles` has a column for each prefix, and `arguments` are the kernel's later ones. There is
    a thread for each prefix, up to as many as the device can keep busy.
    """
    prefixes = triangles.shape[1]
    blocks_for_all = (prefixes + BLOCK - 1) // BLOCK
    most_blocks = CupyBackend().multiprocessors() * _BLOCKS_PER_MULTIPROCESSOR
    blocks = min(blocks_for_all, most_blocks)
    work = cupy.empty((cells, blocks * BLOCK))
    kernel(name).launch(blocks, BLOCK, work, triangles, *arguments)
