"""The minima of a curve over all k from 0 to infinity, from one evaluation of its slope.

Every curve of ridge regression is made of terms in 1 / (l + k), with l between some `low` and
`high`. In s = ln((k + low) / (k + high)) the half line is a finite interval, and the poles lie π
away from it. So a few Chebyshev panels in s give the slope everywhere, and its zeros are those
of polynomials. That is why leave-one-out needs only one pass over the rows.
"""

import math
from collections.abc import Callable
from functools import cache
from types import ModuleType

import numpy as np
from numpy.polynomial import chebyshev

from gpusel.backend import Array, Backend
from gpusel.rounding import NEWTON_CONVERGED
from gpusel.shrinkage.spectrum import Spectrum

_DEGREE = 16
# A panel's Chebyshev nodes, from 0 to 1. A cell is the interval between two neighbouring nodes.
_NODES = np.sin(np.pi / 2 * np.arange(_DEGREE + 1) / _DEGREE) ** 2
_TAYLOR_TERMS = 12
_MOST_NEWTON_STEPS = 60
_NARROW_PANEL = 1.5
_LEAST_GAP = 1e-30  # it keeps the last node's k finite


class Panels:
    """The Chebyshev nodes, from k = 0 to nearly infinity, of panels at most `width` wide in s.

    `low` and `high` have the batch axes. All the problems get the same number of nodes, K.
    """

    def __init__(self, backend: Backend, low: Array, high: Array, width: float) -> None:
        self.backend = backend
        self.xp = backend.xp
        self.low = low[..., None, None]
        self.high = high[..., None, None]
        self.span = self.xp.log(self.high / self.low)
        """The length of the interval in s."""
        count = math.ceil(float(self.span.max()) / width)
        nodes = (np.arange(count)[:, None] + _NODES[:-1]).ravel()  # neighbours share a node
        self.places = backend.asarray(np.concatenate([nodes, [count]]) / count)
        """(K,): each node's share of the way through the interval."""
        self.k = self.k_at(self.places[:, None])
        """(K, 1)"""

    @classmethod
    def over(cls, spectrum: Spectrum) -> "Panels":
        """Narrow panels, for a curve whose poles are at minus the Spectrum's eigenvalues.

        Such a curve needs no pass over the rows, so the many nodes cost little.
        """
        values = spectrum.values
        # The eigenvalues fall. Halving the least keeps the interval from being empty if all are
        # equal.
        return cls(spectrum.factor.backend, values[..., -1] / 2, values[..., 0], _NARROW_PANEL)

    def k_at(self, place: Array) -> Array:
        """The k that lies the share `place` of the way through the interval, from 0 to 1.

        There s runs from -span to 0, and k is low (e^(s + span) - 1) / (1 - e^s).
        """
        xp = self.xp
        s = (place - 1.0) * self.span
        gap = xp.maximum(-xp.expm1(s), _LEAST_GAP)
        return self.low * xp.expm1(place * self.span) / gap

    def rates(self, values: Array, shift: Array) -> Array:
        """(K, 1, r): the derivatives in s of (k + shift) / (l + k), up to a constant factor.

        `values` (r,) are the eigenvalues l, and `shift` has only the batch axes.

        That ratio is `Path.lost`, from which the rules build their curves, so these give a curve's
        slope at the K nodes by the chain rule.
        """
        k = self.k[..., None]
        values = values[..., None, None, :]
        dk_ds = ((self.k + self.low) * (self.k + self.high))[..., None]
        return dk_ds * (values - shift[..., None, None, None]) / (values + k) ** 2


def first_minimum(panels: Panels, slope: Array) -> Array:
    """(m,): the smallest k at which a curve has a local minimum, given its (K, m) slopes."""
    first_turn = _turns(panels.xp, slope).argmax(axis=-2)
    return _locate(panels, slope, first_turn)[..., 0, :]


def global_minimum(panels: Panels, slope: Array, value: Callable[[Array], Array]) -> Array:
    """(m,): the k at which a curve is lowest.

    `slope` (K, m) has each curve's slope at the panels' nodes, times any smooth positive factor.
    `value` gives the curves at (C, m) values of k. It is called only if some curve has several
    local minima, to choose the lowest.
    """
    xp = panels.xp
    turns = _turns(xp, slope)
    first_turn = turns.argmax(axis=-2)
    minima = [_locate(panels, slope, first_turn)]
    count = turns.sum(axis=-2)
    most = int(count.max())
    if most == 1:
        return minima[0][..., 0, :]
    turns_so_far = xp.cumsum(turns, axis=-2)
    for earlier in range(1, most):
        next_turn = (turns_so_far > earlier).argmax(axis=-2)
        # A curve that has no more minima repeats its first.
        minima.append(_locate(panels, slope, xp.where(count > earlier, next_turn, first_turn)))
    k = xp.concatenate(minima, axis=-2)
    lowest = value(k).argmin(axis=-2)[..., None, :]
    return xp.take_along_axis(k, lowest, axis=-2)[..., 0, :]


