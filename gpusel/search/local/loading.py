"""Loading the local search's kernel ahead of its use, with or without compiling it."""

from contextlib import nullcontext, suppress

import numpy as np

from gpusel.criteria import Sample
from gpusel.inputs.design.terms import Terms
from gpusel.search.local.walks import Walker
from gpusel.search.problem import Problem


def load_kernel(may_compile: bool) -> bool:
    """Returns False if it is not in the cache, and may not be compiled."""
    from gpusel.kernels.compile import NotCached, cached_only

    sample = Sample(2, False, 1.0, 0.0, np.nan, 1)
    with suppress(NotCached), nullcontext() if may_compile else cached_only():
        Walker(Problem(np.eye(2), np.arange(2), Terms.singles(["x"]), sample, 1, ()), 1)
        return True
    return False
