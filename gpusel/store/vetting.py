"""Which result a file without rows may hold: the whole one, a lesser one, or none.

Every kind of result needs a rule in `RULES`. A rule asks `exposure` about the columns whose sums,
coefficients or covariances the file will hold. It returns what to save, or raises `needs_rows`.
`sharing` then takes the rows out of that.
"""

import warnings
from collections.abc import Callable
from typing import Any, NoReturn

from gpusel.advice import keyword
from gpusel.errors import InputError
from gpusel.inputs.design.design import Design
from gpusel.reduction.factor import Factor
from gpusel.results.text.printing import counted
from gpusel.storable import Storable
from gpusel.store.exposure import Exposure, exposure, needs_rows
from gpusel.store.kinds import name_of
from gpusel.store.sharing import AbsentRows, ProblemsWithoutRows, has_telling_folds
from gpusel.store.trimming import trim
from gpusel.store.withheld_groups import without_exposed_groups

_SAVE_ONE_MODEL = "Or save one model's fit, which needs only its own columns."


def vetted(result: Storable) -> Storable:
    """What to save of a result, so that no row can be rebuilt from it."""
    kind = name_of(result)
    if kind not in RULES:
        raise TypeError(f"gpusel/store/vetting.py has no rule for {type(result)}.")
    return RULES[kind](result)


def _exposure(design: Design, factor: Factor) -> Exposure:
    """What the sums of all the columns give away: nothing, if they come from a vetted file."""
    if isinstance(design.rows, AbsentRows):
        _check_vetted(design.rows.vetted)
        return Exposure()
    return exposure(design, factor)


def _check_vetted(is_vetted: bool) -> None:
    """Refuse to save again a result whose rows are gone, unless its sums were checked before.

    `is_vetted` comes from the file, and is False in those that earlier versions wrote.
    """
    if not is_vetted:
        raise InputError(
            "This result came from a file without rows that an earlier gpusel wrote, which may "
            "give a row away. Fit it again and save that, with "
            + keyword("rows", True)
            + " if it asks for it."
        )


def _warn(message: str) -> None:
    """Tell the caller of `save` that part of the result is left out."""
    # The stack level passes over gpusel's own calls, so that the warning names the user's line.
    warnings.warn(
        f"{message} To keep everything, save it with " + keyword("rows", True) + ".", stacklevel=6
    )


def _fit(fit: Any) -> Storable:
    """The rule for a least-squares fit: whole if its search's sums are safe, or else trimmed."""
    # These are refined on the rows or made from them. Asking now caches them for the file.
    fit.coef  # noqa: B018
    fit.cheap_durbin_watson  # noqa: B018
    exposed = _exposure(fit.selection.design, fit.selection.factor)
    if not exposed.cause:
        return fit
    trimmed = trim(fit, exposed)
    if trimmed.n_withheld:
        _warn(f"The fit is saved without {trimmed.loss}.")
    return trimmed


def _search(selection: Any) -> Storable:
    """The rule for a least-squares selection, which needs the sums of all its columns."""
    cause = _exposure(selection.design, selection.factor).cause
    if cause:
        raise needs_rows(cause, _SAVE_ONE_MODEL)
    return selection


def _glm_fit(fit: Any) -> Storable:
    """The rule for a logistic or Poisson fit, which is saved without its search."""
    from gpusel.store.glm import without_search  # least squares imports nothing of these families

    return without_search(fit)


def _glm_search(selection: Storable) -> NoReturn:
    """The rule for a logistic or Poisson selection, which is of no use without its rows."""
    raise needs_rows("each of its models is fitted from them", _SAVE_ONE_MODEL)


def _average(average: Any) -> Storable:
    """The rule for an average, which is as safe as its selection."""
    _search(average.selection)
    return average


def _cross_validation(checked: Any) -> Storable:
    """The rule for a cross-validation: that of its selection, and no fold that tells a row."""
    _search(checked.selection)
    # `names` has one entry for each fold. Those of more than two can be pooled, but the errors of
    # two are just the table's mean plus and minus its standard error.
    if len(checked.names) == 2 and has_telling_folds(checked):
        cause = (
            "with two folds its table gives each fold's errors, and one has hardly any rows of "
            "its own"
        )
        raise needs_rows(cause, _SAVE_ONE_MODEL)
    return checked


def _ridge(ridge: Any) -> Storable:
    """The rule for ridge. Each coefficient needs every row and column, so it is all or nothing."""
    cause = _exposure(ridge.design, ridge.spectrum.factor).cause
    if cause:
        raise needs_rows(cause)
    return ridge


def _batch(batch: Any) -> Storable:
    """The rule for a batch, which loses the fits of the groups whose sums give a row away."""
    if isinstance(batch.problems, ProblemsWithoutRows):
        _check_vetted(batch.problems.vetted)
        return batch
    kept, n_lost = without_exposed_groups(batch)
    if n_lost:
        lost = counted(n_lost, "problem")
        _warn(f"The batch is saved without the fits of {lost}, whose sums would give a row away.")
    return kept


def _as_it_is(result: Storable) -> Storable:
    """The rule for a result that has no sums, or whose sums are already vetted."""
    return result


def _unchecked(result: Storable) -> NoReturn:
    """The rule for a result that has sums, but no rows by which to check them."""
    raise needs_rows("it does not know them, so nothing can check that it gives none away")


RULES: dict[str | None, Callable[[Any], Storable]] = {
    "fit": _fit,
    "selection": _search,
    "glm fit": _glm_fit,
    "glm selection": _glm_search,
    "glm all subsets": _glm_search,
    "glm cross-validation": _glm_search,
    "glm batch": _glm_search,
    "glm average": _glm_search,
    "trimmed glm selection": _as_it_is,
    "all subsets": _search,
    "average": _average,
    "cross-validation": _cross_validation,
    "ridge": _ridge,
    "ridges": _ridge,
    "search batch": _batch,
    "ridge batch": _batch,
    "stability": _as_it_is,  # it has only which terms won
    "trimmed fit": _as_it_is,
    "trimmed selection": _as_it_is,
    "factor": _unchecked,
    "comparison": _unchecked,  # the difference of two models may be one row
    "cross-check": _unchecked,
}
