"""Results that earlier releases pickled still work. Add a file for each new format; change none."""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pytest

import gpusel

FILES = sorted((Path(__file__).parent / "stored").glob("format*.pickle.gz"))
CARS = gpusel.example("mtcars")
FORMULA = "mpg ~ wt * factor(am) + poly(hp, 2) + log(disp)"

# How each result is made, and what is asked of it afterwards.
RESULTS = {
    "selection": (gpusel.best_subsets, lambda found: found.best("aic").predict(CARS)),
    "fit": (gpusel.best_model, lambda fit: [fit.press, *fit.table["std_error"]]),
    "all subsets": (gpusel.all_subsets, lambda every: every.average("bic").predict(CARS)),
    "ridge": (gpusel.ridge, lambda fit: [fit.press, *fit.predict(CARS)]),
    "batch": (lambda *a: gpusel.batch.best_model(*a, by="vs"), lambda batch: batch[1].fitted),
    "ridge batch": (lambda *a: gpusel.batch.ridge(*a, by="vs"), lambda batch: batch[0].fitted),
    "cross-validation": (gpusel.cross_validate, lambda checked: checked.model().fitted),
    "stability": (lambda *a: gpusel.stability(*a, resamples=9, seed=1), lambda s: s.inclusion),
}


@pytest.mark.parametrize("name", RESULTS)
def test_a_stored_result_answers_like_a_new_one(name):
    make, ask = RESULTS[name]
    assert FILES
    for path in FILES:
        stored = pickle.loads(gzip.decompress(path.read_bytes()))[name]
        np.testing.assert_allclose(ask(stored), ask(make(FORMULA, CARS)), rtol=1e-6)
        assert str(stored)
