"""Every feature through every interface, on a small and a large input, beside its fastest peer.

A cell is the peer's time over gpusel's. Start-up is left out on both sides. The command reads a
CSV file and writes one, so there the peer is also given the time that R takes to read that file.
"""

from collections.abc import Callable
from functools import cache, partial
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import typer

import gpusel
from ci.benchmarks import harness
from ci.benchmarks.features import FEATURES, Feature
from gpusel.cli import app

INTERFACES = ("arrays", "formula", "command", "R")
_COMMANDS = {
    "best_subsets": "subsets",
    "best_model": "best",
    "all_subsets": "all",
    "batch.best_model": "batch",
}
_COMMAND = typer.main.get_command(app)
_IN_R = """function(path, formula) {
  data <- utils::read.csv(path, stringsAsFactors = TRUE)
  formula <- stats::as.formula(formula)
  y <- stats::model.response(stats::model.frame(formula, data))
  X <- stats::model.matrix(formula, data)[, -1]
  rownames(X) <- NULL
  if (!is.matrix(y)) y <- unname(y)
  x <- if (all(sapply(data, is.numeric))) X else data[names(data) != "y"]
  function(code) eval(str2lang(paste("function() {", code, "}")))
}"""
_timed = partial(harness.timed, repeats=40, budget=0.4)


def run(quick: bool) -> None:
    if not all(map(harness.has_r_package, ("leaps", "MASS"))):
        print("needs R with leaps and MASS, and rpy2")
        return
    gpusel.r.expose()
    print(f"{'':<44}{'peer':<20}{'its time':>10}", *(f"{name:>9}" for name in INTERFACES))
    with TemporaryDirectory() as folder:
        for feature in FEATURES:
            for make in feature.inputs[: 1 if quick else None]:
                row(feature, _prepared(make, feature.terms, Path(folder)))


class Input(NamedTuple):
    data: pd.DataFrame
    responses: list[str]
    formula: str
    path: Path
    in_r: Callable[[str], Callable[[], np.ndarray]]
    """Makes a call of R code that sees `data`, `formula`, `x`, `y` and the model matrix `X`."""
    reading: float
    """The seconds that R takes to read the file."""


@cache
def _prepared(make: Callable[[], pd.DataFrame], terms: str, folder: Path) -> Input:
    from rpy2 import robjects

    data, path = make(), folder / f"{len(list(folder.iterdir()))}.csv"
    data.to_csv(path, index=False)
    responses = [name for name in data if name.startswith("y")]
    left = "y" if responses == ["y"] else f"cbind({', '.join(responses)})"
    formula = f"{left} ~ {terms}"
    compile_in = robjects.r(_IN_R)(str(path), formula)

    def in_r(code: str) -> Callable[[], np.ndarray]:
        call = compile_in(code)
        return lambda: np.array(call())

    return Input(data, responses, formula, path, in_r, _timed(in_r("read.csv(path); 0"))[0])


def row(feature: Feature, given: Input) -> None:
    data, responses, formula, path, in_r, reading = given
    x, y = data.drop(columns=responses), data[responses].squeeze(axis=1).to_numpy()
    numeric = feature.terms == "." and all(kind.kind == "f" for kind in x.dtypes)
    function = partial(attrgetter(feature.function)(gpusel), **feature.keywords)
    calls: dict[str, Callable[[], Any]] = {
        "arrays": partial(lambda x: feature.answer(function(x, y), x), x.to_numpy()),
        "formula": lambda: feature.answer(function(formula, data), data),
        "command": partial(_COMMAND, _arguments(feature, path, formula), standalone_mode=False),
        "R": in_r(_r_call(feature)),
    }
    if not numeric:
        del calls["arrays"]
    if feature.options is None:
        del calls["command"]
    times, answers = {}, {}
    for name, call in calls.items():
        for _ in range(3):  # R compiles a function at its second call
            call()
        times[name], answers[name] = _timed(call)
    if "command" in calls:
        answers["command"] = pd.read_csv(path.with_name("out.csv"))[feature.column].dropna()

    peers = {
        name: _timed(call)
        for name, peer in feature.peers.items()
        if (call := peer.prepare(in_r, x, y))
    }
    if not peers:
        return
    fastest = min(peers, key=lambda name: peers[name][0])
    seconds = peers[fastest][0]
    checks = [*answers.values(), *(peers[name][1] for name in peers if feature.peers[name].same)]
    agree = all(_among(answer, answers["formula"], feature.rtol) for answer in checks)
    case = f"{feature.name}, {len(x):,} x {x.shape[1]}" + f" x {len(responses)}" * (y.ndim > 1)
    cells = [
        f"{(seconds + reading * (name == 'command')) / times[name]:.2f}" if name in times else "-"
        for name in INTERFACES
    ]
    line = f"{case:<44}{fastest:<20}{seconds:>8.3g} s {' '.join(f'{cell:>9}' for cell in cells)}"
    print(line, "" if agree else " DIFFERENT", flush=True)
    if not agree:
        harness.disagreements.append(case)


def _among(values: Any, ours: Any, rtol: float) -> bool:
    """Peers leave out the model of no terms, and have their own order."""
    values, ours = np.ravel(values), np.sort(np.ravel(ours))
    place = np.searchsorted(ours, values).clip(1, len(ours) - 1)
    gap = np.minimum(abs(values - ours[place - 1]), abs(values - ours[place]))
    return len(values) >= len(ours) - 1 and bool((gap <= rtol * abs(values) + 1e-12).all())


def _arguments(feature: Feature, path: Path, formula: str) -> list[str]:
    name = _COMMANDS.get(feature.function, feature.function.replace("_", "-"))
    options = [f"--{key.replace('_', '-')}={value}" for key, value in feature.keywords.items()]
    output = f"--output={path.with_name('out.csv')}"
    return [name, str(path), "--formula", formula, *options, *(feature.options or ()), output]


def _r_call(feature: Feature) -> str:
    keywords = "".join(f", {key} = {value!r}" for key, value in feature.keywords.items())
    inputs = "x, y" if feature.terms == "." else "formula, data"
    return f"found <- {feature.function.replace('.', '_')}({inputs}{keywords}); {feature.in_r}"
