"""Searches under `max_vif`, `conflicts` and `within`, and the time and coverage of `selective`."""

from functools import partial

import numpy as np

import gpusel
from ci.benchmarks import harness
from tests import synthetic


def run(quick: bool) -> None:
    growth, name = harness.data_set("fls"), "fls"
    if growth is None:
        (X, y), name = synthetic.make("ar", 41, n=72), "41 correlated columns"
    else:
        X, y = growth.drop(columns="y").to_numpy(float), growth.y.to_numpy()
    search = partial(gpusel.best_model, X, y, criterion="bic")
    plain, fit = harness.timed(search)
    rules = {
        "max_vif=10 (target under 5 s)": {"max_vif": 10},
        "max_vif=3": {"max_vif": 3},
        "20 conflicts": {"conflicts": [[f"x{j}", f"x{j + 1}"] for j in range(1, 41, 2)]},
        "within=2": {"within": 2},
        "within=10": {"within": 10},
    }
    for case, rule in rules.items():
        seconds, found = harness.timed(partial(search, **rule))
        sound = found.status == "optimal" and found.bic >= fit.bic - 1e-9
        sound &= not found.table.vif.max() > rule.get("max_vif", np.inf)
        harness.report(f"{name}, {case}", seconds, "plain search", plain, sound)
    seconds, table = harness.timed(fit.selective)
    print(f"{name}: selective for {len(table)} coefficients in {seconds:.3g} s (target under 2 s)")
    coverage(50 if quick else 4000)


def coverage(runs: int) -> None:
    """Of the winner's true slopes, with two weak effects among seven correlated columns."""
    covered = []
    for rng in np.random.default_rng(0).spawn(runs):
        X = rng.normal(size=(60, 7)) + 0.8 * rng.normal(size=(60, 1))
        mean = 0.3 * X[:, 0] - 0.3 * X[:, 1]
        fit = gpusel.best_model(X, mean + rng.normal(size=60), criterion="bic")
        truth = np.linalg.lstsq(np.c_[np.ones(60), X[:, fit.design_columns]], mean, rcond=None)[0]
        tables = fit.selective(), fit.confint()
        covered += np.transpose([(t.lower <= truth) & (truth <= t.upper) for t in tables])[
            1:
        ].tolist()
    selective, ordinary = np.mean(covered, axis=0)
    print(
        f"Of {len(covered):,} intervals at 95%, selective ones cover {selective:.1%} "
        f"(target 94 to 96%), and ordinary ones {ordinary:.1%}."
    )
