"""Column lengths at which a dependency shows in any order of the columns.

If Σ v_j x_j = 0 but for rounding, what the others leave of x_j is that rounding over |v_j|. In
end = start + duration, the duration's share |v_j| is so small that it would seem to add to the
rank. The engines compare what is left with one tolerance, so such a column is made shorter. That
changes no model's span.
"""

from typing import NamedTuple

import numpy as np

from gpusel.reduction.rank import mixing, orthogonalise
from gpusel.rounding import EPS, RANK_TOLERANCE

# The engines' own rounding may leave this many times more of a dependency than is seen here.
_MARGIN = 16
# A share below this calls for a shorter column.
_SMALL_SHARE = _MARGIN * EPS / RANK_TOLERANCE
_SKETCH = 8  # how many projections of a column stand for it, in the search for near copies
_MUCH_SHORTER = 0.1


def balanced(columns: np.ndarray, left: np.ndarray, most: np.ndarray) -> np.ndarray:
    """The columns, of which those with a small share in a dependency are made shorter.

    `columns` is (problems, rows, columns), and `most` has each problem's largest possible rank.
    `left` is what those before it leave of each column, from `orthogonalise(columns, most)`.
    """
    problems, _, count = columns.shape
    is_wide = columns.any(axis=1).sum(axis=1) > most
    order = np.broadcast_to(np.arange(count), (problems, count))
    examined = columns
    if is_wide.any():
        # Wide data has too many dependencies to list. Those of near copies show if they come first.
        is_near_copy = _near_copies(columns) & is_wide[:, None]
        if is_near_copy.any():
            order = np.argsort(~is_near_copy, axis=1, kind="stable")
            examined = np.take_along_axis(columns, order[:, None], axis=2)
            left = orthogonalise(examined, most)[0]
        elif is_wide.all():
            examined = columns[..., : _end_of_basis(left)]

    width = examined.shape[2]
    none_is_aliased = (examined.any(axis=1) == left[..., :width].any(axis=1)).all()
    if none_is_aliased:
        return columns
    # Put each factor back at its column's own place. A column that was not examined keeps its
    # length.
    scale = np.ones(order.shape)
    np.put_along_axis(scale, order[:, :width], _scales(examined, left, is_wide), axis=1)
    return columns * scale[:, None]


def _end_of_basis(left: np.ndarray) -> int:
    """One past the last column that adds to the rank, in any problem.

    `left` is (problems, rows, columns), and is 0 for a column that adds nothing.
    """
    return int(np.flatnonzero(left.any(axis=(0, 1))).max(initial=-1)) + 1


class _Dependencies(NamedTuple):
    """Each aliased column, as a combination of the basis: the columns that add to the rank."""

    aliased: np.ndarray
    """(problems, columns): which columns have a dependency that counts."""
    shares: np.ndarray
    """(problems, basis, columns): the size of each basis column's coefficient in it."""
    takes_part: np.ndarray
    """Of the same shape: whether that share is more than rounding."""
    largest: np.ndarray
    """(problems, columns): its largest share. The aliased column's own is 1."""
    rounding: np.ndarray
    """(problems, columns): the length that the combination leaves, over the largest share."""
    shortest: np.ndarray
    """(problems, basis): the length at which a column would barely add to the others."""

    def lengths(self, unit: np.ndarray) -> np.ndarray:
        """Each column's new length, if in dependency j a share of 1 has the length `unit[:, j]`.

        A column in several dependencies takes the least of its lengths, but at most 1.
        """
        lengths = np.where(self.aliased, unit.clip(max=1.0), 1.0)
        # A basis column's length follows its share, but stays long enough for it to add to the
        # rank.
        wanted = (self.shares * unit[:, None]).min(axis=2, where=self.takes_part, initial=1.0)
        lengths[:, : wanted.shape[1]] *= wanted.clip(self.shortest.clip(max=1.0))
        return lengths


