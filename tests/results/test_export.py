"""LaTeX, Markdown and HTML, as pdfLaTeX and independent parsers read them."""

import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from typer.testing import CliRunner

import gpusel
from gpusel.cli import app

NAMES = [
    "a_b",
    "50% & more",
    "<script>alert(1)</script>",
    "[x](y)",
    "*p*|q",
    r"\input{z}#$1$~^",
    '_é_ α≥"2" --',
    "&amp; `c`",
]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(400, len(NAMES))), columns=NAMES)
    table["- y_%"] = table @ np.geomspace(1e4, 0.3, len(NAMES)) + rng.normal(size=400)
    return table


@pytest.fixture(scope="module")
def results(data):
    given = data, "- y_%"
    fit = gpusel.fit(*given)
    found = gpusel.best_subsets(*given)
    return {
        "fit": fit,
        "anova": fit.anova(),
        "limits": gpusel.ReportTable(fit.confint()),
        "selection": found,
        "coefficients": found.coefficients(),
        "comparison": gpusel.compare(fit, found.model(2), names=NAMES[1:3], stars=True),
        "all": gpusel.all_subsets(*given),
        "average": gpusel.average(*given),
        "ridge": gpusel.ridge(*given),
        "cross-validation": gpusel.cross_validate(*given, folds=3),
        "stability": gpusel.stability(*given, resamples=5),
        "batch": gpusel.batch.best_model(*given, by=np.arange(400) % 2),
    }


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags = set()
        self.cells = []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, text):
        self.cells.append(text.strip())


@pytest.mark.parametrize("language", ["html", "markdown"])
def test_names_stay_text_and_are_written_in_full(results, language):
    for kind, result in results.items():
        text = getattr(result, f"to_{language}")()
        if language == "markdown":
            text = MarkdownIt("commonmark").enable("table").render(text)
        page = Page(text)
        assert page.tags - {"p"} == {"table", "thead", "tbody", "tr", "th", "td"}, kind
        assert set(NAMES) <= set(page.cells) or ", ".join(NAMES) in page.cells, kind
        assert "as above" not in text


def test_latex_compiles_without_packages(results, pdflatex, tmp_path):
    body = "\n".join(result.to_latex() for result in results.values())
    # TeX logs each page's boxes, and so each letter that it has set.
    start = r"\documentclass{article}\showoutput\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{start}\n{body}\\end{{document}}\n")
    command = [pdflatex, "-halt-on-error", "-interaction=batchmode", "-draftmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    log = (tmp_path / "paper.log").read_text(errors="replace")
    assert done.returncode == 0, log[-1500:]
    assert "Missing character" not in log
    letters = "".join(line[-1] for line in log.splitlines() if "/cmr/" in line and line[-2] == " ")
    assert "50%&more" in letters
    assert "[x](y)" in letters


def test_latex_sets_units_and_the_whole_greek_alphabet(pdflatex, tmp_path):
    capitals = "ΑΒΓΔΕΖΗΘΙΚΛΜΝΞΟΠΡΣΤΥΦΧΨΩ"
    names = ["CO₂", "W m⁻²", "δ¹⁵N", "x′", "ϕς", capitals, capitals.lower()]
    body = gpusel.ReportTable(pd.DataFrame({"estimate": 1.5}, names)).to_latex()
    assert r"CO\ensuremath{{}_2}" in body
    assert r"m\ensuremath{{}^-}\ensuremath{{}^2}" in body
    start = r"\documentclass{article}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{start}\n{body}\\end{{document}}\n", "utf-8")
    command = [pdflatex, "-halt-on-error", "-interaction=nonstopmode", "-draftmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert done.returncode == 0, done.stdout[-1500:]


def test_a_p_value_is_never_zero(results):
    fit = results["fit"]
    assert fit.table["p"].min() == 0
    for result in (fit, fit.anova(), gpusel.ReportTable(fit.table)):
        rows = [line.split("|") for line in result.to_markdown().replace(r"\|", "").splitlines()]
        header = next(row for row in rows if len(row) > 2)
        column = [cell.strip() for cell in header].index("p")
        cells = [row[column].strip() for row in rows if len(row) == len(header)][2:]
        assert r"\<1e-300" in cells
        assert all(float(cell.lstrip("\\<")) > 0 for cell in cells)
    assert r"$<1\times10^{-300}$" in fit.to_latex()


def test_the_keywords_of_an_export(tmp_path):
    cars = gpusel.example("mtcars")
    table = gpusel.fit("mpg ~ wt + hp", cars).to_markdown(tmp_path / "t.md", digits=3, notes=False)
    assert (tmp_path / "t.md").read_text() == table
    assert all(line.startswith("|") for line in table.splitlines() if line)
    assert " -3.878 |" in table
    found = gpusel.best_subsets("mpg ~ .", cars, nbest=10)
    assert found.to_html().count("<tr>") == len(found.table) + 1 > 61
    assert len(str(found).splitlines()) < 60  # the export has left the printout as it was


def test_only_an_export_imports_its_library():
    job = "import gpusel, sys; gpusel.fit('mpg ~ wt', gpusel.example('mtcars')).summary();"
    check = "assert not {'tabulate', 'scipy'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", job + check], check=True)


def shell(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.mark.parametrize(
    ("ending", "language"), [("tex", "latex"), ("md", "markdown"), ("html", "html")]
)
def test_the_output_follows_its_ending(results, data, tmp_path, ending, language):
    data.to_parquet(tmp_path / "data.parquet")
    output = tmp_path / f"table.{ending}"
    for kind, command in [
        ("fit", ["fit"]),
        ("anova", ["fit", "--anova"]),
        ("selection", ["subsets"]),
        ("coefficients", ["subsets", "--coefficients"]),
        ("average", ["average"]),
    ]:
        done = shell(*command, tmp_path / "data.parquet", "--response=- y_%", "-o", output)
        assert done.exit_code == 0, done.output
        assert output.read_text() == getattr(results[kind], f"to_{language}")()


def test_the_command_fits_a_given_model(tmp_path):
    cars = gpusel.example("mtcars")
    saved = tmp_path / "fit.gpusel"
    model = ["example:mtcars", "--formula", "mpg ~ wt + vs", "--cluster", "carb"]
    done = shell("fit", *model, "--save", saved)
    assert done.output.strip() == gpusel.fit("mpg ~ wt + vs", cars).robust(cluster="carb").summary()
    assert '"status": "given"' in shell("fit", *model, "--format", "json").output
    assert shell("best", *model, "--anova", "--format", "csv").output.startswith(
        "term,df,sum_sq,F,p"
    )
    assert "conditional,wt," in shell("average", "example:mtcars", "--tests", "--format=csv").output
    refused = shell("predict", saved, "example:mtcars", "-o", tmp_path / "new.tex")
    assert (refused.exit_code, "CSV or JSON" in refused.output) == (2, True)
