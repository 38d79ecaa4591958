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
_SHORT = 8
_LONG = 300
_FOUND_AGAIN = 20  # a walk that finds the winner again counts as so many: that size may be done
_FAR = 1e3  # the penalty for each column by which a model misses the sizes that a walk aims at
_SLICE = 0.01  # seconds


class TabuSearch:
    """Improves a search's winners for as long as it is run. It is seeded, and so repeatable.

    A new winner is followed up at once, at its size and those beside it. Otherwise the sizes take
    turns at long walks, from a winner of which a random part has been replaced.
    """

    def __init__(self, problem: LinearProblem, goal: Goal, largest: int, watch: Watch) -> None:
        self.problem = problem
        self.goal = goal
        self.watch = watch
        self.widest = int(problem.widths.max())
        self.plain = self.widest == 1 and not len(problem.lineage)
        """Whether any term can be swapped for any other."""
        self.room = max(min(largest + min(self.widest, largest), problem.full_size), 1)
        """The largest size that a walk may pass through."""
        self.walker = Walker(problem, self.room)
        self.random = np.random.default_rng(0)
        self.followed = np.full(self.room + 1, np.inf)
        """By size, the RSS of the last winner that was followed up."""
        self.waiting: deque[tuple[np.ndarray, int]] = deque()
        """The short walks to come: the members that each starts from, and the size it aims at."""
        self.tried = np.zeros(self.room + 1)
        """By size, the long walks since its winner changed. One that found it again counts more."""
        self.long_walks = 0
        self.walking = False
        self.aim = -1
        """The size that the current walk aims at, if it is a long one."""

    def step(self, standing: Standing) -> Iterator[Models]:
        """Walk for some milliseconds, and yield the models that may win.

        A walk only estimates its RSS, so each model is checked against the vetoes and fitted by QR.
        """
        if not self.walking:
            self._start(standing)
        self.walking = self.walker.advance(_SLICE)
        if self.walking and self.walker.walk.control[layout.STEP] < _SHORT:
            return  # it is still going downhill, so a QR would be wasted
        # A long walk has ended, and counts as a try at its size. A short one has the aim -1.
        if not self.walking and self.aim >= 0:
            found_again = abs(self.walker.walk.best[0] - 1) < 1e-6  # 1 is the winner's value
            self.tried[self.aim] += _FOUND_AGAIN if found_again else 1
        members, size, rss = self.walker.take_found()
        if self.goal.criterion is not None:
            # Under a criterion, only the `nbest` with the least keys are worth a fit.
            keys = standing.limits.slope[size] * rss + standing.limits.shift[size]
            members = members[np.argsort(keys)[: self.goal.nbest]]
        members = self.problem.completed(members)
        for model in members[self.problem.passes(members)]:
            yield ShrinkingSpan(self.problem, model, self.watch).model()

    def _start(self, standing: Standing) -> None:
        """Begin the next walk: a short one that waits, or a long one for the least tried size."""
        winners = standing.winners
        sizes = standing.open_sizes[standing.open_sizes <= self.room]
        # The winners come in the order of rank, so the first of each size is its best.
        _, first_of_size = np.unique(winners.size, return_index=True)
        best = winners.take(first_of_size[winners.size[first_of_size] <= self.room])
        self._follow_up(best, sizes)

        if self.waiting:
            members, aim = self.waiting.popleft()
            patience = _SHORT
            self.aim = -1
        else:
            aim = int(sizes[self.tried[sizes].argmin()])
            patience = _LONG
            self.aim = aim
            self.long_walks += 1
            # Start from the best model of the aimed size or, at random, of one beside it.
            distance = np.abs(best.size - aim - self.random.integers(-1, 2))
            nearest = best.members[distance.argmin()] if len(distance) else self.problem.forced
            members = self._shaken(nearest)
        self.walker.start(members, self._objective(standing, best, aim), winners.loss, patience)

    def _follow_up(self, best: Models, open_sizes: np.ndarray) -> None:
        """Queue short walks from each model in `best` that has not been followed up yet.

        `best` has the best model of each size. The walks aim at its own size and, without a
        criterion, at the two beside it, as far as those are among the `open_sizes`.
        """
        new = best.take(best.loss < self.followed[best.size])
        self.followed[new.size] = new.loss
        self.tried[new.size] = 0
        shifts = (0, 1, -1) if self.goal.criterion is None else (0,)
        for members, size in zip(new.members, new.size.tolist(), strict=True):
            self.waiting += [(members, size + by) for by in shifts if size + by in open_sizes]

    def _shaken(self, members: np.ndarray) -> np.ndarray:
        """A start for a long walk: the model `members`, with a random part of it replaced.

        About as many columns enter as leave. If their ancestors would make the model too large, the
        terms leave and none enters.
        """
        problem = self.problem
        random = self.random
        # Each term leaves with one chance, which is drawn anew for each walk, from 10% to 100%.
        leaving = members & (random.random(len(members)) < random.uniform(0.1, 1.0))
        child, ancestor = problem.lineage.T
        leaving[child[leaving[ancestor]]] = True  # a term leaves with its ancestor
        staying = members & ~leaving

        offered = random.permutation(np.flatnonzero(~members))
        freed_columns = problem.widths @ (members & leaving)
        entering = offered[problem.widths[offered].cumsum() <= freed_columns]
        shaken = staying.copy()
        shaken[entering] = True
        shaken = problem.completed(shaken[None])[0]
        if problem.widths @ shaken <= self.room:
            return shaken
        return staying | problem.forced

    def _objective(self, standing: Standing, best: Models, aim: int) -> np.ndarray:
        """What a walk minimises, as `TabuWalk.by_size`: slope × RSS + shift, for each size.

        That is the criterion's key or, without one, the RSS over that of its size's `best` model.
        Sizes that are closed, or far from the `aim`, get a penalty.
        """
        sizes = np.arange(self.room + 1)
        limits = standing.limits
        keep = limits.keep[: self.room + 1]
        rows = np.zeros((layout.BY_SIZE, len(sizes)))
        rows[layout.SLOPE] = 1.0
        rows[layout.RECORD] = -1.0  # no model of a size beyond the limits is written down
        rows[layout.RECORD, : len(keep)] = keep

        low = standing.open_sizes[0]
        high = min(standing.open_sizes[-1], self.room)
        if self.goal.criterion is not None:
            # A size outside the open range gets the line of the nearest one inside. All are scaled
            # so that the first slope is 1, and a size without a criterion gets the penalty.
            lines = np.array([limits.slope, limits.shift])[:, sizes.clip(low, high)]
            rows[[layout.SLOPE, layout.SHIFT]] = np.nan_to_num(lines / lines[0, 0], nan=_FAR)
        else:
            # Under rules, a swap may have to pass through other sizes.
            # How far it may stray is drawn from 1 to one more than the widest term's columns.
            reach = 0 if self.plain else self.random.integers(1, self.widest + 2)
            low = max(low, aim - reach)
            high = min(high, aim + reach)
            if len(best.size):
                # A size without a model gets an RSS between its neighbours'. The 1e-12 keeps an
                # exact fit from dividing by 0.
                best_rss = np.interp(sizes.clip(low, high), best.size, best.loss)
                rows[layout.SLOPE] = 1 / np.maximum(best_rss, 1e-12)
        rows[layout.SHIFT] += _FAR * np.abs(sizes - sizes.clip(low, high))
        return rows
