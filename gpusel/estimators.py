"""scikit-learn estimators: best subsets as a regressor, a classifier and a selector, and ridge."""

from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd

from gpusel.advice import keyword
from gpusel.api.ridge import ridge
from gpusel.api.search import best_model, best_subsets
from gpusel.criteria import DEFAULT_CRITERION, Criterion
from gpusel.docstrings import documented
from gpusel.errors import InputError, optional, whole_number
from gpusel.inputs.design.coding import FrameCoding
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.repeated import RepeatedRows
from gpusel.inputs.frames.frames import is_frame, refuse_categories, to_pandas
from gpusel.inputs.prepare import make_design

optional("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin  # noqa: E402
from sklearn.feature_selection import SelectorMixin  # noqa: E402
from sklearn.utils import _safe_indexing  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_array, check_is_fitted, validate_data  # noqa: E402

__all__ = ["BestSubsetClassifier", "BestSubsetRegressor", "BestSubsetSelector", "RidgeRegressor"]


class _LinearEstimator(BaseEstimator):
    """From scikit-learn's input to a Design, and from a result to `coef_` and `intercept_`.

    Parameters
    ----------
    fit_intercept
        Whether the model has an intercept.
    frequency_weights
        Whether sample weights are counts of repeated rows. By default they are precisions, as
        `weights` are in `gpusel.best_model`, so only their ratios matter to the choice of a subset.
    missing
        "raise" refuses a missing cell. "fill" puts in the median, or a level "(missing)".
    factors
        The names or positions of features that hold codes. Text and categories need not be named.
    """

    fit_intercept: bool
    frequency_weights: bool
    threads: int | None
    missing: str
    factors: Any
    _coded = False
    """Whether the features went through gpusel's coding, and not as an array of numbers."""

    def _validate(self, X: Any, y: Any, many: bool = False) -> tuple[pd.DataFrame, np.ndarray]:
        """Check the input of `fit` as scikit-learn does, and give the features as a named frame.

        With `many`, y may have several columns.

        Plain numbers go through scikit-learn's own checks. Features with categories or gaps to fill
        keep their types for gpusel to code, and `_coded` records that for `predict`.
        """
        if self.missing not in ("raise", "fill"):
            raise InputError(f"missing must be 'raise' or 'fill', not {self.missing!r}.")
        is_numeric = not isinstance(self, ClassifierMixin)
        if is_numeric:
            refuse_categories("y", y)
        self._coded = self.missing == "fill" or self.factors is not None or _has_categories(X)
        if self._coded:
            y = validate_data(self, y=y, y_numeric=is_numeric, multi_output=many)
            features = self._frame(X, reset=True)
        else:
            numbers = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}
            X, y = validate_data(
                self, X, y, y_numeric=is_numeric, multi_output=many, ensure_min_samples=2, **numbers
            )
            features = pd.DataFrame(X, columns=self._names(), copy=False)
        if self.missing == "raise":
            _refuse_gaps(features)
        return features, y.astype(np.float64) if is_numeric else y

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        """The features with their own types, under the names that the Design uses.

        `reset` is true in `fit`, where scikit-learn records the features' names and number.
        Otherwise it checks X against those.
        """
        if not (is_frame(X) and hasattr(X, "columns")):
            X = check_array(X, dtype=None, ensure_all_finite=False)
        validate_data(self, X, reset=reset, skip_check_array=True)
        frame = pd.DataFrame(X) if isinstance(X, np.ndarray | pd.DataFrame) else to_pandas(X)
        return frame.set_axis(self._names(), axis=1)

    def _names(self) -> list[str]:
        """The features' names, or x0, x1 and so on, as scikit-learn numbers them."""
        numbered = (f"x{j}" for j in range(self.n_features_in_))
        return list(getattr(self, "feature_names_in_", numbered))

    def _design(self, X: pd.DataFrame, y: np.ndarray, sample_weight: Any, **options: Any) -> Design:
        """The Design of checked input, with the sample weights as precisions or as counts.

        The `options` go to `make_design`. With `frequency_weights`, each row stands for as many
        rows as its weight says.
        """
        options |= {
            "intercept": self.fit_intercept,
            "missing": self.missing,
            "threads": self.threads,
            "factors": self._named("factors", self.factors),
        }
        weights = None if sample_weight is None else _checked_weights(sample_weight, len(X))
        if weights is None or not self.frequency_weights:
            return make_design(X, y, weights=weights, **options)
        counts = _checked_counts(weights)
        design = make_design(X, y, counts=counts, **options)
        return replace(design, rows=RepeatedRows(design.rows, counts))

    def _coefficients(self, design: Design, coef: pd.Series) -> tuple[float, np.ndarray]:
        """The intercept, and a coefficient for every feature or level: 0 for those left out.

        `coef` has the fitted model's own coefficients by name, of which an aliased one becomes 0
        too. The names that go with the result are set as `coef_names_`.
        """
        coding = design.coding
        levels = coding.level_suffixes() if isinstance(coding, FrameCoding) else {}
        names = [name + level for name in self._names() for level in levels.get(name, [""])]
        self.coef_names_ = np.array(names, dtype=object)
        without_intercept = coef.iloc[1:] if self.fit_intercept else coef
        slopes = without_intercept.fillna(0.0).to_dict()
        intercept = float(coef.iloc[0]) if self.fit_intercept else 0.0
        return intercept, np.array([slopes.get(name, 0.0) for name in names])

    def _named(self, parameter: str, given: Any) -> list[Any] | None:
        """The names of the features in `given`, which holds one or more names or positions.

        `parameter` is the name of the estimator's parameter that held them, for the error's
        message.
        """
        if given is None:
            return None
        names = self._names()
        features = [given] if np.ndim(given) == 0 else list(given)
        for feature in features:
            if isinstance(feature, Integral) and whole_number(parameter, feature, 0) >= len(names):
                raise InputError(f"{parameter} has the position {feature}, past the last feature.")
        return [names[int(j)] if isinstance(j, Integral) else j for j in features]

    def __sklearn_tags__(self) -> Any:
        """Tell scikit-learn whether this estimator takes missing cells."""
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "fill"
        return tags


