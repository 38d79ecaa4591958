"""Polynomials and splines with the columns of R's `poly`, `bs` and `ns`.

Each class learns from the rows that it is made with, and then codes any rows in the same way.
"""

from collections.abc import Callable
from copy import copy
from itertools import combinations_with_replacement
from math import comb
from typing import Any

import numpy as np

from gpusel.errors import InputError, whole_number
from gpusel.inputs.formula.algebra import MOST_MADE_COLUMNS, too_many_columns
from gpusel.rounding import RANK_TOLERANCE

MOST_DEGREE = 50
MOST_KNOTS = 1000


class Polynomial:
    """Orthogonal or raw polynomials in one variable or several."""

    def __init__(self, x: np.ndarray, *more: Any, degree: Any = 1, raw: bool = False) -> None:
        if len(more) == 1 and isinstance(more[0], float):
            degree, more = more[0], ()
        if not all(isinstance(values, np.ndarray) for values in more):
            raise InputError("with several variables, write degree = before the degree.")
        self.degree = _degree(degree)
        if comb(len(more) + 1 + self.degree, self.degree) > MOST_MADE_COLUMNS:
            raise too_many_columns("this polynomial alone has more")
        # The exponents that sum to at most the degree, with the first changing fastest, as in R.
        picks = combinations_with_replacement(range(len(more) + 2), self.degree)
        exponents = [tuple(map(pick.count, range(len(more) + 1))) for pick in picks]
        self.powers = sorted(exponents, key=lambda powers: powers[::-1])[1:]
        self.suffixes = [".".join(map(str, powers)) for powers in self.powers]
        self.families = None if raw else [_Orthogonal(v, self.degree) for v in (x, *more)]

    def __call__(self, *variables: np.ndarray) -> np.ndarray:
        product: Any = 1.0
        for v, powers in enumerate(np.array(self.powers).T):
            x = variables[v]
            columns = self.families[v](x)[:, powers] if self.families else x[:, None] ** powers
            product = product * columns
        return product

    def for_runs(self, variables: list[np.ndarray], bounds: np.ndarray) -> "Polynomial":
        """What each run of rows between the bounds would learn, as arrays with a value per row."""
        own, pairs = copy(self), zip(self.families or (), variables, strict=False)
        own.families = self.families and [family.for_runs(x, bounds) for family, x in pairs]
        return own

    def take(self, which: Any) -> "Polynomial":
        """Index those arrays."""
        own = copy(self)
        own.families = self.families and [family.take(which) for family in self.families]
        return own


class _Orthogonal:
    def __init__(self, x: np.ndarray, degree: int) -> None:
        if len(np.unique(x)) <= degree:
            raise InputError(
                f"the degree must be less than the {len(np.unique(x))} distinct values."
            )
        # On a range of 4 the monic polynomials neither overflow nor vanish.
        self.centre, self.unit, self.degree = x.mean(), np.ptp(x) / 4, degree
        self.state: dict[str, dict[int, Any]] = {"alpha": {}, "norms2": {}}
        self(x)

    def for_runs(self, x: np.ndarray, bounds: np.ndarray) -> "_Orthogonal":
        heights, own = np.diff(bounds), copy(self)

        def each(ufunc: np.ufunc, values: np.ndarray) -> np.ndarray:
            return ufunc.reduceat(values, bounds[:-1]).repeat(heights)

        own.centre = each(np.add, x) / heights.repeat(heights)
        own.unit = (each(np.maximum, x) - each(np.minimum, x)) / 4
        own.state = {"alpha": {}, "norms2": {}}
        with np.errstate(all="ignore"):
            own(x, lambda a, b: each(np.add, a * b))
        if not all((norms > RANK_TOLERANCE).all() for norms in own.state["norms2"].values()):
            raise InputError("a run may have too few distinct values.")
        return own

    def take(self, which: Any) -> "_Orthogonal":
        own = copy(self)
        own.centre, own.unit = self.centre[which], self.unit[which]
        own.state = {name: {k: v[which] for k, v in by.items()} for name, by in self.state.items()}
        return own

    def __call__(self, x: np.ndarray, dot: Callable[..., Any] = np.dot) -> np.ndarray:
        """p[k + 1] = (x - alpha[k]) p[k] - norms2[k] / norms2[k - 1] p[k - 1], with p[0] = 1.

        The first call learns alpha and norms2, which make the columns orthogonal on its rows.
        """
        alpha, norms2 = self.state["alpha"], self.state["norms2"]
        x, p = (x - self.centre) / self.unit, np.ones((self.degree + 1, len(x)))
        for k in range(self.degree + 1):
            if k not in norms2:
                norms2[k] = dot(p[k], p[k])
                alpha[k] = dot(x * p[k], p[k]) / norms2[k]
            if k < self.degree:
                p[k + 1] = (x - alpha[k]) * p[k] - (k and norms2[k] / norms2[k - 1] * p[k - 1])
        for k in range(1, self.degree + 1):
            p[k] /= np.sqrt(norms2[k])
        return p.T


