"""From the keyword `folds` to the rows that each fold trains on and holds out.

Positions here count the design's complete rows, unless they are called the caller's.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from numbers import Real
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gpusel.advice import keyword
from gpusel.errors import InputError, true_or_false, whole_number
from gpusel.inputs.batches import number_folds
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.memory import MemoryRows
from gpusel.inputs.series import check_rows_rise_in_time
from gpusel.reduction.factor import Factor
from gpusel.shrinkage.folds import deal

NO_FOLD = -1
MOST_CELLS = 1 << 27
"""How many numbers the Factors of all the folds may hold."""


@runtime_checkable
class Splitter(Protocol):
    """As scikit-learn has them."""

    def split(self, X: np.ndarray, y: np.ndarray) -> Iterable[tuple[ArrayLike, ArrayLike]]: ...

    def get_n_splits(self) -> int: ...


class Split(NamedTuple):
    training: np.ndarray | None
    """None for all the rows that count and are not held out."""
    held_out: np.ndarray


class Folds(NamedTuple):
    names: pd.Index
    fold_of: np.ndarray
    """The last fold that holds out each complete row, or NO_FOLD."""
    splits: list[Split] | None
    """None if each row that counts is held out once, by a fold that trains on all the others."""

    def held_out(self, fold: int) -> np.ndarray:
        """The positions of a fold's own rows."""
        if self.splits is None:
            return np.flatnonzero(self.fold_of == fold)
        return self.splits[fold].held_out

    def training(self, fold: int, counted: np.ndarray) -> np.ndarray:
        """The positions of a fold's training rows. `counted` has those of all rows with weight."""
        listed = None if self.splits is None else self.splits[fold].training
        if listed is not None:
            return listed
        return np.setdiff1d(counted, self.held_out(fold), assume_unique=True)


class FoldRequest(NamedTuple):
    """What a call says of its folds."""

    folds: Any
    """A count, labels or their column, a splitter or some splits."""
    seed: int
    forward: bool

    @property
    def labels(self) -> Any:
        """`folds` if it gives labels, which are read with the data; otherwise None."""
        return None if is_count(self.folds) or gives_splits(self.folds) else self.folds

    def assign(
        self,
        design: Design,
        factor: Factor,
        weights: np.ndarray,
        labels: pd.Index | None,
        strata: np.ndarray | None = None,
    ) -> Folds:
        """Give each fold its rows, in the way that the call asked for.

        `weights` has an entry for each complete row, and so has `strata`, whose classes a random
        deal spreads evenly. `labels` has the fold of each of the caller's rows, if `folds` gave
        labels. The size of `factor` limits how many folds fit in memory.
        """
        # Each fold has a Factor of this size. A refusal still advises at least 2 folds, the fewest
        # possible.
        most = MOST_CELLS // max(factor.root.size, 1)
        if self.forward:
            assigned = listed_splits(design, weights, forward_splits(design, self.folds), most)
        elif labels is not None:
            assigned = labelled(design, weights, labels)
        elif isinstance(self.folds, int):
            assigned = dealt(weights, self.folds, self.seed, strata)
        else:
            assigned = listed_splits(design, weights, self.folds, most)
        if len(assigned.names) > most:
            raise InputError(
                f"{len(assigned.names):,} folds of {factor.p:,} columns would take too much "
                "memory. Use at most " + keyword("folds", max(most, 2)) + "."
            )
        return assigned


def read_folds(folds: Any, seed: int | None, forward: bool) -> FoldRequest:
    """Check the keywords of `cross_validate` that decide its folds, before any data is read."""
    forward = true_or_false("forward", forward)
    if is_count(folds):
        folds = whole_number("folds", folds, 2)
    elif forward:
        raise InputError("forward makes its own splits, so folds must be their number.")
    return FoldRequest(folds, checked_seed(seed), forward)


def memory_rows(design: Design) -> MemoryRows:
    """The design's rows, which resampling always holds in memory."""
    assert isinstance(design.rows, MemoryRows)
    return design.rows


