"""The models that complete a block of prefixes, in array code."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cache
from types import ModuleType

import numpy as np

from gpusel.backend import NUMPY, Array
from gpusel.kernels.suffixes import NEGLIGIBLE
from gpusel.least_squares.enumeration.prefixes import Prefixes, Walk
from gpusel.least_squares.scoring import project_first
from gpusel.pieces import piece_length
from gpusel.rounding import EXACT_RSS, RANK_TOLERANCE
from gpusel.subsets.models import Models

FEW_CELLS = 1 << 15
"""Up to this many models times rows, the number of calls matters more than the arithmetic."""
# At their peak, the triangles and the sums hold some 30 numbers for each model. A GPU has room for
# 16 blocks, so there a model counts as this many cells.
_CELLS_OF_MODEL = 4


class Suffixes(ABC):
    """Every pairing of some prefixes with some suffixes. Model i has suffix i // prefixes."""

    rss: Array
    """(suffixes, prefixes); NaN where a term adds nothing or a rule is broken."""

    def __init__(self, walk: Walk, prefixes: Prefixes, lengths: np.ndarray) -> None:
        self.walk = walk
        self.prefixes = prefixes
        self.backend = walk.plan.backend
        self.lengths = lengths
        """How many columns each suffix holds."""
        self.terms = np.array(walk.plan.order[prefixes.level :], dtype=np.intp)
        """The term of each open column, which is one that the prefixes have not decided."""

    def contests(self) -> Array:
        """(suffixes, prefixes): each model's index in a flat table by problem and size."""
        return contests(self.walk, self.prefixes, self.lengths)

    def models(self, which: Array, rss: Array) -> tuple[np.ndarray, Models]:
        """The models with the flat indices `which`, whose RSS are `rss`, on the host.

        The problem of each model is returned first.
        """
        suffix, prefix = np.divmod(self.backend.to_host(which), len(self.prefixes.size))
        size = self.prefixes.size[prefix] + self.lengths[suffix]
        rss = self.backend.to_host(rss)
        rss = np.where(rss > EXACT_RSS, rss, 0.0)
        return self.prefixes.owner[prefix], Models(self.members(suffix, prefix), size, rss)

    def admitted(self, limits: Array) -> tuple[Array, Array, Array]:
        """The flat index, size and RSS of the valid models whose RSS is at most `limits[size]`.

        It serves a single problem, where a model's contest is just its size. An invalid model has
        an RSS of NaN, and so fails the test.
        """
        size = self.contests().ravel()
        rss = self.rss.ravel()
        (which,) = (rss <= limits[size]).nonzero()
        # If all pass, nothing needs to be copied.
        return (which, size, rss) if len(which) == len(rss) else (which, size[which], rss[which])

    def listed(self, limits: Array) -> tuple[np.ndarray, Models]:
        """The valid models whose RSS is at most `limits[size]`, after the problem of each."""
        which, _, rss = self.admitted(limits)
        return self.models(which, rss)

    @abstractmethod
    def members(self, suffix: np.ndarray, prefix: np.ndarray) -> np.ndarray:
        """(models, terms): the members of the models that pair these suffixes and prefixes."""

    @abstractmethod
    def totals(self, by_term: np.ndarray) -> np.ndarray:
        """For each suffix, the sum over its terms of `by_term`, such as their log prior odds."""

    @abstractmethod
    def weighted_sums(self, weights: Array) -> tuple[Array, Array]:
        """For each open column and prefix: the sums of weight, and of weight × coefficient.

        `weights` is (suffixes, prefixes). Both sums are over the models that hold the column.
        """


