"""The times and series that R's `row_order` sends."""

from typing import Any

import numpy as np
import pandas as pd

from gpusel.inputs.design.design import Design
from gpusel.inputs.frames.frames import Frame
from gpusel.inputs.series import check_rows_follow_dates


def read_order(order: dict[str, Any] | None, design: Design) -> dict[str, Any]:
    """The keywords `time` and `series`. The rows that R dropped count as the last ones."""
    order = dict(order or ())
    rows = len(design.rows.labels()) + design.n_dropped
    keywords: dict[str, Any] = {
        name: np.pad(order[name], (0, rows - len(order[name])))
        for name in ("time", "series")
        if name in order
    }
    if order.get("dated"):
        keywords["time"] = pd.to_datetime(keywords["time"], unit="D")
    return keywords


def check_dates(dates: Any, years: Any, names: list[str], series: np.ndarray | None) -> None:
    """`dates` and `years` have some of the data's columns, and `names` names them all."""
    columns = {name: pd.to_datetime(days, unit="D") for name, days in dict(dates).items()}
    columns.update(years)
    frame = Frame(dict.fromkeys(names, 0) | columns)
    series = np.zeros(len(frame)) if series is None else series
    check_rows_follow_dates(frame, np.arange(len(frame)), series)
