"""Which bounds a node tries. Each bound keeps a debt: what it has cost, less what it has saved.

On well-conditioned data the relaxation bound does nearly all the pruning, and the dominance bound
adds little. On collinear data it is the other way round, and a relaxation costs ten plain nodes.
Skipping a bound can only make the search slower, and never wrong.
"""

# Past this debt, in nodes, the relaxation is tried only after a large branch. So backing off by
# mistake costs little, and what the relaxation then saves pays the debt off.
_RELAXATION_CREDIT = 2000
_LARGE_BRANCH = 200
# On this many columns the dominance bound alone is faster, unless it has been failing.
_FEW_COLUMNS = 30

# Any other optional bound is skipped while its debt is above _CREDIT.
_CREDIT = 1000
_FAILURE = 32
_SUCCESS = -96


def tries_relaxation(debt: int, dominance_debt: int, m: int, last_branch: int) -> bool:
    """Whether the costly relaxation bound is likely to pay at a node of m free columns.

    `debt` is the relaxation's own. `last_branch` is the number of nodes in the branch that this
    node has just finished, which is about what pruning the node would save.

    `dominance_debt` is that of the cheaper dominance bound, which is high if that has been failing.
    """
    # The dominance bound counts as failing once it has used up half of its credit.
    is_needed = m > _FEW_COLUMNS or dominance_debt > _CREDIT // 2
    has_paid_off = debt <= _RELAXATION_CREDIT
    return (is_needed and has_paid_off) or last_branch > _LARGE_BRANCH


def next_relaxation_debt(debt: int, cost: float, pruned: bool, m: int, last_branch: int) -> int:
    """The relaxation bound's debt, in nodes, after one more try that took `cost` nodes.

    Pruning a node saves about as many nodes as its last branch took, and more if it has many free
    columns m. The debt is capped, so that the bound can soon earn its way back.

    `debt` is the one before the try, and `pruned` says whether the try pruned the node.
    `last_branch` is the number of nodes in the branch that the node had just finished.
    """
    # m² / 64 is a rule of thumb for the further nodes that pruning a wide node saves.
    saved = last_branch + m * m // 64 if pruned else 0
    balance = debt + int(cost) - saved
    return min(max(balance, 0), 2 * _RELAXATION_CREDIT)


def is_in_credit(debt: int) -> bool:
    """Whether an optional bound has pruned often enough of late to be tried at the next node.

    `debt` is the bound's, which `next_debt` raises at each failure and lowers at each success.
    """
    return debt <= _CREDIT


def next_debt(debt: int, pruned: bool) -> int:
    """An optional bound's debt after one more node, at which it was either tried or skipped.

    A success undoes three failures, so a bound stays in use while it prunes one node in four. Each
    skipped node takes 1 off the debt, so a bound that keeps failing is tried at one node in 32.

    `debt` is the one before the node, and `pruned` says whether the bound pruned it.
    """
    was_skipped = not is_in_credit(debt)
    if was_skipped:
        return debt - 1
    change = _SUCCESS if pruned else _FAILURE
    return max(debt + change, 0)
