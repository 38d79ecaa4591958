"""Whether a set of terms passes `conflicts` and `max_vif`, for every kernel and on a GPU too.

A term's variance inflation factor (VIF) is the determinant of its block of G⁻¹, where G is the Gram
matrix of the model's columns, and each term's own columns are orthonormal. With the Cholesky factor
G = LL' and W = L⁻¹, that inverse is W'W.

The ledger keeps W for the last set that was tested. So a set that shares its first columns with
that one costs only one row of W for each new column.

One test may take anything from a few multiplications to billions. So the ledger also counts them,
and a kernel that has a budget pays for them with `take_work`. `for_kernel` makes the arrays.
"""

from typing import TypeAlias

import numpy as np

from gpusel.kernels.lanes import THREADS, lane, root, sync
from gpusel.kernels.signature import Bytes1, Flags1, Floats1, Floats2, Floats3, Ints1, Ints2
from gpusel.rounding import GRAM_TOLERANCE

Held: TypeAlias = Bytes1 | Flags1
"""(terms,): 1 for each term of the set that is tested."""
Conflicts: TypeAlias = Ints2
"""(lists, longest + 1): each row has a length, and so many terms, of which a model may hold one."""
Bases: TypeAlias = Floats3
"""(designs, columns, rows + 1): orthogonal columns for each term. It is empty without `max_vif`.

Each column ends in the number of its term, or in −1 if it is all zeros. The columns are scaled so
that a term's determinant comes out as its VIF over the limit.
"""
Ledger: TypeAlias = Floats3
"""(4, side, side): what one test leaves for the next, and scratch."""

# The ledger's matrices.
LOWER = 0  # W
UPPER = 1  # its transpose
BLOCK = 2  # one term's block of W'W, as it is being factorised
NOTES = 3  # single rows, which are:

LISTED = 0  # the column of `bases` that each row of W belongs to
OWNER = 1  # its term
PRODUCTS = 2  # a new column's products with the listed ones
SOLVED = 3  # W times that
STATE = 4  # single numbers, which are:

LISTED_COUNT = 0  # how many columns are listed
LISTED_DESIGN = 1  # the design that they are of
WORK = 2  # the multiplications that are not yet paid for

_WORK_OF_LOOKUP = 4.0  # reading whether a term is held takes as long as this many multiplications


def any_vetoes(conflicts: Conflicts, bases: Bases) -> bool:
    """Whether the problem has `conflicts` or a `max_vif`. Without them, their arrays are empty."""
    return len(conflicts) + len(bases) > 0


def charge(ledger: Ledger, work: float) -> None:
    """Count so many multiplications as spent on vetoes, for `take_work` to take from a budget."""
    # All the threads of a warp call this, and only one of them may add.
    if lane() == 0:
        ledger[NOTES, STATE, WORK] += work


def take_work(ledger: Ledger) -> float:
    """About how many multiplications the vetoes have taken since this was last called.

    The caller takes them from its budget, so that costly tests cannot make it overrun its time.
    """
    # All the threads of a warp must have read the count before any of them clears it.
    sync()
    work = ledger[NOTES, STATE, WORK]
    sync()
    ledger[NOTES, STATE, WORK] = 0.0
    sync()
    return work


def passes(members: Held, conflicts: Conflicts, bases: Bases, design: int, ledger: Ledger) -> bool:
    """Whether the set of terms that `members` flags passes both vetoes.

    It may hold at most one term of each list of `conflicts`, and none of its terms may have a VIF
    above `max_vif`. In a stack, `design` says which of the `bases` the problem has.
    """
    # 1. The conflicts.
    for row in range(len(conflicts)):
        # A row's first entry is the length of its list.
        charge(ledger, _WORK_OF_LOOKUP * conflicts[row, 0])
        if count_held(members, conflicts[row]) > 1:
            return False
    if len(bases) == 0:
        return True

    # 2. Factorise the set's columns. If they are dependent, a VIF is infinite.
    if not list_columns(members, bases[design], design, ledger):
        return False

    # 3. Test each term, whose columns are listed together, from `first` up to `stop`.
    owners = ledger[NOTES, OWNER]
    count = np.int64(ledger[NOTES, STATE, LISTED_COUNT])
    # This estimates the multiplications of all the terms' tests.
    charge(ledger, 2.0 * count * count)
    first = 0
    for stop in range(1, count + 1):
        if stop == count or owners[stop] != owners[first]:
            if not vif_over_limit(ledger, first, stop - first, count) <= 1.0:  # NaN fails too
                return False
            first = stop
    return True


def count_held(members: Held, conflict: Ints1) -> int:
    """How many terms of one list of `conflicts` a set holds. A valid model holds at most one.

    `members` flags the set's terms. `conflict` has the list's length, and then its terms.
    """
    held = 0
    for place in range(1, conflict[0] + 1):
        held += members[conflict[place]]
    return held


