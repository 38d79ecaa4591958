"""The options that say which table to read, and which model to fit to it."""

import re
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Argument, Option, echo

from gpusel.cli.options import OptionGroup, number_or_name, option
from gpusel.cli.output import Format, OutputTarget
from gpusel.errors import InputError, Interrupted, listed

Result = TypeVar("Result")

_EXAMPLE = "example:"
# The options that go to the reader of the file.
_READING = (
    "sep",
    "decimal",
    "encoding",
    "skip",
    "header",
    "names",
    "sheet",
    "na_values",
    "date_format",
    "value_labels",
)
# The options that are not passed on to the library's function as they are.
_NOT_KEYWORDS = ("file", "response", "formula", "save", "save_rows", "time", "series")


@dataclass(kw_only=True)
class Input(OptionGroup):
    """A table, and how to read it."""

    file: Annotated[
        str,
        Argument(
            metavar="FILE",
            help="A CSV, TSV, Excel, Parquet, Stata, SPSS or SAS file; - for standard input; or "
            "example:NAME, with birthwt, grunfeld, hald, insurance, longley, mtcars or swiss.",
        ),
    ]
    sep: Annotated[
        str | None, option("CHAR", "The separator, or tab or space; by default as found.")
    ] = None
    decimal: Annotated[str | None, option("CHAR", "The decimal mark: . or ,")] = None
    encoding: Annotated[str | None, option("NAME", "If not UTF-8: cp1252, utf-16, ...")] = None
    skip: Annotated[int | None, option("N", "How many lines lie above the header.")] = None
    header: Annotated[
        bool | None,
        Option(
            help="Whether the first row has the names. Without, they are V1, V2, ...",
            show_default=False,
        ),
    ] = None
    names: Annotated[list[str] | None, option("A,B", "The names, for a file without a header.")] = (
        None
    )
    sheet: Annotated[str | None, option("NAME", "The worksheet, by name or number.")] = None
    na_values: Annotated[list[str] | None, option("A,B", "More cells that mean missing.")] = None
    date_format: Annotated[str | None, option("FORMAT", "That of dates, such as %d/%m/%Y.")] = None
    value_labels: Annotated[
        bool, Option(help="Read the labels of a Stata or SPSS file, or else its codes.")
    ] = True

    def meaning_of_cells(self) -> dict[str, Any]:
        """Those of the given options that say what cells mean, and not how the file is laid out.

        A saved model keeps them, since new rows that are read without them would be misread.
        """
        meaning: dict[str, Any] = {}
        if self.na_values:
            meaning["na_values"] = list(self.na_values)
        if self.date_format is not None:
            meaning["date_format"] = self.date_format
        if not self.value_labels:
            meaning["value_labels"] = False
        return meaning

    def adopt(self, meaning: Mapping[str, Any]) -> None:
        """Take on a saved model's `meaning_of_cells`. A given format of dates goes first."""
        self.na_values = [*meaning.get("na_values", ()), *(self.na_values or ())] or None
        self.date_format = self.date_format or meaning.get("date_format")
        self.value_labels = self.value_labels and meaning.get("value_labels", True)

    def open(self) -> Any:
        """Open FILE as an example's Frame, or as a TableFile whose rows are yet to be read."""
        if self.file.startswith(_EXAMPLE):
            from gpusel.inputs.examples import example
            from gpusel.inputs.frames.frames import Frame

            return Frame(example(self.file.removeprefix(_EXAMPLE)))
        from gpusel.inputs.files import read_chunks

        if self.file == "-" and (sys.stdin is None or sys.stdin.isatty()):
            raise InputError("FILE is -, but nothing is piped to standard input.")
        reading = {name: value for name, value in self.keywords().items() if name in _READING}
        for name in reading.keys() & {"names", "na_values"}:
            reading[name] = [item.strip() for item in ",".join(reading[name]).split(",")]
        return read_chunks(sys.stdin.buffer if self.file == "-" else self.file, **reading)


