"""`gpusel fit`, and what it shares with `gpusel best`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

import gpusel
from gpusel.cli.data import DataOptions
from gpusel.cli.options import FamilyOptions, Machine, OptionGroup, option
from gpusel.cli.output import Output, Plot, about, attributes
from gpusel.errors import InputError

Anova = Annotated[bool, Option("--anova", help="Give a test of each whole term.")]
Ratios = Annotated[
    bool, Option("--ratios", help="With --family: give the odds ratios or the rate ratios.")
]
Centred = Annotated[
    bool, Option("--centred", help="Give the coefficients about a round origin in the data.")
]


@dataclass
class RobustErrors(OptionGroup):
    """The options that give a fit robust standard errors."""

    robust: Annotated[str | None, option("HC0..HC3", "Give robust standard errors.")] = None
    cluster: Annotated[
        list[str] | None, option("NAME", "The column of their clusters. Repeat it for two ways.")
    ] = None
    lags: Annotated[int | None, option("N", "Or Newey and West's, to this lag.")] = None

    @property
    def are_asked(self) -> bool:
        """Whether any of these options was given."""
        return bool(self.keywords())

    def apply(
        self, data: DataOptions, function: Callable[..., Any], *groups: OptionGroup, **settings: Any
    ) -> Any:
        """Call `function` as `data.apply` does, and give its fit the robust errors that were asked.

        The errors are added within that call, so that --save stores them with the fit.
        """

        def with_errors(
            *given: Any, cluster: list[str] | None = None, lags: int | None = None, **keywords: Any
        ) -> Any:
            """Fit, and then add the errors. `data.apply` has split the names of the clusters."""
            fitted = function(*given, **keywords)
            if not self.are_asked:
                return fitted
            clusters = cluster[0] if cluster and len(cluster) == 1 else cluster
            ordering = {} if lags is None else data.ordering()
            return fitted.robust(self.robust, cluster=clusters, lags=lags, **ordering)

        # With these, `data.apply` reads the table whole, and makes no candidate of a cluster.
        labels = {name: value for name, value in self.keywords().items() if name != "robust"}
        return data.apply(with_errors, *groups, **settings, **labels)


def fit(
    data: DataOptions,
    family: FamilyOptions,
    machine: Machine,
    output: Output,
    plot: Plot,
    errors: RobustErrors,
    anova: Anova = False,
    ratios: Ratios = False,
    level: Annotated[float | None, option("X", "That of --ratios; by default 0.95.")] = None,
    centred: Centred = False,
) -> None:
    """Fit a given model, without a search.

    --plot-kind is residuals, qq, scale_location, leverage or observed; and for a binomial family,
    roc or calibration.

    Examples:
      gpusel fit example:mtcars --formula 'mpg ~ wt * hp' --output model.tex
      gpusel fit example:mtcars --formula 'mpg ~ wt + factor(cyl)' --anova --robust HC3
    """
    check_ratios(ratios, family, anova)
    if level is not None and not ratios:
        raise InputError("--level needs --ratios.")

    def fit_given(*given: Any, **keywords: Any) -> Any:
        """Fit the model, and with --centred restate it about round origins before it is saved."""
        fitted = gpusel.fit(*given, **keywords)
        return fitted.centred() if centred else fitted

    fitted = errors.apply(data, fit_given, family, machine)
    write_fit(output, fitted, anova, ratios, 0.95 if level is None else level)
    plot.draw(fitted)


def check_ratios(ratios: bool, family: FamilyOptions, has_other_table: bool) -> None:
    """Refuse --ratios for least squares, or beside an option that asks for another table."""
    if ratios and family.family == "gaussian":
        raise InputError("--ratios needs a --family, such as binomial or poisson.")
    if ratios and has_other_table:
        raise InputError("--ratios is one model's table, so ask for no other table with it.")


def write_fit(
    output: Output, fitted: Any, anova: bool = False, ratios: bool = False, level: float = 0.95
) -> None:
    """Write a fit's summary, or in its place the tests of its terms or its ratios.

    `level` is that of the ratios' confidence limits.
    """
    if anova or ratios:
        output.write_table(fitted.anova() if anova else fitted.ratios(level))
        return

    def table() -> Any:
        return fitted.table.rename_axis("term")

    def record() -> dict[str, Any]:
        """The JSON: the model, its measures of fit, and its table of coefficients."""
        scale = fitted.selection.problem.scale
        return {
            **attributes(fitted, "terms", "coef", "formula", "criterion"),
            **about(fitted.selection, "aliased"),
            "status": fitted.status,
            **attributes(fitted, "size", scale.loss_name, *scale.columns, "ebicc"),
            **_particulars(fitted),
            "robust": fitted.sandwich and fitted.sandwich.name,
            "table": table(),
        }

    output.write(text=fitted.summary, table=table, record=record)


def _particulars(fitted: Any) -> dict[str, Any]:
    """The entries of a fit's JSON that only least squares has, or only the other families."""
    if isinstance(fitted, gpusel.Fit):
        own = attributes(fitted, "exact", "ar1", "origins")
        return own | {"durbin_watson": fitted.cheap_durbin_watson}
    names = ("family", "event", "null_deviance", "dispersion", "auc", "separated", "cautions")
    return attributes(fitted, *names, "origins")
