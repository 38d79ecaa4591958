"""A strict stand-in for CuPy that runs on the host.

Its arrays never turn into NumPy's by accident and never mix with them, and it has only the
functions, methods and keywords that the real CuPy has (where that is installed). Its linear algebra
has CuPy's habits: it gives NaN in place of errors, and loops over some stacks, which it counts.
Within `memory_limit`, its arrays take up room.
"""

import gc
import inspect
import operator
import re
import weakref
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from math import prod

import numpy as np

from gpusel.backend import NUMPY, CupyBackend, backend_of
from gpusel.kernels.steps import rebind
from gpusel.least_squares.enumeration import fused
from gpusel.least_squares.exact import warps
from tests import lanes

try:
    import cupy
except ImportError:
    cupy = None

_UFUNC_KEYWORDS = {"out", "dtype", "casting"}
# The kinds of number that `at` is right for. CuPy's atomic minimum and maximum round to float32.
_SCATTERING_UFUNCS = {"add": "if", "minimum": "i", "maximum": "i"}

MOST_LOOPED = 50
"""One call may leave this many small matrices to CuPy's loop on the host. More is a fault."""


class Usage:
    """What has been asked of the stand-in's device."""

    def __init__(self):
        self.factorisations = 0
        """The matrices that CuPy would have given to cuSOLVER one by one."""
        self.limit = None
        self.held = {}
        """While there is a limit: the bytes of each live allocation, by its id."""

    @property
    def used_bytes(self):
        return sum(self.held.copy().values())

    @property
    def free_bytes(self):
        return self.limit - self.used_bytes

    def hold(self, data):
        """Count the memory that an array owns or views, until the last view of it is gone."""
        while isinstance(data.base, np.ndarray):
            data = data.base
        if id(data) in self.held:
            return
        if data.nbytes > self.free_bytes:
            raise MemoryError(f"{data.nbytes:,} bytes do not fit in {self.free_bytes:,}")
        self.held[id(data)] = data.nbytes
        weakref.finalize(data, self.held.pop, id(data))


USAGE = Usage()


@contextmanager
def memory_limit(backend, size):
    """Allow the stand-in, or the real CuPy, only so many more bytes. Blocks are sized to suit."""
    gc.collect()  # what earlier work left behind must not come free meanwhile
    if isinstance(backend, StandIn):
        USAGE.limit = USAGE.used_bytes + size
        try:
            yield
        finally:
            USAGE.limit = None
        return
    pool = backend.xp.get_default_memory_pool()
    former = pool.get_limit()
    pool.free_all_blocks()
    pool.set_limit(size=pool.used_bytes() + size)
    try:
        yield
    finally:
        pool.set_limit(size=former)


def _unwrap(value, host_ok=False):
    if isinstance(value, DeviceArray):
        return value._data
    if isinstance(value, np.ndarray) and not host_ok:
        raise TypeError("a host array was mixed with device arrays")
    if type(value) in (tuple, list):
        return type(value)(_unwrap(item, host_ok) for item in value)
    return value


def _wrap(value):
    if isinstance(value, np.ndarray | np.generic):
        return DeviceArray(np.asarray(value))
    if isinstance(value, tuple | list):
        return tuple(_wrap(item) for item in value)
    return value


@cache
def keywords_of(real):
    """Those of one of CuPy's functions or methods; None if it takes any."""
    if isinstance(real, cupy.ufunc):
        return _UFUNC_KEYWORDS
    try:
        parameters = inspect.signature(real).parameters.values()
    except ValueError:  # Cython puts the signature in the docstring
        return set(re.findall(r"(\w+)(?==|, |\))", real.__doc__.splitlines()[0]))
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return None
    return {parameter.name for parameter in parameters}


def _check_call(real, args, keywords):
    known = keywords_of(real)
    if known is not None and (unknown := set(keywords) - known):
        raise TypeError(f"CuPy's {real.__name__} has no keyword {min(unknown)}")
    if isinstance(real, cupy.ufunc) and any(isinstance(arg, list | tuple) for arg in args):
        raise TypeError("CuPy's ufuncs take no lists")
    if real is cupy.lexsort and not isinstance(args[0], DeviceArray):
        raise TypeError("CuPy's lexsort takes its keys as one array")
    if real is cupy.where and not isinstance(args[0], DeviceArray):
        raise TypeError("CuPy's where takes only an array as its condition")


def _on_device(function, real, host_ok=False):
    def call(*args, **keywords):
        if real is not None:
            _check_call(real, args, keywords)
        keywords = {key: _unwrap(value, host_ok) for key, value in keywords.items()}
        with np.errstate(all="ignore"):
            return _wrap(function(*_unwrap(args, host_ok), **keywords))

    return call


class DeviceArray:
    __array_ufunc__ = None
    __hash__ = None

    def __init__(self, data):
        self._data = data
        if USAGE.limit is not None:
            USAGE.hold(data)

    def get(self):
        return self._data.copy("K")

    def __array__(self, *args, **keywords):
        raise TypeError("implicit copy of a device array to the host")

    def __getattr__(self, name):
        if name.startswith("_") or name in ("flat", "tolist"):
            raise AttributeError(name)
        real = None if cupy is None else getattr(cupy.ndarray, name)
        found = getattr(self._data, name)
        if name == "item" or name in ("shape", "strides"):
            return found
        return _on_device(found, real) if callable(found) else _wrap(found)

    # CuPy takes host arrays as indices, but not as values.
    def __getitem__(self, index):
        return _wrap(self._data[_unwrap(index, host_ok=True)])

    def __setitem__(self, index, value):
        self._data[_unwrap(index, host_ok=True)] = _unwrap(value)

    def __len__(self):
        return len(self._data)

    def __iter__(self):
        return map(_wrap, self._data)

    def __bool__(self):
        return bool(self._data)

    def __int__(self):
        return int(self._data)

    def __float__(self):
        return float(self._data)

    def __repr__(self):
        return f"DeviceArray({self._data!r})"


