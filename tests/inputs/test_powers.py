"""Powers far from zero: computed rightly or refused, whatever the order or company of the rows."""

import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import gpusel
from gpusel import batch

CUBIC = "y ~ x + I(x^2) + I(x^3)"
RAW = "y ~ poly(x, 3, raw = TRUE)"


def cubic(x, seed=0):
    """A frame, and the RSS of its cubic."""
    u = (x - x.mean()) / x.std()
    y = u + u**2 + u**3 + 0.1 * np.random.default_rng(seed).normal(size=len(x))
    return pd.DataFrame({"x": x, "y": y}), np.polyfit(u, y, 3, full=True)[1][0]


FIELD, FIELD_RSS = cubic(4e6 + np.round(np.random.default_rng(1).uniform(-30, 30, 100) * 64) / 64)
FIELDS = pd.concat([FIELD.assign(x=FIELD.x + 5e5 * i, f=f) for i, f in enumerate("abc")])


@pytest.mark.parametrize("formula", [CUBIC, RAW])
def test_the_origin_comes_from_all_the_rows_that_count(formula, backend):
    def rss(data, **keywords):
        return gpusel.best_model(formula, data, backend=backend, **keywords).rss

    raster, right = cubic(np.tile(4e6 + np.arange(20), 250))
    assert rss(raster) == pytest.approx(right, rel=1e-9)
    assert rss([part for _, part in raster.groupby("x")]) == pytest.approx(right, rel=1e-9)
    unused = pd.DataFrame({"x": np.linspace(-1, 1, 200), "y": np.nan, "w": 0.0})
    for data in (pd.concat([unused, FIELD]), [unused[["x", "y"]], FIELD]):
        assert rss(data) == pytest.approx(FIELD_RSS, rel=1e-9)
    weighted = pd.concat([unused.assign(y=0.0), FIELD.assign(w=1.0)])
    assert rss(weighted, weights="w") == pytest.approx(FIELD_RSS, rel=1e-9)


def test_large_data_and_an_iterator_that_comes_once(monkeypatch):
    monkeypatch.setattr("gpusel.inputs.design.memory.MOST_COPIED_CELLS", 10)
    monkeypatch.setattr("gpusel.inputs.streams.local.PEEK_CELLS", 10)
    for data in (FIELD, iter([FIELD[:50], FIELD[50:]])):
        assert gpusel.best_model(CUBIC, data).rss == pytest.approx(FIELD_RSS, rel=1e-9)
    misleading = pd.DataFrame({"x": np.arange(6.0), "y": np.nan})
    with pytest.raises(gpusel.InputError, match="only once"):
        gpusel.best_model(CUBIC, iter([misleading, FIELD]))


@pytest.mark.parametrize("formula", [CUBIC, RAW])
def test_each_problem_of_a_batch_has_its_own_origin(formula, backend):
    near = FIELD.assign(x=FIELD.x - 4e6, f="d")
    data = pd.concat([FIELDS, near])
    found = pickle.loads(pickle.dumps(batch.best_model(formula, data, by="f")))
    np.testing.assert_allclose(found.table.rss, FIELD_RSS, rtol=1e-9)
    for key, rows in data.groupby("f"):
        alone = gpusel.best_model(formula, rows)
        np.testing.assert_allclose(found.coef.loc[key], alone.coef, rtol=1e-8)
        np.testing.assert_allclose(found[key].coef, alone.coef, rtol=1e-8)
        np.testing.assert_allclose(found[key].predict(rows), alone.fitted, atol=1e-9)
    apart = FIELDS.assign(a=FIELDS.y.where(FIELDS.f == "a"), c=FIELDS.y.where(FIELDS.f == "c"))
    found = batch.best_model(formula.replace("y", "cbind(a, c)", 1), apart, backend=backend)
    np.testing.assert_allclose(found.table.rss, FIELD_RSS, rtol=1e-9)


