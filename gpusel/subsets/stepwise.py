"""Forward selection and backward elimination.

Each step gives the model on the path and then its runners-up, all valid and scored. Their paths are
results, so they use orthogonal updates, in array code.
"""

from collections.abc import Iterator

import numpy as np

from gpusel.errors import InputError
from gpusel.rounding import tie_width
from gpusel.least_squares.local.spans import Growing, Shrinking, Watch, one_model, unwatched
from gpusel.least_squares.wide.local import WideGrowing, growing
from gpusel.subsets.models import Models
from gpusel.least_squares.problem import Problem
from gpusel.least_squares.scoring import score_models
from gpusel.subsets.vetoes import vif_cost
from gpusel.least_squares.wide.problem import WideProblem

_TRIES = 16  # small models that are put to the vetoes at once


def forward(
    problem: Problem, largest: int, nbest: int = 1, watch: Watch = unwatched
) -> Iterator[Models]:
    """Each step adds the term that gains most for its columns, until the size is `largest`."""
    fit = growing(problem, largest, watch)
    members, grown = np.zeros_like(problem.forced), problem.forced
    others: list[np.ndarray] = []
    vetoed = np.zeros_like(members)  # a term that fails with a model fails with all that hold it
    while True:
        # Only a new dependency can make a term redundant.
        if not fit.add(grown & ~members) and grown is not problem.forced:
            grown = Shrinking(problem, grown, watch).members
            vetoed[:] = False
        members = grown
        yield one_model(members, fit.size, fit.rss)
        yield from _scored(problem, others, watch)
        if fit.size >= min(largest, problem.full_size):
            return
        terms, gains = _additions(problem, members, fit)
        order = _best_first(terms, gains, only_one=nbest == 1 and problem.vetoes is None)
        best = _first_additions(problem, members, order[~vetoed[order]], nbest, vetoed, watch)
        if not best:
            return
        grown, *others = best


def _best_first(terms: np.ndarray, gains: np.ndarray, only_one: bool) -> np.ndarray:
    """The terms by their gains. Those that tie keep their order, whatever the rounding."""
    if only_one and len(terms):
        most = float(gains[gains.argmax()])
        return terms[(gains >= most - tie_width(abs(most))).argmax(), None]
    order = np.argsort(-gains)
    falls = np.diff(gains[order], prepend=np.inf) < -tie_width(abs(gains[order]))
    return terms[order[np.lexsort((order, falls.cumsum()))]]


def _first_additions(
    problem: Problem,
    members: np.ndarray,
    order: np.ndarray,
    nbest: int,
    vetoed: np.ndarray,
    watch: Watch,
) -> list[np.ndarray]:
    """The model `members` with each of the first `nbest` terms of `order` that pass the vetoes.

    The terms that fail are marked in the mask `vetoed`.
    """
    tries = nbest
    if problem.vetoes is not None:
        tries = max(_TRIES // vif_cost(problem.vetoes, int(problem.widths @ members)), 1)
    best: list[np.ndarray] = []
    for start in range(0, len(order), tries):
        if start:
            watch()
        chosen = order[start : start + tries]
        grown = problem.completed(members | (chosen[:, None] == np.arange(len(members))))
        passed = problem.passes(grown)
        vetoed[chosen[~passed]] = True
        best.extend(grown[passed])
        if len(best) >= nbest:
            break
    return best[:nbest]


def _additions(
    problem: Problem, members: np.ndarray, fit: Growing | WideGrowing
) -> tuple[np.ndarray, np.ndarray]:
    """The terms that add to the rank and whose ancestors are held or spanned; and their gains."""
    met, constant = members | fit.spanned(), problem.terms.constant
    free, (child, ancestor) = ~met, problem.lineage.T
    free[child[~met[ancestor] & (ancestor != constant)]] = False
    gains = np.full(len(members), -1.0)
    if constant is not None and not met[constant]:
        # The hidden constant enters with a child, even one that has nothing of its own to add.
        free[constant], children = False, child[ancestor == constant]
        gains[children[met[children]]] = 0.0
    gains[free] = fit.gains(free.nonzero()[0])
    (terms,) = (gains >= 0).nonzero()
    return terms, gains[terms]


def backward(problem: Problem, nbest: int = 1, watch: Watch = unwatched) -> Iterator[Models]:
    """Each step drops the term that costs least for its columns. Aliased terms go first.

    Until the model passes the vetoes, only the terms that break them may leave.
    """
    sample = problem.sample
    if not problem.k and sample.p > problem.full_size == sample.n - sample.intercept:
        raise InputError(
            f"Backward elimination starts from all {sample.p:,} columns, and with {sample.n:,} "
            "rows many sets of them fit exactly. Use method='forward' or the exact search."
        )
    members = np.ones(len(problem.terms), dtype=bool)
    members[list(problem.aliased)] = problem.may_be_spanned[list(problem.aliased)]
    return backward_from(problem, problem.completed(members[None])[0], nbest, watch)


def backward_from(problem: Problem, held: np.ndarray, nbest: int, watch: Watch) -> Iterator[Models]:
    fit, others = Shrinking(problem, held, watch), list[np.ndarray]()
    while True:
        if problem.passes(fit.members[None]):
            yield fit.model()
        yield from _scored(problem, list(_passing(problem, others, watch)), watch)
        if not len(terms := _first_to_leave(problem, fit)):
            return
        # Of terms that tie the last leaves, as a tie goes to the model whose terms come first.
        first, *next_best = _best_first(terms[::-1], -fit.costs(terms)[::-1], nbest == 1)[:nbest]
        others = [fit.without(term) for term in next_best]
        fit.drop(first)


def _passing(problem: Problem, sets: list[np.ndarray], watch: Watch) -> Iterator[np.ndarray]:
    for members in sets:
        watch()
        if problem.passes(members[None]):
            yield members


def _first_to_leave(problem: Problem, fit: Shrinking) -> np.ndarray:
    terms = fit.may_leave()
    if problem.vetoes is None:
        return terms
    offenders = problem.vetoes.offenders(fit.members[None])[0] & ~problem.forced
    child, ancestor = problem.lineage.T
    offenders[child[offenders[ancestor]]] = True
    return terms[offenders[terms]] if offenders[terms].any() else terms


def _is_small_and_regular(problem: Problem) -> bool:
    return problem.matrix.size < 1 << 14 and not (problem.dependent or problem.spanning)


def _scored(problem: Problem, sets: list[np.ndarray], watch: Watch) -> Iterator[Models]:
    if sets and (isinstance(problem, WideProblem) or _is_small_and_regular(problem)):
        models, valid = score_models(problem, np.array(sets))  # small ones are faster together
        yield models.take(valid)
    else:
        yield from (Shrinking(problem, members, watch).model() for members in sets)
