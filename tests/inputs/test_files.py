"""Files as people save them give the clean file's table, or a message that names the cause."""

import bz2
import gzip
import io
import lzma
import zipfile
from dataclasses import replace
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

from gpusel import InputError
from gpusel.inputs.files import read_chunks, read_table

ROWS = [
    ["price", "weight", "airbags", "größe"],
    ["15.9", "2705", "None", "1.125"],
    ["33.9", "3560", "Driver only", "NA"],
    ["29.1", "3375", "Both", "-2.5e-3"],
    ["37.7", "3405", "None", "0.25"],
]
CLEAN = pd.DataFrame(
    {
        "price": [15.9, 33.9, 29.1, 37.7],
        "weight": [2705, 3560, 3375, 3405],
        "airbags": ["None", "Driver only", "Both", "None"],
        "größe": [1.125, np.nan, -2.5e-3, 0.25],
    }
)


def text(sep=",", end="\n", cell="{}"):
    return "".join(sep.join(map(cell.format, row)) + end for row in ROWS)


CSV = text()
HEADER, BODY = CSV.split("\n", 1)


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read


def zipped(data, *names):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in names:
            archive.writestr(name, data)
    return buffer.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


CELLS = [list(CLEAN), *CLEAN.astype(object).where(CLEAN.notna(), None).to_numpy().tolist()]

SAME = {
    "clean": CSV,
    "tabs": text("\t"),
    "bars": text("|"),
    "semicolons": text(";"),
    "decimal commas": text(";").replace(".", ","),
    "tabs and decimal commas": text("\t").replace(".", ","),
    "Excel's sep line": "sep=;\n" + text(";"),
    "spaces": text("   ").replace("Driver only", '"Driver only"'),
    "padded": text(" , "),
    "quoted": text(cell='"{}"'),
    "quoted after a space": text(", ", cell='"{}"'),
    "byte-order mark": "\ufeff" + text(cell='"{}"'),
    "CRLF": text(end="\r\n"),
    "CR": text(end="\r"),
    "doubled CR": text(end="\r\r\n"),
    "no last newline": CSV.rstrip(),
    "blank lines": "\n\n" + text(end="\n\n"),
    "lines of spaces": text(end="\n  \n"),
    "empty rows": ",,,\n" + text(end="\n,,,\n"),
    "title": "Cars of 1993\n\n" + CSV,
    "title with commas": "Cars, new, 1993\n" + CSV,
    "padded title": "Cars,,,\nSaved:,1993,,\n,,,\n" + CSV,
    "comment": "# price, weight, airbags, size\n" + CSV,
    "trailing separator": text(end=",\n"),
    "trailing separator below the header": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "trailing separator in the header": HEADER + ",\n" + BODY,
    "one trailing separator": CSV.replace("0.25", "0.25,"),
    "empty first column": "".join(f",{line}\n" for line in CSV.splitlines()),
    **{f"missing as {m!r}": CSV.replace("NA", m) for m in ("", " ", "na", "Na", "N/a", "Null")},
    "gzip": gzip.compress(CSV.encode()),
    "bz2": bz2.compress(CSV.encode()),
    "xz": lzma.compress(CSV.encode()),
    "zstd": pa.compress(CSV.encode(), "zstd", asbytes=True),
    "zip": zipped(CSV, "cars.csv", "__MACOSX/._cars.csv"),
    "parquet": CLEAN.to_parquet(),
    "workbook": workbook(cars=CELLS),
    "workbook with notes": workbook(
        notes=[["See the next sheet"]], cars=[["Cars"], [], *([None, *row] for row in CELLS)]
    ),
}


@pytest.mark.parametrize("form", SAME)
def test_each_form_gives_the_clean_table(read, form):
    assert_frame_equal(read(SAME[form], "TABLE.DAT"), CLEAN, check_exact=True)