def test_a_variable_that_shows_only_in_products_moves_too():
    rng = np.random.default_rng(2)
    z = rng.integers(0, 2, 100) * rng.normal(size=100)
    data = FIELD.assign(z=z, w=np.where(z == 0, rng.normal(size=100), 0))
    formula = "y ~ z + w + (z + w):(x + I(x^2) + I(x^3))"
    far, near = (gpusel.best_subsets(formula, d) for d in (data, data.assign(x=data.x - 4e6)))
    pd.testing.assert_frame_equal(far.table, near.table, rtol=1e-8)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ f * (x + I(x^2) + I(x^3))",
        "y ~ f / (x + I(x^2) + I(x^3))",
        "y ~ 0 + f + f:poly(x, 3, raw = TRUE)",
        "y ~ f * poly(x, 3, raw = TRUE)",
        "y ~ f * poly(x, 3)",
        "y ~ f / poly(x, 3)",
    ],
)
@pytest.mark.parametrize("function", [gpusel.best_subsets, gpusel.ridge])
def test_a_polynomial_for_each_level_is_refused_until_the_levels_are_centred(formula, function):
    with pytest.raises(gpusel.InputError, match=r"Column 'x' .*Subtract"):
        function(formula, FIELDS)
    with pytest.raises(gpusel.InputError, match=r"Column 'x' .*Subtract"):
        function(formula, [part for _, part in FIELDS.groupby("f")])
    centred = FIELDS.assign(x=FIELDS.x - FIELDS.groupby("f").x.transform("mean").to_numpy())
    assert gpusel.ridge(formula, centred, k=0).rss == pytest.approx(3 * FIELD_RSS, rel=1e-8)


@pytest.mark.parametrize(
    ("formula", "data", "message"),
    [
        (CUBIC, FIELD.assign(x=(FIELD.x - 4e6) * 1e-112), r"I\(x\^3\) underflows.*divide it by"),
        (RAW, FIELD.assign(x=(FIELD.x - 4e6) * 1e-106), "underflows"),
        *[
            (f"y ~ {term}", FIELD.assign(x=FIELD.x * 1e-125, z=FIELD.y * 1e-220), "underflows")
            for term in ("I(x^3)", "I(x * x * x)", "x:z", "I(x * z)")
        ],
        ("y ~ x + I(x^2) + I(x^3/100)", FIELD, "Subtract about 4000000"),
        ("y ~ I(x^2) + I(x^4) + I(x^6)", FIELD, "Subtract about 4000000"),
        ("y ~ d * (x + I(x^2) + I(x^3))", FIELDS.assign(d=1.0 * (FIELDS.f == "a")), "cluster"),
        ("y ~ poly(x, 7, raw = TRUE)", FIELDS[FIELDS.f != "b"], "cluster"),
    ],
)
def test_a_term_that_float64_cannot_carry_is_refused(formula, data, message, backend):
    with pytest.raises(gpusel.InputError, match=message):
        gpusel.best_subsets(formula, data, backend=backend)


@pytest.mark.parametrize("formula", [CUBIC, RAW])
def test_ridge_refuses_it_too_and_a_batch_fails_only_that_problem(formula, backend):
    with pytest.raises(gpusel.InputError, match=r"so far from zero.*Subtract about 4000000"):
        gpusel.ridge(formula, FIELD, k=0)
    data = pd.concat([FIELD.assign(f="far"), FIELD.assign(x=FIELD.x - 4e6, f="near")])
    for found in (
        batch.ridge(formula, data, by="f", k=0, backend=backend),
        batch.best_model(formula, data, by="f", hierarchy=False, backend=backend),
    ):
        assert list(found.failed.index) == ["far"]
        assert "Subtract about 4000000" in found.failed["far"]
        assert found["near"].rss == pytest.approx(FIELD_RSS, rel=1e-9)


def aliased_data(n=120):
    rng = np.random.default_rng(3)
    level, z = rng.integers(0, 4, n), rng.uniform(1, 2, n)
    return pd.DataFrame(
        {
            "y": rng.normal(size=n),
            "f": np.array(list("pqrs"))[level],
            "nested": 4e6 + 0.1 * level,
            "three": 2000 + rng.integers(0, 3, n),
            "tenths": np.where(z < 1.3, 0.1 + 0.2, np.where(z < 1.6, 0.3, 0.7)),
            "z": z,
            "inverse": 1 / z,
            "rest": 3 - z,
            "up": np.where(level < 2, z, 0),
            "down": np.where(level < 2, 0, z),
        }
    )


