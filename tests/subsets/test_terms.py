"""Factors, splines, groups and the hierarchy, through the public searches."""

import json
import pickle
from dataclasses import replace

import mpmath
import numpy as np
import pandas as pd
import pytest

import gpusel
from gpusel import InputError
from gpusel.subsets.goal import Goal
from tests import naive
from tests.in_r import r_frame
from tests.searching import assert_same, chosen, problem_of, search, terms_of

EVERY = 1000


def sample(seed, n=70):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 4)), columns=["a", "b", "c", "o"])
    data["f"], data["g"] = rng.choice(["p", "q", "r"], n), rng.choice(["u", "v"], n)
    data["k"], data["w"] = rng.integers(1, 4, n), rng.uniform(0.2, 3, n)
    data["y"] = data.a * (1 + data.b) + (data.f == "q") + data.o + rng.normal(size=n)
    return data


def models(*arguments, **keywords):
    """Every valid model's terms."""
    return set(gpusel.best_subsets(*arguments, nbest=EVERY, **keywords).table.terms)


# For each candidate, the others that the hierarchy asks for.
FAMILIES = [
    {"a": "", "b": "", "f": "", "g": "", "a:b": "a b", "a:f": "a f", "f:g": "f g"},
    {"a": "", "I(a^2)": "a", "I(a^3)": "a I(a^2)", "f": "", "a:f": "a f", "c": ""},
    {"a": "", "f": "", "g": "", "a:f": "a f", "a:g": "a g", "f:g": "f g", "a:f:g": "a:f a:g f:g"},
    {
        "ns(a, 3)": "",
        "poly(b, 2)": "",
        "factor(k)": "",
        "g": "",
        "c": "",
        "factor(k):c": "factor(k) c",
    },
    {"b": "", "c": "", "f": "", "f:a": "f", "g": "", "b:c": "b c"},
    {"a": "", "b": "", "a:b": "a b", "a:f": "a", "g:c": ""},
]

_BRUTE_FORCE = """function(data, offered, models, weighted, extra) {
    library(splines)
    if (!weighted) data$w <- 1
    data <- data[complete.cases(data[c(all.vars(reformulate(c(offered, extra), "y")), "w")]), ]
    data <- data[data$w > 0, ] # lm would place knots by these rows too
    fit <- function(terms) lm(as.formula(paste("y ~", terms, extra)), data, weights = w)
    sapply(lapply(models, fit), function(m) c(m$rank, deviance(m), nobs(m), BIC(m)))
}"""


@pytest.mark.parametrize("seed", range(36))
def test_every_model_is_that_of_lm(r, seed):
    rng, data, family = np.random.default_rng(seed), sample(seed), FAMILIES[seed % len(FAMILIES)]
    weighted, offset, holes, gap, intercept, choose = rng.random(6) < [0.5, 0.5, 0.6, 0.4, 0.7, 0.6]
    data.loc[:3, "w"] = 0.0
    if gap:
        data.loc[data.f == "r", "g"] = "u"
    if holes:
        data = data.mask(rng.random(data.shape) < 0.02)
    data["f"] = pd.Categorical(data.f, ["unused", *rng.permutation(["p", "q", "r"])])
    include, exclude = rng.permutation(list(family))[:2, None].tolist() if choose else ([], [])
    exclude = [
        t for t in exclude if not any(t in needs.split() or t == needs for needs in family.values())
    ]
    offered = [term for term in family if term not in exclude]
    needs = {t: {u for u in offered if f" {u} " in f" {family[t]} "} for t in offered}
    sets = [{t for j, t in enumerate(offered) if m >> j & 1} for m in range(1 << len(offered))]
    sets = [s for s in sets if s >= set(include) and all(needs[t] <= s for t in s)]

    extra = " + offset(o)" * int(offset) + (" + 1" if intercept else " - 1")
    rights = [" + ".join(t for t in offered if t in s) for s in sets]
    strings = r["c"]
    q, rss, n, bic = np.array(
        r(_BRUTE_FORCE)(r_frame(data), strings(*offered), strings(*rights), bool(weighted), extra)
    )
    formula = f"y ~ {' + '.join(family)}{extra}"
    options = {"weights": "w" if weighted else None, "include": include, "exclude": exclude}
    found = gpusel.best_subsets(formula, data, nbest=EVERY, **options)

    def key(terms):
        return frozenset(frozenset(term.split(":")) for term in terms)

    ours = {key(row.terms): (row.q, row.rss) for row in found.table.itertuples()}
    assert ours == {key(s): (q[i], pytest.approx(rss[i], rel=1e-9)) for i, s in enumerate(sets)}
    assert found.n == n[0]
    winners = gpusel.best_subsets(formula, data, **options).table
    np.testing.assert_allclose(winners.rss, [rss[q == each].min() for each in np.unique(q)], 1e-9)
    best = gpusel.best_model(formula, data, criterion="bic", **options)
    assert best.bic == pytest.approx(bic.min(), rel=1e-9)


