"""Whether a set of terms passes `conflicts` and `max_vif`, for every kernel and on a GPU too.

The arrays are those of `search.vetoes.for_kernel`. The ledger keeps the inverse W of the
Cholesky factor of the last set's columns, so a set that shares its first columns costs one row
for each new column. The inverse of their Gram matrix is W'W.

One test may take anything from a few multiplications to billions. So the ledger also counts them,
and a kernel that has a budget pays for them with `take_work`.
"""

from typing import Any

import numpy as np

from gpusel.kernels.lanes import THREADS, lane, root, sync
from gpusel.rounding import GRAM_TOLERANCE

# The ledger's matrices: W, its transpose, one term's block of W'W, and some single rows,
LOWER, UPPER, BLOCK, NOTES = range(4)
# which are: each listed column and its term; a new column's products with them, and W times that;
LISTED, OWNER, PRODUCTS, SOLVED, STATE = range(5)
# and in STATE, how many are listed, of which design, and the work that is not yet paid for.
LISTED_COUNT, LISTED_DESIGN, WORK = range(3)
_WORK_OF_LOOKUP = 4.0  # reading whether a term is held takes as long as this many multiplications


def any_vetoes(conflicts: Any, bases: Any) -> bool:
    return len(conflicts) + len(bases) > 0


def charge(ledger: Any, work: float) -> None:
    if lane() == 0:
        ledger[NOTES, STATE, WORK] += work


def take_work(ledger: Any) -> float:
    """About how many multiplications the tests have taken since this was last called."""
    sync()
    work = ledger[NOTES, STATE, WORK]
    sync()
    ledger[NOTES, STATE, WORK] = 0.0
    sync()
    return work


def passes(members: Any, conflicts: Any, bases: Any, design: int, ledger: Any) -> bool:
    for row in range(len(conflicts)):
        charge(ledger, _WORK_OF_LOOKUP * conflicts[row, 0])
        if count_held(members, conflicts[row]) > 1:
            return False
    if len(bases) == 0:
        return True
    if not list_columns(members, bases[design], design, ledger):
        return False
    owners, count = ledger[NOTES, OWNER], np.int64(ledger[NOTES, STATE, LISTED_COUNT])
    charge(ledger, 2.0 * count * count)
    first = 0
    for stop in range(1, count + 1):
        if stop == count or owners[stop] != owners[first]:
            if not inflation(ledger, first, stop - first, count) <= 1.0:
                return False
            first = stop
    return True


def count_held(members: Any, terms: Any) -> int:
    """Of a row of `conflicts`, which starts with its length."""
    held = 0
    for place in range(1, terms[0] + 1):
        held += members[terms[place]]
    return held


def dot(one: Any, other: Any, count: int) -> float:
    total = 0.0
    for k in range(count):
        total += one[k] * other[k]
    return total


def list_columns(members: Any, columns: Any, design: int, ledger: Any) -> bool:
    """Make the ledger that of these terms. False if they are dependent, or too many to win."""
    notes, tag = ledger[NOTES], len(columns[0]) - 1
    known = np.int64(notes[STATE, LISTED_COUNT]) * (notes[STATE, LISTED_DESIGN] == design)
    kept = 0
    while kept < known and members[np.int64(notes[OWNER, kept])] > 0:
        kept += 1
    charge(ledger, _WORK_OF_LOOKUP * len(columns))
    count, sound = kept, True
    for j in range(len(columns)):
        term = columns[j, tag]
        if sound and term >= 0.0 and members[np.int64(max(term, 0.0))] > 0:
            copies = 0
            for k in range(kept):
                copies += notes[OWNER, k] == term
            if copies == 0:
                sound = append_column(columns, j, ledger, count)
                count += 1
    sync()
    notes[STATE, LISTED_COUNT] = count if sound else kept
    notes[STATE, LISTED_DESIGN] = design
    sync()
    return sound


def append_column(columns: Any, j: int, ledger: Any, count: int) -> bool:
    lower, upper, notes, tag = ledger[LOWER], ledger[UPPER], ledger[NOTES], len(columns[0]) - 1
    if count + 1 >= len(lower):
        return False
    charge(ledger, (count + 1.0) * (tag + 2.0 * count))
    sync()
    notes[LISTED, count] = j
    notes[OWNER, count] = columns[j, tag]
    for k in range(lane(), count + 1, THREADS):
        notes[PRODUCTS, k] = dot(columns[np.int64(notes[LISTED, k])], columns[j], tag)
    sync()
    for k in range(lane(), count, THREADS):
        notes[SOLVED, k] = dot(lower[k], notes[PRODUCTS], k + 1)
    sync()
    left = notes[PRODUCTS, count] - dot(notes[SOLVED], notes[SOLVED], count)
    if not left > GRAM_TOLERANCE * notes[PRODUCTS, count]:
        return False
    for k in range(lane(), count + 1, THREADS):
        entry = (1.0 if k == count else -dot(upper[k], notes[SOLVED], count)) / root(left)
        lower[count, k] = entry
        upper[k, count] = entry
    sync()
    return True


def inflation(ledger: Any, first: int, width: int, count: Any) -> float:
    """The determinant of one term's block of W'W: its VIF over the limit."""
    upper, block, product = ledger[UPPER], ledger[BLOCK], 1.0
    for a in range(width):  # LDL', a column at a time, with D in the last row
        pivot = dot(upper[first + a], upper[first + a], count)
        for c in range(a):
            pivot -= block[a, c] * block[a, c] / block[width, c]
        product *= pivot
        if a + 1 < width:
            sync()
            block[width, a] = pivot
            for b in range(a + 1 + lane(), width, THREADS):
                entry = dot(upper[first + a], upper[first + b], count)
                for c in range(a):
                    entry -= block[a, c] * block[b, c] / block[width, c]
                block[b, a] = entry
            sync()
    return product
