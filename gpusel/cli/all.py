"""`gpusel all`."""

from copy import copy
from functools import partial
from typing import Annotated, Any

from typer import Option

import gpusel
from gpusel.cli.average import write_average
from gpusel.cli.data import DataOptions
from gpusel.cli.options import (
    Candidates,
    FamilyOptions,
    Machine,
    Progress,
    Sigma2,
    number_or_name,
    option,
)
from gpusel.cli.output import Output, SelectionPlot, about
from gpusel.cli.search import Coefficients, write_selection
from gpusel.errors import InputError


def all_(
    data: DataOptions,
    family: FamilyOptions,
    candidates: Candidates,
    machine: Machine,
    output: Output,
    plot: SelectionPlot,
    criterion: Annotated[
        str,
        option("NAME", "For delta and weight: cp, aic, aicc, bic, bicc, ebic, ebicc or a number."),
    ] = "auto",
    nbest: Annotated[
        int | None, option("N", "Models to keep of each size: all, or 5 if there are over 2^20.")
    ] = None,
    press: Annotated[bool, Option("--press", help="Add each model's PRESS.")] = False,
    average: Annotated[
        str | None, option("CRITERION", "Give the model average, by aic, bic or the like.")
    ] = None,
    spread: Annotated[
        str | None, option("CRITERION", "Give its least, mean and greatest value by size.")
    ] = None,
    coefficients: Coefficients = False,
    sigma2: Sigma2 = None,
    time_limit: Annotated[
        float | None, option("SECONDS", "Stop then, and give the models fitted so far.")
    ] = None,
    progress: Progress = None,
) -> None:
    """Fit all possible regressions, or average them.

    Examples:
      gpusel all example:hald --criterion aicc --press --format csv
      gpusel all example:mtcars --average bic --plot inclusion.png
    """
    if average is not None and spread is not None:
        raise InputError("Give --average or --spread, not both.")
    if coefficients and (average is not None or spread is not None):
        raise InputError("--coefficients lists the models, so it takes no --average or --spread.")
    source = copy(data)
    if average is not None:
        source.save = None  # the average is saved below
    every = source.apply(
        gpusel.all_subsets,
        family,
        candidates,
        machine,
        interrupted=partial(write_selection, output),
        nbest=nbest,
        press=press,
        sigma2=sigma2,
        criterion=number_or_name(criterion),
        time_limit=time_limit,
        progress=progress,
    )
    if average is not None:
        client = machine.keywords().get("client")
        mean = every.average(number_or_name(average), client=client, progress=progress)
        data.store(mean)
        write_average(output, mean)
        plot.draw(mean)
        return
    if spread is not None:
        _write_spread(output, every, number_or_name(spread))
    else:
        write_selection(output, every, coefficients)
    plot.draw(every)


def _write_spread(output: Output, every: Any, criterion: float | str) -> None:
    """Write the least, mean and greatest value of a criterion at each size.

    `every` is the result of `all_subsets`.
    """
    from gpusel.results.text.printing import Report, frame_table

    table = every.spread(criterion)
    output.write(
        text=lambda: Report.of([frame_table(table, index=False, most=len(table))]),
        table=lambda: table,
        record=lambda: {"criterion": criterion, **about(every, "n_models"), "spread": table},
    )
