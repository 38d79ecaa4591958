"""Cross-validation of the search itself: every fold chooses its own subsets."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from gpusel.api.arguments import read_search
from gpusel.batch.making import make_problems
from gpusel.batch.reducing import reduce_parts
from gpusel.batch.search import BatchOutcome, Request, search, warn_if_late
from gpusel.criteria import NAMES
from gpusel.docstrings import documented
from gpusel.errors import InputError, rows_not_saved, whole_number
from gpusel.inputs.batches import design_in_memory, number_folds
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.rows import Block
from gpusel.inputs.formula.powers import Ranges
from gpusel.keywords import ToleranceKeywords, for_design, with_defaults
from gpusel.least_squares.engine import LinearEngine
from gpusel.least_squares.problem import make_problem
from gpusel.least_squares.stack.problems import map_scale
from gpusel.reduction import factors
from gpusel.reduction.blocks import reduce_block
from gpusel.reduction.factor import Factor
from gpusel.reduction.lost_terms import Scrambled
from gpusel.reduction.reduce import reduce_design, refuse_lost_terms
from gpusel.resampling.held_out import held_out_errors
from gpusel.results.linear.fit import Fit
from gpusel.results.linear_subsets.selection import LinearSelection
from gpusel.results.tables import term_names
from gpusel.results.text.printing import Pointer, Printable, TextTable, counted, rows_used, table_of
from gpusel.results.text.wording import guarantee
from gpusel.rounding import tie_width
from gpusel.shrinkage.folds import deal
from gpusel.subsets import ranking
from gpusel.subsets.models import Status
from gpusel.subsets.solve import check_goal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_CELLS = 1 << 27
"""How many numbers the Factors of all the folds may hold."""
# Up to so many cells in all the training sets, reducing each costs less than merging the folds.
_FEW_CELLS = 1 << 14


@documented
@dataclass(frozen=True, repr=False, eq=False)
class CrossValidation(Printable):
    """The prediction error of the search, by size. Frames are new at each call."""

    selection: LinearSelection
    """The search of all the rows."""
    sizes: np.ndarray
    squares: np.ndarray
    """(folds, sizes): the weighted sum of squared errors on the rows held out."""
    weights: np.ndarray
    """(folds,): the weight of those rows."""
    names: pd.Index
    """The folds' labels."""
    fold_of: np.ndarray
    """The fold of each row used."""
    n_unseen: int
    """How many held-out rows had a level that their training rows lacked."""
    status: Status
    """Only "optimal" says that every fold's models are proved to be its best."""
    n_proved: int = 0
    """How many folds were searched to the end. The others predict with the best models found."""
    by_criterion: dict[str, list[float]] | None = None
    """The rows of `criteria`."""

    @property
    def ran_on(self) -> str:
        """Where the search ran: "cpu", or "cpu and gpu"."""
        return self.selection.ran_on

    @property
    def table(self) -> pd.DataFrame:
        """Each `size`, its mean squared error `mse`, and the standard error `se` of that."""
        mse, se = self._curve
        return pd.DataFrame({"size": self.sizes, "mse": mse, "se": se})

    @property
    def criteria(self) -> pd.DataFrame:
        """The `mse` and `se` of letting each criterion choose in every fold, and its `mean_size`.

        They are NaN for a criterion that chooses nothing in some fold.
        """
        if self.by_criterion is None:
            raise InputError("This result was made before criteria existed. Cross-validate again.")
        table = pd.DataFrame(self.by_criterion, ["mse", "se", "mean_size"])
        return table.T.rename_axis("criterion")

    @property
    def size_min(self) -> int:
        """The size with the least error."""
        return self._first_below(self._curve[0].min())

    @property
    def size_1se(self) -> int:
        """The smallest size whose error is within one standard error of the least."""
        best, (mse, se) = np.searchsorted(self.sizes, self.size_min), self._curve
        return self._first_below(mse[best] + se[best])

    @property
    def errors(self) -> pd.DataFrame:
        """The mean squared error in each fold, with a column for each size."""
        if len(self.weights) != len(self.names):
            raise rows_not_saved("the errors of folds this small")
        sizes = pd.Index(self.sizes, name="size")
        return pd.DataFrame(self.squares / self.weights[:, None], self.names, sizes)

    @property
    def folds(self) -> pd.Series:
        """The fold of each row that was used. A row of weight 0 has none."""
        rows = self.selection.design.rows.labels()[self.fold_of >= 0]
        return pd.Series(self.names[self.fold_of[self.fold_of >= 0]], rows, name="fold")

    @property
    def n(self) -> int:
        return self.selection.n

    @property
    def n_dropped(self) -> int:
        return self.selection.n_dropped

    def model(self, size: int | None = None) -> Fit:
        """The best model on all the rows of at most this size.

        Parameters
        ----------
        size
            By default `size_1se`.

        >>> chosen = gpusel.cross_validate("mpg ~ .", cars).model()
        """
        size = self.size_1se if size is None else whole_number("size", size, int(self.sizes[0]))
        largest = int(self.selection.outcome.models.size.max())
        return self.selection.at(int(self._rows_at_most(np.array([min(size, largest)]))[0]))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the error against size, with both choices marked.

        >>> ax = gpusel.cross_validate("mpg ~ .", cars).plot()
        """
        from gpusel.resampling.plots import plot_errors

        response = self.selection.design.responses[0]
        return plot_errors(self.table, self.size_min, self.size_1se, response, ax)

    @property
    def _curve(self) -> tuple[np.ndarray, np.ndarray]:
        return _mse_and_se(self.squares, self.weights)

    def _first_below(self, level: float) -> int:
        """Errors that differ only by rounding tie."""
        variance = self.selection.problem.scale.tss / self.weights.sum()
        reach = level + variance * tie_width(level / variance)
        return int(self.sizes[np.argmax(self._curve[0] <= reach)])

    def _rows_at_most(self, sizes: np.ndarray) -> np.ndarray:
        models = self.selection.outcome.models
        return _best_at_most(np.zeros_like(models.size), models.size, models.loss, sizes)[0]

    def _parts(self) -> Iterator[str | TextTable]:
        design, models = self.selection.design, self.selection.outcome.models
        yield (
            f"Cross-validation of best subsets for {design.responses[0]}: "
            f"{counted(len(self.names), 'fold')}, {rows_used(self.n, self.n_dropped)}"
        )
        choices = {"min": self.size_min, "1 se": self.size_1se}
        marks = [", ".join(n for n, at in choices.items() if at == size) for size in self.sizes]
        terms = term_names(design.terms, models.members[self._rows_at_most(self.sizes)])
        yield table_of({**dict(self.table.items()), "choice": marks, "terms on all rows": terms}, 5)
        yield Pointer(
            f"The error is least at size {self.size_min}. The smallest size within one standard "
            f"error of that is {self.size_1se}, which model() fits."
        )
        if self.n_unseen:
            yield (
                f"{counted(self.n_unseen, 'held-out row')} had a level that the training rows "
                "lacked, and got the training average's effect."
            )
        if self.status != "optimal":
            yield unproved(self.status, self.n_proved, len(self.names), "fold", "errors")
            if self.selection.status != "optimal":
                proof = guarantee(self.selection.status, self.selection.goal.tolerance)
                yield f"The models on all rows are {proof}."
        yield from self.data_notes


@documented
def cross_validate(
    X: Any,
    y: Any = None,
    *,
    folds: Any = 10,
    seed: int | None = 0,
    **keywords: Unpack[ToleranceKeywords],
) -> CrossValidation:
    """The prediction error of best-subset selection at each size.

    The whole search is repeated without each fold, and the best model of at most each size
    predicts that fold.

    Parameters
    ----------
    folds
        How many folds to deal the rows into; or a label for each row, or a column's name, to keep
        rows together that belong together.
    seed
        Decides the deal. With None it differs each time.
    time_limit
        Seconds for all the searches together. Every fold gets its models, proved or not.

    Returns
    -------
    CrossValidation
        Its `table` has the error of each size, and `model()` gives the Fit of the size it advises.

    >>> checked = gpusel.cross_validate("mpg ~ .", cars, folds=4, max_size=3)
    """
    given = with_defaults(cross_validate, keywords)
    goal, effort, *_ = read_search(given)
    count = whole_number("folds", folds, 2) if isinstance(folds, Real | None) else 0
    design, labels = design_in_memory(
        X, y, "folds", None if count else folds, shift=True, **for_design(given)
    )
    with design.naming_gaps():
        factor = reduce_design(design)
        problem = make_problem(factor, design.terms)
        check_goal(LinearEngine(problem), goal)
        groups, names, row_weights = _assign(design, labels, count, checked_seed(seed))
    if len(names) * factor.root.size > MOST_CELLS:
        raise InputError(
            f"{len(names):,} folds of {factor.p:,} columns would take too much memory. Use at "
            f"most folds={max(MOST_CELLS // factor.root.size, 2)}."
        )

    problems = make_problems(design, groups, len(names))
    parts = problems.parts()
    order = np.concatenate([part.groups for part in parts])

    def without_each(stacks: Sequence[Factor]) -> Factor:
        return factors.complements(factors.take(factors.join(stacks), np.argsort(order)))

    def over_training_rows(function: Callable[..., Any], _: Any) -> Any:
        by_part = [function(problems.block(part)) for part in parts]
        fine, coarse, ranges = zip(*by_part, strict=True)
        low, high = map(np.concatenate, zip(*ranges, strict=True))
        whole = Ranges(*np.broadcast_arrays(np.fmin.reduce(low), np.fmax.reduce(high), low)[:2])
        return Scrambled(without_each(fine), without_each(coarse), whole)

    fold_of = groups[design.rows.positions()]  # type: ignore[attr-defined]
    if len(names) * len(fold_of) * (factor.p + 1) <= _FEW_CELLS:
        training = _reweighted(design, row_weights * (fold_of != np.arange(len(names))[:, None]))
    else:
        training = without_each(reduce_parts(problems, parts, effort.threads))
    refuse_lost_terms(design, training, over_training_rows, "Without one of the folds: ")
    stack = factors.join([training, factors.take(factor, None)])
    found = search([stack], Request(design.terms, goal), effort)
    with design.naming_gaps():
        _insist(found, names)
    warn_if_late(found.status, effort, stacklevel=2)
    selection = LinearSelection(design, factor, problem, goal, found.outcome.outcome(len(names)))

    models, sizes = found.outcome.models, selection.outcome.models.size.astype(np.int64)
    winners = _best_at_most(found.outcome.owner, models.size, models.loss, sizes)[:-1]
    everywhere = (winners >= 0).all(axis=0)
    if not everywhere.any():
        raise InputError("No allowed size has a model in every fold. Lower min_size.")
    winners, chosen = winners[:, everywhere], _chosen_by_criteria(found)[:-1]
    # A criterion's choice is nearly always among these models, and is otherwise added to them.
    lacking = ~(chosen[..., None] == winners[:, None]).any(axis=2) & (chosen >= 0)
    winners = np.hstack(
        [winners, np.where(chosen < 0, winners[:, :1], chosen)[:, lacking.any(axis=0)]]
    )
    squares, n_unseen = np.zeros(winners.shape), 0
    for part in parts:
        members = models.members[winners[part.groups]]
        fitted = factors.take(training, part.groups).to_host()
        squares[part.groups], unseen = held_out_errors(
            fitted, design.terms, members, problems.block(part), design.backend
        )
        n_unseen += unseen
    weights = np.bincount(fold_of + 1, row_weights)[1:]
    own = np.take_along_axis(squares, (chosen[..., None] == winners[:, None]).argmax(axis=2), 1)
    by_criterion = np.array([*_mse_and_se(own, weights), models.size[chosen].mean(axis=0)])
    by_criterion[:, (chosen < 0).any(axis=0)] = np.nan
    return CrossValidation(
        selection,
        sizes[everywhere],
        squares[:, : everywhere.sum()],
        weights,
        names,
        fold_of,
        n_unseen,
        found.status,
        int(found.proved[:-1].sum()),
        dict(zip(NAMES, by_criterion.T.tolist(), strict=True)),
    )


def _reweighted(design: Design, weights: np.ndarray) -> Factor:
    """A stack with the Factor of the design's rows under each set of weights."""
    block, backend = design.rows.gather(), design.backend  # type: ignore[attr-defined]
    x, y = (backend.xp.broadcast_to(a, (len(weights), *a.shape)) for a in (block.x, block.target))
    return reduce_block(Block(x, y, backend.asarray(weights)), design.intercept, backend)


