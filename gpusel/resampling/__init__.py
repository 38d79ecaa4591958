"""The whole search, repeated on resampled rows."""

from gpusel.resampling.cross_validation import CrossValidation
from gpusel.resampling.subsampling import Stability, stability
from gpusel.resampling.validating import cross_validate

__all__ = ["CrossValidation", "Stability", "cross_validate", "stability"]