def _has_categories(X: Any) -> bool:
    """Whether this is a frame with a column that holds neither numbers nor truth values."""
    if not (is_frame(X) and hasattr(X, "columns")):
        return False
    frame = X if isinstance(X, pd.DataFrame) else to_pandas(X.slice(0, 1))
    return any(dtype.kind not in "biuf" for dtype in frame.dtypes)


def _checked_weights(sample_weight: Any, rows: int) -> np.ndarray:
    """(rows,): the sample weights, which may have come as one number for all rows."""
    weights = np.array(sample_weight, dtype=np.float64)
    if weights.shape not in ((), (rows,)):
        raise InputError(f"sample_weight must have the shape ({rows},), not {weights.shape}.")
    if not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
        raise InputError("sample_weight must be finite, not negative, and not all zero.")
    return np.broadcast_to(weights, rows)


def _checked_counts(weights: np.ndarray) -> np.ndarray:
    """Frequency weights as whole numbers, whose sum a float holds exactly."""
    if (weights % 1 != 0).any() or weights.sum() >= 2**53:
        raise InputError(
            "With "
            + keyword("frequency_weights", True)
            + ", sample_weight must hold whole numbers that add up to less than 2^53."
        )
    return weights.astype(np.int64)


def _refuse_gaps(X: pd.DataFrame) -> None:
    """Refuse a missing feature. The usual advice, to drop its row, would not drop that of y."""
    for name in X.columns[X.isna().any()]:
        row = X[name].isna().argmax() + 1
        raise InputError(
            f"Feature {name!r} has a missing value (NaN) in row {row} (counting from 1). Give "
            "the estimator " + keyword("missing", "fill") + ", or drop such rows from both X and y."
        )


@documented
class _Predictor(RegressorMixin):
    def predict(self, X: Any) -> np.ndarray:
        """The model's predictions: for numeric features, X @ coef_ + intercept_.

        Parameters
        ----------
        X
            New rows of the features.

        >>> predicted = gpusel.estimators.RidgeRegressor().fit(X, y).predict(X.head())
        """
        check_is_fitted(self)
        if self._coded:
            values = self.result_.predict(self._frame(X, reset=False), unseen=self.unseen)
            return values.to_numpy(copy=True).reshape(len(values), *self.coef_.shape[:-1])
        return validate_data(self, X, reset=False) @ self.coef_.T + self.intercept_


