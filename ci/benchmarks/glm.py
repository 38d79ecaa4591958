"""Logistic and Poisson searches, in CPU time on one thread, beside the peers that are installed.

Each search of BranchGLM runs once, in an R of its own, and is stopped after five minutes. If
GPUSEL_PEER_TIMES names a file, its results are kept there and used again.
"""

import json
import os
import subprocess
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

import gpusel
from ci.benchmarks import harness

SEED = 101  # the search was tuned on the seeds from 0 to 5
PEER_SECONDS = 300
UNPROVED_SECONDS = 10
BRANCHGLM = """
given <- commandArgs(TRUE)
table <- read.csv(given[1], stringsAsFactors = TRUE)
link <- if (given[2] == "binomial") "logit" else "log"
library(BranchGLM)
times <- system.time(found <- VariableSelection(
  y ~ ., data = table, family = given[2], link = link, metric = given[3], showprogress = FALSE))
cat(times[1] + times[2], format(found$bestmetrics[1], digits = 15))
"""
OPTIMA = {
    ("birthwt", "aic"): 217.9856,
    ("saheart", "bic"): 512.4990,
    ("bikeshare", "bic"): 273754.0523,
    ("german", "aic"): 982.4980,
    ("german", "bic"): 1084.7547,
    ("attrition", "aic"): 924.8604,
    ("spectf", "aic"): 168.3343,
    ("spectf", "bic"): 196.8177,
    ("wpbc", "aic"): 147.0370,
    ("wpbc", "bic"): 192.3634,
    ("biodeg", "aic"): 653.2866,
    ("biodeg", "bic"): 744.2208,
    ("wdbc", "bic"): 110.1801,
    ("spambase", "bic"): 2154.6984,
}


def run(quick: bool) -> None:
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", gpusel.TimeLimitWarning)
        beside_branchglm(quick)
        known_optima(quick)
        tall(20_000 if quick else 1_000_000)
        two_threads(50 if quick else 160)
        unproved(0.5 if quick else UNPROVED_SECONDS)
        chance_separation(3 if quick else 200)


def synthetic(family: str, p: int, n: int = 1000, seed: int = SEED) -> pd.DataFrame:
    """Columns with the correlation 0.5^|j - l|, of which ten matter, and the response y."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p))
    for j in range(1, p):
        x[:, j] = 0.5 * x[:, j - 1] + np.sqrt(0.75) * x[:, j]
    effects = rng.choice([-1, 1], 10) * rng.uniform(0.15, 0.7, 10)
    predictor = x[:, rng.choice(p, 10, replace=False)] @ effects
    if family == "binomial":
        y = rng.random(n) < expit(predictor - 0.5)
    else:
        y = rng.poisson(np.exp(0.3 * predictor + 0.5))
    return pd.DataFrame(x, columns=[f"x{j}" for j in range(p)]).assign(y=y.astype(float))


def real(name: str) -> pd.DataFrame | None:
    """A table of GPUSEL_DATA, with its last column as the number y."""
    path = Path(os.environ.get("GPUSEL_DATA", "")) / "glm" / f"{name}.csv"
    if not path.exists():
        return None
    table = pd.read_csv(path, keep_default_na=False)
    response = table.pop(table.columns[-1])
    is_numeric = pd.api.types.is_numeric_dtype(response)
    return table.assign(y=response if is_numeric else pd.factorize(response, sort=True)[0])


def cpu_timed(call: Callable[[], Any], repeats: int = 7, budget: float = 2.0) -> tuple[float, Any]:
    """As `harness.timed`, but in the processor's time, which a busy machine disturbs less."""
    return harness.timed(call, repeats, budget, clock=time.process_time)


def search(table: pd.DataFrame, family: str, criterion: str, **keywords: Any) -> Any:
    keywords = {"threads": 1, "progress": False} | keywords
    return gpusel.best_model(table, "y", family=family, criterion=criterion, **keywords)


