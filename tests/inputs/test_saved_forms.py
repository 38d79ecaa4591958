"""What is not ambiguous gives the clean file's model, in Python, the command and `predict`."""

import io
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gpusel
from gpusel import InputError
from tests.cli.test_cli import run
from tests.inputs.test_files import workbook

approx = pytest.approx

N = 14
DAYS = pd.Timestamp("1958-03-29") + pd.to_timedelta(np.arange(N) ** 2 * 23, "D")
COST = np.round(3000 * np.sin(np.arange(N) + 1.0), 2)
BANDS = np.resize(["<25", "25-29", ">35", "30-35"], N)
Y = np.round(np.cos(np.arange(N) * 2.0) + COST / 1000, 3)
CLEAN = pd.DataFrame({"cost": COST, "day": DAYS.strftime("%Y-%m-%d"), "age": BANDS, "y": Y})
FORMULA = "y ~ cost + day + age"

_X = np.column_stack([COST, DAYS.to_julian_date() - 2436000, pd.get_dummies(BANDS).astype(float)])
FITTED = _X @ np.linalg.lstsq(_X, Y)[0]


def csv(sep=",", **columns):
    return CLEAN.assign(**columns).to_csv(index=False, sep=sep, lineterminator="\n")


def costs(positive, negative):
    return [(positive if cost > 0 else negative).format(abs(cost)) for cost in COST]


def in_german(cells):
    return [str(cell).translate(str.maketrans(".,", ",.")) for cell in cells]


