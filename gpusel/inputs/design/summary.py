"""What has to be known of all the rows before any can be coded: levels, and columns for knots."""

import unicodedata
from collections.abc import Container
from dataclasses import dataclass

import numpy as np

from gpusel.backend import Array, on_device
from gpusel.errors import InputError, UnusableColumn, listed
from gpusel.inputs.design.specification import Specification
from gpusel.inputs.formula.algebra import MOST_MADE_COLUMNS, too_many_columns
from gpusel.inputs.formula.evaluation import Evaluator, Learned, reference_level
from gpusel.inputs.formula.functions import LEARNERS
from gpusel.inputs.formula.syntax import Call, Node, spell, walk
from gpusel.inputs.frames.table import MISSING, Key, Labels, Table, level_value
from gpusel.inputs.frames.text import FEW_LEVELS

_FILLED = {MISSING: True}


@dataclass(frozen=True)
class SeenLevels:
    """A factor's levels, and whether each occurs."""

    occurs: dict[str, bool]
    declared: bool
    """Whether the data gave the levels an order, as a pandas Categorical does."""
    numeric: bool
    """Whether they came as numbers."""

    @classmethod
    def of(cls, labels: Labels) -> "SeenLevels":
        """The levels of one column of labels."""
        occurs = dict(zip(labels.levels, labels.counts() > 0, strict=True))
        return cls(occurs, labels.declared, labels.numeric)

    def merge(self, other: "SeenLevels") -> "SeenLevels":
        """The levels of two chunks together."""
        numeric = self.numeric and other.numeric
        levels = list(self.occurs | other.occurs)
        # Chunks that declare different categories have no common order, so theirs are sorted.
        # The level of the gaps is left out of that comparison, as only some chunks may have it.
        if self.declared and list(self.occurs | _FILLED) != list(other.occurs | _FILLED):
            if numeric:
                levels = _by_value(levels)
            else:
                levels.sort(key=lambda level: (level == MISSING, level))
        occurs = {
            level: self.occurs.get(level, False) or other.occurs.get(level, False)
            for level in levels
        }
        return SeenLevels(occurs, self.declared and other.declared, numeric)

    def ordered(self, factor: Node) -> tuple[str, ...]:
        """The levels that occur, in order, with any reference level that `factor` names first."""
        levels = [level for level, seen in self.occurs.items() if seen]
        levels = levels if self.declared else _by_value(levels)
        reference = reference_level(factor)
        if reference is not None:
            (code,) = reference.match(levels, self.numeric)
            if code < 0:
                raise InputError(f"In {spell(factor)}: ref must be one of {listed(levels)}.")
            levels.insert(0, levels.pop(code))
        return tuple(levels)


@dataclass(frozen=True)
class ColumnSummary:
    """What the coding must know of all the rows. Those of a stream's chunks are merged."""

    rows: int
    levels: dict[Node, SeenLevels]
    samples: tuple[Table, ...]
    """The whole columns from which splines and the like learn, since quantiles need every row."""
    unnamed: frozenset[str]
    """As in the Specification."""

    @classmethod
    def of(cls, spec: Specification, table: Table) -> "ColumnSummary":
        """The summary of some complete rows."""
        evaluator = Evaluator(spec.filled(table), {})
        # A factor that depends on a learner, such as x > median(x), waits for `conclude`.
        factors = [factor for factor in spec.with_levels if factor not in spec.learners]
        levels = {factor: SeenLevels.of(evaluator.value(factor)) for factor in factors}
        names = spec.learned_from
        columns = {name: table.columns[name] for name in names}
        sample = Table(columns, table.positions, table.index)
        return cls(len(table), levels, (sample,) if names else (), spec.unnamed)

    def merge(self, other: "ColumnSummary") -> "ColumnSummary":
        """The summary of these rows and the later ones."""
        levels = {v: found.merge(other.levels[v]) for v, found in self.levels.items()}
        samples = tuple(map(_owned, self.samples + other.samples))
        merged = ColumnSummary(self.rows + other.rows, levels, samples, self.unnamed)
        for factor, found in levels.items():
            # Stop now, before the levels of an identifier in a long stream fill the memory.
            if len(found.occurs) > MOST_MADE_COLUMNS:
                merged._check_count(factor, sum(found.occurs.values()))
        return merged

    @property
    def spelled(self) -> frozenset[Node]:
        """The factors whose levels came as text, in which 1.10 is not 1.1."""
        return frozenset(factor for factor, levels in self.levels.items() if not levels.numeric)

    def conclude(self, spec: Specification) -> tuple[dict[Node, tuple[str, ...]], Learned]:
        """Each factor's levels in order, and what the learners made of the rows."""
        found: dict[Node, SeenLevels] = dict(self.levels)
        learned: Learned = {}
        if spec.learners:
            table = spec.filled(_joined(self.samples))
            learned = learn(spec, table)
            # The levels of a factor such as cut(x, 3) exist only now.
            for node in spec.learners:
                if node not in spec.factors:
                    continue
                labels = Evaluator(table, learned).value(node)
                # In a batch, a test may hold in one problem though it never does in all the rows.
                if spec.screen.keep_infinite and labels.is_logical:
                    labels = Labels.of_truths(np.array([False, True]))
                found[node] = SeenLevels.of(labels)
        for factor, levels in found.items():
            self.check(factor, levels, spec.codes)
        return {factor: levels.ordered(factor) for factor, levels in found.items()}, learned

    def check(self, factor: Node, levels: SeenLevels, codes: Container[str]) -> None:
        """Refuse a factor that looks like an identifier, is too wide, or has mistyped levels.

        Spellings are not questioned in a Categorical, or in the columns `codes`, which the keyword
        `factors` names.
        """
        self._check_count(factor, sum(levels.occurs.values()))
        if isinstance(factor, str) and not levels.declared and factor not in codes:
            _check_spellings(factor, levels.ordered(factor))

    def _check_count(self, factor: Node, count: int) -> None:
        """Refuse a factor of `count` levels if it looks like an identifier, or is too wide."""
        # More levels than half the rows, though a few are always plausible.
        has_many_levels = count > max(self.rows / 2, FEW_LEVELS)
        all_rows_differ = count == self.rows and self.rows > 2
        # Only a column that the dot offers is doubted. One that the caller names is meant.
        if factor in self.unnamed and (has_many_levels or all_rows_differ):
            raise identifier(str(factor), count, self.rows)
        if count > MOST_MADE_COLUMNS:
            raise too_many_columns(f"{spell(factor)} has {count:,} levels")


