"""Messages advise keywords in parts, which Python, the command and R each spell in their way."""

import ast
import io
import pickle
import re
import shlex
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpusel
from gpusel.advice import Message, keyword, public_function
from gpusel.cli.spelling import as_option
from gpusel.errors import InputError, UnusableColumn, message_of
from gpusel.r import entry
from gpusel.r.spelling import in_r
from tests.cli.test_cli import run

OPTIONS = ("max_size", "max_vif", "missing", "exclude", "header", "series")
in_command = partial(as_option, OPTIONS)


@pytest.mark.parametrize(
    ("advice", "python", "command", "r"),
    [
        (keyword("max_size", 3), "max_size=3", "--max-size 3", "max_size = 3"),
        (keyword("max_size", np.int64(1)), "max_size=1", "--max-size 1", "max_size = 1"),
        (keyword("max_size", 0), "max_size=0", "--max-size 0", "max_size = 0"),
        (keyword("max_vif", 2.0), "max_vif=2", "--max-vif 2", "max_vif = 2"),
        (keyword("missing", "fill"), "missing='fill'", "--missing 'fill'", 'missing = "fill"'),
        (keyword("header", True), "header=True", "--header", "header = TRUE"),
        (keyword("header", False), "header=False", "--no-header", "header = FALSE"),
        (keyword("series"), "series=", "--series", "series ="),
        (keyword("rows", True), "rows=True", "--save-rows", "rows = TRUE"),
        (keyword("rank", 2), "rank=2", "rank=2", "rank = 2"),  # no option has this name
        (
            keyword("exclude", ["a", "b"]),
            "exclude=['a', 'b']",
            "--exclude 'a','b'",
            'exclude = c("a", "b")',
        ),
        (
            keyword("exclude", ["ns(x, 3)", "b"]),
            "exclude=['ns(x, 3)', 'b']",
            "--exclude 'ns(x, 3)' --exclude 'b'",
            'exclude = c("ns(x, 3)", "b")',
        ),
        (public_function("average"), "gpusel.average", "gpusel average", "average() of the data"),
    ],
)
def test_each_interface_has_its_spelling(advice, python, command, r):
    message = "Give " + advice + "."
    assert message == f"Give {python}."
    assert message.spelled(in_command) == f"Give {command}."
    assert message.spelled(in_r) == f"Give {r}."


AWKWARD = ["it's", 'a "b"', "back\\slash", "$HOME", "max_size=3"]


@pytest.mark.parametrize("name", AWKWARD)
def test_python_and_a_shell_read_an_advised_name_back(name):
    advice = keyword("exclude", [name])
    assert ast.literal_eval(advice.removeprefix("exclude=")) == [name]
    assert shlex.split(advice.spelled(in_command)) == ["--exclude", name]


def test_r_reads_advised_names_back(r):
    code = keyword("exclude", AWKWARD).spelled(in_r)
    assert list(r(f"list({code})$exclude")) == AWKWARD


def test_r_is_advised_to_keep_what_it_had_excluded():
    advice = keyword("factors", ["b"]) + " or " + keyword("exclude", ["b"])
    said = entry.failure(InputError(advice), excluded=["a"])["error"]["message"]
    assert said == 'factors = c("b") or exclude = c("a", "b")'


def test_parts_survive_joining_nesting_and_pickling():
    fault = UnusableColumn("a", "has a gap. Use " + keyword("missing", "drop"))
    joined = Message(" ").join([message_of(fault), "or", keyword("max_size", 2)])
    error = InputError("In partition 1: " + joined, names_gaps=True)
    copy = pickle.loads(pickle.dumps(error))
    start = "In partition 1: Column 'a' has a gap. Use"
    assert str(copy) == f"{start} missing='drop' or max_size=2"
    assert message_of(copy).spelled(in_command) == f"{start} --missing 'drop' or --max-size 2"
    assert copy.names_gaps
    assert message_of(pickle.loads(pickle.dumps(fault))).parts == message_of(fault).parts


def test_a_warning_keeps_its_parts():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warnings.warn("Give " + keyword("header", True), stacklevel=1)
    assert message_of(caught[0].message).spelled(in_r) == "Give header = TRUE"


