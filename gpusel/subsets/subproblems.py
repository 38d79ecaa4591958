"""What passes between the scheduler and its executors."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

import numpy as np

from gpusel.states import FREE, IN, OUT
from gpusel.subsets.limits import Cutoffs
from gpusel.subsets.models import Index, Models
from gpusel.subsets.problem import Problem

Share = Literal["nothing", "some", "all"]
"""How much of its open work an executor is to give back at the end of a slice."""


class Subproblems(NamedTuple):
    """Disjoint parts of the search that are still open."""

    states: np.ndarray
    """(count, terms): OUT, IN or FREE."""
    bounds: np.ndarray
    """(count, sizes): a lower bound on the loss; infinite for a size that is settled there."""

    def take(self, which: Index) -> "Subproblems":
        """The subproblems at these positions, or those that a mask or a slice picks."""
        return Subproblems(self.states[which], self.bounds[which])

    @staticmethod
    def join(parts: Sequence["Subproblems"]) -> "Subproblems":
        """Several lists of subproblems as one, in their order."""
        return Subproblems(*map(np.concatenate, zip(*parts, strict=True)))

    def lowest(self) -> np.ndarray:
        """By size, the least lower bound of any of them."""
        return self.bounds.min(axis=0, initial=np.inf)


class SliceResult(NamedTuple):
    """What an executor did in one slice of time."""

    found: Models
    """Valid, and scored as accurately as `Engine.score` would."""
    returned: Subproblems
    nodes: int
    busy: bool
    """Whether the executor still holds open work."""
    device_nodes: int = 0

    @staticmethod
    def join(parts: Sequence["SliceResult"]) -> "SliceResult":
        """One executor's slices, in order, as one."""
        return SliceResult(
            Models.join([part.found for part in parts]),
            Subproblems.join([part.returned for part in parts]),
            sum(part.nodes for part in parts),
            parts[-1].busy,
            sum(part.device_nodes for part in parts),
        )


class Executor(Protocol):
    """Searches subproblems for a slice of time, and reports to the scheduler."""

    delay: float
    """How many seconds into a search it joins."""
    nodes_per_second: float
    """Roughly. It turns what is left of a `node_limit` into the time of a slice."""

    def capacity(self) -> int:
        """How many subproblems it would take now."""
        ...

    def run(self, work: Subproblems, cutoffs: Cutoffs, seconds: float, share: Share) -> SliceResult:
        """Take on `work`, search for about this long, and give back a share of what is open.

        The time is turned into a budget of nodes, so a slice is repeatable. One that was halted
        raises `OutOfTime`, and the executor is then of no more use.
        """
        ...

    def lowest(self) -> np.ndarray:
        """A lower bound, by size, on all that it holds."""
        ...


def whole_search(problem: Problem, sizes: int, losers: np.ndarray) -> Subproblems:
    """The subproblems with which a search of so many `sizes` starts, with lower bounds of 0.

    Together they hold every valid model that lacks the terms `losers`, which cannot win.
    """
    states = first_states(problem, losers)
    return Subproblems(states, np.zeros((len(states), sizes)))


def first_states(problem: Problem, losers: np.ndarray | list[int]) -> np.ndarray:
    """(count, terms): disjoint states that hold every valid model without the terms `losers`.

    Each entry is IN, OUT or FREE. There is one state, unless a hidden constant calls for several.
    """
    # A term without columns is left out, unless the rules may need it.
    useful = (problem.widths > 0) | problem.may_be_spanned
    state = np.where(useful, FREE, OUT).astype(np.uint8)
    state[problem.forced] = IN
    state[losers] = OUT
    constant = problem.terms.constant
    if constant is None or problem.forced[constant]:
        return state[None]

    # The hidden constant is in exactly when a child is. So split on which child is the first.
    child, ancestor = problem.lineage.T
    states = []
    for term in child[ancestor == constant]:
        if state[term] == FREE:
            with_term = state.copy()
            with_term[term] = IN
            states.append(with_term)
            state[term] = OUT
    # What remains is the state without any child, and so without the constant.
    state[constant] = OUT
    return np.array([*states, state])
