"""The exact leave-one-out error of every k, at the full data's scales."""

import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from gpusel.backend import Array
from gpusel.inputs.design.rows import Block, Rows
from gpusel.reduction.blocks import reduce_block
from gpusel.shrinkage.minimum import Panels, global_minimum
from gpusel.shrinkage.path import Path, combine
from gpusel.shrinkage.spectrum import Spectrum

_PANEL_WIDTH = 3.0
# Until a pass shows otherwise, no row is taken to have a leverage above a half.
_USUAL_SLACK = 0.5
# A matrix product takes several values of k at once, until it has this many columns.
_COLUMNS = 32


class _Slab(NamedTuple):
    """Some weighted rows in canonical form.

    With g = k / (l + k), a row's leave-one-out error is
    (residual + Σ basis·score·g) / (slack + Σ basis²·g), in which nothing cancels.
    """

    basis: Array
    """(r, rows)"""
    squares: Array
    residual: Array
    """(m, rows): of least squares."""
    slack: Array
    """(rows,): 1 - leverage. Exactly 0 for a row that is fitted whatever its response is."""


_Sum = Callable[[_Slab], Array]


class LeaveOneOut:
    """For the rows of a design, or for the Block of a stack of problems."""

    def __init__(self, spectrum: Spectrum, rows: Rows | Block) -> None:
        self.spectrum, self.rows = spectrum, rows
        self.held: list[_Slab] | None = None
        """Small or wide data is put in canonical form once."""
        n, p, m = int(spectrum.factor.n.max()), spectrum.factor.p, spectrum.rss.shape[-1]
        if isinstance(rows, Block):
            self.held = _hold(spectrum, rows)
        elif n <= 2 * p or n * (p + m) <= 1 << 16:  # tall, large data is never copied
            self.held = rows.map_reduce(partial(_hold, spectrum), operator.add)

    def press(self, k: Array) -> Array:
        """(K, m): the sum of squared errors, for k as in `Path`."""
        return self._pass(partial(_sum_slab, k, None, self.spectrum))[0]

    def best(self) -> Array:
        """(m,): the k with the least error."""
        xp = self.spectrum.xp
        slack = xp.full(self.spectrum.unit.shape, _USUAL_SLACK)
        for slab in self.held or ():
            slack = xp.minimum(slack, _least_slack(self.spectrum, slab))
        panels, slope, found = self._slopes(slack)
        if bool((found < slack).any()):
            panels, slope, _ = self._slopes(found)
        return global_minimum(panels, slope, self.press)

    def _slopes(self, slack: Array) -> tuple[Panels, Array, Array]:
        """Leaving a row out can shrink the least eigenvalue by a factor of its slack."""
        spectrum, values = self.spectrum, self.spectrum.values
        panels = Panels(
            spectrum.factor.backend, values[..., -1] * slack, values[..., 0], _PANEL_WIDTH
        )
        shifts = (0.0 * slack, values[..., -1])
        rates = [panels.rates(values, shift) for shift in shifts]
        return panels, *self._pass(partial(_sum_slab, panels.k, rates, spectrum))

    def _pass(self, function: _Sum) -> tuple[Array, Array]:
        """The total of a function over the slabs, and the least slack that is not 0."""
        if self.held is not None:
            return _total(self.spectrum, function, iter(self.held))
        assert not isinstance(self.rows, Block)
        return self.rows.map_reduce(partial(_total_of_block, self.spectrum, function), _merge)


def _hold(spectrum: Spectrum, block: Block) -> list[_Slab]:
    return list(_slabs(spectrum, block))


def _total_of_block(spectrum: Spectrum, function: _Sum, block: Block) -> tuple[Array, Array]:
    return _total(spectrum, function, _slabs(spectrum, block))


def _total(spectrum: Spectrum, function: _Sum, slabs: Iterator[_Slab]) -> tuple[Array, Array]:
    total = (0.0, spectrum.xp.ones_like(spectrum.unit))
    for slab in slabs:
        total = _merge(total, (function(slab), _least_slack(spectrum, slab)))
    return total


def _merge(one: tuple[Array, Array], other: tuple[Array, Array]) -> tuple[Array, Array]:
    lower = one[1] < other[1]
    return one[0] + other[0], one[1] * lower + other[1] * ~lower


def _least_slack(spectrum: Spectrum, slab: _Slab) -> Array:
    return spectrum.xp.where(slab.slack > 0, slab.slack, 1.0).min(axis=-1)


