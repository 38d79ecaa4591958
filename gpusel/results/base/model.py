"""The FittedModel: what every model with coefficients has, whatever its kind."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gpusel.docstrings import documented
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.new_data import read_if_path
from gpusel.reduction.factor import Factor
from gpusel.results.base import intervals
from gpusel.results.text.printing import Printable


class FittedData(NamedTuple):
    """What a model was fitted to."""

    design: Design
    factor: Factor


class Uncertainty(NamedTuple):
    """What the intervals of some predictions are made from."""

    variance: np.ndarray
    """That of each predicted mean, over `sigma` squared."""
    sigma: float
    df: float
    """The degrees of freedom of Student's t."""
    weights: ArrayLike | None
    """The rows' own weights, if they are the fitted rows; otherwise None."""


class Predictions(NamedTuple):
    values: pd.Series
    uncertainty: Callable[[], Uncertainty]
    """It costs far more than the values, so it is computed only for an interval."""


@documented
class FittedModel(Printable, ABC):
    """A model that was fitted to some rows, and predicts others."""

    @property
    @abstractmethod
    def coef(self) -> pd.Series:
        """The coefficients in the data's units."""

    @property
    @abstractmethod
    def _data(self) -> FittedData:
        """The design and the Factor that this model was fitted to."""

    @abstractmethod
    def _predictions(self, new: Any, offset: Any, unseen: str) -> Predictions:
        """The predictions for `new` rows or, if that is None, for the fitted ones.

        The arguments are those of `predict`.
        """

    def _measures(self) -> dict[str, float]:
        """What a comparison shows of the number of rows and of how well the model fits."""
        return {"n": self.n}

    def _remarks_beside_others(self) -> list[str]:
        """What a comparison must say for this model's coefficients to be read rightly."""
        return []

    @property
    def n(self) -> int:
        """The number of rows used, without those of weight 0."""
        return int(self._data.factor.n)

    @property
    def n_dropped(self) -> int:
        """The number of rows left out because they were incomplete."""
        return self._data.design.n_dropped

    @property
    def ar1(self) -> float | None:
        """The errors' autocorrelation, as given or estimated; None without `ar1=`."""
        return self._data.factor.ar1

    @property
    def data_notes(self) -> Sequence[str]:
        return self._data.design.notes

    @property
    def fitted(self) -> pd.Series:
        """The fitted values, offset included, under the caller's row labels."""
        return self.predict().rename("fitted")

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
        """Predict new rows, or else the fitted rows.

        An average gives the weighted mean of its models' predictions.

        The intervals of a ridge fit take k as fixed, and the penalised coefficients as Gaussian
        with the variance σ²/k. So they allow for the bias on average over such coefficients, not
        for every one.

        Parameters
        ----------
        new
            A frame, a file's path, a dict or an array. A Fit needs only its own columns, and an
            average needs every candidate.
        interval
            "confidence" or "prediction" adds an interval.
        weights
            A prediction interval's error variance is σ²/weight. By default, new rows take their
            weights from the column that the fit took its own from.

        Returns
        -------
        Series or DataFrame
            The predictions or, with `interval`, a frame of `fit`, `lower` and `upper`.

        >>> table = fit.predict(cars.head(), "prediction")
        """
        intervals.check_request(interval, new, offset)
        new = read_if_path(new)
        values, find_uncertainty = self._predictions(new, offset, unseen)
        if interval is None:
            return values
        variance, sigma, df, own_weights = find_uncertainty()
        if interval == "prediction":
            design, factor = self._data
            # A new response also has its own error, besides that of its predicted mean.
            variance = variance + intervals.error_variances(
                design, factor, weights, new, values.index, own_weights
            )
        return intervals.around(values, sigma * np.sqrt(variance), df, level)
