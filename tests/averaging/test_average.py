"""Averages with priors and standard errors, against a separate fit of every model, and R."""

import io
import json
import pickle
from dataclasses import replace
from math import comb

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

import gpusel
from gpusel.cli import app
from gpusel.least_squares.enumeration import all_models, fused, plan, tasks
from gpusel.results.average import mean_fit
from gpusel.results.average.making import average_of_table
from tests.in_r import r_frame

CARS = gpusel.example("mtcars")
SMALL = "mpg ~ wt + hp + qsec + am + drat + disp"
PRIORS = [
    {"criterion": "aic"},
    {"criterion": "bic", "model_prior": "beta-binomial"},
    {"g": 20, "model_prior": {"a": 0.9, "c": 0.01, "d": 0.3}},
]


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.standard_normal((48, 6)) + 2, columns=list("abcdez"))
    frame["g"], frame["w"] = np.tile(list("pqr"), 16), rng.uniform(0.5, 2, 48)
    frame["treat"], frame["twice"] = np.where(frame.g == "q", "yes", "no"), 2 * frame.c
    frame["year"] = 2e4 + np.arange(48) // 6
    frame["y"] = frame.a * (frame.g == "q") + frame.b / 2 + frame.z + rng.standard_normal(48)
    return frame


def by_hand(every, new, criterion="g", g=None, model_prior="uniform", forced=()):
    """Each model's weight, and its own Fit's coefficients and predictions with their variances."""
    fits = [every.model(row.size, row.rank) for row in every.table.itertuples()]
    size, rss = np.array([(fit.size, fit.rss) for fit in fits]).T
    n, tss, shrink = every.n - every.design.intercept, every.problem.scale.tss, 1.0
    if g is None:
        logs, noise = -every.table[criterion].to_numpy() / 2, rss / (n - size)
    else:
        shrink, logs = g / (1 + g), -size / 2 * np.log1p(g) - n / 2 * np.log(rss + tss / g)
        noise = (shrink * rss + (1 - shrink) * tss) / (n - 2)
    for i, fit in enumerate(fits):
        if model_prior == "beta-binomial":
            logs[i] -= np.log(
                comb(len(every.candidates) - len(forced), len({*fit.terms} - {*forced}))
            )
        elif model_prior != "uniform":
            logs[i] += sum(np.log(q / (1 - q)) for t, q in model_prior.items() if t in fit.terms)
    weights = np.exp(logs - logs.max())
    weights /= weights.sum()

    names = every.average().coef.index
    null = every.factor.to_host()
    mean, mean_variance = null.y_mean[0], every.design.intercept / null.sum_weights
    first = (names == "Intercept") * 1.0
    coef, within, fitted, spread = [], 0.0, [], 0.0
    for fit, weight, variance in zip(fits, weights, noise, strict=True):
        coef.append(shrink * fit.coef.reindex(names).fillna(0.0) + (1 - shrink) * mean * first)
        unit = fit.vcov.reindex(index=names, columns=names).fillna(0.0).to_numpy() / fit.rms
        within += (
            weight
            * variance
            * (shrink * unit + (1 - shrink) * mean_variance * np.outer(first, first))
        )
        limits = fit.predict(new, "confidence")
        unit = ((limits.upper - limits.fit) / stats.t.ppf(0.975, fit.df_residual)) ** 2 / fit.rms
        fitted.append(shrink * limits.fit + (1 - shrink) * mean)
        spread += weight * variance * (shrink * unit + (1 - shrink) * mean_variance)
    coef, fitted = np.array(coef), np.array(fitted)
    return {
        "weights": weights,
        "inclusion": weights @ [[t in fit.terms for t in every.candidates] for fit in fits],
        "coef": weights @ coef,
        "vcov": within + np.cov(coef.T, aweights=weights, ddof=0),
        "fit": weights @ fitted,
        "variance": spread + weights @ (fitted - weights @ fitted) ** 2,
        "noise": weights @ noise,
        "df": n - weights @ size if g is None else n,
    }


