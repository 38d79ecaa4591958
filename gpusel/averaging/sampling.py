"""Markov chains over the models, run in rounds until their means agree.

1. Scouting chains and short exact searches find the heaviest models, which are the leaders.
2. The chains start at the leaders, and jump between them. They give the inclusion probabilities.
3. Further runs draw the rare terms often enough to give their coefficients.

Each chain has its own random numbers, and the searches' budgets and the rounds' lengths depend only
on what has been found. So a seed gives the same result on any number of threads.
"""

import time
from contextlib import closing, suppress
from math import ceil
from typing import NamedTuple

import numpy as np

from gpusel.averaging.sampler.leaders import Leaders
from gpusel.averaging.sampler.rare import Boosted, draw_rare_models
from gpusel.averaging.sampler.runner import CHAINS, Round, Runner
from gpusel.averaging.sampler.seeking import Seeker
from gpusel.averaging.sampler.shares import weigh_draws, without_negligible
from gpusel.averaging.weighting import Weighting
from gpusel.criteria import Criterion
from gpusel.errors import InputError, listed
from gpusel.inputs.design.terms import Terms
from gpusel.least_squares.engine import LinearEngine
from gpusel.least_squares.enumeration.plan import EnumerationPlan
from gpusel.parallel import OutOfTime, Pool
from gpusel.subsets.goal import Effort, Goal
from gpusel.subsets.models import Models
from gpusel.subsets.progress import ProgressBar
from gpusel.subsets.stepwise import forward

USUAL_SECONDS = 60.0
"""How long the chains may run if the caller sets no time limit."""

_FIRST_SWEEPS = 16  # of each chain, in the first round
_FEWEST_SWEEPS = 512  # of each chain, in all rounds
_GRACE = 0.5  # seconds past the time limit: for a first round, and failing that for first models
_BURN_IN = 0.1  # the share of the sweeps that is not used
# The chains disagree if their means of a probability have a larger standard deviation.
_MOST_SPREAD = 0.1
# All earlier sweeps are dropped once a model is found whose log weight beats the record by this,
_BREAKTHROUGH = 3.0
# or once a round shifts a probability by more than this, and by so many standard errors.
_LEAST_DRIFT = 0.01
_DRIFT_ERRORS = 6.0
# Each draw is fitted again, in rows times size² steps. Many large ones would take too long.
_MOST_FITTING = 1 << 30
_FEWEST_DRAWS = 2048
# The draws of all chains together, and those times the terms.
_MOST_DRAWS = 1 << 16
_MOST_DRAWN_CELLS = 1 << 26


class Chains(NamedTuple):
    """What the chains say of each term."""

    inclusion: np.ndarray
    """(chains, terms): each chain's mean of the conditional probabilities."""
    sweeps: int
    """How many those of all chains together rest on."""
    converged: bool

    @property
    def error(self) -> np.ndarray:
        """The standard error of the mean of the chains; NaN if they had no time to run."""
        if not self.sweeps:
            return np.full(self.inclusion.shape[1], np.nan)
        return self.inclusion.std(axis=0, ddof=1) / np.sqrt(len(self.inclusion))

    def disagreement(self, terms: Terms) -> str:
        """A sentence on the terms that the chains disagree on, if there are any."""
        names = terms.names(np.flatnonzero(self.inclusion.std(axis=0) > _MOST_SPREAD))
        if not names:
            return ""
        return (
            f"The chains disagree on {listed(names)}, so this average cannot be trusted. They "
            "need more time, or fewer candidates."
        )


class Sampled(NamedTuple):
    """All that the sampler gives an average."""

    chains: Chains
    models: Models
    """The different models that count."""
    shares: np.ndarray
    """Their weights, which add up to 1."""


