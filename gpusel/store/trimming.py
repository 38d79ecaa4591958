"""From a Fit whose search's sums give a row away, to a TrimmedFit that gives none away."""

from copy import copy
from dataclasses import replace

import numpy as np

from gpusel.backend import lengths
from gpusel.batch.single import OneResponse
from gpusel.inputs.design.coding import FrameCoding
from gpusel.inputs.design.design import Coding
from gpusel.inputs.formula.bases import BSpline, NaturalSpline, Polynomial
from gpusel.inputs.formula.syntax import walk
from gpusel.reduction.columns import among_columns, of_columns
from gpusel.reduction.factor import Factor, compress
from gpusel.results.linear.fit import Fit
from gpusel.rounding import OUTSIDE_SPAN
from gpusel.store import sums
from gpusel.store.exposure import (
    ColumnSpace,
    Exposure,
    are_centred,
    exposure,
    needs_rows,
    without_lone_rows,
)
from gpusel.store.kinds import KINDS
from gpusel.store.trimmed_fit import TrimmedFit, TrimmedSelection
from gpusel.subsets.models import Models
from gpusel.subsets.problem import Problem


def trim(fit: Fit, of_search: Exposure) -> TrimmedFit:
    """The fit with only the sums of its own columns, less any rows that those single out.

    `of_search` is what the sums of all the candidates would give away.
    """
    search = fit.selection
    terms = np.flatnonzero(search.outcome.models.members[fit.row]).tolist()
    columns = np.array(search.design.terms.columns(terms), dtype=np.intp)
    coding = with_own_learning(search.design.coding, columns)
    exposed = exposure(search.design, search.factor, columns)
    if exposed.cause:
        own = _of_other_rows(fit, columns, coding, exposed)
    else:
        own = of_columns(search.factor, columns)
    # The root still has a row for each of the search's columns. Cut it to a triangle, and count the
    # rest of the response as residual.
    root, qty, outside = compress(np, own.root, own.qty)
    own = sums.only_sums(replace(own, root=root, qty=qty, residual=own.residual + outside))
    factor = among_columns(own, columns, search.factor.p)

    # The rows that the fit's own columns single out, which `own` now lacks.
    n_withheld = exposed.by_columns
    fields = KINDS["fit"].fields_of(fit) | {
        "selection": _of_one_model(fit, coding, factor, columns, of_search),
        "row": 0,
        "members": fit._members,  # their order may depend on the rank
        "n_withheld": n_withheld,
        "withheld": np.zeros(len(fit.coef), dtype=bool),
    }
    overlap = sums.overlap(fit, factor, fit.size - n_withheld)
    if n_withheld:
        fields["withheld"] = _depend_on_lone_rows(fit, overlap)
        del fields["estimates"]  # the other rows alone give them again
    if fit.sandwich is not None:
        fields["sandwich"] = sums.moved(fit.sandwich, overlap)
    return KINDS["trimmed fit"].build(fields)


def _of_other_rows(fit: Fit, columns: np.ndarray, coding: Coding, exposed: Exposure) -> Factor:
    """The Factor of the fit's `columns` without the rows of leverage 1, to save in its place.

    `exposed` is what those columns' sums give away, and `coding` has only what they have learned.
    The fit is refused if leaving the rows out would change it for the others, or would not hide
    them.
    """
    search = fit.selection
    # With a penalty or correlated errors, such a row has a part in the fit of the others.
    is_separable = fit.k == 0 and search.factor.correlation is None
    if exposed.few_rows or exposed.by_response or not is_separable:
        raise needs_rows(exposed.cause)
    whole = of_columns(search.factor, columns)
    others = without_lone_rows(search.design, search.factor, columns)
    # A leverage just short of 1 costs no rank, and the fit without that row is another.
    lost_rank = ColumnSpace.of(whole).rank - ColumnSpace.of(others).rank
    # Nor can the other rows be fitted if their response has no length, and so is constant.
    if lost_rank != exposed.by_columns or not others.y_length[0]:
        raise needs_rows(exposed.cause)
    # Each column's sum and standard deviation, and the response's, to see if one is centred.
    totals = np.r_[whole.x_mean, whole.y_mean] * whole.sum_weights
    deviations = np.r_[whole.x_length, whole.y_length] / np.sqrt(whole.sum_weights)
    if _has_learned_sums(coding) or (whole.intercept and are_centred(totals, deviations).any()):
        raise needs_rows(
            f"{exposed.cause}, and a column that was centred or scaled on all the rows would "
            "show what was left out",
            "Or fit it to the raw columns, with I(x^2) in place of poly(x, 2).",
        )
    # The criteria need the sum of all the weights' logarithms, so that of the others must go.
    return replace(others, sum_log_weights=np.array(np.nan))


