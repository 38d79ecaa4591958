"""Stability: how often the search chooses each term when the rows change."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

import numpy as np
import pandas as pd

from gpusel.api.arguments import is_least_squares, read_search
from gpusel.batch.parts import part_cells
from gpusel.batch.search import BatchOutcome, Request, search, warn_if_late
from gpusel.criteria import DEFAULT_CRITERION, Criterion, check_criterion
from gpusel.docstrings import documented
from gpusel.errors import InputError, real_number, rows_not_saved, true_or_false, whole_number
from gpusel.inputs.batches import design_in_memory
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.rows import Block
from gpusel.inputs.design.terms import Terms
from gpusel.keywords import FamilySearchKeywords, for_design, with_defaults
from gpusel.least_squares.engine import LinearEngine
from gpusel.least_squares.problem import make_problem
from gpusel.least_squares.scale import RssScale
from gpusel.pieces import large_room, piece_length, slices
from gpusel.reduction import factors
from gpusel.reduction.blocks import reduce_block
from gpusel.reduction.factor import Factor
from gpusel.reduction.reduce import reduce_design, refuse_lost_terms
from gpusel.resampling.splits import checked_seed, memory_rows, row_weights
from gpusel.results.tables import term_names
from gpusel.results.text.printing import Printable, TextTable, counted, frame_table, rows_used
from gpusel.results.text.wording import unproved
from gpusel.subsets.goal import Effort, Goal
from gpusel.subsets.models import Models, Status, ran_on
from gpusel.subsets.solve import check_goal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from gpusel.resampling.family_rows import FamilyRows

FRACTION = 0.63
"""About the share of the rows that a bootstrap sample holds: 1 - 1/e."""
MOST_RESAMPLES = 1_000_000
_MOST_UNUSED_SHOWN = 10
_MODELS_SHOWN = 5


class Scheme(NamedTuple):
    """How the rows are drawn."""

    resamples: int
    n: int
    drawn: int
    bootstrap: bool
    seed: int

    def draws(self, step: int) -> Iterator[np.ndarray]:
        """The resamples' rows, as (resamples, drawn) positions, for `step` resamples at a time.

        The draws depend only on the seed, whatever the step.
        """
        rng = np.random.default_rng(self.seed)
        for some in slices(self.resamples, step):
            count = some.stop - some.start
            # A bootstrap draws with replacement. A subsample is the start of a shuffle of all the
            # rows.
            if self.bootstrap:
                rows = (rng.random((count, self.drawn)) * self.n).astype(np.intp)
            else:
                rows = rng.permuted(np.broadcast_to(np.arange(self.n), (count, self.n)), axis=1)
            yield np.sort(rows[:, : self.drawn], axis=1)


@documented
@dataclass(frozen=True, repr=False, eq=False)
class Stability(Printable):
    """What a criterion chose in each resample. Series and frames are new at each call."""

    terms: Terms
    response: str
    criterion: Criterion
    scheme: Scheme
    winners: Models
    """One for each resample that had a fit."""
    positions: np.ndarray | None
    """Where the rows that could be drawn are in the caller's data."""
    n_dropped: int
    reason: str
    """Why the first resample without a fit had none."""
    status: Status
    """Only "optimal" says that every resample's model is proved to be its best."""
    ran_on: str
    """Where the searches ran: "cpu", or "cpu and gpu"."""
    n_proved: int = 0
    """How many resamples were searched to the end. The others count with the best model found."""
    data_notes: tuple[str, ...] = ()
    """How the data was read, such as which columns cost rows."""
    family: str | None = None
    """None for least squares."""

    @property
    def inclusion(self) -> pd.Series:
        """The share of the resamples whose best model holds each term."""
        # A group is one term with several names, each of which gets the group's share.
        widths = [len(term.names) for term in self.terms.items]
        names = pd.Index(self.terms.names(range(len(self.terms))), name="term")
        return pd.Series(self.winners.members.mean(axis=0).repeat(widths), names, name="inclusion")

    @property
    def table(self) -> pd.DataFrame:
        """`inclusion` from the highest down, with the standard error `se` that the draws leave."""
        shares = self.inclusion.sort_values(ascending=False, kind="stable")
        # The standard error of a binomial share.
        error = np.sqrt(shares * (1 - shares) / len(self.winners.size))
        return pd.DataFrame({"inclusion": shares, "se": error})

    @property
    def models(self) -> pd.DataFrame:
        """Each model that won, with its `frequency`, from the highest down."""
        members, counts = np.unique(self.winners.members, axis=0, return_counts=True)
        # Reversed, the models that hold earlier terms come first, and so they win among equals.
        members = members[::-1]
        counts = counts[::-1]
        order = np.argsort(-counts, kind="stable")
        frequency = counts[order] / counts.sum()
        terms = term_names(self.terms, members[order])
        return pd.DataFrame({"frequency": frequency, "terms": terms})

    @property
    def n(self) -> int:
        return self.scheme.n

    @property
    def resamples(self) -> int:
        return self.scheme.resamples

    @property
    def n_failed(self) -> int:
        """How many resamples had no fit. The shares are of the others."""
        return self.resamples - len(self.winners.size)

    @property
    def rows(self) -> np.ndarray:
        """(resamples, rows drawn): the positions in the data of each resample's rows."""
        if self.positions is None:
            raise rows_not_saved("their positions")
        # The draws are made again from the seed, all in one step.
        return self.positions[next(self.scheme.draws(self.resamples))]

    def plot(self, ax: "Axes | None" = None, *, ordered: bool = False) -> "Axes":
        """Draw a bar for each term's inclusion frequency.

        >>> ax = gpusel.stability("mpg ~ .", cars, resamples=100).plot()
        """
        from gpusel.results.plots.plotting import share_bars

        label = f"Inclusion frequency in {counted(len(self.winners.size), self._kind)}"
        return share_bars(self.inclusion, label, ax, ordered)

    @property
    def _kind(self) -> str:
        """What the printout calls one resample."""
        return "bootstrap sample" if self.scheme.bootstrap else "subsample"

    @property
    def _criterion_name(self) -> str:
        """The criterion's name in the printout, as this kind of model spells it."""
        if self.family is None:
            return RssScale.name_of(self.criterion)
        from gpusel.glm.scale import DevianceScale

        return DevianceScale.name_of(self.criterion)

    def _parts(self) -> Iterator[str | TextTable]:
        criterion = self._criterion_name
        yield (
            f"Stability of the best model for {self.response} by {criterion}: "
            f"{counted(self.resamples, self._kind)} of {self.scheme.drawn:,} from "
            f"{rows_used(self.n, self.n_dropped)}"
        )
        table = self.table
        unused = int((table.inclusion == 0).sum())
        if unused <= _MOST_UNUSED_SHOWN:
            yield frame_table(table.round(3), digits=3)
        else:
            # The unused terms are last in the table, and are cut off. One row always stays.
            yield frame_table(table.iloc[: max(len(table) - unused, 1)].round(3), digits=3)
            yield f"{counted(unused, 'term')} never won a place."
        models = self.models
        yield f"{counted(len(models), 'model')} won at least once. The most frequent:"
        yield frame_table(models.head(_MODELS_SHOWN), index=False, digits=3)
        if self.scheme.bootstrap:
            yield "Repeated rows make noise look like signal, so these frequencies are inflated."
        if self.n_failed:
            yield f"Left out: {counted(self.n_failed, self._kind)} without a fit. {self.reason}"
        if self.status != "optimal":
            yield unproved(self.status, self.n_proved, len(self.winners.size), self._kind, "shares")
        if self.family is not None:
            yield f"The family is {self.family}."
        yield from self.data_notes


