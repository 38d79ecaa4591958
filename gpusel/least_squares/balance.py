"""Column lengths at which a dependency shows in any order of the columns.

If Σ v_j x_j = 0 but for rounding, what the others leave of x_j is that rounding over |v_j|. In
end = start + duration, the duration's share |v_j| is so small that it would seem to add to the
rank. The engines compare what is left with one tolerance, so such a column is made shorter. That
changes no model's span.
"""

import numpy as np

from gpusel.reduction.rank import mixing, orthogonalise
from gpusel.rounding import EPS, RANK_TOLERANCE

# The engines' own rounding may leave this many times more of a dependency than is seen here.
_MARGIN = 16
# A share below this calls for a shorter column.
_SMALL_SHARE = _MARGIN * EPS / RANK_TOLERANCE
_SKETCH = 8


def balanced(columns: np.ndarray, left: np.ndarray, most: np.ndarray) -> np.ndarray:
    """A stack of columns, some made shorter. `left` is from `orthogonalise(columns, most)`."""
    order = np.broadcast_to(np.arange(columns.shape[2]), (len(columns), columns.shape[2]))
    wide = columns.any(axis=1).sum(axis=1) > most
    some = columns
    if wide.any() and (near := _near_copies(columns) & wide[:, None]).any():
        # Wide data has too many dependencies to list. Those of near copies show if they come first.
        order = np.argsort(~near, axis=1, kind="stable")
        some = np.take_along_axis(columns, order[:, None], axis=2)
        left = orthogonalise(some, most)[0]
    elif wide.all():
        some = columns[..., : _end(left)]
    if (some.any(axis=1) == left[..., : some.shape[2]].any(axis=1)).all():
        return columns
    scale = np.ones(order.shape)
    np.put_along_axis(scale, order[:, : some.shape[2]], _scales(some, left, wide), axis=1)
    return columns * scale[:, None]


def _end(left: np.ndarray) -> int:
    """No column from here on adds to the rank."""
    return int(np.flatnonzero(left.any(axis=(0, 1))).max(initial=-1)) + 1


def _scales(columns: np.ndarray, left: np.ndarray, wide: np.ndarray) -> np.ndarray:
    """Powers of 2, from the dependency of each aliased column on those that add to the rank."""
    end, aliased = _end(left), columns.any(axis=1) & ~left[..., : columns.shape[2]].any(axis=1)
    left, adds, triangle = mixing(columns[..., :end], left[..., :end])
    lengths = np.where(adds, np.linalg.norm(left, axis=1), np.inf)[:, None]
    basis, inverse = left / lengths, triangle / lengths
    along = basis.swapaxes(1, 2) @ columns
    shares = abs(inverse @ along) * aliased[:, None]
    largest = shares.max(axis=1, initial=1.0)
    rounding = np.linalg.norm(columns - basis @ along, axis=1) / largest
    # At this length a column would barely add to the others. A share below it is only rounding.
    least = 4 * RANK_TOLERANCE * np.linalg.norm(inverse, axis=2)
    held = shares > least[..., None] * largest[:, None]
    # On wide data every column depends on all those of the basis, and no model is that large.
    aliased &= ~wide[:, None] | (2 * held.sum(axis=1) <= adds.sum(axis=1, keepdims=True) + 2)
    held &= aliased[:, None]

    def shortened(unit: np.ndarray) -> np.ndarray:
        """If in each dependency a share of 1 may have the length `unit`."""
        scale = np.where(aliased, unit.clip(max=1.0), 1.0)
        wanted = (shares * unit[:, None]).min(axis=2, where=held, initial=1.0)
        scale[:, :end] *= wanted.clip(least.clip(max=1.0))
        return scale

    unit = (EPS / _SMALL_SHARE / rounding.clip(EPS)).clip(1.0) / largest
    scale = shortened(unit)
    # If duration = work + rest, then these two have small shares beside start and end as well.
    short = np.where(scale < 0.1, scale, np.inf)
    passed = (short[:, :end, None] / np.where(held, shares, 1.0)).min(1, where=held, initial=np.inf)
    return 2 ** np.log2(shortened(np.minimum(unit, np.minimum(short, passed)))).round()


def _near_copies(columns: np.ndarray) -> np.ndarray:
    """Which columns nearly equal another, up to sign. Sorting by a projection makes them meet."""
    rows = columns.shape[1]
    sketch = np.cos(np.arange(_SKETCH * rows).reshape(_SKETCH, rows) ** 2.0) @ columns
    order = abs(sketch[:, 0]).argsort(axis=1)
    sketch = np.take_along_axis(sketch * np.sign(sketch[:, :1]), order[:, None], axis=2)
    near = np.zeros(order.shape, dtype=bool)
    for lag in range(1, _SKETCH + 1):
        gap = abs(sketch[..., lag:] - sketch[..., :-lag]).max(axis=1)
        close = (gap > RANK_TOLERANCE) & (gap < _SMALL_SHARE)
        near[:, lag:] |= close
        near[:, :-lag] |= close
    return np.take_along_axis(near, order.argsort(axis=1), axis=1)
