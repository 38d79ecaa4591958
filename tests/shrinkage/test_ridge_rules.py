"""The rules for k: reference values, their definitions, and global minima."""

import numpy as np
import pytest

import gpusel
from gpusel.backend import NUMPY
from gpusel.inputs.design.rows import Block
from gpusel.reduction.blocks import reduce_block
from gpusel.shrinkage import rules
from gpusel.shrinkage.choice import RULES, Settings, choose
from gpusel.shrinkage.folds import deal
from gpusel.shrinkage.path import Path
from gpusel.shrinkage.spectrum import decompose
from tests import ridge_naive as naive
from tests import ridge_scenarios

EXACT = {
    "hoerl_kennard": (0.005104445538, 0.0001277773832),
    "hoerl_kennard_improved": (0.01498568786, 0.0001291697765),
    "hkb": (0.01307631445, 0.0004008147557),
    "lawless_wang": (0.008970285513, 0.003027685099),
    "double_h": (0.01303370624, 0.0004007879821),
    "mcdonald_galarneau": (0, 8.923167742e-5),
    "vif": (0.007200995755, 0.01720411509),
}
MINIMA = {
    "trace": ("0.0200123", "0.00539"),
    "gcv": ("0.0269394", "0.000199727"),
    "loocv": ("0.0101367", "0.000175341"),
    "reml": ("0.0119404", "0.00200904"),
}
DENSE = np.geomspace(1e-11, 1e7, 900)


@pytest.mark.parametrize(("column", "name", "y"), [(0, "hald", "y"), (1, "longley", "Employed")])
def test_reference_values(column, name, y, backend):
    k = gpusel.ridge(f"{y} ~ .", gpusel.example(name), backend=backend).rules["k"]
    for rule, values in EXACT.items():
        assert k[rule] == pytest.approx(values[column], rel=1e-8, abs=0), rule
    for rule, values in MINIMA.items():
        digits = len(values[column].lstrip("0."))
        assert f"{k[rule]:.{digits}g}" == values[column], rule


@pytest.mark.parametrize("rule", ["gcv", "loocv", "reml"])
@pytest.mark.parametrize(("n", "p"), [(25, 5), (12, 10), (10, 9), (9, 14)])
def test_a_minimum_is_global(rule, n, p):
    several = 0
    for seed in range(40):
        x, y = naive.spread_out(seed, n, p)
        k = gpusel.ridge(x, y, k=rule).k
        curve = naive.curves(x, y, np.append(DENSE, np.clip(k, 1e-18, 1e18)))[rule]
        assert curve[-1] <= curve.min() * (1 + 1e-8), seed
        several += len(naive.local_minima(curve[:-1])) > 1
    assert several >= 3


@pytest.mark.parametrize("rule", ["loocv", "kfold"])
@pytest.mark.parametrize(("n", "p", "intercept"), [(12, 6, True), (8, 11, False)])
def test_a_weighted_minimum_is_global_by_refits(rule, n, p, intercept):
    several, weights = 0, np.random.default_rng(0).uniform(0.2, 3, n)
    for seed in range(10):
        x, y = naive.spread_out(seed, n, p)
        k = gpusel.ridge(x, y, k=rule, folds=3, weights=weights, intercept=intercept).k
        groups, lengths = deal(n, 3, 0), None
        if rule == "loocv":
            groups, lengths = np.arange(n), naive.scales(x, weights, intercept)
        curve = np.array(
            [
                naive.held_out_error(x, y, at, groups, weights, intercept, lengths=lengths)
                for at in [*DENSE[100:700:15], np.clip(k, 1e-15, 1e12)]
            ]
        )
        assert curve[-1] <= curve.min() * (1 + 1e-7), seed
        several += len(naive.local_minima(curve[:-1])) > 1
    assert several >= 2


def test_trace_is_the_first_local_minimum():
    several = 0
    for seed in range(40):
        fit = gpusel.ridge(*naive.spread_out(seed, 20, 6), k="trace")
        values = fit.eigenvalues
        spread = values / (values + DENSE[:, None]) ** 2
        index = ((6 * spread / spread.sum(axis=1, keepdims=True) - 1) ** 2).sum(axis=1)
        minima = naive.local_minima(index)
        assert DENSE[minima[0] - 1] < fit.k < DENSE[minima[0] + 1], seed
        several += len(minima) > 1
    assert several >= 3


