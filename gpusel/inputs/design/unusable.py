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


class Findings(NamedTuple):
    faults: dict[str, UnusableColumn]
    summaries: dict[str, ColumnSummary]
    """Of each column that is a factor as it stands."""
    census: Census

    @classmethod
    def of(cls, spec: Specification, chunk: Any, start: int = 0, given: Any = ()) -> "Findings":
        """`given` has the values that came as arguments. A fault of a response is raised."""
        frame, faults, columns = as_frame(chunk, start), {}, dict(given)
        for name in spec.columns:
            try:
                own = spec.read(frame, [name])
                Screen(keep_infinite=spec.screen.keep_infinite).scan(own)
                columns |= own.columns
            except UnusableColumn as fault:
                if name in spec.screen.roles:
                    raise
                faults[name] = fault
        table = Table(columns, frame.rows.positions, frame.rows.index)
        found = replace(spec.screen, missing="fill" if spec.screen.fills else "drop").scan(table)
        if found.kept is not None and not found.census.too_costly("auto"):
            table = table.take(found.kept)
        summaries = {
            name: ColumnSummary(len(table), {name: SeenLevels.of(labels)}, (), spec.unnamed)
            for name, labels in table.columns.items()
            if name in spec.factors and isinstance(name, str)
        }
        return cls(faults, summaries, found.census)

    def in_partition(self, number: int) -> "Findings":
        """A Dask partition counts its rows from its own start, so its faults say which it is."""
        faults = {
            name: UnusableColumn(name, f"(in partition {number}) {fault.reason}", fault.as_factor)
            for name, fault in self.faults.items()
        }
        return self._replace(faults=faults)

    def merge(self, later: "Findings") -> "Findings":
        faults, summaries = later.faults | self.faults, {}
        for name in self.summaries.keys() & later.summaries.keys():
            try:
                summaries[name] = self.summaries[name].merge(later.summaries[name])
            except UnusableColumn as fault:
                faults[name] = fault
        return Findings(faults, summaries, self.census.merge(later.census))

    def explain(self, spec: Specification, first: InputError) -> InputError:
        """The error to raise in place of the `first`."""
        faults = dict(self.faults)
        for name, summary in self.summaries.items():
            try:
                summary.check(name, summary.levels[name], spec.codes)
            except UnusableColumn as fault:
                faults[name] = fault
        if isinstance(first, UnusableColumn) and first.column not in spec.screen.roles:
            faults.setdefault(first.column, first)
        readers: dict[str, list[str]] = {}
        for name, term in spec.terms.items():
            for column in (column for variable in term for column in columns_of(variable)):
                readers.setdefault(column, []).append(name)
        ordered = [faults[name] for name in spec.columns if name in faults]
        given = spec.screen.missing, spec.choices.exclude, readers.__getitem__, sorted(spec.codes)
        return refusal(ordered, self.census, *given, candidates=spec.terms) or first
