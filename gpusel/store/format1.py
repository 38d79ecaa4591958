"""The classes that pickles of format 1 name, and the import hook that still finds them.

pickle imports each class by its old path. Where that module or class is gone, it gets an inert
stand-in, which only holds the state. Either way, `migration` then makes today's objects of it.
"""

import sys
from collections.abc import Sequence
from functools import cache, partial
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from gpusel.storable import Storable

# Under `gpusel`, each class's kind in format 2, and after a colon a named tuple's fields. Those
# without a kind are not needed. This table records the past, so renaming never changes it.
OLD_CLASSES = {
    "backend": {"Backend": "numpy", "CupyBackend": "cupy"},
    "batch.problems": {"Problems": "problems"},
    "batch.search": {"Found": "found", "Request": "request"},
    "batch.selection": {"SearchBatch": "search batch"},
    "batch.shrinkage": {"Penalty": "penalty:k scale settings grid", "RidgeBatch": "ridge batch"},
    "batch.single": {"OneResponse": "one response", "OwnRows": "own rows"},
    "criteria": {"Sample": "sample"},
    "inputs.choices": {"Choices": "choices"},
    "inputs.coding": {"FrameCoding": "frame coding", "_Recipe": "recipe:variables skips width"},
    "inputs.design": {"Design": "design"},
    "inputs.files.source": {"Source": "source"},
    "inputs.files.table": {"TableFile": "file"},
    "inputs.formula.bases": {
        "BSpline": "b-spline",
        "NaturalSpline": "natural spline",
        "Polynomial": "polynomial",
        "_Orthogonal": "orthogonal",
    },
    "inputs.formula.functions": {"_Scale": "scale", "_Summary": "statistic"},
    "inputs.formula.syntax": {"Call": "call", "Literal": "literal"},
    "inputs.matrix": {"MatrixCoding": "matrix coding"},
    "inputs.memory": {"BorrowedRows": "borrowed rows", "CopiedRows": "copied rows", "Scan": "scan"},
    "inputs.plan": {"Plan": "plan"},
    "inputs.repeated": {"RepeatedRows": "repeated rows"},
    "inputs.rows": {"Block": "block:x y weights offset"},
    "inputs.screening": {"Screen": "screen"},
    "inputs.shift": {
        "Origin": "",
        "Shift": "shift",
        "_Monomial": "monomial:powers rest",
    },
    "inputs.streams.local": {"FileChunks": "file chunks", "IterableChunks": "listed chunks"},
    "inputs.streams.partitions": {"DaskChunks": "dask chunks"},
    "inputs.streams.rows": {
        "Passes": "passes",
        "StreamRows": "streamed rows",
        "_Tally": "tally:dropped kept checksum",
    },
    "inputs.table": {"Argument": "argument:name columns", "Labels": "labels", "Table": "table"},
    "inputs.terms": {"Term": "term:names columns parents", "Terms": "terms"},
    "r.crosscheck.report": {"CrossCheck": "cross-check"},
    "reduction.factor": {"Factor": "factor"},
    "resampling.cross_validation": {"CrossValidation": "cross-validation"},
    "resampling.subsampling": {
        "Scheme": "scheme:resamples n drawn bootstrap seed",
        "Stability": "stability",
    },
    "results.all_subsets": {"AllSubsets": "all subsets"},
    "results.average": {"Average": "average", "_MeanFit": ""},
    "results.fit": {"Fit": "fit"},
    "results.least_squares": {"Solution": ""},
    "results.no_intercept": {"Levels": ""},
    "results.printing": {"Report": ""},
    "results.ridge_fit": {"RidgeFit": "ridge"},
    "results.ridge_fits": {"RidgeFits": "ridges"},
    "results.selection": {"Selection": "selection"},
    "search.enumeration.averaging": {
        "Sums": "sums:weight inclusion coefficients",
        "Weighting": "weighting:par n",
    },
    "search.enumeration.survey": {"Spread": "spread:models low high total total_log"},
    "search.goal": {"Goal": "goal with a default"},
    "search.models": {"Models": "models:members size rss", "Outcome": "outcome"},
    "search.problem": {"Problem": ""},
    "search.stack": {"StackOutcome": "outcomes"},
    "shrinkage.choice": {"Choice": "choice:k rule reason", "Settings": "settings"},
    "shrinkage.path": {"Path": ""},
    "shrinkage.spectrum": {"Spectrum": "spectrum"},
}
# The old modules, and the packages up to two levels above them.
_OLD_PATHS = {"gpusel." + module.rsplit(".", up)[0] for module in OLD_CLASSES for up in range(3)}


class StandIn:
    """What pickle fills in place of a class that is gone. `migration` reads its state."""

    old_entry: str
    """The class's entry in OLD_CLASSES."""
    items: tuple[Any, ...]
    """The items, if the class was a named tuple."""

    def __new__(cls, *items: Any) -> Any:
        """Make an empty stand-in, which keeps the `items` if the old class was a named tuple.

        The old Report was a summary's text, which pickle passes in the same way. It becomes a str.
        """
        if cls.__name__ == "Report":
            # pickle goes on to set attributes, which only a subclass of str can take.
            return type("Text", (str,), {"__reduce__": lambda text: (str, items)})(*items)
        made = super().__new__(cls)
        if items:
            made.items = items
        return made

    __setstate__ = Storable.__setstate__

    def block(self) -> None:
        """Pickles of large inputs look up this method of their coding."""


@cache
def _stand_in(module: str, name: str) -> type:
    """The stand-in for an old class. It is the `__getattr__` of each old module."""
    entry = OLD_CLASSES.get(module.removeprefix("gpusel."), {}).get(name)
    if entry is None:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return type(name, (StandIn,), {"old_entry": entry})


class _Loader:
    """Loads today's module, or else an empty one, with the stand-ins behind its own names."""

    def __init__(self, loader: Any) -> None:
        """`loader` is that of today's module of this name, or None if there is none."""
        self.loader = loader

    def create_module(self, spec: ModuleSpec) -> None:
        """Leave it to Python to make the module object."""
        return None

    def exec_module(self, module: Any) -> None:
        """Give the module its stand-ins, and then run today's code in it if there is any."""
        module.__getattr__ = partial(_stand_in, module.__name__)
        if self.loader is not None:
            module.__loader__ = module.__spec__.loader = self.loader
            self.loader.exec_module(module)


class OldPaths:
    """A finder for `sys.meta_path`. It answers only for the modules of format 1."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """For a module of format 1, today's module or an empty one, with `_Loader` around it."""
        if name not in _OLD_PATHS:
            return None
        # Ask Python's other finders for today's module. Without one, an empty package serves.
        others = (finder for finder in sys.meta_path if not isinstance(finder, OldPaths))
        found = (finder.find_spec(name, path, target) for finder in others)
        spec = next(filter(None, found), None) or ModuleSpec(name, None, is_package=True)
        loader: Any = _Loader(spec.loader)
        spec.loader = loader
        return spec
