"""Many problems with the same terms, and the outcome of searching them all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gpusel.backend import NUMPY, Array, Backend
from gpusel.criteria import Sample
from gpusel.inputs.design.terms import Terms
from gpusel.reduction.factor import Factor
from gpusel.subsets.models import Models, Outcome
from gpusel.least_squares.problem import (
    Problem,
    as_matrix,
    assemble,
    sample_at,
    standard_form,
    without_zeros,
)
from gpusel.least_squares.exact.term_axes import along_axes, is_worth_turning
from gpusel.subsets.vetoes import make_vetoes


@dataclass(frozen=True)
class ProblemStack:
    """Problems whose columns are laid out alike. The designs and responses are on the back end."""

    layout: Problem
    """Only its terms, starts and k hold for every problem. Its vetoes have every design's."""
    designs: Array
    """(designs, rows - 1, columns). In any one, a column may be all zeros, or aliased."""
    design: np.ndarray
    """(count,): which of them each problem has."""
    responses: Array
    """(count, rows)"""
    sample: Sample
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
        sample = map_sample(lambda values: values[which], self.sample)
        names = ("design", "responses", "full_size", "full_rss")
        own = {name: getattr(self, name)[which] for name in names}
        return replace(self, sample=sample, **own)

    def matrices(self, which: Any = slice(None)) -> np.ndarray:
        """Each as `Problem.matrix`, on the host."""
        parts = self.designs[self.design[which]], self.responses[which]
        return as_matrix(*map(self.backend.to_host, parts))

    def problem(self, i: int) -> Problem:
        """One problem on its own, without the columns that are zero in it."""
        layout, design = self.layout, self.design[i]
        matrix = self.matrices(i)
        adds = self.adds[design][matrix[:, :-1].any(axis=0)]
        matrix, starts = without_zeros(matrix, layout.starts)
        sample = sample_at(self.sample, i)
        vetoes = layout.vetoes and layout.vetoes.of_design(design)
        return assemble(matrix, starts, layout.terms, sample, adds, layout.k, vetoes)


def make_stack(
    factor: Factor, terms: Terms, *, k: float = 0.0, sigma2: float | None = None
) -> ProblemStack:
    """A problem for each response of each Factor in a stack."""
    columns, responses, starts, sample, adds, full_rss = standard_form(factor, terms, k, sigma2)
    backend, xp = factor.backend, factor.backend.xp
    shape, count = sample.tss.shape, sample.tss.size
    design = np.arange(count) // shape[-1]
    designs = xp.ascontiguousarray(columns.reshape(count // shape[-1], *columns.shape[-2:]))
    responses = xp.ascontiguousarray(responses.reshape(count, -1))
    sample = map_sample(lambda values: np.broadcast_to(values, shape).flatten(), sample)
    adds = adds.reshape(len(designs), starts[-1])
    full_size = adds.sum(axis=1)[design]
    first = as_matrix(backend.to_host(designs[0]), backend.to_host(responses[0]))
    vetoes = make_vetoes(factor, terms)
    layout = Problem(
        first, starts, terms, sample_at(sample, 0), int(full_size.max()), (), k, vetoes
    )
    return ProblemStack(
        layout, designs, design, responses, sample, full_size, adds, full_rss.ravel(), backend
    )


def map_sample(function: Callable[..., np.ndarray], *samples: Sample) -> Sample:
    """Apply a function to each of the arrays of one or more Samples."""
    names = ("n", "tss", "sum_log_weights", "sigma2", "p")
    arrays: dict[str, Any] = {
        name: function(*(getattr(sample, name) for sample in samples)) for name in names
    }
    return replace(samples[0], **arrays)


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
