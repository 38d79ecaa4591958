"""The Design of what R's `model.matrix` made."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from gpusel.backend import choose_backend
from gpusel.errors import InputError
from gpusel.inputs.design.design import Coding, Design, Encoded
from gpusel.inputs.design.matrix import design_from_matrix
from gpusel.inputs.design.options import DesignOptions
from gpusel.inputs.design.shift import Shift, find_shift
from gpusel.inputs.design.terms import Terms
from gpusel.r.requests import DesignRequest, Groups, NewRows
from gpusel.r.series import read_order
from gpusel.r.terms import find_powers, parse_variables, read_terms


@dataclass(frozen=True)
class RDesign(Design):
    """A Design that R made, with what is needed to give answers in R's own rows and columns."""

    skipped: int = 0
    """How many of R's columns come before the design's: 1 for the intercept's."""
    labels: pd.Index | None = None
    """Each row's group in a batch, or its fold."""
    omitted: np.ndarray | None = None
    """Where the rows that R dropped were, counting from 1."""

    def positions(self) -> np.ndarray:
        """Where the design's rows are in the user's data, counting the rows that R dropped too."""
        own = super().positions()
        if self.omitted is None:
            return own
        every_row = np.arange(len(own) + self.n_dropped)
        # `omitted` counts from 1.
        sent_rows = np.delete(every_row, self.omitted - 1)
        return sent_rows[own]


@dataclass(frozen=True)
class RCoding:
    """R codes new rows itself, and says which of its columns they hold."""

    terms: Terms
    skipped: int
    of_matrix: Coding
    shift: Shift | None
    classes: Sequence[str] | None = None
    """The two levels of a binomial response, of which the second is the event."""
    weights_column = None

    def encode(
        self, new: NewRows, terms: Sequence[int], offset: object = None, unseen: str = "raise"
    ) -> Encoded:
        """Pick the columns of a model's `terms` out of the new rows that R has already coded.

        Powers are moved to the origins that the fit used. `offset` and `unseen` are ignored: R
        sends the offset with the rows, and has itself marked the cells of unseen levels.
        """
        columns = self.terms.columns(terms)
        # R counts from 1, has any column of ones in front, and sends only some of its columns.
        in_r_matrix = np.array(columns, dtype=np.intp) + self.skipped + 1
        places = np.searchsorted(new["columns"], in_r_matrix)
        x = new["x"][:, places]
        if self.shift is not None:
            x = self.shift.apply(x, columns)
        marks = new.get("unseen")
        is_unseen = None if marks is None else marks[:, places] > 0
        return Encoded(x, new["offset"], pd.RangeIndex(len(x)), is_unseen)

    def formula(self, terms: Sequence[int]) -> str:
        """The formula of a model with these terms, as the coding of the plain matrix writes it."""
        return self.of_matrix.formula(terms)


def read_design(given: DesignRequest) -> RDesign:
    """The Design of the model matrix, response and options that R sent.

    R's matrix is read in place. Only if it has powers of a variable that lies far from zero is it
    copied, with those powers about a nearer origin, which keeps them accurate.
    """
    variables = parse_variables(given["variables"])
    terms, skipped = read_terms(given, variables)
    # A Design has no column for the intercept, so R's column of ones is skipped.
    x = given["x"][:, skipped:]
    design = _design_of(x, terms, given)

    powers = find_powers(given, terms, variables)
    shift = None
    if powers and powers.movable and not given["batch"]:  # in a batch, each problem has its own
        shift = find_shift(powers, design.rows, design.backend)
    if shift is not None:
        design = _design_of(shift.apply(x, range(x.shape[1])), terms, given)

    design = _with_correlation(design, given)
    # The rows that R dropped never came here, but a result must report them.
    design.rows.n_dropped += given["n_dropped"]  # type: ignore[misc]
    # The RDesign takes over every field of the plain Design, but for those that R's request
    # decides.
    parts: dict[str, Any] = {field.name: getattr(design, field.name) for field in fields(design)}
    parts.update(
        coding=RCoding(design.terms, skipped, design.coding, shift, given["classes"]),
        shift=shift,
        powers=powers,
        family=given["family"],
    )
    labels = _labels(given["by"], given["n_dropped"])
    return RDesign(**parts, skipped=skipped, labels=labels, omitted=given["omitted"])


def _design_of(x: np.ndarray, terms: Terms, given: DesignRequest) -> Design:
    """A plain Design of the matrix `x`, with the response and the options in R's request.

    `x` is (rows, the columns of `terms`). In a batch, missing responses and infinite cells are
    kept, so that each spoils only its own problem.
    """
    options = DesignOptions(
        weights=given["weights"],
        offset=given["offset"],
        intercept=given["intercept"],
        hierarchy=given["hierarchy"],
        threads=given["threads"],
        groups=given["groups"],
        include=given["include"] or None,
        conflicts=given["conflicts"],
        max_vif=given["max_vif"],
        missing=given.get("missing") or "drop",
        many=True,
        keep_missing_responses=given["batch"],
        keep_infinite=given["batch"],
        backend=choose_backend(given["backend"]),
    )
    try:
        return design_from_matrix(x, given["y"], terms, options, given["responses"])
    except InputError:
        if given["rows"] is not None:  # fail again, with the row's number in the user's data
            positions = given["rows"] - 1
            design_from_matrix(x, given["y"], terms, options, given["responses"], None, positions)
        raise


def _with_correlation(design: Design, given: DesignRequest) -> Design:
    """The design with any correlation of the errors that R's request gives: a matrix, or AR(1).

    A sparse covariance matrix comes as a dict of its cells.
    """
    covariance = given["covariance"]
    if covariance is None and given["ar1"] is None and not given["order"]:
        return design
    from scipy import sparse

    from gpusel.inputs.covariance import with_correlation

    if isinstance(covariance, dict):
        rows = len(given["x"])
        places = covariance["i"], covariance["j"]
        covariance = sparse.coo_array((covariance["x"], places), shape=(rows, rows))
    return with_correlation(design, covariance, given["ar1"], **read_order(given["order"], design))


def _labels(by: Groups | None, n_dropped: int) -> pd.Index | None:
    """Each row's group or fold as a categorical index, or None if R sent no `by`.

    The `n_dropped` rows that R dropped count as the last ones. They get R's code 0, for no group,
    which becomes the -1 by which pandas marks a missing label.
    """
    if by is None:
        return None
    codes = np.pad(by["codes"], (0, n_dropped)) - 1
    return pd.CategoricalIndex(pd.Categorical.from_codes(codes, by["names"]))
