"""Running the search on raw rows and Terms, below the public functions."""

import numpy as np
from scipy.linalg import hadamard

from gpusel.backend import NUMPY
from gpusel.inputs.design.rows import Block
from gpusel.inputs.design.terms import Term, Terms
from gpusel.least_squares.engine import LinearEngine
from gpusel.least_squares.problem import make_problem
from gpusel.least_squares.wide.engine import WideEngine
from gpusel.least_squares.wide.problem import WideProblem
from gpusel.reduction.blocks import reduce_block
from gpusel.subsets.goal import Effort, Goal
from gpusel.subsets.solve import solve
from tests import naive

TINY_SLICE = 1e-6
"""Makes even a small search stop, resume and share its work at every few nodes."""
ROUTES = [
    {"route": "enumeration"},
    {"threads": 1, "slice_seconds": TINY_SLICE},
    {"threads": 2, "slice_seconds": TINY_SLICE},
]


def problem_of(x, y, terms=None, *, weights=None, intercept=True, k=0.0):
    terms = terms or Terms.singles([f"x{j + 1}" for j in range(x.shape[1])])
    factor = reduce_block(Block(x, y[:, None], weights), intercept, NUMPY)
    return make_problem(factor, terms, k=k)


def terms_of(blocks):
    """A term for each block of columns."""
    starts = np.cumsum([0, *(block.shape[1] for block in blocks)])
    items = [Term((f"t{t}",), tuple(range(*starts[t : t + 2]))) for t in range(len(blocks))]
    return Terms(tuple(items), tuple(f"c{j}" for j in range(starts[-1])))


def engine_of(problem):
    return WideEngine(problem) if isinstance(problem, WideProblem) else LinearEngine(problem)


def search(problem, goal=None, backend=NUMPY, **effort):
    effort.setdefault("route", "branch_and_bound")
    return solve(engine_of(problem), goal or Goal(), Effort(**effort), backend)


def chosen(outcome):
    return [tuple(np.flatnonzero(members).tolist()) for members in outcome.models.members]


def expected(models, problem, goal):
    """The winners among the oracle's models."""
    top = np.inf if goal.max_size is None else goal.max_size
    models = [model for model in models if goal.min_size <= model.size <= top]
    if goal.criterion is None:
        return naive.best_by_size(models, goal.nbest)
    sample = problem.scale
    facts = {"n": sample.n, "p": sample.p, "intercept": sample.intercept, "sigma2": sample.sigma2}
    return naive.best_by_criterion(models, goal.criterion, goal.nbest, **facts)


def assert_same(outcome, winners):
    assert chosen(outcome) == [model.terms for model in winners]
    assert outcome.models.size.tolist() == [model.size for model in winners]
    np.testing.assert_allclose(outcome.models.loss, [m.share for m in winners], 1e-7, 1e-22)


def random_case(seed):
    """(x, y, terms, keywords), with a random mix of all that makes a search hard."""
    rng = np.random.default_rng(seed)
    count, n = int(rng.integers(1, 12)), int(rng.choice([7, 12, 40, 60]))
    intercept, ruled = rng.random() < 0.8, rng.random() < 0.6
    common = rng.normal(size=(n, 1)) * rng.choice([0, 1, 3])
    blocks, parents, codes, constant = [], [], None, None
    if ruled and not intercept and rng.random() < 0.7:
        blocks, parents, constant = [np.ones((n, 1))], [()], 0
    while len(blocks) < count:
        kind, above = rng.random(), ()
        plain = [t for t in range(len(blocks)) if t != constant]
        if ruled and kind < 0.25:  # a factor, at times nested in or crossed with the last one
            fresh = rng.integers(0, rng.integers(2, 5), n)
            codes = fresh if codes is None or rng.random() < 0.6 else 2 * (codes % 2) + fresh % 2
            block = (codes[:, None] == np.arange(1, max(codes.max(), 1) + 1)).astype(float)
            above = () if constant is None else (constant,)
        elif ruled and kind < 0.5 and len(plain) > 1:
            above = tuple(sorted(rng.choice(plain, 2, replace=False).tolist()))
            block = blocks[above[0]][:, :2] * blocks[above[1]][:, :1]
        elif kind > 0.9 and plain:  # a copy, or a sum
            block = sum(2 * blocks[t][:, :1] for t in rng.choice(plain, rng.integers(1, 3)))
        elif kind > 0.88:
            block = np.full((n, 1), 0.1)
        else:
            block = rng.normal(size=(n, 1)) + common
        blocks.append(block)
        parents.append(above)
    x = np.hstack(blocks)
    starts = np.cumsum([0, *(block.shape[1] for block in blocks)])
    items = tuple(
        Term((f"t{t}",), tuple(range(starts[t], starts[t + 1])), parents[t])
        for t in range(len(blocks))
    )
    include = (len(blocks) - 1,) if rng.random() < 0.2 and len(blocks) > 1 else ()
    terms = Terms(items, tuple(f"c{j}" for j in range(x.shape[1])), include, constant)
    signal = x @ (rng.normal(size=x.shape[1]) * (rng.random(x.shape[1]) < 0.4))
    noise = rng.choice([0.0, 1e-7, 1.0, 1.0, 3.0]) if signal.std() > 1e-3 else 1.0
    keywords = {
        "weights": rng.integers(1, 4, n).astype(float) if rng.random() < 0.3 else None,
        "intercept": bool(intercept),
        "k": 0.05 if rng.random() < 0.1 else 0.0,
    }
    return x, signal + noise * rng.normal(size=n), terms, keywords


