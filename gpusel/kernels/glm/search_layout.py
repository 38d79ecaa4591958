"""The arrays of the branch and bound for logistic and Poisson models.

A node is the set of models that hold some terms and lack others, and the rest of its terms are
free. Each open node has a level of the `Stack`. A size is open at a node while its lower bound is
below its limit, which is the cutoff. Both are deviances on the rows after equal ones are merged.
The candidates of a node are the free terms that its bounds can do without.
"""

from typing import NamedTuple

from gpusel.kernels.signature import Bytes2, Flags1, Flags2, Floats1, Floats2, Floats3, Ints1, Ints2

# Rows of Stack.by_column: the coefficients from which three kinds of fit start.
OWN = 0  # of the terms that are in
FULL = 1  # of all that are not out
RELAXED = 2
BY_COLUMN = 3

# Rows of Stack.by_term, for the free terms.
WITHOUT = 0  # a bound on the models that lack the term
NEEDED_UP_TO = 1  # no model of up to this size can win without the term
USELESS_UP_TO = 2  # or with it
WIDTH = 3  # the least that it adds to a model's size
WALD = 4  # about what it is worth for each column in the full fit
RELAXED_WALD = 5  # and in the relaxed fit
LEAN = 6  # see `worths`
STIFFNESS = 7  # see `perspective`
BY_TERM = 8

# Entries of Stack.facts.
SIZE = 0  # the rank of the terms that are in
IS_REGULAR = 1  # each of those has columns, and each column clearly adds to the rank
HAS_FULL_FIT = 2  # no term has been left out since it was made
EXITS = 3  # which set of Stack.exits that fit wrote, or NONE
DAMPING = 4  # which row of Work.damping the node has
FITS_ANYTHING = 5  # the columns of that fit separated all the rows, or were too many to fit
FACTS = 6

# Entries of Stack.numbers.
THRESHOLD = 0  # the root of a column's price in the relaxation
MOST_THRESHOLD = 1  # above this, the relaxation has lately left the family's range
BRANCH_EFFORT = 2  # what the last branch below this node took; while it lasts, the effort before it
NUMBERS = 3

NONE = -1

# Rows of Search.limits, which have an entry for each size.
LIMIT = 0  # a model must be below this
SLOPE = 1
SHIFT = 2  # SLOPE * deviance + SHIFT orders models as the criterion does
TIE = 3  # from here on, a model must also come before its size's rival
LIMIT_ROWS = 4

# Entries of Search.control.
DEPTH = 0  # how many levels of the stack are in use
NODES = 1
FOUND = 2
UNCOUNTED = 3  # how many of the models found have not lowered the limits
LOW = 4
HIGH = 5  # the least and the largest open size of the node in hand
DEBT = 6  # what the relaxation has cost, less what it has saved
CONTROL = 7

# Rows of Scratch.by_column, in the order of the listed columns.
PULL = 0  # see `perspective` for these three
GIVE = 1
POINT = 2
DUAL = 3  # the vector u or t of a bound
SCRATCH_BY_COLUMN = 4

# Rows of Scratch.by_candidate. `worths` explains most of them.
RANK = 0  # how many columns of the basis the term has
FRACTION = 1  # how far it is in the relaxed fit
AMOUNT = 2
OWN_SQUARE = 3  # its entry on the diagonal of M
TILT = 4  # its fraction plus its lean
LOAD = 5
WORTH = 6
KEY = 7  # what the candidates are sorted by
ALL_PAIRS = 8  # its share of all its pairs
WORST_PAIRS = 9  # the first of MOST_PAIRS rows: its largest shares, in order
MOST_PAIRS = 8
BY_CANDIDATE = WORST_PAIRS + MOST_PAIRS


class TermRules(NamedTuple):
    """What makes a set of terms a model. It is only read."""

    starts: Ints1
    """Term t has the columns of the Data from starts[t] to starts[t + 1]."""
    lineage: Ints2
    """Every pair (term, ancestor)."""
    may_be_spanned: Flags1
    root: Floats2
    """(columns without the intercept, rows): those of least squares if some are dependent."""
    conflicts: Ints2
    bases: Floats3
    """These two are those of `kernels.vetoes`."""
    null_coefficients: Floats1
    most_columns: int
    """A set of more columns is not fitted."""


class Stack(NamedTuple):
    """An open node on each level. They are disjoint, and the deepest is searched first."""

    states: Bytes2
    """(levels, terms): OUT, IN or FREE."""
    bounds: Floats2
    """(levels, sizes)."""
    by_column: Floats3
    by_term: Floats3
    facts: Ints2
    numbers: Floats2
    exits: Floats3
    """(sets, terms, columns): how a full fit's coefficients change when a term is left out."""
    span: Floats2
    """Orthonormal rows for the columns of `TermRules.root` that are in, in order of entry."""


class Scratch(NamedTuple):
    """What is known only of the node in hand."""

    owner: Ints1
    """The term of each listed column, or NONE if it is in."""
    candidates: Ints2
    """A row (term, first place, last place + 1) for each free term that a bound can do without."""
    is_tied: Flags1
    """By term: whether another term's remainder was made of its columns."""
    order: Ints1
    """Candidates or terms, sorted."""
    by_column: Floats2
    by_candidate: Floats2
    directions: Floats2
    """A row of coefficients for each candidate, and one more."""
    matrix: Floats2
    changes: Floats2
    """(6, rows): a tile of changes in η, and two rows that measure them."""
    members: Flags1
    ledger: Floats3
    """These two are for `kernels.vetoes`."""


class Search(NamedTuple):
    """What the search is told, and what it reports."""

    limits: Floats2
    rivals: Bytes2
    """`Cutoffs.rivals`, once a TIE is finite."""
    found: Flags2
    """The members of the models that may win."""
    found_bounds: Floats2
    """Each one's size, and a bound on its deviance."""
    control: Ints1
    by_criterion: bool
    nbest: int
    null_deviance: float
    deviance_within: float
    """What merging the rows took off every deviance."""
    least_tie: float
    """Deviances that differ by less than this may tie, however small they are."""
