"""The last levels of the enumeration, fused with their reductions.

Each lane takes one prefix's triangle and visits all the subsets of its columns. Every lane takes
the same path, so a warp never diverges, and every array has the lanes on its last axis, so all
accesses coalesce. No model's RSS is ever written to memory.

This module holds what the host needs to know.
"""

NEGLIGIBLE = 1e-100
"""A length that counts as 0. The square of a greater one does not underflow."""

# What `summarise` records for each prefix and number of suffix columns. The product of the RSS is
# PRODUCT / RESCALE ** RESCALINGS, which spares a logarithm for each model.
LOW, PATH, SECOND, HIGH, COUNT, SUM, PRODUCT, RESCALINGS = range(8)
RECORDS = 8
RESCALE = 1e150

PREFIX_MULTIPLE = 32
"""The arrays are padded to a multiple of this many prefixes, so that every pack is whole."""


def triangle_cells(width: int) -> int:
    """The cells of one packed triangle of each width up to this."""
    return width * (width + 1) * (width + 2) // 6


def work_cells(columns: int, name: str = "weigh") -> int:
    """The scratch that one lane of a kernel needs."""
    if name == "scatter":
        return 2 * triangle_cells(columns + 1) + 2 * (columns + 2)
    return triangle_cells(columns + 1) + (columns + 1) * max(RECORDS, columns + 1)