@pytest.fixture(scope="module")
def reference(data_dir):
    return json.loads((data_dir / "reference" / "best_subsets.json").read_text())


@pytest.mark.parametrize("name", ["cars93_complete_cases", "cars93_all_rows"])
def test_whole_factors_of_the_reference(data_dir, reference, name):
    case = reference["whole_factors"][name]
    data = data_dir / case["file"]
    data = gpusel.read_table(data).dropna() if "complete" in name else data
    found = gpusel.best_subsets(case["formula"], data, nbest=EVERY)
    table = found.table
    assert (found.n, len(table)) == (case["n"], 512)
    assert table.rss[0] == pytest.approx(case["null_rss"], rel=1e-9)
    for best in case["best"]:
        rivals = table[table.terms.map(len) == best["n_terms"]]
        row = rivals.loc[rivals.rss.idxmin()]
        assert (list(row.terms), row["size"]) == (best["terms"], best["n_columns"])
        assert [row.rss, row.aic, row.bic] == pytest.approx(
            [best["rss"], best["aic"], best["bic"]], rel=1e-9
        )
    by_size = gpusel.best_subsets(case["formula"], data)
    for best in case.get("best_by_size", ()):
        fit = by_size.model(best["size"])
        assert (list(fit.terms), fit.rss) == (best["terms"], pytest.approx(best["rss"], rel=1e-9))
    for criterion in ("aic", "bic"):
        fit = gpusel.best_model(case["formula"], data, criterion=criterion)
        assert list(fit.terms) == case[f"best_{criterion}"]["terms"]


@pytest.mark.parametrize("name", ["hitters", "college"])
def test_dummy_coded_sets_of_the_reference(data_dir, reference, name):
    case = reference["dummy_coded"][name]
    found = gpusel.best_subsets(data_dir / case["file"], case["response"])
    assert found.n == case["n"]
    for best in case["best"]:
        fit = found.model(best["size"])
        assert list(fit.coef.index[1:]) == best["columns"]
        assert fit.rss == pytest.approx(best["rss"], rel=1e-9)


TRICKY = [
    "y ~ f * g * a",
    "y ~ f * g + a - 1",
    "y ~ f:g + a + a:f - 1",
    "y ~ f / a + g / f",
    "y ~ a:b + a:f + g:b + c",
    "log(w) ~ f:g + f:factor(k) + poly(a, 2) + offset(o)",
]


@pytest.mark.parametrize("hierarchy", [True, False])
@pytest.mark.parametrize("formula", TRICKY)
def test_the_reference_level_changes_nothing(formula, hierarchy):
    data = sample(1)
    data.loc[data.f == "p", "g"] = "v"
    first, *others = (
        gpusel.best_subsets(
            formula,
            data.assign(f=pd.Categorical(data.f, list(f)), g=pd.Categorical(data.g, list(g))),
            nbest=EVERY,
            hierarchy=hierarchy,
        ).table
        for f, g in [("pqr", "uv"), ("qrp", "vu"), ("rpq", "uv")]
    )
    for other in others:
        pd.testing.assert_frame_equal(first, other, rtol=1e-9)


@pytest.mark.parametrize("hierarchy", [True, False])
@pytest.mark.parametrize("formula", [*TRICKY, "y ~ a * b * f + I(a^2)"])
def test_each_formula_refits_to_the_same_rss(r, formula, hierarchy):
    data = sample(2)
    found = gpusel.best_subsets(formula, data, nbest=3, hierarchy=hierarchy, weights="w")
    lm = r("function(text, data) deviance(lm(as.formula(text), data, weights = w))")
    in_r = r_frame(data)
    for row in found.table.itertuples():
        text = found.model(row.size, row.rank).formula
        assert lm(text, in_r)[0] == pytest.approx(row.rss, rel=1e-9), text
        again = gpusel.best_subsets(text, data, weights="w").table
        assert again.rss.min() == pytest.approx(row.rss, rel=1e-9), text


