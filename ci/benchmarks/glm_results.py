"""What follows a logistic fit or search, through each interface, beside the same job in R.

Where R takes over 0.1 s, gpusel should be at least twice as fast. The command runs in this
process, so it is timed without its start. It must read a file, and so must its peer.
"""

import io
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from typer.testing import CliRunner

import gpusel
from ci.benchmarks.harness import has_r_package, report, timed
from gpusel.cli import app

SEED = 105  # nothing was tuned on it
GROUPS = 20
BINOMIAL: dict[str, Any] = {"family": "binomial"}
# Shapes, as rows and columns.
SMALL = (400, 8)
TALL = (100_000, 15)
MANY_MODELS = (3000, 11)

GLM = "glm(y ~ ., binomial, d)"
OURS = "fit_model(y ~ ., d, family = binomial)"
BRANCHGLM = """function(rows) BranchGLM::VariableSelection(y ~ ., data = d[rows, ],
  family = "binomial", link = "logit", metric = "BIC", showprogress = FALSE)$bestmetrics[1]"""


class Job(NamedTuple):
    """Each form gives the same numbers. In R, the table is `d`."""

    name: str
    large: tuple[int, int]
    in_python: Callable[..., Any]
    """It takes the data as gpusel's functions do."""
    command: str
    column: str
    """The one of the command's CSV that has the numbers."""
    in_r: str
    package: str
    peer: str
    is_same: bool = True
    """Whether the peer gives those numbers too, and does not just do like work."""


def _groups(rows: int) -> np.ndarray:
    return np.arange(rows) % GROUPS


def _rows(x: Any, y: Any) -> Any:
    """The predictors, from the arguments of a call by arrays or by a formula."""
    return y if isinstance(x, str) else x


JOBS = [
    Job(
        "profile limits",
        TALL,
        lambda *data: gpusel.fit(*data, **BINOMIAL).ratios()["upper"],
        "fit {data} -y y --family binomial --ratios",
        "upper",
        f"exp(confint({OURS})[-1, 2])",
        "stats",
        f"exp(confint({GLM})[-1, 2])",
    ),
    Job(
        "drop1",
        TALL,
        lambda *data: gpusel.fit(*data, **BINOMIAL).anova()["chi2"],
        "fit {data} -y y --family binomial --anova",
        "chi2",
        f"drop1({OURS}, test = 'LRT')$LRT[-1]",
        "stats",
        f"drop1({GLM}, test = 'LRT')$LRT[-1]",
    ),
    Job(
        "robust errors",
        TALL,
        lambda *data: gpusel.fit(*data, **BINOMIAL).robust().table["std_error"],
        "fit {data} -y y --family binomial --robust HC3",
        "std_error",
        f"sqrt(diag(vcov(robust({OURS}))))",
        "sandwich",
        f"sqrt(diag(sandwich::vcovHC({GLM})))",
    ),
    Job(
        "predictions",
        TALL,
        lambda *data: gpusel.fit(*data, **BINOMIAL).predict(_rows(*data), "confidence")["fit"],
        # A glm keeps its rows too. Without them, saving must find the profile limits and tests.
        "fit {data} -y y --family binomial --save {model} --save-rows; "
        "predict {model} {data} --interval confidence",
        "fit",
        f"predict({OURS}, d, 'response', se.fit = TRUE)$fit",
        "stats",
        f"predict({GLM}, d, 'response', se.fit = TRUE)$fit",
    ),
    Job(
        "average",
        MANY_MODELS,
        lambda *data: gpusel.average(*data, criterion="aicc", **BINOMIAL).table["estimate"],
        "average {data} -y y --family binomial --criterion aicc",
        "estimate",
        "coef(average(y ~ ., d, family = binomial, criterion = 'aicc'))",
        "MuMIn",
        "coef(MuMIn::model.avg(MuMIn::dredge(glm(y ~ ., binomial, d, na.action = na.fail))), TRUE)",
    ),
    Job(
        "cross-validation",
        MANY_MODELS,
        lambda *data: gpusel.cross_validate(*data, **BINOMIAL).table["deviance"],
        "cross-validate {data} -y y --family binomial",
        "deviance",
        "cross_validate(y ~ ., d, family = binomial, seed = 0)$table$deviance",
        "BranchGLM",
        f"sapply(0:9, function(fold) ({BRANCHGLM})(seq_len(nrow(d)) %% 10 != fold))",
        is_same=False,
    ),
    Job(
        "stability",
        MANY_MODELS,
        lambda *data: gpusel.stability(*data, resamples=20, criterion="bic", **BINOMIAL).inclusion,
        "stability {data} -y y --family binomial --resamples 20 --criterion bic",
        "inclusion",
        "stability(y ~ ., d, family = binomial, resamples = 20, criterion = 'bic', seed = 0)"
        "$inclusion",
        "BranchGLM",
        f"replicate(20, ({BRANCHGLM})(sample(nrow(d), 0.63 * nrow(d))))",
        is_same=False,
    ),
    Job(
        "batch",
        (20_000, 11),
        lambda *data: gpusel.batch.best_model(
            *data, by=_groups(len(data[1])), criterion="bic", **BINOMIAL
        ).table["bic"],
        "batch {grouped} -y y --family binomial --by group --criterion bic",
        "bic",
        f"batch_best_model(y ~ ., d, by = (seq_len(nrow(d)) - 1) %% {GROUPS}, "
        "family = binomial, criterion = 'bic')$table$bic",
        "BranchGLM",
        f"sapply(split(seq_len(nrow(d)), seq_len(nrow(d)) %% {GROUPS}), {BRANCHGLM})",
    ),
]


