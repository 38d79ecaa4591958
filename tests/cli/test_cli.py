"""The command line, from arguments to output and exit status."""

import csv
import io
import json
import os
import re
import shlex
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import gpusel
from gpusel.advice import keyword
from gpusel.cli import app

GPUSEL = [sys.executable, "-m", "gpusel"]


def run(line, input=None):
    return CliRunner().invoke(app, shlex.split(line), input, catch_exceptions=False)


def record(line, input=None):
    result = run(f"{line} --format json", input)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout, parse_constant=lambda name: pytest.fail(f"{name} in JSON"))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gpusel.example("swiss").to_csv("swiss.csv")
    return tmp_path


def test_best_of_an_example_needs_no_options():
    assert run("best example:hald").stdout.startswith("y ~ x1 + x2\n")
    found = record("best example:hald")
    assert (found["terms"], found["n"], found["status"]) == (["x1", "x2"], 13, "optimal")
    # Draper and Smith's values
    assert found["rss"] == pytest.approx(57.9045, abs=5e-5)
    assert found["coef"] == pytest.approx({"Intercept": 52.577, "x1": 1.468, "x2": 0.662}, abs=5e-4)


def test_subsets_as_csv_has_every_digit():
    table = pd.read_csv(io.StringIO(run("subsets swiss.csv -y Fertility --format csv").stdout))
    expected = [4015.235656, 3054.168681, 2422.245257, 2158.069487, 2105.042930]
    np.testing.assert_allclose(table.rss[1:], expected, rtol=1e-9)
    assert table.terms[2] == "Education + Catholic"


@pytest.mark.parametrize(
    ("options", "keywords"),
    [
        ("--nbest 2 --min-size 2 --max-size 3", {"nbest": 2, "min_size": 2, "max_size": 3}),
        ("--include cyl,disp --exclude wt", {"include": ["cyl", "disp"], "exclude": ["wt"]}),
        ("--exclude wt --exclude am", {"exclude": ["wt", "am"]}),
        ("--groups wt,hp --groups vs,am", {"groups": [["wt", "hp"], ["vs", "am"]]}),
        ("--groups engine=cyl,disp", {"groups": {"engine": ["cyl", "disp"]}}),
        ("--weights carb --offset wt", {"weights": "carb", "offset": "wt"}),
        ("--no-intercept --sigma2 4", {"intercept": False, "sigma2": 4}),
        ("--k 0.1 --threads 1 --backend numpy", {"k": 0.1}),
        ("--method forward", {"method": "forward"}),
        ("--time-limit 100 --tolerance 1e-12 --no-progress", {}),
    ],
)
def test_options_mirror_the_keywords(options, keywords):
    expected = gpusel.best_subsets(gpusel.example("mtcars"), "mpg", **keywords).table
    models = pd.DataFrame(record(f"subsets example:mtcars {options}")["models"])
    assert models.terms.map(tuple).tolist() == expected.terms.tolist()
    for name in {"rss", "cp"} & set(expected):
        np.testing.assert_allclose(models[name], expected[name], rtol=1e-12)


def test_formulas_and_terms_with_commas():
    found = record(
        "best example:mtcars --formula 'mpg ~ poly(hp, 2) + wt + drat' --criterion 1000 "
        "--include 'poly(hp, 2),drat'"
    )
    assert (found["terms"], found["criterion"]) == (["poly(hp, 2)", "drat"], 1000)


def test_file_options_and_standard_input(folder):
    hald = gpusel.example("hald").rename(columns={"y": "Wärme, cal"})
    content = ("a;b;c;d;e\n" + hald.to_csv(sep=";", decimal=",", index=False)).encode("cp1252")
    options = "-y 'Wärme, cal' --sep ';' --decimal , --encoding cp1252 --skip 1"
    (folder / "hald.txt").write_bytes(content)
    with pd.ExcelWriter("hald.xlsx") as book:
        hald[:6].to_excel(book, sheet_name="first", index=False)
        hald.to_excel(book, sheet_name="all", index=False)
    expected = pytest.approx(record("best example:hald")["coef"], rel=1e-12)
    assert record(f"best hald.txt {options}")["coef"] == expected
    assert record(f"best - {options}", content)["coef"] == expected
    assert record("best hald.xlsx -y 'Wärme, cal' --sheet all")["coef"] == expected


