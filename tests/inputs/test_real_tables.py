"""Tables as people have them: gaps, labels, dates, codes and no header, by every route."""

import datetime as dt
import io
import json
import pickle
import re
import shlex
import zipfile
from itertools import pairwise

import dask.dataframe as dd
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import gpusel
from gpusel import InputError
from gpusel.cli import app
from gpusel.inputs.files.source import Source
from gpusel.inputs.files.table import TableFile

approx = pytest.approx
RNG = np.random.default_rng(17)
N = 60
BASE = pd.DataFrame(RNG.normal(size=(N, 3)).round(2), columns=list("abc"))
KIND = np.resize(["elm", "ash", "elm", "oak", "elm"], N)
BASE["y"] = (2 * BASE.a - BASE.b + RNG.normal(size=N) / 2).round(2)
DAYS = pd.Timestamp("2021-03-01") + pd.to_timedelta(np.arange(N) // 4, "D")
ALL = {"criterion": 1e-9}  # so small a penalty keeps every term


def least_squares(*columns, y=BASE.y):
    """The coefficients, the RSS and the fitted values."""
    x = np.column_stack([np.ones(len(y)), *columns]).astype(float)
    coef = np.linalg.lstsq(x, np.asarray(y))[0]
    return coef, ((y - x @ coef) ** 2).sum(), x @ coef


def dummies(codes):
    return pd.get_dummies(np.asarray(codes), drop_first=True)


RSS = least_squares(BASE.a, BASE.b)[1]


def lacking(count, values=BASE.c, start=0):
    return pd.Series(values).mask((np.arange(N) >= start) & (np.arange(N) < start + count))


def command(*line):
    return CliRunner().invoke(app, list(map(str, line)))


def best(*line):
    done = command("best", *line, "--format", "json")
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


def pasted(message):
    """The options that end a message."""
    return shlex.split(re.split("give |with ", message)[-1])


@pytest.fixture
def csv(tmp_path):
    def write(frame, **options):
        frame.to_csv(tmp_path / "table.csv", index=False, **options)
        return tmp_path / "table.csv"

    return write


@pytest.fixture(params=["frame", "file", "file in chunks", "list of chunks", "dask"])
def route(request, csv):
    return {
        "frame": lambda frame: frame,
        "file": csv,
        "file in chunks": lambda frame: TableFile(Source.of(parquet(frame, csv)), chunk_cells=90),
        "list of chunks": lambda frame: [frame.iloc[i : i + 25] for i in range(0, len(frame), 25)],
        "dask": lambda frame: dd.from_pandas(frame, npartitions=3),
    }[request.param]


def parquet(frame, csv):
    frame.to_parquet(path := csv(BASE).with_suffix(".parquet"))
    return path


# Missing cells


SPARSE = BASE.assign(pool=lacking(57), shed=lacking(50, start=10), gate=lacking(40), c=lacking(2))


def test_sparse_columns_get_one_message(route):
    counts = "57 in 'pool', 50 in 'shed', 40 in 'gate', 2 in 'c'"
    with pytest.raises(InputError, match=f"60 of the 60 rows.*{counts}.*missing='fill'") as error:
        gpusel.best_model("y ~ .", route(SPARSE))
    assert str(error.value).endswith("exclude=['pool', 'shed', 'gate']")
    fit = gpusel.best_model("y ~ .", route(SPARSE), exclude=["pool", "shed", "gate"])
    assert fit.n == 58
    assert "Missing cells in the data: 2 in 'c'." in fit.notes


@pytest.mark.parametrize(("gaps", "rows"), [(30, 20), (36, None)])
def test_the_limit_is_half_of_the_rows_with_a_response(gaps, rows):
    data = BASE.assign(y=lacking(20, BASE.y), c=lacking(gaps + 10))
    for arguments in [(data, "y"), (data[["a", "c"]], data.y), (data[["c"]].to_numpy(), data.y)]:
        if rows:
            assert gpusel.best_model(*arguments).n == rows
        else:
            with pytest.raises(InputError, match=r"26 of the 40 rows.*exclude=\['(c|x1)'\]$"):
                gpusel.best_model(*arguments)
            assert gpusel.best_model(*arguments, missing="drop").n == 14


def test_the_advice_has_every_term_of_a_column_and_the_calls_own_exclude():
    with pytest.raises(InputError, match=r"exclude=\['b', 'exp\(pool\)', 'a:exp\(pool\)'\]$"):
        gpusel.best_model("y ~ a * exp(pool) + b", SPARSE, exclude="b")


@pytest.mark.parametrize(
    "function",
    [
        *(gpusel.best_model, gpusel.best_subsets, gpusel.all_subsets, gpusel.ridge),
        *(gpusel.cross_validate, gpusel.stability, gpusel.average, gpusel.batch.best_model),
    ],
)
def test_results_and_errors_name_the_columns_that_cost_rows(function, tmp_path):
    result = function("y ~ .", BASE.assign(c=lacking(3), y=lacking(1, BASE.y, 9)))
    result.save(tmp_path / "result")
    for each in (result, gpusel.load(tmp_path / "result")):
        assert "Missing cells in the data: 3 in 'c', 1 in 'y'." in str(each)
    if function is not gpusel.batch.best_model:  # there, a failure is part of the result
        with pytest.raises(InputError, match="Missing cells in the data: 59 in 'c'"):
            function("y ~ .", BASE.assign(c=lacking(59)), missing="drop")


@pytest.mark.parametrize("form", ["csv", "json"])
def test_output_for_programs_says_so_on_standard_error(csv, form):
    done = command("best", csv(BASE.assign(c=lacking(3))), "-y", "y", "--format", form)
    assert "3 in 'c'" in done.stderr
    assert "3 in 'c'" not in done.stdout


GAPPY = BASE.assign(a=lacking(35, BASE.a, 5), kind=lacking(9, KIND, 30), y=lacking(4, BASE.y, 50))


def test_fills_are_the_median_and_a_level_in_new_rows_too(route, tmp_path):
    used = GAPPY.dropna(subset="y")
    filled = used.fillna({"a": used.a.median(), "kind": "z"})
    coef, rss, fitted = least_squares(filled.a, filled.b, dummies(filled.kind), y=used.y)
    fit = gpusel.best_model("y ~ a + b + kind", route(GAPPY), missing="fill", **ALL)
    assert (fit.n, fit.rss, fit.coef.to_numpy()) == (56, approx(rss), approx(coef))
    assert list(fit.coef.index[3:]) == ["kindelm", "kindoak", "kind(missing)"]
    assert "Cells filled in: 35 in 'a', 9 in 'kind'. Filling is meant for prediction" in " ".join(
        fit.notes
    )
    fit.save(tmp_path / "fit")
    for each in (fit, gpusel.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit))):
        assert each.predict(used).to_numpy() == approx(fitted)
        without = each.predict({"a": 1.0, "b": np.nan, "kind": "ash"}).item()
        assert without == approx(coef[0] + coef[1] + coef[2] * used.b.median())


