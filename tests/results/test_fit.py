import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpusel
from gpusel import InputError

# Half a digit behind the best float64 peers, where those are known.
NIST_DIGITS = {
    "Norris": 12,
    "NoInt1": 14,
    "NoInt2": 14,
    "Longley": 12.4,
    "Pontius": 12.1,
    "Filip": 7.3,
    "Wampler1": 8.8,
    "Wampler2": 12,
    "Wampler3": 9,
    "Wampler4": 8,
    "Wampler5": 6.9,
}

NAMES = "names(coef(m))"


def full_model(*inputs, **options):
    found = gpusel.best_subsets(*inputs, **options)
    return found.model(found.table["size"].max())


def words(result):
    return " ".join(str(result).split())


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(1), 60
    frame = pd.DataFrame(rng.normal(size=(n, 4)), columns=["a", "b", "o", "y"])
    frame = frame.assign(f=rng.choice(list("pqr"), n), g=rng.choice(list("uv"), n))
    frame = frame.assign(y=frame.y + frame.a + 3, b=frame.b + frame.a + 5, w=rng.uniform(1, 4, n))
    frame = frame.assign(w0=frame.w.where(frame.index >= 7, 0.0))
    return frame.set_axis([f"row{i}" for i in range(n)])


def lm(r, data, formula, weights=None):
    """A function that evaluates R code with the fit `m` and its data `d`."""
    fit = f"lm({formula}, d, weights={weights or 'NULL'})"
    start = f"function(text, code) {{ d <- read.csv(text=text); m <- {fit};"
    call = r(start + "suppressWarnings(eval(parse(text=code))) }")
    return lambda code: np.array(call(data.to_csv(index=False), code))


@pytest.mark.parametrize("weights", [None, "w", "w0"])
@pytest.mark.parametrize(
    "formula",
    [
        "y ~ a + b",
        "y ~ a + b - 1",
        "y ~ a + b + offset(o)",
        "y ~ f + a + f:a",
        "y ~ a + I(a^2) + g",
        "y ~ a + f + g - 1",
        "y ~ f + g + a + f:g + f:a + offset(o) - 1",
        "y ~ a + f:g - 1",
    ],
)
def test_everything_equals_lm(r, data, formula, weights):
    fit, ask = full_model(formula, data, weights=weights), lm(r, data, formula, weights)
    used = slice(7 if weights == "w0" else 0, None)  # R leaves out the rows of weight 0
    new = "transform(d, a=a+1)"
    pairs = {
        "coef(summary(m))": fit.table[["estimate", "std_error", "t", "p"]],
        "vcov(m)": fit.vcov,
        "confint(m, level=0.9)": fit.confint(0.9),
        "c(AIC(m), BIC(m), sigma(m), deviance(m), nobs(m))": [
            *(fit.aic, fit.bic, fit.sigma, fit.rss, fit.n)
        ],
        "fitted(m)": fit.fitted,
        "residuals(m)": fit.residuals,
        "hatvalues(m)": fit.leverage[used],
        "rstandard(m)": fit.standardized_residuals[used],
        "cooks.distance(m)": fit.cooks_distance[used],
        "sum(rstandard(m, type='predictive')^2)": fit.press,
        f"predict(m, {new}, interval='confidence')": fit.predict(
            data.assign(a=data.a + 1), "confidence"
        ),
        "predict(m, d, interval='prediction', level=0.8)": fit.predict(
            data, "prediction", 0.8, weights=1
        ),
        "predict(m, d, interval='prediction', weights=d$w)": fit.predict(
            data, "prediction", weights="w"
        ),
    }
    if "offset" not in formula:  # R's versions differ on it
        pairs["c(summary(m)$r.squared, summary(m)$adj.r.squared)"] = [fit.r2, fit.adj_r2]
    for code, ours in pairs.items():
        assert_allclose(ours, ask(code), 1e-9, 1e-15 * (code == "vcov(m)"), err_msg=code)
    assert list(fit.coef.index) == [n.strip("()") if n[0] == "(" else n for n in ask(NAMES)]
    assert fit.residuals.index.equals(data.index)
    assert_allclose(lm(r, data, fit.formula, weights)("deviance(m)"), fit.rss, rtol=1e-9)


@pytest.mark.parametrize("level", ["p", "q"])
def test_without_an_intercept_a_level_of_weight_0_has_no_coefficient(r, data, level):
    data = data.assign(w=data.w.where(data.f != level, 0.0))
    fit, ask = full_model("y ~ f + a - 1", data, weights="w"), lm(r, data, "y ~ f + a - 1", "w")
    assert_allclose(fit.coef, ask("coef(m)"), rtol=1e-9)
    assert_allclose(fit.vcov, ask("vcov(m)"), rtol=1e-9)


