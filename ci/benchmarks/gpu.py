"""The GPU beside the CPU, each through the public functions. Times include the transfers."""

from collections.abc import Callable
from typing import Any

import numpy as np

import gpusel
from ci.benchmarks import harness, problems
from gpusel.backend import choose_backend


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

    X, y = problems.make("sparse", 12 if quick else 30, n=2_000 if quick else 5_000_000)
    compare(
        f"reduction of {X.shape[0]:,} x {X.shape[1]}",
        lambda backend: gpusel.best_subsets(X, y, max_size=1, backend=backend).table["rss"],
    )
    compare(
        f"ridge on {X.shape[0]:,} x {X.shape[1]}",
        lambda backend: gpusel.ridge(X, y, k=0.01, backend=backend).coef,
    )

    p = 10 if quick else 32
    X, y = problems.make("dense", p)
    seconds = compare(
        f"best few and spread, p = {p}",
        lambda backend: gpusel.all_subsets(X, y, nbest=5, backend=backend).table["terms"],
    )
    print(f"That is {2**p / seconds / 1e9:.3g} billion subsets a second.")
    compare(
        f"the same, then the average, p = {p}",
        lambda backend: gpusel.all_subsets(X, y, nbest=1, backend=backend).average("bic").coef,
    )

    real = harness.data_set("diabetes64")
    X, y = problems.make("ar", 30 if quick else 80)
    if real is not None and not quick:
        X, y = real.iloc[:, :-1], real.iloc[:, -1]
    compare(
        f"every size, p = {X.shape[1]}, beside one thread",
        lambda backend: gpusel.best_subsets(X, y, backend=backend, threads=1).table["terms"],
    )

    X, y = problems.make("ar", 12 if quick else 50)
    Y = y[:, None] + y.std() * np.random.default_rng(0).standard_normal(
        (len(y), 4 if quick else 200)
    )
    compare(
        f"{Y.shape[1]} searches, p = {X.shape[1]}, beside two threads",
        lambda backend: gpusel.batch.best_subsets(X, Y, backend=backend, threads=2).table["terms"],
    )

    rng, count = np.random.default_rng(0), 10 if quick else 100_000
    X, Y = rng.standard_normal((200, 8 if quick else 15)), rng.standard_normal((200, count))
    compare(
        f"best model of {count:,} responses, 200 x {X.shape[1]}",
        lambda backend: gpusel.batch.best_model(X, Y, backend=backend).table["terms"],
    )
    count = min(count, 10_000)
    X = rng.standard_normal((count, 200, 20))
    y = X.sum(axis=2) + 3 * rng.standard_normal((count, 200))
    compare(
        f"{count:,} ridge problems, 200 x 20",
        lambda backend: gpusel.batch.ridge(X, y, backend=backend).table["rss"],
    )
