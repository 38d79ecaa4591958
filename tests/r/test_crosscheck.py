"""The cross-check, against a live R."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import gpusel
from gpusel.cli import app
from tests.synthetic import make

pytestmark = pytest.mark.usefixtures("r")


@pytest.fixture
def swiss():
    return gpusel.example("swiss")


def verdicts(table):
    return set(table.verdict)


@pytest.mark.parametrize(
    ("name", "response"),
    [
        ("mtcars", "mpg"),
        ("swiss", "Fertility"),
        ("longley", "Employed"),
        ("attitude", "rating"),
        ("airquality", "Ozone"),
        ("stackloss", "stack.loss"),
        ("LifeCycleSavings", "sr"),
        ("USJudgeRatings", "RTEN"),
    ],
)
def test_it_passes_on_rs_own_data_sets(r, name, response):
    columns = r(f"lapply(datasets::{name}, as.double)")
    data = pd.DataFrame(dict(zip(columns.names, map(np.array, columns), strict=True)))
    check = gpusel.crosscheck(data, response, nbest=2)
    assert check.passed
    assert verdicts(check.table) == {"same"}
    assert check.subsets["size"].max() == data.shape[1] - 1
    assert (check.table.difference.abs() < 1e-8).all()
    assert (check.table[["gpusel_seconds", "r_seconds"]] > 0).all(axis=None)


@pytest.mark.parametrize("seed", range(12))
def test_it_passes_on_random_problems(seed):
    rng = np.random.default_rng(seed)
    X, y = make(["ar", "factor", "noise"][seed % 3], 10 + seed % 2, seed, n=60)
    options = {
        "weights": rng.integers(0, 4, 60) if seed % 2 else None,
        "offset": rng.standard_normal(60) if seed % 5 == 0 else None,
        "include": ["x3"] if seed % 4 == 1 else None,
        "exclude": ["x1"] if seed % 4 == 2 else None,
        "intercept": seed % 6 != 3,
    }
    check = gpusel.crosscheck(X, y, nbest=1 + seed % 3, **options)
    assert verdicts(check.table) == {"same"}
    assert any("weight 0" in note for note in check.notes) == bool(seed % 2)
    assert any("offset" in note for note in check.notes) == (seed % 5 == 0)


def corrupt_search(monkeypatch, change):
    search = gpusel.best_subsets

    def corrupted(design, nbest, **keywords):
        found = search(design, nbest=2, **keywords)
        rows, models = change(found.outcome.rank, found.outcome.models)
        rank = found.outcome.rank[rows]
        outcome = replace(
            found.outcome,
            models=models.take(rows),
            rank=rank * 0 + 1,
            lower_bound=models.loss[rows],
        )
        return replace(found, outcome=outcome)

    monkeypatch.setattr(gpusel, "best_subsets", corrupted)


CORRUPTIONS = {
    "a runner-up": lambda rank, models: (rank == np.where(models.size == 2, 2, 1), models),
    "a size left out": lambda rank, models: ((rank == 1) & (models.size != 2), models),
    "a false RSS": lambda rank, models: (
        rank == 1,
        models._replace(loss=models.loss * np.where(models.size == 2, 1 - 1e-7, 1)),
    ),
}


@pytest.mark.parametrize("fault", CORRUPTIONS)
def test_it_fails_on_a_corrupted_search(fault, monkeypatch, swiss):
    corrupt_search(monkeypatch, CORRUPTIONS[fault])
    check = gpusel.crosscheck("Fertility ~ .", swiss)
    assert not check.passed
    assert check.subsets.query("verdict == 'gpusel wrong'")["size"].tolist() == [2]
    assert "FAILED" in str(check)


def test_it_fails_on_a_corrupted_ridge(monkeypatch, swiss):
    ridge = gpusel.ridge
    monkeypatch.setattr(
        gpusel, "ridge", lambda *a, **kw: replace(ridge(*a, **kw), k=kw["k"] * 1.0001)
    )
    check = gpusel.crosscheck("Fertility ~ .", swiss, k=[0, 0.1])
    assert check.ridge.verdict.tolist() == ["same", "gpusel wrong"]
    assert not check.passed


def test_lm_decides_against_leaps_on_wide_data():
    check = gpusel.crosscheck("mpg ~ .", gpusel.example("mtcars").head(8), max_size=3)
    assert check.passed
    assert check.subsets.gpusel_lm_rss.tolist() == pytest.approx(
        [12.87263161, 8.056040952, 4.181573919]
    )
    assert any("More columns than rows" in note for note in check.notes)


def test_lm_decides_against_leaps_on_collinear_data():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((40, 1)) + 1e-9 * rng.standard_normal((40, 6))
    check = gpusel.crosscheck(X, 1e9 * (X[:, 4] - X[:, 5]) + rng.standard_normal(40), k=0.1)
    assert check.passed
    wrong = check.subsets.query("verdict == 'leaps wrong'")
    assert len(wrong)
    assert (wrong.gpusel_lm_rss < wrong.r_lm_rss).all()


def test_ties_are_no_disagreement():
    X = np.array(np.meshgrid(*[[-1.0, 1.0]] * 5)).reshape(5, -1).T
    check = gpusel.crosscheck(X, X.sum(axis=1) + X.prod(axis=1), nbest=2)
    assert "tie" in verdicts(check.subsets) <= {"same", "tie"}


def test_exact_fits_do_not_differ():
    X = np.random.default_rng(0).standard_normal((40, 5))
    check = gpusel.crosscheck(X, X[:, 0] - X[:, 1])
    assert check.passed
    assert (check.subsets.difference.abs() < 1e-12).all()


def test_copies_and_constants_pass(swiss):
    check = gpusel.crosscheck(swiss.assign(copy=2 * swiss.Agriculture, one=1.0), "Fertility")
    assert check.passed
    assert verdicts(check.ridge) == {"same"}
    assert any("k = 0" in note for note in check.notes)


def test_it_says_what_leaps_lacks():
    check = gpusel.crosscheck("mpg ~ factor(cyl) * wt + hp", gpusel.example("mtcars"))
    assert verdicts(check.subsets) == verdicts(check.ridge) == {"same"}
    assert verdicts(check.whole_terms) == {"lm agrees"}
    assert "leaps lacks whole factors" in str(check)


def test_it_says_what_is_beyond_leaps(swiss):
    check = gpusel.crosscheck("Fertility ~ Education", swiss)
    assert verdicts(check.subsets) == {"lm agrees"}
    assert any("beyond leaps" in note for note in check.notes)

    X, y = make("sparse", 2100, n=30)
    check = gpusel.crosscheck(X, y, k=1)
    assert verdicts(check.subsets) == {"lm agrees"}
    assert any("beyond leaps in reasonable time" in note for note in check.notes)


def test_names_never_run_in_r(r, swiss):
    names = ["y", "ran <<- 1", "`);ran<<-1;(`", "a b", "Größe", '"']
    check = gpusel.crosscheck(swiss.set_axis(names, axis=1), "y")
    assert check.subsets.r_columns.iloc[-1] == tuple(names[1:])
    assert not r("exists('ran')")[0]


def test_the_command_gives_an_exit_status(monkeypatch):
    command = ["crosscheck", "example:swiss", "--k", "0.5"]
    done = CliRunner().invoke(app, [*command, "--format", "json"])
    assert done.exit_code == 0
    record = json.loads(done.stdout)
    assert record["passed"] is True
    assert record["subsets"][0]["r_rss"] == pytest.approx(4015.235656)
    assert record["ridge"][0]["lambda"] == 23.5
    assert len(CliRunner().invoke(app, [*command, "--format", "csv"]).stdout.splitlines()) == 7

    corrupt_search(monkeypatch, CORRUPTIONS["a runner-up"])
    done = CliRunner().invoke(app, command)
    assert done.exit_code == 1
    assert "FAILED" in done.stdout


@pytest.mark.parametrize(
    "lack", ["sys.modules['rpy2'] = None", "os.environ.update(R_HOME='/nowhere', PATH='')"]
)
def test_without_r_or_rpy2_it_says_how_to_get_them(lack):
    code = f"import os, sys; {lack}; from gpusel.cli import main; main()"
    command = [sys.executable, "-c", code, "crosscheck", "example:hald"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert "conda install" in done.stderr
    assert "Traceback" not in done.stderr
