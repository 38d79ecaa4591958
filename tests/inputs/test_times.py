"""Text that only looks like a time, and times of another kind than the fitted ones."""

import datetime as dt
import shlex
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import gpusel
from gpusel import InputError
from tests.cli.test_cli import run

approx = pytest.approx
HOURS = np.arange(2, 22)
NOISE = np.sin(HOURS**2) / 1e9


def cycled(cells, rows=40):
    return pd.DataFrame({"t": np.resize(cells, rows), "y": np.sin(np.arange(rows))})


def hourly(cells):
    """A fit that predicts the hour."""
    return gpusel.best_model("y ~ t", pd.DataFrame({"t": cells, "y": HOURS + NOISE}))


DOUBTFUL = {
    "race times": (["1:04:06", "53:05", "47:30"], "row 2.*'53:05'.*minutes and seconds"),
    "short race times": (["1:04:06", "23:05"], "row 2.*'23:05'.*hours or its seconds"),
    "just past a day": (["23:59", "24:01"], "row 2.*'24:01'"),
    "stopwatch": (["19:05.2", "9:30.75"], "row 1.*'19:05.2'.*0:53:00"),
    "ratios": (["80:20", "70:30", "50:50"], "row 1.*'80:20'.*ratio"),
    "mixtures": (["60:20:20", "50:25:25"], "row 1.*'60:20:20'.*add up to 100"),
    "some zones": (["2021-03-01 05:00Z", "2021-03-01 06:00"], "row 2.*no time zone"),
}


@pytest.mark.parametrize("rows", [40, 1200])  # long columns take a faster way
@pytest.mark.parametrize(("cells", "message"), DOUBTFUL.values(), ids=DOUBTFUL)
def test_doubtful_times_are_refused_unless_they_are_codes(cells, message, rows):
    data = cycled(cells, rows)
    with pytest.raises(InputError, match=rf"{message}.*factors=\['t'\]"):
        gpusel.best_model("y ~ t", data)
    fit = gpusel.best_model("y ~ t", data, factors="t", include="t")
    assert fit.fitted.to_numpy() == approx(data.groupby("t").y.transform("mean"))


def test_doubtful_times_are_refused_as_a_response():
    data = cycled(["53:05", "47:30"])
    for call in (("t ~ y", data), (data[["y"]], data.t)):
        with pytest.raises(InputError, match="minutes and seconds"):
            gpusel.best_model(*call)


@pytest.mark.parametrize(
    ("cells", "hours"),
    [
        (["00:00", "14:30", "24:00"], [0, 14.5, 24]),
        (["0:53:06", "1:04:30", "36:15:00"], [0.885, 1.075, 36.25]),
        (["60:20:20.0", "50:25:25.0"], [217_220 / 3600, 181_525 / 3600]),
    ],
)
def test_clear_times_are_read(cells, hours):
    data = cycled(cells).assign(y=np.resize(hours, 40))
    fit = gpusel.best_model("y ~ t", data)
    assert fit.coef.to_numpy() == approx([0, 24], abs=1e-9)
    assert ("Read as hours and minutes: 't'." in str(fit.summary())) == ("14:30" in cells)


STAMPS = pd.Timestamp("2021-03-01") + pd.to_timedelta(HOURS, "h")
COLUMNS = {
    "local": STAMPS,
    "periods": STAMPS.to_period("h"),
    "local text": STAMPS.strftime("%Y-%m-%d %H:%M"),
    "Tokyo": STAMPS.tz_localize("Asia/Tokyo"),
    "Tokyo in Paris": STAMPS.tz_localize("Asia/Tokyo").tz_convert("Europe/Paris"),
    "Tokyo objects": pd.Series(STAMPS.tz_localize("Asia/Tokyo").to_pydatetime(), dtype=object),
    "Tokyo text": STAMPS.strftime("%Y-%m-%dt%H:%M+09:00"),
    "durations": pd.to_timedelta(HOURS, "h"),
    "duration objects": pd.Series([dt.timedelta(hours=int(h)) for h in HOURS], dtype=object),
    "three parts": [f"{hour}:00:00" for hour in HOURS],
    "time objects": [dt.time(hour) for hour in HOURS],
    "Arrow times": pd.array([dt.time(hour) for hour in HOURS], pd.ArrowDtype(pa.time64("us"))),
    "two parts": [f"{hour:02}:00" for hour in HOURS],
    "numbers": HOURS,
}
CLOCKS = ["time objects", "Arrow times", "two parts"]
SPANS = ["durations", "duration objects", "three parts"]


