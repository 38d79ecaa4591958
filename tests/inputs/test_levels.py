"""Levels keep their identity and their order, however the rows arrive."""

import io
import json
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import gpusel
from gpusel import InputError
from gpusel.cli import app
from gpusel.inputs.files import delimited, records, table

FORMULA = "y ~ factor(id)"
GROUP = np.repeat([2, 1, 0], 20)
Y = 3.0 * GROUP**2 + np.cos(np.arange(60)) / 9
MEANS = np.array([Y[group == GROUP].mean() for group in range(3)])
RSS = np.sum((Y - MEANS[GROUP]) ** 2)

LONG = [1234567890123456789 + group for group in range(3)]
WRITTEN = {
    "decimals": ["1.1", "1.10", "1.2"],
    "zeros": ["001", "01", "1"],
    "19 digits": list(map(str, LONG)),
    "20 digits": [f"9{code}" for code in LONG],
}


def columns(codes, gap):
    """With a gap, one more row lacks its code."""
    return {"id": [codes[group] for group in GROUP] + [None] * gap, "y": [*Y] + [9.0] * gap}


def saved(path, codes, gap=0):
    rows = zip(*columns(codes, gap).values(), strict=True)
    path.write_text("id,y\n" + "".join(f"{code or ''},{y}\n" for code, y in rows))
    return path


def check(fit, codes):
    assert fit.rss == pytest.approx(RSS)
    assert list(fit.coef.index[1:]) == [f"factor(id){code}" for code in codes[1:]]


@pytest.fixture(params=["whole", "streamed"])
def path(request, tmp_path, monkeypatch):
    if request.param == "streamed":  # in chunks so short that most hold one code
        monkeypatch.setattr(table, "_MOST_CELLS_WHOLE", 1)
        monkeypatch.setattr(delimited, "_BLOCK_BYTES", 200)
        gathered = records._gathered
        monkeypatch.setattr(records, "_gathered", lambda parts, cells: gathered(parts, cells and 1))
    return tmp_path / "codes.csv"


def parquet(data):
    pq.write_table(pa.table(data), buffer := io.BytesIO())
    return io.BytesIO(buffer.getvalue())


def decimals(data):
    return data | {"id": [code and Decimal(code) for code in data["id"]]}


def nullable(data):
    return pd.DataFrame(data | {"id": pd.array(data["id"], "Int64")})


TABLES = {
    "dict": dict,
    "records": lambda data: pa.table(data).to_pylist(),
    "pandas": lambda data: nullable(data) if None in data["id"] else pd.DataFrame(data),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "parquet": parquet,
    "decimals": lambda data: pa.table(decimals(data)),
    "parquet decimals": lambda data: parquet(decimals(data)),
}
STREAMS = {
    "arrow chunks": lambda data: pa.table(data).to_batches(7),
    "polars chunks": lambda data: list(pl.DataFrame(data).iter_slices(7)),
    "dask": lambda data: dd.from_pandas(nullable(data), npartitions=5),
}


@pytest.mark.parametrize("gap", [0, 1])
@pytest.mark.parametrize("kind", TABLES | STREAMS)
def test_long_integers(kind, gap):
    make = (TABLES | STREAMS)[kind]
    fit = gpusel.best_model(FORMULA, make(columns(LONG, gap)))
    check(fit, LONG)
    assert_allclose(fit.predict({"id": [*LONG, None]}), [*MEANS, np.nan])
    if kind in TABLES:
        batch = gpusel.batch.best_model("y ~ 1", make(columns(LONG, gap)), by="id")
        assert list(batch) == LONG


def test_codes_that_a_float_has_rounded_are_refused():
    data = pd.DataFrame(columns(LONG, 1))
    for call in (
        lambda: gpusel.best_model(FORMULA, data),
        lambda: gpusel.batch.best_model("y ~ 1", data, by="id"),
        lambda: gpusel.best_model(f"y ~ I(id == {LONG[1]})", columns(LONG, 0)),
    ):
        with pytest.raises(InputError, match="lost its last digits"):
            call()
    check(gpusel.best_model(FORMULA, columns([1e16, 1e17, 2.5e18], 0)), [1e16, 1e17, 2.5e18])


@pytest.mark.parametrize("gap", [0, 1])
@pytest.mark.parametrize("codes", WRITTEN.values(), ids=WRITTEN)
def test_codes_in_a_file(path, codes, gap):
    check(fit := gpusel.best_model(FORMULA, saved(path, codes, gap)), codes)
    check(gpusel.best_model(FORMULA, gpusel.read_table(path)), codes)
    assert list(map(str, gpusel.batch.best_model("y ~ 1", path, by="id"))) == codes
    # Each fold is one code, and is predicted by the mean of the other two.
    errors = [np.mean((Y[group == GROUP] - Y[group != GROUP].mean()) ** 2) for group in range(3)]
    if not gap:
        folded = gpusel.cross_validate("y ~ 1", path, folds="id")
        assert folded.table["mse"].tolist() == pytest.approx([np.mean(errors)])
    new = path.with_name("new.csv")
    new.write_text(f"id,w\n{codes[1]},2\n")
    assert_allclose(fit.predict(new, interval="prediction", weights="w")["fit"], MEANS[1:2])


