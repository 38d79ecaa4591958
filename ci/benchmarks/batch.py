"""Batches, cross-validation and stability beside loops over leaps and RidgeCV."""

from collections.abc import Callable

import numpy as np
import pandas as pd

import gpusel
from ci.benchmarks import harness
from tests import synthetic

GRID = np.geomspace(1e-6, 1e3, 100)

EACH_RESPONSE = """
    sapply(seq_len(ncol(Y)), function(j) {
      found <- summary(leaps::regsubsets(X, Y[, j], nvmax = ncol(X)))
      found$rss[which.min(found$bic)]
    })
"""
EACH_FOLD = """
    colnames(X) <- paste0("x", seq_len(ncol(X)))
    A <- cbind("(Intercept)" = 1, X)
    rowSums(sapply(unique(fold), function(f) {
      out <- fold == f
      found <- leaps::regsubsets(X[!out, ], y[!out], nvmax = ncol(X), really.big = TRUE)
      sapply(coef(found, seq_len(ncol(X))), function(b) sum((y[out] - A[out, names(b)] %*% b)^2))
    })) / length(y)
"""
DRAWN = "rows <- t(replicate(100, sample(length(y), 0.63 * length(y)))) - 1"
EACH_SUBSAMPLE = """
    rowMeans(apply(rows + 1, 1, function(i) {
      found <- summary(leaps::regsubsets(X[i, ], y[i], nvmax = ncol(X)))
      found$which[which.min(found$bic), -1]
    }))
"""


def run(quick: bool) -> None:
    count = 20 if quick else 1000
    if harness.has_r_package("leaps"):
        _responses_beside_leaps(count)
        for p in (12,) if quick else (15, 30):
            _cross_validation_beside_leaps(p)
        _stability_beside_leaps(20 if quick else 500)
    for n, p in ((50, 5), (200, 20)):
        _ridge_beside_ridge_cv(count, n, p)
    X, Y = many_responses(100 * count)
    seconds = harness.timed(lambda: gpusel.batch.best_model(X, Y).table)[0]
    print(f"The best models of {100 * count:,} responses, 200 x 20, took {seconds:.3g} s.")
    _ten_times("best_subsets, responses", gpusel.batch.best_subsets, _responses, count)
    _ten_times("best_model, own missing rows", gpusel.batch.best_model, _with_gaps, count)
    _ten_times("best_model, stack", gpusel.batch.best_model, _stack, count)
    _ten_times("ridge, stack", gpusel.batch.ridge, _stack, count)
    _ten_times("ridge, groups", _ridge_by_site, _groups, count)


def many_responses(count: int, p: int = 20) -> tuple[np.ndarray, np.ndarray]:
    """Responses on one design of 200 rows, each with its own effects of the first 5 columns."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, p))
    return X, X[:, :5] @ rng.standard_normal((5, count)) + rng.standard_normal((200, count))


def _responses(count: int) -> tuple[np.ndarray, np.ndarray]:
    X, rng = synthetic.make("ar", 15, n=200)[0], np.random.default_rng(1)
    beta = rng.standard_normal((15, count)) * (rng.random((15, count)) < 0.3)
    return X, X @ beta + rng.standard_normal((200, count))


def _with_gaps(count: int) -> tuple[np.ndarray, np.ndarray]:
    X, Y = _responses(count)
    return X, np.where(np.random.default_rng(2).random(Y.shape) < 0.05, np.nan, Y)


def _stack(count: int, n: int = 200, p: int = 15) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(1)
    X = rng.standard_normal((count, n, p))
    X = (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, keepdims=True)
    signal = (X @ rng.standard_normal((count, p, 1)))[..., 0]
    return X, signal + np.sqrt(p) * rng.standard_normal((count, n))


def _groups(count: int) -> tuple[str, pd.DataFrame]:
    X, y = _stack(count, 60, 8)
    data = pd.DataFrame(X.reshape(-1, 8)).add_prefix("x")
    site = np.random.default_rng(2).integers(count, size=len(data))
    return "y ~ .", data.assign(y=y.ravel(), site=site)


def _ridge_by_site(formula: str, data: pd.DataFrame) -> gpusel.Batch:
    return gpusel.batch.ridge(formula, data, by="site")


def _responses_beside_leaps(count: int) -> None:
    X, Y = _responses(count)
    theirs, rss = harness.timed(harness.r_call(EACH_RESPONSE, X=X, Y=Y))
    for function in (gpusel.batch.best_subsets, gpusel.batch.best_model):

        def search(function: Callable[..., gpusel.Batch] = function) -> pd.DataFrame:
            return function(X, Y, criterion="bic", min_size=1).table

        search()  # the target is for a warm kernel
        ours, table = harness.timed(search)
        case = f"batch.{function.__name__} {count:,} x 200 x 15 (25 x)"
        harness.report(case, ours, "loop of leaps", theirs, np.allclose(table.rss, rss))


def _ridge_beside_ridge_cv(count: int, n: int, p: int) -> None:
    """RidgeCV minimises the leave-one-out error over a grid, so it finds nearly the same k."""
    from sklearn.linear_model import RidgeCV

    X, y = _stack(count, n, p)
    peer = RidgeCV(alphas=n * GRID)
    theirs, coef = harness.timed(lambda: [peer.fit(*pair).coef_ for pair in zip(X, y, strict=True)])
    for rule in ("auto", "loocv"):

        def fit(rule: str = rule) -> pd.DataFrame:
            return gpusel.batch.ridge(X, y, k=rule).coef

        ours, found = harness.timed(fit)
        close = np.median(abs(found.to_numpy()[:, 1:] - coef)) < 0.02
        case = f"batch.ridge {rule} {count:,} x {n} x {p} (40 x)"
        harness.report(case, ours, "loop of RidgeCV", theirs, close if rule == "loocv" else None)


def _cross_validation_beside_leaps(p: int) -> None:
    (X, y), fold = synthetic.make("ar", p), np.arange(synthetic.ROWS["ar"]) % 10
    theirs, mse = harness.timed(harness.r_call(EACH_FOLD, X=X, y=y, fold=fold))
    ours, table = harness.timed(lambda: gpusel.cross_validate(X, y, folds=fold).table)
    case = f"cross_validate, 10 folds, {len(X)} x {p}"
    harness.report(case, ours, "loop of leaps", theirs, np.allclose(table.mse[1:], mse))


def _stability_beside_leaps(resamples: int) -> None:
    X, y = synthetic.make("ar", 15, n=200)
    ours, found = harness.timed(
        lambda: gpusel.stability(X, y, resamples=resamples, criterion="bic", min_size=1)
    )
    theirs, shares = harness.timed(harness.r_call(EACH_SUBSAMPLE, X=X, y=y, rows=found.rows))
    case = f"stability, {resamples} subsamples, 200 x 15"
    harness.report(case, ours, "loop of leaps", theirs, np.allclose(found.inclusion, shares))


def _ten_times(
    name: str, function: Callable[..., gpusel.Batch], make: Callable[[int], tuple], count: int
) -> None:
    """A ratio of about 1, or more, meets the target."""
    few, many = make(count), make(10 * count)
    once = harness.timed(lambda: function(*few).table)[0]
    ours = harness.timed(lambda: function(*many).table)[0]
    harness.report(f"{name}, {10 * count:,}", ours, f"10 times {count:,}", 10 * once, None)
