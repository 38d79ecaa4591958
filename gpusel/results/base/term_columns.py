"""A model's terms as tests see them: which of its columns each has, and which contain it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpusel.errors import InputError, true_or_false
from gpusel.inputs.design.design import Design


class TermColumns(NamedTuple):
    name: str
    positions: np.ndarray
    """Among the model's columns, which do not count the intercept."""
    containers: list[int]
    """The places in the list of those interactions that have all of this term's variables."""


def check_sequential(sequential: object) -> bool:
    """The argument of `anova`, in whose place those who know R may give a second fit."""
    if hasattr(sequential, "anova"):
        raise InputError(
            "anova() tests each term of one fit, and takes no second fit. gpusel.compare sets "
            "fits side by side, and to_statsmodels() can test several terms together."
        )
    return true_or_false("sequential", sequential)


def term_columns(design: Design, members: Sequence[int]) -> list[TermColumns]:
    """One entry for each of a model's terms, which are `members` in the coefficients' order.

    Without an intercept, the hidden constant counts with the factor after it, as in R.
    """
    terms = design.terms
    named = []
    positions = []
    start = 0
    end = 0
    for term in members:
        end += len(terms.items[term].columns)
        # After the constant `start` stays where it is, so its column joins the next term's.
        if term != terms.constant:
            named.append(terms.items[term])
            positions.append(np.arange(start, end))
            start = end
    containers = _containers(design, [term.columns for term in named])
    names = [" + ".join(term.names) for term in named]
    return list(map(TermColumns, names, positions, containers))


def _containers(design: Design, columns: list[tuple[int, ...]]) -> list[list[int]]:
    """For each of the terms with these columns, the places of the others that contain it.

    This is R's rule, by which a:b contains a, but I(a^2) is a variable of its own.
    """
    if design.powers is None:
        return [[] for _ in columns]
    variables_of = {
        column: frozenset(coded.variables)
        for coded in design.powers.terms
        for column in coded.columns
    }
    # A group of terms has a product of variables for each of its members.
    products = [{variables_of[column] for column in own} for own in columns]
    interactions = [
        (place, product)
        for place, own in enumerate(products)
        for product in own
        if len(product) > 1
    ]
    containers = []
    for place, own in enumerate(products):
        # For sets, < asks for a proper subset.
        found = {other for other, large in interactions if any(small < large for small in own)}
        # A group may hold both a variable and its interaction, but does not contain itself.
        containers.append(sorted(found - {place}))
    return containers