def row_weights(design: Design) -> np.ndarray:
    """The weight of each complete row, on the host. Without weights, each is 1."""
    rows = memory_rows(design)
    parts = rows.map_reduce(lambda block: [block.weights], list.__add__)
    # Either every block has weights, or none has.
    if parts[0] is None:
        return np.ones(len(rows.positions()))
    return design.backend.to_host(design.backend.xp.concatenate(parts))


def checked_seed(seed: int | None) -> int:
    """The caller's seed, or a random one for None, so that a result can repeat its draws."""
    if seed is None:
        # Any large range will do, if it fits in a 64-bit integer.
        return int(np.random.default_rng().integers(1 << 62))
    return whole_number("seed", seed, 0)


def is_count(folds: object) -> bool:
    """Whether `folds` is meant as a number of folds. None counts, and is refused as one later."""
    return isinstance(folds, Real | None)


def gives_splits(folds: object) -> bool:
    """Whether this is a splitter or its splits. Labels may be pairs too, but not of arrays."""
    if isinstance(folds, Splitter | Iterator):
        return True
    if not isinstance(folds, list | tuple) or not folds:
        return False
    first = folds[0]
    return isinstance(first, list | tuple) and any(np.ndim(part) for part in first)


def dealt(weights: np.ndarray, count: int, seed: int, strata: np.ndarray | None = None) -> Folds:
    """The rows of positive weight, dealt at random into so many folds, each stratum evenly."""
    counted = np.flatnonzero(weights > 0)
    if count > len(counted):
        raise InputError(
            keyword("folds", count)
            + f" is more than the {len(counted)} rows. "
            + keyword("folds", len(counted))
            + " leaves out one row at a time."
        )
    fold_of = np.full(len(weights), NO_FOLD)
    if strata is None:
        fold_of[counted] = deal(len(counted), count, seed)
    else:
        shuffled = np.random.default_rng(seed).permutation(counted)
        by_stratum = shuffled[np.argsort(strata[shuffled], kind="stable")]
        # Going round the folds in turn gives each its share of every stratum.
        fold_of[by_stratum] = np.arange(len(counted)) % count
    return Folds(pd.RangeIndex(count, name="fold"), fold_of, None)


def labelled(design: Design, weights: np.ndarray, labels: pd.Index) -> Folds:
    """The Folds in which rows with the same label are held out together.

    `labels` has one for each of the caller's rows, and `weights` one for each complete row. A row
    of weight 0 is in no fold.
    """
    counted = weights > 0
    fold_of = np.full(len(weights), NO_FOLD)
    fold_of[counted], names = number_folds(labels, memory_rows(design).positions()[counted])
    # Labels that came without a name get one, for the tables' index.
    if names.names == [None]:
        names = names.rename("fold")
    return Folds(names, fold_of, None)


