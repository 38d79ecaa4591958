"""R's powers and products of columns far from zero, made again about an origin near the data."""

from typing import Any

import numpy as np
import pandas as pd

from gpusel.inputs.formula.syntax import walk
from gpusel.inputs.frames import Frame
from gpusel.inputs.hierarchy import read_label
from gpusel.inputs.options import Options
from gpusel.inputs.shift import Shift, find_origins
from gpusel.inputs.terms import Terms


def find_shift(
    x: np.ndarray, terms: Terms, variables: dict[str, Any], options: Options
) -> Shift | None:
    """Only a variable that is a numeric term by itself can move, since R sends no others."""
    items = terms.items[: len(variables["of_term"])]  # without the hidden constant
    if options.hierarchy and not any(term.parents for term in items):
        return None
    products = [tuple(map(read_label, term)) for term in variables["of_term"]]
    factors = set(map(read_label, variables["factors"]))
    movable = {
        name: x[:, term.columns[0]]
        for (name, *others), term in zip(products, items, strict=True)
        if isinstance(name, str) and not others and name not in factors and len(term.columns) == 1
    }
    nodes = {node for product in products for variable in product for node in walk(variable)}
    fixed = {node for node in nodes if isinstance(node, str) and node not in movable}
    origins = find_origins(products, Frame(pd.DataFrame(movable, copy=False)), fixed)
    if not origins:
        return None
    # As in R's `recoded`, a factor has contrasts where the term without it is a candidate.
    offered = {frozenset(), *map(frozenset, products)}
    recipes = [
        (
            product,
            tuple(v in factors and frozenset(product) - {v} in offered for v in product),
            len(term.columns),
        )
        for product, term in zip(products, items, strict=True)
    ]
    return Shift.of(origins, recipes, fixed, options.intercept, options.hierarchy)


def shifted(shift: Shift, x: np.ndarray, columns: list[int]) -> np.ndarray:
    """These columns of the design, which hold each one's divisors, about the shift's origins."""
    raw = {shift.places[column]: x[:, j] for j, column in enumerate(columns)}
    alone = {term.powers: values for (term, _), values in raw.items() if not term.rest}
    result = x.copy(order="F")
    for j, column in enumerate(columns):
        term, position = shift.places[column]
        if powers := {name: k for name, k in term.powers if name in shift.origins}:
            rest = term.with_powers(dict.fromkeys(powers, 0))
            result[:, j] = raw[rest, position] if rest.powers or rest.rest else 1.0
            for name, k in powers.items():
                result[:, j] *= (alone[((name, 1),)] - shift.origins[name]) ** k
    return result
