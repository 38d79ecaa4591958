"""`cut`: a numeric column as a factor of intervals, with the levels' names that R gives."""

from itertools import pairwise

import numpy as np

from gpusel.errors import InputError, whole_number
from gpusel.inputs.frames.table import Labels, label_of

_MOST_DIGITS = 12


def cut(
    x: np.ndarray,
    breaks: tuple[float, ...] | float,
    labels: tuple[str | float, ...] | None = None,
    include_lowest: bool = False,
    right: bool = True,
    dig_lab: float = 3,
) -> Labels:
    """The interval of each of the values x, (rows,). NaN gives a missing cell.

    The intervals are closed on the right or else on the left. `include_lowest` closes the one
    outer end that would be open. As in R, `labels` names the intervals. Otherwise they are named by
    their `breaks`, to `dig_lab` significant digits.
    """
    if not isinstance(breaks, tuple) or len(breaks) < 2:
        raise InputError("give the breaks themselves, as in cut(age, c(0, 18, 65, Inf)).")
    edges = np.sort(np.array(breaks, dtype=float))
    if not (edges[1:] > edges[:-1]).all():
        raise InputError("the breaks must be different numbers.")
    count = len(edges) - 1
    if labels is None:
        levels = _interval_names(edges, right, include_lowest, whole_number("dig.lab", dig_lab, 1))
    else:
        levels = tuple(map(label_of, labels)) if isinstance(labels, tuple) else ()
    if len(levels) != count or len(set(levels)) != count:
        raise InputError(f"the {count} intervals need {count} different labels.")

    # Interval i ends at edge i + 1. The side decides where a value that is on an edge goes.
    codes = np.searchsorted(edges, x, side="left" if right else "right") - 1
    if include_lowest and right:
        codes[x == edges[0]] = 0
    elif include_lowest:
        codes[x == edges[-1]] = count - 1
    gaps = np.isnan(x)
    outside = ~gaps & ((codes < 0) | (codes >= count))
    if outside.any():
        value = x[outside.argmax()]
        remedy = "Add include.lowest = TRUE" if value in edges else "Widen them, as to -Inf or Inf"
        raise InputError(f"the value {value:g} lies outside the breaks. {remedy}.")
    codes[gaps] = -1
    return Labels(codes, levels, declared=True)


def _interval_names(
    edges: np.ndarray, right: bool, include_lowest: bool, digits: int
) -> tuple[str, ...]:
    """R's names of the intervals between the sorted `edges`, such as (18,65].

    They have more than `digits` significant digits if the edges would look alike. `right` says that
    the intervals are closed on the right, and `include_lowest` closes the open outer end.
    """
    texts = _edge_texts(edges, digits)
    while len(set(texts)) < len(texts) and digits < _MOST_DIGITS:
        digits += 1
        texts = _edge_texts(edges, digits)
    if len(set(texts)) < len(texts):
        raise InputError("the breaks are too close to name the intervals. Give labels =.")
    names = [f"({low},{high}]" if right else f"[{low},{high})" for low, high in pairwise(texts)]
    if include_lowest and right:
        names[0] = "[" + names[0][1:]
    elif include_lowest:
        names[-1] = names[-1][:-1] + "]"
    return tuple(names)


def _edge_texts(edges: np.ndarray, digits: int) -> list[str]:
    """Each edge as R prints it in an interval's name, to so many significant `digits`."""
    # R pads Inf to the width of -Inf, if both are there. Adding 0 turns -0 into 0.
    infinite = {-np.inf: "-Inf", np.inf: " Inf" if edges[0] == -np.inf else "Inf"}
    return [infinite.get(edge) or f"{edge + 0:.{digits}g}" for edge in edges.tolist()]
