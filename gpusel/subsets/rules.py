"""Which sets of terms a search may try: the included terms and the hierarchy."""

from functools import cached_property

import numpy as np

from gpusel.inputs.design.terms import Terms


class Rules:
    """The part of a Problem that depends on its terms alone.

    A valid model holds the included terms and the ancestors of all its terms. Those need only be
    spanned, so they may be aliased within the model. Every other term must add to its rank.
    """

    terms: Terms

    @cached_property
    def lineage(self) -> np.ndarray:
        """(pairs, 2): every pair of a term and one of its ancestors."""
        items = self.terms.items
        pairs = [
            (t, a) for t in range(len(items)) if items[t].parents for a in self.terms.ancestors(t)
        ]
        return np.array(pairs, dtype=np.int64).reshape(-1, 2)

    @cached_property
    def forced(self) -> np.ndarray:
        """A mask of the terms that every model holds: the included ones and their ancestors."""
        forced = np.zeros(len(self.terms), dtype=bool)
        forced[list(self.terms.with_ancestors(self.terms.include))] = True
        return forced

    @cached_property
    def unrelated(self) -> np.ndarray:
        """The terms that neither the hierarchy nor a conflict ties to another."""
        unrelated = np.ones(len(self.terms), dtype=bool)
        unrelated[self.lineage.ravel()] = False
        unrelated[[term for terms in self.terms.conflicts or () for term in terms]] = False
        return unrelated

    @cached_property
    def may_be_spanned(self) -> np.ndarray:
        """The terms that a valid model may hold though its other terms span them.

        A child of the hidden constant is one: if it is the only child, it brings the constant.
        """
        # They are the forced terms, every ancestor, and the children of the hidden constant.
        spared = self.forced.copy()
        child, ancestor = self.lineage.T
        spared[ancestor] = True
        if self.terms.constant is not None:
            spared[child[ancestor == self.terms.constant]] = True
        return spared

    def required(self, members: np.ndarray) -> np.ndarray:
        """For each row of a boolean (models, terms) array, the terms that the rules demand.

        Those are the forced terms, and the ancestors of the model's own. The result has the same
        shape.
        """
        required = self.forced[None].repeat(len(members), axis=0)
        if len(self.lineage):
            child, ancestor = self.lineage.T
            # Each pair of the lineage whose child a model holds makes that pair's ancestor
            # required.
            model, pair = members[:, child].nonzero()
            required[model, ancestor[pair]] = True
        return required

    def completed(self, members: np.ndarray) -> np.ndarray:
        """Each row of a boolean (models, terms) array, with the terms added that it requires.

        The hidden constant never stands alone, so it is taken out where nothing requires it.
        """
        required = self.required(members)
        completed = members | required
        constant = self.terms.constant
        if constant is not None:
            completed[:, constant] = required[:, constant]
        return completed

    def may_leave(self, members: np.ndarray) -> np.ndarray:
        """The numbers of the terms in one model's mask that are neither forced nor ancestors."""
        return np.flatnonzero(members & ~self.required(members[None])[0])

    def without(self, members: np.ndarray, term: int) -> np.ndarray:
        """One model less a term, and less the hidden constant if only that term needed it."""
        others = members & (np.arange(len(members)) != term)
        return self.completed(others[None])[0]

    def obeys_rules(self, members: np.ndarray) -> np.ndarray:
        """Which of these sets of terms hold the forced terms and obey the hierarchy."""
        child, ancestor = self.lineage.T
        obeys = members[:, self.forced].all(axis=1)
        # In each pair of the lineage, the ancestor is in or the child is out.
        obeys &= (members[:, ancestor] | ~members[:, child]).all(axis=1)
        constant = self.terms.constant
        if constant is not None:
            # The hidden constant is in exactly when one of its children is.
            obeys &= members[:, constant] == members[:, child[ancestor == constant]].any(axis=1)
        return obeys