CSV = csv()
BODY = CSV.split("\n", 1)[1]
DATE_FORMATS = ["%Y/%m/%d", "%d %b %Y", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y %H:%M", "%d%b%Y"]
DATE_FORMATS += ["%A, %B %d, %Y", "%m-%d-%Y %I:%M:%S %p", "%d%b%Y:%H:%M:%S"]

FORMS = {
    "clean": (CSV, {}),
    "capitals": ("COST,Day,AGE,Y\n" + BODY, {}),
    "single quotes": ("'cost','day','age','y'\n" + BODY.replace("<25", "'<25'"), {}),
    "repeated name": ("cost,day,age,y,note,note\n" + BODY.replace("\n", ",1,a\n"), {}),
    "dollars": (csv(cost=costs("${:,.2f}", "-${:,.2f}")), {}),
    "accounting": (csv(cost=costs(" $ {:,.2f} ", " $ ({:,.2f})")), {}),
    "brackets": (csv(cost=costs("{}", "({})")), {}),
    "trailing minus": (csv(cost=costs("{}", "{}-")), {}),
    "euros": (csv(";", cost=in_german(costs("{:,.2f} €", "-{:,.2f} €")), y=in_german(Y)), {}),
    "full-width digits": (csv(cost=[str(cost).replace("2", "２") for cost in COST]), {}),
    **{form: (csv(day=DAYS.strftime(form)), {}) for form in DATE_FORMATS},
    "digits for dates": (csv(day=DAYS.strftime("%Y%m%d")), {"date_format": "%Y%m%d"}),
    "a format of its own": (csv(day=DAYS.strftime("%j of %Y")), {"date_format": "%j of %Y"}),
}

# Each adds a row that lacks its cost.
GAPS = {
    "#DIV/0!": {},
    "#VALUE!": {},
    ": ": {"na_values": ":"},
    "-9.990": {"na_values": "-9.99"},
}
FORMS |= {gap: (CSV + f"{gap},1970-01-01,<25,1\n", options) for gap, options in GAPS.items()}

NOTES = {
    "source": ("\nSource: our own survey\n", "Line 17 "),
    "padded": (",,,\nProvisional,,,\n* estimated,,,\n,,,\n", "Lines 17 to 18 "),
    "commas": (
        "Source: Smith, 2020, p. 3, table 1\nAll rights, and wrongs, reserved\n",
        "16 to 17",
    ),
    "fence": ("```\n", "Line 16 "),
}


def check_every_way(path, options, rows=N):
    expected = approx([*FITTED, *[np.nan] * (rows - N)], nan_ok=True)
    file = gpusel.read_chunks(path, **options)
    for source in (file.whole(), replace(file, chunk_cells=20)):
        fit = gpusel.best_model(FORMULA, source, criterion=1e-9)
        assert fit.predict(file.whole()).tolist() == expected
    flags = " ".join(f"'--{name.replace('_', '-')}={value}'" for name, value in options.items())
    model = path.with_name("model")
    fitting = run(f"best {path} --formula '{FORMULA}' --criterion 1e-9 --save {model} {flags}")
    predicted = run(f"predict {model} {path} {flags}")
    printed = pd.read_csv(io.StringIO(predicted.stdout), skip_blank_lines=False)
    assert printed.fit.tolist() == expected
    return fitting.stderr, predicted.stderr


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table.csv"


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_fit(path, form):
    content, options = FORMS[form]
    path.write_text(content, encoding="utf-8")
    check_every_way(path, options, N + (form in GAPS))


@pytest.mark.parametrize("form", ["dollars", "accounting", "brackets", "trailing minus", "euros"])
def test_read_table_gives_amounts_as_numbers(form):
    assert gpusel.read_table(io.StringIO(FORMS[form][0])).cost.tolist() == COST.tolist()


def test_whole_amounts_may_end_in_a_minus():
    assert gpusel.read_table(io.StringIO("x,y\n120,1\n35-,2\n7,3\n")).x.tolist() == [120, -35, 7]


@pytest.mark.parametrize("form", NOTES)
def test_notes_below_the_table_are_left_out_and_named(path, form):
    notes, lines = NOTES[form]
    path.write_text(CSV + notes)
    with pytest.warns(UserWarning, match=f"{lines}.*left out"):
        printed = check_every_way(path, {})
    assert [text.count(lines) for text in printed] == [1, 1]


def test_notes_below_a_long_table_and_below_a_worksheet():
    rows = [["name", "x"], *[["Ford", i] for i in range(5)], [], ["Source: a survey"]]
    long_text = "name,x\n" + "Ford,1\n" * 200_000 + "Source: a survey,\n"
    for source, count in [(io.BytesIO(workbook(a=rows)), 5), (io.StringIO(long_text), 200_000)]:
        with pytest.warns(UserWarning, match="'Source: a survey'"):
            assert len(gpusel.read_table(source)) == count


@pytest.mark.parametrize(
    "content",
    [
        "name,x\nFord,1\nFiat,2\nMazda RX4 Wag,\n",
        "x,y\n1,2\n2,3\n4,\n",
        "x,y\n1,2\n2,3\nNA,\n",
        "x,y\n1,2\nabc,\n2,3\n",
        "x\n1\n2\nabc\n",
        "kind,y\nsource: web,1\nsource: shop,2\nsource: web,3\n",
    ],
)
def test_no_row_is_taken_for_a_note(content):
    with warnings.catch_warnings(action="error"):
        assert len(gpusel.read_table(io.StringIO(content))) == 3


def test_a_note_does_not_hide_the_row_names_that_r_writes():
    with pytest.warns(UserWarning, match="Line 5"):
        table = gpusel.read_table(io.StringIO('"a" "b"\n"1" 1 2\n"2" 3 4\n"3" 5 6\nSource: R\n'))
    assert table.to_dict("list") == {"a": [1, 3, 5], "b": [2, 4, 6]}


def test_a_total_above_a_note_is_still_refused():
    with pytest.raises(InputError, match="'Total'"), pytest.warns(UserWarning, match="Source"):
        gpusel.read_table(io.StringIO("site,y\na,1\nb,2\nTotal,3\nSource: us\n"))


AMBIGUOUS = {
    r"'€2', though other cells are in \$": ["$1", "€2"],
    r"'\(2.5\)', which may not be negative": ["1", "(2.5)", "-3"],
    r"'\(1.5\)', which may or may not": ["(1.5)", "(2.5)"],
    "'3-', which may or may not": ["0", "1", "2", "3-"],
    r"zero or missing.*na_values=\['-'\]": ["$1", "-", "($2)"],
    r"'\$ -', which is not a plain number": ["$1", "$ -", "$2"],
    "comma may mark decimals": ["$1,234", "$2,345"],
    r"':', which is not a plain number.*na_values=\[':'\]": ["1", "2", ":"],
    "'3 p', which is not a plain number. Correct the cell, or make it empty. For": ["1", "3 p"],
    "'<2', which is not a plain number": ["<2", "<2", "<2", "3.1"],
    "date_format='%d/%m/%Y' or date_format='%m/%d/%Y'": ["03/04/2021", "05/04/2021"],
    "'03/29/1958', which is not read": ["29/03/1958", "30/03/1958", "03/29/1958"],
    "'29/03/58', which is not read.*date_format=": ["29/03/58", "30/03/58"],
    "'30 Feb 2021', which is not read": ["1 Feb 2021", "30 Feb 2021"],
    r"'soon', which is not read.*na_values=\['soon'\]": ["1 Feb 2021", "2 Feb 2021", "soon"],
}


@pytest.mark.parametrize("message", AMBIGUOUS)
def test_what_is_ambiguous_is_named(message):
    table = pd.DataFrame({"x": np.resize(AMBIGUOUS[message], N), "y": np.arange(N)})
    for source in (table, io.StringIO(table.to_csv(index=False))):
        with pytest.raises(InputError, match=message):
            gpusel.best_model("y ~ x", source)


@pytest.mark.parametrize(
    "bands",
    [
        ["<25", ">=25"],
        ["<25", ">25"],
        ["0", "1-", "5-", "15-"],
        ["<1l", "1-1.5l"],
        ["0", "1-2", ">2"],
    ],
)
def test_bands_are_levels(bands):
    fit = gpusel.best_model("y ~ age", io.StringIO(csv(age=np.resize(bands, N))), include="age")
    assert list(fit.coef.index[1:]) == [f"age{band}" for band in sorted(bands)[1:]]


@pytest.mark.parametrize("form", ["%B %d, %Y", "%d-%b-%Y", "%B %Y", "%dst %B %Y"])
def test_every_month_is_known_by_name(form):
    days = pd.date_range("2021-01-01", periods=12, freq="MS")
    table = pd.DataFrame({"day": days.strftime(form), "y": days.to_julian_date() - 2440587.5})
    assert gpusel.best_model("y ~ day", table).coef.tolist() == approx([0, 1], abs=1e-6)


def test_later_rows_are_read_in_the_order_of_day_and_month_that_the_fit_proved():
    table = CLEAN.assign(day=DAYS.strftime("%m/%d/%Y"))
    unclear = DAYS.day <= 12
    chunks = [table[~unclear], table[unclear]]
    fit = gpusel.best_model(FORMULA, chunks, criterion=1e-9)
    assert fit.predict(table[unclear]).tolist() == approx(FITTED[unclear])
    assert fit.predict(CLEAN).tolist() == approx(FITTED)
    other_order = CLEAN.assign(day=DAYS.strftime("%d/%m/%Y"))
    with pytest.raises(InputError, match=r"month first.*but holds dates with the day first"):
        fit.predict(other_order)
    with pytest.raises(InputError, match="day first"):
        gpusel.best_model(FORMULA, [table, other_order])
    with pytest.raises(InputError, match="day or the month may come first"):
        gpusel.best_model(FORMULA, CLEAN, criterion=1e-9).predict(table[unclear])


def test_date_format_settles_the_order_and_leaves_other_columns_alone():
    content = "day,code,n\n03/04/21 14:30,03/04,202131\n05/04/21 08:00,a,20211\n"
    table = gpusel.read_table(io.StringIO(content), date_format="%d/%m/%y %H:%M")
    assert table.day.tolist() == ["2021-04-03T14:30:00", "2021-04-05T08:00:00"]
    assert table.code.tolist() == ["03/04", "a"]
    assert gpusel.read_table(io.StringIO(content), date_format="%Y%m%d").n.tolist() == [
        202131,
        20211,
    ]
    for bad in ("dd/mm/yyyy", "%Y", "%Y-%m-%Q", 3):
        with pytest.raises(InputError, match="date_format must"):
            gpusel.read_table(io.StringIO(content), date_format=bad)


def test_na_values_hold_in_every_format():
    table = pd.DataFrame({"x": [1.5, -9.99, 2], "n": [-99, 1, 2], "f": ["a", "b", ":"]})
    contents = [
        table.to_csv(index=False, sep=";", decimal=",").encode(),
        table.astype({"x": "float32", "f": "category"}).to_parquet(),
        table.to_parquet(),
        workbook(a=[list(table), *table.to_numpy().tolist()]),
    ]
    for content in contents:
        found = gpusel.read_table(io.BytesIO(content), na_values=[":", -9.99, -99])
        assert np.argwhere(found.isna()).tolist() == [[0, 1], [1, 0], [2, 2]]


def test_a_first_row_of_marks_or_of_units_is_no_second_header():
    content = "M,x,y\n:,M,:\n1,2,3\n4,5,6\n"
    with pytest.raises(InputError, match=r"both look like a header.*na_values="):
        gpusel.read_table(io.StringIO(content))
    table = gpusel.read_table(io.StringIO(content), na_values=[":", "M"])
    assert table.M.tolist() == approx([np.nan, 1, 4], nan_ok=True)
    with pytest.raises(InputError, match="If it has units"):
        gpusel.read_table(io.StringIO("x,y\n,$\n1,2\n3,4\n"))


def test_no_message_advises_leaving_out_every_candidate():
    table = pd.DataFrame({"x": ["1", "2", ":", "4"], "z": [1, 3, 2, 7], "y": [1, 2, 3, 5]})
    for formula, advises in [("y ~ x", False), ("y ~ x + z", True)]:
        with pytest.raises(InputError, match="na_values") as refusal:
            gpusel.best_model(formula, table)
        assert ("exclude=" in str(refusal.value)) == advises


def test_a_repeated_name_is_refused_only_where_a_model_uses_it(path):
    path.write_text(FORMS["repeated name"][0])
    with pytest.raises(InputError, match=r"'note' is a duplicate.*exclude=\['note'\]"):
        gpusel.best_model(path, "y")
    for source in (path, gpusel.read_chunks(path), gpusel.read_table(path)):
        fit = gpusel.best_model(source, "y", exclude="note", criterion=1e-9)
        assert fit.fitted.tolist() == approx(FITTED)


@pytest.mark.parametrize("write", [pd.DataFrame.to_csv, pd.DataFrame.to_parquet])
def test_every_keyword_finds_a_column_in_another_letter_case(path, write):
    table = CLEAN.assign(w=np.arange(N) + 1.0, site=np.arange(N) % 3, other=np.arange(N) ** 2)
    write(table.rename(columns=str.upper), path, index=False)
    keywords = {"weights": "w", "factors": "site", "exclude": "other", "criterion": 1e-9}
    clean = gpusel.best_model("y ~ . - age", table, **keywords)
    for source in (gpusel.read_chunks(path), path):
        fit = gpusel.best_model("y ~ . - age", source, **keywords)
        assert fit.coef.tolist() == approx(clean.coef.tolist())
    errors = [each.robust(cluster="age").table.std_error.tolist() for each in (fit, clean)]
    assert errors[0] == approx(errors[1])


def test_names_that_differ_only_in_case_never_stand_for_each_other(path):
    table = pd.DataFrame({"x": COST, "X": COST**2, "y": Y + COST**2})
    fit = gpusel.best_model("y ~ x + X", table, include="X", max_size=1)
    table[["x", "y"]].to_csv(path, index=False)
    with pytest.raises(InputError, match="no column 'X'"):
        fit.predict(path)
    with pytest.raises(InputError, match="no column 'X'"):
        gpusel.best_model("y ~ x + X", path)
    path.write_text("Ab,aB,y\n1,2,3\n2,1,5\n4,4,4\n")
    with pytest.raises(InputError, match="no column 'ab'"):
        gpusel.best_model("y ~ ab", path)


@pytest.mark.parametrize("sep", [",", "\t"])
def test_an_amount_with_three_decimals_may_be_thousands(tmp_path, sep):
    frame = pd.DataFrame({"y": [1, 3, 2, 5], "cost": ["1.234 €", "2.500 €", "999 €", "3.100 €"]})
    path = tmp_path / "costs.csv"
    frame.to_csv(path, sep=sep, index=False)
    for data in (path, frame):
        with pytest.raises(InputError, match=r"1\.234"):
            gpusel.fit("y ~ cost", data)
    assert list(gpusel.read_table(path, decimal=",")["cost"]) == [1234, 2500, 999, 3100]
    assert list(gpusel.read_table(path, decimal=".")["cost"]) == [1.234, 2.5, 999, 3.1]


@pytest.mark.parametrize(
    "cells",
    [
        ["-$9.99", "$1.50", "$2.00", "$5.00"],
        ["(9.99)", "1.50", "2.00", "5.00"],
        ["-9,99", "1,5", "2", "5"],
    ],
)
def test_a_missing_code_matches_however_the_column_writes_its_numbers(tmp_path, cells):
    path = tmp_path / "costs.csv"
    pd.DataFrame({"y": [7.5, 3.0, 4.0, 10.5], "cost": cells}).to_csv(path, index=False)
    fit = gpusel.fit("y ~ cost", gpusel.read_table(path, na_values=[-9.99]))
    assert fit.n == 3
    assert fit.coef["cost"] == approx(np.polyfit([1.5, 2, 5], [3, 4, 10.5], 1)[0])


def test_a_last_row_of_means_is_refused_unless_its_word_is_a_level(tmp_path):
    path = tmp_path / "scores.csv"
    path.write_text("who,x\nAnn,1\nBo,3\nAverage,2\n")
    with pytest.raises(gpusel.InputError, match="sum up the others"):
        gpusel.read_table(path)
    path.write_text("rating,x\nAverage,1\nGood,3\nAverage,2\n")
    assert len(gpusel.read_table(path)) == 3
