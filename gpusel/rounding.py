"""What counts as zero, and as equal, in float64.

All of it is on the standard scale, where each column and the response have length 1.
"""

from typing import Any

EPS = 2.0**-52

RANK_TOLERANCE = 1e-12
"""A column adds to the rank if more than this is left once the others are projected out."""

EXACT_RSS = RANK_TOLERANCE**2
"""A fit is exact if the response would not add to the model's rank."""

CONSTANT_SPREAD = 4 * EPS
"""A column is constant if its standard deviation is at most this share of its mean."""


def tie_width(rss: Any) -> Any:
    """How far above `rss` another RSS may lie and still tie with it.

    A QR gets the length of the residual right to some eps times the length of the response,
    hence the root.
    """
    return 2e-12 * rss + 4e-14 * rss**0.5 + EXACT_RSS
