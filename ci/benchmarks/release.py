"""The same calls in this checkout and in an earlier one, and two threads beside one.

GPUSEL_RELEASE names a folder with the release's sources, which run in a process of their own.
"""

import os
import pickle
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import cache
from statistics import geometric_mean
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import hadamard

from ci.benchmarks.harness import data_set, report
from tests.synthetic import (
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
    return report(case, ours, "earlier" if agree is not None else "earlier, stopped", theirs, agree)


def run(quick: bool) -> None:
    threads(quick)
    if os.environ.get("GPUSEL_RELEASE"):
        hard(quick)
        collinear(quick)
        small()
        large(quick)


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
    calls = {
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
    }
    each_beside_release(calls, names)


def each_beside_release(calls: dict[str, str], names: dict[str, Any]) -> None:
    """`calls` has the answer of each, and `names` what they may use."""
    for call, answer in calls.items():
        used = {name: value for name, value in names.items() if re.search(rf"\b{name}\b", call)}
        beside_release(call[:45], f"gpusel.{call}", answer, 5, **used)


def large(quick: bool) -> None:
    """The jobs, other than hard searches, that take a user's time."""
    rng, seed, n = np.random.default_rng(0), FRESH_SEEDS[0], 20_000 if quick else 200_000
    x, y = make("half", 20, seed, n=n)
    frame = pd.DataFrame(x[:, :8].round(3), columns=list("abcdefgh")).assign(y=y)
    frame = frame.assign(kind=rng.choice(list("pqrstu"), n), site=np.arange(n) % (n // 100))
    design, noise = x[:200], rng.standard_normal((200, n // 2))
    names = {
        "tall": make("half", 30, seed, n=5 * n),
        "long": make("half", 100, seed, n=n // 2),
        "wide": make("sparse", n // 40, seed, n=300),
        "many": make("sparse", 300, seed, n=1000),
        "p16": make("half", 16, seed),
        "p24": make("half", 24, seed),
        "p28": make("ar", 28, seed),
        "stack": (x.reshape(-1, 200, 20), y.reshape(-1, 200)),
        "noise": (design, noise),
        "effects": (design, noise + design[:, :5] @ rng.standard_normal((5, n // 2))),
        "frame": frame,
    }
    rss, formula = "r.table.rss.to_numpy()", "'y ~ kind * a + bs(b, df=5) + poly(c, 3) + d', frame"
    calls = {
        "best_subsets(*tall)": rss,
        f"best_model({formula})": "r.rss",
        f"best_model({formula}).predict(frame)": "r",
        "best_model(*tall).press": "r",
        "best_model(*tall).residuals": "r[:1000]",
        "best_subsets(*p28, nbest=1000).table": "r.rss.to_numpy()",
        "best_subsets(*many, method='forward')": rss,
        "best_subsets(*many, method='backward')": rss,
        "all_subsets(*p16).table": "r.rss.sum()",
        "all_subsets(*p24).average('bic').coef": "r.to_numpy()",
        **{f"ridge(*long, k={rule!r})": "r.k" for rule in ("auto", "loocv", "kfold")},
        **{f"ridge(*wide, k={rule!r})": "r.k" for rule in ("auto", "loocv", "kfold")},
        "ridge(*long, k='gcv').path": "r.shape[0]",
        "cross_validate(*p28, folds=50)": "r.table.mse.to_numpy()",
        f"cross_validate({formula})": "r.table.mse.to_numpy()",
        "stability(*p28, seed=1)": "r.inclusion.to_numpy()",
        "batch.best_model(*noise).table": "r.rss.to_numpy()",
        "batch.best_model(*effects).table": "r.rss.to_numpy()",
        "batch.best_model(*effects).coef": "r.to_numpy()",
        "batch.best_subsets(*stack).table": "r.rss.to_numpy()",
        "batch.best_model('y ~ . - kind', frame, by='site').table": "r.rss.to_numpy()",
        "batch.ridge(*effects, k='gcv').table": "r.k.to_numpy()",
        "batch.ridge(*stack, k='loocv').table": "r.k.to_numpy()",
        "read_table(csv)": "r.y.to_numpy()",
        "best_subsets('y ~ .', parquet)": rss,
    }
    with tempfile.TemporaryDirectory() as folder:
        names |= {kind: os.path.join(folder, f"frame.{kind}") for kind in ("csv", "parquet")}
        frame.to_csv(names["csv"], index=False)
        frame.to_parquet(names["parquet"])
        each_beside_release(calls, names)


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