@documented
def stability(
    X: Any,
    y: Any = None,
    *,
    resamples: int = 500,
    seed: int | None = 0,
    fraction: float | None = None,
    bootstrap: bool = False,
    criterion: Criterion = DEFAULT_CRITERION,
    **keywords: Unpack[FamilySearchKeywords],
) -> Stability:
    """How often each term is in the best model, when the search is repeated on resampled rows.

    Parameters
    ----------
    resamples
        How many to draw.
    seed
        Decides the draws. With None they differ each time.
    fraction
        The share of the rows in each: by default 63%, or with `bootstrap` as many as there are.
    bootstrap
        Draw with replacement. That inflates the frequencies of terms that are only noise.
    time_limit
        Seconds for all the searches together. Every resample gets a model, proved or not.

    Returns
    -------
    Stability
        Its `inclusion` has each term's share of the resamples.

    >>> shares = gpusel.stability("mpg ~ .", cars, resamples=100).inclusion
    """
    given = with_defaults(stability, keywords)
    criterion = check_criterion(criterion)
    goal, effort, sigma2, _ = read_search(given, criterion=criterion)
    scheme_for = partial(_scheme, resamples, fraction=fraction, bootstrap=bootstrap, seed=seed)
    if is_least_squares(given):
        design, _ = design_in_memory(X, y, shift=True, **for_design(given))
        with design.naming_gaps():
            factor = reduce_design(design)
            check_goal(LinearEngine(make_problem(factor, design.terms, sigma2=sigma2)), goal)
            scheme = scheme_for(int(factor.n))
        counted_rows = np.flatnonzero(row_weights(design) > 0)
        request = Request(design.terms, goal, sigma2)
        found = _search_each(design, counted_rows, scheme, request, effort)
    else:
        from gpusel.resampling.family_rows import read_family_rows

        data, _ = read_family_rows(X, y, given, goal)
        design = data.whole.design
        counted_rows = np.flatnonzero(data.rows.prior > 0)
        scheme = scheme_for(len(counted_rows))
        found = _search_each_of_family(data, counted_rows, scheme, goal, effort)

    # Why the first resample without a fit had none. The others' reasons are "".
    reason = next(filter(None, found.reasons), "")
    # A few may lack a rare level. If many fail, those that are left are no fair sample.
    if (found.reasons != "").mean() > 0.5:
        raise InputError(f"Most resamples of {scheme.drawn:,} rows have no fit. " + reason)
    warn_if_late(found.status, effort, stacklevel=2)
    return Stability(
        design.terms,
        design.responses[0],
        found.resolve(criterion),
        scheme,
        found.outcome.models,
        memory_rows(design).positions()[counted_rows],
        design.n_dropped,
        reason,
        found.status,
        ran_on(found.outcome.device_nodes),
        int(found.proved.sum()),
        tuple(design.notes),
        design.family,
    )


