"""The arrays of the compiled search, allocated once so that the kernel allocates nothing."""

import math
import mmap

import numpy as np

from gpusel.kernels import aligned
from gpusel.kernels.search import layout
from gpusel.kernels.search.layout import Agenda, Columns, Descent, Incumbents, Leaves, Queue, Roots
from gpusel.least_squares.exact.term_axes import along_axes
from gpusel.least_squares.kernel_vetoes import for_kernel, make_ledger
from gpusel.least_squares.problem import LinearProblem
from gpusel.memory import check_memory
from gpusel.subsets.goal import Goal
from gpusel.subsets.limits import Limits

OPEN = 128
"""How many open subproblems a thread holds before it gives some back."""

_LEVELS_BYTES = 1 << 30  # for G, and again for H; only the levels that a search reaches are touched
# A search of many sizes dives through every level, so it gets fewer, and refits when they run out.
_MANY_SIZES, _DIVING_BYTES, _FEWEST_DIVING_LEVELS = 64, 1 << 25, 6
MOST_FREE_COLUMNS = 5000  # of a leaf; the splitter branches until there are no more
_LEAVES_BYTES = 1 << 26
# Levels are mapped lazily if there are so many bytes in all, and so few in each.
_LAZY_BYTES, _LAZY_LEVEL_BYTES = 1 << 23, 1 << 20


def columns_of(problem: LinearProblem, dependent: bool) -> Columns:
    count, wide = len(problem.terms), bool((problem.widths > 1).any())
    ruled = wide or len(problem.lineage) > 0
    check_memory(count * count * ruled, f"A search of {count:,} terms", "Offer fewer candidates.")
    needs = np.zeros((count, count) if ruled else (1, 1), dtype=np.uint8)
    needs[tuple(problem.lineage.T)] = 1
    np.fill_diagonal(needs, 1)
    matrix, starts = np.array(problem.matrix, order="C"), problem.starts.astype(np.int64)
    matrix[:, :-1] = along_axes(matrix[:, :-1], starts)
    overlapping = bool(dependent and (ruled or problem.terms.include))
    constant = -1 if problem.terms.constant is None else problem.terms.constant
    rules = problem.lineage, needs, overlapping, problem.forced, constant
    return Columns(matrix, starts, *rules, *for_kernel(problem.vetoes, 0)[:2])


def packed_limits(limits: Limits) -> np.ndarray:
    """(rows, sizes), as the kernel reads them. Those of a stack have its problems in front."""
    packed = np.empty((*limits.keep.shape[:-1], layout.LIMIT_ROWS, limits.sizes))
    packed[..., layout.KEEP, :] = limits.keep
    packed[..., layout.LIMIT, :] = limits.seek
    packed[..., layout.SLOPE, :] = limits.slope
    packed[..., layout.SHIFT, :] = limits.shift
    packed[..., layout.SHRINK, :] = limits.shrink
    packed[..., layout.RIVAL, :] = limits.tie
    return packed


def _padded(count: int) -> int:
    """A row length with room for a pack to start at any of `count` places.

    It is an odd number of cache lines, so that a column of a matrix spreads over the whole cache.
    """
    return (count // 8 + 2 | 1) * 8


def _levels(*shape: int) -> np.ndarray:
    """Zeros, of which a search may touch only the first few matrices.

    NumPy would clear them all or ask for huge pages, and either can take longer than the search.
    """
    size = 8 * math.prod(shape)
    if not _LAZY_BYTES < size < _LAZY_LEVEL_BYTES * shape[0]:
        return aligned(*shape)
    return np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY)).reshape(shape)


