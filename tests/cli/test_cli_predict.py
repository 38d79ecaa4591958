"""--save, and gpusel predict."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import gpusel
from gpusel.inputs.files.records import TextRows
from tests.cli.test_cli import run

FORMULA = "mpg ~ wt + poly(hp, 2) + factor(am)"
FIT = f"cars.csv --formula '{FORMULA}' --save model.gpusel"
CARS = gpusel.example("mtcars").reset_index(drop=True)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    CARS.to_csv("cars.csv", index=False)
    return tmp_path


def table(line, input=None):
    done = run(f"predict model.gpusel {line}", input)
    assert done.exit_code == 0, done.stderr
    return pd.read_csv(io.StringIO(done.stdout))


def in_small_chunks(monkeypatch, cells=60):
    blocks = TextRows.blocks
    monkeypatch.setattr(TextRows, "blocks", lambda rows, _, **more: blocks(rows, cells, **more))
    monkeypatch.setattr("gpusel.pieces.LARGE_PIECE", 20)


@pytest.mark.parametrize(
    ("command", "options", "model"),
    [
        ("best", "", lambda *a: gpusel.best_model(*a)),
        ("subsets", "", lambda *a: gpusel.best_model(*a)),
        ("subsets", "--size 1", lambda *a: gpusel.best_subsets(*a).model(1)),
        ("all", "--criterion 0", lambda *a: gpusel.best_model(*a, criterion=0)),
        ("all --average aic", "", lambda *a: gpusel.all_subsets(*a).average("aic")),
        ("ridge", "", lambda *a: gpusel.ridge(*a)),
        ("cross-validate", "", lambda *a: gpusel.cross_validate(*a).model()),
        ("batch --by vs", "--problem 1", lambda *a: gpusel.batch.best_model(*a, by="vs")[1]),
    ],
)
def test_each_saved_result_predicts_as_in_python(command, options, model):
    assert run(f"{command} {FIT}").exit_code == 0
    found = table(f"cars.csv {options}")
    assert list(found) == ["fit"]
    np.testing.assert_allclose(found.fit, model(FORMULA, CARS).predict(CARS), rtol=1e-10)


def test_intervals_are_those_of_r(r):
    run(f"best {FIT} --criterion 0")
    found = table("- --interval prediction --level 0.8 --weights carb", CARS.to_csv(index=False))
    call = f"lm({FORMULA}, mtcars), mtcars, interval = 'pred', level = 0.8, weights = mtcars$carb"
    assert list(found) == ["fit", "lower", "upper"]
    np.testing.assert_allclose(found, np.asarray(r(f"predict({call})")), rtol=1e-9)


def test_rows_are_saved_only_when_asked():
    run(f"ridge {FIT}")
    with pytest.raises(gpusel.InputError, match="saved without"):
        gpusel.load("model.gpusel").predict()
    run(f"ridge {FIT} --save-rows")
    assert len(gpusel.load("model.gpusel").residuals) == 32


def test_chunks_give_one_table_with_every_row_in_its_place(folder, monkeypatch):
    run("ridge cars.csv --formula 'cbind(mpg, qsec) ~ wt + factor(am)' --save model.gpusel")
    new = CARS.assign(wt=CARS.wt.mask(CARS.hp == 110), id=[f"{i:03}" for i in range(32)])
    new.to_csv("new.csv", index=False)
    expected = gpusel.load("model.gpusel").predict(new)
    in_small_chunks(monkeypatch)
    np.testing.assert_allclose(table("new.csv"), expected)
    assert run("predict model.gpusel new.csv --keep id -o out.json").stdout == ""
    rows = json.loads((folder / "out.json").read_text())
    assert rows[0] == {"id": "000", "mpg": None, "qsec": None}
    assert [row["id"] for row in rows] == new.id.tolist()


def test_a_late_fault_names_its_row_and_leaves_the_output_alone(folder, monkeypatch):
    run(f"best {FIT} --criterion 0")
    gaps = CARS.wt.mask(CARS.index % 3 == 0)
    CARS.assign(am=CARS.am.mask(CARS.index == 28, 7), wt=gaps).to_csv("new.csv", index=False)
    (folder / "out.csv").write_text("earlier")
    assert "row 29 (counting from 1)" in run("predict model.gpusel new.csv").stderr
    in_small_chunks(monkeypatch)
    done = run("predict model.gpusel new.csv -o out.csv")
    assert done.exit_code == 2
    assert "level '7' in row 29 (counting from 1)" in done.stderr
    assert (folder / "out.csv").read_text() == "earlier"


def test_codes_and_labels_stay_as_they_are_written(folder):
    lines = [f"{code},{y + i / 10}" for code, y in (("1.1", 0), ("1.10", 9)) for i in range(5)]
    (folder / "zones.csv").write_text("\n".join(["zone,y", *lines]))
    run("best zones.csv --formula 'y ~ factor(zone)' --save model.gpusel")
    found = table("-", ",zone,y\n=first,1.10,0\n")
    assert found.iloc[0].tolist() == ["'=first", pytest.approx(9.2)]


@pytest.mark.parametrize("others", [["true", "false"], ["2", "-"], ["+1", "1"], ["1,5", "1.5"]])
def test_a_level_is_known_without_the_words_that_stood_beside_it(folder, others):
    levels = [*others, "some", "many", "most"]
    rows = pd.DataFrame({"g": levels * 2, "y": [0.1, 1.1, 2.1, 3.1, 4.1, -0.1, 0.9, 1.9, 2.9, 3.9]})
    rows.to_csv("old.csv", index=False)
    rows[:2].to_csv("new.csv", index=False)
    assert run("best old.csv -y y --factors g --save model.gpusel").exit_code == 0
    assert table("new.csv").fit.tolist() == pytest.approx([0, 1])
    assert gpusel.load("model.gpusel").predict("new.csv").tolist() == pytest.approx([0, 1])


def test_labels_and_kept_cells_are_copies(folder, monkeypatch):
    run("best cars.csv --formula 'mpg ~ wt' --save model.gpusel")
    rows = ["12;NA;-1,50;true;+49;1,5", "007;US;4;false;4;2,5", "3;;1e5;true;-4x;3"]
    (folder / "new.csv").write_text("\n".join([";land;y;ok;dial;wt", *rows]))
    monkeypatch.setattr("gpusel.pieces.LARGE_PIECE", 1)
    lines = run("predict model.gpusel new.csv --keep land,y,ok,dial").stdout.splitlines()
    assert [line.rpartition(",")[0] for line in lines] == [
        "index,land,y,ok,dial",
        "12,NA,-1.50,true,'+49",
        "007,US,4,false,4",
        "3,,1e5,true,'-4x",
    ]
    CARS.iloc[[9, 2, 4]].to_parquet("new.parquet")
    assert table("new.parquet")["index"].tolist() == [9, 2, 4]


@pytest.mark.parametrize(
    "text", ["wt,hp\n1,1\n,\n,\n  \n3,3\n,\n", 'wt\n1\n\n""\n3\n\n', "wt\n1\n\n\n3,\n\n"]
)
@pytest.mark.parametrize("block", [8, 1 << 20])
def test_a_row_of_empty_cells_keeps_its_place(folder, monkeypatch, text, block):
    run("best cars.csv --formula 'mpg ~ wt' --save model.gpusel")
    monkeypatch.setattr("gpusel.inputs.files.delimited._BLOCK_BYTES", block)
    in_small_chunks(monkeypatch, 1)
    assert table("- --sep , --skip 0", text).fit.isna().tolist() == [False, True, True, False]


def test_ctrl_c_saves_the_best_found(monkeypatch):
    def stopped(*given, **keywords):
        raise gpusel.Interrupted(gpusel.all_subsets(FORMULA, CARS))

    monkeypatch.setattr(gpusel, "best_subsets", stopped)
    assert run(f"subsets {FIT}").exit_code == 130
    assert len(table("example:mtcars")) == 32


@pytest.mark.parametrize(
    ("command", "line", "message"),
    [
        ("best", "predict cars.csv cars.csv", "not written by save"),
        ("best", "predict model.gpusel example:hald", "no column"),
        ("best", "predict model.gpusel cars.csv -o model.gpusel", "would overwrite"),
        ("best", "predict model.gpusel cars.csv -o cars.csv", "would overwrite"),
        ("best", "predict model.gpusel cars.csv --size 2", "--size has no use"),
        ("best", "predict model.gpusel cars.csv --level 0.9", "needs --interval"),
        ("best", "predict model.gpusel cars.csv --weights carb", "needs --interval"),
        ("best", "predict model.gpusel cars.csv --interval wide", "'prediction'"),
        ("best", "predict model.gpusel cars.csv --keep name", "no column 'name'"),
        ("batch --by vs", "predict model.gpusel cars.csv", "one of '0', '1'"),
        ("stability --resamples 3", "predict model.gpusel cars.csv", "predicts nothing"),
        ("best", "best cars.csv -y mpg --save cars.csv", "would overwrite"),
        ("best", "best cars.csv -y mpg --save a.txt -o a.txt", "same file"),
        ("best", "best cars.csv -y mpg --save nowhere/a.gpusel", "folder that exists"),
        ("best", "best cars.csv -y mpg --save-rows", "needs --save"),
    ],
)
def test_bad_input_gives_one_message(command, line, message):
    assert run(f"{command} {FIT}").exit_code == 0
    done = run(line)
    assert (done.exit_code, done.stdout) == (2, "")
    assert message in done.stderr


def test_a_saved_model_remembers_what_the_cells_of_its_file_meant(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    days = np.arange(40) % 12 + 1
    x = np.random.default_rng(0).normal(size=40).round(2)
    dates = [f"{day:02}/03/21" for day in days]
    pd.DataFrame({"day": dates, "x": x, "y": days + 2 * x}).to_csv("old.csv", index=False)
    pd.DataFrame({"day": ["04/03/21"] * 3, "x": [1, -99, -1]}).to_csv("new.csv", index=False)
    fitting = "fit old.csv -y y --na-values -99 --date-format %d/%m/%y --save m --save-rows"
    assert run(fitting).exit_code == 0
    for more, expected in [("", [6, np.nan, 2]), ("--na-values -1", [6, np.nan, np.nan])]:
        printed = run(f"predict m new.csv --keep day {more}").stdout
        np.testing.assert_allclose(pd.read_csv(io.StringIO(printed)).fit, expected)
