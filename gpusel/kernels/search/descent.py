"""The depth-first branch and bound of one leaf, on the CPU or by one warp of a GPU.

A two-sided descent has both G and H. It needs a well-conditioned leaf, and knows every RSS to
within the leaf's margin. A descent from below takes any leaf of one-column terms. It has no H and
so no bounds, and the diagonal of its G is lowered so that it can only underrate an RSS.
"""

from gpusel.kernels.lanes import THREADS, lane, sync
from gpusel.kernels.search.above import (
    dominance_bound,
    drop_costs,
    exclude,
    order_bound,
    trim_sizes,
)
from gpusel.kernels.search.backoff import (
    is_in_credit,
    next_debt,
    next_relaxation_debt,
    tries_relaxation,
)
from gpusel.kernels.search.below import eliminate, include, inherit, pair_obeys_rules, scan_pairs
from gpusel.kernels.search.branching import choose_branch, first_in_conflict, move_last
from gpusel.kernels.search.incumbents import record, term_at, tighten, write_fixed_terms
from gpusel.kernels.search.layout import *
from gpusel.kernels.search.relaxation import relaxation_bound
from gpusel.kernels.vetoes import Bases, Conflicts, Ledger, any_vetoes, passes, take_work

# Below this share of its start, a pivot or an RSS from below has lost too many digits.
_LEAST_PIVOT = 1e-9
# Settling the top sizes tests up to m models, each from scratch, and cannot pause. Under `max_vif`
# it is left to branching if it could take more multiplications than this.
_MOST_SETTLING = 1e8
_SCAN_SHARE = 0.1  # of a node's cost, if it only scans pairs and so writes no matrix
_RELAXATION_SHARE = 0.3  # of a relaxation's cost grows with the node's

# Without the order bound, the dominance bound caps its weights at this many typical drop costs.
_TYPICAL_CAP = 2.2
_MANY_COLUMNS = 12  # when three are to be added from this many, the order bound never prunes


