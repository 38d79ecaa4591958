"""The mean and the covariance of the coefficients, over any list of models.

Coefficients here are for the columns of `LinearProblem.matrix`.
"""

import operator
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from gpusel.averaging.weighting import Weighting
from gpusel.backend import NUMPY, Array, Backend
from gpusel.least_squares.problem import LinearProblem
from gpusel.pieces import SMALL_PIECE, cut, large_room
from gpusel.reduction.decompositions import qr, svd
from gpusel.rounding import DEPENDENCY_NOISE
from gpusel.subsets.models import Models


class Recode(Protocol):
    """Chooses among the coefficients that fit alike, in models with dependent columns."""

    @property
    def extra(self) -> int:
        """How many values it adds after a model's coefficients: those of `Sums.passed_on`."""
        ...

    def __call__(self, members: np.ndarray, coefficients: np.ndarray) -> tuple[np.ndarray, Any]:
        """What to add to the sum of these models' coefficients, and the sum of those values."""
        ...

    def mapped(self, members: np.ndarray, columns: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """The same for one model: vectors for its own `columns`, changed and made longer."""
        ...

    def dependencies(self, members: np.ndarray) -> np.ndarray:
        """What these models add to `Sums.dependencies`."""
        ...


def spanning(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """As few of the columns of two matrices as span them all. They are not mixed or scaled."""
    from scipy.linalg import qr

    both = np.hstack([one, other])
    if not (one.size and other.size):
        return both
    triangle, order = qr(both / np.linalg.norm(both, axis=0), mode="r", pivoting=True)
    return both[:, order[: np.count_nonzero(abs(triangle.diagonal()) > DEPENDENCY_NOISE)]]


class Moments(NamedTuple):
    """Weighted sums over models. With d = coefficients - `centre`, they are those of:"""

    centre: np.ndarray
    """A heavy model's coefficients. About 0, a small variance would be lost to rounding."""
    weight: float
    aliased: float
    """The number of columns that add nothing to the rank."""
    noise: float
    """σ²."""
    first: np.ndarray
    """d."""
    second: tuple[np.ndarray, np.ndarray, np.ndarray]
    """d d' plus the model's own covariance, as the parts of a sparse matrix: wide data has too
    many pairs of columns, and few of them ever meet in a model."""

    @property
    def matrix(self) -> Any:
        from scipy import sparse

        return sparse.csr_array(self.second, shape=(len(self.centre),) * 2)

    def plus(self, other: "Moments") -> "Moments":
        sums = map(operator.add, self[1:-1], other[1:-1])
        both = self.matrix + other.matrix
        return Moments._make([self.centre, *sums, (both.data, both.indices, both.indptr)])


def no_moments(centre: np.ndarray) -> Moments:
    nothing = _sparse(np.zeros((0, 0)), np.arange(0), len(centre))
    return Moments(centre, 0.0, 0.0, 0.0, np.zeros(len(centre)), nothing)


def coefficients_of(problem: LinearProblem, model: Models, recode: Recode | None) -> np.ndarray:
    """Those of a list's one model."""
    zero, nothing = np.zeros(problem.starts[-1] + (recode.extra if recode else 0)), np.zeros(1)
    return family_moments(problem, model, [], np.ones((1, 1, 1)), nothing, zero, recode).first


def listed_moments(
    problem: LinearProblem,
    weighting: Weighting,
    models: Models,
    weights: np.ndarray,
    centre: np.ndarray,
    recode: Recode | None,
) -> Moments:
    factor = weighting.variance_factor(models.size, problem.scale)
    noise = weights * (models.loss + weighting.shift) * factor
    return family_moments(problem, models, [], weights[:, None, None], noise, centre, recode)


def family_moments(
    problem: LinearProblem,
    parents: Models,
    open_columns: list[int],
    products: Array,
    noise: Array,
    centre: np.ndarray,
    recode: Recode | None,
    backend: Backend = NUMPY,
) -> Moments:
    """Sum over families, whose models hold a parent's terms and any of the open columns.

    For each family, `products` is Σ weight E[u u'], where u is 1 and then d for the open columns,
    and `noise` is Σ weight σ². The parent's own coefficients are those of the regression of what
    the open columns leave, so they are linear in u.
    """
    xp, live = backend.xp, np.flatnonzero(backend.to_host(products[:, 0, 0] > 0))
    parents, products, noise = parents.take(live), products[live], noise[live]
    total, opened = no_moments(centre), np.array(open_columns, dtype=np.intp)
    columns = problem.matrix[:, opened]
    targets = np.column_stack([problem.matrix[:, -1] - columns @ centre[opened], -columns])
    matrix, targets = backend.asarray(problem.matrix), backend.asarray(targets)
    always = np.union1d(opened, np.flatnonzero(centre))
    for which, own_columns in alike(problem, parents, large_room(2 * backend.block_cells())):
        held, size, count = own_columns, int(parents.size[which[0]]), len(which)
        whiten, basis = bases(matrix, held, size, backend)
        root, aliased = whiten.swapaxes(1, 2), held.shape[1] - size
        if recode is not None and (aliased or recode.extra):
            each = map(recode.mapped, parents.members[which], held, backend.to_host(root))
            root = backend.asarray(np.array(list(each)))
            extra = np.arange(problem.starts[-1], len(centre))
            held = np.hstack([held, np.tile(extra, (count, 1))])
        used = np.union1d(always, held)
        own = np.searchsorted(used, held), np.arange(count)[:, None]
        # d = maps u + errors z, where z is standard normal.
        maps = xp.zeros((len(used), count, 1 + len(opened)))
        errors = xp.zeros((len(used), count, size))
        maps[own] = root @ (basis.swapaxes(1, 2) @ targets)
        maps[:, :, 0] -= backend.asarray(centre[used, None])
        maps[np.searchsorted(used, opened)] = xp.eye(1 + len(opened))[1:, None]
        errors[own] = root * xp.sqrt(noise[which])[:, None, None]
        weighted = (maps.swapaxes(0, 1) @ products[which]).swapaxes(0, 1)
        second = backend.to_host(_flat(weighted) @ _flat(maps).T + _flat(errors) @ _flat(errors).T)
        first, weight = np.zeros(len(centre)), float(products[which, 0, 0].sum())
        first[used] = backend.to_host(weighted[:, :, 0].sum(axis=1))
        sums = weight, weight * aliased, float(noise[which].sum())
        total = total.plus(Moments(centre, *sums, first, _sparse(second, used, len(centre))))
    return total


def _flat(array: Array) -> Array:
    return array.reshape(len(array), array.shape[1] * array.shape[2])


def _sparse(block: np.ndarray, used: np.ndarray, count: int) -> Any:
    """The CSR parts of a matrix that has this block in the `used` rows and columns."""
    rows, columns = block.nonzero()
    return block[rows, columns], used[columns], np.searchsorted(used[rows], np.arange(count + 1))


def alike(
    problem: LinearProblem, models: Models, room: int = SMALL_PIECE
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A few models at a time that have the same width and rank, and their columns."""
    width = np.einsum("mt,t->m", models.members, problem.widths)
    kind = width * (problem.full_size + 1) + models.size
    order = np.argsort(kind, kind="stable")
    for same in np.split(order, np.flatnonzero(np.diff(kind[order])) + 1):
        count = int(width[same[0]]) if len(same) else 0
        for piece in cut(len(same), max(len(problem.matrix), 64) * (count + 1), room):
            which = same[piece]
            held = np.repeat(models.members[which], problem.widths, axis=1)
            yield which, np.nonzero(held)[1].reshape(len(which), count)


def bases(
    matrix: Array, held: np.ndarray, rank: int, backend: Backend = NUMPY
) -> tuple[Array, Array]:
    """What turns each model's columns into an orthonormal basis, and that basis."""
    columns = matrix.T[held].swapaxes(1, 2)
    if rank == held.shape[1]:
        basis, triangle = qr(backend.xp, columns)
        return backend.xp.linalg.inv(triangle).swapaxes(1, 2), basis
    basis, values, rotation = svd(backend, columns)
    return rotation[:, :rank] / values[:, :rank, None], basis[:, :, :rank]
