"""gpusel and R: the Python half of the R package, and R inside Python through rpy2."""

from gpusel.r.embedded import expose

__all__ = ["expose"]
