"""scikit-learn estimators: best subsets as a regressor and as a selector, and ridge."""

from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd

from gpusel.api.ridge import ridge
from gpusel.api.search import best_model, best_subsets
from gpusel.criteria import DEFAULT_CRITERION, Criterion
from gpusel.docstrings import documented
from gpusel.errors import InputError, optional, whole_number
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.repeated import RepeatedRows
from gpusel.inputs.prepare import make_design

optional("sklearn", "sklearn")

from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin  # noqa: E402
from sklearn.feature_selection import SelectorMixin  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

__all__ = ["BestSubsetRegressor", "BestSubsetSelector", "RidgeRegressor"]


class _LinearEstimator(BaseEstimator):
    """From scikit-learn's input to a Design, and from a result to `coef_` and `intercept_`.

    Parameters
    ----------
    fit_intercept
        Whether the model has an intercept.
    frequency_weights
        Whether sample weights that are all whole numbers count as repeated rows, as scikit-learn
        defines them. Any other weights are precisions, as in R's `lm`.
    """

    fit_intercept: bool
    frequency_weights: bool
    threads: int | None

    def _validate(self, X: Any, y: Any, many: bool = False) -> tuple[pd.DataFrame, np.ndarray]:
        X, y = validate_data(
            self, X, y, dtype=np.float64, y_numeric=True, multi_output=many, ensure_min_samples=2
        )
        return pd.DataFrame(X, columns=self._names(), copy=False), y.astype(np.float64)

    def _names(self) -> list[str]:
        numbered = (f"x{j}" for j in range(self.n_features_in_))
        return list(getattr(self, "feature_names_in_", numbered))

    def _design(self, X: pd.DataFrame, y: np.ndarray, sample_weight: Any, **options: Any) -> Design:
        options |= {"intercept": self.fit_intercept, "missing": "raise", "threads": self.threads}
        weights = None if sample_weight is None else _checked_weights(sample_weight, len(X))
        if weights is None or not (self.frequency_weights and _are_counts(weights)):
            return make_design(X, y, weights=weights, **options)
        design = make_design(X, y, **options)
        return replace(design, rows=RepeatedRows(design.rows, weights.astype(np.int64)))

    def _coefficients(self, coef: pd.Series) -> tuple[float, np.ndarray]:
        """The intercept, and a coefficient for every feature: 0 for those left out."""
        slopes = coef.iloc[int(self.fit_intercept) :].reindex(self._names()).fillna(0.0)
        return float(coef.iloc[0]) if self.fit_intercept else 0.0, slopes.to_numpy(copy=True)


def _checked_weights(sample_weight: Any, rows: int) -> np.ndarray:
    weights = np.array(sample_weight, dtype=np.float64)
    if weights.shape not in ((), (rows,)):
        raise InputError(f"sample_weight must have the shape ({rows},), not {weights.shape}.")
    if not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
        raise InputError("sample_weight must be finite, not negative, and not all zero.")
    return np.broadcast_to(weights, rows)


def _are_counts(weights: np.ndarray) -> bool:
    return bool((weights % 1 == 0).all() and weights.sum() < 2**53)


@documented
class _Predictor(RegressorMixin):
    def predict(self, X: Any) -> np.ndarray:
        """X @ coef_ + intercept_.

        Parameters
        ----------
        X
            New rows of the features.

        >>> predicted = gpusel.estimators.RidgeRegressor().fit(X, y).predict(X.head())
        """
        check_is_fitted(self)
        return validate_data(self, X, reset=False) @ self.coef_.T + self.intercept_


