"""The Scale: all that the search and its tables know about how a kind of model is judged."""

from abc import ABC, abstractmethod
from typing import ClassVar, TypeVar

import numpy as np

from gpusel.criteria import DEFAULT_CRITERION, Counts, Criterion, Numbers

ScaleT = TypeVar("ScaleT", bound="Scale")


class Scale(ABC):
    """Turns a model's loss and size into its criteria.

    The search works with shares, which are losses over `null_loss`. Tables have the losses
    themselves. The scale of a stack of problems has an array for each of its numbers.
    """

    loss_name: ClassVar[str]
    """The column of a table that holds the loss."""
    loss_words: ClassVar[str]
    """The loss as a sentence names it."""
    measures: ClassVar[dict[str, str]]
    """The statistics that choose no model, such as the loss, with their labels in a plot."""
    columns: ClassVar[tuple[str, ...]]
    """The statistics that every table has after the loss."""
    per_problem: ClassVar[tuple[str, ...]] = ("n", "p")
    """The numbers that are arrays in the scale of many problems."""
    has_criteria: ClassVar[bool] = True
    """Without them, only models of one size can be compared."""
    exact_share: ClassVar[float] = 0.0
    """A model with no larger a share fits exactly, and is reported with the share 0."""

    n: Numbers
    """The number of rows."""
    p: Numbers
    """The number of candidate columns."""
    intercept: bool

    @property
    @abstractmethod
    def null_loss(self) -> Numbers:
        """The loss of the model of no terms."""

    @abstractmethod
    def statistic(self, name: Criterion, loss: Numbers, size: Numbers) -> Numbers:
        """A criterion or one of the `measures`, for models with this loss and size."""

    @abstractmethod
    def line(self, criterion: Criterion, size: Numbers) -> tuple[Numbers, Numbers]:
        """(slope, shift), such that the key slope * share + shift orders models as the criterion.

        A smaller key is better. The slope is NaN where the criterion is undefined or infinite.
        This is all that the search knows of a criterion.
        """

    @abstractmethod
    def farther(self, criterion: Criterion, key: Numbers, distance: float) -> Numbers:
        """The key of a model whose criterion is larger by `distance`."""

    @abstractmethod
    def tie_width(self, share: Numbers) -> Numbers:
        """How far above `share` another may lie and still tie with it, as rounding could decide."""

    @property
    def other_parameters(self) -> int:
        """How many parameters a model estimates that are not coefficients."""
        return 0

    @property
    def counts(self) -> Counts:
        """The numbers, besides a model's size, on which a criterion's penalty depends."""
        return Counts(self.n, self.p, self.intercept, self.other_parameters)

    @property
    def fits_any_response(self) -> Numbers:
        """Whether the model of all the candidates would fit exactly, and so bounds no other."""
        return self.counts.wide

    @property
    def printed_columns(self) -> list[str]:
        """Those of the `columns` that a printout shows beside the chosen criterion."""
        return []

    @property
    def notes(self) -> list[str]:
        """What a printout should say about the loss or the criteria."""
        return []

    def df(self, size: Numbers) -> Numbers:
        """Residual degrees of freedom; NaN where there are none."""
        df = self.n - self.intercept - size
        return np.where(df > 0, df, np.nan)

    def needs_max_size(self, full_size: int) -> bool:
        """Whether a search of every size would be pointless, so that it needs a `max_size`.

        That is so if there are more columns than their rank `full_size`, and that rank uses up all
        the rows: very many large models then fit exactly.
        """
        return bool(self.p > full_size == self.n - self.intercept)

    def statistics(self, loss: Numbers, size: Numbers) -> dict[str, Numbers]:
        """Every statistic in `columns`, by name, for models with this loss and size."""
        return {name: self.statistic(name, loss, size) for name in self.columns}

    def for_weights(self, criterion: Criterion, share: Numbers, size: Numbers) -> Numbers:
        """A criterion up to a constant, from which models get their weights in an average.

        `share` is the loss over `null_loss`. It is raised to `exact_share`, so that exact fits get
        finite values, which differ by their sizes.
        """
        loss = np.maximum(share, self.exact_share) * self.null_loss
        return self.statistic(criterion, loss, size)

    def resolve(self, criterion: Criterion) -> Criterion:
        """The criterion that the default "auto" stands for. Any other is returned as it is.

        That is "ebicc" on wide data, and otherwise "bicc". It stays "auto" for a stack in which
        only some of the problems are wide.
        """
        if criterion != DEFAULT_CRITERION:
            return criterion
        wide = np.asarray(self.counts.wide)
        count = np.count_nonzero(wide)
        if not count:
            return "bicc"
        return "ebicc" if count == wide.size else DEFAULT_CRITERION

    @classmethod
    def name_of(cls, criterion: Criterion) -> str:
        """A criterion as a sentence names it."""
        if criterion == DEFAULT_CRITERION:
            return "bicc (ebicc where p >= n - 1)"
        if isinstance(criterion, str):
            return criterion
        return f"{cls.loss_words} + {criterion:g} q"

    def objection(self, criterion: Criterion) -> str:
        """Why no model of this problem can be judged by a criterion; "" if one can."""
        return ""
