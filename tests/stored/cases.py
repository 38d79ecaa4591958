"""The results that the stored samples hold, and what is asked of them.

`python tests/stored/cases.py FILE.tar.xz` writes a sample with the gpusel that it imports. A
sample is named after its format and, if a release wrote it, that release's commit.
"""

import io
import json
import pickle
import sys
import tarfile
import tempfile
import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from math import isclose, isnan
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

import gpusel

CARS = gpusel.example("mtcars").assign(
    year=1990.0 + np.arange(32) * 7 % 23,
    north=4_000_000 + 10.0 * (np.arange(32) * 11 % 29),
    w=np.arange(32) % 9 / 4,
    kind=["coupe", "van", "saloon", "van"] * 8,
    day=pd.date_range("2020-01-01", periods=2, tz="UTC").repeat(16),
)
CARS.index = [f"car {i}" for i in range(32)]
GAPS = CARS.assign(wt=CARS.wt.mask(CARS.hp == 110), qsec=CARS.qsec.mask(CARS.hp == 175))
NUMBERS = CARS[["wt", "hp", "disp", "qsec", "drat"]]
X, Y, TWO = NUMBERS.to_numpy(), CARS.mpg.to_numpy(), CARS[["mpg", "carb"]].to_numpy()
WIDE = np.sin(np.arange(1.0, 121.0) ** 2).reshape(8, 15)
SITES = CARS.assign(site=["a", "b"] * 15 + ["a", "rare"])
V = 0.5 ** abs(np.arange(32.0)[:, None] - np.arange(32)) + np.diag(CARS.w)
HARD = np.sin(np.arange(1.0, 1261.0) ** 2).reshape(42, 30)

FACTORS = "mpg ~ wt * factor(am) + kind + poly(hp, 2) + log(disp)"
SPLINES = "mpg ~ bs(hp, df = 4) + ns(wt, 3) + scale(qsec) + I(disp > median(disp))"
FAR = "mpg ~ north + I(north^2) + I(north^3) + year * wt + year * factor(am)"
BOTH = "cbind(mpg, qsec) ~ wt + factor(am) + hp"
SMALL = "mpg ~ wt + hp + factor(am)"
LONE = "mpg ~ wt + hp + site"
FULL = {"criterion": 0}

subsets, best, every, ridge = (
    gpusel.best_subsets,
    gpusel.best_model,
    gpusel.all_subsets,
    gpusel.ridge,
)


def _chunks():
    return [GAPS[:20], GAPS[20:]]


def _estimator(name, y=Y, weights=None):
    return getattr(gpusel.estimators, name)().fit(NUMBERS, y, sample_weight=weights)


def _coded_estimator(name, **parameters):
    features = GAPS[["wt", "hp", "kind"]]
    estimator = getattr(gpusel.estimators, name)(missing="fill", **parameters)
    return estimator.fit(features, Y, sample_weight=CARS.carb)


def _in_place(function, *arguments):
    """As if the data were too large to be copied."""
    best(X, Y)  # which imports the module, whose place depends on the version
    memory = sys.modules.get("gpusel.inputs.design.memory") or sys.modules["gpusel.inputs.memory"]
    with mock.patch.object(memory, "MOST_COPIED_CELLS", 0):
        return function(*arguments)


def _of_changed_arrays():
    fit = _in_place(best, x := X.copy(), Y)
    x[0, 0] += 1
    return fit


def _of_a_file_that_is_gone():
    with tempfile.TemporaryDirectory() as folder:
        GAPS.to_csv(path := Path(folder, "cars.csv"))
        return best(SMALL, gpusel.read_chunks(path))


def _of_a_spent_iterator():
    with mock.patch("gpusel.inputs.streams.local.PEEK_CELLS", 1):
        return ridge("mpg ~ wt + hp", iter(_chunks()), k=0.1)


def _of_dask(function):
    import dask.dataframe

    return function(SMALL, dask.dataframe.from_pandas(GAPS, npartitions=2, sort=False))


