"""From a design's response, in any of its forms, to the rows that a family fits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from gpusel.errors import InputError
from gpusel.glm.families import Family
from gpusel.glm.rows import GlmRows
from gpusel.inputs.design.design import Design
from gpusel.inputs.design.rows import Block, Result, Rows

# A count is whole if it lies this near a whole number, as it does for R's warning.
_NEARLY_WHOLE = 1e-3


def as_glm_rows(block: Block) -> GlmRows:
    """A block's rows in the form that a family fits. No column is copied.

    A response of two columns holds the successes and the failures. It becomes the share of
    successes, with their sum as the row's trials. A row of no trials gets the share 0.
    """
    if block.y.shape[1] == 1:
        return GlmRows(block.x, block.y[:, 0], block.weights, block.offset)
    trials = block.y.sum(axis=1)
    shares = block.y[:, 0] / np.where(trials > 0, trials, 1.0)
    return GlmRows(block.x, shares, block.weights, block.offset, trials)


@dataclass(frozen=True)
class PriorRows:
    """A design's Rows, with each row weighted by its prior weight times its trials.

    A search reduces these to the Factor that decides which columns are dependent. It has the
    methods of `Rows`, and only `map_reduce` differs from those of the rows that it wraps.
    """

    rows: Rows

    @property
    def n_dropped(self) -> int:
        """How many rows the design has dropped, which the weights do not change."""
        return self.rows.n_dropped

    def map_reduce(
        self, function: Callable[[Block], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """Apply `function` to each block under its prior weights, and `merge` the results."""
        return self.rows.map_reduce(partial(_with_prior_weights, function), merge)

    def check_replay(self, purpose: str) -> None:
        """Refuse another pass over the rows, for this `purpose`, if they can be read only once."""
        self.rows.check_replay(purpose)

    def labels(self) -> pd.Index:
        """The labels of the rows, which are those of the design."""
        return self.rows.labels()


def _with_prior_weights(function: Callable[[Block], Result], block: Block) -> Result:
    """Call `function` on a block as least squares should see it, for `PriorRows.map_reduce`."""
    return function(as_glm_rows(block).as_block())


def check_response(design: Design, block: Block, family: Family) -> None:
    """Refuse a response that is constant, or outside the family's range. `block` has all rows."""
    is_pair = block.y.shape[1] == 2
    largest = np.inf if is_pair else family.largest_mean
    is_outside = (block.y < 0) | (block.y > largest)
    if is_outside.any():
        row, column = np.argwhere(is_outside)[0]
        raise InputError(
            f"The response {design.responses[column]!r} is {block.y[row, column]:g} in the row "
            f"labelled {str(design.rows.labels()[row])!r}. {_range_of(family, is_pair)}"
        )
    rows = as_glm_rows(block)
    counted = rows.y[rows.prior > 0]
    if len(counted) and counted.min() == counted.max():
        what = "The share of successes" if is_pair else f"The response {design.responses[0]!r}"
        raise InputError(
            f"{what} is constant over the {len(counted)} row(s) used, so there is nothing to "
            "explain. Choose another response, or give more rows."
        )


def _range_of(family: Family, is_pair: bool) -> str:
    """The sentence of an error message that says which responses a family takes.

    `is_pair` says whether the response was given as successes and failures.
    """
    if is_pair:
        return "Neither the successes nor the failures can be negative."
    if not family.is_binomial:
        return f"The family {family.name!r} is for counts, which cannot be negative."
    return (
        f"The family {family.name!r} takes 0 and 1, or shares between them. Write factor(y) for "
        "two other codes, and cbind(successes, failures) for counts."
    )


def has_whole_counts(rows: GlmRows, family: Family) -> bool:
    """Whether the responses are whole counts, as the family's distribution would give them.

    For a binomial response that means the successes, and any trials that were given with them.
    Without those, the weights are the trials, and only the shares strictly between 0 and 1 are
    tested. Other responses can still be fitted, but their likelihood is not a true one.
    """
    counts = rows.y
    if family.is_binomial and rows.trials is not None:
        counts = np.concatenate([rows.trials, rows.trials * rows.y])
    elif family.is_binomial:
        is_share = (rows.y > 0) & (rows.y < 1)
        counts = rows.prior[is_share] * rows.y[is_share]
    return bool((abs(counts - counts.round()) <= _NEARLY_WHOLE).all())
