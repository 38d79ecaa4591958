"""`centred`, against the same model of variables from which the origin was taken by hand."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpusel
from gpusel import InputError

SURFACE = "h ~ E * N + I(E^2)"


def survey(east=5e5, north=4.2e6):
    rng = np.random.default_rng(0)
    e, n = rng.uniform(0, 100, (2, 60))
    h = 50 + e / 10 - (e - 50) ** 2 / 300 + (e - 50) * (n - 50) / 500 + rng.normal(size=60) / 20
    return pd.DataFrame({"E": e + east, "N": n + north, "h": h, "g": rng.choice(list("abc"), 60)})


def moved(data, origins):
    return data.assign(**{name: data[name] - origin for name, origin in origins.items()})


def full(formula, data, **keywords):
    found = gpusel.best_subsets(formula, data, **keywords)
    return found.model(found.table["size"].max())


@pytest.mark.parametrize("far", [(5e5, 4.2e6), (200, -300)])
@pytest.mark.parametrize(
    "formula",
    [SURFACE, "h ~ E + N + g", "h ~ g * E + I(E^2)", "h ~ poly(E, N, degree = 2, raw = TRUE)"],
)
def test_a_fit_equals_that_of_moved_variables(formula, far):
    data = survey(*far)
    fit = full(formula, data)
    centred = fit.centred()
    wanted = full(formula, moved(data, centred.origins))
    assert all(origin % 10 == 0 for origin in centred.origins.values())
    assert_allclose(centred.table, wanted.table, 1e-6)
    assert_allclose(centred.robust().vcov, wanted.robust().vcov, 1e-6)
    assert_allclose(centred.predict(data, "prediction"), fit.predict(data, "prediction"))
    assert fit.origins is None
    assert "except" not in centred.origin_note


def test_an_average_and_ridge_equal_those_of_moved_variables():
    data, origins = survey(), {"E": 500_000, "N": 4_200_000}
    mean = gpusel.average(SURFACE, data.assign(h=data.h + 40 * np.sin(data.index)))
    wanted = gpusel.average(SURFACE, moved(data, origins).assign(h=mean.fitted + mean.residuals))
    assert_allclose(mean.centred(origins).table, wanted.table, 1e-6)
    shrunk = gpusel.ridge("h ~ E + N + g", data, k=0.1)
    wanted = gpusel.ridge("h ~ E + N + g", moved(data, origins), k=0.1)
    assert_allclose(shrunk.centred(origins).table, wanted.table, 1e-6)
    for result in (mean, shrunk):
        assert "E stands for E - 500050" in str(result)


@pytest.mark.parametrize("formula", [SURFACE, "h ~ E + N"])
def test_the_printout_reproduces_the_surface_to_a_millimetre(formula):
    data = survey()
    fit = full(formula, data)
    for text in (str(fit), fit.summary()):
        origins = {name: float(at) for name, at in re.findall(r"stands for (\w) - (\d+)", text)}
        e, n = data.E - origins["E"], data.N - origins["N"]
        columns = {"Intercept": 1, "E": e, "N": n, "E:N": e * n, "I(E^2)": e**2}
        printed = dict(re.findall(r"(?m)^(\S+) +(-?\d\S+)", text))
        heights = sum(float(printed[name]) * columns[name] for name in fit.coef.index)
        assert abs(heights - fit.fitted).max() < 1e-3
    assert fit.printed.table.vif.max() < 2


@pytest.mark.parametrize(
    ("formula", "unmoved"),
    [
        ("h ~ E + I(E > 500050) + N + g", "I(E > 500050)TRUE"),
        ("h ~ E + I(E^2) + pmax(E - 500050, 0) + N", "pmax(E - 500050, 0)"),
        ("h ~ poly(E, 2, raw = TRUE) + poly(N, 2, raw = TRUE) + E:N", "E:N"),
    ],
)
def test_the_printout_names_the_columns_that_keep_the_raw_variable(formula, unmoved):
    data = survey()
    centred = full(formula, data).centred()
    assert f", except in {unmoved}." in centred.origin_note
    e, n = data.E - centred.origins["E"], data.N - centred.origins["N"]
    columns = {"Intercept": 1, "E": e, "N": n, "I(E^2)": e**2, "gb": data.g == "b"}
    columns |= {"gc": data.g == "c", "E:N": data.E * data.N, "I(E > 500050)TRUE": data.E > 500050}
    columns["pmax(E - 500050, 0)"] = np.maximum(data.E - 500050, 0)
    for power in (1, 2):
        columns[f"poly(E, 2, raw = TRUE){power}"] = e**power
        columns[f"poly(N, 2, raw = TRUE){power}"] = n**power
    heights = sum(value * columns[name] for name, value in centred.coef.items())
    assert abs(heights - centred.fitted).max() < 1e-3


def test_a_saved_fit_keeps_its_centred_form():
    fit = full(SURFACE, survey(200, 300))
    for result in (fit, fit.centred()):
        result.save(file := io.BytesIO())
        file.seek(0)
        assert_allclose(gpusel.load(file).centred().table, fit.centred().table)


def test_ordinary_data_prints_as_it_is():
    for formula, name in (("mpg ~ wt * hp", "mtcars"), ("Employed ~ .", "longley")):
        assert "stands for" not in full(formula, gpusel.example(name)).summary()


def test_an_origin_that_would_change_the_model_is_refused():
    data = survey(200, 300)
    fit = full("h ~ I(E^2) + N", data)
    assert list(fit.centred().origins) == ["N"]
    with pytest.raises(InputError, match="'E' cannot take another origin"):
        fit.centred({"E": 250})
    with pytest.raises(InputError, match="must be a number"):
        fit.centred({"N": "north"})
    with pytest.raises(InputError, match="intercept"):
        full("h ~ E - 1", data).centred()
    with pytest.raises(InputError, match="only under the hierarchy"):
        gpusel.average(SURFACE, data, hierarchy=False).centred()
