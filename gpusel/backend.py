"""The array back end: NumPy or CuPy, as a value that is passed."""

import sys
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import singledispatch
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from gpusel.advice import keyword
from gpusel.errors import InputError
from gpusel.rounding import LEAST_SQUARE_SUM

Array: TypeAlias = Any
"""An array of the back end in use. Code that only runs on the host says `np.ndarray`."""

_CACHED_BLOCK = 1 << 16  # cells
# A block of work takes this share of a GPU's free memory, as array code holds several at a time.
_BLOCKS_IN_MEMORY = 16
_CELL_BYTES = 8
# The sizes of a matrix on the host, in cells, at which `lengths` changes its method.
_TINY_MATRIX = 512
_LARGE_MATRIX = 1 << 16


@dataclass(frozen=True)
class Backend:
    """NumPy's back end, and the base of CuPy's.

    Array code uses `xp`, and only what NumPy and CuPy have in common.
    """

    name = "numpy"

    @property
    def xp(self) -> ModuleType:
        return np

    def asarray(self, values: Any) -> Array:
        """The values as float64 on this back end, copied only if they are not that already."""
        return np.asarray(values.get() if on_device(values) else values, dtype=np.float64)

    def to_host(self, array: Array) -> np.ndarray:
        """One of this back end's arrays as NumPy's."""
        return np.asarray(array)

    def solve_triangular(self, upper: Array, right: Array, trans: str = "N") -> Array:
        """R⁻¹ B, for a triangle R (p, p) and B (p, k). With trans="T", it is R'⁻¹ B."""
        from scipy.linalg import solve_triangular

        return solve_triangular(upper, right, trans=trans, check_finite=False)

    def block_cells(self) -> int:
        """How many numbers one block of work should hold: here, what stays in the cache."""
        return _CACHED_BLOCK

    def device(self) -> AbstractContextManager[object]:
        """A context in which another thread works on this thread's GPU; on the host, an empty one.

        It is needed since every new thread starts on device 0.
        """
        return nullcontext()

    def multiprocessors(self) -> int:
        """How many streaming multiprocessors the GPU has, which is 0 on the host."""
        return 0


@dataclass(frozen=True)
class CupyBackend(Backend):
    """CuPy, on the current device."""

    name = "cupy"

    @property
    def xp(self) -> ModuleType:
        import cupy

        return cupy

    def asarray(self, values: Any) -> Array:
        """The values as float64 on the GPU, copied only if they are not that already."""
        return self.xp.asarray(values, dtype=np.float64)

    def to_host(self, array: Array) -> np.ndarray:
        """A copy of one of the GPU's arrays as NumPy's."""
        return self.xp.asnumpy(array)

    def solve_triangular(self, upper: Array, right: Array, trans: str = "N") -> Array:
        """R⁻¹ B on the GPU, for a triangle R (p, p) and B (p, k). With trans="T", it is R'⁻¹ B."""
        from cupyx.scipy.linalg import solve_triangular

        return solve_triangular(upper, right, trans=trans, check_finite=False)

    def block_cells(self) -> int:
        """How many numbers one block of work should hold: here, a share of the free memory.

        The rest leaves room for the temporaries of array code.
        """
        return max(self.free_bytes() // (_BLOCKS_IN_MEMORY * _CELL_BYTES), 1)

    def free_bytes(self) -> int:
        """What CuPy can still allocate: the device's free memory, and what its pool holds idle."""
        pool = self.xp.get_default_memory_pool()
        unallocated, _ = self.xp.cuda.Device().mem_info
        free = unallocated + pool.free_bytes()
        limit = pool.get_limit()  # from set_limit or CUPY_GPU_MEMORY_LIMIT; 0 if there is none
        if limit:
            free = min(free, limit - pool.used_bytes())
        return int(free)

    def device(self) -> AbstractContextManager[object]:
        """This thread's GPU, as a context for other threads to enter, as each starts on GPU 0."""
        return self.xp.cuda.Device()

    def multiprocessors(self) -> int:
        """How many streaming multiprocessors the GPU has, which says how much work fills it."""
        return int(self.xp.cuda.Device().attributes["MultiProcessorCount"])


NUMPY = Backend()


@singledispatch
def backend_of(values: object) -> Backend:
    """The back end on which some values live. All but CuPy's arrays live on the host."""
    cupy = sys.modules.get("cupy")  # nobody has its arrays before it is imported
    if cupy is not None and isinstance(values, cupy.ndarray):
        return CupyBackend()
    return NUMPY


def on_device(values: object) -> bool:
    """Whether this is an array on a GPU. Its method `get` then copies it to the host."""
    return backend_of(values) is not NUMPY


def choose_backend(name: str | Backend | None, *inputs: object) -> Backend:
    """The back end that `name` asks for or, if that is None, the one where the `inputs` live.

    Asking for "cupy" raises an InputError unless CuPy is installed and finds a device.
    """
    if isinstance(name, Backend):
        return name
    if name is None:
        return next((backend_of(values) for values in inputs if on_device(values)), NUMPY)
    if name == "numpy":
        return NUMPY
    if name != "cupy":
        raise InputError(f"backend must be 'numpy' or 'cupy', not {name!r}.")
    try:
        import cupy

        cupy.cuda.runtime.getDeviceCount()
    except ImportError as error:
        raise InputError(
            keyword("backend", "cupy")
            + " needs CuPy. Install gpusel's extra 'cuda12' or 'cuda13', or use "
            + keyword("backend", "numpy")
            + "."
        ) from error
    except RuntimeError as error:
        raise InputError(
            keyword("backend", "cupy")
            + f" needs a CUDA device, and CuPy found none ({error}). Use "
            + keyword("backend", "numpy")
            + "."
        ) from error
    return CupyBackend()


def home_of(array: Array, backend: Backend) -> Backend:
    """The back end that holds an array: NumPy's if it is on the host, and otherwise `backend`.

    Large data may stay on the host although the work is done on a GPU.
    """
    return NUMPY if isinstance(array, np.ndarray) else backend


def lengths(xp: ModuleType, matrix: Array) -> Array:
    """(..., columns): the length of each column, without overflow or underflow in the squares."""
    if matrix.shape[-2] == 0:
        return matrix.sum(axis=-2)
    if xp is np and matrix.ndim == 2 and matrix.size <= _TINY_MATRIX:
        return np.hypot.reduce(matrix, axis=0)  # slow arithmetic, but a single call
    if xp is np and matrix.size > _LARGE_MATRIX:
        # Plain squares take one pass, and are mostly in range. A GPU would wait for the test.
        squares = np.einsum("...ij,...ij->...j", matrix, matrix)
        if squares.min() > LEAST_SQUARE_SUM and squares.max() < np.inf:
            return np.sqrt(squares)
    # Dividing each column by its largest cell keeps the squares in range.
    largest = xp.abs(matrix).max(axis=-2)
    scaled = matrix / xp.where(largest > 0, largest, 1.0)[..., None, :]
    return largest * xp.sqrt((scaled * scaled).sum(axis=-2))
