"""The held-out error of choosing by a criterion, against a search of each fold."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpusel


@pytest.mark.parametrize("formula", ["mpg ~ . - carb", "mpg ~ factor(cyl) + poly(hp, 3)"])
def test_each_criterion_chooses_again_in_each_fold(formula):
    cars = gpusel.example("mtcars")
    checked = gpusel.cross_validate(formula, cars, folds=4, weights="carb")
    assert list(checked.criteria) == ["mse", "se", "mean_size"]
    for name, row in checked.criteria.iterrows():
        errors, sizes = [], []
        for _, held in cars.groupby(checked.folds):
            fit = gpusel.best_model(formula, cars.drop(held.index), criterion=name, weights="carb")
            errors.append(np.average((held.mpg - fit.predict(held)) ** 2, weights=held.carb))
            sizes.append(fit.size)
        weights = cars.carb.groupby(checked.folds).sum()
        se = np.sqrt(np.cov(errors, aweights=weights, ddof=0) / 3)
        assert_allclose(row, [np.average(errors, weights=weights), se, np.mean(sizes)], 1e-9)
    checked.save(file := io.BytesIO())
    pd.testing.assert_frame_equal(gpusel.load(file).criteria, checked.criteria)


def test_a_size_that_only_a_fold_has():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": [*"aabb" * 5, "c", "c"], "fold": [0, 1] * 10 + [0, 0]})
    data["y"] = 9.0 * (data.g == "b") + rng.normal(size=22)
    checked = gpusel.cross_validate("y ~ g", data, folds="fold")
    assert checked.criteria.mean_size["bic"] == 1.5
    assert_allclose(checked.criteria.mse["bic"], checked.table.mse.iloc[-1])


def test_a_criterion_that_is_undefined_has_no_error():
    X = np.random.default_rng(0).normal(size=(12, 16))
    table = gpusel.cross_validate(X[:, 1:], X[:, 0], folds=3, max_size=2).criteria
    assert list(table.index[table.mse.isna()]) == ["cp"]
