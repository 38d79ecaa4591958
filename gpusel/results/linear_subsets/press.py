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
    """Each model's PRESS, which is its weighted sum of squared leave-one-out errors.

    It is infinite for a model in which some row has the leverage 1.
    """
    check_independent("PRESS", factor.correlation)
    design.rows.check_replay("PRESS")
    coordinates = make_coordinates(factor.to_host(), problem)
    function = partial(_of_block, problem, models, coordinates, design.backend)
    return design.rows.map_reduce(function, operator.add) * problem.scale.tss


def _of_block(
    problem: LinearProblem, models: Models, coordinates: Coordinates, backend: Backend, block: Block
) -> np.ndarray:
    """One block's part of each model's PRESS, as a share of the total sum of squares.

    The block's rows are put into the problem's columns. Each model then takes them along its own
    orthonormal directions, which gives their residuals and leverages without a refit.
    """
    # A fit without coefficients, which has the means and lengths that standardise rows.
    blank = coordinates.blank
    root_weights = np.sqrt(1.0 if block.weights is None else backend.to_host(block.weights))
    standard = blank.standardise(backend.to_host(block.x))
    columns = (coordinates.mixes.T @ standard.T) * root_weights  # (the problem's columns, rows)
    centred = (backend.to_host(block.target)[:, 0] - blank.y_origin) - blank.y_centre
    response = centred * root_weights / np.sqrt(problem.scale.tss)
    leverage_of_mean = np.broadcast_to(blank.mean_variance * root_weights**2, response.shape)

    press = np.zeros(len(models.size))
    # The models come in sets of one shape: their positions, and their (models, columns) in the
    # problem.
    for which, held in alike(problem, models):
        to_orthonormal, basis = bases(problem.matrix, held, int(models.size[which[0]]))
        # (models, 1, rank): the response, which is the matrix's last column, along each model's
        # directions.
        effects = (problem.matrix[:, -1] @ basis)[:, None, :]
        for rows in cut(len(response), held.size + len(held)):
            orthonormal = to_orthonormal @ columns[:, rows][held]  # (models, rank, rows)
            residual = response[rows] - (effects @ orthonormal)[:, 0]
            leverage = leverage_of_mean[rows] + np.einsum("mcr,mcr->mr", orthonormal, orthonormal)
            press[which] += _sum_of_left_out_squares(residual, leverage)
    return press


def _sum_of_left_out_squares(residual: np.ndarray, leverage: np.ndarray) -> np.ndarray:
    """Each model's sum of squared leave-one-out errors, residual / (1 - leverage).

    Both arrays are (models, rows). The other rows say nothing about a row of leverage 1, so its
    error is infinite.
    """
    is_predictable = leverage <= FULL_LEVERAGE
    divisor = np.where(is_predictable, 1 - leverage, 1.0)
    errors = np.where(is_predictable, residual / divisor, np.inf)
    return (errors * errors).sum(axis=1)
