"""`gpusel batch`."""

import io
import json
import shlex

import pandas as pd
import pytest
from typer.testing import CliRunner

import gpusel
from gpusel.cli import app

CARS = "example:mtcars --formula 'mpg ~ wt + hp + qsec'"


def run(line):
    return CliRunner().invoke(app, ["batch", *shlex.split(line)], catch_exceptions=False)


def test_groups_as_json_agree_with_one_problem():
    cars = gpusel.example("mtcars")
    automatic, manual = json.loads(run(f"{CARS} --by am --criterion aic --format json").stdout)
    fit = gpusel.best_model("mpg ~ wt + hp + qsec", cars[cars.am == 1], criterion="aic")
    assert (automatic["problem"], manual["problem"], manual["status"]) == (0, 1, "optimal")
    assert (manual["terms"], manual["n"]) == (list(fit.terms), 13)
    assert manual["coef"] == pytest.approx({"hp": 0, **fit.coef})


def test_ridge_of_several_responses_as_csv():
    text = run("example:mtcars --response mpg,qsec --fit ridge --k hkb --format csv").stdout
    table = pd.read_csv(io.StringIO(text), index_col="response")
    fit = gpusel.ridge("qsec ~ . - mpg", gpusel.example("mtcars"), k="hkb")
    assert list(table.loc["qsec", ["k", "coef(wt)"]]) == pytest.approx([fit.k, fit.coef["wt"]])


def test_subsets_list_every_model_and_keep_the_failures():
    result = run(f"{CARS} --by am --by gear --by vs --fit subsets --format csv")
    assert result.exit_code == 0
    assert "problems have no fit" in result.stderr
    table = pd.read_csv(io.StringIO(result.stdout))
    assert list(table.query("am == 0 and gear == 3 and vs == 0")["size"]) == [0, 1, 2, 3]
    assert "constant" in table.query("am == 1 and gear == 5 and vs == 1").reason.item()
    first = json.loads(run(f"{CARS} --by am --fit subsets --format json").stdout)[0]
    assert [model["size"] for model in first["models"]] == [0, 1, 2, 3]


def test_a_groups_label_stays_text_in_a_spreadsheet(tmp_path):
    cars = gpusel.example("mtcars")
    cars.assign(am=cars.am.map({0: "=1+1", 1: "b"})).to_csv(tmp_path / "cars.csv", index=False)
    assert "\n'=1+1," in run(f"{tmp_path}/cars.csv -y mpg --by am --format csv").stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--by gears", "Did you mean 'gear'"),
        ("--k gcv", "--k does not go with --fit best"),
        ("--fit ridge --max-size 2", "--max-size does not go with --fit ridge"),
        ("--by am --min-size 7", "No problem has a fit"),
    ],
)
def test_bad_input_exits_with_2(options, message):
    result = run(f"{CARS} {options}")
    assert result.exit_code == 2
    assert message in result.stderr


def test_a_groups_code_keeps_its_leading_zero(tmp_path):
    cars = gpusel.example("mtcars")
    cars.assign(am=cars.am.map({0: "01", 1: "02"})).to_csv(tmp_path / "cars.csv", index=False)
    line = f"{tmp_path}/cars.csv --formula 'mpg ~ wt' --by am --by vs --format json"
    keys = [entry["problem"] for entry in json.loads(run(line).stdout)]
    assert keys == [["01", 0], ["01", 1], ["02", 0], ["02", 1]]
