"""Random logistic and Poisson problems, and the brute force that the search must equal."""

from math import comb, inf, log
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from gpusel.backend import NUMPY
from gpusel.glm.engine import GlmEngine
from gpusel.glm.families import family_named
from gpusel.glm.problem import make_glm_problem
from gpusel.glm.rows import GlmRows
from gpusel.inputs.design.rows import Block
from gpusel.inputs.design.terms import Term, Terms
from gpusel.reduction.blocks import reduce_block
from gpusel.subsets.goal import Goal
from tests import naive, searching

KINDS = (
    "plain",
    "separated",
    "rare levels",
    "heavy tails",
    "huge counts",
    "offsets",
    "zero weights",
    "trials",
    "equal rows",
    "near copies",
    "rules",
    "nested",
)


class Case(NamedTuple):
    rows: GlmRows
    family: str
    terms: Terms
    intercept: bool = True


class Model(NamedTuple):
    terms: tuple
    size: int
    deviance: float


def singles(count):
    return Terms.singles([f"x{j + 1}" for j in range(count)])


def engine_of(rows, family, terms=None, intercept=True, dispersion=None):
    terms = terms or singles(rows.x.shape[1])
    factor = reduce_block(Block(rows.x, rows.y[:, None], rows.prior), intercept, NUMPY)
    return GlmEngine(make_glm_problem(rows, terms, factor, family_named(family), dispersion))


def chosen(outcome):
    return [tuple(np.flatnonzero(members).tolist()) for members in outcome.models.members]


