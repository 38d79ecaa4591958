"""One cheap pass over a Table, which finds incomplete rows and refuses impossible values."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpusel.backend import NUMPY, Array, Backend
from gpusel.errors import InputError
from gpusel.inputs.frames.table import Key, Labels, Table, describe


class Screened(NamedTuple):
    kept: np.ndarray | None
    """The complete rows, or None if all are."""
    fingerprint: bytes
    """A weighted sum of each numeric column, which an edit or a shuffle changes."""


@dataclass(frozen=True)
class Screen:
    """What counts as a usable row."""

    missing: str = "drop"
    weights: Key | None = None
    optional: Collection[Key] = ()
    """The columns whose missing cells leave a row in."""
    backend: Backend = NUMPY
    keep_infinite: bool = False

    def __post_init__(self) -> None:
        if self.missing not in ("drop", "raise"):
            raise InputError(f"missing must be 'drop' or 'raise', not {self.missing!r}.")

    def complete(self, table: Table) -> Table:
        """The table without its incomplete rows."""
        kept = self.scan(table).kept
        return table if kept is None else table.take(kept)

    def scan(self, table: Table) -> Screened:
        """A column's sum is finite if all its cells are, so few columns need a closer look."""
        probe = _probe(len(table))
        incomplete: Any = False
        gaps: np.ndarray | None
        sums = []
        with np.errstate(all="ignore"):
            for key, column in table.columns.items():
                if isinstance(column, Labels):
                    gaps = (column.codes < 0)[:, None]
                else:
                    total, gaps = self._scan_numbers(table, key, probe)
                    sums.append(total.tobytes())
                if gaps is not None and key not in self.optional and gaps.any():
                    if self.missing == "raise":
                        advice = "Fill it in, or use missing='drop'"
                        raise _bad_cell(table, key, gaps, "a missing value", advice)
                    incomplete = incomplete | gaps.any(axis=1)
        if self.weights is not None:
            self._check_weights(table, self.weights)
        kept = None if incomplete is False else np.flatnonzero(~incomplete)
        return Screened(kept, b"".join(sums))

    def _scan_numbers(
        self, table: Table, key: Key, probe: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The weighted sums of one entry of the table, and its missing cells."""
        values: Array = table.columns[key]
        home = self._home(values)
        xp, probe = home.xp, home.asarray(probe)
        total = home.to_host(probe @ values)
        if np.isfinite(total).all() if total.ndim else math.isfinite(total):
            return total, None
        values = values.reshape(len(table), -1)
        if not self.keep_infinite and bool((infinite := xp.isinf(values)).any()):
            advice = "Correct it, or make it NaN to drop the row"
            raise _bad_cell(table, key, home.to_host(infinite), "an infinite value", advice)
        gaps = xp.isnan(values)
        return home.to_host(probe @ xp.where(gaps, np.pi, values)), home.to_host(gaps)

    def _check_weights(self, table: Table, key: Key) -> None:
        weights: Array = table.columns[key]
        if bool((negative := weights < 0).any()):
            cells = self._home(weights).to_host(negative)[:, None]
            raise _bad_cell(table, key, cells, "a negative weight", "Weights must be at least 0")

    def _home(self, values: Array) -> Backend:
        return NUMPY if isinstance(values, np.ndarray) else self.backend


_SHORT_PROBE = np.sqrt(np.arange(1.0, 4097.0))


def _probe(rows: int) -> np.ndarray:
    """A different weight for each row."""
    return _SHORT_PROBE[:rows] if rows <= len(_SHORT_PROBE) else np.sqrt(np.arange(1.0, rows + 1))


def _bad_cell(table: Table, key: Key, cells: np.ndarray, what: str, advice: str) -> InputError:
    row, column = divmod(int(cells.argmax()), cells.shape[1])
    return InputError(f"{describe(key, column)} has {what} in {table.row_name(row)}. {advice}.")
