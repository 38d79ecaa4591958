"""One cheap pass over a Table, which finds incomplete rows and refuses impossible values."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpusel.backend import NUMPY, Array, Backend, home_of
from gpusel.errors import InputError, UnusableColumn
from gpusel.inputs.frames.census import Census
from gpusel.inputs.frames.table import Key, Labels, Table, describe


class Screened(NamedTuple):
    kept: np.ndarray | None
    """The complete rows, or None if all are."""
    fingerprint: bytes
    """A weighted sum of each numeric column, which an edit or a shuffle changes."""
    census: Census


@dataclass(frozen=True)
class Screen:
    """What counts as a usable row."""

    missing: str = "drop"
    weights: Key | None = None
    optional: Collection[Key] = ()
    """The columns whose missing cells leave a row in."""
    backend: Backend = NUMPY
    keep_infinite: bool = False
    roles: Collection[Key] = ()
    """The responses, weights and offsets. All other columns are the candidates'."""
    responses: Collection[Key] = ()
    """Those that are responses as they stand."""

    def __post_init__(self) -> None:
        if self.missing not in ("auto", "drop", "fill", "raise"):
            raise InputError(
                f"missing must be 'auto', 'drop', 'fill' or 'raise', not {self.missing!r}."
            )

    @property
    def fills(self) -> bool:
        """Whether rows stay in spite of the candidates' gaps, which the coding then fills."""
        return self.missing == "fill"

    def complete(self, table: Table) -> Table:
        """The table without its incomplete rows."""
        kept = self.scan(table).kept
        return table if kept is None else table.take(kept)

    def scan(self, table: Table) -> Screened:
        """A column's sum is finite if all its cells are, so few columns need a closer look."""
        probe = probe_of(len(table))
        found: dict[Key, np.ndarray] = {}
        gaps: np.ndarray | None
        sums = []
        with np.errstate(all="ignore"):
            for key, column in table.columns.items():
                if isinstance(column, Labels):
                    gaps = (column.codes < 0)[:, None]
                else:
                    total, gaps = self._scan_numbers(table, key, probe)
                    sums.append(total.tobytes())
                if gaps is not None and gaps.any():
                    if self.missing == "raise" and key not in self.optional:
                        advice = "Fill it in, or use missing='drop'"
                        raise _bad_cell(table, key, gaps, "a missing value", advice)
                    found[key] = gaps
        if self.weights is not None:
            self._check_weights(table, self.weights)
        census = self._census(table)
        return Screened(self._kept(found, census) if found else None, b"".join(sums), census)

    def _kept(self, found: dict[Key, np.ndarray], census: Census) -> np.ndarray | None:
        """The rows that stay in spite of these missing cells, which it adds to the census."""
        unfit, gapped = np.zeros((2, census.answered), dtype=bool)
        blank = np.full(census.answered, bool(self.optional))  # no response at all
        for key in self.optional:
            blank &= found[key].all(axis=1) if key in found else False
        for key in filter(self.roles.__contains__, found):
            census.absent |= _counts(key, found[key])
            unfit |= key not in self.optional and found[key].any(axis=1)
        answered = ~(unfit | blank)
        for key, gaps in found.items():
            if key not in self.roles and key not in self.optional:
                census.gaps |= _counts(key, gaps[answered])
                census.unanswered |= _counts(key, gaps[~answered])
                gapped |= not self.fills and gaps.any(axis=1)
        census.answered, census.lost = int(answered.sum()), int((answered & gapped).sum())
        return np.flatnonzero(~dropped) if (dropped := unfit | gapped).any() else None

    def _census(self, table: Table) -> Census:
        """One that says which responses might be counts, and which are only 0 and 1."""
        binary: list[str] = []
        whole: dict[str, bool] = {}
        for key in filter(table.columns.__contains__, self.responses):
            values: Array = table.columns[key]
            if (values.ndim == 1 or values.shape[1] == 1) and _may_be_counts(values):
                (name,) = _names(key)
                whole[name] = bool((values <= 1).any())
                if not (values > 1).any():
                    binary.append(name)
        return Census(len(table), binary=frozenset(binary), whole=whole or None)

    def _scan_numbers(
        self, table: Table, key: Key, probe: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The weighted sums of one entry of the table, and its missing cells."""
        values: Array = table.columns[key]
        home = home_of(values, self.backend)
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
            cells = home_of(weights, self.backend).to_host(negative)[:, None]
            raise _bad_cell(table, key, cells, "a negative weight", "Weights must be at least 0")


_SHORT_PROBE = np.sqrt(np.arange(1.0, 4097.0))


def probe_of(n: int) -> np.ndarray:
    """A different weight for each of n cells, so that a shuffle changes their sum."""
    return _SHORT_PROBE[:n] if n <= len(_SHORT_PROBE) else np.sqrt(np.arange(1.0, n + 1))


def _may_be_counts(values: Array) -> bool:
    """Whether each cell of one column is missing, or is a whole number that is not negative."""
    first = values[:1].item() if len(values) else 0
    if first < 0 or first % 1 > 0:  # most measurements fail at the first cell
        return False
    if values.dtype.kind != "f":
        return not (values < 0).any()
    is_whole = abs(values.round()) == values
    return bool((is_whole | (values != values)).all())


def _bad_cell(table: Table, key: Key, cells: np.ndarray, what: str, advice: str) -> InputError:
    row, column = divmod(int(cells.argmax()), cells.shape[1])
    reason = f"has {what} in {table.row_name(row)}. {advice}."
    if isinstance(key, str):
        return UnusableColumn(key, reason)
    return InputError(f"{describe(key, column)} {reason}")


def _names(key: Key) -> tuple[str, ...]:
    return (key,) if isinstance(key, str) else key.columns or (key.name,)


def _counts(key: Key, gaps: np.ndarray) -> dict[str, int]:
    counts = zip(_names(key), gaps.sum(axis=0).tolist(), strict=True)
    return {name: count for name, count in counts if count}