# How each result is made, and new rows for it.
CASES = {
    "selection of arrays": (partial(subsets, X, Y, nbest=2), X),
    "selection of a frame": (partial(subsets, NUMBERS, CARS.mpg, exclude="hp"), CARS),
    "selection with factors": (partial(subsets, FACTORS, GAPS), CARS),
    "selection with groups": (
        partial(subsets, NUMBERS, Y, groups={"route": ["hp", "disp"]}, include="drat", sigma2=6),
        CARS,
    ),
    "selection with k": (partial(subsets, FACTORS, CARS, k=0.1), CARS),
    "selection of wide data": (partial(subsets, WIDE, Y[:8], max_size=3), WIDE),
    "selection forward": (partial(subsets, FACTORS, CARS, method="forward"), CARS),
    "selection backward": (partial(subsets, X, Y, method="backward"), X),
    "selection out of time": (partial(subsets, HARD[:, 1:], HARD[:, 0], time_limit=1e-9), None),
    "selection within tolerance": (partial(subsets, HARD[:, 1:], HARD[:, 0], tolerance=0.5), None),
    "fit of arrays": (partial(best, X, Y, weights=CARS.w.to_numpy()), X),
    "fit by size": (lambda: subsets(X, Y, offset=X[:, 0]).model(2), None),
    "fit with factors": (partial(best, FACTORS, GAPS, **FULL), CARS),
    "fit with splines": (partial(best, SPLINES, CARS, **FULL), CARS),
    "fit with polynomials": (
        partial(best, "mpg ~ poly(wt, hp, degree = 2) + poly(drat, 2, raw = TRUE)", CARS, **FULL),
        CARS,
    ),
    "fit far from zero": (partial(best, FAR, CARS, **FULL), CARS),
    "fit with weights and offset": (
        partial(best, "log(mpg) ~ wt + kind + offset(log(drat))", GAPS, weights="w"),
        CARS,
    ),
    "fit without intercept": (partial(best, "mpg ~ 0 + kind + wt", CARS, **FULL), CARS),
    "fit of a text stream": (
        lambda: best(SMALL, gpusel.read_chunks(io.StringIO(GAPS.to_csv()))),
        CARS,
    ),
    "fit of chunks": (lambda: best(SPLINES, _chunks(), **FULL), CARS),
    "fit of pairs": (lambda: best(iter([(X[:9], Y[:9]), (X[9:], Y[9:])])), X),
    "all subsets": (partial(every, SMALL, CARS, press=True), CARS),
    "all subsets cut short": (partial(every, X, Y, nbest=2), X),
    "average of arrays": (lambda: every(X, Y).average("aic"), X),
    "average with factors": (lambda: every(FACTORS, GAPS).average(), CARS),
    "average far from zero": (lambda: every(FAR, CARS).average(), CARS),
    "average of wide data": (lambda: every(WIDE, Y[:8], max_size=2).average("bic"), WIDE),
    "ridge of arrays": (partial(ridge, X, Y, k=0.2, scale=False, grid=[0, 0.1, 1]), X),
    "ridge with factors": (partial(ridge, FACTORS, GAPS, weights="w"), CARS),
    "ridge with splines": (partial(ridge, SPLINES, CARS, k="loocv"), CARS),
    "ridge far from zero": (partial(ridge, "mpg ~ year * wt + I(year^2)", CARS, k=0.01), CARS),
    "ridge of wide data": (partial(ridge, WIDE, Y[:8], k=0.5), WIDE),
    "ridge of chunks": (lambda: ridge(SMALL, _chunks()), CARS),
    "ridge of many responses": (partial(ridge, BOTH, CARS), CARS),
    "ridge of one among many": (lambda: ridge(X, TWO)[1], X),
    "batch by group": (partial(gpusel.batch.best_model, SMALL, GAPS, by="kind"), CARS),
    "batch by two keys": (
        partial(gpusel.batch.best_model, "mpg ~ wt + hp", CARS, by=["day", "carb"]),
        CARS,
    ),
    "batch of responses": (partial(gpusel.batch.best_subsets, BOTH, GAPS), CARS),
    "batch far from zero": (partial(gpusel.batch.best_model, FAR, CARS, by="day", **FULL), CARS),
    "batch with knots by group": (
        partial(gpusel.batch.best_model, "mpg ~ ns(wt, 2) + scale(hp)", CARS, by="am", **FULL),
        CARS,
    ),
    "batch of a stack": (
        partial(gpusel.batch.best_subsets, X.reshape(2, 16, 5), Y.reshape(2, 16), k=0.1),
        X,
    ),
    "batch of ridges": (partial(gpusel.batch.ridge, SMALL, GAPS, by="vs"), CARS),
    "batch of ridge responses": (partial(gpusel.batch.ridge, X, TWO, k="gcv"), X),
    "fit from a batch": (lambda: gpusel.batch.best_model(BOTH, GAPS)["qsec"], CARS),
    "ridge from a batch": (lambda: gpusel.batch.ridge(SMALL, CARS, by="vs")[1], CARS),
    "factor": (lambda: subsets(X, Y).factor, None),
    "cross-validation of arrays": (partial(gpusel.cross_validate, X, Y, folds=4), X),
    "cross-validation by label": (partial(gpusel.cross_validate, SMALL, GAPS, folds="kind"), CARS),
    "stability of arrays": (partial(gpusel.stability, X, Y, resamples=9, bootstrap=True), None),
    "stability with factors": (partial(gpusel.stability, SMALL, GAPS, resamples=9), None),
    "selection of square data": (partial(subsets, HARD[:12, 1:12], HARD[:12, 0]), HARD[:, 1:12]),
    "selection of wide data with k": (partial(subsets, WIDE, Y[:8], max_size=3, k=0.1), WIDE),
    "selection with a lone level": (partial(subsets, LONE, SITES), SITES),
    "fit of wide data": (partial(best, HARD[:20, 1:], HARD[:20, 0], max_size=3), HARD[:, 1:]),
    "fit with k": (lambda: subsets(FACTORS, CARS, k=0.1).model(2), CARS),
    "fit with runners-up": (partial(best, X, Y, nbest=6), X),
    "fit with a lone level": (partial(best, LONE, SITES, **FULL), SITES),
    "all subsets of wide data": (partial(every, WIDE, Y[:8], max_size=2), WIDE),
    "batch of wide data": (
        partial(gpusel.batch.best_subsets, HARD[:20, 2:], HARD[:20, :2], max_size=3),
        HARD[:, 2:],
    ),
    "cross-validation of wide data": (
        partial(gpusel.cross_validate, HARD[:20, 1:], HARD[:20, 0], max_size=3, folds=4),
        HARD[:, 1:],
    ),
}
# What the version that wrote format 1 could not make.
SINCE_FORMAT_2 = {
    "fit with HC3": (lambda: best(FACTORS, GAPS).robust("HC3"), CARS),
    "fit with clusters": (lambda: best(SMALL, CARS).robust(cluster="kind"), CARS),
    "fit with lags": (lambda: best(X, Y).robust(lags=2), X),
    "fit with ar1": (lambda: best(SMALL, GAPS.drop(columns=["year", "day"]), ar1=0.4), CARS),
    "fit with estimated ar1": (
        lambda: best(SMALL, CARS.drop(columns=["year", "day"]), ar1="estimate"),
        CARS,
    ),
    "fit with a covariance": (lambda: best(X, Y, covariance=V), X),
    "fit with a sparse covariance": (lambda: best(X, Y, covariance=csr_array(V * (V > 0.3))), X),
    "fit with fills": (lambda: best("mpg ~ wt + qsec + day", GAPS, missing="fill", **FULL), GAPS),
    "fit with vetoes": (
        lambda: best(SMALL, CARS, conflicts=[["wt", "hp"]], max_vif=3, factors="am"),
        CARS,
    ),
    "fit with its near models": (lambda: best(X, Y, within=4), X),
    "selection of near models": (lambda: best(FACTORS, CARS, within=4).selection, CARS),
    "selection with ar1": (lambda: subsets(X, Y, ar1="estimate"), X),
    "selection by local search": (lambda: subsets(X, Y, method="seqrep"), X),
    "average of near models": (lambda: best(X, Y, within=4).selection.average(), X),
    "average with a prior": (lambda: gpusel.average(X, Y, g=32, model_prior="beta-binomial"), X),
    "average with a covariance": (lambda: gpusel.average(X, Y, covariance=V), X),
    "average of draws": (lambda: gpusel.average(SMALL, GAPS, method="sample", seed=1), CARS),
    "ridge with included terms": (lambda: ridge(SMALL, CARS, include="wt"), CARS),
    "ridge with ar1": (lambda: ridge(X, Y, ar1=0.4), X),
    "ridge with labelled folds": (lambda: ridge(SMALL, CARS, k="kfold", folds="kind"), CARS),
    "batch with polynomials by group": (
        lambda: gpusel.batch.best_model("mpg ~ poly(wt, 2)", CARS, by="am", **FULL),
        CARS,
    ),
}
# Results whose rows lie elsewhere, or that need another program.
WITH_SETTINGS = {
    "fit of large arrays": (partial(_in_place, best, X, Y), X),
    "fit of a large frame": (partial(_in_place, best, FACTORS, GAPS), CARS),
    "cross-validation of a large frame": (
        partial(_in_place, gpusel.cross_validate, SMALL, GAPS),
        CARS,
    ),
    "fit of changed arrays": (_of_changed_arrays, X),
    "fit of a file that is gone": (_of_a_file_that_is_gone, CARS),
    "ridge of a spent iterator": (_of_a_spent_iterator, CARS),
    "fit of a Dask frame": (partial(_of_dask, best), CARS),
    "ridge of a Dask frame": (partial(_of_dask, ridge), CARS),
    "cross-check": (lambda: gpusel.crosscheck(SMALL, CARS), None),
}
ESTIMATORS = {
    "regressor": partial(_estimator, "BestSubsetRegressor"),
    "regressor with counts": partial(_estimator, "BestSubsetRegressor", weights=CARS.carb),
    "selector": partial(_estimator, "BestSubsetSelector"),
    "ridge regressor": partial(_estimator, "RidgeRegressor", TWO),
    "selector with counts": partial(_estimator, "BestSubsetSelector", weights=CARS.carb),
    "ridge regressor with counts": partial(_estimator, "RidgeRegressor", weights=CARS.carb),
}
CODED_ESTIMATORS = {  # since format 2
    "regressor with categories": partial(_coded_estimator, "BestSubsetRegressor", criterion=0),
    "ridge regressor with categories": partial(_coded_estimator, "RidgeRegressor"),
}