@dataclass
class DataOptions(Input):
    """The table, what to fit to it, and where to save the result."""

    response: Annotated[
        list[str] | None,
        option("NAME", "The column to explain by all the others.", "--response", "-y"),
    ] = None
    formula: Annotated[
        str | None, option("FORMULA", "Or a formula in R's spelling: 'y ~ log(a) + b*c'.")
    ] = None
    exclude: Annotated[list[str] | None, option("A,B", "Terms to leave out.")] = None
    weights: Annotated[str | None, option("NAME", "The column of weights.")] = None
    offset: Annotated[
        str | None,
        option(
            "NAME",
            "A column whose coefficient is 1. For an exposure, write offset(log(NAME)) "
            "in --formula.",
        ),
    ] = None
    covariance: Annotated[
        Path | None, option("FILE", "The errors' covariance matrix, for generalised least squares.")
    ] = None
    ar1: Annotated[
        str | None, option("X|estimate", "Or the correlation of neighbouring rows' errors.")
    ] = None
    time: Annotated[
        str | None, option("NAME", "For --ar1 or --lags: the column that orders the rows.")
    ] = None
    series: Annotated[
        str | None, option("NAME", "For --ar1 or --lags: the column that tells the series apart.")
    ] = None
    intercept: Annotated[bool, Option(help="Every model has an intercept.")] = True
    factors: Annotated[list[str] | None, option("A,B", "Columns of codes, as written.")] = None
    missing: Annotated[
        str,
        option(
            "drop|fill|raise",
            "What to do with incomplete rows. auto drops them, unless that costs over half.",
        ),
    ] = "auto"
    save: Annotated[Path | None, option("FILE", "Save the result, for gpusel predict.")] = None
    save_rows: Annotated[bool, Option("--save-rows", help="Put the data in that file too.")] = False

    def check(self, values: Mapping[str, Any]) -> None:
        """Refuse options that do not go together, and settle where the notes will be shown.

        `values` has all of the command's options by name, those of its other groups too.
        """
        self._unsaved: InputError | None = None
        if self.response is not None and self.formula is not None:
            raise InputError("Give --response or --formula, not both.")
        if self.ordering() and self.ar1 is None and values.get("lags") is None:
            users = "--ar1 or --lags" if "lags" in values else "--ar1"
            raise InputError(f"--{min(self.ordering())} needs {users}.")
        chosen = OutputTarget(values.get("format"), values.get("output")).chosen_format()
        # CSV and JSON have no room for a result's notes, so those go to standard error.
        self._notes_apart = chosen in (Format.csv, Format.json)
        if self.save_rows and self.save is None:
            raise InputError("--save-rows needs --save FILE.")

    def ordering(self) -> dict[str, str]:
        """Those of the keywords `time` and `series` that are given."""
        named = {"time": self.time, "series": self.series}
        return {keyword: column for keyword, column in named.items() if column is not None}

    def apply(
        self,
        function: Callable[..., Result],
        *groups: OptionGroup,
        interrupted: Callable[[Any], None] = lambda found: None,
        **more: Any,
    ) -> Result:
        """Call a public function on this data, with the groups' keywords and `more`.

        The result is saved before it is printed, so that a closed pipe cannot lose it. After
        Ctrl-C, `interrupted` writes the best models found until then.
        """
        table = self.open()
        # The columns of clusters, times and series are looked up in the whole table.
        has_labels = "cluster" in more or "lags" in more or bool(self.ordering())
        if not self.file.startswith(_EXAMPLE) and (has_labels or not table.is_large()):
            table = table.whole()
        columns = table.names
        keywords = self._library_keywords(groups, more, columns)
        if has_labels:
            table.reserve([*keywords.get("cluster", ()), *self.ordering().values()])
        given = (table, self._response(columns)) if self.formula is None else (self.formula, table)
        try:
            result = function(*given, **keywords)
        except Interrupted as stop:
            self.store(stop.selection)
            interrupted(stop.selection)
            raise
        self.store(result)
        if self._notes_apart:
            _show_notes(result)
        return result

    def _library_keywords(
        self, groups: Sequence[OptionGroup], more: Mapping[str, Any], columns: list[str]
    ) -> dict[str, Any]:
        """The options as the library takes them, with their lists of names split.

        They come from this group, the other `groups` and the command's own keywords, `more`.
        `columns` has the table's names, which are kept whole even if they hold a comma.
        """
        keywords = {
            name: value for group in (self, *groups) for name, value in group.keywords().items()
        }
        for name in (*_NOT_KEYWORDS, *_READING):
            keywords.pop(name, None)
        keywords.update(more)
        for name in keywords.keys() & {"include", "exclude", "factors", "cluster"}:
            keywords[name] = _all_names(keywords[name], columns)
        if "ar1" in keywords:
            keywords["ar1"] = number_or_name(keywords["ar1"])
            keywords.update(self.ordering())
        if "conflicts" in keywords:
            keywords["conflicts"] = [split_names(text, columns) for text in keywords["conflicts"]]
        if "groups" in keywords:
            keywords["groups"] = _groups(keywords["groups"], columns)
        return keywords

    def store(self, result: Any) -> None:
        """Save the result, if --save asks for that.

        A refusal waits in `close` until the result is printed, since the search may have been long.
        """
        if self.save is None:
            return
        from gpusel.store.archive import save

        try:
            save(result, self.save, self.save_rows, self.meaning_of_cells())
        except InputError as refusal:
            self._unsaved = refusal

    def close(self) -> None:
        """Raise the refusal to save, if there was one, now that the result has been printed."""
        if self._unsaved is not None:
            raise self._unsaved

    def _response(self, columns: list[str]) -> str | list[str]:
        """The name or names that --response gives, or else an example's usual response."""
        if self.response is not None:
            names = _all_names(self.response, columns)
            return names[0] if len(names) == 1 else names
        if self.file.startswith(_EXAMPLE):
            from gpusel.inputs.examples import RESPONSES

            return RESPONSES[self.file.removeprefix(_EXAMPLE)]
        raise InputError(
            "Say what to explain, with --response NAME or --formula 'y ~ a + b'. "
            f"The columns are {listed(columns)}."
        )


