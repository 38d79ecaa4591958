"""`time` and `series`, against nlme and sandwich."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpusel
from gpusel import InputError
from gpusel.inputs.design import memory
from tests.in_r import r_frame

FORMULA = "y ~ x + z"
PANEL = {"time": "year", "series": "firm"}


def panel(firms=7, years=12, rho=0.6):
    rng = np.random.default_rng(1)
    noise = rng.normal(size=(firms, years))
    for year in range(1, years):
        noise[:, year] += rho * noise[:, year - 1]
    data = pd.DataFrame(rng.normal(size=(firms * years, 2)), columns=["x", "z"])
    data["firm"] = np.repeat([f"f{i}" for i in range(firms)], years)
    data["year"] = np.tile(2000 + np.arange(years), firms)
    return data.assign(y=1 + 2 * data.x + data.z + noise.ravel())


def ragged(**keywords):
    """Shuffled, and without some of the years."""
    return panel(**keywords).sample(frac=0.8, random_state=0)


def fit_of(data, **keywords):
    return gpusel.best_model(FORMULA, data, min_size=2, **keywords)


@pytest.mark.parametrize("rho", [0.6, -0.5])
def test_ar1_by_series_equals_nlme(r, rho):
    data = ragged(rho=rho)
    fit = fit_of(data, ar1="estimate", **PANEL)
    r["assign"]("d", r_frame(data.sort_values(["firm", "year"])))
    r(f"""errors <- function(rho) nlme::corAR1(rho, ~ year | firm, fixed = TRUE)
        ml <- nlme::gls({FORMULA}, d, errors({fit.ar1!r}), method = "ML")
        restricted <- function(rho) logLik(nlme::gls({FORMULA}, d, errors(rho)))
        reml <- optimize(restricted, c(-0.9, 0.9), maximum = TRUE, tol = 1e-9)""")
    assert_allclose(fit.ar1, r("reml$maximum")[0], atol=1e-7)
    assert_allclose(fit.coef, np.array(r("coef(ml)")), 1e-9)
    assert_allclose(fit.table.std_error, np.array(r("summary(ml)$tTable[, 2]")), 1e-9)
    assert_allclose(fit.aic, r("AIC(ml)")[0] + 2, 1e-10)  # nlme was given rho
    assert "7 independent series by 'firm', ordered by 'year' in steps of 1" in str(fit)


def test_an_estimated_rho_counts_in_the_search_too():
    data = panel(firms=1, years=14)
    every = gpusel.all_subsets(FORMULA, data, ar1="estimate")
    table, parameters = every.table, every.table.q + 2
    given = gpusel.all_subsets(FORMULA, data, ar1=every.ar1).table
    assert_allclose(table.aic, given.aic + 2)
    assert_allclose(table.aicc - table.aic, 2 * parameters * (parameters + 1) / (13 - parameters))
    assert_allclose(fit_of(data, ar1="estimate").aicc, table.aicc.iloc[-1])


@pytest.mark.parametrize("in_blocks", [False, True])
@pytest.mark.parametrize("shuffled", [False, True])
def test_ar1_by_series_equals_its_matrix(monkeypatch, in_blocks, shuffled):
    if in_blocks:
        monkeypatch.setattr(memory, "MOST_COPIED_CELLS", 0)
        monkeypatch.setattr(memory, "BLOCK_CELLS", 16)
    data = ragged(firms=20) if shuffled else panel(firms=20)
    data["w"] = np.random.default_rng(0).choice([0, 1, 2, 3], len(data))
    data.iloc[[5, 6, 40], 0] = np.nan
    firm, year = data.firm.to_numpy(), data.year.to_numpy()
    V = (firm[:, None] == firm) * (-0.7) ** abs(year[:, None] - year)
    fit = fit_of(data, ar1=-0.7, weights="w", **PANEL)
    wanted = fit_of(data, covariance=V, weights="w")
    assert_allclose(fit.table, wanted.table, 1e-9)
    assert_allclose(fit.aic, wanted.aic, 1e-11)
    assert_allclose(fit.leverage, wanted.leverage, atol=1e-10)
    assert_allclose(fit.standardized_residuals, wanted.standardized_residuals, atol=1e-9)


def test_nothing_depends_on_the_order_of_the_rows():
    data = ragged()
    fit, ordered = (fit_of(d, ar1=0.5, **PANEL) for d in (data, data.sort_index()))
    assert_allclose(fit.durbin_watson, ordered.durbin_watson)
    for request in ({}, {"lags": 2}, {"cluster": "firm"}):
        assert_allclose(fit.robust(**request).vcov, ordered.robust(**request).vcov)
    fit.save(file := io.BytesIO(), rows=True)
    file.seek(0)
    assert_allclose(gpusel.load(file).robust(lags=2).vcov, fit.robust(lags=2).vcov)


def test_without_time_each_series_is_in_the_order_of_its_rows():
    data = panel()
    data.loc[[3, 30], "x"] = np.nan
    wanted = fit_of(data, ar1="estimate", **PANEL)
    interleaved = data.sort_values("year", kind="stable")
    for series in ("firm", interleaved.firm, list(interleaved.firm)):
        assert_allclose(fit_of(interleaved, ar1="estimate", series=series).coef, wanted.coef)


def test_their_columns_are_no_candidates():
    found = gpusel.best_subsets("y ~ .", panel(), ar1=0.3, **PANEL)
    assert found.candidates == ("x", "z")


STEPS = np.delete(np.arange(40), [3, 4, 20])
CALENDARS = {
    "1 month": pd.date_range("2019-01-31", periods=40, freq="ME"),
    "3 months": pd.date_range("2019-01-01", periods=40, freq="QS").strftime("%Y-%m-%d"),
    "12 months": pd.period_range("1980", periods=40, freq="Y"),
    "1 day": pd.date_range("2021-03-01", periods=40, tz="Europe/Berlin"),
    "7 days": pd.date_range("2021-03-01", periods=40, freq="W"),
    "28 days": pd.date_range("2021-03-01", periods=40, freq="28D"),
    "3,600 seconds": pd.date_range("2021-03-01", periods=40, freq="h"),
    "5": 1900 + 5 * np.arange(40),
    "0.083": (2020 + np.arange(40) / 12).round(3),
}


@pytest.mark.parametrize("step", CALENDARS)
def test_a_step_is_the_calendars(step):
    data = panel(firms=1, years=37).assign(when=CALENDARS[step][STEPS]).drop(columns="year")
    fit = fit_of(data.sample(frac=1, random_state=0), ar1=0.6, time="when")
    wanted = fit_of(data, covariance=0.6 ** abs(STEPS[:, None] - STEPS))
    assert_allclose(fit.table, wanted.table, 1e-9)
    assert f"in steps of {step}" in " ".join(fit.notes)


@pytest.mark.parametrize("kind", ["HC0", "HC1"])
def test_panel_errors_equal_sandwich(r, kind):
    data = ragged()
    # sandwich counts the firms by the last row of the last year.
    data = pd.concat([data.drop(83, errors="ignore"), panel().tail(1)])
    r["assign"]("d", r_frame(data))
    call = f"sandwich::vcovPL(lm({FORMULA}, d), d$firm, d$year, lag = 3, adjust = {kind == 'HC1':d}"
    fit = fit_of(data)
    within_firms = fit.robust(kind, lags=3, **PANEL)
    assert_allclose(within_firms.vcov, np.array(r(f"{call}, aggregate = FALSE)")), 1e-9)
    driscoll_kraay = fit.robust(kind, lags=3, time=data.year)
    assert_allclose(driscoll_kraay.vcov, np.array(r(f"{call})")), 1e-9)


def dated():
    data = panel(firms=1, years=30).drop(columns=["firm", "year"])
    return data.assign(day=pd.date_range("2021-03-01", periods=30))


@pytest.mark.parametrize(
    ("data", "column"),
    [
        (dated().sample(frac=1, random_state=0), "day"),
        (dated().astype({"day": str}).sample(frac=1, random_state=0), "day"),
        (panel(), "year"),
        (panel().sort_values("year"), "year"),
        (panel().rename(columns={"year": "wave"}), "wave"),
    ],
)
def test_rows_that_do_not_follow_their_dates_are_refused(data, column):
    with pytest.raises(InputError, match=f"time='{column}'.*series="):
        fit_of(data, ar1=0.5)
    with pytest.raises(InputError, match=f"time='{column}'.*series="):
        fit_of(data).robust(lags=2)
    assert fit_of(data, ar1=0.5, time=range(len(data))).n == len(data)


@pytest.mark.parametrize(
    ("data", "column", "series"),
    [
        (dated().set_index("day").sample(frac=1, random_state=0), "day", None),
        (dated().set_index("day").rename_axis(None).sample(frac=1, random_state=0), "index", None),
        (panel().set_index(["firm", "year"]), "year", "firm"),
    ],
)
def test_dates_in_the_index_count_like_those_in_a_column(data, column, series):
    with pytest.raises(InputError, match=f"reset_index.*time='{column}'"):
        fit_of(data, ar1=0.5)
    with pytest.raises(InputError, match=f"reset_index.*time='{column}'"):
        fit_of(data).robust(lags=2)
    advised = fit_of(data.reset_index(), ar1=0.5, time=column, series=series)
    ordered = data.sort_index()
    firms = ordered.index.get_level_values(series) if series else None
    assert_allclose(advised.coef, fit_of(ordered, ar1=0.5, series=firms).coef)


def test_row_numbers_that_look_like_years_do_not_excuse_the_order():
    data = dated().sample(frac=1, random_state=0).set_axis(range(1900, 1930))
    with pytest.raises(InputError, match="time='day'"):
        fit_of(data, ar1=0.5)


def test_rows_that_follow_some_dates_need_no_time():
    data = dated()
    wanted = fit_of(data.drop(columns="day"), ar1=0.5).coef
    others = {"born": data.day.to_numpy()[::-1], "due": data.day.sample(frac=1).to_numpy()}
    monthly = data.drop(columns="day").assign(year=2000 + data.index // 12, month=data.index % 12)
    durations = data.drop(columns="day").assign(took=pd.to_timedelta(data.x, "h"))
    for each in (data, data[::-1], data.assign(**others), monthly, durations):
        assert_allclose(fit_of(each, ar1=0.5).coef, wanted)


@pytest.mark.parametrize(
    ("change", "keywords", "message"),
    [
        ({}, {"time": "year"}, "same time.*series="),
        ({}, {"series": "firm", "ar1": None}, "for ar1"),
        ({}, {"series": range(84)}, "No series has two rows"),
        ({}, {**PANEL, "time": "yaer"}, "Did you mean 'year'"),
        ({"year": lambda d: d.year.mask(d.index == 5)}, PANEL, "no value for the row '5'"),
        ({"firm": lambda d: d.firm.mask(d.index == 5)}, PANEL, "no label for the row '5'"),
        ({"year": lambda d: d.x}, PANEL, "whole multiples"),
        ({"year": lambda d: 202001 + d.year // 4 % 5 * 100 + d.year % 4}, PANEL, "code for a year"),
        ({"year": lambda d: 2020.1 + d.year // 4 % 5 + d.year % 4 / 10}, PANEL, "code for a year"),
    ],
)
def test_bad_series_are_refused(change, keywords, message):
    with pytest.raises(InputError, match=message):
        fit_of(panel().assign(**change), **{"ar1": 0.5, **keywords})


def test_a_batch_names_series():
    with pytest.raises(InputError, match="series="):
        gpusel.batch.best_model(FORMULA, panel(), by="firm", ar1=0.5)