def _depend_on_lone_rows(fit: Fit, overlap: np.ndarray) -> np.ndarray:
    """For each coefficient, whether a row that is left out has a part in it.

    `overlap`, from `sums.overlap`, has the other rows' orthonormal columns in terms of the fit's.
    A coefficient is c'Q'y, where Q has the orthonormal columns and c is its row of the covariance's
    root. What is left of c beyond the other rows' columns belongs to the lone rows.

    Such a coefficient cannot be kept even without its covariance. It is one equation in the row's
    cells, but of 16 digits, which is enough to find several cells that have few.
    """
    root = fit._covariance_root()
    of_lone_rows = root - (root @ overlap.T) @ overlap
    return lengths(np, of_lone_rows.T) > OUTSIDE_SPAN * lengths(np, root.T)


def _of_one_model(
    fit: Fit, coding: Coding, factor: Factor, columns: np.ndarray, of_search: Exposure
) -> TrimmedSelection:
    """The fit's search, cut down to its one model and to the `factor` of its `columns`.

    The other models go, since a difference in RSS may be one row's squared residual. `coding`
    replaces the design's, and `of_search` is what the sums of all the candidates would give away.
    """
    search = fit.selection
    problem = search.problem
    scale = problem.scale
    n_withheld = fit.n - int(factor.n)
    if n_withheld:
        # The total sum of squares must be that of the remaining rows, or it would tell the others.
        scale = replace(scale, tss=float(factor.y_length[0]) ** 2)
    # Cp has the RSS of all the terms. That is such a difference too, if they add only lone rows.
    added_rank = problem.full_size - fit.size
    added_rows = of_search.by_columns + of_search.by_response - n_withheld
    if added_rank > 0 and (of_search.few_rows or added_rank <= added_rows):
        scale = replace(scale, sigma2=np.nan)

    row = [fit.row]
    members, size, share = search.outcome.models.take(row)
    # A model's loss is kept as a share of the total sum of squares, which may have changed.
    to_new_share = problem.scale.tss / scale.tss
    outcome = replace(
        search.outcome,
        models=Models(members, size, share * to_new_share),
        rank=search.outcome.rank[row],
        lower_bound=search.outcome.lower_bound[row] * to_new_share,
    )
    outline = Problem(
        problem.terms, problem.starts, scale, problem.full_size, problem.aliased, vetoes=None
    )
    design = replace(search.design, coding=coding)
    return TrimmedSelection(design, factor, outline, search.goal, outcome, columns)


def with_own_learning(coding: Coding, columns: np.ndarray) -> Coding:
    """The coding without the knots, centres and the like that only other columns need.

    `columns` are the design's columns that the saved model has. What was learned for the others,
    such as a mean, is one more sum over the rows, and so is kept out of the file.
    """
    if isinstance(coding, OneResponse):
        return replace(coding, coding=with_own_learning(coding.coding, columns))
    if not isinstance(coding, FrameCoding):
        return coding
    spec = coding.spec
    recipes = [coding.recipes[coding.owners[column]] for column in columns]
    variables = [variable for recipe in recipes for variable in recipe.variables]
    variables += spec.offsets
    if isinstance(spec.responses, dict):
        variables += spec.responses.values()
    needed = {node for variable in variables for node in walk(variable)}
    own = copy(coding)
    own.learned = {call: learned for call, learned in coding.learned.items() if call in needed}
    return own


def _has_learned_sums(coding: Coding) -> bool:
    """Whether the coding may hold a sum over all the rows, such as a mean.

    Beside the sums over the other rows, that would give away a row that is left out. A spline's
    knots and a raw polynomial hold no such sum.
    """
    if isinstance(coding, OneResponse):
        return _has_learned_sums(coding.coding)
    if not isinstance(coding, FrameCoding):
        return False
    for learned in coding.learned.values():
        # `families` has the orthogonal polynomials, of which a raw one has none.
        is_raw = isinstance(learned, Polynomial) and learned.families is None
        if not is_raw and not isinstance(learned, BSpline | NaturalSpline):
            return True
    return False
