"""The weights of new rows, and which of them a model can estimate."""

import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import gpusel
from gpusel import InputError


def weighted(n=300):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=n), "w": rng.uniform(1, 20, n) / 1000})
    return data.assign(y=30 * data.x + rng.normal(size=n) / np.sqrt(data.w))


def reopened(result):
    result.save(file := io.BytesIO())
    file.seek(0)
    return gpusel.load(file)


RESULTS = {
    "fit": gpusel.best_model,
    "saved": lambda *a, **k: reopened(gpusel.best_model(*a, **k)),
    "gls": lambda *a, **k: reopened(gpusel.best_model(*a, ar1=0.0, **k)),
    "batch": lambda *a, **k: gpusel.batch.best_model(*a, by=[0] * 300, **k)[0],
    "average": gpusel.average,
    "ridge": lambda *a, **k: gpusel.ridge(*a, k=0, **k),
}


@pytest.mark.parametrize("kind", RESULTS)
def test_a_prediction_interval_takes_the_fits_column_of_weights(kind):
    data = weighted()
    theirs = smf.wls("y ~ x", data, weights=data.w).fit().get_prediction(data, weights=data.w)
    result = RESULTS[kind]("y ~ x", data, weights="w")
    band = result.predict(data, "prediction")
    assert_allclose(band[["lower", "upper"]], theirs.conf_int(obs=True), 1e-7)
    assert_allclose(result.predict(data.iloc[3], "prediction"), band.iloc[[3]])
    with pytest.raises(InputError, match="a column 'w', or weights="):
        result.predict(data[["x"]], "prediction")
    assert len(result.predict(data[["x"]], "confidence")) == len(data)

    result = RESULTS[kind]("y ~ x", data, weights=data.w.to_numpy())
    with pytest.raises(InputError, match="Give weights="):
        result.predict(data, "prediction")
    assert_allclose(result.predict(data, "prediction", weights="w"), band)


def test_weights_that_only_hold_rows_out_need_none():
    data = weighted().assign(w=np.arange(300) % 2)
    fit = gpusel.best_model("y ~ x", data, weights="w")
    alone = gpusel.best_model("y ~ x", data[1::2])
    assert_allclose(fit.predict(data, "prediction"), alone.predict(data, "prediction"))


def years(n):
    """The level b has only two years, so its quadratic is known nowhere else."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": rng.choice(["a", "b"], n), "year": rng.integers(1950, 2020, n)})
    data.loc[data.g == "b", "year"] = rng.choice([2000, 2002], (data.g == "b").sum())
    curve = (data.year - 1990) ** 2 / 100
    return data.assign(y=np.where(data.g == "a", curve, data.year - 1950) + rng.normal(size=n))


@pytest.mark.parametrize("n", [60, 50_000])
@pytest.mark.parametrize("formula", ["y ~ g + g:year + g:I(year^2)", "y ~ g * (year + I(year^2))"])
def test_a_quadratic_through_two_years_predicts_no_third(formula, n):
    data = years(n)
    new = pd.DataFrame({"g": list("bbbaa"), "year": [2001, 2000, 2002, 2001, 2100]})
    terms = gpusel.best_subsets(formula, data).candidates
    for search in (gpusel.best_model, gpusel.average):
        result = search(formula, data, include=terms)
        with pytest.warns(UserWarning, match="1 new row"):
            predicted = result.predict(new)
        assert predicted.isna().tolist() == [True, False, False, False, False]
        assert_allclose(predicted[1], data.y[(data.g == "b") & (data.year == 2000)].mean(), 1e-6)
        assert result.predict(data).notna().all()


def test_a_fold_knows_a_third_year_for_unseen():
    data = years(60)
    data.loc[data.index[data.g == "b"][0], "year"] = 2001
    assert gpusel.cross_validate("y ~ g + g:year + g:I(year^2)", data, folds=5).n_unseen == 1


def test_a_covariance_may_be_its_diagonal(tmp_path):
    data = weighted()
    wanted = gpusel.best_model("y ~ x", data, weights="w")
    (1 / data.w).to_csv(path := tmp_path / "variances.csv", index=False)
    for diagonal in (1 / data.w, 1 / data[["w"]], list(1 / data.w), path):
        assert_allclose(gpusel.best_model("y ~ x", data, covariance=diagonal).table, wanted.table)


def test_a_covariance_matrix_that_cannot_fit_is_refused():
    rng = np.random.default_rng(0)
    shrunk = gpusel.ridge(rng.normal(size=(5, 300_000)), rng.normal(size=5), k=1)
    with pytest.raises(InputError, match="GB of memory"):
        shrunk.vcov  # noqa: B018
