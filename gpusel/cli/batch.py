"""`gpusel batch`."""

import warnings
from enum import StrEnum
from functools import partial
from typing import Annotated, Any

from typer import Option

import gpusel
from gpusel.cli.data import DataOptions
from gpusel.cli.options import (
    Candidates,
    Criterion,
    FamilyOptions,
    LimitOptions,
    Machine,
    Nbest,
    Sigma2,
    number_or_name,
    option,
)
from gpusel.cli.output import Output
from gpusel.cli.ridge import Shrinkage
from gpusel.errors import InputError


class Analysis(StrEnum):
    """What --fit does for each problem."""

    best = "best"
    subsets = "subsets"
    ridge = "ridge"


def batch(
    data: DataOptions,
    family: FamilyOptions,
    candidates: Candidates,
    limits: LimitOptions,
    shrinkage: Shrinkage,
    machine: Machine,
    output: Output,
    by: Annotated[
        list[str] | None,
        option("NAME", "A problem for each value of this column. Repeat it for several columns."),
    ] = None,
    fit: Annotated[Analysis, Option(help="What to do for each problem.")] = Analysis.best,
    criterion: Criterion = "auto",
    nbest: Nbest = 1,
    within: Annotated[
        float | None, option("X", "List every model within this much of a winner's criterion.")
    ] = None,
    sigma2: Sigma2 = None,
) -> None:
    """Solve a problem for each response, or for each group of rows.

    Give --response several names, or --by a column, or both.

    Examples:
      gpusel batch example:mtcars --formula 'mpg ~ wt + hp + qsec' --by am
      gpusel batch assays.csv --response zinc,lead,copper --fit ridge --format csv
    """
    of_search = {"criterion": number_or_name(criterion), "nbest": nbest, "sigma2": sigma2}
    of_ridge = {name: value for name, value in shrinkage.keywords().items() if value != "auto"}
    labels = by[0] if by and len(by) == 1 else by or None
    has_several_models = fit == Analysis.subsets or nbest > 1 or within is not None
    write = partial(_write, output, has_several_models)
    if within is not None:
        if fit != Analysis.best:
            _refuse(["within"], fit)
        of_search["within"] = within
    if fit == Analysis.ridge:
        usual = {"criterion": "auto", "nbest": 1, "sigma2": None}
        changed = [name for name, value in of_search.items() if value != usual[name]]
        rules = [name for name in candidates.keywords() if name != "include"]
        _refuse([*changed, *rules, *limits.keywords(), *family.keywords()], fit)
        found: Any = data.apply(gpusel.batch.ridge, candidates, shrinkage, machine, by=labels)
    else:
        _refuse([name for name in of_ridge if name != "k" or fit == Analysis.best], fit)
        function = gpusel.batch.best_model if fit == Analysis.best else gpusel.batch.best_subsets
        settings: dict[str, Any] = {"by": labels, **of_search, **of_ridge}
        found = data.apply(
            function, family, candidates, limits, machine, interrupted=write, **settings
        )
    write(found)
    if len(found.failed) == len(found):
        # `failed` has the reasons as plain text, which would keep Python's spelling.
        raise InputError("No problem has a fit. " + found._reasons[0])
    if len(found.failed):
        warnings.warn(f"{len(found.failed)} of {len(found)} problems have no fit.", stacklevel=1)


def _refuse(names: list[str], fit: Analysis) -> None:
    """Refuse the first of these options, which were given but have no use with this --fit."""
    if names:
        raise InputError(f"--{names[0].replace('_', '-')} does not go with --fit {fit}.")


def _write(output: Output, every_model: bool, found: Any) -> None:
    """Write the batch `found`, with a row for each problem or, with `every_model`, each model."""
    import pandas as pd

    def table() -> Any:
        """The CSV: each problem's coefficients, or with `every_model` all its models."""
        about = found.table
        if not every_model:
            return pd.concat([about, found.coef.add_prefix("coef(").add_suffix(")")], axis=1)
        return about[["status", "n", "n_dropped", "reason"]].join(found.models, how="left")

    def record() -> list[dict[str, Any]]:
        """The JSON: an entry for each problem, with its coefficients and any list of models."""
        rows = found.table.to_dict("records")
        coefs = found.coef.to_dict("records")
        records = {
            key: {"problem": key, **row, "coef": coef}
            for key, row, coef in zip(found, rows, coefs, strict=True)
        }
        if every_model:
            models = found.models
            for entry in records.values():
                entry["models"] = []
            for key, model in zip(models.index, models.to_dict("records"), strict=True):
                records[key]["models"].append(model)
        return list(records.values())

    output.write(text=lambda: found, table=table, record=record)
