"""The GPU beside the CPU, each through the public functions. Times include the transfers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import gpusel
from ci.benchmarks import harness
from ci.benchmarks.batch import many_responses
from gpusel.backend import choose_backend
from tests import synthetic


def run(quick: bool) -> None:
    try:
        device = choose_backend("cupy")
    except gpusel.InputError as error:
        print(f"Not timed. {error}")
        return
    measure(device, quick)


def measure(device: Any, quick: bool) -> None:
    def compare(case: str, solve: Callable[[Any], Any]) -> float:
        solve(device)  # compiles
        ours, found = harness.timed(lambda: solve(device))
        theirs, expected = harness.timed(lambda: solve("numpy"), budget=10)
        found, expected = np.asarray(found), np.asarray(expected)
        agree = found.shape == expected.shape and (
            np.allclose(found, expected, rtol=1e-7)
            if found.dtype.kind == "f"
            else (found == expected).all()
        )
        harness.report(case, ours, "gpusel on the CPU", theirs, agree)
        return ours

    X, y = synthetic.make("sparse", 12 if quick else 30, n=2_000 if quick else 5_000_000)
    compare(
        f"reduction of {X.shape[0]:,} x {X.shape[1]}",
        lambda backend: gpusel.best_subsets(X, y, max_size=1, backend=backend).table["rss"],
    )
    compare(
        f"ridge on {X.shape[0]:,} x {X.shape[1]}",
        lambda backend: gpusel.ridge(X, y, k=0.01, backend=backend).coef,
    )

    p = 10 if quick else 32
    X, y = synthetic.make("dense", p)
    seconds = compare(
        f"best few and spread, p = {p}",
        lambda backend: gpusel.all_subsets(X, y, nbest=5, backend=backend).table["terms"],
    )
    print(f"That is {2**p / seconds / 1e9:.3g} billion subsets a second.")
    compare(
        f"the same, then the average, p = {p}",
        lambda backend: gpusel.all_subsets(X, y, nbest=1, backend=backend).average("bic").coef,
    )
    compare(
        f"the same, with the average's table, p = {p}",
        lambda backend: gpusel.all_subsets(X, y, nbest=1, backend=backend).average("bic").table,
    )

    # The last figure of a case is its target, beside all the machine's cores.
    X, y = synthetic.make("dense", 20 if quick else 90)
    compare(
        f"every size, p = {X.shape[1]} (2 x if the CPU takes 5 s)",
        lambda backend: gpusel.best_subsets(X, y, backend=backend).table["terms"],
    )

    X, y = synthetic.make("ar", 12 if quick else 60)
    rng, count = np.random.default_rng(0), 4 if quick else 1000
    Y = y[:, None] + y.std() * rng.standard_normal((len(y), count))
    compare(
        f"{count:,} searches, p = {X.shape[1]} (5 x)",
        lambda backend: gpusel.batch.best_subsets(X, Y, backend=backend).table["terms"],
    )
    compare(
        f"stability, {count:,} draws, p = {X.shape[1]} (5 x)",
        lambda backend: gpusel.stability(X, y, resamples=count, backend=backend).inclusion,
    )

    count = 10 if quick else 1_000_000
    on_host = many_responses(count, 8 if quick else 20)

    def best_models(arrays: Any, backend: Any) -> Any:
        given = on_host if backend == "numpy" else arrays
        return gpusel.batch.best_model(*given, backend=backend).table["terms"]

    compare(f"{count:,} responses, from the host (0.7 s)", partial(best_models, on_host))
    there = [device.asarray(array) for array in on_host]
    compare(f"{count:,} responses, on the device (0.4 s)", partial(best_models, there))
    del there

    count = min(count, 10_000)
    X = rng.standard_normal((count, 200, 20))
    y = X.sum(axis=2) + 3 * rng.standard_normal((count, 200))
    compare(
        f"{count:,} ridge problems, 200 x 20",
        lambda backend: gpusel.batch.ridge(X, y, backend=backend).table["rss"],
    )
    compare(
        "the same, by folds",
        lambda backend: gpusel.batch.ridge(X, y, k="kfold", backend=backend).table["rss"],
    )
