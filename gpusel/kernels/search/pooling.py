"""Steps that let the relaxation bound treat a term of several columns as one.

Branching scatters a term's columns, so they are first listed together, in the scratch row GROUPED.
Each free term is then a group of neighbouring places in that list. The groups are numbered from 0.
"""

from gpusel.kernels.lanes import (
    LANES,
    THREADS,
    at,
    if_less,
    lane,
    load,
    position,
    spread,
    store,
    sync,
)
from gpusel.kernels.search.layout import *
from gpusel.kernels.search.order import RANK, count_ranks

# Rows in which results wait, while the rows that they replace are still being read.
_OWN_PART_OF_GROUP = TEMPORARY_2
_PRIORITY_OF_GROUP = SORTED
_VALUE_OF_GROUP = TEMPORARY_2


def column_at(scratch: Scratch, place: int) -> int:
    """The free column at this place of the list in which `group_terms` has grouped them by term."""
    return int(at(scratch, GROUPED, place))


def group_start(scratch: Scratch, group: int) -> int:
    """Where a term's columns start in the list that `group_terms` has made of the free columns.

    `group` is the term's number in that list. Its columns end where those of group + 1 start.
    """
    return int(at(scratch, GROUP_START, group))


def group_terms(node: Node, scratch: Scratch, m: int) -> int:
    """List a node's m free columns so that those of each term are neighbours, which form a group.

    The scratch row GROUPED gets the list, GROUP_START each group's first place in it, and GROUP
    each column's group. Returns the number of groups.
    """
    # 1. Sort the columns by term. The column's own index keeps any two keys from tying.
    for k in range(lane(), m, LANES):
        key = load(node, TERM, k) * float(m) + position(k)
        store(scratch, VALUES, k, key)
    sync()
    # Only the ranks are needed, so no sorted values are asked for.
    count_ranks(scratch, VALUES, m, 0)
    for j in range(lane(), m, THREADS):
        scratch[GROUPED, int(at(scratch, RANK, j))] = j
    sync()

    # 2. Cut the list into groups, by the width of each term.
    first = 0
    groups = 0
    while first < m:
        stop = first + int(at(node, WIDTH, column_at(scratch, first)))
        scratch[GROUP_START, groups] = first
        for place in range(first + lane(), stop, THREADS):
            scratch[GROUP, column_at(scratch, place)] = groups
        first = stop
        groups += 1
    scratch[GROUP_START, groups] = m
    sync()
    return groups


def sum_over_group(scratch: Scratch, row: int, group: int) -> float:
    """The sum of a scratch row over the free columns of one term, which `group_terms` numbered.

    `group` is the term's number. `pool_pairs` thus turns columns' values into those of terms.
    """
    total = 0.0
    for place in range(group_start(scratch, group), group_start(scratch, group + 1)):
        total += at(scratch, row, column_at(scratch, place))
    return total


def pool_pairs(inverse: Matrix, pooled: Matrix, scratch: Scratch, m: int, groups: int) -> None:
    """Restate the relaxation bound over terms, so that `share_pairs` can treat each as one column.

    `inverse` is H, for m free columns. `pooled`, of shape (groups, groups), gets the sum of
    x_jl = H_jl t_j t_l over the columns of each two terms. The scratch rows OWN_PART, PRIORITY and
    DUAL then have an entry for each term, in place of one for each column.
    """
    for group in range(groups):
        # 1. For each column l, sum x_jl over this term's other columns j. H's diagonal is NaN.
        first = group_start(scratch, group)
        stop = group_start(scratch, group + 1)
        for k in range(lane(), m, LANES):
            total = spread(0.0)
            for place in range(first, stop):
                j = column_at(scratch, place)
                entry = load(inverse, j, k)
                # DUAL is t. Only the NaN on the diagonal fails the comparison, which leaves out j =
                # l.
                total = if_less(entry, INF, total + entry * at(scratch, DUAL, j), total)
            store(scratch, VALUES, k, total * load(scratch, DUAL, k))
        sync()

        # 2. Sum those over each earlier term. The pairs within the term go into its own part.
        for other in range(lane(), group, THREADS):
            pair = sum_over_group(scratch, VALUES, other)
            pooled[group, other] = pair
            pooled[other, group] = pair
        pooled[group, group] = NAN
        # A column's OWN_PART is 2 t_j β_j − x_jj, which is what it gives the bound apart from
        # pairs.
        own_parts = sum_over_group(scratch, OWN_PART, group)
        inner_pairs = sum_over_group(scratch, VALUES, group)
        scratch[_OWN_PART_OF_GROUP, group] = own_parts - inner_pairs
        # The term takes the priority of its first column.
        scratch[_PRIORITY_OF_GROUP, group] = at(scratch, PRIORITY, column_at(scratch, first))
        sync()

    # 3. Replace the rows. As t is now inside the matrix, it becomes 1.
    for k in range(lane(), groups, LANES):
        store(scratch, OWN_PART, k, load(scratch, _OWN_PART_OF_GROUP, k))
        store(scratch, PRIORITY, k, load(scratch, _PRIORITY_OF_GROUP, k))
        store(scratch, DUAL, k, 1.0)
    sync()


def divide_among_columns(node: Node, scratch: Scratch, m: int) -> None:
    """Give each of the m free columns an equal part of its term's gain in the relaxation bound.

    The scratch rows that make up the gains come with an entry for each term, and leave with one for
    each column. The k largest parts then solve a fractional knapsack, so no whole terms with k
    columns in all can gain more.
    """
    # These four neighbouring rows hold the linear gain a_j and the shares of pairs.
    for row in range(LINEAR_GAIN, ALL_SHARES + 1):
        for j in range(lane(), m, THREADS):
            group = int(at(scratch, GROUP, j))
            scratch[_VALUE_OF_GROUP, j] = at(scratch, row, group)
        sync()
        for k in range(lane(), m, LANES):
            store(scratch, row, k, load(scratch, _VALUE_OF_GROUP, k) / load(node, WIDTH, k))
        sync()
