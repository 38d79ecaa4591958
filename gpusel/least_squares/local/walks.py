"""The calls into the compiled local search, and its arrays."""

import numpy as np

from gpusel.kernels.local import layout
from gpusel.kernels.local.layout import RECORD, Regressors, Tableau, TabuWalk
from gpusel.kernels.local.walk import ADVANCE
from gpusel.least_squares.kernel_vetoes import for_kernel
from gpusel.least_squares.problem import LinearProblem

WORK_PER_SECOND = 3e9
"""Turns a time into a budget of multiplications. It need only be right to a factor of a few."""

_WIDEST_BLOCK = 32  # the effect of a term of more columns is estimated from pieces of this many

_OVERDUE = 1 << 60  # so many updates make the kernel build its tableau anew


class Walker:
    """One walk after another among models of up to `room` columns, in memory of room times p."""

    def __init__(self, problem: LinearProblem, room: int) -> None:
        """Allocate the kernel's arrays. `kernels.local.layout` says what each holds."""
        matrix = np.ascontiguousarray(problem.matrix)
        terms = np.arange(len(problem.terms) + 1)
        count = matrix.shape[1]
        width = int(np.clip(problem.widths.max(), 1, _WIDEST_BLOCK))
        squares = np.einsum("ij,ij->j", matrix, matrix)
        conflicts, bases, ledger = for_kernel(problem.vetoes, room)
        self.regressors = Regressors(
            matrix=matrix,
            scale=np.where(squares > 0, squares, 1.0) ** -0.5,
            starts=problem.starts.astype(np.int64),
            owner=np.repeat(terms[:-1], problem.widths),
            lineage=problem.lineage,
            pair_starts=problem.lineage[:, 0].searchsorted(terms),
            forced=problem.forced,
            constant=-1 if problem.terms.constant is None else problem.terms.constant,
            conflicts=conflicts,
            bases=bases,
        )
        # The cache is generous, with many rows for each column of a model, but about as large as
        # the data at most.
        cached = min(count, 16 * room + 64, len(matrix)) + 1  # rows of the Gram matrix
        self.tableau = Tableau(
            basis=np.zeros(room, dtype=np.int64),
            slot=np.zeros(count, dtype=np.int64),
            inverse=np.zeros((room, room)),
            coef=np.zeros((room, count)),
            cross=np.zeros(count),
            band=np.zeros((width, count)),
            row=np.zeros(count),
            pivots=np.zeros(room),
            cache=np.zeros((cached, count)),
            cached=np.full(cached, layout.NONE),
            counts=np.zeros(layout.COUNTS, dtype=np.int64),
        )
        self.walk = TabuWalk(
            members=np.zeros(len(problem.terms), dtype=bool),
            tabu=np.zeros(len(problem.terms), dtype=np.int64),
            by_size=np.zeros((layout.BY_SIZE, room + 1)),
            by_term=np.zeros((layout.BY_TERM, len(problem.terms))),
            may_swap_in=np.zeros(count),
            block=np.zeros((width + 1, width)),
            known=np.zeros(0),
            found=np.zeros((room + 1, len(problem.terms)), dtype=bool),
            best=np.zeros(1),
            control=np.ones(layout.CONTROL, dtype=np.int64),
            trial=np.zeros(len(problem.terms), dtype=bool),
            ledger=ledger,
        )
        self.records = np.zeros(room + 1)

    def start(
        self, members: np.ndarray, by_size: np.ndarray, known: np.ndarray, patience: int
    ) -> None:
        """Begin a walk at the model `members`, to end after `patience` steps without a gain.

        `by_size` has the slope and shift of what the walk minimises, and the RSS that a model must
        beat to be recorded. `known` has the RSS of the search's winners. See `layout.TabuWalk`.
        """
        self.walk = self.walk._replace(known=known)
        walk = self.walk
        # A new model that shares little with the last is built faster from nothing.
        shares_little = 2 * (members & walk.members).sum() <= walk.members.sum()
        # The response is the last column, so its product with the residual is the RSS.
        has_sound_rss = 0 < self.tableau.cross[-1] <= 1
        if shares_little or not has_sound_rss:
            # A huge count of updates makes the kernel rebuild its tableau.
            self.tableau.counts[layout.UPDATES] = _OVERDUE
        walk.members[:] = members
        walk.by_size[:] = by_size
        walk.tabu[:] = 0
        walk.best[0] = np.inf
        self.records = by_size[RECORD].copy()

        walk.control[layout.STEP] = 0
        walk.control[layout.LAST_GAIN] = 0
        walk.control[layout.PATIENCE] = patience
        # With few terms outside or inside the model, a long tabu would leave no moves.
        size = int(members.sum())
        # A term that left stays out for at least a fifth as many steps as terms are outside, from 1
        # to 7. One that entered stays in for a step or two, unless the model has under 4 terms.
        walk.control[layout.STAY_OUT] = min(max((len(members) - size) // 5, 1), 7)
        walk.control[layout.STAY_IN] = 1 if size >= 4 else 0

    def advance(self, seconds: float) -> bool:
        """Walk on for about this long. Returns whether the walk has further to go."""
        return ADVANCE(self.regressors, self.tableau, self.walk, seconds * WORK_PER_SECOND)

    def take_found(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The members, size and estimated RSS of each size's best model since the last call.

        A size is left out unless the walk has beaten its record in that time.
        """
        # The kernel lowers this row, by size, whenever it writes down a better model.
        rss = self.walk.by_size[RECORD]
        sizes = np.flatnonzero(rss < self.records)
        self.records = rss.copy()
        return self.walk.found[sizes], sizes, rss[sizes]
