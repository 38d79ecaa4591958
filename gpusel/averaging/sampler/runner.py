"""The chains' states between rounds, and the calls into their kernel."""

from math import ceil
from typing import NamedTuple

import numpy as np

from gpusel.averaging.sampler.leaders import Leaders
from gpusel.averaging.weighting import Weighting, counted_terms
from gpusel.kernels import aligned
from gpusel.kernels.sampler import ROW_MULTIPLE, Chain, Peaks, SweepRecord, Target
from gpusel.kernels.sampler.moves import RUN
from gpusel.least_squares.enumeration.plan import EnumerationPlan
from gpusel.least_squares.kernel_vetoes import for_kernel, make_ledger
from gpusel.parallel import Pool
from gpusel.rounding import EXACT_RSS
from gpusel.subsets.models import Models

CHAINS = 32

_SCOUTING_SWEEPS = 16
_LARGEST_START = 128
_LEAST_RATE = 1 / 16


class Round(NamedTuple):
    """Some sweeps of every chain."""

    sweeps: int
    inclusion: np.ndarray
    """(chains, terms): sums over the sweeps."""
    draws: list[Models]
    """Of each chain."""


class Runner:
    """Runs the chains, and adds the heaviest models that they draw to the leaders."""

    def __init__(self, plan: EnumerationPlan, leaders: Leaders, pool: Pool, seed: int) -> None:
        RUN.load()
        terms = len(plan.problem.terms)
        self.plan = plan
        self.leaders = leaders
        self.pool = pool
        self.target = _make_target(plan, leaders.weighting)
        self.prior_odds = self.target.by_term
        """The logarithm of each term's prior odds, without any boost."""
        self.boosts = np.zeros(terms)
        self.peaks = Peaks(np.zeros((0, terms), dtype=bool), np.zeros(0))
        self.catalogue = leaders.catalogue(self.boosts)
        self.held = np.tile(plan.problem.forced, (CHAINS, 1))
        self.random = np.random.SeedSequence(seed).generate_state(CHAINS, np.uint64)
        self.stop = np.zeros(1, dtype=bool)

    def close(self) -> None:
        """End the sweeps that still run."""
        self.stop[0] = True

    def scout(self) -> None:
        """Let each chain climb from a random model, and add its heaviest draw to the leaders.

        The starts are spread over the sizes, so that different chains may find different peaks.
        """
        plan = self.plan
        # No start has more columns than half of the rows, so that none is near an exact fit.
        largest = min(plan.max_size, _LARGEST_START, plan.problem.scale.n // 2)
        sizes = np.linspace(plan.min_size, max(largest, plan.min_size), CHAINS).round().tolist()
        sweeps = _SCOUTING_SWEEPS
        # These are the arguments of `_run`: each chain grows to its size, and draws once in each
        # sweep.
        calls = ((chain, int(size), sweeps, sweeps) for chain, size in enumerate(sizes))
        for record in self.pool.map(self._run, calls, queued=CHAINS):
            self.leaders.add(self._heaviest_of(_draws_of(record)))

    def start_at_peaks(self) -> None:
        """Share the chains out among the peaks, by the chances with which they jump to them."""
        peaks = self.leaders.peaks(self.boosts)
        self.catalogue = self.leaders.catalogue(self.boosts)
        # Evenly spaced quantiles give each peak its share of the chains, without any randomness.
        quantiles = (np.arange(CHAINS) + 0.5) / CHAINS
        self.held = peaks.members[peaks.chances.cumsum().searchsorted(quantiles)]

    def favour(self, inclusion: np.ndarray) -> None:
        """Visit less often the terms whose `inclusion` probability is near 0 or 1.

        The rates of visits do not change the distribution that the chains sample.
        """
        # 4p(1 - p) is 1 at p = 1/2, and falls to 0 at either end.
        self.target.rates[:] = (4 * inclusion * (1 - inclusion)).clip(_LEAST_RATE)

    def boost(self, boosts: np.ndarray) -> None:
        """From now on, add these `boosts` to the terms' log prior odds.

        A boosted term is also visited in every sweep, since it is now meant to move often.
        """
        self.boosts = boosts
        self.target = self.target._replace(by_term=self.prior_odds + boosts)
        self.catalogue = self.leaders.catalogue(boosts)
        self.target.rates[boosts > 0] = 1.0

    def advance(self, sweeps: int, draws: int) -> Round:
        """One round: so many sweeps of every chain, in which each draws so many models.

        The peaks stay as they are throughout a round, as the jumps need.
        """
        self.peaks = self.leaders.peaks(self.boosts)
        # These are the arguments of `_run`. The 0 has each chain go on from its own model.
        calls = ((chain, 0, sweeps, draws) for chain in range(CHAINS))
        records = list(self.pool.map(self._run, calls, queued=CHAINS))
        inclusion = np.array([record.inclusion for record in records])
        done = Round(sweeps, inclusion, [_draws_of(record) for record in records])
        self.leaders.add(Models.join([self._heaviest_of(part) for part in done.draws]), drawn=True)
        return done

    def _heaviest_of(self, draws: Models) -> Models:
        """The draw with the largest weight, as a list of one."""
        return draws.take([self.leaders.log_weights(draws).argmax()])

    def _run(self, chain: int, grow: int, sweeps: int, draws: int) -> SweepRecord:
        """Run one chain for so many sweeps, in which it draws so many models, and keep its state.

        `chain` is its number. If `grow` is not 0, the chain first takes in random terms up to that
        size. The kernel's work arrays are made anew, as `kernels.sampler.Chain` describes them.
        """
        rows, width = self.target.matrix.shape
        terms = self.held.shape[1]
        state = Chain(
            held=self.held[chain].copy(),  # in place, threads would share cache lines
            # Only the first entry is used. At 16 entries, this and `tally` are longer than a cache
            # line, which keeps the threads apart.
            random=self.random[chain : chain + 1].repeat(16),
            work=aligned(rows, _padded(width)),
            sums=aligned(3, _padded(max(width, rows))),
            basis=np.zeros(rows, dtype=np.int64),
            place=np.zeros(width, dtype=np.int64),
            needed=np.zeros(terms, dtype=np.int64),
            tally=np.zeros(16, dtype=np.int64),
            odds=np.zeros(terms),
            picks=np.zeros(terms + 1, dtype=np.int64),
            trial=np.zeros(terms, dtype=bool),
            ledger=make_ledger(self.target.bases, width),
        )
        members = np.zeros((draws, terms), dtype=bool)
        size = np.zeros(draws, dtype=np.int64)
        record = SweepRecord(np.zeros(terms), members, size, np.zeros(draws))
        RUN(self.target, self.peaks, self.catalogue, state, record, grow, sweeps, self.stop)
        self.held[chain] = state.held
        self.random[chain] = state.random[0]
        return record


def _padded(length: int) -> int:
    """A row's length, rounded up to what the kernel reads at once."""
    return ceil(length / ROW_MULTIPLE) * ROW_MULTIPLE


def _draws_of(record: SweepRecord) -> Models:
    """The models that the kernel wrote down, with 0 for the RSS of an exact fit."""
    return Models(record.members, record.size, np.where(record.rss > EXACT_RSS, record.rss, 0.0))


def _make_target(plan: EnumerationPlan, weighting: Weighting) -> Target:
    """The distribution that the chains sample, in the arrays of `kernels.sampler.Target`."""
    problem = plan.problem
    terms = len(plan.problem.terms)
    child, ancestor = problem.lineage.T
    constant = problem.terms.constant
    # A forced constant never moves, so the kernel is told that there is none.
    constant = -1 if constant is None or problem.forced[constant] else constant
    optional = ~problem.forced & (np.arange(terms) != constant)
    single = optional & (problem.widths == 1)  # the terms whose flip moves just one column
    # A child of the hidden constant may take that along.
    single[child[ancestor == constant]] = False
    by_size = np.full(len(problem.matrix) + 1, -np.inf)
    # The log prior by the number of terms, from 0. The kernel also reads one past a model's own
    # count.
    by_count = np.zeros(terms + 2)
    # The part of a model's log weight that depends on its size; -inf for a size left out.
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
        # The lineage is sorted by child, so this says where each term's ancestors start.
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
        # The share of sweeps that try to exchange any terms. Where all are single columns under no
        # rule, the other moves nearly suffice.
        exchanges=1 / 16 if plain else 1.0,
        conflicts=conflicts,
        bases=bases,
    )
