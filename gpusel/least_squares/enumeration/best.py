"""The best models of each size, kept as the blocks go by."""

import numpy as np

from gpusel.backend import NUMPY, Array, Backend
from gpusel.least_squares.enumeration.plan import EnumerationPlan, make_plan
from gpusel.least_squares.enumeration.prefixes import Walk
from gpusel.least_squares.enumeration.suffixes import Suffixes, complete
from gpusel.least_squares.problem import LinearProblem
from gpusel.rounding import tie_width
from gpusel.subsets.goal import Goal
from gpusel.subsets.models import Models
from gpusel.subsets.ranking import nth_best, undominated

FEW_CONTENDERS = 2048
"""Up to this many contenders, keeping them costs less than dropping those that cannot win."""


def enumerate_best(problem: LinearProblem, goal: Goal, backend: Backend = NUMPY) -> Models:
    """Try every model of a goal's sizes, and give valid ones that include every possible winner."""
    walk = Walk.of(make_plan(problem, goal, backend))
    best = Contenders(walk.plan, goal.nbest)
    for suffixes in complete(walk, walk.roots()):
        best.add(suffixes)
    # The first result would be each model's problem, and there is only one.
    return best.found()[1]


def open_contests(plan: EnumerationPlan, largest: np.ndarray | None = None) -> np.ndarray:
    """The cutoffs before any model is seen: infinite for a wanted size, and else negative.

    They are flat, by problem and then size. `largest` limits each problem of a stack.
    """
    sizes = np.arange(plan.sizes)
    most = plan.max_size if largest is None else np.minimum(largest, plan.max_size)[:, None]
    cutoffs = np.where(sizes <= most, np.inf, -1.0)
    cutoffs[..., : plan.min_size] = -1.0
    return cutoffs.ravel()


def ordinals(values: Array) -> Array:
    """View floats as integers, which have the same order if no value is negative or NaN.

    Callers take minima and maxima through this view, because on floats CuPy's `minimum.at` and
    `maximum.at` round to float32.
    """
    return values.view(np.int64)


class Contenders:
    """The models that may yet win a contest, which is one size of one problem."""

    def __init__(self, plan: EnumerationPlan, nbest: int, cutoffs: Array | None = None) -> None:
        self.plan = plan
        self.nbest = nbest
        self.cutoffs = plan.backend.asarray(open_contests(plan) if cutoffs is None else cutoffs)
        """A model with a greater RSS cannot win."""
        self.parts: list[tuple[np.ndarray, Models]] = []
        self.count = 0
        self.room = FEW_CONTENDERS

    def add(self, suffixes: Suffixes) -> None:
        """Keep those of a block's models that may win."""
        which, rss = self.sift(suffixes.contests().ravel(), suffixes.rss.ravel())
        if len(which):
            self.keep(*suffixes.models(which, rss))

    def sift(self, contest: Array, rss: Array) -> tuple[Array, Array]:
        """Lower the cutoffs by some models, and return the index and RSS of those that pass.

        `contest` and `rss` have an entry for each model, on the back end.
        """
        xp = self.plan.backend.xp
        nbest = self.nbest
        (which,) = (rss <= self.cutoffs[contest]).nonzero()
        contest = contest[which]
        rss = rss[which]
        if len(which) <= nbest:
            return which, rss
        # Split a contest into nbest groups. Each group's least RSS is another model's, so the
        # greatest of these minima is at least the nbest-th least RSS. That needs no sorting.
        lows = xp.full(len(self.cutoffs) * nbest, np.inf)
        group = contest if nbest == 1 else contest * nbest + xp.arange(len(rss)) % nbest
        xp.minimum.at(ordinals(lows), group, ordinals(rss))
        self._lower(lows if nbest == 1 else lows.reshape(-1, nbest).max(axis=1))
        passed = rss <= self.cutoffs[contest]
        return which[passed], rss[passed]

    def keep(self, owner: np.ndarray, models: Models) -> None:
        """Store models, each with its problem, and drop the losers once there are many."""
        self.parts.append((owner, models))
        self.count += len(owner)
        if self.count > self.room:
            self._trim()

    def merge(self, parts: list[tuple[np.ndarray, Models]]) -> None:
        """Take in the `parts` of another Contenders, such as a task's.

        While the models are few, the cutoffs are tightened at once, so that later tasks keep less.
        """
        for part in parts:
            self.keep(*part)
        if parts and self.count <= FEW_CONTENDERS:
            self._trim()

    def found(self) -> tuple[np.ndarray, Models]:
        """All the models that are kept: first the problem of each, and then the models."""
        if len(self.parts) == 1:
            return self.parts[0]
        if not self.parts:
            return np.zeros(0, dtype=np.int64), Models.none(len(self.plan.problem.terms))
        owners, models = zip(*self.parts, strict=True)
        return np.concatenate(owners), Models.join(models)

    def _lower(self, rss: Array) -> None:
        """Lower each contest's cutoff to this RSS, with room for the models that tie with it."""
        # Twice the width, since under a criterion a tie is measured from another size's RSS.
        self.cutoffs = self.plan.backend.xp.minimum(self.cutoffs, rss + 2 * tie_width(rss))

    def _trim(self) -> None:
        """Set the cutoffs by the contenders, and drop those that can no longer win."""
        owner, models = self.found()
        contest = owner * self.plan.sizes + models.size
        last = nth_best(models.loss, contest, self.nbest)
        bounds = np.full(len(self.cutoffs), np.inf)
        bounds[contest[last]] = models.loss[last]
        self._lower(self.plan.backend.asarray(bounds))
        kept = np.flatnonzero(models.loss <= (bounds + 2 * tie_width(bounds))[contest])
        # Twice as many as there are places means many ties. Those that must lose them are dropped.
        if len(kept) > 2 * self.nbest * len(last) > 0:
            tied = models.take(kept)
            kept = kept[undominated(tied, tied.loss, contest[kept], self.nbest)]
        self.parts = [(owner[kept], models.take(kept))]
        self.count = len(kept)
        # Trim again once the models have about doubled, so that trimming stays cheap.
        self.room = 2 * len(kept) + FEW_CONTENDERS