def forward_splits(design: Design, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The positions of the training and the held-out rows of `count` splits forward in time.

    The caller's rows are cut into count + 1 runs, of which the first takes any remainder. Each
    later run is predicted from all those before it.
    """
    if design.source is not None:
        check_rows_rise_in_time(design.source)
    total = _caller_count(design)
    length = total // (count + 1)
    if not length:
        raise InputError(
            keyword("folds", count) + f" is too many to go forward through {total} rows."
        )
    for start in range(total - count * length, total, length):
        yield np.arange(start), np.arange(start, start + length)


def listed_splits(design: Design, weights: np.ndarray, given: Any, most: int) -> Folds:
    """The checked Folds of a splitter, or of pairs of the caller's positions, as `given`.

    `weights` has one for each complete row. It reads only one split more than `most`, which is
    enough for the caller to refuse them. Splits that are a plain partition are marked as one, since
    that is faster to reduce.
    """
    positions = memory_rows(design).positions()
    # For each of the caller's rows, its position among the complete ones, or NO_FOLD if it does not
    # count.
    own_position = np.full(_caller_count(design), NO_FOLD)
    counted = np.flatnonzero(weights > 0)
    own_position[positions[counted]] = counted
    pairs = _of_splitter(design, given) if isinstance(given, Splitter) else given
    splits = [
        _checked_split(pair, number, own_position, len(counted))
        for number, pair in enumerate(islice(pairs, most + 1))
    ]
    if len(splits) < 2:
        raise InputError(f"folds has {len(splits)} split(s). Give at least two.")

    fold_of = np.full(len(weights), NO_FOLD)
    for number, split in enumerate(splits):
        fold_of[split.held_out] = number
    n_held_out = sum(len(split.held_out) for split in splits)
    # Every row that counts is held out, and none twice.
    each_once = n_held_out == np.count_nonzero(fold_of != NO_FOLD) == len(counted)
    is_partition = each_once and all(split.training is None for split in splits)
    return Folds(pd.RangeIndex(len(splits), name="fold"), fold_of, None if is_partition else splits)


def _caller_count(design: Design) -> int:
    """The number of rows in the caller's data, with those that were dropped."""
    return len(memory_rows(design).positions()) + design.n_dropped


def _of_splitter(design: Design, splitter: Splitter) -> Iterator[tuple[ArrayLike, ArrayLike]]:
    """The pairs of training and held-out positions that a splitter makes of the caller's rows.

    A stratified splitter needs a response even for the dropped rows, so they borrow the first
    complete row's. It gets only a dummy for X.
    """
    rows = memory_rows(design)
    parts = rows.map_reduce(lambda block: [design.backend.to_host(block.y[:, 0])], list.__add__)
    known = np.concatenate(parts)
    response = np.full(_caller_count(design), known[0])
    response[rows.positions()] = known
    try:
        yield from splitter.split(np.zeros((len(response), 1)), response)
    except ValueError as error:
        raise InputError(
            f"{type(splitter).__name__} cannot split these rows: {str(error).rstrip('.')}. If it "
            "needs more than the response, give folds the list of its splits."
        ) from error


def _checked_split(
    pair: Sequence[ArrayLike], number: int, own_position: np.ndarray, n_counted: int
) -> Split:
    """Check one pair of the caller's training and held-out rows, and make it a Split.

    `number` names the split in an error. `own_position` has each of the caller's rows' position
    among the complete rows, or NO_FOLD if it is dropped or has no weight. `n_counted` is how many
    rows do count.
    """
    where = f"Split {number} of folds (counting from 0)"
    if not isinstance(pair, list | tuple) or len(pair) != 2:
        raise InputError(f"{where} must be a pair: the training rows, and those held out.")
    training = _own_rows(pair[0], own_position, f"{where} trains on")
    held_out = _own_rows(pair[1], own_position, f"{where} holds out")
    is_training = np.zeros(len(own_position), dtype=bool)
    is_training[training] = True
    if is_training[held_out].any():
        raise InputError(f"{where} holds out rows that it also trains on.")
    is_held_out = np.zeros(len(own_position), dtype=bool)
    is_held_out[held_out] = True
    held_out = np.flatnonzero(is_held_out)  # in order, and each once
    # The training rows need no list if they have no repeats, and are all the others that count.
    is_the_rest = len(training) == is_training.sum() == n_counted - len(held_out)
    return Split(None if is_the_rest else training, held_out)


def _own_rows(given: ArrayLike, own_position: np.ndarray, subject: str) -> np.ndarray:
    """The positions among the complete rows of those `given` rows that count.

    `given` has positions in the caller's data, or is a mask of it. `own_position` maps those, with
    NO_FOLD for a row that does not count. `subject` begins an error's sentence.
    """
    rows = np.asarray(given)
    total = len(own_position)
    if rows.dtype == bool and rows.shape == (total,):
        rows = np.flatnonzero(rows)
    are_positions = rows.ndim == 1 and rows.dtype.kind in "iu"
    if rows.size and not (are_positions and rows.min() >= 0 and rows.max() < total):
        raise InputError(f"{subject} something other than positions from 0 to {total - 1}.")
    own = own_position[rows.ravel().astype(np.intp)]
    own = own[own != NO_FOLD]
    if not len(own):
        raise InputError(f"{subject} no complete row of positive weight.")
    return own
