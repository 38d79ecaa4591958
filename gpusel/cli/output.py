"""Results as a table for people, as CSV or JSON for programs, or as markup for documents."""

import json
import math
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from gpusel.atomic import replacing
from gpusel.cli.options import OptionGroup, option
from gpusel.errors import InputError, listed, whole_number

_FORMULA_STARTS = ("=", "+", "-", "@")
_NEGATIVE_NUMBER = re.compile(r"-(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_TEXT_ENDINGS = (".txt", ".text", ".out", ".log", ".dat", ".tmp")
# The endings of run.1 and of mktemp's tmp.k3J9xQp2Lm promise no format.
_NAMES_A_FORMAT = re.compile(r"\.(?!\d+$)[a-z0-9]{1,8}")
_IMAGES = (".png", ".svg", ".pdf", ".eps", ".tif", ".tiff", ".jpg", ".jpeg")
# A printout is all that the user gets, and a pager or a file can hold a long one.
_MOST_ROWS = 10_000


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    latex = "latex"
    markdown = "markdown"
    html = "html"


MARKUP = (Format.latex, Format.markdown, Format.html)
_FORMAT_OF_ENDING = {
    ".csv": Format.csv,
    ".json": Format.json,
    ".tex": Format.latex,
    ".md": Format.markdown,
    ".html": Format.html,
    ".htm": Format.html,
}


@dataclass
class OutputTarget(OptionGroup):
    """In which format a command writes its result, and where."""

    format: Annotated[
        Format | None,
        typer.Option(case_sensitive=False, help="By default a table, or as --output's name ends."),
    ] = None
    output: Annotated[
        Path | None, option("FILE", "Write here, not to standard output.", "--output", "-o")
    ] = None

    def check(self, values: Mapping[str, Any]) -> None:
        """Refuse a name such as out.xlsx, which promises a format that is not written."""
        ending = "" if self.output is None else self.output.suffix.lower()
        if _NAMES_A_FORMAT.fullmatch(ending) and ending not in (*_FORMAT_OF_ENDING, *_TEXT_ENDINGS):
            raise InputError(
                f"--output writes text, and cannot make a {ending} file. End its name in .csv, "
                ".json, .tex, .md, .html or .txt."
            )

    def chosen_format(self) -> str | None:
        """The format that --format names or that --output's ending implies, if either does."""
        if self.format is not None or self.output is None:
            return self.format
        return _FORMAT_OF_ENDING.get(self.output.suffix.lower())

    @contextmanager
    def stream(self) -> Iterator[Callable[[str], None]]:
        """Yield a function that writes text to --output, or else to standard output.

        A file of that name is replaced only when the block ends without an error.
        """
        with nullcontext() if self.output is None else replacing(self.output) as file:
            yield lambda text: write_text(text, file)


@dataclass
class Output(OutputTarget):
    """The output of a command that gives one result."""

    digits: Annotated[
        int | None, option("N", "For LaTeX, Markdown and HTML: about so many significant digits.")
    ] = None
    notes: Annotated[
        bool, typer.Option(help="For those too: write the sentences around the tables.")
    ] = True

    def check(self, values: Mapping[str, Any]) -> None:
        """Refuse also the options of a document, if none is written."""
        super().check(values)
        if self.digits is not None:
            whole_number("--digits", self.digits, 1)
        if (self.digits is not None or not self.notes) and self.chosen_format() not in MARKUP:
            raise InputError("--digits and --no-notes are for LaTeX, Markdown and HTML.")

    def write(
        self, *, text: Callable[[], object], table: Callable[[], Any], record: Callable[[], Any]
    ) -> None:
        """Write the printout as text or markup, the DataFrame as CSV, or the record as JSON.

        They are functions, so that only the one asked for is computed.
        """
        import pandas as pd

        match self.chosen_format():
            case Format.csv:
                content = to_csv(table())
            case Format.json:
                content = json.dumps(plain(record()), indent=2, ensure_ascii=False, allow_nan=False)
            case language if language in MARKUP:
                content = self._as_markup(language, text)
            case _:
                with pd.option_context("display.max_rows", _MOST_ROWS):
                    content = str(text())
        with self.stream() as write:
            write(content.removesuffix("\n") + "\n")

    def write_table(self, table: Any) -> None:
        """Write a DataFrame as the whole result: as a printout, as CSV or as JSON's rows."""
        from gpusel.results.text.printing import Report
        from gpusel.results.text.report_table import ReportTable

        shown = table if isinstance(table, ReportTable) else ReportTable(table)
        self.write(
            text=lambda: Report.of(shown._parts()), table=lambda: table, record=lambda: table
        )

    def _as_markup(self, language: str, text: Callable[[], Any]) -> str:
        """The result or Report that `text` gives, with no row left out, in a markup language."""
        from gpusel.results.text.printing import Report, export

        def parts() -> Any:
            shown = text()
            return shown.parts if isinstance(shown, Report) else shown._document_parts()

        return export(parts, language, None, self.digits, self.notes)


def write_text(text: str, file: Any = None) -> None:
    """Write all of the text as UTF-8, or raise an OSError.

    `file` is open for bytes, and is standard output by default.
    """
    if file is None:
        if sys.stdout is None:
            raise OSError("Standard output is closed.")
        # Bytes left in its buffer would fail a second time when Python exits.
        file = getattr(sys.stdout.buffer, "raw", sys.stdout.buffer)
    rest = memoryview(text.encode("utf-8", "backslashreplace"))
    while rest:
        written = file.write(rest)  # a full disk or a closing pipe takes only a part
        if not written:
            raise OSError("Standard output takes no more data.")
        rest = rest[written:]


@dataclass
class OnePlot(OptionGroup):
    """For a result that has only one plot."""

    plot: Annotated[Path | None, option("FILE", "Also draw a plot: .png, .svg or .pdf.")] = None

    def check(self, values: Mapping[str, Any]) -> None:
        """Refuse a file name for --plot whose ending is no known format of images."""
        if self.plot is not None and self.plot.suffix.lower() not in _IMAGES:
            raise InputError(f"The name given to --plot must end in one of {listed(_IMAGES)}.")

    def draw(self, result: Any) -> None:
        """Save `result.plot()`, if a plot was asked for.

        It also passes on --plot-kind and --plot-ordered, which only subclasses have.
        """
        if self.plot is None:
            return
        from matplotlib import pyplot

        pyplot.switch_backend("agg")
        given = self.keywords()
        kind = [given["plot_kind"]] if given.get("plot_kind") else []
        order = {"ordered": True} if given.get("plot_ordered") else {}
        figure = result.plot(*kind, **order).figure
        with replacing(self.plot) as file:
            figure.savefig(file, format=self.plot.suffix[1:].lower(), dpi=150, bbox_inches="tight")
        pyplot.close(figure)


@dataclass
class Plot(OnePlot):
    """For a result that has several plots."""

    plot_kind: Annotated[str | None, option("KIND", "Which of the result's plots to draw.")] = None

    def check(self, values: Mapping[str, Any]) -> None:
        """Refuse --plot-kind without --plot, and then check the file's name."""
        if self.plot is None and self.plot_kind is not None:
            raise InputError("--plot-kind needs --plot FILE.")
        super().check(values)


@dataclass
class TermsPlot(OnePlot):
    """For a result whose plot has a place for each term."""

    plot_ordered: Annotated[
        bool, typer.Option("--plot-ordered", help="Plot the terms in the data's order.")
    ] = False

    def check(self, values: Mapping[str, Any]) -> None:
        """Refuse --plot-ordered without --plot, and then check the file's name."""
        if self.plot is None and self.plot_ordered:
            raise InputError("--plot-ordered needs --plot FILE.")
        super().check(values)


@dataclass
class SelectionPlot(Plot, TermsPlot):
    """For a result with several plots, of which some have a place for each term."""


def attributes(result: Any, *names: str) -> dict[str, Any]:
    """These attributes of a result by name, for its JSON."""
    return {name: getattr(result, name) for name in names}


def about(result: Any, *names: str) -> dict[str, Any]:
    """A result's status, its counts of rows and the attributes `names`, for its JSON."""
    return attributes(result, "status", "n", "n_dropped", *names)


def plain(value: Any) -> Any:
    """The value in JSON's types. A frame is a list of rows, and what is not finite is null."""
    import numpy as np
    import pandas as pd

    if isinstance(value, pd.DataFrame):
        value = _with_labels(value).to_dict("records")
    elif isinstance(value, np.ndarray | np.generic | pd.Index):
        value = value.tolist()
    if isinstance(value, Mapping | pd.Series):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if pd.isna(value):
        return None
    return value if isinstance(value, str | int) else str(value)


def to_csv(table: Any, header: bool = True) -> str:
    """CSV with all the digits, in which no cell can start a spreadsheet formula."""
    table = _with_labels(table).rename(columns=_cell)
    for position, dtype in enumerate(table.dtypes):
        # Columns of numbers and truth values cannot hold a formula.
        if dtype.kind not in "biuf":
            table.isetitem(position, table.iloc[:, position].astype(object).map(_cell))
    return table.to_csv(header=header, index=False, lineterminator="\n")


def _with_labels(table: Any) -> Any:
    """The table with its index as a column, unless that only counts the rows."""
    counts_rows = table.index.name is None and table.index.dtype.kind == "i"
    return table if counts_rows else table.reset_index(allow_duplicates=True)


def _cell(value: Any) -> Any:
    """A value as a CSV cell. Text that a spreadsheet would run gets a ' in front."""
    if isinstance(value, tuple | list):
        value = " + ".join(map(str, value))
    if not isinstance(value, str):
        return value
    may_run = value.startswith(("\t", "\r")) or value.lstrip().startswith(_FORMULA_STARTS)
    return "'" + value if may_run and not _NEGATIVE_NUMBER.fullmatch(value) else value