def assert_agrees(mean, truth, new):
    errors, table = np.sqrt(truth["vcov"].diagonal()), mean.table
    unit = np.where(errors > 0, errors, errors.max())
    np.testing.assert_allclose(mean.inclusion, truth["inclusion"], 1e-8, 1e-14)
    np.testing.assert_allclose(table.estimate / unit, truth["coef"] / unit, 1e-8, 1e-8)
    np.testing.assert_allclose(table.std_error / unit, errors / unit, 1e-8, 1e-8)
    np.testing.assert_allclose((mean.vcov - truth["vcov"]) / np.outer(unit, unit), 0, atol=1e-8)
    np.testing.assert_allclose(mean.models.weight, np.sort(truth["weights"])[::-1], 1e-8, 1e-30)
    df = truth["df"]
    t = stats.t.ppf(0.95, df) * (1.0 if mean.g is None else np.sqrt(1 - 2 / df))
    np.testing.assert_allclose(mean.confint(0.9).upper, table.estimate + t * table.std_error, 1e-8)
    for kind, noise in (("confidence", 0.0), ("prediction", truth["noise"] / 2)):
        limits = mean.predict(new, kind, 0.9, weights=2.0)
        np.testing.assert_allclose(limits.fit, truth["fit"], 1e-8)
        half = t * np.sqrt(truth["variance"] + noise)
        np.testing.assert_allclose(limits.fit - limits.lower, half, 1e-8)


@pytest.mark.parametrize("prior", PRIORS, ids=["aic", "beta-binomial", "g"])
@pytest.mark.parametrize(
    ("right", "options"),
    [
        ("a + b + c + d + e", {}),
        ("a + b + c + d + e", {"intercept": False, "min_size": 2}),
        ("a * g + b + c + d", {"weights": "w", "include": ["b"], "max_size": 6}),
        ("a + g + c + d", {"ar1": 0.5}),
        ("g + treat * a + c + twice + d", {}),
        ("g + treat * year + a + c + d", {}),
    ],
)
def test_every_way_agrees_with_a_fit_of_each_model(
    frame, right, options, prior, backend, monkeypatch
):
    every, new = gpusel.all_subsets(f"y ~ {right}", frame, **options), frame[:3]
    truth = by_hand(every, new, forced=options.get("include", ()), **prior)
    every = gpusel.all_subsets(f"y ~ {right}", frame, backend=backend, **options)
    assert_agrees(mean := every.average(**prior), truth, new)
    assert_agrees(average_of_table(every, mean.criterion, mean.prior), truth, new)
    monkeypatch.setattr(fused, "FEWEST_MODELS", 0)
    monkeypatch.setattr(fused, "SHORTEST_SUFFIX", 2)
    assert_agrees(every.average(**prior), truth, new)
    monkeypatch.setattr(plan, "FEW_TERMS", 0)
    monkeypatch.setattr(plan, "USUAL_SUFFIX", 0)
    monkeypatch.setattr(fused, "FEWEST_MODELS", np.inf)
    monkeypatch.setattr(tasks, "TASK_MODELS", dict.fromkeys(tasks.TASK_MODELS, 8))
    assert_agrees(every.average(**prior), truth, new)


@pytest.mark.parametrize(
    "prior", ["beta-binomial", np.linspace(0.1, 0.9, 10)], ids=["size", "term"]
)
def test_the_kernels_agree_with_array_code_on_a_long_suffix(prior, client, monkeypatch):
    expected = gpusel.average("mpg ~ .", CARS, g=10, model_prior=prior)
    expected = expected.table, expected.vcov
    launches, launch = [], fused.launch
    monkeypatch.setattr(fused, "FEWEST_MODELS", 0)
    monkeypatch.setattr(fused, "launch", lambda *a: launches.append(a[1]) or launch(*a))
    mean = gpusel.average("mpg ~ .", CARS, g=10, model_prior=prior)
    assert mean.inclusion.max() < 1
    assert len(mean.predict(CARS)) == 32
    assert "scatter" not in launches
    remote = mean.selection.average(g=10, model_prior=prior, client=client)
    for each in (mean, remote):
        pd.testing.assert_frame_equal(each.table, expected[0], rtol=1e-9)
        pd.testing.assert_frame_equal(each.vcov, expected[1], rtol=1e-9)
    assert "scatter" in launches


