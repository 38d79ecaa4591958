"""Model averaging: many models at once, each by its weight."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from gpusel.docstrings import documented
from gpusel.errors import InputError, true_or_false
from gpusel.least_squares.enumeration.all_models import is_quick
from gpusel.results.average.mean_fit import MeanFit
from gpusel.results.average.priors import weighing_name
from gpusel.results.average.significance import adjusted, conditional_errors, normal_tests
from gpusel.results.base import intervals
from gpusel.results.tables import make_frame
from gpusel.results.text.printing import (
    Pointer,
    Report,
    TextTable,
    counted,
    frame_table,
    joined,
    rows_used,
)
from gpusel.results.text.report_table import ReportTable
from gpusel.results.text.wording import (
    coefficient_table,
    correlation_notes,
    digits_about,
    limits_note,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from gpusel.averaging.sampling import Chains

_FULL = "Full average, in which a model without a coefficient counts as 0"
_CONDITIONAL = "Conditional average, over the models that hold each coefficient"


@documented
@dataclass(frozen=True, repr=False, eq=False)
class Average(MeanFit):
    """The weighted average of all the valid models, of a sample of them, or of a list.

    Standard errors and intervals count the differences between the models, beside each one's own
    variance. They are computed when they are first asked for.
    """

    chains: Chains | None = None

    @property
    def status(self) -> Literal["exact", "sampled"]:
        return "exact" if self.chains is None else "sampled"

    @property
    def g(self) -> float | None:
        """Zellner's g, if that weighs the models."""
        return self.prior.g

    @property
    def n_models(self) -> int:
        """How many different models the coefficients are averaged over."""
        # An enumeration counts its models, of which its table may hold only some.
        return int(getattr(self.selection, "n_models", len(self.selection.outcome.rank)))

    @property
    def inclusion(self) -> pd.Series:
        """Each term's inclusion probability: the weight of the models that hold it."""
        return self._by_term(self._inclusion, "inclusion")

    @property
    def mc_error(self) -> pd.Series:
        """The Monte Carlo standard error of each inclusion probability; 0 unless it is sampled."""
        errors = np.zeros(len(self._inclusion)) if self.chains is None else self.chains.error
        return self._by_term(errors, "mc_error")

    @property
    def table(self) -> pd.DataFrame:
        """Each coefficient's `estimate`, `std_error`, `inclusion`, `conditional` and `mc_error`.

        `conditional` is the average over the models that hold the term. Only a sampled average has
        `mc_error`, which is that of `inclusion`.
        """
        table = self.estimates
        table.insert(1, "std_error", self._errors())
        return table

    @property
    def estimates(self) -> pd.DataFrame:
        """`table` without `std_error`, and so without a further pass over the models."""
        coef = self.coef
        held = self._coefficient_weights
        columns = {
            "estimate": coef.to_numpy(),
            "inclusion": self._of_each_coefficient(self._inclusion, of_intercept=1.0),
            "conditional": coef.to_numpy() / np.where(held > 0, held, np.nan),
        }
        if self.chains is not None:
            columns["mc_error"] = self._of_each_coefficient(self.chains.error, of_intercept=0.0)
        return pd.DataFrame(columns, coef.index)

    def tests(self, conditional: bool = False, level: float = 0.95) -> ReportTable:
        """A test and confidence limits for each averaged coefficient, as MuMIn gives them.

        They use the normal distribution and the `adjusted_error`, in which each model's standard
        errors are widened for its own degrees of freedom. That takes one more pass over the models.

        Parameters
        ----------
        conditional
            Average each coefficient over only the models that hold it. Otherwise it counts as 0 in
            the others.

        Returns
        -------
        ReportTable
            A frame of `estimate`, `std_error`, `adjusted_error`, `lower`, `upper`, `z` and `p`.
            Under Zellner's g it has no tests, and its limits are those of the posterior's t.

        >>> table = every.average("aicc").tests(conditional=True)
        """
        intervals.check_level(level)
        conditional = true_or_false("conditional", conditional)
        coef = self.coef
        held = self._coefficient_weights if conditional else np.ones(len(coef))
        # The mean over only the models that hold a coefficient is the full mean over their weight.
        estimates = coef / np.where(held > 0, held, np.nan)
        errors = conditional_errors(coef.to_numpy(), self._errors(), held)
        columns = {"estimate": estimates, "std_error": errors}
        if self.prior.g is None:
            widened = conditional_errors(coef.to_numpy(), self._adjusted_errors(level), held)
            columns |= normal_tests(estimates, widened, level)
        else:
            # `_t_scale` turns the posterior's standard deviation into the scale of its t.
            half = intervals.half_width(self._t_scale * errors, self.df, level)
            columns |= {"lower": estimates - half, "upper": estimates + half}
        title = _CONDITIONAL if conditional else _FULL
        return ReportTable.of(
            pd.DataFrame(columns), title, [limits_note(level), *self._table_notes()]
        )

    def summary(self, level: float = 0.95) -> Report:
        """The full and the conditional averages with their tests and limits, as text.

        >>> text = every.average("aicc").summary()
        """
        printed = self.printed
        digits = digits_about(printed.origins, usual=5)
        full = printed.tests(level=level)
        conditional = printed.tests(conditional=True, level=level)
        conditional["inclusion"] = printed.estimates["inclusion"]
        tables: list[str | TextTable] = [_FULL, coefficient_table(full, digits)]
        tables += [_CONDITIONAL, coefficient_table(conditional, digits)]
        return Report.of([self.title, self.origin_note, *tables, limits_note(level), *self.notes])

    @property
    def df(self) -> float:
        """The degrees of freedom of the intervals' t: the models' mean, or the posterior's."""
        return self._covariance.df

    @property
    def vcov(self) -> pd.DataFrame:
        """The covariance matrix of the coefficients, within the models and between them."""
        return pd.DataFrame(self._covariances(), self._labels(), self._labels())

    @property
    def models(self) -> pd.DataFrame:
        """The selection's table, heaviest first, with this average's `delta` and `weight`.

        The column `weighted_by` names their criterion and prior.
        """
        rows, columns = self.ranking()
        return make_frame(self.selection.table_rows(rows) | columns)

    def ranking(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The rows of the selection's table in the order of `models`, and those three columns.

        >>> rows, columns = every.average().ranking()
        """
        delta = self._deltas
        # By falling weight. Among equal weights, such as those that round to 0, by rising delta.
        rows = np.lexsort((delta, -self._shares))
        name = np.full(len(rows), self._weighing_name, dtype=object)
        return rows, {"delta": delta[rows], "weight": self._shares[rows], "weighted_by": name}

    def plot(
        self, kind: str = "inclusion", ax: Axes | None = None, *, ordered: bool = False
    ) -> Axes:
        """Draw the inclusion probabilities.

        Parameters
        ----------
        kind
            Only "inclusion".

        >>> ax = every.average().plot()
        """
        from gpusel.results.plots.plotting import share_bars

        if kind != "inclusion":
            raise InputError(f"Unknown plot {kind!r}. An average has only 'inclusion'.")
        label = f"Inclusion probability, by {self._weighing_name}"
        return share_bars(self.inclusion, label, ax, ordered)

    @property
    def title(self) -> str:
        found = self.selection
        models = "sampled models" if self.chains else counted(self.n_models, "model")
        return (
            f"Average of {models} for {found.design.responses[0]}, weighted by "
            f"{self._weighing_name}; {rows_used(found.n, found.n_dropped)}"
        )

    @property
    def notes(self) -> list[str]:
        correlation = correlation_notes(self.selection.factor.correlation)
        notes = [self._best_model_note(), *self._sampling_notes(), *correlation, *self.data_notes]
        return [note for note in notes if note]

    def _best_model_note(self) -> str:
        """The sentence that names the heaviest model and its weight.

        It calls that the best model only if no model outside the table can be heavier.
        """
        found = self.selection
        members = found.outcome.models.members[self._heaviest]
        terms = found.problem.terms.names(np.flatnonzero(members))
        # The best models of each size hold the best of all, unless the prior tells terms apart.
        by_size = isinstance(self.prior.models, str) and (
            self.prior.models == "uniform" or (found.problem.widths <= 1).all()
        )
        if self.chains is not None:
            which = "best model found"
        elif by_size or self.n_models == len(found.outcome.rank):
            which = "best model"
        else:
            which = "best model of the table"
        return f"The {which} has {self._shares[self._heaviest]:.1%} of the weight: {joined(terms)}."

    def _sampling_notes(self) -> list[str]:
        """For a sampled average, the sentences on the chains' length, error and agreement."""
        chains = self.chains
        if chains is None:
            return []
        if not chains.sweeps:
            return ["The chains had no time to run, so only the best models found count."]
        return [
            f"Sampled by {len(chains.inclusion)} chains, in {chains.sweeps:,} sweeps. No inclusion "
            f"probability has a Monte Carlo error above {chains.error.max():.2g}.",
            chains.disagreement(self.selection.problem.terms),
        ]

    @property
    def shown(self) -> pd.DataFrame:
        """`table`, but without `std_error` if that would take a long pass over the models."""
        found = self.selection
        # Only an enumerated average has `sums`, and it needs no pass once `_covariance` is cached.
        needs_no_pass = self.sums is None or "_covariance" in vars(self)
        quick = needs_no_pass or is_quick(found.problem, found.goal, found.design.backend)
        return self.table if quick else self.estimates

    def _parts(self) -> Iterator[str | TextTable]:
        yield self.title
        printed = self.printed
        shown = printed.shown
        yield self.origin_note
        yield frame_table(shown, digits=digits_about(printed.origins, usual=5))
        yield from self.notes
        if "std_error" not in shown:
            yield Pointer("`table` adds standard errors, by one more pass over the models.")

    def _table_notes(self) -> list[str]:
        """What a table of tests must say if it is printed on its own."""
        return []

    def _remarks_beside_others(self) -> list[str]:
        return [*super()._remarks_beside_others(), f"{self.title}."]

    @property
    def _deltas(self) -> np.ndarray:
        """For each model of the table, -2 ln of its weight over that of the heaviest."""
        with np.errstate(divide="ignore"):
            # `_ratios` are the weights to the power 2 / n, so n times their logarithm is 2 ln
            # weight.
            return self.weighting.n * np.log(self._ratios.max() / self._ratios)

    @property
    def _coefficient_weights(self) -> np.ndarray:
        """The weight of the models that hold each coefficient, among those that `coef` averages."""
        return self._of_each_coefficient(self._held, of_intercept=1.0)

    @property
    def _weighing_name(self) -> str:
        """The words for the criterion and the prior that weigh the models."""
        return weighing_name(self.selection.problem.scale, self.criterion, self.prior)

    def _adjusted_errors(self, level: float) -> np.ndarray:
        """The standard errors for `tests`, widened for each model's degrees of freedom.

        The widening depends on the confidence `level`. It takes a pass over the models, so the
        result is kept.
        """
        known = self._adjusted_by_level
        if level not in known:
            problem = self.selection.problem
            largest = int(self.selection.outcome.models.size.max())
            weighting = adjusted(self.weighting, problem.scale, largest, level)
            known[level] = replace(self, weighting=weighting)._errors()
        return known[level]

    @cached_property
    def _adjusted_by_level(self) -> dict[float, np.ndarray]:
        """The `_adjusted_errors` found so far, by their confidence level."""
        return {}

    def _of_each_coefficient(self, by_term: np.ndarray, of_intercept: float) -> np.ndarray:
        """Spread a value for each term over its coefficients. Any intercept gets `of_intercept`."""
        items = self.selection.design.terms.items
        widths = [len(items[term].columns) for term in self._members]
        values = by_term[self._members].repeat(widths)
        return np.r_[of_intercept, values] if self.selection.design.intercept else values

    def _by_term(self, values: np.ndarray, name: str) -> pd.Series:
        """A value for each term, as a Series by candidate. A group's members share its value."""
        values = np.repeat(values, [len(term.names) for term in self.selection.problem.terms.items])
        return pd.Series(values, pd.Index(self.selection.candidates, name="term"), name=name)

    @property
    def _inclusion(self) -> np.ndarray:
        """Each term's inclusion probability: exact, or the mean of the chains' estimates."""
        # `_held` is the weight of the models that hold each term.
        return self._held if self.chains is None else self.chains.inclusion.mean(axis=0)