def planted(family, p, seed=0, n=300, effects=5, strength=0.5):
    """Correlated columns, of which a few matter."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p)) + 0.6 * rng.normal(size=(n, 1))
    predictor = x[:, rng.permutation(p)[:effects]] @ rng.normal(scale=strength, size=effects)
    if family == "binomial":
        return GlmRows(x, rng.binomial(1, expit(predictor)).astype(float))
    return GlmRows(x, rng.poisson(np.exp(predictor / 2)).astype(float))


def _columns(kind, rng, seed, count):
    """(x, terms, intercept)."""
    if kind in ("rules", "nested"):
        make = searching.random_case if kind == "rules" else searching.nested_case
        x, _, terms, keywords = make(seed)
        return x, terms, keywords["intercept"]
    n = int(rng.choice([16, 25]) if kind == "separated" else rng.choice([40, 90, 200]))
    x = rng.normal(size=(n, count)) + rng.choice([0, 1]) * rng.normal(size=(n, 1))
    if kind == "heavy tails":
        x = rng.standard_t(1, size=x.shape)
    elif kind == "equal rows":
        x = x[rng.integers(0, n // 3, n)]
    elif kind == "near copies":
        x[:, 1] = x[:, 0] - x[:, -1] + 10.0 ** rng.integers(-6, -3) * rng.normal(size=n)
    elif kind == "rare levels":
        x[:, :2] = rng.random((n, 2)) < 3 / n
        levels = rng.choice(4, n, p=[0.5, 0.4, 0.06, 0.04])
        x = np.column_stack([x[:, :-1], np.eye(4)[levels, 1:]])
        items = (*singles(count - 1).items, Term(("f",), (count - 1, count, count + 1)))
        return x, Terms(items, singles(count + 2).column_names), True
    return x, singles(count), bool(rng.random() < 0.85)


def random_case(kind, seed, count=7):
    """A problem with one kind of difficulty, and `count` terms unless it is about rules."""
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    x, terms, intercept = _columns(kind, rng, seed, count)
    n, p = x.shape
    effects = rng.normal(size=p) * (rng.random(p) < 0.5) * (4 if kind == "separated" else 0.7)
    predictor = np.clip(x @ effects - rng.choice([0, 1]), -30, 30)
    offset = rng.normal(size=n) if kind == "offsets" or rng.random() < 0.1 else None
    predictor = predictor if offset is None else predictor + offset
    weights = rng.integers(0, 4, n).astype(float) if kind == "zero weights" else None
    trials = None
    family = "binomial" if kind == "trials" or rng.random() < 0.6 else "poisson"
    if family == "poisson":
        level = 10.0 ** rng.integers(4, 9) if kind == "huge counts" else 1.0
        y = rng.poisson(level * np.exp(np.minimum(predictor / 2, 4))).astype(float)
    elif kind in ("trials", "huge counts"):
        trials = rng.integers(1, 10 if kind == "trials" else 10**6, n).astype(float)
        y = rng.binomial(trials.astype(int), expit(predictor)) / trials
    else:
        y = rng.binomial(1, expit(predictor)).astype(float)
    y[:2] = (0.0, 1.0) if np.ptp(y) == 0 else y[:2]
    return Case(GlmRows(x, y, weights, offset, trials), family, terms, intercept)


def random_goal(seed, problem):
    rng = np.random.default_rng([seed, 1])
    criteria = [None, None, None, "aic", "aic", "aicc", "bic", "bicc", "ebic", "ebicc", 3.0]
    is_limited = rng.random() < 0.2 or problem.scale.needs_max_size(problem.full_size)
    max_size = int(rng.integers(3, 9)) if is_limited else None
    return Goal(int(rng.choice([1, 1, 3])), 0, max_size, criteria[rng.integers(len(criteria))])


def all_models(case, deviances_of):
    """Every valid model. `deviances_of(case, bases)` fits each of some orthonormal bases."""
    used = case.rows.counted()
    case = case._replace(rows=used)
    valid = naive.all_models(used.x, used.y, case.terms, intercept=case.intercept)
    ones = np.ones(used.n)
    standard = naive.standardise(used.x, ones, case.intercept)[0]
    constant = ones[:, None][:, : int(case.intercept)] / np.sqrt(used.n)
    spans = [naive.span(standard[:, case.terms.columns(model.terms)]) for model in valid]
    deviances = deviances_of(case, [np.hstack([constant, span]) for span in spans])
    return [Model(m.terms, m.size, each) for m, each in zip(valid, deviances, strict=True)]


def penalty(criterion, size, scale):
    """The textbook formulas, for a family without a dispersion."""
    q = size + scale.intercept
    if not isinstance(criterion, str):
        return criterion * q
    cost = q * (2 if criterion.startswith("aic") else log(scale.n))
    if criterion in ("aicc", "bicc", "ebicc"):
        cost = cost * scale.n / (scale.n - q - 1) if scale.n > q + 1 else inf
    return cost + (2 * log(comb(scale.p, size)) if criterion.startswith("ebic") else 0)


def podium(models, nbest, value):
    """Each place goes to the best that is left or, among its ties, the smallest and first."""
    left = sorted((model for model in models if value(model) < inf), key=value)
    placed = []
    while left and len(placed) < nbest:
        reach = value(left[0]) + 1e-8 + 1e-10 * left[0].deviance
        placed.append(min((m for m in left if value(m) <= reach), key=lambda m: (m.size, m.terms)))
        left.remove(placed[-1])
    return placed


def expected(models, scale, goal):
    top = inf if goal.max_size is None else goal.max_size
    models = [model for model in models if goal.min_size <= model.size <= top]
    if goal.criterion is not None:
        return podium(
            models, goal.nbest, lambda m: m.deviance + penalty(goal.criterion, m.size, scale)
        )
    winners = []
    for size in sorted({model.size for model in models}):
        of_size = [model for model in models if model.size == size]
        winners += podium(of_size, goal.nbest, lambda model: model.deviance)
    return winners


def assert_same(outcome, winners, scale):
    assert outcome.status == "optimal"
    assert chosen(outcome) == [model.terms for model in winners]
    assert outcome.models.size.tolist() == [model.size for model in winners]
    deviances = outcome.models.loss * scale.null_deviance
    np.testing.assert_allclose(deviances, [model.deviance for model in winners], 1e-7, 1e-7)
