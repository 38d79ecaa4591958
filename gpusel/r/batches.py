"""What R asks of a batch. Its problems are in order by group, and then by response."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpusel.errors import InputError
from gpusel.r.requests import NewRows
from gpusel.r.views import Components
from gpusel.results.base.model import FittedModel
from gpusel.results.subsets.selection import Selection

if TYPE_CHECKING:
    from gpusel.batch.result import Batch


def models(batch: Batch) -> Components:
    """The table of every problem's models, and each row's `problem`, counting from 1."""
    table = getattr(batch, "models", None)
    if table is None:
        raise InputError("Only a batch of searches has models. Use its table, or coef().")
    problem = batch.index.get_indexer(table.index) + 1
    return {"problem": problem, "table": table.reset_index(drop=True)}


def coefficients(batch: Batch) -> pd.DataFrame:
    """The batch's coefficients, with a row for each problem but without the keys, which R has."""
    return batch.coef.reset_index(drop=True)


def fitted(batch: Batch, shape: list[int]) -> np.ndarray:
    """The fitted values of all the problems, in a matrix of this `shape`: (rows, responses).

    Each problem fills its group's rows of its response's column, since its fitted values are
    labelled by their positions in R's matrix. A row that its problem did not use has NaN.
    """
    _, responses = shape
    values = np.full(shape, np.nan)
    for position, fit in _fits(batch):
        own = fit.fitted
        # The responses take turns within each group, so the remainder is the response.
        values[own.index, position % responses] = own
    return values


def predict(
    batch: Batch, new: NewRows, groups: np.ndarray, responses: int, **options: Any
) -> np.ndarray:
    """(new rows, responses): each new row's predictions, by the models of its own group.

    `groups` has each new row's group, counting from 1, and `responses` is their number in each
    group. The `options` go to each model's `predict`. A problem without a model leaves NaN.
    """
    values = np.full((len(groups), responses), np.nan)
    rows_of_group = pd.Series(groups).groupby(groups).indices
    for position, fit in _fits(batch):
        group, response = divmod(position, responses)
        # R's groups count from 1.
        rows = rows_of_group.get(group + 1)
        if rows is not None:
            values[rows, response] = fit.predict(_some_rows(new, rows), **options)
    return values


def _some_rows(new: NewRows, rows: np.ndarray) -> NewRows:
    """Those of R's new rows that are at the positions `rows`, for one group's model to predict."""
    offset = new.get("offset")
    unseen = new.get("unseen")
    return NewRows(
        x=new["x"][rows],
        columns=new["columns"],
        offset=None if offset is None else offset[rows],
        unseen=None if unseen is None else unseen[rows],
    )


def _fits(batch: Batch) -> Iterator[tuple[int, FittedModel]]:
    """For each problem that has a fit: its position, and the model that the batch's table shows."""
    for position, key in enumerate(batch):
        try:
            result = batch[key]
            if isinstance(result, Selection):
                result = _in_table(result, batch)
        # A problem without a fit raises when it is asked for, and is skipped.
        except InputError:
            continue
        yield position, result


def _in_table(found: Selection[Any, Any], batch: Any) -> FittedModel:
    """The model of one problem's Selection that the table of its `batch` shows.

    That is the winner by the batch's criterion. Penalised models have no criteria, so the largest
    stands for them.
    """
    if found.problem.scale.has_criteria:
        return found.best(batch.criterion)
    return found.model(found.outcome.models.size.max(initial=0))
