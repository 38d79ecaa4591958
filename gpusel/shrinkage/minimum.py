"""The minima of a curve over all k from 0 to infinity, from one evaluation of its slope.

Every curve of ridge regression is made of terms in 1 / (l + k), with l between some `low` and
`high`. In s = ln((k + low) / (k + high)) the half line is a finite interval, and the poles lie π
away from it. So a few Chebyshev panels in s give the slope everywhere, and its zeros are those
of polynomials. That is why leave-one-out needs only one pass over the rows.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from gpusel.backend import Array, Backend
from gpusel.rounding import NEWTON_CONVERGED
from gpusel.shrinkage.spectrum import Spectrum

_DEGREE = 16
_NODES = np.sin(np.pi / 2 * np.arange(_DEGREE + 1) / _DEGREE) ** 2
_TAYLOR_TERMS = 12
_MOST_NEWTON_STEPS = 60


class Panels:
    """The Chebyshev nodes, from k = 0 to nearly infinity, of panels at most `width` wide in s."""

    def __init__(self, backend: Backend, low: Array, high: Array, width: float) -> None:
        self.backend, self.xp = backend, backend.xp
        self.low, self.high = low[..., None, None], high[..., None, None]
        self.span = self.xp.log(self.high / self.low)
        count = math.ceil(float(self.span.max()) / width)
        starts = (np.arange(count)[:, None] + _NODES[:-1]).ravel()
        self.places = backend.asarray(np.concatenate([starts, [count]]) / count)
        self.k = self.k_at(self.places[:, None])
        """(K, 1)"""

    @classmethod
    def over(cls, spectrum: Spectrum) -> "Panels":
        """For a curve that is cheap, and has its poles at the eigenvalues."""
        values = spectrum.values
        return cls(spectrum.factor.backend, values[..., -1] / 2, values[..., 0], 1.5)

    def k_at(self, place: Array) -> Array:
        """k at a share of the way through the interval."""
        xp = self.xp
        left = xp.maximum(-xp.expm1((place - 1.0) * self.span), 1e-30)
        return self.low * xp.expm1(place * self.span) / left

    def rates(self, values: Array, shift: Array) -> Array:
        """(K, 1, r): the derivatives in s of (k + shift) / (l + k), up to a constant."""
        k, values = self.k[..., None], values[..., None, None, :]
        stretch = ((self.k + self.low) * (self.k + self.high))[..., None]
        return stretch * (values - shift[..., None, None, None]) / (values + k) ** 2


def first_minimum(panels: Panels, slope: Array) -> Array:
    """(m,): the smallest k at which a curve has a local minimum, given its (K, m) slopes."""
    return _locate(panels, slope, _turns(panels.xp, slope).argmax(axis=-2))[..., 0, :]


def global_minimum(panels: Panels, slope: Array, value: Callable[[Array], Array]) -> Array:
    """(m,): the k at which a curve is lowest.

    `slope` may carry any smooth positive factor. `value` takes (C, m) values of k, and is called
    only if some curve has several local minima.
    """
    xp, turns = panels.xp, _turns(panels.xp, slope)
    first, count = turns.argmax(axis=-2), turns.sum(axis=-2)
    minima, most = [_locate(panels, slope, first)], int(count.max())
    if most == 1:
        return minima[0][..., 0, :]
    seen = xp.cumsum(turns, axis=-2)
    for earlier in range(1, most):
        turn = xp.where(count > earlier, (seen > earlier).argmax(axis=-2), first)
        minima.append(_locate(panels, slope, turn))
    k = xp.concatenate(minima, axis=-2)
    return xp.take_along_axis(k, value(k).argmin(axis=-2)[..., None, :], axis=-2)[..., 0, :]


def _turns(xp: Any, slope: Array) -> Array:
    """(K + 1, m): whether the curve stops falling just before each node, or after the last."""
    edge = xp.zeros(slope[..., :1, :].shape, dtype=bool)
    falling = xp.concatenate([~edge, slope < 0, edge], axis=-2)
    return falling[..., :-1, :] & ~falling[..., 1:, :]


def _locate(panels: Panels, slope: Array, turn: Array) -> Array:
    """(1, m): the k of each curve's minimum just before the node `turn`."""
    xp, nodes = panels.xp, slope.shape[-2]
    inside = (turn > 0) & (turn < nodes)
    cell = xp.minimum(xp.maximum(turn - 1, 0), nodes - 2)
    within = cell % _DEGREE
    around = (cell - within)[..., None] + xp.arange(_DEGREE + 1)
    panel = xp.take_along_axis(slope.swapaxes(-1, -2), around, axis=-1)
    series = (panels.backend.asarray(_taylor())[within] @ panel[..., None])[..., 0]
    # A minimum at an end needs no search, so 2x - 1 stands in for its slope and converges at once.
    line = panels.backend.asarray([-1.0, 2.0] + [0.0] * (_TAYLOR_TERMS - 2))
    share = _rising_root(xp, xp.where(inside[..., None], series, line))
    start = panels.places[cell]
    k = panels.k_at((start + share * (panels.places[cell + 1] - start))[..., None, :])
    return xp.where(inside[..., None, :], k, xp.where(turn == 0, 0.0, xp.inf)[..., None, :])


@cache
def _taylor() -> np.ndarray:
    """(cell, power, node): from a panel's values to its power series over each cell."""
    points = 2 * _NODES - 1
    basis = np.linalg.inv(chebyshev.chebvander(points, _DEGREE))
    series = np.empty((_DEGREE, _TAYLOR_TERMS, _DEGREE + 1))
    series[:, 0] = np.eye(_DEGREE, _DEGREE + 1)  # exact, so a root near 0 keeps its digits
    for power in range(1, _TAYLOR_TERMS):
        basis = chebyshev.chebder(basis) / power
        series[:, power] = (chebyshev.chebval(points[:-1], basis) * np.diff(points) ** power).T
    return series


def _rising_root(xp: Any, series: Array) -> Array:
    """A zero of polynomials that are negative at 0 and not at 1: Newton, kept in a bracket."""
    powers = xp.arange(float(_TAYLOR_TERMS))
    derivative = series[..., 1:] * powers[1:]
    low: Array = 0.0
    high: Array = 1.0
    with np.errstate(all="ignore"):
        root = -series[..., 0] / series[..., 1:].sum(axis=-1)
        for _ in range(_MOST_NEWTON_STEPS):
            root = xp.where((root >= low) & (root <= high), root, (low + high) / 2)
            terms = root[..., None] ** powers
            value = (series * terms).sum(axis=-1)
            step = value / (derivative * terms[..., :-1]).sum(axis=-1)
            if bool((abs(step) <= NEWTON_CONVERGED * root).all()):
                return root - step
            below = value < 0
            low, high = xp.where(below, root, low), xp.where(below, high, root)
            root = root - step
    return xp.where((root >= low) & (root <= high), root, (low + high) / 2)
