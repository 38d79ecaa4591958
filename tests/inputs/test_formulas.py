"""Formulas, against R's `model.matrix`."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import gpusel
from gpusel import InputError
from gpusel.inputs.prepare import make_design
from tests.in_r import r_frame


def sample(n, seed, spread=1.0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "y": rng.uniform(1, 9, n),
            "a": spread * rng.normal(size=n),
            "b": rng.uniform(0.5, 4, n),
            "hp": rng.integers(60, 330, n),
            "cyl": np.resize([4, 10, 6], n),
            "f": rng.permutation(np.resize(["mid", "low", "top"], n)),
            "g": pd.Categorical(rng.permutation(np.resize(["u", "v"], n)), ["v", "u"]),
            "on": rng.permutation(np.resize([True, False], n)),
            "Infant.Mortality": rng.normal(size=n),
            "1224 nm": rng.normal(size=n),
            "lambda": rng.normal(size=n),
        }
    )


DATA, NEW = sample(60, 0), sample(12, 1, spread=3.0)

SAME_COLUMNS = [
    ".",
    ". - a - f",
    "a + b - 1",
    "0 + a + b",
    "a * b",
    "b:a + a",
    "a * b * hp - a:b:hp",
    "(a + b + f)^2",
    "(a + b + f + g)^3",
    "(a + b) * (f + g)",
    "(. - cyl - on)^2",
    "f / a",
    "f / g",
    "f + a %in% f",
    "f:a",
    "f * g * a",
    "a + on + a:on",
    "I(hp^2) + I(hp**3) + I(hp^9)",
    "I(-a^2) + I(2^-b) + I(b^2^0.5) + I(a / b * hp) + I((a + 1) * 2)",
    "I(hp %% 7) + I(hp %/% 7) + I(-hp %% 7) + I(1 / hp) + I(1e5 * a) + I(0.0001 * b)",
    "log(hp) + log(b, 2) + log(b, base = 3) + log10(hp) + log2(b) + log1p(b)",
    "sqrt(hp) + exp(a) + abs(a) + sin(2 * pi * b) + cos(b) + tanh(a) + atan(a)",
    "floor(a) + ceiling(a) + round(b, 1) + sign(a) + pmax(a, 0) + pmin(a, b)",
    "factor(cyl)",
    "as.factor(cyl) * a",
    "factor(cyl):a",
    "factor(cyl, levels = c(10, 4, 6))",
    "relevel(f, ref = 'top') * b",
    "relevel(factor(cyl), '6')",
    "I(a > 0) + I(hp >= 200 & b < 3) + I(!on) + I(a < 0 | on)",
    "I(f == 'low') + I(cyl != 4) + I(cyl %in% c(4, 6))",
    "ifelse(on, a, 0) + as.numeric(on) + I(a * (b > 2))",
    "scale(hp) + scale(b, scale = FALSE)",
    "poly(hp, 3)",
    "poly(a, degree = 4) * g",
    "poly(hp, 3, raw = TRUE)",
    "poly(a, 1)",
    "poly(a, b, degree = 2)",
    "poly(log(b), 2):poly(a, 2)",
    "ns(a, 3)",
    "ns(hp, df = 5) + ns(a)",
    "ns(a, knots = c(-0.5, 0.5), Boundary.knots = c(-1, 1))",
    "ns(a, 3) * f",
    "bs(a)",
    "bs(hp, df = 6) + bs(a, df = 4, degree = 2)",
    "bs(a, knots = c(-0.5, 0.5), degree = 1)",
    "cut(hp, c(0, 100, 200, 1000)) * a",
    "cut(a, c(-Inf, -0.5, 0, 0.12345, Inf))",
    "cut(cyl, c(4, 6, 10), include.lowest = TRUE)",
    "cut(cyl, breaks = c(4, 6, 10), include.lowest = TRUE, right = FALSE)",
    "cut(hp, c(Inf, 150.5, 0), labels = c('slow', 'fast'))",
    "cut(b, c(0, 2.0001, 2.5, 1e5), dig.lab = 5) + cut(hp + 1000, c(1000, 1200, 1204, 2000))",
    "a + offset(log(b)) + offset(hp)",
    "Infant.Mortality * `1224 nm` + log(abs(`1224 nm`)) + lambda",
]

_MODEL_MATRIX = """function(text, data, new) {
    frame <- model.frame(as.formula(text, asNamespace("splines")), data)
    terms <- terms(frame)
    later <- suppressWarnings(model.frame(terms, new, xlev = .getXlevels(terms, frame)))
    x <- model.matrix(terms, frame)
    own <- attr(x, "assign") > 0
    offset <- function(frame) c(model.offset(frame), 0)
    list(x[, own, drop = FALSE], model.matrix(terms, later)[, own, drop = FALSE], colnames(x)[own],
         attr(terms, "term.labels"), offset(frame), offset(later), attr(terms, "intercept"))
}"""


def plain(names):
    """R puts backticks around a column on its own, and gpusel does not."""
    return ["1224 nm" if name == "`1224 nm`" else name for name in names]


@pytest.mark.parametrize("right", SAME_COLUMNS)
def test_columns_and_names_are_those_of_model_matrix(r, right):
    formula = f"y ~ {right}"
    x, later, names, labels, offset, later_offset, intercept = r(_MODEL_MATRIX)(
        formula, r_frame(DATA), r_frame(NEW)
    )
    design = make_design(formula, DATA)
    every = range(len(design.terms))
    block, encoded = design.rows.gather(), design.coding.encode(NEW, every)

    assert list(design.terms.names(every)) == plain(labels)
    assert list(design.terms.column_names) == plain(names)
    assert design.intercept == intercept[0]
    for ours, theirs in ((block.x, x), (encoded.x, later)):
        np.testing.assert_allclose(ours, np.array(theirs), rtol=1e-11, atol=1e-12)
    for ours, theirs in ((block.offset, offset), (encoded.offset, later_offset)):
        np.testing.assert_allclose([] if ours is None else ours, np.array(theirs)[:-1])


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ f + g + a - 1",
        "y ~ f * a - 1",
        "y ~ f:g",
        "y ~ f:g - 1",
        "y ~ a + f:g + f:g:a",
        "y ~ a + I(a^2) + f:a",
        "log(y) ~ a + I(b - mean(b)) + I(hp / sd(hp)) + I(a > median(a))",
        "I(y / b) ~ ns(a, knots = quantile(a, c(0.3, 0.6))) + splines::bs(b, 4)",
        "on ~ a + b",
    ],
)
def test_the_model_of_all_terms_is_that_of_lm(r, formula):
    fit = r("""function(text, data) {
        fit <- lm(as.formula(text, asNamespace("splines")), data)
        c(fit$rank, deviance(fit))
    }""")
    rank, rss = fit(formula, r_frame(DATA))
    last = gpusel.best_subsets(formula, DATA).table.iloc[-1]
    assert (last.q, last.rss) == (rank, pytest.approx(rss, rel=1e-10))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64", "Int16", "float32"])
def test_a_power_of_integers_is_neither_xor_nor_an_overflow(dtype):
    data = pd.DataFrame({"y": [1.0, 2.0], "hp": pd.array([110, 93], dtype)})
    x = make_design("y ~ I(hp^2) + I(-hp) + hp:I(hp^20)", data).rows.gather().x
    np.testing.assert_allclose(x[0], [12100, -110, 110.0**21], rtol=1e-15)


ODD_NAMES = [
    *["a.b", "unit price", "größe", "价格", "class", "if", "T", "pi", "1", "2x", "a:b", "a+b"],
    *["y ~ x", ".", "log(x)", "back`tick", "back\\slash", "it's", 'say "x"', "two\nlines", "%"],
    *["Intercept", "__import__('os').mkdir('ran')", "`); dir.create('ran'); (`"],
]


@pytest.mark.parametrize("name", ODD_NAMES)
def test_any_name_stays_text(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = DATA[["a", "b"]].assign(**{name: DATA.hp, f"{name}!": DATA.y + DATA.hp})
    fit = gpusel.best_model(data, f"{name}!")
    assert fit.terms == (name,)
    again = gpusel.best_model(fit.formula, data)
    assert (again.terms, again.rss) == (fit.terms, pytest.approx(fit.rss))
    np.testing.assert_allclose(fit.predict(data[[name]]), fit.fitted)
    assert not list(tmp_path.iterdir())


def test_r_reads_odd_names_as_we_write_them(r):
    names = [name for name in ODD_NAMES if name != "."]  # R cannot quote a dot
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(40, len(names) + 1)), columns=[*names, "the y"])
    fit = gpusel.best_model(data, "the y", include=names)
    refit = r("function(text, data) deviance(lm(as.formula(text), data))")
    assert refit(fit.formula, r_frame(data))[0] == pytest.approx(fit.rss)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ a + hq", "no column 'hq'"),
        ("y ~ infant.mortality", "Did you mean 'Infant.Mortality'"),
        ("Y ~ .", "no column 'Y'. Did you mean 'y'"),
        ("y ~ 1224 nm", "backticks"),
        ("~ a", "no response"),
        ("a + b", "no response"),
        ("y ~ a +", "ends too soon"),
        ("y ~ (a + b", "ends too soon"),
        ("y ~ a + y", "response y is also a term"),
        ("y ~ 2 * a", r"inside I\(\)"),
        ("y ~ a^0.5", r"inside I\(\)"),
        ("y ~ a + (1 | f)", "random effects"),
        ("y ~ np.log(b)", "Did you mean 'log'"),
        ("y ~ C(cyl)", r"factor"),
        ("y ~ LOG(b)", "Did you mean 'log'"),
        ("y ~ lag(b)", r"cannot call 'lag'\. Compute its values first"),
        ("y ~ logit(b)", r"cannot call 'logit'\. Compute its values first"),
        ("y ~ eval('1')", "cannot call 'eval'"),
        ("y ~ log(a)", r"log\(a\) is infinite or undefined in row \d+ .*where a is -"),
        ("y ~ log(f)", "numbers are needed"),
        ("y ~ log(b, 2, 3)", "arguments that log does not take"),
        ("y ~ log(.)", "dot in a call"),
        ("y ~ I(2)", "uses no column"),
        ("y ~ poly(cyl, 3)", "less than the 3 distinct values"),
        ("y ~ log(poly(b, 2))", "several columns"),
        ("y ~ ns(a, knots = 99)", "knots must lie between"),
        ("y ~ relevel(f, 'none')", "ref must be one of 'low', 'mid', 'top'"),
        ("y ~ factor(cyl, levels = c(4, 6))", "levels lack '10'"),
        ("f ~ a", "Column 'f' should hold numbers"),
        ("cbind(y, a) ~ b", "2 responses"),
        ("y ~ " + "(" * 2000 + "a" + ")" * 2000, "nested too deeply"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_formula_is_explained(formula, message):
    with pytest.raises(InputError, match=message):
        gpusel.best_subsets(formula, DATA)


@pytest.mark.parametrize(
    "right",
    [
        ".^2",
        ".^50",
        "*".join(f"x{j}" for j in range(40)),
        "factor(x1):factor(x2)",
        "poly(x1, x2, x3, x4, x5, degree = 30)",
        "bs(x1, 200):bs(x2, 200)",
    ],
    ids=lambda text: text[:20],
)
def test_more_than_20000_columns_are_refused_before_they_are_made(right):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 300))).add_prefix("x")
    make_design("x0 ~ bs(x1)", data)  # imports are not what is measured
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="more than 20,000 columns"):
            make_design(f"x0 ~ {right}", data)
        assert tracemalloc.get_traced_memory()[1] < 50e6  # 20,000 columns are 160 MB
    finally:
        tracemalloc.stop()


def test_columns_that_are_taken_as_they_come_have_no_limit():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(6, 21_001))).add_prefix("x")
    assert len(make_design("x0 ~ .", data).terms) == 21_000
    assert len(make_design("x0 ~ " + " + ".join(data.columns[1:5001]), data).terms) == 5000
