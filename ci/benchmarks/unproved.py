"""Beyond the reach of a proof: the best models, the gaps, and how soon a limit is answered."""

import warnings
from functools import partial
from importlib.util import find_spec

import numpy as np

import gpusel
from ci.benchmarks.harness import data_set, report, timed
from ci.benchmarks.peers import best_rss
from tests.synthetic import make

# The least RSS that long tabu searches have found for gasoline, by size.
GASOLINE = {5: 1.151295, 8: 0.659013, 10: 0.443315, 12: 0.316742, 15: 0.155794}


def run(quick: bool) -> None:
    for method in ("exact", "seqrep"):  # so that compiling does not take the time
        gpusel.best_subsets(*make("ar", 40), method=method)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gpusel.TimeLimitWarning)
        gasoline(1 if quick else 10)
        if find_spec("abess"):
            for n, p in [(100, 1000)] if quick else [(100, 1000), (200, 2000), (500, 5000)]:
                for correlation in (0.0, 0.8):
                    beside_abess(n, p, correlation)
        gaps((0.2, 1) if quick else (2, 20))
        limits([(1000, 500)] if quick else [(1000, 500), (3000, 1400), (100, 30_000)])


def gasoline(seconds: float) -> None:
    if (data := data_set("gasoline")) is None:
        return
    x, y = data.iloc[:, :-1], data.iloc[:, -1]
    table = gpusel.best_subsets(x, y, max_size=15, time_limit=seconds, progress=False).table
    worst = max(table.rss[size] / rss for size, rss in GASOLINE.items())
    proved = table["size"][~table.proved].min() - 1
    print(
        f"gasoline in {seconds} s: proved to size {proved}; at most {worst:.3f} x the best known."
    )


def beside_abess(n: int, p: int, correlation: float, effects: int = 30) -> None:
    """Our time is the limit. The answers agree unless abess has a smaller RSS at some size."""
    from abess import LinearRegression

    rng = np.random.default_rng(0)
    x = rng.standard_normal((n, p))
    for j in range(1, p):
        x[:, j] = correlation * x[:, j - 1] + np.sqrt(1 - correlation**2) * x[:, j]
    signal = x[:, rng.choice(p, effects, replace=False)].sum(axis=1)
    y = signal + signal.std() / 2 * rng.standard_normal(n)

    def their_rss(size: int) -> float:
        kept = LinearRegression(support_size=size).fit(x, y).coef_ != 0
        return np.linalg.lstsq(np.column_stack([np.ones(n), x[:, kept]]), y)[1][0]

    sizes = np.arange(5, effects + 1, 5)
    theirs, expected = timed(lambda: np.array([their_rss(size) for size in sizes.tolist()]), 1)
    ours, rss = timed(partial(best_rss, x, y, max_size=effects, time_limit=1), 1)
    rss = np.pad(rss, (0, effects - len(rss)), constant_values=np.inf)  # sizes without a model
    ratio = rss[sizes - 1] / expected
    case = f"{n} x {p}, AR {correlation}: RSS x {ratio.min():.2f} to {ratio.max():.2f}"
    report(case, ours, "abess", theirs, bool(ratio.max() <= 1 + 1e-9))


def gaps(limits: tuple[float, float]) -> None:
    for seconds in limits:
        options = {"time_limit": seconds, "progress": False}
        table = gpusel.best_subsets(*make("ar", 200), **options).table
        by_aic = gpusel.best_model(*make("factor", 160), criterion="aic", **options).selection.table
        print(
            f"In {seconds} s, ar 200 has {table.proved.sum()} sizes proved and gaps up to "
            f"{table.gap.max():.1%}; factor 160 by AIC has a gap of {by_aic.gap.max():.1%}."
        )


def limits(shapes: list[tuple[int, int]]) -> None:
    """A limit cannot cut short the reduction, so that is timed by itself and allowed for."""
    for n, p in shapes:
        x, y = make("noise", p, n=n)
        reducing, _ = timed(partial(gpusel.best_subsets, x, y, method="forward", max_size=0), 1)
        options = {"time_limit": reducing + 1, "max_size": 20 if p > n else None}
        for method in ("exact", "forward", "backward")[: 2 + (p < n)]:
            seconds, _ = timed(partial(gpusel.best_subsets, x, y, method=method, **options), 1)
            print(f"{n} x {p}, {method}: {seconds - reducing - 1:+.2f} s from the limit.")
