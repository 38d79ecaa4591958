"""Kernels for the GPU: the CPU's steps through `cupyx.jit`, with one warp as the lanes.

`jit.rawkernel` takes no compiler options, and compiles again whenever an array passes 2 GiB.
So its code generator is called directly. That is private, which is why CuPy's version is bounded.
"""

import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

import cupy
from cupy._core.core import compile_with_cache
from cupyx import jit
from cupyx.jit import _builtin_funcs, _compile, _cuda_typerules, _cuda_types

from gpusel.kernels.steps import rebind

WARP = 32
_ALL_LANES = 0xFFFFFFFF
ROW = 0  # the length of a padded row. Each kernel is given its own
_MODE = "numpy"  # in the default mode, `total = 0.0` declares a float32


Number: TypeAlias = float
"""What a pack is on a GPU: each thread has one number of it."""


def _lane() -> int:
    """`lanes.lane` on a GPU: this thread's place in its warp, as a block is one warp."""
    return cupy.int64(jit.threadIdx.x)


def _warp() -> int:
    """`lanes.warp` on a GPU: the number of this thread's warp, as a block is one warp."""
    return cupy.int64(jit.blockIdx.x)


def _sync() -> None:
    """`lanes.sync` on a GPU: wait until all the warp's threads have done their reads and writes."""
    jit.syncwarp()


def _load(a: cupy.ndarray, i: int, k: int) -> Number:
    """`lanes.load` and `lanes.at` on a GPU, where a thread's part of a pack is a[i, k].

    Each thread passes its own k, since a loop over packs starts at `lane()`.
    """
    return a[i][k]


def _store(a: cupy.ndarray, i: int, k: int, value: Number) -> None:
    """`lanes.store` on a GPU, where a thread writes its own number of the pack to a[i, k]."""
    a[i][k] = value


def _load_padded(a: cupy.ndarray, i: int, k: int) -> Number:
    """`lanes.load` on a GPU, for rows of the constant length ROW, which makes addresses cheap.

    The rows of `a` lie one after another, so a[i, k] is i × ROW + k numbers after its start.
    """
    return a[0][i * ROW + k]


def _store_padded(a: cupy.ndarray, i: int, k: int, value: Number) -> None:
    """`lanes.store` on a GPU, for rows of the constant length ROW, which makes addresses cheap.

    The rows of `a` lie one after another, so a[i, k] is i × ROW + k numbers after its start.
    """
    a[0][i * ROW + k] = value


def _as_number(value: Number) -> Number:
    """`lanes.spread` and `lanes.position` on a GPU, which only turn `value` into a float.

    A thread holds one number of a pack, so `spread` has nothing to copy. The index that a thread
    gives to `position` is already that of its own lane.
    """
    return cupy.float64(value)


def _if_less(a: Number, b: Number, then: Number, otherwise: Number) -> Number:
    """`lanes.if_less` on a GPU: `then if a < b else otherwise`, for this thread's own numbers."""
    return then if a < b else otherwise


def _greater(a: Number, b: Number) -> Number:
    """`lanes.greater` on a GPU: the greater of two numbers, or `a` if either is NaN.

    The steps rely on that to skip the NaN on a matrix's diagonal, so `max` would not do.
    """
    return b if a < b else a


def _lesser(a: Number, b: Number) -> Number:
    """`lanes.lesser` on a GPU: the lesser of two numbers, or `a` if either is NaN.

    The CPU's version treats NaN in the same way, which `min` does not promise.
    """
    return b if b < a else a


def _lane_sum(value: Number) -> Number:
    """`lanes.lane_sum` on a GPU: the sum over a warp's 32 threads, which each of them gets.

    In each of five rounds, a thread adds the value of the one whose number differs in one bit.
    """
    for level in range(5):
        value += jit.shfl_xor_sync(_ALL_LANES, value, 1 << level)
    return value


