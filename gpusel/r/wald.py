"""Wald's F test between two models that lie within a fit, under that fit's robust errors.

The fit's response has one effect along each of some orthonormal directions that span the model,
and the sandwich's meat is the covariance of those effects. The test asks whether the effects are 0
in the directions that the larger model adds to the smaller. With the usual errors in place of
the sandwich, it would be the F test of `anova`.
"""

import numpy as np

from gpusel.r.views import r_columns
from gpusel.reduction.rank import orthogonalise
from gpusel.reduction.solutions import solve_model
from gpusel.results.linear.fit import Fit

# An eigenvalue of the meat below this share of the largest is rounding.
_SINGULAR = 1e-12


def wald_tests(fit: Fit, pairs: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """The numerator's `df` and the statistic `F` for each pair of models.

    A pair has the columns of the `smaller` and of the `larger` model in R's matrix, counting from
    1. F is NaN where there is nothing to test, or where the clusters are too few to test so much.
    """
    assert fit.sandwich is not None
    factor = fit.selection.factor.to_host()
    solution = solve_model(factor, fit.design_columns, fit.size, fit.k)
    standard = factor.root[:, fit.design_columns] / solution.length
    basis = standard[:, solution.kept] @ solution.inverse
    effects = basis.T @ factor.qty[:, 0] / fit.sigma
    meat = fit.sandwich.covariance(np.eye(1 + len(effects))[1:])  # the first is the intercept's

    counts, statistics = [], []
    for pair in pairs:
        smaller = basis.T @ _span(fit, pair["smaller"])
        larger = basis.T @ _span(fit, pair["larger"])
        count = larger.shape[1] - smaller.shape[1]
        counts.append(count)
        if not 0 < count <= fit.df_t:
            statistics.append(np.nan)
            continue
        beyond_smaller = larger - smaller @ (smaller.T @ larger)
        added = np.linalg.svd(beyond_smaller, full_matrices=False).U[:, :count]
        statistics.append(_f_statistic(added.T @ effects, added.T @ meat @ added))
    return {"df": np.array(counts), "F": np.array(statistics)}


def _span(fit: Fit, columns: np.ndarray) -> np.ndarray:
    """(the Factor's rows, rank): an orthonormal basis of those of R's columns that the fit has."""
    design = fit.selection.design
    factor = fit.selection.factor.to_host()
    wanted = np.isin(r_columns(fit), columns)
    root = factor.root[:, fit.design_columns]
    if design.shift is not None and not _has_all_parents(fit, wanted):
        # Powers are made about another origin, and without the lower ones that is another model.
        root = design.shift.raw_root(fit.design_columns.tolist(), root)
    root = root[:, wanted & (factor.x_length[fit.design_columns] > 0)]
    left, adds = orthogonalise(root / np.linalg.norm(root, axis=0))
    return left[:, adds] / np.linalg.norm(left[:, adds], axis=0)


def _has_all_parents(fit: Fit, wanted: np.ndarray) -> bool:
    """`wanted` marks some of the fit's columns."""
    terms = fit.selection.design.terms
    columns = set(fit.design_columns[wanted].tolist())
    held = [place for place, term in enumerate(terms.items) if columns.intersection(term.columns)]
    return columns.issuperset(terms.columns(terms.with_ancestors(held)))


def _f_statistic(effects: np.ndarray, covariance: np.ndarray) -> float:
    """e'V⁻¹e / m, for m effects e with the covariance V."""
    variances, directions = np.linalg.eigh(covariance)
    if variances[0] <= _SINGULAR * variances[-1]:
        return np.nan
    return float(np.mean((directions.T @ effects) ** 2 / variances))
