"""Forward selection and backward elimination.

Each step gives the model on the path and then its runners-up, all valid and scored.
"""

from collections.abc import Iterator

import numpy as np

from gpusel.advice import keyword
from gpusel.errors import InputError
from gpusel.pieces import slices
from gpusel.subsets.engine import Engine
from gpusel.subsets.goal import Watch, unwatched
from gpusel.subsets.models import Models
from gpusel.subsets.moving import Growing
from gpusel.subsets.problem import Problem
from gpusel.subsets.scale import Scale
from gpusel.subsets.vetoes import vif_cost

_TRIES = 16  # small models that are put to the vetoes at once


def forward(
    engine: Engine, largest: int, nbest: int = 1, watch: Watch = unwatched
) -> Iterator[Models]:
    """Forward selection. Each step adds the term that gains most for each of its columns.

    It yields each model on the path, and then up to `nbest` - 1 runners-up of that step, until the
    size is `largest`.
    """
    problem = engine.problem
    fit = engine.growing(largest, watch)
    members = np.zeros_like(problem.forced)
    # `members` is the current model, and `grown` the next one. The first has only the forced terms.
    grown = problem.forced
    runners_up: list[np.ndarray] = []
    vetoed = np.zeros_like(members)  # a term that fails with a model fails with all that hold it
    while True:
        # Regular means that every new column has added to the rank.
        is_regular = fit.add(grown & ~members)
        # Only a new dependency can make a term redundant.
        if not is_regular and grown is not problem.forced:
            # Take out the redundant terms. A term that was vetoed beside them may now pass.
            grown = engine.shrinking(grown, watch).members
            vetoed[:] = False
        members = grown
        loss = fit.loss
        yield Models.one(members, fit.size, loss if loss > problem.scale.exact_share else 0.0)
        if runners_up:
            yield from engine.runners_up(runners_up, watch)
        if fit.size >= min(largest, problem.full_size):
            return
        terms, gains = _additions(problem, members, fit)
        only_one = nbest == 1 and problem.vetoes is None
        order = _best_first(problem.scale, terms, gains, only_one)
        best = _first_additions(problem, members, order[~vetoed[order]], nbest, vetoed, watch)
        if not best:
            return
        grown, *runners_up = best


def _best_first(scale: Scale, terms: np.ndarray, gains: np.ndarray, only_one: bool) -> np.ndarray:
    """The terms in the order of falling gain or, with `only_one`, just the first of them.

    `gains` has an entry for each of the `terms`. Those that tie, by the scale's `tie_width`, keep
    their given order, so that rounding cannot change a path.
    """
    if only_one and len(terms):
        most = float(gains[gains.argmax()])
        ties_with_best = gains >= most - scale.tie_width(abs(most))
        # The argmax of a mask is its first True, and None keeps the result an array of one term.
        return terms[ties_with_best.argmax(), None]
    order = np.argsort(-gains)
    falling = gains[order]
    # A new group of ties starts wherever the gain falls by more than a tie's width.
    is_clearly_less = np.diff(falling, prepend=np.inf) < -scale.tie_width(abs(falling))
    tie_group = is_clearly_less.cumsum()
    # Sort by group, and within a group by the place at which each term was given.
    return terms[order[np.lexsort((order, tie_group))]]