def nested_case(seed):
    """(x, y, terms, keywords), in which other terms often span a parent or an included term."""
    rng = np.random.default_rng([seed, 2])
    n, intercept = int(rng.choice([8, 24, 48, 48])), rng.random() < 0.8
    unit, factors = rng.permutation(n) % 6, rng.random() < 0.6
    a, b, c, d = rng.normal(size=(4, n, 1))

    def coded(levels):
        return (levels[:, None] == np.arange(1, max(levels.max(), 1) + 1)).astype(float)

    offered = [a, b, c, d, a + b, 2 * a, b - c + d, a * b + c, np.full((n, 1), 2.0)]
    offered = [(block, False) for block in offered]
    if factors:
        offered = offered[::2] + [(rng.normal(size=(6, 1))[unit], False) for _ in range(2)]
        offered += [
            (coded(f), True) for f in (unit, unit, unit // 2, unit // 3, unit % 2, 0 * unit)
        ]
    mains = [offered[i] for i in rng.permutation(len(offered))[: rng.integers(3, 7)]]
    hidden = int(not intercept and any(is_factor for _, is_factor in mains))
    blocks = [np.ones((n, 1))] * hidden + [block for block, _ in mains]
    parents = [()] * hidden + [(0,) * (hidden and is_factor) for _, is_factor in mains]
    for _ in range(rng.integers(1, 5)):
        above = sorted(rng.choice(np.arange(hidden, len(blocks)), 2, replace=False).tolist())
        blocks.append(blocks[above[0]][:, :2] * blocks[above[1]][:, :1])
        parents.append(tuple(above[: 1 + (rng.random() < 0.8)]))
    x = np.hstack(blocks)
    starts = np.cumsum([0, *(block.shape[1] for block in blocks)])
    items = [
        Term((f"t{t}",), tuple(range(*starts[t : t + 2])), above) for t, above in enumerate(parents)
    ]
    include = rng.permutation(np.arange(hidden, len(items)))[: rng.choice([0, 0, 0, 1, 2])]
    names = tuple(f"c{j}" for j in range(x.shape[1]))
    terms = Terms(tuple(items), names, tuple(sorted(include.tolist())), 0 if hidden else None)
    y = x @ rng.normal(size=x.shape[1]) + rng.choice([0.0, 1.0, 1.0, 3.0]) * rng.normal(size=n)
    return x, y, terms, {"intercept": bool(intercept), "k": 0.05 * (rng.random() < 0.1)}


def random_goal(seed, problem):
    rng = np.random.default_rng([seed, 1])
    criteria = [None] * 8 + ["rms", "cp", "aic", "aicc", "bic", "bicc", "ebic", "adj_r2", 3.0, 0.0]
    criterion = criteria[rng.integers(len(criteria))] if problem.scale.k == 0 else None
    if criterion == "cp" and np.isnan(problem.scale.sigma2):
        criterion = None
    limited = rng.random() < 0.3 or problem.scale.p > problem.full_size
    max_size = int(rng.integers(2, 10)) if limited else None
    return Goal(int(rng.choice([1, 1, 2, 5])), int(rng.choice([0, 0, 0, 2])), max_size, criterion)


def ruled_case(seed):
    """(x, y, terms): six numbers, two factors and two interactions, all well conditioned."""
    rng = np.random.default_rng(seed)
    blocks = list(rng.normal(size=(6, 50, 1)) + rng.normal(size=(50, 1)))
    blocks += [np.eye(levels)[rng.permutation(50) % levels, 1:] for levels in (3, 4)]
    blocks += [blocks[0] * blocks[1], blocks[2] * blocks[6]]
    parents, x = [()] * 8 + [(0, 1), (2, 6)], np.hstack(blocks)
    starts = np.cumsum([0, *(block.shape[1] for block in blocks)])
    items = [Term((f"t{t}",), tuple(range(*starts[t : t + 2])), parents[t]) for t in range(10)]
    y = x @ rng.normal(size=x.shape[1]) + 4 * rng.normal(size=50)
    return x, y, Terms(tuple(items), tuple(f"c{j}" for j in range(x.shape[1])))


def hadamard_problem(n, p):
    """A two-level design with three effects, in which nearly all models tie."""
    design = hadamard(n).astype(float)
    return problem_of(design[:, 1 : p + 1], design[:, [4, 9, 17, -1]] @ [3.0, 2.0, 1.0, 0.5])
