"""Choosing k by name, for one problem, many responses or a stack of problems."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from gpusel.backend import NUMPY, Array
from gpusel.errors import InputError, real_number, whole_number
from gpusel.inputs.design.rows import Block, Rows
from gpusel.rounding import LARGEST_LENGTH, LEAST_LENGTH, MATRIX_NOISE
from gpusel.shrinkage import rules
from gpusel.shrinkage.copies import count_copies
from gpusel.shrinkage.folds import kfold
from gpusel.shrinkage.leave_one_out import LeaveOneOut
from gpusel.shrinkage.spectrum import MOST_LENGTH_RATIO, Spectrum

_SAFE_RULES = np.array(["gcv", "reml", "reml_smooth"])
# With fewer residual degrees of freedom, GCV is erratic.
_FEWEST_DF_FOR_GCV = 10
# A problem is ill-posed if over a quarter of its eigenvalues are below this share of the largest.
_WEAK_EIGENVALUE = 1e-5
# Its standardised columns must also exceed this condition number, so that units never count.
_ILL_CONDITIONED = 300


@dataclass(frozen=True, eq=False)
class Settings:
    """The rules' parameters."""

    vif_limit: float = 10.0
    A: np.ndarray | None = None
    h1: float | None = None
    h2: float = 1.0
    folds: int | np.ndarray = 10
    """Their number, or the fold of each row, counted from 0."""
    seed: int = 0

    def checked(self, columns: Sequence[str]) -> "Settings":
        """The same as plain numbers, or an InputError."""
        return Settings(
            vif_limit=real_number("vif_limit", self.vif_limit),
            A=None if self.A is None else _checked_matrix(self.A, list(columns)),
            h1=None if self.h1 is None else real_number("h1", self.h1),
            h2=real_number("h2", self.h2, zero=True),
            folds=whole_number("folds", self.folds, 2),
            seed=whole_number("seed", self.seed, 0),
        )


def _checked_matrix(given: Any, columns: list[str]) -> np.ndarray:
    """Labels that name the columns decide the order."""
    p = len(columns)
    for axis, labels in enumerate(getattr(given, "axes", ())):
        if sorted(names := labels.map(str)) == sorted(columns):
            given = given.take(names.get_indexer(columns), axis=axis)
    wanted = f"A must be a symmetric, positive semi-definite {p} x {p} matrix, or its diagonal"
    try:
        matrix = NUMPY.asarray(given).copy()
    except (TypeError, ValueError) as error:
        raise InputError(f"{wanted}: {error}.") from error
    if matrix.shape not in ((p,), (p, p)):
        raise InputError(f"{wanted}, with a row for each coefficient. Its shape is {matrix.shape}.")
    noise = MATRIX_NOISE * np.abs(matrix).max()
    if not np.isfinite(noise) or np.abs(matrix - matrix.T).max() > noise:
        raise InputError(f"{wanted}, but it is not finite and symmetric.")
    if (matrix if matrix.ndim == 1 else np.linalg.eigvalsh(matrix)).min() < -noise:
        raise InputError(f"{wanted}, but it has a negative eigenvalue.")
    return matrix


class Rule(NamedTuple):
    find: Callable[[Spectrum, Settings, Any], Array]
    needs_sigma2: bool = False
    needs_rows: bool = False


def _plain(find: Callable[[Spectrum], Array], needs_sigma2: bool = False) -> Rule:
    return Rule(lambda spectrum, _, __: find(spectrum), needs_sigma2)


def _double_h(spectrum: Spectrum, settings: Settings, _: Any) -> Array:
    A = None if settings.A is None else spectrum.factor.backend.asarray(settings.A)
    return rules.double_h(spectrum, A, settings.h1, settings.h2)


