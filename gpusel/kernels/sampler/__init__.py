"""A Markov chain over the valid models, for averages that are too large to enumerate.

    model  the current model's QR, which terms enter and leave
    rules  which models count, and their weights
    moves  the ways from one model to the next, and the entry point

To flip a term is to bring it in if it is out, and to take it out if it is in. This module has the
arrays, which the host allocates.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from gpusel.kernels.signature import Bits1, Flags1, Flags2, Floats1, Floats2, Floats3, Ints1, Ints2

Rotated: TypeAlias = Floats2
"""(rows, padded columns): Q' times all the columns and the response, for the current model's Q.

The first `size` rows hold the basis' triangle. The rows below hold every column's residual.
"""
Basis: TypeAlias = Ints1
"""(rows,): the model's columns that add to its rank, in the triangle's order."""
Places: TypeAlias = Ints1
"""(columns,): each column's position in the basis, or −1."""

Tally: TypeAlias = Ints1
"""The whole numbers that describe the current model."""
SIZE = 0  # its rank, and so the length of the basis
WIDTH = 1  # its number of columns, in which a term without any counts as 1
COUNT = 2  # how many of its terms are `Target.counted`
UPDATES = 3  # how many columns have entered or left since the last fresh QR
RESPONSE = 4  # the response's column, which is the last

Sums: TypeAlias = Floats2
"""(3, padded columns or rows): inner products of the residuals, and scratch."""
SQUARES = 0  # each column's squared residual. The response's is the RSS
PRODUCTS = 1  # the product of each column's residual with the response's
DIRECTION = 2  # scratch for one vector, with an entry for each row

ROW_MULTIPLE = 16
"""The rows of `work` and `sums` are padded to whole pairs of packs."""


class Target(NamedTuple):
    """The models and their weights, in proportion to which the chain visits them.

    ln weight = by_size[size] + by_count[count] + Σ by_term[held] − power × ln(RSS + shift).
    """

    matrix: Floats2
    """(rows, columns + 1): the Factor's columns, term by term, and then the response."""
    starts: Ints1
    """(terms + 1,): term t has the columns from starts[t] up to starts[t + 1]."""
    ancestors: Ints1
    """Those of term t are from ancestor_starts[t] up to ancestor_starts[t + 1]."""
    ancestor_starts: Ints1
    constant: int
    """The hidden constant, which comes and goes with the terms that need it; or −1."""
    optional: Flags1
    """(terms,): which terms a move may choose, which is all but that one and the forced ones."""
    single: Flags1
    """(terms,): which of those have one column, and never bring the constant."""
    children: Ints1
    """A list of the optional terms that have ancestors."""
    counted: Flags1
    """(terms,): which terms count for a prior on the number of terms."""
    by_size: Floats1
    by_count: Floats1
    by_term: Floats1
    power: float
    shift: float
    rates: Floats1
    """(terms,): the share of sweeps that try each term, if that takes an update of the QR."""
    exchanges: float
    """The share of sweeps that try an exchange of any terms."""
    conflicts: Ints2
    bases: Floats3
    """These two are those of `kernels.vetoes`."""


class Peaks(NamedTuple):
    """Modes of the weights: heavy models that lie far apart, between which a chain jumps."""

    members: Flags2
    """(peaks, terms)."""
    chances: Floats1
    """(peaks,): how often a jump aims at each. They add up to 1."""


class Catalogue(NamedTuple):
    """Heavy models whose weights are known, in the order of their keys."""

    members: Flags2
    """(models, terms)."""
    keys: Ints1
    """(models,): a hash by which each is looked up, which is the sum of its `term_keys`."""
    term_keys: Ints1
    """(terms,)."""
    cumulative: Floats1
    """(models,): the running sum of the weights, which ends in 1."""

    def lists(self, members: np.ndarray) -> np.ndarray:
        """Which of these models, of shape (models, terms), have a key that is in the catalogue.

        The catalogue's weights are exact, so only the other draws add to a sampling error.
        """
        keys = members @ self.term_keys
        places = self.keys.searchsorted(keys)
        # A key above all those listed gets a place past the end, which "clip" makes the last.
        return self.keys.take(places, mode="clip") == keys


class Chain(NamedTuple):
    """`held` and `random` are the chain's state. All else follows from them, or is scratch."""

    held: Flags1
    """(terms,): the current model."""
    random: Bits1
    """The first entry is the state of the random numbers."""
    work: Rotated
    sums: Sums
    basis: Basis
    place: Places
    needed: Ints1
    """(terms,): how many descendants of each term are held."""
    tally: Tally
    odds: Floats1
    """(terms,): scratch, for the weights of a swap's candidates."""
    picks: Ints1
    """(terms + 1,): a list of the terms that a move proposes to flip."""
    trial: Flags1
    """(terms,): room for a model that is being tested."""
    ledger: Floats3
    """That of `kernels.vetoes`."""


class SweepRecord(NamedTuple):
    """What a run of sweeps gives: sums of inclusion probabilities, and evenly spaced draws."""

    inclusion: Floats1
    """(terms,)."""
    members: Flags2
    """(draws, terms)."""
    size: Ints1
    """(draws,)."""
    rss: Floats1
    """(draws,)."""
