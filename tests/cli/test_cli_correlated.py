"""Correlated errors, robust errors and ridge's include, from the command line."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpusel
from gpusel.inputs.files import TableFile
from tests.cli.test_cli import run
from tests.results.test_correlated import scattered, series

DATA = series()[["a", "b", "c", "y"]].assign(firm=np.arange(60) % 7)
FORMULA = "y ~ a + b + c"


@pytest.fixture(autouse=True, params=[False, True], ids=["small", "large"])
def folder(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(TableFile, "is_large", lambda _: request.param)
    DATA.to_csv("d.csv", index=False)
    np.savetxt("V.csv", scattered(60), delimiter=",")


def table(line):
    done = run(f"{line} --format csv")
    assert done.exit_code == 0, done.stderr
    return pd.read_csv(io.StringIO(done.stdout), index_col=0)


@pytest.mark.parametrize(
    ("options", "keywords", "robust"),
    [
        ("--exclude firm --covariance V.csv", {"covariance": scattered(60)}, {}),
        ("--exclude firm --ar1 -0.5 --robust HC2", {"ar1": -0.5}, {"kind": "HC2"}),
        ("--exclude firm --ar1 estimate", {"ar1": "estimate"}, {}),
        ("--exclude firm --lags 0", {}, {"lags": 0}),
        ("--cluster firm", {}, {"cluster": "firm"}),
        ("--cluster firm --exclude firm", {}, {"cluster": "firm"}),
    ],
)
def test_best_gives_and_saves_pythons_table(options, keywords, robust):
    fit = gpusel.best_model(FORMULA, DATA, **keywords)
    fit = fit.robust(**robust) if robust else fit
    assert_allclose(table(f"best d.csv -y y {options} --save m.gpusel"), fit.table, 1e-6)
    assert_allclose(gpusel.load("m.gpusel").table, fit.table, 1e-6)
    record = json.loads(run(f"best d.csv -y y {options} --format json").stdout)
    assert record["ar1"] == pytest.approx(fit.ar1)
    assert record["durbin_watson"] == pytest.approx(fit.durbin_watson)


@pytest.mark.parametrize(
    ("formula", "terms"),
    [("y ~ .", "a b c"), ("y ~ . - firm", "a b c"), ("y ~ . + firm", "a b c firm")],
)
def test_the_dot_leaves_the_clusters_out(formula, terms):
    found = table(f"best d.csv --formula '{formula}' --cluster firm --criterion 0")
    assert found.index.tolist() == ["Intercept", *terms.split()]


@pytest.mark.parametrize(
    ("options", "for_search", "for_errors"),
    [
        ("--cluster firm --cluster t", {}, {"cluster": ["firm", "t"]}),
        ("--cluster firm,t", {}, {"cluster": ["firm", "t"]}),
        ("--lags 2 --time t --series firm", {}, {"lags": 2, "time": "t", "series": "firm"}),
        ("--ar1 0.5 --time t --series firm", {"ar1": 0.5, "time": "t", "series": "firm"}, None),
    ],
)
def test_labels_reach_the_library_and_are_no_candidates(options, for_search, for_errors):
    data = DATA.assign(t=np.arange(60) // 7).sample(frac=1, random_state=0)
    data.to_csv("panel.csv", index=False)
    fit = gpusel.best_model("y ~ a + b + c", data, criterion=0, **for_search)
    wanted = fit if for_errors is None else fit.robust(**for_errors)
    assert_allclose(table(f"best panel.csv -y y --criterion 0 {options}"), wanted.table)


def test_centred_and_weighted_predictions():
    data = DATA.assign(a=DATA.a + 1e6, w=1 + DATA.firm)
    data.to_csv("far.csv", index=False)
    fit = gpusel.best_model("y ~ a", data, weights="w")
    found = table("best far.csv --formula 'y ~ a' --weights w --centred --save m.gpusel")
    assert_allclose(found, fit.centred().table, 1e-6)
    limits = table("predict m.gpusel far.csv --interval prediction").reset_index()
    assert_allclose(limits, fit.predict(data, "prediction", weights="w"), 1e-6)


def test_ridge_and_criteria():
    fit, given = gpusel.ridge(FORMULA, DATA, include="a", k=2), f"d.csv --formula '{FORMULA}'"
    assert_allclose(table(f"ridge {given} --include a --k 2 --save m.gpusel").estimate, fit.coef)
    limits = table("predict m.gpusel d.csv --interval prediction").reset_index()
    assert_allclose(limits, fit.predict(DATA, "prediction"))
    one = gpusel.ridge(FORMULA, DATA[DATA.firm == 0], include="a", k=2).coef["a"]
    batch = table(f"batch {given} --by firm --fit ridge --include a --k 2")
    assert_allclose(batch["coef(a)"][0], one)
    criteria = gpusel.cross_validate(FORMULA, DATA).criteria
    assert_allclose(table(f"cross-validate {given} --criteria"), criteria)
    assert "neither covariance nor ar1" in run(f"cross-validate {given} --ar1 0.5").stderr


def test_predict_takes_one_weight_for_all_rows():
    table(f"best d.csv --formula '{FORMULA}' --covariance V.csv --save m.gpusel")
    limits = table("predict m.gpusel d.csv --interval prediction --weights 0.1").reset_index()
    fit = gpusel.best_model(FORMULA, DATA, covariance=scattered(60))
    assert_allclose(limits, fit.predict(DATA, "prediction", weights=0.1))


def test_predict_finds_a_problem_as_the_file_spells_it():
    DATA.assign(firm=DATA.firm.map("{:02}".format)).to_csv("d.csv", index=False)
    table(f"batch d.csv --formula '{FORMULA}' --by firm --save m.gpusel")
    fit = gpusel.best_model(FORMULA, DATA[DATA.firm == 3])
    assert_allclose(table("predict m.gpusel d.csv --problem 03").index, fit.predict(DATA))


def test_a_result_that_cannot_be_saved_is_still_printed():
    DATA.head(6).to_csv("few.csv", index=False)
    done = run("subsets few.csv -y y --save m.gpusel")
    assert "Best subsets" in done.stdout
    assert "save it with --save-rows" in done.stderr
    assert done.exit_code == 2
    assert run("subsets few.csv -y y --save m.gpusel --save-rows").exit_code == 0
