"""Unpenalised terms, the L-curve and intervals, against the normal equations."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gpusel
from gpusel import InputError
from gpusel.shrinkage.folds import deal

FREE = ["x1", "x3"]


def make(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n, p)) + rng.normal(size=(n, 1))) * rng.uniform(0.5, 3, p) + 4
    return X, X[:, :4].sum(axis=1) + 3 * rng.normal(size=n), rng.uniform(0.5, 2, n)


def normal_equations(X, w, k, scale=True, free=(0, 2)):
    """[1 X], and the inverse of its penalised cross-product."""
    squares = w @ (X - np.average(X, 0, w)) ** 2 if scale else np.ones(X.shape[1])
    squares[list(free)] = 0
    X1 = np.column_stack([np.ones(len(X)), X])
    return X1, np.linalg.inv(X1.T * w @ X1 + k * np.diag([0, *squares]))


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("p", [6, 50])
def test_included_terms_are_not_penalised(p, scale, backend):
    X, y, w = make(30, p)
    fit = gpusel.ridge(X, y, weights=w, k=0.4, scale=scale, include=FREE, backend=backend)
    X1, inverse = normal_equations(X, w, 0.4, scale)
    solver = inverse @ X1.T * w
    hat, residuals = np.diag(X1 @ solver), y - X1 @ solver @ y
    assert_allclose(fit.coef, solver @ y, 1e-8)
    assert_allclose([fit.df + 1, fit.rss], [hat.sum(), w @ residuals**2], 1e-9)
    assert_allclose(fit.gcv, 30 * fit.rss / (30 - hat.sum()) ** 2, 1e-8)
    assert_allclose(fit.press, w @ (residuals / (1 - hat)) ** 2, 1e-8)
    spread = solver / w @ solver.T
    assert_allclose(fit.vif, np.diag(spread)[1:] * (w @ (X - np.average(X, 0, w)) ** 2), 1e-8)
    if p == 6:
        assert_allclose(fit.vcov, fit.sigma2 * spread, 1e-8)
        assert_allclose(fit.sigma2, gpusel.ridge(X, y, weights=w).sigma2)
    assert "Not penalised: 'x1', 'x3'" in fit.summary()
    fit.save(file := io.BytesIO(), rows=p == 50)
    assert_allclose(
        gpusel.load(file).predict(X, "prediction", weights=1),
        fit.predict(X, "prediction", weights=1),
        1e-8,
    )


def test_the_rules_are_those_of_what_the_included_terms_leave():
    X, y, _ = make(40, 7)
    rules = gpusel.ridge(X, y, include=FREE, scale=False).rules.k
    rest = np.linalg.svd(np.column_stack([np.ones(40), X[:, [0, 2]]]))[0][:, 3:].T
    left = gpusel.ridge(rest @ np.delete(X, [0, 2], 1), rest @ y, intercept=False, scale=False)
    same = rules.index.drop(["loocv", "kfold", "vif", "lawless_wang"])
    assert_allclose(rules[same], left.rules.k[same], 1e-6)

    def held_out(k):
        total, folds, ones = 0.0, deal(40, 10, 0), np.ones(36)
        for out in folds == np.arange(10)[:, None]:
            X1, inverse = normal_equations(X[~out], ones, k, scale=False)
            coef = inverse @ X1.T @ y[~out]
            total += ((y[out] - coef[0] - X[out] @ coef[1:]) ** 2).sum()
        return total

    assert held_out(rules.kfold) < min(held_out(rules.kfold * f) for f in (0.999, 1.001))


def test_factors_responses_and_batches():
    cars, formula = gpusel.example("mtcars"), "mpg ~ factor(cyl) + wt + hp + qsec"
    fit = gpusel.ridge(formula, cars, include="factor(cyl)", k=np.inf)
    assert_allclose(fit.fitted, cars.groupby("cyl").mpg.transform("mean"))
    assert_allclose(fit.df, 2)
    for k in ("gcv", "loocv", "kfold", "l_curve"):
        both = gpusel.ridge("cbind(qsec, mpg) ~ wt + hp + disp", cars, include="wt", k=k)
        batch = gpusel.batch.ridge("mpg ~ wt + hp + disp", cars, by="am", include="wt", k=k)
        alone, whole = (
            gpusel.ridge("mpg ~ wt + hp + disp", rows, include="wt", k=k).coef
            for rows in (cars[cars.am == 1], cars)
        )
        assert_allclose([both["mpg"].coef, both.coef.mpg], [whole, whole], 1e-7, 1e-12)
        assert_allclose([batch[1].coef, batch.coef.loc[1]], [alone, alone], 1e-7, 1e-12)
    with pytest.raises(InputError, match="nothing to penalise"):
        gpusel.ridge("mpg ~ wt", cars, include="wt")


def test_the_l_curves_corner_has_the_greatest_curvature():
    t = np.linspace(0, 1, 40)
    X = np.exp(-((t[:, None] - t) ** 2) / 0.02)
    y = X @ np.sin(3 * t) + 1e-2 * np.random.default_rng(0).normal(size=40)
    fit = gpusel.ridge(X, y, k="l_curve", intercept=False, scale=False)
    grid = np.geomspace(1e-9, 1e2, 8000)
    left, singular, _ = np.linalg.svd(X)
    inverse = (left.T @ y) / (singular**2 + grid[:, None])
    curve = np.log(np.linalg.norm([grid[:, None] * inverse, singular * inverse], axis=2))
    (a, b), (c, d) = np.gradient(curve, axis=1), np.gradient(np.gradient(curve, axis=1), axis=1)
    assert_allclose(fit.k, grid[((a * d - b * c) / np.hypot(a, b) ** 3).argmax()], 5e-3)
    at = fit.curves("l_curve").loc[fit.k]
    assert_allclose(at, np.linalg.norm([fit.residuals, fit.coef], axis=1), 1e-8)
    assert_allclose(fit.plot("l_curve").lines[1].get_xydata()[0], at)


@pytest.mark.parametrize("free", [(), (0, 2)])
@pytest.mark.parametrize("p", [6, 50])
def test_intervals_are_those_of_the_posterior(p, free):
    (X, y, w), new = make(30, p), make(5, p, seed=1)[0]
    fit = gpusel.ridge(X, y, weights=w, k=0.4, include=FREE if free else None)
    X1, inverse = normal_equations(X, w, 0.4, free=free)
    lost = np.eye(30) - X1 @ inverse @ X1.T * w
    df, sigma2 = np.trace(lost) ** 2 / np.trace(lost @ lost), fit.rss / np.trace(lost)
    for rows, x, own in ((new, np.column_stack([np.ones(5), new]), 1), (None, X1, 1 / w)):
        for interval, more in (("confidence", 0), ("prediction", own)):
            table = fit.predict(rows, interval, 0.9, weights=None if rows is None else 1)
            variance = np.diag(x @ inverse @ x.T) + more
            half = stats.t.ppf(0.95, df) * np.sqrt(sigma2 * variance)
            assert_allclose(table.upper - table.fit, half, 1e-8)


def test_intervals_at_the_ends_of_k():
    cars, formula = gpusel.example("mtcars"), "mpg ~ factor(cyl) + wt"
    found = gpusel.best_subsets(formula, cars)
    for k, size in ((0, 3), (np.inf, 0)):
        ours = gpusel.ridge(formula, cars, k=k).predict(cars, "prediction")
        assert_allclose(ours, found.model(size).predict(cars, "prediction"), 1e-9)
    (X, y, _), new = make(20, 50), make(5, 50, seed=1)[0]
    zero, near = (gpusel.ridge(X, y, k=k).predict(new, "prediction") for k in (0, 1e-9))
    assert_allclose(zero, near, 1e-6)


def test_intervals_cover_where_their_assumption_holds():
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        X = rng.normal(size=(60, 40))
        y = X @ rng.normal(size=40) / np.sqrt(5) + rng.normal(size=60)
        table = gpusel.ridge(X[:30], y[:30], k=5, scale=False).predict(X[30:], "prediction")
        covered.append((table.lower < y[30:]) & (y[30:] < table.upper))
    assert 0.935 < np.mean(covered) < 0.965


@pytest.mark.parametrize("seed", range(5))
def test_leave_one_out_skips_a_row_that_included_terms_fit_alone(seed, backend):
    X, y, w = make(30, 6, seed)
    X[:, 2] = np.arange(30) == 0
    keywords = {"k": "loocv", "scale": False, "backend": backend}
    fit = gpusel.ridge(X, y, weights=w, include=FREE, **keywords)
    others = gpusel.ridge(np.delete(X[1:], 2, 1), y[1:], weights=w[1:], include="x1", **keywords)
    assert_allclose([fit.k, fit.press], [others.k, others.press], 1e-6)
