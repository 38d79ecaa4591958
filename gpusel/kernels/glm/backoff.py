"""Whether a node tries the relaxation. That keeps a debt: what it has cost, less what it saved.

With many rows for each column, the relaxation prunes nearly all that is pruned. Near separation it
seldom stays in range, and costs as much as ten nodes without it. Efforts are counted here in
halves of the node's cross-product X'WX.
"""

from gpusel.kernels.glm import search_layout as names
from gpusel.kernels.glm.layout import Data
from gpusel.kernels.glm.search_layout import Search

_CREDIT = 1000
_SAVED_BY_PRUNING = 64
_LARGE_BRANCH = 800.0


def in_units(data: Data, m: int, effort: float) -> float:
    """Turn an `effort`, in multiplications, into the unit in which the debt is kept.

    The unit is half of the work of forming X'WX at a node of m columns, which takes about rows × (m
    + 10)² / 2 multiplications. So debts compare between large and small nodes.
    """
    # The unit is rows × (m + 10)² / 4, where the 10 allows for the work that small nodes also have.
    return 4.0 * effort / (data.length * (m + 10.0) ** 2)


def tries_relaxation(search: Search, last_branch: float) -> bool:
    """Whether the node in hand should try the costly relaxation bound.

    It does while the bound's debt is within its credit. Beyond that, it does only if pruning would
    save much, to judge by `last_branch`: the effort of the branch that the node has just finished,
    in the debt's unit. Each node that skips the bound takes 1 off the debt, so that it is tried
    again in time.
    """
    if search.control[names.DEBT] <= _CREDIT or last_branch > _LARGE_BRANCH:
        return True
    search.control[names.DEBT] -= 1
    return False


def settle_debt(search: Search, cost: float, has_pruned: bool) -> None:
    """Update the relaxation bound's debt after a try that took `cost`, in the debt's unit.

    If the try pruned its node, a fixed estimate of the saving comes off. The debt is capped, so
    that the bound can soon earn its way back.
    """
    debt = search.control[names.DEBT] + int(cost)
    if has_pruned:
        debt -= _SAVED_BY_PRUNING
    # Savings are not banked below 0, and the cap is twice the debt at which nodes begin to skip.
    search.control[names.DEBT] = min(max(debt, 0), 2 * _CREDIT)
