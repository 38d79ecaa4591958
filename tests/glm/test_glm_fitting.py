"""Single fits, their criteria and separation, beside R, MuMIn, statsmodels and mpmath."""

import mpmath
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog

from gpusel.errors import InputError
from gpusel.glm.families import BINOMIAL, POISSON, family_named
from gpusel.glm.fitting import fit_columns
from gpusel.glm.rows import GlmRows, merge_equal_rows
from gpusel.subsets.goal import Effort, Goal
from gpusel.subsets.solve import solve
from tests.glm import cases
from tests.glm.cases import engine_of, planted

CRITERIA_IN_R = """function(x, y, weights, trials, offset, name) {
  y <- c(y); weights <- c(weights); trials <- c(trials); offset <- c(offset)
  if (name == "binomial") y <- round(cbind(y, 1 - y) * trials)
  fit <- function(x) glm(y ~ x, name, weights = weights, offset = offset, epsilon = 1e-13)
  full <- fit(x)
  part <- fit(x[, 1:2])
  dispersion <- sum(residuals(full, "pearson")^2) / df.residual(full)
  n <- nobs(part)
  suppressWarnings(c(AIC(part), MuMIn::AICc(part), BIC(part), AIC(part, k = 3), dispersion,
    MuMIn::QAIC(part, chat = dispersion), MuMIn::QAICc(part, chat = dispersion),
    MuMIn::QAIC(part, chat = dispersion, k = log(n))))
}"""


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("spread", [0.0, 0.8], ids=["underdispersed", "overdispersed"])
def test_the_criteria_are_those_of_r_and_mumin(r, family, spread):
    from rpy2.robjects import default_converter, numpy2ri

    rng = np.random.default_rng(0)
    x = rng.integers(0, 3, (80, 4)) * 1.0  # so that rows are merged
    offset = rng.integers(0, 2, 80) / 2
    weights = rng.integers(1, 3, 80) * 1.0
    trials = rng.integers(5, 300, 80) * 1.0
    mean = family_named(family).mean(0.3 * x[:, 0] + offset + spread * rng.normal(size=80))
    y = np.round(mean * trials) / trials if family == "binomial" else np.round(60 * mean)
    with (default_converter + numpy2ri.converter).context():
        theirs = r(CRITERIA_IN_R)(x, y, weights, trials, offset, family)

    def values(name, criteria):
        engine = engine_of(rows, name)
        scale = engine.problem.scale
        deviance = engine.score(np.arange(4)[None] < 2)[0].loss[0] * scale.null_deviance
        return scale, [scale.statistic(criterion, deviance, 2) for criterion in criteria]

    rows = GlmRows(x, y, weights, offset, trials if family == "binomial" else None)
    _, plain = values(family, ["aic", "aicc", "bic", 3.0])
    scale, quasi = values(f"quasi{family}", ["aic", "aicc", "bic"])
    assert (scale.dispersion > 1) == (spread > 0)
    assert_allclose([*plain, scale.dispersion, *quasi], theirs, rtol=1e-8)


@pytest.mark.parametrize("family", [BINOMIAL, POISSON], ids=lambda family: family.name)
@pytest.mark.parametrize("intercept", [True, False])
def test_a_fit_is_that_of_statsmodels(family, intercept):
    rng = np.random.default_rng(1)
    base = planted(family.name, 5)
    x = np.column_stack([base.x * [1, 1e4, 1e-3, 1, 1] + 3, base.x[:, 0] - base.x[:, 3]])
    weights = rng.integers(0, 3, len(x)) * 1.0
    offset = rng.normal(size=len(x)) / 3
    ours = fit_columns(GlmRows(x, base.y, weights, offset), range(6), family, intercept)

    design = sm.add_constant(x[:, :5]) if intercept else x[:, :5]
    kind = sm.families.Binomial() if family.is_binomial else sm.families.Poisson()
    theirs = sm.GLM(base.y, design, kind, offset, freq_weights=weights).fit(tol=1e-13)
    assert ours.aliased.tolist() == [False] * design.shape[1] + [True]
    assert_allclose(ours.coefficients, [*theirs.params, np.nan], rtol=1e-7)
    assert_allclose([ours.deviance, ours.pearson], [theirs.deviance, theirs.pearson_chi2])
    assert_allclose(ours.predictor, design @ theirs.params + offset, atol=1e-7)
    assert not ours.separated.any()


def test_huge_counts_keep_the_digits_of_their_deviance():
    group = np.arange(40) % 2
    y = np.random.default_rng(0).poisson(1e13 * (1 + group)) * 1.0
    with mpmath.workdps(50):
        means = [mpmath.fsum(y[group == each]) / 20 for each in (0, 1)]
        exact = 2 * mpmath.fsum(k * mpmath.log(k / means[g]) for k, g in zip(y, group, strict=True))
    ours = fit_columns(GlmRows(group[:, None] * 1.0, y), [0], POISSON).deviance
    assert ours == pytest.approx(float(exact), rel=1e-7)


