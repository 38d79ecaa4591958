"""The ChosenModel: one row of a Selection as a fitted model, whatever its kind."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from gpusel.criteria import Criterion
from gpusel.results.base.model import FittedData, FittedModel
from gpusel.results.subsets.selection import Selection
from gpusel.results.text import wording
from gpusel.results.text.printing import TextTable, counted, frame_table, percent, rows_used
from gpusel.subsets.models import Status


def statistic_property(name: str, doc: str) -> Any:
    """An attribute of a model that is its value of a statistic in the selection's table."""
    return property(lambda model: model._statistic(name), doc=doc)


@dataclass(frozen=True, repr=False, eq=False)
class ChosenModel(FittedModel):
    """It knows its terms and its place in the search. Its kind adds `coef` and predictions."""

    selection: Selection[Any, Any]
    row: int
    """Its position in the selection's table."""
    criterion: Criterion | None = None
    """What chose it, unless it was asked for by size."""

    aic = statistic_property("aic", "AIC, as R has it.")
    aicc = statistic_property("aicc", "AIC with the correction for small samples.")
    bic = statistic_property("bic", "BIC, as R has it.")
    bicc = statistic_property("bicc", "BIC with the correction for small samples.")
    ebic = statistic_property("ebic", "The extended BIC.")
    ebicc = statistic_property("ebicc", "The extended BIC with the correction for small samples.")

    @property
    def terms(self) -> tuple[str, ...]:
        return self.selection.design.terms.names(self._members)

    @property
    def formula(self) -> str:
        """A formula in R's spelling that fits this model again."""
        return self.selection.design.coding.formula(self._members)

    @property
    def size(self) -> int:
        """The number of coefficients that are estimated, without the intercept."""
        return int(self.selection.outcome.models.size[self.row])

    @property
    def q(self) -> int:
        """The number of coefficients that are estimated, with the intercept."""
        return self.size + self.selection.design.intercept

    @property
    def n(self) -> int:
        """The number of rows used, without those of weight 0."""
        return self.selection.n

    @property
    def df_residual(self) -> int:
        return self.n - self.q

    @property
    def status(self) -> Status | Literal["given"]:
        """That of its search, or "given" for a model of `gpusel.fit`."""
        return "given" if self.selection.is_given else self.selection.status

    @property
    def at_max_size(self) -> bool:
        """Whether the search's `max_size` kept out every larger model."""
        return self.selection.is_at_max_size(self.size)

    @property
    def notes(self) -> list[str]:
        """What the printout remarks on."""
        rows = rows_used(self.n, self.n_dropped)
        notes = [f"Size {self.size}; {rows}; {self._how_well()}."]
        if not self.selection.is_given:
            notes.append(self._how_chosen())
        if self.criterion is not None and self.at_max_size:
            notes.append(wording.size_limit_note(self.size))
        return [*notes, *self._own_notes(), *self.selection.problem.scale.notes, *self.data_notes]

    @property
    def _data(self) -> FittedData:
        return FittedData(self.selection.design, self.selection.factor)

    @cached_property
    def _members(self) -> list[int]:
        """The terms, in the coefficients' order."""
        return np.flatnonzero(self.selection.outcome.models.members[self.row]).tolist()

    @property
    def _is_proved_winner(self) -> bool:
        """Whether a proved search put this model first, by a criterion or within its size."""
        is_first = self.selection.outcome.rank[self.row] == 1
        won = self.criterion is not None or is_first
        return bool(won) and self.status == "optimal"

    @property
    def _likelihood_name(self) -> str:
        """The name of this model's likelihood. A comparison ranks only models that agree in it."""
        return f"the loss {self.selection.problem.scale.loss_words}"

    def _measures(self) -> dict[str, float]:
        """What a comparison shows of the number of rows and of how well the model fits."""
        measures = self.selection.problem.scale.measures
        return {"n": self.n} | {name: self._statistic(name) for name in measures}

    def _remarks_beside_others(self) -> list[str]:
        """What a comparison must say of this model, such as that a search chose its terms."""
        searched = [] if self.selection.is_given else [wording.CHOSEN_BY_SEARCH]
        of_scale = self.selection.problem.scale.notes
        return [*super()._remarks_beside_others(), *searched, *self._own_notes(), *of_scale]

    def _statistic(self, name: Criterion) -> float:
        """This model's value of a criterion, or of another statistic of the selection's table."""
        return float(self.selection.statistic(name, self.row))

    def _own_notes(self) -> list[str]:
        """The remarks that belong to this kind of model."""
        return []

    def _how_well(self) -> str:
        """The part of the printout that gives the loss, and any criterion that chose the model."""
        scale = self.selection.problem.scale
        loss = self._statistic(scale.loss_name)
        text = f"{scale.loss_words} {loss:.6g}"
        if scale.has_criteria:
            text += f" on {self.df_residual:,} degrees of freedom"
        if self.criterion is not None:
            text += f"; {scale.name_of(self.criterion)} {self._statistic(self.criterion):.6g}"
        return text

    def _how_chosen(self) -> str:
        """The printout's sentence on the model's place in the search, and how much is proved."""
        selection = self.selection
        scale = selection.problem.scale
        by_size = selection.goal.criterion is None
        rank = selection.outcome.rank[self.row]
        if self.criterion is not None:
            place = f"Chosen by {scale.name_of(self.criterion)}"
        elif by_size:
            place = f"Rank {rank} of size {self.size} by {scale.loss_words},"
        else:
            place = f"Rank {rank} of all sizes by {scale.name_of(selection.criterion)},"
        place += f" from {counted(len(selection.candidates), 'candidate term')}"

        guarantee = selection.guarantee
        # Where sizes were searched apart, a row's bound says nothing of a winner over all of them.
        if (by_size and self.criterion is not None) or self.status == "heuristic":
            return f"{place}; {guarantee}."
        # A model that meets its own lower bound is proved, even if the search as a whole was
        # stopped.
        gap = float(selection.gap(self.row))
        if gap == 0:
            return f"{place}; proved optimal."
        return (
            f"{place}; {guarantee}. The gap to its lower bound is {percent(gap)} of "
            f"{scale.loss_words}."
        )

    def _parts(self) -> Iterator[str | TextTable]:
        yield self.formula
        yield frame_table(self.coef.to_frame())
        yield from self.notes
