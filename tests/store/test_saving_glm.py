"""Logistic and Poisson results in files and pickles, and what a file without rows refuses."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal

import gpusel
from gpusel import InputError
from tests.store.test_leaks import sums_in
from tests.store.test_saving import arrays_in, loaded, saved

BIRTHS = gpusel.example("birthwt").assign(year=lambda births: 2000 + births.age % 10)
BIRTHS["size"] = BIRTHS.low.map({0: "normal", 1: "small"})
CLAIMS = gpusel.example("insurance")
FITS = {
    "levels": ("size ~ . - low", BIRTHS, "binomial"),
    "no intercept": ("low ~ 0 + race + lwt + I(2 * lwt)", BIRTHS, "binomial"),
    "powers": ("low ~ year + I(year^2) + ns(lwt, 2)", BIRTHS, "binomial"),
    "exposure": ("Claims ~ . - Holders + offset(log(Holders))", CLAIMS, "quasipoisson"),
    "pairs": ("cbind(Claims, Holders - Claims) ~ .", CLAIMS, "binomial"),
}


@pytest.mark.parametrize("name", FITS)
def test_a_stored_fit_tells_and_predicts_the_same(name):
    formula, data, family = FITS[name]
    function = gpusel.fit if name in ("no intercept", "powers") else gpusel.best_model
    fit = function(formula, data, family=family)
    whole = [pickle.loads(pickle.dumps(fit)), copy.deepcopy(fit), loaded(saved(fit, rows=True))]
    bare = loaded(saved(fit))
    for again in (*whole, bare, loaded(saved(bare)), pickle.loads(pickle.dumps(bare))):
        assert again.summary() == fit.summary()
        assert_frame_equal(again.ratios(), fit.ratios())
        assert_frame_equal(again.anova(), fit.anova())
        assert_frame_equal(again.predict(data, "confidence"), fit.predict(data, "confidence"))
    for again in whole:
        assert_series_equal(again.cooks_distance, fit.cooks_distance)
        assert_frame_equal(again.selection.table, fit.selection.table)
    for needs_rows in (bare.predict, bare.robust, bare.selection.best, lambda: bare.confint(0.5)):
        with pytest.raises(InputError, match="rows=True"):
            needs_rows()


def test_a_file_without_rows_has_only_the_information_of_its_own_columns():
    fit = gpusel.best_model("low ~ lwt + age + ht", BIRTHS, family="binomial", nbest=3)
    assert fit.terms == ("lwt", "ht")
    content = saved(fit)
    assert max(array.size for array in arrays_in(content)) < 20
    (sums,) = sums_in(content)
    information = np.zeros((4, 4))
    information[np.ix_([0, 1, 3], [0, 1, 3])] = np.linalg.inv(fit.vcov)
    assert_allclose(sums.cross_products[:4, :4], information)
    # Its response is the linear predictor, which adds nothing to the coefficients.
    assert np.linalg.matrix_rank(sums.root, 1e-6) == 2
    assert len(loaded(content).selection.outcome.rank) == 1


def _telling_fits():
    rng = np.random.default_rng(0)
    x = rng.normal(size=60)
    data = pd.DataFrame({"x": x, "y": rng.poisson(3, 60), "g": ["a", "b"] * 30})

    def fit(formula, **columns):
        return gpusel.fit(formula, data.assign(**columns), family="poisson")

    row = data.index.to_numpy()
    one_event = data.y.where((data.g == "a") | (row == 2 * abs(x[1::2]).argmin() + 1), 0)
    return {
        "separated": lambda: fit("y ~ g", y=data.y.where(data.g == "a", 0)),
        "robust": lambda: fit("y ~ x").robust(),
        "fewer than 10 rows": lambda: fit("y ~ x + g", g=np.where(row < 3, "A", data.g)),
        "fewer than 5 rows": lambda: gpusel.fit("y ~ x", data[:6], family="poisson"),
        "a row or two": lambda: fit("y ~ x + z", z=x + (row < 2)),
        "so much leverage": lambda: fit("y ~ x * g", y=one_event),
        "each of its models": lambda: fit("y ~ x").selection,
    }


@pytest.mark.parametrize("cause", _telling_fits())
def test_what_might_give_a_row_away_needs_the_rows(cause):
    result = _telling_fits()[cause]()
    with pytest.raises(InputError, match=f"{cause}.*rows=True"):
        saved(result)
    assert str(loaded(saved(result, rows=True))) == str(result)
