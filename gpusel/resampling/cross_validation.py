"""The CrossValidation: how well the search's models predicted the rows that they had not seen."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from gpusel.docstrings import documented
from gpusel.errors import InputError, listed, rows_not_saved, whole_number
from gpusel.resampling.splits import NO_FOLD
from gpusel.resampling.winners import best_at_most
from gpusel.results.linear.fit import Fit
from gpusel.results.subsets.selection import Selection
from gpusel.results.tables import term_names
from gpusel.results.text.parts import Pointer, TextTable
from gpusel.results.text.printing import Printable, counted, joined, rows_used, table_of
from gpusel.results.text.wording import guarantee, unproved
from gpusel.rounding import tie_width
from gpusel.subsets.models import Status

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class HeldOut(NamedTuple):
    """An entry for each time that a fold held out a row, in no particular order."""

    rows: np.ndarray
    """The row's position among the complete rows."""
    folds: np.ndarray
    observed: np.ndarray
    predicted: np.ndarray
    """(entries, sizes), with any offset."""

    @staticmethod
    def empty(entries: int, sizes: int) -> "HeldOut":
        """Room for so many entries, with a prediction for each size, which the caller fills in."""
        rows = np.empty(entries, dtype=np.intp)
        return HeldOut(rows, np.empty_like(rows), np.empty(entries), np.empty((entries, sizes)))

    def order(self) -> np.ndarray:
        """The positions that sort the entries by row, and then by fold."""
        return np.lexsort((self.folds, self.rows))


