"""The rows in terms of a Spectrum's components, as leave-one-out errors need them."""

from collections.abc import Iterator
from typing import NamedTuple

from gpusel.backend import Array
from gpusel.inputs.design.rows import Block
from gpusel.pieces import cut
from gpusel.reduction.blocks import reduce_block
from gpusel.shrinkage.spectrum import Spectrum

PRODUCT_WIDTH = 32
"""A matrix product with these rows takes several values of k at once, until it is this wide."""
_FEWEST_ROWS = 256


class CanonicalRows(NamedTuple):
    """Some weighted rows. With g = k / (l + k), a row's leave-one-out error is

        (residual + Σ basis · score · g) / (slack + Σ basis² · g)

    where the sums are over the components. Nothing cancels in that.
    """

    basis: Array
    """(r, rows): the rows' cells in the left singular vectors of the scaled columns."""
    squares: Array
    """(r, rows): the squares of those."""
    residual: Array
    """(m, rows): the residuals of least squares."""
    slack: Array
    """(rows,): 1 - leverage. Exactly 0 for a row that is fitted whatever its response is."""


def canonical_rows(spectrum: Spectrum, block: Block) -> Iterator[CanonicalRows]:
    """A block's rows as `CanonicalRows`, a few at a time so that memory stays bounded.

    A row's cells in the left singular vectors are its centred and scaled predictors, times the
    eigenvectors, over the singular values. Each row is then multiplied by the root of its weight.
    """
    xp = spectrum.xp
    factor = spectrum.factor
    rows, p = block.x.shape[-2:]
    included = spectrum.unpenalised
    # The root of wide data has a row for each of the data's, less one for the intercept.
    is_all_rows = rows == factor.root.shape[-2] + int(factor.intercept)
    if is_all_rows and rows < p and included is None:
        yield _from_basis(spectrum, block, _wide_basis(spectrum, block))
        return

    to_basis = spectrum.directions / xp.sqrt(spectrum.values)[..., None, :]
    if included is not None:
        to_basis = xp.concatenate([to_basis, included.vectors], axis=-1)
    to_basis = (to_basis / spectrum.x_scale[..., None]).swapaxes(-1, -2)
    centre = to_basis @ factor.centre[..., :p, None]
    row_cells = max(p, spectrum.rss.shape[-1], PRODUCT_WIDTH)
    for some in cut(rows, row_cells, factor.backend.block_cells(), _FEWEST_ROWS):
        weights = None if block.weights is None else block.weights[..., some]
        offset = None if block.offset is None else block.offset[..., some]
        piece = Block(block.x[..., some, :], block.y[..., some, :], weights, offset)
        basis = to_basis @ (piece.x - factor.origin[..., None, :p]).swapaxes(-1, -2)
        basis -= centre
        if weights is not None:
            basis *= xp.sqrt(weights)[..., None, :]
        yield _from_basis(spectrum, piece, basis)


def _wide_basis(spectrum: Spectrum, block: Block) -> Array:
    """(r, rows): the basis of a wide block that holds all the rows, without reading X.

    Its root is M X for some matrix M, which is found by reducing the identity in place of X.

    The left singular vectors are those of the root, so M carries them over to the block's rows.
    With more columns than rows, that is cheaper than a product with X.
    """
    xp = spectrum.xp
    factor = spectrum.factor
    rows = block.x.shape[-2]
    identity = xp.broadcast_to(xp.eye(rows), (*block.x.shape[:-1], rows))
    # A Block needs a response. Any one will do, since only the root is used.
    probe = Block(identity, block.y[..., :1], block.weights)
    mixture = reduce_block(probe, factor.intercept, factor.backend).root
    if block.weights is not None:  # M has weighted the rows, but is to act on weighted ones
        root_weights = xp.sqrt(xp.where(block.weights > 0, block.weights, xp.inf))
        mixture = mixture / root_weights[..., None, :]
    live_left = spectrum.left * spectrum.live[..., None, :]
    return live_left.swapaxes(-1, -2) @ mixture


def _from_basis(spectrum: Spectrum, block: Block, basis: Array) -> CanonicalRows:
    """Complete a block's `CanonicalRows` with the residuals and the slack that its basis implies.

    `basis` is (r + u, rows): each row's cells in the r components, and then in the orthonormal
    basis of the u included columns, if any. A row's leverage is the sum of their squares, plus the
    intercept's part. A slack that is within rounding of 0 is made exactly 0.
    """
    xp = spectrum.xp
    factor = spectrum.factor
    weights = xp.ones(block.x.shape[:-1]) if block.weights is None else block.weights
    y = _scaled_responses(spectrum, block, weights)

    squares = basis * basis
    slack = 1.0 - squares.sum(axis=-2)
    if factor.intercept:
        slack -= weights / factor.sum_weights[..., None]
    included = spectrum.unpenalised
    if included is not None:
        r = spectrum.values.shape[-1]
        y -= included.scores @ basis[..., r:, :]
        basis = basis[..., :r, :]
        squares = squares[..., :r, :]

    noise = spectrum.leverage_error[..., None]
    has_slack = (slack > noise) & (spectrum.residual_df > 0)[..., None]
    # A row of weight 0 has no leverage, so it keeps its slack of 1, and its error is 0.
    has_slack |= weights == 0
    has_residual = has_slack[..., None, :] & (spectrum.rss > 0)[..., None]
    residual = y - spectrum.scores @ basis
    residual *= has_residual  # exactly 0 in the others, where rounding would be magnified
    slack = xp.where(has_slack, slack, 0.0)
    if included is not None:
        # A row that the included columns fit by themselves, such as a level's only one, has the
        # error 0/0 at every k. It says nothing about k, and a slack of 1 leaves it out.
        is_fitted_by_included = ~has_slack & (squares.sum(axis=-2) <= noise)
        slack = xp.where(is_fitted_by_included, 1.0, slack)
    return CanonicalRows(basis, squares, residual, slack)


def _scaled_responses(spectrum: Spectrum, block: Block, weights: Array) -> Array:
    """(m, rows): the Spectrum's responses, centred, weighted and on its scale."""
    factor = spectrum.factor
    responses = spectrum.responses
    origin = factor.origin[..., factor.p :][..., responses, None]
    centre = factor.centre[..., factor.p :][..., responses, None]
    target = block._replace(y=block.y[..., responses]).target
    y = target.swapaxes(-1, -2) - origin - centre
    y *= spectrum.xp.sqrt(weights)[..., None, :] / spectrum.y_scale[..., None]
    return y
