"""A batch of ridge regressions."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpusel.backend import NUMPY
from gpusel.batch.problems import Part, Problems, part_cells
from gpusel.batch.result import Batch
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.rows import Block
from gpusel.parallel import Pool, piece_size, thread_map
from gpusel.reduction import factors
from gpusel.reduction.blocks import reduce_block
from gpusel.reduction.factor import Factor
from gpusel.results.ridge import ridge_tables
from gpusel.results.ridge.fit import RidgeFit
from gpusel.results.ridge.ridge_tables import FIT_STATISTICS
from gpusel.results.text.printing import counted
from gpusel.shrinkage.choice import Settings, choose
from gpusel.shrinkage.path import Path
from gpusel.shrinkage.spectrum import decompose

# Responses share a decomposition, so a piece takes many even where they need much memory.
_FEWEST_RESPONSES = 1 << 14


class Penalty(NamedTuple):
    """What is asked of every problem."""

    k: str | float
    scale: bool
    settings: Settings
    grid: np.ndarray | None


@dataclass(frozen=True, repr=False, eq=False)
class RidgeBatch(Batch):
    """`batch[key]` is a RidgeFit."""

    penalty: Penalty
    fitted: dict[str, np.ndarray]
    """What `_shrink` gives, for each place."""

    @cached_property
    def _reasons(self) -> np.ndarray:
        known = self.problems.reasons.ravel()
        return np.where(known == "", self.fitted["reason"][self.places], known)

    def _where_fitted(self, name: str) -> np.ndarray:
        values = self.fitted[name][self.places]
        values[self._reasons != ""] = np.nan
        return values

    def _columns(self) -> dict[str, np.ndarray]:
        design, fitted = self.problems.design, self._reasons == ""
        terms = np.full(len(self), None)
        terms.fill(design.terms.names(range(len(design.terms))))
        return {
            "k": self._where_fitted("k"),
            "rule": self.fitted["rule"][self.places].astype(object),
            **{name: self._where_fitted(name) for name in FIT_STATISTICS},
            "terms": np.where(fitted, terms, np.full(len(self), None)),
            "status": np.array(["failed", "ok"], dtype=object)[fitted.astype(int)],
            "n": self.fitted["n"][self.places],
        }

    def _result(self, place: int, design: Design, factor: Factor) -> RidgeFit:
        k, rule = float(self.fitted["k"][place]), str(self.fitted["rule"][place])
        _, scale, settings, grid = self.penalty
        return RidgeFit(
            design, decompose(factor, scale, design.terms.included), k, rule, settings, grid
        )

    def _coefficients(self) -> np.ndarray:
        return self._where_fitted("coef")

    def _labels(self) -> pd.Index:
        return ridge_tables.labels(self.problems.design)

    def _title(self) -> str:
        columns = counted(self.stacks[0].p, "column")
        return f"Ridge regressions of {counted(len(self), 'problem')} on {columns}"

    def _shown(self) -> list[str]:
        return ["n", "k", "rule", *FIT_STATISTICS, "status"]


def fit_ridge(
    problems: Problems, index: pd.Index, penalty: Penalty, threads: int, client: Any
) -> RidgeBatch:
    backend = problems.backend
    most = piece_size(len(problems), max(_FEWEST_RESPONSES, part_cells(backend) // 128), client)
    parts = [
        Part(groups[layers], responses[layers, some])
        for groups, responses in problems.parts()
        for layers, some in factors.cuts(len(groups), responses.shape[1], most)
    ]
    shrink = partial(
        _shrink, penalty, problems.design.terms.included, problems.design.intercept, backend
    )
    if client is None:
        threads = threads if backend == NUMPY else 1
        results = list(thread_map(lambda part: shrink(problems.block(part)), parts, threads))
    else:
        with Pool(1, client) as pool:
            results = list(pool.map(shrink, zip(map(problems.block, parts)), queued=0))
    stacks, found = zip(*results, strict=True)
    problems.check_powers(parts, stacks)
    values = {name: np.concatenate([some[name] for some in found]) for name in found[0]}
    places = np.argsort(np.concatenate([problems.numbers(part) for part in parts]))
    return RidgeBatch(problems, index, list(stacks), places, penalty, values)


def _shrink(
    penalty: Penalty, include: list[int], intercept: bool, backend: Any, block: Block
) -> tuple[Factor, dict[str, np.ndarray]]:
    """A stack's Factor, and on the host the fit of each of its responses."""
    with np.errstate(all="ignore"):  # a problem with a fault computes rubbish, and is masked
        factor = reduce_block(block, intercept, backend)
        spectrum = decompose(factor, penalty.scale, include)
        k, rule, reason = choose(spectrum, penalty.k, penalty.settings, block)
        point = Path.at(spectrum, k[:, None, :])
        values = ridge_tables.statistics(point, FIT_STATISTICS)
        coef = ridge_tables.coefficients(point).reshape(k.size, -1)
        reasons = factors.faults(factor)
    unfit = (reasons == "") & (reason.ravel() != "")
    what = f"The rule {penalty.k!r}" if isinstance(penalty.k, str) else "Ridge regression"
    reasons[unfit] = f"{what} cannot be used: " + reason.ravel()[unfit] + "."
    n = np.repeat(backend.to_host(factor.n), k.shape[1])
    values |= {"k": k.ravel(), "rule": rule.ravel(), "coef": coef, "n": n, "reason": reasons}
    return factor, values
