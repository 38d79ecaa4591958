"""Each fold's training Factor, and the rows that it holds out."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from gpusel.batch.making import make_problems
from gpusel.batch.reducing import reduce_parts
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.rows import Block
from gpusel.inputs.formula.powers import Ranges
from gpusel.reduction import factors
from gpusel.reduction.blocks import reduce_block
from gpusel.reduction.factor import Factor
from gpusel.reduction.lost_terms import Scrambled
from gpusel.reduction.reduce import refuse_lost_terms
from gpusel.resampling.splits import NO_FOLD, Folds, Split, memory_rows

# Up to so many cells in all the training sets, reducing each costs less than merging the folds.
MOST_REWEIGHTED_CELLS = 1 << 14
_WHERE_LOST = "Without one of the folds: "


class HeldOutBlock(NamedTuple):
    """The rows that some folds hold out, as a stack."""

    folds: np.ndarray
    block: Block
    rows: np.ndarray
    """(folds, height): their positions among the complete rows. NO_FOLD pads a smaller fold."""


class FoldRows(Protocol):
    """What cross-validation needs of the rows, however the folds were made."""

    n_held_out: int
    """How many rows the folds hold out together."""

    def training(self, threads: int) -> Factor:
        """A stack with the Factor of each fold's training rows."""
        ...

    def held_out(self) -> Iterator[HeldOutBlock]:
        """The rows that the folds hold out, for a few folds at a time."""


def make_fold_rows(design: Design, weights: np.ndarray, folds: Folds) -> FoldRows:
    """The FoldRows that suit these folds. `weights` has the weight of each complete row."""
    if folds.splits is None:
        return PartitionRows(design, weights, folds)
    return SplitRows(design, weights, folds.splits)


class PartitionRows:
    """Each row is in one fold. So it is reduced once, and the folds' Factors are merged."""

    def __init__(self, design: Design, weights: np.ndarray, folds: Folds) -> None:
        self._design = design
        self._weights = weights
        self._fold_of = folds.fold_of
        self._count = len(folds.names)
        self.n_held_out = int(np.count_nonzero(folds.fold_of != NO_FOLD))
        positions = memory_rows(design).positions()
        # Each fold becomes a problem of a batch, which takes a fold for each of the caller's rows,
        # dropped ones included.
        of_callers_rows = np.full(len(positions) + design.n_dropped, NO_FOLD)
        of_callers_rows[positions] = folds.fold_of
        self._problems = make_problems(design, of_callers_rows, self._count)
        self._parts = self._problems.parts()

    def training(self, threads: int) -> Factor:
        """A stack with the Factor of each fold's training rows.

        Small data is reduced anew for each fold. Otherwise each fold's own rows are reduced once,
        and the others' Factors are merged. It raises if rounding wipes out a term in some fold.
        """
        # Each fold would take all the rows, with a column more for the response.
        cells = self._count * len(self._fold_of) * (len(self._design.terms.column_names) + 1)
        if cells <= MOST_REWEIGHTED_CELLS:
            stack = self._by_weights()
        else:
            stack = self._without_each(reduce_parts(self._problems, self._parts, threads))
        refuse_lost_terms(self._design, stack, self._over_training_rows, _WHERE_LOST)
        return stack

    def held_out(self) -> Iterator[HeldOutBlock]:
        """The rows that the folds hold out, as one stack for each part of the batch.

        The folds of a stack are padded to one height, and the padding has the position NO_FOLD.
        """
        counted = np.flatnonzero(self._fold_of != NO_FOLD)
        by_fold = counted[np.argsort(self._fold_of[counted], kind="stable")]
        # Where each fold's rows start in `by_fold`. A part's `groups` are its folds.
        bounds = self._problems.bounds
        for part in self._parts:
            block = self._problems.block(part)
            # (folds, height). A place at or beyond the next fold's start is padding.
            places = bounds[part.groups, None] + np.arange(block.x.shape[1])
            is_own = places < bounds[part.groups + 1, None]
            rows = np.where(is_own, by_fold.take(places, mode="clip"), NO_FOLD)
            yield HeldOutBlock(part.groups, block, rows)

    def _by_weights(self) -> Factor:
        """The training Factors, each from all the rows with the weight 0 for the fold's own."""
        backend = self._design.backend
        block = memory_rows(self._design).gather()
        # (folds, rows): whether each fold trains on each row.
        is_training = self._fold_of != np.arange(self._count)[:, None]
        x = backend.xp.broadcast_to(block.x, (self._count, *block.x.shape))
        y = backend.xp.broadcast_to(block.target, (self._count, *block.y.shape))
        weights = backend.asarray(self._weights * is_training)
        return reduce_block(Block(x, y, weights), self._design.intercept, backend)

    def _without_each(self, stacks: Sequence[Factor]) -> Factor:
        """A stack that has, for each fold, the merged Factor of all the other folds.

        `stacks` has the Factors of the folds' own rows, in one stack for each part.
        """
        # The parts hold the folds in an order of their own, which is undone here.
        order = np.concatenate([part.groups for part in self._parts])
        by_fold = factors.take(factors.join(stacks), np.argsort(order))
        return factors.complements(by_fold)

    def _over_training_rows(self, function: Callable[[Block], Any], merge: object) -> Any:
        """The pass that `refuse_lost_terms` makes, for the training rows of every fold.

        `function` gives the Scrambled of a block, and so does this.

        `merge` is not needed, since the folds are merged here. The columns' ranges over all the
        rows stand in for those of each training set.
        """
        by_part = [function(self._problems.block(part)) for part in self._parts]
        # A Scrambled has two Factors of the columns, made from variables whose values were
        # scrambled finely or coarsely, and the true ranges of those variables.
        fine, coarse, ranges = zip(*by_part, strict=True)
        low, high = map(np.concatenate, zip(*ranges, strict=True))
        least = np.broadcast_to(np.fmin.reduce(low), low.shape)
        greatest = np.broadcast_to(np.fmax.reduce(high), high.shape)
        whole = Ranges(least, greatest)
        return Scrambled(self._without_each(fine), self._without_each(coarse), whole)


