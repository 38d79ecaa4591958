"""`all_subsets`, its average and `gpusel all`, against a separate fit of every model."""

import json
import pickle
import subprocess
import sys
import threading
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import gpusel
from gpusel.cli import app
from gpusel.least_squares.enumeration import all_models, fused, plan, tasks
from gpusel.least_squares.scale import RssScale
from tests import naive

FORMULA = "y ~ a * g + b + I(b^2) + c + d"


@pytest.fixture
def numbers():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((30, 7)) * 10.0 ** np.arange(-3, 4) + 5
    return x, 1e3 * x[:, 0] - x[:, 3] + rng.standard_normal(30)


@pytest.fixture
def frame():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.standard_normal((45, 5)) + 2, columns=list("abcdz"))
    frame["g"], frame["w"] = np.tile(list("pqr"), 15), rng.uniform(0.5, 2, 45)
    frame["y"] = frame.a * (frame.g == "q") + frame.b + frame.z + rng.standard_normal(45)
    frame.loc[3, "w"] = 0.0
    return frame


@pytest.fixture
def many_tasks(monkeypatch):
    monkeypatch.setattr(plan, "FEW_TERMS", 0)
    monkeypatch.setattr(plan, "USUAL_SUFFIX", 3)
    monkeypatch.setattr(tasks, "TASK_MODELS", dict.fromkeys(tasks.TASK_MODELS, 16))


def fits_of(every):
    return [every.model(row.size, row.rank) for row in every.table.itertuples()]


def outputs(every, **where):
    return every.table, every.spread(), every.average(**where).table


def test_the_table_has_every_model_in_order(numbers, backend):
    table = gpusel.all_subsets(*numbers, backend=backend).table
    expected = naive.best_by_size(naive.all_models(*numbers), nbest=128)
    assert table["terms"].tolist() == [tuple(f"x{j + 1}" for j in m.terms) for m in expected]
    np.testing.assert_allclose(table["rss"], [model.rss for model in expected], rtol=1e-10)
    assert list(table.drop(columns=["delta", "weight", "weighted_by"])) == list(
        gpusel.best_subsets(*numbers).table
    )
    delta = table.bicc - table.bicc.min()
    np.testing.assert_allclose(table.delta, delta, atol=1e-10)
    np.testing.assert_allclose(table.weight, np.exp(-delta / 2) / np.exp(-delta / 2).sum())


def test_the_table_agrees_with_leaps(r):
    every = gpusel.all_subsets("mpg ~ .", gpusel.example("mtcars"))
    leaps = r("summary(leaps::regsubsets(mpg ~ ., mtcars, nbest=252, nvmax=10, really.big=TRUE))")
    for name in ("rss", "cp"):
        np.testing.assert_allclose(every.table[name][1:], list(leaps.rx2(name)), rtol=1e-9)


@pytest.mark.parametrize("criterion", ["aic", "bic", "bicc", "ebic", 3.0])
def test_the_average_agrees_with_a_direct_computation(numbers, criterion, backend):
    x, y = numbers
    sets = [list(held) for size in range(8) for held in combinations(range(7), size)]
    coef, values = np.zeros((128, 8)), np.zeros(128)
    for i, held in enumerate(sets):
        columns = np.column_stack([np.ones(30), x[:, held]])
        beta, (rss,), *_ = np.linalg.lstsq(columns, y)
        coef[i, [0, *(j + 1 for j in held)]] = beta
        values[i] = naive.criterion_value(criterion, rss, len(held), n=30, p=7)
    weights = np.exp(-(values - values.min()) / 2)
    weights /= weights.sum()

    average = gpusel.all_subsets(x, y, nbest=1, backend=backend).average(criterion)
    np.testing.assert_allclose(average.inclusion, weights @ (coef[:, 1:] != 0), rtol=1e-8)
    np.testing.assert_allclose(average.coef, weights @ coef, rtol=1e-7)
    new = x[:4] + 1
    expected = weights @ (coef[:, :1] + coef[:, 1:] @ new.T)
    np.testing.assert_allclose(average.predict(new), expected, rtol=1e-7)
    assert average.models["weight"][0] == pytest.approx(weights.max())


