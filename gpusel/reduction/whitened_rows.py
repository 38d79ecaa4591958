"""What both kinds of correlated errors share: rows [1, x, y] on the host, and their Factor."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gpusel.backend import NUMPY, Backend, lengths
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.rows import Block
from gpusel.reduction.blocks import reduce_block, reflect_constant
from gpusel.reduction.factor import Factor
from gpusel.reduction.slabs import near_means


class Root(NamedTuple):
    """Rows with the same cross-product as some others, once `residual` is added to y'y."""

    rows: np.ndarray
    """(rows, columns): the constant, if there is an intercept, then x, then y."""
    residual: np.ndarray | float = 0.0
    """(responses,)"""

    @staticmethod
    def stacked(roots: Iterable["Root"]) -> "Root":
        """The root of the sum of their cross-products."""
        rows, residuals = zip(*roots, strict=True)
        return Root(np.concatenate(rows), sum(residuals))

    def compressed(self, y_start: int) -> "Root":
        """An equivalent Root of at most `y_start` rows. The responses start at that column."""
        x = self.rows[:, :y_start]
        y = self.rows[:, y_start:]
        used = np.flatnonzero(x.any(axis=0))  # a column of zeros would rule out the Gram matrix
        factor = reduce_block(Block(x[:, used], y), False, NUMPY)
        rows = np.zeros((len(factor.root), self.rows.shape[1]))
        rows[:, used] = factor.root
        rows[:, y_start:] = factor.qty
        return Root(rows, self.residual + factor.residual)


def first_response(design: Design) -> int:
    """The column of a Root at which the responses start."""
    return int(design.intercept) + len(design.terms.column_names)


def counted_rows(backend: Backend, block: Block) -> tuple[Block, slice | np.ndarray]:
    """A block's rows of positive weight, on the host, with any offset taken from the response.

    The second result picks those rows from the block: a mask, or a slice of all.
    """
    x = backend.to_host(block.x)
    y = backend.to_host(block.target)
    weights = None if block.weights is None else backend.to_host(block.weights)
    if weights is None or weights.all():
        return Block(x, y, weights), slice(None)
    counts = weights > 0
    return Block(x[counts], y[counts], weights[counts]), counts


def origin_of(block: Block, intercept: bool) -> np.ndarray:
    """(p + responses,): a point near the means of x and y."""
    means = [near_means(np, values, block.weights, intercept) for values in (block.x, block.y)]
    return np.concatenate(means)


def weighted_rows(
    block: Block, index: slice | np.ndarray, origin: np.ndarray, intercept: bool
) -> np.ndarray:
    """Some of a block's rows, as √weight · [1, x - origin, y - origin]."""
    x = block.x[index]
    x_start = int(intercept)
    rows = np.hstack([np.ones((len(x), x_start)), x, block.y[index]])
    rows[:, x_start:] -= origin
    if block.weights is None:
        return rows
    return rows * np.sqrt(block.weights[index, None])


def is_weighted(block: Block) -> bool:
    """Whether any of a block's rows has a weight other than 1."""
    return block.weights is not None and bool((block.weights != 1).any())


def sum_log_weights(block: Block) -> float:
    """The sum of the logarithms of a block's weights, which must be positive; 0 without any."""
    return 0.0 if block.weights is None else float(np.log(block.weights).sum())


def whitened_factor(
    design: Design,
    root: Root,
    origin: np.ndarray,
    n: int,
    log_precision: float,
    correlation: float | str,
) -> Factor:
    """The Factor of n rows, from a root of their whitened cross-product about `origin`.

    `log_precision` is -ln det V, where V is the errors' covariance, with the weights in it.

    `correlation` only records the kind of errors, as `Factor.correlation`.
    """
    x_start = int(design.intercept)
    y_start = first_response(design)
    rows, residual = root.compressed(y_start)
    if len(rows) > n:  # of wide data, a root may have more rows than its rank
        # Keep the n leading directions. What the responses have in the others joins the residual.
        length = lengths(np, rows)
        basis, _, _ = np.linalg.svd(rows / np.where(length > 0, length, 1.0), full_matrices=False)
        left_out = basis[:, n:].T @ rows[:, y_start:]
        residual = residual + (left_out * left_out).sum(axis=0)
        rows = basis[:, :n].T @ rows
    sum_weights = float(n)
    centre = np.zeros(len(origin))
    if design.intercept:  # projecting the whitened constant out takes the place of centring
        reflect_constant(NUMPY, rows)
        # The first row is now the constant's length times [1, the means less the origin].
        sum_weights = rows[0, 0] ** 2
        centre = rows[0, 1:] / rows[0, 0]
    return Factor(
        rows[x_start:, x_start:y_start],
        rows[x_start:, y_start:],
        residual,
        np.int64(n),
        sum_weights,
        log_precision,
        origin,
        centre,
        design.intercept,
        correlation=correlation,
    )
