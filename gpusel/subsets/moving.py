"""Models that a term can enter or leave, as a stepwise path needs them.

The two classes here fit each neighbour afresh, so they serve any kind of model. An engine that can
update a fit supplies its own.
"""

from collections.abc import Callable
from typing import Protocol, TypeAlias

import numpy as np

from gpusel.pieces import slices
from gpusel.subsets.goal import Watch
from gpusel.subsets.models import Models
from gpusel.subsets.problem import Problem

Score: TypeAlias = Callable[[np.ndarray], tuple[Models, np.ndarray]]
"""An `Engine.score`."""

_FITS_AT_ONCE = 16  # between looks at the clock


class Growing(Protocol):
    """The current model of forward selection."""

    @property
    def size(self) -> int: ...

    @property
    def loss(self) -> float: ...

    def add(self, terms: np.ndarray) -> bool:
        """Take in the terms of this mask. Returns whether each of their columns adds rank."""
        ...

    def spanned(self) -> np.ndarray:
        """A mask of the terms that have nothing to add."""
        ...

    def gains(self, terms: np.ndarray) -> np.ndarray:
        """For each of these terms, the fall in the loss if it entered, per unit of rank added."""
        ...


class Shrinking(Protocol):
    """The current model of backward elimination.

    It never holds a term that adds nothing, unless the rules require that term.
    """

    members: np.ndarray

    def model(self) -> Models:
        """The current model, as a list of one."""
        ...

    def costs(self, terms: np.ndarray) -> np.ndarray:
        """For each of these terms, the rise in the loss if it left, per unit of rank lost."""
        ...

    def drop(self, term: int) -> None:
        """Take out this term, and any that is then redundant."""
        ...


def _scored(score: Score, members: np.ndarray, watch: Watch) -> Models:
    """Fit each row of a boolean (models, terms) array, whether it is valid or not.

    They are fitted a few at a time, so that `watch` can end a long step.
    """
    parts = [Models.none(members.shape[1])]
    for some in slices(len(members), _FITS_AT_ONCE):
        watch()
        parts.append(score(members[some])[0])
    return Models.join(parts)


class GrowingByScores:
    """A `Growing` model that finds each term's gain by fitting the model with that term."""

    def __init__(self, problem: Problem, score: Score, watch: Watch) -> None:
        self.problem = problem
        self.score = score
        self.watch = watch
        self.members = np.zeros(len(problem.terms), dtype=bool)
        self.size = 0
        self.loss = 1.0
        self._neighbours: Models | None = None

    def add(self, terms: np.ndarray) -> bool:
        """Take in the terms of this mask. Returns whether each of their columns adds rank."""
        size_if_regular = self.size + self.problem.widths @ terms
        self.members = self.members | terms
        model = self.score(self.members[None])[0]
        self.size = int(model.size[0])
        self.loss = float(model.loss[0])
        self._neighbours = None
        return bool(self.size == size_if_regular)

    def spanned(self) -> np.ndarray:
        """A mask of the terms that would not raise the model's size."""
        return self._with_each_term().size == self.size

    def gains(self, terms: np.ndarray) -> np.ndarray:
        """For each of these terms, the fall in the loss if it entered, per unit of rank added."""
        larger = self._with_each_term().take(terms)
        gain = np.maximum(self.loss - larger.loss, 0.0)
        return gain / np.maximum(larger.size - self.size, 1)

    def _with_each_term(self) -> Models:
        """For each term, the fit of this model with that term too. Kept until the model grows."""
        if self._neighbours is None:
            one_more = self.members | np.eye(len(self.members), dtype=bool)
            self._neighbours = _scored(self.score, one_more, self.watch)
        return self._neighbours


class ShrinkingByScores:
    """A `Shrinking` model that finds each term's cost by fitting the model without that term."""

    def __init__(self, problem: Problem, score: Score, members: np.ndarray, watch: Watch) -> None:
        self.problem = problem
        self.score = score
        self.watch = watch
        self._fit(members)

    def model(self) -> Models:
        """The current model, as a list of one."""
        return self._model

    def costs(self, terms: np.ndarray) -> np.ndarray:
        """For each of these terms, the rise in the loss if it left, per unit of rank lost."""
        smaller = self._without_each(terms)
        lost_rank = self._model.size - smaller.size
        return (smaller.loss - self._model.loss) / np.maximum(lost_rank, 1)

    def drop(self, term: int) -> None:
        """Take out this term, and any that is then redundant, and fit what is left."""
        self._fit(self.problem.without(self.members, term))

    def _without_each(self, terms: np.ndarray) -> Models:
        """For each of these terms, the fit of this model without it."""
        sets = [self.problem.without(self.members, term) for term in terms]
        members = np.array(sets, dtype=bool).reshape(len(terms), len(self.members))
        return _scored(self.score, members, self.watch)

    def _fit(self, members: np.ndarray) -> None:
        """Fit these terms, and then drop the last redundant one if there is any."""
        self.members = members
        self._model = self.score(members[None])[0]
        widths = self.problem.widths[members]
        # If every term has columns and each adds to the rank, none is redundant.
        if widths.all() and self._model.size[0] == widths.sum():
            return
        optional = self.problem.may_leave(members)
        redundant = optional[self._without_each(optional).size == self._model.size]
        if len(redundant):
            self.drop(redundant[-1])