def beside_branchglm(quick: bool) -> None:
    if not harness.has_r_package("BranchGLM"):
        return
    cases = [
        (f"{family}, 1,000 x {p}", synthetic(family, p), family, "bic")
        for p in ((20,) if quick else (30, 40, 50))
        for family in ("binomial", "poisson")
    ]
    for name, criterion in () if quick else (("german", "bic"), ("wpbc", "aic"), ("spectf", "aic")):
        if (table := real(name)) is not None:
            cases.append((name, table, "binomial", criterion))
    ratios = []
    for name, table, family, criterion in cases:
        case = f"{name}, {criterion}"
        ours, fit = cpu_timed(partial(search, table, family, criterion))
        theirs, value = kept_result(case, partial(branchglm, table, family, criterion))
        agree = None if value is None else abs(value - getattr(fit, criterion)) < 1e-3
        ratios.append(harness.report(case, ours, "BranchGLM", theirs, agree))
    mean = np.exp(np.log(ratios).mean())
    print(f"Geometric mean {mean:.0f} (target 300), and at least {min(ratios):.0f} (target 50).")


def branchglm(table: pd.DataFrame, family: str, criterion: str) -> tuple[float, float | None]:
    """Its seconds, and the least criterion unless it was stopped."""
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        table.to_csv(file.name, index=False)
        limited = ["prlimit", f"--cpu={PEER_SECONDS}", "Rscript", "-e", BRANCHGLM]
        done = subprocess.run(
            [*limited, file.name, family, criterion.upper()],
            capture_output=True,
            text=True,
            env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        )
    if done.returncode < 0:  # the limit's signal
        return PEER_SECONDS, None
    done.check_returncode()
    seconds, value = map(float, done.stdout.split())
    return seconds, value


def kept_result(case: str, call: Callable[[], Any]) -> Any:
    if "GPUSEL_PEER_TIMES" not in os.environ:
        return call()
    path = Path(os.environ["GPUSEL_PEER_TIMES"])
    kept = json.loads(path.read_text()) if path.exists() else {}
    if case not in kept:
        kept[case] = call()
        path.write_text(json.dumps(kept, indent=1))
    return kept[case]


def known_optima(quick: bool) -> None:
    for (name, criterion), optimum in list(OPTIMA.items())[: 3 if quick else None]:
        if (table := real(name)) is None:
            continue
        family = "poisson" if name == "bikeshare" else "binomial"
        seconds, fit = cpu_timed(partial(search, table, family, criterion), budget=0.5)
        value = getattr(fit, criterion)
        if fit.status != "optimal" or abs(value - optimum) > 1e-4:
            harness.disagreements.append(f"{name} by {criterion}")
        print(f"{f'{name}, {criterion} {value:.4f}':<46}{seconds:>10.4g} s")


def tall(n: int) -> None:
    import statsmodels.api as sm

    table = synthetic("binomial", 30, n)
    y = table.pop("y").to_numpy()
    x = np.ascontiguousarray(table)
    best = partial(gpusel.best_model, x, y, family="binomial", threads=1, progress=False)
    ours, _ = cpu_timed(best, repeats=1)
    theirs, _ = cpu_timed(sm.GLM(y, sm.add_constant(x), sm.families.Binomial()).fit, repeats=1)
    harness.report(f"binomial, {n:,} x 30 (target 1)", ours, "one fit, statsmodels", theirs, None)
    tracemalloc.start()
    best()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"It allocates at most {peak / x.nbytes:.2f} times the data's memory (target 3).")


def two_threads(p: int) -> None:
    """This alone is in wall time, and needs two idle cores."""
    call = partial(search, synthetic("binomial", p), "binomial", "bic")
    one, first = harness.timed(call, repeats=1)
    two, second = harness.timed(partial(call, threads=2), repeats=1)
    case = f"1,000 x {p} on two threads (target 1.6)"
    harness.report(case, two, "one thread", one, first.terms == second.terms)