def descend(
    gram: Matrices,
    inverse: Matrices,
    nodes: Nodes,
    frames: Frames,
    scratch: Scratch,
    leaf: State,
    control: Control,
    needs: Needs,
    conflicts: Conflicts,
    bases: Bases,
    ledger: Ledger,
    limits: Limits,
    tops: Tops,
    found: Found,
    members: Members,
    budget: float,
) -> float:
    """Search a leaf depth first, until it is done, the budget is spent or the driver is needed.

    Each turn of the loop visits one node, which has `size` fixed columns and m free ones:

    1. In a new node, scan for the best models of two more columns. In a node to which the search
       has come back, exclude the column that it last included.
    2. Narrow the sizes at which the node may still hold a winner, by the cheap bounds.
    3. Do so by the relaxation bound too. If no size is left, go back up to the parent.
    4. Otherwise choose a free column, and go down to the child that includes it.

    gram … control    the fields of a `Descent`. They hold all state, so a call resumes the last
    needs … ledger    the hierarchy and the vetoes
    limits … members  the cutoffs, which fall as it goes, and the models that it finds
    budget            in small nodes. What is left of it is returned
    """
    depth = control[DEPTH]
    phase = control[PHASE]
    cursor = control[CURSOR]
    two_sided = control[TWO_SIDED] > 0
    dominance_debt = control[DOMINANCE_DEBT]
    relaxation_debt = control[RELAXATION_DEBT]
    first_clock = control[CLOCK]
    margin = nodes[0, SUMS, MARGIN]
    has_vetoes = any_vetoes(conflicts, bases)
    visited = 0

    # The phases up to EXCLUDE are SCAN and EXCLUDE. PROPOSED and STUCK need the driver.
    while depth > 0 and phase <= EXCLUDE:
        node = nodes[depth]
        frame = frames[depth]
        # BASE is the size at the leaf, whose depth is 1, and each level below adds a column.
        size = control[BASE] + depth - 1
        m = frame[COUNT]
        is_new = phase == SCAN

        if has_vetoes:
            budget -= take_work(ledger) / WORK_PER_NODE
        # A pair scan that is under way may overdraw, and every call visits at least one node.
        is_spent = budget <= -SCAN_OVERDRAFT if cursor > 0 else budget <= 0.0 and visited > 0
        # One node can record a model for each free column, the model of them all, and a pair.
        may_run_out_of_room = control[FOUND] + m + 2 > len(found)
        if may_run_out_of_room or is_spent:
            break

        # 1. Scan pairs, or exclude. After each pair that it finds, the scan takes a new turn.
        if is_new:
            # Two more columns must be a live size, and enough to complete a term that is partly in.
            wants_pair = frame[LOW] == size + 2 and frame[HIGH] >= size + 2 and frame[PENDING] <= 2
            if wants_pair and node[BOUND, size + 2] < limits[LIMIT, size + 2]:
                # This is how far a pair must lower the RSS to get below the cutoff.
                need = node[SUMS, RSS_FIXED] - margin - limits[LIMIT, size + 2]
                pair, gain = scan_pairs(gram[depth - 1], node, scratch, m, need, cursor)
                if pair != NONE:
                    cursor = pair + 1
                    budget -= 1.0 + m / 64.0  # going on from a pair screens its block again
                    phase = record_pair(
                        nodes, frames, leaf, control, needs, conflicts, bases, ledger, limits, tops,
                        found, members, depth, pair, gain,
                    )  # fmt: skip
                    continue
            cursor = 0
            alive = True
        else:
            alive = exclude_last(gram[depth], inverse, node, frame, needs, depth, two_sided)
        visited += 1
        budget -= node_cost(m) if two_sided else 1.0 + _SCAN_SHARE * node_cost(m)

        # 2. The cheap bounds. A term that is partly in leaves no choice, so it gets none.
        floor = node[SUMS, RSS_ALL] - margin
        if alive:
            keep_branching_sizes(frame, size)
            alive = trim_sizes(node, frame, limits, floor)
        m = frame[COUNT]
        source = depth - 1 if is_new else depth  # the level of the H that awaits its update
        # This is how many nodes it took to search the branch that has just been finished.
        last_branch = 0 if is_new else first_clock + visited - frame[BRANCHED]
        inverse_awaits = two_sided
        relaxes = False
        if alive and two_sided and frame[PENDING] == 0:
            typical_cost = drop_costs(node, scratch, m)
            # The models that drop at most one column are known from the drop costs.
            if frame[HIGH] >= size + m - 1:
                alive = settle_top(
                    nodes, frames, scratch, leaf, control, needs, conflicts, bases, ledger, limits,
                    tops, found, members, depth,
                )  # fmt: skip
            can_bound = alive and frame[HIGH] < size + m - 1  # each model drops two or more
            if can_bound and tries_relaxation(relaxation_debt, dominance_debt, m, last_branch):
                # The relaxation is of no use until there is a cutoff to reach.
                relaxes = limits[LIMIT, frame[LOW]] < INF
            # Ahead of a relaxation, the cheap bounds are tried only while they often prune.
            if can_bound and (not relaxes or is_in_credit(dominance_debt)):
                alive = bound_by_drop_costs(
                    inverse[source], inverse[depth], node, frame, scratch, limits, size, floor,
                    typical_cost,
                )  # fmt: skip
                inverse_awaits = THREADS > 1  # a CPU has updated it in passing
            if relaxes:
                dominance_debt = next_debt(dominance_debt, not alive)

        # Only a node that has survived so far gets its matrices.
        if alive and inverse_awaits:
            eliminate(inverse[source], inverse[depth], node, INVERSE_UPDATE, m)
        if alive and is_new:
            eliminate(gram[depth - 1], gram[depth], node, GRAM_UPDATE, m)
            # A node from below has paid only for its pair scan so far.
            budget -= 0.0 if two_sided else node_cost(m)

        # 3. The relaxation bound.
        if alive and relaxes:
            # Under a criterion, all sizes share one row of best keys.
            by_criterion = len(tops) == 1
            cost = relaxation_bound(
                gram[depth], inverse[depth], inverse[depth + 1], node, frame, scratch, limits,
                size, floor, by_criterion,
            )  # fmt: skip
            alive = frame[LOW] <= frame[HIGH]
            relaxation_debt = next_relaxation_debt(relaxation_debt, cost, not alive, m, last_branch)
            budget -= _RELAXATION_SHARE * cost * node_cost(m)
        if not alive:
            depth -= 1
            phase = EXCLUDE
            continue

        # 4. Branch. A column that the vetoes forbid is excluded at once.
        frame[BRANCHED] = first_clock + visited
        may_include = prepare_branch(
            gram, inverse, nodes, frames, scratch, leaf, control, needs, conflicts, bases, ledger,
            limits, members, depth, relaxes,
        )  # fmt: skip
        if not may_include:
            phase = EXCLUDE
            continue
        phase = enter_child(gram, nodes, frames, needs, depth, size, two_sided, len(inverse))
        depth += 1

    sync()
    if lane() == 0:
        control[DEPTH] = depth
        control[PHASE] = phase
        control[CURSOR] = cursor
        control[NODES] += visited
        control[CLOCK] = first_clock + visited
        control[DOMINANCE_DEBT] = dominance_debt
        control[RELAXATION_DEBT] = relaxation_debt
    sync()
    return budget