class SingleColumns(Suffixes):
    """Each prefix as it is, and with each single open column."""

    def __init__(self, walk: Walk, prefixes: Prefixes) -> None:
        """Fit them all. Suffix 0 is the empty one, and suffix j + 1 is open column j."""
        # The lengths are 0, 1, 1, ...: one suffix for each open column, and the empty one.
        lengths = np.minimum(np.arange(prefixes.columns.shape[1]), 1)
        super().__init__(walk, prefixes, lengths)
        xp = self.backend.xp
        # What each prefix leaves of the open columns and of the response, without the tracking
        # rows. Adding a column is then a simple regression through the origin.
        x = prefixes.columns[:, :-1, : walk.rows]
        y = prefixes.columns[:, -1:, : walk.rows]
        squares = (x * x).sum(axis=2)
        adds = squares > RANK_TOLERANCE**2
        slopes = (x @ y.swapaxes(1, 2))[:, :, 0] / xp.where(adds, squares, np.inf)
        residuals = y - slopes[:, :, None] * x
        rss_with_column = xp.where(adds, (residuals * residuals).sum(axis=2), np.nan)
        self.slopes = slopes.T
        self.rss = xp.concatenate([(y * y).sum(axis=2).T, rss_with_column.T])

        problem = walk.plan.problem
        has_rules = len(problem.lineage) or problem.terms.include or problem.vetoes
        if has_rules or problem.terms.constant is not None:
            self.rss = xp.where(xp.asarray(self._obey_rules()), self.rss, np.nan)

    def _obey_rules(self) -> np.ndarray:
        """(suffixes, prefixes): which models obey the hierarchy and pass the vetoes."""
        suffix, prefix = np.divmod(np.arange(self.rss.size), len(self.prefixes.size))
        members = self.members(suffix, prefix)
        obeys = self.walk.plan.problem.obeys_rules(members)
        grown = obeys & (suffix > 0)  # the prefixes themselves have passed
        obeys[grown] = self.walk.passes(members[grown], self.prefixes.owner[prefix[grown]])
        return obeys.reshape(self.rss.shape)

    def members(self, suffix: np.ndarray, prefix: np.ndarray) -> np.ndarray:
        """(models, terms): each prefix's terms, and its suffix's one term if it has any."""
        members = self.prefixes.members.take(prefix, axis=0)
        (grown,) = suffix.nonzero()
        # Suffix j + 1 holds the open column j.
        members[grown, self.terms[suffix[grown] - 1]] = True
        return members

    def totals(self, by_term: np.ndarray) -> np.ndarray:
        """For each suffix, the value of its one term; 0 for the empty suffix."""
        return np.append(0, by_term[self.terms])

    def weighted_sums(self, weights: Array) -> tuple[Array, Array]:
        """For each open column and prefix: the sums of weight, and of weight × coefficient.

        `weights` is (suffixes, prefixes). Only one suffix holds each column, so each sum has a
        single term. Row 0 is the empty suffix, which holds none.
        """
        return weights[1:], weights[1:] * self.slopes


