"""Problems with factors, near-copies and a `max_size`, whose exact averages can be enumerated.

`python -m tests.planted FIRST LAST` compares the sampled averages of those seeds with them.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd

import gpusel

# Below this inclusion probability a term is not drawn on purpose, and its coefficient may be 0.
LEAST_INCLUSION = 1e-9


def planted(seed, columns=(24, 40)):
    """The data, the response and the keywords of `average`."""
    rng = np.random.default_rng(seed)
    n, p = rng.choice([60, 200, 2000]), rng.integers(*columns)
    x = rng.normal(size=(n, p))
    x += rng.choice([0, 0.5, 1.5]) * rng.normal(size=(n, 3)) @ rng.normal(size=(3, p))
    strength = rng.choice([4 / np.sqrt(n), 1.0])
    y = strength * x[:, :3] @ rng.normal(size=3) + rng.normal(size=n)
    for copy, original in ((4, 0), (5, 1), (6, 7)):
        x[:, copy] = x[:, original] + 10 ** rng.uniform(-3, -0.5) * rng.normal(size=n)
    if seed % 3 == 0:  # three columns that explain nothing unless all are in
        hidden = rng.normal(size=n)
        x[:, 10] = x[:, 8] + x[:, 9] + 0.05 * hidden
        y += rng.choice([4.5 / np.sqrt(n), 1.0]) * hidden
    data = pd.DataFrame(x).add_prefix("x")
    for i in range(4):
        level = rng.integers(3 + i % 2, size=n)
        data[f"f{i}"] = np.array(list("abcd"))[level]
        y += strength * (i < 2) * rng.normal(size=4)[level]
    data["f4"] = data.f0.mask(rng.random(n) < 0.03, "a")  # nearly a copy of a factor
    weighing = [{}, {"criterion": "aic"}, {"criterion": "g"}, {"model_prior": "beta-binomial"}]
    return data, y, {"max_size": int(rng.integers(4, 7)), **weighing[rng.integers(4)]}


def misses(sampled, exact):
    """The largest error of an inclusion probability, and the relative errors of `std_error`."""
    table = exact.table
    ratios = (sampled.table.std_error / table.std_error)[table.inclusion > LEAST_INCLUSION]
    return abs(sampled.inclusion - exact.inclusion).max(), abs(ratios - 1)


if __name__ == "__main__":
    warnings.simplefilter("error")
    for seed in range(int(sys.argv[1]), int(sys.argv[2]) + 1):
        data, y, keywords = planted(seed)
        began = time.process_time()
        sampled = gpusel.average(data, y, method="sample", seed=seed, **keywords)
        seconds = time.process_time() - began
        inclusion, errors = misses(sampled, gpusel.average(data, y, method="exact", **keywords))
        print(f"{seed}: inclusion {inclusion:.4f}, std_error {errors.max():.1%}, {seconds:.1f} s")
