"""A model's terms as patsy describes them, which statsmodels' `anova_lm` and `predict` need.

No formula is handed to patsy, which would run it as code. Each term is instead one numerical
factor of patsy's, whose columns gpusel's own coding makes.
"""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import patsy
from statsmodels.base.data import PandasData
from statsmodels.base.model import Model

from gpusel.inputs.design.design import Design
from gpusel.results.base.term_columns import term_columns


class Recoder(NamedTuple):
    """From new data to the columns of statsmodels' model."""

    design: Design
    columns: np.ndarray
    """Those of the design that are not aliased in this model."""
    mixing: np.ndarray
    """statsmodels' columns are any intercept and those columns, times this square matrix."""

    def recode(self, new: Any, wanted: np.ndarray) -> pd.DataFrame:
        """statsmodels' columns at the positions `wanted`, for the rows of the data `new`.

        Only the terms that those columns are made of are coded, so `new` needs no others.
        """
        design = self.design
        terms = design.terms
        mixing = self.mixing[:, wanted]
        # Row 0 of the mixing is the intercept's, if there is one, and is added at the end.
        slopes = mixing[1:] if design.intercept else mixing
        is_needed = slopes.any(axis=1)
        needed = self.columns[is_needed].tolist()
        owners = [
            t for t, term in enumerate(terms.items) if not set(needed).isdisjoint(term.columns)
        ]
        owners = sorted(terms.with_ancestors(owners))
        encoded = design.coding.encode(new, owners, offset=0.0)  # their response is less the offset
        places = [terms.columns(owners).index(column) for column in needed]
        values = design.backend.to_host(encoded.x)[:, places] @ slopes[is_needed]
        if design.intercept:
            values = values + mixing[0]
        return pd.DataFrame(values, encoded.labels)


@dataclass(frozen=True, eq=False)
class _Factor:
    """One term, by patsy's protocol for factors."""

    label: str
    positions: np.ndarray
    """Among statsmodels' columns."""
    containers: list[int]
    recoder: Recoder
    origin = None

    def name(self) -> str:
        return self.label

    def eval(self, state: object, data: Any) -> pd.DataFrame:
        """This term's columns for new data, which patsy asks for. `state` is not needed."""
        return self.recoder.recode(data, self.positions)


class _Term(patsy.Term):
    """Its factors are its own and those of the terms that it contains, for tests of type II."""

    def name(self) -> str:
        # The first factor is the term's own.
        return self.factors[0].name()


class _DataWithTerms(PandasData):
    """patsy's description does not pickle, so it is made from the factors when it is needed."""

    factors: list[_Factor]
    has_intercept: bool

    @property
    def model_spec(self) -> patsy.DesignInfo:
        """patsy's description of the model: which columns each term has, and what it contains."""
        codings = {}
        if self.has_intercept:
            # The intercept has no factors, no contrasts and one column.
            codings[patsy.INTERCEPT] = [patsy.SubtermInfo([], {}, 1)]
        infos = {}
        for place, factor in enumerate(self.factors):
            contained = [other for other in self.factors if place in other.containers]
            width = len(factor.positions)
            codings[_Term([factor, *contained])] = [patsy.SubtermInfo([factor], {}, width)]
            infos[factor] = patsy.FactorInfo(factor, "numerical", {}, num_columns=width)
        return patsy.DesignInfo(list(self.xnames), infos, OrderedDict(codings))

    design_info = model_spec  # its name before statsmodels 0.15


def give_terms(
    theirs: Model, recoder: Recoder, members: Sequence[int], is_estimated: np.ndarray
) -> None:
    """Tell the statsmodels model `theirs` its terms, as if it had been made from a formula.

    `members` are the model's terms in the design. `is_estimated` marks those of the Fit's
    coefficients that are not aliased, which are the only ones that `theirs` has.
    """
    design = recoder.design
    n_intercepts = int(design.intercept)
    # Each estimated coefficient's position once the aliased ones are left out.
    their_position = np.cumsum(is_estimated) - 1
    terms = term_columns(design, members)
    # The terms that have some coefficient left. statsmodels is not told of the others.
    held = [
        place
        for place, term in enumerate(terms)
        if is_estimated[n_intercepts + term.positions].any()
    ]
    factors = []
    for place in held:
        term = terms[place]
        coefficients = n_intercepts + term.positions
        positions = their_position[coefficients[is_estimated[coefficients]]]
        containers = [held.index(other) for other in term.containers if other in held]
        factors.append(_Factor(term.name, positions, containers, recoder))
    theirs.formula = design.coding.formula(members)
    # The subclass adds only patsy's description, so the data can stay as it is.
    theirs.data.__class__ = _DataWithTerms
    theirs.data.factors = factors
    theirs.data.has_intercept = design.intercept
