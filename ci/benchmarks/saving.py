"""What keeping a result costs, beside fitting it again."""

import io
import pickle
from functools import partial

import gpusel
from ci.benchmarks.harness import report, timed
from tests import synthetic


def run(quick: bool) -> None:
    for n, p, repeats in ((50, 8, 200), (100, 500 if quick else 10_000, 5)):
        X, y = synthetic.make("half", p, n=n)
        fit = gpusel.ridge(X, y)
        theirs, _ = timed(partial(gpusel.ridge, X, y), repeats)
        for name, way in (("pickle", _pickled), ("save and load", _saved)):
            ours, again = timed(partial(way, fit), repeats)
            same = abs(again.predict(X) - fit.predict(X)).max() < 1e-8 * abs(y).max()
            report(f"{name}, ridge of {n} x {p:,}", ours, "fitting again", theirs, same)


def _pickled(value: object) -> object:
    return pickle.loads(pickle.dumps(value))


def _saved(fit: gpusel.RidgeFit) -> object:
    fit.save(file := io.BytesIO(), rows=fit.rank >= fit.n - 1)  # wide data needs its rows
    return gpusel.load(file)
