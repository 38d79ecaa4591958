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
        """Turn the search's coefficients into one for each level, as `lm` has them.

        Along its first axis, `values` has the constant at `first`, and the other levels'
        differences from it at `others`. A level without rows gets NaN.
        """
        values = values.copy()
        own = np.r_[self.first, self.others]
        # An aliased level's NaN counts as 0, so that it does not spread to the other levels.
        values[own] = np.nan_to_num(values[own])
        values[self.others] += values[self.first]
        values[self.length == 0] = np.nan
        return values


def place_constant(terms: Terms, members: list[int], factor: Factor, size: int) -> list[int]:
    """A model's terms in the order of its coefficients, with the hidden constant in place.

    The constant goes just before the first factor, whose first level it will stand for. If there is
    no such factor, it goes first, or is left out if the other terms alone reach the model's rank
    `size`.
    """
    if terms.constant not in members:
        return members
    others = [term for term in members if term != terms.constant]
    # The first column of each factor whose first level has no column.
    starts = {columns[0] for _, columns in terms.first_levels}
    for place, term in enumerate(others):
        if starts.intersection(terms.items[term].columns):
            return [*others[:place], terms.constant, *others[place:]]
    standard = factor.to_host().standard_root()[:, terms.columns(others)]
    _, adds_rank = orthogonalise(standard)
    others_span_it = adds_rank.sum() == size
    return others if others_span_it else [terms.constant, *others]


def first_factor(terms: Terms, columns: np.ndarray, factor: Factor) -> FirstFactor | None:
    """The factor that gets a coefficient for every level, in a model without an intercept.

    `columns` are the model's, among the design's. It is None if the model has no such factor.
    """
    if terms.constant is None:
        return None
    place = {column: position for position, column in enumerate(columns.tolist())}
    held = [(name, own) for name, own in terms.first_levels if own[0] in place]
    if not held:
        return None
    # The model's first such factor: the name of its first level, and the columns of its others.
    name, own = held[0]
    first = place[terms.items[terms.constant].columns[0]]
    others = [place[column] for column in own]

    # The first level's column is the constant less the columns of the other levels.
    factor = factor.to_host()
    root = factor.root[:, columns]
    first_level = root[:, first] - root[:, others].sum(axis=1)
    length = factor.x_length[columns]
    # A level's squared length, over the constant's, is its share of the rows. An empty level gets
    # the length 0.
    share_of_rows = ((first_level / length[first]) ** 2).sum()
    length[first] *= np.sqrt(share_of_rows) if share_of_rows > EMPTY_LEVEL else 0.0
    return FirstFactor(name, first, np.array(others), length)
