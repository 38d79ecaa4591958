"""The Factor: all that least squares needs to know of the rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType

from gpusel.backend import NUMPY, Array, Backend, lengths
from gpusel.docstrings import documented
from gpusel.errors import InputError, listed
from gpusel.reduction.decompositions import qr, triangle
from gpusel.rounding import CONSTANT_SPREAD
from gpusel.storable import Storable

ARRAYS = ("root", "qty", "residual", "n", "sum_weights", "sum_log_weights", "origin", "centre")


@dataclass(frozen=True)
class Factor(Storable):
    """A root of the weighted, centred cross-product of p columns and k responses.

    For any coefficients b, the weighted RSS of a response is ‖qty - root b‖² + residual.
    Every array may have batch axes in front. Without an intercept nothing is centred, and the
    means are zero.
    """

    root: Array
    """(r, p) with r <= min(n, p), in the data's units. Not always triangular."""
    qty: Array
    """Q'y, of the shape (r, k), which has the responses' coordinates on the root's rows."""
    residual: Array
    """For each response, the sum of squares that lies outside the root's rows."""
    n: Array
    """The number of rows with a positive weight."""
    sum_weights: Array
    sum_log_weights: Array
    origin: Array
    """(p + k,): a point near the means of the columns, then of the responses."""
    centre: Array
    """(p + k,): the means less the origin. Apart, the two keep the digits that merging needs."""
    intercept: bool
    backend: Backend = NUMPY
    columns: tuple[str, ...] | None = None
    """The columns' names and then a text for their coding, which `merge` compares."""
    correlation: float | str | None = None
    """Under GLS: ar1, or "covariance", or "correlation" for one whose diagonal is all 1."""
    error_parameters: int = 0
    """Under GLS: how many parameters of the errors' correlation were estimated from the rows."""
    whitened_weights: bool = False
    """Under GLS, whose sums of weights are those of V⁻¹: whether the rows had weights too."""

    @property
    def ar1(self) -> float | None:
        """The correlation of neighbouring errors, if they are autoregressive."""
        return None if isinstance(self.correlation, str) else self.correlation

    @property
    def weighted(self) -> bool:
        """For one problem: whether some row that counts has a weight other than 1."""
        if self.correlation is not None:
            return self.whitened_weights
        return bool(self.sum_weights != self.n) or bool(self.sum_log_weights != 0)

    @property
    def p(self) -> int:
        return int(self.root.shape[-1])

    @property
    def x_mean(self) -> Array:
        """(p,)"""
        return (self.origin + self.centre)[..., : self.p]

    @property
    def y_mean(self) -> Array:
        """(k,)"""
        return (self.origin + self.centre)[..., self.p :]

    @cached_property
    def x_length(self) -> Array:
        """The weighted length of each centred column; 0 for a constant one."""
        length = lengths(self.backend.xp, self.root)
        return self.backend.xp.where(length > self._noise[..., : self.p], length, 0.0)

    @cached_property
    def x_scale(self) -> Array:
        """`x_length`, except that a constant column is measured against its own value."""
        xp = self.backend.xp
        value = xp.where(self.x_mean != 0, abs(self.x_mean), 1.0)
        uncentred_length = xp.sqrt(self.sum_weights)[..., None] * value
        return xp.where(self.x_length > 0, self.x_length, uncentred_length)

    @cached_property
    def y_length(self) -> Array:
        """The root of each response's total sum of squares; 0 for a constant one."""
        xp = self.backend.xp
        length = xp.hypot(lengths(xp, self.qty), xp.sqrt(self.residual))
        return xp.where(length > self._noise[..., self.p :], length, 0.0)

    @property
    def x_rounding(self) -> Array:
        """The share of each column's length that may be the rounding of its values."""
        return self._noise[..., : self.p] / self._x_divisor

    @cached_property
    def _noise(self) -> Array:
        """The length that rounding alone may give each column, and then each response."""
        # Each cell may be off by a tiny share of the column's mean, and a length sums that over
        # rows.
        unit = CONSTANT_SPREAD * self.backend.xp.sqrt(self.sum_weights)
        return abs(self.origin + self.centre) * unit[..., None]

    @cached_property
    def _x_divisor(self) -> Array:
        """`x_length`, but infinite for a constant column, so that dividing by it gives 0."""
        return self.backend.xp.where(self.x_length > 0, self.x_length, self.backend.xp.inf)

    def standard_root(self) -> Array:
        """The root with columns of length 1, and of 0 for the constant ones."""
        return self.root / self._x_divisor[..., None, :]

    @documented
    def merge(self, other: "Factor") -> "Factor":
        """The Factor of both sets of rows, which must have the same columns, coded alike.

        Parameters
        ----------
        other
            The Factor of the other rows.

        >>> one, other = (gpusel.best_subsets(a, "mpg").factor for a in (cars[:16], cars[16:]))
        >>> int(one.merge(other).n)
        32
        """
        self._check_alike(other)
        xp = self.backend.xp
        p = self.p
        total = self.sum_weights + other.sum_weights
        share = other.sum_weights / xp.where(total > 0, total, 1.0)
        # Keep this Factor's origin, unless it has no rows. `gap` is the other's means less its own.
        origin = xp.where((self.sum_weights > 0)[..., None], self.origin, other.origin)
        gap = (other.origin - origin) + (other.centre - self.centre)
        # The spread between the two means is one more row. Without an intercept there is none.
        between = (xp.sqrt(self.sum_weights * share)[..., None] * gap)[..., None, :]
        if not self.intercept:
            between = between[..., :0, :]
        root, qty, residual = compress(
            xp,
            xp.concatenate([self.root, other.root, between[..., :p]], axis=-2),
            xp.concatenate([self.qty, other.qty, between[..., p:]], axis=-2),
        )
        return replace(
            self,
            root=root,
            qty=qty,
            residual=residual + self.residual + other.residual,
            n=self.n + other.n,
            sum_weights=total,
            sum_log_weights=self.sum_log_weights + other.sum_log_weights,
            origin=origin,
            centre=self.centre + share[..., None] * gap,
            columns=self.columns or other.columns,
        )

    def _check_alike(self, other: "Factor") -> None:
        """Raise unless two Factors can be merged: the same columns and coding, and no GLS."""
        if self.correlation is not None or other.correlation is not None:
            raise InputError(
                "A Factor that was made with covariance or ar1 cannot be merged, since its errors "
                "may be correlated with the other's. Give one search all the rows instead."
            )
        is_coded_alike = True
        if self.columns and other.columns:
            *my_names, my_coding = self.columns
            *their_names, their_coding = other.columns
            if my_names != their_names:
                raise InputError(
                    f"These Factors have different columns: {listed(my_names)} against "
                    f"{listed(their_names)}. Only the same columns, in the same order, can be "
                    "merged."
                )
            is_coded_alike = my_coding == their_coding
        my_shape = (self.p, self.qty.shape[-1], self.intercept)
        their_shape = (other.p, other.qty.shape[-1], other.intercept)
        if my_shape != their_shape or not is_coded_alike:
            raise InputError(
                "These Factors differ in their response, offset or intercept, or in what they "
                "learned from their own rows: levels, knots, polynomials or the origins of "
                "powers. Give one search all the chunks instead."
            )

    def to_host(self) -> "Factor":
        """The same Factor, with NumPy's arrays."""
        if self.backend == NUMPY:
            return self
        arrays: dict[str, Array] = {
            name: self.backend.to_host(getattr(self, name)) for name in ARRAYS
        }
        return replace(self, **arrays, backend=NUMPY)


def compress(xp: ModuleType, x: Array, y: Array) -> tuple[Array, Array, Array]:
    """Rotate x (..., rows, p) and y (..., rows, k) by Householder's QR, down to at most p rows.

    Returns the root (..., r, p), Q'y (..., r, k), and the sums of squares (..., k) that are left.
    Rows that are few enough already come back as they are.
    """
    rows, p = x.shape[-2:]
    if rows <= p:
        return x, y, xp.zeros(y.shape[:-2] + y.shape[-1:])
    if y.shape[-1] <= max(p, 1):
        upper = triangle(xp, xp.concatenate([x, y], axis=-1))
        root = upper[..., :p, :p]
        qty = upper[..., :p, p:]
        left = upper[..., p:, p:]
    else:  # a triangle of many responses would cost far more than Q does
        q, root = qr(xp, x)
        qty = q.swapaxes(-1, -2) @ y
        left = y - q @ qty
    return root, qty, (left * left).sum(axis=-2)
