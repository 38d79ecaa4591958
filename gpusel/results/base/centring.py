"""A model's coefficients about an origin within the data, where its terms do not cancel."""

import math
import re
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np

from gpusel.docstrings import documented
from gpusel.errors import InputError, listed
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.shift import Shift
from gpusel.inputs.formula.powers import Monomial, Place, base_name, free_bases
from gpusel.inputs.formula.syntax import Node, columns_of
from gpusel.reduction.factor import Factor
from gpusel.results.base.model import FittedModel
from gpusel.results.text import wording

# The raw terms cancel if they are so many times as large as the response's standard deviation.
# A printed coefficient may have only four digits, whose rounding then hides the whole response.
_LEAST_CANCELLING = 2000.0
# Nobody copies more coefficients than this from a printout.
_MOST_PRINTED = 1000
_DEPEND_ON_ORIGINS = ("_estimates", "_shift", "_adjusted_by_level")


@dataclass(frozen=True)
class Centring:
    """The variables of one model that can take another origin."""

    design: Design
    factor: Factor
    """On the host."""
    columns: np.ndarray
    """The model's, among the design's."""
    response: int = 0
    refusal: str = ""
    """Why this model has no centred form, if it has none."""

    def checked(self, given: Mapping[str, float]) -> dict[str, float]:
        """Each variable's origin, for `centred`: the one in `given`, or else a round number.

        Origins of 0 are left out, since they move nothing. It raises if the model has no centred
        form, or if `given` names a variable that cannot move.
        """
        if self.refusal:
            raise InputError(self.refusal)
        if not self.design.intercept:
            raise InputError("centred needs an intercept, which takes up the change of origin.")
        if not isinstance(given, Mapping):
            raise InputError("origins must be a dict of numbers, by the variables' names.")
        origins = {name: self._round_origin(base) for name, base in self._bases.items()}
        for name, origin in given.items():
            if name not in origins:
                raise InputError(
                    f"{name!r} cannot take another origin. A variable can if the model has each of "
                    f"its lower powers, which here holds for: {listed(origins) or 'none'}."
                )
            if not isinstance(origin, Real) or not math.isfinite(origin):
                raise InputError(f"The origin of {name!r} must be a number, not {origin!r}.")
            origins[name] = float(origin)
        return {name: origin for name, origin in origins.items() if origin != 0}

    def shift_from(self, origins: Mapping[str, float]) -> Shift:
        """The Shift from the variables less these origins to the search's columns.

        The search may have taken other origins off the variables, so this is the difference.
        """
        moves = dict(self._searched_about)
        for name, origin in origins.items():
            base = self._bases[name]
            moves[base] = moves.get(base, 0.0) - origin
        return Shift(moves, self._places)

    def cancels(self, coefficients: np.ndarray) -> bool:
        """Whether the raw coefficients, intercept first, would mislead if they were rounded.

        They would if the terms, at the columns' means, are far larger than the response's standard
        deviation. It is False if no variable could take another origin, since the printout then has
        nothing better to show.
        """
        if self.refusal or not self.design.intercept or len(coefficients) > _MOST_PRINTED:
            return False
        means = self.factor.x_mean[self.columns]
        if self.design.shift is not None:
            means = self.design.shift.raw_means(self.columns.tolist(), means)
        with np.errstate(over="ignore"):
            magnitude = abs(np.nan_to_num(coefficients[1:])) @ abs(means)
        spread = self.factor.y_length[self.response] / np.sqrt(self.factor.sum_weights)
        # `checked({})` has the default origins, and is empty if no variable would move.
        return bool(magnitude > _LEAST_CANCELLING * spread and self.checked({}))

    def unmoved_columns(self, origins: Mapping[str, float]) -> list[str]:
        """The names of the columns that keep a moved variable's raw values, as log(x) does."""
        moved = {self._bases[name] for name in origins}
        # Without powers, a part is known only by its name, so the variables are sought in that.
        any_variable = "|".join(map(re.escape, origins))
        # A whole name: not a part of a longer one, and not that of a function that is called.
        mention = re.compile(rf"(?<![\w.])({any_variable})(?![\w.(])")
        names = []
        for column, (monomial, _) in self._places.items():
            # A column is a product of `powers` of variables and of the `rest`, such as a factor's
            # level.
            parts = [part for part, _ in (*monomial.powers, *monomial.rest) if part not in moved]
            if any(mention.search(read) for part in parts for read in columns_of(part)):
                names.append(self.design.terms.column_names[column])
        return names

    @property
    def _searched_about(self) -> Mapping[Node, float]:
        """The origin that the search took off each variable that lies far from zero."""
        return {} if self.design.shift is None else self.design.shift.origins

    @cached_property
    def _places(self) -> dict[int, Place]:
        """Which power of which variables each of the model's columns is."""
        design = self.design
        known = design.powers or design.shift
        if known is not None:
            return {column: known.places[column] for column in self.columns.tolist()}
        # Without powers, a column is a variable unless it is a level or a part of a basis.
        names = design.terms.column_names
        variables = {name for term in design.terms.items for name in term.names}
        places = {}
        for column in self.columns.tolist():
            name = names[column]
            # A variable is its own first power, and any other column has only a `rest`. The 0 is
            # the column's position among those of its monomial.
            if name in variables:
                places[column] = Monomial(((name, 1),), ()), 0
            else:
                places[column] = Monomial((), ((name, False),)), 0
        return places

    @cached_property
    def _bases(self) -> dict[str, Node]:
        """The variables that can take another origin, by name and in the order of the columns."""
        monomials = [monomial for monomial, _ in self._places.values()]
        terms = () if self.design.powers is None else self.design.powers.terms
        # A base is free to move if the model has each of its lower powers.
        free = free_bases(terms, monomials)
        bases = [base for monomial in monomials for base, _ in monomial.powers if base in free]
        return {base_name(base): base for base in bases}

    def _round_origin(self, base: Node) -> float:
        """A variable's default origin: the roundest number within one deviation of its mean."""
        searched_about = self._searched_about.get(base, 0.0)
        for column, (monomial, _) in self._places.items():
            # The column that is this variable itself: its first power, times nothing else.
            if monomial == Monomial(((base, 1),), ()):
                mean = searched_about + self.factor.x_mean[column]
                deviation = self.factor.x_length[column] / np.sqrt(self.factor.sum_weights)
                return _roundest(float(mean), float(deviation))
        return float(searched_about)  # only its products are columns


