"""Forward selection, backward elimination and swaps: quick, and without any guarantee."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpusel.errors import InputError
from gpusel.reduction.least_squares import orthogonalise
from gpusel.rounding import LEAST_GAIN, RANK_TOLERANCE
from gpusel.search.problem import Problem
from gpusel.search.scoring import last_redundant, rank_and_rss


def _columns(problem: Problem, members: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.repeat(members, problem.widths))


def _basis(columns: np.ndarray) -> np.ndarray:
    left, adds = orthogonalise(columns)
    return left[:, adds] / np.linalg.norm(left[:, adds], axis=0)


def _without_redundant(problem: Problem, members: np.ndarray) -> np.ndarray:
    """The valid model with the same span, from which the last redundant terms have gone."""
    if not (problem.dependent or problem.spanning):
        return members
    size = rank_and_rss(problem.matrix, problem.widths, members[None])[0]
    while size[0] < members @ problem.widths or not problem.widths[members].all():
        if (term := last_redundant(problem, problem.matrix, members[None], size)[0]) < 0:
            break
        members = _toggled(problem, members, term)
    return members


def _may_enter(problem: Problem, members: np.ndarray, spanned: Any = False) -> np.ndarray:
    """The terms whose ancestors are all held or spanned. The hidden constant enters with them."""
    child, ancestor = problem.lineage.T
    free, met = ~members & (problem.widths > 0), members | spanned
    free[child[~met[ancestor] & (ancestor != problem.terms.constant)]] = False
    if problem.terms.constant is not None:
        free[problem.terms.constant] = False
    return free


def _may_leave(problem: Problem, members: np.ndarray) -> np.ndarray:
    child, ancestor = problem.lineage.T
    free = members & ~problem.forced
    free[ancestor[members[child]]] = False
    return free


def _toggled(problem: Problem, members: np.ndarray, *terms: int) -> np.ndarray:
    changed = members.copy()
    changed[list(terms)] ^= True
    return problem.completed(changed[None])[0]


def _changed(problem: Problem, members: np.ndarray, term: int) -> np.ndarray:
    """The valid model that results from adding or removing a term."""
    changed = _toggled(problem, members, term)
    plain = not problem.dependent or (problem.widths.max() == 1 == (changed != members).sum())
    return changed if plain and not problem.spanning else _without_redundant(problem, changed)


def forward(problem: Problem, largest: int, nbest: int = 1) -> Iterator[np.ndarray]:
    """The members of the models on the forward path, each followed by its runners-up."""
    members, left = np.zeros(len(problem.terms), dtype=bool), problem.matrix.copy()
    chosen, size = problem.forced, 0
    yield chosen
    while True:
        basis = _basis(left[:, _columns(problem, chosen & ~members)])
        left -= basis @ (basis.T @ left)
        members, size = chosen, size + basis.shape[1]
        gains = _gains_per_column(problem, members, left)
        order = np.argsort(-gains, kind="stable")[: min(nbest, int((gains >= 0).sum()))]
        if size >= largest or not len(order):
            return
        grown = [_changed(problem, members, term) for term in order]
        yield from grown
        chosen = grown[0]


def _gains_per_column(problem: Problem, members: np.ndarray, left: np.ndarray) -> np.ndarray:
    """By term; -1 for one that cannot enter."""
    gains, residual = np.full(len(members), -1.0), left[:, -1]
    lengths = np.einsum("ij,ij->j", left, left)
    spanned = problem.widths == 0
    if problem.dependent:
        unspanned = np.concatenate([[0], np.cumsum(lengths > RANK_TOLERANCE**2)])[problem.starts]
        spanned = unspanned[1:] == unspanned[:-1]
    free = _may_enter(problem, members, spanned)
    constant = problem.terms.constant
    if constant is not None and not members[constant] and not spanned[constant]:
        # A child that has nothing of its own to add still brings the constant.
        child, ancestor = problem.lineage.T
        gains[np.intersect1d(child[ancestor == constant], np.flatnonzero(spanned))] = 0.0
    single = np.flatnonzero(free & (problem.widths == 1))
    squares = lengths[problem.starts[single]]
    cross = (residual @ left)[problem.starts[single]]
    adds = squares > RANK_TOLERANCE**2
    gains[single[adds]] = cross[adds] ** 2 / squares[adds]
    for term in np.flatnonzero(free & (problem.widths > 1)):
        basis = _basis(left[:, problem.starts[term] : problem.starts[term + 1]])
        if basis.size:
            gains[term] = ((residual @ basis) ** 2).mean()
    return gains


def _fit(problem: Problem, members: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Q and the inverse of R for a model's columns, or None if they are dependent."""
    q, r = np.linalg.qr(problem.matrix[:, _columns(problem, members)])
    if r.shape[0] < r.shape[1] or not (np.abs(r.diagonal()) > RANK_TOLERANCE).all():
        return None
    return q, np.linalg.inv(r)