_ATTRIBUTES = """
    n n_dropped status ran_on aliased candidates terms formula size k rule criterion table coef vcov
    press fitted residuals leverage n_models inclusion models rules eigenvalues equivalents failed
    size_min size_1se errors folds rows n_failed x_mean y_mean x_length y_length coef_ intercept_
    result_ r2 sigma aic ebic cp df_t ar1 durbin_watson mc_error criteria
""".split()  # noqa: SIM905


def answers(result, new=None):
    """What a result says, in JSON's types. A refusal is an answer too."""
    questions = {name: partial(getattr, result, name) for name in _ATTRIBUTES}
    questions |= {
        "spread": lambda: result.spread(),
        "average": lambda: result.average("bic").coef,
        "path": lambda: result.path_over([0.05]),
        "model": lambda: result.model(2).coef,
        "best": lambda: result.best("aic"),
        "default best": lambda: result.best().terms,
        "default average": lambda: result.average().coef,
        "limits": lambda: result.confint(),
    }
    if new is not None:
        questions["predict"] = lambda: result.predict(new[:4])
    if new is not None and isinstance(result, gpusel.Fit):
        # Formats 1 and 2 were written when new rows had the weight 1 unless they were given one.
        factor = result.selection.factor
        weighted = getattr(factor, "weighted", False) and factor.correlation != "covariance"
        weights = 1 if weighted else None
        questions["interval"] = lambda: result.predict(new[:4], "prediction", weights=weights)
    if isinstance(result, Mapping):
        questions["first"] = lambda: result[next(iter(result))]
    found = {}
    for name, ask in questions.items():
        try:
            value = ask()
        except gpusel.InputError:
            found[name] = "refused"
        except AttributeError:  # of another type of result; a comparison misses a lost one
            continue
        else:
            nested = name in ("best", "first", "result_")
            found[name] = answers(value, new) if nested else _plain(value)
    return found


