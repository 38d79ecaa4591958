"""The criteria of least squares, from a model's residual sum of squares (RSS) and its size."""

from dataclasses import dataclass, field
from typing import ClassVar, NoReturn

import numpy as np

from gpusel import rounding
from gpusel.advice import keyword
from gpusel.criteria import Criterion, Numbers, penalties
from gpusel.errors import InputError
from gpusel.subsets.scale import Scale

_OF_THE_RSS = ("rms", "r2", "adj_r2", "cp")
_OF_THE_LIKELIHOOD = ("aic", "aicc", "bic", "bicc", "ebic")
# Only an exact fit could make up for a factor of e^300, so this cap decides nothing.
_LARGEST_EXPONENT = 300
# With a penalty, every column adds to the rank. A search of every size ends for so many.
_MOST_PENALISED_COLUMNS = 64


@dataclass(frozen=True)
class RssScale(Scale):
    """The `Scale` of least squares, with the criteria as R defines them."""

    loss_name: ClassVar[str] = "rss"
    loss_words: ClassVar[str] = "RSS"
    measures: ClassVar[dict[str, str]] = {"rss": "Residual sum of squares", "r2": "R²"}
    columns: ClassVar[tuple[str, ...]] = (*_OF_THE_RSS, *_OF_THE_LIKELIHOOD)
    per_problem: ClassVar[tuple[str, ...]] = ("n", "tss", "sum_log_weights", "sigma2", "p")
    exact_share: ClassVar[float] = rounding.EXACT_RSS

    n: Numbers
    intercept: bool
    tss: Numbers
    """The total sum of squares, which is the RSS of the model of no terms."""
    sum_log_weights: Numbers
    sigma2: Numbers
    """The variance in Cp; NaN if there is none."""
    p: Numbers
    error_parameters: int = 0
    """How many parameters of the errors were estimated besides their variance, such as ar1."""

    @property
    def k(self) -> float:
        """The ridge penalty that the RSS includes."""
        return 0.0

    @property
    def null_loss(self) -> Numbers:
        """The RSS of the model of no terms, which is the total sum of squares."""
        return self.tss

    @property
    def other_parameters(self) -> int:
        """The errors' variance, and any parameters of their correlation."""
        return 1 + self.error_parameters

    @property
    def printed_columns(self) -> list[str]:
        """A printout shows the adjusted R², and also Cp if there is a variance for it."""
        return ["adj_r2"] if np.isnan(self.sigma2) else ["adj_r2", "cp"]

    def with_penalty(self, k: float) -> "RssScale":
        """The scale of the same data for a search with this ridge penalty, which may be 0."""
        return PenalisedScale(**vars(self), penalty=k) if k > 0 else self

    def statistic(self, name: Criterion, loss: Numbers, size: Numbers) -> Numbers:
        """A criterion or a measure, for models with this RSS and size."""
        if name == "rss":
            return loss
        if name == "rms":
            return loss / self.df(size)
        if name == "r2":
            return 1 - loss / self.tss
        if name == "adj_r2":
            return 1 - (loss / self.tss) * ((self.n - self.intercept) / self.df(size))
        if name == "cp":
            # Mallows' Cp is RSS / σ² - n + 2 × the number of coefficients, with the intercept.
            return loss / self.sigma2 - (self.n - 2 * self.intercept - 2 * size)
        cost = penalties((name,), size, self.counts)[0]
        return self._information(loss, cost, as_in_r=isinstance(name, str))

    def statistics(self, loss: Numbers, size: Numbers) -> dict[str, Numbers]:
        """All the `columns`. The information criteria share one logarithm of the RSS."""
        plain = [self.statistic(name, loss, size) for name in _OF_THE_RSS]
        costs = penalties(_OF_THE_LIKELIHOOD, size, self.counts)
        information = self._information(loss, costs, as_in_r=True)
        return dict(zip(self.columns, [*plain, *information], strict=True))

    def _information(self, rss: Numbers, cost: Numbers, as_in_r: bool) -> Numbers:
        """An information criterion, n ln RSS + cost, where `cost` is its penalty on the size.

        `as_in_r` adds the constant that makes the first part minus twice the log-likelihood, as R
        reports it. An infinite cost gives an infinite criterion, even for an exact fit.
        """
        n = self.n
        with np.errstate(divide="ignore", invalid="ignore"):
            misfit = n * np.log(rss)
            if as_in_r:
                misfit = misfit + (n * (np.log(2 * np.pi / n) + 1) - self.sum_log_weights)
            return np.where(np.isinf(cost), np.inf, misfit + cost)

    def line(self, criterion: Criterion, size: Numbers) -> tuple[Numbers, Numbers]:
        """(slope, shift), such that slope × share + shift orders models as the criterion does."""
        # Adding these zeros gives a result the full shape, over both sizes and problems.
        zero = np.zeros(np.broadcast(size, self.n, self.tss).shape)
        if criterion in ("rms", "adj_r2"):
            # Both order models as RSS / df does.
            return zero + self.n / self.df(size), zero
        if criterion == "cp":
            # Up to a constant, Cp times σ² / tss is share + 2 size σ² / tss. It is undefined
            # without σ².
            shift = zero + 2 * size * (self.sigma2 / self.tss)
            return np.where(np.isnan(shift), np.nan, 1.0), shift
        # n ln RSS + cost orders models as RSS exp(cost / n) does.
        exponent = zero + penalties((criterion,), size, self.counts)[0] / self.n
        slope = np.exp(np.minimum(exponent, _LARGEST_EXPONENT))
        return np.where(np.isinf(exponent), np.nan, slope), zero

    def farther(self, criterion: Criterion, key: Numbers, distance: float) -> Numbers:
        """The key of a model whose criterion is larger by `distance`.

        Cp is linear in the key, and an information criterion is n times its logarithm.
        """
        if criterion == "cp":
            return key + distance * self.sigma2 / self.tss
        return key * np.exp(min(distance / self.n, _LARGEST_EXPONENT))

    def tie_width(self, share: Numbers) -> Numbers:
        """How far above this share of the total sum of squares another RSS still ties with it."""
        return rounding.tie_width(share)

    def for_weights(self, criterion: Criterion, share: Numbers, size: Numbers) -> Numbers:
        """A criterion up to a constant, from which models get their weights in an average.

        `share` is the RSS over the total sum of squares. It is raised to `exact_share`, so that an
        exact fit gets a finite value.
        """
        if criterion == "cp":
            return super().for_weights(criterion, share, size)
        # In a logarithm the unit is only a constant, and a tiny one would underflow.
        return self.statistic(criterion, np.maximum(share, self.exact_share), size)

    @classmethod
    def name_of(cls, criterion: Criterion) -> str:
        """A criterion as a sentence names it. A number is the penalty on each parameter."""
        if isinstance(criterion, str):
            return super().name_of(criterion)
        return f"n ln RSS + {criterion:g} q"

    def objection(self, criterion: Criterion) -> str:
        """Why no model can be judged by a criterion; "" if one can. Only Cp can fail so."""
        if criterion == "cp" and np.isnan(self.sigma2):
            return (
                "Cp needs the error variance, and the model of all candidates leaves nothing to "
                "estimate it from. Give sigma2, or use another criterion."
            )
        return ""