@pytest.mark.parametrize("options", [{}, {"intercept": False}, {"include": ["c"], "max_size": 4}])
def test_the_average_of_factors_and_interactions(frame, options, backend):
    options = {"weights": "w", "backend": backend, **options}
    every = gpusel.all_subsets(FORMULA + " + offset(z)", frame, **options)
    fits, average = fits_of(every), every.average("aic")
    weights = np.exp(-(every.table["aic"] - every.table["aic"].min()).to_numpy() / 2)
    weights /= weights.sum()
    coef = weights @ pd.DataFrame([fit.coef for fit in fits]).fillna(0.0)
    if "gp" in coef:  # without an intercept, a Fit has a coefficient for each level
        coef[["gq", "gr"]] -= coef["gp"]
        coef = coef.rename({"gp": "(baseline)"})
    assert set(coef.index) <= set(average.coef.index)
    coef = coef.reindex(average.coef.index, fill_value=0.0)  # a term that no model holds
    np.testing.assert_allclose(average.coef, coef, rtol=1e-8)
    holds = [[term in fit.terms for term in every.candidates] for fit in fits]
    np.testing.assert_allclose(average.inclusion, weights @ holds, rtol=1e-9)
    fitted = weights @ np.array([fit.fitted for fit in fits])
    np.testing.assert_allclose(average.fitted, fitted, rtol=1e-8)
    np.testing.assert_allclose(average.predict(frame), fitted, rtol=1e-8)


def test_the_average_does_not_predict_an_empty_cell(frame):
    frame["h"] = np.where((frame.g != "r") & (frame.c > 2), "v", "u")
    average = gpusel.all_subsets("y ~ g * h", frame).average("aic")
    with pytest.warns(UserWarning, match="empty cell"):
        predicted = average.predict(pd.DataFrame({"g": ["q", "r"], "h": "v"}))
    assert predicted.isna().tolist() == [False, True]


def test_copies_share_a_weight_and_an_exact_fit_takes_it_all(numbers):
    x = np.column_stack([numbers[0], numbers[0][:, 3], np.ones(30)])
    average = gpusel.all_subsets(x, 2 * x[:, 3] + 1).average("bic")
    np.testing.assert_allclose(average.inclusion[["x4", "x8", "x9"]], [0.5, 0.5, 0.0])
    np.testing.assert_allclose(average.coef, [1, 0, 0, 0, 1, 0, 0, 0, 1, 0], atol=1e-8)


@pytest.mark.parametrize("scale", [1e-140, 1e140])
def test_the_average_is_free_of_units(numbers, scale):
    x, y = numbers
    plain, scaled = (gpusel.all_subsets(x * s, y * s).average("bic") for s in (1, scale))
    np.testing.assert_allclose(scaled.inclusion, plain.inclusion, rtol=1e-9)
    np.testing.assert_allclose(scaled.coef[1:], plain.coef[1:], rtol=1e-8)


def test_the_origin_of_a_surface_changes_no_model_and_no_weight():
    rng, formula = np.random.default_rng(0), "h ~ u * v + I(u^2) + I(v^2) + I(u^3)"
    near = pd.DataFrame(rng.integers(0, 6400, (60, 2)) / 64, columns=["u", "v"])
    near["h"] = (near.u / 40 - 1) ** 3 + near.v / 50 + rng.standard_normal(60) / 3
    far = near + np.array([4e6, 5e5, 0])
    plain, every = (gpusel.all_subsets(formula, data, press=True) for data in (near, far))
    pd.testing.assert_frame_equal(every.table, plain.table, rtol=1e-9)
    average = every.average("aic")
    np.testing.assert_allclose(average.inclusion, plain.average("aic").inclusion, rtol=1e-8)
    np.testing.assert_allclose(average.predict(far), plain.average("aic").fitted, atol=1e-9)
    models = average.models
    coef = pd.DataFrame([every.model(row.size, row.rank).coef for row in models.itertuples()])
    expected = models["weight"].to_numpy() @ coef.fillna(0.0)
    np.testing.assert_allclose(average.coef, expected[average.coef.index], rtol=1e-8)


@pytest.mark.parametrize("name", ["rss", *RssScale.columns])
def test_the_spread_is_the_same_without_the_table(frame, name, monkeypatch):
    whole = gpusel.all_subsets(FORMULA, frame)
    monkeypatch.setattr(all_models, "MOST_TABLE_ROWS", 10)
    reduced = gpusel.all_subsets(FORMULA, frame)
    assert reduced.n_models == whole.n_models == len(whole.table) == 60
    expected = whole.table.groupby("size")[name].agg(["count", "min", "mean", "max"]).reset_index()
    for every in (whole, reduced):
        np.testing.assert_allclose(every.spread(name), expected, rtol=1e-10, atol=1e-12)
    assert reduced.table["terms"].tolist() == whole.table.query("rank <= 5")["terms"].tolist()