def _first_additions(
    problem: Problem,
    members: np.ndarray,
    order: np.ndarray,
    nbest: int,
    vetoed: np.ndarray,
    watch: Watch,
) -> list[np.ndarray]:
    """Up to `nbest` larger models, each of which is `members` with one more term.

    The terms are tried as they come in `order`, and the first that pass the vetoes are taken. Those
    that fail are marked in the mask `vetoed`, so that later steps can skip them.
    """
    tries = nbest
    if problem.vetoes is not None:
        # The costlier a model's VIFs are, the fewer models are tested at once.
        tries = max(_TRIES // vif_cost(problem.vetoes, int(problem.widths @ members)), 1)
    best: list[np.ndarray] = []
    for some in slices(len(order), tries):
        # The clock is looked at between rounds, but not before the first.
        if some.start:
            watch()
        chosen = order[some]
        one_term_each = chosen[:, None] == np.arange(len(members))
        grown = problem.completed(members | one_term_each)
        passed = problem.passes(grown)
        vetoed[chosen[~passed]] = True
        best.extend(grown[passed])
        if len(best) >= nbest:
            break
    return best[:nbest]


def _additions(
    problem: Problem, members: np.ndarray, fit: Growing
) -> tuple[np.ndarray, np.ndarray]:
    """The terms that may enter the model `members` next, and the gain of each.

    A term may enter if it adds to the rank, and all its ancestors are held or spanned.
    """
    constant = problem.terms.constant
    child, ancestor = problem.lineage.T
    # A term is met if the model holds or spans it, and then its children may enter.
    met = members | fit.spanned()
    free = ~met
    # No child waits for the hidden constant, since it brings that along.
    lacks_ancestor = ~met[ancestor] & (ancestor != constant)
    free[child[lacks_ancestor]] = False
    gains = np.full(len(members), -1.0)  # which stays for the terms that may not enter
    if constant is not None and not met[constant]:
        # The hidden constant enters with a child, even one that has nothing of its own to add.
        free[constant] = False
        children = child[ancestor == constant]
        gains[children[met[children]]] = 0.0
    gains[free] = fit.gains(free.nonzero()[0])
    (terms,) = (gains >= 0).nonzero()
    return terms, gains[terms]


def backward(engine: Engine, nbest: int = 1, watch: Watch = unwatched) -> Iterator[Models]:
    """Backward elimination from the model of all terms, less the aliased ones that may go.

    Each step drops the term that costs least for each of its columns. It yields each model on the
    path, and then up to `nbest` - 1 runners-up. Until the model passes the vetoes, only the terms
    that break them may leave.
    """
    problem = engine.problem
    scale = problem.scale
    if scale.fits_any_response and scale.needs_max_size(problem.full_size):
        raise InputError(
            f"Backward elimination starts from all {scale.p:,} columns, and with {scale.n:,} "
            "rows many sets of them fit exactly. Use "
            + keyword("method", "forward")
            + " or the exact search."
        )
    members = np.ones(len(problem.terms), dtype=bool)
    # An aliased term stays only if the rules may need it, as a parent or an included term.
    members[list(problem.aliased)] = problem.may_be_spanned[list(problem.aliased)]
    return backward_from(engine, problem.completed(members[None])[0], nbest, watch)


def backward_from(engine: Engine, held: np.ndarray, nbest: int, watch: Watch) -> Iterator[Models]:
    """Backward elimination from the model whose terms are in the mask `held`.

    It yields each model on the path that passes the vetoes, and then up to `nbest` - 1 runners-up
    of that step, until no term may leave. Each step drops the term whose removal raises the loss
    least for each unit of rank. It serves `backward`, and trims the winner of a stopped search.
    """
    problem = engine.problem
    fit = engine.shrinking(held, watch)
    runners_up: list[np.ndarray] = []
    while True:
        if problem.passes(fit.members[None]):
            yield fit.model()
        # These are the runners-up of the step that led to this model. The first model has none.
        runners_up = list(_passing(problem, runners_up, watch))
        if runners_up:
            yield from engine.runners_up(runners_up, watch)
        # These are all the terms that may leave or, if a veto is broken, those to blame for it.
        terms = _first_to_leave(problem, fit.members)
        if not len(terms):
            return
        # The term that costs least leaves. `_best_first` puts the greatest gain first, so it is
        # given the negated costs.
        gains = -fit.costs(terms)
        # In a tie it takes the term that it was given first. They are reversed so that the later
        # term leaves, because a tie between models goes to the one that keeps the earlier terms.
        order = _best_first(problem.scale, terms[::-1], gains[::-1], only_one=nbest == 1)
        # Dropping the cheapest term gives the next model, and each of the next cheapest a
        # runner-up.
        runners_up = [problem.without(fit.members, term) for term in order[1:nbest]]
        fit.drop(order[0])


def _passing(problem: Problem, sets: list[np.ndarray], watch: Watch) -> Iterator[np.ndarray]:
    """Those of these masks of terms that pass the vetoes."""
    for members in sets:
        watch()
        if problem.passes(members[None]):
            yield members


def _first_to_leave(problem: Problem, members: np.ndarray) -> np.ndarray:
    """The terms that may leave a model. If it breaks a veto, only those that are to blame."""
    terms = problem.may_leave(members)
    if problem.vetoes is None:
        return terms
    offenders = problem.vetoes.offenders(members[None])[0] & ~problem.forced
    child, ancestor = problem.lineage.T
    offenders[child[offenders[ancestor]]] = True  # an offender can leave only after its children
    # If none of the offenders can leave, any term may, so that the path goes on.
    to_blame = terms[offenders[terms]]
    return to_blame if len(to_blame) else terms
