"""The manual's examples give the output that it shows. `ci/manual` checks its links."""

import pytest

import gpusel
from tests.manual import EXAMPLE, PAGES, ROOT, with_real_output

WITH_EXAMPLES = [page for page in PAGES if EXAMPLE.search(page.read_text())]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: f"{page.parent.name}/{page.stem}")
def test_the_examples_give_what_the_page_shows(page, request):
    if "crosscheck" in page.read_text():
        request.getfixturevalue("r")
    assert with_real_output(page) == page.read_text(), "python -m tests.manual updates the page."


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
