"""Which models are separated, and which levels of a model are the cause."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np

from gpusel.inputs.design.design import Design
from gpusel.inputs.design.specification import name_of
from gpusel.results.text.printing import counted

_MODELS_FOR_A_FIT = 4


def mark_separated(members: np.ndarray, separates: Callable[[np.ndarray], bool]) -> np.ndarray:
    """Which models of a boolean (models, terms) array are separated, by as few fits as will do.

    `separates` fits the model with one mask of terms, and says whether it is separated.

    More terms never end a separation. So no model of a set is separated if their union is not, and
    all are if their intersection is. Mostly one fit settles the whole table.
    """
    marks = np.zeros(len(members), dtype=bool)

    @cache
    def is_separated(terms: bytes) -> bool:
        """`separates`, for a mask that is given as bytes so that the answers can be cached."""
        return separates(np.frombuffer(terms, dtype=bool))

    waiting = [np.arange(len(members))] if len(members) else []
    while waiting:
        models = waiting.pop()
        in_any = members[models].any(axis=0)
        in_all = members[models].all(axis=0)
        if not is_separated(in_any.tobytes()):
            continue
        if is_separated(in_all.tobytes()):
            marks[models] = True
            continue
        if len(models) > _MODELS_FOR_A_FIT * np.count_nonzero(in_any):
            # It pays to leave out each term that the separation does not need, by a fit for each.
            for term in np.flatnonzero(in_any & ~in_all):
                # Take the term out, and put it back if the model without it is no longer separated.
                in_any[term] = False
                in_any[term] = not is_separated(in_any.tobytes())
        # Split the set by the term that the fewest of its models hold.
        # A term that cannot split the set gets the full count, and so is never the least.
        holders = np.where(in_any & ~in_all, members[models].sum(axis=0), len(models))
        holds = members[models, holders.argmin()]
        waiting += [models[holds], models[~holds]]
    return marks


def separating_levels(
    design: Design, terms: Sequence[int], x: np.ndarray, separated: np.ndarray
) -> list[str]:
    """The levels of these terms in which every row is separated, each with its number of rows.

    `x` has the terms' columns, and `separated` is a mask of its rows.
    """
    return [
        f"{name} ({counted(int(has_level.sum()), 'row')})"
        for name, has_level in levels_of(design, terms, x)
        if has_level.any() and separated[has_level].all()
    ]


def levels_of(
    design: Design, terms: Sequence[int], x: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    """Each level of these terms: its name, and a mask of the rows that have it.

    `x` has the terms' columns, one term after another.
    """
    start = 0
    for term in terms:
        end = start + len(design.terms.items[term].columns)
        yield from _levels(design, term, x[:, start:end])
        start = end


def _levels(design: Design, term: int, x: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Each level of one term: its name, and a mask of the rows that have it.

    A term has levels only if its columns x hold only 0 and 1. A factor's levels are named by their
    labels. In any other term, each column has the levels 1 and 0.
    """
    if not np.isin(x, (0.0, 1.0)).all():
        return
    item = design.terms.items[term]
    # Each factor's levels, by its name. The coding of a plain matrix has none.
    levels = {
        name_of((factor,)): own for factor, own in getattr(design.coding, "levels", {}).items()
    }
    if len(item.names) == 1 and item.names[0] in levels:
        (name,) = item.names
        own = levels[name]
        if len(own) > x.shape[1]:  # the first level has no column
            x = np.column_stack([~x.any(axis=1), x])
        for level, column in zip(own, x.T, strict=True):
            yield f"{name} = {level}", column == 1
        return
    for place, column in zip(item.columns, x.T, strict=True):
        for value in (1, 0):
            yield f"{design.terms.column_names[place]} = {value}", column == value