def _show_notes(result: Any) -> None:
    """Write to standard error what a result's printout would say of its data."""
    notes = [*result.data_notes, *getattr(result, "cautions", ())]
    if getattr(result, "origins", None):
        notes.append(result.origin_note)
    for note in notes:
        echo(f"Note: {note}", err=True)


def split_names(text: str, columns: Collection[str]) -> list[str]:
    """Split at commas, except in a column's name, in backticks, or in a call like `ns(x, 3)`."""
    if text in columns:
        return [text]
    names = [""]
    depth = 0  # of brackets
    for piece in re.findall(r"`[^`]*`|.", text, re.DOTALL):
        if piece == "(":
            depth += 1
        elif piece == ")":
            depth -= 1
        if piece == "," and depth == 0:
            names.append("")
        else:
            names[-1] += piece
    return [name.strip() for name in names if name.strip()]


def _all_names(texts: list[str], columns: Collection[str]) -> list[str]:
    """The names in the `texts` of a repeated option, each once, as `split_names` finds them."""
    return list(dict.fromkeys(name for text in texts for name in split_names(text, columns)))


def _groups(texts: list[str], columns: Collection[str]) -> list[list[str]] | dict[str, list[str]]:
    """The keyword `groups`, from the texts of --groups, such as "a,b" or "size=a,b".

    If any group has a name, the result is a dict, in which a nameless one is called "a+b".
    `columns` has the table's names, which are kept whole even if they hold a comma.
    """
    matches = [re.fullmatch(r"(?:([^=,(`]+)=)?(.*)", text, re.DOTALL) for text in texts]
    groups = [(match[1], split_names(match[2], columns)) for match in matches if match]
    if not any(name for name, _ in groups):
        return [members for _, members in groups]
    named = {name or "+".join(members): members for name, members in groups}
    if len(named) < len(groups):
        raise InputError("Two of the --groups have the same name. Give each its own.")
    return named
