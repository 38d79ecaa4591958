"""The table of models that has a column for each coefficient."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from gpusel.inputs.design.design import Design
from gpusel.memory import check_memory
from gpusel.results.tables import coefficient_labels


def check_table_fits(models: int, design: Design, members: np.ndarray) -> None:
    """Refuse a table of the coefficients of so many `models` if memory has no room for it.

    `members` is (models, terms), and says which terms the table needs columns for.
    """
    used = np.flatnonzero(members.any(axis=0)).tolist()
    cells = models * (1 + len(design.terms.columns(used)))
    # In bytes: three arrays, with 8 for each number.
    need = 3 * 8 * cells  # the coefficients, and the copies that make a frame of them
    check_memory(need, f"The coefficients of {models:,} models", "Give top, for the leading ones.")


def stack_coefficients(design: Design, each: Iterable[pd.Series]) -> pd.DataFrame:
    """A row for each model's coefficients, in the design's order, with NaN where it lacks one."""
    frame = pd.DataFrame([dict(zip(coef.index, coef.to_numpy(), strict=True)) for coef in each])
    labels = coefficient_labels(design.terms.column_names, design.intercept)
    place = {label: float(position) for position, label in enumerate(labels)}
    # Without an intercept, a factor's first level has a coefficient but no column.
    for name, columns in design.terms.first_levels:
        # Half a place before its factor's first column, it sorts just in front of the other levels.
        place.setdefault(name, columns[0] - 0.5)
    # Any other label, which is that of the baseline, comes first.
    return frame[sorted(frame.columns, key=lambda label: place.get(label, -1.0))]


def beside_statistics(
    coefficients: pd.DataFrame, statistics: dict[str, np.ndarray]
) -> pd.DataFrame:
    """One frame of the models' coefficients and then their statistics, indexed by rank.

    A coefficient that has a statistic's name, such as `weight`, becomes `coef(weight)`.
    """
    renamed = coefficients.rename(columns={name: f"coef({name})" for name in statistics})
    table = pd.concat([renamed, pd.DataFrame(statistics)], axis=1)
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="rank"))
