"""The core of a Fit: its coefficients, their errors, and how well it fits."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from gpusel.backend import lengths
from gpusel.docstrings import documented
from gpusel.reduction.solutions import Solution, solve_model
from gpusel.results.base import intervals
from gpusel.results.linear import refinement, whitened
from gpusel.results.linear.linear_model import Variance
from gpusel.results.linear.single_fit import SingleFit
from gpusel.results.subsets.chosen import statistic_property
from gpusel.rounding import EPS, NEARLY_EXACT_RSS


@documented
@dataclass(frozen=True, repr=False, eq=False)
class FitEstimates(SingleFit):
    """All that the Factor alone tells of one least-squares model."""

    rss = statistic_property("rss", "The weighted residual sum of squares, with any penalty.")
    rms = statistic_property("rms", "The residual mean square.")
    r2 = statistic_property("r2", "R².")
    adj_r2 = statistic_property("adj_r2", "The adjusted R².")
    cp = statistic_property("cp", "Mallows' Cp.")

    @property
    def df_t(self) -> int:
        """The degrees of freedom of t: `df_residual`, or one less than the number of clusters."""
        return self.df_residual if self.sandwich is None else self.sandwich.df

    @property
    def sigma(self) -> float:
        """The residual standard error."""
        return float(np.sqrt(self.rms))

    @property
    def k(self) -> float:
        """The ridge parameter of the search."""
        return self.selection.problem.scale.k

    @cached_property
    def exact(self) -> bool:
        """Whether the residuals are nothing but rounding. Then there are no t or p-values."""
        share = self.selection.outcome.models.loss[self.row]
        # Only a tiny share that is not 0 needs the closer look below.
        if not 0 < share < NEARLY_EXACT_RSS:
            return bool(share == 0)
        # Far from zero, the data's own last digits are a larger share of its spread.
        factor = self.selection.factor.to_host()
        means = factor.x_mean[self.design_columns[self._solution.kept]]
        _, slopes = self._solution.coefficients()
        # The magnitude of the numbers that a residual is the difference of. An exact fit leaves
        # only their last digit.
        magnitude = abs(factor.y_mean[0]) + abs(means) @ abs(slopes)
        return bool(np.sqrt(self.rss / factor.sum_weights) <= EPS * magnitude)

    @property
    def table(self) -> pd.DataFrame:
        """Each coefficient's `estimate`, `std_error`, `t`, `p` and `vif`."""
        error = self._errors()
        t = self._estimates / (np.nan if self.exact else error)
        columns = {
            "estimate": self._estimates,
            "std_error": error,
            "t": t,
            "p": intervals.two_sided_p(t, self.df_t),
            "vif": self._inflation(),
        }
        return pd.DataFrame(columns, index=self._labels(), copy=True)

    @cached_property
    def _solution(self) -> Solution:
        """The model's fit on the standard scale, solved from the Factor alone."""
        return solve_model(self.selection.factor.to_host(), self.design_columns, self.size, self.k)

    @cached_property
    def _estimates(self) -> np.ndarray:
        """The values of `coef`, refined on the rows where the Factor alone would lose digits."""
        # Refinement would fit the rows as they came, but GLS has fitted the whitened ones.
        if self.selection.factor.correlation is not None:
            return self._by_coefficient(*self._solution.coefficients())
        refined = refinement.coefficients(
            self.selection.design, self.design_columns, self._solution, self.n
        )
        return self._by_coefficient(*refined)

    @property
    def _aliased(self) -> pd.Index:
        """The coefficients that the data cannot estimate."""
        return self._labels()[np.isnan(self._estimates)]

    def _covariance_root(self) -> np.ndarray:
        """C with vcov = σ² C C'. Its squares might overflow where the errors themselves do not.

        Its first column belongs to the response's mean, and the others to the model's orthonormal
        columns.
        """
        solution = self._solution
        # `inverse` is that of the QR's triangle, with a row for each kept column. A column of zeros
        # in front makes room for the mean's.
        inverse = np.pad(solution.inverse, ((0, 0), (1, 0)))
        # The intercept is the prediction at x = 0.
        of_intercept = solution.zero[0, solution.kept] @ inverse
        of_intercept[0] = np.sqrt(solution.mean_variance)
        return self._by_coefficient(of_intercept, inverse / solution.length[solution.kept, None])

    def _inflation(self) -> np.ndarray:
        """Each coefficient's variance inflation factor, with NaN for the intercept.

        That is its variance, over what that would be if its column were orthogonal to the others.
        The columns' lengths must be those of the caller's coding, so a shift of origin is undone
        first.
        """
        length = self._solution.length if self._levels is None else self._levels.length
        design = self.selection.design
        if self._shift is not None:
            root = self.selection.factor.to_host().root[:, self.design_columns]
            length = lengths(np, self._shift.raw_root(self.design_columns.tolist(), root))
        if design.intercept:
            length = np.r_[np.nan, length]
        # An orthogonal column's coefficient would have the variance σ² over its squared length.
        return (lengths(np, self._covariance_root().T) * length) ** 2

    def _sigma_and_df(self) -> tuple[float, float]:
        return self.sigma, self.df_t

    def _variance(self) -> Variance | None:
        """What gives the predictions' robust variances, or None if the usual ones apply."""
        if self.sandwich is None:
            return None
        return partial(self.sandwich.prediction_variances, self._solution)

    def _model(self, purpose: str) -> whitened.LeastSquares:
        """This model's numbers, for a function that passes over the rows again.

        It raises if the rows are gone, and that error names the `purpose`.
        """
        selection = self.selection
        selection.design.rows.check_replay(purpose)
        factor = selection.factor.to_host()
        return whitened.LeastSquares(selection.design, factor, self.design_columns, self._solution)

    @property
    def _likelihood_name(self) -> str:
        return "a normal likelihood"

    def _measures(self) -> dict[str, float]:
        return {"n": self.n, "sigma": self.sigma, "r2": self.r2, "adj_r2": self.adj_r2}
