"""A batch of ridge regressions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpusel.backend import NUMPY, Backend
from gpusel.batch.parts import FIT_SCRATCH, Part
from gpusel.batch.problems import Problems
from gpusel.batch.reducing import note_lost_terms
from gpusel.batch.result import Batch
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.rows import Block
from gpusel.parallel import Client, Pool, piece_size, thread_map
from gpusel.pieces import piece_length
from gpusel.reduction import factors
from gpusel.reduction.blocks import reduce_block
from gpusel.reduction.factor import Factor
from gpusel.results.ridge import ridge_tables
from gpusel.results.ridge.fit import RidgeFit
from gpusel.results.ridge.ridge_tables import FIT_STATISTICS
from gpusel.results.text.ridge_wording import title_of_many
from gpusel.shrinkage.choice import Settings, choose
from gpusel.shrinkage.path import Path
from gpusel.shrinkage.spectrum import decompose

# Responses share a decomposition, so on the host a piece takes many, however tall they are.
_PROBLEMS_ON_HOST = 1 << 14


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
        """Why each problem has no fit, or "". A fault in its data comes before one of the fit."""
        known = self.problems.reasons.ravel()
        return np.where(known == "", self.fitted["reason"][self.places], known)

    def _where_fitted(self, name: str) -> np.ndarray:
        """One of the `fitted` arrays in the order of the keys, with NaN where there is no fit."""
        values = self.fitted[name][self.places]
        values[self._reasons != ""] = np.nan
        return values

    def _columns(self) -> dict[str, np.ndarray]:
        """The columns of `table`, in the order of the keys. Every ridge fit holds all the terms."""
        design = self.problems.design
        has_fit = self._reasons == ""
        # `fill` puts the one tuple of names in every cell, where `np.full` would try to spread it
        # out.
        terms = np.full(len(self), None)
        terms.fill(design.terms.names(range(len(design.terms))))
        return {
            "k": self._where_fitted("k"),
            "rule": self.fitted["rule"][self.places].astype(object),
            **{name: self._where_fitted(name) for name in FIT_STATISTICS},
            "terms": np.where(has_fit, terms, np.full(len(self), None)),
            "status": np.array(["failed", "ok"], dtype=object)[has_fit.astype(int)],
            "n": self.fitted["n"][self.places],
        }

    def _result(self, place: int, design: Design, factor: Factor) -> RidgeFit:
        """One problem's RidgeFit, at the k that the batch chose for the problem at this place.

        The batch keeps no Spectrum, so the problem's Factor is decomposed again.
        """
        penalty = self.penalty
        k = float(self.fitted["k"][place])
        rule = str(self.fitted["rule"][place])
        spectrum = decompose(factor, penalty.scale, design.terms.included)
        return RidgeFit(design, spectrum, k, rule, penalty.settings, penalty.grid)

    def _coefficients(self) -> np.ndarray:
        return self._where_fitted("coef")

    def _labels(self) -> pd.Index:
        return ridge_tables.labels(self.problems.design)

    def _title(self) -> str:
        return title_of_many(len(self), "problem", self.stacks[0].p)

    def _shown(self) -> list[str]:
        return ["n", "k", "rule", *FIT_STATISTICS, "status"]


def fit_ridge(
    problems: Problems, index: pd.Index, penalty: Penalty, threads: int, client: Client
) -> RidgeBatch:
    """Fit every problem, a piece at a time: on threads, on a GPU, or on Dask's workers.

    `index` has the problems' keys. The pieces hold the problems in another order than that, so the
    result also gets each problem's place among them.
    """
    design = problems.design
    backend = problems.backend
    pieces = [piece for part in problems.parts() for piece in _pieces(problems, part, client)]
    shrink = partial(_shrink, penalty, design.terms.included, design.intercept, backend)
    if client is None:
        threads = threads if backend == NUMPY else 1
        results = list(thread_map(lambda piece: shrink(problems.block(piece)), pieces, threads))
    else:
        with Pool(1, client) as pool:
            calls = ((problems.block(piece),) for piece in pieces)
            results = list(pool.map(shrink, calls, queued=0))
    stacks, fits = zip(*results, strict=True)
    note_lost_terms(problems, pieces, stacks)
    fitted = {name: np.concatenate([fit[name] for fit in fits]) for name in fits[0]}
    places = np.argsort(np.concatenate([problems.numbers(piece) for piece in pieces]))
    return RidgeBatch(problems, index, list(stacks), places, penalty, fitted)


def _pieces(problems: Problems, part: Part, client: Client) -> Iterator[Part]:
    """A part, cut so that a GPU can hold each piece's responses and the search for their k.

    On the host a piece holds a fixed number of problems. With a Dask `client` the pieces may be
    smaller, so that every worker gets several.
    """
    most = _PROBLEMS_ON_HOST
    if problems.backend != NUMPY:
        heights = problems.bounds[part.groups + 1] - problems.bounds[part.groups]
        columns = len(problems.design.terms.column_names)
        # A rule tries some hundred values of k, and may keep each one's coefficients.
        cells = int(heights.max()) + FIT_SCRATCH * (columns + 1)
        most = piece_length(cells, problems.backend.block_cells())
    most = piece_size(len(problems), most, client)
    for layers, responses in factors.cuts(len(part.groups), part.responses.shape[1], most):
        yield Part(part.groups[layers], part.responses[layers, responses])


def _shrink(
    penalty: Penalty, include: list[int], intercept: bool, backend: Backend, block: Block
) -> tuple[Factor, dict[str, np.ndarray]]:
    """Reduce a stack's rows, choose each problem's k, and fit it at that k.

    `include` has the columns that are not penalised. It returns the stack's Factor, and by name the
    host arrays of statistics, coefficients and reasons for failure, with an entry for each problem.
    """
    with np.errstate(all="ignore"):  # a problem with a fault computes rubbish, and is masked
        factor = reduce_block(block, intercept, backend)
        spectrum = decompose(factor, penalty.scale, include)
        choice = choose(spectrum, penalty.k, penalty.settings, block)
        chosen = Path.at(spectrum, choice.k[:, None, :])
        statistics = ridge_tables.statistics(chosen, FIT_STATISTICS)
        coef = ridge_tables.coefficients(chosen).reshape(choice.k.size, -1)
        reasons = factors.faults(factor)
    why_no_k = choice.reason.ravel()
    lacks_k = (reasons == "") & (why_no_k != "")
    what = f"The rule {penalty.k!r}" if isinstance(penalty.k, str) else "Ridge regression"
    reasons[lacks_k] = f"{what} cannot be used: " + why_no_k[lacks_k] + "."
    return factor, {
        **statistics,
        "k": choice.k.ravel(),
        "rule": choice.rule.ravel(),
        "coef": coef,
        "n": np.repeat(backend.to_host(factor.n), choice.k.shape[1]),
        "reason": reasons,
    }
