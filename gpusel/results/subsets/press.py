"""PRESS for many models, in one further pass over the rows."""

import operator
from collections.abc import Iterator
from functools import partial

import numpy as np

from gpusel.backend import Backend
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.rows import Block
from gpusel.reduction.factor import Factor
from gpusel.results.average.coordinates import Coordinates, make_coordinates
from gpusel.rounding import FULL_LEVERAGE
from gpusel.search.models import Models
from gpusel.search.problem import Problem

_CELLS = 1 << 17


def press_of_models(design: Design, factor: Factor, problem: Problem, models: Models) -> np.ndarray:
    """The weighted sum of squared leave-one-out errors; infinite where a leverage is 1."""
    design.rows.check_replay("PRESS")
    coordinates = make_coordinates(factor.to_host(), problem)
    function = partial(_of_block, problem, models, coordinates, design.backend)
    return design.rows.map_reduce(function, operator.add) * problem.sample.tss


def _of_block(
    problem: Problem, models: Models, coordinates: Coordinates, backend: Backend, block: Block
) -> np.ndarray:
    blank = coordinates.blank
    roots = np.sqrt(1.0 if block.weights is None else backend.to_host(block.weights))
    columns = (coordinates.mixes.T @ blank.standardise(backend.to_host(block.x)).T) * roots
    response = (backend.to_host(block.target)[:, 0] - blank.y_origin) - blank.y_centre
    response = response * roots / np.sqrt(problem.sample.tss)
    spare = np.broadcast_to(1 - blank.mean_variance * roots * roots, response.shape)

    press = np.zeros(len(models.size))
    for which, held in _alike(problem, models):
        whiten, effects = _bases(problem.matrix, held, int(models.size[which[0]]))
        step = max(_CELLS // (held.size + len(held)), 1)
        for start in range(0, len(response), step):
            rows = slice(start, start + step)
            basis = whiten @ columns[:, rows][held]
            residual = response[rows] - (effects @ basis)[:, 0]
            left = spare[rows] - np.einsum("mcr,mcr->mr", basis, basis)
            predictable = left >= 1 - FULL_LEVERAGE
            errors = np.where(predictable, residual / np.where(predictable, left, 1.0), np.inf)
            press[which] += (errors * errors).sum(axis=1)
    return press


def _alike(problem: Problem, models: Models) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A few models at a time that have the same width and rank, and their columns."""
    width = models.members @ problem.widths
    kind = width * (problem.full_size + 1) + models.size
    order = np.argsort(kind, kind="stable")
    for same in np.split(order, np.flatnonzero(np.diff(kind[order])) + 1):
        count = int(width[same[0]]) if len(same) else 0
        step = max(_CELLS // (max(len(problem.matrix), 64) * (count + 1)), 1)
        for start in range(0, len(same), step):
            which = same[start : start + step]
            held = np.repeat(models.members[which], problem.widths, axis=1)
            yield which, np.nonzero(held)[1].reshape(len(which), count)


def _bases(matrix: np.ndarray, held: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """What turns each model's columns into an orthonormal basis, and the response in that."""
    columns = matrix.T[held].swapaxes(1, 2)
    if rank == held.shape[1]:
        basis, triangle = np.linalg.qr(columns)
        whiten = np.linalg.inv(triangle).swapaxes(1, 2)
    else:
        basis, values, rotation = np.linalg.svd(columns, full_matrices=False)
        basis, whiten = basis[:, :, :rank], rotation[:, :rank] / values[:, :rank, None]
    return whiten, (matrix[:, -1] @ basis)[:, None, :]