class SplitRows:
    """Any other splits. Each one's training rows are reduced on their own."""

    def __init__(self, design: Design, weights: np.ndarray, splits: list[Split]) -> None:
        self._design = design
        self._block = memory_rows(design).gather()
        self._counts = weights > 0
        self._splits = splits
        self.n_held_out = sum(len(split.held_out) for split in splits)

    def training(self, threads: int) -> Factor:
        """A stack with the Factor of each split's training rows."""
        return factors.join([self._reduce(split) for split in self._splits])

    def held_out(self) -> Iterator[HeldOutBlock]:
        """The rows that each split holds out, as a stack of one fold."""
        for fold, split in enumerate(self._splits):
            yield HeldOutBlock(
                np.array([fold]), self._stack_of(split.held_out), split.held_out[None]
            )

    def _reduce(self, split: Split) -> Factor:
        """The Factor of one split's training rows, as a stack of one.

        It raises if rounding wipes out a term in those rows.
        """
        rows = split.training
        # The split then trains on every row of positive weight that it does not hold out.
        if rows is None:
            is_training = self._counts.copy()
            is_training[split.held_out] = False
            rows = np.flatnonzero(is_training)
        design = self._design
        block = self._stack_of(rows)
        stack = reduce_block(block, design.intercept, design.backend)
        # The pass over the rows has just this block, and so nothing to merge.
        refuse_lost_terms(design, stack, lambda function, _: function(block), _WHERE_LOST)
        return stack

    def _stack_of(self, rows: np.ndarray) -> Block:
        """The rows at these positions, as a stack of one problem. A run of rows is not copied."""
        if (np.diff(rows) == 1).all():
            index = slice(int(rows[0]), int(rows[-1]) + 1)
        else:
            index = self._design.backend.xp.asarray(rows)
        # The parts are x, y, the weights and the offset. [None] adds the stack's axis.
        return Block(*[None if part is None else part[index][None] for part in self._block])
