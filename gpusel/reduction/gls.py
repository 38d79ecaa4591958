"""Generalised least squares: the Factor of whitened rows.

The constant is whitened like any column, and projected out in place of centring. So the Factor's
means are those of GLS, `sum_weights` is 1'V⁻¹1, and `sum_log_weights` is -ln det V.
"""

from dataclasses import replace

import numpy as np

from gpusel.inputs.design.correlation import GivenCovariance
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.memory import MemoryRows
from gpusel.reduction import whitened_rows
from gpusel.reduction.autoregression import reduce_autoregressive
from gpusel.reduction.factor import ARRAYS, Factor

_UNIT_VARIANCE = 1e-12  # a matrix whose diagonal is within this of 1 is one of correlations


def reduce_correlated(design: Design) -> Factor:
    """The Factor of a design with correlated errors. It is made on the host, and then moved."""
    assert design.correlation is not None
    if isinstance(design.correlation, GivenCovariance):
        factor = _with_covariance(design, design.correlation)
    else:
        factor = reduce_autoregressive(design, design.correlation.rho)
    backend = design.backend
    arrays = {name: backend.xp.asarray(getattr(factor, name)) for name in ARRAYS}
    return replace(factor, **arrays, backend=backend)


def _with_covariance(design: Design, covariance: GivenCovariance) -> Factor:
    """The Factor under a given covariance, whose Cholesky factor whitens all the rows at once."""
    assert isinstance(design.rows, MemoryRows)
    block, _ = whitened_rows.counted_rows(design.backend, design.rows.gather())
    origin = whitened_rows.origin_of(block, design.intercept)
    rows = whitened_rows.weighted_rows(block, slice(None), origin, design.intercept)
    root = whitened_rows.Root(covariance.whiten(rows))
    # This is -ln det V. The given matrix's determinant is the product of its innovations.
    log_precision = whitened_rows.sum_log_weights(block) - np.log(covariance.innovations).sum()
    has_unit_variances = np.allclose(covariance.variances, 1, rtol=0, atol=_UNIT_VARIANCE)
    kind = "correlation" if has_unit_variances else "covariance"
    factor = whitened_rows.whitened_factor(design, root, origin, len(rows), log_precision, kind)
    return replace(factor, whitened_weights=whitened_rows.is_weighted(block))