def _dependencies(columns: np.ndarray, left: np.ndarray, is_wide: np.ndarray) -> _Dependencies:
    """Find the dependencies, by regressing each aliased column on the basis.

    `columns` is (problems, rows, columns), and `left` is what the earlier columns leave of each.
    `is_wide` marks the problems that have more columns than their rank can be.
    """
    end = _end_of_basis(left)
    aliased = columns.any(axis=1) & ~left[..., : columns.shape[2]].any(axis=1)
    left, adds, triangle = mixing(columns[..., :end], left[..., :end])
    lengths = np.where(adds, np.linalg.norm(left, axis=1), np.inf)[:, None]
    q = left / lengths  # with the next, the QR of the basis
    r_inverse = triangle / lengths

    coordinates = q.swapaxes(1, 2) @ columns
    # The magnitudes of the coefficients of each aliased column, regressed on the basis.
    shares = abs(r_inverse @ coordinates) * aliased[:, None]
    largest = shares.max(axis=1, initial=1.0)
    rounding = np.linalg.norm(columns - q @ coordinates, axis=1) / largest
    # One over the length of a row of R⁻¹ is what the other columns leave of that column. The 4 is a
    # safety factor.
    shortest = 4 * RANK_TOLERANCE * np.linalg.norm(r_inverse, axis=2)
    takes_part = shares > shortest[..., None] * largest[:, None]

    # On wide data every column depends on all those of the basis, and no model is that large.
    # So there a dependency counts only if it involves at most about half of the basis.
    is_among_few = 2 * takes_part.sum(axis=1) <= adds.sum(axis=1, keepdims=True) + 2
    aliased &= ~is_wide[:, None] | is_among_few
    takes_part &= aliased[:, None]
    return _Dependencies(aliased, shares, takes_part, largest, rounding, shortest)


def _scales(columns: np.ndarray, left: np.ndarray, is_wide: np.ndarray) -> np.ndarray:
    """(problems, columns): the factor by which to shorten each column, which is 1 for most.

    The arguments are those of `_dependencies`. A column's factor follows its share in a dependency,
    and is rounded to a power of 2, by which it can be multiplied exactly.
    """
    dependencies = _dependencies(columns, left, is_wide)
    # The less rounding a dependency has, the longer its columns may stay.
    headroom = EPS / _SMALL_SHARE / dependencies.rounding.clip(EPS)
    unit = headroom.clip(1.0) / dependencies.largest
    lengths = dependencies.lengths(unit)

    # A column that was made much shorter shortens its other dependencies too. If duration = work
    # + rest, then these two have small shares beside start and end as well.
    short = np.where(lengths < _MUCH_SHORTER, lengths, np.inf)
    takes_part = dependencies.takes_part
    basis_size = takes_part.shape[1]
    implied_units = short[:, :basis_size, None] / np.where(takes_part, dependencies.shares, 1.0)
    least_implied = implied_units.min(axis=1, where=takes_part, initial=np.inf)
    unit = np.minimum(unit, np.minimum(short, least_implied))
    return 2 ** np.log2(dependencies.lengths(unit)).round()


def _near_copies(columns: np.ndarray) -> np.ndarray:
    """(problems, columns): which columns nearly equal another, up to sign, but not exactly.

    A few projections stand for each column. Sorted by the first, near copies are close neighbours.
    """
    rows = columns.shape[1]
    directions = np.cos(np.arange(_SKETCH * rows).reshape(_SKETCH, rows) ** 2.0)  # as if random
    sketch = directions @ columns
    order = abs(sketch[:, 0]).argsort(axis=1)
    sketch = np.take_along_axis(sketch * np.sign(sketch[:, :1]), order[:, None], axis=2)
    near = np.zeros(order.shape, dtype=bool)
    # Compare each column with its next few neighbours in that order.
    for lag in range(1, _SKETCH + 1):
        gap = abs(sketch[..., lag:] - sketch[..., :-lag]).max(axis=1)
        # A smaller gap is an exact copy, and a larger one needs no shorter column.
        close = (gap > RANK_TOLERANCE) & (gap < _SMALL_SHARE)
        near[:, lag:] |= close
        near[:, :-lag] |= close
    # Undo the sorting.
    return np.take_along_axis(near, order.argsort(axis=1), axis=1)