@pytest.mark.parametrize("kind", ["separated", "rare levels", "equal rows"])
def test_the_separated_rows_are_those_that_some_direction_moves(kind):
    """The oracle is one linear program on all the rows, with no fit before it."""
    count = 0
    for seed in range(12):
        rows, name, _, intercept = cases.random_case(kind, seed, count=5)
        family = family_named(name)
        ours = fit_columns(rows, range(rows.x.shape[1]), family, intercept)
        x = sm.add_constant(rows.x, has_constant="add") if intercept else rows.x
        sides = 1.0 * (rows.y == family.largest_mean) - (rows.y == 0)
        n, p = x.shape
        moved = linprog(
            np.r_[np.zeros(p), -np.abs(sides)],
            A_ub=np.c_[-sides[:, None] * x, np.eye(n)],
            b_ub=np.zeros(n),
            A_eq=np.c_[x, np.zeros((n, n))][sides == 0],
            b_eq=np.zeros(np.count_nonzero(sides == 0)),
            bounds=[(None, None)] * p + [(0, 1)] * n,
        )
        assert_array_equal(ours.separated, moved.x[p:] > 0.5)
        moves = x @ ours.direction
        assert_array_equal(np.sign(moves) * (np.abs(moves) > 1e-7), sides * ours.separated)
        count += ours.separated.any()
    assert count >= 1


def test_which_coefficients_diverge():
    level = np.repeat([0, 1, 2, 3], 4)
    x = np.eye(4)[level, 1:]
    y = np.array([0, 1, 1, 1, 0, 0, 0, 0, 1, 1, 1, 1, 0, 0, 1, 1.0])
    fit = fit_columns(GlmRows(x, y), range(3), BINOMIAL)
    assert_allclose(fit.coefficients, [np.log(3), -np.inf, np.inf, -np.log(3)])
    assert fit.deviance == pytest.approx(-2 * np.log(0.25 * 0.75**3 * 0.5**4), rel=1e-12)

    # Any cut between the two middle rows separates, so the intercept may have either sign.
    fit = fit_columns(GlmRows(np.c_[[-2.0, -1, 1, 2]], np.array([0, 0, 1, 1.0])), [0], BINOMIAL)
    assert_array_equal(fit.coefficients, [np.nan, np.inf])
    assert fit.deviance == 0

    # A row that is fitted within 1e-100 of its response is not therefore separated.
    x = np.c_[[0.0, 1, 2, 3, 4, 5, 1e4]]
    fit = fit_columns(GlmRows(x, np.array([0, 0, 1, 0, 1, 1, 1.0])), [0], BINOMIAL)
    assert not fit.separated.any()
    assert np.isfinite(fit.coefficients).all()


def test_only_equal_rows_are_merged():
    x = np.tile([[1e20, 0.0], [1e20, 1.0], [0.0, 1.0]], (30, 1))  # the first two hash alike
    y = np.random.default_rng(0).poisson(3.0, 90) * 1.0
    merged, within = merge_equal_rows(GlmRows(x, y), POISSON)
    assert len(merged.y) < 40
    assert merged.prior @ merged.x[:, 1] == 60
    means = np.array([0.5, 2.0]) @ [x[:, 0] > 0, x[:, 1]]
    merged_means = np.array([0.5, 2.0]) @ [merged.x[:, 0] > 0, merged.x[:, 1]]
    on_merged = merged.prior @ POISSON.unit_deviance(merged.y, merged_means)
    assert on_merged + within == pytest.approx(sm.families.Poisson().deviance(y, means))


def test_what_has_no_answer_is_refused():
    rows = planted("poisson", 4, n=5, effects=1)
    with pytest.raises(InputError, match="nothing to explain"):
        engine_of(GlmRows(rows.x, np.full(5, 2.0)), "poisson")
    with pytest.raises(InputError, match="'cp' is for least squares"):
        solve(engine_of(rows, "poisson"), Goal(criterion="cp"), Effort())
    with pytest.raises(InputError, match="Give dispersion"):
        solve(engine_of(rows, "quasipoisson"), Goal(criterion="aic"), Effort())
    with pytest.raises(InputError, match="Unknown family 'gamma'"):
        family_named("gamma")


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("seed", range(6))
def test_sparse_heavy_tailed_columns_are_fitted(family, seed):
    """Every fit is certified, and no further column raises the deviance."""
    rng = np.random.default_rng(seed)
    x = np.exp(2 * rng.normal(size=(60, 24))) * (rng.random((60, 24)) < 0.3)
    mean = family_named(family).mean(np.clip(x[:, :6] @ rng.normal(size=6), -10, 10))
    y = rng.binomial(1, mean) if family == "binomial" else rng.poisson(mean)
    rows = GlmRows(x, y * 1.0, np.exp(2 * rng.normal(size=60)), 3 * rng.normal(size=60))
    loss = engine_of(rows, family).score(np.tri(25, 24, -1, dtype=bool))[0].loss
    assert (np.diff(loss) <= 1e-9).all()