def _chosen_by_criteria(found: BatchOutcome) -> np.ndarray:
    """(problems, criteria): each criterion's winner among the models, or -1."""
    models, owner = found.outcome.models, found.outcome.owner
    sample = map_scale(lambda values: values[owner], found.scale)
    each = (ranking.keys_of(models, name, sample) for name in NAMES)
    keys = ranking.Keys(*map(np.concatenate, zip(*each, strict=True)))
    criterion, row = np.divmod(np.arange(len(keys.value)), len(owner))
    contest = owner[row] * len(NAMES) + criterion  # all are decided in one call
    first = ranking.rank_models(models.take(row), keys, contest, 1)[0]
    chosen = np.full((len(found.reasons), len(NAMES)), -1)
    chosen.flat[contest[first]] = row[first]
    return chosen


def _mse_and_se(squares: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each fold counts by its weight. The errors are scaled, since squares may overflow."""
    mse, shares = squares.sum(axis=0) / weights.sum(), weights / weights.sum()
    scale = np.where(mse > 0, mse, 1.0)
    spread = (squares / weights[:, None] - mse) / scale
    return mse, scale * np.sqrt(shares @ spread**2 / (len(shares) - 1))


def unproved(status: Status, proved: int, count: int, noun: str, figures: str) -> str:
    """What a result says if some of its searches are not proved."""
    if status == "tolerance":
        return "The models are proved only to within the tolerance."
    cause = "The Dask scheduler was lost" if status == "disconnected" else "The time limit passed"
    text = f"{cause}, with {proved:,} of {counted(count, noun)} proved."
    if proved == count:
        return text
    return f"{text} The others use the best models found, so more time may change the {figures}."


def checked_seed(seed: Any) -> int:
    """A seed for None too, so that a result can repeat its draws."""
    if seed is None:
        return int(np.random.default_rng().integers(1 << 62))
    return whole_number("seed", seed, 0)


def _assign(
    design: Design, labels: pd.Index | None, count: int, seed: int
) -> tuple[np.ndarray, pd.Index, np.ndarray]:
    """The fold of each of the caller's rows, or -1 if the row does not count; the folds' labels;
    and the weight of each complete row."""
    rows: Any = design.rows
    used = rows.positions()
    groups = np.full(len(used) + design.n_dropped, -1)
    parts, weights = rows.map_reduce(lambda b: [b.weights], list.__add__), np.ones(len(used))
    if parts[0] is not None:
        weights = design.backend.to_host(design.backend.xp.concatenate(parts))
        used = used[weights > 0]
    if labels is None:
        if count > len(used):
            raise InputError(
                f"folds={count} is more than the {len(used)} rows. folds={len(used)} leaves out "
                "one row at a time."
            )
        groups[used] = deal(len(used), count, seed)
        return groups, pd.RangeIndex(count, name="fold"), weights
    groups[used], names = number_folds(labels, used)
    return groups, names.rename("fold") if names.names == [None] else names, weights


def _insist(found: BatchOutcome, names: pd.Index) -> None:
    """The error is a mean over all the folds, so none may fail. The whole data comes last."""
    if found.status == "interrupted":
        raise KeyboardInterrupt
    if found.reasons[-1]:
        raise InputError(found.reasons[-1])
    for fold in np.flatnonzero(found.reasons != ""):
        name = str(names[fold])
        raise InputError(f"The rows without fold {name!r} have no fit. {found.reasons[fold]}")


def _best_at_most(
    owner: np.ndarray, size: np.ndarray, rss: np.ndarray, limits: np.ndarray
) -> np.ndarray:
    """(problems, limits): the best model of at most each size, or -1. The smaller wins a tie."""
    shape = (owner[-1] + 1, max(size.max(), limits.max()) + 1)
    best, least = np.full(shape, -1), np.full(shape, np.inf)
    best[owner, size], least[owner, size] = np.arange(len(size)), rss
    if (least[:, 1:] + tie_width(least[:, 1:]) < least[:, :-1]).all():  # each size gains, as usual
        return best[:, limits]
    for s in range(1, shape[1]):
        smaller = least[:, s - 1] <= least[:, s] + tie_width(least[:, s])
        best[smaller, s], least[smaller, s] = best[smaller, s - 1], least[smaller, s - 1]
    return best[:, limits]
