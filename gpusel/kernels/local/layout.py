"""The arrays of the local search.

Every column counts as scaled to length 1, and the response counts as the last column. The basis is
the list of the model's columns that add to its rank. The room is the most that it can hold.
"""

from typing import NamedTuple

from gpusel.kernels.signature import Flags1, Flags2, Floats1, Floats2, Floats3, Ints1, Ints2

INF = float("inf")
NONE = -1  # in place of a term, a column or a slot

# Entries of Tableau.counts.
SIZE = 0  # how many columns are in the basis
UPDATES = 1  # how many have entered or left since the tableau was last built from nothing
NEXT_CACHED = 2  # the row of the cache that is to be replaced next
COUNTS = 3

# Entries of TabuWalk.control.
STEP = 0  # how many moves the walk has made
LAST_GAIN = 1  # the step at which it last reached its best value
PATIENCE = 2  # it ends this many steps after that
STAY_OUT = 3  # a term that left stays out for one to two times this many steps
STAY_IN = 4  # likewise for one that entered
RANDOM = 5  # the state of its random numbers
CONTROL = 6

# Rows of TabuWalk.by_size.
SLOPE = 0  # the walk minimises SLOPE × RSS + SHIFT
SHIFT = 1
RECORD = 2  # a model below this RSS is written down
BY_SIZE = 3

# Rows of TabuWalk.by_term.
GAIN = 0  # by how much adding the term alone would lower the RSS
RANK = 1  # by how much that would raise the size
WHOLE_GAIN = 2  # the same two, summed with those of the ancestors that it would bring
WHOLE_RANK = 3
NEEDED = 4  # how many terms of the model need it
BY_TERM = 5


class Regressors(NamedTuple):
    """The problem, which is only read."""

    matrix: Floats2
    """(rows, columns): the Factor's columns, term by term, and then the response."""
    scale: Floats1
    """(columns,): 1 over each column's length."""
    starts: Ints1
    """(terms + 1,): term t has the columns from starts[t] up to starts[t + 1]."""
    owner: Ints1
    """(columns − 1,): the term of each column."""
    lineage: Ints2
    """(pairs, 2): every pair of a term and one of its ancestors, in order of the term."""
    pair_starts: Ints1
    """(terms + 1,): where each term's pairs start."""
    forced: Flags1
    """(terms,): which terms every model holds."""
    constant: int
    """The hidden constant of a model without an intercept, or NONE."""
    conflicts: Ints2
    bases: Floats3
    """These two are those of `kernels.vetoes`."""


class Tableau(NamedTuple):
    """The regression of every column on the basis, as the sweep operator would leave it."""

    basis: Ints1
    """(room,): the column in each slot."""
    slot: Ints1
    """(columns,): each column's slot in the basis, or NONE."""
    inverse: Floats2
    """(room, room): the inverse of the basis' Gram matrix."""
    coef: Floats2
    """(room, columns): coef[i, j] is the coefficient of basis[i] in the regression of column j."""
    cross: Floats1
    """(columns,): the product of each residual with the response's. The last is the RSS."""
    band: Floats2
    """(widest term, columns): band[d, j] is the product of the residuals of columns j and j + d."""
    row: Floats1
    """(columns,): scratch, for the vector of a rank-one update."""
    pivots: Floats1
    """(room,): scratch."""
    cache: Floats2
    """(some, columns): rows of the Gram matrix, each of which takes a pass over `matrix`."""
    cached: Ints1
    """(some,): the column that each of them belongs to."""
    counts: Ints1


class TabuWalk(NamedTuple):
    """The state of one walk from model to model."""

    members: Flags1
    """(terms,): the current model."""
    tabu: Ints1
    """(terms,): the step until which each term must stay in, or out."""
    by_size: Floats2
    """(BY_SIZE, room + 1)."""
    by_term: Floats2
    """(BY_TERM, terms)."""
    may_swap_in: Floats1
    """(columns,): 1.0 if the column is a whole term that a swap may bring in, and otherwise 0.0."""
    block: Floats2
    """(widest term + 1, widest term): room for one term's matrix and, below it, its vector."""
    known: Floats1
    """The RSS of the models that the host has already, which need not be written down."""
    found: Flags2
    """(room + 1, terms): by size, the members of the model that set the record."""
    best: Floats1
    """(1,): the least value that this walk has reached."""
    control: Ints1
    trial: Flags1
    ledger: Floats3
    """These two are scratch for `kernels.vetoes`."""