def test_without_an_intercept_the_first_chosen_factor_has_all_its_levels(r, data):
    data = data.assign(y=data.y + 5 * (data.g == "v"))
    fit = gpusel.best_subsets("y ~ f + a + g - 1", data).model(3)
    ask = lm(r, data, "y ~ a + g - 1")
    assert list(fit.coef.index) == ["a", "gu", "gv"]
    assert_allclose(fit.table.iloc[:, :4], ask("coef(summary(m))"), rtol=1e-9)
    vif = "diag(vcov(m)) / sigma(m)^2 * colSums(model.matrix(m)^2)"
    assert_allclose(fit.table.vif, ask(vif), rtol=1e-9)


@pytest.mark.parametrize("cell", [("r", "v"), ("p", "u")])
def test_an_empty_cell_has_no_coefficient_and_no_prediction(r, data, cell):
    empty = (data.f == cell[0]) & (data.g == cell[1])
    fit, ask = full_model("y ~ f * g", data[~empty]), lm(r, data[~empty], "y ~ f * g")
    assert_allclose(fit.coef, ask("coef(m)"), rtol=1e-9)
    assert_allclose(fit.vcov, ask("vcov(m)"), rtol=1e-9, atol=1e-14)
    assert fit.coef.isna().sum() == 1
    assert "Not estimable" in words(fit.summary())
    with pytest.warns(UserWarning, match="empty cell"):
        predicted = fit.predict(data)
    assert predicted.isna().equals(empty)
    assert_allclose(predicted[~empty], ask("fitted(m)"), rtol=1e-9)


def test_press_and_vif_are_what_their_definitions_say(data):
    x, y, w = data[["a", "b", "o"]].to_numpy(), data.y.to_numpy(), data.w.to_numpy()
    ones = np.column_stack([np.ones(len(x)), x]) * np.sqrt(w)[:, None]
    errors = [
        y[i] * w[i] ** 0.5
        - ones[i] @ np.linalg.lstsq(np.delete(ones, i, 0), np.delete(y * w**0.5, i))[0]
        for i in range(len(x))
    ]
    assert_allclose(full_model(x, y, weights=w).press, np.square(errors).sum())
    assert_allclose(full_model(x, y).table.vif[1:], np.linalg.inv(np.corrcoef(x.T)).diagonal())
    assert full_model(np.column_stack([x, np.arange(len(x)) == 3]), y).press == np.inf
    swiss = gpusel.best_subsets("Fertility ~ .", gpusel.example("swiss"))
    assert_allclose(swiss.model(4).press, 2725.39882, rtol=1e-9)


@pytest.mark.parametrize("name", NIST_DIGITS)
def test_nist_certified_values(data_dir, name):
    certified = json.loads((data_dir / "nist/certified.json").read_text())[name]
    rows = np.loadtxt(data_dir / certified["file"], delimiter=",", skiprows=1)
    x = rows[:, :-1]
    x = x if x.shape[1] > 1 else x ** np.arange(1, certified["degree"] + 1)
    fit = full_model(x, rows[:, -1], intercept=certified["intercept"])
    assert_allclose(
        fit.coef, np.array(certified["coefficients"], float), 10.0 ** -NIST_DIGITS[name]
    )
    assert_allclose(fit.table.std_error, np.array(certified["standard_errors"], float), 1e-6, 1e-9)


@pytest.mark.parametrize("intercept", [True, False])
def test_refinement_with_weights_agrees_with_60_digits(intercept):
    import mpmath

    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 1)) + 1e-8 * rng.normal(size=(30, 3)) + 100
    y, w = x.sum(axis=1) + rng.normal(size=30), rng.choice([0.0, 1, 4, 9], 30)
    with mpmath.workdps(60):
        root = mpmath.diag(np.sqrt(w).tolist())
        columns = mpmath.matrix(np.column_stack([np.ones(30), x])[:, 1 - intercept :].tolist())
        exact = mpmath.lu_solve(root * columns, root * mpmath.matrix(y.tolist()))
    fit = full_model(x, y, weights=w, intercept=intercept)
    assert_allclose(fit.coef, np.array(exact.tolist(), float)[:, 0], rtol=1e-11)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("x_unit", [1e-150, 1e150])
