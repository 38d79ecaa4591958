"""Many problems with the same terms, and the outcome of searching them all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gpusel.criteria import Sample
from gpusel.inputs.design.terms import Terms
from gpusel.reduction.factor import Factor
from gpusel.search.models import Models, Outcome
from gpusel.search.problem import (
    Problem,
    as_matrix,
    assemble,
    sample_at,
    standard_form,
    without_zeros,
)
from gpusel.search.term_axes import along_axes, is_worth_turning
from gpusel.search.vetoes import make_vetoes


@dataclass(frozen=True)
class ProblemStack:
    """Problems whose columns are laid out alike, on the host."""

    layout: Problem
    """Only its terms, starts and k hold for every problem. Its vetoes have every design's."""
    designs: np.ndarray
    """(designs, rows - 1, columns). In any one, a column may be all zeros, or aliased."""
    design: np.ndarray
    """(count,): which of them each problem has."""
    responses: np.ndarray
    """(count, rows)"""
    sample: Sample
    """With arrays of shape (count,)."""
    full_size: np.ndarray
    """(count,): the size of the model of all terms."""
    adds: np.ndarray
    """(designs, columns): which columns add to the rank of those before them."""

    def __len__(self) -> int:
        return len(self.design)

    @cached_property
    def kernel_designs(self) -> np.ndarray:
        """The designs as the branch and bound wants them."""
        if not is_worth_turning(self.designs.shape[1:], self.layout.starts):
            return self.designs
        return np.array([along_axes(design, self.layout.starts) for design in self.designs])

    def take(self, which: Any) -> "ProblemStack":
        """Some of the problems, by slice, mask or positions."""
        sample = map_sample(lambda values: values[which], self.sample)
        own = {name: getattr(self, name)[which] for name in ("design", "responses", "full_size")}
        return replace(self, sample=sample, **own)

    def matrices(self, which: Any = slice(None)) -> np.ndarray:
        """Each as `Problem.matrix`."""
        return as_matrix(self.designs[self.design[which]], self.responses[which])

    def problem(self, i: int) -> Problem:
        """One problem on its own, without the columns that are zero in it."""
        layout, design = self.layout, self.design[i]
        adds = self.adds[design][self.designs[design].any(axis=0)]
        matrix, starts = without_zeros(self.matrices(i), layout.starts)
        sample = sample_at(self.sample, i)
        vetoes = layout.vetoes and layout.vetoes.of_design(design)
        return assemble(matrix, starts, layout.terms, sample, adds, layout.k, vetoes)


def make_stack(
    factor: Factor, terms: Terms, *, k: float = 0.0, sigma2: float | None = None
) -> ProblemStack:
    """A problem for each response of each Factor in a stack."""
    columns, responses, starts, sample, adds = standard_form(factor, terms, k, sigma2)
    shape, count = sample.tss.shape, sample.tss.size
    design = np.arange(count) // shape[-1]
    designs = np.ascontiguousarray(columns.reshape(design[-1] + 1, *columns.shape[-2:]))
    responses = np.ascontiguousarray(responses.reshape(count, -1))
    sample = map_sample(lambda values: np.broadcast_to(values, shape).flatten(), sample)
    adds = adds.reshape(len(designs), starts[-1])
    full_size, first = adds.sum(axis=1)[design], as_matrix(designs[0], responses[0])
    vetoes = make_vetoes(factor, terms)
    layout = Problem(
        first, starts, terms, sample_at(sample, 0), int(full_size.max()), (), k, vetoes
    )
    return ProblemStack(layout, designs, design, responses, sample, full_size, adds)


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
