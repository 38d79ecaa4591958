"""Classes are never fitted as amounts, in whatever form they come."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import gpusel
from gpusel import InputError
from gpusel.estimators import BestSubsetRegressor

CARS = gpusel.example("mtcars")[["wt", "hp", "mpg", "am", "gear"]].reset_index(drop=True)
CLASSED = CARS.astype({"gear": int}).astype({"gear": "category"})
X, GEAR = CARS[["wt", "hp"]], CLASSED.gear
TEXT = GEAR.astype(str).tolist()
DICTIONARY = pa.array(GEAR)
REFUSAL = "has a categorical type.*give it a numeric type"

TABLES = {
    "pandas": lambda: CLASSED,
    "pandas on Arrow": lambda: CARS.assign(gear=pd.arrays.ArrowExtensionArray(DICTIONARY)),
    "Polars": lambda: pl.from_pandas(X).with_columns(gear=pl.Series(TEXT, dtype=pl.Categorical)),
    "Arrow": lambda: pa.table(CLASSED),
    "chunks": lambda: [CLASSED[:16], CLASSED[16:]],
    "a later chunk": lambda: [CARS[:16], CLASSED[16:]],
    "Dask": lambda: dd.from_pandas(CLASSED, npartitions=2),
}
COLUMNS = {
    "Series": GEAR,
    "Categorical": GEAR.array,
    "frame": CLASSED[["gear"]],
    "pandas on Arrow": pd.Series(pd.arrays.ArrowExtensionArray(DICTIONARY)),
    "Polars": pl.Series(TEXT, dtype=pl.Categorical),
    "Polars Enum": pl.Series(TEXT, dtype=pl.Enum(["3", "4", "5"])),
    "Arrow": DICTIONARY,
    "Arrow in pieces": pa.chunked_array([DICTIONARY]),
}


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_a_categorical_column_is_no_response(table):
    for call in (("gear ~ .", table()), (table(), "gear")):
        with pytest.raises(InputError, match=f"'gear' {REFUSAL}"):
            gpusel.best_model(*call)


@pytest.mark.parametrize("y", COLUMNS.values(), ids=COLUMNS)
def test_a_categorical_y_is_no_response(y):
    for call in ((X, y), (X.to_numpy(), y), ([(X, y)],)):
        with pytest.raises(InputError, match=REFUSAL):
            gpusel.best_model(*call)


@pytest.mark.parametrize(
    "call",
    [
        lambda: gpusel.batch.best_model("cbind(mpg, gear) ~ wt", CLASSED),
        lambda: gpusel.batch.best_model(X, CLASSED[["mpg", "gear"]]),
        lambda: gpusel.batch.ridge("gear ~ wt", CLASSED, by="am"),
        lambda: gpusel.cross_validate(X, GEAR),
        lambda: gpusel.ridge(da.from_array(X.to_numpy(), 16), dd.from_pandas(GEAR, npartitions=2)),
        lambda: gpusel.best_model("mpg ~ wt", CLASSED, weights="gear"),
        lambda: gpusel.best_model("mpg ~ wt", CARS, offset=GEAR),
        lambda: BestSubsetRegressor().fit(X, GEAR),
    ],
)
def test_every_way_in_refuses_classes(call):
    with pytest.raises(InputError, match=REFUSAL):
        call()


def test_the_remedy_works_and_truth_values_need_none():
    x = np.column_stack([np.ones(32), X])
    for y, numbers in (
        (GEAR.astype(float), CARS.gear),
        ((CARS.am > 0).astype("category"), CARS.am),
    ):
        for call in ((X, y), ("y ~ .", X.assign(y=y))):
            fit = gpusel.best_model(*call, min_size=2)
            assert fit.coef.to_numpy() == pytest.approx(np.linalg.lstsq(x, numbers)[0])


def test_a_dictionary_inside_pandas_is_a_factor():
    fit = gpusel.best_model("mpg ~ gear", TABLES["pandas on Arrow"](), include="gear")
    assert fit.fitted.to_numpy() == pytest.approx(CARS.groupby("gear").mpg.transform("mean"))