@pytest.mark.parametrize("y_unit", [1e-150, 1e150])
@pytest.mark.parametrize("name", ["swiss", "longley"])
def test_units_change_nothing(name, x_unit, y_unit):
    values = gpusel.example(name).to_numpy(float)
    x, y = values[:, 1:], values[:, 0] / 100
    plain, scaled = full_model(x, y), full_model(x * x_unit, y * y_unit)
    units = np.r_[y_unit, np.full(x.shape[1], y_unit / x_unit)]
    ours = scaled.table
    ours[["estimate", "std_error"]] /= units[:, None]
    assert_allclose(ours, plain.table, rtol=1e-9)
    assert_allclose(scaled.press / y_unit**2, plain.press, rtol=1e-9)
    interval = scaled.predict(x * x_unit, "prediction") / y_unit
    assert_allclose(interval, plain.predict(x, "prediction"), rtol=1e-9)


def test_a_mean_of_1e9_costs_no_digits(data):
    far = data[["a", "b", "y"]].to_numpy() + 1e9
    near = far - 1e9
    ours, plain = (full_model(values[:, :2], values[:, 2]) for values in (far, near))
    assert_allclose(ours.table[1:], plain.table[1:], rtol=1e-11)
    assert_allclose(ours.residuals, plain.residuals, atol=1e-12)
    assert_allclose(ours.leverage, plain.leverage, rtol=1e-11)


def test_a_surface_in_map_coordinates_agrees_with_80_digits():
    import mpmath

    rng = np.random.default_rng(0)
    u, v = rng.uniform(-1, 1, (2, 40))
    points = pd.DataFrame({"e": 512_000 + 50 * u, "n": 4e6 + 50 * v, "w": rng.uniform(1, 30, 40)})
    points["h"] = 45 + u - v + u * v + v**3 + 0.01 * rng.normal(size=40)
    fit = full_model("h ~ e + n + I(n^2) + I(n^3) + e:n", points, weights="w")
    with mpmath.workdps(80):
        rows = [[mpmath.mpf(value) for value in row] for row in points.to_numpy().tolist()]
        x = mpmath.matrix([[1, e, n, n**2, n**3, e * n] for e, n, _, _ in rows])
        w, h = mpmath.diag(points.w.tolist()), mpmath.matrix(points.h.tolist())
        inverse = (x.T * w * x) ** -1
        coef = inverse * x.T * w * h
        residuals = np.array((h - x * coef).tolist(), float)[:, 0]
    variances = np.array(inverse.tolist(), float).diagonal()
    rss = points.w @ residuals**2
    columns = np.array(x.tolist(), float)[:, 1:]
    spread = points.w @ (columns - np.average(columns, axis=0, weights=points.w)) ** 2
    assert_allclose(fit.rss, rss, rtol=1e-9)
    assert_allclose(fit.coef, np.array(coef.tolist(), float)[:, 0], rtol=1e-9)
    assert_allclose(fit.table.std_error, np.sqrt(variances * rss / 34), rtol=1e-9)
    assert_allclose(fit.table.vif[1:], variances[1:] * spread, rtol=1e-8)
    assert_allclose(points.h - fit.predict(points), residuals, atol=1e-11)


def test_a_penalised_fit_has_the_ridge_coefficients(data):
    x, y, k = data[["a", "b", "o"]], data.y, 0.3
    fit = gpusel.best_subsets(x, y, k=k).model(2)
    centred = (x - x.mean())[list(fit.terms)].to_numpy()
    length = np.linalg.norm(centred, axis=0)
    z = centred / length
    beta = np.linalg.solve(z.T @ z + k * np.eye(2), z.T @ y)
    assert_allclose(fit.coef[1:], beta / length)
    assert_allclose(fit.predict(x), y.mean() + z @ beta)
    assert_allclose(fit.rss, (fit.residuals**2).sum() + k * beta @ beta)
    assert list(fit.table) == ["estimate"]
    assert "bic" not in fit.summary()
    with pytest.raises(InputError, match="k > 0"):
        fit.predict(x, "confidence")


def test_the_device_gives_the_hosts_results(backend):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 1)) + 0.01 * rng.normal(size=(1500, 3))
    y, options = x[:, 0] + rng.normal(size=1500), {"weights": rng.random(1500), "offset": x[:, 1]}
    ours, host = full_model(x, y, backend=backend, **options), full_model(x, y, **options)
    for name in ("table", "residuals", "leverage", "press"):
        assert_allclose(getattr(ours, name), getattr(host, name), rtol=1e-8)
    assert_allclose(ours.predict(x, "confidence", offset=x[:, 1]), host.predict(None, "confidence"))


