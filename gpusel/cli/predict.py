"""`gpusel predict`."""

import json
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from numbers import Real
from typing import Annotated, Any

from typer import Argument, Option

import gpusel
from gpusel.cli.data import Input, split_names
from gpusel.cli.options import OptionGroup, number_or_name, option
from gpusel.cli.output import MARKUP, OutputTarget, plain, to_csv
from gpusel.errors import InputError, listed
from gpusel.pieces import large_room, piece_length


class RowFormat(StrEnum):
    csv = "csv"
    json = "json"


@dataclass
class RowOutput(OutputTarget):
    """The output of predictions, which is CSV or JSON and is written piece by piece."""

    format: Annotated[
        RowFormat | None,
        Option(case_sensitive=False, help="By default CSV, or JSON if --output ends in .json."),
    ] = None  # type: ignore[assignment]

    def check(self, values: Mapping[str, Any]) -> None:
        """Refuse also a name for --output that asks for LaTeX, Markdown or HTML."""
        super().check(values)
        if self.chosen_format() in MARKUP:
            raise InputError(
                "Predictions are written as CSV or JSON. End --output in one of those."
            )

    def write_all(self, tables: Iterator[Any]) -> None:
        """Write the tables as one CSV table or one JSON list, each as soon as it comes."""
        with self.stream() as write:
            if self.chosen_format() != RowFormat.json:
                for number, table in enumerate(tables):
                    write(to_csv(table, header=number == 0))
                return
            start = "[\n"
            for rows in filter(None, map(plain, tables)):
                write(start + ",\n".join(json.dumps(row, ensure_ascii=False) for row in rows))
                start = ",\n"
            write("[]\n" if start == "[\n" else "\n]\n")


@dataclass
class ModelChoice(OptionGroup):
    """Which of a result's models predicts."""

    size: Annotated[
        int | None, option("N", "After subsets, all or cross-validate: the model of this size.")
    ] = None
    criterion: Annotated[
        str | None, option("NAME", "After subsets or all: this criterion's winner.")
    ] = None
    problem: Annotated[
        list[str] | None,
        option("KEY", "After batch: the problem. Repeat it for each part of a key."),
    ] = None

    def model_of(self, result: Any) -> Any:
        """The model of a saved result that is to predict. An option that is not used is refused."""
        unused = self.keywords()
        if hasattr(result, "failed"):  # a batch
            result = _problem(result, unused.pop("problem", []))
        if hasattr(result, "model") and "size" in unused:
            result = result.model(unused.pop("size"))
        elif hasattr(result, "best"):  # a selection
            criterion = unused.pop("criterion", None)
            result = result.best(criterion and number_or_name(criterion))
        elif hasattr(result, "model"):  # a cross-validation, which has chosen a size
            result = result.model()
        if not hasattr(result, "predict"):
            raise InputError(f"MODEL holds a {type(result).__name__}, which predicts nothing.")
        if unused:
            raise InputError(f"--{min(unused)} has no use here: the model is settled without it.")
        return result


def predict(
    model: Annotated[
        str, Argument(metavar="MODEL", help="A file that another command's --save wrote.")
    ],
    data: Input,
    choice: ModelChoice,
    output: RowOutput,
    interval: Annotated[
        str | None, option("confidence|prediction", "Add the lower and upper limits.")
    ] = None,
    level: Annotated[float | None, option("X", "The interval's level; by default 0.95.")] = None,
    keep: Annotated[list[str] | None, option("A,B", "Columns to copy, such as an id.")] = None,
    weights: Annotated[
        str | None, option("NAME|X", "For a prediction interval: a column, or one weight for all.")
    ] = None,
    offset: Annotated[
        str | None, option("NAME", "The offset's column, if the fit did not name one.")
    ] = None,
    unseen: Annotated[
        str | None, option("average|nan", "What a new level gets; by default it is an error.")
    ] = None,
    scale: Annotated[
        str | None,
        option("response|link", "After --family: link gives log-odds, or logarithms of the means."),
    ] = None,
) -> None:
    """Predict each row of a file from a saved result. A large file is streamed.

    The model remembers the --na-values, --date-format and --no-value-labels of its own data.

    Examples:
      gpusel predict price.gpusel test.csv
      gpusel predict price.gpusel test.csv --interval prediction --keep id -o prices.csv
    """
    import pandas as pd

    from gpusel.store.archive import saved_reading

    if level is not None and interval is None:
        raise InputError("--level needs --interval.")
    if weights is not None and interval != "prediction":
        raise InputError("--weights needs --interval prediction.")
    fit = choice.model_of(gpusel.load(model))
    if interval is not None and isinstance(fit, Mapping):
        raise InputError("--interval is for one response, and this ridge regression has several.")
    given = {"interval": interval, "level": level, "weights": weights, "offset": offset}
    if scale is not None and not hasattr(fit, "family"):
        raise InputError("--scale is for a model that was fitted with --family.")
    given |= {"unseen": unseen, "scale": scale}
    keywords: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    data.adopt(saved_reading(model))
    table = data.open()
    if weights is not None and weights not in table.names:
        keywords["weights"] = number_or_name(weights)
    kept = [name for text in keep or () for name in split_names(text, table.names)]
    width = len(getattr(fit, "selection", fit).design.terms.column_names) + 1
    height = piece_length(2 * width, large_room())  # the coded columns, and a standardised copy
    pieces = table.new_rows(height) if hasattr(table, "new_rows") else [table]
    blank_rows = 0

    def predicted(rows: Any) -> Any:
        """The output for one piece of the file. The rows that get no prediction are counted."""
        nonlocal blank_rows
        copies = rows.copied(kept)
        values = pd.DataFrame(fit.predict(rows, **keywords))
        blank_rows += int(values.isna().all(axis=1).sum())
        return _side_by_side(copies, values)

    output.write_all(map(predicted, pieces))
    if blank_rows:
        warnings.warn(
            f"{blank_rows:,} row(s) have no prediction. A row needs a usable value in each column "
            "of the model.",
            stacklevel=1,
        )


def _problem(batch: Any, parts: list[str]) -> Any:
    """The result of the batch's problem whose key has the `parts` that --problem gave."""
    from gpusel.inputs.frames.table import label_of, level_value

    def matches(text: str, label: Any) -> bool:
        """Compare by text, and a number by its value too, since a file's 1.0 is read as 1."""
        name = label_of(label)
        value = level_value(name) if isinstance(label, Real) else None
        return text == name or (value is not None and level_value(text) == value)

    keys = {key: key if isinstance(key, tuple) else (key,) for key in batch}
    for key, labels in keys.items():
        if len(labels) == len(parts) and all(map(matches, parts, labels)):
            return batch[key]
    known = listed(" ".join(map(label_of, labels)) for labels in keys.values())
    raise InputError(f"MODEL holds a batch. Choose by --problem KEY, one of {known}.")


def _side_by_side(copies: Any, values: Any) -> Any:
    """One frame of some rows' labels, the `copies` that --keep asked for, and their predictions.

    Labels that only count the rows are left out.
    """
    import pandas as pd

    in_both = copies.columns.intersection(values.columns)
    if len(in_both):
        raise InputError(f"--keep would give the output two columns named {in_both[0]!r}.")
    copies = copies.reset_index(drop=isinstance(copies.index, pd.RangeIndex))
    return pd.concat([copies, values.reset_index(drop=True)], axis=1)