class AllSuffixes(Suffixes):
    """Each prefix with each subset of the plan's suffix. Bit j of a suffix's index is column j."""

    def __init__(self, walk: Walk, prefixes: Prefixes, weighted: bool = False) -> None:
        """Fit them all, by deciding one open column after another in the prefixes' triangles.

        If they are to be `weighted`, `first_rows` keeps each step's row for back substitution.
        """
        plan = walk.plan
        super().__init__(walk, prefixes, _subset_lengths(plan.suffix))
        xp = self.backend.xp
        count = len(prefixes.size)
        self.first_rows: list[Array] = []
        # The shift gives the number of models. For few of them, the way with fewer calls is faster.
        if (count << plan.suffix) * walk.rows <= FEW_CELLS and not weighted:
            self.rss = _by_projection(xp, prefixes.columns, plan.dependent).reshape(-1, count)
            return
        block = triangles(walk, prefixes)
        while len(block) > 1:
            self.first_rows.append(block[0])
            block = _split(xp, block, plan.dependent)
        # Each triangle has shrunk to one number, which is the length of its model's residual.
        self.rss = (block * block).reshape(-1, count)

    def members(self, suffix: np.ndarray, prefix: np.ndarray) -> np.ndarray:
        """(models, terms): each prefix's terms, and those of its suffix's bits."""
        held = np.zeros((len(self.lengths), self.prefixes.members.shape[1]), dtype=bool)
        held[:, self.terms] = subsets(len(self.terms))
        return held.take(suffix, axis=0) | self.prefixes.members.take(prefix, axis=0)

    def totals(self, by_term: np.ndarray) -> np.ndarray:
        """For each suffix, the sum over its terms of `by_term`, such as their log prior odds."""
        return (subsets(len(self.terms)) * by_term[self.terms]).sum(axis=1)

    def weighted_sums(self, weights: Array) -> tuple[Array, Array]:
        """For each open column and prefix: the sums of weight, and of weight × coefficient.

        Back substitution is linear, so it is done on the sums. Each step undoes one `_split`, whose
        first half lacks a column and whose second half holds it.
        """
        xp = self.backend.xp
        total = weights.reshape(-1)
        held = xp.empty((0, len(total)))
        sums = held
        for row in reversed(self.first_rows):
            half = row.shape[1]
            holding = total[half:]
            # `row` has the column's pivot, its entries for the later columns, and then the
            # response's. So its coefficient is (response - Σ entry × later coefficient) / pivot. A
            # model without weight may have a zero pivot, which 1 replaces.
            pivot = xp.where(holding > 0, row[0], 1.0)
            later_columns = (row[1:-1] * sums[:, half:]).sum(axis=0)
            own = (holding * row[-1] - later_columns) / pivot
            # Put this column in front, and add the two halves together for the later ones.
            sums = xp.concatenate([own[None], sums[:, :half] + sums[:, half:]])
            held = xp.concatenate([holding[None], held[:, :half] + held[:, half:]])
            total = total[:half] + holding
        return held, sums

    def scatter(self, weights: Array, noise: Array, centre: Array) -> tuple[Array, Array]:
        """For each prefix, Σ weight E[u u'] and Σ noise, over its suffixes.

        u is 1, and then the open columns' coefficients less their `centre`, the last column first.
        `noise` is each model's weight times its σ². As in `weighted_sums`, each step undoes one
        `_split`, and so adds a row and a column to the matrix.
        """
        xp = self.backend.xp
        sums = weights.reshape(1, 1, -1)
        noise = noise.reshape(-1)
        for column, row in enumerate(reversed(self.first_rows), 1):
            half = row.shape[1]
            lacking = sums[:, :, :half]
            holding = sums[:, :, half:]

            # Where the column is held, its entry of u is steps'u, plus an error of σ / pivot.
            # Reversed, the row is in the order of u: the response's entry, those of the later
            # columns, and last the pivot. Entry [0, 0] of a model's sums is its weight.
            entries = row[::-1]
            inverse_pivot = 1 / xp.where(holding[0, 0] > 0, row[0], np.inf)
            constant = entries[0] - centre[1 : column + 1] @ entries[1:]
            steps = xp.concatenate([constant[None], -entries[1:-1]]) * inverse_pivot
            cross = (steps * holding).sum(axis=1)
            square = (steps * cross).sum(axis=0) + noise[half:] * inverse_pivot * inverse_pivot

            # Where it is lacking, that entry is -centre.
            sums = xp.empty((column + 1, column + 1, half))
            sums[:-1, :-1] = lacking + holding
            sums[-1, :-1] = sums[:-1, -1] = cross - centre[column] * lacking[0]
            sums[-1, -1] = square + centre[column] ** 2 * lacking[0, 0]
            noise = noise[:half] + noise[half:]
        return sums, noise


def complete(walk: Walk, prefixes: Prefixes, weighted: bool = False) -> Iterator[Suffixes]:
    """Fit all the models that extend these prefixes, and yield them in blocks of bounded size.

    `weighted` keeps what the blocks' `weighted_sums` and `scatter` need.
    """
    plan = walk.plan
    for block in walk.descend(prefixes):
        if plan.suffix:
            # The cells that one prefix needs, for its 2 ** suffix models.
            cells = (1 if plan.backend == NUMPY else _CELLS_OF_MODEL) << plan.suffix
            for part in block.chunks(piece_length(cells, plan.backend.block_cells())):
                yield AllSuffixes(walk, part, weighted)
        else:
            yield SingleColumns(walk, block)


def contests(walk: Walk, prefixes: Prefixes, lengths: np.ndarray) -> Array:
    """(lengths, prefixes): each model's index in a flat table by problem and size.

    The models are those of each prefix with a suffix of each of these `lengths`, in columns.
    """
    xp = walk.plan.backend.xp
    first = prefixes.owner * walk.plan.sizes + prefixes.size
    return xp.asarray(lengths)[:, None] + xp.asarray(first)


