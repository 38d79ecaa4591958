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
from gpusel.pieces import cut
from gpusel.rounding import MATRIX_NOISE

# A sparse V keeps its rows' order if the factor then has at most so many cells for each of V's.
_MOST_FILL = 4
# The diagonal of V's inverse may take so many multiplications, and so many cells at a time.
_MOST_WORK = 1 << 35
_CELLS = 1 << 22


@dataclass(frozen=True)
class Autoregression:
    """V[i, j] is rho to the power of the distance between the rows i and j."""

    rho: float | None
    """None until it is estimated. The Factor has the value."""
    timeline: Timeline | None = None
    """None for one series, in the order of the rows."""

    def whiten(self, z: np.ndarray, transposed: bool = False) -> np.ndarray:
        """W z, or if `transposed` W'z, for z of the shape (rows, columns)."""
        return (self._matrix.T if transposed else self._matrix) @ z

    @property
    def variances(self) -> float:
        """The diagonal of V, which is the same in every row."""
        return 1.0

    @property
    def innovations(self) -> np.ndarray:
        """Each row's variance, given the rows before it. Their product is det V."""
        # 1 - r², in a form that keeps its digits when r is near 1.
        return (1 - self._lagged) * (1 + self._lagged)

    def precisions(self) -> np.ndarray:
        """The diagonal of V's inverse."""
        # The inverse is W'W, whose diagonal has the sums of squares of W's columns.
        return self._matrix.power(2).sum(axis=0)

    @cached_property
    def _lagged(self) -> np.ndarray:
        """Each row's correlation with the one before it in time; 0 at the start of a series."""
        assert self.rho is not None
        assert self.timeline is not None
        lagged = np.zeros(len(self.timeline.steps))
        # Between two series the distance is infinite, which makes the power 0.
        lagged[self.timeline.order[1:]] = self.rho ** self.timeline.distances()
        return lagged

    @cached_property
    def _matrix(self) -> sparse.csr_array:
        """The sparse W, whose row i gives (z[i] - r z[before]) / √(1 - r²).

        `before` is the row that comes before i in time, and r is their correlation.
        """
        assert self.timeline is not None
        order = self.timeline.order
        scale = self.innovations**-0.5
        # First the diagonal, and then each later row's cell in the column of the row before it.
        cells = np.r_[scale[order], -(self._lagged * scale)[order[1:]]]
        rows = np.r_[order, order[1:]]
        columns = np.r_[order, order[:-1]]
        return sparse.csr_array((cells, (rows, columns)))


