"""Runs a page of the manual, and gives the page with the real output of its examples.

`python -m tests.manual [page ...]` writes that output and the figures into the manual.

- The `python` blocks of a page run in order, in an empty folder. What one prints or warns is shown
  in a `text` block right after it.
- An image that comes right after those is the figure that the block has drawn.
- In a `console` block, each line that starts with `$` is a `gpusel` or a `cat` command, and its
  output follows. `cat` of a file that does not exist yet writes the lines that are shown.
  Its image is the file that it gives to `--plot`.
- An `r` block with a `text` block after it runs in an R of its own, and is otherwise like Python's.
  The R package's tests run the other `r` blocks.
- An indented `gpusel` command shows no output, but must succeed.
- Shown output may have `...` in place of a part that it leaves out.
"""

import contextlib
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import textwrap
import warnings
from pathlib import Path
from unittest import mock

import matplotlib.pyplot as plt
import pandas as pd
from typer.testing import CliRunner

from gpusel.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]

WIDTH = 88
EXAMPLE = re.compile(
    r"^    gpusel (?!doctor --backend cupy)(?P<command>[^\n]*)\n"
    r"|^```(?P<language>python|console|r)\n(?P<code>.*?)^```\n"
    r"(?:\n```text\n(?P<shown>.*?)^```\n)?"
    r"(?P<image>\n!\[[^\]]*\]\((?P<figure>[^)]*)\)\n)?",
    re.S | re.M,
)
IN_R = f"""
import gpusel.r
from rpy2 import robjects
gpusel.r.expose()
robjects.r("options(width = {WIDTH}); png('figure.png', 700, 460, res = 110)")
robjects.r("source('example.R', print.eval = TRUE); dev.off()")
"""


def with_real_output(page, save_figures=False):
    """The page's text. Output that already agrees stays as it is written."""
    names = {}

    def run(example):
        language, code = example["language"], example["code"]
        if example["command"]:
            done = CliRunner().invoke(app, shlex.split(example["command"]), catch_exceptions=False)
            assert done.exit_code == 0, example[0] + done.output
        if example["command"] or (language == "r" and example["shown"] is None):
            return example[0]

        plt.close("all")
        figure = Path("figure.png")
        figure.unlink(missing_ok=True)
        output = ""
        if language == "console":
            code = _run_session(code)
            if plotted := re.search(r"--plot (\S+)", code):
                figure = Path(plotted[1])
        elif language == "r":
            output = _run_in_r(code)
        else:
            output = _run_code(code, names, page.name)
            if example["figure"] and plt.get_fignums():
                plt.savefig(figure, dpi=110)

        if example["figure"]:
            assert figure.exists(), f"No example draws {example['figure']}."
            if save_figures:
                shutil.copy(figure, page.parent / example["figure"])
        output = _kept(example["shown"] or "", output)
        text = f"\n```text\n{output}```\n" if output else ""
        return f"```{language}\n{code}```\n{text}{example['image'] or ''}"

    plt.switch_backend("agg")
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        mock.patch.dict(os.environ, COLUMNS=str(WIDTH)),
        pd.option_context("display.width", WIDTH, "display.max_columns", None),
    ):
        text = EXAMPLE.sub(run, page.read_text())
    plt.close("all")
    return text


def _run_code(code, names, source):
    def show(message, category, *_):
        print(textwrap.fill(f"{category.__name__}: {message}", WIDTH))

    with contextlib.redirect_stdout(io.StringIO()) as output, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show
        exec(compile(code, source, "exec"), names)
    return output.getvalue()


def _run_in_r(code):
    Path("example.R").write_text(code)
    # The folder is a temporary one, so the checkout must be named.
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "LC_ALL": "C.UTF-8"}
    return subprocess.check_output([sys.executable, "-c", IN_R], env=environment, text=True)


def _run_session(session):
    text = ""
    for line, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", session, re.M):
        program, *arguments = shlex.split(line)
        assert program in ("gpusel", "cat"), line
        if program == "gpusel":
            output = CliRunner().invoke(app, arguments, catch_exceptions=False).output
        else:
            file = Path(*arguments)
            if not file.exists():
                file.write_text(shown)
            output = file.read_text()
        text += f"$ {line}\n{_kept(shown, output)}"
    return text


def _kept(shown, output):
    """What the page shows if it agrees with the output, apart from spaces; or else the output."""
    parts = [re.escape(" ".join(part.split())) for part in shown.split("...")]
    if re.fullmatch(".*".join(parts), " ".join(output.split())):
        return shown
    return "".join(f"{line.rstrip()}\n" for line in output.splitlines())


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        page.write_text(with_real_output(page, save_figures=True))
