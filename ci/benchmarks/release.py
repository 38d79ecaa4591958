"""The same calls in this checkout and in release 0.1.0, and two threads beside one.

GPUSEL_RELEASE names a folder with the release's sources, which run in a process of their own.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import cache
from statistics import geometric_mean
from typing import Any

import numpy as np
from scipy.linalg import hadamard

from ci.benchmarks.harness import data_set, report
from ci.benchmarks.problems import (
    FRESH_SEEDS,
    HARD,
    HARD_BY_BIC,
    make,
    nearly_dependent,
    raw_polynomials,
)

PATIENCE = 10.0  # the release is stopped after this many seconds, so its ratio is an underestimate

_WORKER = """
import pickle, sys, warnings
import gpusel
from ci.benchmarks.harness import timed

warnings.simplefilter("ignore")
while sys.stdin.buffer.peek():
    call, answer, names = pickle.load(sys.stdin.buffer)
    code = compile(call, "<benchmark>", "eval")
    seconds, r = timed(lambda: eval(code, {"gpusel": gpusel}, names), 200, 0.3)
    stopped = getattr(getattr(r, "selection", r), "status", "")
    stopped = isinstance(stopped, str) and stopped == "time_limit"
    pickle.dump((seconds, None if stopped else eval(answer)), sys.stdout.buffer)
    sys.stdout.buffer.flush()
