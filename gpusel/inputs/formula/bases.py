"""Polynomials and splines with the columns of R's `poly`, `bs` and `ns`.

Each class learns from the rows that it is made with, and then codes any rows in the same way. A
variable x is always (rows,), and a call gives (rows, columns). `suffixes` ends each column's name.
"""

from collections.abc import Callable
from copy import copy
from typing import TypeAlias

import numpy as np

from gpusel.errors import InputError, whole_number
from gpusel.inputs.formula.algebra import MOST_DEGREE, monomial_exponents
from gpusel.rounding import RANK_TOLERANCE

MOST_KNOTS = 1000

_Knots: TypeAlias = float | tuple[float, ...] | None


class Polynomial:
    """Orthogonal or raw polynomials in one variable or several."""

    def __init__(
        self, x: np.ndarray, *more: np.ndarray | float, degree: float = 1, raw: bool = False
    ) -> None:
        """Learn the polynomials of the variable x, and of any `more`, up to `degree`.

        As in R, a single number in `more` is the degree. `raw` asks for plain powers, which learn
        nothing from the rows.
        """
        if len(more) == 1 and isinstance(more[0], float):  # as in poly(x, 3)
            degree = more[0]
            more = ()
        variables = [x, *(each for each in more if isinstance(each, np.ndarray))]
        # With x, there is one more variable than `more` has, unless a constant was among those.
        if len(variables) <= len(more):
            raise InputError("with several variables, write degree = before the degree.")
        self.degree = _checked_degree(degree)
        self.powers = monomial_exponents(len(variables), self.degree)
        """For each column, the degree of each variable in it."""
        self.suffixes = [".".join(map(str, powers)) for powers in self.powers]
        self.families = (
            None if raw else [OrthogonalPolynomials(each, self.degree) for each in variables]
        )
        """Each variable's orthogonal polynomials."""

    def __call__(self, *variables: np.ndarray) -> np.ndarray:
        """The (rows, columns) for these variables: each is a product of one polynomial of each."""
        product = None
        for position, powers in enumerate(np.array(self.powers).T):
            x = variables[position]
            if self.families:
                # `families` has each variable's orthogonal polynomials, whose column k has degree
                # k.
                columns = self.families[position](x)[:, powers]
            else:
                columns = x[:, None] ** powers
            product = columns if product is None else product * columns
        assert product is not None
        return product

    def for_runs(self, variables: list[np.ndarray], bounds: np.ndarray) -> "Polynomial":
        """What each problem of a batch would learn alone, as arrays with a value for each row.

        A problem's rows are a run: from one of the `bounds`, (problems + 1,), up to the next.
        """
        own = copy(self)
        if self.families:
            pairs = zip(self.families, variables, strict=False)
            own.families = [family.for_runs(x, bounds) for family, x in pairs]
        return own

    def take(self, which: int | np.ndarray) -> "Polynomial":
        """What `for_runs` has learned, with each of its arrays indexed by `which`.

        A batch keeps one entry for each problem in this way, and picks those that some rows need.
        """
        own = copy(self)
        if self.families:
            own.families = [family.take(which) for family in self.families]
        return own


