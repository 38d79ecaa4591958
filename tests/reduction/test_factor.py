import functools
import itertools

import numpy as np
import pytest

from gpusel.backend import lengths
from gpusel.inputs.design.rows import Block
from gpusel.reduction import factors
from gpusel.reduction.blocks import reduce_block
from gpusel.reduction.factor import Factor


def reduced(backend, x, y, weights=None, intercept=True):
    weights = None if weights is None else backend.asarray(weights)
    return reduce_block(Block(backend.asarray(x), backend.asarray(y), weights), intercept, backend)


def rss_of(factor, columns):
    factor = factor.to_host()
    q = np.linalg.qr(factor.root[:, columns])[0]
    return ((factor.qty - q @ (q.T @ factor.qty)) ** 2).sum(axis=0) + factor.residual


def direct_rss(x, y, weights, intercept):
    root = np.sqrt(weights)[:, None]
    q = np.linalg.qr(root * np.hstack([np.ones((len(x), int(intercept))), x]))[0]
    return ((root * y - q @ (q.T @ (root * y))) ** 2).sum(axis=0)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [(30, 5, 1), (6, 9, 1), (9000, 6, 1), (900, 4, 40), (20, 4, 9)])
@pytest.mark.parametrize("gap", [1.0, 1e-4, 1e-8])
def test_every_method_keeps_the_rss_of_subsets(backend, shape, intercept, gap):
    (n, p, k), rng = shape, np.random.default_rng(0)
    x, weights = rng.normal(3, 1, (n, p)), rng.uniform(0.5, 2, n)
    x[:, 1] = x[:, 0] + gap * x[:, 1]
    y = x[:, :1] + rng.normal(size=(n, k))
    weights[0] = 0
    factor = reduced(backend, x, y, weights, intercept)
    assert int(factor.n) == n - 1
    assert factor.root.shape[0] <= min(n - intercept, p)
    for columns in ([0], [0, 1], [1, 2, 3]):
        expected = direct_rss(x[:, columns], y, weights, intercept)
        np.testing.assert_allclose(rss_of(factor, columns), expected, rtol=1e-12 + 1e-14 / gap)
    means = np.average(x, axis=0, weights=weights) * intercept
    np.testing.assert_allclose(backend.to_host(factor.x_mean), means, rtol=1e-12)


def test_merging_sorted_rows_with_a_large_mean_loses_nothing(backend):
    rng = np.random.default_rng(1)
    x = np.sort(rng.normal(size=(600, 3)), axis=0) + 1e9
    y = x[:, :1] + rng.normal(size=(600, 1))
    cuts = [0, 0, 1, 3, 200, 200, 600]
    parts = [reduced(backend, x[a:b], y[a:b]) for a, b in itertools.pairwise(cuts)]
    merged = functools.reduce(Factor.merge, parts)
    expected = direct_rss(x - 1e9, y - 1e9, np.ones(600), True)
    np.testing.assert_allclose(rss_of(merged, [0, 1, 2]), expected, rtol=1e-12)
    assert int(merged.n) == 600


def test_a_nearly_exact_fit_of_tall_data_keeps_its_residual(backend):
    rng = np.random.default_rng(2)
    x = rng.normal(size=(20_000, 3))
    y = x.sum(axis=1, keepdims=True) + 1e-8 * rng.normal(size=(20_000, 1))
    expected = direct_rss(x, y, np.ones(len(x)), True)
    np.testing.assert_allclose(rss_of(reduced(backend, x, y), [0, 1, 2]), expected, rtol=1e-7)


@pytest.mark.parametrize("n", [12, 400])
def test_a_stack_equals_its_problems(backend, n):
    rng = np.random.default_rng(3)
    x, y = rng.normal(size=(20, n, 4)), rng.normal(size=(20, n, 1))
    stack = reduced(backend, x, y).to_host()
    for i in range(20):
        expected = direct_rss(x[i], y[i], np.ones(n), True)
        np.testing.assert_allclose(stack.residual[i], expected, rtol=1e-12)


def test_a_constant_column_has_no_length(backend):
    x = np.column_stack([np.full(7, 0.1), np.arange(7) * 1e-150, np.arange(7) * 1e150])
    length = backend.to_host(reduced(backend, x, x[:, 1:2]).x_length)
    np.testing.assert_allclose(length, np.sqrt(28) * np.array([0, 1e-150, 1e150]))


@pytest.mark.parametrize("unit", [1.0, 1e-200, 1e200, 0.0])
def test_the_lengths_of_a_wide_matrix_neither_overflow_nor_underflow(unit):
    matrix = np.random.default_rng(0).normal(size=(40, 2000))
    units = np.where(np.arange(2000) == 7, unit, 1.0)
    expected = np.linalg.norm(matrix, axis=0) * units
    np.testing.assert_allclose(lengths(np, matrix * units), expected, rtol=1e-14)


@pytest.mark.parametrize("count", [2, 3, 8, 11])
def test_a_complement_has_all_the_other_folds(count, backend):
    rows = np.random.default_rng(0).normal(size=(count, 5, 4))
    found = factors.complements(reduced(backend, rows[..., :3], rows[..., 3:]))
    for fold in range(count):
        others = np.delete(rows, fold, axis=0).reshape(-1, 4)
        rss = np.linalg.lstsq(np.insert(others[:, :3], 0, 1, axis=1), others[:, 3], rcond=None)[1]
        np.testing.assert_allclose(rss_of(factors.take(found, fold), [0, 1, 2]), rss)
