"""The notation of the branch and bound, its arrays, and the names of their rows and entries.

A node of the tree has some fixed columns, which are in all its models, and m free ones. With the
fixed columns projected out of the free ones and of the response:

    G        the free columns' Gram matrix
    c        their products with the response
    H = G⁻¹  its inverse
    β = Hc   their coefficients when all of them are in

So adding column j alone lowers the RSS by c_j² / G_jj, and dropping it alone from the model of all
free columns raises the RSS by β_j² / H_jj. G and c are the view from below, H and β from above.

A descent starts from a leaf, which is its node at depth 1, and each level down fixes one more
column. The steps take their arrays one by one, because `cupyx.jit` cannot pass a tuple.
"""

from typing import NamedTuple, TypeAlias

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

INF = float("inf")
NAN = float("nan")
NO_SIZE = 1 << 30  # larger than any model
NONE = -1  # in place of a term, a column or a pair

Matrix: TypeAlias = Floats2
"""(m, m), with padded rows: a node's G or H.

Its diagonal holds NaN, and the true values are in a row of the node. Any comparison with NaN is
false, so a loop over a whole row leaves out the diagonal with no test of the index.
"""
Matrices: TypeAlias = Floats3
"""(levels, m, m): the G or the H of the node at each depth. Level 0 has the leaf's first ones."""

State: TypeAlias = Bytes1
"""(terms,): OUT, IN or FREE for each term."""
Model: TypeAlias = Bytes1
"""(terms,): 1 for each term of a model. As IN is 1 and OUT is 0, it is also a State."""
Members: TypeAlias = Bytes2
"""(room, terms): the Model of each row of `Found`."""
Needs: TypeAlias = Bytes2
"""(terms, terms): [t, u] is 1 if u is t or an ancestor of t. It is (1, 1) if no rules apply."""

Node: TypeAlias = Floats2
"""(NODE_ROWS, padded m): the vectors of one node."""
Nodes: TypeAlias = Floats3
"""(levels, NODE_ROWS, padded m): the Node at each depth. Level 0 has the leaf's SUMS alone."""

# These rows have an entry for each free column, and a column's entries move together.
TERM = 0  # the term that it belongs to
CROSS = 1  # c_j
GRAM_DIAGONAL = 2  # G_jj
UNMET = 3  # how many other free columns must enter with it, of its own term or of ancestors
WIDTH = 4  # how many free columns its term has
BETA = 5  # β_j. Only the bounds read the rows from here on
INVERSE_DIAGONAL = 6  # H_jj
RELAXED = 7  # g_j, its coefficient in the perspective relaxation
PRIORITY_SHIFT = 8  # what earlier nodes have learned about its PRIORITY in the relaxation bound
DELTA_RATIO = 9  # Δ_j / H_jj, where Δ_j is a parameter of the perspective relaxation
COLUMN_ROWS = 10
FIRST_DELTA_RATIO = 2.3

# Most nodes are pruned before they need their matrices, so a rank-one update waits in a row v.
GRAM_UPDATE = 10  # the node's G is its parent's, less vv'
INVERSE_UPDATE = 11  # its H is the H that it had before its last exclusion, less vv'
BOUND = 12  # by size: no model of the node has a smaller RSS. Infinite once the size is settled
SUMS = 13  # single numbers, which are named below
NODE_ROWS = 14

RSS_FIXED = 0  # the RSS of the fixed columns alone
RSS_ALL = 1  # the RSS with all the free columns in too
MARGIN = 2  # at level 0: the most that rounding can change any RSS of the descent
THRESHOLD = 3  # the ρ with which the perspective relaxation last ended
AIM = 4  # the size for which it was last solved

Frame: TypeAlias = Ints1
"""(FRAME,): the whole numbers of one node."""
Frames: TypeAlias = Ints2
"""(levels, FRAME): the Frame at each depth."""

COUNT = 0  # m
LOW = 1  # the smallest live size
HIGH = 2  # the largest. With LOW above HIGH, the node is pruned
PENDING = 3  # how many columns must still enter of a term that is partly in
RULED = 4  # whether any free column can enter only with another
BRANCHED = 5  # the CLOCK when the node last included a column
FRAME = 6

Scratch: TypeAlias = Floats2
"""(SCRATCH_ROWS, padded m): rows by free column that matter only while one node is worked on."""

