"""The table of odds ratios or rate ratios, of one model or of an average."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from gpusel.errors import listed
from gpusel.glm.families import Family
from gpusel.inputs.design.coding import FrameCoding, Recipe
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.specification import name_of
from gpusel.inputs.formula.syntax import Node, columns_of
from gpusel.results.text.printing import joined
from gpusel.results.text.report_table import ReportTable

_BESIDE_INTERACTIONS = (
    "A term that is part of an interaction has this ratio only where the other parts are at their "
    "reference level, or 0. The interaction's own rows multiply it elsewhere."
)
_WITHOUT_INTERCEPT = (
    "Without an intercept, the rows of the first factor are no ratios, but the odds or means "
    "themselves where all else is 0. Other factors' levels are compared with their first."
)


def ratio_table(
    tests: pd.DataFrame, family: Family, intercept: bool, subject: str, notes: Sequence[str]
) -> ReportTable:
    """The ratios of the coefficients in `tests`, which has `estimate`, `lower`, `upper` and `p`.

    The row of any `intercept` is left out. `subject` ends the title. Empty `notes` are skipped.
    """
    name = "odds_ratio" if family.is_binomial else "rate_ratio"
    with np.errstate(over="ignore"):
        ratios = np.exp(tests[["estimate", "lower", "upper"]].to_numpy())
    table = pd.DataFrame(ratios, tests.index, [name, "lower", "upper"])
    table["p"] = tests["p"].to_numpy()
    table = table.iloc[int(intercept) :].rename_axis("term")
    title = f"{name.replace('_', ' ').capitalize()}s {subject}"
    return ReportTable.of(table, title, [note for note in notes if note])


def meaning_notes(design: Design, columns: np.ndarray, aliased: Sequence[str]) -> list[str]:
    """What a reader must know, to tell what the ratio of each of these `columns` compares.

    `aliased` names those of them that the data cannot estimate.
    """
    notes = []
    if len(aliased):
        notes.append(
            f"Aliased with other columns, and so taken to have the ratio 1: {listed(aliased)}."
        )
    coding = design.coding
    if not isinstance(coding, FrameCoding):  # a plain matrix has no factors or interactions
        return notes
    recipes = {
        design.terms.column_names[column]: coding.recipes[coding.owners[column]]
        for column in columns
    }
    if design.intercept:
        # An aliased level may stand in for a first one that has no rows, so its factor is left out.
        in_doubt = {variable for name in aliased for variable in recipes[name].variables}
        references = [
            f"{name_of((factor,))} = {coding.levels[factor][0]}"
            for factor in _with_reference(recipes.values())
            if factor not in in_doubt
        ]
        if references:
            notes.append(f"Levels are compared with {joined(references)}.")
    elif _with_reference(recipes.values()):
        notes.append(_WITHOUT_INTERCEPT)
    if any(len(recipe.variables) > 1 for recipe in recipes.values()):
        notes.append(_BESIDE_INTERACTIONS)
    curved = _with_several_columns(recipes.values(), coding)
    if curved:
        notes.append(
            f"A curve has no single ratio, so compare the predictions at two values of: "
            f"{listed(curved)}."
        )
    return notes


def _with_reference(recipes: Iterable[Recipe]) -> list[Node]:
    """The factors that have no column for their first level in some of these terms, once each."""
    factors = [
        factor
        for recipe in recipes
        for factor, skips_first in zip(recipe.variables, recipe.skips, strict=True)
        if skips_first
    ]
    return list(dict.fromkeys(factors))


def _with_several_columns(recipes: Iterable[Recipe], coding: FrameCoding) -> list[str]:
    """The data's numbers that have several of these columns to themselves, as x and x² do.

    `recipes` has an entry for each column.
    """
    sources = [
        set(columns_of(recipe.variables[0]))
        for recipe in recipes
        if len(recipe.variables) == 1 and recipe.variables[0] not in coding.spec.factors
    ]
    counts = Counter(name for names in sources if len(names) == 1 for name in names)
    return [name for name, count in counts.items() if count > 1]
