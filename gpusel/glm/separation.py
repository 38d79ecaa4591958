"""Separation: which rows a model fits exactly in the limit, and which coefficients diverge.

A direction d of the coefficients separates the rows whose predictor it moves towards their own end
of the range, if it moves no other row at all. The sum of two such directions is another, so one of
them separates every row that any does. Linear programs find it.
"""

from typing import NamedTuple

import numpy as np

from gpusel.rounding import DEPENDENCY_NOISE

# A slope of length 1 that is this near a sum of rows is one. Linear programs allow as much.
_ON_CONE = 1e-7
_MOST_STEPS = 100  # for each row, which is far more than the method is known to need


class Separation(NamedTuple):
    """Which rows a model separates, and which directions of its coefficients that leaves free."""

    rows: np.ndarray
    """A mask of the separated rows."""
    direction: np.ndarray
    """(columns,): it separates them all, and is 0 if there are none."""
    undetermined: np.ndarray
    """(columns, count): an orthonormal basis of the directions that move no other row."""
    determined: np.ndarray
    """(columns, columns - count): one of the rest."""
    moves: np.ndarray
    """(distinct separated rows, count): how those directions move each row towards its end."""

    @staticmethod
    def none(rows: int, columns: int) -> "Separation":
        """The Separation of a model of so many rows and columns that separates no row.

        All the directions of its coefficients are then determined.
        """
        nothing = np.zeros((columns, 0))
        no_rows = np.zeros(rows, dtype=bool)
        return Separation(no_rows, np.zeros(columns), nothing, np.eye(columns), np.zeros((0, 0)))


def find_separation(z: np.ndarray, sides: np.ndarray, noise: float) -> Separation:
    """Find the rows that a model separates, and a direction of its coefficients that does so.

    z, (rows, columns), has its independent standard columns. `sides` is -1 or 1 for the rows that
    may be separated downwards or upwards, and 0 for the rows that are known not to be. `noise` is
    the size of the rounding in a cell of z.
    """
    (suspects,) = sides.nonzero()
    if not len(suspects):
        return Separation.none(*z.shape)
    # This is the length of a column that holds nothing but rounding.
    floor = noise * np.sqrt(len(z))
    # 1. Only the directions that move none of the other rows can separate a suspect.
    open_directions, _ = _null_space(z[sides == 0], floor)
    signed = z[suspects] * sides[suspects, None]
    moves = signed @ open_directions
    can_move = np.linalg.norm(moves, axis=1) > DEPENDENCY_NOISE * np.linalg.norm(signed, axis=1)
    if not can_move.any():
        return Separation.none(*z.shape)

    # 2. Among those, separate as many suspects as can be. Rows that move alike count once.
    distinct, which = np.unique(_of_length_one(moves[can_move]), axis=0, return_inverse=True)
    weights, is_separated = _separate_most(distinct)
    rows = np.zeros(len(z), dtype=bool)
    rows[suspects[can_move]] = is_separated[which]
    if not rows.any():
        return Separation.none(*z.shape)

    # 3. The rows that remain determine the coefficients, but for the directions that move none.
    undetermined, determined = _null_space(z[~rows], floor)
    moves = np.unique(_of_length_one((z[rows] * sides[rows, None]) @ undetermined), axis=0)
    return Separation(rows, open_directions @ weights, undetermined, determined, moves)


def limits_of(combinations: np.ndarray, separation: Separation) -> np.ndarray:
    """What happens to each of these combinations of the coefficients, (count, columns).

    The result is 0 if it stays finite, and ±inf if it diverges. It is NaN if the limit can be
    reached with any value of it.

    A combination stays finite if no undetermined direction moves it. It diverges if every direction
    that separates all the separated rows moves it the same way.
    """
    slopes = combinations @ separation.undetermined
    is_moved = np.linalg.norm(slopes, axis=1) > DEPENDENCY_NOISE * np.linalg.norm(
        combinations, axis=1
    )
    # The way in which the known separating direction moves each one: the only way it can diverge.
    signs = np.where(combinations @ separation.direction > 0, 1.0, -1.0)
    limits = np.zeros(len(combinations))
    for j in np.flatnonzero(is_moved):
        is_forced = not _can_separate_against(separation.moves, signs[j] * slopes[j])
        limits[j] = signs[j] * np.inf if is_forced else np.nan
    return limits


def _of_length_one(rows: np.ndarray) -> np.ndarray:
    """Each row divided by its length. Only a row's direction matters to separation."""
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def _null_space(z: np.ndarray, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """Split the directions of the coefficients by whether they move the rows of z, by an SVD.

    Returns two orthonormal bases, as columns: of the directions d for which z d is no longer than
    `floor`, and so only rounding, and of the rest.
    """
    side = z.shape[1]
    # A square triangle gives the SVD every direction, even if z has few rows or none.
    triangle = np.zeros((side, side))
    triangle[: len(z)] = np.linalg.qr(z, mode="r")
    _, values, vectors = np.linalg.svd(triangle)
    return vectors[values <= floor].T, vectors[values > floor].T


def _separate_most(moves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find a direction d that separates as many rows as can be, by a linear program.

    `moves`, (rows, directions), says how far each direction moves each row towards its end. The
    program maximises Σ t, with 0 ≤ t ≤ min(1, moves d), so no row may move the wrong way. As d can
    be scaled up, t is 1 for every row that can be separated. Returns d, and a mask of those rows.
    """
    if moves.shape == (1, 1):  # as for one level without events, which needs no linear program
        return 1 / moves[0], np.ones(1, dtype=bool)
    from scipy import sparse
    from scipy.optimize import linprog

    # The variables are d and then t. `linprog` minimises, so it gets −Σ t, and t − moves d ≤ 0.
    rows, count = moves.shape
    solution = linprog(
        np.concatenate([np.zeros(count), -np.ones(rows)]),
        A_ub=sparse.hstack([sparse.csr_array(-moves), sparse.eye_array(rows)]),
        b_ub=np.zeros(rows),
        bounds=[(None, None)] * count + [(0, 1)] * rows,
    )
    if not solution.success:
        raise ArithmeticError(f"The test for separation failed: {solution.message}")
    # Each t is 0 or 1 but for the solver's tolerance, so a half divides them.
    return solution.x[:count], solution.x[count:] > 0.5


def _can_separate_against(moves: np.ndarray, slope: np.ndarray) -> bool:
    """Whether all the separated rows can be separated without raising a given combination.

    That is whether some direction d has moves d ≥ 1 and slope d ≤ 0. `moves`, (rows, directions),
    says how far each direction moves each row towards its end, and `slope` how far it raises the
    combination. If there is no such d, the combination must diverge.
    """
    if moves.shape == (1, 1):
        # With one row and one direction, d must have the sign of the move, so the signs decide.
        return bool(moves[0, 0] * slope[0] <= 0)
    from scipy.optimize import nnls

    # By Farkas' lemma, there is no such d just if the slope is a sum of rows with no negative
    # weight. Non-negative least squares tells that far sooner than a linear program does.
    _, distance = nnls(moves.T, slope / np.linalg.norm(slope), maxiter=_MOST_STEPS * len(moves))
    return bool(distance > _ON_CONE)
