"""The exact search beside leaps and lmSubsets: hard, tall, wide, collinear and tied problems."""

from functools import partial
from statistics import geometric_mean

import numpy as np
from scipy.linalg import hadamard

import gpusel
from ci.benchmarks.harness import data_set, report, timed
from ci.benchmarks.peers import beside_leaps, beside_lmsubsets, best_rss
from tests.synthetic import FRESH_SEEDS, HARD, make, nearly_dependent, raw_polynomials


def run(quick: bool) -> None:
    gpusel.best_subsets(*make("ar", 30))
    hard(quick)
    for n, p in [(50, 8), (20_000 if quick else 1_000_000, 30 - 15 * quick)]:
        beside_leaps(f"{n:,} x {p}", *make("half", p, n=n))
    if (gasoline := data_set("gasoline")) is not None:
        x, y = gasoline.iloc[:, :-1].to_numpy(), gasoline.iloc[:, -1].to_numpy()
        beside_leaps(f"gasoline, up to size {3 - quick}", x, y, 3 - quick)
        if not quick:
            print(f"gasoline, up to size 4: {timed(partial(best_rss, x, y, max_size=4))[0]:.2f} s")
    runners_up(quick)
    collinear(quick)
    design = hadamard(64).astype(float)
    tied = partial(best_rss, design[:, 1:61], design[:, [4, 9, 17, 63]] @ [3, 2, 1, 0.5])
    print(f"A two-level design of 64 x 60 with three effects: {timed(tied)[0]:.3f} s")


def hard(quick: bool) -> None:
    """At sizes that lmSubsets finishes, and on seeds that nothing was tuned on."""
    sizes = {"sparse": 60, "noise": 50, "ar": 55, "factor": 55, "dense": 55}
    problems = {
        f"{kind} {p // (1 + quick)}, seed {seed}": make(kind, p // (1 + quick), seed)
        for kind, p in sizes.items()
        for seed in FRESH_SEEDS[: 2 - quick]
    }
    for name in ("fls",) if quick else ("fls", "ibktemperature", "ozone44"):
        if (data := data_set(name)) is not None:
            problems[name] = data.iloc[:, :-1].to_numpy(float), data.iloc[:, -1].to_numpy(float)
    if ratios := [r for name, xy in problems.items() if (r := beside_lmsubsets(name, *xy))]:
        print(f"Geometric mean: {geometric_mean(ratios):.0f} x")


def runners_up(quick: bool) -> None:
    for kind, p in HARD.items():
        x, y = make(kind, 30 if quick else p, FRESH_SEEDS[0])
        (one, first), (ten, table) = (
            timed(lambda n=n, x=x, y=y: gpusel.best_subsets(x, y, nbest=n).table) for n in (1, 10)
        )
        agree = np.allclose(table.rss[table["rank"] == 1], first.rss, rtol=1e-10)
        report(f"{kind} {x.shape[1]}, nbest = 10 (target 0.33 x)", ten, "nbest = 1", one, agree)


def collinear(quick: bool) -> None:
    p = 24 if quick else 50
    for seed in [1] if quick else (1, 2, 3):
        powers = raw_polynomials(seed)
        for case, problem, plain in [
            (
                f"{p} with 6 near-dependencies",
                nearly_dependent(p, 6, 1e-8, seed),
                make("sparse", p, seed),
            ),
            ("40 raw powers and products", powers, make("ar", 40, seed)),
        ]:
            ours, theirs = (timed(partial(best_rss, *xy))[0] for xy in (problem, plain))
            report(f"{case} (target 0.1 x)", ours, "well conditioned", theirs, None)
            if seed == 1 or problem is not powers:  # lmSubsets needs minutes for the others
                beside_lmsubsets(case, *problem, rtol=1e-5)