def test_the_command_keeps_codes(tmp_path):
    def run(*line):
        content = saved(tmp_path / "a.csv", WRITTEN["decimals"]).read_text()
        return json.loads(CliRunner().invoke(app, [*line, "-", "--format", "json"], content).stdout)

    assert run("best", "--formula", FORMULA)["rss"] == pytest.approx(RSS)
    problems = run("batch", "-y", "y", "--by", "id")
    assert [problem["problem"] for problem in problems] == WRITTEN["decimals"]


def test_the_same_column_is_still_numbers(path):
    saved(path, WRITTEN["decimals"])
    expected = gpusel.best_model("y ~ id", columns([1.1, 1.1, 1.2], 0)).rss
    for data in (path, gpusel.read_table(path)):
        assert gpusel.best_model("y ~ id", data).rss == pytest.approx(expected)


def test_a_whole_number_with_a_point_and_a_mark_for_a_gap(path):
    path.write_text(saved(path, ["4", "6.0", "8"]).read_text().replace("6.0,", "6,", 9) + ".,1\n")
    check(gpusel.best_model(FORMULA, path), [4, 6, 8])
    assert list(gpusel.batch.best_model("y ~ 1", path, by="id")) == [4, 6, 8]


def test_a_sign_makes_no_new_code():
    content = "id,y\n0.0,1\n-0.0,2\n+1,3\n1,4\n-nan,5\n"
    assert gpusel.read_table(io.StringIO(content))["id"][:4].tolist() == [0, 0, 1, 1]
    assert gpusel.best_subsets(FORMULA, io.StringIO(content)).table["size"].tolist() == [0, 1]


def test_numbers_match_codes_by_value_unless_that_is_ambiguous(tmp_path):
    path = saved(tmp_path / "a.csv", ["01", "02", "03"])
    assert_allclose(gpusel.best_model(FORMULA, path).predict({"id": [1, 2, 3]}), MEANS)
    assert_allclose(gpusel.best_model(FORMULA, columns([1, 2, 3], 0)).predict(path), MEANS[GROUP])
    for term in ("relevel(factor(id), ref = 3)", "factor(id, levels = c(3, 1, 2))"):
        assert gpusel.best_model(f"y ~ {term}", path).coef.iloc[0] == pytest.approx(MEANS[2])

    fit = gpusel.best_model(FORMULA, saved(path, ["1.1", "1.2", "1.3"]))
    with pytest.raises(InputError, match=r"'1\.10'.*has not seen"):
        fit.predict(saved(path, WRITTEN["decimals"]))
    with pytest.raises(InputError, match=r"any of the levels '1\.1', '1\.10'"):
        gpusel.best_model(FORMULA, path).predict({"id": [1.1]})
    with pytest.raises(InputError, match="cannot tell all codes apart"):
        gpusel.best_model("y ~ factor(id, levels = c(1.1, 1.2))", path)


def pieces(frame):
    return [frame[start : start + 7] for start in range(0, len(frame), 7)]


def dictionaries(frame):
    parts = [pa.table(part.astype({"id": "category"}), None) for part in pieces(frame)]
    return pa.concat_tables(parts).select(["id", "y"]).replace_schema_metadata()


CATEGORIES = {
    "whole": lambda frame: frame.astype({"id": "category"}),
    "chunks": lambda frame: [part.astype({"id": "category"}) for part in pieces(frame)],
    "dask": lambda frame: dd.from_pandas(frame, npartitions=5).astype({"id": "category"}),
    "arrow": dictionaries,
    "arrow chunks": lambda frame: dictionaries(frame).to_batches(),
}


@pytest.mark.parametrize("codes", [["a", "b", "c"], [9, 10, 11], ["10", "11", "9"]], ids=str)
@pytest.mark.parametrize("kind", CATEGORIES)
def test_the_reference_level_of_categories(kind, codes):
    check(gpusel.best_model(FORMULA, CATEGORIES[kind](pd.DataFrame(columns(codes, 0)))), codes)


@pytest.mark.parametrize(
    ("dtype", "codes"), [(pl.Categorical, list("abc")), (pl.Enum(list("bca")), list("bca"))]
)
def test_the_reference_level_in_polars(dtype, codes):
    frame = pl.DataFrame(columns(codes, 0)).cast({"id": dtype})
    for data in (frame, pieces(frame), [frame]):
        check(gpusel.best_model(FORMULA, data), codes)


def test_an_order_that_all_chunks_declare_is_kept():
    frame = pd.DataFrame(columns("bca", 0)).astype({"id": pd.CategoricalDtype(list("bca"))})
    for data in (pieces(frame), dd.from_pandas(frame, npartitions=5)):
        check(gpusel.best_model(FORMULA, data), "bca")


@pytest.mark.parametrize(
    "cell",
    [
        "1e3",
        "1E-3",
        "+2",
        "−2",
        ".5",
        "5.",
        "1 234.5",
        "1,234.5",
        "-Inf",
        "0x1A",
        "1_0",
        "1d3",
        "1e",
    ],
)
def test_a_file_and_a_frame_agree_on_what_is_a_number(cell):
    def outcome(data):
        try:
            return gpusel.ridge("y ~ x", data, k=0).rss
        except InputError as error:
            return str(error)

    frame = pd.DataFrame({"x": [cell, "1.5", "2.25", "4.5"], "y": [1, 3, 2, 7]})
    assert outcome(io.StringIO(frame.to_csv(index=False))) == outcome(frame)
