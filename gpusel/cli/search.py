"""`gpusel subsets` and `gpusel best`."""

from typing import Annotated, Any

import gpusel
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
from gpusel.cli.output import Output, Plot

Method = Annotated[str, option("NAME", "exact, or the heuristics forward and backward.")]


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
    try:
        found = data.apply(gpusel.best_subsets, candidates, limits, machine, **settings)
    except gpusel.Interrupted as stop:
        write_selection(stop.selection, output)
        raise
    write_selection(found, output)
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
) -> None:
    """Find the one best model by a criterion, and fit it.

    --plot-kind is residuals, qq, scale_location, leverage or observed.

    Examples:
      gpusel best example:hald
      gpusel best cars.xlsx --response mpg --exclude model --criterion aic --format json
    """
    settings: dict[str, Any] = {"criterion": number_or_name(criterion), "sigma2": sigma2}
    try:
        fit = data.apply(gpusel.best_model, candidates, limits, machine, **settings)
    except gpusel.Interrupted as stop:
        _write_fit(stop.selection.best(), output)
        raise
    _write_fit(fit, output)
    plot.draw(fit)


def write_selection(found: Any, output: Output) -> None:
    output.write(
        text=lambda: found,
        table=lambda: found.table,
        record=lambda: {**_about(found), "models": found.table},
    )


def _write_fit(fit: Any, output: Output) -> None:
    def record() -> dict[str, Any]:
        from gpusel.criteria import STATISTICS

        return {
            "terms": fit.terms,
            "coef": fit.coef,
            "formula": fit.formula,
            "criterion": fit.criterion,
            **_about(fit.selection),
            **{name: getattr(fit, name) for name in ("size", "rss", *STATISTICS, "ebicc", "exact")},
            "table": table(),
        }

    def table() -> Any:
        return fit.table.rename_axis("term")

    output.write(text=fit.summary, table=table, record=record)


def _about(found: Any) -> dict[str, Any]:
    return {name: getattr(found, name) for name in ("status", "n", "n_dropped", "aliased")}
