"""The Comparison: some models side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpusel.criteria import Criterion
from gpusel.docstrings import documented
from gpusel.errors import InputError
from gpusel.results.base.model import FittedModel
from gpusel.results.subsets.chosen import ChosenModel
from gpusel.results.subsets.same_rows import why_not_same_rows
from gpusel.results.tables import column_of
from gpusel.results.text.parts import TextTable, visible
from gpusel.results.text.printing import Printable, counted, significant_digits
from gpusel.results.text.report_table import ReportTable

_STAR_LEVELS = (0.05, 0.01, 0.001)
_USUAL_DIGITS = 4


@documented
@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Printable):
    """Models side by side. Each frame is new at each call, and has a column for each model."""

    by_model: dict[str, pd.DataFrame]
    """Each model's `estimate`, `std_error` and `p`, by coefficient."""
    measures: pd.DataFrame
    """Each model's number of rows and how well it fits."""
    ranking: pd.DataFrame | None
    """The `criteria`, or None if they cannot be compared."""
    refusal: str
    """Why they cannot."""
    remarks: tuple[str, ...]
    stars: bool

    @property
    def coef(self) -> ReportTable:
        """The estimates. A model that lacks a coefficient has NaN."""
        return self._across_models("estimate", "Estimates")

    @property
    def std_error(self) -> ReportTable:
        return self._across_models("std_error", "Standard errors")

    @property
    def criteria(self) -> ReportTable:
        """Each model's criteria, its `delta` from the best, and its share of the `weight`."""
        if self.ranking is None:
            raise InputError(self.refusal)
        return ReportTable.of(self.ranking.copy(), "Criteria", has_tests=False)

    @property
    def data_notes(self) -> Sequence[str]:
        return ()

    def _across_models(self, column: str, title: str) -> ReportTable:
        """A table of one column of `by_model`, such as "estimate", with a column for each model."""
        columns = {name: table[column] for name, table in self.by_model.items()}
        frame = pd.DataFrame(columns, index=self._coefficient_names())
        return ReportTable.of(frame, title, has_tests=False)

    def _coefficient_names(self) -> list[str]:
        """The names of all the models' coefficients, each once, in order of first appearance."""
        names = (name for table in self.by_model.values() for name in table.index)
        return list(dict.fromkeys(names))

    def _parts(self) -> Iterator[str | TextTable]:
        yield f"Comparison of {counted(len(self.by_model), 'model')}"
        yield self._side_by_side()
        about_cells = "Standard errors are in brackets."
        if self.stars:
            about_cells += " One, two and three stars mark p < 0.05, 0.01 and 0.001."
        yield about_cells
        untested = [name for name, table in self.by_model.items() if table["p"].isna().all()]
        if self.stars and untested:
            names = ", ".join(untested)
            yield f"{names}: There are no tests here, so the lack of stars says nothing."
        yield self.refusal
        yield from self.remarks

    def _side_by_side(self) -> TextTable:
        """The printed table: two lines for each coefficient, and then one for each statistic."""
        names = self._coefficient_names()
        statistics = pd.concat([self.measures, self.ranking])
        # Each name is followed by a blank, for the line of the standard errors.
        labels = [line for name in names for line in (visible(name), "")]
        columns = [[*labels, *statistics.index]]
        for model, table in self.by_model.items():
            # After its name, a row has the estimate, the standard error and p.
            pairs = {row.Index: self._cells(*row[1:]) for row in table.itertuples()}
            cells = [cell for name in names for cell in pairs.get(name, ("", ""))]
            cells += [_statistic_cell(name, value) for name, value in statistics[model].items()]
            columns.append(cells)
        headers = ["", *map(visible, self.by_model)]
        return TextTable(headers, columns, is_text=[True] + [False] * len(self.by_model))

    def _cells(self, estimate: float, error: float, p: float) -> tuple[str, str]:
        """The text of an estimate with any stars, and of its standard error for the line below."""
        if np.isnan(estimate):
            return "NaN", ""
        stars = "*" * sum(p < level for level in _STAR_LEVELS) if self.stars else ""
        below = "" if np.isnan(error) else f"({_number(error)})"
        return _number(estimate) + stars, below


def _number(value: float) -> str:
    """A number as text for the table.

    It keeps its trailing zeros, and a large one is written whole rather than as 1.235e+04.
    """
    digits = significant_digits(_USUAL_DIGITS)
    if 10 ** (digits - 1) <= abs(value) < 1e9:
        return f"{value:.0f}"
    # The # keeps trailing zeros, but also leaves a bare point, which is taken out.
    return f"{value:#.{digits}g}".replace(".e", "e").removesuffix(".")