class OrthogonalPolynomials:
    """The polynomials of one variable that are orthogonal on the rows that it is made with.

    They follow the three-term recurrence

        p[0] = 1,   p[k + 1] = (x - alpha[k]) p[k] - norms2[k] / norms2[k - 1] p[k - 1],

    where norms2[k] is the sum of p[k]², and alpha[k] the mean of x weighted by p[k]².
    """

    def __init__(self, x: np.ndarray, degree: int) -> None:
        """Learn the recurrence up to `degree` from x, which is centred and scaled for it."""
        distinct_count = len(np.unique(x))
        if distinct_count <= degree:
            raise InputError(f"the degree must be less than the {distinct_count} distinct values.")
        self.degree = degree
        self.centre = x.mean()
        self.unit = np.ptp(x) / 4  # on a range of 4, the polynomials neither overflow nor vanish
        self.state: dict[str, dict[int, np.ndarray]] = {"alpha": {}, "norms2": {}}
        self(x)  # the first call learns alpha and norms2

    def for_runs(self, x: np.ndarray, bounds: np.ndarray) -> "OrthogonalPolynomials":
        """The polynomials that each problem of a batch would learn from its own rows of x.

        A problem's rows run from one of the `bounds`, (problems + 1,), up to the next. Each learned
        number becomes an array with a value for each row, so one call codes all the problems.
        """
        heights = np.diff(bounds)

        def of_own_run(ufunc: np.ufunc, values: np.ndarray) -> np.ndarray:
            """For each row, the sum, maximum or minimum of the values in its run."""
            return ufunc.reduceat(values, bounds[:-1]).repeat(heights)

        own = copy(self)
        own.centre = of_own_run(np.add, x) / heights.repeat(heights)
        # As in `__init__`, each run is scaled to a range of 4.
        own.unit = (of_own_run(np.maximum, x) - of_own_run(np.minimum, x)) / 4
        own.state = {"alpha": {}, "norms2": {}}
        with np.errstate(all="ignore"):
            own(x, dot=lambda left, right: of_own_run(np.add, left * right))
        # A polynomial vanishes on a run that has no more distinct values than its degree.
        if not all((norms > RANK_TOLERANCE).all() for norms in own.state["norms2"].values()):
            raise InputError("a run may have too few distinct values.")
        return own

    def take(self, which: int | np.ndarray) -> "OrthogonalPolynomials":
        """What `for_runs` has learned, with each of its arrays indexed by `which`.

        A batch keeps one entry for each problem in this way, and picks those that some rows need.
        """
        own = copy(self)
        own.centre = self.centre[which]
        own.unit = self.unit[which]
        own.state = {}
        for name, by_degree in self.state.items():
            own.state[name] = {k: values[which] for k, values in by_degree.items()}
        return own

    def __call__(self, x: np.ndarray, dot: Callable[..., np.ndarray] = np.dot) -> np.ndarray:
        """(rows, degree + 1): a column of ones, and then each polynomial, scaled to length 1.

        The first call learns alpha and norms2, with `dot` as the inner product.
        """
        alpha = self.state["alpha"]
        norms2 = self.state["norms2"]
        x = (x - self.centre) / self.unit
        p = np.ones((self.degree + 1, len(x)))
        for k in range(self.degree + 1):
            if k not in norms2:
                norms2[k] = dot(p[k], p[k])
                alpha[k] = dot(x * p[k], p[k]) / norms2[k]
            if k < self.degree:
                p[k + 1] = (x - alpha[k]) * p[k]
                if k > 0:
                    p[k + 1] -= norms2[k] / norms2[k - 1] * p[k - 1]
        for k in range(1, self.degree + 1):
            p[k] /= np.sqrt(norms2[k])
        return p.T


class BSpline:
    """B-splines. Beyond the boundary knots, the outermost polynomials go on."""

    def __init__(
        self,
        x: np.ndarray,
        df: float | None = None,
        knots: _Knots = None,
        degree: float = 3,
        intercept: bool = False,
        boundary_knots: _Knots = None,
    ) -> None:
        """Place the knots for the values x. The arguments are those of R's bs.

        `df` is the number of columns, for which knots go at quantiles unless `knots` are given.
        `intercept` keeps the first B-spline, with which the columns add up to 1.
        """
        self.degree = _checked_degree(degree)
        self.intercept = bool(intercept)
        fewest_columns = self.degree + 1 if intercept else self.degree
        self.knots, self.ends = _place_knots(x, df, fewest_columns, knots, boundary_knots)
        self.suffixes = _numbered(len(self.knots) + fewest_columns)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """The value of each B-spline at x, as (rows, columns)."""
        from scipy import interpolate

        low, high = self.ends
        # Repeating each boundary knot so often makes the basis complete up to the boundary.
        repeats = self.degree + 1
        knots = np.concatenate([np.full(repeats, low), self.knots, np.full(repeats, high)])
        basis = interpolate.BSpline.design_matrix(x, knots, self.degree, extrapolate=True).toarray()
        return basis if self.intercept else basis[:, 1:]


