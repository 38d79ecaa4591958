"""Functions of columns whose gaps missing="fill" fills."""

import numpy as np
import pandas as pd
import pytest

import gpusel

approx = pytest.approx
ROWS = np.arange(60)
DATA = pd.DataFrame(
    {
        "x": np.cos(ROWS),
        "z": np.resize([1, 2, 3, np.nan, 2], 60),
        "b": np.resize([True, None, False, True, True, False], 60),
        "y": np.sin(ROWS**2),
    }
)
DATA.loc[:19, "z"] = DATA.z[:20].fillna(3)  # a first chunk without gaps
B = DATA.b.astype(float).fillna(1.0)  # most are true
IS_TRUE = DATA.b.astype(float) == 1
FILL = {"missing": "fill", "criterion": 1e-9}


@pytest.fixture(params=["frame", "nullable", "chunks", "file"])
def data(request, tmp_path):
    DATA.to_csv(tmp_path / "data.csv", index=False)
    return {
        "frame": DATA,
        "nullable": DATA.convert_dtypes(),
        "chunks": [DATA[:1], DATA[1:2], DATA[2:20], DATA[20:]],
        "file": tmp_path / "data.csv",
    }[request.param]


def fitted(*columns, rows=ROWS):
    x = np.column_stack([np.ones(60), *columns]).astype(float)[rows]
    return x @ np.linalg.lstsq(x, DATA.y[rows])[0]


@pytest.mark.parametrize("levels", ["c(3, 1, 2)", 'c("3", "1", "2")'])
def test_listed_levels_gain_the_level_of_the_gaps(data, levels):
    fit = gpusel.best_model(f"y ~ factor(z, levels = {levels})", data, **FILL)
    means = DATA.y.groupby(DATA.z.fillna(0)).mean()
    assert fit.coef.to_numpy() == approx([means[3], *(means[[1, 2, 0]] - means[3])])
    assert fit.coef.index[-1].endswith("(missing)")
    assert fit.predict({"z": [None, 1]}).to_numpy() == approx(means[[0, 1]])


def test_a_new_gap_in_listed_levels_gets_the_average():
    fit = gpusel.best_model("y ~ factor(z, levels = 3:1)", DATA[:20], **FILL)
    assert fit.predict({"z": [None]}).item() == approx(DATA.y[:20].mean())


@pytest.mark.parametrize(
    ("terms", "columns"),
    [
        ("ifelse(b, x, 0)", [B * DATA.x]),
        ("I(b * x)", [B * DATA.x]),
        ("I(!b)", [B]),
        ("I(b == 1)", [B]),
        ("I(b & x > 0)", [B * (DATA.x > 0)]),
        ("scale(b)", [B]),
        ("I(b == TRUE)", [IS_TRUE]),
        ("b + ifelse(b, x, 0)", [IS_TRUE, DATA.b.isna(), B * DATA.x]),
    ],
)
def test_truth_values_as_numbers_get_their_median(data, terms, columns, tmp_path):
    gpusel.best_model(f"y ~ {terms}", data, **FILL).save(tmp_path / "fit")
    assert gpusel.load(tmp_path / "fit").predict(DATA).to_numpy() == approx(fitted(*columns))


def test_each_problem_of_a_batch_has_its_own_median():
    group = ROWS // 30
    b = DATA.b.mask((group == 1) & DATA.b.notna(), ~IS_TRUE)  # most of the second group are false
    batch = gpusel.batch.best_model("y ~ ifelse(b, x, 0)", DATA.assign(b=b), by=group, **FILL)
    for key, fill in ((0, 1.0), (1, 0.0)):
        expected = fitted(b.astype(float).fillna(fill) * DATA.x, rows=ROWS[group == key])
        assert batch[key].fitted.to_numpy() == approx(expected)
