"""The arrays of the local search. All columns count as scaled to length 1; the response is last."""

from typing import NamedTuple

from gpusel.kernels.signature import Flags1, Flags2, Floats1, Floats2, Floats3, Ints1, Ints2

INF = float("inf")
NONE = -1

# Entries of Tableau.counts.
SIZE = 0  # how many columns are in the basis
UPDATES = 1  # since the tableau was last built from nothing
NEXT_CACHED = 2
COUNTS = 3

# Entries of TabuWalk.control.
STEP = 0
LAST_GAIN = 1  # the step at which the walk last reached its best value
PATIENCE = 2  # it ends this many steps after that
STAY_OUT = 3  # a term that left stays out for one to two times this many steps
STAY_IN = 4  # likewise for one that came
RANDOM = 5
CONTROL = 6

# Rows of TabuWalk.by_size.
SLOPE, SHIFT = 0, 1  # the walk minimises SLOPE * RSS + SHIFT
RECORD = 2  # a model below this RSS is written down
BY_SIZE = 3

# Rows of TabuWalk.by_term.
GAIN = 0  # by how much it alone would lower the RSS
RANK = 1  # how many columns it would add
WHOLE_GAIN, WHOLE_RANK = 2, 3  # summed with those of the ancestors that it would bring
NEEDED = 4  # by how many terms of the model
BY_TERM = 5


class Regressors(NamedTuple):
    """The problem, which is only read."""

    matrix: Floats2
    scale: Floats1
    """1 over each column's length."""
    starts: Ints1
    owner: Ints1
    """The term of each column."""
    lineage: Ints2
    """Every pair (term, ancestor), in order of the term."""
    pair_starts: Ints1
    """Where each term's pairs start."""
    forced: Flags1
    constant: int
    conflicts: Ints2
    bases: Floats3


class Tableau(NamedTuple):
    """All columns regressed on a basis of the model's."""

    basis: Ints1
    slot: Ints1
    """Each column's place in the basis, or NONE."""
    inverse: Floats2
    """Of the basis' Gram matrix."""
    coef: Floats2
    """coef[i, j] is the coefficient of basis[i] for column j."""
    cross: Floats1
    """Each residual's product with the response's. The last is the RSS."""
    band: Floats2
    """band[d, j] is the product of the residuals of columns j and j + d."""
    row: Floats1
    pivots: Floats1
    cache: Floats2
    """Some rows of the Gram matrix, which take a pass over the whole matrix to compute."""
    cached: Ints1
    """The column of each."""
    counts: Ints1


class TabuWalk(NamedTuple):
    members: Flags1
    tabu: Ints1
    """The step until which each term stays where it is."""
    by_size: Floats2
    by_term: Floats2
    may_swap_in: Floats1
    """1.0 or 0.0, by column."""
    block: Floats2
    """Room for one term's matrix and, in the last row, its vector."""
    known: Floats1
    """The RSS of the models that need not be written down."""
    found: Flags2
    """By size, the members of the model that set the record."""
    best: Floats1
    """The least value of this walk, as an array of one."""
    control: Ints1
    trial: Flags1
    ledger: Floats3
    """These two are for `kernels.vetoes`."""
