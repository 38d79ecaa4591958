"""Where the walks of the local search start, and what each aims at."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from gpusel.kernels.local import layout
from gpusel.least_squares.local.spans import ShrinkingSpan
from gpusel.least_squares.local.walks import Walker
from gpusel.least_squares.problem import LinearProblem
from gpusel.subsets.engine import Standing
from gpusel.subsets.goal import Goal, Watch
from gpusel.subsets.models import Models

# A walk ends after this many steps without a gain: a short one from a new winner, or a long one.
_SHORT, _LONG = 8, 300
_FOUND_AGAIN = 20  # a size whose winner keeps being found again is likely to be done
_FAR = 1e3  # what each column costs by which a model misses the sizes aimed at
_SLICE = 0.01  # seconds


class TabuSearch:
    """Improves a search's winners for as long as it is run. It is seeded, and so repeatable.

    A new winner is followed up at once, at its size and those beside it. Otherwise the sizes take
    turns at long walks, from a winner of which a random part has been replaced.
    """

    def __init__(self, problem: LinearProblem, goal: Goal, largest: int, watch: Watch) -> None:
        self.problem, self.goal, self.watch = problem, goal, watch
        self.widest = int(problem.widths.max())
        self.plain = self.widest == 1 and not len(problem.lineage)
        self.room = max(min(largest + min(self.widest, largest), problem.full_size), 1)
        self.walker, self.random = Walker(problem, self.room), np.random.default_rng(0)
        self.followed = np.full(self.room + 1, np.inf)
        """By size, the RSS of the last winner that was followed up."""
        self.waiting: deque[tuple[np.ndarray, int]] = deque()
        self.tried = np.zeros(self.room + 1)
        """By size, the long walks since its winner changed. One that found it again counts more."""
        self.long_walks, self.walking, self.aim = 0, False, -1

    def step(self, standing: Standing) -> Iterator[Models]:
        """Walk for some milliseconds, and give the models that may win."""
        if not self.walking:
            self._start(standing)
        self.walking = self.walker.advance(_SLICE)
        if self.walking and self.walker.walk.control[layout.STEP] < _SHORT:
            return  # it is still going downhill, so a QR would be wasted
        if not self.walking and self.aim >= 0:
            self.tried[self.aim] += _FOUND_AGAIN if abs(self.walker.walk.best[0] - 1) < 1e-6 else 1
        members, size, rss = self.walker.take_found()
        if self.goal.criterion is not None:
            keys = standing.limits.slope[size] * rss + standing.limits.shift[size]
            members = members[np.argsort(keys)[: self.goal.nbest]]
        members = self.problem.completed(members)
        for model in members[self.problem.passes(members)]:
            yield ShrinkingSpan(self.problem, model, self.watch).model()

    def _start(self, standing: Standing) -> None:
        winners, sizes = standing.winners, standing.open_sizes[standing.open_sizes <= self.room]
        first = np.unique(winners.size, return_index=True)[1]
        best = winners.take(first[winners.size[first] <= self.room])
        new = best.take(best.loss < self.followed[best.size])
        self.followed[new.size], self.tried[new.size] = new.loss, 0
        shifts = (0, 1, -1) if self.goal.criterion is None else (0,)
        for members, size in zip(new.members, new.size.tolist(), strict=True):
            self.waiting += [(members, size + by) for by in shifts if size + by in sizes]

        if self.waiting:
            (members, aim), patience = self.waiting.popleft(), _SHORT
            self.aim = -1
        else:
            aim, patience = int(sizes[self.tried[sizes].argmin()]), _LONG
            self.aim, self.long_walks = aim, self.long_walks + 1
            near = np.abs(best.size - aim - self.random.integers(-1, 2))
            nearest = best.members[near.argmin()] if len(near) else self.problem.forced
            members = self._shaken(nearest)
        self.walker.start(members, self._by_size(standing, best, aim), winners.loss, patience)

    def _shaken(self, members: np.ndarray) -> np.ndarray:
        """A model in which random terms have taken the place of some of these."""
        problem, random = self.problem, self.random
        leaving = members & (random.random(len(members)) < random.uniform(0.1, 1.0))
        child, ancestor = problem.lineage.T
        leaving[child[leaving[ancestor]]] = True
        kept = members & ~leaving
        offered = random.permutation(np.flatnonzero(~members))
        fits = problem.widths[offered].cumsum() <= problem.widths @ (members & leaving)
        kept[offered[fits]] = True
        shaken = problem.completed(kept[None])[0]
        if problem.widths @ shaken <= self.room:
            return shaken
        return members & ~leaving | problem.forced

    def _by_size(self, standing: Standing, best: Models, aim: int) -> np.ndarray:
        """`TabuWalk.by_size`. Without a criterion, an RSS counts as a share of its size's best."""
        sizes = np.arange(self.room + 1)
        limits = standing.limits
        keep = limits.keep[: self.room + 1]
        rows = np.zeros((layout.BY_SIZE, len(sizes)))
        rows[layout.SLOPE], rows[layout.RECORD] = 1.0, -1.0
        rows[layout.RECORD, : len(keep)] = keep
        low, high = standing.open_sizes[0], min(standing.open_sizes[-1], self.room)
        if self.goal.criterion is not None:
            lines = np.array([limits.slope, limits.shift])[:, sizes.clip(low, high)]
            rows[[layout.SLOPE, layout.SHIFT]] = np.nan_to_num(lines / lines[0, 0], nan=_FAR)
        else:
            # Under rules, a swap may have to pass through other sizes.
            reach = 0 if self.plain else self.random.integers(1, self.widest + 2)
            low, high = max(low, aim - reach), min(high, aim + reach)
            if len(best.size):
                known = np.interp(sizes.clip(low, high), best.size, best.loss)
                rows[layout.SLOPE] = 1 / np.maximum(known, 1e-12)
        rows[layout.SHIFT] += _FAR * np.abs(sizes - sizes.clip(low, high))
        return rows
