"""How well predicted probabilities tell the events from the other trials."""

from typing import NamedTuple

import numpy as np

# Rounding may give equal rows log-odds that differ by this much.
_TIED_LINKS = 1e-10


class Roc(NamedTuple):
    """The shares of each kind of trial that lie above a threshold, as that falls from the top."""

    false_positive: np.ndarray
    true_positive: np.ndarray

    @property
    def area(self) -> float:
        """The chance that an event outranks a trial without one. A tie counts half."""
        # The trapezoid rule, in which a run of ties is a sloping piece of the curve.
        heights = (self.true_positive[1:] + self.true_positive[:-1]) / 2
        return float(np.diff(self.false_positive) @ heights)


def roc_curve(links: np.ndarray, shares: np.ndarray, trials: np.ndarray) -> Roc:
    """The ROC curve of rows that are ranked by their predicted log odds, the `links`.

    Each array has an entry for each row. `shares` are those of successes among its `trials`.
    """
    order, ends = _tied_runs(links, trials)
    # The running totals at the end of each run of ties, after the curve's start at 0.
    successes = np.r_[0.0, (trials * shares)[order].cumsum()[ends]]
    failures = np.r_[0.0, (trials * (1 - shares))[order].cumsum()[ends]]
    return Roc(failures / failures[-1], successes / successes[-1])


def risk_groups(links: np.ndarray, trials: np.ndarray, count: int) -> list[np.ndarray]:
    """The rows' positions in at most `count` groups of similar risk, for a calibration plot.

    The rows are ranked by their log odds, the `links`. The groups have about equally many `trials`,
    and tied rows stay together.
    """
    order, ends = _tied_runs(links, trials)
    # The trials up to the end of each run of ties, and the totals at which equal groups would end.
    reached = trials[order].cumsum()[ends]
    marks = reached[-1] * np.arange(1, count) / count
    # Each group ends with the run that reaches its mark, and the next starts one place later.
    cuts = np.unique(ends[np.searchsorted(reached, marks)]) + 1
    return [group for group in np.split(order, cuts) if len(group)]


def _tied_runs(links: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have trials, from the highest link down, and where their ties end.

    The second array has the last place, in that order, of each run of equal links. No threshold can
    part such a run.
    """
    (counted,) = trials.nonzero()
    order = counted[np.argsort(-links[counted])]
    falling = links[order]
    is_last = np.append(falling[:-1] > falling[1:] + _TIED_LINKS, True)
    return order, np.flatnonzero(is_last)
