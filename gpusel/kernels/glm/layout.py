"""The arrays of a logistic or Poisson fit, and the names of their rows and entries.

A fit is of the m columns X that are listed in `Work.listed`. η is the linear predictor, μ the mean,
W the rows' working weights, s = X'(y − μ) the score, and H = (X'WX)⁻¹. The data's rows lie along
the last axis of each array, and are padded with rows of weight 0.
"""

from typing import NamedTuple

import numpy as np

from gpusel.kernels import aligned
from gpusel.kernels.lanes import LANES
from gpusel.kernels.signature import Flags1, Floats1, Floats2, Ints1

INF = float("inf")

TILE = 4
"""Products are made for this many vectors at once, which keeps the sums in registers."""
ROW_GROUP = TILE * LANES
"""The number of rows is padded to a multiple of this."""
BLOCK = 512
"""So many rows of all columns stay in the cache while their cross-products are summed."""

# Rows of Data.rows.
RESPONSE = 0  # y: a count, or a share of the trials
PRIOR = 1  # the weight, times the trials
OFFSET = 2
LOG_RESPONSE = 3  # ln y
LOG_FAILURES = 4  # ln(1 - y), for the binomial family
AT_EDGE = 5  # 1 if y is at an end of the family's range, where only a limit fits it; else 0
DATA_ROWS = 6

# Rows of Work.rows.
PREDICTOR = 0  # η
CHANGE = 1  # what the Newton step adds to η
RISE = 2  # the slope of ln μ in η: 1 - μ, or 1 for counts
FALL = 3  # the slope of -ln(1 - μ) in η: μ, or 0 for counts
VARIANCE = 4  # times the prior weight; 0 for a row that is left out
RESIDUAL = 5  # y - μ, likewise
WORK_ROWS = 6

UNDAMPED = 0
"""The row of Work.damping that is all 1."""

# Rows of Work.vectors, which have an entry for each listed column.
COEFFICIENTS = 0
SCORE = 1  # X'(y - μ), in the basis
STEP = 2  # Newton's, in the basis
COLUMN_STEP = 3  # the same for the columns themselves
OWN_SQUARES = 4  # the diagonal of X'WX, for the columns themselves
PIVOT_ROW = 5
IN_BASIS = 6  # the coefficients, in the basis
VECTORS = 7

# Entries of Work.sums.
DEVIANCE = 0  # of all rows, so no less than the least deviance of the listed columns
KEPT_DEVIANCE = 1  # of the rows that are not left out
RESIDUAL_SQUARES = 2
MISFITS = 3  # the weight of the rows that no multiple of the coefficients would fit exactly
RELATIVE_ERROR = 4  # what rounding may have done to the inverse
EFFORT = 5  # about how many multiplications have been made
SUMS = 6

# What stands for a listed column in the basis.
ITSELF = 0
REMAINDER = 1  # what the earlier columns leave of it, as that is very little
NOTHING = 2  # they span it


class Data(NamedTuple):
    """The problem, which is only read."""

    columns: Floats2
    """(columns, rows), each with a mean square of 1. The intercept is one of them."""
    noise: Floats1
    """For each column, the share of its length that may be rounding."""
    rows: Floats2
    length: int
    """The number of rows, with the padding."""
    is_binomial: bool
    largest_offset: float
    unit: float
    """A deviance is small or large in comparison with this: 1, unless the weights are tiny."""


class Work(NamedTuple):
    """One thread's fit of the columns that are listed."""

    listed: Ints1
    """Indices of `Data.columns`. The vectors and matrices below are in this order."""
    role: Ints1
    """ITSELF, REMAINDER or NOTHING."""
    mixing: Floats2
    """Unless column j stands for itself, its remainder is x_j + Σ mixing[j, l] x_l over l < j."""
    gram: Floats2
    """X'WX, in the basis."""
    inverse: Floats2
    """Minus its inverse, with zeros where a column's role is NOTHING."""
    vectors: Floats2
    rows: Floats2
    damping: Floats2
    """Sets of factors that turn each row's variance into its weight W. A 0 leaves the row out."""
    block: Floats2
    sums: Floats1
    halt: Flags1
    """Once this is set, the passes end at once and all results are void."""


def padded(count: int, multiple: int) -> int:
    """`count` rounded up to a whole `multiple`, such as a row's length to whole packs."""
    # Floor division of the negative rounds up.
    return -(-count // multiple) * multiple


def make_work(data: Data, most_columns: int, dampings: int = 1) -> Work:
    """Allocate one thread's arrays for fitting up to `most_columns` of the columns of `data`.

    `dampings` is the number of sets of row factors in `Work.damping`. A plain fit needs only the
    first, which is all 1. The search's relaxation bound has more, for the levels of its tree.
    """
    # Products are made a whole tile at a time, and so may run past the last column.
    side = padded(most_columns + TILE, LANES)
    length = data.rows.shape[1]
    damping = aligned(dampings, length)
    damping[UNDAMPED] = 1.0
    return Work(
        listed=np.zeros(side, dtype=np.int64),
        role=np.zeros(side, dtype=np.int64),
        mixing=np.zeros((side, side)),
        gram=aligned(side, side),
        inverse=aligned(side, side),
        vectors=aligned(VECTORS, side),
        rows=aligned(WORK_ROWS, length),
        damping=damping,
        # It has a row for each column, and a last one for the roots of the weights.
        block=aligned(side + 1, min(BLOCK, data.length) + LANES),
        sums=np.zeros(SUMS),
        halt=np.zeros(1, dtype=bool),
    )
