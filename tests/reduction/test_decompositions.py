"""The QR, SVD and eigenvalues of stacks, against LAPACK and against their definitions."""

import numpy as np
import pytest

from gpusel import pieces
from gpusel.reduction import decompositions

SHAPES = [(12, 7, 4), (3, 4, 3, 6), (12, 40, 3), (12, 3, 40), (12, 35, 33), (12, 1, 1)]


def awkward(shape):
    """Among random matrices: one of zeros, one of rank 1, and a huge and a tiny one."""
    matrices = np.random.default_rng(0).normal(size=shape)
    flat = matrices.reshape(-1, *shape[-2:])
    flat[0] = 0.0
    flat[1] = flat[1, :, :1]
    flat[2] *= 1e200
    flat[3] *= 1e-200
    return matrices


def assert_near(found, expected, matrices):
    """To rounding, measured by each matrix's own size."""
    size = abs(matrices).max(axis=(-2, -1), keepdims=True)
    assert (abs(found - expected) <= 1e-13 * size).all()


def assert_orthonormal(columns):
    product = columns.mT @ columns
    assert abs(product - np.eye(product.shape[-1])).max() < 1e-13


@pytest.mark.parametrize("shape", SHAPES)
def test_q_is_orthonormal_and_r_is_a_triangle_at_any_rank_and_scale(shape, backend):
    matrices = awkward(shape)
    there = backend.asarray(matrices)
    q, r = map(backend.to_host, decompositions.qr(backend.xp, there))
    assert_orthonormal(q)
    assert not np.tril(r, -1).any()
    assert_near(q @ r, matrices, matrices)
    assert_near(backend.to_host(decompositions.triangle(backend.xp, there)), r, matrices)
    assert (backend.to_host(there) == matrices).all()


@pytest.mark.parametrize("shape", SHAPES)
def test_the_svd_is_lapack_s(shape, backend):
    matrices = awkward(shape)
    matrices[abs(matrices) > 1e100] = 1.0  # ridge's matrices are on the standard scale
    matrices[abs(matrices) < 1e-100] = 0.0
    u, singular, vt = map(backend.to_host, decompositions.svd(backend, backend.asarray(matrices)))
    assert_orthonormal(u)
    assert_orthonormal(vt.mT)
    assert_near(u * singular[..., None, :] @ vt, matrices, matrices)
    np.testing.assert_allclose(singular, np.linalg.svd(matrices, compute_uv=False), atol=1e-12)


def test_a_batched_eigh_takes_a_bounded_number_of_matrices(device, monkeypatch):
    monkeypatch.setattr(pieces, "LARGE_PIECE", 5 * 32 * 32)
    counts = []
    linalg = device.xp.linalg
    eigh = linalg.eigh
    monkeypatch.setattr(linalg, "eigh", lambda some: counts.append(len(some)) or eigh(some))
    roots = np.random.default_rng(0).normal(size=(12, 3, 3))
    matrices = roots @ roots.mT
    values, vectors = map(device.to_host, decompositions.eigh(device, device.asarray(matrices)))
    assert counts == [5, 5, 2]
    assert_near(vectors * values[:, None, :] @ vectors.mT, matrices, matrices)
