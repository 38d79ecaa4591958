"""`gpusel ridge`."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any

from typer import Option

import gpusel
from gpusel.cli.data import DataOptions
from gpusel.cli.options import Machine, OptionGroup, number_or_name, option
from gpusel.cli.output import Output, Plot, attributes
from gpusel.errors import InputError

_IN_JSON = (
    *("response", "k", "rule", "at_boundary", "coef", "n", "n_dropped", "rank", "df"),
    *("rss", "r2", "gcv", "sigma2", "variance", "bias2", "mse", "equivalents", "ar1"),
)


class Show(StrEnum):
    """What --show prints: the fit, or its table of this name."""

    fit = "fit"
    rules = "rules"
    path = "path"
    iterates = "iterates"
    canonical = "canonical"


@dataclass
class Shrinkage(OptionGroup):
    """The penalty, and the parameters of its rules."""

    k: Annotated[
        str,
        option(
            "X|RULE",
            "A number, or auto, hoerl_kennard, hoerl_kennard_improved, hkb, lawless_wang, "
            "double_h, mcdonald_galarneau, vif, trace, l_curve, gcv, loocv, reml, reml_smooth "
            "or kfold.",
            "--k",
        ),
    ] = "auto"
    scale: Annotated[bool, Option(help="Penalise the columns scaled to unit length.")] = True
    grid: Annotated[list[str] | None, option("K1,K2", "The values of k in the path and plots.")] = (
        None
    )
    vif_limit: Annotated[float, option("X", "The largest VIF that the rule vif allows.")] = 10.0
    A: Annotated[list[str] | None, option("A1,A2", "The diagonal of A in double_h.", "--A")] = None
    h1: Annotated[float | None, option("X", "h1 in double_h; by default the rank.")] = None
    h2: Annotated[float, option("X", "h2 in double_h.")] = 1.0
    folds: Annotated[
        str, option("N|NAME", "How many folds in kfold, or the column that names them.")
    ] = "10"
    seed: Annotated[int, option("N", "The seed that deals the rows into folds.")] = 0

    def keywords(self) -> dict[str, Any]:
        """As in any group, with the options' texts turned into numbers where they hold them."""
        keywords = {**super().keywords(), "k": number_or_name(self.k)}
        for name in keywords.keys() & {"grid", "A"}:
            texts = ",".join(keywords[name]).split(",")
            keywords[name] = [number_or_name(text) for text in texts]
        if "folds" in keywords and self.folds.isdecimal():
            keywords["folds"] = int(self.folds)
        return keywords


@dataclass
class Unpenalised(OptionGroup):
    """--include, which has another meaning in ridge regression than in a search."""

    include: Annotated[list[str] | None, option("A,B", "Terms that are not penalised.")] = None


def ridge(
    data: DataOptions,
    unpenalised: Unpenalised,
    shrinkage: Shrinkage,
    machine: Machine,
    output: Output,
    plot: Plot,
    show: Annotated[Show, Option(help="The fit, or one of its tables.")] = Show.fit,
) -> None:
    """Fit a ridge regression, with every rule's k side by side.

    --plot-kind is trace, vif, gcv, loocv, l_curve, mse, residuals, observed or coefficients.

    Examples:
      gpusel ridge example:longley --k hoerl_kennard_improved --plot trace.png
      gpusel ridge spectra.csv --response octane --show path --format csv
    """
    fit = data.apply(gpusel.ridge, unpenalised, shrinkage, machine)
    if not isinstance(fit, gpusel.RidgeFit):
        if show != Show.fit or plot.plot is not None:
            raise InputError("--show and --plot are for one response. Give --response one name.")
        _write_several(output, fit)
    elif show == Show.fit:
        _write_fit(output, fit)
    else:
        output.write_table(getattr(fit, show))
    plot.draw(fit)


def _write_fit(output: Output, fit: Any) -> None:
    """Write the ridge fit of one response."""

    def table() -> Any:
        return fit.table.rename_axis("term")

    def record() -> dict[str, Any]:
        return {**attributes(fit, *_IN_JSON), "table": table(), "rules": fit.rules}

    output.write(text=fit.summary, table=table, record=record)


def _write_several(output: Output, fits: Any) -> None:
    """Write the ridge fits of several responses, with a row or a record for each."""
    import pandas as pd

    output.write(
        text=fits.summary,
        table=lambda: pd.concat([fits.table, fits.coef.T], axis=1),
        record=lambda: [attributes(fit, *_IN_JSON) for fit in fits.values()],
    )
