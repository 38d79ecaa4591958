"""The search for logistic and Poisson models, beside brute force over R's glm."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gpusel.backend import NUMPY
from gpusel.glm.executor import GlmExecutor
from gpusel.glm.rows import GlmRows
from gpusel.inputs.prepare import make_design
from gpusel.parallel import OutOfTime
from gpusel.states import IN, OUT
from gpusel.subsets.branch_and_bound.incumbents import IncumbentPool
from gpusel.subsets.goal import Effort, Goal
from gpusel.subsets.near import widen
from gpusel.subsets.ranking import ranked
from gpusel.subsets.solve import solve, stepwise
from gpusel.subsets.subproblems import Subproblems, whole_search
from tests.glm import cases
from tests.glm.cases import assert_same, chosen, engine_of, expected, planted

# R's steps are not damped, so near separation they can run away. Single steps are halved here.
LEAST_DEVIANCE = """function(x, y, weights, offset, name) suppressWarnings({
  family <- get(name)()
  y <- c(y); weights <- c(weights); offset <- c(offset)
  deviance <- function(b) {
    eta <- c(x %*% b) + offset
    if (name == "poisson") return(sum(family$dev.resids(y, exp(eta), weights)))
    part <- function(y, log_mean) ifelse(y > 0, y * (log(y) - log_mean), 0)
    failures <- part(1 - y, plogis(-eta, log.p = TRUE))
    2 * sum(weights * (part(y, plogis(eta, log.p = TRUE)) + failures))
  }
  fit <- function(start, steps) glm.fit(x, y, weights, start, offset = offset, family = family,
    control = list(epsilon = 1e-14, maxit = steps))$coefficients
  if (!ncol(x)) return(deviance(numeric()))
  b <- fit(NULL, 1)
  for (i in 1:100) {
    step <- fit(b, 1) - b
    step[is.na(step)] <- 0
    before <- deviance(b)
    for (halving in 1:40) if (isTRUE(deviance(b + step) <= before)) break else step <- step / 2
    b <- b + step
    if (before - deviance(b) < 1e-11 + 1e-13 * before) break
  }
  deviance(b)
})"""


@pytest.fixture(scope="module")
def by_r(r):
    from rpy2.robjects import default_converter, numpy2ri

    function = r(LEAST_DEVIANCE)

    def deviances(case, bases):
        rows = case.rows
        offset = np.zeros(rows.n) if rows.offset is None else rows.offset
        with (default_converter + numpy2ri.converter).context():
            return [function(x, rows.y, rows.prior, offset, case.family)[0] for x in bases]

    return deviances


def every_model(engine):
    """By the engine's own fits, which the first test compares with R's."""
    count = len(engine.problem.terms)
    members = (np.arange(2**count)[:, None] >> np.arange(count)) % 2 == 1
    models, valid = engine.score(members)
    return models.take(valid)


def assert_like_enumeration(outcome, models, problem, goal):
    top = problem.full_size if goal.max_size is None else goal.max_size
    models = models.take((models.size >= goal.min_size) & (models.size <= top))
    assert outcome.status == "optimal"
    assert chosen(outcome) == chosen(ranked(models, problem.scale, goal.nbest, goal.criterion))


@pytest.mark.parametrize("kind", cases.KINDS)
@pytest.mark.parametrize("seed", [1, 2, 5])
def test_the_winners_are_those_of_brute_force(by_r, kind, seed):
    case = cases.random_case(kind, seed, count=5)
    engine = engine_of(*case)
    scale = engine.problem.scale
    models = cases.all_models(case, by_r)
    for turn in range(3):
        goal = cases.random_goal(3 * seed + turn, engine.problem)
        if winners := expected(models, scale, goal):
            assert_same(solve(engine, goal, Effort()), winners, scale)


@pytest.mark.parametrize("kind", cases.KINDS[:-2])
@pytest.mark.parametrize("seed", [0, 1])
def test_no_open_bound_exceeds_a_model_that_may_win(kind, seed):
    """After each node, every model below its limit is found, or open under a true bound."""
    engine = engine_of(*cases.random_case(kind, seed, count=10))
    models = every_model(engine)
    goal = Goal(nbest=20, criterion="aic") if seed else Goal(nbest=3)
    pool = IncumbentPool(engine.problem, goal)
    pool.add(models)
    wanted = pool.winners
    executor = GlmExecutor(engine.problem, pool.cutoffs.limits.sizes, goal)
    work = whole_search(engine.problem, pool.cutoffs.limits.sizes, [])
    is_found = np.zeros(len(wanted.size), dtype=bool)
    while len(work.states) or executor.depth:
        found = executor.run(work, pool.cutoffs, 0.0, "nothing").found
        work = work.take(slice(0))
        is_found |= (wanted.members[:, None] == found.members).all(axis=2).any(axis=1)
        states = executor.stack.states[: executor.depth, None]
        is_below = (states != np.where(wanted.members, OUT, IN)).all(axis=2)
        bounds = engine.problem.loss_of(executor.stack.bounds[: executor.depth, wanted.size])
        assert (is_found | (is_below & (bounds <= wanted.loss + 1e-15)).any(axis=0)).all()
    assert is_found.all()


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize(
    "rules",
    [{}, {"include": (3,)}, {"conflicts": ((0, 1, 2), (4, 9))}, {"max_vif": 1.3}],
    ids=str,
)
def test_rules_threads_and_within(family, rules):
    engine = engine_of(planted(family, 10, n=120), family, replace(cases.singles(10), **rules))
    problem = engine.problem
    models = every_model(engine)
    assert (len(models.size) < 2**10) == bool(rules)
    for goal in (Goal(2, 2, 6), Goal(criterion="bic"), Goal(5, criterion="aicc")):
        assert_like_enumeration(solve(engine, goal, Effort(threads=2)), models, problem, goal)

    goal = Goal(criterion="aic", within=6.0)
    near = widen(engine, goal, solve(engine, goal, Effort()), Effort())
    aic = models.loss * problem.scale.null_deviance + 2 * models.size
    assert len(near.rank) == np.count_nonzero(aic <= aic.min() + 6) > 3


def test_many_exact_fits_tie_by_the_order_of_the_terms():
    x = np.random.default_rng(0).normal(size=(18, 13))
    engine = engine_of(GlmRows(x, 1.0 * (x[:, 11] + x[:, 12] > 0)), "binomial")
    models = every_model(engine)
    assert np.count_nonzero(models.loss == 0) > 2000
    for goal in (Goal(), Goal(3), Goal(criterion="aic"), Goal(min_size=6, criterion="bic")):
        assert_like_enumeration(solve(engine, goal, Effort()), models, engine.problem, goal)


def test_more_columns_than_rows():
    rows = planted("poisson", 40, n=20)
    engine = engine_of(rows, "poisson")
    single = np.eye(40, dtype=bool)
    first, second = np.triu_indices(40)
    models = engine.score(single[first] | single[second])[0]
    goal = Goal(2, 1, 2)
    assert_like_enumeration(solve(engine, goal, Effort()), models, engine.problem, goal)


@pytest.mark.parametrize("gap", [1e-3, 1e-7, 1e-10, 0.0])
def test_a_near_copy_leaves_the_bounds_working(gap):
    rows = planted("binomial", 24, n=400)
    rows.x[:, 5] = rows.x[:, 2] - rows.x[:, 9] + gap * rows.x[:, 5]
    engine = engine_of(rows, "binomial")
    assert engine.problem.full_size == (24 if gap else 23)
    assert solve(engine, Goal(criterion="aic"), Effort(node_limit=3000)).status == "optimal"


def test_the_relaxation_keeps_the_tree_small():
    """Without it, this takes tens of thousands of nodes."""
    engine = engine_of(planted("binomial", 50, n=1000), "binomial")
    assert solve(engine, Goal(criterion="bic"), Effort(node_limit=500)).status == "optimal"


@pytest.mark.parametrize("criterion", [None, "aic"])
@pytest.mark.parametrize("nodes", [1, 5, 15])
def test_a_stopped_search_has_true_bounds(criterion, nodes):
    engine = engine_of(planted("binomial", 34, n=150), "binomial")
    scale = engine.problem.scale
    goal = Goal(criterion=criterion)
    best = solve(engine, goal, Effort()).models
    stopped = solve(engine, goal, Effort(node_limit=nodes))
    assert stopped.status == "time_limit"
    assert (stopped.lower_bound > 0).any()
    size = stopped.models.size
    if criterion is None:
        assert (stopped.lower_bound <= best.loss[size] * (1 + 1e-12)).all()
    else:
        bound = scale.statistic(criterion, stopped.lower_bound * scale.null_deviance, size)
        assert bound <= scale.statistic(criterion, best.loss * scale.null_deviance, best.size)


def test_executors_travel_give_back_all_their_work_and_halt():
    engine = engine_of(planted("poisson", 16), "poisson")
    goal = Goal(2)
    pool = IncumbentPool(engine.problem, goal)
    sizes = pool.cutoffs.limits.sizes
    make = pickle.loads(pickle.dumps(engine.executors(goal, sizes, NUMPY).on_thread))
    work = whole_search(engine.problem, sizes, [])
    handovers = 0
    while len(work.states):
        report = make().run(work.take(slice(-1, None)), pool.cutoffs, 1e-5, "all")
        assert not report.busy
        pool.add(report.found)
        work = Subproblems.join([work.take(slice(-1)), report.returned])
        handovers += 1
    assert handovers > 10
    assert_allclose(pool.winners.loss, solve(engine, goal, Effort()).models.loss, rtol=1e-12)

    pool.cutoffs.halt[0] = True
    with pytest.raises(OutOfTime):
        make().run(whole_search(engine.problem, sizes, []), pool.cutoffs, 10.0, "nothing")


@pytest.mark.parametrize("method", ["forward", "backward"])
def test_each_step_of_a_path_is_the_best_one(method):
    engine = engine_of(planted("binomial", 9), "binomial")
    path = stepwise(engine, Goal(), method).models
    assert path.size.tolist() == list(range(10))
    order = slice(None, None, 1 if method == "forward" else -1)
    for members, following in zip(path.members[order], path.loss[order][1:], strict=False):
        may_change = ~members if method == "forward" else members
        neighbours = engine.score(members ^ np.eye(9, dtype=bool)[may_change])[0]
        assert following == pytest.approx(neighbours.loss.min(), rel=1e-11)


@pytest.mark.parametrize("goal", [Goal(max_size=3), Goal(criterion="bic")], ids=["size", "bic"])
def test_the_local_search_finds_what_forward_selection_misses(goal):
    """Two columns matter only together, and a third is a poor copy of their difference."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 24))
    signal = x[:, 1].copy()
    x[:, 1] = x[:, 0] + 0.3 * signal
    x[:, 2:6] += 0.7 * signal[:, None]
    engine = engine_of(GlmRows(x, rng.poisson(np.exp(0.8 * signal)) * 1.0), "poisson")
    best = chosen(solve(engine, goal, Effort()))
    assert chosen(stepwise(engine, replace(goal, max_size=3), "forward")) != best
    assert chosen(stepwise(engine, goal, "seqrep")) == best