def test_powers_and_products_need_what_divides_them():
    data = sample(3)
    found = models("y ~ a + b + I(a^2) + I(a * b) + I(a^2 * b) + log(w) + I(log(w)^2)", data)
    assert len(found) == 9 * 3
    assert ("a", "b", "I(a^2)", "I(a * b)", "I(a^2 * b)") in found
    assert ("a", "b", "I(a^2)", "I(a^2 * b)") not in found
    assert ("I(a^3)",) in models("y ~ b + I(a^3)", data)


def test_without_the_hierarchy_only_numeric_terms_are_free():
    found = models("y ~ a * b + a * f + I(a^2)", sample(3), hierarchy=False)
    assert {("a:b",), ("I(a^2)",)} <= found
    assert all({"a", "f"} <= set(terms) for terms in found if "a:f" in terms)


def test_include_brings_parents_and_takes_any_spelling():
    found = models("y ~ a * f + I(b^2) + c", sample(3), include=["f : a", "I(b ** 2)"])
    assert found == {("a", "f", "I(b^2)", "a:f"), ("a", "f", "I(b^2)", "c", "a:f")}


def test_an_excluded_term_was_never_offered():
    data = sample(4)
    data.loc[:20, "c"] = np.nan
    without = gpusel.best_subsets("y ~ a + b + a:f", data, nbest=EVERY)
    excluded = gpusel.best_subsets(
        "y ~ a * f + b + c - a + a", data, nbest=EVERY, exclude=["f", "c"]
    )
    assert excluded.n == 70
    assert sorted(excluded.table.rss) == pytest.approx(sorted(without.table.rss))


def test_groups_enter_whole():
    data = sample(5)
    assert models("y ~ a + b + c", data, groups=[["c", "a"]]) == {
        (),
        ("b",),
        ("a", "c"),
        ("a", "c", "b"),
    }
    named = {"groups": {"pair": ["a", "f"]}}
    assert models("y ~ a * b + f", data, include="pair", **named) == {
        ("pair",),
        ("pair", "b"),
        ("pair", "b", "a:b"),
    }
    assert models("y ~ a + b + f", data, exclude="pair", **named) == {(), ("b",)}
    fit = gpusel.best_subsets("y ~ a + b + f", data, **named).model(3)
    assert (fit.formula, list(fit.coef.index)) == ("y ~ a + f", ["Intercept", "a", "fq", "fr"])
    np.testing.assert_allclose(fit.predict(data[["f", "a"]]), fit.fitted)


def test_groups_of_an_array():
    data = sample(5)
    x = data[["a", "b", "c", "o"]].to_numpy()
    fit = gpusel.best_subsets(x, data.y, groups=[["x4", "x1"]], exclude="x2").model(2)
    assert (fit.terms, fit.formula) == (("x1", "x4"), "y ~ x1 + x4")
    np.testing.assert_allclose(fit.predict(x), fit.fitted)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"include": "d"}, "include names 'd', which is not a candidate"),
        ({"exclude": ["A"]}, "exclude names 'A'.*Did you mean 'a'"),
        ({"include": "fq"}, "Did you mean 'f'"),
        ({"include": "a", "exclude": "a"}, "both include and exclude"),
        ({"groups": ["a", "b"]}, "list of lists"),
        ({"groups": [["a", "b"], ["b", "c"]]}, "'b' is in two groups"),
        ({"groups": {"c": ["a", "b"]}}, "name of another candidate"),
        ({"groups": [["a", "b:c"], ["b", "a:f"]]}, "needs another of them"),
    ],
)
def test_bad_choices_are_explained(options, message):
    with pytest.raises(InputError, match=message):
        gpusel.best_subsets("y ~ a * f + b * c", sample(6), **options)


