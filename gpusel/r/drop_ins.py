"""A search in leaps' conventions, as seen in its output."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpusel.errors import whole_number
from gpusel.least_squares.engine import LinearEngine
from gpusel.least_squares.scoring import score_models
from gpusel.r.views import attributes, r_columns
from gpusel.results.linear_subsets.selection import LinearSelection
from gpusel.subsets.models import Models, Outcome
from gpusel.subsets.ranking import keys_of, rank_models
from gpusel.subsets.stepwise import backward, forward


def leaps_models(found: LinearSelection, rows: np.ndarray, vcov: bool) -> list[dict[str, Any]]:
    """For leaps' `coef` and `vcov`: the models in these `rows` of the table, which count from 1.

    Each has its coefficients, its columns' places in R's matrix and, if `vcov` is true, the
    coefficients' covariance matrix.
    """
    fits = [found.at(row - 1) for row in rows.tolist()]
    return [
        {
            "coef": fit.coef.to_numpy(),
            "columns": r_columns(fit),
            "vcov": fit.vcov.to_numpy() if vcov else None,
        }
        for fit in fits
    ]


def leaps_search(found: LinearSelection) -> dict[str, Any]:
    """The models of a search and their statistics, from which R builds a `regsubsets` object."""
    outcome = found.outcome
    return {
        "members": outcome.models.members,
        "size": outcome.models.size,
        "rank": outcome.rank,
        "statistics": leaps_statistics(found),
        **attributes(found, "status n aliased"),
    }


def leaps_statistics(found: LinearSelection, df: float | None = None) -> dict[str, Any]:
    """Each model's statistics, under the names and definitions of leaps' `summary`.

    `df` is that method's argument: the degrees of freedom of the model of no terms, in place of the
    data's own. leaps' BIC is relative to that model, so it is computed from the share of the loss,
    with a charge of ln n for each coefficient.
    """
    scale = found.problem.scale
    models = found.outcome.models
    rank = found.problem.full_size
    # A model's `loss` is its share of the total sum of squares.
    rss = models.loss * scale.tss
    # σ² is the full model's RSS over its degrees of freedom.
    full_rss = scale.sigma2 * scale.df(rank)
    if df is not None:
        # The Scale takes a number of rows, so it gets the one that leaves this df.
        rows = whole_number("df", df, 1) + int(scale.intercept)
        scale = replace(scale, n=rows)
        scale = replace(scale, sigma2=full_rss / scale.df(rank))
    return {
        "rsq": scale.statistic("r2", rss, models.size),
        "rss": rss,
        "adjr2": scale.statistic("adj_r2", rss, models.size),
        "cp": scale.statistic("cp", rss, models.size),
        # A number in place of a criterion's name is the charge for each coefficient.
        "bic": scale.statistic(np.log(scale.n), models.loss, models.size),
        "nullrss": scale.tss,
        "sserr": float(full_rss),
    }


def with_leading_columns(found: LinearSelection, method: str) -> LinearSelection:
    """A stepwise search's result, with the extra models that leaps lists with `nested = FALSE`.

    There the models of the first 1, 2, ... columns compete with those that `method` found. Under
    "backward", the leading columns of each model on the path compete, and they are the only
    runners-up. All these are scored, and the goal's `nbest` of each size are kept.
    """
    problem = found.problem
    goal = found.goal
    count = len(problem.terms)
    # Each of these is (models, columns), with True where a model holds a column.
    if method == "backward":
        path = Models.join(list(backward(LinearEngine(problem)))).members
        sources = path
    else:
        path = found.outcome.models.members
        sources = np.ones((1, count), dtype=bool)
    # Row j marks the columns up to j, and the forced ones.
    up_to_column = np.tri(count, dtype=bool) | problem.forced
    starts = []
    for source in sources:
        ending_at_own_columns = up_to_column[source & ~problem.forced]
        starts.append(source & ending_at_own_columns[: goal.max_size])
    members = np.unique(np.vstack([path, *starts]), axis=0)

    sizes = members.sum(axis=1)
    wanted = (sizes >= goal.min_size) & (sizes <= goal.max_size)
    models, valid = score_models(problem, members[wanted])
    models = models.take(valid)
    # Without a criterion, the models of each size compete by their RSS.
    keys = keys_of(models, None, problem.scale)
    order, rank = rank_models(models, keys, models.size, goal.nbest)
    # Nothing is proved of these models, so their lower bounds are 0.
    no_bounds = np.zeros(len(rank))
    return replace(found, outcome=Outcome(models.take(order), rank, no_bounds, "heuristic"))


def whole_path(found: LinearSelection, method: str) -> dict[str, np.ndarray]:
    """A whole stepwise path by `method`, which is "forward" or "backward", as leaps records it.

    `order` has all the columns, counting from 1, and `rss` has the RSS of the first 1, 2, ... of
    them. The forced columns come first, and those that the path never holds last.
    """
    problem = found.problem
    count = len(problem.terms)
    engine = LinearEngine(problem)
    steps = forward(engine, count) if method == "forward" else backward(engine)
    # The more of the path's models hold a column, the earlier it entered or the later it left.
    models_holding = Models.join(list(steps)).members.sum(axis=0)
    order = np.argsort(-models_holding, kind="stable")
    # Row i marks the first i + 1 columns of that order.
    leading = np.tri(count, dtype=bool)[:, np.argsort(order)]
    models, _ = score_models(problem, leading)
    return {"order": order + 1, "rss": models.loss * problem.scale.tss}
