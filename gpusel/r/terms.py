"""The Terms of R's model matrix, with the hierarchy and the powers that its formula implies."""

from typing import NamedTuple

import numpy as np

from gpusel.inputs.design.terms import Term, Terms
from gpusel.inputs.formula.hierarchy import find_parents, read_label
from gpusel.inputs.formula.powers import CodedTerm, Powers, read_powers
from gpusel.inputs.formula.syntax import Node
from gpusel.r.requests import DesignRequest, Variables


class ParsedVariables(NamedTuple):
    """The variables of R's formula as syntax trees; none if every term is a plain column."""

    of_term: tuple[tuple[Node, ...], ...]
    """For each term, the variables that are multiplied in it."""
    factors: frozenset[Node]
    labels: dict[Node, str]
    """R's spelling of each variable."""


def parse_variables(variables: Variables | None) -> ParsedVariables:
    """Parse R's labels of the variables, such as "I(x^2)", to find the hierarchy and the powers.

    Where R sent a spelling that Python can parse, that is read in place of the label.
    """
    if not variables:
        return ParsedVariables((), frozenset(), {})
    respelt = dict(variables.get("respelt") or ())
    nodes = {}
    for term in variables["of_term"]:
        for label in term:
            nodes[label] = read_label(respelt.get(label, label))
    of_term = tuple(tuple(nodes[label] for label in term) for term in variables["of_term"])
    factors = frozenset(nodes[label] for label in variables["factors"] if label in nodes)
    return ParsedVariables(of_term, factors, {node: label for label, node in nodes.items()})


def read_terms(given: DesignRequest, variables: ParsedVariables) -> tuple[Terms, int]:
    """The terms, and how many of R's columns come before theirs: 1 for a column of ones, or 0.

    Without an intercept, a factor's levels still span the column of ones. That column then stays,
    as a nameless last term that is a parent of every factor.
    """
    labels = given["labels"]
    if labels is None:
        return Terms.singles(given["names"]), 0
    ones, *columns_of_terms = _columns_by_term(given["assign"], len(labels))
    parents = list(find_parents(variables.of_term, variables.factors, bool(given["hierarchy"])))
    # Plain columns have no parsed variables, and so no parents.
    if not parents:
        parents = [()] * len(labels)

    needing_constant = _terms_needing_constant(given, variables)
    # The constant's term comes after R's own terms, so its position is their number.
    constant = len(labels) if needing_constant else None
    skipped = 0 if needing_constant else len(ones)
    for term in needing_constant:
        parents[term] += (len(labels),)

    items = []
    for label, columns, own_parents in zip(labels, columns_of_terms, parents, strict=True):
        items.append(Term((label,), tuple([column - skipped for column in columns]), own_parents))
    # Each such factor's first level, by name, with the factor's columns. That level has no column
    # of its own.
    first_levels = []
    if needing_constant:
        assert given["variables"] is not None
        first_names = given["variables"]["first"]
        for term in needing_constant:
            if first_names[term]:
                first_levels.append((first_names[term], items[term].columns))
        # The constant's term has no name, and its one column is R's first.
        items.append(Term((), (0,)))
    column_names = tuple(given["names"][skipped:])
    return Terms(tuple(items), column_names, (), constant, tuple(first_levels)), skipped


def _columns_by_term(assign: np.ndarray, count: int) -> list[list[int]]:
    """The positions of R's column of ones, and then of each of the `count` terms' columns.

    `assign` is R's attribute of that name, with each column's term, or 0 for the column of ones.
    """
    columns: list[list[int]] = [[] for _ in range(count + 1)]
    for column, term in enumerate(assign.tolist()):
        columns[term].append(column)
    return columns


def _terms_needing_constant(given: DesignRequest, variables: ParsedVariables) -> list[int]:
    """The positions of the terms that are one factor and need the column of ones as a parent.

    A factor's contrasts leave out its first level, for which the intercept usually stands. So no
    term needs it if there is an intercept, or if the factors have a column for every level.
    """
    if given["intercept"] or given["all_levels"]:
        return []
    return [
        term
        for term, product in enumerate(variables.of_term)
        if len(product) == 1 and product[0] in variables.factors
    ]


def find_powers(given: DesignRequest, terms: Terms, variables: ParsedVariables) -> Powers | None:
    """Which of R's columns are powers or products of which variables; None if there are none.

    The design uses that to take powers about a nearer origin, and to notice a term that rounding
    has wiped out. Each term is described as gpusel's own formulas would have coded it.
    """
    if not variables.of_term:
        return None
    # As in R's `recoded`, a factor has contrasts where the term without it is a candidate.
    candidates: set[frozenset[Node]] = set()
    if not given["all_levels"]:
        candidates = {frozenset(), *map(frozenset, variables.of_term)}

    coded = []
    products = [*variables.of_term, ()]  # the last is for any nameless constant
    for product, term in zip(products, terms.items, strict=False):
        has_contrasts = tuple(
            variable in variables.factors and frozenset(product) - {variable} in candidates
            for variable in product
        )
        coded.append(CodedTerm(product, has_contrasts, term.columns))

    # A shift of origin mixes each power with the lower ones and the constant. It leaves the allowed
    # models the same only if each holds those, and if no penalty or limit on the VIF would notice.
    is_hierarchical = given["intercept"] and given["hierarchy"] and not given["all_levels"]
    may_shift = is_hierarchical and given["max_vif"] in (None, np.inf)
    spelling = variables.labels.__getitem__
    return read_powers(tuple(coded), terms.column_names, variables.factors, may_shift, spelling)