@pytest.mark.parametrize("slip", ["NORTH", "North.", "Ｎｏｒｔｈ"])
def test_a_level_typed_in_two_ways_is_named(slip):
    sites, genes = ["North", "South"] * 5 + [slip] * 2, ["AA", "Aa", "aa"] * 4
    rows = pd.DataFrame({"site": sites, "gene": genes, "y": np.sqrt(np.arange(12))})
    content = rows.to_csv(index=False).encode()
    assert re.search(f"'site' has both .*'{slip}'", run("best - -y y", content).stderr)
    meant = record("best - --formula 'y ~ factor(site) + gene' --criterion 0", content)
    assert meant["size"] == 4


def test_json_has_null_for_what_is_not_finite():
    gpusel.example("mtcars")[:8].to_csv("few.csv")
    last = record("subsets few.csv -y mpg --max-size 5")["models"][-1]
    assert (last["cp"], last["bicc"]) == (None, None)


@pytest.mark.parametrize("command", ["best --criterion 0", "subsets"])
def test_csv_cannot_start_a_spreadsheet_formula(command):
    names = {"x1": "=1+1", "x2": "@a", "x3": "+b", "x4": "-c"}
    gpusel.example("hald").rename(columns=names).to_csv("signs.csv", index=False)
    rows = csv.reader(io.StringIO(run(f"{command} signs.csv -y y --format csv").stdout))
    cells = [cell for row in rows for cell in row]
    assert any(cell.startswith("'=1+1") for cell in cells)
    assert all(re.fullmatch(r"-[\d.e-]+", c) for c in cells if c.startswith(("=", "+", "-", "@")))


def test_output_and_plot_go_to_files(folder):
    result = run("subsets example:hald --output out.JSON --plot out.png --plot-kind cp")
    assert (result.exit_code, result.stdout) == (0, "")
    assert len(json.loads((folder / "out.JSON").read_text())["models"]) == 5
    assert (folder / "out.png").read_bytes().startswith(b"\x89PNG")
    assert run("best example:hald --plot best.svg").exit_code == 0
    assert "Fitted" in (folder / "best.svg").read_text()


def test_a_long_table_is_printed_whole():
    printed = run("subsets example:mtcars --nbest 20").stdout
    assert len(re.findall(r"(?m)^ +\d+ +\d+ ", printed)) == 2 + 2 * 10 + 7 * 20


def test_cross_validation_with_its_plot(folder):
    cars = gpusel.example("mtcars")
    for option, folds in [("4", 4), ("gear", "gear")]:
        found = record(f"cross-validate example:mtcars --folds {option} --seed 3 --plot a.svg")
        expected = gpusel.cross_validate(cars, "mpg", folds=folds, seed=3)
        assert [row["mse"] for row in found["table"]] == pytest.approx(list(expected.table.mse))
        assert found["size_1se"] == expected.size_1se
    assert "Cross-validated" in (folder / "a.svg").read_text()


