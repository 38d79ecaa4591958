"""The array back end: NumPy or CuPy, as a value that is passed."""

import sys
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from gpusel.errors import InputError
from gpusel.rounding import LEAST_SQUARE_SUM

Array: TypeAlias = Any
"""An array of the back end in use. Code that only runs on the host says `np.ndarray`."""


@dataclass(frozen=True)
class Backend:
    """NumPy. Array code uses `xp`, and only what NumPy and CuPy have in common."""

    name = "numpy"

    @property
    def xp(self) -> Any:
        return np

    def asarray(self, values: Any) -> Array:
        """The values as float64 on this back end, copied only if they are not that already."""
        return np.asarray(values.get() if on_device(values) else values, dtype=np.float64)

    def to_host(self, array: Array) -> np.ndarray:
        return np.asarray(array)

    def solve_triangular(self, upper: Array, right: Array, trans: str = "N") -> Array:
        from scipy.linalg import solve_triangular

        return solve_triangular(upper, right, trans=trans, check_finite=False)

    def block_cells(self) -> int:
        """How many numbers one block of work should hold: here, what stays in the cache."""
        return 1 << 16

    def device(self) -> AbstractContextManager[Any]:
        """This thread's device, for another thread to enter: each starts on device 0."""
        return nullcontext()

    def multiprocessors(self) -> int:
        """Of the GPU."""
        return 0


@dataclass(frozen=True)
class CupyBackend(Backend):
    """CuPy, on the current device."""

    name = "cupy"

    @property
    def xp(self) -> Any:
        import cupy

        return cupy

    def asarray(self, values: Any) -> Array:
        return self.xp.asarray(values, dtype=np.float64)

    def to_host(self, array: Array) -> np.ndarray:
        return self.xp.asnumpy(array)

    def solve_triangular(self, upper: Array, right: Array, trans: str = "N") -> Array:
        from cupyx.scipy.linalg import solve_triangular

        return solve_triangular(upper, right, trans=trans, check_finite=False)

    def block_cells(self) -> int:
        """A 16th of the free memory, which leaves room for the temporaries of array code."""
        pool = self.xp.get_default_memory_pool()
        free = self.xp.cuda.Device().mem_info[0] + pool.free_bytes()
        if limit := pool.get_limit():  # from set_limit or CUPY_GPU_MEMORY_LIMIT
            free = min(free, limit - pool.used_bytes())
        return max(int(free) // (16 * 8), 1)

    def device(self) -> AbstractContextManager[Any]:
        return self.xp.cuda.Device()

    def multiprocessors(self) -> int:
        return int(self.xp.cuda.Device().attributes["MultiProcessorCount"])


NUMPY = Backend()


def on_device(values: Any) -> bool:
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(values, cupy.ndarray)


def choose_backend(name: str | Backend | None, *inputs: Any) -> Backend:
    """The back end asked for, or else the one where the inputs live."""
    if isinstance(name, Backend):
        return name
    if name is None:
        name = "cupy" if any(on_device(values) for values in inputs) else "numpy"
    if name == "numpy":
        return NUMPY
    if name != "cupy":
        raise InputError(f"backend must be 'numpy' or 'cupy', not {name!r}.")
    try:
        import cupy

        cupy.cuda.runtime.getDeviceCount()
    except ImportError as error:
        raise InputError(
            "backend='cupy' needs CuPy. Install gpusel's extra 'cuda12' or 'cuda13', "
            "or use backend='numpy'."
        ) from error
    except RuntimeError as error:
        raise InputError(
            f"backend='cupy' needs a CUDA device, and CuPy found none ({error}). "
            "Use backend='numpy'."
        ) from error
    return CupyBackend()


def home_of(array: Array, backend: Backend) -> Backend:
    """Where an array is, if it is either on the host or on this back end."""
    return NUMPY if isinstance(array, np.ndarray) else backend


def lengths(xp: Any, matrix: Array) -> Array:
    """The length of each column, without overflow or underflow in the squares."""
    if matrix.shape[-2] == 0:
        return matrix.sum(axis=-2)
    if xp is np and matrix.ndim == 2 and matrix.size <= 512:  # slow arithmetic, but a single call
        return np.hypot.reduce(matrix, axis=0)
    if xp is np and matrix.size > 1 << 16:  # one pass mostly does; a GPU would wait for the test
        squares = np.einsum("...ij,...ij->...j", matrix, matrix)
        if squares.min() > LEAST_SQUARE_SUM and squares.max() < np.inf:
            return np.sqrt(squares)
    largest = xp.abs(matrix).max(axis=-2)
    scaled = matrix / xp.where(largest > 0, largest, 1.0)[..., None, :]
    return largest * xp.sqrt((scaled * scaled).sum(axis=-2))