RULES = {
    "hoerl_kennard": _plain(rules.hoerl_kennard, needs_sigma2=True),
    "hoerl_kennard_improved": _plain(rules.hoerl_kennard_improved, needs_sigma2=True),
    "hkb": _plain(rules.hkb, needs_sigma2=True),
    "lawless_wang": _plain(rules.lawless_wang, needs_sigma2=True),
    "double_h": Rule(_double_h, needs_sigma2=True),
    "mcdonald_galarneau": _plain(rules.mcdonald_galarneau, needs_sigma2=True),
    "vif": Rule(lambda spectrum, settings, _: rules.vif(spectrum, settings.vif_limit)),
    "trace": _plain(rules.trace),
    "l_curve": _plain(rules.l_curve),
    "gcv": _plain(rules.gcv),
    "loocv": Rule(lambda spectrum, _, rows: LeaveOneOut(spectrum, rows).best(), needs_rows=True),
    "reml": _plain(rules.reml),
    "reml_smooth": _plain(rules.reml_smooth),
    "kfold": Rule(
        lambda spectrum, settings, rows: kfold(spectrum, rows, settings.folds, settings.seed),
        needs_rows=True,
    ),
}
GIVEN = "given"
"""The rule of a k that the caller gave as a number."""

_WITHOUT_SIGMA2 = ", ".join(repr(name) for name, rule in RULES.items() if not rule.needs_sigma2)
_REASONS = np.array(
    [
        "",
        "it needs the residual variance of least squares, which has no degrees of "
        f"freedom here. Give k as a number, or use one of 'auto', {_WITHOUT_SIGMA2}",
        "the columns' lengths are too extreme or too far apart to penalise as they are. Use "
        "scale=True, or change their units",
        "every predictor is constant over the rows used. Give one that varies",
        "the response is constant over the rows used. Give one that varies",
        "it holds rows out, which assumes that their errors are independent. Use 'gcv' or 'reml'",
        "the included terms leave nothing to penalise. Include fewer",
    ],
    dtype=object,
)


class Choice(NamedTuple):
    """Host arrays, with the batch axes and then one for the responses."""

    k: np.ndarray
    """In the caller's units. 0 or infinite for a minimum at an end; NaN if there is none."""
    rule: np.ndarray
    """The name of the rule used, which for "auto" depends on the problem."""
    reason: np.ndarray
    """Why there is no k; "" where there is one."""


def checked_k(k: Any) -> str | float:
    """A rule's name, or a number from 0 to infinity."""
    if isinstance(k, str) and k.lower() in ("auto", *RULES):
        return k.lower()
    if isinstance(k, Real) and not isinstance(k, bool) and float(k) >= 0:
        return float(k)
    names = ", ".join(map(repr, ["auto", *RULES]))
    several = " For several values, give grid= and read the path." if np.ndim(k) else ""
    raise InputError(f"k must be a number of at least 0 or one of {names}, not {k!r}.{several}")


def checked_grid(values: Any, name: str = "grid") -> np.ndarray:
    wanted = f"{name} must be one or more numbers of at least 0"
    try:
        grid = np.array(NUMPY.asarray(values), ndmin=1)
    except (TypeError, ValueError) as error:
        raise InputError(f"{wanted}: {error}.") from error
    if grid.ndim > 1 or not len(grid) or not (grid >= 0).all():
        raise InputError(f"{wanted}, not {np.array2string(grid, threshold=8)}.")
    return grid


def insist(choice: Choice, k: str | float) -> Choice:
    """The choice, if every response has its k."""
    if reason := next(filter(None, choice.reason.flat), None):
        what = f"The rule {k!r} cannot be used" if reason in _REASONS[[1, 5]] else "There is no fit"
        raise InputError(f"{what}: {reason}.")
    return choice