# scikit-learn reads the parameters off `__init__`. One that a stored estimator lacks takes the
# class's default.
@documented
@dataclass(repr=False, eq=False)
class _BestSubset(_LinearEstimator):
    """What the estimators that choose a subset share.

    Parameters
    ----------
    size
        Choose exactly this many coefficients, by RSS or deviance. The criterion and the limits are
        then unused.
    include
        The names or positions of features that are always chosen.
    exclude
        Those of features that are never chosen.
    groups
        Lists of the names or positions of features that enter together.
    conflicts
        Lists of the names or positions of features, of which at most one each is chosen.
    max_vif
        No chosen feature has a larger variance inflation factor.

    Attributes
    ----------
    coef_, intercept_
        A feature that was not chosen has the coefficient 0. A factor has one for each level.
    coef_names_
        The feature, or the feature and level, of each coefficient.
    support_
        For each feature, whether it was chosen.
    result_
        The Fit.
    """

    criterion: Criterion = DEFAULT_CRITERION
    _: KW_ONLY
    size: int | None = None
    min_size: int = 0
    max_size: int | None = None
    include: Any = None
    exclude: Any = None
    groups: Any = None
    conflicts: Any = None
    max_vif: float | None = None
    factors: Any = None
    missing: str = "raise"
    unseen: str = "raise"
    fit_intercept: bool = True
    time_limit: float | None = None
    threads: int | None = None

    def _search(self, X: pd.DataFrame, y: np.ndarray, sample_weight: Any, **options: Any) -> None:
        """Search for the best subset, and set the fitted attributes. `options` go to the search."""
        choices = {name: self._named(name, getattr(self, name)) for name in ("include", "exclude")}
        lists = self.groups.values() if isinstance(self.groups, dict) else self.groups or ()
        groups = [self._named("groups", g) if np.ndim(g) else g for g in lists]
        conflicts = [self._named("conflicts", each) for each in self.conflicts or ()]
        rules = {"groups": groups or None, "conflicts": conflicts or None, "max_vif": self.max_vif}
        design = self._design(X, y, sample_weight, **rules, **choices)
        options |= {"time_limit": self.time_limit, "threads": self.threads, "progress": False}
        if self.size is None:
            options |= {"min_size": self.min_size, "max_size": self.max_size}
            self.result_ = best_model(design, criterion=self.criterion, **options)
        else:
            size = whole_number("size", self.size, 0)
            self.result_ = best_subsets(design, min_size=size, max_size=size, **options).model(size)
        self.support_ = np.isin(self._names(), self.result_.terms)
        self.intercept_, self.coef_ = self._coefficients(design, self.result_.coef)


