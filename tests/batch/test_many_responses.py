"""Batches of many responses on one design, whose rows pass through in pieces."""

import numpy as np
import pandas as pd
import pytest

import gpusel
from gpusel import pieces
from gpusel.inputs.design import memory
from gpusel.inputs.design.rows import Block
from gpusel.reduction import responses


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_the_pieces_make_the_factor_of_least_squares(intercept, weighted, backend, monkeypatch):
    monkeypatch.setattr(pieces, "LARGE_PIECE", 300)
    rng = np.random.default_rng(0)
    x, y, offset = 50 + rng.normal(size=(30, 4)), rng.normal(size=(30, 150)), rng.normal(size=30)
    x[:, 3], y[:, 7] = x[:, 0], 2 * x[:, 1] + offset
    weights = rng.integers(0, 3, 30).astype(float) if weighted else np.ones(30)
    block = Block(x[None], y[None], weights[None] if weighted else None, offset[None])
    assert responses.has_many_responses(block, backend)
    factor = responses.reduce_responses(block, intercept, backend, 2).to_host()
    both = np.column_stack([x, y - offset[:, None]])
    means = np.average(both, axis=0, weights=weights) * intercept
    both = (both - means) * np.sqrt(weights)[:, None]
    small = np.hstack([factor.root[0], factor.qty[0]])
    np.testing.assert_allclose(factor.root[0].T @ small, both[:, :4].T @ both, atol=1e-8)
    np.testing.assert_allclose(factor.y_length[0], np.linalg.norm(both[:, 4:], axis=0))
    np.testing.assert_allclose((factor.origin + factor.centre)[0], means, atol=1e-12)
    assert factor.residual[0, 7] < 1e-22
    assert factor.n.tolist() == [np.count_nonzero(weights)]


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("flawed", [False, True])
def test_host_rows_are_uploaded_in_bounded_pieces(order, flawed, backend, monkeypatch):
    monkeypatch.setattr(memory, "MOST_COPIED_CELLS", 0)
    monkeypatch.setattr(pieces, "LARGE_PIECE", 4000)
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(100, 2)), np.asarray(rng.normal(size=(100, 300)), order=order)
    if flawed:
        y[3, 5], y[4, 6] = np.nan, np.inf
    expected = [gpusel.best_model(x, y[:, j].copy()) for j in (0, 5, 299)]
    sizes, upload = [], type(backend).asarray
    monkeypatch.setattr(
        type(backend), "asarray", lambda own, array: sizes.append(array.size) or upload(own, array)
    )
    batch = gpusel.batch.best_model(x, y, backend=backend)
    assert backend.name == "numpy" or max(sizes) < y.size / 4
    assert list(batch.failed.index) == ["y7"] * flawed
    for j, alone in zip((0, 5, 299), expected, strict=True):
        pd.testing.assert_series_equal(batch[j].coef, alone.coef)
        np.testing.assert_allclose(backend.to_host(batch[j].residuals), alone.residuals, atol=1e-12)


@pytest.mark.parametrize("copied", [True, False])
def test_an_edit_of_the_responses_never_changes_a_fit(copied, backend, monkeypatch):
    if not copied:
        monkeypatch.setattr(memory, "MOST_COPIED_CELLS", 0)
    rng = np.random.default_rng(2)
    x, y = rng.normal(size=(20, 2)), rng.normal(size=(20, 3))
    alone = gpusel.best_model(x, y[:, 1].copy())
    residuals = alone.residuals
    batch = gpusel.batch.best_model(x, y, backend=backend)
    y[:] = 0.0
    pd.testing.assert_series_equal(batch[1].coef, alone.coef)
    if copied:
        np.testing.assert_allclose(backend.to_host(batch[1].residuals), residuals, atol=1e-12)
    else:
        with pytest.raises(gpusel.InputError, match="changed"):
            _ = batch[1].residuals
