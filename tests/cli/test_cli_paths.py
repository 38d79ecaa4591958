"""No output destroys an input or another output, or is named for a format that it lacks."""

import os
import shlex
import subprocess

import numpy as np
import pytest

import gpusel
from tests.cli.test_cli import GPUSEL, run


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    hald = gpusel.example("hald")
    hald.to_csv("a.csv", index=False)
    gpusel.best_model(hald, "y").save("m.out")
    np.savetxt("V.csv", np.eye(13), delimiter=",")
    os.symlink("V.csv", "link.svg")
    os.link("V.csv", "hard.csv")
    os.symlink("new.txt", "dangling.png")
    return tmp_path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.exists()}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("best a.csv -y y --covariance V.csv --output V.csv", "overwrite the covariance"),
        ("ridge a.csv -y y --covariance V.csv --save ./V.csv", "overwrite the covariance"),
        ("subsets a.csv -y y --covariance V.csv --plot link.svg", "overwrite the covariance"),
        ("all a.csv -y y --covariance V.csv -o hard.csv", "overwrite the covariance"),
        ("best '~/a.csv' -y y -o a.csv", "overwrite the data"),
        ("predict '~/m.out' a.csv -o m.out", "overwrite the saved result"),
        ("best a.csv -y y -o new.txt --plot dangling.png", "same file as --output"),
        ("best a.csv -y y --save new.png --plot new.png", "same file as --save"),
        ("best a.csv -y y -o t.docx", "cannot make a .docx file"),
        ("best a.csv -y y -o t.DOCX", "cannot make a .docx file"),
        ("best a.csv -y y -o t.tsv --format csv", "cannot make a .tsv file"),
        ("predict m.out a.csv -o t.csv.7z", "cannot make a .7z file"),
    ],
)
def test_a_refusal_leaves_every_file_as_it_was(folder, line, message):
    before = contents(folder)
    done = run(line)
    assert (done.exit_code, done.stdout) == (2, "")
    assert message in done.stderr
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predict m.out - -o a.csv < a.csv", "overwrite the data on standard input"),
        ("best - -y y --save a.csv < a.csv", "overwrite the data on standard input"),
        ("predict m.out a.csv >> a.csv", "standard output would overwrite the data"),
        ("best a.csv -y y --save m.out >> m.out", "same file as standard output"),
    ],
)
def test_the_files_behind_redirections_count_too(folder, line, message):
    before = contents(folder)
    done = subprocess.run(
        f"{shlex.join(GPUSEL)} {line}", shell=True, capture_output=True, text=True
    )
    assert done.returncode == 2
    assert message in done.stderr
    assert contents(folder) == before


@pytest.mark.parametrize("name", ["result", "run.1", "fit.LOG", "tmp.k3J9xQp2Lm"])
def test_a_name_that_promises_no_other_format_gets_the_table(folder, name):
    assert run(f"best a.csv -y y -o {name}").exit_code == 0
    assert (folder / name).read_text().startswith("y ~ x1 + x2")


def test_a_device_may_take_several_outputs():
    assert run(f"best a.csv -y y -o {os.devnull} --save {os.devnull}").exit_code == 0
