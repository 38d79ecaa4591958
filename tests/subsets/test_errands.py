"""What a search does beside its tree: passes that raise the bounds, walks, and progress."""

import itertools
import re
import time
from functools import partial

import numpy as np
import pytest

import gpusel
from gpusel.kernels.search.layout import LIMIT, NODES
from gpusel.least_squares.exact import arrays, host
from gpusel.least_squares.exact.arrays import columns_of
from gpusel.least_squares.exact.host import HostExecutor
from gpusel.subsets import progress
from gpusel.subsets.branch_and_bound import errands
from gpusel.subsets.branch_and_bound.incumbents import IncumbentPool
from gpusel.subsets.branch_and_bound.passes import Deepening, Pass, Settling
from gpusel.subsets.branch_and_bound.scheduler import Scheduler
from gpusel.subsets.goal import Effort, Goal
from gpusel.subsets.models import Models
from gpusel.subsets.stepwise import forward
from gpusel.subsets.subproblems import whole_search
from tests import naive
from tests.searching import (
    assert_same,
    chosen,
    engine_of,
    expected,
    hadamard_problem,
    nested_case,
    problem_of,
    random_case,
    random_goal,
    ruled_case,
    search,
)
from tests.synthetic import make


def stopped_search(problem, goal, **effort):
    """A scheduler that knows the forward path, and ways to start a pass and to make an executor."""
    pool = IncumbentPool(problem, goal)
    sizes = len(pool.floors)
    root = whole_search(problem, sizes, engine_of(problem).sure_losers(goal))
    job = Scheduler(pool, root, Effort(**effort))
    job.offer(Models.join(list(forward(engine_of(problem), sizes - 1))))
    job.stopped = "time_limit"
    executor = partial(HostExecutor, columns_of(problem, problem.dependent), sizes, goal)
    return job, lambda ceiling: Pass(job, executor(), root, ceiling), executor


def assert_bounds_hold(job, models):
    """Every model that could still win is known, or not below the lower bound of its size."""
    pool, lowest = job.incumbents, job.lowest()
    known = {tuple(np.flatnonzero(members).tolist()) for members in pool.models.members}
    for model in expected(models, pool.problem, pool.goal):
        assert model.terms in known or model.share >= lowest[model.size] * (1 - 1e-7)


@pytest.mark.parametrize("case", [random_case, nested_case])
@pytest.mark.parametrize("seed", range(60))
def test_passes_never_bound_too_high_nor_change_the_answer(case, seed):
    x, y, terms, keywords = case(seed)
    problem, models = problem_of(x, y, terms, **keywords), naive.all_models(x, y, terms, **keywords)
    goal = random_goal(seed, problem)
    job, start, executor = stopped_search(problem, goal)
    passes = [Deepening(job, start), Settling(job, start, 0), Settling(job, start, -1)]
    for which in np.random.default_rng(seed).integers(3, size=seed % 20):
        passes[which].step(1e-6 if seed % 2 else 1.0)
        assert_bounds_hold(job, models)
    job.stopped = None
    job.executors.append(executor())
    job.run(lambda: None)
    assert job.outcome().status == "optimal"
    assert_same(job.outcome(), expected(models, problem, goal))


@pytest.mark.parametrize("goal", [Goal(), Goal(criterion="aic"), Goal(nbest=3, tolerance=0.01)])
def test_deepening_raises_the_lower_bounds_towards_the_optimum(goal):
    problem = problem_of(*make("factor", 36))
    right = search(problem, Goal(goal.nbest, criterion=goal.criterion))
    job, start, _ = stopped_search(problem, goal)
    job.offer(right.models.take(right.rank == 1 if goal.criterion else right.rank > 1))
    deepening, gaps = Deepening(job, start), []
    for _ in range(8):
        deepening.step(10.0)
        outcome = job.outcome()
        first = outcome.lower_bound[outcome.rank == 1]
        assert (first <= right.models.loss[right.rank == 1] * (1 + 1e-12)).all()
        gaps.append((1 - outcome.lower_bound / outcome.models.loss).mean())
    assert gaps == sorted(gaps, reverse=True)
    assert gaps[-1] < gaps[0] / 4


def test_settling_proves_the_small_sizes_of_wide_data():
    problem = problem_of(*make("ar", 120, n=30))
    job, start, _ = stopped_search(problem, Goal(max_size=12))
    settling = Settling(job, start, 0)
    while job.open_sizes()[0] <= 4:
        settling.step(1.0)
    outcome = job.outcome()
    assert (outcome.lower_bound == outcome.models.loss).tolist() == [True] * 5 + [False] * 8
    assert chosen(outcome)[:5] == chosen(search(problem, Goal(max_size=4)))


