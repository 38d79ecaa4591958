"""Whether two models explain the same observations, so that their likelihoods can be compared."""

import math
import operator
from functools import partial

import numpy as np
import pandas as pd

from gpusel.advice import keyword
from gpusel.backend import Backend
from gpusel.errors import InputError
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.rows import Block
from gpusel.results.subsets.kept import KeptModels

# One response may have been computed in two ways, such as by log(y) in a formula and beforehand.
_SAME_VALUE = 1e-12
_SAME_SUM = 1e-9
_ADVICE = "Drop the rows that any of the models lacks, and fit each again to those that are left."
_ROWS_LACKING = (
    "differ in the sums of their responses, and the rows themselves are not at hand. Fit them "
    "again, or save them with " + keyword("rows", True) + "."
)


def why_not_same_rows(first: KeptModels, second: KeptModels) -> str:
    """How the rows of two searches differ, or "" if they are the same.

    The text is the rest of a sentence that begins with the names of two models, such as "A and B" +
    "have different weights." Without the rows themselves, their sums are compared.
    """
    if first.design.rows is second.design.rows:
        return ""
    counts = first.n, second.n
    if counts[0] != counts[1]:
        return f"were fitted to different rows, {counts[0]:,} and {counts[1]:,} of them. {_ADVICE}"
    try:
        observed = _observations(first.design), _observations(second.design)
    except InputError:  # the rows were not saved, or have changed
        return "" if _have_same_sums(first, second) else _ROWS_LACKING
    return _difference(*observed)


def _difference(one: pd.DataFrame, other: pd.DataFrame) -> str:
    """How two frames of `_observations` differ, in the words of `why_not_same_rows`.

    They have equally many rows. The same rows in another order count as the same, if their labels
    show it.
    """
    are_labelled = not (_is_renumbered(one.index) or _is_renumbered(other.index))
    if not one.index.equals(other.index):
        is_reordered = other.index.is_unique and one.index.isin(other.index).all()
        # Rows that agree as they stand are left in their order, since their labels may only number
        # them.
        if is_reordered and not _agree(one, other):
            other = other.loc[one.index]
        elif are_labelled and not is_reordered:
            return f"were fitted to different rows, though equally many. {_ADVICE}"
    if not _agree(one.drop(columns="weight"), other.drop(columns="weight")):
        return "have different responses, or different rows."
    if not _agree(one["weight"], other["weight"]):
        return "have different weights."
    return ""


def _is_renumbered(labels: pd.Index) -> bool:
    """Whether the row labels are just 0, 1, 2 and so on, and so identify no row.

    An array's rows have such labels, and so have a frame's after reset_index.
    """
    return labels.equals(pd.RangeIndex(len(labels)))


def _agree(one: pd.DataFrame | pd.Series, other: pd.DataFrame | pd.Series) -> bool:
    """Whether both have the same shape and, to within rounding, the same values in order."""
    if one.shape != other.shape:
        return False
    return np.allclose(one.to_numpy(), other.to_numpy(), rtol=_SAME_VALUE, atol=0.0)


def _observations(design: Design) -> pd.DataFrame:
    """The `weight` and the response of the rows that count, under their labels.

    A response of successes and failures has two columns.
    """
    design.rows.check_replay("a comparison")
    parts = design.rows.map_reduce(partial(_of_block, design.backend), operator.add)
    rows = pd.DataFrame(np.vstack(parts), design.rows.labels()).rename(columns={0: "weight"})
    return rows[rows["weight"] > 0]


def _of_block(backend: Backend, block: Block) -> list[np.ndarray]:
    """A block's weights beside its response, in a list, so that adding joins the blocks."""
    response = backend.to_host(block.y)
    weights = np.ones(len(response)) if block.weights is None else backend.to_host(block.weights)
    return [np.column_stack([weights, response])]


def _have_same_sums(first: KeptModels, second: KeptModels) -> bool:
    """Whether the weights and the response have the same sum, and the response the same spread."""
    one = first.factor.to_host()
    other = second.factor.to_host()
    mean = float(one.y_mean[0])
    spread = float(one.y_length[0] / np.sqrt(one.sum_weights))
    return (
        math.isclose(one.sum_weights, other.sum_weights, rel_tol=_SAME_SUM)
        and math.isclose(one.y_length[0], other.y_length[0], rel_tol=_SAME_SUM)
        # The means may differ by a share of the spread, or by the last digits of a mean far from
        # zero.
        and abs(mean - other.y_mean[0]) <= _SAME_SUM * spread + _SAME_VALUE * abs(mean)
    )
