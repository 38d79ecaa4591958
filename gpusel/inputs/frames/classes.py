"""A response of two levels, such as "no" and "yes". As in R, the second level is the event."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpusel.advice import keyword
from gpusel.errors import InputError, listed
from gpusel.inputs.frames.frames import Frame, is_frame
from gpusel.inputs.frames.table import Labels


def check_two_levels(name: str, levels: Sequence[str]) -> None:
    """Refuse the binomial response `name` if it has only one level, or more than two."""
    if len(levels) == 1:
        raise InputError(
            f"The response {name!r} is constant: it is {levels[0]!r} in every row used, so there "
            "is nothing to explain. Choose another response, or give more rows."
        )
    if len(levels) > 2:
        raise InputError(
            f"A binomial response has two levels, but {name!r} has {len(levels):,}: "
            f"{listed(levels)}. If one of them is a code for a missing outcome, make it missing, "
            "in a file by " + keyword("na_values") + ". Name the event by a test in a formula "
            f"only if all the others mean that it did not happen, as in I(y == {levels[-1]!r}) ~ ."
        )


def refuse_two_levels(name: str, labels: Labels | None) -> None:
    """Refuse a response of two categories where numbers are needed, and advise a logistic model.

    `labels` is None if the response `name` holds no categories.
    """
    if labels is None or len(labels.levels) != 2:
        return
    levels = labels.levels
    raise InputError(
        f"The response {name!r} has the two levels {listed(levels)}. For a logistic model, "
        "search with "
        + keyword("family", "binomial")
        + ". If the levels are amounts, give it a numeric type."
    )


def classes_in(frame: Frame, name: str) -> Labels | None:
    """The column `name` as Labels if it holds categories, or None for numbers and truth values."""
    if not frame.holds_categories(name) or frame.holds_truths(name):
        return None
    labels = frame.table([name], [name]).columns[name]
    return labels if isinstance(labels, Labels) else None


def as_one_column(y: Any) -> Frame | None:
    """A response that came as values, as a Frame of one column, to see if it holds categories.

    It is None if y has several columns, or is of a type that cannot hold them, as on a GPU.
    """
    if is_frame(y):
        frame = Frame(y)
        return frame if len(frame.names) == 1 else None
    if isinstance(y, np.ndarray | list | tuple):
        cells = np.asarray(y, dtype=None if isinstance(y, np.ndarray) else object)
        is_column = cells.ndim == 1 or cells.shape[1:] == (1,)
        return Frame({"y": cells.ravel()}) if is_column else None
    if isinstance(y, pd.Categorical | pd.Index | pd.api.extensions.ExtensionArray):
        return Frame({"y": y})
    if hasattr(y, "to_frame") and is_frame(table := y.to_frame()):
        return Frame(table)
    return None