def test_stability_with_its_plot(folder):
    options = "--resamples 20 --bootstrap --fraction 0.8 --criterion aic --seed 2 --plot a.svg"
    keywords = {"resamples": 20, "bootstrap": True, "fraction": 0.8, "criterion": "aic", "seed": 2}
    expected = gpusel.stability(gpusel.example("swiss"), "Fertility", **keywords)
    assert record(f"stability example:swiss {options}")["inclusion"] == dict(expected.inclusion)
    assert "Inclusion" in (folder / "a.svg").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("best swiss.csv", "--response NAME.*'Agriculture'"),
        ("best swiss.csv -y fertilty", "'Fertility'"),
        ("best swiss.csv -y Fertility --formula 'a ~ b'", "not both"),
        ("best swiss.csv --formula 'Fertility ~ ('", "formula"),
        ("best swiss.csv -y Fertility --skip 99", "empty below line 99"),
        ("best swiss.csv -y Fertility --sheet 2", "--sheet is for workbooks"),
        ("best swiss.csv -y Fertility -o ./swiss.csv", "overwrite the data"),
        ("best absent.csv -y y", "no file 'absent.csv'"),
        ("best example:iris", "'hald'"),
        ("best example:hald --criterion best", "'bicc'"),
        ("best example:hald --threads 0", "threads"),
        ("best example:hald -o nowhere/a.csv", "folder that exists"),
        ("best example:hald -o a.xlsx", "writes text"),
        ("best example:hald --scheduler 127.0.0.1:port", "No Dask scheduler"),
        ("best example:hald --criterion aic --criterion=bic", "--criterion is given 2 times"),
        ("best example:hald -o a.txt --output b.txt", "--output or -o is given 2 times"),
        ("ridge example:hald --intercept --no-intercept", "--no-intercept is given 2 times"),
        ("best example:hald -y x1 -y y", "2 responses"),
        ("best example:hald --time x1", "--time needs --ar1 or --lags"),
        ("ridge example:hald --series x1", "--series needs --ar1"),
        ("best example:hald --cluster x5", "no column 'x5'"),
        ("best example:hald --plot a.doc", "'.png'"),
        ("subsets example:hald --groups a=x1,x2 --groups a=x3,x4", "same name"),
    ],
)
def test_bad_input_gives_one_message_and_status_2(line, message):
    result = run(line)
    assert (result.exit_code, result.stdout) == (2, "")
    assert re.fullmatch(f"Error: .*{message}.*\n", result.stderr)


@pytest.mark.parametrize(
    ("command", "option"),
    [
        ("subsets example:hald", "--nbest 1"),
        ("all example:hald", "--max-size 1"),
        ("average example:hald", "--seed 1"),
        ("batch example:hald", "--fit best"),
        ("cross-validate example:hald", "--folds 3"),
        ("stability example:hald", "--resamples 3"),
        ("predict m.gpusel swiss.csv", "--level 0.9"),
        ("crosscheck example:hald", "--nbest 1"),
        ("doctor", "--backend numpy"),
    ],
)
def test_every_command_refuses_a_repeated_option(command, option):
    result = run(f"{command} {option} {option}")
    message = f"Error: {option.split()[0]} is given 2 times. Give it once.\n"
    assert (result.exit_code, result.stdout, result.stderr) == (2, "", message)


@pytest.mark.parametrize(
    ("command", "option", "first", "second"),
    [
        ("batch example:hald", "-y", "x1", "y"),
        ("ridge example:hald --show path", "--grid", "0.1,0.2", "0.3"),
        ("ridge example:hald --k double_h", "--A", "1,2", "3,4"),
        ("best swiss.csv --header -y a", "--names", "a,b,c", "d,e,f"),
    ],
)
def test_repeated_lists_add_up(command, option, first, second):
    repeated = record(f"{command} {option} {first} {option} {second}")
    assert repeated == record(f"{command} {option} {first},{second}")


def test_advice_is_spelt_as_options(monkeypatch):
    def refuse(*_, **__):
        raise gpusel.InputError(
            "The column's name is k=1. Try "
            + keyword("exclude", ["a", "b"])
            + ", "
            + keyword("max_size", 3)
            + " or "
            + keyword("hierarchy", False)
            + "."
        )

    monkeypatch.setattr(gpusel, "best_subsets", refuse)
    assert run("subsets example:hald").stderr == (
        "Error: The column's name is k=1. Try --exclude 'a','b', --max-size 3 or --no-hierarchy.\n"
    )


