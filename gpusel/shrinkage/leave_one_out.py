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
    """The sum of squared leave-one-out errors (PRESS) as a function of k, and its minimum.

    `rows` are those from which the Spectrum was made: a design's, or the Block of a stack.
    """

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
        # With at most twice as many rows as columns, the rows take little more room than the
        # Factor.
        elif n <= 2 * p or n * (p + responses) <= _SMALL_DATA:
            self.held = rows.map_reduce(partial(_listed, spectrum), operator.add)

    def press(self, k: Array) -> Array:
        """(K, m): the sum of squared leave-one-out errors at k (K, m or 1), scaled as in `Path`."""
        return self._pass(partial(_sum_errors, self.spectrum, k, None)).total

    def best(self) -> Array:
        """(m,): each response's k with the least leave-one-out error, on the Spectrum's scale.

        How far down the search must reach depends on the rows' least slack. For rows that are not
        held in memory that is guessed, and the pass is repeated if the guess was too high.
        """
        xp = self.spectrum.xp
        slack = xp.full(self.spectrum.unit.shape, _USUAL_SLACK)
        for rows in self.held or ():
            slack = xp.minimum(slack, _least_slack(self.spectrum, rows))
        panels, slopes = self._slopes(slack)
        if bool((slopes.least_slack < slack).any()):  # the panels did not reach down far enough
            panels, slopes = self._slopes(slopes.least_slack)
        return global_minimum(panels, slopes.total, self.press)

    def _slopes(self, least_slack: Array) -> tuple[Panels, _Totals]:
        """The panels over which to seek the minimum, and half the slope of PRESS at their nodes.

        The panels reach low enough for rows whose slack is at least `least_slack`, which has an
        entry for each problem. The totals also have the least slack that the pass really met.
        """
        spectrum = self.spectrum
        values = spectrum.values
        least = values[..., -1]
        # Leaving a row out can shrink the least eigenvalue by a factor of the row's slack.
        panels = Panels(spectrum.factor.backend, least * least_slack, values[..., 0], _PANEL_WIDTH)
        no_shift = spectrum.xp.zeros_like(least)
        rates = _Rates(
            with_slack=panels.rates(values, no_shift),
            without_slack=panels.rates(values, shift=least),
        )
        return panels, self._pass(partial(_sum_errors, spectrum, panels.k, rates))

    def _pass(self, function: _RowSum) -> _Totals:
        """Sum a function over all the rows, and find their least slack on the way.

        It uses the canonical rows that are held, if any, and otherwise reads the data again.
        """
        spectrum = self.spectrum
        if self.held is not None:
            return _total(spectrum, function, self.held)
        assert not isinstance(self.rows, Block)
        of_block = partial(_total_of_block, spectrum, function)
        return self.rows.map_reduce(of_block, partial(_merge, spectrum.factor.backend))


def _listed(spectrum: Spectrum, block: Block) -> list[CanonicalRows]:
    """All of a block's canonical rows, in a list that can be kept for several passes."""
    return list(canonical_rows(spectrum, block))


def _total_of_block(spectrum: Spectrum, function: _RowSum, block: Block) -> _Totals:
    """`_total` for one block of a pass, whose canonical rows are made as they are needed."""
    return _total(spectrum, function, canonical_rows(spectrum, block))


def _total(spectrum: Spectrum, function: _RowSum, pieces: Iterable[CanonicalRows]) -> _Totals:
    """The sum of `function` over some pieces of rows, and the least positive slack among them."""
    totals = _Totals(total=0.0, least_slack=spectrum.xp.ones_like(spectrum.unit))
    for rows in pieces:
        own = _Totals(function(rows), _least_slack(spectrum, rows))
        totals = _merge(spectrum.factor.backend, totals, own)
    return totals


def _merge(backend: Backend, one: _Totals, other: _Totals) -> _Totals:
    """The totals of two sets of rows together: the sums add, and the lesser slack is kept."""
    least_slack = backend.xp.minimum(one.least_slack, other.least_slack)
    return _Totals(one.total + other.total, least_slack)


def _least_slack(spectrum: Spectrum, rows: CanonicalRows) -> Array:
    """Each problem's least positive slack among these rows, or 1 if there is none.

    It tells how small a k can still change a row's leave-one-out error.
    """
    return spectrum.xp.where(rows.slack > 0, rows.slack, 1.0).min(axis=-1)


def _sum_errors(spectrum: Spectrum, k: Array, rates: _Rates | None, rows: CanonicalRows) -> Array:
    """(K, m): the sum of some rows' squared leave-one-out errors at k (K, m or 1).

    Given `rates`, which are the derivatives of the lost shares at those k, it is half the slope of
    that sum instead.

    The error of a row without slack is 0/0 at k = 0. Such rows are summed apart, with k + shift for
    k in the numerators of `Path.lost`, which leaves the ratio as it is but removes the 0/0.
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
    """(K, m): the rows' Σ error² or, given a `rate`, half its slope, Σ error · error'.

    The errors are the leave-one-out errors in the formula of `CanonicalRows`. `lost` (K, m or 1, r)
    is its g, which is the same for all these rows, and `rate` is the derivative of g. The K values
    are taken a few at a time, to bound the memory.
    """
    xp = spectrum.xp
    scores = spectrum.scores[..., None, :, :]
    room = spectrum.factor.backend.block_cells()
    # Take at least so many values of k that, with all the responses, a product is wide enough.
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
