"""Each group of a batch has its own orthogonal polynomials, though all are learned at once."""

import io

import numpy as np
import pandas as pd
import pytest

import gpusel
from gpusel import batch

RANDOM = np.random.default_rng(0)
DATA = pd.DataFrame(RANDOM.normal(size=(150, 3)), columns=["a", "b", "y"])
DATA["g"] = RANDOM.integers(0, 4, len(DATA))
DATA["a"] += 100.0 * DATA.g


@pytest.mark.parametrize(
    "terms", ["poly(a, 3) + b", "poly(a, b, degree = 2)", "poly(exp(b), 2) + poly(b, 2, raw = T)"]
)
def test_each_group_is_fitted_as_if_alone_without_a_loop_over_groups(terms, monkeypatch):
    monkeypatch.delattr("gpusel.batch.making.code_groups")
    found, file = batch.best_model(f"y ~ {terms}", DATA, by="g", criterion=0.0), io.BytesIO()
    found.save(file)
    loaded = gpusel.load(io.BytesIO(file.getvalue()))
    for key, rows in DATA.groupby("g"):
        alone = gpusel.best_model(f"y ~ {terms}", rows, criterion=0.0)
        np.testing.assert_allclose(found.coef.loc[key], alone.coef, rtol=1e-8)
        np.testing.assert_allclose(loaded[key].predict(rows[:5]), alone.predict(rows[:5]))


def test_a_group_with_too_few_values_fails_alone():
    data = DATA.assign(a=DATA.a.where(DATA.g != 2, np.sign(DATA.b) * 0.1))
    failed = batch.best_model("y ~ poly(a, 2)", data, by="g").failed
    assert list(failed.index) == [2]
    assert "less than the 2 distinct values" in failed[2]