def _search_each(
    design: Design, rows: np.ndarray, scheme: Scheme, request: Request, effort: Effort
) -> BatchOutcome:
    """Search every resample. `rows` has the positions of the complete rows that may be drawn.

    Each stack of resamples gets its share of the time that is left.
    """
    parts = []
    n_left = scheme.resamples
    for stack in _stacks(design, memory_rows(design).gather(), rows, scheme):
        # `stack.n` has an entry for each resample.
        found = search([stack], request, effort.share(len(stack.n) / n_left))
        if found.status == "interrupted":
            raise KeyboardInterrupt
        parts.append(found)
        n_left -= len(stack.n)
    return BatchOutcome.join(parts)


def _search_each_of_family(
    data: "FamilyRows", rows: np.ndarray, scheme: Scheme, goal: Goal, effort: Effort
) -> BatchOutcome:
    """Search every resample of a logistic or Poisson call.

    `rows` has the positions of the complete rows that may be drawn. Each piece of the resamples
    gets its share of the time that is left.
    """
    parts = []
    n_left = scheme.resamples
    for draws in scheme.draws(piece_length(scheme.n, large_room())):
        # A function from a resample's number to the positions of its rows.
        rows_of = rows[draws].__getitem__
        found = data.search(rows_of, len(draws), goal, effort.share(len(draws) / n_left))
        if found.status == "interrupted":
            raise KeyboardInterrupt
        parts.append(found)
        n_left -= len(draws)
    return BatchOutcome.join(parts)


def _scheme(
    resamples: int, n: int, fraction: float | None, bootstrap: bool, seed: int | None
) -> Scheme:
    """The Scheme from the checked keywords of `stability`, for n rows that may be drawn."""
    resamples = whole_number("resamples", resamples, 1)
    if resamples > MOST_RESAMPLES:
        raise InputError(f"resamples can be at most {MOST_RESAMPLES:,}. A few hundred will do.")
    usual = 1.0 if true_or_false("bootstrap", bootstrap) else FRACTION
    share = usual if fraction is None else real_number("fraction", fraction)
    if share > 1:
        raise InputError(f"fraction is a share of the rows, so it is at most 1, not {share:g}.")
    return Scheme(resamples, n, max(round(share * n), 1), bool(bootstrap), checked_seed(seed))


def _stacks(design: Design, block: Block, rows: np.ndarray, scheme: Scheme) -> Iterator[Factor]:
    """The resamples' Factors, in stacks of bounded memory.

    `block` has all the complete rows, and `rows` the positions of those that may be drawn. Factors
    are far smaller than their rows, so several pieces are joined for one search.
    """
    # A resample takes up to n rows, with two more columns for the response and the weights.
    cells = scheme.n * (block.x.shape[1] + 2)
    waiting: list[Factor] = []
    for draws in scheme.draws(piece_length(cells, part_cells(design.backend))):
        index = design.backend.xp.asarray(rows[draws])
        drawn = Block(*[None if part is None else part.take(index, axis=0) for part in block])
        stack = reduce_block(drawn, design.intercept, design.backend)
        waiting.append(stack)
        # The pass over the rows has just this block, and so nothing to merge.
        refuse_lost_terms(design, stack, lambda f, _, rows=drawn: f(rows), "In some resamples: ")
        # Joining copies the Factors, so those that wait may take only half the room.
        if len(waiting) * waiting[0].root.size >= large_room() // 2:
            yield factors.join(waiting)
            waiting = []
    if waiting:
        yield factors.join(waiting)
