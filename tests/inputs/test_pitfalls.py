"""Inputs on which other tools go wrong. The values are those of R's `lm`."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013

import gpusel
from gpusel import InputError

SWISS, MTCARS = gpusel.example("swiss"), gpusel.example("mtcars")


def test_a_copy_of_a_column_is_named_and_spoils_nothing():
    found = gpusel.best_subsets("Fertility ~ .", SWISS.assign(twice=2 * SWISS.Agriculture))
    assert found.aliased == ("twice",)
    coef = {"Intercept": 74.233689, "Education": -0.78832926, "Catholic": 0.11092095}
    assert found.model(2).coef.to_dict() == approx(coef, rel=1e-7)


def test_a_constant_column_is_named_and_never_chosen():
    found = gpusel.best_subsets("Fertility ~ .", SWISS.assign(same=0.1), nbest=99)
    assert (found.aliased, len(found.table)) == (("same",), 32)
    assert not any("same" in terms for terms in found.table.terms)


def test_cp_knows_nothing_of_an_excluded_term():
    found = gpusel.best_subsets("Fertility ~ .", SWISS, exclude="Catholic")
    assert found.model(1).cp == approx(23.062028, rel=1e-7)


@pytest.mark.parametrize(("right", "intercept"), [(". - 1", True), ("0 + .", True), (".", False)])
def test_no_intercept_loses_no_predictor(right, intercept):
    table = gpusel.best_subsets(f"Fertility ~ {right}", SWISS, intercept=intercept).table
    assert list(table.terms[1:3]) == [("Infant.Mortality",), ("Education", "Infant.Mortality")]
    assert list(table.rss[1:3]) == approx([7077.53582, 5265.053156], rel=1e-9)


@pytest.mark.parametrize(
    ("more", "offset"), [("+ offset(Education)", None), ("", "Education"), ("", SWISS.Education)]
)
def test_an_offset_counts(more, offset):
    found = gpusel.best_subsets(f"Fertility ~ Agriculture + Catholic {more}", SWISS, offset=offset)
    assert found.model(2).rss == approx(13131.26246, rel=1e-9)


def test_rows_of_weight_zero_do_not_count():
    fit = gpusel.best_subsets("Fertility ~ .", SWISS, weights=np.arange(47) >= 10).model(1)
    assert (fit.n, fit.rss, fit.cp) == (37, approx(2036.60607), approx(12.715086))


def test_weights_count():
    fit = gpusel.best_subsets("Fertility ~ .", SWISS, weights=range(1, 48)).model(1)
    assert (fit.terms, fit.rss) == (("Education",), approx(73674.05993, rel=1e-9))


def test_more_columns_than_rows():
    table = gpusel.best_subsets("mpg ~ .", MTCARS[:8], max_size=3).table[1:]
    assert list(table.terms) == [("hp",), ("hp", "drat"), ("disp", "hp", "drat")]
    assert list(table.rss) == approx([12.87263161, 8.056040952, 4.181573919], rel=1e-9)
    assert table.cp.isna().all()


def test_gasoline(data_dir):
    path = data_dir / "real" / "gasoline.csv"
    with pytest.raises(InputError, match="max_size"):
        gpusel.best_subsets("octane ~ .", path)
    found = gpusel.best_subsets("octane ~ .", path, max_size=3)
    assert list(found.table.rss[1:]) == approx([25.342976, 2.547247, 1.816286], abs=1e-6)
    fit, data = found.model(3), pd.read_csv(path)
    assert fit.formula == "octane ~ `1224 nm` + `1360 nm` + `1628 nm`"
    np.testing.assert_allclose(fit.predict(data[list(fit.terms)]), fit.fitted)
    for arguments in [("octane ~ .", data), (data.drop(columns="octane"), data.octane)]:
        again = gpusel.best_model(*arguments, include=["1224 nm", "`1360 nm`"], max_size=3)
        assert again.formula == fit.formula


def test_mtcars_with_and_without_forced_terms():
    fit = gpusel.best_subsets("mpg ~ .", MTCARS).model(3)
    assert (fit.terms, fit.rss) == (("wt", "qsec", "am"), approx(169.2859295, rel=1e-9))
    fit = gpusel.best_subsets("mpg ~ .", MTCARS, include=["cyl", "disp"]).model(3)
    assert (fit.terms, fit.rss) == (("cyl", "disp", "wt"), approx(188.4923806, rel=1e-9))


def test_an_interaction_with_a_factor_is_whole_and_keeps_its_margins():
    alone = gpusel.best_subsets("mpg ~ factor(cyl):wt", MTCARS).table
    assert (list(alone["size"]), alone.rss[1]) == ([0, 3], approx(220.4, abs=0.05))
    for hierarchy in (True, False):
        found = gpusel.best_subsets("mpg ~ factor(cyl) * wt", MTCARS, nbest=9, hierarchy=hierarchy)
        assert list(found.table["size"]) == [0, 1, 2, 3, 5]


@pytest.mark.parametrize("x", [MTCARS.wt, MTCARS[["wt"]], MTCARS.wt.to_numpy(), list(MTCARS.wt)])
def test_one_predictor(x):
    fit = gpusel.best_model(x, MTCARS.mpg)
    np.testing.assert_allclose(fit.coef, np.polyfit(MTCARS.wt, MTCARS.mpg, 1)[::-1])
    np.testing.assert_allclose(fit.predict(x), fit.fitted)


def test_the_level_none_is_not_missing(data_dir):
    fit = gpusel.best_subsets("Price ~ AirBags", data_dir / "real" / "cars93.csv").model(2)
    assert (fit.n, list(fit.coef.index[1:])) == (93, ["AirBagsDriver only", "AirBagsNone"])


def test_cars93_has_a_word_among_its_cylinders(data_dir):
    path = data_dir / "real" / "cars93.csv"
    with pytest.raises(InputError, match=r"'Cylinders'.*row 57.*'rotary'") as error:
        gpusel.best_model("Price ~ .", path)
    assert "factors=['Cylinders']" in str(error.value)
    fit = gpusel.best_model("Price ~ .", path, factors=["Cylinders"])
    typed = gpusel.best_model(
        "Price ~ .", gpusel.read_table(path).astype({"Cylinders": "category"})
    )
    assert (fit.n, fit.n_dropped, fit.rss) == (82, 11, approx(typed.rss))


def test_every_model_has_the_same_rows():
    data = SWISS.copy()
    data.iloc[:5, data.columns.get_loc("Examination")] = np.nan
    fit = gpusel.best_subsets("Fertility ~ .", data).model(1)
    clean = gpusel.best_subsets("Fertility ~ .", SWISS[5:]).model(1)
    assert (fit.terms, fit.n, fit.n_dropped) == (("Education",), 42, 5)
    pd.testing.assert_series_equal(fit.residuals, clean.residuals)


@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_units_and_means_change_no_subset(unit):
    plain = gpusel.best_subsets("Fertility ~ .", SWISS).table.terms
    for data in (SWISS * unit, SWISS.assign(Catholic=SWISS.Catholic * unit), SWISS + 1e9):
        assert gpusel.best_subsets("Fertility ~ .", data).table.terms.equals(plain)


@pytest.mark.parametrize(
    "right", [" + ".join(f"I(x^{k})" for k in range(1, 11)), "poly(x, 10, raw = TRUE)"]
)
def test_filip_keeps_all_its_coefficients(data_dir, right):
    certified = json.loads((data_dir / "nist" / "certified.json").read_text())["Filip"]
    fit = gpusel.best_subsets(f"y ~ {right}", data_dir / "nist" / "Filip.csv").model(10)
    np.testing.assert_allclose(fit.coef, np.array(certified["coefficients"], float), rtol=1e-7)


@pytest.mark.parametrize(
    "write",
    [repr, lambda v: f" {v} ", lambda v: f"{v}".replace(".", ","), lambda v: f"{v:e}"],
    ids=["plain", "padded", "decimal comma", "exponent"],
)
@pytest.mark.parametrize("mark", ["n/a", "NA", "", "-", None])
def test_numbers_in_text_are_read_as_numbers(write, mark):
    text = MTCARS.assign(wt=[mark, *map(write, MTCARS.wt[1:])])
    found, clean = (gpusel.best_subsets("mpg ~ .", data) for data in (text, MTCARS[1:]))
    pd.testing.assert_frame_equal(found.table, clean.table)


@pytest.mark.parametrize("cell", ["2.3O", "<2", "unknown", "2,3", "2.3 t", "12%"])
def test_a_stray_cell_never_makes_a_factor(cell):
    cells = MTCARS.wt.astype(object)
    cells.iloc[2] = cell
    with pytest.raises(InputError, match=f"'wt'.*row 3 .*Datsun 710.*'{cell}'"):
        gpusel.best_subsets("mpg ~ .", MTCARS.assign(wt=cells))


@pytest.mark.parametrize("write", ["{:,}".format, "${:,}".format, "{}%".format, "{} kg".format])
def test_numbers_that_are_unclear_throughout_are_refused(write):
    text = MTCARS.assign(wt=[write(1000 + 111 * (row % 12)) for row in range(32)])
    with pytest.raises(InputError, match="'wt' should hold numbers"):
        gpusel.best_subsets("mpg ~ .", text)


@pytest.mark.parametrize("dtype", ["str", "category"])
def test_a_name_column_is_refused_and_can_be_excluded(dtype):
    data = MTCARS.reset_index(names="car").astype({"car": dtype})
    with pytest.raises(InputError, match=r"'car' has 32 different.*exclude=\['car'\]"):
        gpusel.best_model("mpg ~ .", data)
    clean = gpusel.best_model("mpg ~ .", MTCARS).terms
    assert gpusel.best_model("mpg ~ .", data, exclude=["car"]).terms == clean
    assert gpusel.best_model("mpg ~ . - car", data).terms == clean