@pytest.mark.filterwarnings("default")
def test_a_warning_is_one_line_on_standard_error(monkeypatch):
    def warn(*arguments, search=gpusel.best_model, **keywords):
        warnings.warn("Out of\ntime.", gpusel.TimeLimitWarning, stacklevel=1)
        return search(*arguments, **keywords)

    monkeypatch.setattr(gpusel, "best_model", warn)
    result = run("best example:hald --format json")
    assert (result.exit_code, result.stderr) == (0, "Warning: Out of time.\n")
    assert json.loads(result.stdout)["terms"] == ["x1", "x2"]


@pytest.mark.parametrize("command", ["best", "subsets"])
def test_ctrl_c_prints_the_best_found(monkeypatch, command):
    from dataclasses import replace

    from gpusel.api import search

    solve = search.solve
    monkeypatch.setattr(search, "solve", lambda *a: replace(solve(*a), status="interrupted"))
    result = run(f"{command} example:hald --format json")
    assert (result.exit_code, result.stderr) == (130, "Interrupted.\n")
    assert json.loads(result.stdout)["status"] == "interrupted"
    assert "57.904" in result.stdout


@pytest.mark.parametrize("command", [command.name for command in app.registered_commands])
def test_each_help_has_an_example(command):
    assert re.search(rf"Examples?:\n +gpusel {command}", run(f"{command} --help").stdout)


def test_version():
    assert run("--version").stdout == f"gpusel {gpusel.__version__}\n"


def test_a_small_job_imports_nothing_heavy():
    def imports(*arguments):
        command = [sys.executable, "-X", "importtime", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        return set(re.findall(r"\| +([\w.]+)$", done.stderr, re.MULTILINE))

    imported = imports("-m", "gpusel", "best", "example:hald") - imports("-c", "import typer")
    assert "pandas" in imported
    heavy = "cupy dask matplotlib numba rich rpy2 scipy.optimize scipy.stats sklearn"
    assert not imported & set(heavy.split())


def test_a_closed_pipe_is_quiet():
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*GPUSEL, "best", "example:hald"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (1, b"")


def with_small_files(line, **more):
    """Run the command as on a disk that fills up after 1,000 bytes of any file."""
    code = (
        "import resource, matplotlib.font_manager, gpusel.cli;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)); gpusel.cli.main()"
    )
    command = [sys.executable, "-B", "-c", code, *shlex.split(line)]
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, **more)


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_short_write_to_standard_output_fails(unbuffered):
    with open("out.json", "wb") as out:
        env = os.environ | {"PYTHONUNBUFFERED": unbuffered}
        done = with_small_files("best example:hald --format json", stdout=out, env=env)
    assert done.returncode == 1
    assert re.fullmatch(r"Error: .*too large\n", done.stderr)


@pytest.mark.parametrize("option", ["--output old.json", "--plot old.svg"])
def test_a_failed_write_keeps_the_earlier_file(folder, option):
    old = folder / option.split()[1]
    old.write_text("earlier")
    done = with_small_files(f"best example:hald {option}", stdout=subprocess.PIPE)
    assert done.returncode == 1
    assert old.name in done.stderr
    assert old.read_text() == "earlier"
    assert set(os.listdir()) == {old.name, "swiss.csv"}


def test_output_to_an_open_file_does_not_replace_it(folder):
    with open("log.txt", "w+") as log:
        assert run(f"best example:hald --output /dev/fd/{log.fileno()}").exit_code == 0
        assert log.read().startswith("y ~ x1 + x2")


def test_output_keeps_links_and_permissions(folder):
    (folder / "private.txt").touch(0o600)
    (folder / "link.txt").symlink_to("private.txt")
    assert run("best example:hald --output link.txt").exit_code == 0
    assert (folder / "private.txt").read_text().startswith("y ~ x1 + x2")
    assert (folder / "private.txt").stat().st_mode & 0o777 == 0o600
    assert run(f"best example:hald --output {os.devnull}").exit_code == 0
    assert not os.path.isfile(os.devnull)
