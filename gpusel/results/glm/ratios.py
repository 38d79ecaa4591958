"""The table of odds ratios or rate ratios, of one model or of an average."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gpusel.glm.families import Family
from gpusel.inputs.design.coding import FrameCoding
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.specification import name_of
from gpusel.results.text.printing import joined
from gpusel.results.text.report_table import ReportTable

_BESIDE_INTERACTIONS = (
    "A term that is part of an interaction has this ratio only where the other parts are at their "
    "reference level, or 0. The interaction's own rows multiply it elsewhere."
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


def meaning_notes(design: Design, members: Sequence[int]) -> list[str]:
    """What a reader must know of the terms `members`, to tell what each ratio compares."""
    notes = []
    references = _reference_levels(design, members)
    if references:
        notes.append(f"Levels are compared with {joined(references)}.")
    # A term with several parents is an interaction.
    if any(len(design.terms.items[term].parents) > 1 for term in members):
        notes.append(_BESIDE_INTERACTIONS)
    return notes


def _reference_levels(design: Design, members: Sequence[int]) -> list[str]:
    """The level that has no column, for each factor of these terms, as in "race = black"."""
    coding = design.coding
    # A plain matrix has no factors. Without an intercept, the first factor has no reference.
    if not isinstance(coding, FrameCoding) or not design.intercept:
        return []
    references = {}
    for column in design.terms.columns(members):
        recipe = coding.recipes[coding.owners[column]]
        for factor, skips_first in zip(recipe.variables, recipe.skips, strict=True):
            if skips_first:
                references[factor] = f"{name_of((factor,))} = {coding.levels[factor][0]}"
    return list(references.values())
