import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_estimator,
    check_sample_weight_equivalence_on_dense_data,
)

import gpusel
from gpusel.estimators import (
    BestSubsetClassifier,
    BestSubsetRegressor,
    BestSubsetSelector,
    RidgeRegressor,
)


@pytest.fixture(scope="module")
def cars():
    frame = gpusel.example("mtcars")
    return frame.drop(columns="mpg"), frame.mpg


@pytest.mark.filterwarnings("ignore:No features were selected", "ignore:Skipping check")
@pytest.mark.parametrize("kind", [BestSubsetRegressor, BestSubsetSelector, RidgeRegressor])
def test_scikit_learns_checks(kind):
    precisions = {"check_sample_weight_equivalence_on_dense_data": "weights are not repeats"}
    check_estimator(kind(), expected_failed_checks=precisions)
    check_sample_weight_equivalence_on_dense_data(kind.__name__, kind(frequency_weights=True))
    check_dataframe_column_names_consistency(kind.__name__, kind())


@pytest.mark.filterwarnings("ignore:Skipping check", "ignore:.*the model is separated")
def test_scikit_learns_checks_of_the_classifier():
    trials = {"check_sample_weight_equivalence_on_dense_data": "weights are not repeats"}
    check_estimator(BestSubsetClassifier(), expected_failed_checks=trials)
    check_dataframe_column_names_consistency("BestSubsetClassifier", BestSubsetClassifier())


def test_the_classifier_is_the_best_logistic_model():
    births = gpusel.example("birthwt")
    X = births.drop(columns="low")
    model = BestSubsetClassifier("aic").fit(X, births.low.map({0: "no", 1: "yes"}))
    fit = gpusel.best_model("low ~ .", births, family="binomial", criterion="aic")
    assert tuple(X.columns[model.support_]) == fit.terms
    assert_allclose(model.predict_proba(X), np.column_stack([1 - fit.fitted, fit.fitted]))
    assert model.predict(X).tolist() == np.where(fit.fitted > 0.5, "yes", "no").tolist()
    assert_allclose(model.coef_[model.coef_ != 0], fit.coef[1:])


@pytest.mark.parametrize("intercept", [True, False])
def test_the_regressor_is_least_squares_on_the_best_subset(cars, intercept):
    X, y = cars
    weights = np.linspace(0.5, 2, len(X))
    model = BestSubsetRegressor("aic", fit_intercept=intercept).fit(X, y, weights)
    chosen = list(
        gpusel.best_model(X, y, criterion="aic", weights=weights, intercept=intercept).terms
    )
    plain = LinearRegression(fit_intercept=intercept).fit(X[chosen], y, weights)
    assert list(X.columns[model.support_]) == chosen
    assert_allclose(model.coef_[model.support_], plain.coef_)
    assert_allclose(model.predict(X), plain.predict(X[chosen]))


def test_features_are_named_or_numbered(cars):
    X, y = cars
    by_name = BestSubsetSelector(size=3, include=["cyl", "disp"]).fit(X, y)
    by_place = BestSubsetSelector(size=3, include=[0, 1], exclude=9).fit(X.to_numpy(), y)
    assert list(by_name.get_feature_names_out()) == ["cyl", "disp", "wt"]
    assert tuple(by_place.get_feature_names_out()) == by_place.result_.terms == ("x0", "x1", "x4")
    with pytest.raises(gpusel.InputError, match="position 10"):
        BestSubsetSelector(include=[10]).fit(X, y)


@pytest.mark.parametrize(
    "model", [BestSubsetRegressor(), *map(RidgeRegressor, ["gcv", "loocv", "hkb"])], ids=repr
)
def test_frequency_weights_are_repeated_rows(cars, model):
    model.set_params(frequency_weights=True)
    X, y = cars
    counts = np.random.default_rng(0).choice([0, 1, 4, 5], len(X))
    expected = model.fit(X.loc[X.index.repeat(counts)], y.repeat(counts)).coef_
    assert_allclose(model.fit(X, y, counts).coef_, expected, rtol=1e-5)
    assert model.result_.n == counts.sum()
    residuals = model.result_.residuals
    assert_allclose(residuals, (y - model.predict(X)).to_numpy()[residuals.index], atol=1e-9)


def test_huge_counts_take_no_memory(cars):
    counts = np.arange(1, 33) * 10**10
    model = BestSubsetRegressor(frequency_weights=True)
    assert model.fit(*cars, counts).result_.n == counts.sum()
    with pytest.raises(gpusel.InputError, match="whole numbers"):
        model.fit(*cars, counts + 0.5)


@pytest.mark.parametrize("scale", [1, 10, 10.0001])
def test_weights_mean_what_they_do_in_best_model(cars, scale):
    weights = scale * np.random.default_rng(0).integers(1, 4, 32)
    model = BestSubsetRegressor().fit(*cars, weights)
    assert_allclose(model.result_.coef, gpusel.best_model(*cars, weights=weights / scale).coef)


@pytest.mark.parametrize("with_text", [False, True])
def test_the_advice_for_a_gap_works(cars, with_text):
    X, y = cars
    X = X.assign(wt=X.wt.mask(X.wt > 5))
    X = X.assign(am=X.am.map({0: "automatic", 1: "manual"})) if with_text else X
    with pytest.raises(gpusel.InputError, match=r"'wt' has a missing value.*missing='fill'"):
        BestSubsetRegressor().fit(X, y)
    assert "can bias" in BestSubsetRegressor(missing="fill").fit(X, y).result_.summary()


