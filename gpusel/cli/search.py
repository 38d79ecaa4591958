"""`gpusel subsets` and `gpusel best`."""

from functools import partial
from typing import Annotated, Any

from typer import Option

import gpusel
from gpusel.cli.average import write_average
from gpusel.cli.data import Data
from gpusel.cli.options import (
    Candidates,
    Criterion,
    Limits,
    Machine,
    Nbest,
    Penalty,
    Sigma2,
    number_or_name,
    option,
)
from gpusel.cli.output import Output, Plot, about, attributes
from gpusel.errors import InputError

Method = Annotated[str, option("NAME", "exact, or the heuristics forward, backward and seqrep.")]


def subsets(
    data: Data,
    candidates: Candidates,
    limits: Limits,
    machine: Machine,
    output: Output,
    plot: Plot,
    nbest: Nbest = 1,
    method: Method = "exact",
    sigma2: Sigma2 = None,
    k: Penalty = 0.0,
) -> None:
    """Find the best models of every size.

    --plot-kind is a criterion (auto by default), rss, r2, or terms for the map of the models.

    Examples:
      gpusel subsets example:mtcars --nbest 2 --max-size 4
      gpusel subsets example:swiss --plot cp.png --plot-kind cp
      gpusel subsets sales.csv --formula 'log(sales) ~ . - id' --format csv
    """
    settings: dict[str, Any] = {"nbest": nbest, "method": method, "sigma2": sigma2, "k": k}
    settings["interrupted"] = partial(write_selection, output)
    found = data.apply(gpusel.best_subsets, candidates, limits, machine, **settings)
    write_selection(output, found)
    plot.draw(found)


def best(
    data: Data,
    candidates: Candidates,
    limits: Limits,
    machine: Machine,
    output: Output,
    plot: Plot,
    criterion: Criterion = "auto",
    sigma2: Sigma2 = None,
    robust: Annotated[str | None, option("HC0..HC3", "Give robust standard errors.")] = None,
    cluster: Annotated[
        list[str] | None, option("NAME", "The column of their clusters. Repeat it for two ways.")
    ] = None,
    lags: Annotated[int | None, option("N", "Or Newey and West's, to this lag.")] = None,
    selective: Annotated[
        bool, Option("--selective", help="Give p-values and intervals that allow for the search.")
    ] = False,
    level: Annotated[float | None, option("X", "Those intervals' level; by default 0.95.")] = None,
    within: Annotated[
        float | None, option("X", "List every model within this much of the winner's criterion.")
    ] = None,
    average: Annotated[bool, Option("--average", help="Give the average of those.")] = False,
    centred: Annotated[
        bool, Option("--centred", help="Give the coefficients about a round origin in the data.")
    ] = False,
) -> None:
    """Find the one best model by a criterion, and fit it.

    --plot-kind is residuals, qq, scale_location, leverage or observed.

    Examples:
      gpusel best example:hald
      gpusel best example:swiss --criterion aicc --within 4 --max-vif 2
      gpusel best cars.xlsx --response mpg --exclude model --criterion aic --format json
    """
    settings: dict[str, Any] = {"criterion": number_or_name(criterion), "sigma2": sigma2}
    settings["interrupted"] = lambda found: _write_fit(output, found.best())
    usual = (robust, cluster, lags) == (None, None, None)
    if (not usual) + selective + (within is not None) > 1:
        raise InputError("Give only one of --within, --selective and the robust errors.")
    if level is not None and not selective:
        raise InputError("--level needs --selective.")
    if centred and within is not None and not average:
        raise InputError("--centred is for coefficients, and --within alone lists only models.")
    if average and within is None:
        raise InputError("--average needs --within. gpusel average weighs all the models.")
    if within is not None:
        settings |= {"within": within, "interrupted": partial(write_selection, output)}
    if cluster is not None:
        settings["cluster"] = cluster  # `apply` splits the names, and keeps them from the dot

    if lags is not None:
        settings["lags"] = lags  # so `apply` reads the table whole, and its dates are checked

    def search(
        *given: Any, cluster: list[str] | None = None, lags: int | None = None, **keywords: Any
    ) -> Any:
        fit: Any = gpusel.best_model(*given, **keywords)
        fit = fit.selection.average() if average else fit
        fit = fit.centred() if centred else fit
        if usual:
            return fit
        clusters = cluster[0] if cluster and len(cluster) == 1 else cluster
        ordering = {} if lags is None else data.ordering()
        return fit.robust(robust, cluster=clusters, lags=lags, **ordering)

    fit = data.apply(search, candidates, limits, machine, **settings)
    if average:
        write_average(output, fit)
    elif within is not None:
        write_selection(output, fit.selection)
    elif selective:
        effort = {"time_limit": limits.time_limit, "progress": limits.progress}
        client = machine.keywords().get("client")
        level = 0.95 if level is None else level
        table = fit.selective(level, threads=machine.threads, client=client, **effort)
        output.write_table(table.rename_axis("term"))
    else:
        _write_fit(output, fit)
    plot.draw(fit)


def write_selection(output: Output, found: Any) -> None:
    output.write(
        text=lambda: found,
        table=lambda: found.table,
        record=lambda: {**about(found, "aliased"), "models": found.table},
    )


def _write_fit(output: Output, fit: Any) -> None:
    def table() -> Any:
        return fit.table.rename_axis("term")

    def record() -> dict[str, Any]:

        return {
            **attributes(fit, "terms", "coef", "formula", "criterion"),
            **about(fit.selection, "aliased"),
            **attributes(
                fit,
                "size",
                "rss",
                *fit.selection.problem.scale.columns,
                "ebicc",
                "exact",
                "ar1",
                "origins",
            ),
            "durbin_watson": fit.cheap_durbin_watson,
            "robust": fit.sandwich and fit.sandwich.name,
            "table": table(),
        }

    output.write(text=fit.summary, table=table, record=record)
