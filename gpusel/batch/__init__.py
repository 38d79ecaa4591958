"""Many regressions at once: many responses, a stack of designs, or the groups of a frame."""

from gpusel.batch.functions import best_model, best_subsets, ridge
from gpusel.batch.result import Batch

__all__ = ["Batch", "best_model", "best_subsets", "ridge"]
