"""A batch of logistic or Poisson problems gives what each would give alone."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpusel
from gpusel import InputError
from tests.in_r import r_frame


@pytest.fixture(scope="module")
def births():
    data = gpusel.example("birthwt").reset_index(drop=True)
    data.loc[5, "ftv"] = np.nan
    return data.assign(weight=data.low.map({0: "fine", 1: "low"}), year=data.age + 2000)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("weight ~ lwt + smoke + ptl", "binomial"),
        ("cbind(ftv, age) ~ lwt + smoke", "binomial"),
        ("ftv ~ year + I(year^2) + smoke + offset(log(lwt))", "quasipoisson"),
        ("ftv ~ 0 + factor(smoke) + poly(age, 2)", "poisson"),
    ],
)
def test_each_group_is_searched_as_it_would_be_alone(births, formula, family):
    options = {"family": family, "criterion": 0.3}
    batch = gpusel.batch.best_model(formula, births, by="race", **options)
    assert sorted(batch) == sorted(births.race.unique())
    for race, group in births.groupby("race"):
        alone = gpusel.best_model(formula, group, **options)
        row = batch.table.loc[race]
        assert (row.terms, row.n, row.n_dropped) == (alone.terms, alone.n, alone.n_dropped)
        assert_allclose([row.deviance, row.aicc], [alone.deviance, alone.aicc])
        assert_allclose(batch.coef.loc[race, alone.coef.index], alone.coef, 1e-6)
        assert (batch.coef.loc[race].drop(alone.coef.index) == 0).all()
        assert (batch[race].formula, batch[race].event) == (alone.formula, alone.event)
        assert_allclose(batch[race].predict(group), alone.predict(group), 1e-7)
    assert f"The family is {family}" in str(batch)


def test_many_responses_are_fitted_as_by_glm(r, births):
    data = births[["low", "ui", "age", "lwt"]]
    batch = gpusel.batch.best_subsets(data, ["low", "ui"], family="binomial", criterion=0)
    for name in batch:
        theirs = r(f"function(d) coef(glm({name} ~ age + lwt, binomial, d))")(r_frame(data))
        assert_allclose(batch.coef.loc[name], theirs, 1e-6)
    assert list(batch.models.loc["ui", "size"]) == list(batch["ui"].table["size"]) == [0, 1, 2]


def test_a_stack_has_failures_and_separation_apart():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4, 40, 2))
    y = np.array([rng.random(40) < 0.5, x[1, :, 0] > 0, np.zeros(40), np.full(40, 2)], dtype=float)
    y[3, 0] = 0
    batch = gpusel.batch.best_model(x, y, family="binomial", within=3)
    assert list(batch.table.separated) == [False, True, False, False]
    assert "constant" in batch.failed[2]
    assert "takes 0 and 1" in batch.failed[3]
    assert batch.coef.iloc[1, 1] == np.inf
    assert batch.coef.loc[2].isna().all()
    assert "Separated" in str(batch)
    assert list(batch.table.n) == [40] * 4
    listed = gpusel.batch.best_model(list(x), list(y), family="binomial")
    pd.testing.assert_frame_equal(listed.coef, batch.coef)
    assert batch[0].selection.average().n_models == len(batch.models.loc[[0]])


def test_what_is_not_built_is_refused(births):
    call = ("low ~ lwt", births)
    with pytest.raises(TypeError, match="least squares alone"):
        gpusel.batch.ridge(*call, by="race", family="binomial")
    for keywords in ({"k": 1}, {"criterion": "cp"}, {"sigma2": 1}):
        with pytest.raises(InputError, match="for least squares"):
            gpusel.batch.best_subsets(*call, by="race", family="binomial", **keywords)


def test_it_is_saved_only_with_its_rows(births, tmp_path):
    batch = gpusel.batch.best_model("weight ~ lwt + smoke", births, by="race", family="binomial")
    with pytest.raises(InputError, match="rows=True"):
        batch.save(tmp_path / "batch.gpusel")
    batch.save(tmp_path / "batch.gpusel", rows=True)
    loaded = gpusel.load(tmp_path / "batch.gpusel")
    assert str(loaded) == str(batch)
    pd.testing.assert_frame_equal(loaded.coef, batch.coef)


def test_each_problem_has_its_own_default_criterion():
    """With few rows, the default must allow for separation by chance."""
    rng = np.random.default_rng(0)
    xs = [rng.normal(size=(rows, 9)) for rows in (12, 14, 200)]
    ys = [np.arange(len(x)) % 2 for x in xs]
    alone = [gpusel.best_model(x, y, family="binomial") for x, y in zip(xs, ys, strict=True)]
    assert len({fit.criterion for fit in alone}) > 1
    values = [fit.selection.statistic(fit.criterion)[0] for fit in alone]
    for search in (gpusel.batch.best_model, gpusel.batch.best_subsets):
        batch = search(xs, ys, family="binomial")
        assert list(batch.table.terms) == [fit.terms for fit in alone]
        assert_allclose(batch.table.criterion, values)
        assert "each problem's default" in " ".join(str(batch).split())
