"""`gpusel average`."""

from typing import Annotated, Any

from typer import Option

import gpusel
from gpusel.cli.data import DataOptions, split_names
from gpusel.cli.options import Candidates, FamilyOptions, Machine, Progress, number_or_name, option
from gpusel.cli.output import Output, TermsPlot, about, attributes
from gpusel.errors import InputError


def average(
    data: DataOptions,
    family: FamilyOptions,
    candidates: Candidates,
    machine: Machine,
    output: Output,
    plot: TermsPlot,
    criterion: Annotated[
        str,
        option("NAME", "aic, aicc, bic, bicc, ebic, ebicc, a number, or g for Zellner's prior."),
    ] = "auto",
    within: Annotated[
        float | None, option("X", "Average only the models within this much of the winner.")
    ] = None,
    g: Annotated[float | None, option("X", "Zellner's g; by default max(n, p^2).", "--g")] = None,
    model_prior: Annotated[
        str,
        option("PRIOR", "uniform, beta-binomial, one probability for all terms, or A=0.9,B=0.1."),
    ] = "uniform",
    method: Annotated[
        str, option("auto|exact|sample", "auto enumerates if that takes a few seconds.")
    ] = "auto",
    tolerance: Annotated[
        float, option("X", "Sample until the Monte Carlo errors are below this.")
    ] = 0.0015,
    seed: Annotated[int, option("N", "The seed of the sampler.")] = 0,
    time_limit: Annotated[
        float | None, option("SECONDS", "Stop sampling then; by default after 60.")
    ] = None,
    progress: Progress = None,
    tests: Annotated[
        bool, Option("--tests", help="Give the coefficients' tests and confidence limits.")
    ] = False,
) -> None:
    """Average all the models, with standard errors. Too many of them are sampled.

    Examples:
      gpusel average example:mtcars --criterion aicc --plot inclusion.png
      gpusel average growth.csv --response y --criterion g --model-prior beta-binomial
      gpusel average example:birthwt --family binomial --criterion aicc --within 6 --tests
    """
    settings: dict[str, Any] = {"criterion": number_or_name(criterion), "g": g, "method": method}
    settings |= {"model_prior": _model_prior(model_prior), "tolerance": tolerance, "seed": seed}
    settings |= {"within": within, "time_limit": time_limit, "progress": progress}
    mean = data.apply(gpusel.average, family, candidates, machine, **settings)
    if tests:
        _write_tests(output, mean)
    else:
        write_average(output, mean, status=mean.status)
    plot.draw(mean)


def _model_prior(text: str) -> Any:
    """--model-prior as the library takes it: a name, a number, or a dict from "A=0.9,B=0.1"."""
    if "=" not in text:
        return number_or_name(text)
    pairs = [entry.rpartition("=") for entry in split_names(text, ())]
    if not all(name and isinstance(number_or_name(value), float) for name, _, value in pairs):
        raise InputError(f"--model-prior takes NAME=PROBABILITY for each term, not {text!r}.")
    return {name.strip().strip("`"): float(value) for name, _, value in pairs}


def _write_tests(output: Output, mean: Any) -> None:
    """Write the tests and limits of an average's full and conditional estimates."""

    def table() -> Any:
        import pandas as pd

        both = {"full": mean.tests(), "conditional": mean.tests(conditional=True)}
        return pd.concat(both, names=["average", "term"])

    output.write(text=mean.summary, table=table, record=table)


def write_average(output: Output, mean: Any, **more: Any) -> None:
    """Write the Average `mean`. Its JSON gets the entries `more` too."""

    def record() -> dict[str, Any]:
        values = attributes(mean, "criterion", "g", "inclusion", "mc_error", "coef", "n_models")
        return {**values, **about(mean.selection), **more, "table": mean.shown.rename_axis("term")}

    output.write(text=lambda: mean, table=lambda: mean.table.rename_axis("term"), record=record)
