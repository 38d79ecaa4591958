"""Kernels for the GPU: the CPU's steps through `cupyx.jit`, with one warp as the lanes.

`jit.rawkernel` takes no compiler options, and compiles again whenever an array passes 2 GiB.
So its code generator is called directly. That is private, which is why CuPy's version is bounded.
"""

import warnings
from typing import Any

import cupy
from cupy._core.core import compile_with_cache
from cupyx import jit
from cupyx.jit import _builtin_funcs, _compile, _cuda_typerules, _cuda_types

from gpusel.kernels.steps import rebind

WARP = 32
_ALL_LANES = 0xFFFFFFFF
ROW = 0  # each kernel sees its own
_MODE = "numpy"  # in the default mode, `total = 0.0` declares a float32


def _lane() -> Any:
    return cupy.int64(jit.threadIdx.x)


def _warp() -> Any:
    """Where lanes work together, a block is one warp."""
    return cupy.int64(jit.blockIdx.x)


def _sync() -> None:
    jit.syncwarp()


def _load(a: Any, i: Any, k: Any) -> Any:
    return a[i][k]


def _store(a: Any, i: Any, k: Any, value: Any) -> None:
    a[i][k] = value


def _load_padded(a: Any, i: Any, k: Any) -> Any:
    return a[0][i * ROW + k]


def _store_padded(a: Any, i: Any, k: Any, value: Any) -> None:
    a[0][i * ROW + k] = value


def _as_number(value: Any) -> Any:
    return cupy.float64(value)


def _if_less(a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return then if a < b else otherwise


def _greater(a: Any, b: Any) -> Any:
    return b if a < b else a


def _lesser(a: Any, b: Any) -> Any:
    return b if b < a else a


def _lane_sum(value: Any) -> Any:
    for level in range(5):
        value += jit.shfl_xor_sync(_ALL_LANES, value, 1 << level)
    return value


def _lane_max(value: Any) -> Any:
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
        super().__init__()
        self.times = times

    def call(self, *arguments: Any) -> Any:
        loop = super().call(*arguments)
        loop.unroll = self.times
        return loop


class Kernel:
    """A function and its steps on the GPU, where they also see `names`.

    `and` and `or` evaluate both sides here, so neither side may write or wait at a barrier, and
    no variable may be named like a keyword of C++. Where all that is loaded or stored has rows of
    one length, giving that as `row` saves most of the work on addresses.
    """

    def __init__(self, function: Any, registers: int = 255, row: int = 0, **names: Any) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # "experimental"
            device = jit.rawkernel(mode=_MODE, device=True)
        bound = {name: device(primitive) for name, primitive in _PRIMITIVES.items()}
        if row:
            load, store = (rebind(f, {"ROW": row}, device) for f in (_load_padded, _store_padded))
            bound |= {"load": device(load), "at": device(load), "store": device(store)}
        bound |= {"LANES": WARP, "THREADS": WARP, "root": cupy.sqrt, "magnitude": cupy.absolute}
        bound |= names
        self.function = rebind(function, bound, device)
        # Without NDEBUG, every view of an array asserts its strides.
        self.options = ("-DNDEBUG", f"--maxrregcount={registers}")
        self.loaded: dict[int, Any] = {}

    def source(self, *arguments: Any) -> Any:
        """The CUDA source, for arrays with contiguous rows and numbers like these."""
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
        """The arguments' types must be the same in every launch."""
        if (device := cupy.cuda.get_device_id()) not in self.loaded:
            source = self.source(*arguments)
            module = compile_with_cache(source.code, source.options)
            self.loaded[device] = module.get_function(source.func_name)
        self.loaded[device]((blocks,), (threads,), arguments)
