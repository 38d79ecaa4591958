"""What a file holds of the data: all the rows, or only sums over them.

`with_rows` and `without_rows` edit the fields of each object on its way into the file.
Before that, `vetting` has decided whether the sums themselves give a row away.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from gpusel.batch.problems import Problems
from gpusel.errors import InputError, rows_not_saved
from gpusel.inputs.design.rows import Block, join_blocks
from gpusel.resampling.cross_validation import CrossValidation
from gpusel.store import sums
from gpusel.store.kind import Fields
from gpusel.store.kinds import KINDS

MOST_STREAMED_CELLS = 1 << 28
FEWEST_IN_FOLD = 3
"""The errors of a smaller fold are kept only in a sum with those of the others."""


@dataclass(frozen=True)
class AbsentRows:
    """The Rows of a result that was saved without them."""

    n_dropped: int
    vetted: bool = False
    """Whether the sums were checked before the rows were left out. Not all versions did so."""

    def map_reduce(self, function: Callable[..., Any], merge: Callable[..., Any]) -> NoReturn:
        """Refuse any pass, since there are no rows to pass over."""
        self.check_replay("this")

    def check_replay(self, purpose: str) -> NoReturn:
        """Raise the error that says that `purpose` needs rows, which were not saved."""
        raise rows_not_saved(purpose)

    def labels(self) -> NoReturn:
        """Refuse, since the rows' labels were left out along with them."""
        self.check_replay("their labels")


class ProblemsWithoutRows(Problems):
    """The Problems of a batch that was saved without its rows."""

    dropped: np.ndarray
    vetted = False

    def n_dropped(self) -> np.ndarray:
        """How many incomplete rows each problem lost, as it was counted before saving."""
        return self.dropped

    def rows_of(self, problem: int) -> AbsentRows:
        """The Rows for one problem's result, which refuse any pass."""
        return AbsentRows(int(self.dropped[problem]), self.vetted)


def with_rows(value: Any, kind: str, fields: Fields) -> tuple[str, Fields]:
    """The kind and fields under which an object goes into a file that keeps the rows.

    `kind` and `fields` are what a pickle would hold of the object `value`. Only a stream changes:
    it is read into the file, which must not depend on another. Rows that are gone are refused.
    """
    if kind == "design" and value.rows is not None:
        value.rows.check_replay("a file that holds them")
    if kind == "problems without rows":
        raise rows_not_saved("a file that holds them")
    if kind != "streamed rows":
        return kind, fields
    cells = 0

    def gather(block: Block) -> list[Block]:
        """Keep a block of the stream, unless that makes too many cells for a file."""
        nonlocal cells
        cells += block.x.size
        if cells > MOST_STREAMED_CELLS:
            raise InputError(
                f"A file keeps at most {MOST_STREAMED_CELLS:,} cells of streamed data. Save the "
                "result without its rows, or pickle it, which remembers where the data is."
            )
        return [block]

    block = join_blocks(value.map_reduce(gather, operator.add))
    rows = {"block": block, "index": value.labels(), "n_dropped": value.n_dropped}
    # The stream is stored as an OwnRows. `intact` says that these are the rows that were fitted.
    return "own rows", {**rows, "intact": True}


def without_rows(value: Any, kind: str, fields: Fields) -> tuple[str, Fields]:
    """An object's kind and fields, less the rows and all else that has an entry for each.

    `kind` and `fields` are what a pickle would hold of the object `value`, and `fields` may be
    changed in place. A Factor's root is rotated so that it holds only sums, and what is expressed
    in that root, such as a robust covariance, is turned along with it.
    """
    match kind:
        case "design" if value.rows is not None:
            fields["rows"] = AbsentRows(value.n_dropped, vetted=True)
            fields.pop("correlation", None)
        case "problems":
            kind = "problems without rows"
            # Each field with an entry for each row is emptied. `marks` are the rows' checksums.
            fields |= {
                "dropped": value.n_dropped(),
                "vetted": True,
                "bounds": np.zeros_like(fields["bounds"]),
                "block": Block(fields["block"].x[:0], fields["block"].y[:0]),
                "labels": pd.RangeIndex(0),
                "marks": fields["marks"][:0],
                "absent": None,
            }
            fields.pop("response_marks", None)
        case "fit":
            fields.pop("rows", None)
            if value.sandwich is not None:
                overlap = sums.overlap(value, sums.only_sums(value.selection.factor), value.size)
                fields["sandwich"] = sums.moved(value.sandwich, overlap)
        case "trimmed fit":
            fields.pop("rows", None)
        case "cross-validation":
            fields["fold_of"] = value.fold_of[:0]
            fields.pop("held_out", None)
            if has_telling_folds(value):
                fields |= _pooled_folds(value)
        case "settings" if isinstance(value.folds, np.ndarray):
            # Ridge's fold of each row gives way to the number of folds.
            fields["folds"] = int(value.folds.max()) + 1
        case "stability":
            fields["positions"] = None
            # The seed says which rows each resample had, so each RSS is an equation in them.
            fields["winners"] = value.winners._replace(
                loss=np.full(len(value.winners.loss), np.nan)
            )
        case "factor":
            fields = KINDS[kind].fields_of(sums.only_sums(value))
        case "spectrum":
            # Its left singular vectors must turn along with its Factor's root.
            rotation = sums.rotation(value.factor.to_host())
            if rotation is not None:
                fields["left"] = rotation @ value.factor.backend.to_host(value.left)
    return kind, fields


def has_telling_folds(checked: CrossValidation) -> bool:
    """Whether the folds' errors may give away the error of one row.

    They may if one fold is tiny, or if two folds share rows, and so may differ by only one.
    """
    folds = checked.fold_of if checked.held_out is None else checked.held_out.folds
    # A row that is in no fold has a negative number.
    sizes = np.bincount(folds[folds >= 0])
    return bool(len(sizes) and sizes.min() < FEWEST_IN_FOLD) or checked.repeats_rows


def _pooled_folds(checked: CrossValidation) -> Fields:
    """Two made-up folds to store in place of the real ones, which could give a row away.

    Their errors are mse - se and mse + se, so the table's mean and standard error stay the same.
    """
    table = checked.table
    # A fold is stored as its total weight and its sum of squared errors. Each gets half the weight.
    half = checked.weights.sum() / 2
    return {
        "squares": np.array([table.mse - table.se, table.mse + table.se]) * half,
        "weights": np.full(2, half),
        "names": pd.RangeIndex(len(checked.names)),
    }
