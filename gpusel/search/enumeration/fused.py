"""The tails through the kernels: which jobs get them, and what their records mean."""

from dataclasses import replace
from functools import singledispatch
from typing import Any

import numpy as np

from gpusel.backend import Array, Backend, CupyBackend
from gpusel.kernels import tails as layout
from gpusel.rounding import EXACT_RSS, RANK_TOLERANCE
from gpusel.search.enumeration.best import Best
from gpusel.search.enumeration.heads import Heads, Walk
from gpusel.search.enumeration.plan import USUAL_TAIL, Plan, count_models, make_plan
from gpusel.search.enumeration.tails import complete, contests, triangles
from gpusel.search.goal import Goal
from gpusel.search.models import Models
from gpusel.search.problem import Problem

# Array code finishes fewer models than this before a kernel would be loaded.
_FEWEST_MODELS = 1 << 22
_SHORTEST_TAIL, _LONGEST_TAIL = 3, 14
# A longer tail spares array code, but there must be 2 to this power heads to share out.
_HEAD_BITS = {"numpy": 12, "cupy": 17}


def choose_plan(
    problem: Problem, goal: Goal, backend: Backend, problems: int = 1, dependent: bool = False
) -> Plan:
    """A plan with a kernel, if the job is worth one and has the terms for a tail."""
    models = count_models(problem, goal) * problems
    if models >= _FEWEST_MODELS:
        spare = models.bit_length() - 1 - _HEAD_BITS[backend.name]
        tail = min(max(spare, USUAL_TAIL), _LONGEST_TAIL)
        plan = make_plan(problem, goal, backend, tail, dependent)
        if plan.tail >= _SHORTEST_TAIL:
            return replace(plan, fused=True)
    return make_plan(problem, goal, backend, dependent=dependent)


@singledispatch
def launch(backend: Backend, name: str, cells: int, *arguments: Any) -> None:
    """Run a kernel of `kernels.tails`, with this much scratch for each lane."""
    from gpusel.kernels.tails import cpu

    cpu.launch(name, cells, *arguments)


@launch.register
def _(backend: CupyBackend, name: str, cells: int, *arguments: Any) -> None:
    from gpusel.kernels.tails import cuda

    cuda.launch(name, cells, *arguments)


class Tally:
    """What the kernel recorded of a block, as arrays of shape (tail + 1, heads)."""

    def __init__(self, walk: Walk, heads: Heads, with_spread: bool) -> None:
        self.walk, self.heads = walk, heads
        lengths = walk.plan.tail + 1
        out = _run(walk, heads, "tally", lengths * layout.RECORDS, with_spread)
        self.records = out.reshape(lengths, layout.RECORDS, -1).swapaxes(0, 1)
        self.contests = contests(walk, heads, np.arange(lengths))

    def spread(self) -> tuple[Array, ...]:
        """The count, the least and greatest RSS, and the sums of the RSS and of its logarithm."""
        xp, records = self.walk.plan.backend.xp, self.records
        with np.errstate(divide="ignore"):
            logs = xp.log(records[layout.PRODUCT])
        logs -= records[layout.RESCALINGS] * float(np.log(layout.RESCALE))
        low = xp.where(records[layout.LOW] > EXACT_RSS, records[layout.LOW], 0.0)
        return records[layout.COUNT], low, records[layout.HIGH], records[layout.SUM], logs

    def offer(self, best: Best) -> None:
        """Give `best` the models that may win."""
        backend = self.walk.plan.backend
        xp, low, contest = backend.xp, self.records[layout.LOW].ravel(), self.contests.ravel()
        which, rss = best.sift(contest, xp.where(low < np.inf, low, np.nan))
        if not len(which):
            return
        second = self.records[layout.SECOND].ravel()[which]
        rivalled = backend.to_host((second <= best.cutoffs[contest[which]]) & (second < np.inf))
        path = backend.to_host(self.records[layout.PATH].ravel()[which]).astype(np.int64)
        head = backend.to_host(which) % len(self.heads.size)
        # The kernel names one model of each head and size. Where more may win, look again.
        crowded = np.unique(head[rivalled])
        alone = ~np.isin(head, crowded)
        best.keep(*self._models(head[alone], path[alone], backend.to_host(rss)[alone]))
        if len(crowded):
            self._look_again(self.heads.take(crowded), best)

    def _models(
        self, head: np.ndarray, path: np.ndarray, rss: np.ndarray
    ) -> tuple[np.ndarray, Models]:
        plan, heads = self.walk.plan, self.heads
        held = path[:, None] >> np.arange(plan.tail)[::-1] & 1 == 0
        members = heads.members[head]
        members[:, plan.order[plan.head :]] = held
        size = heads.size[head] + held.sum(axis=1)
        return heads.owner[head], Models(members, size, np.where(rss > EXACT_RSS, rss, 0.0))

    def _look_again(self, heads: Heads, best: Best) -> None:
        """Array code rounds differently, so its models are not held to the kernel's cutoffs."""
        xp = self.walk.plan.backend.xp
        again = Best(best.plan, best.nbest, xp.where(best.cutoffs < 0, -1.0, np.inf))
        for tails in complete(self.walk, heads):
            again.add(tails)
        best.keep(*again.found())


def weighted_sums(
    walk: Walk, heads: Heads, par: Array, n: int, least: float
) -> tuple[Array, Array, Array]:
    """Each head's total weight, and then what `Tails.weighted_sums` gives."""
    plan = walk.plan
    by_length = _padded(plan, par[contests(walk, heads, np.arange(plan.tail + 1))])
    out = _run(walk, heads, "weigh", 2 * plan.tail + 1, by_length, n, least)
    return out[0], out[1::2][::-1], out[2::2][::-1]


def _run(walk: Walk, heads: Heads, name: str, rows: int, *arguments: Any) -> Array:
    plan, count = walk.plan, len(heads.size)
    block = _padded(plan, triangles(walk, heads).reshape(-1, count))
    out = plan.backend.xp.empty((rows, block.shape[1]))
    floor = RANK_TOLERANCE**2 if plan.dependent else 0.0
    cells = layout.work_cells(plan.tail)
    launch(plan.backend, name, cells, block, out, plan.tail, floor, *arguments)
    return out[:, :count]


def _padded(plan: Plan, array: Array) -> Array:
    rows, count = array.shape
    padded = plan.backend.xp.zeros((rows, count + -count % layout.HEAD_MULTIPLE))
    padded[:, :count] = array
    return padded