@pytest.mark.parametrize("form", ["decimal commas", "gzip", "parquet", "workbook"])
def test_open_files_read_as_paths_do(form):
    content = SAME[form]
    stream = io.StringIO(content) if isinstance(content, str) else io.BytesIO(content)
    assert_frame_equal(read_table(stream), CLEAN)


@pytest.mark.parametrize(
    ("content", "option"),
    [
        (CSV.encode("cp1252"), {"encoding": "cp1252"}),
        (text("\t").encode("utf-16"), {"encoding": "utf-16"}),
        (CSV.encode("utf-16-le"), {"encoding": "utf-16-le"}),
        ("a,b,c,d\n" + CSV, {"skip": 1}),
        (workbook(old=CELLS[:3], cars=CELLS), {"sheet": "cars"}),
        (workbook(old=CELLS[:3], cars=CELLS), {"sheet": 2}),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_a_message_names_the_option_that_then_works(read, content, option):
    with pytest.raises(InputError, match=f"{next(iter(option))}="):
        read(content)
    assert_frame_equal(read(content, **option), CLEAN)


REFUSED = {
    "Column 2 .* has no name": CSV.replace("weight", ""),
    "Column 1 .* has no name": CSV.replace("price", ""),
    "Line 3 .* has 5 cell": CSV.replace("Driver only", "Driver, only"),
    "Line 4 .* has 3 cell": CSV.replace("3375,", ""),
    "Line 6 .* 'Source: a survey'": CSV + "Source: a survey\n" + BODY,
    "Line 6 .* '40.1'": CSV + "40.1,3",
    "quote on line 3": CSV.replace("Driver", '"Driver'),
    "quote on line 4": CSV.replace("-2.5", '"-2.5'),
    "Lines 1 and 2 .* units": f"{HEADER}\nUSD,lb,,m\n{BODY}",
    "Line 1 .* looks like data": "1.5,2\n3,4\n5,6\n",
    "starts with 'Total'": "site,y\na,1\nb,2\nTotal,3\n",
    "it is empty": "\n\n",
    "damaged or cut short": gzip.compress(CSV.encode())[:-12],
    "Cannot read": CLEAN.to_parquet()[:-12],
    "holds 'a.csv', 'b.csv'": zipped(CSV, "a.csv", "b.csv"),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_could_be_misread_is_refused(read, message):
    with pytest.raises(InputError, match=message):
        read(REFUSED[message])


@pytest.mark.parametrize(
    "option", [{"sep": ";;"}, {"decimal": "x"}, {"encoding": "x"}, {"skip": -1}, {"sheet": "a"}]
)
def test_a_bad_option_is_named(read, option):
    with pytest.raises(InputError, match=next(iter(option))):
        read(CSV, **option)


def test_only_local_files_are_read(tmp_path):
    (tmp_path / "a.csv").write_text(CSV)
    for source, message in [
        ((tmp_path / "a.csv").as_uri(), "not a local file"),
        (tmp_path / "b.csv", "no file"),
        (tmp_path, "is a folder"),
    ]:
        with pytest.raises(InputError, match=message):
            read_table(source)


def test_points_beside_decimal_commas_are_not_guessed_at(read):
    content = "a;b\n1.234;2,5\n987;3\n"
    with pytest.raises(InputError, match=r"1\.234 may mean 1234.*decimal=','"):
        read(content)
    assert read(content, decimal=",").to_numpy().tolist() == [[1234, 2.5], [987, 3]]
    assert read("a;b\n1.234;1.002,5\n987;3\n").to_numpy().tolist() == [[1234, 1002.5], [987, 3]]
    with pytest.raises(InputError, match=r"'a' holds 1\.5"):
        read("a;b\n1.5;2\n", decimal=",")


def test_one_column_settles_the_decimal_mark_of_another(read):
    assert read("a;b\n1,234;2,5\n").to_numpy().tolist() == [[1.234, 2.5]]
    assert read("a;b\n1,234;2.5\n").to_numpy().tolist() == [[1234, 2.5]]


def test_levels_that_look_like_missing_values_are_kept(read):
    levels = read("ion,y\nNa,1\nNone,2\nNA,3\n K ,4\n,5\n")["ion"]
    assert levels.fillna("?").tolist() == ["Na", "None", "?", "K", "?"]


def test_truth_values_in_any_letter_case(read):
    assert read("a,y\nTRUE,1\nfalse,2\nTrue,3\n")["a"].tolist() == [True, False, True]


def test_long_codes_keep_their_digits(read):
    assert read(f"id,y\n{2**60},1\n{2**60 + 1},2\n")["id"].tolist() == [2**60, 2**60 + 1]


def test_numbers_may_be_names(read):
    assert list(read("900,902,octane\n1,2,3\n")) == ["900", "902", "octane"]
    assert list(read("2020,2021\n1,2\n", skip=0)) == ["2020", "2021"]
    assert list(read("PAR1,PAR2\n1,2\n")) == ["PAR1", "PAR2"]


def test_cells_may_hold_line_breaks_and_separators(read):
    table = read('"a\nb",note\n1,"x,\ny"\n2,"say ""z"",\nthen"\n')
    assert table.to_dict("list") == {"a\nb": [1, 2], "note": ["x,\ny", 'say "z",\nthen']}


@pytest.mark.parametrize("mark", [".", ","])
def test_floats_are_the_nearest_doubles(read, mark):
    rng = np.random.default_rng(0)
    values = rng.standard_normal(2000) * 10.0 ** rng.integers(-300, 300, 2000)
    cells = [f"{value:.25e}" for value in values] + ["9007199254740993.0001"]
    content = "x;y\n" + "".join(f"{cell.replace('.', mark)};1\n" for cell in cells)
    assert read(content)["x"].tolist() == [float(cell) for cell in cells]


@pytest.mark.parametrize("writer", ["write.csv", "write.csv2", "write.table"])
def test_files_that_r_writes(r, tmp_path, writer):
    r[writer](r["swiss"], file=str(tmp_path / "swiss.csv"))
    table = read_table(tmp_path / "swiss.csv")
    assert list(table.index) == list(r("rownames(swiss)"))
    assert list(table) == list(r("names(swiss)"))
    assert table.to_numpy().T.ravel().tolist() == list(r("unlist(swiss)"))


def test_pandas_index_column_gives_labels(read):
    frame = CLEAN.set_axis([7, 3, 9, 4])
    assert_frame_equal(read(frame.to_csv()), frame)


def test_parquet_decimals_are_numbers(tmp_path):
    pq.write_table(pa.table({"x": [Decimal("0.1"), Decimal("2.3")]}), tmp_path / "a.parquet")
    assert read_table(tmp_path / "a.parquet")["x"].tolist() == [0.1, 2.3]


def test_an_irregular_line_deep_in_a_file_loses_and_repeats_no_row(tmp_path):
    lines = [f"{i},{i / 7!r}\n" for i in range(120_000)]
    lines[10] += "\n,\n"
    lines[100_000] += "  \n"
    path = tmp_path / "long.csv"
    path.write_text("i,x\n" + "".join(lines))
    chunks = list(replace(read_chunks(path), chunk_cells=1000))
    assert len(chunks) > 1
    assert_frame_equal(pd.concat(chunks), read_table(path))
    assert read_table(path)["i"].tolist() == list(range(120_000))
    path.write_bytes(path.read_bytes() + b"1,\xe9\n")
    with pytest.raises(InputError, match="encoding="):
        read_table(path)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("options", [{}, {"header": False}])
def test_an_arff_file_is_named_for_what_it_is(pack, options):
    declarations = "% Trials, 1990\n\n@RELATION t\n@attribute x real\n@attribute y real\n@data\n"
    content = pack((declarations + "1,2\n2,4.5\n3,6\n" * 5).encode())
    with pytest.raises(InputError, match=r"ARFF format.*Convert it to CSV"):
        read_table(io.BytesIO(content), **options)
