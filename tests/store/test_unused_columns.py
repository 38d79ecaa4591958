"""No pickle and no file holds a cell of a column that the call did not use."""

import io
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest

import gpusel
from gpusel.estimators import BestSubsetRegressor
from tests.store.test_saving import saved
from tests.stored.cases import opened

SECRET_NUMBER = 123456.0
DATA = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=["a", "b", "y"])
DATA.insert(1, "number", SECRET_NUMBER)
DATA["text"] = "SECRET"
DATA["group"] = ["u", "v"] * 30
UNUSED = ["number", "text"]


def holds_a_secret(content):
    spellings = (b"SECRET", b"123456", np.float64(SECRET_NUMBER).tobytes())
    return any(spelling in content for spelling in spellings)


SOURCES = {
    "frame": lambda: DATA,
    "list": lambda: [DATA[:25], DATA[25:]],
    "iterator": lambda: iter([DATA[:25], DATA[25:]]),
    "text stream": lambda: gpusel.read_chunks(io.StringIO(DATA.to_csv(index=False))),
    "parquet stream": lambda: gpusel.read_chunks(io.BytesIO(DATA.to_parquet())),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    "call",
    [
        partial(gpusel.best_model, "y ~ .", exclude=UNUSED),
        partial(gpusel.best_model, "y ~ . - number - text"),
        partial(gpusel.ridge, "y ~ a + b + group"),
    ],
    ids=["excluded", "subtracted", "unnamed"],
)
def test_a_stored_fit_has_its_rows_but_only_its_own_columns(call, source):
    fit = call(SOURCES[source]())
    for name, content in {".pickle": pickle.dumps(fit), ".gpusel": saved(fit, rows=True)}.items():
        assert not holds_a_secret(content)
        pd.testing.assert_series_equal(opened(name, content).residuals, fit.residuals)


@pytest.mark.parametrize("most_copied", [0, 1 << 20], ids=["read in place", "copied"])
def test_nor_does_any_other_result(most_copied, monkeypatch):
    monkeypatch.setattr("gpusel.inputs.design.memory.MOST_COPIED_CELLS", most_copied)
    matrix, y = DATA[["a", "number", "b"]].to_numpy(), DATA.y.to_numpy()
    results = [
        gpusel.best_subsets(matrix, y, exclude="x2"),
        gpusel.best_subsets([(matrix[:25], y[:25]), (matrix[25:], y[25:])], exclude="x2"),
        gpusel.best_model(DATA, "y", exclude=UNUSED).robust(cluster="group"),
        gpusel.average(DATA, "y", exclude=UNUSED),
        gpusel.batch.best_model(DATA, "y", by="group", exclude=UNUSED),
        gpusel.batch.ridge("y ~ scale(a) + b", DATA, by="group"),
        gpusel.cross_validate(DATA, "y", exclude=UNUSED),
        gpusel.stability(DATA, "y", exclude=UNUSED, resamples=3),
    ]
    for result in results:
        assert not holds_a_secret(pickle.dumps(result) + saved(result, rows=True))
    estimator = BestSubsetRegressor(exclude=UNUSED).fit(DATA.drop(columns="y"), y)
    assert not holds_a_secret(pickle.dumps(estimator))


@pytest.mark.parametrize("column", UNUSED)
def test_a_column_that_is_used_would_be_noticed(column):
    assert holds_a_secret(pickle.dumps(gpusel.ridge(f"y ~ a + {column}", SOURCES["list"]())))
