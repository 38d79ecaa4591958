"""The walk over prefixes: one term at a time, for a bounded block of models at once.

The numbers stay on the back end, and who holds which term stays on the host.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import NamedTuple

import numpy as np

from gpusel.backend import NUMPY, Array
from gpusel.least_squares.enumeration.plan import EnumerationPlan
from gpusel.least_squares.scoring import has_redundant_term, project_first
from gpusel.pieces import slices
from gpusel.rounding import RANK_TOLERANCE

_PANEL = 48  # a term of more columns is projected out this many at a time
_WAITING_BLOCKS = 4


class Prefixes(NamedTuple):
    """Models that have decided the first `level` terms of the plan."""

    level: int
    columns: Array
    """(models, columns, rows): what is left of the open columns and of the response."""
    members: np.ndarray
    size: np.ndarray
    owner: np.ndarray
    """Which problem of a stack."""

    def take(self, which: np.ndarray | slice) -> "Prefixes":
        """Some of the prefixes, by mask, positions or slice. Taking all of them copies nothing."""
        if isinstance(which, np.ndarray) and which.dtype == bool:
            (which,) = which.nonzero()
            if len(which) == len(self.size):
                return self
        # Every field after the level has an entry for each prefix.
        return Prefixes(self.level, *[part[which] for part in self[1:]])

    def chunks(self, step: int) -> Iterator["Prefixes"]:
        """These prefixes, in blocks of at most `step`."""
        if len(self.size) <= step:
            yield self
        else:
            yield from map(self.take, slices(len(self.size), step))


@dataclass(frozen=True)
class Walk:
    """Decides a plan's terms in order, for one problem or a stack, by Gram-Schmidt."""

    plan: EnumerationPlan
    matrices: Array
    """(problems, rows, columns + 1), laid out as the problem's matrix."""
    designs: np.ndarray | None = None
    """Which of the vetoes' designs each problem has, if there are several."""

    @staticmethod
    def of(plan: EnumerationPlan) -> "Walk":
        """The walk over a plan's own problem."""
        return Walk(plan, plan.backend.asarray(plan.problem.matrix[None]))

    @property
    def rows(self) -> int:
        """The number of rows of data in each column, without any tracking rows."""
        return int(self.matrices.shape[1])

    def passes(self, members: np.ndarray, owner: np.ndarray) -> np.ndarray:
        """Which rows of `members` pass the vetoes. `owner` has each one's problem in the stack."""
        return self.plan.problem.passes(members, 0 if self.designs is None else self.designs[owner])

    def roots(self, track: bool = False) -> Prefixes:
        """The models of no terms, one for each problem.

        With `track`, each column has further rows that say how much of each included column has
        been added to it, the last one included first.
        """
        plan = self.plan
        xp = plan.backend.xp
        count = len(self.matrices)
        columns = self.matrices.swapaxes(1, 2).take(xp.asarray(plan.columns), axis=1)
        if track:
            width = columns.shape[1]
            # One tracking row is needed for each column that a prefix can include: not the
            # response, nor the suffix's, and no more than the largest size unless some add no rank.
            most_included = width - 1 - plan.suffix
            has_wide_terms = plan.problem.widths.max(initial=0) > 1
            may_exceed_size = plan.dependent and (plan.spanning or has_wide_terms)
            if not may_exceed_size:
                most_included = min(most_included, plan.max_size)
            tracking_rows = xp.zeros((count, width, max(most_included, 1)))
            columns = xp.concatenate([columns, tracking_rows], axis=2)
        members = np.zeros((count, len(plan.problem.terms)), dtype=bool)
        return Prefixes(0, columns, members, np.zeros(count, dtype=np.int64), np.arange(count))

    def descend(
        self, start: Prefixes, early: Callable[[Prefixes], np.ndarray] | None = None
    ) -> Iterator[Prefixes]:
        """Decide the terms of the prefix, depth first from `start`, and yield blocks of prefixes.

        A yielded prefix is complete, or has room for one more column at most. `early` may pick
        prefixes by a mask, and those are yielded unfinished, to be taken up again by a task.
        """
        plan = self.plan
        waiting = [start]
        cells = self._most_cells()
        while waiting:
            prefixes = waiting.pop()
            if prefixes.level == plan.prefix:
                yield prefixes
                continue
            if early is not None:
                picked = early(prefixes)
                if picked.any():
                    yield prefixes.take(picked)
                    prefixes = prefixes.take(~picked)
            # Without a suffix, a prefix that is full or nearly so need not meet the later terms.
            # `_judged_at` is the level from which no prefix can turn out to hold a redundant term.
            if not plan.suffix and prefixes.level >= self._judged_at:
                is_full = prefixes.size == plan.max_size
                if is_full.any():
                    yield _closed(prefixes, plan.prefix).take(is_full)
                    prefixes = prefixes.take(~is_full)
                # With room for one column, and only terms of one column to come, `SingleColumns`
                # tries them all at once.
                lacks_one = prefixes.size == plan.max_size - 1
                if prefixes.level >= self._singles_from and lacks_one.any():
                    yield prefixes.take(lacks_one)
                    prefixes = prefixes.take(~lacks_one)
            parts = self._decide(prefixes)
            if len(parts) == 2 and parts[0].columns.size + parts[1].columns.size <= cells:
                parts = [self._join(*parts)]
            waiting += parts

    def _most_cells(self) -> int:
        """How many numbers a block of prefixes may hold, up to which `descend` joins blocks."""
        plan = self.plan
        cells = plan.backend.block_cells()
        if plan.backend != NUMPY:  # a block may wait at every level, and all must fit in memory
            return cells * _WAITING_BLOCKS // max(plan.prefix, _WAITING_BLOCKS)
        # Between kernels, few large calls keep the threads from queueing for the GIL.
        # The factor of 8 only affects the speed.
        return 8 * cells if plan.fused else cells

    def _decide(self, prefixes: Prefixes) -> list[Prefixes]:
        """Decide the next term: a block of the prefixes without it, and one of those with it.

        A prefix goes on in each way that the rules, the vetoes and the wanted sizes allow. An empty
        block is left out.
        """
        plan = self.plan
        level = prefixes.level
        term = plan.order[level]
        width = int(plan.problem.widths[term])
        may_lack, may_hold = self._choices(prefixes)
        parts = []

        # A prefix may lack the term only if the later columns, without the response, can still
        # bring it to the least size.
        later_columns = prefixes.columns.shape[1] - 1 - width
        may_lack &= prefixes.size + later_columns >= plan.min_size
        if np.count_nonzero(may_lack):
            lacking = prefixes._replace(level=level + 1, columns=prefixes.columns[:, width:])
            parts.append(lacking.take(may_lack))

        # The least rank that the term must add, for a model that holds it to be valid.
        # A spared term, such as a parent, need add nothing.
        if self._spared[term]:
            least_added = 0
        elif plan.dependent:
            least_added = 1
        else:
            least_added = max(width, 1)
        may_hold &= prefixes.size + least_added <= plan.max_size
        if plan.problem.vetoes is not None:
            grown = prefixes.members[may_hold]
            grown[:, term] = True
            may_hold[may_hold] = self.passes(grown, prefixes.owner[may_hold])
        if width >= least_added and np.count_nonzero(may_hold):
            parts.append(self._include(prefixes.take(may_hold), width))

        # All spared terms and their children are now decided, so redundancy can be judged.
        if level + 1 == self._judged_at:
            parts = [self._without_redundant(part, self._is_irregular(part)) for part in parts]
        return [part for part in parts if len(part.size)]

    def _choices(self, prefixes: Prefixes) -> tuple[np.ndarray, np.ndarray]:
        """Which prefixes the rules allow to lack the next term, and which to hold it."""
        problem = self.plan.problem
        term = self.plan.order[prefixes.level]
        may_hold = np.ones(len(prefixes.size), dtype=bool)
        may_lack = ~may_hold if problem.forced[term] else may_hold.copy()
        if len(problem.lineage) or term == problem.terms.constant:
            child, ancestor = problem.lineage.T
            members = prefixes.members
            decided = self._position[ancestor] < prefixes.level
            descendants = child[ancestor == term]
            decided_ancestors = ancestor[(child == term) & decided]
            needed = members.take(descendants, axis=1).any(axis=1)
            # A term is needed if a descendant is held. It may be held only if its decided ancestors
            # are.
            may_lack &= ~needed
            may_hold &= members.take(decided_ancestors, axis=1).all(axis=1)
            if term == problem.terms.constant and not problem.forced[term]:
                may_hold &= needed  # it comes after its children
        return may_lack, may_hold

    def _include(self, prefixes: Prefixes, width: int) -> Prefixes:
        """Add the next term, which has `width` columns, to each of the prefixes.

        Those that then exceed the largest size, or hold a redundant term, are dropped.
        """
        plan = self.plan
        term = plan.order[prefixes.level]
        columns, added = self._project_out(prefixes.columns, width)
        members = prefixes.members.copy()
        members[:, term] = True
        size = prefixes.size + added
        grown = Prefixes(prefixes.level + 1, columns, members, size, prefixes.owner)
        if not plan.dependent:
            return grown.take(size <= plan.max_size) if plan.spanning else grown

        valid = (size <= plan.max_size) & ((added > 0) | self._spared[term])
        # Only a term that overlaps those before it can leave one of them with nothing to add.
        overlaps = added < width
        # Once all the spared terms are judged, the rules say which may be redundant. Until then,
        # any of them may be.
        spared = None if prefixes.level >= self._judged_at > 0 else self._spared
        return self._without_redundant(grown.take(valid), overlaps[valid], spared)

    def _project_out(self, columns: Array, width: int) -> tuple[Array, np.ndarray]:
        """Project the first `width` columns of each prefix out of its later ones.

        `columns` is (prefixes, columns, rows). Returns what is left of the later columns, and for
        each prefix the rank that the first ones added.
        """
        backend = self.plan.backend
        dependent = self.plan.dependent
        floor = RANK_TOLERANCE if dependent else 0.0
        rank = np.full(len(columns), width)
        is_tracked = columns.shape[2] > self.rows
        # A very wide term goes in panels of many columns, and the rest of it one column at a time.
        # Each column that has nothing left lowers the rank by 1.
        panels = 0 if is_tracked else width // _PANEL
        for _ in range(panels):
            columns, squares = _project_panel(backend.xp, columns, floor)
            if dependent:
                rank -= backend.to_host((squares <= floor * floor).sum(axis=1))
        for _ in range(width - panels * _PANEL):
            if is_tracked:
                columns = self._track_first(columns)
            columns, products = project_first(backend.xp, columns, self.rows, floor)
            if dependent:
                rank -= backend.to_host(products[:, 0] <= floor * floor)
        return columns, rank

    def _is_irregular(self, prefixes: Prefixes) -> np.ndarray:
        """Which prefixes hold a column that adds no rank, or a term without columns."""
        widths = self.plan.problem.widths
        members = prefixes.members
        return (prefixes.size < members @ widths) | members[:, widths == 0].any(axis=1)

    def _without_redundant(
        self, prefixes: Prefixes, doubtful: np.ndarray, spared: np.ndarray | None = None
    ) -> Prefixes:
        """The prefixes, less those that hold a redundant term.

        Only those in the mask `doubtful` are tested, since that takes new fits. The terms in the
        mask `spared` may be redundant; by default those are the ones that the rules require.
        """
        plan = self.plan
        valid = np.ones(len(doubtful), dtype=bool)
        for owner in np.unique(prefixes.owner[doubtful]).tolist():
            which = doubtful & (prefixes.owner == owner)
            matrix = plan.backend.to_host(self.matrices[owner])
            members = prefixes.members[which]
            size = prefixes.size[which]
            valid[which] = ~has_redundant_term(plan.problem, matrix, members, size, spared)
        return prefixes.take(valid)

    def _track_first(self, columns: Array) -> Array:
        """Start to track the first column, which is about to be projected out.

        It gets a new first tracking row, with 1 in that column. The last row was unused, and goes.
        """
        xp = self.plan.backend.xp
        rows = self.rows
        unit = xp.zeros((*columns.shape[:2], 1))
        unit[:, 0] = 1.0
        return xp.concatenate([columns[:, :, :rows], unit, columns[:, :, rows:-1]], axis=2)

    def _join(self, first: Prefixes, second: Prefixes) -> Prefixes:
        """Two blocks of one level as one, so that later steps take fewer calls."""
        columns = self.plan.backend.xp.concatenate([first.columns, second.columns])
        # The fields after the level and the columns are on the host: members, size and owner.
        rest = map(np.concatenate, zip(first[2:], second[2:], strict=True))
        return Prefixes(first.level, columns, *rest)

    @cached_property
    def _spared(self) -> np.ndarray:
        """A mask of the terms that a prefix may hold though they add nothing to its rank.

        They may be parents, so only the later terms tell whether such a model is valid.
        """
        problem = self.plan.problem
        return problem.may_be_spanned if self.plan.spanning else np.zeros_like(problem.forced)

    @cached_property
    def _judged_at(self) -> int:
        """The level from which all spared terms and their descendants are decided, or 0.

        Only then can it be told whether a prefix holds a redundant term.
        """
        if not self.plan.spanning:
            return 0
        # The lineage's first column has every term that has an ancestor.
        ruled = [*np.flatnonzero(self._spared), *self.plan.problem.lineage[:, 0]]
        return int(self._position[ruled].max()) + 1

    @cached_property
    def _position(self) -> np.ndarray:
        """Each term's place in the plan's order."""
        position = np.zeros(len(self.plan.problem.terms), dtype=np.int64)
        position[self.plan.order] = np.arange(len(self.plan.order))
        return position

    @cached_property
    def _singles_from(self) -> int:
        """The level from which every term has one column."""
        others = np.flatnonzero(self.plan.problem.widths[self.plan.order] != 1)
        return int(others.max(initial=-1)) + 1


