"""Averages with standard errors beside MuMIn, and the sampler beside BMS and BAS."""

import numpy as np

import gpusel
from ci.benchmarks import harness
from tests import synthetic

_MUMIN = """data <- data.frame(y, x)
every <- suppressMessages(MuMIn::dredge(lm(y ~ ., data, na.action = na.fail), rank = "BIC"))
table <- MuMIn::coefTable(MuMIn::model.avg(every), full = TRUE, adjust.se = FALSE)
table[c("(Intercept)", names(data)[-1]), 2]"""
_SAMPLERS = {
    "BMS": """set.seed(seed)
    found <- BMS::bms(cbind(y, x), burn = draws / 10, iter = draws, g = g, mprior = "uniform",
        nmodel = 0, user.int = FALSE)
    coef(found, order.by.pip = FALSE)[, "PIP"]""",
    "BAS": """set.seed(seed)
    BAS::bas.lm(y ~ ., data.frame(y, x), prior = "g-prior", alpha = g, modelprior = BAS::uniform(),
        method = "MCMC", MCMC.iterations = draws, n.models = draws)$probne0.MCMC[-1]""",
}


def run(quick: bool) -> None:
    standard_errors(6 if quick else 11)
    growth = harness.data_set("fls")
    if growth is None:
        sampler("41 correlated columns", *synthetic.make("ar", 41, n=72), quick)
    else:
        sampler("fls", growth.drop(columns="y").to_numpy(float), growth.y.to_numpy(), quick)


def standard_errors(p: int) -> None:
    if not harness.has_r_package("MuMIn"):
        print("MuMIn is not installed, so standard errors are not timed.")
        return
    X, y = synthetic.make("noise", p)
    ours, table = harness.timed(lambda: gpusel.average(X, y, criterion="bic").table)
    theirs, errors = harness.timed(harness.r_call(_MUMIN, x=X, y=y))
    agree = np.allclose(table.std_error, errors, rtol=1e-8, atol=0)
    harness.report(f"average with standard errors, p = {p}", ours, "MuMIn", theirs, agree)


def sampler(name: str, X: np.ndarray, y: np.ndarray, quick: bool) -> None:
    """A peer's time is scaled to our accuracy: its error falls with the root of its draws.

    The error is the root mean square over the terms and some seeds, from a much longer run.
    """
    g, seeds, tolerance = X.shape[1] ** 2, range(1, 3 if quick else 5), 0.01 if quick else 0.0015

    def inclusion(seed: int, tolerance: float = tolerance) -> np.ndarray:
        return gpusel.average(X, y, g=g, seed=seed, tolerance=tolerance).inclusion.to_numpy()

    def measured(runs: list[tuple[float, np.ndarray]]) -> tuple[float, float]:
        seconds, answers = zip(*runs, strict=True)
        return float(np.mean(seconds)), float(np.sqrt(np.mean((answers - truth) ** 2)))

    truth = inclusion(0, tolerance / 3)
    ours, error = measured([harness.timed(lambda s=s: inclusion(s), 1) for s in seeds])
    print(f"{name}: {ours:.3g} s (target under 2 s), with a typical error of {error:.2g}")
    for peer, code in _SAMPLERS.items():
        if harness.has_r_package(peer):
            given = {"x": X, "y": y, "g": float(g), "draws": 2e4 if quick else 2e5}
            runs = [harness.timed(harness.r_call(code, **given, seed=s), 1) for s in seeds]
            seconds, miss = measured(runs)
            theirs = seconds * (miss / error) ** 2
            case = f"{name}, as accurate (target 20 x)"
            harness.report(case, ours, f"{peer}, scaled", theirs, miss < 0.1)
