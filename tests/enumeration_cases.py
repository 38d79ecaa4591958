"""Small seeded problems with every feature that the enumeration has to honour."""

from typing import NamedTuple

import numpy as np

from gpusel.backend import NUMPY
from gpusel.inputs.design.rows import Block
from gpusel.inputs.design.terms import Term, Terms
from gpusel.least_squares.problem import make_problem
from gpusel.reduction.blocks import reduce_block
from tests import naive


class Case(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    terms: Terms
    intercept: bool = True

    def problem(self):
        factor = reduce_block(Block(self.x, self.y[:, None]), self.intercept, NUMPY)
        return make_problem(factor, self.terms)

    def models(self, goal):
        return naive.all_models(
            *self[:3], intercept=self.intercept, min_size=goal.min_size, max_size=goal.max_size
        )


def build(blocks, rng, parents=None, include=(), constant=None, noise=1.0):
    """One term for each block of columns."""
    blocks = [np.reshape(block, (len(block), -1)).astype(float) for block in blocks]
    starts = np.cumsum([0] + [block.shape[1] for block in blocks]).tolist()
    items = tuple(
        Term((f"t{t}",), tuple(range(starts[t], starts[t + 1])), (parents or {}).get(t, ()))
        for t in range(len(blocks))
    )
    x = np.hstack(blocks)
    y = x[:, 1] - 2 * x[:, -2] + noise * rng.standard_normal(len(x))
    names = tuple(f"c{j}" for j in range(x.shape[1]))
    return Case(x, y, Terms(items, names, include, constant), constant is None)


def dummies(labels):
    return labels[:, None] == np.unique(labels)[1:]


def make_case(kind, seed=0):
    rng = np.random.default_rng(seed)
    n = {"wide": 6, "wide factors": 7}.get(kind, 32)
    z = list(rng.standard_normal((9, n)))
    fine = rng.permutation(n) % 6
    other = dummies(rng.permutation(n) % 3)
    if kind in ("plain", "wide"):
        return build(z, rng)
    if kind == "exact":
        return build(z[:8], rng, noise=0.0)
    if kind == "forced":
        return build([*z[:3], other, *z[3:7]], rng, include=(1, 3))
    if kind == "aliased":
        return build([z[0], z[1], 2 * z[0], np.ones(n), z[2], z[1] + z[2], z[3], z[4], z[4]], rng)
    if kind == "nested":  # the first factor lies within the second, which overlaps the third
        overlap = np.column_stack([fine == 0, z[8]])
        return build(
            [z[0], dummies(fine // 2), z[1], dummies(fine), overlap, fine == 3, *z[2:4]], rng
        )
    if kind == "wide factors":
        return build([z[0], other, dummies(fine % 4), z[1], np.transpose(z[2:5]), *z[5:7]], rng)
    if kind == "hierarchy":
        blocks = [z[0] * z[1], z[0], z[1], other, other * z[0][:, None], z[0] ** 2, z[0] ** 3]
        return build([*blocks, *z[2:5]], rng, {0: (1, 2), 4: (1, 3), 5: (1,), 6: (5,)})
    if kind == "constant":
        blocks = [np.ones(n), z[0], other, fine > 2, *z[1:5]]
        return build(blocks, rng, {2: (0,), 3: (0,)}, constant=0)
    assert kind == "ties"
    signs = 1.0 - 2 * (np.bitwise_count(np.arange(n)[:, None] & np.arange(1, 11)) % 2)
    return build(list(signs.T[:9]), rng)._replace(y=signs[:, [1, 4, 7, 9]].sum(axis=1))


KINDS = (
    "plain",
    "wide",
    "exact",
    "forced",
    "aliased",
    "nested",
    "wide factors",
    "hierarchy",
    "constant",
    "ties",
)


def terms_of(models):
    return [tuple(np.flatnonzero(row).tolist()) for row in models.members]


def assert_same(models, expected):
    assert terms_of(models) == [model.terms for model in expected]
    assert models.size.tolist() == [model.size for model in expected]
    np.testing.assert_allclose(models.loss, [model.share for model in expected], rtol=1e-8)
