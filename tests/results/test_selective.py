"""Inference after selection, against the same computation over all the models."""

import mpmath
import numpy as np
import pytest
from scipy import linalg, optimize, stats

import gpusel
from gpusel.least_squares import engine, rivals
from gpusel.results.linear.truncated import log_tail
from tests import naive
from tests.vetoes import passing_models


def weak_effects(seed, n=60, p=7):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p)) + 0.8 * rng.normal(size=(n, 1)) + 0.3
    mean = 0.3 * x[:, 0] - 0.3 * x[:, 1]
    return x, mean + rng.normal(size=n), mean


def by_brute_force(fit, x, y, sets, sigma2=None, whiten=None):
    """(coefficients, 3): p, lower and upper, from the rows. `sets` has every model's columns."""
    n, p = x.shape
    x = np.column_stack([np.ones(n), x])
    x, y = (x, y) if whiten is None else (whiten @ x, whiten @ y)
    bases = [naive.span(x[:, [0, *(j + 1 for j in columns)]]) for columns in sets]
    full = naive.span(x)
    df = n - full.shape[1]
    law = stats.t(df) if sigma2 is None else stats.norm()
    sigma2 = sigma2 or np.sum((y - full @ (full.T @ y)) ** 2) / df

    def value(rss, size):
        return naive.criterion_value(fit.criterion, rss, size, n=n, p=p, sigma2=sigma2)

    def cutoff(size):
        if fit.criterion is None:
            return fit.rss if size == fit.size else -1.0
        if fit.criterion == "cp":
            return fit.rss + 2 * sigma2 * (fit.size - size)
        return fit.rss * np.exp((value(fit.rss, fit.size) - value(fit.rss, size)) / n)

    results = []
    for row in np.linalg.pinv(x[:, [0, *fit.design_columns + 1]]):
        error = np.sqrt(sigma2 * row @ row)
        step, lost = row * error / (row @ row), []
        for q in bases:
            e, u = y - q @ (q.T @ y), step - q @ (q.T @ step)
            roots = np.roots([u @ u, 2 * e @ u, e @ e - cutoff(q.shape[1] - 1)])
            if u @ u > 1e-14 and np.isreal(roots).all():
                lost.append(np.sort(roots))
        ends = np.sort([-np.inf, 0.0, np.inf, *np.ravel(lost)])
        middles = (ends[1:].clip(max=1e9) + ends[:-1].clip(min=-1e9)) / 2
        kept = np.array([not any(a < middle < b for a, b in lost) for middle in middles])

        def below(mean, ends=ends, middles=middles, kept=kept):
            left, right = np.diff(law.cdf(ends - mean)), -np.diff(law.sf(ends - mean))
            mass = np.where(middles < mean, left, right) * kept
            return mass[middles < 0].sum() / mass.sum()

        share = below(-row @ y / error)
        limits = [optimize.brentq(lambda m, a=a: below(m) - a, -25, 25) for a in (0.975, 0.025)]
        results.append([2 * min(share, 1 - share), *(row @ y + error * np.array(limits))])
    return results


def all_sets(x, y, fit):
    terms = fit.selection.design.terms
    limit = fit.selection.goal.max_size
    return [terms.columns(m.terms) for m in passing_models(x, y, terms, max_size=limit)]