def sample_models(
    plan: EnumerationPlan,
    weighting: Weighting,
    criterion: Criterion,
    effort: Effort,
    seed: int,
    tolerance: float,
    seconds: float,
) -> Sampled:
    """Sample the models of a plan by their weights, in the three steps that the module lists.

    It ends once no inclusion probability has a standard error above `tolerance`, or once the call
    has taken these `seconds`. `criterion` is the one behind the weighting, or "g" under Zellner's
    prior, and guides the exact searches.
    """
    leaders = Leaders(plan.problem, weighting)
    rounds = _Rounds(len(plan.problem.terms))
    if criterion == "g":  # each column costs ln(1 + g), much as under a criterion
        criterion = float(np.log1p(1 / weighting.shift))
    sizes = Goal(min_size=plan.min_size, max_size=plan.max_size)
    boosted: list[Boosted] = []
    finished = False
    with (
        closing(ProgressBar(effort)) as bar,
        Pool(effort.threads) as pool,
        closing(Runner(plan, leaders, pool, seed)) as runner,
        closing(Seeker(leaders, sizes, criterion, pool, seconds)) as seeker,
        suppress(OutOfTime),
    ):

        def watch() -> None:
            """End the sampling when the time is up. A first round gets a little longer."""
            if effort.elapsed > (seconds if rounds.kept else seconds + _GRACE):
                raise OutOfTime

        pool.watch = watch
        if _find_leaders(runner, seeker):
            runner.start_at_peaks()
            _run_to_tolerance(runner, rounds, tolerance, bar)
            boosted = draw_rare_models(runner, seeker, rounds.draws())
        finished = True
    if not finished and not rounds.kept:
        _add_forward_path(leaders, plan.max_size)
    return _result(plan, leaders, rounds, boosted, finished)


def _result(
    plan: EnumerationPlan,
    leaders: Leaders,
    rounds: "_Rounds",
    boosted: list[Boosted],
    finished: bool,
) -> Sampled:
    """Weigh all that was drawn or found, whether the sampler has `finished` or was stopped."""
    if not len(leaders.models.size):
        advice = "or use another criterion" if finished else "or give a larger time_limit"
        raise InputError(
            f"No valid model of size {plan.min_size} to {plan.max_size} was found that has any "
            f"weight. Allow other sizes, {advice}."
        )
    if not rounds.kept:
        return _of_leaders_alone(leaders)
    rows = len(plan.problem.matrix)
    boosted = [Boosted(_affordable(run.draws, rows), run.boosts) for run in boosted]
    models, shares = weigh_draws(leaders, _affordable(rounds.draws(), rows), boosted)
    return Sampled(rounds.chains()._replace(converged=finished), models, shares)


def _find_leaders(runner: Runner, seeker: Seeker) -> bool:
    """Step 1: look for the heavy models. Returns whether any with a weight was found."""
    leaders = runner.leaders
    target = runner.target
    runner.scout()
    seeker.seek_best()
    if not len(leaders.models.size):
        return False
    seeker.list_near()
    # A chain is slow to do without a strong term, and to make room for more than one column.
    held = leaders.heaviest.members[0]
    # So search without each optional term of the heaviest model, and with each other term that is
    # not a `single` column.
    seeker.seek_rivals(np.flatnonzero(target.optional & (held | ~target.single)))
    return True