def node_cost(m: int) -> float:
    """What a node of m free columns takes from the budget, so that a budget measures time.

    A small node costs 1, and the work on its matrices grows as m². A large node's matrices do not
    fit in the processor's cache, so each of their cells costs more.
    """
    # So the matrices cost one small node at about 32 columns, and a cell costs double at 200.
    return 1.0 + m * m / 1024.0 * (1.0 + m / 200.0)


def record_pair(
    nodes: Nodes,
    frames: Frames,
    leaf: State,
    control: Control,
    needs: Needs,
    conflicts: Conflicts,
    bases: Bases,
    ledger: Ledger,
    limits: Limits,
    tops: Tops,
    found: Found,
    members: Members,
    depth: int,
    pair: int,
    gain: float,
) -> int:
    """Record the model that adds a pair from the pair scan to the node at `depth`, if it is valid.

    `pair` is k × m + i for the free columns k and i, which together lower the RSS by `gain`.
    Returns the next phase. That is SCAN, to look for more pairs, unless the descent is from below:
    it knows only a lower bound on the RSS, so the model is PROPOSED to the driver for a QR.
    """
    node = nodes[depth]
    m = frames[depth, COUNT]
    k = pair // m
    i = pair - k * m
    phase = SCAN
    if pair_obeys_rules(nodes, frames, needs, depth, i, k):
        # Write the model in the next free row, which `record` keeps if it passes the vetoes.
        model = members[control[FOUND]]
        write_fixed_terms(model, leaf, nodes, frames, depth)
        model[term_at(node, i)] = True
        model[term_at(node, k)] = True
        if passes(model, conflicts, bases, control[DESIGN], ledger):
            # The node has BASE + depth − 1 fixed columns, and the pair adds two.
            size = control[BASE] + depth + 1
            rss = node[SUMS, RSS_FIXED] - gain
            margin = nodes[0, SUMS, MARGIN]
            if control[TWO_SIDED] > 0:
                record(found, control, size, rss - margin, rss + margin)
                tighten(limits, tops, size, rss + margin)
            else:
                # From below, the RSS has no upper bound.
                record(found, control, size, rss - margin, INF)
                phase = PROPOSED
    sync()
    return phase


def has_other_branch(frame: Frame) -> bool:
    """Whether a node that has included its last column must still search the models without it.

    It need not if the column completes a term that is partly in, and so cannot be left out. Nor
    need it if it has no live sizes, which is how a branch is marked that another thread has taken.
    """
    return frame[PENDING] == 0 and frame[LOW] <= frame[HIGH]


def exclude_last(
    gram: Matrix,
    inverse: Matrices,
    node: Node,
    frame: Frame,
    needs: Needs,
    depth: int,
    two_sided: bool,
) -> bool:
    """Turn the node at `depth` into its second branch: the models without its last free column.

    The other columns of that term go too, and so do the terms that need it under the hierarchy.
    G merely loses those columns, and H takes an elimination for each. Returns False if the node has
    no second branch.

    `gram` is the node's G. Its H is inverse[depth], which exists only if the descent is
    `two_sided`.
    """
    if not has_other_branch(frame):
        return False
    m = frame[COUNT] - 1
    excluded = term_at(node, m)
    if two_sided:
        exclude(inverse[depth], node, m)

    # A term counts as needing itself, so this finds its own other columns too.
    # Going backwards, the column that `move_last` puts at j has been tested already.
    if frame[RULED]:
        for j in range(m - 1, -1, -1):
            if needs[term_at(node, j), excluded]:
                if two_sided:  # only one update of H can wait, so apply the previous one
                    eliminate(inverse[depth], inverse[depth], node, INVERSE_UPDATE, m)
                m -= 1
                move_last(gram, inverse, node, depth, two_sided, j, m)
                if two_sided:
                    exclude(inverse[depth], node, m)
    sync()
    frame[COUNT] = m
    sync()
    return True