def _plain(value):
    if isinstance(value, pd.DataFrame):
        columns = {str(name): _plain(column.tolist()) for name, column in value.items()}
        return {"labels": list(map(str, value.index)), **columns}
    if isinstance(value, pd.Series):
        return _plain(value.to_frame("values"))
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float):
        return float(f"{value:.10g}")
    return value if isinstance(value, int | None) else str(value)


def assert_same(now, before, where=""):
    """Later versions may answer more, and give tables more rows and columns."""
    if isinstance(before, dict):
        assert isinstance(now, dict), f"{where}: {now}"
        if "labels" in before and len(now["labels"]) > len(before["labels"]):
            rows = [now["labels"].index(label) for label in before["labels"]]
            now = {name: [column[row] for row in rows] for name, column in now.items()}
        if where.endswith("equivalents") and isnan(now["values"][0]):
            before["values"][0] = now["values"][0]  # with a factor, MASS's lambda was never right
        for name in before.keys() - {"note"}:
            assert name in now, f"{where} has no {name}"
            assert_same(now[name], before[name], f"{where}, {name}")
    elif isinstance(before, list):
        assert len(now) == len(before), where
        for one, other in zip(now, before, strict=True):
            assert_same(one, other, where)
    elif isinstance(before, float):
        same = isclose(now, before, rel_tol=1e-6, abs_tol=1e-11) or (isnan(now) and isnan(before))
        assert same, f"{where}: {now} was {before}"
    else:
        assert now == before, f"{where}: {now} was {before}"