@documented
@dataclass(repr=False, eq=False, kw_only=True)
class _LeastSquaresSubset(_BestSubset):
    """What the regressor and the selector share."""

    sigma2: float | None = None
    frequency_weights: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Search for the best subset of the features, and fit it.

        >>> estimator = gpusel.estimators.BestSubsetRegressor().fit(X, y)
        """
        X, y = self._validate(X, y)
        self._search(X, y, sample_weight, sigma2=self.sigma2)
        return self


@documented
class BestSubsetRegressor(_Predictor, _LeastSquaresSubset):
    """Least squares on the subset of features that is proved best.

    >>> int(gpusel.estimators.BestSubsetRegressor("aic").fit(X, y).support_.sum())
    3
    """


@documented
class BestSubsetClassifier(ClassifierMixin, _BestSubset):
    """Logistic regression of two classes, on the subset of features that is proved best.

    Attributes
    ----------
    classes_
        The two labels, sorted. The second is the event.
    coef_, intercept_
        With one axis of length 1 in front, as in `LogisticRegression`. A feature that was not
        chosen has the coefficient 0. Under separation, some are infinite.
    coef_names_
        The feature, or the feature and level, of each coefficient.
    support_
        For each feature, whether it was chosen.
    result_
        The GlmFit.

    >>> gpusel.estimators.BestSubsetClassifier().fit(births[["lwt", "ht"]], births.low).support_
    array([ True,  True])
    """

    frequency_weights = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Search for the best subset of the features, and fit it.

        Parameters
        ----------
        sample_weight
            Each row's number of trials. The criteria count the rows, and not those.

        >>> estimator = gpusel.estimators.BestSubsetClassifier().fit(births[["lwt"]], births.low)
        """
        X, y = self._validate(X, y)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) > 2:
            raise InputError(
                f"Only binary classification is supported. y has {len(self.classes_)} classes, so "
                "wrap this estimator in OneVsRestClassifier."
            )
        weights = _checked_weights(1.0 if sample_weight is None else sample_weight, len(y))
        if len(np.unique(codes[weights > 0])) < 2:
            raise InputError("y has only one class among the rows that count, and needs two.")
        self._search(X, codes.astype(np.float64), sample_weight, family="binomial")
        self.intercept_ = np.array([self.intercept_])  # type: ignore[assignment]
        self.coef_ = self.coef_[None]
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """The log-odds of the second class. Under separation, some are infinite.

        Parameters
        ----------
        X
            New rows of the features.

        >>> estimator = gpusel.estimators.BestSubsetClassifier().fit(births[["lwt"]], births.low)
        >>> log_odds = estimator.decision_function(births[["lwt"]])
        """
        check_is_fitted(self)
        if self._coded:
            features = self._frame(X, reset=False)
        else:
            features = validate_data(self, X, reset=False, dtype=np.float64)
        result: Any = self.result_
        return result.predict(features, unseen=self.unseen, scale="link").to_numpy(copy=True)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of `classes_`, as (rows, 2).

        Parameters
        ----------
        X
            New rows of the features.

        >>> estimator = gpusel.estimators.BestSubsetClassifier().fit(births[["lwt"]], births.low)
        >>> estimator.predict_proba(births[["lwt"]]).shape
        (189, 2)
        """
        from scipy.special import expit

        log_odds = self.decision_function(X)
        return expit(np.column_stack([-log_odds, log_odds]))

    def predict(self, X: Any) -> np.ndarray:
        """The more probable class of each row.

        Parameters
        ----------
        X
            New rows of the features.

        >>> estimator = gpusel.estimators.BestSubsetClassifier().fit(births[["lwt"]], births.low)
        >>> classes = estimator.predict(births[["lwt"]])
        """
        log_odds = self.decision_function(X)
        if np.isnan(log_odds).any():
            raise InputError(
                f"Row {np.isnan(log_odds).argmax() + 1} (counting from 1) has no prediction, and "
                "so no class. predict_proba gives NaN for such rows."
            )
        return self.classes_[(log_odds > 0).astype(np.intp)]

    def __sklearn_tags__(self) -> Any:
        """Tell scikit-learn that this classifier takes only two classes."""
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


@documented
class BestSubsetSelector(SelectorMixin, _LeastSquaresSubset):
    """Keeps the features of the best linear model.

    >>> gpusel.estimators.BestSubsetSelector(size=2).fit_transform(X, y).shape
    (32, 2)
    """

    def transform(self, X: Any) -> Any:
        """The chosen features. A frame with categories stays a frame, and so keeps its types.

        Parameters
        ----------
        X
            Rows of all the features.

        >>> chosen = gpusel.estimators.BestSubsetSelector().fit(X, y).transform(X)
        """
        if not (self._coded and is_frame(X)):
            return super().transform(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        return _safe_indexing(X, self.get_support(indices=True), axis=1)

    def _get_support_mask(self) -> np.ndarray:
        """Which features were chosen. scikit-learn's SelectorMixin builds its methods on this."""
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Any:
        """Tell scikit-learn that this selector needs y, and keeps the features' type of float."""
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


@documented
@dataclass(repr=False, eq=False)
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

    k: float | str = "auto"
    _: KW_ONLY
    scale: bool = True
    factors: Any = None
    missing: str = "raise"
    unseen: str = "raise"
    fit_intercept: bool = True
    frequency_weights: bool = False
    threads: int | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Choose k, and fit.

        >>> estimator = gpusel.estimators.RidgeRegressor().fit(X, y)
        """
        X, y = self._validate(X, y, many=True)
        design = self._design(X, y, sample_weight, many=True, all_levels=True)
        self.result_ = ridge(design, k=self.k, scale=self.scale, threads=self.threads)
        fits = self.result_.values() if len(design.responses) > 1 else [self.result_]
        ks = [fit.k for fit in fits]
        coefficients = [self._coefficients(design, fit.coef) for fit in fits]
        intercepts, slopes = zip(*coefficients, strict=True)
        # As in scikit-learn, a y of one axis gives attributes without an axis for the targets.
        self.k_ = ks[0] if y.ndim == 1 else np.array(ks)
        self.intercept_ = intercepts[0] if y.ndim == 1 else np.array(intercepts)
        self.coef_ = slopes[0] if y.ndim == 1 else np.array(slopes)
        return self
