"""Powers and products of columns that lie far from zero, such as map coordinates or years.

Near 4,000,000, rounding x³ to float64 already loses what it adds to x and x². Under the hierarchy
every model spans the same with x - x₀ for x, so the columns are made of that, and only the
coefficients are turned back. x₀ is the middle of x's range over the rows that count, which depends
neither on their order nor on how they are cut into chunks.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import comb, prod
from typing import Any

import numpy as np

from gpusel.backend import Backend
from gpusel.errors import InputError
from gpusel.inputs.design.rows import Block, Rows
from gpusel.inputs.formula.powers import ONE, Place, Powers, Ranges, base_values
from gpusel.inputs.formula.syntax import Node
from gpusel.rounding import MOST_MAGNIFICATION


@dataclass(frozen=True)
class Shift:
    """New origins for the variables whose powers and products a design holds.

    Such a variable is called a base. A column's Place is its monomial in the bases, such as x²z,
    and the level of any factor that it is multiplied by.
    """

    origins: dict[Node, Any]
    """A number for each base that moves or, for several problems, an array of them."""
    places: Sequence[Place] | Mapping[int, Place]
    """By the design's column."""

    def apply(self, x: np.ndarray, columns: Sequence[int]) -> np.ndarray:
        """Make x (..., rows, columns) again, with each base less its origin.

        `columns` says which of the design's columns x has. They must include the lower powers of
        each, since the bases are read from those. x itself is not changed.
        """
        places = [self.places[column] for column in columns]
        position = {place: j for j, place in enumerate(places)}
        values = base_values(x, places, self.origins)
        # A base is NaN in the rows where it cannot be read off x. All its columns are 0 there.
        shifted = {
            base: np.nan_to_num(values[base] - np.asarray(origin)[..., None])
            for base, origin in self.origins.items()
        }
        result = x.copy(order="K")
        for j, (monomial, level) in enumerate(places):
            exponents = {base: k for base, k in monomial.powers if base in shifted}
            if not exponents:
                continue
            unshifted_part = monomial.with_powers(dict.fromkeys(exponents, 0))
            with np.errstate(over="ignore", invalid="ignore"):
                made = prod(shifted[base] ** k for base, k in exponents.items())
                if unshifted_part != ONE:
                    # The rest of the monomial, such as a factor's level, is a column of x as it is.
                    made = made * x[..., position[unshifted_part, level]]
            result[..., j] = np.where(np.isnan(x[..., j]), np.nan, made)
        return result

    def restore(self, columns: Sequence[int], coefficients: np.ndarray) -> np.ndarray:
        """A model's coefficients about the caller's origins, from those of the shifted columns.

        `coefficients` has the intercept and then the design's `columns` along its first axis.
        Several problems lie along the last axis. NaN marks an aliased column, and stays unless a
        higher power passes a part of its coefficient down to that column.
        """
        aliased = np.isnan(coefficients)
        known = np.where(aliased, 0.0, coefficients)
        restored = np.zeros(coefficients.shape)
        # A shifted column is made of x - origin, so it expands with the sign -1.
        for i, lower, weight in self._expansion(columns, -1.0):
            restored[lower] += weight * known[i]
        return np.where(aliased & (restored == 0), np.nan, restored)

    def raw_root(self, columns: Sequence[int], root: np.ndarray) -> np.ndarray:
        """A model's centred columns, or a root of them, as they would be without the shift.

        `root` is (rows, columns), for the shifted design's `columns`. Each unshifted column is a
        sum of shifted ones, and the same sum holds in any root of their cross-product.
        """
        raw = np.zeros(root.shape)
        for i, lower, weight in self._expansion(columns, 1.0):
            if lower:  # centring has removed the constant, which is number 0
                raw[:, i - 1] += weight * root[:, lower - 1]
        return raw

    def raw_means(self, columns: Sequence[int], means: np.ndarray) -> np.ndarray:
        """The means of a model's columns, as they would be without the shift.

        `means` has the mean of each of the design's `columns` with the shift.
        """
        with_constant = np.r_[1.0, means]
        raw = np.zeros(len(with_constant))
        for i, lower, weight in self._expansion(columns, 1.0):
            raw[i] += weight * with_constant[lower]
        # The constant, which is number 0, is left out again.
        return raw[1:]

    def _expansion(self, columns: Sequence[int], sign: float) -> Iterator[tuple[int, int, Any]]:
        """Expand a model's columns at x + sign · origin in its columns at x, binomially.

        Each (i, lower, weight) says that column i has `weight` times column `lower` in its sum.
        Both count the constant as 0, and then the `columns` from 1.
        """
        places = [(ONE, 0), *(self.places[column] for column in columns)]
        position = {place: i for i, place in enumerate(places)}
        for i, (monomial, level) in enumerate(places):
            moved = {base: k for base, k in monomial.powers if base in self.origins}
            for exponents in product(*(range(k + 1) for k in moved.values())):
                lower = dict(zip(moved, exponents, strict=True))
                # By the binomial theorem, (x + c)^k has C(k, j) c^(k - j) times x^j.
                weight = prod(
                    comb(k, lower[base]) * np.power(sign * self.origins[base], k - lower[base])
                    for base, k in moved.items()
                )
                if lower == moved:
                    yield i, i, weight
                else:
                    yield i, position[monomial.with_powers(lower), level], weight


def ranges_of(powers: Powers, backend: Backend, block: Block) -> Ranges:
    """The range of each base that may get a new origin, over a block's rows of positive weight."""
    values = base_values(backend.to_host(block.x), powers.places, powers.movable)
    weights = None if block.weights is None else backend.to_host(block.weights)
    return Ranges.of(values.values(), weights)


def _far_enough(powers: Powers) -> np.ndarray:
    """(bases,): the distance from zero, against its own range, at which a base is shifted.

    A term of degree d magnifies rounding errors by about the d-th power of that distance.
    """
    # `movable` has the degree d of each base's highest term.
    return MOST_MAGNIFICATION ** (1 / np.array(list(powers.movable.values())))


def origins_of(powers: Powers, ranges: Ranges) -> np.ndarray:
    """(..., bases): the middle of each base's range, or 0 if that is near enough to zero."""
    return np.where(ranges.distance > _far_enough(powers), ranges.middle, 0.0)


def sample_span(rows: int) -> slice:
    """About 1,000 evenly spaced rows out of so many, as a sample for `find_shift`."""
    return slice(None, None, 1 + rows // 1000)


def find_shift(
    powers: Powers, rows: Rows, backend: Backend, sample: Block | None = None
) -> Shift | None:
    """The new origins of the bases that lie far from zero, or None if none does.

    It takes a pass over the rows, unless a sample of them shows that all are near zero. With rows
    that come only once, the sample has to do. Should it mislead, the term is refused later.
    """
    measure = partial(ranges_of, powers, backend)
    ranges = None if sample is None else measure(sample)
    all_are_near = ranges is not None and (ranges.distance <= _far_enough(powers)).all()
    if not all_are_near and _can_replay(rows):
        ranges = rows.map_reduce(measure, Ranges.merge)
    if ranges is None:
        return None
    found = origins_of(powers, ranges).tolist()
    # An origin of 0 means that the base stays as it is.
    origins = {base: origin for base, origin in zip(powers.movable, found, strict=True) if origin}
    return Shift(origins, powers.places) if origins else None


def _can_replay(rows: Rows) -> bool:
    """Whether the rows can be read more than once."""
    try:
        rows.check_replay("the origin of powers")
    except InputError:
        return False
    return True
