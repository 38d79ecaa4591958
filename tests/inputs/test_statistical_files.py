"""The files of Stata, SPSS and SAS, against R's haven."""

import gzip
import io
import pickle
import sqlite3
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import gpusel
from gpusel import InputError
from tests.cli.test_cli import run

approx = pytest.approx

# One survey in each format. `age` has a label only for its missing code.
_WRITE = """function(folder) {
  n <- 24
  i <- seq_len(n)
  plain <- data.frame(
    y = sin(i) + i / 7, x = cos(i * 2), count = replace(i * 3L, 5, NA),
    town = rep(c("Zürich", "Bern", "", "Bern"), 6), day = as.Date("1958-03-29") + i^3,
    moment = as.POSIXct("2021-03-01 14:30:15", "UTC") + i * 40000
  )
  plain$day[2] <- NA
  party <- c(Right = 1, Left = 2, Centre = 5, Unused = 7)
  codes <- rep(c(5, 1, 2), 8)
  age <- 20 + (i * 7) %% 31
  span <- hms::hms(hours = i * 3, minutes = i)

  stata <- plain
  stata$party <- haven::labelled(replace(codes, 3, haven::tagged_na("a")),
                                 c(party, Refused = haven::tagged_na("a")))
  stata$age <- haven::labelled(replace(age, 4, haven::tagged_na("b")),
                               c(Unknown = haven::tagged_na("b")))
  stata$mood <- haven::labelled(rep(1:4, 6), c(Low = 1L, Fair = 2L, High = 4L))
  stata$us_day <- structure(i * 100, format.stata = "%tdnn/dd/CCYY")
  haven::write_dta(stata, file.path(folder, "new.dta"))
  old <- stata[!names(stata) %in% c("x", "y", "town")]
  haven::write_dta(old, file.path(folder, "old.dta"), version = 10)

  spss <- cbind(plain, span)
  spss$party <- haven::labelled_spss(replace(codes, 3, 9), c(party, Refused = 9), na_values = 9)
  spss$age <- haven::labelled_spss(replace(age, 4:5, c(998, 999)), c(Unknown = 999),
                                   na_range = c(900, 999))
  spss$sex <- haven::labelled_spss(rep(c("m", "f", "x"), 8), c(Male = "m", Female = "f"),
                                   na_values = "x")
  haven::write_sav(spss, file.path(folder, "survey.sav"))
  haven::write_sav(spss, file.path(folder, "survey.zsav"), compress = "zsav")

  sas <- cbind(plain, span, age = replace(age, 4, haven::tagged_na("A")))
  haven::write_xpt(sas, file.path(folder, "v8.xpt"))
  haven::write_xpt(sas, file.path(folder, "v5.xpt"), version = 5)
  suppressWarnings(haven::write_sas(sas, file.path(folder, "survey.sas7bdat")))
  file.copy(list.files(system.file("examples", package = "haven"), full.names = TRUE), folder)
}"""

# Each column as haven reads it: numbers, days, or each row's level with the levels in order.
_READ = """function(path) {
  read <- switch(tools::file_ext(path), dta = haven::read_dta, xpt = haven::read_xpt,
                 sas7bdat = haven::read_sas, haven::read_sav)
  lapply(read(path), function(column) {
    if (any(stats::na.omit(unclass(column)) %in% attr(column, "labels"))) {
      levels <- droplevels(haven::as_factor(column)[!is.na(column), drop = TRUE])
      cells <- replace(as.character(haven::as_factor(column)), is.na(column), "")
      return(list(cells, levels(levels)))
    }
    if (is.character(column)) return(list(as.vector(column)))
    seconds <- inherits(column, c("POSIXct", "hms"))
    list(as.double(unclass(column)) / if (seconds) 86400 else 1)
  })
}"""

FILES = ["new.dta", "old.dta", "survey.sav", "survey.zsav", "v8.xpt", "v5.xpt", "survey.sas7bdat"]
FILES += ["iris.dta", "iris.sav", "iris.sas7bdat"]  # written by the programs themselves


@pytest.fixture(scope="module")
def folder(r, tmp_path_factory):
    path = tmp_path_factory.mktemp("statistical")
    r(_WRITE)(str(path))
    return path


def in_days(column):
    if column.dtype.kind == "M":
        column = column - pd.Timestamp("1970-01-01")
    return column / pd.Timedelta(days=1) if column.dtype.kind == "m" else column.astype(float)


@pytest.mark.parametrize("name", FILES)
def test_labels_missing_codes_and_dates_are_those_of_haven(r, folder, name):
    ours = gpusel.read_table(folder / name)
    theirs = r(_READ)(str(folder / name))
    assert list(ours) == list(theirs.names)
    for column, (cells, *levels) in zip(ours, theirs, strict=True):
        if isinstance(cells[0], str):
            assert ours[column].astype(object).fillna("").tolist() == list(cells), column
        else:
            np.testing.assert_allclose(in_days(ours[column]), list(cells), 1e-14, err_msg=column)
        if levels:
            assert ours[column].cat.categories.tolist() == list(levels[0]), column