@documented
@dataclass(frozen=True, repr=False, eq=False)
class CrossValidation(Printable):
    """The prediction error of the search, by size. Frames are new at each call."""

    _error_name: ClassVar[str] = "mse"
    _error_label: ClassVar[str] = "MSE"

    selection: Selection[Any, Any]
    """The search of all the rows."""
    sizes: np.ndarray
    squares: np.ndarray
    """(folds, sizes): the weighted sum of squared errors on the rows held out."""
    weights: np.ndarray
    """(folds,): the weight of those rows."""
    names: pd.Index
    """The folds' labels."""
    fold_of: np.ndarray
    """The last fold that holds out each complete row, or -1."""
    n_unseen: int
    """How many held-out rows had a level that their training rows lacked."""
    status: Status
    """Only "optimal" says that every fold's models are proved to be its best."""
    n_proved: int = 0
    """How many folds were searched to the end. The others predict with the best models found."""
    by_criterion: dict[str, list[float]] | None = None
    """The rows of `criteria`."""
    held_out: HeldOut | None = None
    """None if the rows were not saved."""
    constant_in: dict[str, int] | None = None
    """For each column that some folds could not use, in how many its training rows were equal."""

    @property
    def ran_on(self) -> str:
        """Where the search ran: "cpu", or "cpu and gpu"."""
        return self.selection.ran_on

    @property
    def table(self) -> pd.DataFrame:
        """Each `size`, its mean squared error `mse`, and the standard error `se` of that."""
        mse, se = self._curve
        return pd.DataFrame({"size": self.sizes, self._error_name: mse, "se": se})

    @property
    def criteria(self) -> pd.DataFrame:
        """The `mse` and `se` of letting each criterion choose in every fold, and its `mean_size`.

        They are NaN for a criterion that chooses nothing in some fold.
        """
        if self.by_criterion is None:
            raise InputError("This result was made before criteria existed. Cross-validate again.")
        table = pd.DataFrame(self.by_criterion, self._criteria_columns)
        return table.T.rename_axis("criterion")

    @property
    def size_min(self) -> int:
        """The size with the least error."""
        # `_curve` has the errors first, and then their standard errors.
        return self._first_below(self._curve[0].min())

    @property
    def size_1se(self) -> int:
        """The smallest size whose error is within one standard error of the least."""
        mse, se = self._curve
        best = np.searchsorted(self.sizes, self.size_min)
        return self._first_below(mse[best] + se[best])

    @property
    def errors(self) -> pd.DataFrame:
        """The mean squared error in each fold, with a column for each size."""
        # A result that was saved without its rows pools folds that are too small to show.
        if len(self.weights) != len(self.names):
            raise rows_not_saved("the errors of folds this small")
        sizes = pd.Index(self.sizes, name="size")
        return pd.DataFrame(self.squares / self.weights[:, None], self.names, sizes)

    @property
    def folds(self) -> pd.Series:
        """The fold of each row of `predictions`."""
        if self.held_out is not None:
            folds = self.held_out.folds[self.held_out.order()]
            # Index 1 has the labels of the rows.
            return pd.Series(self.names[folds], self._held_out_rows()[1], name="fold")
        # A result that was stored without its predictions knows only each row's last fold.
        has_fold = self.fold_of != NO_FOLD
        labels = self.selection.design.rows.labels()[has_fold]
        return pd.Series(self.names[self.fold_of[has_fold]], labels, name="fold")

    @property
    def predictions(self) -> pd.DataFrame:
        """Each held-out row's predictions, by the models that had not seen it, for each size.

        A row comes once for each fold that holds it out, so it may be absent or repeated.
        """
        order, labels = self._held_out_rows()
        sizes = pd.Index(self.sizes, name="size")
        return pd.DataFrame(self._kept().predicted[order], labels, sizes, copy=False)

    @property
    def observed(self) -> pd.Series:
        """The response in each row of `predictions`."""
        order, labels = self._held_out_rows()
        return pd.Series(self._kept().observed[order], labels, name="observed")

    @property
    def repeats_rows(self) -> bool:
        """Whether some row is known to be held out by several folds."""
        if self.held_out is None:
            return False
        # There are then more entries than rows that have a fold.
        return len(self.held_out.rows) > int(np.count_nonzero(self.fold_of != NO_FOLD))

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
        largest = int(self.selection.outcome.models.size.max())
        limit = min(self._checked_size(size), largest)
        # `_rows_at_most` takes many sizes, and is asked here for one.
        return self.selection.at(int(self._rows_at_most(np.array([limit]))[0]))

    def plot(
        self, kind: str = "error", ax: "Axes | None" = None, *, size: int | None = None
    ) -> "Axes":
        """Draw the error against size, or the response against its held-out predictions.

        Parameters
        ----------
        kind
            "error", or "observed" for the predictions.
        size
            That of the models in "observed"; by default `size_1se`.

        >>> ax = gpusel.cross_validate("mpg ~ .", cars).plot("observed")
        """
        from gpusel.resampling.plots import plot_errors
        from gpusel.results.plots.fit import plot_held_out
        from gpusel.results.plots.plotting import plain

        response = self.selection.design.responses[0]
        if kind == "observed":
            # The last of `sizes` that is not above the one asked for.
            column = np.searchsorted(self.sizes, self._checked_size(size), side="right") - 1
            order, labels = self._held_out_rows()
            predicted = pd.Series(self._kept().predicted[order, column], labels)
            return plot_held_out(ax, predicted, self.observed, response, int(self.sizes[column]))
        if kind != "error":
            raise InputError(f"Unknown plot {kind!r}. Use one of {listed(('error', 'observed'))}.")
        if size is not None:
            raise InputError("size belongs to the plot 'observed'.")
        label = f"Cross-validated {self._error_label} of {plain(response)}"
        return plot_errors(self.sizes, *self._curve, self.size_min, self.size_1se, label, ax)

    @property
    def _criteria_columns(self) -> list[str]:
        return [self._error_name, "se", "mean_size"]

    def _printed_table(self) -> pd.DataFrame:
        return self.table

    def _own_notes(self) -> Iterator[str]:
        """The remarks that belong to this kind of model."""
        yield from ()

    def _checked_size(self, size: int | None) -> int:
        """The size that a caller asked for, or `size_1se`. One below all `sizes` is refused."""
        return self.size_1se if size is None else whole_number("size", size, int(self.sizes[0]))

    def _kept(self) -> HeldOut:
        """The held-out predictions, or an error that says why this result lacks them."""
        if self.held_out is not None:
            return self.held_out
        if not len(self.fold_of):
            raise rows_not_saved("the held-out predictions")
        raise InputError("This result was made before predictions were kept. Cross-validate again.")

    def _held_out_rows(self) -> tuple[np.ndarray, pd.Index]:
        """The order of `held_out` in the frames, and the labels of their rows."""
        held_out = self._kept()
        order = held_out.order()
        return order, self.selection.design.rows.labels()[held_out.rows[order]]

    @property
    def _curve(self) -> tuple[np.ndarray, np.ndarray]:
        """Each size's mean held-out error, and the standard error of that."""
        return mse_and_se(self.squares, self.weights)

    def _first_below(self, level: float) -> int:
        """The smallest size whose error is at most `level`, or above it only by rounding."""
        # The width of a tie is defined for shares of the null model's loss, so the level is made
        # one.
        variance = self.selection.problem.scale.null_loss / self.weights.sum()
        reach = level + variance * tie_width(level / variance)
        # `_curve[0]` has the errors, and argmax finds the first that passes.
        return int(self.sizes[np.argmax(self._curve[0] <= reach)])

    def _rows_at_most(self, sizes: np.ndarray) -> np.ndarray:
        """For each size, the selection's row that has the best model of at most that size."""
        models = self.selection.outcome.models
        # All the models belong to one problem, whose number is 0.
        return best_at_most(np.zeros_like(models.size), models, sizes)[0]

    def _parts(self) -> Iterator[str | TextTable]:
        design = self.selection.design
        yield (
            f"Cross-validation of best subsets for {design.responses[0]}: "
            f"{counted(len(self.names), 'fold')}, {rows_used(self.n, self.n_dropped)}"
        )
        choices = {"min": self.size_min, "1 se": self.size_1se}
        marks = [
            ", ".join(name for name, chosen in choices.items() if chosen == size)
            for size in self.sizes
        ]
        members = self.selection.outcome.models.members[self._rows_at_most(self.sizes)]
        terms = term_names(design.terms, members)
        columns = dict(self._printed_table().items())
        # The numbers get 5 digits.
        yield table_of({**columns, "choice": marks, "terms on all rows": terms}, 5)
        yield Pointer(
            f"The error is least at size {self.size_min}. The smallest size within one standard "
            f"error of that is {self.size_1se}, which is the one advised. For the error of "
            "choosing by a criterion, ask for `criteria`."
        )
        yield from self._own_notes()
        n_held_out = np.count_nonzero(self.fold_of >= 0)
        if 0 < n_held_out < self.n:
            yield f"Only {n_held_out:,} of the rows were held out. The others were only trained on."
        if self.repeats_rows:
            yield "Some rows are held out more than once, so the standard errors are too small."
        if self.n_unseen:
            yield (
                f"{counted(self.n_unseen, 'held-out row')} had a level that the training rows "
                "lacked, or differed in a column that was constant there, and got the training "
                "average's effect."
            )
        if self.constant_in:
            names = sorted(self.constant_in, key=self.constant_in.__getitem__, reverse=True)
            counts = [f"{name!r} in {counted(self.constant_in[name], 'fold')}" for name in names]
            yield (
                "A fold's error says nothing about a column that is constant in its training "
                f"rows: {joined(counts)}."
            )
        if self.status != "optimal":
            yield unproved(self.status, self.n_proved, len(self.names), "fold", "errors")
            if self.selection.status != "optimal":
                proof = guarantee(self.selection.status, self.selection.goal.tolerance)
                yield f"The models on all rows are {proof}."
        yield from self.data_notes


def count_constant(
    selection: Selection[Any, Any], was_constant: np.ndarray
) -> dict[str, int] | None:
    """`CrossValidation.constant_in`, from the boolean (folds, columns) array `was_constant`."""
    # A column that is constant in all the rows is aliased, which the search reports.
    factor = selection.factor
    varies = factor.backend.to_host(factor.x_length) > 0
    counts = np.where(varies, was_constant.sum(axis=0), 0)
    names = selection.design.terms.column_names
    return {names[column]: int(counts[column]) for column in np.flatnonzero(counts)} or None


def mse_and_se(squares: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each model's mean held-out error, and its standard error from the spread over the folds.

    `squares` is (folds, models), with the weighted sums of squared errors. `weights` has each
    fold's held-out weight, by which it counts.
    """
    mse = squares.sum(axis=0) / weights.sum()
    shares = weights / weights.sum()
    unit = np.where(mse > 0, mse, 1.0)  # in which no square overflows
    with np.errstate(invalid="ignore"):  # an infinite deviance has no standard error
        deviations = (squares / weights[:, None] - mse) / unit
    # The folds' weighted variance, over one less than their number, is the variance of their mean.
    return mse, unit * np.sqrt(shares @ deviations**2 / (len(shares) - 1))