def _lane_max(value: Number) -> Number:
    """`lanes.lane_max` on a GPU: the maximum over a warp's 32 threads, which each of them gets.

    In each of five rounds, a thread compares with the one whose number differs in one bit.
    """
    for level in range(5):
        value = max(value, jit.shfl_xor_sync(_ALL_LANES, value, 1 << level))
    return value


_PRIMITIVES = {
    "lane": _lane,
    "warp": _warp,
    "sync": _sync,
    "load": _load,
    "at": _load,
    "store": _store,
    "spread": _as_number,
    "position": _as_number,
    "if_less": _if_less,
    "greater": _greater,
    "lesser": _lesser,
    "lane_sum": _lane_sum,
    "lane_max": _lane_max,
}


class Unrolled(_builtin_funcs.RangeFunc):
    """`range`, for loops that the compiler is to unroll this many times."""

    def __init__(self, times: int) -> None:
        """Make a `range` for GPU kernels whose loops are unrolled so many times. 1 forbids it."""
        super().__init__()
        self.times = times

    def call(self, *arguments: Any) -> Any:
        """`cupyx.jit` calls this to translate a loop's range. It adds the pragma to unroll it."""
        loop = super().call(*arguments)
        loop.unroll = self.times
        return loop


class CudaKernel:
    """A function and its steps on the GPU, where they also see `names`.

    `and` and `or` evaluate both sides here, so neither side may write or wait at a barrier, and
    no variable may be named like a keyword of C++. Where all that is loaded or stored has rows of
    one length, giving that as `row` saves most of the work on addresses.
    """

    def __init__(
        self, function: Callable[..., None], registers: int = 255, row: int = 0, **names: object
    ) -> None:
        """Bind a function and its steps to the GPU's primitives. It compiles at its first launch.

        `registers` is the most that each thread may use, so that enough warps fit on a
        multiprocessor. `row` is the length that all loaded and stored rows have, or 0 if they
        differ. `names` replace globals of the steps, as an `Unrolled` replaces `range`.
        """
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # CuPy warns that it is experimental
            device = jit.rawkernel(mode=_MODE, device=True)
        bound = {name: device(primitive) for name, primitive in _PRIMITIVES.items()}
        if row:
            load = rebind(_load_padded, {"ROW": row}, device)
            store = rebind(_store_padded, {"ROW": row}, device)
            bound |= {"load": device(load), "at": device(load), "store": device(store)}
        bound |= {"LANES": WARP, "THREADS": WARP, "root": cupy.sqrt, "magnitude": cupy.absolute}
        bound |= names
        self.function = rebind(function, bound, device)
        # Without NDEBUG, every view of an array asserts its strides.
        self.options = ("-DNDEBUG", f"--maxrregcount={registers}")
        # The compiled kernel, by the number of the device.
        self.loaded: dict[int, cupy.cuda.Function] = {}

    def source(self, *arguments: Any) -> Any:
        """Translate the kernel to CUDA C++, for arguments of the same types as these.

        Arrays must be C-contiguous. Returns CuPy's record of the code, the entry's name and the
        compiler's options, to which this kernel's own options are added.
        """
        # The two flags of an array's type say that it is contiguous, and that its indices may need
        # more than 32 bits.
        kinds = [
            _cuda_types.CArray(value.dtype, value.ndim, True, False)
            if getattr(value, "ndim", 0)
            else _cuda_typerules.get_ctype_from_scalar(_MODE, value)
            for value in arguments
        ]
        entry = ['extern "C"', "__global__"]
        source = _compile.transpile(self.function, entry, _MODE, kinds, _cuda_types.void)
        return source._replace(options=(*source.options, *self.options))

    def launch(self, blocks: int, threads: int, *arguments: Any) -> None:
        """Start the kernel on the current GPU, in so many `blocks` of `threads`, without waiting.

        It is compiled once for each device, so the arguments' types must be the same in every
        launch.
        """
        device = cupy.cuda.get_device_id()
        if device not in self.loaded:
            source = self.source(*arguments)
            module = compile_with_cache(source.code, source.options)
            self.loaded[device] = module.get_function(source.func_name)
        self.loaded[device]((blocks,), (threads,), arguments)
