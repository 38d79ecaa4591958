"""The rows of a logistic or Poisson model. Unlike least squares, every fit needs them all."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpusel.glm.families import Family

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
        optional = (self.weights, self.offset, self.trials)
        weights, offset, trials = (None if each is None else each[which] for each in optional)
        return GlmRows(self.x[which], self.y[which], weights, offset, trials)

    def counted(self) -> "GlmRows":
        """Without the rows of weight 0."""
        return self if self.n == len(self.y) else self.take(self.prior > 0)

    def saturated_log_likelihood(self, family: Family) -> float:
        counts = self.prior > 0
        weights = np.ones(self.n) if self.weights is None else self.weights[counts]
        trials = None if self.trials is None else self.trials[counts]
        return family.saturated_log_likelihood(self.y[counts], weights, trials)


def merge_equal_rows(rows: GlmRows, family: Family) -> tuple[GlmRows, float]:
    """One row for each set with equal columns and offsets, and the deviance within those sets.

    Every model gives such a set one mean. So its deviance is that on the merged rows, plus the
    second result. No row may have the weight 0.
    """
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
    """A number for each row, which equal rows share. BLAS would round by a row's position."""
    factors = np.cos(np.arange(1.0, rows.x.shape[1] + 1) ** 2)
    fingerprints = np.einsum("ij,j->i", rows.x, factors)
    return fingerprints if rows.offset is None else fingerprints + rows.offset


def _are_distinct(fingerprints: np.ndarray, share: float) -> bool:
    """Whether at least this share of them is left without the repeats."""
    distinct = 1 + np.count_nonzero(np.diff(np.sort(fingerprints)))
    return bool(distinct >= share * len(fingerprints))
