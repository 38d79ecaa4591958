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
    """The columns of these terms for new data, in which an unseen level may get an average effect.

    The term then adds nothing to the mean and its ancestors, as in `cross_validate`: its columns
    take the values that their regression on the ancestors' columns predicts. With "average", that
    also holds for a level or a cell that the coding knows but no fitted row has. That happens in
    one problem of a batch, or where all its rows have the weight 0.

    `terms` are the positions of a model's terms in the design. `new`, `offset` and `unseen` are the
    arguments of `predict`.
    """
    if unseen not in ("raise", "average", "nan"):
        raise InputError(f"unseen must be 'raise', 'average' or 'nan', not {unseen!r}.")
    encoded = design.coding.encode(new, terms, offset, unseen)
    if encoded.unseen is None and unseen != "average":
        return encoded
    rows = _NewRows(design, factor.to_host(), encoded, terms)
    # Parents come first, since a term's average effect is predicted from their columns.
    for term in sorted(terms, key=lambda term: len(design.terms.ancestors(term))):
        if rows.has_marks(term) or (unseen == "average" and rows.may_be_unknown(term)):
            rows.give_average_effect(term, also_if_unknown=unseen == "average")
    return encoded._replace(x=design.backend.asarray(rows.x))


class _NewRows:
    """The coded columns of some terms, on the host, while their unseen levels are filled in."""

    def __init__(
        self, design: Design, factor: Factor, encoded: Encoded, terms: Sequence[int]
    ) -> None:
        self._design = design
        self._factor = factor
        self._standard = factor.standard_root()
        self.x = np.array(design.backend.to_host(encoded.x))
        if encoded.unseen is None:
            self._marked = np.zeros(self.x.shape, dtype=bool)
        else:
            self._marked = encoded.unseen.copy()
        self._column_has_marks = self._marked.any(axis=0)
        self._place = np.zeros(factor.p, dtype=np.intp)  # of each of the design's columns in x
        self._place[design.terms.columns(terms)] = np.arange(self.x.shape[1])

    def has_marks(self, term: int) -> bool:
        """Whether the coding found an unseen level of this term."""
        return bool(self._column_has_marks[self._place[self._columns([term])]].any())

    def may_be_unknown(self, term: int) -> bool:
        """Whether a new row could have a value of this term that the fitted rows do not span.

        It cannot if the term is a single column that varies and has no parent, so such a term needs
        no check.
        """
        item = self._design.terms.items[term]
        is_single = len(item.columns) == 1 and not item.parents
        return not (is_single and self._factor.x_length[item.columns[0]] > 0)

    def give_average_effect(self, term: int, also_if_unknown: bool) -> None:
        """In `x`, give the term its average effect in the rows where its level is unseen.

        Its columns there take the values that their regression on the ancestors' columns predicts.
        The coding has marked the unseen cells. With `also_if_unknown`, a row is also filled in if
        the fitted rows do not span it, or if an ancestor's level is unseen.
        """
        factor = self._factor
        own = self._columns([term])
        above = self._columns(self._design.terms.ancestors(term))
        given = self.x[:, self._place[own]]
        marks = self._marked[:, self._place[own]]
        is_marked = marks.any(axis=1)

        # Regressing columns of the Factor's root is the same as regressing the fitted rows'
        # columns.
        own_root = self._standard[:, own]
        root_above = self._standard[:, above]
        slopes = np.linalg.lstsq(root_above, own_root, rcond=RANK_TOLERANCE)[0]
        z_above = (self.x[:, self._place[above]] - factor.x_mean[above]) / factor.x_scale[above]
        expected = factor.x_mean[own] + (z_above @ slopes) * factor.x_scale[own]

        if also_if_unknown:
            # What the ancestors leave unexplained of the term, in the fitted rows and in the new
            # ones.
            fitted_rest = own_root - root_above @ slopes
            new_rest = (given - expected) / factor.x_scale[own]
            is_unknown = _lie_outside(fitted_rest, new_rest, factor.sum_weights)
            is_unknown |= self._marked[:, self._place[above]].any(axis=1)
            marks = marks | (is_unknown & ~is_marked)[:, None]
            self._marked[:, self._place[own]] = marks
        if not self._design.intercept and not len(above):
            # Nothing is centred, but the columns of all a factor's levels add up to the constant.
            # A known level has the constant in one column, and a marked row has it in the unseen
            # cells.
            constant = np.where(is_marked, given.max(axis=1), given.sum(axis=1))
            root_of_constant = factor.root[:, own].sum(axis=1, keepdims=True)
            # Regressing each level's column on the constant gives that level's share of the fitted
            # rows.
            shares = np.linalg.lstsq(root_of_constant, factor.root[:, own], rcond=None)[0]
            expected = constant[:, None] * shares
        self.x[:, self._place[own]] = np.where(marks, expected, given)

    def _columns(self, terms: Sequence[int]) -> np.ndarray:
        """The design's columns of these terms, as an array of positions."""
        return np.array(self._design.terms.columns(terms), dtype=np.intp)


def _lie_outside(root: np.ndarray, z: np.ndarray, sum_weights: float) -> np.ndarray:
    """Which rows of z the fitted rows do not span, as with a level that none of them has.

    `root` is a root of the fitted rows' cross-product, and has the same standard columns as z.
    """
    _, singular_values, directions = np.linalg.svd(root, full_matrices=False)
    spanned = directions[singular_values > RANK_TOLERANCE]
    outside = np.linalg.norm(z - (z @ spanned.T) @ spanned, axis=1)
    # The size of a cell of a standard column, which keeps the limit above 0 for a row near the
    # mean.
    typical_cell = sum_weights**-0.5
    return outside > OUTSIDE_SPAN * (np.linalg.norm(z, axis=1) + typical_cell)
