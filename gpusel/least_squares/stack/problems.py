"""Many problems with the same terms, and the outcome of searching them all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, cast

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
from gpusel.subsets.models import Index, Models, Outcome, Status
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
        """The designs with each term's columns rotated, where that tightens the kernel's bounds."""
        if not is_worth_turning(self.designs.shape[1:], self.layout.starts):
            return self.designs
        designs = self.backend.to_host(self.designs)
        starts = self.layout.starts
        turned = [along_axes(design, starts) if design.any() else design for design in designs]
        return self.backend.asarray(np.array(turned))

    def to_host(self, wanted: np.ndarray) -> "ProblemStack":
        """This stack with its arrays on the host, for the problems with the numbers `wanted`.

        Only those are copied from a GPU. The others keep their places, but may hold zeros.
        """
        if self.backend == NUMPY:
            return self
        designs = np.zeros(self.designs.shape)
        responses = np.zeros(self.responses.shape)
        used = np.unique(self.design[wanted])
        designs[used] = self.backend.to_host(self.designs[used])
        responses[wanted] = self.backend.to_host(self.responses[wanted])
        return replace(self, designs=designs, responses=responses, backend=NUMPY)

    def take(self, which: Index) -> "ProblemStack":
        """Some of the problems. All the designs stay."""
        return replace(
            self,
            design=self.design[which],
            responses=self.responses[which],
            scale=map_scale(lambda values: values[which], self.scale),
            full_size=self.full_size[which],
            full_rss=self.full_rss[which],
        )

    def matrices(self, which: Index | int = slice(None)) -> np.ndarray:
        """These problems' columns and responses, each as a `LinearProblem.matrix`, on the host."""
        designs = self.backend.to_host(self.designs[self.design[which]])
        responses = self.backend.to_host(self.responses[which])
        return as_matrix(designs, responses)

    def problem(self, i: int) -> LinearProblem:
        """One problem on its own, without the columns that are zero in it."""
        layout = self.layout
        design = self.design[i]
        matrix = self.matrices(i)
        # Keep the flags of only those columns that are not zero. The matrix's last column is the
        # response.
        adds = self.adds[design][matrix[:, :-1].any(axis=0)]
        matrix, starts = without_zeros(matrix, layout.starts)
        scale = scale_at(self.scale, i)
        vetoes = layout.vetoes and layout.vetoes.of_design(design)
        return assemble(matrix, starts, layout.terms, scale, adds, vetoes)


def make_stack(
    factor: Factor, terms: Terms, *, k: float = 0.0, sigma2: float | None = None
) -> ProblemStack:
    """The ProblemStack with one problem for each response of each Factor in a stack.

    `k` is the ridge penalty. `sigma2` is the error variance for Cp, which by default is estimated
    for each problem from its model of all terms.
    """
    form = standard_form(factor, terms, k, sigma2)
    backend = factor.backend
    xp = backend.xp

    # Flatten the batch axes: to one over the designs, and one over the problems.
    shape = form.scale.tss.shape
    count = form.scale.tss.size
    responses_each = shape[-1]
    design = np.arange(count) // responses_each
    designs = form.columns.reshape(count // responses_each, *form.columns.shape[-2:])
    designs = xp.ascontiguousarray(designs)
    responses = xp.ascontiguousarray(form.responses.reshape(count, -1))
    scale = map_scale(lambda values: np.broadcast_to(values, shape).flatten(), form.scale)
    adds = form.adds.reshape(len(designs), form.starts[-1])
    full_size = adds.sum(axis=1)[design]

    layout = LinearProblem(
        terms=terms,
        starts=form.starts,
        scale=scale_at(scale, 0),
        full_size=int(full_size.max()),
        aliased=(),
        vetoes=make_vetoes(factor, terms),
        matrix=as_matrix(backend.to_host(designs[0]), backend.to_host(responses[0])),
    )
    full_rss = form.full_rss.ravel()
    return ProblemStack(
        layout, designs, design, responses, scale, full_size, adds, full_rss, backend
    )


def map_scale(function: Callable[..., np.ndarray], *scales: ScaleT) -> ScaleT:
    """A Scale whose per-problem arrays are `function` of those of the given Scales.

    The function gets one array from each Scale. Callers index, reshape or join Scales in this way.
    """
    names = scales[0].per_problem
    arrays: dict[str, Any] = {
        name: function(*(getattr(scale, name) for scale in scales)) for name in names
    }
    return replace(scales[0], **arrays)  # type: ignore[type-var]


class Finalists(NamedTuple):
    """What one try at some problems of a stack has found: models that may win, not yet ranked."""

    owner: np.ndarray
    """The problem of each model."""
    models: Models
    """Scored by QR."""
    solved: np.ndarray = np.zeros(0, dtype=np.intp)
    """The problems that were searched to the end. All their possible winners are here."""
    device_nodes: int = 0

    @staticmethod
    def join(parts: Sequence["Finalists"]) -> "Finalists":
        """Several tries at the same stack, as one."""
        return Finalists(
            np.concatenate([part.owner for part in parts]),
            Models.join([part.models for part in parts]),
            np.concatenate([part.solved for part in parts]),
            sum(part.device_nodes for part in parts),
        )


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
        """The Outcome of problem i alone."""
        start, stop = np.searchsorted(self.owner, [i, i + 1])
        rows = slice(start, stop)
        return Outcome(
            self.models.take(rows),
            self.rank[rows],
            self.lower_bound[rows],
            cast(Status, str(self.status[i])),
            device_nodes=self.device_nodes,
        )

    @staticmethod
    def of(outcome: Outcome) -> "StackOutcome":
        """One problem's Outcome, as that of a stack of one."""
        owner = np.zeros_like(outcome.rank)
        status = np.array([outcome.status], dtype=object)
        return StackOutcome(owner, outcome.models, outcome.rank, outcome.lower_bound, status)

    @staticmethod
    def join(parts: Sequence["StackOutcome"]) -> "StackOutcome":
        """The outcome of several stacks, one after another."""
        # Each stack's problems are numbered on from those before it. `status` has an entry for each
        # problem.
        firsts = np.cumsum([0, *[len(part.status) for part in parts[:-1]]])
        return StackOutcome(
            np.concatenate([part.owner + first for part, first in zip(parts, firsts, strict=True)]),
            Models.join([part.models for part in parts]),
            np.concatenate([part.rank for part in parts]),
            np.concatenate([part.lower_bound for part in parts]),
            np.concatenate([part.status for part in parts]),
            sum(part.device_nodes for part in parts),
        )
