"""The whole search, repeated on resampled rows."""

from gpusel.resampling.cross_validation import CrossValidation, cross_validate
from gpusel.resampling.subsampling import Stability, stability

__all__ = ["CrossValidation", "Stability", "cross_validate", "stability"]