@pytest.mark.parametrize("name", ["new.dta", "survey.sav"])
def test_a_fit_is_that_of_lm_in_python_and_in_the_command(r, folder, name, tmp_path):
    path, model = folder / name, tmp_path / "model"
    formula = "y ~ x + party + age + day"
    fitted = r("""function(path, formula) {
        data <- if (endsWith(path, "dta")) haven::read_dta(path) else haven::read_sav(path)
        data$party <- haven::as_factor(haven::zap_missing(data$party))
        data$age <- as.double(data$age)
        fitted(lm(as.formula(formula), data, na.action = na.exclude))
    }""")(str(path), formula)
    chunks = replace(gpusel.read_chunks(path), chunk_cells=30)
    for source in (path, gpusel.read_table(path), chunks):
        fit = gpusel.best_model(formula, source, criterion=1e-9)
        assert fit.predict(path).tolist() == approx(list(fitted), nan_ok=True)
        assert {"partyLeft", "partyCentre"} < set(fit.coef.index)
    assert run(f"best {path} --formula '{formula}' --criterion 1e-9 --save {model}").exit_code == 0
    printed = pd.read_csv(
        io.StringIO(run(f"predict {model} {path}").stdout), skip_blank_lines=False
    )
    assert printed.fit.tolist() == approx(list(fitted), nan_ok=True)


def test_an_undeclared_code_with_a_label_is_never_fitted_as_a_number(r, tmp_path):
    path = tmp_path / "ages.dta"
    r("""function(path) haven::write_dta(data.frame(
        y = haven::labelled(rep(1:3, 4), c(Low = 1L, Fair = 2L, High = 3L)), z = sqrt(1:12),
        age = haven::labelled(c(21:31, 999), c(Refused = 999))), path)""")(str(path))
    with pytest.raises(InputError, match=r"row 12.*na_values=\['Refused'\].*value_labels=False"):
        gpusel.best_model("z ~ age", path)
    for mark in ("Refused", 999):
        ages = gpusel.read_table(path, na_values=mark).age
        assert ages.tolist() == approx([*range(21, 32), np.nan], nan_ok=True)
    assert "--no-value-labels" in run(f"best {path} --formula 'y ~ z'").stderr
    assert run(f"best {path} --formula 'y ~ z' --no-value-labels").exit_code == 0
    assert gpusel.read_table(path, value_labels=False).y.tolist() == [1, 2, 3] * 4


@pytest.mark.parametrize("name", ["new.dta", "survey.sav", "v8.xpt", "survey.sas7bdat"])
def test_open_compressed_and_damaged_files(folder, name):
    content = (folder / name).read_bytes()
    whole = gpusel.read_table(folder / name)
    for packed in (content, gzip.compress(content)):
        assert_frame_equal(gpusel.read_table(io.BytesIO(packed)), whole)
    for end in (400, len(content) * 2 // 3 + 1):
        with pytest.raises(InputError, match="damaged or cut short"):
            gpusel.read_table(io.BytesIO(content[:end]))


@pytest.mark.parametrize("compress", ["FALSE", "'gzip'", "'xz'"])
@pytest.mark.parametrize(("save", "name"), [("saveRDS", "RDS"), ("save", "RData")])
def test_the_formats_of_r_are_named(r, tmp_path, save, name, compress):
    r(f"function(path) {save}(cars, file = path, compress = {compress})")(str(tmp_path / "a"))
    with pytest.raises(InputError, match=f"R's {name} format.*R package"):
        gpusel.read_table(tmp_path / "a", encoding="cp1252")


def write_sqlite(frame, path):
    connection = sqlite3.connect(path)
    frame.to_sql("cars", connection)
    connection.close()


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("Feather", pd.DataFrame.to_feather),
        ("JSON", lambda frame, path: frame.to_json(path, orient="records")),
        ("HTML", pd.DataFrame.to_html),
        ("pickle", lambda frame, path: path.write_bytes(pickle.dumps(frame))),
        ("SQLite's", write_sqlite),
        ("binary", lambda frame, path: frame.to_numpy().tofile(path)),
    ],
)
def test_other_formats_are_not_taken_for_text(tmp_path, name, write):
    write(gpusel.example("hald").reset_index(drop=True), tmp_path / "a.csv")
    with pytest.raises(InputError, match=f"{name} format, which gpusel does not read"):
        gpusel.read_table(tmp_path / "a.csv")


def test_text_is_read_without_the_library_for_these_formats():
    code = (
        "import io, sys, gpusel; gpusel.read_table(io.StringIO('a,b\\n1,2\\n'));"
        "sys.exit('pyreadstat' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