def keep_branching_sizes(frame: Frame, size: int) -> None:
    """Narrow the live sizes of a node with `size` fixed columns to those that need branching.

    The pair scans have settled the models of up to two more columns, and no model can add more
    columns than are free.
    """
    low = max(frame[LOW], size + 3)
    high = min(frame[HIGH], size + frame[COUNT])
    sync()
    frame[LOW] = low
    frame[HIGH] = high
    sync()


def settle_top(
    nodes: Nodes,
    frames: Frames,
    scratch: Scratch,
    leaf: State,
    control: Control,
    needs: Needs,
    conflicts: Conflicts,
    bases: Bases,
    ledger: Ledger,
    limits: Limits,
    tops: Tops,
    found: Found,
    members: Members,
    depth: int,
) -> bool:
    """Settle the two largest sizes of the node at `depth` without branching.

    The model of all its free columns has the RSS_all, and one that drops column j alone has
    RSS_all plus that column's drop cost. Those that are valid and beat the cutoff are recorded.
    Returns whether the node has any live size left.
    """
    node = nodes[depth]
    frame = frames[depth]
    margin = nodes[0, SUMS, MARGIN]
    m = frame[COUNT]
    # This is the size with all the free columns in: the node's fixed columns, and m more.
    top = control[BASE] + depth - 1 + m

    if len(bases) > 0:
        # Testing m models against `max_vif` may take too long for a step that cannot pause. The two
        # sizes then stay live, and branching settles them.
        # Each test takes about size² multiplications for each row of the bases.
        vif_work = m * float(top) * float(top) * len(bases[0, 0])
        if vif_work > _MOST_SETTLING:
            return True

    # NONE is −1, so the model that drops nothing comes first, and then each column in turn.
    for dropped in range(NONE, m):
        size = top if dropped == NONE else top - 1
        if size < frame[LOW] or size > frame[HIGH] or node[BOUND, size] == INF:
            continue
        drop_cost = 0.0 if dropped == NONE else scratch[DROP_COST, dropped]
        rss = node[SUMS, RSS_ALL] + drop_cost
        if rss - margin < limits[LIMIT, size] and may_drop(node, frame, needs, dropped):
            model = members[control[FOUND]]
            write_fixed_terms(model, leaf, nodes, frames, depth)
            for j in range(lane(), m, THREADS):
                model[term_at(node, j)] = j != dropped
            sync()
            if passes(model, conflicts, bases, control[DESIGN], ledger):
                record(found, control, size, rss - margin, rss + margin)
                tighten(limits, tops, size, rss + margin)
            sync()
    sync()
    # The sizes top and top − 1 are now settled.
    frame[HIGH] = top - 2
    sync()
    return frame[LOW] <= frame[HIGH]


def may_drop(node: Node, frame: Frame, needs: Needs, column: int) -> bool:
    """Whether the model of all a node's free columns stays valid without this one, or with NONE.

    It does if the column is a whole term, which no other free term needs under the hierarchy.

    `settle_top` asks this before it records such a model.
    """
    if column == NONE or not frame[RULED]:
        return True
    # Count the free columns that need this one's term. A term counts as needing itself.
    needed_by = 0
    for j in range(frame[COUNT]):
        needed_by += needs[term_at(node, j), term_at(node, column)]
    only_by_itself = needed_by == 1
    return only_by_itself and node[WIDTH, column] == 1.0


def bound_by_drop_costs(
    source: Matrix,
    inverse: Matrix,
    node: Node,
    frame: Frame,
    scratch: Scratch,
    limits: Limits,
    size: int,
    floor: float,
    typical_cost: float,
) -> bool:
    """Try to prune a node of `size` fixed columns by the order bound and the dominance bound.

    Both add to `floor` what a model must lose by dropping free columns. `source` is the node's H
    before its waiting update, and a CPU leaves the updated one in `inverse`. `typical_cost` is from
    `drop_costs`. Returns whether any size is still live.
    """
    # The dominance bound weighs columns by their drop costs, up to a cap. The order bound gives a
    # good one. It is skipped where only three of many columns are to be added, since it never
    # prunes there, and the cap is then a guess.
    cap = _TYPICAL_CAP * typical_cost
    if frame[LOW] > size + 3 or frame[COUNT] < _MANY_COLUMNS:
        cap = order_bound(node, frame, scratch, size, floor)
    dominance_bound(source, inverse, node, frame, scratch, size, floor, cap)
    return trim_sizes(node, frame, limits, floor)