def test_levels_and_cells_count_by_rank():
    data = sample(7)
    data.loc[data.f == "r", "g"] = "u"
    data.loc[:1, ["f", "w"]] = "weightless", 0.0
    data.loc[2, ["f", "y"]] = "incomplete", np.nan
    found = gpusel.best_subsets("y ~ f * g + one", data.assign(one="same"), nbest=9, weights="w")
    sizes = dict(zip(found.table.terms, found.table["size"], strict=True))
    assert sizes == {(): 0, ("g",): 1, ("f",): 2, ("f", "g"): 3, ("f", "g", "f:g"): 4}
    assert found.aliased == ("one",)


SURFACE = "z ~ x * y + I(x^2) + I(y^2) + I(x^3) + I(x^2):y + I(x * y^2) + I(y^3)"


def field(seed, half_width, n=60):
    """Coordinates on a grid of 1/64, so that moving the origin rounds nothing."""
    rng = np.random.default_rng(seed)
    u, v = rng.uniform(-1, 1, (2, n))
    x, y = np.round(np.array([u, v]) * half_width * 64) / 64
    z = u + v * v + 0.5 * u**3 + 0.3 * rng.normal(size=n)
    near = pd.DataFrame({"x": x, "y": y, "z": z, "w": rng.uniform(0.5, 2, n)})
    near["f"] = rng.choice(["p", "q", "r"], n)
    return near, near.assign(x=x + 500_000, y=y + 4_000_000)


@pytest.mark.parametrize("half_width", [1, 100, 10_000])
@pytest.mark.parametrize("formula", [SURFACE, "z ~ f * (x * y + I(y^2))"])
def test_the_origin_of_a_surface_changes_nothing(formula, half_width):
    (near, far), (new_near, new_far) = field(0, half_width), field(1, half_width)
    here, there = (gpusel.best_subsets(formula, d, weights="w", nbest=3) for d in (near, far))
    pd.testing.assert_frame_equal(here.table, there.table, rtol=1e-9)
    size = here.table["size"].max()
    here, there = here.model(size), pickle.loads(pickle.dumps(there.model(size)))
    pd.testing.assert_frame_equal(
        here.predict(new_near, "prediction"), there.predict(new_far, "prediction"), rtol=1e-9
    )
    assert there.press == pytest.approx(here.press, rel=1e-9)
    chunks = gpusel.best_subsets(formula, [far[:25], far[25:]], weights="w")
    assert chunks.model(size).rss == pytest.approx(here.rss, rel=1e-9)


def test_a_far_surface_with_an_empty_cell(r):
    near = field(4, 1)[0]
    data = near.assign(x=near.x + 5000, g=np.where((near.f == "r") | (near.y > 0), "u", "v"))
    fit = gpusel.best_subsets("z ~ f * g * x", data).model(9)
    coef = r("function(data) coef(lm(z ~ f * g * x, data, tol = 1e-10))")(r_frame(data))
    assert fit.coef.isna().sum() == 2
    np.testing.assert_allclose(fit.coef, coef, rtol=1e-7)


def test_a_far_surface_has_the_coefficients_of_its_own_coordinates():
    far = field(2, 50)[1]
    fit = gpusel.best_subsets(SURFACE, far, weights="w").model(9)
    powers = [(0, 0), (1, 0), (0, 1), (2, 0), (0, 2), (3, 0), (1, 2), (0, 3), (1, 1), (2, 1)]
    with mpmath.workdps(120):
        rows = [map(mpmath.mpf, row) for row in far[["x", "y", "z", "w"]].to_numpy().tolist()]
        rows = [[w**0.5 * v for v in (*(x**i * y**j for i, j in powers), z)] for x, y, z, w in rows]
        gram = mpmath.matrix(rows).T * mpmath.matrix(rows)
        inverse = gram[:10, :10] ** -1
        coef = [float(value) for value in inverse * gram[:10, 10]]
        errors = [fit.sigma * float(inverse[j, j] ** 0.5) for j in range(10)]
        centred = [gram[j, j] - gram[0, j] ** 2 / gram[0, 0] for j in range(1, 10)]
        vif = [float(inverse[j, j] * centred[j - 1]) for j in range(1, 10)]
    np.testing.assert_allclose(fit.coef, coef, rtol=1e-9)
    np.testing.assert_allclose(fit.table.std_error, errors, rtol=1e-9)
    np.testing.assert_allclose(fit.table.vif[1:], vif, rtol=1e-9)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("z ~ x + I(x^3) + y + I(y^2)", {}),
        ("z ~ x + x:y", {}),
        ("z ~ x * y", {"exclude": "x"}),
        ("z ~ x * y", {"hierarchy": False}),
        ("z ~ x * y - 1", {}),
        ("z ~ f / x + y + I(y^2 / 100) + I(2 * x * y)", {}),
        ("z ~ log(y) * x + I(x^2) + y", {}),
    ],
)
def test_the_origin_stays_where_it_matters(r, formula, options):
    near = field(3, 1)[0]
    data = near.assign(x=near.x + 40, y=near.y + 30)
    found = gpusel.best_subsets(formula, data, nbest=4, **options)
    lm = r("function(f, d) with(lm(as.formula(f), d, tol = 1e-12), c(residuals, coefficients))")
    for row in found.table[1:].itertuples():
        fit = found.model(row.size, row.rank)
        theirs = np.array(lm(fit.formula, r_frame(data)))
        np.testing.assert_allclose(fit.residuals, theirs[:60], atol=1e-8)
        np.testing.assert_allclose(np.sort(fit.coef), np.sort(theirs[60:]), rtol=1e-5)


