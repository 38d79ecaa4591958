"""New rows in a result's coding, with a rule for the levels that it has not seen."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpusel.errors import InputError
from gpusel.inputs.design.design import Design, Encoded
from gpusel.reduction.factor import Factor
from gpusel.rounding import RANK_TOLERANCE


def new_rows(
    design: Design, factor: Factor, new: Any, terms: Sequence[int], offset: Any, unseen: str
) -> Encoded:
    """What `Coding.encode` gives, with the average's effect for the levels that it marks.

    As in `cross_validate`, a term then has nothing beyond the mean and its ancestors: its columns
    take the values that their regression on the ancestors' columns predicts.
    """
    if unseen not in ("raise", "average", "nan"):
        raise InputError(f"unseen must be 'raise', 'average' or 'nan', not {unseen!r}.")
    encoded = design.coding.encode(new, terms, offset, unseen)
    if encoded.unseen is None:
        return encoded
    factor, all_terms = factor.to_host(), design.terms
    x, standard = np.array(design.backend.to_host(encoded.x)), factor.standard_root()
    place = np.zeros(factor.p, dtype=np.intp)
    place[all_terms.columns(terms)] = np.arange(x.shape[1])
    for term in sorted(terms, key=lambda term: len(all_terms.ancestors(term))):
        own = np.array(all_terms.items[term].columns)
        marks = encoded.unseen[:, place[own]]
        if not len(rows := np.flatnonzero(marks.any(axis=1))):
            continue
        above = np.array(all_terms.columns(all_terms.ancestors(term)), dtype=np.intp)
        slopes = np.linalg.lstsq(standard[:, above], standard[:, own], rcond=RANK_TOLERANCE)[0]
        z = (x[np.ix_(rows, place[above])] - factor.x_mean[above]) / factor.x_scale[above]
        expected = factor.x_mean[own] + (z @ slopes) * factor.x_scale[own]
        cells = np.ix_(rows, place[own])
        if not design.intercept and not len(above):
            # Nothing is centred, but the columns of all a factor's levels add up to the constant.
            constant = factor.root[:, own].sum(axis=1, keepdims=True)
            expected = x[cells] * np.linalg.lstsq(constant, factor.root[:, own], rcond=None)[0]
        x[cells] = np.where(marks[rows], expected, x[cells])
    return encoded._replace(x=design.backend.asarray(x))
