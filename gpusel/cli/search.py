"""`gpusel subsets` and `gpusel best`."""

from functools import partial
from typing import Annotated, Any

from typer import Option

import gpusel
from gpusel.cli.average import write_average
from gpusel.cli.data import DataOptions
from gpusel.cli.fit import Anova, Centred, Ratios, RobustErrors, check_ratios, write_fit
from gpusel.cli.options import (
    Candidates,
    Criterion,
    FamilyOptions,
    LimitOptions,
    Machine,
    Nbest,
    Penalty,
    Sigma2,
    number_or_name,
    option,
)
from gpusel.cli.output import Output, Plot, SelectionPlot, about
from gpusel.errors import InputError

Method = Annotated[str, option("NAME", "exact, or the heuristics forward, backward and seqrep.")]
Coefficients = Annotated[
    bool, Option("--coefficients", help="Give each model's coefficients, the best model first.")
]


def subsets(
    data: DataOptions,
    family: FamilyOptions,
    candidates: Candidates,
    limits: LimitOptions,
    machine: Machine,
    output: Output,
    plot: SelectionPlot,
    nbest: Nbest = 1,
    method: Method = "exact",
    sigma2: Sigma2 = None,
    k: Penalty = 0.0,
    coefficients: Coefficients = False,
) -> None:
    """Find the best models of every size.

    --plot-kind is a criterion (auto by default), rss, r2, deviance, or terms for the map
    of the models.

    Examples:
      gpusel subsets example:mtcars --nbest 2 --max-size 4
      gpusel subsets example:swiss --plot cp.png --plot-kind cp
      gpusel subsets sales.csv --formula 'log(sales) ~ . - id' --format csv
    """
    settings: dict[str, Any] = {"nbest": nbest, "method": method, "sigma2": sigma2, "k": k}
    settings["interrupted"] = partial(write_selection, output)
    found = data.apply(gpusel.best_subsets, family, candidates, limits, machine, **settings)
    write_selection(output, found, coefficients)
    plot.draw(found)


def best(
    data: DataOptions,
    family: FamilyOptions,
    candidates: Candidates,
    limits: LimitOptions,
    machine: Machine,
    output: Output,
    plot: Plot,
    errors: RobustErrors,
    criterion: Criterion = "auto",
    sigma2: Sigma2 = None,
    selective: Annotated[
        bool, Option("--selective", help="Give p-values and intervals that allow for the search.")
    ] = False,
    level: Annotated[
        float | None, option("X", "That of --selective or --ratios; by default 0.95.")
    ] = None,
    within: Annotated[
        float | None, option("X", "List every model within this much of the winner's criterion.")
    ] = None,
    average: Annotated[bool, Option("--average", help="Give the average of those.")] = False,
    coefficients: Coefficients = False,
    centred: Centred = False,
    anova: Anova = False,
    ratios: Ratios = False,
) -> None:
    """Find the one best model by a criterion, and fit it.

    --plot-kind is residuals, qq, scale_location, leverage or observed; and for a binomial family,
    roc or calibration.

    Examples:
      gpusel best example:hald
      gpusel best example:swiss --criterion aicc --within 4 --max-vif 2
      gpusel best example:birthwt --family binomial --criterion aic --ratios
      gpusel best cars.xlsx --response mpg --exclude model --criterion aic --format json
    """
    settings: dict[str, Any] = {"criterion": number_or_name(criterion), "sigma2": sigma2}
    settings["interrupted"] = lambda found: write_fit(output, found.best())
    if [errors.are_asked, selective, within is not None].count(True) > 1:
        raise InputError("Give only one of --within, --selective and the robust errors.")
    if level is not None and not (selective or ratios):
        raise InputError("--level needs --selective or --ratios.")
    level = 0.95 if level is None else level
    if anova and (selective or within is not None):
        raise InputError(
            "--anova tests the winner's terms, so it takes no --within or --selective."
        )
    check_ratios(ratios, family, anova or selective or within is not None)
    if coefficients and (within is None or average):
        raise InputError("--coefficients needs --within, without --average.")
    if centred and within is not None and not average:
        raise InputError("--centred is for coefficients, and --within alone lists only models.")
    if average and within is None:
        raise InputError("--average needs --within. gpusel average weighs all the models.")
    if within is not None:
        settings |= {"within": within, "interrupted": partial(write_selection, output)}

    def search(*given: Any, **keywords: Any) -> Any:
        """Find the best model, and make of it the result that is to be saved and shown."""
        fit: Any = gpusel.best_model(*given, **keywords)
        fit = fit.selection.average() if average else fit
        return fit.centred() if centred else fit

    fit = errors.apply(data, search, family, candidates, limits, machine, **settings)
    if average:
        write_average(output, fit)
    elif within is not None:
        write_selection(output, fit.selection, coefficients)
    elif selective:
        effort = {"time_limit": limits.time_limit, "progress": limits.progress}
        client = machine.keywords().get("client")
        table = fit.selective(level, threads=machine.threads, client=client, **effort)
        output.write_table(table.rename_axis("term"))
    else:
        write_fit(output, fit, anova, ratios, level)
    plot.draw(fit)


def write_selection(output: Output, found: Any, coefficients: bool = False) -> None:
    """Write a selection's table of models, or that of their `coefficients`."""
    if coefficients:
        output.write_table(found.coefficients())
        return
    output.write(
        text=lambda: found,
        table=lambda: found.table,
        record=lambda: {**about(found, "aliased"), "models": found.table},
    )
