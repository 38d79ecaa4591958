"""The problems of a batch: each response, in each group of rows."""

from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gpusel.backend import Array, Backend, home_of
from gpusel.batch.checksums import is_intact
from gpusel.batch.grouping import Grouping
from gpusel.batch.learning import coding_of
from gpusel.batch.parts import Part, make_parts
from gpusel.batch.single import OneResponse
from gpusel.inputs.design.coding import FrameCoding
from gpusel.inputs.design.design import Coding, Design
from gpusel.inputs.design.memory import OwnRows
from gpusel.inputs.design.rows import Block, Rows
from gpusel.inputs.design.shift import Shift


@dataclass(repr=False, eq=False)
class Problems:
    """A batch's rows, sorted by group. It hands out those of a Part, or of one problem.

    Problem g * n_responses + j is response j in group g. A row that a problem lacks has the weight
    0 there. Large host arrays stay on the host, and go to a GPU a part at a time.
    `making.make_problems` makes one.
    """

    design: Design
    """Without rows of its own, so that a result pickles them once. `single` gives whole designs."""
    backend: Backend
    n_responses: int
    reasons: np.ndarray
    """(groups, responses): why each problem cannot be fitted, as far as the cells show; or ""."""
    bounds: np.ndarray
    """This and the next three are the fields of a Grouping."""
    offered: np.ndarray
    labels: pd.Index
    is_stack: bool
    n_unlabelled: int
    """How many of the caller's rows are in no group."""
    all_rows: Block
    """With zeros in place of what is missing or infinite. Its x may be the caller's own array."""
    absent: np.ndarray | None
    """(rows, responses): which responses are missing, if any are."""
    row_checksums: Array
    """(rows,): those of x, which show whether the caller has changed it since."""
    response_checksums: Array | None = None
    """(responses,): those of y, if it is so large that it too stays the caller's."""
    codings: list[FrameCoding] | FrameCoding | None = None
    """If the formula learns from the rows: each group's own coding, or one that holds them all."""
    shift: Shift | None = None
    """If some problem's powers lie far from zero: an origin for each problem."""

    def __len__(self) -> int:
        return self.reasons.size

    def numbers(self, part: Part) -> np.ndarray:
        """The numbers of a part's problems, in the order of its stack: by layer, then response."""
        return (part.groups[:, None] * self.n_responses + part.responses).ravel()

    def n_dropped(self) -> np.ndarray:
        """(problems,): how many of each problem's rows were incomplete.

        Those are the rows that its whole group lost, and those that lack its own response.
        """
        heights = np.diff(self.bounds)
        dropped = np.repeat(self.offered - heights, self.n_responses)
        if self.absent is not None:
            with_rows = np.flatnonzero(heights)
            # Sum each group's run of rows. `reduceat` would misread an empty run, so none is given.
            missing = np.add.reduceat(self.absent, self.bounds[with_rows], axis=0, dtype=np.int64)
            dropped.reshape(self.reasons.shape)[with_rows] += missing
        return dropped

    def parts(self) -> list[Part]:
        """Every problem once, in parts that each make one stack."""
        p = self.all_rows.x.shape[1]
        return make_parts(np.diff(self.bounds), p, self.n_responses, self.absent, self.backend)

    def block(self, part: Part) -> Block:
        """A part's rows on the back end, with a batch axis."""
        return self.moved(self.block_in_place(part))

    def moved(self, block: Block) -> Block:
        """The block with its arrays on the batch's back end, which may copy them to the GPU."""
        return Block(*[None if part is None else self.backend.asarray(part) for part in block])

    def block_in_place(self, part: Part) -> Block:
        """A part's rows as a stack (layers, height, ...), left on the host if they are there.

        A row that only pads a short group, or that lacks the layer's responses, gets the weight 0.
        Rows that already lie in order are not copied.
        """
        x, y, weights, offset = self.all_rows
        home = home_of(x, self.backend)
        layers = _Layers(self.bounds, part.groups, home)

        if weights is not None:
            weights = layers.take(weights)
        if self.absent is not None or not layers.are_equal:
            is_present = layers.is_own_row()
            if self.absent is not None:  # a layer's responses all lack the same rows
                is_present = is_present & ~self.absent[layers.rows(), part.responses[:, :1]]
            presence = home.asarray(is_present)
            weights = presence if weights is None else presence * weights
        if part.responses.shape[1] == self.n_responses:
            y = layers.take(y)
        else:
            y = y[layers.rows()[..., None], part.responses[:, None, :]]
        # A layer's responses share their rows, and so their origins. The first stands for all.
        x = self._shifted(layers.take(x), part.groups * self.n_responses + part.responses[:, 0])
        return Block(x, y, weights, None if offset is None else layers.take(offset))

    def shift_of(self, problems: int | np.ndarray) -> Shift | None:
        """The origins of the powers in one problem, or in each of an array of problems' numbers.

        Problems without origins of their own share the design's. None means that nothing is
        shifted.
        """
        if self.shift is None:
            return self.design.shift
        origins = {base: each[problems] for base, each in self.shift.origins.items()}
        return Shift(origins, self.shift.places)

    def single(self, problem: int) -> Design:
        """One problem's Design, with a copy of its rows.

        It is the Design that the problem would have had alone, with its own coding, origins and
        response, so that its result can predict and print as any other.
        """
        names = self.design.responses
        # A problem's number is its group times the number of responses, plus its response.
        name = names[problem % len(names)]
        shift = self.shift_of(problem)
        coding = self._coding_of(problem // self.n_responses)
        if self.shift is not None:
            coding = _with_shift(coding, shift)
        if len(names) > 1:
            coding = OneResponse(coding, name)
        rows = self.rows_of(problem)
        return replace(self.design, rows=rows, coding=coding, responses=(name,), shift=shift)

    def rows_of(self, problem: int) -> Rows:
        """A copy of the rows of the problem with this number, without those that lack its response.

        The batch may hold the caller's own arrays. So the copy is compared with the checksums that
        were taken at first, and records whether it is intact, since edited rows would not match the
        fit.
        """
        group, response = divmod(problem, self.n_responses)
        rows = np.arange(self.bounds[group], self.bounds[group + 1])
        if self.absent is not None:
            rows = rows[~self.absent[rows, response]]
        x, y, weights, offset = self.all_rows
        x = x[rows]
        y = y[rows, response][:, None]
        weights = None if weights is None else weights[rows]
        offset = None if offset is None else offset[rows]

        intact = is_intact(x, self.row_checksums[rows], self.backend)
        if self.response_checksums is not None:
            intact &= is_intact(y.T, self.response_checksums[response], self.backend)
        block = self.moved(Block(self._shifted(x, problem), y, weights, offset))
        grouping = Grouping(self.bounds, self.offered, self.labels, self.is_stack)
        n_dropped = int(self.offered[group]) - len(rows)
        return OwnRows(block, grouping.labels_within(group, rows), n_dropped, intact)

    def _coding_of(self, group: int) -> Coding:
        """The coding of one group's rows: its own if the formula learns, or else the design's."""
        if self.codings is None:
            return self.design.coding
        if isinstance(self.codings, list):
            return self.codings[group]
        return coding_of(self.codings, group)

    def _shifted(self, x: Array, problems: int | np.ndarray) -> Array:
        """The columns (..., rows, p) of some problems, with the powers about their own origins.

        `problems` has the number of the one problem, or of one for each layer of x.
        """
        if self.shift is None:
            return x
        shift = self.shift_of(problems)
        assert shift is not None
        return self.backend.asarray(shift.apply(self.backend.to_host(x), range(x.shape[-1])))


def _with_shift(coding: Any, shift: Shift | None) -> Coding:
    """A copy of a coding that takes its powers about the origins in `shift`.

    Only a formula's FrameCoding and R's coding have powers, and the latter is a frozen dataclass.
    """
    if not isinstance(coding, FrameCoding):
        return replace(coding, shift=shift)
    coding = copy(coding)
    coding.shift = shift
    return coding


class _Layers:
    """Which sorted rows fill each layer of a stack. A short group repeats its last row."""

    def __init__(self, bounds: np.ndarray, groups: np.ndarray, home: Backend) -> None:
        """`groups` has each layer's group, in rising order, and `bounds` is as in a Grouping.

        `home` is the back end on which the arrays lie that `take` will be given.
        """
        self.xp = home.xp
        self.count = len(groups)
        if groups[0] == groups[-1]:  # all the layers then share one copy of the group's rows
            groups = groups[:1]
        self.starts = bounds[groups]
        self.ends = bounds[groups + 1]
        self.height = max(int((self.ends - self.starts).max()), 1)
        self.are_equal = bool((self.ends - self.starts == self.height).all())
        self.are_in_order = self.are_equal and bool((self.starts[1:] == self.ends[:-1]).all())

    def rows(self) -> np.ndarray:
        """(layers or 1, height): the position among the sorted rows of each row of each layer."""
        return np.minimum(self.starts[:, None] + np.arange(self.height), self.ends[:, None] - 1)

    def is_own_row(self) -> np.ndarray:
        """(layers or 1, height): False in the places that only pad a short group."""
        return np.arange(self.height) < (self.ends - self.starts)[:, None]

    def take(self, values: Array) -> Array:
        """Arrange `values` (rows, ...), one for each sorted row, as a stack (layers, height, ...).

        Groups of equal height that follow each other need only a view, and no copy.
        """
        if self.are_in_order:
            run = values[self.starts[0] : self.ends[-1]]
            taken = run.reshape(len(self.starts), self.height, *values.shape[1:])
        else:
            taken = values[self.rows()]
        return self.xp.broadcast_to(taken, (self.count, *taken.shape[1:]))