def test_trace_leaves_orthogonal_columns_alone():
    x = np.array([[a, b, c] for a in (-1, 1) for b in (0, 3) for c in (2, 9)], dtype=float)
    assert gpusel.ridge(x, np.arange(8.0) ** 2, k="trace").k == 0


@pytest.mark.parametrize("noise", [1e-3, 1e-6, 1e-9])
def test_a_nearly_exact_fit_keeps_the_digits_of_its_tiny_k(noise):
    fit = gpusel.ridge(*naive.problem(0, n=40, noise=noise), k=0)
    values, beta = fit.canonical["eigenvalue"], fit.canonical["least_squares"]
    k, close = fit.rules["k"], {"rel": 1e-3, "abs": 0}
    # The leading terms of each criterion's expansion about k = 0.
    by_gcv = fit.sigma2 * (1 / values).sum() / (beta**2 / values).sum()
    assert k["gcv"] == pytest.approx(by_gcv, **close)
    assert k["reml"] == pytest.approx(k["hkb"], **close)
    assert k["mcdonald_galarneau"] == pytest.approx(by_gcv / 2, **close)


def test_an_exact_fit_needs_no_shrinkage(backend):
    fit = gpusel.ridge(*naive.problem(1, noise=0.0), backend=backend)
    assert (fit.rules["k"].drop(["vif", "trace", "kfold"]) == 0).all()
    assert fit.rules["k"]["kfold"] < 1e-12
    assert fit.at_boundary
    assert "lower end" in str(fit)


def test_a_useless_predictor_is_shrunk_away(backend):
    x, y = np.tile([-1.0, 1, 1, -1], 5), np.tile([1.0, 1, 3, 3], 5) + np.eye(20)[0] / 10
    fit = gpusel.ridge(x[:, None], y, backend=backend)
    assert (fit.k, fit.df, fit.at_boundary) == (np.inf, 0, True)
    assert fit.coef.to_list() == pytest.approx([y.mean(), 0])
    assert fit.press == pytest.approx(y.var() * 20 * (20 / 19) ** 2)
    assert "upper end" in " ".join(str(fit).split())
    assert fit.rules.loc[["gcv", "loocv", "reml"], "note"].str.contains("upper end").all()


@pytest.mark.parametrize(("n", "p", "rule"), [(16, 5, "gcv"), (15, 5, "reml"), (6, 9, "reml")])
def test_auto_names_its_rule(n, p, rule):
    x, y = naive.problem(2, n, p)
    fit = gpusel.ridge(x, y)
    assert (fit.rule, fit.k) == (rule, gpusel.ridge(x, y, k=rule).k)


@pytest.mark.parametrize("name", ridge_scenarios.SCENARIOS)
def test_auto_is_near_the_best_k_in_every_scenario(name):
    errors = ridge_scenarios.simulate(
        ridge_scenarios.SCENARIOS[name], 80, seed=2027, rules=["auto"]
    )
    assert errors.prediction["auto"].mean() < 1.6


def _copied(n, p, copies):
    x, y, *_ = ridge_scenarios.Regression(n, p, 0.5, 0.7, copies=copies)(
        1, np.random.default_rng(3)
    ).block
    return x[0], y[0, :, 0]


@pytest.mark.parametrize(
    ("n", "p", "copies", "rule"),
    [(20, 22, 1, "reml"), (20, 22, 80, "reml"), (20, 18, 12, "reml"), (40, 25, 5, "gcv")],
)
def test_auto_takes_copies_for_weights(n, p, copies, rule, backend):
    x, y = _copied(n, p, copies)
    counts = np.bincount(np.arange(n + copies) % n)
    expected = gpusel.ridge(x[:n], y[:n], weights=counts, k=rule).k
    chunks = ((x[start : start + 7], y[start : start + 7]) for start in range(0, len(x), 7))
    for fit in (gpusel.ridge(x, y, backend=backend), gpusel.ridge(chunks)):
        assert (fit.k, fit.rule) == (pytest.approx(expected, rel=1e-7), f"{rule} on distinct rows")
    assert expected > 0
    unused = np.arange(len(y)) < n
    assert gpusel.ridge(x, y, weights=unused, backend=backend).rule == rule