@pytest.mark.parametrize("as_frame", [False, True])
def test_small_data_may_change_after_the_search(as_frame):
    values = np.random.default_rng(0).uniform(1, 2, size=(50, 5))

    def search(v):
        x = pd.DataFrame(v[:, :2], copy=False) if as_frame else v[:, :2]
        return full_model(x, v[:, 2], weights=v[:, 3], offset=v[:, 4])

    fit, untouched = search(values), search(values.copy())
    values[:] = 7.0
    assert fit.residuals.equals(untouched.residuals)
    assert fit.press == untouched.press


def test_rows_that_have_changed_are_refused():
    x = np.random.default_rng(0).normal(size=(400_000, 3))
    fit = full_model(x, x[:, 0] + np.sin(x[:, 1]))
    x[5, 0] += 1
    assert fit.coef["x1"] == pytest.approx(1, abs=0.01)
    for name in ("residuals", "press"):
        with pytest.raises(InputError, match="changed"):
            getattr(fit, name)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("intercept", [True, False])
def test_the_empty_and_the_saturated_model(intercept):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(4, 4 - intercept)), rng.normal(size=4)
    found = gpusel.best_subsets(x, y, intercept=intercept, max_size=4)
    empty, saturated = found.model(0), found.model(4 - intercept)
    assert_allclose(empty.predict(x), y.mean() * intercept)
    assert_allclose(empty.press, empty.rss / (1 - intercept / 4) ** 2)
    assert_allclose(saturated.fitted, y)
    assert saturated.predict(x, "prediction").lower.isna().all()
    assert "Size 0" in empty.summary()
    assert "0 degrees of freedom" in words(saturated.summary())


def test_predict_needs_only_the_models_columns_and_keeps_labels(data):
    fit = gpusel.best_subsets("y ~ a + b + f", data).model(1)
    new = pd.DataFrame({"a": [0.0, np.nan]}, index=["first", "second"])
    predicted = fit.predict(new)
    assert predicted["first"] == pytest.approx(fit.coef["Intercept"])
    assert np.isnan(predicted["second"])


def test_predict_reads_a_file(data, tmp_path):
    fit = full_model("y ~ a + f", data)
    data[["f", "a"]].to_csv(tmp_path / "new.csv")
    assert_allclose(fit.predict(tmp_path / "new.csv"), fit.fitted)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"interval": "both"}, "interval must be"),
        ({"interval": "confidence", "level": 95}, "level must lie"),
        ({"interval": "prediction", "weights": [1, 2]}, "one for each of the 60"),
        ({"interval": "prediction", "weights": -1}, "not negative"),
        ({"interval": "prediction", "weights": "absent"}, "no column 'absent'"),
    ],
)
def test_predict_names_a_bad_argument(data, options, message):
    with pytest.raises(InputError, match=message):
        full_model("y ~ a + b", data).predict(data, **options)


def test_the_summary_says_how_the_model_was_chosen():
    swiss = gpusel.example("swiss")
    capped = gpusel.best_model("Fertility ~ .", swiss, criterion="aic", max_size=2)
    assert "optimistic" in words(capped.summary())
    for text in (words(capped), words(capped.summary())):
        assert "Chosen by aic" in text
        assert "sits at max_size = 2" in text
    free = gpusel.best_model("Fertility ~ .", swiss, criterion=0, max_size=5)
    assert free.size == 5
    assert "max_size" not in words(free)


def test_the_weights_of_new_rows_may_be_a_column_of_their_file(tmp_path):
    cars = gpusel.example("mtcars")
    cars.to_csv(path := tmp_path / "new.csv")
    fit, options = gpusel.best_model("mpg ~ wt", cars), {"interval": "prediction", "weights": "cyl"}
    np.testing.assert_allclose(fit.predict(path, **options), fit.predict(cars, **options))


def test_rows_of_weight_zero_are_fitted_as_they_are_predicted():
    y, weights = [1, 2, 3, 5, 6, 7, 9.0, 4], [1, 1, 1, 1, 1, 1, 0, 0]
    data = pd.DataFrame({"y": y, "f": list("aaabbbcb"), "w": weights})
    fit = gpusel.best_model("y ~ f", data, weights="w", include="f")
    for model in (fit, gpusel.average("y ~ f", data, weights="w", include="f")):
        np.testing.assert_allclose(model.fitted, [2, 2, 2, 6, 6, 6, np.nan, 6])
        np.testing.assert_allclose(model.residuals[6:], [np.nan, -2])
        assert model.predict(None, "confidence").loc[6].isna().all()
    assert fit.press == pytest.approx(9)