def test_the_default_criterion_seldom_separates_noise():
    separated = {"bicc": 0, "auto": 0}
    for rng in np.random.default_rng(0).spawn(20):
        engine = engine_of(GlmRows(rng.normal(size=(24, 16)), np.arange(24) % 2.0), "binomial")
        for name in separated:
            goal = Goal(criterion=engine.problem.scale.resolve(name))
            separated[name] += solve(engine, goal, Effort()).models.loss[0] == 0
    assert separated["auto"] == 0
    assert separated["bicc"] >= 8
    assert engine_of(planted("binomial", 10), "binomial").problem.scale.resolve("auto") == "bicc"


@pytest.mark.parametrize(
    ("name", "criterion", "optimum"),
    [
        ("birthwt", "aic", 217.9856),
        ("saheart", "bic", 512.4990),
        ("bikeshare", "bic", 273754.0523),
        ("german", "aic", 982.4980),
        ("german", "bic", 1084.7547),
        ("attrition", "aic", 924.8604),
        ("wpbc", "aic", 147.0370),
        ("spectf", "aic", 168.3343),
        ("biodeg", "aic", 653.2866),
    ],
)
def test_the_known_optima(data_dir, name, criterion, optimum):
    table = pd.read_csv(data_dir / "glm" / f"{name}.csv", keep_default_na=False)
    family = "poisson" if name == "bikeshare" else "binomial"
    response = table.pop(table.columns[-1])
    y = response.to_numpy(float) if family == "poisson" else pd.factorize(response)[0] * 1.0
    design = make_design(table, y)
    x = design.rows.map_reduce(lambda block: block.x, lambda a, b: np.vstack([a, b]))
    engine = engine_of(GlmRows(x, y), family, design.terms)
    scale = engine.problem.scale
    winner = solve(engine, Goal(criterion=criterion), Effort()).models
    value = scale.statistic(criterion, winner.loss * scale.null_deviance, winner.size)
    assert value[0] == pytest.approx(optimum, abs=1e-4)