@pytest.mark.parametrize("seed", range(12))
def test_a_stream_finds_the_exact_median(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(20, 2000))
    columns = {"a": rng.normal(size=n), "b": rng.integers(3, size=n), "c": np.arange(n) ** 2.0}
    data = pd.DataFrame(columns).mask(rng.random((n, 3)) < rng.random(3) * 0.8)
    data = data.assign(y=rng.normal(size=n), w=rng.integers(3, size=n))
    cuts = [0, *sorted(rng.integers(n, size=seed)), n]
    chunks = [data.iloc[a:b] for a, b in pairwise(cuts)]
    fit = gpusel.ridge("y ~ .", chunks, missing="fill", weights="w", k=1.0)
    expected = fit.predict(data[data.w > 0].median().to_dict()).item()
    assert fit.predict(dict.fromkeys("abc", np.nan)).item() == expected


def test_a_factor_without_gaps_fills_new_ones_with_the_average():
    fit = gpusel.best_model("y ~ kind", BASE.assign(kind=KIND), missing="fill", **ALL)
    assert fit.predict({"kind": [None]}).item() == approx(BASE.y.mean())


def test_arrays_are_filled_and_each_problem_of_a_batch_learns_alone():
    x, group = GAPPY[["a", "b"]].to_numpy(), np.arange(N) % 2
    for batch in (
        gpusel.batch.best_model(x, GAPPY.y.to_numpy(), by=group, missing="fill", **ALL),
        gpusel.batch.best_model(GAPPY[["a", "b", "y"]], "y", by=group, missing="fill", **ALL),
    ):
        own = GAPPY[group == 1].dropna(subset="y")
        coef, _, fitted = least_squares(own.a.fillna(own.a.median()), own.b, y=own.y)
        assert batch[1].coef.to_numpy() == approx(coef)
        assert batch[1].predict(own[["a", "b"]].to_numpy()).to_numpy() == approx(fitted)


