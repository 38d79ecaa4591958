"""The criteria of a logistic or Poisson model, from its deviance and its size."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gpusel.criteria import DEFAULT_CRITERION, LIKELIHOODS, Criterion, Numbers, penalties
from gpusel.errors import InputError, listed
from gpusel.glm.families import Family
from gpusel.subsets.scale import Scale

EXACT_DEVIANCE = 1e-20
"""A fit is exact if its deviance is at most this share of the null deviance."""


@dataclass(frozen=True)
class DevianceScale(Scale):
    """A criterion is minus twice the log-likelihood, over `divisor`, plus a penalty.

    For a quasi family that makes "aic" the QAIC of MuMIn, and so on.
    """

    loss_name: ClassVar[str] = "deviance"
    loss_words: ClassVar[str] = "deviance"
    measures: ClassVar[dict[str, str]] = {
        "deviance": "Deviance",
        "explained": "Share of the deviance explained",
    }
    columns: ClassVar[tuple[str, ...]] = ("explained", "aic", "aicc", "bic", "bicc", "ebic")
    per_problem: ClassVar[tuple[str, ...]] = (
        "n",
        "p",
        "null_deviance",
        "saturated_log_likelihood",
        "dispersion",
        "default_price",
    )
    exact_share: ClassVar[float] = EXACT_DEVIANCE

    family: Family
    n: int
    p: int
    intercept: bool
    null_deviance: float
    saturated_log_likelihood: float
    dispersion: float = 1.0
    """One for all models. It is 1 unless the family is quasi, and NaN if it cannot be estimated."""
    default_price: float = 0.0
    """Unless it is 0, the default criterion is this number. `glm.chance` says why."""

    @property
    def null_loss(self) -> float:
        """The loss of the model of no terms, which here is its deviance."""
        return self.null_deviance

    @property
    def divisor(self) -> Numbers:
        """The dispersion by which the criteria divide. As in MuMIn, one below 1 counts as 1."""
        return np.maximum(self.dispersion, 1.0)

    @property
    def other_parameters(self) -> Numbers:
        """How many parameters a model has besides its coefficients, for the criteria's penalties.

        That is 1 if they divide by a dispersion above 1, and otherwise 0.
        """
        return (self.divisor > 1).astype(np.int64)

    @property
    def notes(self) -> list[str]:
        """What a printout says of how a quasi family's dispersion enters the criteria."""
        if not self.family.is_quasi or np.isnan(self.dispersion):
            return []
        if self.dispersion < 1:
            return [
                f"The criteria's own dispersion is {self.dispersion:.4g}, which they take as 1."
            ]
        return [f"The criteria divide the likelihood by the dispersion, {self.dispersion:.4g}."]

    def log_likelihood(self, deviance: Numbers) -> Numbers:
        """The log-likelihood of a model with this deviance.

        A quasi family has none of its own, and gets that of the same family without a dispersion.
        """
        return self.saturated_log_likelihood - deviance / 2

    def statistic(self, name: Criterion, loss: Numbers, size: Numbers) -> Numbers:
        """The criterion or measure `name`, for models of this size whose deviance is `loss`."""
        if name == "deviance":
            return loss
        if name == "explained":
            return 1 - loss / self.null_deviance
        return -2 * self.log_likelihood(loss) / self.divisor + self._penalty(name, size)

    def line(self, criterion: Criterion, size: Numbers) -> tuple[Numbers, Numbers]:
        """The (slope, shift) for which slope × share + shift orders models as `criterion` does.

        The share is the deviance over the null deviance, so that key is the criterion less a
        constant. Where the penalty is not finite, the slope is NaN, which says that no model of the
        size can win.
        """
        penalty = self._penalty(criterion, size)
        is_finite = np.isfinite(penalty)
        slope = np.where(is_finite, self.null_deviance / self.divisor, np.nan)
        return slope, np.where(is_finite, penalty, 0.0)

    def farther(self, criterion: Criterion, key: Numbers, distance: float) -> Numbers:
        """The key of a model whose criterion is larger by `distance` than that of one with `key`.

        A key here is the criterion less a constant, so the distance just adds to it.
        """
        return key + distance

    def tie_width(self, share: Numbers) -> Numbers:
        """How far above `share` another deviance's share may lie and still tie with it.

        The first term is for the accuracy of a fit, and the last lets exact fits tie. The root is
        for huge counts, whose residuals have the rounding of their means.
        """
        return 1e-10 * share + 1e-13 * share**0.5 + EXACT_DEVIANCE

    def resolve(self, criterion: Criterion) -> Criterion:
        """The criterion that the default stands for. Any other is returned as it is.

        Where chance separation calls for a `default_price`, that price for each coefficient is the
        criterion. The default stays unresolved only for many problems whose prices differ.
        """
        if criterion != DEFAULT_CRITERION or not np.any(self.default_price):
            return super().resolve(criterion)
        prices = np.unique(self.default_price)
        return float(prices[0]) if len(prices) == 1 else DEFAULT_CRITERION

    @classmethod
    def name_of(cls, criterion: Criterion) -> str:
        """A criterion as a sentence names it. A number is a price for each of q coefficients."""
        if criterion == DEFAULT_CRITERION:
            return "each problem's default criterion"
        if isinstance(criterion, str):
            return super().name_of(criterion)
        return f"-2 ln L + {criterion:g} q"

    def objection(self, criterion: Criterion) -> str:
        """The message that says why this problem cannot use a criterion, or "" if it can."""
        if not _is_defined(criterion):
            return (
                f"The criterion {criterion!r} is for least squares, not for the family "
                f"{self.family.name!r}. Use one of {listed(LIKELIHOODS, len(LIKELIHOODS))}, or a "
                "number."
            )
        if np.isnan(self.dispersion):
            return (
                "The criteria of a quasi family need the dispersion, and the model of all "
                "candidates leaves nothing to estimate it from. Give dispersion."
            )
        return ""

    def _penalty(self, criterion: Criterion, size: Numbers) -> Numbers:
        """What a criterion adds to minus twice the log-likelihood, for models of this size.

        A criterion that only least squares has is refused.
        """
        if not _is_defined(criterion):
            raise InputError(self.objection(criterion))
        criterion = self.resolve(criterion)
        penalty = penalties((criterion,), size, self.counts)[0]
        if criterion != DEFAULT_CRITERION:
            return penalty
        # These are many problems, whose defaults differ.
        priced = self.default_price * (np.asarray(size) + self.intercept)
        return np.where(self.default_price > 0, priced, penalty)


def _is_defined(criterion: Criterion) -> bool:
    """Whether a criterion needs only a likelihood, and so applies to these families.

    A number does, as a price for each coefficient, and so does the default.
    """
    return not isinstance(criterion, str) or criterion in (*LIKELIHOODS, DEFAULT_CRITERION)
