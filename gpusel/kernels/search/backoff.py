"""Which bounds a node tries. Each keeps a debt: what it has cost, less what it has saved.

On well-conditioned data the relaxation prunes nearly all that is pruned, and the dominance bound
adds little. On collinear data it is the other way round, and a relaxation costs ten plain nodes.
"""

# Past this debt, in nodes, the relaxation is tried only after a branch of more than _LARGE nodes.
# So backing off by mistake costs little, and what it then saves pays the debt off.
_RELAXATION_CREDIT, _LARGE = 2000, 200
# On this many columns the dominance bound alone is faster, unless it has been failing.
_FEW_COLUMNS = 30
# Any other bound that a node can do without must prune one in four. In debt, it gets 1 in 32.
_CREDIT, _FAILURE, _SUCCESS = 1000, 32, -96


def tries_relaxation(debt: int, dominance_debt: int, m: int, last_branch: int) -> bool:
    """`last_branch` is the number of nodes under the column that was just excluded."""
    needed = m > _FEW_COLUMNS or dominance_debt > _CREDIT // 2
    return (needed and debt <= _RELAXATION_CREDIT) or last_branch > _LARGE


def relaxation_debt(debt: int, cost: float, pruned: bool, m: int, last_branch: int) -> int:
    """Pruning saves about as many nodes as the last branch took, and more where m is large."""
    saved = last_branch + m * m // 64 if pruned else 0
    return min(max(debt + int(cost) - saved, 0), 2 * _RELAXATION_CREDIT)


def is_in_credit(debt: int) -> bool:
    return debt <= _CREDIT


def next_debt(debt: int, pruned: bool) -> int:
    """The debt after a node that could do without the bound, whether or not that was tried."""
    if not is_in_credit(debt):
        return debt - 1
    return max(debt + (_SUCCESS if pruned else _FAILURE), 0)
