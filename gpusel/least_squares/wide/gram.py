"""The few rows of the Gram matrix that a search keeps coming back to, and fits made from them."""

from typing import NamedTuple

import numpy as np

from gpusel.least_squares.wide.problem import WideProblem
from gpusel.rounding import EPS

_PASS_PRODUCTS = 2e9  # no pass over the data multiplies more, so that the clock is watched
_PASS_CELLS = 1 << 21
_FEW_OF_ALL = 6  # gathering a column costs about as much as passing over this many
_ROWS_PER_PASS = 6  # a pass for one vector waits for memory, and takes as long as this many rows


class GramRows:
    """A cache of the Gram matrix's rows, shared by all threads.

    It holds at most about as many numbers as the data do.
    """

    def __init__(self, problem: WideProblem) -> None:
        self.problem = problem
        self.known: dict[int, np.ndarray] = {}
        root = problem.factor.root
        self.height = len(root)
        # However large the data, a pass may compute 4 rows.
        self.batch = max(int(min(_PASS_PRODUCTS / root.size, _PASS_CELLS / root.shape[1])), 4)
        """How many rows one pass may compute."""
        self.credit = 0
        """How many new rows `residual_products` may compute. Rows pay only if they are used again,
        so they may cost no more than its passes over the data have."""
        self.cross = problem.cross
        # A sum rounds once for each row. The 16 is a safety margin for the other steps.
        self.rounding = EPS * (self.height + 16)
        """The most error in a product of two standard columns."""

    def rows(self, columns: np.ndarray, likely: np.ndarray | None = None) -> list[np.ndarray]:
        """The Gram matrix's rows for these columns, computed if they are not yet known.

        If that takes a pass over the data, it brings some that are `likely` to be wanted too.
        """
        known = self.known
        wanted = columns.tolist()
        missing = [column for column in wanted if column not in known]
        if missing:
            if len(known) > self.height:  # start afresh; other threads may keep the old cache
                known = self.known = {column: known[column] for column in wanted if column in known}
            spare = [] if likely is None else likely[: max(self.batch - len(missing), 0)].tolist()
            missing += [column for column in spare if column not in known]
            rows = self.problem.products(self.problem.columns(np.array(missing)))
            known.update(zip(missing, rows, strict=True))
        return [known[column] for column in wanted]

    def residual_products(
        self, columns: np.ndarray, beta: np.ndarray, wanted: np.ndarray
    ) -> np.ndarray:
        """The `wanted` entries of X'(y - Xβ), where `beta` has the coefficients of `columns`.

        They come by the cheapest of three ways.
        """
        from scipy.linalg.blas import daxpy

        problem = self.problem
        columns = columns[beta != 0]
        beta = beta[beta != 0]
        missing = sum(column not in self.known for column in columns.tolist())

        # From the wanted columns alone, if they are few.
        if missing and _FEW_OF_ALL * len(wanted) < len(self.cross):
            residual = problem.response - beta @ problem.columns(columns)
            return problem.columns(wanted) @ residual
        # By a pass over the data, if the rows of the Gram matrix would cost too much.
        # That is so if they would fill over half of the cache. Each pass earns credit for new rows,
        # up to two passes' worth.
        if 2 * len(columns) > self.height or missing > self.credit:
            self.credit = min(self.credit + _ROWS_PER_PASS, 2 * self.batch)
            residual = problem.response - beta @ problem.columns(columns)
            return problem.products(residual)[wanted]
        # From those rows.
        # The first new row is free, since it takes the pass that was saved.
        self.credit -= max(missing - 1, 0)
        products = self.cross.copy()
        for row, coefficient in zip(self.rows(columns), beta.tolist(), strict=True):
            # This is products -= coefficient × row, without a temporary array.
            products = daxpy(row, products, a=-coefficient)
        return products[wanted]

    def margin(self, size: int) -> float:
        """The most error in the RSS of a model of this size, if it comes from the Gram matrix.

        The error grows with Σβ², which the penalty keeps below 1 / k.
        """
        # The 4 is a safety factor.
        return 4 * (self.rounding + size * EPS) * (1 + size / self.problem.scale.k)

    def no_fit(self) -> "Projection":
        """The Projection of the model of no terms."""
        # Nothing is projected out yet, so each standard column has its squared length 1, plus the
        # penalty. The RSS is 1 too.
        left = np.full(len(self.cross), 1 + self.problem.scale.k)
        return Projection(np.zeros((0, len(left))), self.cross, left, 1.0)

    def extend(
        self, fit: "Projection", columns: np.ndarray, likely: np.ndarray | None = None
    ) -> "Projection":
        """The Projection of `fit` with these columns added, by a block step of Cholesky's method.

        `likely` lists columns whose rows of the Gram matrix are worth fetching in the same pass.
        """
        rows = np.array(self.rows(columns, likely)).reshape(len(columns), len(self.cross))
        # Project the current fit out of the new columns' rows of the Gram matrix.
        if len(fit.along):
            rows -= fit.along[:, columns].T @ fit.along
        own = rows[:, columns] + self.problem.scale.k * np.eye(len(columns))
        # `whiten` makes the new columns orthonormal. Every column's coordinates `along` those
        # directions, and the response's effects, then follow.
        whiten = np.linalg.inv(np.linalg.cholesky(own))
        along = whiten @ rows
        effects = whiten @ fit.cross[columns]
        return Projection(
            np.concatenate([fit.along, along]),
            fit.cross - effects @ along,
            # The penalty keeps at least k of every squared length, whatever rounding says.
            np.maximum(fit.left - np.einsum("ij,ij->j", along, along), self.problem.scale.k),
            fit.rss - effects @ effects,
        )


class Projection(NamedTuple):
    """A penalised fit, as the columns outside it see it. Its own columns' entries mean nothing."""

    along: np.ndarray
    """(size, columns): their coordinates in an orthonormal basis of the fit."""
    cross: np.ndarray
    """Their products with the residual."""
    left: np.ndarray
    """The squared lengths that the fit leaves of them, with the penalty."""
    rss: float


def largest(values: np.ndarray, count: int) -> np.ndarray:
    """The places of this many of the largest values, from the largest down."""
    some = np.arange(len(values))
    if count < len(values):
        # Only the values that reach the count-th largest need to be sorted.
        some = np.flatnonzero(values >= np.partition(values, -count)[-count])
    return some[np.argsort(-values[some], kind="stable")[:count]]
