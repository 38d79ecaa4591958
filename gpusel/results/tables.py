"""Tables of models, cheap to build whether they have nine rows or a million."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpusel.criteria import NAMES, Criterion
from gpusel.inputs.design.terms import Terms
from gpusel.subsets.models import Models
from gpusel.subsets.ranking import copies_of
from gpusel.subsets.scale import Scale

try:  # far faster than the constructor, which takes longer than a small search
    from pandas.api.internals import create_dataframe_from_blocks as _frame_from_blocks
except ImportError:  # before pandas 3
    _frame_from_blocks = None

# From here on it pays to name each pattern of 8 terms once, and to join the names in bulk.
_MANY_MODELS = 2000


class Field(NamedTuple):
    """Models that compete by an information criterion."""

    least: float
    """The winner's value."""
    total: float
    """The sum of exp(-delta / 2), where delta is a model's value less that."""

    @staticmethod
    def of(models: Models, scale: Scale, criterion: Criterion) -> "Field":
        """The Field of these models: the criterion's least value, and their total weight."""
        values = scale.for_weights(criterion, models.loss, models.size)
        least = values.min(initial=np.inf)
        finite = values[values < np.inf]
        return Field(least, np.exp((least - finite) / 2).sum())

    def columns(self, models: Models, scale: Scale, criterion: Criterion) -> dict[str, np.ndarray]:
        """The `delta` and `weight` of some of its models."""
        with np.errstate(invalid="ignore"):  # where no model has a finite criterion
            delta = scale.for_weights(criterion, models.loss, models.size) - self.least
        return {"delta": delta, "weight": np.exp(-delta / 2) / self.total}


def model_columns(
    terms: Terms,
    models: Models,
    rank: np.ndarray,
    bound: np.ndarray,
    scale: Scale,
    criterion: Criterion,
    field: Field | None = None,
) -> dict[str, np.ndarray]:
    """The table of some models. `scale` is their problem's, or has an entry for each model.

    `bound` is from `lower_bounds`. A `field` that holds these models adds their `delta` and
    `weight` in it.

    `rank` has each model's place. `criterion` gets a column, if it is not among the scale's usual
    ones.
    """
    size = models.size.astype(np.int64)
    loss = loss_shares(models) * scale.null_loss
    if isinstance(scale.n, np.ndarray):  # problems that choose one model share its tuple
        distinct, which = distinct_rows(models.members)
        names = term_names(terms, distinct)[which]
    else:
        names = term_names(terms, models.members)
    columns = {
        "size": size,
        "rank": rank.astype(np.int64),
        "terms": names,
        "q": size + scale.intercept,
        scale.loss_name: loss,
        **scale.statistics(loss, size),
    }
    if scale.has_criteria and criterion not in scale.columns:
        columns[column_of(criterion)] = scale.statistic(criterion, loss, size)
    if field is not None:
        columns |= field.columns(models, scale, criterion)
    columns[bound_column(scale)] = bound * scale.null_loss
    return columns


def bound_column(scale: Scale) -> str:
    """The column that holds the lower bound on the loss."""
    return f"{scale.loss_name}_lower_bound"


def column_of(criterion: Criterion) -> str:
    """The column that holds a criterion's values."""
    return str(criterion) if criterion in NAMES else "criterion"


def loss_shares(models: Models) -> np.ndarray:
    """Each loss over that of the model of no terms, whose own share is exactly 1."""
    return np.where(models.size == 0, 1.0, models.loss)


def lower_bounds(models: Models, bounds: np.ndarray, by_size: bool) -> np.ndarray:
    """The search's `bounds` on the models' shares of the loss, as the table shows them.

    A proved model's bound is its own share. If the search was `by_size`, the model of no terms has
    no rival, and so is always proved.
    """
    proved = (bounds >= models.loss) | ((models.size == 0) & by_size)
    return np.where(proved, loss_shares(models), bounds)


