"""What counts as zero, and as equal, in float64.

All of it is on the standard scale, where each column and the response have length 1.
"""

from typing import Any

EPS = 2.0**-52

RANK_TOLERANCE = 1e-12
"""A column adds to the rank if more than this is left once the others are projected out."""

CLEAR_PIVOT = 1e-4
"""Up to this, what is left must exceed RANK_TOLERANCE times the projection's coefficients too."""

EXACT_RSS = RANK_TOLERANCE**2
"""A fit is exact if the response would not add to the model's rank."""

CONSTANT_SPREAD = 4 * EPS
"""A column is constant if its standard deviation is at most this share of its mean."""

LEVERAGE_ERROR = 200 * EPS
"""A leverage counts as 1 within this, times the amplification by the columns' condition."""

MATRIX_NOISE = 1e-10
"""A user's matrix may be asymmetric, or indefinite, by this share of its largest cell."""

EIGENVALUE_TIE = 1e-9
"""Eigenvalues are equal if they differ by less than this share."""

CONVERGED = 1e-12
"""An iteration ends at a step below this share of its value."""

NEWTON_CONVERGED = 1e-7
"""The same for Newton's method at a simple root, whose last step doubles the digits."""

LEAST_SHARE = 1e-13
"""A power has about three digits of its own if this share of its length about zero is left."""

LEAST_VALUE = 1e-300
"""In the data's units: values below this are about to underflow."""

LARGEST_VALUE = 1e300
"""In the data's units: a sum of larger values may be infinite."""

EQUAL_BITS = 44
"""Two cells that agree in this many significant bits differ only by rounding."""

MOST_MAGNIFICATION = 1e3
"""Powers are computed about another origin if they would magnify rounding errors by more."""

NEARLY_EXACT_RSS = 1e-6
"""Above this, a fit is not exact however few digits its data has."""

ESTIMABLE_MARGIN = 10.0
"""A new row has no estimate if it breaks a dependency by this many times what rounding explains."""

OUTSIDE_SPAN = 1e-6
"""A row lies outside the span of others if more than this share of its length is left."""

FULL_LEVERAGE = 1 - 1e-10
"""A leverage above this is 1: the other rows say nothing about this one."""

EMPTY_LEVEL = 1e-13
"""A level with less than this share of the weight holds no row."""

LEAST_PENALTY = 1e-9
"""From this ridge penalty on, a Gram matrix is accurate enough to screen models by."""

SAME_COLUMN = 1e-14
"""Two columns are copies if their difference is shorter than this."""

LEAST_GAIN = 1e-9
"""The local search counts a fall in the RSS only if it is more than this share."""

GRAM_TOLERANCE = 1e-10
"""Updated inner products cannot tell a squared length below this from 0."""

VIF_TIE = 1e-9
"""A VIF passes `max_vif` if it is larger by less than this share."""

DEPENDENCY_NOISE = 1e-9
"""In a combination of columns that is 0, a weight below this share comes from rounding."""

LEAST_LENGTH, LARGEST_LENGTH = 1e-153, 1e154
"""In the data's units: the square of a length between these fits in a float."""

LEAST_SQUARE_SUM, LARGEST_SQUARE_SUM = 1e-250, 1e250
"""In the data's units: a sum of squares between these is far from underflow and overflow."""


def tie_width(rss: Any) -> Any:
    """How far above `rss` another RSS may lie and still tie with it.

    A QR gets the length of the residual right to some eps times the length of the response,
    hence the root.
    """
    return 2e-12 * rss + 4e-14 * rss**0.5 + EXACT_RSS
