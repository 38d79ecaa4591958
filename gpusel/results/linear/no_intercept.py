"""Factors without an intercept.

The search codes them as a hidden constant and contrasts. `lm` has no such constant: it gives
each level of the first factor a coefficient of its own, and so does a Fit.
"""

from typing import NamedTuple

import numpy as np

from gpusel.inputs.design.terms import Terms
from gpusel.reduction.factor import Factor
from gpusel.reduction.rank import orthogonalise
from gpusel.rounding import EMPTY_LEVEL


class FirstFactor(NamedTuple):
    """A model's first factor, by position among the model's columns."""

    name: str
    """The first level's, which takes the constant's place."""
    first: int
    others: np.ndarray
    length: np.ndarray
    """Of all the model's columns, as `lm` codes them."""

    def recode(self, values: np.ndarray) -> np.ndarray:
        """From differences to each level's own value. A level without rows has none."""
        values, own = values.copy(), np.r_[self.first, self.others]
        values[own] = np.nan_to_num(values[own])
        values[self.others] += values[self.first]
        values[self.length == 0] = np.nan
        return values


def place_constant(terms: Terms, members: list[int], factor: Factor, size: int) -> list[int]:
    """A model's terms, with the constant before its first factor, or gone if they span it."""
    if terms.constant not in members:
        return members
    others = [term for term in members if term != terms.constant]
    starts = {columns[0] for _, columns in terms.first_levels}
    for place, term in enumerate(others):
        if starts.intersection(terms.items[term].columns):
            return [*others[:place], terms.constant, *others[place:]]
    standard = factor.to_host().standard_root()[:, terms.columns(others)]
    return others if orthogonalise(standard)[1].sum() == size else [terms.constant, *others]


def first_factor(terms: Terms, columns: np.ndarray, factor: Factor) -> FirstFactor | None:
    if terms.constant is None:
        return None
    place = {column: j for j, column in enumerate(columns.tolist())}
    held = [(name, own) for name, own in terms.first_levels if own[0] in place]
    if not held:
        return None
    name, own = held[0]
    first, others = place[terms.items[terms.constant].columns[0]], [place[j] for j in own]
    length, root = factor.to_host().x_length[columns], factor.to_host().root[:, columns]
    share = (((root[:, first] - root[:, others].sum(axis=1)) / length[first]) ** 2).sum()
    length[first] *= np.sqrt(share) if share > EMPTY_LEVEL else 0.0
    return FirstFactor(name, first, np.array(others), length)
