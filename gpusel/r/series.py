"""The times and series that R's `row_order` sends."""

from typing import Any

import numpy as np
import pandas as pd

from gpusel.inputs.design.design import Design
from gpusel.inputs.frames.frames import Frame
from gpusel.inputs.series import check_rows_follow_dates
from gpusel.r.requests import RowOrder


def read_order(order: RowOrder | None, design: Design) -> dict[str, Any]:
    """The keywords `time` and `series`, from the vectors that R sent; none if it sent no `order`.

    Those keywords need a value for every row, dropped or not. The rows that R dropped count as the
    last ones, so the vectors are padded at the end with zeros, which are never used.
    """
    if not order:
        return {}
    rows = len(design.rows.labels()) + design.n_dropped

    def padded(values: np.ndarray) -> np.ndarray:
        return np.pad(values, (0, rows - len(values)))

    keywords: dict[str, Any] = {}
    if "series" in order:
        keywords["series"] = padded(order["series"])
    if "time" in order:
        time = padded(order["time"])
        keywords["time"] = pd.to_datetime(time, unit="D") if order.get("dated") else time
    return keywords


def check_dates(
    dates: dict[str, np.ndarray],
    years: dict[str, np.ndarray],
    names: list[str],
    series: np.ndarray | None,
) -> None:
    """Refuse rows whose order contradicts a column of `dates`, as days since 1970, or of `years`.

    `names` names all the data's columns, and `series` has a code for each row.

    R asks for this when a call would take the order of the rows for their order in time.
    """
    # An empty list of R's has no names, and so arrives as a list.
    columns = {name: pd.to_datetime(days, unit="D") for name, days in dict(dates).items()}
    columns.update(years)
    # Of the other columns the check reads only the names, so a 0 stands in for their values.
    frame = Frame(dict.fromkeys(names, 0) | columns)
    if series is None:
        series = np.zeros(len(frame))
    check_rows_follow_dates(frame, np.arange(len(frame)), series)
