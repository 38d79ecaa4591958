"""Jobs that use every kernel. `python jobs.py` prints their answers, and how the kernels ran."""

import json
import sys

import numpy as np

import gpusel
from gpusel.kernels.kernel import all_kernels


def answers():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 400)) + rng.normal(size=(60, 1))
    y = x[:, :4].sum(axis=1) + rng.normal(size=60)
    searches = {
        "small": gpusel.best_subsets(x[:, :8], y),
        "exact": gpusel.best_subsets(x[:, :30], y),
        "local": gpusel.best_subsets(x[:, :30], y, method="seqrep", max_size=10),
        "wide": gpusel.best_subsets(np.c_[x, rng.normal(size=(60, 1200))], y, k=0.1, max_size=3),
    }
    found = {name: search.table.rss.tolist() for name, search in searches.items()}
    logistic = gpusel.best_subsets(x[:, :16], y > 0, family="binomial", max_size=3)
    found["logistic"] = logistic.table.deviance.tolist()
    every = gpusel.average(x[:, :22], y, method="exact")
    found["enumerated"] = every.table.std_error.tolist()
    found["sampled"] = gpusel.average(x[:, :8], y, method="sample", seed=1).inclusion.tolist()
    return found


if __name__ == "__main__":
    report = {"answers": answers(), "package": gpusel.__file__}
    report["unused"] = [name for name, kernel in all_kernels().items() if not kernel.is_loaded]
    report["compiled"] = "numba" in sys.modules
    print(json.dumps(report))
