"""Model averaging: many models at once, each by its weight."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from gpusel.criteria import Criterion
from gpusel.docstrings import documented
from gpusel.errors import InputError
from gpusel.parallel import serial_blas, thread_count
from gpusel.results.average.coordinates import (
    Aliasing,
    dependent_sets,
    make_aliasing,
    make_coordinates,
)
from gpusel.results.average.mean_fit import Covariance, MeanFit, UncertainFit
from gpusel.results.average.priors import weighing_name
from gpusel.results.tables import make_frame
from gpusel.results.text.printing import (
    Pointer,
    Printable,
    TextTable,
    counted,
    frame_table,
    joined,
    rows_used,
)
from gpusel.results.text.wording import correlation_notes
from gpusel.search.enumeration.all_models import is_quick
from gpusel.search.enumeration.averaging import Sums, weighted_moments
from gpusel.search.enumeration.fused import choose_plan
from gpusel.search.goal import Effort
from gpusel.search.moments import Moments, coefficients_of, listed_moments
from gpusel.search.weighting import NO_PRIOR, Prior, Weighting

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from gpusel.results.subsets.selection import Selection
    from gpusel.search.sampling import Chains


@documented
@dataclass(frozen=True, repr=False, eq=False)
class Average(Printable):
    """The weighted average of all the valid models, of a sample of them, or of a list.

    Standard errors and intervals count the differences between the models, beside each one's own
    variance. They are computed when they are first asked for.
    """

    selection: Selection
    criterion: Criterion
    weighting: Weighting
    sums: Sums | None = None
    """Over every valid model, if they were enumerated."""
    shares: np.ndarray | None = None
    """Otherwise, the weight of each model of the selection's table. They add up to 1."""
    chains: Chains | None = None
    prior: Prior = NO_PRIOR
    effort: Effort | None = None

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
    def coef(self) -> pd.Series:
        """The averaged coefficients, in which a model without a column counts as 0."""
        return self._fit.coef

    @property
    def table(self) -> pd.DataFrame:
        """Each coefficient's `estimate`, `std_error`, `inclusion`, `conditional` and `mc_error`.

        `conditional` is the average over the models that hold the term. Only a sampled average has
        `mc_error`, which is that of `inclusion`.
        """
        table = self.estimates
        table.insert(1, "std_error", self._uncertain_fit.std_errors)
        return table

    @property
    def estimates(self) -> pd.DataFrame:
        """`table` without `std_error`, and so without a further pass over the models."""
        terms, coef = self.selection.problem.terms, self.coef
        owner = {column: t for t, term in enumerate(terms.items) for column in term.columns}
        owners = [owner[column] for column in self._fit.design_columns]

        def by_coefficient(values: np.ndarray, of_intercept: float) -> np.ndarray:
            return np.r_[[of_intercept] * self.selection.design.intercept, values[owners]]

        held = by_coefficient(self._held, 1.0)  # in the models that `coef` is the average of
        columns = {
            "estimate": coef.to_numpy(),
            "inclusion": by_coefficient(self._inclusion, 1.0),
            "conditional": coef.to_numpy() / np.where(held > 0, held, np.nan),
        }
        if self.chains is not None:
            columns["mc_error"] = by_coefficient(self.chains.error, 0.0)
        return pd.DataFrame(columns, coef.index)

    @property
    def df(self) -> float:
        """Those of the intervals' t: the models' mean degrees of freedom, or the posterior's."""
        return self._covariance.df

    @property
    def vcov(self) -> pd.DataFrame:
        """The covariance matrix of the coefficients, within the models and between them."""
        return pd.DataFrame(self._uncertain_fit.covariances(), self.coef.index, self.coef.index)

    def confint(self, level: float = 0.95) -> pd.DataFrame:
        """Limits of the coefficients, from their standard errors and Student's t.

        Returns
        -------
        DataFrame
            `lower` and `upper`, by coefficient.

        >>> limits = every.average().confint(0.9)
        """
        return self._uncertain_fit.confint(level)

    @property
    def models(self) -> pd.DataFrame:
        """The selection's table, heaviest first, with this average's `delta` and `weight`."""
        rows, columns = self.ranking()
        return make_frame(self.selection.table_rows(rows) | columns)

    def ranking(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The rows of the selection's table in the order of `models`, and those two columns.

        >>> rows, columns = every.average().ranking()
        """
        with np.errstate(divide="ignore"):
            delta = self.weighting.n * np.log(self._ratios.max() / self._ratios)
        weight = self._weights / self._sums.weight if self.shares is None else self.shares
        rows = np.lexsort((delta, -weight))
        return rows, {"delta": delta[rows], "weight": weight[rows]}

    @property
    def fitted(self) -> pd.Series:
        return self._fit.fitted

    @property
    def residuals(self) -> pd.Series:
        return self._fit.residuals

    def predict(
        self,
        new: Any = None,
        interval: str | None = None,
        level: float = 0.95,
        *,
        weights: Any = None,
        offset: Any = None,
        unseen: str = "raise",
    ) -> pd.Series | pd.DataFrame:
        """The weighted mean of the models' predictions for new rows, or else the fitted rows.

        Parameters
        ----------
        interval
            "confidence" or "prediction" adds an interval.
        weights
            A prediction interval's error variance is σ²/weight. New rows have weight 1 by default.

        Returns
        -------
        Series or DataFrame
            The predictions or, with `interval`, a frame of `fit`, `lower` and `upper`.

        >>> table = every.average().predict(cars.head(), "prediction")
        """
        fit = self._fit if interval is None else self._uncertain_fit
        return fit.predict(new, interval, level, weights=weights, offset=offset, unseen=unseen)

    def plot(self, kind: str = "inclusion", ax: Axes | None = None) -> Axes:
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
        label = f"Inclusion probability, by {weighing_name(self.criterion, self.prior)}"
        return share_bars(self.inclusion, label, ax)

    @property
    def title(self) -> str:
        found = self.selection
        models = "sampled models" if self.chains else counted(self.n_models, "model")
        return (
            f"Average of {models} for {found.design.responses[0]}, weighted by "
            f"{weighing_name(self.criterion, self.prior)}; {rows_used(found.n, found.n_dropped)}"
        )

    @property
    def notes(self) -> list[str]:
        found, row, chains = self.selection, self._heaviest, self.chains
        share = self._weights[row] / self._sums.weight if self.shares is None else self.shares[row]
        terms = found.problem.terms.names(np.flatnonzero(found.outcome.models.members[row]))
        # The best models of each size hold the best of all, unless the prior tells terms apart.
        by_size = isinstance(self.prior.models, str) and (
            self.prior.models == "uniform" or (found.problem.widths <= 1).all()
        )
        known = by_size or self.n_models == len(found.outcome.rank)
        where = " drawn" if chains else "" if known else " of the table"
        notes = [f"The best model{where} has {share:.1%} of the weight: {joined(terms)}."]
        if chains is not None:
            notes += [
                f"Sampled by {len(chains.inclusion)} independent chains, in {chains.sweeps:,} "
                "sweeps. No inclusion probability has a Monte Carlo error above "
                f"{chains.error.max():.2g}.",
                chains.disagreement(found.problem.terms),
            ]
        notes += [*correlation_notes(found.factor.correlation), *self.data_notes]
        return [note for note in notes if note]

    @property
    def shown(self) -> pd.DataFrame:
        """`table`, but without `std_error` if that would take a long pass over the models."""
        found, ready = self.selection, self.sums is None or "_covariance" in vars(self)
        quick = ready or is_quick(found.problem, found.goal, found.design.backend)
        return self.table if quick else self.estimates

    def _parts(self) -> Iterator[str | TextTable]:
        yield self.title
        yield frame_table(shown := self.shown, digits=5)
        yield from self.notes
        if "std_error" not in shown:
            yield Pointer("`table` adds standard errors, by one more pass over the models.")

    def _by_term(self, values: np.ndarray, name: str) -> pd.Series:
        values = np.repeat(values, [len(term.names) for term in self.selection.problem.terms.items])
        return pd.Series(values, pd.Index(self.selection.candidates, name="term"), name=name)

    @property
    def _inclusion(self) -> np.ndarray:
        return self._held if self.chains is None else self.chains.inclusion.mean(axis=0)

    @cached_property
    def _held(self) -> np.ndarray:
        if self.sums is not None:
            shares = self.sums.inclusion / self.sums.weight
        else:
            shares = np.einsum("m,mt->t", self._shares, self.selection.outcome.models.members)
        return np.where(self.selection.problem.forced, 1.0, np.minimum(shares, 1.0))

    @property
    def _shares(self) -> np.ndarray:
        assert self.shares is not None
        return self.shares

    @cached_property
    def _ratios(self) -> np.ndarray:
        return self.weighting.ratios(self.selection.problem, self.selection.outcome.models)

    @property
    def _weights(self) -> np.ndarray:
        return self.weighting.raised(self._ratios)

    @cached_property
    def _heaviest(self) -> int:
        return int(self._ratios.argmax())

    @cached_property
    def _aliasing(self) -> Aliasing | None:
        found = self.selection
        return make_aliasing(found.factor, found.problem, found.design.shift)

    @cached_property
    @serial_blas()
    def _moments(self) -> Moments:
        found, weighting, aliasing = self.selection, self.weighting, self._aliasing
        problem, models = found.problem, found.outcome.models
        centre = coefficients_of(problem, models.take([self._heaviest]), aliasing)
        if self.shares is not None:
            return listed_moments(problem, weighting, models, self.shares, centre, aliasing)
        effort = self.effort or Effort(thread_count(getattr(found, "threads", None)))
        client = effort.client if getattr(effort.client, "status", None) == "running" else None
        plan = choose_plan(problem, found.goal, found.design.backend)
        effort = Effort(effort.threads, client, progress=effort.progress)
        return weighted_moments(plan, weighting, effort, centre, aliasing)

    @cached_property
    def _sums(self) -> Sums:
        if self.sums is not None:
            return self.sums
        moments, columns = self._moments, self.selection.problem.starts[-1]
        mean, passed_on = np.split(moments.centre + moments.first / moments.weight, [columns])
        return Sums(1.0, self._held, mean, passed_on if len(passed_on) else 0.0)

    @property
    def _shrink(self) -> float:
        return 1.0 if self.g is None else self.g / (1 + self.g)

    @cached_property
    def _fit(self) -> MeanFit:
        found, (weight, _, coefficients, passed_on) = self.selection, self._sums
        models, listed = found.outcome.models, self.shares is not None
        complete = listed or self.n_models == len(models.size)
        sets = dependent_sets(found.problem, models.members, models.size, complete)
        coordinates = make_coordinates(found.factor.to_host(), found.problem, sets)
        scale = self._shrink / weight
        return MeanFit(
            found,
            0,
            coordinates=coordinates,
            coefficients=coefficients * scale,
            passed_on=passed_on * scale,
        )

    @cached_property
    def _covariance(self) -> Covariance:
        problem, moments = self.selection.problem, self._moments
        models, df = self.selection.outcome.models, self.weighting.n
        if self.g is None:
            size = self._held @ problem.widths - moments.aliased / moments.weight
            df = problem.sample.n - problem.sample.intercept - size
        assert self._fit.coordinates is not None
        covariance = Covariance.of(moments, self._fit.coordinates.mixes, self._shrink, float(df))
        sizes = models.size[self._weights > 0]  # a saturated model has no estimate of σ²
        known = self.weighting.variance_factor(sizes, problem.sample).all()
        return covariance if known else covariance._replace(noise=np.nan)

    @cached_property
    def _uncertain_fit(self) -> UncertainFit:
        covariance, fit = self._covariance, self._fit
        # A posterior's standard deviation is that of its t, and not that t's scale.
        scale = 1.0 if self.g is None else np.sqrt(max(1 - 2 / covariance.df, 0.0) or np.nan)
        own = {name: getattr(fit, name) for name in fit.__dataclass_fields__}
        return UncertainFit(**own, covariance=covariance, t_scale=float(scale))
