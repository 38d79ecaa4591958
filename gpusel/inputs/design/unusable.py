"""After one column has stopped a call, a look at all the others, so that one message names them."""

from dataclasses import replace
from typing import Any, NamedTuple

from gpusel.errors import InputError, UnusableColumn
from gpusel.inputs.design.specification import Specification
from gpusel.inputs.design.summary import ColumnSummary, SeenLevels
from gpusel.inputs.formula.syntax import columns_of
from gpusel.inputs.frames.census import Census, refusal
from gpusel.inputs.frames.frames import as_frame
from gpusel.inputs.frames.screening import Screen
from gpusel.inputs.frames.table import Table


class ColumnFaults(NamedTuple):
    """What is wrong with each column of the data, or of some of its chunks."""

    faults: dict[str, UnusableColumn]
    summaries: dict[str, ColumnSummary]
    """Of each column that is a factor as it stands."""
    census: Census

    @classmethod
    def of(cls, spec: Specification, chunk: Any, start: int = 0, given: Any = ()) -> "ColumnFaults":
        """Read each column of a chunk on its own, and note those that cannot be used.

        `start` is the number of the chunk's first row, and `given` has the values that came as
        arguments. A fault of a response is raised, since no `exclude` could mend it.
        """
        frame = as_frame(chunk, start)
        faults = {}
        columns = dict(given)
        for name in spec.columns:
            try:
                own = spec.read(frame, [name])
                # The scan is only for its refusal of infinite cells.
                Screen(keep_infinite=spec.screen.keep_infinite).scan(own)
                columns |= own.columns
            except UnusableColumn as fault:
                if name in spec.screen.roles:
                    raise
                faults[name] = fault
        table = Table(columns, frame.rows.positions, frame.rows.index)
        # Levels are counted in the complete rows, unless dropping the others would be refused.
        lenient = replace(spec.screen, missing="fill" if spec.screen.fills else "drop")
        found = lenient.scan(table)
        if found.kept is not None and not found.census.too_costly("auto"):
            table = table.take(found.kept)
        summaries = {
            name: ColumnSummary(len(table), {name: SeenLevels.of(labels)}, (), spec.unnamed)
            for name, labels in table.columns.items()
            if name in spec.factors and isinstance(name, str)
        }
        return cls(faults, summaries, found.census)

    def in_partition(self, number: int) -> "ColumnFaults":
        """The same faults, with the `number` of their Dask partition in each message.

        A partition counts its rows from its own start, so a row's number alone would mislead.
        """
        faults = {
            name: UnusableColumn(name, f"(in partition {number}) " + fault.reason, fault.as_factor)
            for name, fault in self.faults.items()
        }
        return self._replace(faults=faults)

    def merge(self, later: "ColumnFaults") -> "ColumnFaults":
        """The faults of these chunks and the later ones. Each column keeps its earliest."""
        # In a union of dicts the right side wins, which here is the earlier fault.
        faults = later.faults | self.faults
        summaries = {}
        for name in self.summaries.keys() & later.summaries.keys():
            try:
                summaries[name] = self.summaries[name].merge(later.summaries[name])
            except UnusableColumn as fault:
                faults[name] = fault
        return ColumnFaults(faults, summaries, self.census.merge(later.census))

    def explain(self, spec: Specification, first: InputError) -> InputError:
        """One error that names every column at fault, to raise in place of the `first`.

        `first` is the error that stopped the call. The factors' levels are checked only here, since
        that needs all the rows. The new error advises which terms to exclude.
        """
        faults = dict(self.faults)
        for name, summary in self.summaries.items():
            try:
                summary.check(name, summary.levels[name], spec.codes)
            except UnusableColumn as fault:
                faults[name] = fault
        if isinstance(first, UnusableColumn) and first.column not in spec.screen.roles:
            faults.setdefault(first.column, first)
        terms_of_column: dict[str, list[str]] = {}
        for name, term in spec.terms.items():
            for variable in term:
                for column in columns_of(variable):
                    terms_of_column.setdefault(column, []).append(name)
        error = refusal(
            [faults[name] for name in spec.columns if name in faults],
            self.census,
            spec.screen.missing,
            excluded=spec.choices.exclude,
            terms_of=lambda column: terms_of_column[column],
            factors=sorted(spec.codes),
            candidates=spec.terms,
        )
        return error or first
