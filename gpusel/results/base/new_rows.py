"""New rows in a result's coding, with a rule for the levels that it has not seen."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpusel.errors import InputError
from gpusel.inputs.design.design import Design, Encoded
from gpusel.reduction.factor import Factor
from gpusel.rounding import OUTSIDE_SPAN, RANK_TOLERANCE


def new_rows(
    design: Design, factor: Factor, new: Any, terms: Sequence[int], offset: Any, unseen: str
) -> Encoded:
    """What `Coding.encode` gives, with the average's effect for the levels that it marks.

    As in `cross_validate`, a term then has nothing beyond the mean and its ancestors: its columns
    take the values that their regression on the ancestors' columns predicts. With "average",
    that also holds for a level or a cell that the coding knows but no fitted row has, as in one
    problem of a batch, or where its rows have the weight 0.
    """
    if unseen not in ("raise", "average", "nan"):
        raise InputError(f"unseen must be 'raise', 'average' or 'nan', not {unseen!r}.")
    encoded = design.coding.encode(new, terms, offset, unseen)
    if encoded.unseen is None and unseen != "average":
        return encoded
    factor, all_terms = factor.to_host(), design.terms
    x, standard = np.array(design.backend.to_host(encoded.x)), factor.standard_root()
    marked = np.zeros(x.shape, dtype=bool) if encoded.unseen is None else encoded.unseen.copy()
    place = np.zeros(factor.p, dtype=np.intp)
    place[all_terms.columns(terms)] = np.arange(x.shape[1])
    mean, scale, has_marks = factor.x_mean, factor.x_scale, marked.any(axis=0)
    for term in sorted(terms, key=lambda term: len(all_terms.ancestors(term))):
        columns, parents = all_terms.items[term].columns, all_terms.items[term].parents
        alone = len(columns) == 1 and not parents and factor.x_length[columns[0]] > 0
        own = np.array(columns, dtype=np.intp)
        if (alone or unseen != "average") and not has_marks[place[own]].any():
            continue
        above = np.array(all_terms.columns(all_terms.ancestors(term)), dtype=np.intp)
        slopes = np.linalg.lstsq(standard[:, above], standard[:, own], rcond=RANK_TOLERANCE)[0]
        z = (x[:, place[above]] - mean[above]) / scale[above]
        expected = mean[own] + (z @ slopes) * scale[own]
        given, marks = x[:, place[own]], marked[:, place[own]]
        constant = np.where(marks.any(axis=1), given.max(axis=1), given.sum(axis=1))
        if unseen == "average":
            left = standard[:, own] - standard[:, above] @ slopes
            unknown = _lie_outside(left, (given - expected) / scale[own], factor.sum_weights)
            unknown |= marked[:, place[above]].any(axis=1)
            marked[:, place[own]] = marks = marks | (unknown & ~marks.any(axis=1))[:, None]
        if not design.intercept and not len(above):
            # Nothing is centred, but the columns of all a factor's levels add up to the constant.
            ones = factor.root[:, own].sum(axis=1, keepdims=True)
            expected = constant[:, None] * np.linalg.lstsq(ones, factor.root[:, own], rcond=None)[0]
        x[:, place[own]] = np.where(marks, expected, given)
    return encoded._replace(x=design.backend.asarray(x))


def _lie_outside(root: np.ndarray, z: np.ndarray, weight: float) -> np.ndarray:
    """Which rows of z the fitted rows do not span, as with a level that none of them has."""
    _, values, directions = np.linalg.svd(root, full_matrices=False)
    spanned = directions[values > RANK_TOLERANCE]
    rest = np.linalg.norm(z - (z @ spanned.T) @ spanned, axis=1)
    return rest > OUTSIDE_SPAN * (np.linalg.norm(z, axis=1) + weight**-0.5)
