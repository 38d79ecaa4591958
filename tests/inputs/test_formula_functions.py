"""cut(), is.na() and surface(). `test_formulas` compares the columns of cut() with R's."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest

import gpusel
from gpusel import InputError
from tests.cli.test_cli import run
from tests.in_r import r_frame

approx = pytest.approx

N = 80
_RNG = np.random.default_rng(5)
DATA = pd.DataFrame(_RNG.normal(size=(N, 4)), columns=["y", "a", "b", "x"])
DATA["f"] = _RNG.choice(["u", "v", "w"], N)
DATA.loc[::5, "x"] = np.nan
DATA.loc[::7, "f"] = np.nan
ALL = {"criterion": 1e-9}

# Each right-hand side, and how R spells it if that differs.
RIGHT_SIDES = {
    "a + is.na(x)": None,
    "a * is.na(f)": None,
    "is.na(x) + ifelse(is.na(x), 0, x)": None,
    "ifelse(is.na(x), mean(x, na.rm = TRUE), x) + a": None,
    "I(!is.na(x) & x > 0) + I(is.na(f) | f == 'u')": None,
    "x + is.na(f)": None,
    "cut(a, c(-Inf, 0, 1, Inf)) + cut(x, c(-9, 0, 9), c('low', 'high'))": None,
    "cut(a, quantile(a, c(0, 0.5, 1)), include.lowest = TRUE)": None,
    "surface(a, b, degree = 3)": "poly(a, b, degree = 3)",
    "surface(a - 1, exp(b), degree = 2) * f": "poly(a, exp(b), degree = 2) * f",
}


@pytest.mark.parametrize("right", RIGHT_SIDES)
def test_fits_and_saved_predictions_are_those_of_lm(r, right, tmp_path):
    fitted = r("function(text, data) fitted(lm(as.formula(text), data, na.action = na.exclude))")
    expected = list(fitted(f"y ~ {RIGHT_SIDES[right] or right}", r_frame(DATA)))
    expected = approx(expected, nan_ok=True)
    path, model = tmp_path / "rows.csv", tmp_path / "model"
    DATA.to_csv(path, index=False)
    for source in ([DATA[:30], DATA[30:]], DATA):
        fit = gpusel.best_model(f"y ~ {right}", source, **ALL)
        assert pickle.loads(pickle.dumps(fit)).predict(DATA).tolist() == expected
    assert gpusel.best_model(fit.formula, DATA, **ALL).rss == approx(fit.rss)
    fit.save(model)
    printed = pd.read_csv(
        io.StringIO(run(f"predict {model} {path}").stdout), skip_blank_lines=False
    )
    assert printed.fit.tolist() == expected


def test_is_na_sees_the_gaps_that_are_filled(tmp_path):
    by_hand = DATA.assign(gap=DATA.x.isna(), x=DATA.x.fillna(DATA.x.median()))
    expected = gpusel.best_model("y ~ x + gap", by_hand, **ALL)
    fit = gpusel.best_model("y ~ x + is.na(x)", DATA, missing="fill", **ALL)
    assert fit.coef.tolist() == approx(expected.coef.tolist())
    fit.save(tmp_path / "model")
    assert gpusel.load(tmp_path / "model").predict(DATA).tolist() == approx(
        expected.fitted.tolist()
    )


def test_batches_and_folds_keep_the_rows_that_is_na_tests():
    by_hand = DATA.assign(gap=DATA.x.isna(), x=DATA.x.fillna(0))
    calls = [("y ~ is.na(x) + ifelse(is.na(x), 0, x)", DATA), ("y ~ gap + x", by_hand)]
    errors = [gpusel.cross_validate(*call, folds=4).table.to_numpy(float) for call in calls]
    np.testing.assert_allclose(*errors)
    by = np.arange(N) % 2
    batches = [gpusel.batch.best_model(*call, by=by, **ALL).coef.to_numpy() for call in calls]
    np.testing.assert_allclose(*batches)


def test_a_surface_offers_each_monomial_under_the_hierarchy():
    written = "y ~ a + I(a^2) + I(a^3) + b + I(b^2) + I(b^3) + a:b + I(a^2):b + a:I(b^2)"
    far = DATA.assign(a=DATA.a + 4e6)
    found = gpusel.best_subsets("y ~ surface(a, b, degree = 3)", far, nbest=99).table
    expected = gpusel.best_subsets(written, DATA, nbest=99).table
    assert found.terms.tolist() == expected.terms.tolist()
    assert found.rss.tolist() == approx(expected.rss.tolist(), rel=1e-7)
    assert all({"a", "b"} <= set(terms) for terms in found.terms if "a:b" in terms)
    fewer = gpusel.best_model("y ~ surface(a, b, degree = 2) - a:b", DATA, **ALL)
    assert fewer.terms == ("a", "I(a^2)", "b", "I(b^2)")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ cut(a, 3)", "give the breaks themselves"),
        ("y ~ cut(a, c(0, 9))", "lies outside the breaks. Widen"),
        ("y ~ cut(a, c(min(a), 0, 9))", "include.lowest = TRUE"),
        ("y ~ cut(a, c(-9, 0, 0, 9))", "different numbers"),
        ("y ~ cut(a, c(-9, 0, 9), c('one', 'one'))", "2 different labels"),
        ("y ~ cut(f, c(0, 1))", "numbers are needed"),
        ("y ~ is.na(log(a))", "name of one column"),
        ("is.na(x) ~ a", "cannot be part of a response"),
        ("y ~ I(is.na(x) + x)", r"undefined in row 1\b"),
        ("y ~ I(is.na(x) & x > 0)", r"undefined in row 1\b"),
        ("y ~ ifelse(log(a) > 0, 1, 2)", "undefined in row"),
        ("y ~ surface(a, b)", "whole degree"),
        ("y ~ surface(a, a, degree = 2)", "different variables"),
        ("y ~ log(surface(a, b, degree = 2))", "can only be a term"),
        ("y ~ surface(a, b, x, f, degree = 50)", "more than 20,000 columns"),
    ],
)
def test_what_cannot_be_computed_is_named(formula, message):
    with pytest.raises(InputError, match=message):
        gpusel.best_model(formula, DATA)
