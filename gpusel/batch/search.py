"""Searching stacks of Factors, in pieces of bounded memory, here or on a cluster."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from gpusel.backend import NUMPY
from gpusel.criteria import Criterion
from gpusel.errors import InputError, TimeLimitWarning
from gpusel.inputs.design.terms import Terms
from gpusel.least_squares.engine import LinearEngine
from gpusel.least_squares.problem import LinearProblem
from gpusel.least_squares.scale import RssScale
from gpusel.least_squares.stack.near import widen_stack
from gpusel.least_squares.stack.problems import ProblemStack, StackOutcome, make_stack, map_scale
from gpusel.least_squares.stack.solve import solve_stack
from gpusel.parallel import Disconnected, OutOfTime, Pool, piece_size
from gpusel.reduction import factors
from gpusel.reduction.factor import Factor
from gpusel.subsets.goal import Effort, Goal
from gpusel.subsets.models import Models, Status
from gpusel.subsets.scale import Scale
from gpusel.subsets.solve import check_goal

FAILED = "failed"
UNSEARCHED = "The batch was interrupted before this problem was searched."
PIECE_CELLS = 1 << 23
"""How many numbers the problems of one search may hold."""
_GRACE = 2.0  # seconds past the time limit in which Dask workers may still answer
_Job = tuple[Factor, np.ndarray]  # a piece of a stack, and the reasons not to search its problems


@dataclass(frozen=True)
class Request:
    """What is asked of every problem."""

    terms: Terms
    goal: Goal
    sigma2: float | None = None
    k: float = 0.0


@dataclass(frozen=True)
class Found:
    """The outcome of some problems, whether they could be searched or not."""

    outcome: StackOutcome
    scale: Scale
    reasons: np.ndarray
    """Why a problem has no model; "" if it has one."""

    @staticmethod
    def join(parts: Sequence["Found"]) -> "Found":
        return Found(
            StackOutcome.join([part.outcome for part in parts]),
            map_scale(lambda *arrays: np.concatenate(arrays), *[part.scale for part in parts]),
            np.concatenate([part.reasons for part in parts]),
        )

    def resolve(self, criterion: Criterion) -> Criterion:
        """What the default criterion stands for in the problems that have a model."""
        return map_scale(lambda each: each[self.reasons == ""], self.scale).resolve(criterion)

    @property
    def status(self) -> Status:
        """The least that can be said of all the problems that were searched."""
        stops: tuple[Status, ...] = ("interrupted", "disconnected", "time_limit", "tolerance")
        seen = set(self.outcome.status.tolist())
        return next((stop for stop in stops if stop in seen), "optimal")

    @property
    def proved(self) -> np.ndarray:
        """Which problems were searched to the end."""
        return (self.outcome.status == "optimal") | (self.outcome.status == "tolerance")


def search(
    stacks: Sequence[Factor], request: Request, effort: Effort, reasons: np.ndarray | None = None
) -> Found:
    """Search each response of each Factor of each stack, but those with a reason not to.

    After Ctrl-C, the problems that are left have the status "interrupted".
    """
    count = sum(stack.residual.size for stack in stacks)
    pieces = [piece for stack in stacks for piece in _pieces(stack, request, count, effort)]
    reasons = np.full(count, "", dtype=object) if reasons is None else reasons
    ends = np.cumsum([piece.residual.size for piece in pieces])
    jobs = list(zip(pieces, np.split(reasons, ends[:-1]), strict=True))
    done: dict[int, Found] = {}
    with suppress(KeyboardInterrupt):
        if effort.client is None:
            _here(jobs, request, effort, done)
        elif stop := _on_cluster(jobs, request, effort, done):
            for i in set(range(len(jobs))) - set(done):  # these get forward selection alone
                done[i] = _search_piece(*jobs[i], request, Effort(time_limit=0.0))
                done[i].outcome.status[done[i].outcome.status == "time_limit"] = stop
    return Found.join([done.get(i) or _unsearched(p, request) for i, p in enumerate(pieces)])


def warn_if_late(status: Status, effort: Effort, stacklevel: int) -> None:
    if status == "time_limit":
        warnings.warn(
            f"The searches reached their time limit of {effort.time_limit:g} s, so some models "
            "are only the best found. `status` says so.",
            TimeLimitWarning,
            stacklevel=stacklevel + 1,
        )


def problems_per_piece(stack: Factor, request: Request) -> int:
    """A GPU takes more, to hide the cost of its calls, as far as its memory allows."""
    (_, rows, p), room = stack.root.shape, PIECE_CELLS
    if stack.backend != NUMPY:
        room = min(4 * room, max(stack.backend.block_cells(), room // 32))
    # Responses share their design, but each has its own models and limits.
    cells = (p + 1) * (((p if request.k > 0 else rows) + 1) // stack.residual.shape[1] + 4)
    return room // cells


def _pieces(stack: Factor, request: Request, count: int, effort: Effort) -> Iterator[Factor]:
    most = piece_size(count, problems_per_piece(stack, request), effort.client)
    for which, responses in factors.cuts(len(stack.root), stack.residual.shape[1], most):
        yield factors.take(stack, which, responses)


def _fractions(jobs: list[_Job]) -> np.ndarray:
    """Each job's part of the problems that are left when its turn comes."""
    sizes = np.array([len(reasons) for _, reasons in jobs])
    return sizes / sizes[::-1].cumsum()[::-1]


