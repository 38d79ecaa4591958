"""Whether the means and cross-products of some columns give a row away.

If a combination of the columns is 1 in one row and 0 in the others, then its cross-products with
the columns are that row. There is such a combination exactly when the row's leverage is 1, be it
from a level, a cell of an interaction, the difference of two nested factors or anything else. At a
leverage h, the nearest combination gives the row to within √((1 - h) / h) standard deviations.
"""

from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from gpusel.advice import keyword
from gpusel.backend import NUMPY, Backend, home_of
from gpusel.errors import InputError, message_of
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.repeated import RepeatedRows
from gpusel.inputs.design.rows import Block
from gpusel.reduction.blocks import reduce_block
from gpusel.reduction.columns import of_columns
from gpusel.reduction.factor import Factor
from gpusel.reduction.rank import rank_lengths
from gpusel.results.linear.row_statistics import gathered, map_slabs
from gpusel.results.linear.whitened import LeastSquares
from gpusel.results.text.printing import counted
from gpusel.rounding import RANK_TOLERANCE

MOST_LEVERAGE = 0.999
"""A row above this is singled out: the sums give it to within 3% of a standard deviation."""
FEWEST_SPARE_ROWS = 5
"""With so many rows beyond the rank, the rows have more cells than a fit's file has sums."""
# Below this share of the total sum of squares, residuals are too much rounding to point at a row.
_LEAST_RSS = 1e-20
# A column counts as centred if its total is within this many standard deviations of 0.
_CENTRED = 0.03


def needs_rows(cause: str, other_way: str = "") -> InputError:
    """The error for a result that can be saved only with its rows, because of `cause`.

    `cause` ends a sentence, and `other_way` is any further sentence of advice.
    """
    return InputError(
        f"This result cannot be saved without its rows: {cause}. To keep the data in the file, "
        "save it with " + keyword("rows", True) + f". {other_way}".rstrip()
    )


