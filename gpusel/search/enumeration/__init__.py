"""Every regression, by orthogonal steps on blocks of subsets.

A model is a head and a tail. `heads` decides the terms that have rules or several columns, and
as many others as it must. `tails` then tries every subset of the last few terms on a whole block
of heads at once, and `fused` does the same in a kernel.
"""

from gpusel.search.enumeration.best import enumerate_best
from gpusel.search.enumeration.plan import count_models
from gpusel.search.enumeration.scoring import score_models
from gpusel.search.enumeration.stack import enumerate_stack

__all__ = ["count_models", "enumerate_best", "enumerate_stack", "score_models"]