DROP_COST = 0  # β_j² / H_jj
SIGNED_UNIT = 1  # sign(β_j) / √H_jj
TEMPORARY_1 = 2  # a module that uses a temporary row gives it a name of its own
VALUES = 3  # whatever is to be pooled by term or sorted next
TEMPORARY_2 = 4
SORTED = 5  # the largest values of a row, falling
SCALE = 6  # the factor by which the splitter has lengthened the column, to give it length 1

# Rows of the perspective relaxation. `perspective` has the notation.
ROOT_PENALTY = 7  # 1 / √Δ_j, and 0 past the last column
CURVATURE = 8  # G_jj, and 0 past the last column
SLOPE_PARTLY_IN = 9  # 1 / (G_jj − 1/Δ_j)
SLOPE_WHOLLY_IN = 10  # 1 / G_jj
PARTIAL_CROSS = 11  # r_j = c_j − Σ G_jl g_l, over the other columns l
MOVE = 12  # the best change of g_j alone
FRACTION = 13  # z_j

# Rows of the relaxation bound. `relaxation` has the notation.
DUAL = 14  # t_j
PRIORITY = 15  # of two columns, the one with more takes the smaller share of their pair
OWN_PART = 16  # 2 t_j β_j − x_jj
LINEAR_GAIN = 17  # a_j
TOP_TWO_SHARES = 18  # the sum of the column's two largest shares of pairs
THIRD_SHARE = 19  # its third largest share
ALL_SHARES = 20  # the sum of all its shares

# Rows that group the columns by term, for `pooling`.
GROUPED = 21  # the columns, in an order that keeps those of a term together
GROUP_START = 22  # by group: where its columns start in that order
GROUP = 23  # by column: its group
SCRATCH_ROWS = 24

Limits: TypeAlias = Floats2
"""(LIMIT_ROWS, sizes): the cutoffs and the criterion, by size."""

KEEP = 0  # a model with an RSS above this cannot win. It is negative if the size is not wanted
LIMIT = 1  # nothing above this is looked for: KEEP times SHRINK
SLOPE = 2  # models are compared by their key, which is SLOPE × RSS + SHIFT
SHIFT = 3
SHRINK = 4  # 1 − tolerance
RIVAL = 5  # from this RSS on, a model wins only if it comes before the rival in the order of terms
LIMIT_ROWS = 6

Tops: TypeAlias = Floats2
"""(sizes, nbest): the least keys so far, rising. Under a criterion, all sizes share one row."""

Found: TypeAlias = Floats2
"""(room, RECORD): a row for each model that was found. The first control[FOUND] are in use."""

SIZE = 0
RSS = 1  # a lower bound, until a QR has scored the model
SCORED = 2  # whether one has
COUNTED = 3  # the RSS with which the model lowered the cutoffs
RECORD = 4
FINDER = SCORED  # a GPU scores nothing, and notes the model's problem here

# The matrices of a root, each with a column for each free column.
ROOT_GRAM = 0
ROOT_INVERSE = 1  # it has one more row, for its diagonal
ROOT_CROSS = 2  # the response times this gives c
ROOT_BETA = 3  # the response times this gives β
ROOT_MATRICES = 4

Control: TypeAlias = Ints1
"""(CONTROL,): where a search stands, so that the next call can resume it."""

DEPTH = 0  # of the current node, or 0 when no descent is under way
PHASE = 1  # what is next at that node
CURSOR = 2  # the pair at which a pair scan goes on, or 0 if none is under way
BASE = 3  # the size of the leaf's fixed set
TWO_SIDED = 4  # whether the descent has H as well as G
FOUND = 5  # how many models have been recorded
OPEN = 6  # how many subproblems are on the agenda
NODES = 7  # how many nodes were visited since the host last reset this
LEAVES = 8  # how many leaves have been set aside for a GPU
ENTRY = 9  # how many of the queue's entries have been started
FILED = 10  # how many models have been filed in the queue
SPARE = 11  # the first level with a branch that another warp could take, or 0
CLOCK = 12  # like NODES, but never reset
DOMINANCE_DEBT = 13  # `backoff` explains these three
RELAXATION_DEBT = 14
OVERLAP_DEBT = 15
DESIGN = 16  # which of a stack's designs the problem has
CONTROL = 17