@documented
@dataclass(frozen=True, repr=False, eq=False)
class Centrable(FittedModel):
    """A model whose coefficients can be given about another origin."""

    origins: dict[str, float] | None = field(default=None, kw_only=True)
    """After `centred`, what is taken off each variable in the coefficients' terms."""

    @property
    @abstractmethod
    def _centring(self) -> Centring:
        """What knows which of this model's variables can take another origin."""

    def centred(self, origins: Mapping[str, float] | None = None) -> Self:
        """The same model, with its coefficients about a round origin within the data.

        Far from zero, as with map coordinates or years, the terms of a polynomial nearly cancel.
        Its raw coefficients are then of use only with all their digits, and these need few.

        Parameters
        ----------
        origins
            Those of some variables, by name. Any other gets the roundest number that lies within
            a standard deviation of its mean.

        Returns
        -------
        Self
            Its `origins` say what is taken off each variable. Its `coef`, `table`, `vcov` and
            `confint` are about those, and it predicts from the variables as they are.

        >>> fit.centred({"wt": 3}).origins
        {'cyl': 6.0, 'wt': 3.0}
        """
        return self._with(origins=self._centring.checked(origins or {}))

    def _with(self, **changes: Any) -> Self:
        """The same fit with some fields changed, which must leave its maximum as it is."""
        changed = replace(self, **changes)
        # What this model has computed so far may have been costly, or may need rows that are gone.
        for name, value in vars(self).items():
            if name not in vars(changed) and name not in _DEPEND_ON_ORIGINS:
                object.__setattr__(changed, name, value)  # the class is frozen
        return changed

    @property
    def printed(self) -> Self:
        """What the printout shows: this model or, if its raw terms cancel, `centred()`."""
        if self.origins is None and self._centring.cancels(self.coef.to_numpy()):
            return self.centred()
        return self

    @property
    def origin_note(self) -> str:
        """The sentence that names the origin of the printed coefficients, if it is not zero."""
        printed = self.printed
        if not printed.origins:
            return ""
        unmoved = self._centring.unmoved_columns(printed.origins)
        return wording.origin_note(printed.origins, unmoved, asked=printed is self)

    def _remarks_beside_others(self) -> list[str]:
        about_origins = [self.origin_note] if self.origins else []
        return [*super()._remarks_beside_others(), *about_origins]


def _roundest(middle: float, reach: float) -> float:
    """The number with the fewest digits within `reach` of `middle`."""
    if abs(middle) <= reach or reach == 0:
        return 0.0
    # Start with one significant digit, and add more until the number is near enough.
    decimals = -math.floor(math.log10(abs(middle)))
    while abs(round(middle, decimals) - middle) > reach:
        decimals += 1
    return round(middle, decimals)
