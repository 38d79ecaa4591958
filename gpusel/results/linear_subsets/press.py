"""PRESS for many models, in one further pass over the rows."""

import operator
from functools import partial

import numpy as np

from gpusel.averaging.moments import alike, bases
from gpusel.backend import Backend
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.rows import Block
from gpusel.least_squares.problem import LinearProblem
from gpusel.pieces import cut
from gpusel.reduction.factor import Factor
from gpusel.results.average.coordinates import Coordinates, make_coordinates
from gpusel.results.text.wording import check_independent
from gpusel.rounding import FULL_LEVERAGE
from gpusel.subsets.models import Models


def press_of_models(
    design: Design, factor: Factor, problem: LinearProblem, models: Models
) -> np.ndarray:
    """The weighted sum of squared leave-one-out errors; infinite where a leverage is 1."""
    check_independent("PRESS", factor.correlation)
    design.rows.check_replay("PRESS")
    coordinates = make_coordinates(factor.to_host(), problem)
    function = partial(_of_block, problem, models, coordinates, design.backend)
    return design.rows.map_reduce(function, operator.add) * problem.scale.tss


def _of_block(
    problem: LinearProblem, models: Models, coordinates: Coordinates, backend: Backend, block: Block
) -> np.ndarray:
    blank = coordinates.blank
    roots = np.sqrt(1.0 if block.weights is None else backend.to_host(block.weights))
    columns = (coordinates.mixes.T @ blank.standardise(backend.to_host(block.x)).T) * roots
    response = (backend.to_host(block.target)[:, 0] - blank.y_origin) - blank.y_centre
    response = response * roots / np.sqrt(problem.scale.tss)
    spare = np.broadcast_to(1 - blank.mean_variance * roots * roots, response.shape)

    press = np.zeros(len(models.size))
    for which, held in alike(problem, models):
        whiten, basis = bases(problem.matrix, held, int(models.size[which[0]]))
        effects = (problem.matrix[:, -1] @ basis)[:, None, :]
        for rows in cut(len(response), held.size + len(held)):
            basis = whiten @ columns[:, rows][held]
            residual = response[rows] - (effects @ basis)[:, 0]
            left = spare[rows] - np.einsum("mcr,mcr->mr", basis, basis)
            predictable = left >= 1 - FULL_LEVERAGE
            errors = np.where(predictable, residual / np.where(predictable, left, 1.0), np.inf)
            press[which] += (errors * errors).sum(axis=1)
    return press
