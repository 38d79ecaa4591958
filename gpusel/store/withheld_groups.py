"""A batch without the groups whose sums would give a row away. Their problems count as failed."""

from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpusel.advice import keyword
from gpusel.backend import NUMPY
from gpusel.batch.learning import coding_of
from gpusel.batch.problems import Problems
from gpusel.batch.result import Batch
from gpusel.batch.search import FAILED, BatchOutcome
from gpusel.batch.selection import SearchBatch
from gpusel.batch.shrinkage import RidgeBatch
from gpusel.inputs.design.memory import data_changed
from gpusel.least_squares.scale import RssScale
from gpusel.reduction.blocks import reduce_block
from gpusel.reduction.factor import ARRAYS, Factor
from gpusel.store.exposure import (
    FEWEST_SPARE_ROWS,
    MOST_LEVERAGE,
    ColumnSpace,
    are_centred,
    needs_rows,
    on_host,
)
from gpusel.store.kinds import KINDS

_CAUSE = (
    f"fewer than {FEWEST_SPARE_ROWS} rows more than coefficients, or a row with a leverage above "
    f"{MOST_LEVERAGE}"
)
WITHHELD = (
    f"It was not saved, since its sums would give a row away: it has {_CAUSE}. Save the batch "
    "with " + keyword("rows", True) + "."
)
_SAVE_ONE = "Or save a problem's own fit, which needs only its own columns."


class _Survey(NamedTuple):
    """What a pass over a batch's rows finds."""

    is_safe: np.ndarray
    """(groups,)"""
    n: np.ndarray
    """(groups,): the number of rows that count."""
    totals: np.ndarray
    """(groups, columns + responses): the weighted sums; 0 without an intercept."""
    squares: np.ndarray
    """Likewise, the sums of squares about each group's means."""

    @property
    def shows_the_rest(self) -> bool:
        """Whether the totals of the safe groups would give away the few rows of the others.

        That is so if a column adds up to 0 over all the rows, but not over the safe groups: what is
        missing is then the total of the rows that are withheld.
        """
        # A total tells nothing if no row is withheld, and little if many are.
        if not 0 < self.n[~self.is_safe].sum() < FEWEST_SPARE_ROWS:
            return False
        deviations = np.sqrt(self.squares.sum(axis=0) / self.n.sum())
        of_all = are_centred(self.totals.sum(axis=0), deviations)
        # A column that is centred within each group, as by scale(), says nothing of another.
        of_safe = are_centred(self.totals[self.is_safe].sum(axis=0), deviations)
        return bool((of_all & ~of_safe).any())


def without_exposed_groups(batch: Batch) -> tuple[Batch, int]:
    """The batch to save, and how many of its problems have lost their fit.

    A group whose sums would give a row away has them blanked, and its problems are marked as
    failed. The batch is refused if no fit would be left, or if blanking would not hide the rows.
    """
    problems = batch.problems
    if _lack_different_rows(problems):
        raise needs_rows(
            "its responses lack different rows, so the differences of their sums are those rows",
            "Or drop the incomplete rows first, or save one response's fit.",
        )
    with np.errstate(all="ignore"):  # a problem that failed may have no rows, or overflow
        survey = _survey(batch)
    if survey.is_safe.all():
        return batch, 0
    # A group has one problem for each response. A problem with a fit has no reason for failure.
    is_withheld = np.repeat(~survey.is_safe, problems.n_responses)
    reasons = batch.table["reason"].to_numpy(object)
    has_fit = reasons == ""
    if not (has_fit & ~is_withheld).any() and has_fit.any():
        raise needs_rows(f"each problem has {_CAUSE}, so its sums would give a row away", _SAVE_ONE)
    if survey.shows_the_rest:
        raise needs_rows(
            "a group has very few rows, and a column that is centred on all the rows would show "
            "what was left out",
            _SAVE_ONE,
        )

    # The stacks and their results have the problems in another order than the table has.
    by_place = np.argsort(batch.places)
    reasons = np.where(is_withheld & has_fit, WITHHELD, reasons)
    changes: dict[str, Any] = {
        "problems": _blank_problems(problems, survey.is_safe, reasons),
        "stacks": _blank_stacks(batch.stacks, is_withheld[by_place]),
    }
    if isinstance(batch, SearchBatch):
        changes["found"] = _blank_found(batch.found, is_withheld[by_place], reasons[by_place])
    else:
        assert isinstance(batch, RidgeBatch)
        # Every measure of a withheld ridge fit is blanked, except its number of rows.
        changes["fitted"] = {
            name: _blank(values, is_withheld[by_place], np.nan)
            if values.dtype.kind == "f" and name != "n"
            else values
            for name, values in batch.fitted.items()
        }
    return replace(batch, **changes), int((is_withheld & has_fit).sum())