def _statistic_cell(name: str, value: float) -> str:
    """The text of a statistic's value, with the digits that suit the statistic `name`."""
    if np.isnan(value):
        return ""
    if name == "n":
        return f"{value:.0f}"
    if name in ("r2", "adj_r2", "explained", "weight"):
        return f"{value:.3f}"
    if name in ("sigma", "rss", "deviance"):
        return _number(value)
    return f"{value:.2f}"  # a criterion matters by its differences, however large it is


def make_comparison(
    models: dict[str, FittedModel], criterion: Criterion, stars: bool
) -> Comparison:
    """The Comparison of these models, which `models` holds under their names.

    If their likelihoods can be compared, it ranks and weighs them by `criterion`, which must be one
    that does not depend on a search's candidates. `stars` adds significance stars to the printout.
    """
    by_model = {name: _coefficient_table(model) for name, model in models.items()}
    measures = pd.DataFrame(
        {name: model._measures() for name, model in models.items()}, dtype=float
    )
    remarks = _remarks(models)
    chosen = {name: model for name, model in models.items() if isinstance(model, ChosenModel)}
    reason = _why_incomparable(models, chosen)
    if reason:
        refusal = f"The criteria are not compared, because {reason}"
        return Comparison(by_model, measures, None, refusal, remarks, stars)
    # The models share a likelihood, so the first one's Scale names the criterion for all.
    scale = next(iter(chosen.values())).selection.problem.scale
    about_weights = f"delta and weight are by {scale.name_of(criterion)}."
    ranking = _ranking(chosen, criterion)
    return Comparison(by_model, measures, ranking, "", (about_weights, *remarks), stars)


def _coefficient_table(model: FittedModel) -> pd.DataFrame:
    """A model's `estimate`, `std_error` and `p` by coefficient, with NaN for what it lacks."""
    table = getattr(model, "table", None)
    if table is None:
        table = model.coef.to_frame("estimate")
    if hasattr(model, "tests"):  # an average has its p-values there
        table = table.assign(p=model.tests().get("p", np.nan))
    return table.reindex(columns=["estimate", "std_error", "p"])


def _remarks(models: dict[str, FittedModel]) -> tuple[str, ...]:
    """Each remark once, after the names of the models that it is about."""
    about: dict[str, list[str]] = {}
    for name, model in models.items():
        for remark in model._remarks_beside_others():
            about.setdefault(remark, []).append(name)
    responses = {name: model._data.design.responses[0] for name, model in models.items()}
    if len(set(responses.values())) > 1:
        for name, response in responses.items():
            about.setdefault(f"The response is {response}.", []).append(name)
    return tuple(f"{', '.join(names)}: {remark}" for remark, names in about.items())


def _why_incomparable(models: dict[str, FittedModel], chosen: dict[str, ChosenModel]) -> str:
    """Why the models' criteria cannot be compared, or "" if they can.

    The reason ends a sentence that begins "The criteria are not compared, because". `chosen` holds
    those of the `models` that are single models of a search or of `fit`, since only those have
    criteria.
    """
    for name in models:
        if name not in chosen or not chosen[name].selection.problem.scale.has_criteria:
            return f"{name} is penalised or averaged, and so has none."
    (first_name, first), *others = chosen.items()
    for name, model in others:
        if model._likelihood_name != first._likelihood_name:
            return (
                f"{first_name} has {first._likelihood_name}, and {name} has "
                f"{model._likelihood_name}."
            )
        difference = why_not_same_rows(first.selection, model.selection)
        if difference:
            return f"{first_name} and {name} " + difference
    return ""


def _ranking(models: dict[str, ChosenModel], criterion: Criterion) -> pd.DataFrame:
    """The models' AIC, BIC and `criterion`, with the `delta` and `weight` by that criterion.

    The frame has a row for each of these, and a column for each model.
    """
    names = [name for name in ("aic", "bic") if name != criterion]
    rows = {
        column_of(name): np.array([model._statistic(name) for model in models.values()])
        for name in (*names, criterion)
    }
    values = rows[column_of(criterion)]
    least = values.min()
    # Exact fits have the criterion -inf, and share the weight. If all have inf, none has a weight.
    with np.errstate(invalid="ignore"):
        delta = np.where((values == least) & (least < np.inf), 0.0, values - least)
    weight = np.exp(-delta / 2)
    rows |= {"delta": delta, "weight": weight / weight.sum()}
    return pd.DataFrame(rows, index=list(models)).T