def _add_operators():
    binary = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
    for name in binary.split():
        forward = getattr(operator, f"__{name}__")
        setattr(DeviceArray, f"__{name}__", _on_device(forward, None))
        setattr(DeviceArray, f"__r{name}__", _on_device(lambda a, b, f=forward: f(b, a), None))
        setattr(DeviceArray, f"__i{name}__", _on_device(getattr(operator, f"__i{name}__"), None))
    for name in ["lt", "le", "gt", "ge", "eq", "ne", "neg", "abs", "invert"]:
        setattr(DeviceArray, f"__{name}__", _on_device(getattr(operator, name), None))


_add_operators()


def _scatter(ufunc, into, index, values):
    if into.dtype.kind not in _SCATTERING_UFUNCS[ufunc.__name__]:
        raise TypeError(f"CuPy's {ufunc.__name__}.at is wrong for {into.dtype}")
    ufunc.at(into, index, values)


def _rubbish(*args, **keywords):
    """A GPU's memory pool hands out what earlier arrays left there."""
    array = np.empty(*args, **keywords)
    array[...] = np.random.default_rng(0).integers(-(1 << 40), 1 << 40, array.shape)
    return array


def _upload(asarray, values, **keywords):
    """The device shares no memory with the host."""
    return asarray(values.copy("K") if isinstance(values, np.ndarray) else values, **keywords)


# By function: the largest order that CuPy takes as a batch. It loops over larger matrices.
_MOST_BATCHED_ORDER = {"qr": 0, "svd": 32, "solve": 256}


def _count_factorisations(name, matrices):
    *batch, rows, columns = matrices.shape
    if batch and max(rows, columns) <= _MOST_BATCHED_ORDER.get(name, np.inf):
        return
    count = prod(batch) if matrices.size else 0
    assert count <= MOST_LOOPED, f"CuPy's {name} would loop over {matrices.shape} on the host"
    USAGE.factorisations += count


def _as_cusolver(name, matrices, *others, **keywords):
    """A function of `linalg`. A matrix that NumPy refuses gives NaN, and spoils no other."""
    function = getattr(np.linalg, name)
    _count_factorisations(name, matrices)
    try:
        return function(matrices, *others, **keywords)
    except np.linalg.LinAlgError:
        pass
    refused = np.zeros(matrices.shape[:-2], dtype=bool)
    for index in np.ndindex(refused.shape):
        try:
            function(matrices[index], *(other[index] for other in others), **keywords)
        except np.linalg.LinAlgError:
            refused[index] = True
    harmless = np.where(refused[..., None, None], np.eye(*matrices.shape[-2:]), matrices)
    results = function(harmless, *others, **keywords)
    for result in results if isinstance(results, tuple) else [results]:
        result[refused] = np.nan
    return results


def _solve_triangular(upper, right, trans):
    """cuBLAS divides by a pivot of 0."""
    try:
        return NUMPY.solve_triangular(upper, right, trans)
    except np.linalg.LinAlgError:
        return np.full(right.shape, np.nan)


class _Namespace:
    def __init__(self, host, real):
        self._host, self._real = host, real

    def __getattr__(self, name):
        found = _rubbish if name == "empty" else getattr(self._host, name)
        real = None if self._real is None else getattr(self._real, name)
        if inspect.ismodule(found):
            setattr(self, name, _Namespace(found, real))  # one for all, as a module is
            return getattr(self, name)
        if not callable(found) or isinstance(found, type):
            return found
        if self._host is np.linalg and name in ("cholesky", "eigh", "inv", "qr", "solve", "svd"):
            found = partial(_as_cusolver, name)
        function = _on_device(found, real, host_ok=name in ("asarray", "array"))
        if name == "asarray":
            return partial(_upload, function)
        if name in _SCATTERING_UFUNCS:
            function.at = _on_device(partial(_scatter, found), None)
        return function


_XP = _Namespace(np, cupy)


@dataclass(frozen=True)
class StandIn(CupyBackend):
    """Pass an instance wherever a back end goes. Small blocks make the block loops run."""

    cells: int = 1 << 12

    @property
    def xp(self):
        return _XP

    def to_host(self, array):
        return np.array(_unwrap(array, host_ok=True))

    def solve_triangular(self, upper, right, trans="N"):
        return _on_device(_solve_triangular, None)(upper, right, trans)

    def block_cells(self):
        return self.cells if USAGE.limit is None else super().block_cells()

    def free_bytes(self):
        return USAGE.free_bytes

    def device(self):
        return nullcontext()

    def multiprocessors(self):
        return 1


@backend_of.register
def _backend_of(values: DeviceArray):
    return StandIn()


@fused.launch.register
def _launch(backend: StandIn, name, cells, *arguments):
    """The kernel's own source, as three threads that start with rubbish in their scratch."""
    source = getattr(import_module(f"gpusel.kernels.suffixes.{name}"), name)
    kernel, work = rebind(source, lanes.ONE_NUMBER, lambda step: step), np.full((cells, 3), np.nan)
    with np.errstate(all="ignore"):
        for thread in range(3):
            kernel(thread, 3, work, *_unwrap(arguments))


@warps.launch.register
def _launch_warps(backend: StandIn, function, count, *arguments):
    arguments = _unwrap(arguments)
    if not all(np.ndim(each) == 0 or each.flags.c_contiguous for each in arguments):
        raise TypeError("the kernels are compiled for contiguous arrays")
    lanes.run_warps(function, count, *arguments)