def test_copies_belong_to_one_response_and_one_problem():
    x, y = _copied(20, 22, 2)
    ys = np.column_stack([y, y + (np.arange(22) == 0), y + np.arange(22) / 9])
    alone = [gpusel.ridge(x, one) for one in ys.T]
    assert [fit.rule for fit in alone] == ["reml on distinct rows"] * 2 + ["reml"]
    stack = gpusel.batch.ridge(np.stack([x] * 3), ys.T)
    for many in (gpusel.ridge(x, ys), gpusel.batch.ridge(x, ys), stack):
        for key, fit in zip(many, alone, strict=True):
            assert (many[key].k, many[key].rule) == (pytest.approx(fit.k, rel=1e-7), fit.rule)


@pytest.mark.parametrize(("n", "p", "copies"), [(20, 22, 2), (20, 22, 80), (40, 25, 5), (90, 2, 1)])
def test_copies_in_rows_that_cannot_be_read_again(n, p, copies, monkeypatch):
    monkeypatch.setattr("gpusel.inputs.streams.local.PEEK_CELLS", 1)
    x, y = _copied(n, p, copies)
    fit = gpusel.ridge(iter([(x[:9], y[:9]), (x[9:], y[9:])]))
    assert fit.k == pytest.approx(gpusel.ridge(x, y).k, rel=1e-7)
    assert np.isnan(fit.rules["k"]["loocv"])


@pytest.mark.parametrize("digits", [4, 7, 13])
def test_a_copy_may_be_rounded_differently(digits, backend):
    x, y = _copied(20, 22, 2)
    expected = gpusel.ridge(x, y).k
    x[20:], y[20:] = x[20:].round(14), y[20:].round(digits)
    assert gpusel.ridge(x, y, backend=backend).k == pytest.approx(expected, rel=1e-3)


def test_auto_keeps_a_fit_that_is_truly_exact():
    groups = np.eye(12)[np.arange(36) % 12]
    x = np.column_stack([groups, naive.problem(0, 36, 9)[0]])
    for columns in (groups, x):
        assert gpusel.ridge(columns, columns @ np.arange(columns.shape[1])).k == 0


def test_auto_restores_an_ill_posed_image():
    (A, y, *_), x, *_ = ridge_scenarios.shaw(100, np.random.default_rng(11))
    fits = gpusel.ridge(A[0], y[..., 0].T, intercept=False, scale=False)
    assert fits.rule == "reml_smooth"
    assert np.linalg.norm(fits.coef.T - x, axis=1).max() < 0.1 * np.linalg.norm(x)


@pytest.mark.parametrize("along_weakest", [False, True])
def test_reml_smooth_follows_its_definition(along_weakest):
    rng = np.random.default_rng(5)
    u, d = np.linalg.qr(rng.standard_normal((30, 8)))[0], np.geomspace(1, 1e-3, 8)
    y = u @ (np.eye(8)[-1] * 9 if along_weakest else 90 * d**2) + 0.1 * rng.standard_normal(30)
    grid = np.geomspace(1e-12, 10, 3000)

    def deviance(power):
        covariance = np.eye(30) + (u * (d**2 / grid[:, None, None]) ** power) @ u.T
        squares = y @ np.linalg.solve(covariance, y[:, None])[..., 0].T
        return 30 * np.log(np.abs(squares)) + np.linalg.slogdet(covariance)[1]

    grid = grid[grid > (0 if along_weakest else 1e-6)]  # beyond this the oracle loses its digits
    k = gpusel.ridge(u * d, y, k="reml_smooth", intercept=False, scale=False).k
    assert k == pytest.approx(grid[deviance(1 if along_weakest else 1.75).argmin()], rel=0.02)


def _spectrum(values, squares, sigma2):
    """One with these eigenvalues, squared canonical coefficients and variance, and its y scale."""
    p = values.shape[-1]
    x = np.zeros((*values.shape[:-1], p + 1, p))
    x[..., :p, :] = np.sqrt(values)[..., None] * np.eye(p)
    y = np.concatenate([np.sqrt(values * squares), np.full_like(values[..., :1], sigma2**0.5)], -1)
    return decompose(reduce_block(Block(x, y[..., None]), False, NUMPY), scale=False)