def far_field():
    u, v = np.random.default_rng(1).uniform(-10, 10, (2, 100))
    return pd.DataFrame({"N": 4e6 + u, "E": 5e5 + v, "z": u**3 / 400 + np.sin(v)})


@pytest.mark.parametrize(
    ("formula", "keywords"),
    [
        ("z ~ N + I(N^2) + I(N^3)", {"hierarchy": False}),
        ("z ~ N + I(N^2) + I(N^3) + I(N^4) - 1", {}),
        ("z ~ N + I(N^2) + I(N^3) + N:E", {}),
        ("z ~ poly(N, 3, raw = TRUE)", {"hierarchy": False}),
    ],
)
def test_a_power_that_rounding_would_wipe_out_is_refused(formula, keywords):
    with pytest.raises(gpusel.InputError, match=r"'N' lies so far from zero.*Subtract about 4"):
        gpusel.best_subsets(formula, far_field().assign(N=lambda d: d.N + 10), **keywords)


@pytest.mark.parametrize("formula", ["z ~ I(N^3) + E", "z ~ N + I(N^2)", "z ~ poly(N, 3)"])
def test_powers_that_keep_their_digits_are_not(formula):
    found = gpusel.best_subsets(formula, far_field(), hierarchy=False)
    assert (found.status, found.aliased) == ("optimal", ())


@pytest.mark.parametrize("seed", [149, 595, 671, 686])
def test_the_cells_of_two_factors_keep_their_rank(seed):
    """In about one case of 200, the turned columns of the cells come with a weak pivot."""
    rng = np.random.default_rng(seed)
    cell = rng.permutation(300) % 64
    blocks = [np.eye(f.max() + 1)[f, 1:] for f in (cell // 8, cell % 8, cell)]
    blocks.append(rng.normal(size=(300, 1)))
    x, terms = np.hstack(blocks), replace(terms_of(blocks), include=(0,))
    y = x @ rng.normal(size=x.shape[1]) + rng.normal(size=300)
    winners = naive.best_by_size(naive.all_models(x, y, terms))
    assert_same(search(problem_of(x, y, terms)), winners)


@pytest.mark.parametrize("seed", range(8))
def test_a_tolerance_holds_where_a_factor_makes_its_own_level_redundant(seed):
    rng = np.random.default_rng(seed)
    levels = np.eye(6)[rng.permutation(60) % 6, 1:]
    blocks = [levels, levels[:, :1], *rng.normal(size=(4, 60, 1))]
    blocks = [blocks[t] for t in rng.permutation(6)]
    x, terms = np.hstack(blocks), terms_of(blocks)
    y = 0.3 * x @ rng.normal(size=10) + 9 * levels[:, 0] + rng.normal(size=60)
    models = naive.all_models(x, y, terms)
    least = np.array([model.share for model in naive.best_by_size(models)])
    outcome = search(problem_of(x, y, terms), Goal(tolerance=0.02))
    assert set(chosen(outcome)) <= {model.terms for model in models}
    assert outcome.models.size.tolist() == list(range(10))
    assert (outcome.lower_bound <= least * (1 + 1e-9)).all()
    assert (0.98 * outcome.models.loss <= least * (1 + 1e-9)).all()