def prepare_branch(
    gram: Matrices,
    inverse: Matrices,
    nodes: Nodes,
    frames: Frames,
    scratch: Scratch,
    leaf: State,
    control: Control,
    needs: Needs,
    conflicts: Conflicts,
    bases: Bases,
    ledger: Ledger,
    limits: Limits,
    members: Members,
    depth: int,
    is_relaxed: bool,
) -> bool:
    """Choose the free column on which the node at `depth` branches, and make it the node's last.

    `is_relaxed` says whether the perspective relaxation was solved at this node. Returns whether
    the vetoes allow the column beside the fixed ones. If they do not, they allow no larger model
    with it either, so the branch that includes it need not be searched.
    """
    node = nodes[depth]
    frame = frames[depth]
    # The node's number of fixed columns is the leaf's BASE, and one for each level below that.
    size = control[BASE] + depth - 1
    m = frame[COUNT]
    two_sided = control[TWO_SIDED] > 0

    # 1. If only large sizes are left, and none of their models has passed `max_vif`, then there is
    # no cutoff, and the RSS decides nothing.
    # The most collinear column is then taken, so that `max_vif` fails soonest.
    # "Large" is above size + 3, which is the smallest size that needs branching.
    lacks_cutoff = frame[LOW] > size + 3 and limits[LIMIT, frame[LOW]] == INF
    by_collinearity = len(bases) > 0 and two_sided and lacks_cutoff

    # 2. Choose. The last column will do if the descent has no bounds and only pair scans are left
    # below this node, since the order of the columns then saves nothing.
    pick = m - 1
    if two_sided or depth == 1 or frame[RULED] > 0 or frame[HIGH] > size + 3:
        pick = choose_branch(
            nodes, frames, scratch, needs, depth, two_sided, is_relaxed, by_collinearity
        )

    # 3. Ask the vetoes, unless they were asked when the term's first column entered.
    is_allowed = True
    if any_vetoes(conflicts, bases) and frame[PENDING] == 0:
        # The next free row of `members` is room for the set that is tested.
        model = members[control[FOUND]]
        write_fixed_terms(model, leaf, nodes, frames, depth)
        pick = first_in_conflict(model, conflicts, node, m, pick)
        sync()
        model[term_at(node, pick)] = True
        is_allowed = passes(model, conflicts, bases, control[DESIGN], ledger)

    move_last(gram[depth], inverse, node, depth, two_sided, pick, m - 1)
    return is_allowed


def enter_child(
    gram: Matrices,
    nodes: Nodes,
    frames: Frames,
    needs: Needs,
    depth: int,
    size: int,
    two_sided: bool,
    inverse_levels: int,
) -> int:
    """Make the node at depth + 1, by including the last free column of the node at `depth`.

    The parent has `size` fixed columns. Returns the child's phase, which is SCAN unless it needs a
    fresh QR. It is STUCK if a descent from below has lost too many digits, or if a two-sided one
    would need more than the `inverse_levels` that there are for H.
    """
    parent = nodes[depth]
    child = nodes[depth + 1]
    last = frames[depth, COUNT] - 1
    will_branch = frames[depth, HIGH] > size + 3  # or else a pair scan settles the child
    include(gram[depth], parent, child, last, two_sided and will_branch)
    inherit(nodes, frames, needs, depth + 1)

    if two_sided:
        # The child's relaxation bound works in the level below its own.
        is_too_deep = depth + 2 >= inverse_levels
        return STUCK if is_too_deep and will_branch else SCAN
    # Digits are lost if little is left of the included column, or of the leaf's RSS.
    rss_share = child[SUMS, RSS_FIXED] / nodes[0, SUMS, RSS_FIXED]
    is_accurate = parent[GRAM_DIAGONAL, last] > _LEAST_PIVOT and rss_share > _LEAST_PIVOT
    return SCAN if is_accurate else STUCK
