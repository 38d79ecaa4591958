"""Ridge predictions, for new rows and for the fitted ones.

A `point` is a Path with one k for each response.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpusel.backend import Array, Backend
from gpusel.inputs.design.design import Design, Encoded
from gpusel.inputs.design.rows import Block
from gpusel.pieces import cut
from gpusel.results.base.new_rows import new_rows
from gpusel.results.linear.row_statistics import map_slabs
from gpusel.shrinkage.path import Path
from gpusel.shrinkage.posterior import Posterior


class Plane(NamedTuple):
    """The fits of m responses, about a point near the means: a large mean costs no digits."""

    x_origin: Array
    coef: Array
    """(p, m)"""
    y_origin: Array
    level: Array
    """(m,): the fit at `x_origin`, less `y_origin`."""
    responses: slice
    backend: Backend

    @classmethod
    def of(cls, path: Path) -> "Plane":
        """The Plane of the fits on a path that has one k for each response."""
        factor = path.spectrum.factor
        responses = path.spectrum.responses
        # The path's only k, turned to (columns, responses).
        coef = path.coef[0].T
        p = factor.p
        # A Factor has the p columns and then the responses. Each mean is `origin` plus `centre`,
        # and the fit passes through the means.
        level = factor.centre[p:][responses] - factor.centre[:p] @ coef
        y_origin = factor.origin[p:][responses]
        return cls(factor.origin[:p], coef, y_origin, level, responses, factor.backend)

    def rise(self, x: Array) -> Array:
        """(rows, m): the fit less `y_origin`, for rows x of the design's columns.

        It takes a few rows at a time, so that x is never copied whole.
        """
        pieces = cut(len(x), x.shape[1], self.backend.block_cells(), least=256)
        # With no rows there are no pieces, and the empty x gives the result its shape.
        parts = [x[some] for some in pieces] or [x]
        products = [(part - self.x_origin) @ self.coef for part in parts]
        return self.backend.xp.concatenate(products) + self.level

    def predict(self, x: Array, offset: Array | None) -> np.ndarray:
        """(rows, m): the predictions for rows x, with any offset, on the host."""
        fit = self.rise(x) + self.y_origin
        return self.backend.to_host(fit if offset is None else fit + offset[:, None])


def coded(design: Design, point: Path, new: Any, offset: Any, unseen: str) -> Encoded | None:
    """The `new` rows on the back end, with their columns in the design's order.

    It is None if `new` is. The last three arguments are those of `predict`.
    """
    if new is None:
        return None
    terms = range(len(design.terms))
    rows = new_rows(design, point.spectrum.factor, new, terms, offset, unseen)
    x = design.backend.asarray(rows.x)
    order = np.argsort(design.terms.columns(terms))  # a group's columns need not be adjacent
    if (np.diff(order) < 0).any():
        x = x[:, order]
    offset = None if rows.offset is None else design.backend.asarray(rows.offset)
    return rows._replace(x=x, offset=offset)


def predictions(design: Design, point: Path, new: Encoded | None) -> pd.DataFrame:
    """The predictions for `new` rows or else the fitted ones, with a column for each response."""
    plane = Plane.of(point)
    if new is None:
        return _over_rows(design, plane, _fitted)
    names = design.responses[plane.responses]
    return pd.DataFrame(plane.predict(new.x, new.offset), index=new.labels, columns=names)


def variances(
    design: Design, posterior: Posterior, new: Encoded | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """The variance, over σ², of each row's predicted mean, and the rows' weights.

    If `new` is None, they are for the fitted rows. New rows have None for their weights.
    """
    if new is not None:
        return design.backend.to_host(posterior.variance(new.x)), None
    columns = np.arange(posterior.spectrum.factor.p)
    parts = map_slabs(design, columns, partial(_variances, posterior, design.backend))
    of_means, weights = np.hstack(parts)
    return of_means, weights


def _variances(posterior: Posterior, backend: Backend, slab: Block) -> np.ndarray:
    """(2, rows): the variances of one slab's predicted means, and its weights."""
    weights = backend.xp.ones(len(slab.x)) if slab.weights is None else slab.weights
    return backend.to_host(backend.xp.stack([posterior.variance(slab.x), weights]))


def residuals(design: Design, point: Path) -> pd.DataFrame:
    """The fitted rows' residuals, not weighted, with a column for each response."""
    return _over_rows(design, Plane.of(point), _residuals)


def row_table(design: Design, point: Path) -> pd.DataFrame:
    """Each row's `fitted` value, `residual` and `weight`, for one response."""
    design.rows.check_replay("residuals and fitted values")
    parts = design.rows.map_reduce(partial(_of_each_row, Plane.of(point)), operator.add)
    return pd.DataFrame(np.vstack(parts), design.rows.labels(), ["fitted", "residual", "weight"])


def _of_each_row(plane: Plane, block: Block) -> list[np.ndarray]:
    """One block's part of `row_table`, in a list, so that adding joins the blocks."""
    has_weights = block.weights is not None
    weights = plane.backend.to_host(block.weights) if has_weights else np.ones(len(block.x))
    return [np.column_stack([*_fitted(plane, block), *_residuals(plane, block), weights])]


def _over_rows(
    design: Design, plane: Plane, function: Callable[[Plane, Block], list[np.ndarray]]
) -> pd.DataFrame:
    """A frame of what `function` gives for all the fitted rows, with a column for each response.

    `function` gives a block's (rows, responses) in a list, and the blocks' lists are joined.
    """
    design.rows.check_replay("residuals and fitted values")
    values = np.concatenate(design.rows.map_reduce(partial(function, plane), operator.add))
    names = design.responses[plane.responses]
    return pd.DataFrame(values, index=design.rows.labels(), columns=names)


def _fitted(plane: Plane, block: Block) -> list[np.ndarray]:
    """One block's (rows, responses) fitted values, in a list as `_over_rows` needs."""
    return [plane.predict(block.x, block.offset)]


def _residuals(plane: Plane, block: Block) -> list[np.ndarray]:
    """One block's (rows, responses) residuals, in a list as `_over_rows` needs."""
    target = block._replace(y=block.y[:, plane.responses]).target
    return [plane.backend.to_host((target - plane.y_origin) - plane.rise(block.x))]
