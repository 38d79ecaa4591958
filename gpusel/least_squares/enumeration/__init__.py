"""Every regression, by orthogonal steps on blocks of subsets.

The terms are put in a fixed order. A model's choice among the first terms is its prefix, and its
choice among the last few is its suffix. `prefixes` decides the terms that have rules or several
columns, and as many others as it must. `suffixes` then tries every suffix on a whole block of
prefixes at once, and `fused` does the same in a kernel.
"""

from gpusel.least_squares.enumeration.best import enumerate_best
from gpusel.least_squares.enumeration.plan import count_models
from gpusel.least_squares.enumeration.stack import enumerate_stack

__all__ = ["count_models", "enumerate_best", "enumerate_stack"]
