"""No job makes CuPy loop over many matrices on the host, or outgrows its memory limit."""

import numpy as np
import pandas as pd
import pytest

import gpusel
from gpusel import batch
from gpusel.backend import NUMPY
from tests.standin import MOST_LOOPED, USAGE, memory_limit


def stack(count, rows, p, constant=()):
    """In the problems `constant`, the second column is."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(count, rows, p))
    x[list(constant), :, 1] = 1.0
    return x, x.sum(axis=2) + 3 * rng.normal(size=(count, rows))


def one_problem(rows, p):
    x, y = stack(1, rows, p)
    return x[0], y[0]


def groups(count, rows, p):
    x, y = stack(count, rows, p)
    frame = pd.DataFrame(x.reshape(-1, p)).add_prefix("x")
    return frame.assign(y=y.ravel(), g=np.arange(count).repeat(rows))


def many_responses(rows, p, count):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, p))
    return x, x[:, :1] + rng.normal(size=(rows, count))


def average_table(x, y, **on):
    return gpusel.all_subsets(x, y, nbest=1, **on).average("bic").table


def with_a_copy(x, y):
    return np.column_stack([x[:, 0], x]), y


MANY_MATRICES = {
    "a constant column": lambda **on: batch.best_model(*stack(200, 40, 4, [7]), **on).coef,
    "square designs": lambda **on: batch.best_subsets(*stack(80, 5, 4), max_size=2, **on).coef,
    "ridge by eigenvalues": lambda **on: batch.ridge(*stack(80, 50, 6), **on).coef,
    "ridge by folds": lambda **on: batch.ridge(*stack(80, 40, 6), k="kfold", **on).coef,
    "ridge, some singular": lambda **on: batch.ridge(*stack(80, 90, 34, [3, 9]), **on).coef,
    "ridge, unscaled": lambda **on: (
        batch.ridge(*stack(80, 50, 6, range(70)), scale=False, **on).coef
    ),
    "ridge, wide": lambda **on: batch.ridge(*stack(80, 8, 40), k="loocv", scale=False, **on).coef,
    "ridge with include": lambda **on: (
        batch.ridge("y ~ .", groups(60, 60, 34), by="g", include="x0", **on).coef
    ),
    "many folds": lambda **on: gpusel.cross_validate(*one_problem(400, 4), folds=200, **on).table,
    "resamples": lambda **on: gpusel.stability(*one_problem(12, 4), resamples=80, **on).inclusion,
    "an average": lambda **on: average_table(*one_problem(60, 17), **on),
    "an average with a copy": lambda **on: average_table(*with_a_copy(*one_problem(60, 15)), **on),
}


@pytest.mark.parametrize("name", MANY_MATRICES)
def test_many_small_matrices_are_factorised_together(name, device):
    """On a real device nothing counts, and this only compares the answers."""
    before = USAGE.factorisations
    found = MANY_MATRICES[name](backend=device)
    assert USAGE.factorisations - before <= MOST_LOOPED
    expected = MANY_MATRICES[name](backend=NUMPY)
    np.testing.assert_allclose(found.to_numpy(float), expected.to_numpy(float), 1e-6, 1e-9)


MUCH_MEMORY = {
    "enumeration": lambda **on: gpusel.all_subsets(*one_problem(60, 18), nbest=1, **on).table.rss,
    "small models": lambda **on: (
        gpusel.all_subsets(*one_problem(60, 36), nbest=1, max_size=4, **on).table.rss
    ),
    "an average": lambda **on: average_table(*one_problem(60, 17), **on),
    "tall responses": lambda **on: batch.ridge(*many_responses(1000, 3, 1100), k=0.1, **on).coef,
    "responses by folds": lambda **on: (
        batch.ridge(*many_responses(40, 10, 600), k="kfold", folds=3, **on).coef
    ),
    "L-curves": lambda **on: batch.ridge(*stack(400, 20, 10), k="l_curve", **on).coef,
    "searches of responses": lambda **on: (
        batch.best_model(*many_responses(1000, 6, 1500), **on).coef
    ),
}


@pytest.mark.parametrize("name", MUCH_MEMORY)
def test_work_is_cut_to_fit_the_memory_limit(name, device):
    with memory_limit(device, 8_000_000):
        found = MUCH_MEMORY[name](backend=device)
    expected = MUCH_MEMORY[name](backend=NUMPY)
    np.testing.assert_allclose(found.to_numpy(float), expected.to_numpy(float), 1e-6, 1e-9)