def choose(
    spectrum: Spectrum, k: str | float, settings: Settings, rows: Rows | Block | None = None
) -> Choice:
    """Apply a checked `k` to every problem and response. One that fails spoils no other.

    "loocv", "kfold" and "auto" read the rows: those of a design, or the Block that a stack came
    from, in which rows of weight 0 pad the shorter problems.
    """
    xp, to_host, shape = spectrum.xp, spectrum.factor.backend.to_host, spectrum.rss.shape
    names: Any = k if isinstance(k, str) else GIVEN
    barred = k in RULES and RULES[str(k)].needs_rows and spectrum.factor.correlation is not None
    with np.errstate(all="ignore"):  # an undefined problem computes NaN, and is masked below
        if k == "auto":
            found, names = _auto(spectrum, rows)
            found = found * to_host(spectrum.unit)[..., None]
        elif barred:
            found = np.full(shape, np.nan)
        elif isinstance(k, str):
            found = to_host(RULES[k].find(spectrum, settings, rows) * spectrum.unit[..., None])
        else:
            found = np.full(shape, k)

    fault = xp.full(shape, 5 * barred, dtype=np.int64)
    if k in RULES and RULES[str(k)].needs_sigma2:
        fault = xp.where(spectrum.residual_df[..., None] > 0, fault, 1)
    if not spectrum.scale:
        fault = xp.where(_within_range(spectrum)[..., None], fault, 2)
    fault = xp.where(spectrum.rank[..., None] > 0, fault, 3 if spectrum.unpenalised is None else 6)
    fault = to_host(xp.where(spectrum.factor.y_length[..., spectrum.responses] > 0, fault, 4))
    return Choice(np.where(fault, np.nan, found), np.full(shape, names), _REASONS[fault])


def _safe_rule(spectrum: Spectrum) -> tuple[np.ndarray, np.ndarray]:
    """Each response's k on the Spectrum's scale, by the rule that is safe for it, and its name."""
    to_host, values = spectrum.factor.backend.to_host, spectrum.values
    which = to_host(spectrum.residual_df < _FEWEST_DF_FOR_GCV).astype(int)
    if (ill := spectrum.condition > _ILL_CONDITIONED).any():
        weak = (spectrum.live * (values < _WEAK_EIGENVALUE * values[..., :1])).sum(axis=-1)
        which = np.where(to_host(ill & (weak > spectrum.rank / 4)), 2, which)
    first, *others = set(which.ravel().tolist())
    k = to_host(getattr(rules, _SAFE_RULES[first])(spectrum))
    for other in others:
        found = to_host(getattr(rules, _SAFE_RULES[other])(spectrum))
        k = np.where(which[..., None] == other, found, k)
    return k, _SAFE_RULES[which[..., None]]


def _auto(spectrum: Spectrum, rows: Rows | Block | None) -> tuple[np.ndarray, np.ndarray]:
    """The same, with no degree of freedom for a copy of a row."""
    copies, put = count_copies(spectrum, rows), spectrum.factor.backend.asarray
    if copies is None:
        return _safe_rule(spectrum)
    k, names, waiting = np.empty(copies.shape), np.array(""), np.full(copies.shape, True)
    rss = spectrum.rss * (spectrum.residual_df[..., None] > put(copies))
    while waiting.any():  # once, unless a problem's responses differ in their copies
        most = (copies * waiting).max(axis=-1)
        turn = waiting & (copies == most[..., None])
        found, name = _safe_rule(replace(spectrum, copies=put(most), rss=rss))
        k, names, waiting = np.where(turn, found, k), np.where(turn, name, names), waiting & ~turn
    return k, np.char.add(names, np.where(copies > 0, " on distinct rows", ""))


def _within_range(spectrum: Spectrum) -> Array:
    """Whether the squares of unscaled columns' lengths, and their ratios, fit in a float."""
    length = spectrum.factor.x_length
    longest = length.max(axis=-1)
    shortest = spectrum.xp.where(length > 0, length, spectrum.xp.inf).min(axis=-1)
    fits = (longest < LARGEST_LENGTH) & (shortest > LEAST_LENGTH)
    return fits & (longest / MOST_LENGTH_RATIO <= shortest)