def _closed(prefixes: Prefixes, level: int) -> Prefixes:
    """The prefixes as complete ones that lack all further terms: only the response is left."""
    # The last column is the response. The members, sizes and owners stay as they are.
    return Prefixes(level, prefixes.columns[:, -1:], *prefixes[2:])


def _project_panel(xp: ModuleType, columns: Array, floor: float) -> tuple[Array, Array]:
    """Project the first `_PANEL` columns out of the later ones, as `project_first` would in turn.

    `columns` is (models, columns, rows), and a column no longer than `floor` changes nothing.
    Returns the later columns, and the squared length that was left of each of the panel's.

    With the panel's unit vectors in the rows of Q, and L the strict lower triangle of Q Q', the
    steps take Q'(I + L)⁻¹Q v from each later column v. So matrix products do them all at once.
    """
    panel = columns[:, :_PANEL]
    later = columns[:, _PANEL:]
    units = []
    squares = []
    for _ in range(_PANEL):
        first = panel[:, :1]
        panel, products = project_first(xp, panel, panel.shape[2], floor)
        square = products[:, :1]
        length = xp.sqrt(xp.where(square > floor * floor, square, np.inf))
        squares.append(square)
        units.append(first / length[..., None])
    q = xp.concatenate(units, axis=1)
    steps = xp.tril(q @ q.swapaxes(1, 2), -1) + xp.eye(_PANEL)
    shares = later @ xp.linalg.solve(steps, q).swapaxes(1, 2)
    return later - shares @ q, xp.concatenate(squares, axis=1)
