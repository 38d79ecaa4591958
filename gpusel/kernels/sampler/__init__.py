"""A Markov chain over the valid models, for averages that are too large to enumerate.

`model` keeps the current model's QR, `rules` says which models count, and `moves` goes from one
to the next. This module holds what the host needs to know.
"""

from typing import NamedTuple

import numpy as np

from gpusel.kernels.signature import Bits1, Flags1, Flags2, Floats1, Floats2, Floats3, Ints1, Ints2

# The entries of `Chain.tally`. A model is regular if WIDTH, which counts each term's columns and
# at least 1, equals SIZE. COUNT is of the counted terms, and STEPS of updates since the last QR.
# LAST is the response's column.
SIZE, WIDTH, COUNT, STEPS, LAST = range(5)
# The rows of `Chain.sums`: each column's residual times itself, which for the response is the RSS,
# and times the response's; and scratch for one direction.
SQUARES, PRODUCTS, DIRECTION = range(3)
ROW_MULTIPLE = 16
"""The rows of `work` and `sums` are padded to whole pairs of packs."""


class Target(NamedTuple):
    """The models and their weights.

    ln weight = by_size[size] + by_count[count] + Σ by_term[held] - power ln(RSS + shift).
    """

    matrix: Floats2
    starts: Ints1
    ancestors: Ints1
    """Those of term t are from `ancestor_starts[t]` up to the next term's."""
    ancestor_starts: Ints1
    constant: int
    """The hidden constant, which comes and goes with its children; or -1."""
    optional: Flags1
    """Which terms a move may choose: all but that one and the forced ones."""
    single: Flags1
    """Which of those have one column, and never bring the constant."""
    children: Ints1
    """A list of the optional terms that have ancestors."""
    counted: Flags1
    by_size: Floats1
    by_count: Floats1
    by_term: Floats1
    power: float
    shift: float
    rates: Floats1
    """The share of sweeps that try each term, if that takes an update of the QR."""
    exchanges: float
    """The share of sweeps that try an exchange of any terms."""
    conflicts: Ints2
    bases: Floats3


class Peaks(NamedTuple):
    """Heavy models, between which a chain jumps."""

    members: Flags2
    """(peaks, terms), boolean."""
    chances: Floats1
    """How often a jump aims at each. They add up to 1."""


class Catalogue(NamedTuple):
    """Models whose weights are known, in the order of their keys."""

    members: Flags2
    """(models, terms), boolean."""
    keys: Ints1
    """The sum of each model's `term_keys`, by which it is looked up."""
    term_keys: Ints1
    cumulative: Floats1
    """The running sum of the models' weights, which ends in 1."""

    def lists(self, members: np.ndarray) -> np.ndarray:
        """Which of these (models, terms) have a key of the catalogue."""
        keys = members @ self.term_keys
        return self.keys.take(self.keys.searchsorted(keys), mode="clip") == keys


class Chain(NamedTuple):
    """`held` and `random` are the chain's state. All else follows from them, or is scratch."""

    held: Flags1
    random: Bits1
    work: Floats2
    """Q' times the matrix. The basis is a triangle in the first rows, above the residuals."""
    sums: Floats2
    basis: Ints1
    """The held columns that add to the rank, in the triangle's order."""
    place: Ints1
    """Each column's position in the basis, or -1."""
    needed: Ints1
    """How many held descendants each term has."""
    tally: Ints1
    odds: Floats1
    picks: Ints1
    trial: Flags1
    ledger: Floats3
    """These two are for `kernels.vetoes`."""


class Record(NamedTuple):
    """What a run of sweeps gives: sums of inclusion probabilities, and evenly spaced draws."""

    inclusion: Floats1
    members: Flags2
    size: Ints1
    rss: Floats1
