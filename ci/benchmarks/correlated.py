"""What correlated errors and robust standard errors cost, beside the ordinary search."""

from functools import partial

import numpy as np
from scipy import signal, sparse

import gpusel
from ci.benchmarks.harness import report, timed


def run(quick: bool) -> None:
    n, rho, rng = 50_000 if quick else 1_000_000, 0.6, np.random.default_rng(0)
    X = rng.normal(size=(n, 30))
    y = X[:, :15].sum(axis=1) + signal.lfilter([1], [1, -rho], rng.normal(size=n))
    gpusel.best_subsets(X, y)  # the first search may have to compile
    ordinary, found = timed(partial(gpusel.best_subsets, X, y))
    panel = sparse.kron(sparse.eye_array(n // 10), np.eye(10) + 0.5)
    cases = {
        "AR(1)": {"ar1": rho},
        "AR(1) estimated": {"ar1": "estimate"},
        "sparse covariance": {"covariance": panel},
    }
    for name, keywords in cases.items():
        ours, other = timed(partial(gpusel.best_subsets, X, y, **keywords))
        same = (
            other.model(15).terms == found.model(15).terms and abs((other.ar1 or rho) - rho) < 0.02
        )
        report(f"{name}, {n:,} x 30", ours, "ordinary search", ordinary, same)

    fit, groups = found.model(15), np.arange(n) // 10
    try:
        model = fit.to_statsmodels().model
    except ModuleNotFoundError:
        return
    for keywords, kind, options in (
        ({"kind": "HC3"}, "HC3", {}),
        ({"cluster": groups}, "cluster", {"groups": groups}),
        ({"lags": 20}, "HAC", {"maxlags": 20}),
    ):
        ours, robust = timed(partial(fit.robust, **keywords))
        theirs, results = timed(partial(model.fit, cov_type=kind, cov_kwds=options))
        same = np.allclose(robust.table.std_error, results.bse, rtol=1e-9, atol=0)
        report(f"{kind} errors, {n:,} x 15", ours, "statsmodels", theirs, same)