def sample(name, make, new):
    """The files of one case: pickles of the result fresh and used, and the answers of each."""
    with warnings.catch_warnings(action="ignore"):
        result = make()
        files = {f"{name}.fresh.pickle": pickle.dumps(result)}
        if hasattr(result, "save"):
            for rows in (False, True):
                with suppress(gpusel.InputError):  # the rows may be gone
                    result.save(file := io.BytesIO(), rows=rows)
                    files[f"{name}.{'rows' if rows else 'bare'}.gpusel"] = file.getvalue()
        str(result), answers(result, new), getattr(result, "summary", str)()
        files[f"{name}.used.pickle"] = pickle.dumps(result)
        if name in ESTIMATORS | CODED_ESTIMATORS:
            import joblib

            joblib.dump(result, file := io.BytesIO())
            files[f"{name}.used.joblib"] = file.getvalue()
        said = {file: answers(opened(file, content), new) for file, content in files.items()}
    return files | {f"{name}.json": json.dumps(said).encode()}


def opened(name, content):
    if name.endswith(".joblib"):
        import joblib

        return joblib.load(io.BytesIO(content))
    return pickle.loads(content) if name.endswith(".pickle") else gpusel.load(io.BytesIO(content))


def write(path, cases):
    with tarfile.open(path, "w:xz") as archive:
        for name, (make, new) in cases.items():
            for file, content in sample(name, make, new).items():
                member = tarfile.TarInfo(file)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))


OF_FORMAT_1 = CASES | WITH_SETTINGS | {name: (make, NUMBERS) for name, make in ESTIMATORS.items()}
EVERY_CASE = OF_FORMAT_1 | SINCE_FORMAT_2
EVERY_CASE |= {name: (make, GAPS[["wt", "hp", "kind"]]) for name, make in CODED_ESTIMATORS.items()}

if __name__ == "__main__":
    write(sys.argv[1], EVERY_CASE if hasattr(gpusel, "load") else OF_FORMAT_1)