def _lack_different_rows(problems: Problems) -> bool:
    """Whether the responses of a batch were fitted to different rows, because of their gaps."""
    if problems.n_responses < len(problems.design.responses):  # each was coded on its own rows
        return True
    absent = KINDS["problems"].fields_of(problems)["absent"]
    # `absent` is (rows, responses), and marks their gaps. Each is compared with the first.
    return absent is not None and bool((absent != absent[:, :1]).any())


def _survey(batch: Batch) -> _Survey:
    """Reduce each group's rows again, to find which groups' sums are safe to save.

    Each group is in one part, since its responses have the same rows.
    """
    problems = batch.problems
    # `offered` has an entry for each group.
    count = len(problems.offered)
    width = len(problems.design.terms.column_names) + problems.n_responses
    survey = _Survey(
        is_safe=np.zeros(count, dtype=bool),
        n=np.zeros(count),
        totals=np.zeros((count, width)),
        squares=np.zeros((count, width)),
    )
    fingerprints = np.zeros((count, problems.n_responses))
    for part in problems.parts():
        block = on_host(problems.block(part), problems.backend)
        factor = reduce_block(block, problems.design.intercept, NUMPY)
        fingerprints[part.groups] = _marks(factor)
        # Sums that are not finite would break the SVD. As zeros, they count as unusable below.
        factor = _blank_stack(factor, ~np.isfinite(fingerprints[part.groups]).all(axis=1))
        space = ColumnSpace.of(factor)
        # [1] is the leverage with a response among the columns, which is the stricter test.
        most_leverage = space.leverages(block)[1].max(axis=-1)
        is_usable = (factor.sum_weights > 0) & ~space.has_few_rows
        survey.is_safe[part.groups] = is_usable & (most_leverage <= MOST_LEVERAGE)
        survey.n[part.groups] = factor.n
        survey.totals[part.groups] = factor.sum_weights[:, None] * (factor.origin + factor.centre)
        survey.squares[part.groups] = np.hstack([factor.x_length, factor.y_length]) ** 2

    # Large inputs are read in place, so the caller may have edited them since.
    as_fitted = np.concatenate([_marks(stack.to_host()).ravel() for stack in batch.stacks])
    # The tolerance allows for the rounding of a second reduction, perhaps on another device.
    is_same = np.isclose(
        fingerprints, as_fitted[batch.places].reshape(fingerprints.shape), rtol=1e-6, atol=0
    )
    if not is_same[survey.is_safe].all():
        raise data_changed("the check that a file without the rows gives none away")
    return survey


def _marks(stack: Factor) -> np.ndarray:
    """(Factors, responses): a fingerprint of each problem, which an edit of its rows changes.

    It is made of the logarithms of the columns' lengths, so that no column's units drown the
    others. It is at least 1, so that it can be compared by a relative tolerance.
    """
    of_columns = np.log(np.where(stack.x_length == 0, 1.0, stack.x_length))
    of_response = np.log(np.where(stack.y_length == 0, 1.0, stack.y_length))
    return 1 + abs(of_columns).sum(axis=1, keepdims=True) + abs(of_response)