def assert_equal(table, reference):
    np.testing.assert_allclose(table[["p", "lower", "upper"]], reference, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("route", ["enumeration", "branch_and_bound"])
@pytest.mark.parametrize(
    ("seed", "keywords"),
    [
        (0, {"criterion": "bic"}),
        (1, {"criterion": "aic"}),
        (2, {"criterion": "cp"}),
        (3, {"criterion": "cp", "sigma2": 1.2}),
        (4, {"criterion": "aicc", "max_size": 2, "include": "x4"}),
        (5, {"criterion": "aic", "max_vif": 1.3}),
        (6, {"criterion": "aic", "conflicts": [["x1", "x2", "x3"]], "groups": [["x5", "x6"]]}),
        (7, {"criterion": 1.0}),
    ],
)
def test_it_equals_the_computation_over_all_models(seed, keywords, route, monkeypatch):
    monkeypatch.setattr(engine, "MOST_ENUMERATED", np.inf if route == "enumeration" else 0)
    x, y, _ = weak_effects(seed, p=8)
    if seed == 7:  # some models are then invalid, and others tie
        x[:, 7] = x[:, 0] + x[:, 1]
    fit = gpusel.best_model(x, y, **keywords)
    reference = by_brute_force(fit, x, y, all_sets(x, y, fit), keywords.get("sigma2"))
    assert_equal(fit.selective(), reference)
    assert not np.allclose(fit.selective().lower, fit.confint().lower, rtol=0.02)


def test_pieces_with_too_many_models_are_cut(monkeypatch):
    x, y, _ = weak_effects(1, p=10)
    fit = gpusel.best_model(x, y, criterion="aic")
    monkeypatch.setattr(rivals, "_FEW_RIVALS", 3)
    assert_equal(fit.selective(), by_brute_force(fit, x, y, all_sets(x, y, fit)))
    monkeypatch.setattr(rivals, "MOST_RIVALS", 3)
    with pytest.raises(gpusel.InputError, match="would win with another estimate"):
        fit.selective()


def test_the_winner_of_one_size_and_of_a_selection():
    x, y, _ = weak_effects(8)
    found = gpusel.best_subsets(x, y, nbest=2)
    for fit in (found.model(3), found.best("aic")):
        assert_equal(fit.selective(), by_brute_force(fit, x, y, all_sets(x, y, fit)))
    with pytest.raises(gpusel.InputError, match="runner-up"):
        found.model(3, rank=2).selective()


def test_with_orthogonal_columns(monkeypatch):
    """Each coefficient's direction is then a column itself."""
    monkeypatch.setattr(engine, "MOST_ENUMERATED", 0)
    x = linalg.hadamard(16)[:, 1:7].astype(float)
    y = x @ [1.0, 0.7, 0.5, 0, 0, 0] + np.random.default_rng(0).normal(size=16)
    fit = gpusel.best_model(x, y, criterion="aic")
    assert_equal(fit.selective(), by_brute_force(fit, x, y, all_sets(x, y, fit)))


def test_under_the_hierarchy_with_a_factor():
    cars = gpusel.example("mtcars")
    fit = gpusel.best_model("mpg ~ wt * hp + factor(gear) + qsec + drat", cars, criterion=0.3)
    names = fit.selection.design.terms.column_names
    columns = {f"factor(gear){level}": cars.gear == level for level in (4, 5)}
    x = cars.assign(**columns, **{"wt:hp": cars.wt * cars.hp})[list(names)].to_numpy(float)
    y = cars.mpg.to_numpy()
    assert_equal(fit.selective(), by_brute_force(fit, x, y, all_sets(x, y, fit)))


def test_with_correlated_errors():
    x, y, _ = weak_effects(9)
    covariance = linalg.toeplitz(0.4 ** np.arange(60))
    whiten = np.linalg.inv(np.linalg.cholesky(covariance))
    for given in ({"covariance": covariance}, {"ar1": 0.4}):
        fit = gpusel.best_model(x, y, criterion="aic", **given)
        reference = by_brute_force(fit, x, y, all_sets(x, y, fit), whiten=whiten)
        assert_equal(fit.selective(), reference)


def test_the_intervals_cover_where_the_ordinary_ones_do_not():
    """A short form of the simulation in ci/benchmarks/near.py, so its limits are wider."""
    covered = []
    for seed in range(250):
        x, y, mean = weak_effects(seed)
        fit = gpusel.best_model(x, y, criterion="bic")
        truth = np.linalg.lstsq(np.c_[np.ones(60), x[:, fit.design_columns]], mean, rcond=None)[0]
        both = fit.selective(), fit.confint()
        covered += list(zip(*((t.lower <= truth) & (truth <= t.upper) for t in both), strict=True))[
            1:
        ]
    selective, ordinary = np.mean(covered, axis=0)
    assert 0.92 < selective < 0.98
    assert ordinary < 0.88


@pytest.mark.parametrize(("z", "df"), [(2.0, 5), (39.0, 10**6), (300.0, 400), (1e30, 12)])
def test_far_tails(z, df):
    with mpmath.workdps(40):
        z2, half = mpmath.mpf(z) ** 2, mpmath.mpf(df) / 2
        density = lambda s: (1 + z2 * s * s / df) ** (-half - 0.5) / (1 + z2 / df) ** (-half - 0.5)  # noqa: E731
        area = z * mpmath.quad(density, [1, 1.001, 1.01, 1.1, 2, 10, mpmath.inf])
        exact = mpmath.log(area / mpmath.sqrt(df) / mpmath.beta(half, 0.5))
        exact -= (half + 0.5) * mpmath.log1p(z2 / df)
    assert log_tail(np.array([z]), df)[0] == pytest.approx(float(exact), rel=1e-10)


def test_it_needs_a_proved_winner_a_variance_and_time():
    x, y, _ = weak_effects(0)
    fit = gpusel.best_model(x, y, criterion="aic")
    with pytest.raises(gpusel.InputError, match="needs a proved winner"):
        gpusel.best_subsets(x, y, method="forward").best().selective()
    with pytest.raises(gpusel.InputError, match="cannot allow for robust"):
        fit.robust().selective()
    wide = gpusel.best_model(x[:7], y[:7], max_size=2, criterion="bic")
    with pytest.raises(gpusel.InputError, match="Give sigma2"):
        wide.selective()
    assert wide.selective(sigma2=1.0).notna().all(axis=None)
    with pytest.warns(gpusel.TimeLimitWarning, match="are NaN"):
        assert fit.selective(time_limit=1e-9).p.isna().all()
    assert "`selective`" in str(fit.summary())