"""


@cache
def worker(folder: str) -> Callable[..., tuple[float, Any]]:
    """Times a call with the gpusel in this folder, and gives `answer` of its result `r`."""
    process = subprocess.Popen(
        [sys.executable, "-c", _WORKER],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=folder,
        env={**os.environ, "PYTHONPATH": folder},
    )

    def ask(call: str, answer: str, **names: Any) -> tuple[float, Any]:
        pickle.dump((call, answer, names), process.stdin)
        process.stdin.flush()
        return pickle.load(process.stdout)

    ask("gpusel.best_subsets(*xy)", "0", xy=make("factor", 70))  # load the kernels
    return ask


def beside_release(case: str, call: str, answer: str, rounds: int = 1, **names: Any) -> float:
    """The two take turns, so that a busy moment does not fall on one alone."""
    sides = [worker(os.getcwd()), worker(os.environ["GPUSEL_RELEASE"])]
    turns = [[side(call, answer, **names) for side in sides] for _ in range(rounds)]
    (ours, got), (theirs, expected) = (
        min(side, key=lambda turn: turn[0]) for side in zip(*turns, strict=True)
    )
    agree = None if expected is None else got is not None and np.allclose(got, expected, rtol=1e-6)
    return report(case, ours, "0.1.0" if agree is not None else "0.1.0, stopped", theirs, agree)


def run(quick: bool) -> None:
    threads(quick)
    if os.environ.get("GPUSEL_RELEASE"):
        hard(quick)
        collinear(quick)
        small()


def every_size(options: str = "") -> tuple[str, str]:
    return f"gpusel.best_subsets(x, y, threads=1{options})", "r.table.rss.to_numpy()"


def hard(quick: bool) -> None:
    limit = f", time_limit={PATIENCE}"
    by_bic = f"gpusel.best_model(x, y, criterion='bic', threads=1{limit})", "r.rss"
    for title, sizes, call in [
        ("every size", HARD, every_size(limit)),
        ("BIC", HARD_BY_BIC, by_bic),
    ]:
        ratios = []
        for kind, p in sizes.items():
            for seed in FRESH_SEEDS[: 1 if quick else None]:
                x, y = make(kind, p // (1 + quick), seed)
                case = f"{kind} {x.shape[1]}, seed {seed}, {title}"
                ratios.append(beside_release(case, *call, x=x, y=y))
        print(f"Geometric mean, {title}: {geometric_mean(ratios):.0f} x")


def real(*names: str) -> Iterator[tuple[str, tuple[np.ndarray, np.ndarray]]]:
    for name in names:
        if (data := data_set(name)) is not None:
            yield name, (data.iloc[:, :-1].to_numpy(float), data.iloc[:, -1].to_numpy(float))


def collinear(quick: bool) -> None:
    design = hadamard(64).astype(float)
    problems = {
        "tied design, 64 x 60": (design[:, 1:61], design[:, [4, 9, 17, 63]] @ [3, 2, 1, 0.5]),
        "50 with 6 near-dependencies": nearly_dependent(50, 6, 1e-8, FRESH_SEEDS[0]),
        **dict(real("fls", "ozone44")),
    }
    if not quick:
        problems |= {
            f"raw polynomials, seed {seed}": raw_polynomials(seed) for seed in FRESH_SEEDS[:2]
        }
        problems |= dict(real("diabetes64"))
    for case, (x, y) in problems.items():
        beside_release(case, *every_size(), x=x, y=y)
    for name, (x, y) in real("gasoline"):
        for size in (3, 4):
            beside_release(
                f"{name}, up to size {size}", *every_size(f", max_size={size}"), x=x, y=y
            )


def small() -> None:
    import gpusel

    x, y = make("half", 8, FRESH_SEEDS[0], n=50)
    wider, many = make("ar", 25, FRESH_SEEDS[0]), make("half", 15, FRESH_SEEDS[0], n=200)
    responses = many[1][:, None] + np.random.default_rng(0).standard_normal((200, 1000))
    names = {"x": x, "y": y, "cars": gpusel.example("mtcars"), "wider": wider}
    names |= {"design": many[0], "responses": responses, "tall": make("half", 30, n=100_000)}
    for call, answer in {
        "best_subsets(x, y).table": "r.rss.to_numpy()",
        "best_model(x, y)": "r.rss",
        "best_subsets(*wider).table": "r.rss.to_numpy()",
        "best_subsets(*tall).table": "r.rss.to_numpy()",
        "best_subsets('mpg ~ .', cars).table": "r.rss.to_numpy()",
        "best_model('mpg ~ factor(cyl) * wt + hp', cars)": "r.rss",
        "best_subsets(x, y, method='forward')": "r.table.rss.to_numpy()",
        "all_subsets(x, y).table": "r.rss.sum()",
        "all_subsets(x, y).average().coef": "r.to_numpy()",
        "ridge(x, y, k='gcv')": "r.k",
        "ridge(x, y)": "r.k",
        "ridge(*tall, k='loocv')": "r.k",
        "cross_validate(x, y, seed=1)": "r.table.mse.to_numpy()",
        "stability(x, y, seed=1)": "r.inclusion.to_numpy()",
        "batch.best_model(design, responses).table": "r.rss.to_numpy()",
        "batch.best_subsets(design, responses).table": "r.rss.to_numpy()",
        "batch.ridge(design, responses, k='gcv').table": "r.k.to_numpy()",
    }.items():
        used = {name: value for name, value in names.items() if name in call}
        beside_release(call[:45], f"gpusel.{call}", answer, 3, **used)


def threads(quick: bool) -> None:
    here = worker(os.getcwd())
    calls = {
        f"{kind} {p}, seed {seed}": ("best_subsets(*data", make(kind, p // (1 + 2 * quick), seed))
        for kind, p in {"ar": 110, "factor": 100, "dense": 100}.items()
        for seed in FRESH_SEEDS[:1]
    }
    calls["factor 130 by BIC"] = (
        "best_model(*data, criterion='bic'",
        make("factor", 130 // (1 + 2 * quick), FRESH_SEEDS[0]),
    )
    if not quick and (ames := data_set("ames")) is not None:
        for name, option in {"the default criterion": "", "BIC": ", criterion='bic'"}.items():
            calls[f"Ames by {name}"] = f"best_model('log(price) ~ .', data{option}", ames
    for case, (call, data) in calls.items():
        answer = "r.rss" if "best_model" in call else "r.table.rss.to_numpy()"
        (one, expected), (two, got) = (
            here(f"gpusel.{call}, threads={count})", answer, data=data) for count in (1, 2)
        )
        report(
            f"{case}, two threads", two, "one thread", one, np.allclose(got, expected, rtol=1e-9)
        )