@pytest.mark.parametrize(
    ("formula", "rank"),
    [
        ("y ~ three + I(three^2) + I(three^3) + I(three^4)", 2),
        ("y ~ f * poly(three, 3, raw = TRUE)", 11),
        ("y ~ tenths + I(tenths^2)", 1),
        ("y ~ f * nested * z + I(nested^2)", 7),
        ("y ~ z * inverse", 2),
        ("y ~ z * rest + I(z^2) + I(z^2):rest", 3),
        ("y ~ up * down", 2),
        ("y ~ f * (up + I(up^2))", 7),
        ("y ~ z + poly(z, 2) + I(z^2) + I(z * z)", 2),
    ],
)
def test_a_term_that_is_truly_aliased_is_not_refused(formula, rank):
    assert gpusel.best_subsets(formula, aliased_data()).table["size"].max() == rank


def test_small_groups_of_whole_numbers_are_not_refused():
    rng = np.random.default_rng(4)
    data = pd.DataFrame(rng.integers(-3, 4, (2000, 2)), columns=["a", "b"])
    data = data.assign(y=rng.normal(size=2000), g=np.arange(2000) // 5)
    formula = "y ~ a * b + I(a^2) + I(a^3) + I(a^2):b"
    assert batch.best_subsets(formula, data, by="g", max_size=2).failed.empty


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ I(x > median(x))",
        "y ~ I(abs(x - mean(x))) + scale(x)",
        "scale(y) ~ poly(x, 3) + offset(x / max(x))",
        "y ~ ns(x, 3)",
        "y ~ log(x - mean(x) + 70)",
        "y ~ bs(x, 5)",
    ],
)
def test_a_problem_learns_what_it_would_learn_alone(formula, backend):
    x, rng = np.arange(40.0), np.random.default_rng(5)
    frames = [
        pd.DataFrame({"x": x * (i + 1) + 100 * i, "y": x // 20 + np.cos(x) / 9, "g": i})
        for i in range(3)
    ]
    frames[1].loc[:9, "y"] = np.nan
    data = pd.concat(frames, ignore_index=True).iloc[rng.permutation(120)]
    data["u"] = data.y.where(data.x % 7 > 1) ** 2
    left, right = formula.split(" ~ ")
    other = left.replace("y", "u")
    listed = batch.best_model(formula, frames, backend=backend)
    both = batch.best_model(f"cbind({left}, {other}) ~ {right}", data, by="g", backend=backend)
    shrunk = batch.ridge(formula, data, by="g", k=0.1, backend=backend)
    for g, rows in data.groupby("g"):
        alone = gpusel.best_model(formula, rows)
        pairs = [(listed[g], alone), (both[g, left], alone)]
        pairs += [(both[g, other], gpusel.best_model(f"{other} ~ {right}", rows))]
        pairs += [(shrunk[g], gpusel.ridge(formula, rows, k=0.1))]
        for ours, theirs in pairs:
            pd.testing.assert_series_equal(ours.coef, theirs.coef, rtol=1e-8, atol=1e-12)
            np.testing.assert_allclose(ours.predict(rows), theirs.predict(rows), atol=1e-9)
            assert (ours.n, ours.n_dropped) == (theirs.n, theirs.n_dropped)


def test_a_group_that_cannot_learn_fails_alone():
    data = FIELDS.assign(x=FIELDS.x.where(FIELDS.f != "b", 1.0))
    data = pd.concat([data, FIELD.assign(y=np.nan, f="empty")]).assign(w=1.0)
    found = batch.best_model("y ~ poly(x, 3)", data, by="f", weights="w")
    assert "no rows" in found.failed["empty"]
    assert "distinct values" in found.failed["b"]
    np.testing.assert_allclose(found.table.rss[["a", "c"]], FIELD_RSS, rtol=1e-9)


FORMULAS = [
    "y ~ east * north + I(east^2) + I(north^2) + I(east^3) + I(east^2):north",
    "y ~ plot + block * time + I(time^2) + I(time^3)",
    "y ~ block * (east + I(east^2)) + plot + poly(time, 3, raw = TRUE)",
    "y ~ plot + block:north + ns(time, 3) + I(east > median(east)) + scale(north)",
]


def survey(rng, n=96):
    """A sorted column and a grid, all far from zero, and plots that are nested in blocks."""
    plot, grid = rng.integers(0, 6, n), np.arange(n)
    east, north, time = grid % 8 - 4.0, grid // 8 - 6.0, np.sort(rng.uniform(-3, 3, n))
    y = rng.normal(size=n) + east**3 / 20 + east * north / 8 + time**3 / 5 + plot / 2
    data = pd.DataFrame({"east": east, "north": north, "time": time})
    data += rng.choice([-1, 1], 3) * 10 ** rng.uniform(3, 7, 3).round(1)
    levels = {"plot": np.array(list("abcdef"))[plot], "block": np.where(plot < 3, "u", "v")}
    return data.assign(y=y, w=rng.uniform(0.5, 2, n), **levels)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("formula", FORMULAS)
def test_order_chunks_unusable_rows_and_other_problems_change_no_result(formula, seed):
    rng = np.random.default_rng(seed)
    data, other, keywords = survey(rng), survey(rng), {"weights": "w", "nbest": 2}
    unusable = pd.concat([other.assign(y=np.nan), other.assign(w=0.0), other.assign(w=np.nan)])
    shuffled = data.iloc[rng.permutation(len(data))]
    cuts = [0, *np.sort(rng.integers(1, len(data), 5)), len(data)]
    together = pd.concat([other.assign(g=0), unusable.assign(g=1), shuffled.assign(g=1)])

    def search(rows):
        return gpusel.best_subsets(formula, rows, **keywords)

    expected = search(data)
    for found in (
        search(shuffled),
        search([data[start:stop] for start, stop in pairwise(cuts)]),
        search([part for _, part in data.groupby("east")]),
        search(pd.concat([unusable, data])),
        search([unusable[:50], unusable[50:], data]),
        batch.best_subsets(formula, together, by="g", **keywords)[1],
    ):
        pd.testing.assert_frame_equal(found.table, expected.table, rtol=1e-8)
        assert found.aliased == expected.aliased
        ours, theirs = found.best(), expected.best()
        np.testing.assert_allclose(ours.coef, theirs.coef, rtol=1e-6)
        np.testing.assert_allclose(ours.predict(data), theirs.fitted, atol=1e-7)


def test_a_comparison_may_hold_in_one_problem_only():
    x = np.r_[np.ones(30), np.arange(9) > 5]
    data = pd.DataFrame({"x": x, "y": 3 * x + np.cos(np.arange(39)), "g": np.arange(39) // 30})
    found = batch.best_model("y ~ I(x > median(x))", data, by="g")
    assert found[1].rss == pytest.approx(gpusel.best_model("y ~ x", data[30:]).rss)


def test_a_fold_or_resample_that_loses_a_term_is_refused(backend):
    x = np.r_[3e5, 6e5, 1e6, np.linspace(-1, 1, 57)]
    data = pd.DataFrame({"x": 4e6 + x, "y": np.cos(np.arange(60))})
    assert gpusel.best_subsets(CUBIC, data).table["size"].max() == 3
    with pytest.raises(gpusel.InputError, match=r"In some resamples.*Subtract"):
        gpusel.stability(CUBIC, data, backend=backend)
    with pytest.raises(gpusel.InputError, match=r"one of the folds.*Subtract"):
        gpusel.cross_validate(CUBIC, data, folds=np.arange(60) // 20, backend=backend)
    aliased = "y ~ three + I(three^2) + I(three^3) + f * up"
    assert gpusel.cross_validate(aliased, aliased_data(), backend=backend).table["size"].max() == 7
    assert gpusel.stability(aliased, aliased_data(), backend=backend).inclusion["I(three^3)"] == 0