def gaps(shares: np.ndarray, bounds: np.ndarray, scale: Scale) -> np.ndarray:
    """By what share of its loss a rival might still beat each model.

    `shares` are the models' losses, and `bounds` the lower bounds on them. A model that ties its
    bound has the gap 0.
    """
    ties_bound = shares <= bounds + scale.tie_width(bounds)
    excess = np.where(ties_bound, 0.0, shares - bounds)
    return excess / np.where(shares > 0, shares, 1.0)


def distinct_rows(members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The different rows of a boolean array, and which of them each row is."""
    first, which = copies_of(members)
    return members[first], which


def term_names(terms: Terms, members: np.ndarray) -> np.ndarray:
    """The tuple of names for each row of a boolean (models, terms) array."""
    if len(members) >= _MANY_MODELS:
        return _names_in_bulk(terms, members)
    all_names = terms.names(range(len(terms)))
    holds_name = members.repeat([len(term.names) for term in terms.items], axis=1)
    return _objects(tuple(compress(all_names, row)) for row in holds_name.tolist())


def _names_in_bulk(terms: Terms, members: np.ndarray) -> np.ndarray:
    """`term_names` for very many models, without a Python loop over them.

    Each run of 8 terms is packed into a byte, which looks up the names of that choice. Adding
    arrays of tuples joins the tuples.
    """
    names = _objects([()]).repeat(len(members))
    packed = np.packbits(members, axis=1, bitorder="little")
    for run, codes in enumerate(packed.T):
        names_of_code = _objects([()])
        for term in terms.items[8 * run : 8 * run + 8]:
            # Each term doubles the list, so that a code's bit i says whether it has the run's term
            # i.
            with_term = names_of_code + _objects([term.names])
            names_of_code = np.concatenate([names_of_code, with_term])
        # A model with the code 0 has none of these terms, and nothing is added.
        holders = np.flatnonzero(codes)
        names[holders] += names_of_code[codes[holders]]
    return names


def _objects(tuples: Iterable[tuple[str, ...]]) -> np.ndarray:
    """An array whose elements are the tuples. np.array would make an axis of them."""
    return np.fromiter(tuples, dtype=object)


def make_frame(columns: Mapping[str, Any], rows: pd.Index | None = None) -> pd.DataFrame:
    """A data frame that shares no memory with these columns."""
    values = list(columns.values())
    rows = pd.RangeIndex.from_range(range(len(values[0]))) if rows is None else rows
    names = name_index(tuple(columns))
    if _frame_from_blocks is None or not all(map(_needs_no_inference, values)):
        # The columns go in by number, and then get the cached Index of their names.
        frame = pd.DataFrame({j: each.copy() for j, each in enumerate(values)}, rows, copy=False)
        return frame.set_axis(names, axis=1)
    # pandas keeps the columns of one type together in a block, along with their places.
    places_by_type: dict[np.dtype, list[int]] = {}
    for place, column in enumerate(values):
        places_by_type.setdefault(column.dtype, []).append(place)
    blocks = [
        (np.array([values[place] for place in places]), np.array(places))
        for places in places_by_type.values()
    ]
    return _frame_from_blocks(blocks, rows, names)


def _needs_no_inference(column: object) -> bool:
    """Whether pandas would take this column as it is, so that its constructor can be skipped.

    It does so for arrays of numbers, booleans and tuples, but gives text a type of its own.
    """
    if type(column) is not np.ndarray:
        return False
    return column.dtype.kind in "bif" or (len(column) > 0 and type(column[0]) is tuple)


def coefficient_labels(names: Iterable[str], intercept: bool) -> pd.Index:
    """The labels of a model's coefficients: any intercept, and then the columns' `names`.

    The intercept is called "(Intercept)" if a variable has the name "Intercept".
    """
    names = tuple(names)
    first = "(Intercept)" if "Intercept" in names else "Intercept"
    return name_index((first, *names) if intercept else names)


def name_index(names: tuple[str, ...]) -> pd.Index:
    """An Index that is the caller's to change. pandas copies one far faster than it makes one."""
    index = _index(names)
    return pd.Index(index.array.copy(), index.dtype, copy=False)


@lru_cache(maxsize=64)
def _index(names: tuple[str, ...]) -> pd.Index:
    """The cached Index of these names, which `name_index` copies. It must not be changed."""
    return pd.Index(names)
