"""How a ridge fit is shown: plots and the command."""

import io
import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from typer.testing import CliRunner

import gpusel
from gpusel.cli import app
from gpusel.shrinkage.choice import RULES
from tests import ridge_naive as naive

KINDS = ["trace", "vif", "gcv", "loocv", "mse"]


@pytest.fixture(scope="module")
def hald():
    return gpusel.ridge("y ~ .", gpusel.example("hald"), k="gcv")


def _draw(fit, kind):
    ax = fit.plot(kind, Figure(figsize=(8, 4), layout="constrained").subplots())
    ax.figure.draw_without_rendering()
    return ax


@pytest.mark.parametrize("kind", KINDS)
def test_a_curve_passes_through_the_fit_at_its_k(kind, backend):
    fit = gpusel.ridge("y ~ .", gpusel.example("hald"), backend=backend)
    ax = _draw(fit, kind)
    expected = {
        "trace": fit.standardized_coef,
        "vif": fit.vif,
        "gcv": [fit.gcv],
        "loocv": [fit.press / 13],
        "mse": [fit.mse, fit.variance, fit.bias2],
    }
    curves = [line.get_xydata() for line in ax.lines if len(line.get_xdata()) > 100]
    np.testing.assert_allclose([xy[xy[:, 0] == fit.k, 1][0] for xy in curves], expected[kind])
    assert "k = 0.0119 (reml)" in [text.get_text() for text in ax.texts]


@pytest.mark.parametrize("kind", ["trace", "vif"])
def test_names_stay_text_and_do_not_overlap(kind):
    x, y = naive.problem(0, 100, 60)
    names = [f"a rather long $\\name_{j}$ from a survey" for j in range(60)]
    ax = _draw(gpusel.ridge(pd.DataFrame(x, columns=names), y), kind)
    labels = [text for text in ax.texts if "rather" in text.get_text()]
    boxes = [Text.get_window_extent(label) for label in labels]
    assert len({label.get_text() for label in labels}) == 10
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert min(box.x0 for box in boxes) >= 0


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("k", "mark"), [(0, "← k = 0"), (np.inf, "k = ∞ →")])
def test_a_k_at_an_end_is_marked_there(kind, k, mark):
    x, y = naive.problem(0, p=2)
    x[:, 1] = 5
    assert mark in [text.get_text() for text in _draw(gpusel.ridge(x, y, k=k), kind).texts]


def test_plots_that_do_not_exist(hald):
    with pytest.raises(gpusel.InputError, match="'trace', 'vif'"):
        hald.plot("rms")
    with pytest.raises(gpusel.InputError, match="'gcv', 'loocv'"):
        gpusel.ridge(*naive.problem(0, 5, 9)).plot("mse")


def _run(*arguments):
    return CliRunner().invoke(app, ["ridge", *map(str, arguments)])


def test_the_command_prints_every_rule_and_draws(tmp_path):
    result = _run("example:hald", "--k", "hoerl_kennard_improved", "--plot", tmp_path / "k.png")
    assert "k = 0.0149857, chosen by hoerl_kennard_improved" in result.stdout
    assert all(rule in result.stdout and rule in _run("--help").stdout for rule in RULES)
    assert (tmp_path / "k.png").read_bytes().startswith(b"\x89PNG")


def test_the_command_passes_its_options_on():
    options = "--k double_h --A 1,2,3,4 --h1 2 --h2 3 --no-scale --vif-limit 5 --folds 3 --seed 2"
    record = json.loads(_run("example:hald", *options.split(), "--format", "json").stdout)
    keywords = {"A": [1, 2, 3, 4], "h1": 2, "h2": 3, "vif_limit": 5, "folds": 3, "seed": 2}
    fit = gpusel.ridge("y ~ .", gpusel.example("hald"), k="double_h", scale=False, **keywords)
    assert record["coef"] == pytest.approx(fit.coef.to_dict())
    assert [row["k"] for row in record["rules"]] == pytest.approx(fit.rules["k"].to_list())


@pytest.mark.parametrize("show", ["rules", "path", "iterates", "canonical"])
def test_the_command_shows_each_table(show, hald):
    arguments = ("example:hald", "--k", "gcv", "--show", show)
    table = pd.read_csv(io.StringIO(_run(*arguments, "--format", "csv").stdout), index_col=0)
    expected = getattr(hald, show).select_dtypes("number")
    np.testing.assert_allclose(table[expected.columns], expected)
    assert len(_run(*arguments).stdout.splitlines()) > len(expected)


def test_the_command_takes_several_responses():
    arguments = ("example:mtcars", "--response", "mpg,qsec")
    records = json.loads(_run(*arguments, "--format", "json").stdout)
    cars = gpusel.example("mtcars")
    fits = gpusel.ridge(cars.drop(columns=["mpg", "qsec"]), cars[["mpg", "qsec"]])
    assert {row["response"]: row["k"] for row in records} == pytest.approx(fits.k.to_dict())
    assert _run(*arguments, "--show", "path").exit_code == 2


@pytest.mark.parametrize("bad", [["--k", "-1"], ["--k", "cgv"], ["--grid", "1,a"], ["--A", "1"]])
def test_bad_input_gives_one_message(bad):
    result = _run("example:hald", *bad)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)


def test_no_lambda_of_mass_equals_a_fit_with_a_factor():
    cars = gpusel.example("mtcars")
    assert np.isnan(gpusel.ridge("mpg ~ wt + factor(cyl)", cars, k=0.5).equivalents["MASS"])
    assert gpusel.ridge("mpg ~ wt + cyl", cars, k=0.5).equivalents["MASS"] == 16
