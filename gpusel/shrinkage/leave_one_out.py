"""The exact leave-one-out error of every k, at the full data's scales."""

import operator
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from gpusel.backend import Array, Backend
from gpusel.inputs.design.rows import Block, Rows
from gpusel.pieces import cut
from gpusel.shrinkage.canonical_rows import PRODUCT_WIDTH, CanonicalRows, canonical_rows
from gpusel.shrinkage.minimum import Panels, global_minimum
from gpusel.shrinkage.path import Path, combine
from gpusel.shrinkage.spectrum import Spectrum

_PANEL_WIDTH = 3.0
# Until a pass shows otherwise, no row is taken to have a leverage above a half.
_USUAL_SLACK = 0.5
_SMALL_DATA = 1 << 16  # cells

_RowSum = Callable[[CanonicalRows], Array]
"""Gives a sum (K, m) over some rows."""


class _Totals(NamedTuple):
    """What a pass learns of some rows."""

    total: Array
    """(K, m): that of a `_RowSum`."""
    least_slack: Array
    """The least that is not 0, for each problem."""


class _Rates(NamedTuple):
    """`Panels.rates`, for the two kinds of row that `_sum_errors` tells apart."""

    with_slack: Array
    without_slack: Array


class LeaveOneOut:
    """For the rows of a design, or for the Block of a stack of problems."""

    def __init__(self, spectrum: Spectrum, rows: Rows | Block) -> None:
        self.spectrum = spectrum
        self.rows = rows
        self.held: list[CanonicalRows] | None = None
        """Small or wide data is put in canonical form once. Tall, large data is never copied."""
        n = int(spectrum.factor.n.max())
        p = spectrum.factor.p
        responses = spectrum.rss.shape[-1]
        if isinstance(rows, Block):
            self.held = _listed(spectrum, rows)
        elif n <= 2 * p or n * (p + responses) <= _SMALL_DATA:
            self.held = rows.map_reduce(partial(_listed, spectrum), operator.add)

    def press(self, k: Array) -> Array:
        """(K, m): the sum of squared errors, for k as in `Path`."""
        return self._pass(partial(_sum_errors, self.spectrum, k, None)).total

    def best(self) -> Array:
        """(m,): the k with the least error."""
        xp = self.spectrum.xp
        slack = xp.full(self.spectrum.unit.shape, _USUAL_SLACK)
        for rows in self.held or ():
            slack = xp.minimum(slack, _least_slack(self.spectrum, rows))
        panels, slopes = self._slopes(slack)
        if bool((slopes.least_slack < slack).any()):  # the panels did not reach down far enough
            panels, slopes = self._slopes(slopes.least_slack)
        return global_minimum(panels, slopes.total, self.press)

    def _slopes(self, least_slack: Array) -> tuple[Panels, _Totals]:
        """Panels that suit rows of this much slack, and the slope of PRESS at their nodes."""
        spectrum = self.spectrum
        values = spectrum.values
        least = values[..., -1]
        # Leaving a row out can shrink the least eigenvalue by a factor of the row's slack.
        panels = Panels(spectrum.factor.backend, least * least_slack, values[..., 0], _PANEL_WIDTH)
        no_shift = spectrum.xp.zeros_like(least)
        rates = _Rates(panels.rates(values, no_shift), panels.rates(values, least))
        return panels, self._pass(partial(_sum_errors, spectrum, panels.k, rates))

    def _pass(self, function: _RowSum) -> _Totals:
        """Sum a function over all the rows."""
        spectrum = self.spectrum
        if self.held is not None:
            return _total(spectrum, function, self.held)
        assert not isinstance(self.rows, Block)
        of_block = partial(_total_of_block, spectrum, function)
        return self.rows.map_reduce(of_block, partial(_merge, spectrum.factor.backend))


def _listed(spectrum: Spectrum, block: Block) -> list[CanonicalRows]:
    return list(canonical_rows(spectrum, block))


def _total_of_block(spectrum: Spectrum, function: _RowSum, block: Block) -> _Totals:
    return _total(spectrum, function, canonical_rows(spectrum, block))


def _total(spectrum: Spectrum, function: _RowSum, pieces: Iterable[CanonicalRows]) -> _Totals:
    totals = _Totals(0.0, spectrum.xp.ones_like(spectrum.unit))
    for rows in pieces:
        own = _Totals(function(rows), _least_slack(spectrum, rows))
        totals = _merge(spectrum.factor.backend, totals, own)
    return totals


def _merge(backend: Backend, one: _Totals, other: _Totals) -> _Totals:
    least_slack = backend.xp.minimum(one.least_slack, other.least_slack)
    return _Totals(one.total + other.total, least_slack)


def _least_slack(spectrum: Spectrum, rows: CanonicalRows) -> Array:
    return spectrum.xp.where(rows.slack > 0, rows.slack, 1.0).min(axis=-1)


def _sum_errors(spectrum: Spectrum, k: Array, rates: _Rates | None, rows: CanonicalRows) -> Array:
    """(K, m): the sum of some rows' squared errors or, given `rates`, half its slope.

    Rows without slack are 0/0 at k = 0, so they are summed apart, with the shift of `Path`.
    """
    path = Path(spectrum, k)
    with_slack, without_slack = (None, None) if rates is None else rates
    kinds = [
        (rows.slack > 0, None, with_slack),
        (rows.slack == 0, spectrum.values[..., -1], without_slack),
    ]
    total: Array = 0.0
    for is_member, shift, rate in kinds:
        if bool(is_member.any()):
            # An infinite slack gives the other rows an error of 0.
            members = rows._replace(slack=spectrum.xp.where(is_member, rows.slack, spectrum.xp.inf))
            total = total + _sum_alike(spectrum, members, path.lost(shift), rate)
    return total


def _sum_alike(spectrum: Spectrum, rows: CanonicalRows, lost: Array, rate: Array | None) -> Array:
    """(K, m): Σ error², or given a rate, Σ error · error'.

    `lost` (K, m or 1, r) is the g of `CanonicalRows`, and `rate` is its derivative.
    """
    xp = spectrum.xp
    scores = spectrum.scores[..., None, :, :]
    room = spectrum.factor.backend.block_cells()
    fewest = max(PRODUCT_WIDTH // scores.shape[-2], 1)
    sums = []
    for some in cut(lost.shape[-3], rows.residual.size, room, fewest):
        own_lost = lost[..., some, :, :]
        inverse = 1.0 / (combine(own_lost, rows.squares) + rows.slack[..., None, None, :])
        error = combine(own_lost * scores, rows.basis)
        error += rows.residual[..., None, :, :]
        error *= inverse
        if rate is None:
            sums.append(xp.einsum("...i,...i->...", error, error))
            continue
        own_rate = rate[..., some, :, :]
        derivative = combine(own_rate * scores, rows.basis)  # by the quotient rule
        derivative -= error * combine(own_rate, rows.squares)
        derivative *= inverse
        sums.append(xp.einsum("...i,...i->...", error, derivative))
    return xp.concatenate(sums, axis=-2)
