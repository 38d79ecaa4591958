"""Ridge regression beside scikit-learn's RidgeCV, MASS::lm.ridge and glmnet.

Each peer tries 100 penalties, and RidgeCV gets its columns already standardised.
"""

import tracemalloc

import numpy as np

import gpusel
from ci.benchmarks import harness
from gpusel.api.ridge import lm_ridge
from tests import synthetic

GRID = np.geomspace(1e-6, 1e3, 100)


def run(quick: bool) -> None:
    tall = _standardised(*((6000, 20) if quick else (100_000, 100)))
    _beside_ridge_cv(*tall, {"loocv": 20, "gcv": 100})
    _beside_ridge_cv(
        *_responses(*((100, 10, 20) if quick else (1000, 50, 1000))), {"loocv": 2, "gcv": 30}
    )
    wide = _standardised(*((30, 300) if quick else (500, 10_000)))
    _beside_ridge_cv(*wide, {"loocv": 2, "gcv": 2, "reml": 2})
    _beside_ridge_cv(*_standardised(100, 10), {"loocv": 1, "gcv": 1})
    if harness.has_r_package("MASS"):
        _beside_mass(*tall)
    if harness.has_r_package("glmnet"):
        _beside_glmnet(*tall)
    for rule in ("loocv", "gcv"):
        _memory(*tall, rule)


def _standardised(n: int, p: int) -> tuple[np.ndarray, np.ndarray]:
    X, y = synthetic.make("dense", p, n=n)
    return (X - X.mean(axis=0)) / X.std(axis=0), y


def _responses(n: int, p: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    X, rng = _standardised(n, p)[0], np.random.default_rng(1)
    signal = X @ rng.standard_normal((p, count)) * rng.uniform(0.05, 1, count)
    return X, signal + np.sqrt(p) * rng.standard_normal((n, count))


def _name(X: np.ndarray, y: np.ndarray) -> str:
    return f"{len(X):,} x {X.shape[1]:,}" + (f" x {y.shape[1]:,}" if y.ndim > 1 else "")


def _beside_ridge_cv(X: np.ndarray, y: np.ndarray, targets: dict[str, int]) -> None:
    from sklearn.linear_model import RidgeCV

    model = RidgeCV(alphas=len(X) * GRID, alpha_per_target=y.ndim > 1)
    theirs, peer = harness.timed(lambda: model.fit(X, y))
    for rule, target in targets.items():

        def fit_with_coefficients(rule: str = rule) -> tuple[object, object]:
            fit = gpusel.ridge(X, y, k=rule)
            return fit, fit.coef

        ours, (fit, _) = harness.timed(fit_with_coefficients)
        agree = (_as_good if rule == "loocv" else _best_on_the_grid)(X, y, fit, peer)
        harness.report(f"{_name(X, y)}, {rule} (target {target} x)", ours, "RidgeCV", theirs, agree)


def _as_good(X: np.ndarray, y: np.ndarray, fit, peer) -> bool:
    """At the peer's penalty the errors agree, and at ours the error is no larger."""
    columns, fits = y.reshape(len(y), -1), [fit] if y.ndim == 1 else fit
    alphas, errors = np.atleast_1d(peer.alpha_), -len(X) * np.atleast_1d(peer.best_score_)
    return all(
        np.isclose(gpusel.ridge(X, columns[:, j], k=alphas[j] / len(X)).press, errors[j], rtol=1e-6)
        and fits[j].press <= errors[j] * (1 + 1e-6)
        for j in range(0, len(alphas), 10)
    )


def _best_on_the_grid(X: np.ndarray, y: np.ndarray, fit, _) -> bool:
    """RidgeCV has no GCV or REML. So no k of the grid may beat ours by a direct computation, and
    at our k scikit-learn's Ridge must give our coefficients."""
    from sklearn.linear_model import Ridge

    n, columns, fits = len(X), y.reshape(len(y), -1), [fit] if y.ndim == 1 else fit
    left, singular, _ = np.linalg.svd(X / np.sqrt(n), full_matrices=False)
    left, values = left[:, : n - 1], singular[: n - 1] ** 2
    for j in range(0, columns.shape[1], 50):
        one, response = fits[j], columns[:, j] - columns[:, j].mean()
        k = np.append(GRID, np.clip(one.k, 1e-10, 1e12))[:, None]
        lost, scores = k / (values + k), response @ left
        rss, free = ((response - left @ scores) ** 2).sum(), n - 1 - len(values)
        if one.rule == "gcv":
            curve = (rss + lost**2 @ scores**2) / (free + lost.sum(axis=1)) ** 2
        else:
            curve = (rss + lost @ scores**2) * np.exp(-np.log(lost).sum(axis=1) / (n - 1))
        slopes = Ridge(n * k[-1, 0]).fit(X, response).coef_
        if curve[-1] > curve.min() * (1 + 1e-8) or not np.allclose(one.coef[1:], slopes, atol=1e-7):
            return False
    return True


def _beside_mass(X: np.ndarray, y: np.ndarray) -> None:
    lambdas = len(X) * GRID
    call = harness.r_call("MASS::lm.ridge(y ~ X, lambda = l)$GCV", X=X, y=y, l=lambdas)
    theirs, gcv = harness.timed(call)
    ours, answer = harness.timed(lambda: lm_ridge(X, y, lambdas))
    agree = np.allclose(answer["GCV"], gcv, rtol=1e-9, atol=0)
    harness.report(f"{_name(X, y)}, 100 penalties", ours, "MASS::lm.ridge", theirs, agree)


def _beside_glmnet(X: np.ndarray, y: np.ndarray) -> None:
    """glmnet iterates, so its coefficients agree only to its tolerance."""
    grid = GRID[::-1]
    code = "as.matrix(glmnet::glmnet(X, y, alpha = 0, lambda = l)$beta)"
    theirs, slopes = harness.timed(harness.r_call(code, X=X, y=y, l=grid * y.std()))
    ours, path = harness.timed(lambda: gpusel.ridge(X, y, k=0, grid=grid).path)
    agree = np.allclose(path.iloc[:, -X.shape[1] :].T, slopes, atol=1e-2)
    harness.report(f"{_name(X, y)}, path of 100", ours, "glmnet", theirs, agree)


def _memory(X: np.ndarray, y: np.ndarray, rule: str) -> None:
    tracemalloc.start()
    gpusel.ridge(X, y, k=rule)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"{_name(X, y)}, {rule}: extra memory {peak / X.nbytes:.2f} of X (target under 0.5)")
