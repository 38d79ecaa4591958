"""Choosing k by name, for one problem, many responses or a stack of problems."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from gpusel.advice import keyword
from gpusel.backend import NUMPY, Array
from gpusel.errors import InputError, real_number, whole_number
from gpusel.inputs.design.rows import Block, Rows
from gpusel.rounding import LARGEST_LENGTH, LEAST_LENGTH, MATRIX_NOISE
from gpusel.shrinkage import l_curve, rules
from gpusel.shrinkage.automatic import automatic_k
from gpusel.shrinkage.folds import kfold
from gpusel.shrinkage.leave_one_out import LeaveOneOut
from gpusel.shrinkage.spectrum import MOST_LENGTH_RATIO, Spectrum


@dataclass(frozen=True, eq=False)
class Settings:
    """The rules' parameters."""

    vif_limit: float = 10.0
    A: np.ndarray | None = None
    """With h1 and h2, the parameters of `rules.double_h`."""
    h1: float | None = None
    h2: float = 1.0
    folds: int | np.ndarray = 10
    """Their number, or the fold of each row, counted from 0."""
    seed: int = 0

    def checked(self, columns: Sequence[str]) -> "Settings":
        """These settings as plain numbers and arrays. A bad one raises an InputError.

        `columns` names the design's columns, which the matrix A must match.
        """
        return Settings(
            vif_limit=real_number("vif_limit", self.vif_limit),
            A=None if self.A is None else _checked_matrix(self.A, list(columns)),
            h1=None if self.h1 is None else real_number("h1", self.h1),
            h2=real_number("h2", self.h2, zero=True),
            folds=whole_number("folds", self.folds, 2),
            seed=whole_number("seed", self.seed, 0),
        )


def _checked_matrix(given: Any, columns: list[str]) -> np.ndarray:
    """The caller's matrix A of the rule "double_h" as an array (p, p), or its diagonal (p,).

    It must be symmetric and positive semi-definite. If it is a frame or a series that is labelled
    with the names in `columns`, it is put in their order.
    """
    p = len(columns)
    # Only a frame or a series has `axes`, which hold its labels.
    for axis, labels in enumerate(getattr(given, "axes", ())):
        names = labels.map(str)
        if sorted(names) == sorted(columns):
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
    eigenvalues = matrix if matrix.ndim == 1 else np.linalg.eigvalsh(matrix)
    if eigenvalues.min() < -noise:
        raise InputError(f"{wanted}, but it has a negative eigenvalue.")
    return matrix


class Rule(NamedTuple):
    """A way to choose k, and what it needs."""

    find: Callable[[Spectrum, Settings, Any], Array]
    """Gives k (m,) on the Spectrum's scale. Its last argument is the `rows` of `choose`."""
    needs_sigma2: bool = False
    needs_rows: bool = False


def _plain(find: Callable[[Spectrum], Array], needs_sigma2: bool = False) -> Rule:
    """The Rule of a function that finds k from the Spectrum alone, without settings or rows.

    `needs_sigma2` says that it uses the residual variance of least squares.
    """
    return Rule(lambda spectrum, _, __: find(spectrum), needs_sigma2)


def _double_h(spectrum: Spectrum, settings: Settings, _: object) -> Array:
    """`rules.double_h` in the form of a `Rule.find`, with its parameters from the settings."""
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
    "l_curve": _plain(l_curve.corner),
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
_NO_SIGMA2 = (
    "it needs the residual variance of least squares, which has no degrees of freedom here. Give "
    f"k as a number, or use one of 'auto', {_WITHOUT_SIGMA2}"
)
_CORRELATED = (
    "it holds rows out, which assumes that their errors are independent. Use 'gcv' or 'reml'"
)
_EXTREME_LENGTHS = (
    "the columns' lengths are too extreme or too far apart to penalise as they are. Use "
    + keyword("scale", True)
    + ", or change their units"
)
_CONSTANT_COLUMNS = "every predictor is constant over the rows used. Give one that varies"
_NOTHING_TO_PENALISE = "the included terms leave nothing to penalise. Include fewer"
_CONSTANT_RESPONSE = "the response is constant over the rows used. Give one that varies"


class Choice(NamedTuple):
    """Host arrays, with the batch axes and then one for the responses."""

    k: np.ndarray
    """In the caller's units. 0 or infinite for a minimum at an end; NaN if there is none."""
    rule: np.ndarray
    """The name of the rule used, which for "auto" depends on the problem."""
    reason: np.ndarray
    """Why there is no k; "" where there is one."""


