"""Independent Markov chains over the models, run in rounds until their means agree.

Each chain has its own random numbers, and the rounds' lengths depend only on what the chains
have found. So a seed gives the same result on any number of threads.
"""

import time
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gpusel.errors import InputError, listed
from gpusel.inputs.design.terms import Terms
from gpusel.kernels import aligned
from gpusel.kernels.sampler import ROW_MULTIPLE, Chain, Record, Target
from gpusel.parallel import OutOfTime, Pool
from gpusel.rounding import EXACT_RSS
from gpusel.search.enumeration.plan import EnumerationPlan
from gpusel.search.goal import Effort
from gpusel.search.models import Models
from gpusel.search.progress import ProgressBar
from gpusel.search.vetoes import for_kernel, make_ledger
from gpusel.search.weighting import Weighting, counted_terms

CHAINS = 32
USUAL_SECONDS = 60.0
"""How long the chains may run if the caller sets no time limit."""

_FIRST_SWEEPS, _FEWEST_SWEEPS = 16, 512  # of each chain: in one round, and in all
_BURN_IN = 0.1  # the share of the sweeps that is not used
_LARGEST_START = 128
_LEAST_RATE = 1 / 16
# The chains disagree if their means of a probability have a larger standard deviation.
_MOST_SPREAD = 0.1
# Each draw is fitted again, in rows times size² steps. Many large ones would take too long.
_MOST_FITTING, _FEWEST_DRAWS = 1 << 30, 2048
# The draws of all chains together, and those times the terms.
_MOST_DRAWS, _MOST_DRAWN_CELLS = 1 << 16, 1 << 26


class Chains(NamedTuple):
    """What the chains say of each term."""

    inclusion: np.ndarray
    """(chains, terms): each chain's mean of the conditional probabilities."""
    sweeps: int
    """How many those of all chains together rest on."""
    converged: bool

    @property
    def error(self) -> np.ndarray:
        """The standard error of the mean of the chains."""
        return self.inclusion.std(axis=0, ddof=1) / np.sqrt(len(self.inclusion))

    def disagreement(self, terms: Terms) -> str:
        """A sentence on the terms that the chains disagree on, if there are any."""
        names = terms.names(np.flatnonzero(self.inclusion.std(axis=0) > _MOST_SPREAD))
        return bool(names) * (
            f"The chains disagree on {listed(names)}, so this average cannot be trusted. They "
            "need more time, or fewer candidates."
        )


class _Round(NamedTuple):
    sweeps: int
    inclusion: np.ndarray
    """(chains, terms): sums over the sweeps."""
    draws: list[Models]
    """Of each chain."""