@dataclass(frozen=True)
class GivenCovariance:
    """A V that the user gave, as its diagonal and its matrix of correlations.

    That matrix is dense, or the three arrays of SciPy's compressed sparse columns.
    """

    variances: np.ndarray
    correlations: np.ndarray | tuple[np.ndarray, np.ndarray, np.ndarray]

    def whiten(self, z: np.ndarray, transposed: bool = False) -> np.ndarray:
        """W z, or if `transposed` W'z, for z of the shape (rows, columns).

        With the correlations as L D L', W is D^-½ L⁻¹ diag(V)^-½.
        """
        from scipy.linalg import solve_triangular

        lower, pivots, place = self._factors
        deviations = np.sqrt(self.variances)[:, None]
        pivot_roots = np.sqrt(pivots)[:, None]
        scaled = z / (pivot_roots if transposed else deviations)
        triangle = lower.T if transposed else lower
        options = {"lower": not transposed, "unit_diagonal": True}
        if place is None:
            solved = solve_triangular(triangle, scaled, check_finite=False, **options)
        else:
            from scipy.sparse.linalg import spsolve_triangular

            # A sparse L has row i at place[i], so go to its order and back.
            reordered = scaled[np.argsort(place)]
            solved = spsolve_triangular(triangle.tocsr(), reordered, **options)[place]
        return solved / (deviations if transposed else pivot_roots)

    @property
    def innovations(self) -> np.ndarray:
        """Each row's variance, given the rows before it. Their product is det V."""
        _, pivots, _ = self._factors
        return pivots * self.variances

    def precisions(self) -> np.ndarray:
        """The diagonal of V's inverse."""
        lower, pivots, place = self._factors
        if place is not None:
            return self._sparse_precisions(lower, place)
        from scipy.linalg.lapack import dtrtri

        # Allow for three matrices of L's size.
        check_memory(3 * lower.nbytes, "The inverse of covariance", "Use the residuals.")
        # The transpose is in LAPACK's order, so only the inverse takes memory.
        inverse = dtrtri(lower.T, lower=False, unitdiag=True)[0]
        # `inverse` is L⁻¹ transposed. This is the diagonal of L⁻ᵀ D⁻¹ L⁻¹, in V's units.
        return np.einsum("ji,ji,i->j", inverse, inverse, 1 / pivots) / self.variances

    def _sparse_precisions(self, lower: sparse.csc_array, place: np.ndarray) -> np.ndarray:
        """The diagonal of V's inverse, from W'W times columns of zeros and ones, called probes.

        `lower` is the sparse L of `_factors`, and `place` has each row's position in it.

        The inverse is 0 between blocks of rows that V does not connect. So one probe serves a row
        of every block, and it takes only as many probes as the largest block has rows.
        """
        from scipy.sparse.csgraph import connected_components

        n = len(self.variances)
        _, block_by_place = connected_components(lower, directed=False)
        block = block_by_place[place]
        # A row's probe is its number within its block.
        order = np.argsort(block, kind="stable")
        block_start = np.searchsorted(block[order], block[order])
        probe_of_row = np.arange(n)
        probe_of_row[order] = np.arange(n) - block_start
        n_probes = int(probe_of_row.max()) + 1
        if n_probes * lower.nnz > _MOST_WORK:
            raise InputError(
                "Leverages need the diagonal of the inverse of covariance, which takes too "
                f"long where {n_probes:,} rows are connected. Use the residuals."
            )
        diagonal = np.empty(n)
        for piece in cut(n_probes, n, _CELLS):
            probes = probe_of_row[:, None] == np.arange(piece.start, piece.stop)
            products = self.whiten(self.whiten(probes), transposed=True)
            diagonal[probes.any(axis=1)] = products[probes]
        return diagonal

    @cached_property
    def _factors(self) -> tuple[Any, np.ndarray, np.ndarray | None]:
        """The factorisation L D L' of the correlations, as (lower, pivots, place).

        `lower` is L, with ones on its diagonal, and `pivots` is D's diagonal in the rows' own
        order. A sparse L may have the rows in another order, and `place` has each row's position
        there. For a dense L it is None. A matrix that is not positive definite is refused.
        """
        try:
            if isinstance(self.correlations, np.ndarray):
                # Cholesky's factor is L √D, so its diagonal gives D, and dividing by that gives L.
                lower = np.linalg.cholesky(self.correlations)
                pivots = lower.diagonal() ** 2
                place = None
                lower /= lower.diagonal().copy()
            else:
                lower, pivots, place = self._sparse_factors()
        except (np.linalg.LinAlgError, RuntimeError):
            pivots = np.zeros(1)  # which is refused below
        if not pivots.min() > MATRIX_NOISE:
            raise InputError(
                "covariance is not positive definite: it gives some combination of the rows a "
                "variance of 0 or less. Check it, or leave out rows that the others determine."
            )
        return lower, pivots, place

    def _sparse_factors(self) -> tuple[Any, np.ndarray, np.ndarray]:
        """`_factors` for a sparse V. SciPy lacks a sparse Cholesky, but a symmetric LU is one."""
        from scipy.sparse.linalg import splu

        n = len(self.variances)
        matrix = sparse.csc_array(self.correlations, shape=(n, n))
        # In the rows' own order, L can fill in only between a row's first cell and the diagonal.
        first_cell = np.minimum.reduceat(matrix.indices, matrix.indptr[:-1])
        most_fill = (np.arange(n) - first_cell).sum()
        # If that is too much, SuperLU reorders the rows by minimum degree, to keep L sparse.
        order = "NATURAL" if most_fill <= _MOST_FILL * matrix.nnz else "MMD_AT_PLUS_A"
        # A threshold of 0 keeps each pivot on the diagonal, unless it is 0.
        lu = splu(matrix, order, diag_pivot_thresh=0.0, options={"SymmetricMode": True})
        # A pivot off the diagonal means that V is not positive definite, which a 0 reports.
        pivots = np.where(lu.perm_r == lu.perm_c, lu.U.diagonal()[lu.perm_c], 0.0)
        return lu.L, pivots, lu.perm_c