def identifier(name: str, count: int, rows: int) -> UnusableColumn:
    """The error for a text column that has nearly as many different values as rows."""
    reason = (
        f"has {count:,} different values in {rows:,} rows, so it looks like a name or an "
        "identifier, which would fit any response."
    )
    return UnusableColumn(name, reason, as_factor=True)


def learn(spec: Specification, table: Table) -> Learned:
    """Knots, centres and the like, from those of these complete rows whose weight is not 0."""
    counted = with_weight(spec, table)
    # If every weight is 0, all the rows serve, and the fit refuses the weights later.
    evaluator = Evaluator(counted if len(counted) else table, {})
    for node in (inner for variable in spec.learners for inner in walk(variable)):
        if isinstance(node, Call) and node.function in LEARNERS:
            evaluator.learn(node)
    return evaluator.learned


def with_weight(spec: Specification, table: Table) -> Table:
    """The table's rows whose weight is not 0."""
    if spec.screen.weights is None:
        return table
    weights: Array = table.columns[spec.screen.weights]
    if weights.all():
        return table
    return table.take(np.flatnonzero(weights.get() if on_device(weights) else weights))


def _check_spellings(name: str, levels: tuple[str, ...]) -> None:
    """Refuse what seems to be one category typed in two ways, which would be fitted as two.

    Such `levels` of the column `name` differ only in case, padding, a final point or Unicode form.
    """
    first: dict[str, str] = {}
    for level in levels:
        plain = unicodedata.normalize("NFKC", level).strip().removesuffix(".")
        # In short codes, such as the genotypes AA and Aa, letter case has a meaning.
        key = plain.casefold() if len(plain) > 2 or plain.casefold() == "no" else plain
        # `first` has the first spelling that was seen of each category.
        if first.setdefault(key, level) != level:
            reason = f"has both {first[key]!r} and {level!r}. If they are one category, spell them"
            raise UnusableColumn(name, f"{reason} alike.", as_factor=True)


def _by_value(levels: list[str]) -> list[str]:
    """Sorted as numbers if they all are, and else as text. The level of the gaps comes last."""
    if MISSING in levels:
        return [*_by_value([level for level in levels if level != MISSING]), MISSING]
    values = {level: level_value(level) for level in sorted(levels)}
    if None in values.values():
        return list(values)
    # No value is None here. The `or 0` is only for the type checker.
    return sorted(values, key=lambda level: values[level] or 0)


def _owned(table: Table) -> Table:
    """The table with copies in place of views, which would keep their whole chunk in memory."""
    if all(getattr(column, "base", None) is None for column in table.columns.values()):
        return table
    columns = {k: c if isinstance(c, Labels) else c.copy() for k, c in table.columns.items()}
    return Table(columns, table.positions)


def _joined(tables: tuple[Table, ...]) -> Table:
    """One table of the rows of all these, whose factors may each have other levels."""
    if len(tables) == 1:
        return tables[0]
    columns: dict[Key, np.ndarray | Labels] = {}
    for key, first in tables[0].columns.items():
        parts: list = [table.columns[key] for table in tables]
        if isinstance(first, Labels):
            levels = tuple(dict.fromkeys(level for part in parts for level in part.levels))
            columns[key] = Labels(np.concatenate([p.codes_among(levels) for p in parts]), levels)
        else:
            columns[key] = np.concatenate(parts)
    return Table(columns, np.concatenate([np.asarray(table.positions) for table in tables]))