def _slabs(spectrum: Spectrum, block: Block) -> Iterator[_Slab]:
    xp, factor = spectrum.xp, spectrum.factor
    rows, p = block.x.shape[-2:]
    free = spectrum.unpenalised
    if rows == factor.root.shape[-2] + int(factor.intercept) and rows < p and free is None:
        yield _slab(spectrum, block, _wide_basis(spectrum, block))
        return
    rotation = spectrum.directions / xp.sqrt(spectrum.values)[..., None, :]
    if free is not None:
        rotation = xp.concatenate([rotation, free.vectors], axis=-1)
    rotation = (rotation / spectrum.x_scale[..., None]).swapaxes(-1, -2)
    centre = rotation @ factor.centre[..., :p, None]
    height = max(256, factor.backend.block_cells() // max(p, spectrum.rss.shape[-1], _COLUMNS))
    for start in range(0, rows, height):
        part = slice(start, start + height)
        vectors = (None if whole is None else whole[..., part] for whole in block[2:])
        piece = Block(block.x[..., part, :], block.y[..., part, :], *vectors)
        basis = rotation @ (piece.x - factor.origin[..., None, :p]).swapaxes(-1, -2)
        basis -= centre
        if piece.weights is not None:
            basis *= xp.sqrt(piece.weights)[..., None, :]
        yield _slab(spectrum, piece, basis)


def _wide_basis(spectrum: Spectrum, block: Block) -> Array:
    """One wide block's root is M X, where reducing I gives M. So no column of X need be read."""
    xp, factor, rows = spectrum.xp, spectrum.factor, block.x.shape[-2]
    identity = xp.broadcast_to(xp.eye(rows), (*block.x.shape[:-1], rows))
    probe = Block(identity, block.y[..., :1], block.weights)
    mixture = reduce_block(probe, factor.intercept, factor.backend).root
    if block.weights is not None:
        roots = xp.sqrt(xp.where(block.weights > 0, block.weights, xp.inf))
        mixture = mixture / roots[..., None, :]
    return (spectrum.left * spectrum.live[..., None, :]).swapaxes(-1, -2) @ mixture


def _slab(spectrum: Spectrum, block: Block, basis: Array) -> _Slab:
    """In `basis`, that of any unpenalised columns comes after the components."""
    xp, factor, mine = spectrum.xp, spectrum.factor, spectrum.responses
    weights = xp.ones(block.x.shape[:-1]) if block.weights is None else block.weights
    origin, centre = (
        part[..., factor.p :][..., mine, None] for part in (factor.origin, factor.centre)
    )
    y = block._replace(y=block.y[..., mine]).target.swapaxes(-1, -2) - origin - centre
    y *= xp.sqrt(weights)[..., None, :] / spectrum.y_scale[..., None]

    squares = basis * basis
    slack = 1.0 - squares.sum(axis=-2)
    if (free := spectrum.unpenalised) is not None:
        r = spectrum.values.shape[-1]
        y -= free.scores @ basis[..., r:, :]
        basis, squares = basis[..., :r, :], squares[..., :r, :]
    if factor.intercept:
        slack -= weights / factor.sum_weights[..., None]
    noise = spectrum.leverage_error[..., None]
    loose = ((slack > noise) & (spectrum.residual_df > 0)[..., None]) | (weights == 0)
    has_residual = loose[..., None, :] & (spectrum.rss > 0)[..., None]
    residual = (y - spectrum.scores @ basis) * has_residual
    slack = xp.where(loose, slack, 0.0)
    if free is not None:
        # A row that the included columns fit by themselves, such as a level's only one, has the
        # error 0/0 at every k. It says nothing about k, and a slack of 1 leaves it out.
        slack = xp.where(~loose & (squares.sum(axis=-2) <= noise), 1.0, slack)
    return _Slab(basis, squares, residual, slack)


def _sum_slab(k: Array, rates: list[Array] | None, spectrum: Spectrum, slab: _Slab) -> Array:
    """The squared errors of a slab or, given the rates of `Panels`, their slopes.

    Rows without slack are 0/0 at k = 0, so they are summed apart, with the shift of `Path`.
    """
    xp, path = spectrum.xp, Path(spectrum, k)
    total = 0.0
    for group, shift in enumerate([None, spectrum.values[..., -1]]):
        member = (slab.slack == 0) if group else (slab.slack > 0)
        if bool(member.any()):
            only = slab._replace(slack=xp.where(member, slab.slack, xp.inf))
            total = total + _sum_rows(spectrum, only, path.lost(shift), rates and rates[group])
    return total


def _sum_rows(spectrum: Spectrum, slab: _Slab, lost: Array, rate: Array | None) -> Array:
    xp, scores = spectrum.xp, spectrum.scores[..., None, :, :]
    cells = spectrum.factor.backend.block_cells()
    at_once = max(1, cells // slab.residual.size, _COLUMNS // scores.shape[-2])
    sums = []
    for start in range(0, lost.shape[-3], at_once):
        some = (..., slice(start, start + at_once), slice(None), slice(None))
        inverse = 1.0 / (combine(lost[some], slab.squares) + slab.slack[..., None, None, :])
        error = combine(lost[some] * scores, slab.basis)
        error += slab.residual[..., None, :, :]
        error *= inverse
        other = error
        if rate is not None:
            other = combine(rate[some] * scores, slab.basis)
            other -= error * combine(rate[some], slab.squares)
            other *= inverse
        sums.append(xp.einsum("...i,...i->...", error, other))
    return xp.concatenate(sums, axis=-2)