def dot(one: Floats1, other: Floats1, count: int | np.int64) -> float:
    """The inner product of the first `count` entries of two vectors, by one thread alone."""
    total = 0.0
    for k in range(count):
        total += one[k] * other[k]
    return total


def list_columns(members: Held, columns: Floats2, design: int, ledger: Ledger) -> bool:
    """Make the ledger's inverse Cholesky factor W that of the terms that `members` flags.

    `columns`, of shape (columns, rows + 1), is this design's part of the bases. Returns False if
    the set's columns are dependent, or more than any model that is wanted has.

    `design` is its place in a stack. What the ledger holds of another design cannot be reused.
    """
    notes = ledger[NOTES]
    # Each column ends in the number of its term. The ledger's row OWNER has that of each row of W.
    term_entry = len(columns[0]) - 1

    # 1. Keep the rows of W up to the first whose term has left.
    listed = np.int64(notes[STATE, LISTED_COUNT])
    if notes[STATE, LISTED_DESIGN] != design:
        listed = np.int64(0)
    kept = 0
    while kept < listed and members[np.int64(notes[OWNER, kept])] > 0:
        kept += 1

    # 2. Append the columns of the set's other terms.
    charge(ledger, _WORK_OF_LOOKUP * len(columns))
    count = kept
    succeeded = True
    for j in range(len(columns)):
        term = columns[j, term_entry]
        # A GPU evaluates both sides of `and`, so the index must be valid even for the term −1.
        if succeeded and term >= 0.0 and members[np.int64(max(term, 0.0))] > 0:
            is_listed = False
            for k in range(kept):
                if notes[OWNER, k] == term:
                    is_listed = True
            if not is_listed:
                succeeded = append_column(columns, j, ledger, count)
                count += 1
    sync()
    notes[STATE, LISTED_COUNT] = count if succeeded else kept
    notes[STATE, LISTED_DESIGN] = design
    sync()
    return succeeded


def append_column(columns: Floats2, j: int, ledger: Ledger, count: int) -> bool:
    """Extend the ledger's inverse Cholesky factor W, of `count` rows, by the column columns[j].

    With that column x, its products g with the listed columns, and s = Wg, the squared length that
    they leave of it is d = x'x − s's. The new row of W is (−s'W, 1) / √d. Returns False if x
    depends on the listed columns, or if there is no room.

    `columns` is one design's part of the bases. The ledger holds W as `lower`, and W' as `upper`.
    """
    lower = ledger[LOWER]
    upper = ledger[UPPER]
    notes = ledger[NOTES]
    length = len(columns[0]) - 1  # after that many entries comes the column's term
    if count + 1 >= len(lower):
        return False
    # Each entry of g takes `length` multiplications, and those of s and the new row `count` each.
    charge(ledger, (count + 1.0) * (length + 2.0 * count))
    sync()
    notes[LISTED, count] = j
    notes[OWNER, count] = columns[j, length]

    # 1. Find g, with x'x as its last entry, and then s.
    for k in range(lane(), count + 1, THREADS):
        notes[PRODUCTS, k] = dot(columns[np.int64(notes[LISTED, k])], columns[j], length)
    sync()
    for k in range(lane(), count, THREADS):
        notes[SOLVED, k] = dot(lower[k], notes[PRODUCTS], k + 1)
    sync()

    # 2. Find d, and the new row.
    residual_square = notes[PRODUCTS, count] - dot(notes[SOLVED], notes[SOLVED], count)
    # x depends on the listed columns if they leave only a tiny share of x'x. NaN fails too.
    if not residual_square > GRAM_TOLERANCE * notes[PRODUCTS, count]:
        return False
    for k in range(lane(), count + 1, THREADS):
        unscaled = 1.0 if k == count else -dot(upper[k], notes[SOLVED], count)
        entry = unscaled / root(residual_square)
        lower[count, k] = entry
        upper[k, count] = entry
    sync()
    return True


def vif_over_limit(ledger: Ledger, first: int, width: int, count: np.int64) -> float:
    """One term's variance inflation factor, divided by `max_vif`. It passes if that is at most 1.

    The term has `width` of the ledger's `count` listed columns, from `first` on. The result is the
    determinant of its block of the inverse Gram matrix W'W, which is the product of the pivots in
    that block's factorisation LDL'.

    No division is needed, since the columns of the bases are scaled by the limit.
    """
    upper = ledger[UPPER]
    block = ledger[BLOCK]  # LD below the diagonal, and the pivots D in the row `width`
    determinant = 1.0
    for a in range(width):
        pivot = dot(upper[first + a], upper[first + a], count)
        for c in range(a):
            pivot -= block[a, c] * block[a, c] / block[width, c]
        determinant *= pivot

        # Keep this pivot and its column of LD, unless no later column needs them.
        if a + 1 < width:
            sync()
            block[width, a] = pivot
            for b in range(a + 1 + lane(), width, THREADS):
                entry = dot(upper[first + a], upper[first + b], count)
                for c in range(a):
                    entry -= block[a, c] * block[b, c] / block[width, c]
                block[b, a] = entry
            sync()
    return determinant