def allocate(columns: Columns, sizes: int, goal: Goal) -> tuple[Descent, Incumbents, Agenda]:
    """All that one thread needs."""
    rows, width = columns.matrix.shape
    terms, free = len(columns.starts) - 1, min(width, MOST_FREE_COLUMNS + 1)
    level_bytes = 8 * free * _padded(free)
    levels = max(2, min(sizes - 2, _LEVELS_BYTES // level_bytes))
    if goal.criterion is None and sizes > _MANY_SIZES:
        levels = min(levels, max(_DIVING_BYTES // level_bytes, _FEWEST_DIVING_LEVELS))
    regular, along = min(free, rows), _padded(max(width, sizes))
    room = 3 * _padded(width) + 512 + min(2 * goal.nbest * sizes, 1 << 14)
    cells = levels * (free * free + regular * regular) + rows * (width + regular)
    advice = "Offer fewer candidates or, on wide data, give a ridge penalty k."
    check_memory(8 * cells + room * terms, f"A search of {width - 1:,} columns", advice)
    descent = Descent(
        gram=_levels(levels, free, _padded(free)),
        inverse=_levels(min(levels, regular) + 1, regular, _padded(regular)),  # one is spare
        nodes=aligned(levels + 2, layout.NODE_ROWS, along),
        frames=np.zeros((levels + 2, layout.FRAME), dtype=np.int64),
        scratch=aligned(layout.SCRATCH_ROWS, along),
        leaf=np.zeros(terms, dtype=np.uint8),
        control=np.zeros(layout.CONTROL, dtype=np.int64),
    )
    best = Incumbents(
        limits=np.full((layout.LIMIT_ROWS, sizes), np.inf),
        tops=np.full((sizes if goal.criterion is None else 1, goal.nbest), np.inf),
        found=np.zeros((room, layout.RECORD)),
        members=np.zeros((room, terms), dtype=np.uint8),
        rivals=np.zeros((0, terms), dtype=np.uint8),
    )
    agenda = Agenda(
        states=np.zeros((OPEN + levels + 4, terms), dtype=np.uint8),
        bounds=np.zeros((OPEN + levels + 4, sizes)),
        work=aligned(rows, _padded(width)),
        dual=aligned(regular + 1, _padded(rows)),
        trial=np.zeros(terms, dtype=np.uint8),
        unmet=np.zeros(terms, dtype=np.int64),
        widths=np.zeros(terms, dtype=np.int64),
        importance=np.zeros(terms),
        ledger=make_ledger(columns.bases, sizes),
    )
    return descent, best, agenda


def make_leaves(descent: Descent, most: int) -> Leaves:
    """Room for up to this many leaves of such descents."""
    matrix = descent.inverse[0]
    count = min(most, max(_LEAVES_BYTES // (2 * matrix.nbytes), 1))
    parts = (matrix, matrix, descent.nodes[:2], descent.frames[1], descent.leaf, descent.control)
    return Leaves(*(np.zeros((count, *part.shape), part.dtype) for part in parts))


def make_queue(
    problems: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    owners: np.ndarray,
    states: np.ndarray,
    room: int,
) -> Queue:
    """A queue of these entries, with room to file this many models.

    `problems` are its first four fields.
    """
    done, finders = np.zeros(len(owners), dtype=bool), np.empty(room, dtype=np.int64)
    found, members = (
        np.empty((room, layout.RECORD)),
        np.empty((room, states.shape[1]), dtype=np.uint8),
    )
    return Queue(*problems, owners, states, done, finders, found, members)


def _empty(dimensions: int, dtype: type = float) -> np.ndarray:
    return np.zeros((0,) * dimensions, dtype)


NO_LEAVES = Leaves(
    _empty(3), _empty(3), _empty(4), _empty(2, np.int64), _empty(2, np.uint8), _empty(2, np.int64)
)
NO_ROOTS = Roots(
    _empty(4), _empty(2), _empty(1, np.int64), _empty(1, np.uint8), _empty(1), _empty(1)
)
_NO_PROBLEMS = (_empty(3), _empty(1, np.int64), _empty(2), _empty(3))
NO_QUEUE = make_queue(_NO_PROBLEMS, _empty(1, np.int64), _empty(2, np.uint8), 0)