def sample_models(
    plan: EnumerationPlan,
    weighting: Weighting,
    effort: Effort,
    seed: int,
    tolerance: float,
    seconds: float,
) -> tuple[Chains, Models]:
    """The chains' means, and models drawn in proportion to their weights, with repeats.

    They stop once the call has taken these `seconds`, which do not count any compiling.
    """
    most = max(min(_MOST_DRAWS, _MOST_DRAWN_CELLS // len(plan.problem.terms)) // CHAINS, 16)
    rounds: list[_Round] = []
    total, stride, sweeps = 0, 1, _FIRST_SWEEPS
    with (
        closing(ProgressBar(effort)) as bar,
        Pool(effort.threads) as pool,
        closing(_Runner(plan, weighting, pool, seed)) as runner,
        suppress(OutOfTime),
    ):
        limit = seconds + runner.start()

        def watch() -> None:
            if rounds and effort.elapsed > limit:
                raise OutOfTime

        pool.watch = watch
        while True:
            rounds.append(runner.advance(sweeps, sweeps // stride))
            total += sweeps
            while sum(each.sweeps for each in rounds[1:]) >= (1 - _BURN_IN) * total:
                del rounds[0]
            used = sum(each.sweeps for each in rounds)
            inclusion = np.sum([each.inclusion for each in rounds], axis=0) / used
            chains = Chains(inclusion, used * CHAINS, False)
            error = chains.error.max()
            if error <= tolerance and total >= _FEWEST_SWEEPS:
                chains = chains._replace(converged=True)
                break
            watch()
            if bar.is_due():
                bar.show(f"Monte Carlo error {error:.2g}", min((tolerance / error) ** 2, 1.0))
            runner.favour(chains.inclusion.mean(axis=0))
            if total > most * stride:
                stride *= 2
                rounds = [_thinned(each) for each in rounds]
            wanted = used * ((error / tolerance) ** 2 - 1) if total >= _FEWEST_SWEEPS else total
            sweeps = -(-int(np.clip(wanted, total / 16, total / 2)) // stride) * stride
    draws = Models.join([part for each in rounds for part in each.draws])
    steps = len(plan.problem.matrix) * float(draws.size @ draws.size)
    every = max(int(min(steps / _MOST_FITTING, len(draws.size) / _FEWEST_DRAWS)), 1)
    draws = draws.take(slice(None, None, every))
    return chains, draws._replace(rss=np.where(draws.rss > EXACT_RSS, draws.rss, 0.0))


def _thinned(done: _Round) -> _Round:
    return done._replace(draws=[part.take(slice(1, None, 2)) for part in done.draws])


@cache
def _kernel() -> Any:
    from gpusel.kernels.compile import compiled
    from gpusel.kernels.sampler.moves import run

    return compiled(run)


class _Runner:
    """Holds the chains' states between rounds. Closing it ends the sweeps that still run."""

    def __init__(self, plan: EnumerationPlan, weighting: Weighting, pool: Pool, seed: int) -> None:
        self.plan, self.pool, self.target = plan, pool, _make_target(plan, weighting)
        self.held = np.tile(plan.problem.forced, (CHAINS, 1))
        self.random = np.random.SeedSequence(seed).generate_state(CHAINS, np.uint64)
        self.stop = np.zeros(1, dtype=bool)

    def close(self) -> None:
        self.stop[0] = True

    def start(self) -> float:
        """Scatter the chains over models of all sizes, so that they can show a second mode.

        Returns the seconds that went into compiling or loading the kernel.
        """
        plan, began = self.plan, time.monotonic()
        self._run(0, 0, 0, 1)  # any compiling is done on this thread, where Ctrl-C reaches it
        loading = time.monotonic() - began
        largest = min(plan.max_size, _LARGEST_START, plan.problem.sample.n // 2)
        sizes = np.linspace(plan.min_size, max(largest, plan.min_size), CHAINS).round().tolist()
        calls = ((chain, int(size), _FIRST_SWEEPS, 1) for chain, size in enumerate(sizes))
        found = np.isfinite([weight for weight, _ in self.pool.map(self._run, calls)])
        if not found.any():
            raise InputError(
                f"No valid model of size {plan.min_size} to {plan.max_size} was found that has any "
                "weight. Allow other sizes, or use another criterion."
            )
        self.held[~found] = np.resize(self.held[found], self.held[~found].shape)
        return loading

    def favour(self, inclusion: np.ndarray) -> None:
        """Spend less on the terms that are nearly always in, or out. Any rates keep the weights."""
        self.target.rates[:] = (4 * inclusion * (1 - inclusion)).clip(_LEAST_RATE)

    def advance(self, sweeps: int, draws: int) -> _Round:
        calls: Iterator[Any] = ((chain, 0, sweeps, draws) for chain in range(CHAINS))
        records = [record for _, record in self.pool.map(self._run, calls, queued=CHAINS)]
        inclusion = np.array([record.inclusion for record in records])
        return _Round(sweeps, inclusion, [Models(*record[1:]) for record in records])

    def _run(self, chain: int, grow: int, sweeps: int, draws: int) -> tuple[float, Record]:
        (rows, width), terms = self.target.matrix.shape, self.held.shape[1]
        padded = width + -width % ROW_MULTIPLE
        state = Chain(
            held=self.held[chain].copy(),  # in place, threads would share cache lines
            random=self.random[chain : chain + 1].repeat(16),
            work=aligned(rows, padded),
            sums=aligned(3, max(padded, rows + -rows % ROW_MULTIPLE)),
            basis=np.zeros(rows, dtype=np.int64),
            place=np.zeros(width, dtype=np.int64),
            needed=np.zeros(terms, dtype=np.int64),
            tally=np.zeros(16, dtype=np.int64),
            odds=np.zeros(terms),
            picks=np.zeros(terms + 1, dtype=np.int64),
            trial=np.zeros(terms, dtype=bool),
            ledger=make_ledger(self.target.bases, width),
        )
        members, size = np.zeros((draws, terms), dtype=bool), np.zeros(draws, dtype=np.int64)
        record = Record(np.zeros(terms), members, size, np.zeros(draws))
        weight = _kernel()(self.target, state, record, grow, sweeps, self.stop)
        self.held[chain], self.random[chain] = state.held, state.random[0]
        return weight, record


def _make_target(plan: EnumerationPlan, weighting: Weighting) -> Target:
    problem, terms = plan.problem, len(plan.problem.terms)
    child, ancestor = problem.lineage.T
    constant = problem.terms.constant
    constant = -1 if constant is None or problem.forced[constant] else constant
    optional = ~problem.forced & (np.arange(terms) != constant)
    single = optional & (problem.widths == 1)
    single[child[ancestor == constant]] = False
    by_size, by_count = np.full(len(problem.matrix) + 1, -np.inf), np.zeros(terms + 2)
    with np.errstate(divide="ignore"):
        by_size[: plan.max_size + 1] = np.log(weighting.par[: plan.max_size + 1]) * weighting.n / 2
    if weighting.by_count is not None:
        by_count[: len(weighting.by_count)] = weighting.by_count
    plain = (single == optional).all() and not len(child)
    conflicts, bases, _ = for_kernel(problem.vetoes, 0)
    return Target(
        matrix=np.array(problem.matrix, order="C"),
        starts=problem.starts.astype(np.int64),
        ancestors=ancestor.copy(),
        ancestor_starts=np.searchsorted(child, np.arange(terms + 1)),
        constant=constant,
        optional=optional,
        single=single,
        children=np.unique(child[optional[child]]),
        counted=counted_terms(problem),
        by_size=by_size,
        by_count=by_count,
        by_term=np.zeros(terms) if weighting.by_term is None else weighting.by_term,
        power=weighting.n / 2,
        shift=float(weighting.shift),
        rates=np.ones(terms),
        exchanges=1 / 16 if plain else 1.0,
        conflicts=conflicts,
        bases=bases,
    )
