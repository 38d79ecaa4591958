"""The arrays of the compiled search, for one problem and one thread."""

import numpy as np

from gpusel.glm.problem import GlmProblem
from gpusel.glm.scale import EXACT_DEVIANCE
from gpusel.kernels import aligned
from gpusel.kernels.glm import search_layout as names
from gpusel.kernels.glm.layout import TILE, WORK_ROWS, Data, Work, make_work, padded
from gpusel.kernels.glm.search_layout import Scratch, Search, Stack, TermRules
from gpusel.kernels.lanes import LANES
from gpusel.least_squares.kernel_vetoes import for_kernel, make_ledger
from gpusel.subsets.goal import Goal

_MOST_FOUND = 64  # models that the kernel finds before they are scored
# Each level of the stack has its own exits and damping, up to so many cells. Deeper ones share.
_MOST_START_CELLS = 1 << 20
_FEW_COLUMNS = 128
_NO_ROWS = np.zeros((0, 0))


def make_rules(problem: GlmProblem) -> TermRules:
    """The arrays from which the kernel tells a set of terms' size, and whether it is a valid model.

    Its terms' columns are numbered as in the Data, after any intercept. It gets the columns of
    least squares only if some are dependent, as a size is otherwise just a count of columns.
    """
    columns = len(problem.data.columns)
    # The 0 asks for a ledger with room for no columns, since `allocate` gives each thread its own.
    conflicts, bases, _ = for_kernel(problem.vetoes, 0)
    # The matrix's last column is the response, which has no part in a rank.
    root = problem.linear.matrix[:, :-1].T if problem.dependent else np.zeros((0, 0))
    # As many columns as there are rows fit any response, and so bound nothing.
    rows = problem.scale.n
    most_columns = max(rows, _FEW_COLUMNS) if problem.full_size < rows - 1 else rows
    return TermRules(
        starts=problem.starts.astype(np.int64) + int(problem.scale.intercept),
        lineage=problem.lineage,
        may_be_spanned=problem.may_be_spanned,
        root=np.ascontiguousarray(root),
        conflicts=conflicts,
        bases=bases,
        null_coefficients=problem.null_coefficients,
        most_columns=min(columns, most_columns),
    )


def allocate(
    problem: GlmProblem, rules: TermRules, sizes: int, goal: Goal
) -> tuple[Stack, Scratch, Work, Search]:
    """Allocate one thread's arrays for the kernel, for the sizes from 0 to `sizes` − 1.

    They are the stack of open nodes, the scratch of the node in hand, the room for a fit, and what
    the search is told and reports. Two large arrays over the rows are left empty, for `with_rows`
    to add at each call.
    """
    data = problem.data
    terms = len(problem.terms)
    columns = len(data.columns)
    # Each level has one more term than the last, and few terms leave the size as it is.
    # The 2 are the root and a spare.
    levels = min(terms, sizes + int(problem.may_be_spanned.sum())) + 2
    exit_sets = min(levels, _MOST_START_CELLS // max(terms * columns, 1))
    # The first set is all 1, for plain fits. The relaxation needs at least one more.
    dampings = 1 + max(min(levels, _MOST_START_CELLS // data.length), 1)
    stack = Stack(
        states=np.zeros((levels, terms), dtype=np.uint8),
        bounds=np.zeros((levels, sizes)),
        by_column=np.zeros((levels, names.BY_COLUMN, padded(columns, LANES))),
        by_term=np.zeros((levels, names.BY_TERM, padded(terms, LANES))),
        facts=np.zeros((levels, names.FACTS), dtype=np.int64),
        numbers=np.zeros((levels, names.NUMBERS)),
        exits=np.zeros((exit_sets, terms, columns)),
        span=np.zeros((problem.full_size + 1, rules.root.shape[1])),
    )

    work = make_work(data, rules.most_columns + 1, dampings)._replace(rows=_NO_ROWS)
    side = len(work.listed)
    scratch = Scratch(
        owner=np.zeros(side, dtype=np.int64),
        # Each row is (term, first listed column, last listed column + 1).
        candidates=np.zeros((side, 3), dtype=np.int64),
        is_tied=np.zeros(terms, dtype=bool),
        order=np.zeros(max(side, terms), dtype=np.int64),
        by_column=aligned(names.SCRATCH_BY_COLUMN, side),
        by_candidate=aligned(names.BY_CANDIDATE, side),
        directions=aligned(side, side),
        matrix=aligned(side, side),
        changes=_NO_ROWS,
        members=np.zeros(terms, dtype=bool),
        ledger=make_ledger(rules.bases, columns),
    )

    null_deviance = problem.scale.null_deviance
    search = Search(
        limits=np.zeros((names.LIMIT_ROWS, sizes)),
        rivals=np.zeros((0, terms), dtype=np.uint8),
        found=np.zeros((_MOST_FOUND, terms), dtype=bool),
        # Each row is (size, lower bound on the deviance).
        found_bounds=np.zeros((_MOST_FOUND, 2)),
        control=np.zeros(names.CONTROL, dtype=np.int64),
        by_criterion=goal.criterion is not None,
        nbest=goal.nbest,
        null_deviance=null_deviance - problem.deviance_within,
        deviance_within=problem.deviance_within,
        # The width of a tie between exact fits, with a safety factor of 10.
        least_tie=10 * EXACT_DEVIANCE * null_deviance,
    )
    return stack, scratch, work, search


def with_rows(scratch: Scratch, work: Work, data: Data) -> tuple[Scratch, Work]:
    """Copies of `scratch` and `work` that have room for the vectors over the rows, for one call.

    No call of the kernel leaves anything in those for the next. On tall data they are much of the
    memory, so only the executors that are running have them.
    """
    length = data.rows.shape[1]
    # It holds a tile of changes in η, and two rows for each η's room to rise and to fall.
    changes = aligned(TILE + 2, length)
    return scratch._replace(changes=changes), work._replace(rows=aligned(WORK_ROWS, length))