@pytest.mark.parametrize("method", ["exact", "sample"])
@pytest.mark.parametrize("scale", [1e-140, 1.0, 1e140])
def test_a_tiny_error_beside_a_large_coefficient_keeps_its_digits(method, scale):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(40, 4)), rng.normal(size=40)
    plain, sharp = (
        gpusel.average(x * s, (k * x[:, 1] + noise) * s, method=method, tolerance=0.01)
        for k, s in ((100.0, 1.0), (1e9, scale))
    )
    np.testing.assert_allclose(sharp.table.std_error[1:], plain.table.std_error[1:], rtol=1e-5)


def test_a_huge_penalty_leaves_only_the_smallest_models():
    assert gpusel.average(SMALL, CARS, criterion=1e6, min_size=1).inclusion.sum() == pytest.approx(
        1
    )


def test_saturated_models_have_no_standard_errors():
    assert gpusel.average("mpg ~ .", CARS[:5], criterion="aic").table.std_error.isna().all()


@pytest.mark.parametrize("criterion", ["AICc", "BIC"])
def test_mumin(frame, criterion, r):
    theirs = r("""function(data, rank) {
        model <- lm(y ~ a * g + b + c + d, data, weights = w, na.action = na.fail)
        model$call$data <- data
        rank <- get(rank, asNamespace("MuMIn"))
        every <- suppressMessages(MuMIn::dredge(model, rank = rank))
        mean <- MuMIn::model.avg(MuMIn::get.models(every, subset = TRUE), rank = rank)
        full <- MuMIn::coefTable(mean, full = TRUE, adjust.se = FALSE)
        list(rownames(full), full[, 1], full[, 2], coef(mean), vcov(mean, full = TRUE),
             every$delta, as.numeric(every$weight))
    }""")(r_frame(frame), criterion)
    names = [name.strip("()") for name in theirs[0]]
    mean = gpusel.average("y ~ a * g + b + c + d", frame, weights="w", criterion=criterion)
    table = mean.table.loc[names]
    ours = table.estimate, table.std_error, table.conditional, mean.vcov.loc[names, names]
    for found, expected in zip(
        (*ours, mean.models.delta, mean.models.weight), list(theirs)[1:], strict=True
    ):
        np.testing.assert_allclose(found, np.array(expected), 1e-8, 1e-12)


@pytest.mark.parametrize(
    ("prior", "theirs"),
    [
        ("uniform", 'mprior = "uniform"'),
        ("beta-binomial", 'mprior = "random"'),
        ([0.1, 0.9, 0.5, 0.3, 0.6], 'mprior = "pip", mprior.size = c(0.1, 0.9, 0.5, 0.3, 0.6)'),
    ],
)
def test_bms(prior, theirs, r):
    found = r(f"""coef(BMS::bms(swiss, g = 25, mcmc = "enumerate", user.int = FALSE, {theirs}),
        order.by.pip = FALSE)""")
    table = gpusel.average("Fertility ~ .", gpusel.example("swiss"), g=25, model_prior=prior).table
    ours = table[["inclusion", "estimate", "std_error"]][1:]
    np.testing.assert_allclose(ours, np.array(found)[:, :3], 1e-8)


def test_uscrime(data_dir):
    expected = json.loads((data_dir / "reference/averaging.json").read_text())["uscrime"]
    crime = pd.read_csv(data_dir / "real/uscrime.csv")
    mean = gpusel.average(np.log(crime.drop(columns="So")).assign(So=crime.So), "y", g=47)
    assert mean.status == "exact"
    assert mean.inclusion.to_dict() == pytest.approx(expected["inclusion"], rel=1e-8)


def test_a_long_pass_is_not_made_for_a_printout(monkeypatch):
    monkeypatch.setitem(all_models.QUICK_MODELS, "numpy", 8)
    mean = gpusel.all_subsets(SMALL, CARS).average()
    assert "std_error" not in str(mean)
    assert "adds standard errors" in str(mean)
    assert mean.table.std_error.min() > 0
    assert "std_error" in str(mean)
    assert gpusel.average(SMALL, CARS, tolerance=0.01).status == "sampled"
    assert gpusel.average(SMALL, CARS, method="exact").status == "exact"


