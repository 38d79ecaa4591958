"""A seeded simulation of when each rule for k helps. It prints the tables of docs/ridge.md."""

from collections.abc import Iterable

import numpy as np

from gpusel.shrinkage.choice import RULES
from tests.ridge_scenarios import LEAST_SQUARES, SCENARIOS, WITH_LEAST_SQUARES, Errors, simulate


def _number(value: float) -> str:
    if value >= 1e4:
        return f"{value:.0e}".replace("e+0", "e").replace("e+", "e")
    return f"{value:.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def _mean_and_worst(errors: np.ndarray) -> str:
    return "–" if np.isnan(errors).any() else f"{_number(errors.mean())} / {_number(errors.max())}"


def _table(title: str, columns: Iterable[str], rows: dict[str, list[str]]) -> None:
    header = ["", *columns]
    print(f"\n{title}\n")
    for cells in (header, ["---"] * len(header), *([name, *row] for name, row in rows.items())):
        print(f"| {' | '.join(cells)} |")


def run(quick: bool) -> None:
    results = {name: simulate(case, 20 if quick else 500) for name, case in SCENARIOS.items()}
    tall = {name: results[name] for name in WITH_LEAST_SQUARES}
    labels = {rule: f"`{rule}`" for rule in (*RULES, "auto")}
    _table(
        "Prediction error over that of the best k (mean / worst)",
        results,
        {
            label: [_mean_and_worst(errors.prediction[rule]) for errors in results.values()]
            for rule, label in {LEAST_SQUARES: LEAST_SQUARES, **labels}.items()
        },
    )
    _table(
        "Squared error of the coefficients over that of least squares (mean / worst)",
        tall,
        {
            label: [_mean_and_worst(errors.coefficients[rule]) for errors in tall.values()]
            for rule, label in labels.items()
        },
    )
    wins = {name: [] for name in Errors._fields}
    for errors in tall.values():
        for name, of in errors._asdict().items():
            wins[name].append(f"{np.mean(of['hoerl_kennard_improved'] < of['hoerl_kennard']):.0%}")
    _table("How often the improved rule beats Hoerl-Kennard", tall, wins)