class BSpline:
    """B-splines. Beyond the boundary knots, the outermost polynomials go on."""

    def __init__(
        self,
        x: np.ndarray,
        df: Any = None,
        knots: Any = None,
        degree: Any = 3,
        intercept: bool = False,
        boundary_knots: Any = None,
    ) -> None:
        self.degree, self.intercept = _degree(degree), bool(intercept)
        fewest = self.degree + self.intercept
        self.knots, self.ends = _place_knots(x, df, fewest, knots, boundary_knots)
        self.suffixes = [str(j + 1) for j in range(len(self.knots) + fewest)]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        from scipy import interpolate

        low, high = np.repeat(self.ends, self.degree + 1).reshape(2, -1)
        knots = np.concatenate([low, self.knots, high])
        basis = interpolate.BSpline.design_matrix(x, knots, self.degree, extrapolate=True)
        return basis.toarray()[:, 0 if self.intercept else 1 :]


class NaturalSpline:
    """Cubic splines that are straight lines beyond the boundary knots."""

    def __init__(
        self,
        x: np.ndarray,
        df: Any = None,
        knots: Any = None,
        intercept: bool = False,
        boundary_knots: Any = None,
    ) -> None:
        from scipy import interpolate

        knots, ends = _place_knots(x, df, 1 + bool(intercept), knots, boundary_knots)
        self.low, self.width = ends[0], ends[1] - ends[0]
        padded = np.concatenate([np.zeros(4), (knots - self.low) / self.width, np.ones(4)])
        basis = np.eye(len(padded) - 4)[:, 0 if intercept else 1 :]
        # The combinations of B-splines that have no curvature at either end.
        curvature = interpolate.BSpline(padded, basis, 3)([0.0, 1.0], nu=2)
        straight = np.linalg.qr(curvature.T, mode="complete")[0][:, 2:]
        self.spline = interpolate.BSpline(padded, basis @ straight, 3)
        self.suffixes = [str(j + 1) for j in range(straight.shape[1])]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        place = (x - self.low) / self.width
        inside = place.clip(0.0, 1.0)
        columns, beyond = self.spline(inside), place != inside
        columns[beyond] += (place - inside)[beyond, None] * self.spline(inside[beyond], nu=1)
        return columns


def _degree(degree: Any) -> int:
    if whole_number("the degree", degree, 1) > MOST_DEGREE:
        raise InputError(f"the degree can be at most {MOST_DEGREE}.")
    return int(degree)


def _place_knots(
    x: np.ndarray, df: Any, fewest: int, knots: Any, ends: Any
) -> tuple[np.ndarray, np.ndarray]:
    """The inner and the boundary knots. Without inner knots there are `fewest` columns."""
    ends = np.sort(np.ravel((x.min(), x.max()) if ends is None else ends))
    if len(ends) != 2 or ends[0] == ends[1]:
        raise InputError("a spline needs two different boundary knots, and a column that varies.")
    if knots is not None:
        count = np.size(knots)
    else:
        count = 0 if df is None else whole_number("df", df, fewest) - fewest
    if count > MOST_KNOTS:
        raise InputError(f"a spline can have at most {MOST_KNOTS:,} knots.")
    if knots is None:
        return _quantile_knots(x[(x >= ends[0]) & (x <= ends[1])], count, ends), ends
    knots = np.sort(np.ravel(knots))
    if not ((knots > ends[0]) & (knots < ends[1])).all():
        raise InputError(f"the knots must lie between {ends[0]:g} and {ends[1]:g}.")
    return knots, ends


def _quantile_knots(x: np.ndarray, count: int, ends: np.ndarray) -> np.ndarray:
    if count == 0:
        return np.empty(0)
    knots = np.quantile(x, np.linspace(0, 1, count + 2)[1:-1]) if len(x) else ends
    inner = knots[(knots > ends[0]) & (knots < ends[1])]
    if len(inner) == 0:
        raise InputError("too many values are tied to place knots by quantiles. Give knots =.")
    # Ties can put a quantile on the boundary. It then moves a little way in, as far as in R.
    return knots.clip(ends[0] + (inner[0] - ends[0]) / 8, ends[1] - (ends[1] - inner[-1]) / 8)