def test_text_that_looks_like_a_keyword_stays_as_it_is(tmp_path):
    name = "skip=3 exclude=['a']"
    frame = pd.DataFrame({name: list("abcdef"), "x": [1, 3, 2, 5, 4, 7], "y": [1, 2, 2, 4, 5, 5]})
    with pytest.raises(InputError) as caught:
        gpusel.best_model("y ~ .", frame)
    in_r_words = entry.failure(caught.value)["error"]["message"]
    assert in_r_words.startswith(f"Column {name!r} has 6 different values")
    assert in_r_words.endswith(f'exclude = c("{name}")')

    frame.to_csv(tmp_path / "table.csv", index=False)
    said = run(f"best {tmp_path / 'table.csv'} --response y").stderr
    assert said.startswith(f"Error: Column {name!r} has 6 different values")
    assert shlex.split(said.partition("without it, give ")[2]) == ["--exclude", name]
    # Not every message quotes the user's text.
    said = run(f"best {tmp_path / 'table.csv'} --formula 'y ~ log(x, skip=3)'").stderr
    assert "skip" in said
    assert "--skip" not in said


def test_advice_survives_the_note_on_dropped_rows():
    cars = gpusel.example("mtcars")
    cars.iloc[0, 0] = np.nan
    with pytest.raises(InputError) as caught:
        gpusel.best_subsets("mpg ~ .", cars, include=["wt", "hp"], max_size=1)
    said = message_of(caught.value).spelled(in_command)
    assert "more than --max-size 1." in said
    assert said.count("Missing cells in the data") == 1


def test_advice_survives_as_the_reason_of_a_batch():
    said = run("batch example:mtcars --by am --include wt,hp --max-size 1").stderr
    assert "more than --max-size 1." in said


def test_a_stored_result_holds_its_advice_as_text():
    cars = gpusel.example("mtcars")
    batch = gpusel.batch.best_subsets("mpg ~ .", cars, by="cyl")
    assert "max_size=" in batch.failed.iloc[0]
    stable = gpusel.stability("am ~ wt + hp", cars, resamples=4)
    assert "family='binomial'" in stable.data_notes[0]
    for result in (batch, stable):
        assert b"gpusel.advice" not in pickle.dumps(result)
        file = io.BytesIO()
        result.save(file, rows=True)
        assert str(gpusel.load(file)) == str(result)


# `name=` in a sentence. Within a call's brackets it is part of an example of code.
BY_HAND = re.compile(r"(?<![\w-])[a-z_][a-z_0-9]*=(?!=)")
WITHIN_A_CALL = re.compile(r"\w\([^()]*$")
# These hold no messages, but help, markup, the stored names of fields, and source for compilers.
WITHOUT_MESSAGES = ("keywords.py", "docstrings.py", "store/kinds.py", "kernels/")


def keywords_by_hand(source):
    """The line and the name of each keyword that a sentence in this source writes out."""
    tree = ast.parse(source)
    skipped = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}  # docstrings
    for node in ast.walk(tree):
        if node in skipped or not isinstance(node, ast.JoinedStr | ast.Constant):
            continue
        pieces = getattr(node, "values", [node])
        skipped.update(pieces)
        text = "".join(
            str(piece.value) if isinstance(piece, ast.Constant) else "X" for piece in pieces
        )
        if " " not in text or text.startswith("<"):  # no sentence, or HTML
            continue
        for found in BY_HAND.finditer(text):
            if not WITHIN_A_CALL.search(text[: found.start()]):
                yield node.lineno, found[0]


def test_the_search_for_keywords_finds_them():
    source = """
def f(n):
    "A docstring may say k=0."
    say(f"Give max_size={n}, or "
        "skip= if need be.", "Call robust(lags=2).", "Give " + keyword("k", 0))
"""
    assert list(keywords_by_hand(source)) == [(4, "max_size="), (4, "skip=")]


def test_no_message_spells_a_keyword_by_hand():
    package = Path(gpusel.__file__).parent
    found = []
    for path in package.rglob("*.py"):
        name = path.relative_to(package).as_posix()
        if not name.startswith(WITHOUT_MESSAGES):
            found += [(name, *each) for each in keywords_by_hand(path.read_text())]
    assert found == [], "Write these as gpusel.advice.keyword(name, value)."