@pytest.mark.parametrize("goal", [Goal(), Goal(nbest=3), Goal(criterion="aic", nbest=2)])
@pytest.mark.parametrize("ties", [False, True])
def test_errands_change_no_proved_answer(goal, ties, monkeypatch):
    problem = hadamard_problem(32, 24) if ties else problem_of(*make("factor", 40))
    right, steps = search(problem, goal, node_limit=10**12), []

    def errands_first(job, meanwhile, run=Scheduler.run):
        meanwhile()
        steps.extend(job.run_errand() for _ in range(20))
        run(job, meanwhile)

    monkeypatch.setattr(Scheduler, "run", errands_first)
    monkeypatch.setattr(errands, "START_AFTER", 0)
    monkeypatch.setattr(errands, "is_out_of_reach", lambda *_: True)
    found = search(problem, goal, threads=2, slice_seconds=2e-6)
    assert any(steps)
    assert (found.status, chosen(found)) == ("optimal", chosen(right))


@pytest.mark.parametrize("wanted", [None, False])
def test_a_long_search_says_where_it_stands_without_a_terminal(wanted, monkeypatch, capsys):
    problem, lines = problem_of(*make("ar", 30)), []
    outcome, effort = search(problem), Effort(progress=wanted)
    for second in range(200):
        monkeypatch.setattr(Effort, "elapsed", second)
        bar = progress.ProgressBar(effort, progress.ways_to_stop(effort))  # as in a batch
        if bar.is_due():
            bar.show(progress.standing(problem.scale, Goal(), outcome))
        lines += capsys.readouterr().err.splitlines()
    pattern = r"gpusel has worked for (\d+) s: best bicc [\d.]+, gap 0.00%\. Ctrl-C .* time_limit"
    assert [re.match(pattern, line)[1] for line in lines] == ["10", "30", "90"] * (wanted is None)


def test_the_lines_come_from_a_running_search(monkeypatch, capsys):
    monkeypatch.setattr(progress, "FIRST_REMINDER", 0)
    monkeypatch.setattr(progress, "SILENT_SECONDS", 0)

    def interrupt(bar, line, remind=progress.ProgressBar.remind):
        remind(bar, line)
        raise KeyboardInterrupt

    monkeypatch.setattr(progress.ProgressBar, "remind", interrupt)
    with pytest.raises(gpusel.Interrupted):
        gpusel.best_model(*make("factor", 190), criterion="aic")
    assert re.search("best aic .*, gap .*Ctrl-C", capsys.readouterr().err)


@pytest.mark.parametrize("slices", [1, 2, 5])
def test_a_slice_that_outlasts_a_stop_is_halted_and_counts_for_nothing(slices, monkeypatch):
    problem = problem_of(*make("factor", 50))
    right = search(problem)
    job, _, executor = stopped_search(problem, Goal(), slice_seconds=1e-5)
    work, calls, nodes = host.WORK, itertools.count(1), []

    def outlasting(columns, descent, best, agenda, *rest):
        if next(calls) == slices:
            job.stop("time_limit")
            while not agenda.halt[0]:
                time.sleep(0.001)
        work(columns, descent, best, agenda, *rest)
        nodes.append(descent.control[NODES])

    monkeypatch.setattr(host, "WORK", outlasting)
    job.stopped, job.executors = None, [executor()]
    job.run(lambda: None)
    outcome = job.outcome()
    assert (outcome.status, len(nodes), nodes[-1]) == ("time_limit", slices, 0)
    assert (outcome.lower_bound <= right.models.loss * (1 + 1e-12)).all()
    assert (outcome.lower_bound < outcome.models.loss).any()


@pytest.mark.parametrize("seed", range(12))
def test_a_descent_that_runs_out_of_levels_loses_no_model(seed, monkeypatch):
    x, y, terms = ruled_case(seed) if seed % 2 else (*make("factor", 30, seed), None)
    problem, goal = (
        problem_of(x, y, terms),
        Goal(1 + seed % 3, criterion="aic" if seed > 7 else None),
    )
    right = search(problem, goal)
    monkeypatch.setattr(arrays, "LEVELS_BYTES", 0 if seed % 4 < 2 else 50_000)
    assert chosen(search(problem, goal)) == chosen(right)


def test_deepening_keeps_clear_of_ties():
    job, _, _ = stopped_search(hadamard_problem(32, 24), Goal())
    job.incumbents.raise_floors(job.incumbents.cutoffs.limits[LIMIT] * (1 - 1e-9))
    deepening = Deepening(job, lambda _: pytest.fail("A pass was started."))
    assert len(job.open_sizes()) > 10
    assert deepening.step(1.0)