@cache
def subsets(count: int) -> np.ndarray:
    """(2 ** count, count), boolean: every subset of so many things. Row i has the bits of i."""
    bits = (np.arange(2**count)[:, None] >> np.arange(count)) & 1
    return bits == 1


@cache
def _subset_lengths(count: int) -> np.ndarray:
    """How many members each row of `subsets(count)` has."""
    return subsets(count).sum(axis=1)


def triangles(walk: Walk, prefixes: Prefixes) -> Array:
    """(rows, columns, prefixes): the R of a QR of each prefix's open columns and response.

    That small triangle is all that is needed to fit the prefix's suffixes.
    """
    xp = walk.plan.backend.xp
    columns = prefixes.columns[:, :, : walk.rows]
    count, width = columns.shape[:2]
    block = xp.zeros((width, width, count))
    for row in range(width):
        columns, products = project_first(xp, columns, walk.rows, NEGLIGIBLE)
        # A row of R is the first column's products over its length. A negligible column gives
        # zeros.
        length = xp.sqrt(products[:, 0])
        block[row, row:] = products.T / xp.where(length > NEGLIGIBLE, length, np.inf)
    return block


def _split(xp: ModuleType, block: Array, dependent: bool) -> Array:
    """Decide the first column: the triangles without it, and then those with it projected out.

    `block` is (rows, columns, models), and the result has one row and column less and twice the
    models. Including the column strips a row. Excluding it leaves a row too many, which Givens
    rotations sweep into the corner. Nothing below a diagonal is used.

    With `dependent`, a column may add no rank. A model that includes such a one gets an RSS of NaN.
    """
    width = len(block) - 1
    count = block.shape[2]
    both = xp.empty((width, width, 2 * count))
    without = both[:, :, :count]
    within = both[:, :, count:]
    within[...] = block[1:, 1:]
    if dependent:
        within[-1, -1] = xp.where(xp.abs(block[0, 0]) > RANK_TOLERANCE, block[-1, -1], np.nan)
    # `spare` is the row too many. Each rotation folds its first entry into the next row's diagonal.
    spare = block[0, 1:]
    for row in range(width - 1):
        below = block[row + 1, row + 1 :]
        a = spare[0]
        b = below[0]
        length = xp.sqrt(a * a + b * b)
        without[row, row] = length
        if dependent:  # two zeros need no rotation, so their cosine is made 1
            both_zero = length <= NEGLIGIBLE
            a = xp.where(both_zero, 1.0, a)
            length = xp.where(both_zero, 1.0, length)
        cos = a / length
        sin = b / length
        xp.add(cos * spare[1:], sin * below[1:], out=without[row, row + 1 :])
        spare = cos * below[1:] - sin * spare[1:]
    # What is left of the spare row is in the response's column, and joins the residual's length.
    xp.sqrt(spare[0] * spare[0] + block[-1, -1] * block[-1, -1], out=without[-1, -1])
    return both


def _by_projection(xp: ModuleType, columns: Array, dependent: bool) -> Array:
    """The RSS of every subset of the open columns, for (prefixes, columns, rows), by Gram-Schmidt.

    It takes far fewer calls than `_split`, and more arithmetic: the rows never shrink.

    With `dependent`, a column may add no rank. A model that includes such a one gets an RSS of NaN.
    """
    block = columns.transpose(1, 2, 0).copy()  # with the models last, the inner loops are long
    while len(block) > 1:
        first = block[0]
        later = block[1:]
        # The axes are c for columns, r for rows and m for models. Each step doubles the models:
        # first those without the first column, and then those with it projected out.
        products = xp.einsum("crm,rm->cm", block, first)
        square = products[0]
        if dependent:
            square = xp.where(square > RANK_TOLERANCE**2, square, np.nan)
        within = later - (products[1:] / square)[:, None] * first
        block = xp.concatenate([later, within], axis=2)
    return xp.einsum("crm,crm->m", block, block)