# Unusable columns


MESSY = BASE.assign(
    who=[f"p{i}" for i in range(N)],
    when=DAYS.strftime("%Y-%m-%d"),
    clock=[f"{8 + i % 9}.00.00" for i in range(N)],
    dose=[*map(str, range(N - 1)), "<2"],
    site=np.resize(["North", "NORTH", "South"], N),
    pool=lacking(50),
)


def test_one_message_names_every_unusable_column(route):
    with pytest.raises(InputError) as error:
        gpusel.best_model("y ~ .", route(MESSY))
    assert str(error.value).endswith("exclude=['who', 'clock', 'dose', 'site', 'pool']")


def test_a_fault_in_a_dask_frame_names_its_partition():
    with pytest.raises(InputError, match=r"'dose' \(in partition 2\).*row 20 "):
        gpusel.best_model("y ~ dose", dd.from_pandas(MESSY, npartitions=3))


def test_the_advice_can_be_pasted_into_a_shell(csv):
    path = csv(MESSY.rename(columns={"who": "it's $HOME", "dose": "dose (mg, daily]"}))
    assert best(path, "-y", "y", *pasted(command("best", path, "-y", "y").stderr))["n"] == N


def test_a_fault_of_the_response_is_not_blamed_on_the_candidates():
    with pytest.raises(InputError, match=r"^Column 'dose' should hold numbers.*empty\.$"):
        gpusel.best_model("dose ~ .", MESSY)


# Headers and separators


@pytest.mark.parametrize(
    ("frame", "sep"), [(BASE, " "), (BASE.assign(k=KIND)[["k", *BASE]], ","), (BASE, "\t")]
)
def test_a_file_without_a_header(csv, frame, sep):
    path, y = csv(frame, header=False, sep=sep), f"V{frame.shape[1]}"
    for response in (y, BASE.y[0]):
        message = command("best", path, "-y", response).stderr
        assert "looks like data" in message
        assert pasted(message) == ["--no-header"]
    found = best(path, "-y", y, "--no-header")
    assert (found["n"], found["rss"]) == (N, approx(RSS))
    assert best(path, "-y", "y", "--names", ",".join(frame))["terms"] == ["a", "b"]
    assert gpusel.best_model(gpusel.read_chunks(path, header=False), y).rss == approx(RSS)


def read(text, **options):
    return gpusel.read_table(io.StringIO(text), **options)


def test_what_the_caller_says_of_the_header():
    years = "land,1990,1991\nx,3,4\ny,5,6\n"
    assert list(read(years, header=True)) == ["land", "1990", "1991"]
    assert read(years, header=True, names=["a", "b", "c"]).b.tolist() == [3, 5]
    with pytest.warns(UserWarning, match="looks like data"):
        assert len(read(years, skip=0)) == 2
    with pytest.raises(InputError, match="3 different names"):
        read(years, names=["a", "b"])
    gappy = "# a note\n1,,,\n2,3,4,5\n6,7,8,9\n1,2,3,4\n"
    assert read(gappy, header=False).V1.tolist() == [1, 2, 6, 1]
    assert list(read("y,900,902\n1,2,3\n4,5,6\n")) == ["y", "900", "902"]
    assert read(",zone\na,1.5\nb,2.5\nc,3\n").zone.tolist() == [1.5, 2.5, 3]


