"""Powers and products that only rounding or underflow makes look aliased.

x³ can add nothing to 1, x and x² for two reasons. Either x has three values, and the term is
aliased; or its values lie so close together, in all the rows or in one level of a factor, that
float64 has lost the difference. To tell which, each base is scrambled: its values are spread over
(-1, 1), and equal ones stay equal. An aliased term then stays aliased, and a lost one does not.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpusel.backend import NUMPY, Backend
from gpusel.errors import listed
from gpusel.inputs.design.rows import Block
from gpusel.inputs.formula.hierarchy import find_parents
from gpusel.inputs.formula.powers import Powers, Ranges, base_values, is_orthogonal, rounded
from gpusel.inputs.formula.syntax import Call, Node, columns_of, spell
from gpusel.reduction.factor import Factor
from gpusel.rounding import EQUAL_BITS, LEAST_SHARE, LEAST_VALUE, RANK_TOLERANCE

# A column's distance from the span of others overstates the least singular value by less than this.
_MARGIN = 1e3
# Values that agree in this many bits are close: a power of theirs can be lost.
_CLOSE_BITS = 7


class _Family(NamedTuple):
    term: int
    divisors: list[int]
    """The columns of the terms that divide it."""
    own: list[int]


def lost_terms(
    powers: Powers,
    factor: Factor,
    map_reduce: Callable[..., Any],
    reduce_block: Callable[..., Factor],
) -> np.ndarray:
    """For a Factor, or each in a stack: a message if a term is lost, or else "".

    `map_reduce` is that of the Factor's rows. It is called only if some power looks aliased.
    """
    messages = np.full(factor.n.shape, "", dtype=object)
    if max(_degrees(powers)) < 2:
        return messages
    columns = _in_units_of_noise(host := factor.to_host())
    families = _suspects(powers, columns)
    added = _added_ranks(columns, families)
    short = [i for i, family in enumerate(families) if (added[i] < len(family.own)).any()]
    if not short:
        return messages

    families, added = [families[i] for i in short], [added[i] for i in short]
    used = sorted({column for family in families for column in family.divisors + family.own})
    bases = list(dict.fromkeys(b for column in used for b, _ in powers.places[column][0].powers))
    reduce = partial(reduce_block, intercept=factor.intercept, backend=NUMPY)
    *factors, ranges = map_reduce(
        partial(_scrambled, powers, used, bases, reduce, factor.backend), _merged
    )
    place = {column: j for j, column in enumerate(used)}
    moved = [_Family(t, *([place[c] for c in part] for part in parts)) for t, *parts in families]
    fine, coarse = (_added_ranks(_in_units_of_noise(each), moved) for each in factors)
    with np.errstate(all="ignore"):
        sizes = abs(host.x_mean) + host.x_length / np.sqrt(host.sum_weights)[..., None]
    tiny = (sizes > 0) & (sizes < LEAST_VALUE)
    for i, family in reversed(list(enumerate(families))):
        exponents = [dict(powers.places[column][0].powers) for column in family.own]
        own = [b for b, base in enumerate(bases) if any(base in each for each in exponents)]
        table = np.array([[each.get(bases[b], 0) for each in exponents] for b in own])
        with np.errstate(all="ignore"):
            digits = np.log10(ranges.largest[..., own]) @ table
        underflows = (np.isfinite(digits) & (digits < np.log10(LEAST_VALUE) + 10)).any(axis=-1)
        underflows |= tiny[..., family.own].any(axis=-1)
        # Several bases can obey an equation, as in a = 1 / b, even where their values are apart.
        lost = (added[i] < fine[i]) & ((len(own) == 1) | (coarse[i] <= added[i]))
        for at in map(tuple, np.argwhere(underflows | lost).tolist()):
            some = Ranges(ranges.low[at][own], ranges.high[at][own])
            named = [bases[b] for b in own]
            messages[at] = _message(powers, family.term, named, some, underflows[at])
    return messages


def _in_units_of_noise(factor: Factor) -> np.ndarray:
    """The centred columns, scaled so that what is shorter than 1 cannot be trusted."""
    with np.errstate(all="ignore"):
        size = np.sqrt(factor.sum_weights)[..., None]
        noise = np.maximum(LEAST_SHARE * abs(factor.x_mean), LEAST_VALUE) * size
        noise = np.maximum(noise, 10 * RANK_TOLERANCE * factor.x_length)
        columns = factor.root / noise[..., None, :]
    return np.where(np.isfinite(columns), columns, 0.0)


def _degrees(powers: Powers) -> list[int]:
    return [m.degree + any(is_orthogonal(base) for base, _ in m.powers) for m, _ in powers.places]


def _suspects(powers: Powers, columns: np.ndarray) -> list[_Family]:
    """The terms of degree 2 or more that add little to all columns of lower degree, by one QR."""
    monomials = [monomial for monomial, _ in powers.places]
    if not columns.size:
        return []
    order = np.argsort([m.degree + len(m.rest) for m in monomials], kind="stable")
    left = abs(np.linalg.qr(columns[..., order], mode="raw")[0].diagonal(0, -2, -1))
    doubtful = np.array(_degrees(powers)) > 1
    doubtful[order[: left.shape[-1]]] &= (left < _MARGIN).reshape(-1, left.shape[-1]).any(axis=0)
    if not doubtful.any():
        return []
    terms = powers.terms
    parents = find_parents(tuple(term.variables for term in terms), powers.factors, hierarchy=True)
    return [
        _Family(t, [column for p in parents[t] for column in terms[p].columns], list(term.columns))
        for t, term in enumerate(terms)
        if doubtful[list(term.columns)].any()
    ]


def _added_ranks(columns: np.ndarray, families: Sequence[_Family]) -> list[np.ndarray]:
    """What each term adds to the rank of its divisors."""

    def ranks(index: np.ndarray) -> np.ndarray:
        matrices = np.moveaxis(columns[..., index], -2, 0)
        if not matrices.size:
            return np.zeros(matrices.shape[:-2], dtype=int)
        return (np.linalg.svd(matrices, compute_uv=False) > 1).sum(axis=-1)

    alike: dict[tuple[int, int], list[int]] = {}  # terms of one shape are done together
    for i, family in enumerate(families):
        alike.setdefault((len(family.divisors), len(family.own)), []).append(i)
    added: dict[int, np.ndarray] = {}
    for (before, _), some in alike.items():
        index = np.array([families[i].divisors + families[i].own for i in some])
        added.update(zip(some, ranks(index) - ranks(index[:, :before]), strict=True))
    return [added[i] for i in range(len(families))]


def _scrambled(
    powers: Powers,
    used: list[int],
    bases: list[Node],
    reduce: Callable[[Block], Factor],
    backend: Backend,
    block: Block,
) -> tuple[Any, ...]:
    """The Factors of some scrambled columns, with equal and with close values alike; and Ranges."""
    x = backend.to_host(block.x)
    weights = None if block.weights is None else backend.to_host(block.weights)
    values, factors = base_values(x, powers.places, bases, powers.factors), []
    for bits in (EQUAL_BITS, _CLOSE_BITS):
        columns = x[..., used]
        with np.errstate(all="ignore"):
            ratios = {
                b: np.where(abs(v) > 0, _scramble(v, bits) / abs(v), 1) for b, v in values.items()
            }
            for j, column in enumerate(used):
                for base, k in powers.places[column][0].powers:
                    columns[..., j] *= ratios[base] ** k
            columns = np.where(np.isfinite(columns), columns, 0.0)
            factors.append(reduce(Block(columns, np.zeros((*x.shape[:-1], 1)), weights)))
    return *factors, Ranges.of(values.values(), weights)


def _scramble(values: np.ndarray, bits: int) -> np.ndarray:
    fraction, exponent = np.frexp(rounded(abs(values), bits))
    return np.cos(1e6 * np.cos(fraction * 2.0**EQUAL_BITS + exponent))


def _merged(left: tuple[Any, ...], right: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(first.merge(second) for first, second in zip(left, right, strict=True))


def _message(powers: Powers, term: int, bases: list[Node], ranges: Ranges, underflows: bool) -> str:
    variables = powers.terms[term].variables
    name, largest = ":".join(map(spell, variables)), ranges.largest
    distance = np.nan_to_num(ranges.distance)
    worst = int(largest.argmin() if underflows else distance.argmax())
    base = bases[worst]
    if isinstance(base, Call) and base.function == "[":
        base = columns_of(base)[0] if is_orthogonal(base) else base.args[1]
    subject = f"Column {base!r}" if isinstance(base, str) else spell(base)
    if underflows:
        advice = f": divide it by about {largest[worst]:.0e}" if largest[worst] > 0 else ""
        return f"{subject} is so small that {name} underflows in float64. Change its units{advice}."
    loss = f"that rounding would wipe out what {name} adds to its lower powers"
    if distance[worst] > 4:
        advice = f"Subtract about {ranges.middle[worst]:.7g} from it, or use poly() without raw"
        return f"{subject} lies so far from zero {loss}. {advice}."
    if factors := [spell(variable) for variable in variables if variable in powers.factors]:
        return (
            f"{subject} varies so little within a level of {listed(factors)} {loss}. Subtract from "
            "it its mean within each level."
        )
    return (
        f"{subject} has values so close together {loss}. Subtract from each cluster of values its "
        "mean, and add a factor for the clusters; or lower the degree."
    )
