"""Searching stacks of Factors, in pieces of bounded memory, here or on a cluster."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpusel.backend import NUMPY
from gpusel.criteria import Criterion
from gpusel.errors import InputError, TimeLimitWarning, message_of
from gpusel.inputs.design.terms import Terms
from gpusel.least_squares.engine import LinearEngine
from gpusel.least_squares.problem import LinearProblem
from gpusel.least_squares.scale import RssScale
from gpusel.least_squares.stack.near import widen_stack
from gpusel.least_squares.stack.problems import ProblemStack, StackOutcome, make_stack, map_scale
from gpusel.least_squares.stack.solve import solve_stack
from gpusel.parallel import Disconnected, OutOfTime, Pool, piece_size
from gpusel.pieces import large_room, piece_length
from gpusel.reduction import factors
from gpusel.reduction.factor import Factor
from gpusel.subsets.goal import Effort, Goal
from gpusel.subsets.models import Models, Status
from gpusel.subsets.scale import Scale
from gpusel.subsets.solve import check_goal

FAILED = "failed"
UNSEARCHED = "The batch was interrupted before this problem was searched."
_GRACE = 2.0  # seconds past the time limit in which Dask workers may still answer
_ATTEMPTS = 2
# Beside its share of a design, a problem keeps about so many vectors for its models and limits.
_OWN_VECTORS = 4


class _Job(NamedTuple):
    """A piece of a stack, which is searched as one."""

    factor: Factor
    reasons: np.ndarray
    """Why each of its problems is not to be searched, or ""."""


@dataclass(frozen=True)
class Request:
    """What is asked of every problem."""

    terms: Terms
    goal: Goal
    sigma2: float | None = None
    k: float = 0.0


@dataclass(frozen=True)
class BatchOutcome:
    """The outcome of some problems, whether they could be searched or not."""

    outcome: StackOutcome
    scale: Scale
    reasons: np.ndarray
    """Why a problem has no model; "" if it has one."""

    @staticmethod
    def join(parts: Sequence["BatchOutcome"]) -> "BatchOutcome":
        """The outcomes of several pieces as one, with their problems in the order of the pieces."""
        return BatchOutcome(
            StackOutcome.join([part.outcome for part in parts]),
            map_scale(lambda *arrays: np.concatenate(arrays), *[part.scale for part in parts]),
            np.concatenate([part.reasons for part in parts]),
        )

    def resolve(self, criterion: Criterion) -> Criterion:
        """The criterion, with "auto" replaced by its meaning in the problems that have a model."""
        return map_scale(lambda each: each[self.reasons == ""], self.scale).resolve(criterion)

    @property
    def status(self) -> Status:
        """The most serious reason for which any of the searches stopped, or else "optimal"."""
        stops: tuple[Status, ...] = ("interrupted", "disconnected", "time_limit", "tolerance")
        seen = set(self.outcome.status.tolist())
        return next((stop for stop in stops if stop in seen), "optimal")

    @property
    def proved(self) -> np.ndarray:
        """Which problems were searched to the end."""
        return (self.outcome.status == "optimal") | (self.outcome.status == "tolerance")


def search(
    stacks: Sequence[Factor], request: Request, effort: Effort, reasons: np.ndarray | None = None
) -> BatchOutcome:
    """Search each response of each Factor of each stack, but those with a reason not to.

    `reasons` has an entry for each of those problems in turn, and so has the result. After Ctrl-C,
    the problems that are left have the status "interrupted".
    """
    jobs = _jobs(stacks, request, effort, reasons)
    done: dict[int, BatchOutcome] = {}  # it is filled as they come, so that Ctrl-C loses none
    with suppress(KeyboardInterrupt):
        if effort.client is None:
            _here(jobs, request, effort, done)
        else:
            stop = _on_cluster(jobs, request, effort, done)
            if stop is not None:
                _finish_in_haste(jobs, request, stop, done)
    parts = [done.get(i) or _unsearched(job.factor, request) for i, job in enumerate(jobs)]
    return BatchOutcome.join(parts)


def warn_if_late(status: Status, effort: Effort, stacklevel: int) -> None:
    """Warn if the searches ran out of time. `stacklevel` is as the caller would give it."""
    if status == "time_limit":
        warnings.warn(
            f"The searches reached their time limit of {effort.time_limit:g} s, so some models "
            "are only the best found. `status` says so.",
            TimeLimitWarning,
            stacklevel=stacklevel + 1,
        )


def problems_per_piece(stack: Factor, request: Request) -> int:
    """How many of a stack's problems one search may hold.

    It is the room in cells over what one problem needs, counted in vectors of p + 1 cells. Under a
    ridge penalty the design has a row for each column, however few rows the data has.
    """
    _, rows, p = stack.root.shape
    room = large_room()
    if stack.backend != NUMPY:  # a GPU takes more, to hide the cost of its calls, if it has room
        # It goes by the GPU's own room, between a 32nd of the host's and 4 times that.
        room = int(np.clip(stack.backend.block_cells(), room // 32, 4 * room))
    design_rows = p if request.k > 0 else rows
    responses = stack.residual.shape[1]
    vectors = (design_rows + 1) // responses + _OWN_VECTORS  # the responses share their design
    return piece_length(vectors * (p + 1), room)


def _jobs(
    stacks: Sequence[Factor], request: Request, effort: Effort, reasons: np.ndarray | None
) -> list[_Job]:
    """Cut the stacks into jobs, in order, each small enough for memory and for sharing on Dask.

    `reasons` says of each problem in turn why it is not to be searched, or has "". Each job gets
    its own run of those. None means that all are to be searched.
    """
    # `residual` is (layers, responses), so it has an entry for each problem.
    count = sum(stack.residual.size for stack in stacks)
    if reasons is None:
        reasons = np.full(count, "", dtype=object)
    jobs = []
    start = 0
    for stack in stacks:
        most = piece_size(count, problems_per_piece(stack, request), effort.client)
        for layers, responses in factors.cuts(len(stack.root), stack.residual.shape[1], most):
            piece = factors.take(stack, layers, responses)
            jobs.append(_Job(piece, reasons[start : start + piece.residual.size]))
            start += piece.residual.size
    return jobs


def _time_shares(jobs: list[_Job]) -> np.ndarray:
    """(jobs,): the share of the remaining time that each job may use when its turn comes.

    It is the job's share of the problems that remain, so time that one job saves goes to the rest.
    """
    sizes = np.array([len(job.reasons) for job in jobs])
    # Summing from the end gives the problems of each job and of all those after it.
    left_at_turn = sizes[::-1].cumsum()[::-1]
    return sizes / left_at_turn


def _here(
    jobs: list[_Job], request: Request, effort: Effort, done: dict[int, BatchOutcome]
) -> None:
    """Search the jobs in turn in this process, and put each outcome in `done` under its position.

    Each job gets its share of the time. One that ran out is begun again after the others, if they
    left it more time than it had before. Ctrl-C ends the work.
    """
    seconds_given = np.full(len(jobs), -np.inf)
    for _ in range(_ATTEMPTS):
        left = [i for i in range(len(jobs)) if i not in done or done[i].status == "time_limit"]
        for i, share in zip(left, _time_shares([jobs[i] for i in left]), strict=True):
            own_effort = effort.share(share)
            if own_effort.seconds_left > seconds_given[i]:
                seconds_given[i] = max(own_effort.seconds_left, 0.0)
                done[i] = _search_job(jobs[i], request, own_effort)
                if done[i].status == "interrupted":
                    return


def _on_cluster(
    jobs: list[_Job], request: Request, effort: Effort, done: dict[int, BatchOutcome]
) -> Status | None:
    """Search the jobs on Dask's workers, and put each outcome in `done` under its position.

    It returns None if all came back, and otherwise the status that says why some did not.
    """

    def watch() -> None:
        """Give up once the time is over. If there are workers, they get a moment more to answer."""
        grace = _GRACE if pool.workers else 0.0
        if effort.seconds_left < -grace:
            raise OutOfTime

    def calls() -> Iterator[tuple[int, _Job, Request, float]]:
        """The arguments of `_on_worker` for each job, made only when a worker is free for it.

        The workers run side by side, so a job's share of the time is multiplied by their number.
        """
        for i, share in enumerate(_time_shares(jobs)):
            own_effort = effort.share(share * max(pool.workers, 1))
            yield i, jobs[i], request, own_effort.seconds_left

    try:
        with Pool(1, effort.client, watch) as pool:
            # No task is queued, since its time would run on while it waited.
            done.update(pool.map(_on_worker, calls(), queued=0, in_order=False))
    except OutOfTime:
        return "time_limit"
    except Disconnected as error:
        error.warn()
        return "disconnected"
    return None


def _on_worker(
    number: int, job: _Job, request: Request, seconds: float
) -> tuple[int, BatchOutcome]:
    """Search one job on a Dask worker, and return its `number` too, since jobs end in any order.

    Another machine has another clock, so the job is given its `seconds` and not a deadline.
    """
    effort = Effort(time_limit=None if seconds == np.inf else seconds, progress=False)
    return number, _search_job(job, request, effort)


def _finish_in_haste(
    jobs: list[_Job], request: Request, stop: Status, done: dict[int, BatchOutcome]
) -> None:
    """Search here, with no time at all, the jobs that a cluster left out of `done`.

    Such a search still does forward selection, so each problem gets some models. Those that are not
    proved get the status `stop`, which says why the cluster did not finish.
    """
    for i, job in enumerate(jobs):
        if i not in done:
            done[i] = _search_job(job, request, Effort(time_limit=0.0))
            status = done[i].outcome.status
            status[status == "time_limit"] = stop


def _search_job(job: _Job, request: Request, effort: Effort) -> BatchOutcome:
    """Search the problems that can be searched, and give a reason to each that has no model."""
    goal = request.goal
    with np.errstate(all="ignore"):  # a problem with a fault computes rubbish, and is left out
        reasons = np.where(job.reasons == "", factors.faults(job.factor), job.reasons)
        stack = make_stack(job.factor, request.terms, k=request.k, sigma2=request.sigma2)
    for i in np.flatnonzero(_doubtful(stack, goal) & (reasons == "")).tolist():
        reasons[i] = _objection(stack.problem(i), goal)

    sound = np.flatnonzero(reasons == "")
    # Only the sound problems are searched, and their results go back to their places in the job.
    outcome = _no_models(request.terms, len(stack), FAILED)
    if len(sound):
        searched = stack if len(sound) == len(stack) else stack.take(sound)
        solved = solve_stack(searched, goal, effort, job.factor.backend)
        solved = widen_stack(searched, goal, solved, effort)
        outcome.status[sound] = solved.status
        outcome = replace(solved, owner=sound[solved.owner], status=outcome.status)

    has_no_model = np.bincount(outcome.owner, minlength=len(stack)) == 0
    for i in np.flatnonzero(has_no_model & (reasons == "")).tolist():
        if outcome.status[i] in ("interrupted", "time_limit"):
            reasons[i] = "The search was stopped before it found a model."
        else:
            outcome.status[i] = FAILED
            reasons[i] = _why_no_model(stack.problem(i), goal)
    return BatchOutcome(outcome, stack.scale, reasons)


def _doubtful(stack: ProblemStack, goal: Goal) -> np.ndarray:
    """A mask of the problems that may have to be refused before they are searched.

    They are wide without a `max_size`, or lack the error variance that Cp needs. This cheap test
    spares all the others the slow check of `_objection`.
    """
    scale = stack.scale
    is_wide = scale.p > scale.n - scale.intercept
    lacks_max_size = is_wide & (goal.max_size is None)
    lacks_sigma2 = np.isnan(scale.sigma2) & (goal.criterion == "cp")
    return lacks_max_size | lacks_sigma2


def _objection(problem: LinearProblem, goal: Goal) -> str:
    """The error that a search of this problem alone would raise at once, or ""."""
    try:
        check_goal(LinearEngine(problem), goal)
    except InputError as error:
        return message_of(error)
    return ""


def _why_no_model(problem: LinearProblem, goal: Goal) -> str:
    """The reason to report for a problem whose search ended without any model."""
    criterion = None if goal.criterion is None else problem.scale.resolve(goal.criterion)
    finite = "" if criterion is None else f" and a finite {criterion!r}"
    return _objection(problem, goal) or (
        f"No valid model has an allowed size{finite}. There are {problem.scale.n:,} rows, and "
        f"all candidates together have size {problem.full_size}."
    )


def _no_models(terms: Terms, count: int, status: str) -> StackOutcome:
    """The outcome of `count` problems that have no model, all with this status."""
    no_integers = np.zeros(0, dtype=np.int64)
    statuses = np.array([status], dtype=object).repeat(count)  # np.full would make a str for each
    return StackOutcome(no_integers, Models.none(len(terms)), no_integers, np.zeros(0), statuses)


def _unsearched(factor: Factor, request: Request) -> BatchOutcome:
    """The outcome of a job that Ctrl-C kept from starting, given its stack of Factors.

    Its problems have no models and the status "interrupted". Their Scale knows only the rows'
    count.
    """
    count = factor.residual.size
    n = np.repeat(factor.backend.to_host(factor.n), factor.residual.shape[1])
    unknown = np.full(count, np.nan)
    scale = RssScale(n, factor.intercept, unknown, unknown, unknown, np.zeros_like(n))
    return BatchOutcome(
        _no_models(request.terms, count, "interrupted"),
        scale.with_penalty(request.k),
        np.array([UNSEARCHED], dtype=object).repeat(count),
    )
