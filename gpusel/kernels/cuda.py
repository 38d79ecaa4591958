"""Kernels for the GPU: the CPU's steps through `cupyx.jit`, with one warp as the lanes."""

import warnings
from typing import Any

import cupy
from cupyx import jit

from gpusel.kernels.steps import rebind

WARP = 32
_ALL_LANES = 0xFFFFFFFF


def _lane() -> Any:
    return cupy.int64(jit.threadIdx.x) % WARP


def _warp() -> Any:
    return cupy.int64(jit.grid(1)) // WARP


def _sync() -> None:
    jit.syncwarp()


def _load(a: Any, i: Any, k: Any) -> Any:
    return a[i, k]


def _store(a: Any, i: Any, k: Any, value: Any) -> None:
    a[i, k] = value


def _as_number(value: Any) -> Any:
    return cupy.float64(value)


def _if_less(a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return then if a < b else otherwise


def _lane_sum(value: Any) -> Any:
    for level in range(5):
        value += jit.shfl_xor_sync(_ALL_LANES, value, 1 << level)
    return value


def _lane_max(value: Any) -> Any:
    for level in range(5):
        value = max(value, jit.shfl_xor_sync(_ALL_LANES, value, 1 << level))
    return value


def device_kernel(function: Any, **names: Any) -> Any:
    """A function and its steps as a `cupyx.jit` kernel, in which they also see `names`.

    The mode must be "numpy": in the default one, `total = 0.0` declares a float32.
    `and` and `or` evaluate both sides here, so neither side may write or wait at a barrier.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # "experimental": our version bound's job
        device = jit.rawkernel(mode="numpy", device=True)
        kernel = jit.rawkernel(mode="numpy")
    primitives = {
        "lane": _lane,
        "warp": _warp,
        "sync": _sync,
        "load": _load,
        "at": _load,
        "store": _store,
        "spread": _as_number,
        "position": _as_number,
        "if_less": _if_less,
        "lane_sum": _lane_sum,
        "lane_max": _lane_max,
    }
    bound = {name: device(primitive) for name, primitive in primitives.items()}
    bound |= {"LANES": WARP, "THREADS": WARP, "root": cupy.sqrt, **names}
    return kernel(rebind(function, bound, device))
