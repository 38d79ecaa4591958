"""`gpusel fit`, and what it shares with `gpusel best`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

import gpusel
from gpusel.cli.data import Data
from gpusel.cli.options import Machine, OptionGroup, option
from gpusel.cli.output import Output, Plot, about, attributes

Anova = Annotated[bool, Option("--anova", help="Give a test of each whole term.")]
Centred = Annotated[
    bool, Option("--centred", help="Give the coefficients about a round origin in the data.")
]


@dataclass
class RobustErrors(OptionGroup):
    robust: Annotated[str | None, option("HC0..HC3", "Give robust standard errors.")] = None
    cluster: Annotated[
        list[str] | None, option("NAME", "The column of their clusters. Repeat it for two ways.")
    ] = None
    lags: Annotated[int | None, option("N", "Or Newey and West's, to this lag.")] = None

    @property
    def are_asked(self) -> bool:
        return bool(self.keywords())

    def apply(
        self, data: Data, function: Callable[..., Any], *groups: OptionGroup, **settings: Any
    ) -> Any:
        """As `Data.apply`, for a function whose fit is to get these errors before it is saved."""

        def with_errors(
            *given: Any, cluster: list[str] | None = None, lags: int | None = None, **keywords: Any
        ) -> Any:
            fitted = function(*given, **keywords)
            if not self.are_asked:
                return fitted
            clusters = cluster[0] if cluster and len(cluster) == 1 else cluster
            ordering = {} if lags is None else data.ordering()
            return fitted.robust(self.robust, cluster=clusters, lags=lags, **ordering)

        # With these, `Data.apply` reads the table whole, and keeps their columns from the dot.
        labels = {name: value for name, value in self.keywords().items() if name != "robust"}
        return data.apply(with_errors, *groups, **settings, **labels)


def fit(
    data: Data,
    machine: Machine,
    output: Output,
    plot: Plot,
    errors: RobustErrors,
    anova: Anova = False,
    centred: Centred = False,
) -> None:
    """Fit a given model, without a search.

    --plot-kind is residuals, qq, scale_location, leverage or observed.

    Examples:
      gpusel fit example:mtcars --formula 'mpg ~ wt * hp' --output model.tex
      gpusel fit example:mtcars --formula 'mpg ~ wt + factor(cyl)' --anova --robust HC3
    """

    def fit_given(*given: Any, **keywords: Any) -> Any:
        fitted = gpusel.fit(*given, **keywords)
        return fitted.centred() if centred else fitted

    fitted = errors.apply(data, fit_given, machine)
    write_fit(output, fitted, anova)
    plot.draw(fitted)


def write_fit(output: Output, fitted: Any, anova: bool = False) -> None:
    if anova:
        output.write_table(fitted.anova())
        return

    def table() -> Any:
        return fitted.table.rename_axis("term")

    def record() -> dict[str, Any]:
        statistics = ["size", "rss", *fitted.selection.problem.scale.columns, "ebicc"]
        return {
            **attributes(fitted, "terms", "coef", "formula", "criterion"),
            **about(fitted.selection, "aliased"),
            "status": fitted.status,
            **attributes(fitted, *statistics, "exact", "ar1", "origins"),
            "durbin_watson": fitted.cheap_durbin_watson,
            "robust": fitted.sandwich and fitted.sandwich.name,
            "table": table(),
        }

    output.write(text=fitted.summary, table=table, record=record)
