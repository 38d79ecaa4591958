"""What a logistic or Poisson fit says where its numbers alone would mislead."""

import numpy as np
import pandas as pd

from gpusel.advice import keyword
from gpusel.errors import listed
from gpusel.glm.families import Family
from gpusel.results.text.printing import counted, joined

# Counts are clearly overdispersed if Pearson's statistic exceeds its degrees of freedom both by
# this factor, and by so many of its standard deviations.
_LEAST_DISPERSION = 1.2
_LEAST_DEVIATIONS = 4.0


def after_selection(with_auc: bool) -> str:
    """The summary's warning that its tests do not allow for the search."""
    auc = ", and so is the AUC" if with_auc else ""
    return (
        "Standard errors, p-values and intervals treat this model as fixed in advance. "
        f"After selection they are optimistic{auc}."
    )


def overdispersion(family: Family, pearson: float, df: int) -> list[str]:
    """A warning if the counts vary clearly more than the family allows; otherwise no sentence.

    `pearson` is the fit's Pearson statistic, and `df` are its residual degrees of freedom.
    """
    # Without overdispersion the statistic is about χ², whose standard deviation is √(2 df).
    if df < 1 or pearson < max(_LEAST_DISPERSION * df, df + _LEAST_DEVIATIONS * np.sqrt(2 * df)):
        return []
    ratio = pearson / df
    return [
        f"The counts are overdispersed: their variance is {ratio:.3g} times the family's, by "
        f"Pearson's statistic. So the standard errors should be {ratio**0.5:.3g} times as "
        "large, and the criteria favour too many terms. "
        + keyword("family", f"quasi{family.name}")
        + " allows for that."
    ]


def separation(separated: np.ndarray, levels: list[str], coef: pd.Series) -> list[str]:
    """The sentences that explain a separated fit, and name its lost coefficients.

    `separated` is a mask of the rows, and `levels` names the levels in which every row is
    separated. `coef` lacks the aliased coefficients, so a NaN there comes of the separation.
    """
    if separated.all():
        cause = "The model is completely separated: in the limit it fits every row exactly."
    else:
        rows = counted(int(separated.sum()), "row")
        cause = f"The model is separated: in the limit it fits {rows} exactly."
        if levels:
            cause += f" Every row is so fitted where {joined(levels)}."
    notes = [cause]
    if len(infinite := coef.index[np.isinf(coef)]):
        notes.append(f"Infinite, with a confidence limit on one side only: {listed(infinite)}.")
    if len(free := coef.index[np.isnan(coef)]):
        notes.append(f"Not estimable, as any value reaches that limit: {listed(free)}.")
    return notes