@pytest.mark.parametrize("options", [{}, {"intercept": False, "weights": "w", "max_size": 5}])
def test_the_kernels_serve_a_formula_with_aliased_terms(frame, options, backend, monkeypatch):
    formula, frame = "y ~ a * g + b + c + d + twice", frame.assign(twice=2 * frame.c)
    whole = gpusel.all_subsets(formula, frame, **options)
    expected = whole.spread(), whole.average().table
    launches, launch = [], fused.launch
    monkeypatch.setattr(fused, "FEWEST_MODELS", 0)
    monkeypatch.setattr(fused, "launch", lambda *a: launches.append(a[1]) or launch(*a))
    every = gpusel.all_subsets(formula, frame, nbest=3, backend=backend, **options)
    assert every.table["terms"].tolist() == whole.table.query("rank <= 3")["terms"].tolist()
    for found, wanted in zip((every.spread(), every.average().table), expected, strict=True):
        pd.testing.assert_frame_equal(found, wanted, rtol=1e-9)
    assert set(launches) == {"summarise", "weigh", "scatter"}


@pytest.mark.parametrize("source", ["file", "chunks"])
def test_a_file_or_chunks_give_the_results_of_a_frame(frame, source, tmp_path):
    frame.loc[5, "b"] = np.nan
    frame.to_csv(path := tmp_path / "frame.csv", index=False)
    data = path if source == "file" else [frame[start : start + 8] for start in range(0, 45, 8)]
    every, whole = (gpusel.all_subsets(FORMULA, d, weights="w", press=True) for d in (data, frame))
    assert (every.n, every.n_dropped) == (43, 1)
    for found, expected in zip(outputs(every), outputs(whole), strict=True):
        pd.testing.assert_frame_equal(found, expected, rtol=1e-9)


def test_press_leaves_each_row_out(numbers, backend):
    x, y = numbers[0][:, :3], numbers[1]
    for row in gpusel.all_subsets(x, y, press=True, backend=backend).table.itertuples():
        columns = np.column_stack([np.ones(30), *(x[:, int(name[1]) - 1] for name in row.terms)])
        others = ~np.eye(30, dtype=bool)
        betas = np.array([np.linalg.lstsq(columns[rest], y[rest])[0] for rest in others])
        assert row.press == pytest.approx(((y - (columns * betas).sum(axis=1)) ** 2).sum())


@pytest.mark.parametrize("intercept", [True, False])
def test_press_with_weights_and_overlapping_factors(frame, intercept):
    frame["h"] = np.where(frame.g == "p", "s", np.where(frame.c > 2, "t", "u"))
    frame["alone"] = np.arange(45) == 7
    options = {"weights": "w", "intercept": intercept, "press": True}
    every = gpusel.all_subsets("y ~ a * g + h + alone + offset(z)", frame, **options)
    np.testing.assert_allclose(every.table["press"], [fit.press for fit in fits_of(every)], 1e-8)
    assert np.isinf(every.table["press"]).any()


@pytest.mark.usefixtures("many_tasks")
@pytest.mark.parametrize("options", [{}, {"nbest": 2}, {"nbest": 2, "max_size": 2}])
def test_threads_change_no_digit(numbers, options):
    one, two = (outputs(gpusel.all_subsets(*numbers, threads=t, **options)) for t in (1, 2))
    assert all(map(pd.DataFrame.equals, one, two))


@pytest.mark.usefixtures("many_tasks")
@pytest.mark.parametrize("nbest", [None, 2])
def test_dask_workers_do_the_work(numbers, nbest, client, monkeypatch):
    submitted, submit = [], client.submit
    monkeypatch.setattr(client, "submit", lambda *a, **k: submitted.append(1) or submit(*a, **k))
    there = outputs(gpusel.all_subsets(*numbers, nbest=nbest, client=client), client=client)
    assert len(submitted) >= 16
    for found, expected in zip(
        there, outputs(gpusel.all_subsets(*numbers, nbest=nbest)), strict=True
    ):
        pd.testing.assert_frame_equal(found, expected, rtol=1e-11)


@pytest.mark.usefixtures("many_tasks")
def test_ctrl_c_keeps_what_was_found_and_leaves_no_thread(numbers, monkeypatch):
    merge, calls = all_models.Contenders.merge, []

    def interrupt(*arguments):
        merge(*arguments)
        calls.append(1)
        if len(calls) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(all_models.Contenders, "merge", interrupt)
    before = set(threading.enumerate())
    with pytest.raises(gpusel.Interrupted) as stop:
        gpusel.all_subsets(*numbers, nbest=1, threads=2)
    assert not [t for t in set(threading.enumerate()) - before if "ThreadPool" in t.name]
    partial = stop.value.selection
    assert (partial.status, partial.n_models) == ("interrupted", 32)
    assert "The first 32 regressions" in str(partial)
    with pytest.raises(gpusel.InputError, match="stopped before"):
        partial.average()