# The phases of the node at DEPTH.
SCAN = 0  # it has just been entered
EXCLUDE = 1  # the branch that included its last column is done
PROPOSED = 2  # its pair scan has found a model that the driver must score
STUCK = 3  # it has just been entered, and is too nearly singular or too deep to go on without a QR

WORK_PER_NODE = 512.0
"""A budget is counted in small nodes, each of which takes as long as so many multiplications."""
SCAN_OVERDRAFT = 4096.0
"""A pair scan may overdraw its budget by this much, since no branch is released until it ends."""


class Columns(NamedTuple):
    """The problem, which is only read."""

    matrix: Floats2
    """(rows, columns + 1): the Factor's columns, term by term, and then the response."""
    starts: Ints1
    """(terms + 1,): term t has the columns from starts[t] up to starts[t + 1]."""
    lineage: Ints2
    """(pairs, 2): every pair of a term and one of its ancestors."""
    needs: Needs
    overlapping: bool
    """Whether a valid model may have a smaller rank than it has columns."""
    forced: Flags1
    """(terms,): which terms every model holds."""
    constant: int
    """The hidden constant of a model without an intercept (`Terms.constant`), or NONE."""
    conflicts: Ints2
    bases: Floats3
    """These two are those of `kernels.vetoes`, and are empty if no veto applies."""


class Descent(NamedTuple):
    """The arrays of one descent. The splitter does its work in their levels 0 and 1."""

    gram: Matrices
    inverse: Matrices
    nodes: Nodes
    frames: Frames
    scratch: Scratch
    leaf: State
    """The state of each term at the leaf."""
    control: Control


class Incumbents(NamedTuple):
    """The models that one thread has found, and the cutoffs that they set."""

    limits: Limits
    tops: Tops
    found: Found
    members: Members
    rivals: Bytes2
    """(sizes, terms): the incumbent that a model must come before to win a tie. It may be empty."""


class Agenda(NamedTuple):
    """The open subproblems, last in and first out, and room to refit one of them."""

    states: Bytes2
    """(slots, terms): the State of each subproblem."""
    bounds: Floats2
    """(slots, sizes): its lower bounds on the RSS."""
    work: Floats2
    """(rows, padded columns): the matrix on which `householder` works."""
    dual: Floats2
    """(m + 1, padded rows): a Householder vector, and below it a triangle's transposed inverse."""
    trial: Model
    """Room for a set of terms that is being tested."""
    unmet: Ints1
    """(terms,): the UNMET of each free term's columns."""
    widths: Ints1
    """(terms,): how many of each free term's columns the fixed set does not span."""
    importance: Floats1
    """(terms,): how good each free term is to branch on, where columns are dependent."""
    ledger: Floats3
    """That of `kernels.vetoes`."""
    halt: Flags1 = np.zeros(1, dtype=bool)
    """Once another thread sets this, long steps end at once, and leave the arrays meaningless."""


class Leaves(NamedTuple):
    """Two-sided descents that are ready to start on a GPU. With no room here, the CPU descends.

    Each array has a first axis over the leaves, and holds a part of each one's `Descent`.
    """

    gram: Floats3
    """Level 0."""
    inverse: Floats3
    """Level 0."""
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
    """(designs, ROOT_MATRICES, 1, cells)."""
    node: Floats2
    """(1, cells): the root's Node, as far as the terms settle it. All problems share it."""
    frame: Frame
    leaf: State
    full_rss: Floats1
    """(problems,): the RSS with all columns in."""
    margins: Floats1
    """(problems,): the MARGIN of each descent. It is infinite if the problem needs the splitter."""


class Queue(NamedTuple):
    """Subproblems of many problems, to be searched one after another. Empty in a single search."""

    designs: Floats3
    """(designs, rows − 1, columns): the distinct predictors. In the last row they are all 0."""
    design: Ints1
    """(problems,): which of them each problem has."""
    responses: Floats2
    """(problems, rows): each problem's last column of `Columns.matrix`."""
    limits: Floats3
    """(problems, LIMIT_ROWS, sizes): the Limits at the start. One alone serves all problems."""
    owners: Ints1
    """(entries,): the problem of each entry."""
    states: Bytes2
    """(entries, terms): the State of each entry's subproblem."""
    done: Flags1
    """(entries,): whether each was searched to its end."""
    finders: Ints1
    """(room,): the problem of each model that was filed in `found` and `members`."""
    found: Found
    members: Members
