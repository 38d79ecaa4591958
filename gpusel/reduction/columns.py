"""The Factor of some of a design's columns, and the way back."""

from dataclasses import replace

import numpy as np

from gpusel.reduction.factor import Factor


def of_columns(factor: Factor, columns: np.ndarray) -> Factor:
    """The Factor of some columns, on the host. Its root keeps its rows."""
    factor = factor.to_host()
    with_responses = np.r_[columns, factor.p : len(factor.origin)]
    return replace(
        factor,
        root=factor.root[:, columns],
        origin=factor.origin[with_responses],
        centre=factor.centre[with_responses],
        columns=None,
    )


def among_columns(own: Factor, columns: np.ndarray, p: int, fill: float = np.nan) -> Factor:
    """The reverse of `of_columns`: a Factor of p columns, with `fill` for all but these."""
    width = p + own.qty.shape[1]
    with_responses = np.r_[columns, p:width]
    root = np.full((len(own.root), p), fill)
    origin = np.full(width, fill)
    centre = np.full(width, fill)
    root[:, columns] = own.root
    origin[with_responses] = own.origin
    centre[with_responses] = own.centre
    return replace(own, root=root, origin=origin, centre=centre)
