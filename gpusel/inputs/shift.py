"""Powers and products of columns that lie far from zero, such as map coordinates or years.

Near 4,000,000, rounding x³ to float64 already loses what it adds to x and x². Under the hierarchy
every model spans the same with x - x₀ for x, so the columns are made of that, and only the
coefficients are turned back.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import comb, log10, prod
from typing import NamedTuple

import numpy as np

from gpusel.errors import InputError
from gpusel.inputs.formula.algebra import Product
from gpusel.inputs.formula.bases import MOST_DEGREE
from gpusel.inputs.formula.syntax import Call, Literal, Node, bare, spell, walk
from gpusel.inputs.frames import Frame
from gpusel.inputs.hierarchy import powers_of
from gpusel.inputs.table import Table

# Up to this magnification of rounding errors, columns stay as they are.
_MOST_LOSS = 1e3
# Past this, a column that cannot be moved has hardly three digits of its own.
_FATAL_LOSS = 1e13
_SAMPLE_ROWS = 256


class Origin(NamedTuple):
    value: float
    distance: float
    """From zero, in units of the column's spread."""


def _powers(variable: Node, categorical: Container[Node]) -> dict[str, int]:
    """The powers in a variable that is nothing but a product of numeric columns."""
    if isinstance(variable, str):
        return {} if variable in categorical else {variable: 1}
    calls = [node for node in walk(variable) if isinstance(node, Call)]
    for call in calls:
        scaled = call.function == "*" and any(isinstance(bare(a), Literal) for a in call.args)
        if scaled or call.function not in ("I", "(", "*", "^"):
            return {}
    found = powers_of(variable)
    plain = {c: k for c, k in found.items() if isinstance(c, str) and c not in categorical}
    return plain if len(plain) == len(found) else {}


def _raw_degrees(variable: Node) -> dict[str, int]:
    """The degree of each column in poly(..., raw = TRUE)."""
    if not (isinstance(variable, Call) and variable.function == "poly"):
        return {}
    named = dict(variable.keywords)
    raw, degree = named.get("raw"), named.get("degree", variable.args[-1] if variable.args else "")
    if not (isinstance(raw, Literal) and raw.value and isinstance(degree, Literal)):
        return {}
    whole = int(degree.value) if isinstance(degree.value, int | float) else 0
    names = [name for name in variable.args if isinstance(name, str)]
    return dict.fromkeys(names, whole) if 1 < whole <= MOST_DEGREE else {}