def test_the_improved_rule_stops_at_the_first_stationary_point():
    spectrum = _spectrum(np.array([1e-6, 3e-3]), np.array([1e4, 1.0]), 1.0)
    k = choose(spectrum, "hoerl_kennard_improved", Settings()).k
    assert k == pytest.approx([1.15802011e-4], rel=1e-8, abs=0)


def test_the_improved_rule_rises_while_the_mse_falls():
    rng = np.random.default_rng(3)
    values, squares = 10 ** rng.uniform(-6, 1, (300, 4)), 10 ** rng.uniform(-2, 5, (300, 4))
    spectrum = _spectrum(values, squares, 1.0)
    steps = np.stack(list(rules.hoerl_kennard_iterates(spectrum)), axis=1)
    k, mse = steps[..., 0] * spectrum.unit[:, None], Path(spectrum, steps).mse
    np.testing.assert_allclose(k[:, 0], 1 / squares.max(axis=1), rtol=1e-9)
    assert (np.diff(k, axis=1) >= 0).all()
    assert (np.diff(mse, axis=1) <= 1e-14 * mse[:, 1:]).all()

    def fall(at):
        terms = values[:, None] / (values[:, None] + at[..., None]) ** 3
        return (terms * (1 - at[..., None] * squares[:, None])).sum(axis=-1) / terms.sum(axis=-1)

    assert (fall(k[:, -1:] * np.geomspace(1e-8, 1 - 1e-7, 800)) > 0).all()
    assert np.abs(fall(k[:, -1:])).max() < 1e-9


def test_the_improved_rule_equals_hoerl_kennard_for_equal_coefficients():
    spectrum = _spectrum(np.array([2.0, 0.3, 0.01]), np.full(3, 4.0), 0.5)
    k = choose(spectrum, "hoerl_kennard_improved", Settings()).k
    assert k == pytest.approx([0.5 / 4], rel=1e-12)


def test_iterates_lead_from_one_rule_to_the_other(backend):
    fit = gpusel.ridge("y ~ .", gpusel.example("hald"), k="hoerl_kennard_improved", backend=backend)
    steps = fit.iterates
    assert steps["k"].iloc[[0, -1]].to_list() == [fit.rules["k"]["hoerl_kennard"], fit.k]
    np.testing.assert_allclose(steps["mse"], fit.path_over(steps["k"])["mse"])
    assert steps["mse"].iloc[-1] < steps["mse"].iloc[0]


@pytest.mark.parametrize("scale", [True, False])
def test_rules_follow_their_definitions(scale, backend):
    x, y = naive.problem(4, noise=0.2, collinear=0.15)
    A = np.cov(np.random.default_rng(0).standard_normal((5, 9)))
    fit = gpusel.ridge(x, y, scale=scale, vif_limit=3, A=A, h1=2.5, h2=7, backend=backend)
    k, lengths, s2 = fit.rules["k"], naive.scales(x, scale=scale), fit.sigma2
    z = naive.centred(x)[0] / lengths

    def beta(at):
        return naive.solve(x, y, at, scale=scale)[1] * lengths

    assert k["double_h"] == pytest.approx(2.5 * s2 / (beta(0) @ A @ beta(0) + 7 * s2))
    assert k["hkb"] == pytest.approx(5 * s2 / (beta(0) @ beta(0)))
    assert k["lawless_wang"] == pytest.approx(5 * s2 / ((z @ beta(0)) ** 2).sum())
    length = beta(0) @ beta(0) - s2 * np.trace(np.linalg.inv(z.T @ z))
    assert (beta(k["mcdonald_galarneau"]) ** 2).sum() == pytest.approx(length, rel=1e-10)
    assert fit.rules["max_vif"]["vif"] == pytest.approx(3, rel=1e-10)
    diagonal, matrix = (
        gpusel.ridge(x, y, k="double_h", A=a) for a in (A[0] ** 2, np.diag(A[0] ** 2))
    )
    assert diagonal.k == pytest.approx(matrix.k)


