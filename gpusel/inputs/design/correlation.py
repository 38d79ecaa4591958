"""Correlated errors, with Var(e) = σ² V, and the matrix W that makes them independent.

W'W is the inverse of V, and row i of W z is the part of z that the rows before it do not
predict, at unit variance. All of it is on the host, and over the rows of positive weight.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from gpusel.errors import InputError
from gpusel.inputs.design.timeline import Timeline
from gpusel.memory import check_memory
from gpusel.rounding import MATRIX_NOISE

# A sparse V keeps its rows' order if the factor then has at most so many cells for each of V's.
_MOST_FILL = 4
# The diagonal of V's inverse may take so many multiplications, and so many cells at a time.
_MOST_WORK, _CELLS = 1 << 35, 1 << 22


@dataclass(frozen=True)
class Autoregression:
    """V[i, j] is rho to the power of the distance between the rows i and j."""

    rho: float | None
    """None until it is estimated. The Factor has the value."""
    timeline: Timeline | None = None
    """None for one series, in the order of the rows."""

    def whiten(self, z: np.ndarray, transposed: bool = False) -> np.ndarray:
        return (self._matrix.T if transposed else self._matrix) @ z

    @property
    def variances(self) -> Any:
        return 1.0

    @property
    def innovations(self) -> np.ndarray:
        """Each row's variance, given the rows before it. Their product is det V."""
        return (1 - self._lagged) * (1 + self._lagged)

    def precisions(self) -> np.ndarray:
        """The diagonal of V's inverse."""
        return self._matrix.power(2).sum(axis=0)

    @cached_property
    def _lagged(self) -> np.ndarray:
        """Each row's correlation with the one before it in time; 0 at the start of a series."""
        assert self.rho is not None
        assert self.timeline is not None
        lagged = np.zeros(len(self.timeline.steps))
        lagged[self.timeline.order[1:]] = self.rho ** self.timeline.distances()
        return lagged

    @cached_property
    def _matrix(self) -> sparse.csr_array:
        """W: each row less its correlation times the row before it, over the root of the rest."""
        assert self.timeline is not None
        order = self.timeline.order
        scale = self.innovations**-0.5
        cells = np.r_[scale[order], -(self._lagged * scale)[order[1:]]]
        rows = np.r_[order, order[1:]]
        columns = np.r_[order, order[:-1]]
        return sparse.csr_array((cells, (rows, columns)))


@dataclass(frozen=True)
class Covariance:
    """V as its diagonal and its correlations, which are dense or the three arrays of a CSC."""

    variances: np.ndarray
    correlations: np.ndarray | tuple[np.ndarray, np.ndarray, np.ndarray]

    def whiten(self, z: np.ndarray, transposed: bool = False) -> np.ndarray:
        """For z of two axes."""
        from scipy.linalg import solve_triangular

        lower, pivots, place = self._factors
        first, last = np.sqrt([self.variances, pivots])[:: -1 if transposed else 1, :, None]
        z, matrix = z / first, lower.T if transposed else lower
        options = {"lower": not transposed, "unit_diagonal": True}
        if place is None:
            return solve_triangular(matrix, z, check_finite=False, **options) / last
        from scipy.sparse.linalg import spsolve_triangular

        return spsolve_triangular(matrix.tocsr(), z[np.argsort(place)], **options)[place] / last

    @property
    def innovations(self) -> np.ndarray:
        return self._factors[1] * self.variances

    def precisions(self) -> np.ndarray:
        """The diagonal of V's inverse."""
        lower, pivots, place = self._factors
        if place is not None:
            return self._sparse_precisions(lower, place)
        from scipy.linalg.lapack import dtrtri

        check_memory(3 * lower.nbytes, "The inverse of covariance", "Use the residuals.")
        # The transpose is in LAPACK's order, so only the inverse takes memory.
        inverse = dtrtri(lower.T, lower=False, unitdiag=True)[0]
        return np.einsum("ji,ji,i->j", inverse, inverse, 1 / pivots) / self.variances

    def _sparse_precisions(self, lower: Any, place: np.ndarray) -> np.ndarray:
        """Rows that V does not connect share a column of the identity, so blocks cost little."""
        from scipy.sparse.csgraph import connected_components

        n = len(self.variances)
        block = connected_components(lower, directed=False)[1][place]
        order = np.argsort(block, kind="stable")
        column = np.arange(n)
        column[order] = np.arange(n) - np.searchsorted(block[order], block[order])
        if (column.max() + 1) * lower.nnz > _MOST_WORK:
            raise InputError(
                "Leverages need the diagonal of the inverse of covariance, which takes too "
                f"long where {column.max() + 1:,} rows are connected. Use the residuals."
            )
        found, step, count = np.empty(n), max(_CELLS // n, 1), int(column.max()) + 1
        for start in range(0, count, step):
            probes = column[:, None] == np.arange(start, min(start + step, count))
            found[probes.any(axis=1)] = self.whiten(self.whiten(probes), True)[probes]
        return found

    @cached_property
    def _factors(self) -> tuple[Any, np.ndarray, np.ndarray | None]:
        """L and D of the correlations' L D L', and for a sparse L each row's place in it."""
        try:
            if isinstance(self.correlations, np.ndarray):
                lower = np.linalg.cholesky(self.correlations)
                pivots, place = lower.diagonal() ** 2, None
                lower /= lower.diagonal().copy()
            else:
                lower, pivots, place = self._sparse_factors()
        except (np.linalg.LinAlgError, RuntimeError):
            pivots = np.zeros(1)
        if not pivots.min() > MATRIX_NOISE:
            raise InputError(
                "covariance is not positive definite: it gives some combination of the rows a "
                "variance of 0 or less. Check it, or leave out rows that the others determine."
            )
        return lower, pivots, place

    def _sparse_factors(self) -> tuple[Any, np.ndarray, np.ndarray]:
        """SciPy has no sparse Cholesky, but an LU that pivots on the diagonal is one."""
        from scipy.sparse.linalg import splu

        n = len(self.variances)
        matrix = sparse.csc_array(self.correlations, shape=(n, n))
        band = np.arange(n) - np.minimum.reduceat(matrix.indices, matrix.indptr[:-1])
        order = "NATURAL" if band.sum() <= _MOST_FILL * matrix.nnz else "MMD_AT_PLUS_A"
        lu = splu(matrix, order, diag_pivot_thresh=0.0, options={"SymmetricMode": True})
        return lu.L, lu.U.diagonal()[lu.perm_c] * (lu.perm_r == lu.perm_c), lu.perm_c