@pytest.mark.usefixtures("many_tasks")
def test_a_time_limit_warns(numbers):
    with pytest.warns(gpusel.TimeLimitWarning, match="after 16 models"):
        assert gpusel.all_subsets(*numbers, time_limit=1e-9).status == "time_limit"


def test_progress_goes_to_standard_error(numbers, many_tasks, monkeypatch, capsys):
    monkeypatch.setattr("gpusel.subsets.progress.SILENT_SECONDS", 0.0)
    gpusel.all_subsets(*numbers, progress=True)
    out, err = capsys.readouterr()
    assert "of the models" in err
    assert not out


@pytest.mark.parametrize(
    ("p", "options", "message"),
    [
        (37, {}, r"1.4e\+11 models.*2\^36.*best_subsets"),
        (3000, {}, "over 4.6e"),
        (200, {"max_size": 5}, r"2\^30"),
        (3, {"min_size": 4}, "No valid model"),
        (3, {"nbest": 0}, "nbest"),
    ],
)
def test_refusals(p, options, message):
    rng = np.random.default_rng(0)
    with pytest.raises(gpusel.InputError, match=message):
        gpusel.all_subsets(rng.standard_normal((50, p)), rng.standard_normal(50), **options)


def test_only_likelihoods_give_weights(numbers):
    with pytest.raises(gpusel.InputError, match="'cp' gives models no weights"):
        gpusel.all_subsets(*numbers).average("cp")


def test_results_pickle_print_and_plot(frame):
    from matplotlib.figure import Figure

    every = gpusel.all_subsets(FORMULA, frame, press=True)
    average = pickle.loads(pickle.dumps(every.average("bic")))
    assert "All 60 regressions for y" in str(average.selection)
    assert "Average of 60 models" in average._repr_html_()
    bars = every.plot("inclusion", Figure().subplots(), criterion="bic").patches
    assert [bar.get_width() for bar in bars] == sorted(average.inclusion, reverse=True)
    mean = every.plot("spread", Figure().subplots(), criterion="aic").lines[0]
    assert mean.get_ydata().tolist() == every.spread("aic")["mean"].tolist()


def test_a_small_job_loads_no_compiler():
    code = "import sys, gpusel; gpusel.all_subsets('mpg ~ .', gpusel.example('mtcars')).average()"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'numba' not in sys.modules"], check=True)


def test_the_command(tmp_path):
    def run(*arguments):
        return CliRunner().invoke(app, ["all", "example:swiss", *arguments])

    models = json.loads(run("--press", "--format", "json").stdout)["models"]
    assert len(models) == 32
    assert models[26]["press"] == pytest.approx(2725.39882)
    average = run("--average", "bic", "--format", "json", "--plot", str(tmp_path / "a.svg"))
    expected = gpusel.all_subsets("Fertility ~ .", gpusel.example("swiss")).average("bic")
    assert json.loads(average.stdout)["inclusion"] == pytest.approx(expected.inclusion.to_dict())
    assert (tmp_path / "a.svg").exists()
    assert run("--spread", "cp", "--format", "csv").stdout.startswith(
        "size,models,min,mean,max\n0,1,"
    )
    assert run("--average", "cp").exit_code == 2


def test_the_table_names_the_criterion_of_its_weights(tmp_path):
    hald = gpusel.example("hald")
    assert {*gpusel.all_subsets("y ~ .", hald).table.weighted_by} == {"bicc"}
    gpusel.all_subsets("y ~ .", hald, criterion="AICc").save(tmp_path / "every.gpusel")
    every = gpusel.load(tmp_path / "every.gpusel")
    leaders = every.table.sort_values("aicc").head(3)
    assert leaders.weight.round(3).tolist() == [0.566, 0.119, 0.116]
    assert {*every.table.weighted_by} == {"aicc"}
    assert "delta and weight are by aicc" in str(every)
    assert (every.best().criterion, every.average().criterion) == ("aicc", "aicc")
    assert {*every.average("bic").models.weighted_by} == {"bic"}
    assert every.average(g=9).criterion == "g"


@pytest.mark.parametrize(("criterion", "column"), [("cp", "cp"), (3, "criterion")])
def test_weights_by_cp_or_a_number(criterion, column):
    table = gpusel.all_subsets("y ~ .", gpusel.example("hald"), criterion=criterion).table
    np.testing.assert_allclose(table.delta, table[column] - table[column].min(), atol=1e-9)


def test_a_criterion_without_weights_is_refused():
    hald = gpusel.example("hald")
    with pytest.raises(gpusel.InputError, match="'adj_r2' gives models no weights"):
        gpusel.all_subsets("y ~ .", hald, criterion="adj_r2")
    with pytest.raises(gpusel.InputError, match="Cp needs the error variance"):
        gpusel.all_subsets("y ~ .", hald[:5], criterion="cp")
