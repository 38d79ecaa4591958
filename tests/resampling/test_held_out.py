"""Held-out predictions and arbitrary splits, against a search of each training set."""

import io
import pickle
import zipfile

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import model_selection as sk
from typer.testing import CliRunner

import gpusel
from gpusel import InputError
from gpusel.cli import app

FORMULA = "y ~ a + b + I(a^2) + offset(o)"


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.normal(size=(61, 4)), [f"r{i}" for i in range(61)], list("aboy"))
    table["a"] += 50
    table["y"] += table.a + table.o
    table["w"] = rng.uniform(0.5, 2, 61)
    table.loc["r40", "w"] = 0
    table.loc[["r3", "r50"], "b"] = np.nan
    return table


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


SPLITTERS = [
    sk.TimeSeriesSplit(4, gap=2),
    sk.KFold(3, shuffle=True, random_state=0),
    sk.ShuffleSplit(4, test_size=0.3, random_state=0),
    sk.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
]


@pytest.mark.parametrize("splitter", SPLITTERS, ids=lambda each: type(each).__name__)
def test_each_split_is_searched_and_predicted_on_its_own(data, splitter, backend):
    found = gpusel.cross_validate(FORMULA, data, weights="w", folds=splitter, backend=backend)
    for fold, (training, held_out) in enumerate(splitter.split(data)):
        search = gpusel.best_subsets(FORMULA, data.iloc[training], weights="w")
        rows = data.iloc[np.sort(held_out)].dropna().query("w > 0")
        ours = found.predictions[(found.folds == fold).to_numpy()]
        assert list(ours.index) == list(rows.index)
        for size in found.sizes:
            expected = search.model(size).predict(rows)
            assert_allclose(ours[size], expected, rtol=1e-9)
            error = np.average((rows.y - expected) ** 2, weights=rows.w)
            assert_allclose(found.errors.loc[fold, size], error, rtol=1e-8)
    assert_allclose(found.observed, data.y[found.observed.index])
    for given in (list(splitter.split(data)), splitter.split(data)):
        again = gpusel.cross_validate(FORMULA, data, weights="w", folds=given)
        assert_allclose(again.table, found.table)
    assert ("more than once" in str(found)) == found.predictions.index.has_duplicates


def test_the_predictions_of_uneven_folds_give_the_errors():
    rng = np.random.default_rng(2)
    x = rng.normal(size=(3000, 4))
    y = x[:, 0] + rng.normal(size=3000)
    labels = rng.choice(5, 3000, p=[0.01, 0.04, 0.1, 0.25, 0.6])
    found = gpusel.cross_validate(x, y, folds=labels)
    assert (found.folds == labels).all()
    squares = found.predictions.sub(y, axis=0) ** 2
    assert_allclose(squares.groupby(labels).mean(), found.errors)


def test_forward_is_the_time_series_split(data, tmp_path):
    found = gpusel.cross_validate(FORMULA, data, folds=4, forward=True)
    expected = gpusel.cross_validate(FORMULA, data, folds=sk.TimeSeriesSplit(4))
    pd.testing.assert_frame_equal(found.predictions, expected.predictions)
    data.to_csv(tmp_path / "data.csv", index=False)
    options = ["--formula", FORMULA, "--folds=4", "--forward", "--predictions", "--format=csv"]
    done = CliRunner().invoke(app, ["cross-validate", str(tmp_path / "data.csv"), *options])
    assert_allclose(pd.read_csv(io.StringIO(done.output), comment="N").size_2, found.predictions[2])


@pytest.mark.parametrize(
    ("folds", "message"),
    [
        ([(range(30), range(30, 61))], "at least two"),
        ([(range(30), range(29, 61))] * 2, "also trains on"),
        ([(range(30), [61])] * 2, "positions from 0 to 60"),
        ([(range(30), ["r31"])] * 2, "positions from 0 to 60"),
        ([(range(30), [50])] * 2, "no complete row"),
        ([(range(30),)] * 2, "must be a pair"),
        (sk.GroupKFold(3), "list of its splits"),
    ],
)
def test_bad_splits_are_refused(data, folds, message):
    with pytest.raises(InputError, match=message):
        gpusel.cross_validate(FORMULA, data, folds=folds)


@pytest.mark.parametrize("splitter", SPLITTERS, ids=lambda each: type(each).__name__)
def test_only_a_file_with_rows_has_the_predictions(data, splitter, tmp_path):
    found = gpusel.cross_validate(FORMULA, data, folds=splitter)
    found.save(tmp_path / "with", rows=True)
    for again in (gpusel.load(tmp_path / "with"), pickle.loads(pickle.dumps(found))):
        pd.testing.assert_frame_equal(again.predictions, found.predictions)

    found.save(tmp_path / "without")
    bare = gpusel.load(tmp_path / "without")
    assert_allclose(bare.table, found.table)
    assert (len(bare.weights) == 2) == found.repeats_rows
    with pytest.raises(InputError, match="saved without"):
        _ = bare.predictions
    secrets = [found.observed.to_numpy()[5].tobytes(), found.predictions.to_numpy()[5, 2].tobytes()]
    for name, expected in (("with", True), ("without", False)):
        with zipfile.ZipFile(tmp_path / name) as archive:
            content = b"".join(map(archive.read, archive.namelist()))
        assert [secret in content for secret in secrets] == [expected] * 2


def points(ax):
    return next(line for line in ax.lines if line.get_marker() == "o").get_xydata()


def test_predictions_and_ridge_residuals_are_plotted(data):
    found = gpusel.cross_validate(FORMULA, data, folds=SPLITTERS[2])
    assert_allclose(
        points(found.plot("observed", size=2)).T, [found.predictions[2], found.observed]
    )
    ridge = gpusel.ridge(FORMULA, data, weights="w", k=0.1)
    rows = data.dropna().query("w > 0")
    fitted = ridge.predict(rows)
    assert_allclose(points(ridge.plot("observed")).T, [fitted, rows.y])
    assert_allclose(points(ridge.plot("residuals"))[:, 1], (rows.y - fitted) * rows.w**0.5)


def test_plots_can_keep_the_order_of_many_columns():
    rng = np.random.default_rng(3)
    spectra = pd.DataFrame(
        rng.normal(size=(60, 120)), columns=[f"{900 + 2 * j} nm" for j in range(120)]
    )
    y = 3 * spectra["1100 nm"] + spectra["910 nm"] + rng.normal(size=60) / 3
    stable = gpusel.stability(spectra, y, max_size=2, resamples=10)
    mean = gpusel.average(spectra, y, max_size=2)
    ridge = gpusel.ridge(spectra, y, k=1)
    for ax, values in [
        (stable.plot(ordered=True), stable.inclusion),
        (mean.plot(ordered=True), mean.inclusion),
        (ridge.plot("coefficients"), ridge.standardized_coef),
    ]:
        assert_allclose(ax.patches[0].get_data().values, values[spectra.columns])
        labels = [label.get_text() for label in ax.get_xticklabels()]
        assert labels == list(spectra.columns[ax.get_xticks()])
    ax = gpusel.best_subsets(spectra, y, max_size=2).plot("terms", ordered=True)
    assert sorted(line[0, 1] for line in ax.collections[0].get_segments()) == [5, 100, 100]