def backward(problem: Problem, nbest: int = 1) -> Iterator[np.ndarray]:
    """The members of the models on the backward path, each followed by its runners-up."""
    sample = problem.sample
    if not problem.k and sample.p > problem.full_size == sample.n - sample.intercept:
        raise InputError(
            "Backward elimination starts from all the terms, and their columns are linearly "
            "dependent. Use method='forward' or the exact search."
        )
    members = np.ones(len(problem.terms), dtype=bool)
    members[list(problem.aliased)] = problem.may_be_spanned[list(problem.aliased)]
    members = _without_redundant(problem, problem.completed(members[None])[0])
    yield members
    while len(terms := np.flatnonzero(_may_leave(problem, members))):
        order = terms[np.argsort(_costs_per_column(problem, members, terms), kind="stable")[:nbest]]
        shrunk = [_changed(problem, members, term) for term in order]
        yield from shrunk
        members = shrunk[0]


def _costs_per_column(problem: Problem, members: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """By how much the RSS rises without each of these terms, over the rank that is lost."""
    if (fitted := _fit(problem, members)) is None or not problem.widths[terms].all():
        models = np.array([members, *(_toggled(problem, members, term) for term in terms)])
        rank, rss = rank_and_rss(problem.matrix, problem.widths, models)
        return (rss[1:] - rss[0]) / np.maximum(rank[0] - rank[1:], 1)
    q, inverse = fitted
    projection = problem.matrix[:, -1] @ q
    owner = np.repeat(np.flatnonzero(members), problem.widths[members])
    # The rows of the inverse span what only their columns explain.
    rows = inverse[np.searchsorted(owner, terms)]
    costs = (rows @ projection) ** 2 / (rows * rows).sum(axis=1)
    for place in np.flatnonzero(problem.widths[terms] > 1):
        basis = np.linalg.qr(inverse[owner == terms[place]].T)[0]
        costs[place] = ((projection @ basis) ** 2).mean()
    return costs


def best_addition(problem: Problem, members: np.ndarray) -> np.ndarray | None:
    """The model with the one further term that gains most for its columns."""
    basis = _basis(problem.matrix[:, _columns(problem, members)])
    left = problem.matrix - basis @ (basis.T @ problem.matrix)
    gains = _gains_per_column(problem, members, left)
    return _changed(problem, members, int(gains.argmax())) if gains.max(initial=-1) >= 0 else None


def best_swap(problem: Problem, members: np.ndarray) -> np.ndarray | None:
    """The model after the best exchange of two one-column terms, if that lowers the RSS."""
    single = problem.widths == 1
    leaving = np.flatnonzero(_may_leave(problem, members) & single)
    entering = np.flatnonzero(_may_enter(problem, members) & single)
    if not len(leaving) or not len(entering) or (fitted := _fit(problem, members)) is None:
        return None
    q, inverse = fitted
    others = problem.matrix[:, [*problem.starts[entering], -1]]
    along = q.T @ others
    left = others - q @ along
    # Each leaving column frees one direction, which the entering column then shares.
    freed = inverse[np.searchsorted(_columns(problem, members), problem.starts[leaving])]
    shares = freed @ along / np.linalg.norm(freed, axis=1, keepdims=True)
    cross = left[:, -1] @ left[:, :-1] + shares[:, -1:] * shares[:, :-1]
    squares = (left[:, :-1] ** 2).sum(axis=0) + shares[:, :-1] ** 2
    gain = cross**2 / np.maximum(squares, RANK_TOLERANCE) - shares[:, -1:] ** 2
    out, into = np.unravel_index(np.argmax(gain), gain.shape)
    swapped = _toggled(problem, members, leaving[out], entering[into])
    improves = gain[out, into] > LEAST_GAIN * (left[:, -1] @ left[:, -1]) + RANK_TOLERANCE
    return swapped if improves and problem.obeys_rules(swapped[None])[0] else None
