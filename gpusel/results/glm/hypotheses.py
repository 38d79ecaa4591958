"""Chi-squared tests of sets of a model's terms: by the likelihood ratio, or Wald's."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpusel.glm.fitting import fit_columns
from gpusel.inputs.design.design import Design
from gpusel.results.base.term_columns import TermColumns
from gpusel.results.glm.maximum import FittedRows

# An eigenvalue of the estimates' correlation matrix below this is rounding.
_SINGULAR = 1e-12


class ChiSquaredTest(NamedTuple):
    """chi2 and p are NaN if there is nothing to test."""

    df: int
    """How many coefficients are tested."""
    deviance: float
    """What they take off the deviance. NaN in Wald's test."""
    chi2: float
    """That over the dispersion, or else Wald's statistic."""
    p: float

    @classmethod
    def of(cls, df: int, deviance: float, chi2: float) -> "ChiSquaredTest":
        """The test of the statistic `chi2` on `df` degrees of freedom, with its p-value."""
        from scipy.special import chdtrc

        if df < 1:
            return cls(0, deviance, np.nan, np.nan)
        return cls(df, deviance, chi2, float(chdtrc(df, chi2)))


class TermTest(NamedTuple):
    """One term's test. Terms are given by their places among the model's."""

    term: int
    later: frozenset[int]
    """Those that are left out of both the models that are compared."""


def steps_of(terms: Sequence[TermColumns], sequential: bool) -> list[TermTest]:
    """The tests of `anova`: one for each term, with the terms that its test leaves out.

    If they are `sequential`, those are all the later terms. Otherwise they are the interactions
    that contain it.
    """
    if sequential:
        return [TermTest(t, frozenset(range(t + 1, len(terms)))) for t in range(len(terms))]
    return [TermTest(t, frozenset(term.containers)) for t, term in enumerate(terms)]


def deviance_drops(
    design: Design,
    members: Sequence[int],
    fitted: FittedRows,
    terms: Sequence[TermColumns],
    steps: Sequence[TermTest],
) -> np.ndarray:
    """(steps, 2): what each step's term adds to the rank, and takes off the deviance.

    `members` are the design's terms that the model holds, and `terms` are their `term_columns`.
    """
    named = [term for term in members if term != design.terms.constant]
    # By the set of terms that are absent. The model that lacks none is fitted already.
    fits = {frozenset[int](): (fitted.solution.rank, fitted.solution.deviance)}

    def without(absent: frozenset[int]) -> tuple[int, float]:
        """The rank and deviance of the model without the terms at these places, fitted once."""
        if absent not in fits:
            held = [place for place in range(len(terms)) if place not in absent]
            columns = [column for place in held for column in terms[place].positions]
            rows = fitted.rows
            kept = {named[place] for place in held}
            if design.shift is not None and design.terms.with_ancestors(kept) != kept:
                # A power without its parents depends on its origin, which the search has moved.
                rows = replace(rows, x=design.shift.raw_root(fitted.columns.tolist(), rows.x))
            solution = fit_columns(rows, columns, fitted.family, design.intercept)
            fits[absent] = solution.rank, solution.deviance
        return fits[absent]

    drops = np.zeros((len(steps), 2))
    for place, step in enumerate(steps):
        larger_rank, lower_deviance = without(step.later)
        smaller_rank, higher_deviance = without(step.later | {step.term})
        # Rounding must not make the drop in deviance negative.
        drops[place] = larger_rank - smaller_rank, max(higher_deviance - lower_deviance, 0.0)
    return drops


class Estimates(NamedTuple):
    """A model's coefficients without the intercept, for Wald's tests."""

    values: np.ndarray
    covariance: np.ndarray
    is_aliased: np.ndarray

    def test_of_step(self, terms: Sequence[TermColumns], step: TermTest) -> ChiSquaredTest:
        """Wald's test of one step's term, for `anova` with robust errors.

        Its statistic is what the term adds to that of the step's `later` terms, as in car's Anova.
        """
        later = [column for place in step.later for column in terms[place].positions]
        both = self.test([*later, *terms[step.term].positions])
        beyond = self.test(later)
        # With no later term to test, `beyond.chi2` is NaN, and nothing is taken off.
        added = both.chi2 - beyond.chi2 if beyond.df else both.chi2
        return ChiSquaredTest.of(both.df - beyond.df, np.nan, added)

    def test(self, positions: Sequence[int]) -> ChiSquaredTest:
        """Wald's test that the coefficients at these positions are all 0.

        Aliased ones are skipped. The statistic is NaN if a coefficient is infinite, or if their
        covariance is singular, as it is with too few clusters.
        """
        tested = [position for position in positions if not self.is_aliased[position]]
        covariance = self.covariance[np.ix_(tested, tested)]
        errors = np.sqrt(covariance.diagonal())
        statistic = np.nan
        if tested and (errors > 0).all():
            # The correlations, unlike the covariances, can be judged singular whatever the units.
            # The eigenvalues rise, so the first is the least.
            variances, axes = np.linalg.eigh(covariance / np.outer(errors, errors))
            if variances[0] > _SINGULAR:
                # b' V⁻¹ b, as a sum over the uncorrelated axes.
                statistic = (((self.values[tested] / errors) @ axes) ** 2 / variances).sum()
        return ChiSquaredTest.of(len(tested), np.nan, float(statistic))