def test_whole_numbers_label_columns():
    frame = BASE.assign(g=np.arange(N) % 2 + 1).set_axis(range(5), axis=1)
    assert gpusel.best_model(frame, 3, exclude=[2, 4]).rss == approx(RSS)
    assert gpusel.best_model(frame, 3, weights=4).terms == ("0", "1")
    assert list(gpusel.batch.best_model(frame, 3, by=4)) == [1, 2]
    assert "42" in gpusel.best_model(frame, 3, factors=4, **ALL).coef


@pytest.mark.parametrize(
    ("head", "row"),
    [
        ("a b\tc\ty\tk", '{}  {}  {}  {}\t"elm tree"'),
        ("a b c y k", "{}\t{}\t{}\t{}\telm"),
        ("a b\tc y k", "{} {}\t{} {} elm"),
        ("a b c y k", '{} {} {} {} "elm"'),
    ],
)
def test_tabs_and_spaces_may_be_mixed(head, row):
    lines = [row.format(*cells) for cells in BASE.to_numpy()]
    lines[3:6] = [line.replace('"elm"', '"elm, old"') for line in lines[3:6]]
    pd.testing.assert_frame_equal(read("\n".join([head, *lines])).drop(columns="k"), BASE)


def test_spaces_within_cells_do_not_cut_them():
    frame = read("full name\tpaid\n" + "Ann Lee\t1 234\n" * 5)
    assert frame.iloc[0].tolist() == ["Ann Lee", "1 234"]


# Dates


STAMPS = DAYS + pd.to_timedelta(np.arange(N) % 4 * 6, "h")
IN_DAYS = 18687 + np.arange(N) / 4
SPELLINGS = {
    "typed": STAMPS,
    "seconds": STAMPS.as_unit("s"),
    "zoned": STAMPS.tz_localize("UTC").tz_convert("Asia/Tokyo"),
    "objects": STAMPS.to_pydatetime().astype(object),
    "text": STAMPS.strftime("%Y-%m-%d %H:%M").str.removesuffix(" 00:00"),
    "offsets": (STAMPS + pd.Timedelta(hours=2)).strftime("%Y-%m-%dT%H:%M:%S.000000000+02:00"),
    "durations": STAMPS - pd.Timestamp(0),
}
SCALES = [{"typed", "seconds", "objects", "text"}, {"zoned", "offsets"}, {"durations"}]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_dates_are_days_in_any_spelling(spelling):
    coef, _, fitted = least_squares(BASE.a, IN_DAYS)
    fit = gpusel.best_model("y ~ a + day", BASE.assign(day=SPELLINGS[spelling]), **ALL)
    assert fit.coef.to_numpy() == approx(coef)
    for other, cells in SPELLINGS.items():
        new = pd.concat([BASE.assign(day=cells)] * 20)  # long columns take a faster way
        if any({spelling, other} <= scale for scale in SCALES):
            assert fit.predict(new).to_numpy()[:N] == approx(fitted)
        else:
            with pytest.raises(InputError, match=r"'day' held .* in the fit, but holds d"):
                fit.predict(new)
    with pytest.raises(InputError, match=r"'day' held .* in the fit, but holds plain numbers"):
        fit.predict(BASE.assign(day=20210301))