def run(quick: bool) -> None:
    if not has_r_package("stats"):
        print("needs R, and rpy2")
        return
    gpusel.r.expose()
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        for job in JOBS:
            if not has_r_package(job.package):
                continue
            # Each of a batch's groups must have enough rows for a fit.
            small = (SMALL[0] * 10, SMALL[1]) if job.name == "batch" else SMALL
            for shape in [small] if quick else [small, job.large]:
                compare(job, logistic_table(*shape), Path(folder))


def logistic_table(rows: int, columns: int) -> pd.DataFrame:
    """Correlated columns, of which four matter, and the response y."""
    rng = np.random.default_rng(SEED)
    x = (rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(rows, 1))).round(5)
    y = rng.random(rows) < expit(x[:, :4] @ [0.5, -0.4, 0.3, 0.2])
    return pd.DataFrame(x).add_prefix("x").assign(y=y.astype(int))


def compare(job: Job, table: pd.DataFrame, folder: Path) -> None:
    """Report one job on one table, with a row for each interface."""
    from rpy2 import robjects

    paths = {name: folder / f"{name}.csv" for name in ("data", "grouped")}
    table.to_csv(paths["data"], index=False)
    table.assign(group=_groups(len(table))).to_csv(paths["grouped"], index=False)
    command = job.command.format(**paths, model=folder / "model.gpusel")
    reading, _ = timed(
        partial(robjects.r("function(path) d <<- read.csv(path)"), str(paths["data"]))
    )

    def in_r(code: str) -> Callable[[], Any]:
        return robjects.r(f"function() suppressWarnings(suppressMessages({code}))")

    theirs, expected = timed(in_r(job.peer))
    x = table.drop(columns="y").to_numpy()
    interfaces = {
        "arrays": partial(job.in_python, x, table["y"].to_numpy()),
        "formula": partial(job.in_python, "y ~ .", table),
        "command": partial(run_command, command, job.column),
        "R": in_r(job.in_r),
    }
    for interface, call in interfaces.items():
        ours, answer = timed(call)
        # The forms may give their numbers in different orders.
        agree = job.is_same and np.allclose(np.sort(answer), np.sort(expected), 1e-4, 1e-6)
        report(
            f"{job.name}, {x.shape[0]:,} x {x.shape[1]}, {interface}",
            ours,
            job.package,
            theirs + reading if interface == "command" else theirs,
            agree if job.is_same else None,
        )


def run_command(command: str, column: str) -> pd.Series:
    """Run the commands between semicolons, and give a column of what the last one writes."""
    for each in command.split(";"):
        done = CliRunner().invoke(app, [*each.split(), "--format", "csv"], catch_exceptions=False)
        assert done.exit_code == 0, done.output
    return pd.read_csv(io.StringIO(done.stdout))[column]