def _here(jobs: list[_Job], request: Request, effort: Effort, done: dict[int, Found]) -> None:
    """Fill `done`. A job that ran out of time is begun again if it can now have more."""
    had = np.full(len(jobs), -np.inf)
    for _ in range(2):
        left = [i for i in range(len(jobs)) if i not in done or done[i].status == "time_limit"]
        for i, fraction in zip(left, _fractions([jobs[i] for i in left]), strict=True):
            own = effort.share(fraction)
            if own.seconds_left > had[i]:
                had[i] = max(own.seconds_left, 0.0)
                done[i] = _search_piece(*jobs[i], request, own)
                if done[i].status == "interrupted":
                    return


def _on_cluster(
    jobs: list[_Job], request: Request, effort: Effort, done: dict[int, Found]
) -> Status | None:
    """Fill `done` from the workers. Returns why some pieces are missing, if any are."""

    def watch() -> None:
        if effort.seconds_left < (-_GRACE if pool.workers else 0.0):
            raise OutOfTime

    try:
        with Pool(1, effort.client, watch) as pool:
            # No task is queued, since its time would run on while it waited.
            calls = (
                (i, *job, request, effort.share(fraction * max(pool.workers, 1)).seconds_left)
                for i, (job, fraction) in enumerate(zip(jobs, _fractions(jobs), strict=True))
            )
            done.update(pool.map(_on_worker, calls, queued=0, in_order=False))
    except OutOfTime:
        return "time_limit"
    except Disconnected as error:
        error.warn()
        return "disconnected"
    return None


def _on_worker(
    number: int, piece: Factor, reasons: np.ndarray, request: Request, seconds: float
) -> tuple[int, Found]:
    """Another machine has another clock, so it is told how much time it has."""
    effort = Effort(time_limit=None if seconds == np.inf else seconds, progress=False)
    return number, _search_piece(piece, reasons, request, effort)


def _search_piece(factor: Factor, reasons: np.ndarray, request: Request, effort: Effort) -> Found:
    goal = request.goal
    with np.errstate(all="ignore"):  # a problem with a fault computes rubbish, and is left out
        reasons = np.where(reasons == "", factors.faults(factor), reasons)
        stack = make_stack(factor, request.terms, k=request.k, sigma2=request.sigma2)
    for i in np.flatnonzero(_doubtful(stack, goal) & (reasons == "")).tolist():
        reasons[i] = _objection(stack.problem(i), goal)

    sound = np.flatnonzero(reasons == "")
    outcome = _no_models(request.terms, len(stack), FAILED)
    if len(sound):
        searched = stack if len(sound) == len(stack) else stack.take(sound)
        solved = solve_stack(searched, goal, effort, factor.backend)
        solved = widen_stack(searched, goal, solved, effort)
        outcome.status[sound] = solved.status
        outcome = replace(solved, owner=sound[solved.owner], status=outcome.status)
    empty = np.bincount(outcome.owner, minlength=len(stack)) == 0
    for i in np.flatnonzero(empty & (reasons == "")).tolist():
        if outcome.status[i] in ("interrupted", "time_limit"):
            reasons[i] = "The search was stopped before it found a model."
        else:
            outcome.status[i], reasons[i] = FAILED, _why_no_model(stack.problem(i), goal)
    return Found(outcome, stack.scale, reasons)


def _doubtful(stack: ProblemStack, goal: Goal) -> np.ndarray:
    """Which problems may have to be refused before they are searched."""
    scale = stack.scale
    wide = (scale.p > scale.n - scale.intercept) & (goal.max_size is None)
    return wide | (np.isnan(scale.sigma2) & (goal.criterion == "cp"))


def _objection(problem: LinearProblem, goal: Goal) -> str:
    try:
        check_goal(LinearEngine(problem), goal)
    except InputError as error:
        return str(error)
    return ""


def _why_no_model(problem: LinearProblem, goal: Goal) -> str:
    criterion = None if goal.criterion is None else problem.scale.resolve(goal.criterion)
    finite = "" if criterion is None else f" and a finite {criterion!r}"
    return _objection(problem, goal) or (
        f"No valid model has an allowed size{finite}. There are {problem.scale.n:,} rows, and "
        f"all candidates together have size {problem.full_size}."
    )


def _no_models(terms: Terms, count: int, status: str) -> StackOutcome:
    whole, real = np.zeros(0, dtype=np.int64), np.zeros(0)
    statuses = np.array([status], dtype=object).repeat(count)  # np.full would make a str for each
    return StackOutcome(whole, Models.none(len(terms)), whole, real, statuses)


def _unsearched(factor: Factor, request: Request) -> Found:
    count, responses = factor.residual.size, factor.residual.shape[1]
    n, unknown = np.repeat(factor.backend.to_host(factor.n), responses), np.full(count, np.nan)
    scale = RssScale(n, factor.intercept, unknown, unknown, unknown, np.zeros_like(n))
    return Found(
        _no_models(request.terms, count, "interrupted"),
        scale.with_penalty(request.k),
        np.array([UNSEARCHED], dtype=object).repeat(count),
    )
