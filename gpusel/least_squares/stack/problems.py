"""Many problems with the same terms, and the outcome of searching them all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gpusel.backend import NUMPY, Array, Backend
from gpusel.inputs.design.terms import Terms
from gpusel.least_squares.exact.term_axes import along_axes, is_worth_turning
from gpusel.least_squares.problem import (
    LinearProblem,
    as_matrix,
    assemble,
    scale_at,
    standard_form,
    without_zeros,
)
from gpusel.least_squares.scale import RssScale
from gpusel.reduction.factor import Factor
from gpusel.subsets.models import Models, Outcome
from gpusel.subsets.scale import ScaleT
from gpusel.subsets.vetoes import make_vetoes


@dataclass(frozen=True)
class ProblemStack:
    """Problems whose columns are laid out alike. The designs and responses are on the back end."""

    layout: LinearProblem
    """Only its terms, starts and k hold for every problem. Its vetoes have every design's."""
    designs: Array
    """(designs, rows - 1, columns). In any one, a column may be all zeros, or aliased."""
    design: np.ndarray
    """(count,): which of them each problem has."""
    responses: Array
    """(count, rows)"""
    scale: RssScale
    """With arrays of shape (count,)."""
    full_size: np.ndarray
    """(count,): the size of the model of all terms."""
    adds: np.ndarray
    """(designs, columns): which columns add to the rank of those before them."""
    full_rss: np.ndarray
    """(count,): the RSS of the model of all terms."""
    backend: Backend = NUMPY

    def __len__(self) -> int:
        return len(self.design)

    @cached_property
    def kernel_designs(self) -> Array:
        """The designs as the branch and bound wants them."""
        if not is_worth_turning(self.designs.shape[1:], self.layout.starts):
            return self.designs
        designs, starts = self.backend.to_host(self.designs), self.layout.starts
        turned = [along_axes(design, starts) if design.any() else design for design in designs]
        return self.backend.asarray(np.array(turned))

    def to_host(self, wanted: np.ndarray) -> "ProblemStack":
        """This stack on the host. Only the wanted problems move: the others may hold zeros."""
        if self.backend == NUMPY:
            return self
        designs, responses = np.zeros(self.designs.shape), np.zeros(self.responses.shape)
        used = np.unique(self.design[wanted])
        designs[used] = self.backend.to_host(self.designs[used])
        responses[wanted] = self.backend.to_host(self.responses[wanted])
        return replace(self, designs=designs, responses=responses, backend=NUMPY)

    def take(self, which: Any) -> "ProblemStack":
        """Some of the problems, by slice, mask or positions."""
        scale = map_scale(lambda values: values[which], self.scale)
        names = ("design", "responses", "full_size", "full_rss")
        own = {name: getattr(self, name)[which] for name in names}
        return replace(self, scale=scale, **own)

    def matrices(self, which: Any = slice(None)) -> np.ndarray:
        """Each as `LinearProblem.matrix`, on the host."""
        parts = self.designs[self.design[which]], self.responses[which]
        return as_matrix(*map(self.backend.to_host, parts))

    def problem(self, i: int) -> LinearProblem:
        """One problem on its own, without the columns that are zero in it."""
        layout, design = self.layout, self.design[i]
        matrix = self.matrices(i)
        adds = self.adds[design][matrix[:, :-1].any(axis=0)]
        matrix, starts = without_zeros(matrix, layout.starts)
        scale = scale_at(self.scale, i)
        vetoes = layout.vetoes and layout.vetoes.of_design(design)
        return assemble(matrix, starts, layout.terms, scale, adds, vetoes)


def make_stack(
    factor: Factor, terms: Terms, *, k: float = 0.0, sigma2: float | None = None
) -> ProblemStack:
    """A problem for each response of each Factor in a stack."""
    columns, responses, starts, scale, adds, full_rss = standard_form(factor, terms, k, sigma2)
    backend, xp = factor.backend, factor.backend.xp
    shape, count = scale.tss.shape, scale.tss.size
    design = np.arange(count) // shape[-1]
    designs = xp.ascontiguousarray(columns.reshape(count // shape[-1], *columns.shape[-2:]))
    responses = xp.ascontiguousarray(responses.reshape(count, -1))
    scale = map_scale(lambda values: np.broadcast_to(values, shape).flatten(), scale)
    adds = adds.reshape(len(designs), starts[-1])
    full_size = adds.sum(axis=1)[design]
    first = as_matrix(backend.to_host(designs[0]), backend.to_host(responses[0]))
    vetoes = make_vetoes(factor, terms)
    layout = LinearProblem(
        terms, starts, scale_at(scale, 0), int(full_size.max()), (), vetoes, first
    )
    return ProblemStack(
        layout, designs, design, responses, scale, full_size, adds, full_rss.ravel(), backend
    )


def map_scale(function: Callable[..., np.ndarray], *scales: ScaleT) -> ScaleT:
    """Apply a function to each of the arrays of one or more Scales of a kind."""
    names = scales[0].per_problem
    arrays: dict[str, Any] = {
        name: function(*(getattr(scale, name) for scale in scales)) for name in names
    }
    return replace(scales[0], **arrays)  # type: ignore[type-var]


@dataclass(frozen=True)
class StackOutcome:
    """The winners of every problem, each problem's in the order of an Outcome."""

    owner: np.ndarray
    """The problem of each model, ascending. A problem without a valid model has none."""
    models: Models
    rank: np.ndarray
    lower_bound: np.ndarray
    status: np.ndarray
    """A str for each problem."""
    device_nodes: int = 0

    def outcome(self, i: int) -> Outcome:
        rows = slice(*np.searchsorted(self.owner, [i, i + 1]))
        status: Any = str(self.status[i])
        models, bounds = self.models.take(rows), self.lower_bound[rows]
        return Outcome(models, self.rank[rows], bounds, status, device_nodes=self.device_nodes)

    @staticmethod
    def join(parts: Sequence["StackOutcome"]) -> "StackOutcome":
        """The outcome of several stacks, one after another."""
        firsts = np.cumsum([0, *[len(part.status) for part in parts[:-1]]])
        return StackOutcome(
            np.concatenate([part.owner + first for part, first in zip(parts, firsts, strict=True)]),
            Models.join([part.models for part in parts]),
            np.concatenate([part.rank for part in parts]),
            np.concatenate([part.lower_bound for part in parts]),
            np.concatenate([part.status for part in parts]),
            sum(part.device_nodes for part in parts),
        )
