"""The mean and the covariance of the coefficients, over any list of models.

Coefficients here are for the columns of `LinearProblem.matrix`.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from gpusel.averaging.weighting import Weighting
from gpusel.backend import NUMPY, Array, Backend
from gpusel.least_squares.problem import LinearProblem
from gpusel.pieces import SMALL_PIECE, cut, large_room
from gpusel.reduction.decompositions import qr, svd
from gpusel.rounding import DEPENDENCY_NOISE
from gpusel.subsets.models import Models

if TYPE_CHECKING:
    from scipy import sparse

SparseParts: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray]
"""A sparse matrix in CSR form: its values, their columns, and where each row starts."""


class Recode(Protocol):
    """Chooses among the coefficients that fit alike, in models with dependent columns."""

    @property
    def extra(self) -> int:
        """How many values follow a model's coefficients: those of `WeightedSums.passed_on`."""
        ...

    def __call__(self, members: np.ndarray, coefficients: np.ndarray) -> tuple[np.ndarray, Any]:
        """Recode models (models, terms) that have these weighted coefficients, a row for each.

        Returns what to add to the sum of their coefficients, and the sum of their `extra` values.
        """
        ...

    def mapped(self, members: np.ndarray, columns: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Recode vectors of coefficients of one model, which has these `members` and `columns`.

        `vectors` has a row for each of those columns. The result has `extra` more rows.
        """
        ...

    def dependencies(self, members: np.ndarray) -> np.ndarray:
        """What these models add to `WeightedSums.dependencies`."""
        ...


def spanning(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The fewest columns of two matrices that span all the columns of both.

    They are picked by a pivoted QR, and are not mixed or scaled. This keeps the list of
    dependencies short while sums over models are added up.
    """
    from scipy.linalg import qr

    both = np.hstack([one, other])
    if not (one.size and other.size):
        return both
    triangle, order = qr(both / np.linalg.norm(both, axis=0), mode="r", pivoting=True)
    # The pivots fall, so the first columns in that order, as many as the rank, span the rest.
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
    second: SparseParts
    """d d' plus the model's own covariance, as the parts of a sparse matrix: wide data has too
    many pairs of columns, and few of them ever meet in a model."""

    @property
    def matrix(self) -> "sparse.csr_array":
        """`second`, as a sparse matrix."""
        from scipy import sparse

        return sparse.csr_array(self.second, shape=(len(self.centre),) * 2)

    def plus(self, other: "Moments") -> "Moments":
        """The Moments of two sets of models together. Both have the same centre."""
        second = self.matrix + other.matrix
        return Moments(
            self.centre,
            self.weight + other.weight,
            self.aliased + other.aliased,
            self.noise + other.noise,
            self.first + other.first,
            (second.data, second.indices, second.indptr),
        )


def no_moments(centre: np.ndarray) -> Moments:
    """The Moments of no models."""
    nothing = _sparse(np.zeros((0, 0)), np.arange(0), len(centre))
    return Moments(centre, 0.0, 0.0, 0.0, np.zeros(len(centre)), nothing)


def coefficients_of(problem: LinearProblem, model: Models, recode: Recode | None) -> np.ndarray:
    """The least-squares coefficients of a list's one model, with 0 for the columns that it lacks.

    They are computed as the first moment, about 0, of that model alone with the weight 1.
    """
    origin = np.zeros(problem.starts[-1] + (recode.extra if recode else 0))
    unit_weight = np.ones((1, 1, 1))
    no_noise = np.zeros(1)
    return family_moments(problem, model, [], unit_weight, no_noise, origin, recode).first


def listed_moments(
    problem: LinearProblem,
    weighting: Weighting,
    models: Models,
    weights: np.ndarray,
    centre: np.ndarray,
    recode: Recode | None,
) -> Moments:
    """The Moments about `centre` of a list of models that have these weights.

    Each model is passed to `family_moments` as a family with no open columns.
    """
    factor = weighting.variance_factor(models.size, problem.scale)
    # Each model's weight times its estimate of σ².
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
    """The Moments of families of models, which hold a parent's terms and any of the open columns.

    For each family, `products` is Σ weight E[u u'], where u is 1 and then d for the open columns,
    and `noise` is Σ weight σ². The parent's own coefficients are those of the regression of what
    the open columns leave, so they are linear in u.
    """
    xp = backend.xp
    # u begins with 1, so entry [0, 0] of a family's products is its weight. Families without any
    # are dropped.
    with_weight = np.flatnonzero(backend.to_host(products[:, 0, 0] > 0))
    parents = parents.take(with_weight)
    products = products[with_weight]
    noise = noise[with_weight]
    opened = np.array(open_columns, dtype=np.intp)
    columns = problem.matrix[:, opened]
    # What the open columns leave of the response is targets @ u.
    targets = np.column_stack([problem.matrix[:, -1] - columns @ centre[opened], -columns])
    targets = backend.asarray(targets)
    matrix = backend.asarray(problem.matrix)
    always = np.union1d(opened, np.flatnonzero(centre))  # d may be nonzero there in any model

    total = no_moments(centre)
    # Parents of one shape are fitted together. `which` has their positions, and `held` their
    # columns.
    for which, held in alike(problem, parents, large_room(2 * backend.block_cells())):
        count = len(which)
        size = int(parents.size[which[0]])
        aliased = held.shape[1] - size
        whiten, basis = bases(matrix, held, size, backend)
        root = whiten.swapaxes(1, 2)  # turns coordinates in the basis into coefficients
        # With aliased columns, `recode` picks the coefficients to report. Its extra values count as
        # further columns, after the problem's own.
        if recode is not None and (aliased or recode.extra):
            each = map(recode.mapped, parents.members[which], held, backend.to_host(root))
            root = backend.asarray(np.array(list(each)))
            extra = np.arange(problem.starts[-1], len(centre))
            held = np.hstack([held, np.tile(extra, (count, 1))])

        # On the columns that are used, d = maps u + errors z, where z is standard normal.
        used = np.union1d(always, held)
        own = (np.searchsorted(used, held), np.arange(count)[:, None])  # each parent's entries
        maps = xp.zeros((len(used), count, 1 + len(opened)))
        # The parent's coefficients are its regression of the targets. The centre comes off the
        # constant part, and an open column's d is simply its own entry of u.
        maps[own] = root @ (basis.swapaxes(1, 2) @ targets)
        maps[:, :, 0] -= backend.asarray(centre[used, None])
        maps[np.searchsorted(used, opened)] = xp.eye(1 + len(opened))[1:, None]
        errors = xp.zeros((len(used), count, size))
        # The parent's coefficients also have the covariance σ² root root'.
        errors[own] = root * xp.sqrt(noise[which])[:, None, None]

        first = np.zeros(len(centre))
        first[used], second = _linear_moments(backend, maps, errors, products[which])
        weight = float(products[which, 0, 0].sum())
        total_noise = float(noise[which].sum())
        sparse_second = _sparse(second, used, len(centre))
        total = total.plus(
            Moments(centre, weight, weight * aliased, total_noise, first, sparse_second)
        )
    return total


def _linear_moments(
    backend: Backend, maps: Array, errors: Array, products: Array
) -> tuple[np.ndarray, np.ndarray]:
    """Σ weight E[d] and Σ weight E[d d'] over families, on the host, for d = maps u + errors z.

    `maps` and `errors` are (columns, families, the length of u or z), and `errors` has the weights
    in it. `products` is each family's Σ weight E[u u'].
    """
    weighted = (maps.swapaxes(0, 1) @ products).swapaxes(0, 1)
    first = weighted[:, :, 0].sum(axis=1)  # u begins with 1
    second = _flat(weighted) @ _flat(maps).T + _flat(errors) @ _flat(errors).T
    return backend.to_host(first), backend.to_host(second)


def _flat(array: Array) -> Array:
    """The last two of three axes as one, so that one matrix product sums over both."""
    return array.reshape(len(array), array.shape[1] * array.shape[2])


def _sparse(block: np.ndarray, used: np.ndarray, count: int) -> SparseParts:
    """The CSR parts of a (count, count) matrix that is 0 outside the `used` rows and columns.

    `block` has its entries within them.
    """
    rows, columns = block.nonzero()
    return block[rows, columns], used[columns], np.searchsorted(used[rows], np.arange(count + 1))


def alike(
    problem: LinearProblem, models: Models, room: int = SMALL_PIECE
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Group models by their number of columns and their rank, so that they can be fitted together.

    It yields a few models at a time, within `room` cells: their positions in `models`, and (models,
    width) with the places of their columns.
    """
    width = np.einsum("mt,t->m", models.members, problem.widths)
    # One number for each pair of a width and a rank.
    kind = width * (problem.full_size + 1) + models.size
    order = np.argsort(kind, kind="stable")
    for same in np.split(order, np.flatnonzero(np.diff(kind[order])) + 1):
        count = int(width[same[0]]) if len(same) else 0
        # A model counts as at least 64 rows, which keeps a piece's other arrays small too.
        for piece in cut(len(same), max(len(problem.matrix), 64) * (count + 1), room):
            which = same[piece]
            held = np.repeat(models.members[which], problem.widths, axis=1)
            yield which, np.nonzero(held)[1].reshape(len(which), count)


def bases(
    matrix: Array, held: np.ndarray, rank: int, backend: Backend = NUMPY
) -> tuple[Array, Array]:
    """An orthonormal basis of each model's columns, and the map from those columns to it.

    `held` is (models, width): the places of each model's columns in the matrix. All the models have
    this `rank`. Returns the maps W, (models, rank, width), and then the bases, (models, rows,
    rank). A model's columns times W' are its basis.
    """
    columns = matrix.T[held].swapaxes(1, 2)
    if rank == held.shape[1]:
        basis, triangle = qr(backend.xp, columns)
        return backend.xp.linalg.inv(triangle).swapaxes(1, 2), basis
    # Dependent columns need an SVD, of which the first `rank` directions are kept.
    basis, values, rotation = svd(backend, columns)
    return rotation[:, :rank] / values[:, :rank, None], basis[:, :, :rank]
