"""A Markov chain over the valid models, for averages that are too large to enumerate.

`model` keeps the current model's QR, `rules` says which models count, and `moves` goes from one
to the next. This module holds what the host needs to know, and imports no compiler.
"""

from typing import NamedTuple

import numpy as np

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

    matrix: np.ndarray
    starts: np.ndarray
    ancestors: np.ndarray
    """Those of term t are from `ancestor_starts[t]` up to the next term's."""
    ancestor_starts: np.ndarray
    constant: int
    """The hidden constant, which comes and goes with its children; or -1."""
    optional: np.ndarray
    """Which terms a move may choose: all but that one and the forced ones."""
    single: np.ndarray
    """Which of those have one column, and never bring the constant."""
    children: np.ndarray
    """A list of the optional terms that have ancestors."""
    counted: np.ndarray
    by_size: np.ndarray
    by_count: np.ndarray
    by_term: np.ndarray
    power: float
    shift: float
    rates: np.ndarray
    """The share of sweeps that try each term, if that takes an update of the QR."""
    exchanges: float
    """The share of sweeps that try an exchange of any terms."""
    conflicts: np.ndarray
    bases: np.ndarray


class Peaks(NamedTuple):
    """Heavy models, between which a chain jumps."""

    members: np.ndarray
    """(peaks, terms), boolean."""
    chances: np.ndarray
    """How often a jump aims at each. They add up to 1."""


class Catalogue(NamedTuple):
    """Models whose weights are known, in the order of their keys."""

    members: np.ndarray
    """(models, terms), boolean."""
    keys: np.ndarray
    """The sum of each model's `term_keys`, by which it is looked up."""
    term_keys: np.ndarray
    cumulative: np.ndarray
    """The running sum of the models' weights, which ends in 1."""

    def lists(self, members: np.ndarray) -> np.ndarray:
        """Which of these (models, terms) have a key of the catalogue."""
        keys = members @ self.term_keys
        return self.keys.take(self.keys.searchsorted(keys), mode="clip") == keys


class Chain(NamedTuple):
    """`held` and `random` are the chain's state. All else follows from them, or is scratch."""

    held: np.ndarray
    random: np.ndarray
    work: np.ndarray
    """Q' times the matrix. The basis is a triangle in the first rows, above the residuals."""
    sums: np.ndarray
    basis: np.ndarray
    """The held columns that add to the rank, in the triangle's order."""
    place: np.ndarray
    """Each column's position in the basis, or -1."""
    needed: np.ndarray
    """How many held descendants each term has."""
    tally: np.ndarray
    odds: np.ndarray
    picks: np.ndarray
    trial: np.ndarray
    ledger: np.ndarray
    """These two are for `kernels.vetoes`."""


class Record(NamedTuple):
    """What a run of sweeps gives: sums of inclusion probabilities, and evenly spaced draws."""

    inclusion: np.ndarray
    members: np.ndarray
    size: np.ndarray
    rss: np.ndarray