def accepted_by(fitted):
    if fitted in CLOCKS:
        return CLOCKS + SPANS
    if fitted in SPANS:
        return [*SPANS, "time objects", "Arrow times"]
    groups = [["local", "periods", "local text"], [n for n in COLUMNS if "Tokyo" in n], ["numbers"]]
    return next(group for group in groups if fitted in group)


@pytest.mark.parametrize("fitted", COLUMNS)
def test_new_times_give_the_right_value_or_an_error(fitted, tmp_path):
    hourly(COLUMNS[fitted]).save(tmp_path / "fit")
    fit = gpusel.load(tmp_path / "fit")
    for name, cells in COLUMNS.items():
        if name in accepted_by(fitted):
            assert fit.predict({"t": cells}).to_numpy() == approx(HOURS), name
        else:
            with pytest.raises(InputError, match=r"'t' held .* in the fit, but holds"):
                fit.predict({"t": cells})
    assert fit.predict({"t": [None]}).isna().all()


def test_new_times_may_be_categorical():
    new = {"t": pd.Categorical(STAMPS)}
    assert hourly(STAMPS).predict(new).to_numpy() == approx(HOURS)
    for other in ("numbers", "Tokyo"):
        with pytest.raises(InputError, match="holds dates without a time zone"):
            hourly(COLUMNS[other]).predict(new)


@pytest.mark.parametrize("library", [pl.from_pandas, pa.table])
def test_other_libraries_keep_their_zones(library):
    fit = hourly(COLUMNS["Tokyo"])
    in_paris = library(pd.DataFrame({"t": COLUMNS["Tokyo in Paris"]}))
    assert fit.predict(in_paris).to_numpy() == approx(HOURS)
    with pytest.raises(InputError, match="holds dates without a time zone"):
        fit.predict(library(pd.DataFrame({"t": STAMPS})))


@pytest.mark.parametrize(
    ("first", "later"),
    [("Tokyo", "local"), ("two parts", "three parts"), ("local", "numbers"), ("numbers", "local")],
)
def test_chunks_must_agree_in_kind(first, later):
    chunks = [pd.DataFrame({"t": COLUMNS[name], "y": HOURS}) for name in (first, later)]
    with pytest.raises(InputError, match=r"'t' holds .* at first, but .* starts at row 21"):
        gpusel.best_model("y ~ t", chunks)


def test_the_command_checks_new_times(tmp_path):
    hourly(COLUMNS["Tokyo"]).save(tmp_path / "fit")
    line = f"predict {shlex.quote(str(tmp_path / 'fit'))} -"
    assert float(run(line, "t\n2021-02-28T20:00Z\n").stdout.split()[1]) == approx(5)
    for cell in ("2021-03-01 05:00", "2021-03-01", "05:00", "5:00:00"):
        done = run(line, f"t\n{cell}\n")
        assert (done.exit_code, done.stdout) == (2, "")
        assert "held dates with a time zone (2021-03-31 14:30+02:00)" in done.stderr


def test_a_stored_result_without_kinds_reads_times_as_it_did():
    fit = hourly(COLUMNS["durations"])
    coding = fit.selection.design.coding
    coding.spec = replace(coding.spec, time_kinds=None)  # as it opens from an earlier version
    assert fit.predict({"t": ["36:15", "1:30:00"]}).to_numpy() == approx([36.25, 1.5])
    with pytest.raises(InputError, match="held dates or times in the fit, but holds plain numbers"):
        fit.predict({"t": [1.0]})
