"""A search in leaps' conventions, as seen in its output."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpusel.criteria import statistic
from gpusel.errors import whole_number
from gpusel.r.views import attributes, r_columns
from gpusel.results.linear.fit import Fit
from gpusel.results.subsets.selection import Selection
from gpusel.subsets.stepwise import backward, forward
from gpusel.subsets.models import Models, Outcome
from gpusel.subsets.ranking import keys_of, rank_models
from gpusel.least_squares.scoring import score_models


def leaps_models(found: Selection, rows: np.ndarray, vcov: bool) -> list[dict[str, Any]]:
    fits = [Fit(found, row - 1) for row in rows.tolist()]
    return [
        {
            "coef": fit.coef.to_numpy(),
            "columns": r_columns(fit),
            "vcov": fit.vcov.to_numpy() if vcov else None,
        }
        for fit in fits
    ]


def leaps_search(found: Selection) -> dict[str, Any]:
    outcome = found.outcome
    return {
        "members": outcome.models.members,
        "size": outcome.models.size,
        "rank": outcome.rank,
        "statistics": leaps_statistics(found),
        **attributes(found, "status n aliased"),
    }


def leaps_statistics(found: Selection, df: Any = None) -> dict[str, Any]:
    """The statistics of leaps' summary. With `df`, as if there were that many to begin with."""
    sample, models, rank = found.problem.sample, found.outcome.models, found.problem.full_size
    rss, full_rss = models.rss * sample.tss, sample.sigma2 * sample.df(rank)
    if df is not None:
        sample = replace(sample, n=whole_number("df", df, 1) + sample.intercept)
        sample = replace(sample, sigma2=full_rss / sample.df(rank))
    return {
        "rsq": statistic("r2", rss, models.size, sample),
        "rss": rss,
        "adjr2": statistic("adj_r2", rss, models.size, sample),
        "cp": statistic("cp", rss, models.size, sample),
        "bic": statistic(np.log(sample.n), models.rss, models.size, sample),
        "nullrss": sample.tss,
        "sserr": float(full_rss),
    }


def with_leading_columns(found: Selection, method: str) -> Selection:
    """With `nested = FALSE`, the models of the first 1, 2, ... columns compete too.

    Backward, those of each model on the path do, and they are the only runners-up.
    """
    problem, goal = found.problem, found.goal
    if method == "backward":
        path = wholes = Models.join(list(backward(problem))).members
    else:
        path, wholes = found.outcome.models.members, np.ones((1, len(problem.terms)), dtype=bool)
    leading = np.tri(len(problem.terms), dtype=bool) | problem.forced
    starts = [whole & leading[whole & ~problem.forced][: goal.max_size] for whole in wholes]
    members = np.unique(np.vstack([path, *starts]), axis=0)
    sizes = members.sum(axis=1)
    wanted = (sizes >= goal.min_size) & (sizes <= goal.max_size)
    models, valid = score_models(problem, members[wanted])
    models = models.take(valid)
    order, rank = rank_models(
        models, keys_of(models, None, problem.sample), models.size, goal.nbest
    )
    return replace(
        found, outcome=Outcome(models.take(order), rank, np.zeros(len(rank)), "heuristic")
    )


def whole_path(found: Selection, method: str) -> dict[str, np.ndarray]:
    """All the columns in the method's `order`, from 1, and the `rss` of the first 1, 2, ...

    The forced columns come first, and those that the path never holds last.
    """
    problem = found.problem
    count = len(problem.terms)
    steps = forward(problem, count) if method == "forward" else backward(problem)
    order = np.argsort(-Models.join(list(steps)).members.sum(axis=0), kind="stable")
    leading = np.tri(count, dtype=bool)[:, np.argsort(order)]
    return {"order": order + 1, "rss": score_models(problem, leading)[0].rss * problem.sample.tss}
