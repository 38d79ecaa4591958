"""Data in chunks, in large files and on Dask gives what the same data gives in memory."""

import json
import pickle
import tracemalloc
from dataclasses import replace

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import gpusel
from gpusel import InputError
from gpusel.cli import app
from gpusel.inputs.files import TableFile, table
from gpusel.inputs.streams import local

ROWS = 600
NUMERIC = "y ~ a + b + c + d"
FORMULAS = [NUMERIC, "y ~ . - w", "I(y - 1e9) ~ ns(a, 3) + b * site + offset(d) - 1"]


@pytest.fixture(scope="module")
def data():
    """Sorted, with large means, missing cells, and a level that only the last rows have."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((ROWS, 4)), columns=list("abcd"))
    frame["a"] = np.sort(frame.a) + 1e9
    frame["site"] = [*rng.choice(["None", "south"], ROWS - 9), *["east"] * 9]
    frame["w"] = rng.integers(0, 4, ROWS)
    frame["y"] = frame.a + frame.b + 2 * (frame.site == "east") + rng.standard_normal(ROWS)
    frame.loc[[3, 250, 599], "c"] = np.nan
    return frame


@pytest.fixture
def everything_is_large(monkeypatch):
    monkeypatch.setattr(table, "_MOST_CELLS_WHOLE", 10)
    monkeypatch.setattr(local, "PEEK_CELLS", 1000)


def pieces(frame, rows=70):
    return [frame[start : start + rows] for start in range(0, len(frame), rows)]


def assert_same(found, expected, rows=True):
    assert (found.n, found.n_dropped) == (expected.n, expected.n_dropped)
    assert found.table.terms.tolist() == expected.table.terms.tolist()
    assert_allclose(found.table.rss, expected.table.rss, rtol=1e-10)
    ours, theirs = (selection.best(0) for selection in (found, expected))
    pd.testing.assert_series_equal(ours.coef, theirs.coef, rtol=1e-10, atol=0)
    if rows:
        pd.testing.assert_series_equal(ours.residuals, theirs.residuals, rtol=0, atol=1e-6)
        assert ours.press == pytest.approx(theirs.press, rel=1e-10)


def as_csv(frame, folder):
    frame.to_csv(folder / "rows.csv.gz", index=False)
    return folder / "rows.csv.gz"


def as_parquet(frame, folder):
    frame.to_parquet(folder / "rows.parquet", row_group_size=130)
    return replace(gpusel.read_chunks(folder / "rows.parquet"), chunk_cells=400)


SOURCES = {
    "pandas": lambda frame, _: [frame[:0], *pieces(frame)],
    "polars": lambda frame, _: pieces(pl.from_pandas(frame)),
    "arrow": lambda frame, _: pa.Table.from_pandas(frame).to_batches(70),
    "csv": as_csv,
    "parquet": as_parquet,
    "dask": lambda frame, _: dd.from_pandas(frame, npartitions=11),
}


@pytest.mark.usefixtures("everything_is_large")
@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("source", SOURCES)
def test_chunks_equal_memory(data, tmp_path, source, formula):
    found = gpusel.best_subsets(formula, SOURCES[source](data, tmp_path), weights="w")
    assert_same(found, gpusel.best_subsets(formula, data, weights="w"))


def test_chunks_equal_an_independent_least_squares(data):
    rows = data.dropna()
    x = np.column_stack([np.ones(len(rows)), rows.a - 1e9, rows[["b", "c", "d"]]])
    coef, (rss,), *_ = np.linalg.lstsq(x, rows.y - 1e9)
    fit = gpusel.best_model(NUMERIC, pieces(data, 7), criterion=0)
    assert fit.rss == pytest.approx(rss, rel=1e-10)
    assert_allclose(fit.coef[1:], coef[1:], rtol=1e-10)


@pytest.mark.parametrize("rule", ["gcv", "loocv"])
def test_ridge_and_each_back_end(data, backend, rule):
    found, expected = (
        gpusel.ridge("y ~ . - w", rows, k=rule, backend=backend) for rows in (pieces(data), data)
    )
    assert_allclose(found.coef, expected.coef, rtol=1e-10)


def test_threads_change_no_digit(data):
    one, three = (gpusel.best_subsets(NUMERIC, pieces(data), threads=t).table for t in (1, 3))
    assert one.rss.tolist() == three.rss.tolist()


def test_a_small_file_is_read_whole(data, tmp_path):
    path = as_csv(data, tmp_path)
    by_formula = gpusel.best_subsets("y ~ .", data=str(path))
    by_name = gpusel.best_subsets(str(path), "y")
    with path.open("rb") as file:
        when_open = gpusel.best_subsets("y ~ .", file)
    path.unlink()
    for found in (by_formula, by_name, when_open):
        assert_same(found, gpusel.best_subsets(data, "y"))


@pytest.mark.usefixtures("everything_is_large")
def test_pairs_of_arrays_from_one_reused_buffer(data):
    x, y = data[list("abcd")].to_numpy(), data.y.to_numpy()

    def refilled():
        buffer = np.empty((50, 4))
        for start in range(0, ROWS, 50):
            buffer[:] = x[start : start + 50]
            yield buffer, y[start : start + 50]

    found, expected = gpusel.best_subsets(refilled()), gpusel.best_subsets(x, y)
    assert_same(found, expected, rows=False)
    assert_allclose(found.best().predict(x[:3]), expected.best().predict(x[:3]))


def test_a_column_may_start_empty(data):
    data = data.assign(site=data.site.where(data.index >= 140))
    chunks = [chunk.assign(site=np.nan) for chunk in pieces(data)[:2]] + pieces(data)[2:]
    assert_same(gpusel.best_subsets(chunks, "y"), gpusel.best_subsets(data, "y"))


@pytest.mark.parametrize("first", ["007", "x"])
def test_a_level_is_spelt_alike_in_every_chunk_of_a_file(tmp_path, first):
    other = {"007": "x", "x": "007"}[first]
    codes = [first] * 200_000 + [other, first, "007"] * 9 + ["007"] * 200_000
    lines = [f"{code},{i % 5}\n" for i, code in enumerate(codes)]
    (tmp_path / "codes.csv").write_text("code,y\n" + "".join(lines))
    chunks = replace(gpusel.read_chunks(tmp_path / "codes.csv"), chunk_cells=1000)
    assert gpusel.best_subsets("y ~ factor(code)", chunks).table["size"].tolist() == [0, 1]


@pytest.mark.usefixtures("everything_is_large")
@pytest.mark.parametrize(("formula", "passes"), [(NUMERIC, 1), ("y ~ a + site", 2)])
def test_the_number_of_passes(data, formula, passes):
    class Counted:
        given = 0

        def __iter__(self):
            for chunk in pieces(data):
                self.given += len(chunk)
                yield chunk

    gpusel.best_subsets(formula, chunks := Counted())
    assert chunks.given == passes * ROWS


def test_a_short_iterator_serves_every_purpose(data):
    assert_same(gpusel.best_subsets(iter(pieces(data)), "y"), gpusel.best_subsets(data, "y"))


@pytest.mark.usefixtures("everything_is_large")
def test_a_long_iterator_says_what_it_cannot_do(data):
    found = gpusel.best_subsets(NUMERIC, iter(pieces(data)))
    assert_same(found, gpusel.best_subsets(NUMERIC, data), rows=False)
    assert "Intercept" in str(found.best().summary())
    with pytest.raises(InputError, match=r"PRESS.*only once.*a list of chunks"):
        _ = found.best().press
    with pytest.raises(InputError, match=r"two passes.*only once"):
        gpusel.best_subsets("y ~ site", iter(pieces(data)))


@pytest.mark.usefixtures("everything_is_large")
def test_changed_data_is_never_replayed(data, tmp_path):
    chunks, path = pieces(data), as_csv(data, tmp_path)
    of_list, of_file = (gpusel.best_model("y ~ b", rows) for rows in (chunks, path))
    chunks[-1] = chunks[-1].assign(b=0.0)
    as_csv(data[:-1], tmp_path)
    with pytest.raises(InputError, match="other rows on a second pass"):
        _ = of_list.residuals
    with pytest.raises(InputError, match=r"rows\.csv\.gz' has changed"):
        _ = of_file.residuals


@pytest.mark.usefixtures("everything_is_large")
@pytest.mark.parametrize("source", ["pandas", "parquet", "dask"])
def test_results_pickle_without_the_rows(data, tmp_path, source):
    fit = gpusel.best_model(NUMERIC, SOURCES[source](data, tmp_path))
    copy = pickle.loads(pickle.dumps(fit))
    assert_allclose(copy.predict(data[:3]), fit.predict(data[:3]))
    if source == "parquet":
        assert copy.press == fit.press
    else:
        with pytest.raises(InputError, match="pickled"):
            _ = copy.press


def test_bad_chunks_are_named(data):
    with_cell = pieces(data.assign(b=data.b.astype(object).where(data.index != 300, "oops")))
    for chunks, keywords, message in [
        (with_cell, {}, "'b'.*row 301.*'oops'"),
        ([data, data.drop(columns="b")], {}, "row 601.*'b'"),
        (pieces(data), {"weights": np.ones(ROWS)}, "weights must be the name"),
        (pieces(data), {"missing": "raise"}, "'c'.*row 4 "),
        (pieces(data.assign(b=np.nan)), {}, "cost 600 of the 600 rows.*'b'"),
        ([(data[["a"]], data.y)], {}, "pairs"),
        (iter([]), {}, "no rows"),
    ]:
        with pytest.raises(InputError, match=message):
            gpusel.best_subsets(NUMERIC, chunks, **keywords)


@pytest.mark.usefixtures("everything_is_large")
def test_ten_times_the_rows_take_no_more_memory():
    def peak(count):
        rng = np.random.default_rng(0)
        chunks = ((rng.random((5000, 8)), rng.random(5000)) for _ in range(count))
        tracemalloc.start()
        try:
            assert gpusel.best_subsets(chunks, threads=1).n == 5000 * count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(2)  # imports
    assert peak(100) < 1.25 * peak(10)


@pytest.mark.usefixtures("everything_is_large")
def test_the_command_streams_with_its_file_options(data, tmp_path, monkeypatch):
    data.to_csv(tmp_path / "a.csv", sep=";", decimal=",", encoding="utf-16", index=False)
    monkeypatch.delattr(TableFile, "read")
    line = ["best", str(tmp_path / "a.csv"), "-y", "y", "--encoding", "utf-16", "--format", "json"]
    found = json.loads(CliRunner().invoke(app, line, catch_exceptions=False).stdout)
    assert found["coef"] == pytest.approx(gpusel.best_model(data, "y").coef.to_dict(), rel=1e-9)


def test_a_dask_frame_is_reduced_on_the_workers(data, client):
    def on_a_worker(partition):
        from distributed import get_worker

        get_worker()
        return partition

    frame = dd.from_pandas(data, npartitions=20)
    frame = frame.map_partitions(on_a_worker, meta=frame)
    found = gpusel.best_subsets("y ~ .", frame[frame.a > data.a[39]], client=client)
    assert_same(found, gpusel.best_subsets("y ~ .", data[40:]))
    with pytest.raises(InputError, match=r"partition \d+.*'c' has a missing value"):
        gpusel.best_subsets("y ~ c", frame, missing="raise", client=client)


def test_dask_arrays_may_be_chunked_in_any_way(data, client):
    x, y, w = data[list("abcd")].to_numpy(), data.y.to_numpy(), data.w.to_numpy()
    found = gpusel.best_subsets(
        da.from_array(x, (90, 3)), da.from_array(y, 250), weights=w, client=client
    )
    assert_same(found, gpusel.best_subsets(x, y, weights=w))
    with pytest.raises(InputError, match="y has 599 rows"):
        gpusel.best_subsets(da.from_array(x), y[1:], client=client)


def test_dask_series_as_response_and_offset(data):
    frame, names = dd.from_pandas(data, npartitions=3), ["a", "b", "site"]
    found = gpusel.best_subsets(frame[names], frame.y, offset=frame.d)
    assert_same(found, gpusel.best_subsets(data[names], data.y, offset=data.d))


def test_the_command_connects_to_a_scheduler(client):
    line = ["best", "example:hald", "--scheduler", client.scheduler.address]
    assert CliRunner().invoke(app, line, catch_exceptions=False).stdout.startswith("y ~ x1 + x2")


def test_predict_says_that_it_takes_no_chunks():
    cars = gpusel.example("mtcars")
    fit = gpusel.best_model("mpg ~ wt + hp", cars)
    with pytest.raises(gpusel.InputError, match="Call it on each chunk"):
        fit.predict(iter([cars[:9], cars[9:]]))


def test_a_response_among_the_chunks_columns_is_refused():
    cars = gpusel.example("mtcars")
    parts, lazy = [cars[:16], cars[16:]], dd.from_pandas(cars, 2)
    for given in [([(part, part.mpg) for part in parts],), (lazy, lazy.mpg)]:
        with pytest.raises(InputError, match="explain itself"):
            gpusel.best_model(*given)
        assert (
            gpusel.best_model(*given, exclude="mpg").terms == gpusel.best_model(cars, "mpg").terms
        )