def checked_k(k: Any) -> str | float:
    """The caller's k as a rule's name in lower case, or as a number from 0 to infinity."""
    if isinstance(k, str) and k.lower() in ("auto", *RULES):
        return k.lower()
    if isinstance(k, Real) and not isinstance(k, bool) and float(k) >= 0:
        return float(k)
    names = ", ".join(map(repr, ["auto", *RULES]))
    several = (
        " For several values, give " + keyword("grid") + " and read the path." if np.ndim(k) else ""
    )
    raise InputError(f"k must be a number of at least 0 or one of {names}, not {k!r}." + several)


def checked_grid(values: Any, name: str = "grid") -> np.ndarray:
    """Values of k as a vector, or an InputError about the argument `name`."""
    wanted = f"{name} must be one or more numbers of at least 0"
    try:
        grid = np.array(NUMPY.asarray(values), ndmin=1)
    except (TypeError, ValueError) as error:
        raise InputError(f"{wanted}: {error}.") from error
    if grid.ndim > 1 or not len(grid) or not (grid >= 0).all():
        raise InputError(f"{wanted}, not {np.array2string(grid, threshold=8)}.")
    return grid


def insist(choice: Choice, k: str | float) -> Choice:
    """Return the choice if every response has its k, and otherwise raise the first one's reason.

    A single fit needs this, whereas a batch only records the reasons. `k` is what the caller asked
    for, which the message names if the fault lies with that rule.
    """
    for reason in filter(None, choice.reason.flat):
        if reason in (_NO_SIGMA2, _CORRELATED):
            raise InputError(f"The rule {k!r} cannot be used: {reason}.")
        raise InputError("There is no fit: " + reason + ".")
    return choice


def choose(
    spectrum: Spectrum, k: str | float, settings: Settings, rows: Rows | Block | None = None
) -> Choice:
    """Find the k of every problem and response. One that fails gets a reason, and spoils no other.

    `k` comes from `checked_k`: it is a rule's name, "auto", or a number that all of them get.

    "loocv", "kfold" and "auto" read the `rows`: those of a design, or the Block that a stack came
    from, in which rows of weight 0 pad the shorter problems.
    """
    to_host = spectrum.factor.backend.to_host
    shape = spectrum.rss.shape
    rule = RULES.get(k) if isinstance(k, str) else None
    names: str | np.ndarray = k if isinstance(k, str) else GIVEN
    with np.errstate(all="ignore"):  # an undefined problem computes NaN, and is masked below
        if k == "auto":
            scaled_k, names = automatic_k(spectrum, rows)
            found = scaled_k * to_host(spectrum.unit)[..., None]
        elif rule is None:
            found = np.full(shape, k)
        elif _splits_correlated_rows(spectrum, rule):
            found = np.full(shape, np.nan)
        else:
            found = to_host(rule.find(spectrum, settings, rows) * spectrum.unit[..., None])

    reasons = np.empty(shape, dtype=object)
    reasons.fill("")
    for reason, applies in _obstacles(spectrum, rule):
        reasons[applies] = reason
        found[applies] = np.nan
    return Choice(found, np.full(shape, names), reasons)


def _splits_correlated_rows(spectrum: Spectrum, rule: Rule) -> bool:
    """Whether the rule would hold out rows whose errors are correlated with those of the others.

    Such rows are no independent test of the fit, so the rule is then refused.
    """
    return rule.needs_rows and spectrum.factor.correlation is not None


def _obstacles(spectrum: Spectrum, rule: Rule | None) -> Iterator[tuple[str, np.ndarray]]:
    """Each reason to have no k, and a mask of the problems or responses to which it applies.

    The most basic reasons come last, and take the place of the others.
    """
    to_host = spectrum.factor.backend.to_host
    if rule is not None and _splits_correlated_rows(spectrum, rule):
        yield _CORRELATED, np.full(spectrum.rss.shape, True)
    if rule is not None and rule.needs_sigma2:
        yield _NO_SIGMA2, ~to_host(spectrum.residual_df > 0)
    if not spectrum.scale:
        yield _EXTREME_LENGTHS, ~to_host(_within_range(spectrum))
    no_rank = _CONSTANT_COLUMNS if spectrum.unpenalised is None else _NOTHING_TO_PENALISE
    yield no_rank, ~to_host(spectrum.rank > 0)
    yield _CONSTANT_RESPONSE, ~to_host(spectrum.factor.y_length[..., spectrum.responses] > 0)


def _within_range(spectrum: Spectrum) -> Array:
    """Whether the squares of unscaled columns' lengths, and their ratios, fit in a float.

    The answer has an entry for each problem. Without scaling, the eigenvalues are of the order of
    those squares, so a problem that fails this cannot be given a k.
    """
    length = spectrum.factor.x_length
    longest = length.max(axis=-1)
    shortest = spectrum.xp.where(length > 0, length, spectrum.xp.inf).min(axis=-1)
    fits = (longest < LARGEST_LENGTH) & (shortest > LEAST_LENGTH)
    return fits & (longest / MOST_LENGTH_RATIO <= shortest)