@pytest.mark.parametrize(("n", "p"), [(33, 4), (14, 20)])
@pytest.mark.parametrize("options", [{}, {"scale": False}, {"intercept": False}])
def test_kfold_scales_within_each_fold(n, p, options, backend):
    x, y = naive.problem(5, n, p)
    weights = np.random.default_rng(0).uniform(0.5, 2, n)
    fit = gpusel.ridge(
        x, y, k="kfold", folds=4, seed=7, weights=weights, backend=backend, **options
    )

    def error(k):
        return naive.held_out_error(x, y, k, deal(n, 4, 7), weights, **options)

    others = [*DENSE[150:750:8], fit.k * 0.9999, fit.k * 1.0001]
    assert error(max(fit.k, 1e-14)) <= min(error(k) for k in others if k > 0)


@pytest.mark.parametrize("unit", [1e-150, 1.0, 1e150])
def test_k_does_not_depend_on_units(unit, backend):
    x, y = naive.problem(6)
    units = np.array([1e150, 1e-150, 3, 1e20, 1e-7])
    plain, other = gpusel.ridge(x, y), gpusel.ridge(x * units, y * unit, backend=backend)
    np.testing.assert_allclose(other.rules["k"], plain.rules["k"], rtol=1e-8)
    for name in ("coef", "std_error"):
        expected = getattr(plain, name) * unit / np.append(1, units)
        np.testing.assert_allclose(getattr(other, name), expected, rtol=1e-8)
    assert other.press == pytest.approx(plain.press * unit**2, rel=1e-8, abs=0)


@pytest.mark.parametrize("unit", [1e-140, 1e140])
def test_an_unscaled_k_has_the_squared_units_of_the_columns(unit):
    x, y = naive.problem(6)
    plain, other = (gpusel.ridge(x * u, y, scale=False, h2=0) for u in (1, unit))
    expected = plain.rules["k"] * np.where(plain.rules.index == "lawless_wang", 1, unit**2)
    np.testing.assert_allclose(other.rules["k"], expected, rtol=1e-8)


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("rule", ["auto", *RULES])
def test_a_stack_equals_its_problems_and_a_failure_spoils_no_other(rule, scale, backend):
    sizes = [30, 13, 6, 4, 20, 20, 20, 1, 0]
    x, y = map(np.array, zip(*(naive.problem(seed) for seed in range(len(sizes))), strict=True))
    y = np.stack([y, y[::-1]], axis=-1)
    x[1, :, 0], x[4], y[5, :, 1] = x[1, :, 1] - x[1, :, 2], 2.0, 1.0
    weights = np.arange(30) < np.array(sizes)[:, None]
    block = Block(*map(backend.asarray, (x, y, weights)))
    spectrum = decompose(reduce_block(block, True, backend), scale)
    choice = choose(spectrum, rule, Settings(folds=4), block)
    coef = backend.to_host(Path.at(spectrum, choice.k[:, None, :]).coef)
    for (i, j), k in np.ndenumerate(choice.k):
        rows, reason = slice(sizes[i]), choice.reason[i, j]
        if reason:
            assert np.isnan(k)
            with pytest.raises(gpusel.InputError):
                gpusel.ridge(x[i, rows], y[i, rows, j], k=rule, scale=scale)
            continue
        alone = gpusel.ridge(x[i, rows], y[i, rows, j], k=rule, scale=scale, folds=4)
        assert (k, choice.rule[i, j]) == (pytest.approx(alone.k, rel=1e-7), alone.rule), (i, j)
        np.testing.assert_allclose(coef[i, 0, j], alone.coef[1:], rtol=1e-6)


def test_hoerl_kennard_does_not_depend_on_the_basis_of_equal_eigenvalues(backend):
    rng = np.random.default_rng(0)
    X = 1.0 - 2 * (np.arange(32)[:, None] >> np.arange(4) & 1)  # an orthogonal design
    y = X @ [1, 0.5, 0.3, 0] + rng.normal(size=32)
    explained = ((X.T @ y) ** 2).sum() / 32
    for order in (rng.permutation(32) for _ in range(4)):
        fit = gpusel.ridge(X[order], y[order], k="hoerl_kennard", backend=backend)
        assert fit.k == pytest.approx((32 * y.var() - explained) / 27 / explained)
