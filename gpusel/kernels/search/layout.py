"""The arrays of the search, and names for their rows.

A node has a fixed set of columns, which are in, and m free ones. It sees the free columns from
below, by their Gram matrix with the fixed set projected out, and from above, by its inverse.
The node at depth d has d - 1 more fixed columns than its leaf; level 0 holds the leaf's matrices.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpusel.kernels.signature import (
    Bytes1,
    Bytes2,
    Flags1,
    Floats1,
    Floats2,
    Floats3,
    Floats4,
    Ints1,
    Ints2,
)
from gpusel.states import FREE as FREE
from gpusel.states import IN as IN
from gpusel.states import OUT as OUT

Data: TypeAlias = Any
"""An array, as numba and cupyx.jit see it."""

INF, NAN = float("inf"), float("nan")
NO_SIZE = 1 << 30

# Rows of nodes[depth], with an entry per free column. A column's entries move together.
TERM = 0
CROSS = 1  # its product with the residual
GRAM_DIAGONAL = 2
UNMET = 3  # how many other free columns must enter with it
WIDTH = 4  # of its term
BETA = 5  # its coefficient with all free columns in; only bounds read the rows from here on
INVERSE_DIAGONAL = 6
RELAXED = 7  # its coefficient in the perspective relaxation
LEAN = 8  # the less it leans, the more of its pairs it bears in the relaxation bound
STIFFNESS = 9  # its Δ over its entry on the inverse's diagonal
COLUMN_ROWS = 10
FIRST_STIFFNESS = 2.3
# Rows that are computed afresh.
ENTERED = 10  # the Gram matrix is the parent's, less this row's outer product
LEFT = 11  # likewise for the inverse and the column that was last excluded
BOUND = 12  # by size: no model here has a smaller RSS; infinite once the size is settled
SUMS = 13
NODE_ROWS = 14
# Entries of the row SUMS. The relaxation last had the threshold ρ, and aimed at the size AIM.
RSS_FIXED, RSS_ALL, MARGIN, THRESHOLD, AIM = range(5)

# Entries of frames[depth].
COUNT = 0  # m
LOW, HIGH = 1, 2  # no size outside these is live
OWED = 3  # columns still to enter of a term that is partly in
RULED = 4  # whether any free column depends on another
BRANCHED = 5  # the CLOCK when the node last included a column
FRAME = 6

# Rows of the scratch array: of the order and dominance bounds, and of sorting,
COST, UNIT, WEIGHT, SHARE, RANK, SORTED = range(6)
SCALE = 6  # of the splitter: by how much a column has been lengthened
# of the perspective relaxation,
REACH = 7  # 1/√Δ
CURVATURE = 8  # G_jj, and 0 past the last column
PARTLY_IN, WHOLLY_IN = 9, 10  # how fast g grows with the pull
PULL, MOVE, FRACTION = 11, 12, 13
# of the relaxation bound,
DUAL = 14  # t
TILT = 15  # fraction + lean
ALONE = 16  # 2 t_j β_j − x_jj
AMOUNT, WORST_TWO, THIRD_WORST, ALL_PAIRS = range(17, 21)
# and of its terms.
LISTED, START, OWNER = range(21, 24)
SCRATCH_ROWS = 24

# Rows of limits, by size.
KEEP = 0  # a model above this cannot win
LIMIT = 1  # nothing above this is looked for: KEEP less the tolerance
SLOPE, SHIFT = 2, 3  # the criterion's line
SHRINK = 4  # 1 - tolerance
RIVAL = 5  # from this RSS on, a model wins only if it comes before the rival
LIMIT_ROWS = 6

# Entries of found[i].
SIZE = 0
RSS = 1  # a lower bound, until a QR has scored it
SCORED = 2
COUNTED = 3  # the RSS with which it lowered the limits
RECORD = 4
FINDER = SCORED  # a GPU scores nothing, and notes the model's problem here

# The matrices of a root, with a column for each free column.
ROOT_GRAM, ROOT_INVERSE = 0, 1  # the inverse has one more row, for its diagonal
ROOT_CROSS, ROOT_BETA = 2, 3  # the response times these gives the rows CROSS and BETA
ROOT_MATRICES = 4

# Entries of control.
DEPTH = 0  # 0 when no descent is under way
PHASE = 1
CURSOR = 2  # where a pair scan goes on
BASE = 3  # the size of the leaf's fixed set
TWO_SIDED = 4
FOUND = 5
OPEN = 6
NODES = 7
LEAVES = 8
ENTRY = 9  # how many of the queue's entries have been started
FILED = 10
SPARE = 11  # the first level with a branch that another warp could take, or 0
CLOCK = 12  # the nodes so far; unlike NODES, it is never reset
DOMINANCE_DEBT, RELAXATION_DEBT = 13, 14  # see `backoff`
OVERLAP_DEBT = 15
DESIGN = 16  # which of the `bases` the problem has
CONTROL = 17

WORK_PER_NODE = 512.0
"""A budget is counted in small nodes, each of which takes as long as so many multiplications."""
SCAN_OVERDRAFT = 4096.0
"""A pair scan may overdraw its budget by this much, since no branch is released until it ends."""

# Phases of the node at DEPTH.
SCAN = 0  # just entered
EXCLUDE = 1  # back from the branch that included its last column
PROPOSED = 2  # in mid-scan, with a model that the driver must score
STUCK = 3  # just entered, and too nearly singular or too deep for anything but a fresh QR


class Columns(NamedTuple):
    """The problem, which is only read."""

    matrix: Floats2
    starts: Ints1
    lineage: Ints2
    needs: Bytes2
    """needs[t, u] is 1 if term t cannot enter without term u; a dummy if no rules apply."""
    overlapping: bool
    """Whether a valid model may have a smaller rank than it has columns."""
    forced: Flags1
    constant: int
    """`Terms.constant`, or -1."""
    conflicts: Ints2
    bases: Floats3
    """These two are those of `kernels.vetoes`, and are empty if no veto applies."""


class Descent(NamedTuple):
    """One descent."""

    gram: Floats3
    inverse: Floats3
    nodes: Floats3
    frames: Ints2
    scratch: Floats2
    leaf: Bytes1
    """The state of each term at the leaf."""
    control: Ints1


class Incumbents(NamedTuple):
    limits: Floats2
    tops: Floats2
    """The nbest smallest keys found: a row per size or, under a criterion, a single row."""
    found: Floats2
    members: Bytes2
    rivals: Bytes2
    """By size, the members of the model that a tie must come before."""


class Agenda(NamedTuple):
    """The open subproblems, last in first out, and room to refit one."""

    states: Bytes2
    bounds: Floats2
    work: Floats2
    dual: Floats2
    trial: Bytes1
    unmet: Ints1
    widths: Ints1
    """By free term, how many of its columns the fixed set has not used up."""
    stakes: Floats1
    """By free term, how much hangs on it."""
    ledger: Floats3
    halt: Flags1 = np.zeros(1, dtype=bool)
    """Once another thread sets this, long steps end at once, and leave the arrays meaningless."""


class Leaves(NamedTuple):
    """Two-sided descents that are ready to start on a GPU. With no room here, the CPU descends."""

    gram: Floats3
    inverse: Floats3
    nodes: Floats4
    """Levels 0 and 1."""
    frames: Ints2
    """Level 1."""
    leaf: Bytes2
    control: Ints2


class Roots(NamedTuple):
    """What it takes to start the descent of each problem of a stack. It may be empty.

    The rows of `matrices` and `node` are padded with zeros to whole packs. Each matrix is laid out
    as one row, since a GPU's `load` knows only the distance between the descent's rows.
    """

    matrices: Floats4
    """Of each design."""
    node: Floats2
    frame: Ints1
    leaf: Bytes1
    """These three are as far as the terms settle them, and the same for all problems."""
    full_rss: Floats1
    margins: Floats1
    """Of each problem; infinite if it needs the splitter."""


class Queue(NamedTuple):
    """Subproblems of many problems, to be searched one after another. Empty in a single search."""

    designs: Floats3
    design: Ints1
    """Which of them each problem has."""
    responses: Floats2
    limits: Floats3
    """Of each problem, or one for all."""
    owners: Ints1
    """The problem of each entry."""
    states: Bytes2
    done: Flags1
    """Whether each entry was searched to its end."""
    finders: Ints1
    """The problem of each model that was filed in `found` and `members`."""
    found: Floats2
    members: Bytes2