@dataclass(frozen=True)
class PenalisedScale(RssScale):
    """The scale of a search with k > 0. No criterion is defined for its RSS."""

    loss_words: ClassVar[str] = "penalised RSS"
    measures: ClassVar[dict[str, str]] = {"rss": "Penalised RSS"}
    columns: ClassVar[tuple[str, ...]] = ()
    has_criteria: ClassVar[bool] = False

    penalty: float = field(kw_only=True)

    @property
    def k(self) -> float:
        """The ridge penalty that the RSS includes."""
        return self.penalty

    @property
    def fits_any_response(self) -> Numbers:
        """Never: with a penalty, even the model of all candidates keeps some RSS."""
        return False

    @property
    def printed_columns(self) -> list[str]:
        """None, since a penalised RSS has no criteria."""
        return []

    @property
    def notes(self) -> list[str]:
        """A printout warns that the RSS includes the penalty."""
        return [
            f"Ridge penalty k = {self.k:g} on columns of unit length; rss includes the "
            "penalty. The criteria and standard errors of least squares do not apply."
        ]

    def needs_max_size(self, full_size: int) -> bool:
        """Whether the data is wide, and has too many columns for a search of every size to end.

        `full_size` says nothing here, since with a penalty every column adds to the rank.
        """
        return bool(self.p > max(self.n - self.intercept, _MOST_PENALISED_COLUMNS))

    def statistic(self, name: Criterion, loss: Numbers, size: Numbers) -> Numbers:
        """The penalised RSS itself. Asking for any other statistic raises an error."""
        return loss if name == "rss" else refuse_when_penalised(name)

    def statistics(self, loss: Numbers, size: Numbers) -> dict[str, Numbers]:
        """No statistics: a table of penalised models has only their RSS."""
        return {}

    def line(self, criterion: Criterion, size: Numbers) -> NoReturn:
        """Raise an error, since no criterion can compare penalised models of different sizes."""
        refuse_when_penalised(criterion)


def refuse_when_penalised(name: Criterion) -> NoReturn:
    """Raise the error for a statistic that a penalised RSS does not have."""
    raise InputError(
        f"{name!r} is not defined for a search with k > 0, whose RSS is penalised. Each "
        "model(size) has only coefficients, predictions and residuals. For more, search with "
        + keyword("k", 0)
        + "."
    )