class NaturalSpline:
    """Cubic splines that are straight lines beyond the boundary knots, here scaled to 0 and 1."""

    def __init__(
        self,
        x: np.ndarray,
        df: float | None = None,
        knots: _Knots = None,
        intercept: bool = False,
        boundary_knots: _Knots = None,
    ) -> None:
        """Place the knots for the values x, and build the basis. The arguments are those of R's ns.

        `df` is the number of columns, for which knots go at quantiles unless `knots` are given.
        `intercept` adds a column, with which they span the constant. The basis consists of the
        combinations of cubic B-splines whose second derivative is 0 at both boundary knots.
        """
        from scipy import interpolate

        fewest_columns = 2 if intercept else 1
        inner, ends = _place_knots(x, df, fewest_columns, knots, boundary_knots)
        self.low = ends[0]
        self.width = ends[1] - ends[0]
        # Cubic B-splines need each boundary knot 4 times, and are 4 fewer than their knots.
        all_knots = np.concatenate([np.zeros(4), (inner - self.low) / self.width, np.ones(4)])
        b_splines = np.eye(len(all_knots) - 4)  # each column has the coefficients of one
        if not intercept:
            b_splines = b_splines[:, 1:]
        # The combinations that have no curvature at either end are orthogonal to these two rows.
        second_derivatives = interpolate.BSpline(all_knots, b_splines, 3)([0.0, 1.0], nu=2)
        rotation, _ = np.linalg.qr(second_derivatives.T, mode="complete")
        # The first two columns of the QR span those rows, so the others are orthogonal to them.
        combinations = rotation[:, 2:]
        self.spline = interpolate.BSpline(all_knots, b_splines @ combinations, 3)
        self.suffixes = _numbered(combinations.shape[1])

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Each spline at x, as (rows, columns). Beyond the boundary it follows its tangent."""
        scaled = (x - self.low) / self.width
        inside = scaled.clip(0.0, 1.0)
        columns = self.spline(inside)
        beyond = scaled != inside
        # nu=1 asks for the first derivative, here at the nearer boundary.
        slopes = self.spline(inside[beyond], nu=1)
        columns[beyond] += (scaled - inside)[beyond, None] * slopes
        return columns


def _numbered(count: int) -> list[str]:
    """The suffixes "1", "2", ... of the names of a spline's columns."""
    return [str(number) for number in range(1, count + 1)]


def _checked_degree(degree: float) -> int:
    """The degree as an int. It is refused unless it is a whole number from 1 to MOST_DEGREE."""
    if whole_number("the degree", degree, 1) > MOST_DEGREE:
        raise InputError(f"the degree can be at most {MOST_DEGREE}.")
    return int(degree)


def _place_knots(
    x: np.ndarray, df: float | None, fewest_columns: int, knots: _Knots, boundary_knots: _Knots
) -> tuple[np.ndarray, np.ndarray]:
    """A spline's inner knots and its two boundary knots, for the values x.

    The boundary is x's range by default. Without `knots`, as many go at quantiles as give the
    spline `df` columns. It has `fewest_columns` without any, and each inner knot adds one.
    """
    ends = np.sort(np.ravel((x.min(), x.max()) if boundary_knots is None else boundary_knots))
    if len(ends) != 2 or ends[0] == ends[1]:
        raise InputError("a spline needs two different boundary knots, and a column that varies.")
    low, high = ends
    if knots is not None:
        count = np.size(knots)
    elif df is not None:
        count = whole_number("df", df, fewest_columns) - fewest_columns
    else:
        count = 0
    if count > MOST_KNOTS:
        raise InputError(f"a spline can have at most {MOST_KNOTS:,} knots.")
    if knots is None:
        return _quantile_knots(x[(x >= low) & (x <= high)], count, ends), ends
    inner = np.sort(np.ravel(knots))
    if not ((inner > low) & (inner < high)).all():
        raise InputError(f"the knots must lie between {low:g} and {high:g}.")
    return inner, ends


def _quantile_knots(x: np.ndarray, count: int, ends: np.ndarray) -> np.ndarray:
    """`count` knots that cut x, which lies between the two `ends`, into equal shares."""
    if count == 0:
        return np.empty(0)
    low, high = ends
    # The shares 0 and 1 are dropped, since they would be the boundary.
    shares = np.linspace(0, 1, count + 2)[1:-1]
    knots = np.quantile(x, shares) if len(x) else ends
    inner = knots[(knots > low) & (knots < high)]
    if len(inner) == 0:
        raise InputError("too many values are tied to place knots by quantiles. Give knots =.")
    # Ties can put a quantile on the boundary. It then moves a little way in, as far as in R.
    lowest = low + (inner[0] - low) / 8
    highest = high - (high - inner[-1]) / 8
    return knots.clip(lowest, highest)
