"""The last levels of the enumeration of all subsets, fused with the sums that are wanted of them.

The host decides the first terms, which gives many prefixes. Each prefix leaves a small triangle:
the QR of the suffix's columns and the response, with the prefix's own columns projected out. Each
lane takes one such triangle and visits all the subsets of its columns.

Every lane takes the same path, so a warp never diverges. Every array has the lanes on its last
axis, so all accesses coalesce. No model's RSS is ever written to memory.

    triangles  the path through the subsets, which all three kernels share
    summarise  the best RSS and the spread of the RSS, by size
    weigh      the sums of the models' weights and of their weighted coefficients
    scatter    the second moments of the coefficients
    cpu, cuda  how each back end launches them

This module holds what the host needs to know.
"""

NEGLIGIBLE = 1e-100
"""A length that counts as 0. The square of a greater one does not underflow."""

# What `summarise` records of the models with one prefix and one number of suffix columns.
LOW = 0  # the least RSS
PATH = 1  # the model that has it, as bits
SECOND = 2  # the second least RSS
HIGH = 3  # the greatest
COUNT = 4  # how many models are valid
SUM = 5  # the sum of their RSS
PRODUCT = 6  # their product is PRODUCT / RESCALE ** RESCALINGS, which spares a logarithm for each
RESCALINGS = 7
RECORDS = 8
RESCALE = 1e150

PREFIX_MULTIPLE = 32
"""The arrays are padded to a multiple of this many prefixes, so that every pack is whole."""


def triangle_cells(width: int) -> int:
    """How many cells it takes to store one triangular matrix of each width from 1 up to this.

    A lane keeps them one after another, so this is also where the triangle of this width ends.

    It is the sum of w (w + 1) / 2 over those widths w.
    """
    return width * (width + 1) * (width + 2) // 6


def work_cells(columns: int, name: str = "weigh") -> int:
    """How many cells of scratch each lane of the kernel `name` needs, for a suffix of `columns`.

    The triangles come first, and then the kernel's own sums.
    """
    width = columns + 1  # with the response
    triangles = triangle_cells(width)
    # For each width, `scatter` keeps a variance and a triangle of moments, and it needs one spare
    # row. `summarise` keeps RECORDS cells for each size, and `weigh` width² in all.
    if name == "scatter":
        return 2 * triangles + 2 * (width + 1)
    return triangles + width * max(RECORDS, width)