@pytest.mark.parametrize("method", ["exact", "sample"])
@pytest.mark.parametrize("used", [False, True])
def test_it_is_saved_whole(method, used, monkeypatch):
    options = {"g": 9, "model_prior": {"wt": 0.2}, "method": method, "tolerance": 0.01}
    mean, expected = (gpusel.average(SMALL, CARS, **options) for _ in range(2))
    str(expected)
    if used:
        str(mean)
        monkeypatch.setattr(mean_fit, "weighted_moments", None)
    mean.save(file := io.BytesIO())
    for copy in (gpusel.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(mean))):
        assert (str(copy), copy.g) == (str(expected), 9)
        pd.testing.assert_frame_equal(
            copy.predict(CARS, "prediction"), expected.predict(CARS, "prediction")
        )


def test_the_default_g_and_the_forms_of_a_prior():
    assert gpusel.average(SMALL, CARS, criterion="g").g == 36
    assert gpusel.average("mpg ~ wt", CARS, criterion="G").g == 32
    names = ["wt", "hp", "qsec", "am", "drat", "disp"]
    forms = 0.2, [0.2] * 6, pd.Series(0.2, names[::-1])
    first, *others = (gpusel.average(SMALL, CARS, model_prior=form).inclusion for form in forms)
    assert all(first.equals(other) for other in others)
    assert (first < gpusel.average(SMALL, CARS).inclusion).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"criterion": "cp"}, "no weights"),
        ({"criterion": "bix"}, "Unknown criterion"),
        ({"criterion": "bic", "g": 3}, "belongs to"),
        ({"g": 0}, "positive"),
        ({"model_prior": "flat"}, "beta-binomial"),
        ({"model_prior": [0.5, 0.5]}, "each of the 6"),
        ({"model_prior": {"weight": 0.5}}, "'weight'"),
        ({"model_prior": {"wt": 1}}, "include"),
        ({"model_prior": np.nan}, "between 0 and 1"),
        ({"model_prior": {"wt": 0.2, "hp": 0.3}, "groups": [["wt", "hp"]]}, "together"),
        ({"method": "gibbs"}, "method"),
        ({"method": "exact", "time_limit": 1}, "time_limit"),
        ({"tolerance": 0}, "tolerance"),
        ({"seed": -1}, "seed"),
        ({"min_size": 7}, "No valid model"),
        ({"min_size": 7, "method": "sample"}, "No valid model"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(gpusel.InputError, match=message):
        gpusel.average(SMALL, CARS, **options)


def test_the_command(tmp_path):
    def run(*arguments):
        return CliRunner().invoke(app, ["average", "example:mtcars", *map(str, arguments)])

    options = "--g 9 --model-prior wt=0.2,hp=0.7 --method sample --seed 3 --tolerance 0.01"
    said = json.loads(run(*options.split(), "--format", "json", "--save", tmp_path / "m").stdout)
    prior = {"g": 9, "model_prior": {"wt": 0.2, "hp": 0.7}}
    mean = gpusel.average("mpg ~ .", CARS, **prior, method="sample", seed=3, tolerance=0.01)
    assert (said["status"], said["g"]) == ("sampled", 9)
    table = pd.DataFrame(said["table"]).set_index("term")
    np.testing.assert_allclose(table, mean.table, rtol=1e-9)
    words = ["predict", str(tmp_path / "m"), "example:mtcars", "--interval", "prediction"]
    limits = pd.read_csv(io.StringIO(CliRunner().invoke(app, words).stdout), index_col=0)
    np.testing.assert_allclose(limits, mean.predict(CARS, "prediction"), rtol=1e-9)
    assert (
        "1,024 models for mpg, weighted by bicc and the beta"
        in run("--model-prior", "beta-binomial").stdout
    )
    assert "NAME=PROBABILITY" in run("--model-prior", "wt=high").stderr


@pytest.mark.parametrize("nbest", [None, 1])
@pytest.mark.parametrize("terms", ["unit + treat * time", "time * treat + unit"])
def test_a_row_that_a_model_cannot_estimate_is_nan(terms, nbest):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"unit": list("abcd") * 6, "treat": [0.0, 0, 1, 1] * 6})
    data[["time", "y"]] = rng.normal(size=(24, 2))
    mean = gpusel.all_subsets(f"y ~ {terms}", data, nbest=nbest).average("aic")
    new = data.head(2).assign(treat=[1.0, 0.0])
    with pytest.warns(UserWarning, match="1 new row"):
        table = mean.predict(new, "confidence")
    assert table.iloc[0].isna().all()
    assert table.iloc[1].notna().all()
    assert table["fit"].iloc[1] == pytest.approx(mean.fitted.iloc[1])