def _run_to_tolerance(
    runner: Runner, rounds: "_Rounds", tolerance: float, bar: ProgressBar
) -> None:
    """Step 2: run rounds until no inclusion probability has a standard error above `tolerance`."""
    sweeps = _FIRST_SWEEPS
    while True:
        record = runner.leaders.record
        latest = runner.advance(sweeps, sweeps // rounds.stride)
        if runner.leaders.record > record + _BREAKTHROUGH:
            # The chains have been among models that now turn out to weigh little.
            rounds.clear()
            runner.start_at_peaks()
            sweeps = _FIRST_SWEEPS
            continue
        rounds.add(latest)
        chains = rounds.chains()
        error = chains.error.max()
        if rounds.total < _FEWEST_SWEEPS:
            # Too few sweeps to trust the error, so ask for as many again.
            wanted = rounds.total
        elif error > tolerance:
            wanted = rounds.used * ((error / tolerance) ** 2 - 1)  # it falls as 1 / √sweeps
        else:
            return
        if bar.is_due():
            # The sweeps needed grow as 1 / error², which gives the share that is done.
            bar.show(f"Monte Carlo error {error:.2g}", (tolerance / max(error, tolerance)) ** 2)
        runner.favour(chains.inclusion.mean(axis=0))
        # A round adds from a sixteenth to a half of the sweeps so far, in a whole number of
        # strides.
        sweeps = int(np.clip(wanted, rounds.total / 16, rounds.total / 2))
        sweeps = ceil(sweeps / rounds.stride) * rounds.stride


class _Rounds:
    """The rounds that count, with their draws thinned to a number that can be kept."""

    def __init__(self, terms: int) -> None:
        # How many draws each chain may keep. It is 16 at least, however many the terms.
        self.most_draws = max(min(_MOST_DRAWS, _MOST_DRAWN_CELLS // terms) // CHAINS, 16)
        self.clear()

    def clear(self) -> None:
        """Forget all rounds so far."""
        self.kept: list[Round] = []
        self.total = 0
        """Each chain's sweeps, with those of the burn-in."""
        self.stride = 1
        """The sweeps from one draw to the next."""

    @property
    def used(self) -> int:
        """Each chain's sweeps in the rounds that count."""
        return sum(each.sweeps for each in self.kept)

    def add(self, latest: Round) -> None:
        """Keep a new round, drop those of the burn-in, and thin the draws if they are too many.

        If the chains have drifted, all the earlier rounds are dropped, as they sampled the wrong
        part.
        """
        if self.kept and self._has_drifted(latest):
            self.kept = []
            self.total = 0
        self.kept.append(latest)
        self.total += latest.sweeps
        # The oldest round goes if the others still cover all the sweeps after the burn-in.
        while self.used - self.kept[0].sweeps >= (1 - _BURN_IN) * self.total:
            del self.kept[0]
        if self.total > self.most_draws * self.stride:
            self.stride *= 2
            self.kept = [_thinned(each) for each in self.kept]

    def chains(self) -> Chains:
        """Each chain's inclusion probabilities over the rounds that count."""
        inclusion = np.sum([each.inclusion for each in self.kept], axis=0) / self.used
        return Chains(inclusion, sweeps=self.used * CHAINS, converged=False)

    def draws(self) -> Models:
        """The models that all chains drew in the rounds that count."""
        return Models.join([part for each in self.kept for part in each.draws])

    def _has_drifted(self, latest: Round) -> bool:
        """Whether all chains have moved alike, as they do when one has found a new peak.

        Their differences, and so the Monte Carlo error, would not show that.
        """
        shifts = latest.inclusion / latest.sweeps - self.chains().inclusion
        errors = shifts.std(axis=0, ddof=1) / np.sqrt(CHAINS)
        noise = np.maximum(_DRIFT_ERRORS * errors, _LEAST_DRIFT)
        return bool((abs(shifts.mean(axis=0)) > noise).any())


def _thinned(done: Round) -> Round:
    """A round with every second of its draws."""
    return done._replace(draws=[part.take(slice(1, None, 2)) for part in done.draws])


def _affordable(draws: Models, rows: int) -> Models:
    """As many evenly spaced draws as can be fitted again in a second or so.

    A fit takes about `rows` times its size squared steps. The draws are never thinned to fewer than
    `_FEWEST_DRAWS`.
    """
    steps = rows * float(draws.size @ draws.size)
    every = max(int(min(steps / _MOST_FITTING, len(draws.size) / _FEWEST_DRAWS)), 1)
    return draws.take(slice(None, None, every))


def _add_forward_path(leaders: Leaders, largest: int) -> None:
    """Add the models of forward selection, for when time ran out before any chain had climbed."""
    end = time.thread_time() + _GRACE

    def watch() -> None:
        """End the path once its `_GRACE` seconds of the processor's time are used up."""
        if time.thread_time() > end:
            raise OutOfTime

    with suppress(OutOfTime):
        for model in forward(LinearEngine(leaders.problem), largest, watch=watch):
            leaders.add(model)


def _of_leaders_alone(leaders: Leaders) -> Sampled:
    """An average over the leaders alone, for when time ran out before the first round ended.

    It is marked as resting on no sweeps and as not converged.
    """
    weights = np.exp(leaders.logs - leaders.record)
    models, shares = without_negligible(leaders.models, weights)
    # Every chain is given the same probabilities, since none has any of its own.
    inclusion = np.tile(shares @ models.members, (CHAINS, 1))
    return Sampled(Chains(inclusion, sweeps=0, converged=False), models, shares)
