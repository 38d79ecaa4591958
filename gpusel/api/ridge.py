"""`ridge`, and its counterpart with the conventions of `MASS::lm.ridge`."""

from typing import Any

from gpusel.backend import Backend
from gpusel.errors import InputError
from gpusel.inputs.design import Design
from gpusel.inputs.memory import MemoryRows
from gpusel.inputs.prepare import make_design
from gpusel.reduction.reduce import reduce_design
from gpusel.results.ridge_fit import RidgeFit
from gpusel.results.ridge_fits import RidgeFits
from gpusel.shrinkage.choice import RULES, Settings, checked_grid, checked_k, choose, insist
from gpusel.shrinkage.mass import mass_components
from gpusel.shrinkage.spectrum import Spectrum, decompose


def ridge(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    k: float | str = "auto",
    scale: bool = True,
    grid: Any = None,
    vif_limit: float = Settings.vif_limit,
    A: Any = None,
    h1: float | None = None,
    h2: float = Settings.h2,
    folds: int = Settings.folds,
    seed: int = Settings.seed,
    weights: Any = None,
    offset: Any = None,
    intercept: bool = True,
    missing: str = "drop",
    exclude: Any = None,
    backend: str | Backend | None = None,
    threads: int | None = None,
    client: Any = None,
) -> Any:
    """Ridge regression, with k given or chosen by a rule.

    Parameters
    ----------
    X, y : arrays or data frames, or a formula and its data
        Several responses share one decomposition, and each gets its own k.
    k : number or name
        The penalty, or its rule: "hoerl_kennard", "hoerl_kennard_improved", "hkb",
        "lawless_wang", "double_h", "mcdonald_galarneau", "vif", "trace", "gcv", "loocv", "reml"
        or "kfold". "auto" is "gcv" with at least 10 residual degrees of freedom, else "reml".
    scale : bool
        Penalise the columns scaled to unit length, or with False, as they are.
    grid : numbers, optional
        The values of k in the result's `path`.
    vif_limit : float
        The largest VIF that the rule "vif" allows.
    A, h1, h2 : optional
        "double_h" is h1 s² / (β'Aβ + h2 s²). By default A is the identity and h1 the rank.
    folds, seed : int
        For "kfold".
    weights, offset, intercept, missing, exclude, backend, threads, client
        As in `best_subsets`.

    Returns
    -------
    RidgeFit, or for several responses RidgeFits, which maps each one to its RidgeFit.
    """
    k, grid = checked_k(k), None if grid is None else checked_grid(grid)
    if scale not in (True, False):
        raise InputError(f"scale must be True or False, not {scale!r}.")
    design = make_design(
        X,
        y,
        data=data,
        weights=weights,
        offset=offset,
        intercept=intercept,
        missing=missing,
        exclude=exclude,
        all_levels=True,
        many=True,
        backend=backend,
        threads=threads,
        client=client,
    )
    settings = Settings(vif_limit, A, h1, h2, folds, seed).checked(len(design.terms.column_names))
    spectrum = _spectrum(design, bool(scale))
    # Rows in memory cannot have changed yet, and to check that would take a pass.
    if k in RULES and RULES[str(k)].needs_rows and not isinstance(design.rows, MemoryRows):
        design.rows.check_replay(f"the rule {k!r}")
    choice = insist(choose(spectrum, k, settings, design.rows), k)
    if len(design.responses) > 1:
        return RidgeFits(design, spectrum, choice, settings, grid)
    return RidgeFit(design, spectrum, float(choice.k[0]), str(choice.rule[0]), settings, grid)


def lm_ridge(X: Any, y: Any = None, lambdas: Any = 0.0, **keywords: Any) -> dict[str, Any]:
    """What `MASS::lm.ridge` returns at these lambdas, with factors in R's contrasts.

    `coef` is (columns, lambdas), on MASS's scale. `slopes` and `intercepts` are the same in the
    data's units, as its `coef()` method gives them. The keywords are `make_design`'s.
    """
    lambdas = checked_grid(lambdas, "lambda")
    spectrum = _spectrum(make_design(X, y, **keywords), scale=True)
    insist(choose(spectrum, 0.0, Settings()), 0.0)
    return mass_components(spectrum, lambdas)


def _spectrum(design: Design, scale: bool) -> Spectrum:
    if not design.terms.column_names:
        raise InputError("Ridge regression needs at least one predictor, and there is none.")
    return decompose(reduce_design(design), scale)
