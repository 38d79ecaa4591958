"""The manual's examples give the output that it shows. `ci/manual` checks its links."""

import re
import subprocess
import sys

import pytest

import gpusel
from tests.manual import EXAMPLE, PAGES, ROOT, with_real_output

WITH_EXAMPLES = [page for page in PAGES if EXAMPLE.search(page.read_text())]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: f"{page.parent.name}/{page.stem}")
def test_the_examples_give_what_the_page_shows(page, request):
    if re.search("crosscheck|```r", page.read_text()):
        request.getfixturevalue("r")
    assert with_real_output(page) == page.read_text(), "python -m tests.manual updates the page."


def example_with_needs(page):
    """The one example of a guide's page that is marked `py`."""
    text = (ROOT / "docs" / "guide" / page).read_text()
    (code,) = re.findall(r"^```py\n(.*?)^```", text, re.S | re.M)
    return code


def test_no_other_example_is_left_unrun():
    pages = [page.name for page in PAGES if re.search("^```(py|sh)$", page.read_text(), re.M)]
    assert pages == ["gpu.md", "large-data.md", "r.md"]


def test_the_example_for_a_gpu_runs(device):
    names = {"device": device}
    exec(example_with_needs("gpu.md").replace('"cupy"', "device"), names)
    assert names["every"].best("bic").terms == ("wt", "qsec", "am")


def test_the_example_for_a_cluster_runs(client, tmp_path, capsys):
    gpusel.example("mtcars").rename(columns={"mpg": "sales"}).to_parquet(tmp_path / "0.parquet")
    code = example_with_needs("large-data.md").replace("sales/", str(tmp_path))
    exec(code.replace("tcp://scheduler:8786", client.scheduler.address), {"gpusel": gpusel})
    assert "proved optimal" in capsys.readouterr().out


def test_the_example_of_r_inside_python_runs(r):
    printed = subprocess.check_output([sys.executable, "-c", example_with_needs("r.md")], text=True)
    assert "mpg ~ cyl + wt" in printed


@pytest.mark.parametrize(
    "example", ["    gpusel best nothing.csv\n", "```python\n1\n```\n\n![](a.png)\n"]
)
def test_a_broken_example_is_noticed(example, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(example)
    with pytest.raises(AssertionError):
        with_real_output(page)


def test_wrong_output_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    template = "```python\nprint(1, 2, 3)\n```\n\n```text\n{}\n```\n"
    for shown, corrected in [("1 ... 3", "1 ... 3"), ("1 ... 4", "1 2 3"), ("1 2", "1 2 3")]:
        page.write_text(template.format(shown))
        assert with_real_output(page) == template.format(corrected)


def test_the_reference_has_every_public_name():
    reference = "".join(page.read_text() for page in (ROOT / "docs" / "reference").glob("*.md"))
    assert [name for name in gpusel.__all__ if f":: gpusel.{name}\n" not in reference] == []


def test_the_r_package_has_the_version_of_the_python_package():
    assert f"\nVersion: {gpusel.__version__}\n" in (ROOT / "r_bridge" / "DESCRIPTION").read_text()
