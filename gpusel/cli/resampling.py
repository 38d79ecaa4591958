"""`gpusel cross-validate` and `gpusel stability`."""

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
    Sigma2,
    number_or_name,
    option,
)
from gpusel.cli.output import Output, Plot, TermsPlot, about
from gpusel.errors import InputError

Seed = Annotated[int, option("N", "The seed that draws the rows.")]


def cross_validate(
    data: DataOptions,
    family: FamilyOptions,
    candidates: Candidates,
    limits: LimitOptions,
    machine: Machine,
    output: Output,
    plot: Plot,
    folds: Annotated[
        str, option("N|NAME", "How many folds, or the column that names them.")
    ] = "10",
    seed: Seed = 0,
    forward: Annotated[
        bool,
        Option(
            "--forward", help="For rows in the order of time: predict each run from those before."
        ),
    ] = False,
    predictions: Annotated[
        bool, Option("--predictions", help="Give each row's held-out prediction at each size.")
    ] = False,
    criteria: Annotated[
        bool, Option("--criteria", help="Give the error of each criterion, not of each size.")
    ] = False,
) -> None:
    """Estimate the prediction error of the search at each size.

    --plot-kind is error, or observed for the response against its held-out predictions.

    Examples:
      gpusel cross-validate example:mtcars --plot error.png
      gpusel cross-validate trials.csv --response yield --folds site
    """
    if criteria and predictions:
        raise InputError("Give --criteria or --predictions, not both.")
    settings: dict[str, Any] = {"folds": int(folds) if folds.isdecimal() else folds, "seed": seed}
    settings["forward"] = forward
    found = data.apply(gpusel.cross_validate, family, candidates, limits, machine, **settings)
    if predictions:
        table = found.predictions.add_prefix("size_").rename_axis(index="row", columns=None)
        table.insert(0, "fold", found.folds.to_numpy())
        table.insert(1, "observed", found.observed.to_numpy())
        output.write_table(table)
    elif criteria:
        note = "Each criterion chooses its own model in every fold."
        output.write_table(gpusel.ReportTable.of(found.criteria, found.title, [note]))
    else:
        _write(output, found, "size_min", "size_1se", "table", "criteria")
    plot.draw(found)


def stability(
    data: DataOptions,
    family: FamilyOptions,
    candidates: Candidates,
    limits: LimitOptions,
    machine: Machine,
    output: Output,
    plot: TermsPlot,
    criterion: Criterion = "auto",
    resamples: Annotated[int, option("N", "How many times to draw rows and search them.")] = 500,
    fraction: Annotated[
        float | None, option("X", "The share of the rows drawn: 0.63, or 1 with --bootstrap.")
    ] = None,
    bootstrap: Annotated[bool, Option("--bootstrap", help="Draw with replacement.")] = False,
    seed: Seed = 0,
    sigma2: Sigma2 = None,
) -> None:
    """Count how often each term is chosen when the rows change.

    Examples:
      gpusel stability example:swiss --plot inclusion.png
      gpusel stability sales.csv --response sales --criterion aic --resamples 200
    """
    settings: dict[str, Any] = {"criterion": number_or_name(criterion), "sigma2": sigma2}
    settings |= {"resamples": resamples, "fraction": fraction, "bootstrap": bootstrap, "seed": seed}
    found = data.apply(gpusel.stability, family, candidates, limits, machine, **settings)
    _write(output, found, "criterion", "resamples", "n_failed", "inclusion", "models")
    plot.draw(found)


def _write(output: Output, found: Any, *names: str) -> None:
    """Write a cross-validation or a stability, whose JSON has the attributes `names`."""
    output.write(text=lambda: found, table=lambda: found.table, record=lambda: about(found, *names))