def test_unscaled_ridge_is_scikit_learns(cars):
    X, y = cars
    both, weights = np.column_stack([y, np.log(y)]), np.linspace(0.5, 2, len(X))
    ours = RidgeRegressor(3.0, scale=False).fit(X, both, weights)
    assert_allclose(ours.predict(X), Ridge(3.0).fit(X, both, weights).predict(X))


def test_a_grid_search_over_a_pipeline_finds_the_true_features():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(120, 6)), columns=list("abcdef"))
    y, weights = 2 * X.b - X.e + 0.1 * rng.normal(size=120), rng.uniform(1, 2, 120)
    steps = make_pipeline(StandardScaler(), BestSubsetSelector(), RidgeRegressor())
    grid = {"bestsubsetselector__size": [1, 2], "ridgeregressor__k": [1.0, "gcv"]}
    search = GridSearchCV(steps.set_output(transform="pandas"), grid, cv=KFold(3))
    search.fit(
        X, y, bestsubsetselector__sample_weight=weights, ridgeregressor__sample_weight=weights
    )
    assert search.best_params_ == {"bestsubsetselector__size": 2, "ridgeregressor__k": "gcv"}
    assert list(search.best_estimator_[-1].feature_names_in_) == ["b", "e"]


def test_a_missing_scikit_learn_names_the_extra():
    code = "import sys; sys.modules['sklearn'] = None; import gpusel.estimators"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "extra 'sklearn'" in run.stderr


@pytest.fixture(scope="module")
def typed(cars):
    X, y = cars
    shift = np.where(X.am, "manual", "auto")
    return X[["wt", "gear", "drat"]].assign(cyl=X.cyl.astype("category"), shift=shift), y


def test_factors_enter_whole(typed):
    import polars

    X, y = typed
    model = BestSubsetRegressor(size=3).fit(X, y)
    assert X.columns[model.support_].tolist() == ["wt", "cyl"]
    coded = pd.get_dummies(X[["wt", "cyl"]], drop_first=True)
    oracle = LinearRegression().fit(coded, y)
    assert_allclose(model.predict(X), oracle.predict(coded))
    coef = pd.Series(model.coef_, model.coef_names_)
    assert_allclose(coef[["wt", "cyl6", "cyl8"]], oracle.coef_)
    assert not coef.drop(["wt", "cyl6", "cyl8"]).any()
    plain = X.astype({"cyl": int})
    for other in (plain, polars.from_pandas(plain), plain.to_numpy()):
        named = BestSubsetRegressor(size=3, factors=[3]).fit(other, y)
        assert_allclose(named.predict(other), oracle.predict(coded))


def test_categories_gaps_and_new_levels_go_through_a_pipeline(typed):
    X, y = typed
    X = X.assign(wt=X.wt.mask(np.arange(32) == 3))
    steps = BestSubsetSelector(size=3, missing="fill"), RidgeRegressor(missing="fill", unseen="nan")
    pipeline = make_pipeline(*steps).fit(X, y)
    assert_allclose(pipeline.predict(X), gpusel.ridge(X[["wt", "cyl"]], y, missing="fill").fitted)
    assert np.isnan(pipeline.predict(X.assign(cyl=5))).all()
    both = RidgeRegressor(missing="fill").fit(X, np.column_stack([y, -y]))
    assert both.predict(X).shape == (32, 2)
    assert both.coef_.shape == (2, 8)
    with pytest.raises(ValueError, match="'wt' has a missing value"):
        RidgeRegressor().fit(X, y)


def test_groups_enter_together(cars):
    X, y = cars
    assert BestSubsetSelector(size=2).fit(X, y).get_feature_names_out().tolist() == ["cyl", "wt"]
    for groups in ([["wt", "vs"]], {"route": [4, 6]}):
        chosen = BestSubsetSelector(size=2, groups=groups).fit(X, y).get_feature_names_out()
        assert chosen.tolist() == ["wt", "vs"]


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", [BestSubsetRegressor, RidgeRegressor])
def test_a_level_is_not_taken_for_a_feature_of_the_same_name(kind, intercept):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((80, 13))
    X[:, 1] = rng.integers(0, 3, 80)
    y = 3 * (X[:, 1] == 1) + X[:, 10] - 2 * X[:, 11] + rng.normal(0, 0.1, 80)
    fitted = kind(factors=[1], fit_intercept=intercept).fit(X, y)
    columns = np.c_[X[:, 0], X[:, [1]] == np.arange(3), X[:, 2:]]
    assert_allclose(columns @ fitted.coef_ + fitted.intercept_, fitted.predict(X))
    assert fitted.coef_names_[1:4].tolist() == ["x1[0]", "x1[1]", "x1[2]"]
    assert fitted.result_.coef.index.is_unique


@pytest.mark.parametrize("kind", [BestSubsetRegressor, RidgeRegressor])
def test_counts_repeat_rows_in_the_medians_too(kind):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((40, 2))
    y, counts = X.sum(axis=1) + rng.standard_normal(40), rng.integers(0, 2, 40) + 5 * (X[:, 0] > 0)
    X[::5, 0] = X[::7, 1] = np.nan
    rows = X.repeat(counts, axis=0)
    fills = np.nanmedian(rows, axis=0)
    expected = kind().fit(np.where(np.isnan(rows), fills, rows), y.repeat(counts))
    predicted = kind(missing="fill", frequency_weights=True).fit(X, y, counts).predict(X)
    assert_allclose(predicted, expected.predict(np.where(np.isnan(X), fills, X)), rtol=1e-6)