def unproved(seconds: float) -> None:
    """The criterion at a time limit, beside those of two heuristics."""
    cases = [(name, real(name), "bic") for name in ("sonar", "spambase")]
    cases += [("1,000 x 300", synthetic("binomial", 300), "bic")]
    cases += [("german_dummies", real("german_dummies"), "aic")]
    for name, table, criterion in cases:
        if table is None:
            continue
        fit = search(table, "binomial", criterion, time_limit=seconds)
        others = {"stepwise": stepwise(table, criterion)} if seconds >= UNPROVED_SECONDS else {}
        if others and find_spec("abess"):
            others["abess"] = abess(table, criterion)
        ours = getattr(fit, criterion)
        if ours > min(others.values(), default=np.inf) + 1e-6:
            harness.disagreements.append(f"{name} after {seconds:g} s")
        listed = "".join(f", {peer} {value:.4f}" for peer, value in others.items())
        print(f"{name}, {criterion} after {seconds:g} s ({fit.status}): {ours:.4f}{listed}")


def criterion_of(table: pd.DataFrame, columns: list[str], criterion: str) -> float:
    """That of one logistic model, by scikit-learn's fit."""
    from sklearn.linear_model import LogisticRegression

    x = table[columns].to_numpy(float)
    y = table.y.to_numpy()
    predictor = np.full(len(y), np.log(y.mean() / (1 - y.mean())))
    if columns:
        x = (x - x.mean(axis=0)) / x.std(axis=0)
        model = LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-9)
        with warnings.catch_warnings(action="ignore"):
            predictor = model.fit(x, y).decision_function(x)
    price = 2.0 if criterion == "aic" else np.log(len(y))
    return float(2 * np.logaddexp(0, (1 - 2 * y) * predictor).sum() + price * (len(columns) + 1))


def stepwise(table: pd.DataFrame, criterion: str) -> float:
    """From no terms, add or drop the column that gains most, as R's `step` does."""
    held: set[str] = set()
    best = criterion_of(table, [], criterion)
    while True:
        neighbours = [sorted(held ^ {column}) for column in table.columns[:-1]]
        values = [criterion_of(table, columns, criterion) for columns in neighbours]
        if min(values) >= best - 1e-7:
            return best
        best = min(values)
        held = set(neighbours[int(np.argmin(values))])


def abess(table: pd.DataFrame, criterion: str) -> float:
    """The best of its models of each size up to 50, refitted."""
    from abess.linear import LogisticRegression

    x = table.drop(columns="y")
    values = []
    for size in range(1, min(x.shape[1], 50) + 1):
        model = LogisticRegression(support_size=[size], thread=1).fit(x.to_numpy(float), table.y)
        values.append(criterion_of(table, list(x.columns[model.coef_ != 0]), criterion))
    return min(values)


def chance_separation(runs: int) -> None:
    """How often the winner separates all rows, which the true model almost never does."""
    criteria = ("bic", "bicc", "ebicc", "auto")
    print(f"rows, columns, true effects, intercept: winners that separate, by {criteria}")
    designs = [(20, 15, 0, 0), (30, 20, 0, 0), (50, 20, 0, -2), (40, 20, 0, 0), (30, 20, 2, 0)]
    designs += [(60, 20, 4, 0), (80, 20, 4, 0), (140, 20, 4, 0)]
    for n, p, effects, intercept in designs:
        separated = np.zeros(len(criteria))
        for rng in np.random.default_rng(SEED).spawn(runs):
            x = rng.normal(size=(n, p))
            y = np.zeros(n)
            while y.sum() < 2:
                y = 1.0 * (rng.random(n) < expit(x[:, :effects].sum(axis=1) + intercept))
            best = partial(gpusel.best_model, x, y, family="binomial", threads=1)
            separated += [best(criterion=name).deviance == 0 for name in criteria]
        shares = "".join(f"{share:>6.0%}" for share in separated / runs)
        print(f"{n:>4}{p:>4}{effects:>4}{intercept:>4}{shares}", flush=True)
