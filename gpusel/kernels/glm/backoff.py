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
    """An effort, in the unit of the debt at a node of m columns."""
    return 4.0 * effort / (data.length * (m + 10.0) ** 2)


def tries_relaxation(search: Search, last_branch: float) -> bool:
    """In debt, it is tried only after a large branch, and as each skipped node repays a little."""
    if search.control[names.DEBT] <= _CREDIT or last_branch > _LARGE_BRANCH:
        return True
    search.control[names.DEBT] -= 1
    return False


def settle_debt(search: Search, cost: float, has_pruned: bool) -> None:
    debt = search.control[names.DEBT] + int(cost)
    if has_pruned:
        debt -= _SAVED_BY_PRUNING
    search.control[names.DEBT] = min(max(debt, 0), 2 * _CREDIT)
