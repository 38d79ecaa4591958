"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

import gpusel
from gpusel.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    """Blocks marked `py` are left out: they need a GPU, a cluster or the reader's own data."""
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.S | re.M)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.stem)
@pytest.mark.filterwarnings("ignore::gpusel.TimeLimitWarning")
def test_the_examples_run(page, request, tmp_path, monkeypatch):
    import matplotlib.pyplot as plt

    if page.stem == "r":
        request.getfixturevalue("r")
    plt.switch_backend("agg")
    monkeypatch.chdir(tmp_path)
    names = {}
    for number, code in enumerate(examples(page), 1):
        exec(compile(code, f"{page.name}, example {number}", "exec"), names)
    plt.close("all")


def test_the_shell_session_gives_what_the_page_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "messy-table.md").read_text()
    steps = re.findall(r"(?m)^\$ (\w+) (.*)\n((?:[^$`].*\n|\n)*?)(?=[$`])", page)
    assert len(steps) == 5
    for program, line, shown in steps:
        if program == "cat":
            Path(line).write_text(shown)
        else:
            printed = " ".join(CliRunner().invoke(app, shlex.split(line)).output.split())
            parts = (re.escape(" ".join(part.split())) for part in shown.split("..."))
            assert re.search(".*".join(parts), printed), printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_r_package_has_the_version_of_the_python_package():
    assert f"\nVersion: {gpusel.__version__}\n" in (ROOT / "r_bridge" / "DESCRIPTION").read_text()