@documented
class _BestSubset(_LinearEstimator):
    """What the regressor and the selector share.

    Parameters
    ----------
    size
        Choose exactly this many features, by RSS; the criterion and size limits are then unused.
    include
        The names or positions of features that are always chosen.
    exclude
        Those of features that are never chosen.

    Attributes
    ----------
    coef_, intercept_
        A feature that was not chosen has the coefficient 0.
    support_
        For each feature, whether it was chosen.
    result_
        The Fit.
    """

    def __init__(
        self,
        criterion: Criterion = DEFAULT_CRITERION,
        *,
        size: int | None = None,
        min_size: int = 0,
        max_size: int | None = None,
        include: Any = None,
        exclude: Any = None,
        sigma2: float | None = None,
        fit_intercept: bool = True,
        frequency_weights: bool = True,
        time_limit: float | None = None,
        threads: int | None = None,
    ) -> None:
        self.criterion = criterion
        self.size = size
        self.min_size = min_size
        self.max_size = max_size
        self.include = include
        self.exclude = exclude
        self.sigma2 = sigma2
        self.fit_intercept = fit_intercept
        self.frequency_weights = frequency_weights
        self.time_limit = time_limit
        self.threads = threads

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Search for the best subset of the features, and fit it.

        >>> estimator = gpusel.estimators.BestSubsetRegressor().fit(X, y)
        """
        X, y = self._validate(X, y)
        choices = {name: self._named(name) for name in ("include", "exclude")}
        design = self._design(X, y, sample_weight, **choices)
        options: dict[str, Any] = {
            "sigma2": self.sigma2,
            "time_limit": self.time_limit,
            "threads": self.threads,
            "progress": False,
        }
        if self.size is None:
            options |= {"min_size": self.min_size, "max_size": self.max_size}
            self.result_ = best_model(design, criterion=self.criterion, **options)
        else:
            size = whole_number("size", self.size, 0)
            self.result_ = best_subsets(design, min_size=size, max_size=size, **options).model(size)
        self.support_ = np.isin(self._names(), self.result_.terms)
        self.intercept_, self.coef_ = self._coefficients(self.result_.coef)
        return self

    def _named(self, parameter: str) -> list[Any] | None:
        """Features by name, where the caller may have given positions."""
        if (given := getattr(self, parameter)) is None:
            return None
        names, features = self._names(), [given] if np.ndim(given) == 0 else list(given)
        for feature in features:
            if isinstance(feature, Integral) and whole_number(parameter, feature, 0) >= len(names):
                raise InputError(f"{parameter} has the position {feature}, past the last feature.")
        return [names[int(j)] if isinstance(j, Integral) else j for j in features]


@documented
class BestSubsetRegressor(_Predictor, _BestSubset):
    """Least squares on the subset of features that is proved best.

    >>> int(gpusel.estimators.BestSubsetRegressor("aic").fit(X, y).support_.sum())
    3
    """


@documented
class BestSubsetSelector(SelectorMixin, _BestSubset):
    """Keeps the features of the best linear model.

    >>> gpusel.estimators.BestSubsetSelector(size=2).fit_transform(X, y).shape
    (32, 2)
    """

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


@documented
class RidgeRegressor(MultiOutputMixin, _Predictor, _LinearEstimator):
    """Ridge regression, with k given or chosen by a rule, for each target separately.

    Attributes
    ----------
    coef_, intercept_, k_
        With one more axis, in front, if y has two.
    result_
        The RidgeFit, or a mapping of them for several targets.

    >>> gpusel.estimators.RidgeRegressor("loocv").fit(X, y).coef_.shape
    (10,)
    """

    def __init__(
        self,
        k: float | str = "auto",
        *,
        scale: bool = True,
        fit_intercept: bool = True,
        frequency_weights: bool = True,
        threads: int | None = None,
    ) -> None:
        self.k = k
        self.scale = scale
        self.fit_intercept = fit_intercept
        self.frequency_weights = frequency_weights
        self.threads = threads

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Choose k, and fit.

        >>> estimator = gpusel.estimators.RidgeRegressor().fit(X, y)
        """
        X, y = self._validate(X, y, many=True)
        design = self._design(X, y, sample_weight, many=True)
        self.result_ = ridge(design, k=self.k, scale=self.scale, threads=self.threads)
        fits = self.result_.values() if len(design.responses) > 1 else [self.result_]
        each = [(fit.k, *self._coefficients(fit.coef)) for fit in fits]
        stacked: Any = each[0] if y.ndim == 1 else map(np.array, zip(*each, strict=True))
        self.k_, self.intercept_, self.coef_ = stacked
        return self
