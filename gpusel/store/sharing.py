"""What a file holds of the data: all the rows, or only sums over them.

`with_rows` and `without_rows` edit the fields of each object on its way into the file.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from gpusel.batch.problems import Problems
from gpusel.errors import InputError, rows_not_saved
from gpusel.inputs.design.rows import Block
from gpusel.reduction.factor import Factor
from gpusel.rounding import RANK_TOLERANCE
from gpusel.store.kind import Fields
from gpusel.store.kinds import KINDS

MOST_STREAMED_CELLS = 1 << 28


@dataclass(frozen=True)
class AbsentRows:
    """The Rows of a result that was saved without them."""

    n_dropped: int

    def map_reduce(self, function: Callable[..., Any], merge: Callable[..., Any]) -> NoReturn:
        self.check_replay("this")

    def check_replay(self, purpose: str) -> NoReturn:
        raise rows_not_saved(purpose)

    def labels(self) -> NoReturn:
        self.check_replay("their labels")


class ProblemsWithoutRows(Problems):
    """Those of a batch that was saved without its rows."""

    dropped: np.ndarray

    def n_dropped(self) -> np.ndarray:
        return self.dropped

    def rows_of(self, problem: int) -> AbsentRows:
        return AbsentRows(int(self.dropped[problem]))


def with_rows(value: Any, kind: str, fields: Fields) -> tuple[str, Fields]:
    """A stream is read into the file, which must not depend on another."""
    if kind == "design" and value.rows is not None:
        value.rows.check_replay("a file that holds them")
    if kind == "problems without rows":
        raise rows_not_saved("a file that holds them")
    if kind != "streamed rows":
        return kind, fields
    cells = 0

    def gather(block: Block) -> list[Block]:
        nonlocal cells
        cells += block.x.size
        if cells > MOST_STREAMED_CELLS:
            raise InputError(
                f"A file keeps at most {MOST_STREAMED_CELLS:,} cells of streamed data. Save the "
                "result without its rows, or pickle it, which remembers where the data is."
            )
        return [block]

    blocks = value.map_reduce(gather, operator.add)
    parts = [None if p[0] is None else np.concatenate(p) for p in zip(*blocks, strict=True)]
    rows = {"block": Block(*parts), "index": value.labels(), "n_dropped": value.n_dropped}
    return "own rows", {**rows, "intact": True}


def without_rows(value: Any, kind: str, fields: Fields) -> tuple[str, Fields]:
    """Take out the rows, and whatever else has an entry for each row."""
    match kind:
        case "design" if value.rows is not None:
            fields["rows"] = AbsentRows(value.n_dropped)
            fields.pop("correlation", None)
        case "problems":
            kind = "problems without rows"
            fields |= {
                "dropped": value.n_dropped(),
                "bounds": np.zeros_like(fields["bounds"]),
                "block": Block(fields["block"].x[:0], fields["block"].y[:0]),
                "labels": pd.RangeIndex(0),
                "marks": fields["marks"][:0],
                "absent": None,
            }
            fields.pop("response_marks", None)
        case "fit":
            value.coef  # noqa: B018 (they are refined on the rows, so compute them now)
            value.cheap_durbin_watson  # noqa: B018
            fields = KINDS[kind].fields_of(value)
            fields.pop("rows", None)
        case "cross-validation":
            fields["fold_of"] = value.fold_of[:0]
            if len(value.fold_of) and np.bincount(value.fold_of[value.fold_of >= 0]).min() < 3:
                fields |= _pooled_folds(value)
        case "settings" if isinstance(value.folds, np.ndarray):
            fields["folds"] = int(value.folds.max()) + 1
        case "stability":
            fields["positions"] = None
        case "factor":
            fields |= _only_sums(value.to_host())
        case "spectrum" if (rotation := _rotation(value.factor.to_host())) is not None:
            fields["left"] = rotation @ value.factor.backend.to_host(value.left)
    return kind, fields


def _pooled_folds(checked: Any) -> Fields:
    """Folds of a row or two would give their errors away. Two at mse ± se give the same table."""
    table, half = checked.table, checked.weights.sum() / 2
    return {
        "squares": np.array([table.mse - table.se, table.mse + table.se]) * half,
        "weights": np.full(2, half),
        "names": pd.RangeIndex(len(checked.names)),
    }


def _only_sums(factor: Factor) -> Fields:
    """An equivalent Factor that depends only on the rows' means and cross-products."""
    mean = factor.origin + factor.centre  # the origin alone may be the first row
    centre = (factor.origin - mean) + factor.centre
    lone = np.asarray(factor.n == 1)[..., None]  # a group whose mean is its row has no fit anyway
    fields = {"origin": np.where(lone, 0.0, mean), "centre": np.where(lone, 0.0, centre)}
    if (rotation := _rotation(factor)) is not None:
        fields |= {"root": rotation @ factor.root, "qty": rotation @ factor.qty}
    return fields


def _rotation(factor: Factor) -> np.ndarray | None:
    """The turn to the root's principal axes, unless the cross-products already determine it.

    They do if it is a triangle of full rank. With few rows, it may be the centred rows themselves.
    """
    root = factor.standard_root()
    pivots = abs(root.diagonal(axis1=-2, axis2=-1))
    if not root.size or (not np.tril(root, -1).any() and pivots.min() > RANK_TOLERANCE):
        return None
    return np.linalg.eigh(root @ root.swapaxes(-1, -2))[1].swapaxes(-1, -2)