def _turns(xp: ModuleType, slope: Array) -> Array:
    """(K + 1, m): whether the curve stops falling just before each node, or after the last.

    It counts as falling before k = 0 and as rising after infinity, so an end can be a minimum.

    `slope` (K, m) has the curves' slopes at the nodes, and each True marks a local minimum.
    """
    never = xp.zeros(slope[..., :1, :].shape, dtype=bool)
    is_falling = xp.concatenate([~never, slope < 0, never], axis=-2)
    return is_falling[..., :-1, :] & ~is_falling[..., 1:, :]


def _locate(panels: Panels, slope: Array, turn: Array) -> Array:
    """(1, m): the k of each curve's minimum just before the node `turn` (m,).

    `slope` (K, m) has the slopes at the nodes, and the minimum is the zero of the polynomial
    through them. A turn of 0 is a minimum at k = 0, and a turn of K is one at infinity.
    """
    xp = panels.xp
    nodes = slope.shape[-2]
    is_inside = (turn > 0) & (turn < nodes)

    # The slope over the cell that ends at the turn, as a power series in the share of that cell.
    # A turn at either end has no such cell, so it is clipped to the first or the last.
    cell = xp.minimum(xp.maximum(turn - 1, 0), nodes - 2)
    cell_in_panel = cell % _DEGREE
    panel_nodes = (cell - cell_in_panel)[..., None] + xp.arange(_DEGREE + 1)
    panel_slopes = xp.take_along_axis(slope.swapaxes(-1, -2), panel_nodes, axis=-1)
    to_series = panels.backend.asarray(_taylor())[cell_in_panel]
    series = (to_series @ panel_slopes[..., None])[..., 0]

    # A minimum at an end needs no search, so 2x - 1 stands in for its slope and converges at once.
    line = panels.backend.asarray([-1.0, 2.0] + [0.0] * (_TAYLOR_TERMS - 2))
    share = _rising_root(xp, xp.where(is_inside[..., None], series, line))
    start = panels.places[cell]
    place = start + share * (panels.places[cell + 1] - start)
    at_end = xp.where(turn == 0, 0.0, xp.inf)
    return xp.where(is_inside[..., None, :], panels.k_at(place[..., None, :]), at_end[..., None, :])


@cache
def _taylor() -> np.ndarray:
    """(cell, power, node): the matrices that turn a panel's values at its nodes into power series.

    For each cell, which is the interval between two neighbouring nodes, they give the Taylor
    coefficients of the interpolating polynomial, in a variable that runs from 0 to 1 over that
    cell. `_locate` finds the zero of a slope from those.
    """
    # Chebyshev's polynomials live on [-1, 1]. `basis` turns values at the nodes into their weights.
    points = 2 * _NODES - 1
    basis = np.linalg.inv(chebyshev.chebvander(points, _DEGREE))
    series = np.empty((_DEGREE, _TAYLOR_TERMS, _DEGREE + 1))
    series[:, 0] = np.eye(_DEGREE, _DEGREE + 1)  # exact, so a root near 0 keeps its digits
    for power in range(1, _TAYLOR_TERMS):
        # Each derivative is divided by its order, which builds up the factorial.
        basis = chebyshev.chebder(basis) / power
        series[:, power] = (chebyshev.chebval(points[:-1], basis) * np.diff(points) ** power).T
    return series


def _rising_root(xp: ModuleType, series: Array) -> Array:
    """(...): a zero in [0, 1] of each power series (..., terms) that is negative at 0 and not at 1.

    It takes Newton's steps, and bisects where one would leave the bracket.
    """
    powers = xp.arange(float(_TAYLOR_TERMS))
    derivative = series[..., 1:] * powers[1:]
    low: Array = 0.0
    high: Array = 1.0

    def bracketed(root: Array) -> Array:
        """The estimate if it lies within the bracket, and otherwise the bracket's middle."""
        return xp.where((root >= low) & (root <= high), root, (low + high) / 2)

    with np.errstate(all="ignore"):
        root = -series[..., 0] / series[..., 1:].sum(axis=-1)  # where the chord is 0
        for _ in range(_MOST_NEWTON_STEPS):
            root = bracketed(root)
            terms = root[..., None] ** powers
            value = (series * terms).sum(axis=-1)
            step = value / (derivative * terms[..., :-1]).sum(axis=-1)
            if bool((abs(step) <= NEWTON_CONVERGED * root).all()):
                return root - step
            is_below = value < 0
            low = xp.where(is_below, root, low)
            high = xp.where(is_below, high, root)
            root = root - step
    return bracketed(root)