def find_origins(
    terms: Sequence[Product], frame: Frame, categorical: Container[Node]
) -> dict[str, Origin]:
    """A typical value of each column whose products would lose digits."""
    degrees: dict[str, int] = {}
    for term in terms:
        if len(term) > 1 or not isinstance(term[0], str):
            parts = [_powers(v, categorical) or _raw_degrees(v) for v in term]
            degree = sum(k for part in parts for k in part.values())
            degrees |= {c: max(degree, degrees.get(c, 0)) for part in parts for c in part}
    degrees = {name: degree for name, degree in degrees.items() if name not in categorical}
    origins = {}
    for name, degree in degrees.items():
        values = np.sort(frame.numbers(name)[:: 1 + len(frame) // _SAMPLE_ROWS].astype(np.float64))
        values = values[np.isfinite(values)]
        if len(values) and values[0] < values[-1]:
            middle = values[len(values) // 2]
            distances = np.sort(abs(values[values != middle] - middle))
            distance = float(abs(middle) / distances[len(distances) // 2])
            if distance > _MOST_LOSS ** (1 / degree):
                origins[name] = Origin(float(middle), distance)
    return origins


class _Monomial(NamedTuple):
    """A term's columns: a product of powers, times the columns of the other variables."""

    powers: tuple[tuple[str, int], ...]
    rest: tuple[tuple[Node, bool], ...]

    def with_powers(self, changes: Mapping[str, int]) -> "_Monomial":
        powers = {**dict(self.powers), **changes}
        return _Monomial(tuple((c, k) for c, k in sorted(powers.items()) if k), self.rest)


_ONE = _Monomial((), ())


def _lower_powers(term: _Monomial, offered: Container[_Monomial]) -> dict[str, int]:
    """For each of a term's columns, how many terms differ from it only by a lower power of that."""
    return {
        name: sum(term.with_powers({name: j}) in offered for j in range(min(k, MOST_DEGREE)))
        for name, k in term.powers
    }


def _check_digits(term: Product, lower: dict[str, int], far: dict[str, Origin]) -> None:
    """Each lower power beside a term takes away all but 1 / distance of what that holds."""
    lost = {name: k * log10(far[name].distance) for name, k in lower.items() if name in far}
    if sum(lost.values()) > log10(_FATAL_LOSS):
        name = max(lost, key=lost.__getitem__)
        raise InputError(
            f"Column {name!r} lies so far from zero that rounding would wipe out what "
            f"{':'.join(map(spell, term))} adds to its lower powers. Subtract about "
            f"{far[name].value:.7g} from it. Or offer every lower power and product, with an "
            "intercept and the hierarchy, or use poly() without raw."
        )


@dataclass(frozen=True)
class Shift:
    origins: dict[str, float]
    variables: frozenset[Node]
    """Those that are computed from the shifted columns."""
    places: tuple[tuple[_Monomial, int], ...]
    """For each of the design's columns: its term, and its position in that."""

    @classmethod
    def of(
        cls,
        far: dict[str, Origin],
        recipes: Sequence[tuple[Product, tuple[bool, ...], int]],
        factors: Container[Node],
        intercept: bool,
        hierarchy: bool,
    ) -> "Shift | None":
        """It moves each column for which every power's term comes with that of the next lower.

        A term that is lost to rounding without a move, and cannot have one, is refused.
        """
        powers = {v: _powers(v, factors) for term, _, _ in recipes for v in term}
        places, monomials = [], {}
        for term, skips, width in recipes:
            rest = tuple((v, skip) for v, skip in zip(term, skips, strict=True) if not powers[v])
            total = {c: sum(powers[u].get(c, 0) for u in term) for v in term for c in powers[v]}
            monomials[term] = _Monomial((), rest).with_powers(total)
            places += [(monomials[term], j) for j in range(width)]
        offered = {*[_ONE] * intercept, *monomials.values()}
        gaps = {c for t in offered for c, k in t.powers if t.with_powers({c: k - 1}) not in offered}
        origins = {c: far[c].value for c in far if intercept and hierarchy and c not in gaps}
        unmoved = {c: far[c] for c in far if c not in origins}
        for term, monomial in monomials.items():
            _check_digits(term, _lower_powers(monomial, offered), unmoved)
            for variable in term:
                for name, degree in _raw_degrees(variable).items():
                    _check_digits(term, {name: degree}, far)
        variables = frozenset(v for v in powers if not origins.keys().isdisjoint(powers[v]))
        return cls(origins, variables, tuple(places)) if variables else None

    def apply(self, table: Table) -> Table:
        moved = {
            name: np.subtract(column, self.origins[name], dtype=np.float64)
            for name, column in table.columns.items()
            if name in self.origins and isinstance(column, np.ndarray)
        }
        return Table(table.columns | moved, table.positions, table.index)

    def restore(self, columns: Sequence[int], coefficients: np.ndarray) -> np.ndarray:
        """A model's coefficients (along the first axis, intercept first) in the caller's units.

        NaN marks an aliased column.
        """
        aliased = np.isnan(coefficients)
        restored = self._expansion(columns, -1.0) @ np.where(aliased, 0.0, coefficients)
        return np.where(aliased & (restored == 0), np.nan, restored)

    def raw_root(self, columns: Sequence[int], root: np.ndarray) -> np.ndarray:
        """A model's centred columns, or a root of them, as they would be without the shift."""
        return root @ self._expansion(columns, 1.0)[1:, 1:]

    def _expansion(self, columns: Sequence[int], sign: float) -> np.ndarray:
        """Each column of the model at x + sign · origin, as a sum of its columns at x."""
        places = [(_ONE, 0), *(self.places[column] for column in columns)]
        number = {place: i for i, place in enumerate(places)}
        matrix = np.zeros((len(places), len(places)))
        for i, (term, j) in enumerate(places):
            for lower, weight in self._binomial(term, sign):
                matrix[i if lower == term else number[lower, j], i] += weight
        return matrix

    def _binomial(self, term: _Monomial, sign: float) -> Iterator[tuple[_Monomial, float]]:
        moved = {name: k for name, k in term.powers if name in self.origins}
        for exponents in product(*(range(k + 1) for k in moved.values())):
            lower = dict(zip(moved, exponents, strict=True))
            weight = prod(
                comb(k, lower[name]) * np.float64(sign * self.origins[name]) ** (k - lower[name])
                for name, k in moved.items()
            )
            yield term.with_powers(lower), weight
