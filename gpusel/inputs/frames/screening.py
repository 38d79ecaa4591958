"""One cheap pass over a Table, which finds incomplete rows and refuses impossible values."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpusel.advice import keyword
from gpusel.backend import NUMPY, Array, Backend, home_of
from gpusel.errors import InputError, UnusableColumn
from gpusel.inputs.frames.census import Census
from gpusel.inputs.frames.table import Key, Labels, Table, describe


class Screened(NamedTuple):
    """What a pass over a table has found."""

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
    """The responses of a batch, whose missing cells leave a row in for the other responses."""
    backend: Backend = NUMPY
    keep_infinite: bool = False
    roles: Collection[Key] = ()
    """The responses, weights and offsets. All other columns are the candidates'."""
    responses: Collection[Key] = ()
    """Those that are responses as they stand."""
    tolerated: Collection[Key] | None = None
    """The columns whose gaps the formula deals with itself, through is.na()."""

    def __post_init__(self) -> None:
        """Refuse an unknown value of the keyword `missing`."""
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
        """Find the complete rows, and refuse what is infinite, or missing where it may not be.

        The same pass counts the gaps, and takes a fingerprint of the numbers, by which a later pass
        sees whether the caller has edited them.
        """
        probe = probe_of(len(table))
        gaps_by_column: dict[Key, np.ndarray] = {}
        gaps: np.ndarray | None
        sums = []
        with np.errstate(all="ignore"):
            for key, column in table.columns.items():
                if isinstance(column, Labels):
                    gaps = (column.codes < 0)[:, None]
                else:
                    total, gaps = self._scan_numbers(table, key, probe)
                    sums.append(total.tobytes())
                if gaps is None or not gaps.any() or key in (self.tolerated or ()):
                    continue
                if self.missing == "raise" and key not in self.optional:
                    advice = "Fill it in, or use " + keyword("missing", "drop")
                    raise _bad_cell(table, key, gaps, "a missing value", advice)
                gaps_by_column[key] = gaps
        if self.weights is not None:
            self._check_weights(table, self.weights)
        census = self._census(table)
        kept = self._kept(gaps_by_column, census) if gaps_by_column else None
        return Screened(kept, b"".join(sums), census)

    def _kept(self, gaps_by_column: dict[Key, np.ndarray], census: Census) -> np.ndarray | None:
        """The numbers of the rows that stay, or None if all do. It counts the gaps in the census.

        Each entry of `gaps_by_column` is (rows, columns of that key), and True for a missing cell.
        """
        # No gap has been counted yet, so this is still the number of all the rows.
        rows = census.answered
        lacks_role = np.zeros(rows, dtype=bool)  # a response, a weight or an offset
        for key, gaps in gaps_by_column.items():
            if key in self.roles:
                census.absent |= _counts(key, gaps)
                if key not in self.optional:
                    lacks_role |= gaps.any(axis=1)
        answered = ~(lacks_role | self._lacks_every_response(gaps_by_column, rows))

        lacks_candidate = np.zeros(rows, dtype=bool)
        for key, gaps in gaps_by_column.items():
            if key not in self.roles and key not in self.optional:
                census.gaps |= _counts(key, gaps[answered])
                census.unanswered |= _counts(key, gaps[~answered])
                if not self.fills:
                    lacks_candidate |= gaps.any(axis=1)

        census.answered = int(answered.sum())
        census.lost = int((answered & lacks_candidate).sum())
        dropped = lacks_role | lacks_candidate
        return np.flatnonzero(~dropped) if dropped.any() else None

    def _lacks_every_response(self, gaps_by_column: dict[Key, np.ndarray], rows: int) -> np.ndarray:
        """True for each row in which all the `optional` responses are missing."""
        if not self.optional or any(key not in gaps_by_column for key in self.optional):
            return np.zeros(rows, dtype=bool)
        return np.all([gaps_by_column[key].all(axis=1) for key in self.optional], axis=0)

    def _census(self, table: Table) -> Census:
        """A Census of the table before any gaps are counted.

        It says which responses might be counts, and which are only 0 and 1, so that a result can
        suggest another family.
        """
        binary: list[str] = []
        whole: dict[str, bool] = {}
        for key in filter(table.columns.__contains__, self.responses):
            values: Array = table.columns[key]
            # Only a single response is examined. Among counts, <= 1 means a 0 or a 1.
            if (values.ndim == 1 or values.shape[1] == 1) and _may_be_counts(values):
                (name,) = _names(key)
                whole[name] = bool((values <= 1).any())
                if not (values > 1).any():
                    binary.append(name)
        return Census(len(table), binary=frozenset(binary), whole=whole or None)

    def _scan_numbers(
        self, table: Table, key: Key, probe: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """For one entry of the table, the sum of each column weighted by `probe`, and its gaps.

        The gaps are (rows, columns), or None if there are none. A sum is finite if all its cells
        are, so few columns need a closer look. The sums also serve as a fingerprint, which shows
        later whether the data was changed. `probe` gives each row another weight, so that a
        shuffle changes them too.
        """
        values: Array = table.columns[key]
        backend = home_of(values, self.backend)
        xp = backend.xp
        probe = backend.asarray(probe)
        total = backend.to_host(probe @ values)
        # For a single number, the math module is far quicker.
        all_finite = np.isfinite(total).all() if total.ndim else math.isfinite(total)
        if all_finite:
            return total, None

        values = values.reshape(len(table), -1)
        if not self.keep_infinite:
            infinite = xp.isinf(values)
            if bool(infinite.any()):
                advice = "Correct it, or make it NaN to drop the row"
                raise _bad_cell(table, key, backend.to_host(infinite), "an infinite value", advice)
        gaps = xp.isnan(values)
        # Any unusual number can stand for a gap, so that moving one changes the sum.
        total = probe @ xp.where(gaps, np.pi, values)
        return backend.to_host(total), backend.to_host(gaps)

    def _check_weights(self, table: Table, key: Key) -> None:
        """Refuse a negative value in the table's column of weights, which has this key."""
        weights: Array = table.columns[key]
        negative = weights < 0
        if bool(negative.any()):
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
    with np.errstate(invalid="ignore"):  # R's NA is a signalling NaN
        is_whole = abs(values.round()) == values  # with abs, a negative number fails too
    return bool((is_whole | (values != values)).all())  # only NaN differs from itself


def _bad_cell(table: Table, key: Key, cells: np.ndarray, what: str, advice: str) -> InputError:
    """The error for the first cell that is True in `cells`, (rows, columns of the table's `key`).

    `what` is the fault, such as "a missing value", and `advice` says what to do.
    """
    # argmax gives the first True, counted along the rows of the flattened array.
    row, column = divmod(int(cells.argmax()), cells.shape[1])
    reason = f"has {what} in {table.row_name(row)}. " + advice + "."
    if isinstance(key, str):
        return UnusableColumn(key, reason)
    return InputError(f"{describe(key, column)} " + reason)


def _names(key: Key) -> tuple[str, ...]:
    """The names of the columns under a table's key, which for an array may be several."""
    return (key,) if isinstance(key, str) else key.columns or (key.name,)


def _counts(key: Key, gaps: np.ndarray) -> dict[str, int]:
    """How many gaps each column under `key` has, for those that have any.

    `gaps` is (rows, columns), and True for a missing cell.
    """
    counts = zip(_names(key), gaps.sum(axis=0).tolist(), strict=True)
    return {name: count for name, count in counts if count}
