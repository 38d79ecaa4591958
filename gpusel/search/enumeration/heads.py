"""The walk over heads: one term at a time, for a bounded block of models at once.

The numbers stay on the back end, and who holds which term stays on the host.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpusel.backend import NUMPY, Array
from gpusel.rounding import RANK_TOLERANCE
from gpusel.search.enumeration.plan import Plan
from gpusel.search.enumeration.scoring import last_redundant, project_first


class Heads(NamedTuple):
    """Models that have decided the first `level` terms of the plan."""

    level: int
    columns: Array
    """(models, columns, rows): what is left of the open columns and of the response."""
    members: np.ndarray
    size: np.ndarray
    owner: np.ndarray
    """Which problem of a stack."""

    def take(self, which: Any) -> "Heads":
        if isinstance(which, np.ndarray) and which.dtype == bool:
            if which.all():
                return self
            which = np.flatnonzero(which)
        return Heads(self.level, *(part[which] for part in self[1:]))

    def chunks(self, step: int) -> Iterator["Heads"]:
        if len(self.size) <= step:
            yield self
        else:
            yield from (self.take(slice(at, at + step)) for at in range(0, len(self.size), step))


@dataclass(frozen=True)
class Walk:
    plan: Plan
    stack: Array
    """(problems, rows, columns + 1), laid out as the problem's matrix."""

    @staticmethod
    def of(plan: Plan) -> "Walk":
        return Walk(plan, plan.backend.asarray(plan.problem.matrix[None]))

    @property
    def rows(self) -> int:
        return int(self.stack.shape[1])

    def roots(self, track: bool = False) -> Heads:
        """The models of no terms.

        With `track`, each column has further rows that say how much of each included column has
        been added to it, the last one included first.
        """
        plan, count = self.plan, len(self.stack)
        columns = self.stack.swapaxes(1, 2)[:, plan.columns]
        if track:
            xp, width = plan.backend.xp, columns.shape[1]
            overlaps = plan.dependent and (plan.spanning or plan.problem.widths.max(initial=0) > 1)
            most = width - 1 - plan.tail
            mixes = xp.zeros((count, width, max(most if overlaps else min(most, plan.max_size), 1)))
            columns = xp.concatenate([columns, mixes], axis=2)
        members = np.zeros((count, len(self.plan.problem.terms)), dtype=bool)
        return Heads(0, columns, members, np.zeros(count, dtype=np.int64), np.arange(count))

    def descend(
        self, start: Heads, early: Callable[[Heads], np.ndarray] | None = None
    ) -> Iterator[Heads]:
        """Blocks of heads that are complete, or that have room for one more column at most.

        The heads that `early` picks are given as they are, to be taken up again later.
        """
        plan, waiting = self.plan, [start]
        # Between kernels, few large calls keep the threads from queueing for the GIL.
        cells = plan.backend.block_cells() * (8 if plan.fused and plan.backend == NUMPY else 1)
        while waiting:
            heads = waiting.pop()
            if heads.level == plan.head:
                yield heads
                continue
            if early is not None and (picked := early(heads)).any():
                yield heads.take(picked)
                heads = heads.take(~picked)
            may_close = not plan.tail and heads.level >= self._judged_at
            for room in range(1 + (heads.level >= self._singles_from) if may_close else 0):
                full = heads.size == plan.max_size - room
                if full.any():
                    yield (heads if room else _closed(heads, plan.head)).take(full)
                    heads = heads.take(~full)
            parts = self._decide(heads)
            if len(parts) == 2 and parts[0].columns.size + parts[1].columns.size <= cells:
                parts = [self._join(*parts)]
            waiting += parts

    def _decide(self, heads: Heads) -> list[Heads]:
        """The heads without the next term, and those with it."""
        plan, level = self.plan, heads.level
        width = int(plan.problem.widths[plan.order[level]])
        may_lack, may_hold = self._choices(heads)
        may_lack &= heads.size + (heads.columns.shape[1] - 1 - width) >= plan.min_size
        least = 0 if self._spared[plan.order[level]] else max(1, 0 if plan.dependent else width)
        may_hold &= heads.size + least <= plan.max_size
        parts = []
        if may_lack.any():
            lacking = Heads(level + 1, heads.columns[:, width:], *heads[2:])
            parts.append(lacking.take(may_lack))
        if width >= least and may_hold.any():
            parts.append(self._include(heads.take(may_hold), width))
        if level + 1 == self._judged_at:
            parts = [self._without_redundant(part, self._is_irregular(part)) for part in parts]
        return [part for part in parts if len(part.size)]

    def _choices(self, heads: Heads) -> tuple[np.ndarray, np.ndarray]:
        """Which heads the rules allow to lack the next term, and which to hold it."""
        problem, term = self.plan.problem, self.plan.order[heads.level]
        may_hold = np.ones(len(heads.size), dtype=bool)
        may_lack = ~may_hold if problem.forced[term] else may_hold.copy()
        if len(problem.lineage) or term == problem.terms.constant:
            child, ancestor = problem.lineage.T
            decided = self._position[ancestor] < heads.level
            needed = heads.members[:, child[ancestor == term]].any(axis=1)
            may_lack &= ~needed
            may_hold &= heads.members[:, ancestor[(child == term) & decided]].all(axis=1)
            if term == problem.terms.constant and not problem.forced[term]:
                may_hold &= needed  # it comes after its children
        return may_lack, may_hold

    def _include(self, heads: Heads, width: int) -> Heads:
        plan, backend = self.plan, self.plan.backend
        columns, added = heads.columns, np.full(len(heads.size), width)
        for _ in range(width):
            floor = RANK_TOLERANCE if plan.dependent else 0.0
            if columns.shape[2] > self.rows:
                columns = self._track_first(columns)
            columns, products = project_first(backend.xp, columns, self.rows, floor)
            if plan.dependent:
                added -= backend.to_host(products[:, 0] <= floor * floor)
        members, size = heads.members.copy(), heads.size + added
        members[:, plan.order[heads.level]] = True
        grown = Heads(heads.level + 1, columns, members, size, heads.owner)
        if not plan.dependent:
            return grown.take(size <= plan.max_size) if plan.spanning else grown
        valid = (size <= plan.max_size) & ((added > 0) | self._spared[plan.order[heads.level]])
        # Only a term that overlaps those before it can leave one of them with nothing to add.
        spared = None if heads.level >= self._judged_at > 0 else self._spared
        return self._without_redundant(grown.take(valid), (added < width)[valid], spared)

    def _is_irregular(self, heads: Heads) -> np.ndarray:
        widths = self.plan.problem.widths
        return (heads.size < heads.members @ widths) | heads.members[:, widths == 0].any(axis=1)

    def _without_redundant(
        self, heads: Heads, doubtful: np.ndarray, spared: np.ndarray | None = None
    ) -> Heads:
        """Drop those of the doubtful heads that have a redundant term."""
        plan, valid = self.plan, np.ones(len(doubtful), dtype=bool)
        for owner in np.unique(heads.owner[doubtful]).tolist():
            which = doubtful & (heads.owner == owner)
            models = (
                plan.backend.to_host(self.stack[owner]),
                heads.members[which],
                heads.size[which],
            )
            valid[which] = last_redundant(plan.problem, *models, spared) < 0
        return heads.take(valid)

    def _track_first(self, columns: Array) -> Array:
        """Put a row for the first column in front of the tracking rows. The last was unused."""
        xp, rows = self.plan.backend.xp, self.rows
        unit = xp.zeros((*columns.shape[:2], 1))
        unit[:, 0] = 1.0
        return xp.concatenate([columns[:, :, :rows], unit, columns[:, :, rows:-1]], axis=2)

    def _join(self, first: Heads, second: Heads) -> Heads:
        columns = self.plan.backend.xp.concatenate([first.columns, second.columns])
        rest = map(np.concatenate, zip(first[2:], second[2:], strict=True))
        return Heads(first.level, columns, *rest)

    @cached_property
    def _spared(self) -> np.ndarray:
        """The terms that may add nothing to a head: only the later ones tell if that is valid."""
        problem = self.plan.problem
        return problem.may_be_spanned if self.plan.spanning else np.zeros_like(problem.forced)

    @cached_property
    def _judged_at(self) -> int:
        """The level at which the spared terms and their descendants are decided, or 0."""
        if not self.plan.spanning:
            return 0
        ruled = [*np.flatnonzero(self._spared), *self.plan.problem.lineage[:, 0]]
        return int(self._position[ruled].max()) + 1

    @cached_property
    def _position(self) -> np.ndarray:
        position = np.zeros(len(self.plan.problem.terms), dtype=np.int64)
        position[self.plan.order] = np.arange(len(self.plan.order))
        return position

    @cached_property
    def _singles_from(self) -> int:
        """The level from which every term has one column."""
        others = np.flatnonzero(self.plan.problem.widths[self.plan.order] != 1)
        return int(others.max(initial=-1)) + 1


def _closed(heads: Heads, level: int) -> Heads:
    """The heads without any further term."""
    return Heads(level, heads.columns[:, -1:], *heads[2:])