@pytest.mark.parametrize("rows", [6, 30])
def test_a_dependency_that_no_model_holds_leaves_the_predictions(rows):
    rng = np.random.default_rng(1)
    new = pd.DataFrame(rng.normal(size=(rows, 8)), columns=list("abcdefgy"))
    mean = gpusel.average("y ~ . + a:b", new.assign(c=new.a + new.b), criterion="bic", max_size=3)
    assert mean.predict(new + 1, "confidence").notna().all(axis=None)


def estimable_by_hand(data, new, terms):
    """Whether each new row lies in the span of the fitted rows, by one indicator for each level."""
    both = pd.concat([data, new], ignore_index=True)
    x = np.column_stack([np.ones(len(both)), *(pd.get_dummies(both[t]) for t in terms)])
    fitted, rows = np.split(x, [len(data)])
    return np.linalg.norm(rows - rows @ np.linalg.pinv(fitted, 1e-10) @ fitted, axis=1) < 1e-8


@pytest.mark.filterwarnings("ignore:.*predicted as NaN")
@pytest.mark.parametrize("way", ["table", "best few", "sampled", "stored"])
@pytest.mark.parametrize(("rows", "factors"), [(16, 12), (60, 5)])
def test_only_the_rows_that_some_model_cannot_estimate_are_nan(rows, factors, way):
    rng = np.random.default_rng(2)
    both = pd.DataFrame(rng.choice(list("pqr"), (rows + 200, factors))).add_prefix("f")
    data, new = both[:rows].copy(), both[rows:]
    data["f1"] = np.where(data.f0 == "p", "p", np.resize(list("qr"), rows))  # f0 and f1 share p
    data["y"] = rng.standard_normal(rows)
    every = gpusel.all_subsets("y ~ .", data, max_size=4)
    if way == "sampled":
        mean = gpusel.average("y ~ .", data, max_size=4, g=1, method="sample", tolerance=0.01)
    else:
        nbest = None if way == "table" else 1
        mean = gpusel.all_subsets("y ~ .", data, max_size=4, nbest=nbest).average("bic")
    if way == "stored":
        mean = replace(mean, sums=mean.sums._replace(dependencies=None))
    models = (mean.models if way == "sampled" else every.table).terms
    known = np.all([estimable_by_hand(data, new, terms) for terms in models], axis=0)
    assert 0 < known.sum() < len(new)
    np.testing.assert_array_equal(mean.predict(new).notna(), known)


def yearly():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"year": rng.integers(2000, 2021, 120), "f": rng.choice(list("pqr"), 120)})
    return data.assign(start=rng.uniform(0, 3e8, 120), y=rng.normal(size=120))


@pytest.mark.parametrize(
    "terms", ["f / poly(year, 3, raw = TRUE)", "0 + poly(year, 4, raw = TRUE)"]
)
def test_intervals_keep_their_digits_with_powers_that_cannot_be_shifted(terms):
    data, formula = yearly(), f"y ~ {terms}"
    found = gpusel.best_subsets(formula, data)
    fit = found.model(size := found.table["size"].max())
    mean = gpusel.average(formula, data, min_size=size)
    ours, theirs = (m.predict(data, "confidence").eval("upper - fit") for m in (mean, fit))
    np.testing.assert_allclose(ours, theirs, 1e-4)
    np.testing.assert_allclose(mean.table.std_error, fit.table.std_error, 1e-4)


def test_an_interval_that_rounding_wipes_out_is_nan():
    data = yearly().assign(end=lambda d: d.start + d.year / 100)
    with pytest.warns(UserWarning, match="nearly collinear"):
        table = gpusel.average("y ~ start + end", data).predict(data, "confidence")
    assert table.fit.notna().all()
    assert table.upper.isna().mean() > 0.9
