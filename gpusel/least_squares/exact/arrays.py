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

LEVELS_BYTES = 1 << 30
"""The room for a descent's Gram matrices, and again for their inverses: one for each level."""
# A search of many sizes dives through every level, so it gets fewer, and refits when they run out.
_MANY_SIZES = 64
_DIVING_BYTES = 1 << 25
_FEWEST_DIVING_LEVELS = 6
MOST_FREE_COLUMNS = 5000  # of a leaf; the splitter branches until there are no more
_LEAVES_BYTES = 1 << 26
# Levels are mapped lazily if there are so many bytes in all, and so few in each.
_LAZY_BYTES = 1 << 23
_LAZY_LEVEL_BYTES = 1 << 20


def columns_of(problem: LinearProblem, dependent: bool) -> Columns:
    """A problem's columns, rules and vetoes, as the arrays that the search's kernel reads.

    `dependent` says whether some of the columns may be linearly dependent. For a stack, that must
    cover every problem that will be written into these arrays.
    """
    count = len(problem.terms)
    has_rules = bool((problem.widths > 1).any()) or len(problem.lineage) > 0
    if has_rules:
        check_memory(count * count, f"A search of {count:,} terms", "Offer fewer candidates.")
    # needs[t, u] is 1 if the term t cannot be in a model without u: itself, or an ancestor.
    needs = np.zeros((count, count) if has_rules else (1, 1), dtype=np.uint8)
    child, ancestor = problem.lineage.T
    needs[child, ancestor] = 1
    np.fill_diagonal(needs, 1)

    starts = problem.starts.astype(np.int64)
    matrix = np.array(problem.matrix, order="C")
    matrix[:, :-1] = along_axes(matrix[:, :-1], starts)
    conflicts, bases, _ = for_kernel(problem.vetoes, 0)
    return Columns(
        matrix=matrix,
        starts=starts,
        lineage=problem.lineage,
        needs=needs,
        # Only under rules can a valid model have more columns than rank.
        overlapping=bool(dependent and (has_rules or problem.terms.include)),
        forced=problem.forced,
        constant=-1 if problem.terms.constant is None else problem.terms.constant,
        conflicts=conflicts,
        bases=bases,
    )


def packed_limits(limits: Limits) -> np.ndarray:
    """The limits as the kernel's one (rows, sizes) array. A stack's has its problems in front."""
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
    # One line more rounds up, and a second holds a pack that starts at the last place. Setting the
    # lowest bit then makes the number odd.
    cache_lines = count // 8 + 2  # each holds 8 numbers
    return (cache_lines | 1) * 8


def _levels(*shape: int) -> np.ndarray:
    """An array of zeros with one matrix for each level of a descent.

    A search may touch only the first few of them. NumPy would clear them all or ask for huge pages,
    and either can take longer than the search. So a large array of small matrices is mapped, and
    gets its memory only as it is used.
    """
    byte_count = 8 * math.prod(shape)  # 8 for each number
    if not _LAZY_BYTES < byte_count < _LAZY_LEVEL_BYTES * shape[0]:
        return aligned(*shape)
    # The file number -1 asks for plain memory, which the system fills with zeros.
    return np.frombuffer(mmap.mmap(-1, byte_count, access=mmap.ACCESS_COPY)).reshape(shape)


def _level_count(free: int, sizes: int, goal: Goal) -> int:
    """How many levels a descent gets room for, given its `free` columns and its `sizes`.

    Each level holds a Gram matrix of the free columns, so the memory limits their number.
    """
    level_bytes = 8 * free * _padded(free)
    # Each level fixes one more column, and a pair scan finds the last two without a level of their
    # own.
    levels = max(2, min(sizes - 2, LEVELS_BYTES // level_bytes))
    if goal.criterion is None and sizes > _MANY_SIZES:
        # A search of many sizes would touch every level, so it gets less room, and refits when that
        # runs out.
        levels = min(levels, max(_DIVING_BYTES // level_bytes, _FEWEST_DIVING_LEVELS))
    return levels


def allocate(columns: Columns, sizes: int, goal: Goal) -> tuple[Descent, Incumbents, Agenda]:
    """The work arrays of one thread's search. `kernels.search.layout` says what each holds."""
    rows, width = columns.matrix.shape
    terms = len(columns.starts) - 1
    # `width` counts the response as well as the columns.
    free = min(width, MOST_FREE_COLUMNS + 1)  # the side of a Gram matrix
    regular = min(free, rows)  # the side of an inverse, which needs independent columns
    along = _padded(max(width, sizes))  # a row that is indexed by column or by size
    levels = _level_count(free, sizes, goal)
    # How many found models can be recorded. It is generous: a few for each column, a fixed reserve,
    # and twice the number of winners, up to a cap.
    room = 3 * _padded(width) + 512 + min(2 * goal.nbest * sizes, 1 << 14)
    # The large arrays are each level's G and H, and the splitter's two matrices, at 8 bytes a cell.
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
        # There is room for a full agenda, for a branch released from each level, and for a few
        # spare.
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
    """Allocate room on the host for up to `most` leaves that wait for a GPU.

    Each gets arrays shaped like the first level of this descent. Large leaves get fewer places.
    """
    matrix = descent.inverse[0]
    # Most of a leaf's memory is its two matrices, G and H.
    count = min(most, max(_LEAVES_BYTES // (2 * matrix.nbytes), 1))
    # These follow the fields of `Leaves`: G, H, the nodes of levels 0 and 1, the counts of level 1,
    # the terms' states, and where the descent stands.
    parts = (matrix, matrix, descent.nodes[:2], descent.frames[1], descent.leaf, descent.control)
    return Leaves(*(np.zeros((count, *part.shape), part.dtype) for part in parts))


def make_queue(
    problems: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    owners: np.ndarray,
    states: np.ndarray,
    room: int,
) -> Queue:
    """A queue of subproblems for the kernel, with room to file this many models.

    `problems` are a Queue's designs, design, responses and limits. Each entry has a problem in
    `owners`, and a row of `states`.
    """
    done = np.zeros(len(owners), dtype=bool)
    finders = np.empty(room, dtype=np.int64)
    found = np.empty((room, layout.RECORD))
    members = np.empty((room, states.shape[1]), dtype=np.uint8)
    return Queue(*problems, owners, states, done, finders, found, members)


def _empty(dimensions: int, dtype: type = float) -> np.ndarray:
    """An array of no entries, for an argument of the kernel that is not in use."""
    return np.zeros((0,) * dimensions, dtype)


NO_LEAVES = Leaves(
    _empty(3), _empty(3), _empty(4), _empty(2, np.int64), _empty(2, np.uint8), _empty(2, np.int64)
)
NO_ROOTS = Roots(
    _empty(4), _empty(2), _empty(1, np.int64), _empty(1, np.uint8), _empty(1), _empty(1)
)
_NO_PROBLEMS = (_empty(3), _empty(1, np.int64), _empty(2), _empty(3))
NO_QUEUE = make_queue(_NO_PROBLEMS, _empty(1, np.int64), _empty(2, np.uint8), 0)
