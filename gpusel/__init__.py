"""Exact best-subset selection, all possible regressions and ridge regression."""

import sys
from importlib import import_module
from typing import Any

from gpusel.errors import InputError, Interrupted, TimeLimitWarning
from gpusel.store.format1 import OldPaths as _OldPaths

__version__ = "0.3.0"

sys.meta_path.insert(0, _OldPaths())

# Each name is imported on first use, so that a job loads only the libraries that it needs.
_HOMES = {
    "Average": "results.average.average",
    "Batch": "batch",
    "Comparison": "results.subsets.comparison",
    "CrossValidation": "resampling",
    "Factor": "reduction.factor",
    "Fit": "results.linear.fit",
    "GlmFit": "results.glm.fit",
    "ReportTable": "results.text.report_table",
    "RidgeFit": "results.ridge.fit",
    "Selection": "results.subsets.selection",
    "Stability": "resampling",
    "all_subsets": "api.all_subsets",
    "average": "api.average",
    "best_model": "api.search",
    "best_subsets": "api.search",
    "compare": "api.compare",
    "cross_validate": "resampling",
    "crosscheck": "r.crosscheck",
    "example": "inputs.examples",
    "fit": "api.fit",
    "load": "store.archive",
    "read_chunks": "inputs.files",
    "read_table": "inputs.files",
    "ridge": "api.ridge",
    "stability": "resampling",
}
_SUBMODULES = ("batch", "estimators", "r")

__all__ = ["InputError", "Interrupted", "TimeLimitWarning", *_HOMES]


def __getattr__(name: str) -> Any:
    """Import a public name or submodule when it is first used."""
    if name in _SUBMODULES:
        return import_module(f"gpusel.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'gpusel' has no attribute {name!r}")
    value = getattr(import_module(f"gpusel.{_HOMES[name]}"), name)
    globals()[name] = value  # so that the next use does not come here
    return value


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES]