def _blank(values: np.ndarray, where: np.ndarray, blank: float) -> np.ndarray:
    """A copy of the values, with `blank` in the entries that `where` marks."""
    values = values.copy()
    values[where] = blank
    return values


def _blank_stack(stack: Factor, where: np.ndarray) -> Factor:
    """The stack with zeros for the sums of the Factors `where`. Their counts of rows stay."""
    sums: dict[str, Any] = {
        name: _blank(getattr(stack, name), where, 0.0) for name in ARRAYS if name != "n"
    }
    return replace(stack, **sums)


def _blank_stacks(stacks: list[Factor], is_withheld: np.ndarray) -> list[Factor]:
    """A batch's stacks of Factors, with zeros for the sums of the withheld problems.

    `is_withheld` has an entry for each problem, in the order of the stacks. The responses of one
    Factor are in one group, so the first speaks for all.
    """
    # A stack's `residual` is (Factors, responses), and so has a cell for each of its problems.
    ends = np.cumsum([stack.residual.size for stack in stacks])
    return [
        _blank_stack(stack.to_host(), own.reshape(stack.residual.shape)[:, 0])
        for stack, own in zip(stacks, np.split(is_withheld, ends[:-1]), strict=True)
    ]


def _blank_found(found: BatchOutcome, is_withheld: np.ndarray, reasons: np.ndarray) -> BatchOutcome:
    """What a batch's search found, without the models and the sums of the withheld problems.

    Both arrays have an entry for each problem, in the order of the stacks.

    `reasons` says why a problem has no fit, or is empty.
    """
    outcome = found.outcome
    # `owner` has the problem that each model belongs to.
    kept = ~is_withheld[outcome.owner]
    outcome = replace(
        outcome,
        owner=outcome.owner[kept],
        models=outcome.models.take(kept),
        rank=outcome.rank[kept],
        lower_bound=outcome.lower_bound[kept],
        status=np.where(reasons == WITHHELD, FAILED, outcome.status.astype(object)),
    )
    assert isinstance(found.scale, RssScale)
    sample = replace(
        found.scale,
        tss=_blank(found.scale.tss, is_withheld, np.nan),
        sigma2=_blank(found.scale.sigma2, is_withheld, np.nan),
        sum_log_weights=_blank(found.scale.sum_log_weights, is_withheld, np.nan),
    )
    return BatchOutcome(outcome, sample, reasons)


def _blank_problems(problems: Problems, is_safe: np.ndarray, reasons: np.ndarray) -> Problems:
    """The Problems without the origins, knots and centres that unsafe groups had a part in.

    `is_safe` has an entry for each group, and `reasons` says for each problem why it has no fit.
    """
    blanked = copy(problems)
    blanked.reasons = reasons.reshape(problems.reasons.shape)
    if problems.shift is not None:
        is_withheld = np.repeat(~is_safe, problems.n_responses)
        origins = {b: _blank(each, is_withheld, 0.0) for b, each in problems.shift.origins.items()}
        blanked.shift = replace(problems.shift, origins=origins)
    # `codings` has what each group learned from its own rows, such as knots, if anything.
    if problems.codings is None:
        return blanked
    unlearned: Any = copy(problems.design.coding)
    unlearned.learned = {}
    blanked.design = replace(problems.design, coding=unlearned)
    if not is_safe.any():
        blanked.codings = None
    elif isinstance(problems.codings, list):
        pairs = zip(problems.codings, is_safe, strict=True)
        blanked.codings = [coding if safe else unlearned for coding, safe in pairs]
    else:  # one coding has arrays by group, where a safe group's entry stands in for the others
        groups = np.where(is_safe, np.arange(len(is_safe)), is_safe.argmax())
        blanked.codings = coding_of(problems.codings, groups)
    return blanked
