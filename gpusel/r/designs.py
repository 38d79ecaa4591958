"""The Design of what R's `model.matrix` made. `for_python` in the R package writes the request."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpusel.backend import choose_backend
from gpusel.errors import InputError
from gpusel.inputs.design.design import Coding, Design, Encoded
from gpusel.inputs.design.matrix import design_from_matrix
from gpusel.inputs.design.options import DesignOptions
from gpusel.inputs.design.shift import Shift, find_shift
from gpusel.inputs.design.terms import Term, Terms
from gpusel.inputs.formula.hierarchy import find_parents, read_label
from gpusel.inputs.formula.powers import CodedTerm, Powers, read_powers
from gpusel.inputs.formula.syntax import Node
from gpusel.r.series import read_order


@dataclass(frozen=True)
class RDesign(Design):
    skipped: int = 0
    """How many of R's columns come before the design's: 1 for the intercept's."""
    labels: pd.Index | None = None
    """Each row's group in a batch, or its fold."""
    omitted: np.ndarray | None = None
    """Where the rows that R dropped were, counting from 1."""

    def positions(self) -> np.ndarray:
        own = super().positions()
        if self.omitted is None:
            return own
        return np.delete(np.arange(len(own) + self.n_dropped), self.omitted - 1)[own]


@dataclass(frozen=True)
class RCoding:
    """R codes new rows itself, and says which of its columns they hold."""

    terms: Terms
    skipped: int
    of_matrix: Coding
    shift: Shift | None
    weights_column = None

    def encode(
        self, new: Any, terms: Sequence[int], offset: Any = None, unseen: str = "raise"
    ) -> Encoded:
        columns = self.terms.columns(terms)
        wanted = np.array(columns, dtype=np.intp) + self.skipped + 1
        places = np.searchsorted(new["columns"], wanted)
        x, marks = new["x"][:, places], new.get("unseen")
        if self.shift is not None:
            x = self.shift.apply(x, columns)
        marks = None if marks is None else marks[:, places] > 0
        return Encoded(x, new["offset"], pd.RangeIndex(len(x)), marks)

    def formula(self, terms: Sequence[int]) -> str:
        return self.of_matrix.formula(terms)


def read_design(given: dict[str, Any]) -> RDesign:
    """R's matrix is read in place."""
    variables = _parsed(given["variables"])
    terms, skipped = _terms(given, variables)
    keywords = ("weights", "offset", "intercept", "hierarchy", "threads", "groups")
    options = DesignOptions(
        **{name: given[name] for name in keywords},
        include=given["include"] or None,
        conflicts=given.get("conflicts"),
        max_vif=given.get("max_vif"),
        missing=given.get("missing") or "drop",
        many=True,
        keep_missing_responses=given["batch"],
        keep_infinite=given["batch"],
        backend=choose_backend(given["backend"]),
    )

    def design_of(x: np.ndarray) -> Design:
        arguments = x, given["y"], terms, options, given["responses"]
        try:
            return design_from_matrix(*arguments)
        except InputError:
            if given["rows"] is not None:  # fail again, with the row's number in the user's data
                design_from_matrix(*arguments, positions=given["rows"] - 1)
            raise

    x = given["x"][:, skipped:]
    design, powers, shift = design_of(x), _powers(given, terms, variables), None
    if powers and powers.movable and not given["batch"]:  # there, each problem has its own
        shift = find_shift(powers, design.rows, design.backend)
    if shift is not None:
        design = design_of(shift.apply(x, range(x.shape[1])))
    covariance, ar1 = given.get("covariance"), given.get("ar1")
    if covariance is not None or ar1 is not None or given.get("order"):
        from scipy import sparse

        from gpusel.inputs.covariance import with_correlation

        if isinstance(covariance, dict):
            cells = covariance["x"], (covariance["i"], covariance["j"])
            covariance = sparse.coo_array(cells, shape=(len(x), len(x)))
        order = read_order(given.get("order"), design)
        design = with_correlation(design, covariance, ar1, **order)
    design.rows.n_dropped += given["n_dropped"]  # type: ignore[misc]
    coding = RCoding(design.terms, skipped, design.coding, shift)
    parts: dict[str, Any] = vars(design) | {"coding": coding, "shift": shift, "powers": powers}
    labels = _labels(given["by"], given["n_dropped"])
    return RDesign(**parts, skipped=skipped, labels=labels, omitted=given.get("omitted"))


class _Variables(NamedTuple):
    of_term: tuple[tuple[Node, ...], ...]
    factors: frozenset[Node]
    labels: dict[Node, str]


def _parsed(variables: dict[str, Any] | None) -> _Variables:
    if not variables:
        return _Variables((), frozenset(), {})
    respelt = dict(variables.get("respelt") or ())  # such as I(x^3) for I(x^degree)
    nodes = {v: read_label(respelt.get(v, v)) for term in variables["of_term"] for v in term}
    products = tuple(tuple(map(nodes.__getitem__, term)) for term in variables["of_term"])
    factors = frozenset(nodes[label] for label in variables["factors"] if label in nodes)
    return _Variables(products, factors, {node: label for label, node in nodes.items()})


def _powers(given: dict[str, Any], terms: Terms, variables: _Variables) -> Powers | None:
    products, factors, labels = variables
    if not products:
        return None
    # As in R's `recoded`, a factor has contrasts where the term without it is a candidate.
    margins = set() if given["all_levels"] else {frozenset(), *map(frozenset, products)}
    coded = [
        CodedTerm(p, tuple(v in factors and frozenset(p) - {v} in margins for v in p), term.columns)
        for p, term in zip([*products, ()], terms.items, strict=False)  # and the hidden constant
    ]
    free_origin = given["intercept"] and given["hierarchy"] and not given["all_levels"]
    free_origin &= given.get("max_vif") in (None, np.inf)
    return read_powers(tuple(coded), terms.column_names, factors, free_origin, labels.__getitem__)


def _labels(by: dict[str, Any] | None, n_dropped: int) -> pd.Index | None:
    """R's codes count from 1, with 0 for none. The rows that R dropped count as the last ones."""
    if by is None:
        return None
    codes = np.pad(by["codes"], (0, n_dropped)) - 1
    return pd.CategoricalIndex(pd.Categorical.from_codes(codes, by["names"]))


def _terms(given: dict[str, Any], variables: _Variables) -> tuple[Terms, int]:
    """The terms, and whether a first column of ones is left out."""
    labels, (products, factors, _) = given["labels"], variables
    if labels is None:  # each column is a term, under its own name
        return Terms.singles(given["names"]), 0
    columns: list[list[int]] = [[] for _ in range(len(labels) + 1)]
    for column, term in enumerate(given["assign"].tolist()):
        columns[term].append(column)
    parents = [*find_parents(products, factors, bool(given["hierarchy"]))] or [()] * len(labels)
    needing_constant = []
    if not given["intercept"] and not given["all_levels"]:
        needing_constant = [t for t, (v, *more) in enumerate(products) if not more and v in factors]

    constant = len(labels) if needing_constant else None
    for t in needing_constant:
        parents[t] += (len(labels),)
    skipped = 0 if needing_constant else len(columns[0])
    items = [
        Term((label,), tuple([column - skipped for column in own]), above)
        for label, own, above in zip(labels, columns[1:], parents, strict=True)
    ]
    firsts = [(given["variables"]["first"][t], items[t].columns) for t in needing_constant]
    first_levels = tuple((level, own) for level, own in firsts if level)
    if needing_constant:
        items.append(Term((), (0,)))
    return Terms(tuple(items), tuple(given["names"][skipped:]), (), constant, first_levels), skipped