@dataclass(frozen=True)
class ColumnSpace:
    """Orthonormal axes of a Factor's p columns and k responses, with its batch axes in front."""

    factor: Factor
    """On the host."""
    axes: np.ndarray
    """(p, r): the centred rows times this are orthonormal columns; 0 past the rank."""
    effects: np.ndarray
    """(r, k): each response's coordinates on those."""
    rss: np.ndarray
    """(k,): infinite for a response that the columns fit exactly."""
    rank: np.ndarray
    """With the intercept."""

    @classmethod
    def of(cls, factor: Factor) -> "ColumnSpace":
        """Find the axes by a singular value decomposition of the Factor's scaled root."""
        # Each column is scaled as it is wherever a rank is decided. A constant one becomes 0.
        lengths = np.where(factor.x_length, factor.x_length, np.inf)
        units = rank_lengths(factor)[..., 0, :] / lengths
        scaled_root = factor.root * units[..., None, :]
        left, singular, right = np.linalg.svd(scaled_root, full_matrices=False)
        adds_rank = singular > RANK_TOLERANCE
        left = left * adds_rank[..., None, :]
        axes = right.swapaxes(-1, -2) / np.where(adds_rank, singular, np.inf)[..., None, :]
        rank = adds_rank.sum(axis=-1) + int(factor.intercept)

        # qty has the responses along the root's rows. What the axes miss of it is residual too.
        effects = left.swapaxes(-1, -2) @ factor.qty
        rss = factor.residual + ((factor.qty - left @ effects) ** 2).sum(axis=-2)
        has_residuals = (factor.y_length > 0) & (rss > _LEAST_RSS * factor.y_length**2)
        rss = np.where(has_residuals, rss, np.inf)
        return cls(factor, axes * units[..., None], effects, rss, rank)

    @property
    def has_few_rows(self) -> np.ndarray:
        """For each problem, whether it has so few rows beyond its rank that the sums tell them."""
        return self.factor.n - self.rank < FEWEST_SPARE_ROWS

    def leverages(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """Two leverages for each row of a block, each of the shape (..., rows).

        The first is that in the columns. The second is the largest that it gets when one response
        is added to them, since a response that is 0 in all rows but one singles that row out too.
        """
        factor = self.factor
        weights = np.ones(block.x.shape[:-1]) if block.weights is None else block.weights
        rows = np.concatenate([block.x, block.target], axis=-1)
        rows -= factor.origin[..., None, :]
        rows -= factor.centre[..., None, :]
        rows *= np.sqrt(weights)[..., None]
        coordinates = rows[..., : factor.p] @ self.axes
        leverage = (coordinates**2).sum(axis=-1)
        if factor.intercept:
            # The intercept's own part of the leverage, which is 1 / n without weights.
            leverage += weights / factor.sum_weights[..., None]
        residuals = rows[..., factor.p :] - coordinates @ self.effects
        # As one more column, a response adds the row's share of its residual sum of squares.
        return leverage, leverage + (residuals**2 / self.rss[..., None, :]).max(axis=-1)


class Exposure(NamedTuple):
    """What the sums of some columns would give away."""

    few_rows: bool = False
    """Whether there are too few rows beyond the rank. The rows are then not counted."""
    by_columns: int = 0
    """How many rows the columns single out."""
    by_response: int = 0
    """How many more are singled out once a response is among the columns."""

    @property
    def cause(self) -> str:
        """Why the sums cannot be saved, or "" if they can."""
        if self.few_rows:
            return (
                f"it has fewer than {FEWEST_SPARE_ROWS} rows more than coefficients, so its sums "
                "would give rows away"
            )
        if self.by_response:
            return (
                "one row has nearly all of the response's unexplained variation, so the sums "
                "would give that row away"
            )
        if self.by_columns:
            return (
                f"its sums would give away {counted(self.by_columns, 'row')} with a leverage "
                f"above {MOST_LEVERAGE}, such as a row that has a level to itself"
            )
        return ""


def exposure(design: Design, factor: Factor, columns: np.ndarray | None = None) -> Exposure:
    """What the sums of the design's `columns`, by default of all, would give away.

    `factor` is the Factor of all its columns. It takes a pass over the rows, to count those whose
    leverage is nearly 1.
    """
    columns = np.arange(factor.p) if columns is None else columns
    # Only the columns that have a length are counted, since a constant one adds no rank.
    if np.count_nonzero(factor.backend.to_host(factor.x_length)[columns]) >= int(factor.n):
        return Exposure(few_rows=True)  # wide data, whose span would be slow to find
    _check_replay(design)
    space = ColumnSpace.of(of_columns(factor, columns))
    if space.has_few_rows:
        return Exposure(few_rows=True)
    if factor.correlation is not None:
        return _under_correlation(design, factor, columns)
    counts = map_slabs(design, columns, partial(_count_lone_rows, space, design.backend))
    # Each slab gives a pair of counts, `by_columns` and `by_response`.
    return Exposure(False, *np.sum(counts, axis=0).tolist())


def without_lone_rows(design: Design, factor: Factor, columns: np.ndarray) -> Factor:
    """The Factor of the design's `columns` over the rows that they do not single out.

    `factor` is that of all the rows and columns. A trimmed fit is saved with the result in its
    place.
    """
    space = ColumnSpace.of(of_columns(factor, columns))
    parts = map_slabs(design, columns, partial(_reduce_others, space, design.backend))
    return reduce(Factor.merge, parts)


def are_centred(totals: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """For each column, whether it adds up to about 0, against its standard deviation.

    `totals` and `deviations` have those two for each column. The sum of all its rows but one then
    gives that one away, so leaving a row out of the sums would not hide it.
    """
    return abs(totals) < _CENTRED * deviations


def on_host(block: Block, backend: Backend) -> Block:
    """The block with its arrays in the host's memory."""
    parts = (None if part is None else home_of(part, backend).to_host(part) for part in block)
    return Block(*parts)


def _check_replay(design: Design) -> None:
    """Refuse a design whose rows cannot be read again, as the check of leverages must."""
    if isinstance(design.rows, RepeatedRows):
        raise needs_rows("its rows are repeated, which hides those that its sums give away")
    try:
        design.rows.check_replay("the check that a file without them gives none away")
    except InputError as error:
        raise InputError(message_of(error) + " A pickle keeps the result as it is.") from None


def _count_lone_rows(space: ColumnSpace, backend: Backend, slab: Block) -> tuple[int, int]:
    """How many of these rows the columns single out, and how many more a response does.

    `space` comes from all the rows, and `slab` has some of them, on the `backend`.
    """
    leverage, with_response = space.leverages(on_host(slab, backend))
    by_columns = int((leverage > MOST_LEVERAGE).sum())
    return by_columns, int((with_response > MOST_LEVERAGE).sum()) - by_columns


def _reduce_others(space: ColumnSpace, backend: Backend, slab: Block) -> Factor:
    """The Factor of these rows, in which those that the columns single out have weight 0.

    `space` comes from all the rows, and `slab` has some of them, on the `backend`.
    """
    slab = on_host(slab, backend)
    # [0] is the leverage in the columns alone, without the response.
    is_kept = space.leverages(slab)[0] <= MOST_LEVERAGE
    weights = np.where(is_kept, 1.0 if slab.weights is None else slab.weights, 0.0)
    return reduce_block(slab._replace(weights=weights), space.factor.intercept, NUMPY)


def _under_correlation(design: Design, factor: Factor, columns: np.ndarray) -> Exposure:
    """The Exposure with correlated errors: the worse of the raw rows' and the whitened rows'.

    The sums are those of the whitened rows, but a level still singles out a row as it came.
    """
    factor = factor.to_host()
    x, target, weights = gathered(design, columns)
    rows = np.column_stack([x, target]) - of_columns(factor, columns).origin
    # One column of ones with an intercept, and no column without.
    constant = np.ones((len(rows), int(design.intercept)))
    weighted = (np.hstack([constant, rows]) * np.sqrt(weights)[:, None])[weights > 0]
    model = LeastSquares(design, factor, columns, None)  # type: ignore[arg-type]  # only to whiten
    width = constant.shape[1] + len(columns)
    found = []
    whitening = model.whitening(weights > 0)
    assert whitening is not None
    # The constant is whitened too, so it is a column here, and not an intercept.
    for matrix in (weighted, whitening.whiten(weighted)):
        block = Block(matrix[:, :width], matrix[:, width:])
        space = ColumnSpace.of(reduce_block(block, intercept=False, backend=NUMPY))
        found.append(Exposure(False, *_count_lone_rows(space, NUMPY, block)))
    # Exposures compare as tuples, so one that singles out any row beats one that does not.
    return max(found)
