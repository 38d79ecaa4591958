"""`gpusel all`."""

from dataclasses import replace
from typing import Annotated, Any

from typer import Option

import gpusel
from gpusel.cli.data import Data
from gpusel.cli.options import Candidates, Machine, Sigma2, number_or_name, option
from gpusel.cli.output import Output, Plot
from gpusel.cli.search import write_selection
from gpusel.errors import InputError


def all_(
    data: Data,
    candidates: Candidates,
    machine: Machine,
    output: Output,
    plot: Plot,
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
    sigma2: Sigma2 = None,
    time_limit: Annotated[
        float | None, option("SECONDS", "Stop then, and give the models fitted so far.")
    ] = None,
    progress: Annotated[
        bool | None, Option(help="Show progress; by default on a terminal.", show_default=False)
    ] = None,
) -> None:
    """Fit all possible regressions, or average them.

    Examples:
      gpusel all example:hald --press --format csv
      gpusel all example:mtcars --average bic --plot inclusion.png
    """
    if average is not None and spread is not None:
        raise InputError("Give --average or --spread, not both.")
    settings: dict[str, Any] = {"nbest": nbest, "press": press, "sigma2": sigma2}
    settings |= {"time_limit": time_limit, "progress": progress}
    source = data if average is None else replace(data, save=None)  # the average is saved below
    try:
        every = source.apply(gpusel.all_subsets, candidates, machine, **settings)
    except gpusel.Interrupted as stop:
        write_selection(stop.selection, output)
        raise
    if average is not None:
        client = machine.keywords().get("client")
        mean = every.average(number_or_name(average), client=client, progress=progress)
        data.store(mean)
        _write_average(mean, output)
        plot.draw(mean)
        return
    if spread is not None:
        _write_spread(every, number_or_name(spread), output)
    else:
        write_selection(every, output)
    plot.draw(every)


def _about(every: Any) -> dict[str, Any]:
    return {name: getattr(every, name) for name in ("status", "n", "n_dropped", "n_models")}


def _write_average(mean: Any, output: Output) -> None:
    values = {name: getattr(mean, name) for name in ("criterion", "inclusion", "coef")}
    output.write(
        text=lambda: mean,
        table=lambda: mean.table.rename_axis("term"),
        record=lambda: {**values, **_about(mean.selection)},
    )


def _write_spread(every: Any, criterion: float | str, output: Output) -> None:
    from gpusel.results.printing import Report, frame_table

    table = every.spread(criterion)
    output.write(
        text=lambda: Report.of([frame_table(table, index=False, most=len(table))]),
        table=lambda: table,
        record=lambda: {"criterion": criterion, **_about(every), "spread": table},
    )