def test_dates_are_one_slope_by_every_route(route):
    fit = gpusel.best_model("y ~ .", route(BASE.assign(day=lacking(2, DAYS))), **ALL)
    rows = BASE[2:]
    rss = least_squares(rows.a, rows.b, rows.c, np.arange(2, N) // 4, y=rows.y)[1]
    assert (fit.size, fit.rss) == (4, approx(rss))


def test_dates_and_times_in_workbooks_and_other_libraries(tmp_path):
    clock = [dt.time(i % 24, 30) for i in range(N)]
    spans = [dt.timedelta(hours=i * i % 50) for i in range(N)]
    data = BASE.assign(day=DAYS.date, clock=clock, span=spans)
    book = openpyxl.Workbook()
    for row in [list(data), *data.astype(object).to_numpy().tolist()]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    i = np.arange(N)
    coef = least_squares(18687 + i // 4, (i % 24 + 0.5) / 24, i * i % 50 / 24)[0]
    for source in (data, tmp_path / "a.xlsx", pa.table(data), pl.from_pandas(data)):
        assert gpusel.best_model("y ~ day + clock + span", source, **ALL).coef.values == approx(
            coef
        )


@pytest.mark.parametrize(
    "pattern",
    [
        "%d/%m/%Y",
        "%m/%d/%y %H:%M",
        "%d.%m.%Y",
        "%d-%b-%y",
        "%b-%y",
        "%Y-%m",
    ],
)
def test_ambiguous_spellings_of_dates_are_refused_unless_they_are_codes(pattern):
    data = BASE.assign(day=pd.DatetimeIndex(np.resize(["2021-03-01", "2021-04-02"], N)))
    data["day"] = data.day.dt.strftime(pattern)
    with pytest.raises(InputError, match=r"'day' should hold dates.*2021-03-31.*factors=\['day'\]"):
        gpusel.best_model("y ~ .", data)
    assert gpusel.best_model("y ~ day", data, factors="day", **ALL).size == 1


def test_a_day_that_no_month_has_is_named():
    data = BASE.assign(day=[*DAYS[:40].strftime("%Y-%m-%d"), *["2021-02-30"] * 20])
    with pytest.raises(InputError, match=r"row 41.*'2021-02-30'"):
        gpusel.best_model("y ~ .", data)


@pytest.mark.parametrize("levels", [["Jan", "Feb"], ["1:10", "1:20"], ["10-14", "15-19"]])
def test_what_is_no_date_stays_a_factor(levels):
    fit = gpusel.best_model("y ~ f", BASE.assign(f=np.resize(levels, N)), **ALL)
    assert fit.coef.index[1] == f"f{max(levels)}"


# Codes


ZONES = np.resize(["1.1", "1.10", "02", "2"], N)


@pytest.mark.parametrize(
    "choose",
    [
        lambda zone: {"include": zone},
        lambda zone: {"include": f"b:{zone}"},
        lambda zone: {"exclude": [zone, f"{zone}:b"]},
        lambda zone: {"groups": [["a", zone]]},
        lambda zone: {"conflicts": ["a", zone]},
    ],
)
def test_a_column_of_codes_may_be_named_as_it_is_printed(choose):
    def models(**keywords):
        data = BASE.assign(zone=np.arange(N) % 3)
        found = gpusel.best_subsets("y ~ a + zone * b", data, factors="zone", nbest=9, **keywords)
        return found.table.terms.tolist()

    assert models(**choose("factor(zone)")) == models(**choose("zone")) != models()


def test_factors_are_taken_as_written(csv, tmp_path):
    path, model = csv(BASE.assign(zone=ZONES)), tmp_path / "model"
    _, rss, fitted = least_squares(BASE.a, BASE.b, BASE.c, dummies(ZONES))
    for source in (path, gpusel.read_chunks(path)):
        fit = gpusel.best_model(source, "y", factors=["zone"], **ALL)
        assert fit.rss == approx(rss) == gpusel.best_model(fit.formula, path, **ALL).rss
        assert gpusel.best_model("y ~ . + factor(zone)", source, **ALL).rss == approx(rss)
    best(path, "-y", "y", "--factors", "zone", "--criterion", 1e-9, "--save", model)
    assert read(command("predict", model, path).stdout).fit.to_numpy() == approx(fitted)


@pytest.mark.parametrize(
    "cells",
    [["1.1", "1.10"], ["01", "1"], ["0", "-0", "2.5", "2.50"], [str(2**64), str(2**64 + 1)]],
)
@pytest.mark.parametrize("others", [0, 1100])
def test_codes_stay_apart_in_a_long_file(cells, others):
    column = [*map(str, range(10, 10 + others)), *cells * 1500]
    text = "code,y\n" + "".join(f"{cell},-0.0\n{cell},0.0\n" for cell in column)
    found = gpusel.read_table(io.StringIO(text))
    assert found.code.tolist()[::2] == [cell.lstrip("-") for cell in column]
    assert found.y.dtype == float


def test_an_offset_is_not_subtracted():
    with pytest.raises(InputError, match="offset cannot be subtracted"):
        gpusel.best_model("y ~ a - offset(b)", BASE)


def test_a_column_may_be_both_a_number_and_codes(csv):
    path = csv(BASE.assign(zone=ZONES))
    _, rss, fitted = least_squares(dummies(ZONES), BASE.a * ZONES.astype(float))
    for source in (path, gpusel.read_chunks(path)):
        fit = gpusel.best_model("y ~ factor(zone) + I(a * zone)", source, **ALL)
        assert (fit.rss, fit.predict(path).to_numpy()) == (approx(rss), approx(fitted))


def test_factors_must_name_candidates():
    with pytest.raises(InputError, match="no column 'd'"):
        gpusel.best_model(BASE, "y", factors="d")
    with pytest.raises(InputError, match="factors names 'y'"):
        gpusel.best_model(BASE, "y", factors="y")


# Workbooks and Parquet


def test_a_merged_label_holds_for_its_rows(tmp_path):
    book, kinds = openpyxl.Workbook(), np.repeat(KIND[:12], 5)
    for row in [["A title"], [*BASE, "kind"], [], *BASE.assign(k=kinds).to_numpy().tolist()]:
        book.active.append(row)
    for cells in ["A1:E1", "E2:E3", *(f"E{top}:E{top + 4}" for top in range(4, N + 4, 5))]:
        book.active.merge_cells(cells)
    book.save(tmp_path / "a.xlsx")
    assert gpusel.read_table(tmp_path / "a.xlsx").kind.tolist() == kinds.tolist()


def test_an_open_document_sheet(tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = ["".join(map(cell.format, row)) for row in [BASE, *BASE.to_numpy()]]
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="S">{table}</table:table>')
    pd.testing.assert_frame_equal(gpusel.read_table(tmp_path / "a.ods"), BASE)


def test_a_merged_label_holds_in_open_document_too(tmp_path):
    def cell(text, more=""):
        start = f'<table:table-cell office:value-type="string" {more}>'
        return f"{start}<text:p>{text}</text:p></table:table-cell>"

    def sheet(name, rows):
        body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
        gap = '<table:table-row table:number-rows-repeated="2"></table:table-row>'
        return f'<table:table table:name="{name}">{gap}{body}</table:table>'

    twice, covered = cell(1, 'table:number-columns-repeated="2"'), "<table:covered-table-cell/>"
    merged = twice + cell("north", 'table:number-rows-spanned="3"')
    rows = ["".join(map(cell, "abg")), merged, *[twice + covered] * 2, twice, twice + cell("west")]
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    sheets = sheet("other", [merged] * 5) + sheet("S", rows)
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f"<office:body {spaces}>{sheets}</office:body>")
    found = gpusel.read_table(tmp_path / "a.ods", sheet="S").g
    assert found.fillna("").tolist() == ["north", "north", "north", "", "west"]


def test_a_categorical_of_integers_is_still_a_factor_in_parquet(csv):
    codes = np.repeat([30, 4, 100], 20)
    path = parquet(BASE.assign(g=pd.Categorical(codes)), csv)
    for source in (path, TableFile(Source.of(path), chunk_cells=50)):
        coef = gpusel.best_model("y ~ g", source, **ALL).coef
        assert coef.to_numpy() == approx(least_squares(dummies(codes))[0])


@pytest.mark.parametrize(
    "cells",
    [
        pa.array([[1, 2]] * N),
        pa.array([{"u": 1}] * N),
        pa.array([2**30] * N, pa.date32()),
        pa.array([1] * N, pa.time64("ns")),
        pa.array([b"\xff"] * N),
    ],
    ids=lambda cells: str(cells.type),
)
def test_an_unused_column_may_have_any_type(cells, csv):
    path = parquet(BASE.assign(odd=pd.arrays.ArrowExtensionArray(cells)), csv)
    pq.write_table(pa.table(BASE).append_column("odd", cells), plain := path.with_name("plain"))
    for source in (path, plain, gpusel.read_chunks(path), gpusel.read_chunks(plain)):
        assert gpusel.best_model("y ~ a + b", source).rss == approx(RSS)


# Unseen levels, and remarks


def test_unseen_levels_follow_the_option(csv, tmp_path):
    data, model = BASE.assign(kind=KIND), tmp_path / "model"
    new = pd.DataFrame({"a": [1.0, 1.0, np.nan], "kind": ["fir", "ash", "fir"]})
    coef = least_squares(BASE.a, dummies(KIND))[0]
    known = coef[0] + coef[1]
    average = known + dummies(KIND).mean().to_numpy() @ coef[2:]
    fit = gpusel.best_model("y ~ a + kind", data, **ALL)
    mean = gpusel.average("y ~ a + kind", data, include=["a", "kind"], criterion="bic")
    for each in (fit, gpusel.ridge("y ~ a + kind", data, k=1e-10), mean):
        with pytest.raises(InputError, match=r"'fir'.*unseen='average'$"):
            each.predict(new)
        for rule, first in [("average", average), ("nan", np.nan)]:
            values = each.predict(new, unseen=rule).tolist()
            assert values == approx([first, known, np.nan], nan_ok=True)
    fit.save(model)
    advice = pasted(command("predict", model, csv(new[:2])).stderr)
    assert read(command("predict", model, csv(new[:2]), *advice).stdout).fit[0] == approx(average)


@pytest.mark.parametrize("formula", ["y ~ a * kind", "y ~ a + kind - 1", "y ~ kind * side"])
def test_the_average_is_that_of_cross_validation(formula):
    data = BASE.assign(kind=KIND, side=np.resize(list("llrrlrr"), N), w=RNG.uniform(1, 2, N))
    data["fold"] = np.arange(N) % 2
    data.loc[[0, 2, 4], "kind"] = "fir"
    train, test = data[data.fold == 1], data[data.fold == 0]
    terms = gpusel.best_model(formula, train, **ALL).terms
    checked = gpusel.cross_validate(formula, data, folds="fold", weights="w", include=terms)
    fit = gpusel.best_model(formula, train, weights="w", **ALL)
    errors = test.y - fit.predict(test, unseen="average")
    assert checked.errors.iloc[0, -1] == approx(np.average(errors**2, weights=test.w))


@pytest.mark.parametrize("terms", ["a + kind", "a * kind", "kind + side", "a + kind:side"])
@pytest.mark.parametrize("given", [{}, {"weights": np.linspace(1, 2, N)}, {"ar1": 0.4}])
def test_ridges_average_level_needs_no_intercept(terms, given):
    data = BASE.assign(kind=KIND, side=np.resize(list("llrrlrr"), N), y=BASE.y + 100)
    new = {"a": [1.0, 2.0], "kind": ["fir", "ash"], "side": ["l", "r"]}
    fit = gpusel.best_model(f"y ~ {terms}", data, **ALL, **given)
    shrunk = gpusel.ridge(f"y ~ 0 + {terms}", data, k=0, **given)
    expected = fit.predict(new, unseen="average").tolist()
    assert shrunk.predict(new, unseen="average").tolist() == approx(expected)


@pytest.mark.parametrize("terms", ["a + kind", "a * kind", "0 + a + kind", "kind * side"])
@pytest.mark.parametrize("level", sorted(set(KIND)))
def test_a_level_that_no_fitted_row_has_is_unseen(terms, level):
    data = BASE.assign(kind=KIND, side=np.resize(list("llrrlrr"), N))
    used, formula = (data.kind != level).to_numpy(), f"y ~ {terms}"
    for name, given in [("best_model", ALL), ("ridge", {"k": 0.3})]:
        fit, batch = getattr(gpusel, name), getattr(gpusel.batch, name)
        expected = fit(formula, data[used], **given).predict(data, unseen="average").tolist()
        weighted = fit(formula, data, weights=used * 1.0, **given)
        for each in (weighted, batch(formula, data, by=np.where(used, "in", "out"), **given)["in"]):
            assert each.predict(data, unseen="average").tolist() == approx(expected)


@pytest.mark.parametrize("keyword", ["weights", "offset"])
def test_values_for_new_rows_must_be_in_their_order(keyword):
    fit, values = gpusel.best_model("y ~ a", BASE), BASE.b.abs()
    assert fit.predict(BASE, "prediction", **{keyword: values}).notna().all(axis=None)
    with pytest.raises(InputError, match=f"{keyword} has .* another order"):
        fit.predict(BASE, "prediction", **{keyword: values[::-1]})


def test_a_response_of_0_and_1_is_remarked_on(route):
    data = BASE.assign(up=(BASE.y > 0).astype(int), late=[0] * (N - 1) + [2])
    for formula, binary in [("up", True), ("I(y > 0)", True), ("late", False), ("exp(up)", False)]:
        fit = gpusel.best_model(f"{formula} ~ a", route(data))
        assert ("linear, not logistic" in " ".join(fit.notes)) == binary


def test_a_total_fits_exactly(csv):
    found = best(csv(BASE.assign(y=BASE.a + BASE.b)), "-y", "y")
    assert found["exact"]
    assert {row["p"] for row in found["table"]} == {None}


# Folds, and factors of many levels


def test_ridge_takes_the_labels_of_its_folds(csv, monkeypatch):
    data = BASE.assign(y=BASE.y + 5 * np.sin(np.arange(N) ** 2), site=KIND, a=lacking(1, BASE.a))
    used = data.dropna()

    def error(k):
        total = 0.0
        for _, test in used.groupby("site"):
            train = used.drop(test.index)
            x, y = (train[list("abc")] - train[list("abc")].mean()).to_numpy(), train.y
            slopes = np.linalg.solve(x.T @ x + k * np.diag((x * x).sum(axis=0)), x.T @ y)
            fitted = y.mean() + (test[list("abc")] - train[list("abc")].mean()) @ slopes
            total += ((test.y - fitted) ** 2).sum()
        return total

    fit = gpusel.ridge("y ~ .", data, k="kfold", folds="site")
    assert error(fit.k) < min(map(error, fit.k * np.array([0.1, 0.99, 1.01, 10])))
    assert pickle.loads(pickle.dumps(fit)).rules.k["kfold"] == approx(fit.k)
    line = ["ridge", csv(data), "-y", "y", "--k", "kfold", "--folds", "site", "--format", "json"]
    assert json.loads(command(*line).stdout)["k"] == approx(fit.k)
    monkeypatch.setattr("gpusel.inputs.design.memory.MOST_COPIED_CELLS", 0)
    monkeypatch.setattr("gpusel.inputs.design.memory._spans", lambda n, *_, **__: SPANS[n])
    assert gpusel.ridge("y ~ a + b + c", data, k="kfold", folds=KIND).k == approx(fit.k)


SPANS = {n: [slice(0, 2), slice(2, n)] for n in (N - 1, N)}


def test_factors_of_many_levels_are_cross_validated_as_by_brute_force():
    rng = np.random.default_rng(3)
    g = np.arange(660) // 3 % 110
    data = pd.DataFrame({"a": rng.normal(size=660), "g": g, "h": np.minimum(g // 2, 52)})
    data["y"], data["fold"] = data.a + np.sin(g) + rng.normal(size=660), np.arange(660) % 3
    columns = {"a": data[["a"]], "g": dummies(g), "h": dummies(data.h)}
    every = gpusel.all_subsets("y ~ a + g + h", data, factors=["g", "h"]).table
    assert len(every) == 6  # g spans h
    for terms, rss in zip(every.terms, every.rss, strict=True):
        assert rss == approx(least_squares(*map(columns.get, terms), y=data.y)[1])
    x, squares = np.column_stack([np.ones(660), data.a, columns["g"]]).astype(float), 0.0
    for held in (data.fold == fold for fold in range(3)):
        squares += (
            (data.y[held] - x[held] @ np.linalg.lstsq(x[~held], data.y[~held])[0]) ** 2
        ).sum()
    checked = gpusel.cross_validate("y ~ a + g + h", data, factors=["g", "h"], folds="fold")
    assert checked.table.mse.iloc[-1] == approx(squares / 660)
