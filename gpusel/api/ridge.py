"""`ridge`, and its counterpart with the conventions of `MASS::lm.ridge`."""

from dataclasses import fields, replace
from numbers import Real
from typing import Any, Unpack

import numpy as np

from gpusel.docstrings import documented
from gpusel.errors import InputError, true_or_false
from gpusel.inputs.batches import design_in_memory, number_folds
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.memory import MemoryRows
from gpusel.inputs.prepare import make_design
from gpusel.keywords import RidgeKeywords, for_design, with_defaults
from gpusel.reduction.reduce import reduce_design
from gpusel.results.ridge.fit import RidgeFit
from gpusel.results.ridge.fits import RidgeFits
from gpusel.shrinkage.choice import RULES, Settings, checked_grid, checked_k, choose, insist
from gpusel.shrinkage.copies import watched
from gpusel.shrinkage.mass import mass_components
from gpusel.shrinkage.spectrum import decompose


@documented
def ridge(X: Any, y: Any = None, **keywords: Unpack[RidgeKeywords]) -> Any:
    """Ridge regression, with k given or chosen by a rule.

    Several responses share one decomposition, and each gets its own k.

    Returns
    -------
    RidgeFit
        It has `k`, `coef`, `path`, `rules` and `predict`. Several responses give RidgeFits, which
        maps each to its RidgeFit.

    >>> round(gpusel.ridge("Employed ~ .", gpusel.example("longley"), k="hkb").k, 6)
    0.000401
    """
    given = with_defaults(ridge, keywords)
    k, scale, grid = read_penalty(given)
    options = {"all_levels": True, "many": True, **for_design(given)}
    if isinstance(given["folds"], Real | None):
        design = make_design(X, y, **options)
        settings = read_settings(given, design)
    else:
        design, labels = design_in_memory(X, y, "folds", given["folds"], **options)
        folds = number_folds(labels, design.rows.positions())[0]  # type: ignore[attr-defined]
        # The check wants a number of folds, so it gets one, and each row's fold then replaces it.
        settings = replace(read_settings(given | {"folds": 2}, design), folds=folds)
    # The default rule must know of rows that are copies, so the reduction's pass looks for them.
    rows = watched(design) if k == "auto" else design.rows
    with design.naming_gaps():
        factor = reduce_design(design if rows is design.rows else replace(design, rows=rows))
        spectrum = decompose(factor, scale, design.terms.included)
        # Rows in memory cannot have changed yet, and to check that would take a pass.
        if k in RULES and RULES[str(k)].needs_rows and not isinstance(design.rows, MemoryRows):
            design.rows.check_replay(f"the rule {k!r}")
        choice = insist(choose(spectrum, k, settings, rows), k)
    if len(design.responses) > 1:
        return RidgeFits(design, spectrum, choice, settings, grid)
    return RidgeFit(design, spectrum, float(choice.k[0]), str(choice.rule[0]), settings, grid)


def lm_ridge(X: Any, y: Any = None, lambdas: Any = 0.0, **keywords: Any) -> dict[str, Any]:
    """What `MASS::lm.ridge` returns at these lambdas, with factors in R's contrasts.

    `coef` is (columns, lambdas), on MASS's scale. `slopes` and `intercepts` are the same in the
    data's units, as its `coef()` method gives them. The keywords are `make_design`'s.
    """
    lambdas = np.copysign(checked_grid(np.abs(lambdas), "lambda"), lambdas)  # MASS allows any sign
    design = make_design(X, y, **keywords)
    settings = read_settings(vars(Settings()), design)
    spectrum = decompose(reduce_design(design))
    # No k is chosen here. This only raises if the data allows no ridge fit at all.
    insist(choose(spectrum, k=0.0, settings=settings), k=0.0)
    return mass_components(spectrum, lambdas)


def read_penalty(given: dict[str, Any]) -> tuple[str | float, bool, np.ndarray | None]:
    """A call's k, scale and grid, which can be checked before any row is read."""
    k = checked_k(given["k"])
    scale = true_or_false("scale", given["scale"])
    grid = None if given["grid"] is None else checked_grid(given["grid"])
    return k, scale, grid


def read_settings(given: dict[str, Any], design: Design) -> Settings:
    """Check those of a call's keywords that are parameters of the rules for k."""
    columns = design.terms.column_names
    if not columns:
        raise InputError("Ridge regression needs at least one predictor, and there is none.")
    settings = Settings(**{field.name: given[field.name] for field in fields(Settings)})
    return settings.checked(columns)
