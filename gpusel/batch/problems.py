"""The problems of a batch: each response, in each group of rows."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpusel.backend import NUMPY, Array, Backend, home_of
from gpusel.batch.learning import CodedGroup, code_groups, code_polynomials, coding_of
from gpusel.batch.single import OneResponse
from gpusel.errors import InputError
from gpusel.inputs.design.coding import FrameCoding
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.matrix import MatrixCoding
from gpusel.inputs.design.memory import MOST_COPIED_CELLS, BorrowedRows, MemoryRows, OwnRows
from gpusel.inputs.design.rows import Block, Rows
from gpusel.inputs.design.shift import Shift, origins_of, ranges_of
from gpusel.inputs.frames.screening import probe_of
from gpusel.parallel import thread_map
from gpusel.reduction.blocks import reduce_block
from gpusel.reduction.factor import Factor
from gpusel.reduction.lost_terms import lost_terms
from gpusel.reduction.responses import has_many_responses, reduce_responses
from gpusel.rounding import LARGEST_VALUE, RANK_TOLERANCE

# Groups with up to this many rows are padded to one height.
_FEWEST_ROWS = 32
# However small a problem is, its fit needs about this many numbers of scratch.
_FEWEST_CELLS = 128


class Part(NamedTuple):
    """Problems that make one stack. Each layer is a group, with responses that share rows."""

    groups: np.ndarray
    """(layers,)"""
    responses: np.ndarray
    """(layers, responses)"""


def part_cells(backend: Backend) -> int:
    """How many numbers a stack's rows should hold: enough to hide the cost of Python's calls."""
    return backend.block_cells() * (8 if backend == NUMPY else 1)


def _gather(rows: MemoryRows, coding: Any) -> Block:
    """All the rows. A large matrix that is on the host stays there."""
    if isinstance(rows, BorrowedRows) and isinstance(coding, MatrixCoding):
        table = rows.table()
        on_host = all(isinstance(column, np.ndarray) for column in table.columns.values())
        return (replace(coding, backend=NUMPY) if on_host else coding).block(table)
    return rows.gather()


def _marks_of(matrix: Array, backend: Backend, threads: int = 1) -> Array:
    """A weighted sum of each row. An edit changes it, and a missing or huge cell spoils it."""
    home = home_of(matrix, backend)
    probe = home.asarray(probe_of(matrix.shape[1]))

    def sums(rows: slice) -> Array:
        with np.errstate(all="ignore"):
            return matrix[rows] @ probe

    if home != NUMPY or matrix.size <= MOST_COPIED_CELLS:
        return sums(slice(None))
    step = max(MOST_COPIED_CELLS // matrix.shape[1], 1)
    pieces = [slice(start, start + step) for start in range(0, len(matrix), step)]
    return np.concatenate(list(thread_map(sums, pieces, threads)))


def _is_intact(matrix: Array, marks: Array, backend: Backend) -> bool:
    with np.errstate(all="ignore"):
        slip = abs(_marks_of(matrix, backend) - marks)
        return bool((slip <= RANK_TOLERANCE * _marks_of(abs(matrix), backend)).all())


class Problems:
    """The rows, sorted by group. Problem g * responses + j is response j in group g.

    A row that a problem lacks has the weight 0 there. Large host arrays stay on the host, and go
    to a GPU a part at a time.
    """

    codings: list[FrameCoding] | FrameCoding | None = None
    """If the formula learns from the rows: each group's own coding, or one that holds them all."""
    shift: Shift | None = None
    """If some problem's powers lie far from zero: an origin for each problem."""
    _response_marks: Array | None = None
    """If the responses are so many that they stay the caller's: a mark of each."""
    _separate = False

    def __init__(
        self,
        design: Design,
        groups: np.ndarray | None = None,
        count: int = 1,
        separate: bool = False,
        threads: int = 1,
    ) -> None:
        """`groups` says in which of `count` groups each of the caller's rows is, with -1 for none.

        Without it, the groups are equal runs of rows. `separate` problems are coded as each would
        be alone. Others, such as folds, share their columns, so that their Factors can be merged.
        """
        rows, self.backend = design.rows, design.backend
        assert isinstance(rows, MemoryRows)
        self._labels = rows.labels()
        self._is_stack = groups is None and count > 1
        total, order = len(self._labels) + rows.n_dropped, None
        if groups is None:
            self.offered = np.full(count, total // count)
            self.bounds = np.arange(count + 1) * (total // count)
            if rows.n_dropped:
                self.bounds = np.searchsorted(rows.positions(), self.bounds)
        else:
            self.offered = np.bincount(groups + 1, minlength=count + 1)[1:]
            codes = groups[rows.positions()]
            if codes[0] < 0 or (codes[1:] < codes[:-1]).any():
                order = np.argsort(codes, kind="stable")[(codes < 0).sum() :]
                codes, self._labels = codes[order], self._labels[order]
            self.bounds = np.searchsorted(codes, np.arange(count + 1))
        if not len(self._labels):
            raise InputError("No complete row has a group. Fill in the missing labels.")
        self.n_unlabelled = total - int(self.offered.sum())
        self.n_responses = len(design.responses)
        self.reasons = np.full((count, self.n_responses), "", dtype=object)
        """Why each problem cannot be fitted, as far as the cells show it; or else ""."""
        coding, self._separate = design.coding, separate
        if separate and isinstance(coding, FrameCoding) and coding.spec.learns_numbers:
            assert isinstance(rows, BorrowedRows)
            table = rows.table() if order is None else rows.table().take(order)
            if at_once := code_polynomials(coding, table, self.bounds):
                self.codings, block = at_once
            else:
                block = self._join(list(code_groups(coding, table, self.bounds)))
        else:
            block = _gather(rows, coding)
            if order is not None:
                block = Block(*[None if part is None else part[order] for part in block])
        # Without its own rows, so that a result pickles them once. `single` gives whole designs.
        self.design = replace(design, rows=None)  # type: ignore[arg-type]
        self._hold(block, threads)
        if separate and design.shift is None:
            self.shift = self._find_shift()

    def __len__(self) -> int:
        return self.reasons.size

    def numbers(self, part: Part) -> np.ndarray:
        """The problems of a part, layer by layer."""
        return (part.groups[:, None] * self.n_responses + part.responses).ravel()

    def n_dropped(self) -> np.ndarray:
        """How many of each problem's rows were incomplete."""
        dropped = np.repeat(self.offered - np.diff(self.bounds), self.n_responses)
        if self._absent is not None:
            filled = np.flatnonzero(np.diff(self.bounds))
            lacking = np.add.reduceat(self._absent, self.bounds[filled], axis=0, dtype=np.int64)
            dropped.reshape(self.reasons.shape)[filled] += lacking
        return dropped

    def parts(self) -> list[Part]:
        """Every problem once. The groups of a part differ in height by less than a factor of 2."""
        heights, width = np.diff(self.bounds), self._block.x.shape[1] + 1
        bands = np.ceil(np.log2(np.maximum(heights, _FEWEST_ROWS)))
        parts = []
        for classes in self._classes():
            k = classes.shape[1]
            for band in np.unique(bands):
                groups = np.flatnonzero(bands == band)
                cells = max(int(heights[groups].max()) * (width + k), _FEWEST_CELLS * k)
                layers = np.arange(len(groups) * len(classes))
                count = min(len(layers), -(-len(layers) * cells // part_cells(self.backend)))
                for some in np.array_split(layers, count):
                    parts.append(Part(groups[some // len(classes)], classes[some % len(classes)]))
        return parts

    def block(self, part: Part) -> Block:
        """A part's rows on the back end, with a batch axis."""
        return self._moved(self._rows(part))

    def _moved(self, block: Block) -> Block:
        return Block(*[None if part is None else self.backend.asarray(part) for part in block])

    def _rows(self, part: Part) -> Block:
        """A part's rows, where they are. If they lie in order, they are not copied."""
        home, (x, y, weights, offset) = home_of(self._block.x, self.backend), self._block
        groups = part.groups[:1] if part.groups[0] == part.groups[-1] else part.groups
        starts, ends = self.bounds[groups], self.bounds[groups + 1]
        height, layers = max(int((ends - starts).max()), 1), len(part.groups)
        even = bool((ends - starts == height).all())
        in_order = even and bool((starts[1:] == ends[:-1]).all())
        everyone = part.responses.shape[1] == self.n_responses
        if not (in_order and everyone and self._absent is None):
            index = starts[:, None] + np.arange(height)
            present, index = index < ends[:, None], np.minimum(index, ends[:, None] - 1)

        def rows_of(values: Array) -> Array:
            if in_order:
                found = values[starts[0] : ends[-1]].reshape(len(groups), height, *values.shape[1:])
            else:
                found = values[index]
            return home.xp.broadcast_to(found, (layers, *found.shape[1:]))

        weights = None if weights is None else rows_of(weights)
        if self._absent is not None:
            present = present & ~self._absent[index, part.responses[:, :1]]
        if self._absent is not None or not even:
            weights = home.asarray(present) * (1.0 if weights is None else weights)
        y = rows_of(y) if everyone else y[index[..., None], part.responses[:, None, :]]
        x = rows_of(x)
        if self.shift is not None:
            x = self._shifted(x, part.groups * self.n_responses + part.responses[:, 0])
        return Block(x, y, weights, None if offset is None else rows_of(offset))

    def reduce(self, parts: list[Part], threads: int) -> list[Factor]:
        def reduce(part: Part) -> Factor:
            with np.errstate(over="ignore", invalid="ignore"):  # `faults` finds what overflows
                block, how = self._rows(part), (self.design.intercept, self.backend)
                if has_many_responses(block, self.backend):
                    return reduce_responses(block, *how, threads if len(parts) == 1 else 1)
                return reduce_block(self._moved(block), *how)

        stacks = list(thread_map(reduce, parts, threads if self.backend == NUMPY else 1))
        self.check_powers(parts, stacks)
        return stacks

    def check_powers(self, parts: list[Part], stacks: Sequence[Factor]) -> None:
        """Give a reason to each problem that has lost a term to rounding."""
        if not self._separate or (powers := self.design.powers) is None:
            return
        for part, stack in zip(parts, stacks, strict=True):
            found = lost_terms(powers, stack, lambda f, _, p=part: f(self.block(p)), reduce_block)
            cells = part.groups[:, None], part.responses
            known = self.reasons[cells]
            self.reasons[cells] = np.where(known == "", found[:, None], known)

    def shift_of(self, problems: Any) -> Shift | None:
        """That of one problem, or of an array of them."""
        if self.shift is None:
            return self.design.shift
        origins = {base: each[problems] for base, each in self.shift.origins.items()}
        return Shift(origins, self.shift.places)

    def single(self, problem: int) -> Design:
        """One problem's Design, with a copy of its rows."""
        names, shift = self.design.responses, self.shift_of(problem)
        name, coding = names[problem % len(names)], self.design.coding
        if isinstance(self.codings, list):
            coding = self.codings[problem // self.n_responses]
        elif self.codings is not None:
            coding = coding_of(self.codings, problem // self.n_responses)
        if self.shift is not None:
            vars(coding := copy(coding))["shift"] = shift
        coding = coding if len(names) == 1 else OneResponse(coding, name)
        rows = self.rows_of(problem)
        return replace(self.design, rows=rows, coding=coding, responses=(name,), shift=shift)

    def rows_of(self, problem: int) -> Rows:
        group, response = divmod(problem, self.n_responses)
        rows = np.arange(self.bounds[group], self.bounds[group + 1])
        if self._absent is not None:
            rows = rows[~self._absent[rows, response]]
        labels, (x, y, *rest) = self._labels[rows], self._block
        if self._is_stack:
            labels = labels - group * self.offered[0]
        x, others = x[rows], [None if part is None else part[rows] for part in rest]
        y, intact = y[rows, response][:, None], _is_intact(x, self._marks[rows], self.backend)
        if self._response_marks is not None:
            intact &= _is_intact(y.T, self._response_marks[response], self.backend)
        x = x if self.shift is None else self._shifted(x, problem)
        block = self._moved(Block(x, y, *others))
        return OwnRows(block, labels, int(self.offered[group]) - len(rows), intact)

    def _shifted(self, x: Array, problems: Any) -> Array:
        shift: Any = self.shift_of(problems)
        return self.backend.asarray(shift.apply(self.backend.to_host(x), range(x.shape[-1])))

    def _find_shift(self) -> Shift | None:
        if (powers := self.design.powers) is None or not powers.movable:
            return None
        origins = np.zeros((*self.reasons.shape, len(powers.movable)))
        for part in self.parts():
            ranges = ranges_of(powers, self.backend, self.block(part))
            origins[part.groups[:, None], part.responses] = origins_of(powers, ranges)[:, None]
        by_base = zip(powers.movable, origins.reshape(len(self), -1).T, strict=True)
        moved = {base: each for base, each in by_base if each.any()}
        return Shift(moved, powers.places) if moved else None

    def _join(self, groups: list[CodedGroup]) -> Block:
        """Take these as the groups. There may be one for each response of each former group."""
        self.codings, kept, blocks, reasons = map(list, zip(*groups, strict=True))
        self.offered = self.offered.repeat(len(groups) // len(self.offered))
        self.n_responses = blocks[0].y.shape[1]
        self.reasons = np.array(reasons, dtype=object)[:, None].repeat(self.n_responses, axis=1)
        self.bounds = np.cumsum([0, *map(len, kept)])
        if not self.bounds[-1]:
            raise InputError("There are no rows without a missing value.")
        self._labels, join = self._labels[np.concatenate(kept)], self.backend.xp.concatenate
        return Block(*[None if p[0] is None else join(p) for p in zip(*blocks, strict=True)])

    def _hold(self, block: Block, threads: int) -> None:
        """Keep the rows, with zeros in place of what is missing or infinite."""
        home = home_of(block.x, self.backend)
        xp, to_host = home.xp, home.to_host
        x, y, rest = block.x, block.y, list(block[2:])
        self._marks = _marks_of(x, self.backend, threads)  # since x is not copied
        with np.errstate(all="ignore"):
            extent = sum((abs(part) for part in rest if part is not None), abs(self._marks))
        if bool((wild := ~(extent < LARGEST_VALUE)).any()):
            self._blame_rows(block, np.flatnonzero(to_host(wild)))
            x = xp.where(wild[:, None], 0.0, x)
            rest = [None if part is None else xp.where(wild, 0.0, part) for part in rest]
        self._absent: np.ndarray | None = None
        marks = _marks_of(y.T, self.backend, threads)
        if not bool((abs(marks) < LARGEST_VALUE).all()):
            usable = abs(y) < LARGEST_VALUE
            self._absent = ~to_host(usable)
            self._blame_responses(*np.nonzero(to_host(abs(y) >= LARGEST_VALUE)))
            y = xp.where(usable, y, 0.0)
        elif len(self.offered) == 1 and y.size > MOST_COPIED_CELLS:
            self._response_marks = marks
        else:
            y = y.copy()
        self._block = Block(x, y, *[None if part is None else part.copy() for part in rest])

    def _blame_rows(self, block: Block, rows: np.ndarray) -> None:
        names = [f"Column {name!r}" for name in self.design.terms.column_names]
        extras = {"The weight": block.weights, "The offset": block.offset}
        extras = {name: values for name, values in extras.items() if values is not None}
        groups, firsts = np.unique(self._group_of(rows), return_index=True)
        rows = rows[firsts]
        parts: list[Array] = [block.x, *extras.values()]
        cells = [home_of(part, self.backend).to_host(part[rows]) for part in parts]
        columns = abs(np.column_stack(cells)).argmax(axis=1)
        for group, row, column in zip(groups, rows, columns, strict=True):
            self.reasons[group] = self._infinite([*names, *extras][column], group, row)
        if len(self.offered) == 1:
            raise InputError(self.reasons[0, 0])

    def _blame_responses(self, rows: np.ndarray, responses: np.ndarray) -> None:
        problems = self._group_of(rows) * self.n_responses + responses
        for problem, first in zip(*np.unique(problems, return_index=True), strict=True):
            group, response = divmod(problem, self.n_responses)
            self.reasons[group, response] = self._infinite("The response", group, rows[first])

    def _group_of(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.bounds, rows, side="right") - 1

    def _infinite(self, what: str, group: int, row: int) -> str:
        label = self._labels[row] - group * self.offered[0] if self._is_stack else self._labels[row]
        return (
            f"{what} has an infinite value in the row labelled {str(label)!r}. Correct it, or "
            "make it NaN to drop the row."
        )

    def _classes(self) -> Iterator[np.ndarray]:
        """Responses that lack the same rows, as an array (classes, responses) for each size."""
        if self._absent is None:
            yield np.arange(self.n_responses)[None]
            return
        patterns = np.ascontiguousarray(np.packbits(self._absent, axis=0).T)
        _, pattern, sizes = np.unique(
            patterns.view(f"V{patterns.shape[1]}")[:, 0], return_inverse=True, return_counts=True
        )
        order = np.argsort(pattern, kind="stable")
        for size in np.unique(sizes):
            yield order[sizes[pattern[order]] == size].reshape(-1, size)
