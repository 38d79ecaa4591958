"""The arrays of the local search. All columns count as scaled to length 1; the response is last."""

from typing import NamedTuple

import numpy as np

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

    matrix: np.ndarray
    scale: np.ndarray
    """1 over each column's length."""
    starts: np.ndarray
    owner: np.ndarray
    """The term of each column."""
    lineage: np.ndarray
    """Every pair (term, ancestor), in order of the term."""
    pair_starts: np.ndarray
    """Where each term's pairs start."""
    forced: np.ndarray
    constant: int
    conflicts: np.ndarray
    bases: np.ndarray


class Tableau(NamedTuple):
    """All columns regressed on a basis of the model's."""

    basis: np.ndarray
    slot: np.ndarray
    """Each column's place in the basis, or NONE."""
    inverse: np.ndarray
    """Of the basis' Gram matrix."""
    coef: np.ndarray
    """coef[i, j] is the coefficient of basis[i] for column j."""
    cross: np.ndarray
    """Each residual's product with the response's. The last is the RSS."""
    band: np.ndarray
    """band[d, j] is the product of the residuals of columns j and j + d."""
    row: np.ndarray
    pivots: np.ndarray
    cache: np.ndarray
    """Some rows of the Gram matrix, which take a pass over the whole matrix to compute."""
    cached: np.ndarray
    """The column of each."""
    counts: np.ndarray


class TabuWalk(NamedTuple):
    members: np.ndarray
    tabu: np.ndarray
    """The step until which each term stays where it is."""
    by_size: np.ndarray
    by_term: np.ndarray
    may_swap_in: np.ndarray
    """1.0 or 0.0, by column."""
    block: np.ndarray
    """Room for one term's matrix and, in the last row, its vector."""
    known: np.ndarray
    """The RSS of the models that need not be written down."""
    found: np.ndarray
    """By size, the members of the model that set the record."""
    best: np.ndarray
    """The least value of this walk, as an array of one."""
    control: np.ndarray
    trial: np.ndarray
    ledger: np.ndarray
    """These two are for `kernels.vetoes`."""
