"""The rows of a logistic or Poisson model. Unlike least squares, every fit needs them all."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpusel.glm.families import Family
from gpusel.inputs.design.rows import Block

# Rows are merged if that leaves at most this share of them. On tall data, a sample is tried first.
_WORTH_MERGING = 0.9
_SAMPLED_ROWS = 20_000


@dataclass(frozen=True)
class GlmRows:
    """Complete rows in float64, on the host. The arrays may be the caller's, and are only read."""

    x: np.ndarray
    """(rows, columns), without an intercept."""
    y: np.ndarray
    """(rows,): counts, or shares from 0 to 1."""
    weights: np.ndarray | None = None
    """Prior weights. Unless `trials` are given, they are the trials of a binomial response."""
    offset: np.ndarray | None = None
    trials: np.ndarray | None = None
    """Successes plus failures, for a response that was given as those two."""

    @cached_property
    def prior(self) -> np.ndarray:
        """What each row's deviance is multiplied by: its weight times its trials. It may be 0."""
        prior = np.ones(len(self.y)) if self.weights is None else self.weights
        return prior if self.trials is None else prior * self.trials

    @cached_property
    def n(self) -> int:
        """The number of rows that count."""
        return int(np.count_nonzero(self.prior))

    def take(self, which: np.ndarray) -> "GlmRows":
        """The rows that the mask or indices `which` select, with their weights and offsets."""
        optional = (self.weights, self.offset, self.trials)
        weights, offset, trials = (None if each is None else each[which] for each in optional)
        return GlmRows(self.x[which], self.y[which], weights, offset, trials)

    def counted(self) -> "GlmRows":
        """The rows that count in a fit, which are those whose prior weight is not 0."""
        return self if self.n == len(self.y) else self.take(self.prior > 0)

    def as_block(self) -> Block:
        """The rows as least squares should see them, when it decides which columns are dependent.

        The block has one response, no offset, and the `prior` as its weights if any were given.
        """
        is_weighted = self.weights is not None or self.trials is not None
        return Block(self.x, self.y[:, None], self.prior if is_weighted else None)

    def saturated_log_likelihood(self, family: Family) -> float:
        """The log-likelihood of the model that fits each row that counts exactly.

        Any model's log-likelihood is this less half its deviance, which is how the criteria get it.
        """
        counts = self.prior > 0
        weights = np.ones(self.n) if self.weights is None else self.weights[counts]
        trials = None if self.trials is None else self.trials[counts]
        return family.saturated_log_likelihood(self.y[counts], weights, trials)


def merge_equal_rows(rows: GlmRows, family: Family) -> tuple[GlmRows, float]:
    """Merge the rows that have equal columns and offsets, so that every fit has fewer to pass over.

    Every model gives such a set of rows one mean. The merged row has their total weight and their
    mean response. Returns the merged rows, and the deviance within the sets, which must be added to
    a model's deviance on those rows. If merging would save little, the rows come back as they are,
    with 0. No row may have the weight 0.
    """
    # If a large sample has no repeat at all, the whole is unlikely to have enough.
    if len(rows.y) > 2 * _SAMPLED_ROWS:
        sample = np.random.default_rng(0).choice(len(rows.y), _SAMPLED_ROWS, replace=False)
        if _are_distinct(_fingerprints(rows.take(sample)), 1.0):
            return rows, 0.0
    fingerprints = _fingerprints(rows)
    if _are_distinct(fingerprints, _WORTH_MERGING):
        return rows, 0.0

    _, first, group = np.unique(fingerprints, return_index=True, return_inverse=True)
    # Unequal rows may share a fingerprint. Those that differ from their set's first stay alone.
    differs = np.zeros(len(group), dtype=bool)
    leader = first[group]
    for column in rows.x.T if rows.offset is None else [*rows.x.T, rows.offset]:
        differs |= column != column[leader]
    (alone,) = differs.nonzero()
    group[alone] = len(first) + np.arange(len(alone))
    first = np.concatenate([first, alone])

    prior = np.bincount(group, rows.prior)
    # Measured from one of its members, the mean of equal responses is exactly their value.
    excess = rows.y - rows.y[first][group]
    y = rows.y[first] + np.bincount(group, rows.prior * excess) / prior
    within = rows.prior @ family.unit_deviance(rows.y, y[group])
    offset = None if rows.offset is None else rows.offset[first]
    return GlmRows(rows.x[first], y, prior, offset), float(within)


def _fingerprints(rows: GlmRows) -> np.ndarray:
    """A number for each row, which rows with equal columns and offsets share, and others seldom do.

    It is a sum of the row's cells with irregular factors. `einsum` makes it, because BLAS would
    round equal rows differently according to their position.
    """
    # cos 1, cos 4, cos 9, ... are fixed numbers with no simple relation among them.
    factors = np.cos(np.arange(1.0, rows.x.shape[1] + 1) ** 2)
    fingerprints = np.einsum("ij,j->i", rows.x, factors)
    return fingerprints if rows.offset is None else fingerprints + rows.offset


def _are_distinct(fingerprints: np.ndarray, share: float) -> bool:
    """Whether the number of distinct `fingerprints` is at least this `share` of them all.

    Merging the rows that share one would then save too little.
    """
    # In sorted order, each change begins a new value, and so does the first entry.
    distinct = 1 + np.count_nonzero(np.diff(np.sort(fingerprints)))
    return bool(distinct >= share * len(fingerprints))
